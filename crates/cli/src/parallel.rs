//! Does one job for each of many items, on several threads, with a progress bar.

use indicatif::{ProgressBar, ProgressStyle};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

/// A quicker run shows no bar, which would only flicker.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Jobs {
    /// Work on N threads [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Jobs {
    /// The results, in the order of the items. Each thread reuses one `State` for all of its jobs.
    /// The bar says what it is `doing`, and shows only on a terminal.
    pub(crate) fn map<'a, Item: Sync, State: Default, Answer: Send>(
        self,
        doing: &'static str,
        items: &'a [Item],
        job: impl Fn(&mut State, &'a Item) -> Answer + Sync,
    ) -> Vec<Answer> {
        let bar = progress_bar(doing, items.len() as u64, "{pos}/{len}");
        let (started, next) = (Instant::now(), AtomicUsize::new(0));
        let work = || {
            let (mut state, mut answers) = (State::default(), Vec::new());
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else { return answers };
                if started.elapsed() > PATIENCE {
                    bar.set_position(index as u64);
                }
                answers.push((index, job(&mut state, item)));
            }
        };
        let wanted = self.jobs.or_else(|| thread::available_parallelism().ok());
        let threads = wanted.map_or(1, NonZeroUsize::get).min(items.len());
        let mut answers = thread::scope(|scope| {
            // This thread works too, so it is no loss if the system refuses some of the others.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).map_while(spawn).collect();
            let mut answers = work();
            for other in others {
                answers.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            }
            answers
        });
        if bar.position() > 0 {
            bar.finish_and_clear();
        }
        answers.sort_unstable_by_key(|&(index, _)| index);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }
}

/// A bar on standard error, if that is a terminal, with the template `legend` after it.
pub(crate) fn progress_bar(doing: &'static str, length: u64, legend: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{doing} [{{wide_bar}}] {legend}"))
        .expect("the template is valid")
        .progress_chars("=> ");
    ProgressBar::new(length).with_style(style)
}

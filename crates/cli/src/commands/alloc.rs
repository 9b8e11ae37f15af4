//! `phinch alloc`.

use crate::diagnostic::Diagnostic;
use crate::lir_files::{self, Entry, LirFiles};
use crate::outcome::{Outcome, print};
use crate::parallel::Jobs;
use crate::stats::{Stats, StatsOption, plural};
use phinch::Allocator;
use phinch::verify::Verifier;
use std::fmt::{self, Display};
use std::path::PathBuf;

/// Allocate registers, verify the answer, and print the allocated text
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch alloc f.lir                           print f.lir with its locations and moves
  phinch alloc --summary examples/sqlite.lir   say only how it went
  phinch alloc --summary --stats=json DIR      counts and times for every .lir file in DIR")]
pub(crate) struct Arguments {
    /// .lir files, directories of them, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print a summary, or else the --stats, in place of the allocated text
    #[arg(short, long)]
    summary: bool,
    #[command(flatten)]
    stats: StatsOption,
    #[command(flatten)]
    jobs: Jobs,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let files = LirFiles::read(&arguments.files, arguments.jobs, &mut stats)?;
    let entries = files.entries();
    let results = arguments.jobs.map("allocating", &entries, |worker: &mut Worker, &entry| {
        worker.allocate(entry, !arguments.summary)
    });
    let (mut texts, mut faults) = (Vec::new(), Vec::new());
    for (&entry, result) in entries.iter().zip(results) {
        match result {
            Ok((text, spent)) => {
                stats.add(&spent);
                texts.push((entry, text));
            }
            Err(fault) => faults.push(fault),
        }
    }
    let printed = match (arguments.summary, arguments.stats.stats) {
        (false, _) => print(file(&texts)).map(|()| stats.emit(arguments.stats)),
        (true, Some(format)) => print(stats.show(format)),
        (true, None) => print(summary(&stats)),
    };
    lir_files::report(faults, entries.len()).and(printed)
}

/// The verifier runs on its own here, so that each phase gets its own time.
struct Worker {
    allocator: Allocator,
    verifier: Verifier,
}

impl Default for Worker {
    fn default() -> Self {
        let mut allocator = Allocator::new();
        allocator.set_verify(false);
        Self { allocator, verifier: Verifier::new() }
    }
}

impl Worker {
    fn allocate<'a>(
        &mut self,
        entry: Entry<'a>,
        wants_text: bool,
    ) -> Result<(String, Stats), Diagnostic<'a>> {
        let function = entry.parsed.function();
        let mut stats = Stats::default();
        let allocation = stats
            .time("allocate", || self.allocator.allocate(function))
            .map_err(|error| entry.fault(&error, error.site()))?;
        stats.time("verify", || self.verifier.verify(function, allocation)).map_err(|error| {
            let note = "the verifier rejected Phinch's own answer: that is a bug, please report it";
            entry.fault(&error, error.site()).note(note)
        })?;
        lir_files::count(&mut stats, function, allocation);
        stats.count("split_edges", allocation.counts().split_edges);
        stats.count("spill_bytes", allocation.spill_size() as usize);
        let show = || function.show_allocated(allocation).to_string();
        let text = if wants_text { stats.time("print", show) } else { String::new() };
        Ok((text, stats))
    }
}

/// The functions as one file, with a machine wherever it changes.
fn file(texts: &[(Entry<'_>, String)]) -> impl Display {
    fmt::from_fn(move |f| {
        let mut previous = None;
        for (entry, text) in texts {
            let machine = entry.parsed.function().machine();
            match previous.replace(machine) {
                None => write!(f, "{machine}")?,
                Some(previous) if previous != machine => write!(f, "\n{machine}")?,
                Some(_) => {}
            }
            write!(f, "\n{text}")?;
        }
        Ok(())
    })
}

fn summary(stats: &Stats) -> String {
    let [functions, instructions, moves, loads, stores] =
        ["function", "instruction", "move", "load", "store"]
            .map(|noun| plural(stats.get(&format!("{noun}s")), noun));
    format!(
        "allocated and verified {functions} of {instructions}\n\
         added {moves}, {loads} and {stores}\n"
    )
}

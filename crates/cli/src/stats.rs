//! `--stats`: counts, and time by phase.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct StatsOption {
    /// Print counts, and time by phase, to standard error
    #[arg(long, value_name = "FORMAT", require_equals = true, num_args = 0..=1)]
    #[arg(default_missing_value = "text")]
    pub(crate) stats: Option<Format>,
}

/// Sums by name, in the order of first mention. Names are `snake_case`, as JSON has them.
#[derive(Debug, Default)]
pub(crate) struct Stats {
    counts: Vec<(&'static str, u64)>,
    times: Vec<(&'static str, Duration)>,
}

impl Stats {
    pub(crate) fn count(&mut self, name: &'static str, count: usize) {
        *entry(&mut self.counts, name) += count as u64;
    }

    /// Does `work`, and adds its time to that of `phase`.
    pub(crate) fn time<T>(&mut self, phase: &'static str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.add_time(phase, started.elapsed());
        result
    }

    pub(crate) fn add_time(&mut self, phase: &'static str, time: Duration) {
        *entry(&mut self.times, phase) += time;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other.counts.iter().for_each(|&(name, count)| *entry(&mut self.counts, name) += count);
        other.times.iter().for_each(|&(name, time)| *entry(&mut self.times, name) += time);
    }

    pub(crate) fn get(&self, name: &str) -> u64 {
        self.counts.iter().find(|(known, _)| *known == name).map_or(0, |&(_, count)| count)
    }

    pub(crate) fn show(&self, format: Format) -> impl Display {
        fmt::from_fn(move |f| match format {
            Format::Text => self.write_text(f),
            Format::Json => self.write_json(f),
        })
    }

    /// Prints them to standard error, if they were asked for.
    pub(crate) fn emit(&self, option: StatsOption) {
        if let Some(format) = option.stats {
            // With standard error closed there is nobody to tell.
            _ = io::stderr().write_all(self.show(format).to_string().as_bytes());
        }
    }

    fn write_text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, count) in &self.counts {
            writeln!(f, "{:<14}{count:>12}", name.replace('_', " "))?;
        }
        let instructions = self.get("instructions");
        writeln!(f, "\ntime by phase, summed over threads")?;
        for (name, time) in &self.times {
            write!(f, "{:<14}{:>12.3} ms", name.replace('_', " "), time.as_secs_f64() * 1e3)?;
            if let Some(each) = time.as_nanos().checked_div(instructions.into()) {
                write!(f, "{each:>9} ns per instruction")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_json(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts.iter().map(|(name, count)| format!(r#""{name}":{count}"#));
        let times = self.times.iter().map(|(name, it)| format!(r#""{name}":{}"#, it.as_nanos()));
        writeln!(
            f,
            r#"{{"counts":{{{}}},"nanoseconds":{{{}}}}}"#,
            counts.collect::<Vec<_>>().join(","),
            times.collect::<Vec<_>>().join(",")
        )
    }
}

fn entry<'a, T: Default>(table: &'a mut Vec<(&'static str, T)>, name: &'static str) -> &'a mut T {
    let index = table.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
        table.push((name, T::default()));
        table.len() - 1
    });
    &mut table[index].1
}

/// `1 move`, `2 moves`.
pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

//! `release`: the working tree beside the first release, on the path that `phinch::compile` takes.

use crate::contest::Compiler::{Phinch, PhinchOff, Release};
use crate::contest::{Binaries, Effort, Job, Pair, Profile, Report};
use crate::kernels::KERNELS;
use crate::pipeline::Choice;
use crate::table::{Row, Table, number, ratio};
use anyhow::Result;
use bench_corpus::{Scale, data};

const PAIRS: [Pair; 2] = [(PhinchOff, Release), (Phinch, Release)];

/// The front end is the same on both sides, and is left out.
const FLAGS: &[&str] = &["--whole"];

/// A kernel compiles in under a millisecond, so it gets this many rounds for each of a program's.
const KERNEL_ROUNDS: u32 = 5;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to measure
    #[arg(short, long, value_delimiter = ',', default_value = "time,counts")]
    measure: Vec<Measure>,
    /// What to measure it on
    #[arg(long, value_delimiter = ',', default_value = "programs,kernels")]
    on: Vec<Set>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    effort: Effort,
    #[command(flatten)]
    binaries: Binaries,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    /// Compile time, code size and run time
    Time,
    /// Instructions executed in compiling and in running, under Valgrind
    Counts,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Set {
    /// The real programs, as WebAssembly
    Programs,
    /// The kernels with objects and guards, as HIR's text
    Kernels,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    for &set in &options.on {
        for measure in &options.measure {
            let tables = match measure {
                Measure::Time => times(options, set)?,
                Measure::Counts => counts(options, set)?,
            };
            tables.into_iter().try_for_each(crate::print)?;
        }
    }
    Ok(())
}

fn jobs(options: &Options, set: Set, scale: Scale) -> Result<Vec<Job>> {
    match set {
        Set::Programs => options.choice.jobs(scale),
        Set::Kernels => (KERNELS.iter())
            .map(|kernel| {
                let file = data::folder("kernels")?.join(kernel.name).with_extension("hir");
                data::write(&file, kernel.text)?;
                Ok(Job::of_hir(kernel.name, file, kernel.argument))
            })
            .collect(),
    }
}

fn times(options: &Options, set: Set) -> Result<Vec<Table>> {
    let (jobs, mut effort) = (jobs(options, set, Scale::Brief)?, options.effort);
    if let Set::Kernels = set {
        effort.rounds = effort.rounds.saturating_mul(KERNEL_ROUNDS);
    }
    let report = Report::measure(&options.binaries, &PAIRS, FLAGS, &jobs, effort)?;
    let tables =
        [Report::compile_times, Report::code_sizes, Report::sizes_with_tables, Report::run_times];
    Ok(tables.iter().map(|table| table(&report)).collect())
}

fn counts(options: &Options, set: Set) -> Result<Vec<Table>> {
    let mut compiling = Table::new("Millions of instructions to compile");
    let mut running = Table::new("Millions of instructions to run, with the runtime's");
    for job in jobs(options, set, Scale::Counted)? {
        let take = |compiler| Profile::take(&options.binaries, compiler, FLAGS, &job);
        let profiles = [take(Release)?, take(PhinchOff)?, take(Phinch)?];
        profiles.iter().try_for_each(|profile| profile.agree(&profiles[0], &job))?;
        compiling.push(&job.name, row(profiles.each_ref().map(|it| it.compiling)));
        for (run, (name, _)) in job.runs.iter().enumerate() {
            running.push(*name, row(profiles.each_ref().map(|it| it.runs[run].total)));
        }
    }
    Ok(vec![compiling, running])
}

fn row(counts: [u64; 3]) -> Row {
    let [release, off, on] = counts.map(|count| count as f64);
    vec![
        number(Release.to_string(), release / 1e6, 2),
        ratio(format!("{PhinchOff} / {Release}"), off / release),
        ratio(format!("{Phinch} / {Release}"), on / release),
    ]
}

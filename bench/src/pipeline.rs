//! The whole of Phinch beside stock Wasmtime, from module bytes to running code.

use crate::contest::Compiler::{self, Cranelift, CraneliftNone, Phinch, PhinchOff, Winch};
use crate::contest::{Binaries, Effort, Job, Pair, Process, Profile, Report};
use crate::counting::{Counted, hot};
use crate::table::Table;
use crate::workloads::choose;
use anyhow::{Result, ensure};
use bench_corpus::{Program, Scale, Workload};

/// The programs that the front end cannot run. They need vectors, or a host of their own.
const BEYOND: [Program; 2] = [Program::Ruby, Program::Simd];

const PAIRS: [Pair; 4] =
    [(Phinch, Cranelift), (Phinch, CraneliftNone), (PhinchOff, CraneliftNone), (Winch, Cranelift)];

/// The subcommands about the whole pipeline.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Compare the whole of Phinch with stock Wasmtime and Winch: compile time, memory, run time.
    Pipeline {
        #[command(flatten)]
        contest: Contest,
        /// Leave out Winch
        #[arg(long)]
        no_winch: bool,
    },
    /// Compare Phinch with Cranelift, both compiling for AArch64: compile time and code size.
    Aarch64(Contest),
    /// Count the instructions that Phinch's code and Cranelift's execute.
    PipelineCounts {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        binaries: Binaries,
    },
    /// Show where a workload executes its instructions, in Phinch's code and in Cranelift's.
    PipelineHot {
        #[command(flatten)]
        options: hot::Options,
        #[command(flatten)]
        level: Level,
        #[command(flatten)]
        binaries: Binaries,
    },
    /// Compile a program with Phinch, and perhaps run its workloads: something to profile.
    PipelineProfile(Profiling),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Pipeline { mut contest, no_winch } => {
                contest.without.extend(no_winch.then_some(Winch));
                contest.run(&[])
            }
            Self::Aarch64(mut contest) => {
                contest.without.push(Winch);
                contest.effort.runs = 0;
                contest.run(&["--target=aarch64-unknown-linux-gnu"])
            }
            Self::PipelineCounts { choice, binaries } => counts(&choice, &binaries),
            Self::PipelineHot { options, level, binaries } => {
                let job = &level.jobs(&[options.workload()?], Scale::Counted)?[0];
                options.print(&profiles(&binaries, job)?.each_ref().map(|it| it.counted(0)))
            }
            Self::PipelineProfile(options) => options.run(),
        }
    }
}

/// Which workloads to run.
#[derive(clap::Args)]
pub(crate) struct Choice {
    /// The workloads, or the starts of their names
    #[arg(short, long, value_delimiter = ',', default_value = "sqlite,quickjs,zstd,bzip2")]
    workloads: Vec<String>,
    #[command(flatten)]
    level: Level,
}

impl Choice {
    pub(crate) fn jobs(&self, scale: Scale) -> Result<Vec<Job>> {
        self.level.jobs(&choose(&self.workloads, &[])?, scale)
    }
}

#[derive(clap::Args)]
pub(crate) struct Level {
    /// The level at which Clang optimises the programs
    #[arg(short = 'O', default_value_t = Program::USUAL_LEVEL)]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
}

impl Level {
    fn jobs(&self, workloads: &[&Workload], scale: Scale) -> Result<Vec<Job>> {
        for Workload { name, program, .. } in workloads {
            ensure!(!BEYOND.contains(program), "the front end cannot run {name}");
        }
        Job::of_workloads(workloads, self.level, scale)
    }
}

#[derive(clap::Args)]
pub(crate) struct Contest {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    effort: Effort,
    /// Leave out these compilers
    #[arg(short = 'x', long, value_delimiter = ',')]
    without: Vec<Compiler>,
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    binaries: Binaries,
}

impl Contest {
    fn run(&self, flags: &[&str]) -> Result<()> {
        let is_wanted = |pair: &Pair| self.without.iter().all(|&it| it != pair.0 && it != pair.1);
        let pairs = Vec::from_iter(PAIRS.into_iter().filter(is_wanted));
        ensure!(!pairs.is_empty(), "no two compilers are left to compare");
        let jobs = self.choice.jobs(Scale::Brief)?;
        let report = Report::measure(&self.binaries, &pairs, flags, &jobs, self.effort)?;
        if self.json {
            return crate::print(serde_json::to_string_pretty(&report)? + "\n");
        }
        let tables = [
            Report::compile_times,
            Report::phases,
            Report::peak_memory,
            Report::code_sizes,
            Report::run_times,
        ];
        tables.iter().try_for_each(|table| crate::print(table(&report)))
    }
}

fn profiles(binaries: &Binaries, job: &Job) -> Result<[Profile; 2]> {
    let take = |compiler| Profile::take(binaries, compiler, &[], job);
    let (theirs, ours) = (take(Cranelift)?, take(Phinch)?);
    ours.agree(&theirs, job)?;
    Ok([theirs, ours])
}

fn counts(choice: &Choice, binaries: &Binaries) -> Result<()> {
    let mut table = Table::new(
        "Executed in generated code, Phinch over Cranelift (pairs: per 1,000 of Cranelift's instructions)",
    );
    for job in choice.jobs(Scale::Counted)? {
        let profiles = profiles(binaries, &job)?;
        for (run, (name, _)) in job.runs.iter().enumerate() {
            table.push(*name, Counted::compare(&profiles.each_ref().map(|it| it.counted(run))));
        }
    }
    crate::print(table)
}

#[derive(clap::Args)]
pub(crate) struct Profiling {
    #[command(flatten)]
    choice: Choice,
    /// How many times to compile each program
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    compile: u32,
    /// How many times to run each workload; its functions get names for `perf`
    #[arg(long, default_value_t = 0)]
    run: u32,
    #[command(flatten)]
    binaries: Binaries,
}

impl Profiling {
    fn run(&self) -> Result<()> {
        for job in self.choice.jobs(Scale::Timed)? {
            let start =
                |flags| Process::start(&mut self.binaries.command(Phinch, flags, &job.module)?);
            for _ in 1..self.compile {
                start(&[])?.finish()?;
            }
            let mut process = start(if self.run > 0 { &["--perf-map"] } else { &[] })?;
            for (name, invocation) in job.runs.iter().filter(|_| self.run > 0) {
                let mut best = f64::INFINITY;
                for _ in 0..self.run {
                    best = best.min(process.run(invocation.clone())?.seconds);
                }
                crate::print(format!("{name}: {:.1} ms\n", 1e3 * best))?;
            }
            process.finish()?;
        }
        Ok(())
    }
}

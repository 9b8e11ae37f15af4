//! `pipeline`: compile time, peak memory and run time.
//!
//! In each round, every contender compiles each program in a fresh process, and they then take turns
//! on its workloads. Every figure is the least of its rounds.

use crate::process::{Process, build_peer};
use crate::report::{ProgramFigures, Report, WorkloadFigures};
use anyhow::{Context, Result};
use bench_contender::Compiled;
use bench_corpus::{Scale, Workload};
use bench_harness::run::same_output;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// The options of `pipeline`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    choice: crate::Choice,
    /// Each figure is the best of this many
    #[arg(short, long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Leave out Winch
    #[arg(long)]
    no_winch: bool,
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compiler {
    Cranelift,
    Phinch,
    Winch,
}

impl Compiler {
    fn start(self, peer: &Path, wasm: &Path) -> Result<Process> {
        let (binary, subcommand) = match self {
            Self::Cranelift => (peer.to_owned(), "cranelift"),
            Self::Winch => (peer.to_owned(), "winch"),
            Self::Phinch => (std::env::current_exe()?, "pipeline-serve"),
        };
        Process::start(Command::new(binary).arg(subcommand).arg(wasm))
    }
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let workloads = options.choice.workloads()?;
    let mut jobs = Vec::from_iter(workloads.chunk_by(|a, b| a.program == b.program).map(Job::new));
    let peer = build_peer()?;
    // Cranelift goes first in the first round, and so says what each workload must print.
    let mut order = vec![Compiler::Cranelift, Compiler::Phinch];
    order.extend((!options.no_winch).then_some(Compiler::Winch));
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        jobs.iter_mut().try_for_each(|job| job.round(&peer, &order))?;
        order.rotate_left(1);
    }
    let report = Report::new(options.rounds, jobs.into_iter().map(|job| job.figures).collect());
    match options.json {
        true => bench_harness::print(serde_json::to_string_pretty(&report)? + "\n"),
        false => bench_harness::print(report),
    }
}

/// One program and its workloads.
struct Job<'a> {
    workloads: &'a [&'static Workload],
    outputs: Vec<Option<String>>,
    figures: ProgramFigures,
}

impl<'a> Job<'a> {
    fn new(workloads: &'a [&'static Workload]) -> Self {
        let runs =
            workloads.iter().map(|it| WorkloadFigures { name: it.name, seconds: BTreeMap::new() });
        let name = workloads[0].program.name();
        let figures = ProgramFigures { name, compiled: BTreeMap::new(), workloads: runs.collect() };
        Self { workloads, outputs: vec![None; workloads.len()], figures }
    }

    fn round(&mut self, peer: &Path, order: &[Compiler]) -> Result<()> {
        let (wasm, mut processes) = (self.workloads[0].program.wasm()?, Vec::new());
        for &compiler in order {
            let process = (compiler.start(peer, &wasm)).with_context(|| {
                format!("cannot compile {} with {compiler:?}", self.figures.name)
            })?;
            let best = self.figures.compiled.entry(compiler);
            keep_best(best.or_insert_with(|| process.compiled.clone()), &process.compiled);
            processes.push((compiler, process));
        }
        for (index, workload) in self.workloads.iter().enumerate() {
            for (compiler, process) in &mut processes {
                let context = || format!("cannot run {} on {compiler:?}", workload.name);
                let ran = process.run(workload.invocation(Scale::Timed)).with_context(context)?;
                let expected = self.outputs[index].get_or_insert_with(|| ran.output.clone());
                same_output(workload, expected, &ran.output).with_context(context)?;
                let best = self.figures.workloads[index].seconds.entry(*compiler);
                best.and_modify(|best| *best = best.min(ran.seconds)).or_insert(ran.seconds);
            }
        }
        processes.into_iter().try_for_each(|(_, process)| process.finish())
    }
}

fn keep_best(best: &mut Compiled, new: &Compiled) {
    let peak_bytes = best.peak_bytes.min(new.peak_bytes);
    if new.seconds < best.seconds {
        best.clone_from(new);
    }
    best.peak_bytes = peak_bytes;
}

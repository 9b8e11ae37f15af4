//! Compile time, peak memory, code size and run time.
//!
//! In each round, every compiler compiles each module in a fresh process, and they then take turns
//! on its runs. Every figure is the least that was seen.

use super::report::{ProgramFigures, Report, WorkloadFigures};
use super::{Binaries, Compiler, Job, Pair, Process};
use crate::workloads::same_output;
use anyhow::{Context, Result};
use bench_corpus::contender::Compiled;
use std::collections::{BTreeMap, BTreeSet};

/// A module of more bytes than this is compiled in the first round only. That takes Cranelift long
/// enough to outlast a slow spell of the machine.
const LARGE: u64 = 10 << 20;

/// How often to measure.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Effort {
    /// How many times to compile each module; the best time counts
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) rounds: u32,
    /// How many times to run each workload in a round; the best time counts
    #[arg(long, default_value_t = 2)]
    pub(crate) runs: u32,
}

impl Report {
    /// Measures each compiler of `pairs`, started with `flags`.
    pub(crate) fn measure(
        binaries: &Binaries,
        pairs: &[Pair],
        flags: &[&str],
        jobs: &[Job],
        effort: Effort,
    ) -> Result<Self> {
        // A peer goes first in the first round, and so says what each workload must print.
        let compilers = BTreeSet::from_iter(pairs.iter().flat_map(|&pair| <[_; 2]>::from(pair)));
        let mut order = Vec::from_iter(compilers);
        order.iter().try_for_each(|&compiler| binaries.find(compiler).map(drop))?;
        let mut tallies = Vec::from_iter(jobs.iter().map(Tally::new));
        for round in 0..effort.rounds {
            for tally in &mut tallies {
                if round == 0 || tally.job.module.metadata()?.len() <= LARGE {
                    let compile = |&compiler: &Compiler| tally.compile(binaries, compiler, flags);
                    let processes = order.iter().map(compile).collect::<Result<_>>()?;
                    tally.run(processes, effort.runs)?;
                }
            }
            order.rotate_left(1);
        }
        let programs = tallies.into_iter().map(|tally| tally.figures).collect();
        Ok(Self::new(pairs, effort.rounds, programs))
    }
}

/// The best figures so far for one job.
struct Tally<'a> {
    job: &'a Job,
    outputs: Vec<Option<String>>,
    figures: ProgramFigures,
}

impl<'a> Tally<'a> {
    fn new(job: &'a Job) -> Self {
        let runs =
            job.runs.iter().map(|run| WorkloadFigures { name: run.0, seconds: BTreeMap::new() });
        let name = job.name.clone();
        let figures = ProgramFigures { name, compiled: BTreeMap::new(), workloads: runs.collect() };
        Self { job, outputs: vec![None; job.runs.len()], figures }
    }

    fn compile(
        &mut self,
        binaries: &Binaries,
        compiler: Compiler,
        flags: &[&str],
    ) -> Result<(Compiler, Process)> {
        let process = Process::start(&mut binaries.command(compiler, flags, &self.job.module)?)
            .with_context(|| format!("cannot compile {} with {compiler}", self.job.name))?;
        let best = self.figures.compiled.entry(compiler);
        keep_best(best.or_insert_with(|| process.compiled.clone()), &process.compiled);
        Ok((compiler, process))
    }

    fn run(&mut self, mut processes: Vec<(Compiler, Process)>, times: u32) -> Result<()> {
        for (index, (name, invocation)) in (0..times).flat_map(|_| self.job.runs.iter().enumerate())
        {
            for (compiler, process) in &mut processes {
                let context = || format!("cannot run {name} on {compiler}");
                let ran = process.run(invocation.clone()).with_context(context)?;
                let expected = self.outputs[index].get_or_insert_with(|| ran.output.clone());
                same_output(name, expected, &ran.output).with_context(context)?;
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

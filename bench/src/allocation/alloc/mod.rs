//! `alloc`: time, peak memory and edits of each allocator and checker on recorded functions.

mod edits;
mod report;
mod unread;

use crate::allocation::adapter::Adapter;
use crate::allocation::crosscheck::checker_finishes;
use crate::allocation::modules::{Module, Selection, batches};
use crate::{memory, timing};
use anyhow::{Context, Result, anyhow};
use bench_corpus::recording::{Recording, peers};
use edits::Edits;
use regalloc2::{Algorithm, Function, Inst, MachineEnv, Output};
use report::Report;
use std::hint::black_box;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    selection: Selection,
    /// What to measure
    #[arg(
        short,
        long,
        value_delimiter = ',',
        default_value = "ion,fastalloc,phinch,verified,checker,verifier"
    )]
    allocators: Vec<Contender>,
    /// Each time is the best of this many; 0 measures only memory and edits
    #[arg(short, long, default_value_t = 3)]
    rounds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Contender {
    /// regalloc2's backtracking allocator
    Ion,
    /// regalloc2's single-pass allocator
    Fastalloc,
    /// Phinch with verification off
    Phinch,
    /// Phinch with verification on
    Verified,
    /// regalloc2's checker, on Phinch's answers
    Checker,
    /// Phinch's verifier, on Phinch's answers
    Verifier,
}

impl Contender {
    fn judges(self) -> bool {
        matches!(self, Self::Checker | Self::Verifier)
    }
}

/// A function, and what is worked out about it before anything is measured.
struct Job<'a> {
    number: usize,
    function: &'a Recording,
    weights: Vec<u16>,
    /// Phinch's answer, if any contender judges it.
    answer: Output,
    checkable: bool,
}

/// A contender with the context that it reuses from function to function.
struct Runner<'a> {
    contender: Contender,
    module: &'a Module,
    peer: regalloc2::Ctx,
    phinch: Adapter,
}

/// What one contender did on one module.
struct Measured {
    contender: Contender,
    seconds: f64,
    /// The part of `seconds` spent on functions that regalloc2's checker is given.
    checkable_seconds: f64,
    peak_bytes: usize,
    edits: Edits,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let mut report = Report::new(options.rounds);
    for module in options.selection.modules() {
        let module = module?;
        eprintln!("measuring {}", module.name);
        let jobs = prepare(&module, options)?;
        let checkable = jobs.iter().filter(|job| job.checkable);
        let checkable = checkable.map(|job| job.function.num_insts()).sum();
        report.add(&module, checkable, &measure(&module, &jobs, options)?);
    }
    crate::print(report)
}

fn prepare<'a>(module: &'a Module, options: &Options) -> Result<Vec<Job<'a>>> {
    let judged = options.allocators.iter().any(|contender| contender.judges());
    let mut runner = Runner::new(Contender::Phinch, module);
    let mut jobs = Vec::new();
    for &(number, ref function) in &module.functions {
        let weights = edits::loop_weights(function);
        let mut job =
            Job { number, function, weights, answer: Output::default(), checkable: false };
        if judged {
            job.answer = runner.run(&job)?.cloned().unwrap_or_default();
            job.checkable = checker_finishes(function, &job.answer);
        }
        jobs.push(job);
    }
    Ok(jobs)
}

fn measure(module: &Module, jobs: &[Job], options: &Options) -> Result<Vec<Measured>> {
    // This first pass also warms each context for the timed ones.
    let (mut runners, mut results) = (Vec::new(), Vec::new());
    for &contender in &options.allocators {
        let (outcome, peak_bytes) = memory::peak(|| {
            let mut runner = Runner::new(contender, module);
            runner.count_edits(jobs).map(|edits| (runner, edits))
        });
        let (runner, edits) = outcome?;
        runners.push(runner);
        results.push(Measured {
            contender,
            seconds: 0.0,
            checkable_seconds: 0.0,
            peak_bytes,
            edits,
        });
    }

    let alike = jobs.chunk_by(|a, b| a.checkable == b.checkable);
    let batches: Vec<_> =
        alike.flat_map(|jobs| batches(jobs, |job| job.function.num_insts())).collect();
    let best = timing::best_of(options.rounds, batches.len(), runners.len(), |batch, runner| {
        let (batch, runner) = (batches[batch], &mut runners[runner]);
        batch.iter().for_each(bring_into_cache);
        timing::seconds(|| batch.iter().try_for_each(|job| runner.run(job).map(drop)))
    })?;
    for (batch, best) in batches.iter().zip(best) {
        for (result, seconds) in results.iter_mut().zip(best) {
            result.seconds += seconds;
            result.checkable_seconds += if batch[0].checkable { seconds } else { 0.0 };
        }
    }
    Ok(results)
}

/// Otherwise the contender that goes first would pay for the others' cache misses.
fn bring_into_cache(job: &Job) {
    for inst in (0..job.function.num_insts()).map(Inst::new) {
        black_box(job.function.inst_operands(inst).first().copied());
    }
}

fn peer<'a>(
    algorithm: Algorithm,
    function: &Recording,
    machine: &MachineEnv,
    context: &'a mut regalloc2::Ctx,
) -> Result<Option<&'a Output>> {
    Ok(Some(peers::allocate(algorithm, function, machine, context)?))
}

impl<'a> Runner<'a> {
    fn new(contender: Contender, module: &'a Module) -> Self {
        Self { contender, module, peer: regalloc2::Ctx::default(), phinch: Adapter::default() }
    }

    /// Returns the answer, if the contender is an allocator.
    fn run(&mut self, job: &Job) -> Result<Option<&Output>> {
        let (function, machine) = (job.function, &self.module.machine);
        let result = match self.contender {
            Contender::Ion => peer(Algorithm::Ion, function, machine, &mut self.peer),
            Contender::Fastalloc => peer(Algorithm::Fastalloc, function, machine, &mut self.peer),
            Contender::Phinch => self.phinch.allocate(function, machine, false).map(Some),
            Contender::Verified => self.phinch.allocate(function, machine, true).map(Some),
            Contender::Verifier => {
                self.phinch.verify(function, machine, &job.answer).map(|()| None)
            }
            Contender::Checker if !job.checkable => Ok(None),
            Contender::Checker => peers::check(function, machine, &job.answer)
                .map(|()| None)
                .map_err(|_| anyhow!("rejected")),
        };
        result.with_context(|| {
            let (contender, module) = (self.contender, &self.module.name);
            format!("{contender:?} failed on function {} of {module}; try `crosscheck`", job.number)
        })
    }

    fn count_edits(&mut self, jobs: &[Job]) -> Result<Edits> {
        let mut edits = Edits::default();
        for job in jobs {
            if let Some(answer) = self.run(job)? {
                edits.add(job.function, &job.weights, answer);
            }
        }
        Ok(edits)
    }
}

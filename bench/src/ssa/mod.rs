//! SSA construction and checking: beside Cranelift on real functions, and alone on hard shapes.

mod cranelift;
mod growth;
mod skeleton;

use crate::table::{Table, number, ratio};
use crate::timing::{best_of, on_a_small_stack, seconds};
use anyhow::Result;
use bench_corpus::Program;
use phinch::hir::{Context, Environment, Function};
use phinch_testkit::hir::Script;

/// The options of the `ssa` subcommand.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The modules whose functions are built and checked.
    #[arg(short, long, value_delimiter = ',', default_value = "sqlite,quickjs,zstd,bzip2")]
    modules: Vec<Program>,
    /// Print only one of the two tables.
    #[arg(long)]
    only: Option<Part>,
    /// How many times to measure each batch; the best time counts.
    #[arg(short, long, default_value_t = 5)]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Peers,
    Growth,
}

/// Contenders take turns on this many functions at a time.
const BATCH: usize = 32;

/// Runs the benchmark, printing to standard output.
pub(crate) fn main(options: &Options) -> Result<()> {
    if options.only != Some(Part::Growth) {
        crate::print(peers(options)?)?;
    }
    if options.only != Some(Part::Peers) {
        crate::print(on_a_small_stack(|| growth::table(options.rounds))?)?;
    }
    Ok(())
}

fn peers(options: &Options) -> Result<Table> {
    let mut table = Table::new("Nanoseconds per step of the front end, and Phinch's speed-up");
    let (env, mut context, mut peer) = (Script::module(), Context::new(), cranelift::Peer::new());
    for program in &options.modules {
        let scripts = skeleton::scripts(&std::fs::read(program.wasm()?)?)?;
        let plans: Vec<_> = scripts.iter().map(cranelift::Plan::new).collect();
        let best =
            best_of(options.rounds, scripts.len().div_ceil(BATCH), 4, |batch, contender| {
                let checks = contender >= 2;
                let mut total = 0.0;
                for plan in plans.iter().skip(batch * BATCH).take(BATCH) {
                    total += match contender % 2 {
                        0 => time_phinch(&mut context, &env, plan.script, checks)?,
                        _ => peer.time(plan, checks)?,
                    };
                }
                Ok(total)
            })?;
        let steps: usize = scripts.iter().map(|script| script.steps.len()).sum();
        let each = |at: usize| best.iter().map(|times| times[at]).sum::<f64>() * 1e9 / steps as f64;
        let row = vec![
            number("functions", scripts.len() as f64, 0),
            number("steps", steps as f64, 0),
            number("build", each(0), 1),
            number("cranelift-frontend", each(1), 1),
            ratio("building", each(1) / each(0)),
            number("check", each(2), 1),
            number("Cranelift's verifier", each(3), 1),
            ratio("checking", each(3) / each(2)),
        ];
        table.push(program.name(), row);
    }
    Ok(table)
}

/// The function, and the seconds that building it took.
fn timed_build(context: &mut Context, env: &Environment, script: &Script) -> (Function, f64) {
    let start = std::time::Instant::now();
    let func = script.build(context, env);
    (func, start.elapsed().as_secs_f64())
}

/// The time to build, or else to check what was just built.
fn time_phinch(
    context: &mut Context,
    env: &Environment,
    script: &Script,
    checks: bool,
) -> Result<f64> {
    let (func, mut time) = timed_build(context, env, script);
    if checks {
        // The context would reuse the builder's dominators, and Cranelift's verifier finds its own.
        _ = context.check(env, &Function::new(env, func.id()));
        time = seconds(|| Ok(context.check(env, &func)?))?;
    }
    context.recycle(func);
    Ok(time)
}

//! Allocation-heavy and guard-heavy kernels: Phinch beside Cranelift's JIT, on one collector.

mod cranelift;
mod kernel;
#[path = "../../subject/src/only_heap.rs"]
mod only_heap;
mod subject;

use crate::table::{Table, number, ratio};
use crate::timing::{best_of, seconds};
use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
pub(crate) use kernel::KERNELS;
use kernel::{Kernel, Source};
use phinch::hir::{Datum, Interpreter, Sandbox};
use phinch::runtime::{Heap, HeapOptions, HeapStats};

/// The options of the `kernels` subcommand.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The kernels to measure [default: all].
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(KERNELS.map(|kernel| kernel.name)))]
    kernels: Vec<String>,
    /// Print only one of the two tables.
    #[arg(long)]
    only: Option<Part>,
    /// How many times to measure each kernel; the best time counts.
    #[arg(short, long, default_value_t = 30)]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Compile,
    Run,
}

/// A compile time is the mean of this many in a row.
const COMPILATIONS: u32 = 5;

/// A compiler, whose contexts stay warm from one kernel to the next.
trait Contender {
    /// Builds, compiles and loads a kernel. Returns it, and the seconds that those three took.
    fn compile(&mut self, source: &Source, heap: Heap) -> Result<(Box<dyn Loaded>, f64)>;
}

/// A kernel's code, and its heap.
trait Loaded {
    fn run(&mut self, argument: i64) -> Result<i64>;
    fn heap_stats(&self) -> HeapStats;
    fn code_bytes(&self) -> usize;
}

/// Runs the benchmark, printing to standard output.
pub(crate) fn main(options: &Options) -> Result<()> {
    let is_chosen = |kernel: &&Kernel| {
        options.kernels.is_empty() || options.kernels.iter().any(|name| name == kernel.name)
    };
    let mut kernels = Vec::new();
    for kernel in KERNELS.iter().filter(is_chosen) {
        let source = Source::new(kernel)?;
        check(kernel, &source)?;
        kernels.push((kernel, source));
    }
    if options.only != Some(Part::Run) {
        crate::print(compile_times(&kernels, options.rounds)?)?;
    }
    if options.only != Some(Part::Compile) {
        crate::print(run_times(&kernels, options.rounds)?)?;
    }
    Ok(())
}

fn heap(source: &Source, stress: bool) -> Heap {
    Heap::new(source.module.types(), &HeapOptions::new().stress(stress))
}

/// Phinch, then Cranelift with its allocator's slow path called in each of two ways.
fn runners() -> Result<[Box<dyn Contender>; 3]> {
    let peer = |slow_path| cranelift::Peer::new(false, slow_path).map(Box::new);
    Ok([
        Box::new(subject::Subject::default()),
        peer(cranelift::SlowPath::PreserveAll)?,
        peer(cranelift::SlowPath::SystemV)?,
    ])
}

/// Requires every side to agree with the interpreter while each allocation moves every object.
fn check(kernel: &Kernel, source: &Source) -> Result<()> {
    let (module, arguments) = (&source.module, [Datum::I64(kernel.small_argument)]);
    let wanted =
        Interpreter::new(module).run(&mut Sandbox::new(module), source.main, &arguments)?;
    for mut contender in runners()? {
        let found = contender.compile(source, heap(source, true))?.0.run(kernel.small_argument)?;
        ensure!(wanted == [Datum::I64(found)], "{} gave {found}, not {wanted:?}", kernel.name);
    }
    Ok(())
}

fn compile_times(kernels: &[(&Kernel, Source)], rounds: u32) -> Result<Table> {
    let peer =
        |verify| cranelift::Peer::new(verify, cranelift::SlowPath::PreserveAll).map(Box::new);
    let mut contenders: [Box<dyn Contender>; 3] =
        [Box::new(subject::Subject::default()), peer(false)?, peer(true)?];
    let mut sizes = vec![[0; 3]; kernels.len()];
    let best = best_of(rounds, kernels.len(), contenders.len(), |job, contender| {
        let (source, mut total) = (&kernels[job].1, 0.0);
        for _ in 0..COMPILATIONS {
            let (loaded, time) = contenders[contender].compile(source, heap(source, false))?;
            sizes[job][contender] = loaded.code_bytes();
            total += time;
        }
        Ok(total / f64::from(COMPILATIONS))
    })?;
    let mut table = Table::new("Microseconds to build, compile and load, and Phinch's speed-up");
    for (((kernel, _), times), sizes) in kernels.iter().zip(best).zip(sizes) {
        let row = vec![
            number("Phinch, all checks", times[0] * 1e6, 1),
            number("Cranelift", times[1] * 1e6, 0),
            ratio("speed-up", times[1] / times[0]),
            number("with its verifier", times[2] * 1e6, 0),
            ratio("speed-up", times[2] / times[0]),
            ratio("code and tables / code", sizes[0] as f64 / sizes[1] as f64),
        ];
        table.push(kernel.name, row);
    }
    Ok(table)
}

fn run_times(kernels: &[(&Kernel, Source)], rounds: u32) -> Result<Table> {
    let mut contenders = runners()?;
    let mut outcomes = vec![None; kernels.len()];
    let mut collecting = vec![f64::INFINITY; kernels.len()];
    let best = best_of(rounds, kernels.len(), contenders.len(), |job, contender| {
        let (kernel, source) = &kernels[job];
        let mut loaded = contenders[contender].compile(source, heap(source, false))?.0;
        // The first run pays for the heap's pages, which is the system's time and not the code's.
        let (mut result, before) = (loaded.run(kernel.argument)?, loaded.heap_stats());
        let time = seconds(|| loaded.run(kernel.argument).map(|found| result = found))?;
        let stats = loaded.heap_stats();
        let agreed = outcomes[job].get_or_insert((result, stats.collections - before.collections));
        ensure!(agreed.0 == result, "the results of {} differ", kernel.name);
        collecting[job] = collecting[job].min((stats.time - before.time).as_secs_f64());
        Ok(time)
    })?;
    let mut table =
        Table::new("Milliseconds to run, and Phinch's time over Cranelift's better one");
    for (job, times) in best.iter().enumerate() {
        let row = vec![
            number("collections", outcomes[job].map_or(0.0, |(_, count)| count as f64), 0),
            number("collecting", collecting[job] * 1e3, 2),
            number("Phinch", times[0] * 1e3, 2),
            number("Cranelift, preserve_all", times[1] * 1e3, 2),
            number("Cranelift, system_v", times[2] * 1e3, 2),
            ratio("time", times[0] / times[1].min(times[2])),
        ];
        table.push(kernels[job].0.name, row);
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_agree_with_the_interpreter_under_stress() -> Result<()> {
        KERNELS.iter().try_for_each(|kernel| check(kernel, &Source::new(kernel)?))
    }
}

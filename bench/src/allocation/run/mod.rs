//! `run`: Wasmtime on Phinch against Wasmtime on Ion, on real workloads.

mod image;
mod profile;

use crate::allocation::engine::{Engine, Side};
use crate::counting::{Counted, hot};
use crate::table::{Table, number, ratio};
use crate::timing;
use crate::workloads::{choose, same_output};
use anyhow::{Context, Result};
use bench_corpus::{Program, Scale, Workload, data};
use image::Image;
use profile::Profile;
use std::sync::Mutex;
use std::{fs, process, thread};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The workloads, or the starts of their names [default: all]
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<String>,
    /// Leave out these workloads, or those whose names start so
    #[arg(short = 'x', long, value_delimiter = ',')]
    except: Vec<String>,
    /// What to measure
    #[arg(short, long, value_delimiter = ',', default_value = "counts,size,time,compile")]
    measure: Vec<Measure>,
    /// Each time is the best of this many
    #[arg(short, long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    /// Executed instructions and memory accesses, under Valgrind
    Counts,
    /// Bytes of code
    Size,
    /// Run time
    Time,
    /// Wasmtime's whole compile time
    Compile,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let workloads = choose(&options.workloads, &options.except)?;
    let mut programs: Vec<Program> = workloads.iter().map(|workload| workload.program).collect();
    programs.dedup();
    for program in &programs {
        program.wasm()?;
    }
    let engine = Engine::build()?;
    for measure in &options.measure {
        let images = || Images::compile(&engine, &programs);
        let table = match measure {
            Measure::Counts => counts(&engine, &images()?, &workloads)?,
            Measure::Size => size(&images()?),
            Measure::Time => run_time(&engine, &images()?, &workloads, options.rounds)?,
            Measure::Compile => compile_time(&engine, &programs, options.rounds)?,
        };
        crate::print(table)?;
    }
    Ok(())
}

pub(crate) fn hot(options: &hot::Options) -> Result<()> {
    let workload = options.workload()?;
    workload.program.wasm()?;
    let engine = Engine::build()?;
    let images = Images::compile(&engine, &[workload.program])?;
    let profiles = &profiles(&engine, &images, &[workload])?[0];
    options
        .print(&Side::BOTH.map(|side| images.get(workload, side).counted(&profiles[side as usize])))
}

/// Each program compiled with Ion and with Phinch.
struct Images(Vec<(Program, [Image; 2])>);

impl Images {
    fn compile(engine: &Engine, programs: &[Program]) -> Result<Self> {
        let images =
            for_both_sides(programs, |&program, side| Image::compile(engine, program, side))?;
        Ok(Self(programs.iter().copied().zip(images).collect()))
    }

    fn get(&self, workload: &Workload, side: Side) -> &Image {
        let found = self.0.iter().find(|(program, _)| *program == workload.program);
        &found.expect("every chosen program is compiled").1[side as usize]
    }
}

/// Does untimed work on all processors.
fn for_both_sides<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T, Side) -> Result<R> + Sync,
) -> Result<Vec<[R; 2]>> {
    let mut results: Vec<[Option<Result<R>>; 2]> = items.iter().map(|_| [None, None]).collect();
    let jobs = items.iter().flat_map(|item| Side::BOTH.map(|side| (item, side)));
    let jobs = Mutex::new(jobs.zip(results.as_flattened_mut()));
    let next_job = || jobs.lock().expect("taking a job does not panic").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(((item, side), result)) = next_job() {
                    *result = Some(work(item, side));
                }
            });
        }
    });
    let both = |pair: [Option<Result<R>>; 2]| {
        let [ion, phinch] = pair.map(|result| result.expect("every job was taken"));
        Ok([ion?, phinch?])
    };
    results.into_iter().map(both).collect()
}

fn profiles(
    engine: &Engine,
    images: &Images,
    workloads: &[&Workload],
) -> Result<Vec<[Profile; 2]>> {
    let profiles = for_both_sides(workloads, |workload, side| {
        Profile::take(engine, images.get(workload, side), workload)
            .with_context(|| format!("cannot count {} on {side:?}", workload.name))
    })?;
    for (workload, [ion, phinch]) in workloads.iter().zip(&profiles) {
        same_output(workload.name, &ion.output, &phinch.output)?;
    }
    Ok(profiles)
}

fn counts(engine: &Engine, images: &Images, workloads: &[&Workload]) -> Result<Table> {
    let mut table = Table::new(
        "Executed in generated code, Phinch over Ion (pairs: per 1,000 of Ion's instructions, on Ion and on Phinch)",
    );
    for (workload, profiles) in workloads.iter().zip(profiles(engine, images, workloads)?) {
        let sides =
            Side::BOTH.map(|side| images.get(workload, side).counted(&profiles[side as usize]));
        let row = Counted::compare(&sides);
        table.push(workload.name, row);
    }
    Ok(table)
}

fn size(images: &Images) -> Table {
    let mut table = Table::new("Kilobytes of code");
    for (program, images) in &images.0 {
        let [ion, phinch] = images.each_ref().map(|image| image.function_bytes() as f64 / 1e3);
        let row = vec![
            number("Ion", ion, 1),
            number("Phinch", phinch, 1),
            ratio("Phinch / Ion", phinch / ion),
        ];
        table.push(program.name(), row);
    }
    table
}

fn run_time(
    engine: &Engine,
    images: &Images,
    workloads: &[&Workload],
    rounds: u32,
) -> Result<Table> {
    const SERIES: [Side; 3] = [Side::Ion, Side::Phinch, Side::Ion];
    let mut outputs = vec![None; workloads.len()];
    let best = timing::best_of(rounds, workloads.len(), SERIES.len(), |job, series| {
        let (workload, side) = (workloads[job], SERIES[series]);
        let ran = engine
            .run(&images.get(workload, side).path, &workload.invocation(Scale::Timed))
            .with_context(|| format!("cannot run {} on {side:?}", workload.name))?;
        same_output(
            workload.name,
            outputs[job].get_or_insert_with(|| ran.output.clone()),
            &ran.output,
        )?;
        Ok(ran.seconds)
    })?;
    let mut table = Table::new(format!(
        "Run time in milliseconds, best of {rounds}; every run printed the same"
    ));
    for (workload, best) in workloads.iter().zip(best) {
        let row = vec![
            number("Ion", 1e3 * best[0], 1),
            number("Phinch", 1e3 * best[1], 1),
            ratio("Phinch / Ion", best[1] / best[0]),
            ratio("control: Ion / Ion", best[2] / best[0]),
        ];
        table.push(workload.name, row);
    }
    Ok(table)
}

fn compile_time(engine: &Engine, programs: &[Program], rounds: u32) -> Result<Table> {
    // Our own kernels compile in milliseconds, which says little.
    let programs =
        Vec::from_iter(programs.iter().filter(|program| Program::REAL.contains(program)));
    let image = data::folder("images")?.join(format!("timed-{}", process::id()));
    let mut shares = vec![[0.0; 2]; programs.len()];
    let best = timing::best_of(rounds, programs.len(), 2, |job, side| {
        let compiled = engine.compile(Side::BOTH[side], &programs[job].wasm()?, &image)?;
        fs::remove_file(&image)?;
        shares[job][side] += compiled.allocator_seconds / compiled.seconds / f64::from(rounds);
        Ok(compiled.seconds)
    })?;
    let mut table = Table::new(format!(
        "Wasmtime's compile time in milliseconds, one thread, verifier on, best of {rounds}"
    ));
    for ((program, best), [ion_share, phinch_share]) in programs.iter().zip(best).zip(shares) {
        let row = vec![
            number("Ion", 1e3 * best[0], 0),
            number("Phinch", 1e3 * best[1], 0),
            ratio("Phinch / Ion", best[1] / best[0]),
            number("% in Ion", 100.0 * ion_share, 0),
            number("% in Phinch", 100.0 * phinch_share, 0),
        ];
        table.push(program.name(), row);
    }
    Ok(table)
}

//! `optimizer-growth`: how the time to optimise and to compile grows on the hard shapes of HIR.

use crate::table::{Row, Table, number, ratio};
use crate::timing::{best_of, on_a_small_stack, seconds};
use anyhow::{Context, Result};
use phinch::hir::{self, Environment, Function};
use phinch::jit::{self, Compiler};
use phinch::opt::Inliner;
use phinch::runtime::{Heap, HeapOptions};
use phinch_testkit::hir::{PlainShape, Script, Shape};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many constructs the smaller function has; the larger has ten times as many
    #[arg(short, long, default_value_t = 5_000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    size: u32,
    /// Each time is the best of this many
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

impl Options {
    fn sizes(&self) -> [u32; 2] {
        [self.size, 10 * self.size]
    }
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let sizes = options.sizes();
    let mut table = Table::new(format!(
        "Milliseconds at {} constructs, and the growth from {}",
        sizes[1], sizes[0]
    ));
    for shape in Shape::ALL {
        let (env, scripts) = (Script::module(), sizes.map(|size| shape.script(size)));
        let build = |context: &mut _, size: usize| scripts[size].build_to_optimize(context, &env);
        let name = format!("{shape:?}");
        let row = on_a_small_stack(|| measure(options, &jit::Options::new(), [&env; 2], build));
        table.push(&name, row.context(name.clone())?);
    }
    for shape in PlainShape::ALL {
        let name = format!("{shape:?}");
        table
            .push(&name, on_a_small_stack(|| measure_plain(options, shape)).context(name.clone())?);
    }
    crate::print(table)
}

fn measure_plain(options: &Options, shape: PlainShape) -> Result<Row> {
    let modules = options.sizes().map(|size| shape.module(size));
    let heap = Heap::new(modules[0].types(), &HeapOptions::new());
    let settings = jit::Options::new()
        .object_model(heap.layout().clone())
        .inliner(Inliner::new(&modules[0], false));
    let main = modules[0].function_named("main").context("there is no @main")?;
    let build = |context: &mut hir::Context, size: usize| {
        let mut func = modules[size].function(main).expect("it has a body").clone();
        context.construct_ssa(&modules[size], &mut func).expect("a shape has no fault");
        func
    };
    measure(options, &settings, modules.each_ref().map(|module| &**module), build)
}

/// `build` gives the function in SSA form, at the smaller size or the larger.
fn measure(
    options: &Options,
    settings: &jit::Options,
    envs: [&Environment; 2],
    build: impl Fn(&mut hir::Context, usize) -> Function,
) -> Result<Row> {
    let (mut compilers, mut whole) = (envs.map(|_| Compiler::new(settings)), [f64::INFINITY; 2]);
    let preparing = best_of(options.rounds, 1, envs.len(), |_, size| {
        let (compiler, env) = (&mut compilers[size], envs[size]);
        let mut func = build(compiler.context(), size);
        let preparing = seconds(|| Ok(compiler.prepare(env, &mut func)?))?;
        let compiling = seconds(|| Ok(compiler.compile(env, &func).map(drop)?))?;
        whole[size] = whole[size].min(preparing + compiling);
        compiler.context().recycle(func);
        Ok(preparing)
    })?;
    let cells = |name, times: &[f64]| {
        [number(name, 1e3 * times[1], 1), ratio("growth", times[1] / times[0])]
    };
    Ok([cells("prepare", &preparing[0]), cells("with compile", &whole)].concat())
}

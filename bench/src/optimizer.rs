//! `optimizer-growth`: how the time to optimise and to compile grows on the hard shapes of HIR.

use crate::table::{Row, Table, number, ratio};
use crate::timing::{best_of, on_a_small_stack, seconds};
use anyhow::{Context, Result};
use phinch::jit::Compiler;
use phinch_testkit::hir::{Script, Shape};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many constructs the smaller function has; the larger has ten times as many
    #[arg(short, long, default_value_t = 5_000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    size: u32,
    /// Each time is the best of this many
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let sizes = [options.size, 10 * options.size];
    let mut table = Table::new(format!(
        "Milliseconds at {} constructs, and the growth from {}",
        sizes[1], sizes[0]
    ));
    for shape in Shape::ALL {
        let name = format!("{shape:?}");
        let row = on_a_small_stack(|| measure(shape, sizes, options.rounds));
        table.push(&name, row.context(name.clone())?);
    }
    crate::print(table)
}

fn measure(shape: Shape, sizes: [u32; 2], rounds: u32) -> Result<Row> {
    let (env, scripts) = (Script::module(), sizes.map(|size| shape.script(size)));
    let (mut compilers, mut whole) = (sizes.map(|_| Compiler::default()), [f64::INFINITY; 2]);
    let preparing = best_of(rounds, 1, sizes.len(), |_, size| {
        let compiler = &mut compilers[size];
        let mut func = scripts[size].build(compiler.context(), &env);
        let preparing = seconds(|| Ok(compiler.prepare(&env, &mut func)?))?;
        let compiling = seconds(|| Ok(compiler.compile(&env, &func).map(drop)?))?;
        whole[size] = whole[size].min(preparing + compiling);
        compiler.context().recycle(func);
        Ok(preparing)
    })?;
    let cells = |name, times: &[f64]| {
        [number(name, 1e3 * times[1], 1), ratio("growth", times[1] / times[0])]
    };
    Ok([cells("prepare", &preparing[0]), cells("with compile", &whole)].concat())
}

//! `growth`: allocation with verification on each hard shape, at sizes ten times apart.

use crate::allocation::Phinch;
use crate::table::{Row, Table, number, ratio};
use crate::{memory, timing};
use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use phinch::lir::Function;
use phinch_testkit::lir::shapes;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The shapes [default: all]
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(shapes::ALL.iter().map(|shape| shape.0)))]
    shapes: Vec<String>,
    /// Each time is the best of this many
    #[arg(short, long, default_value_t = 7)]
    rounds: u32,
    /// Leave out the run of a million instructions
    #[arg(short, long)]
    quick: bool,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let mut table = Table::new(format!(
        "Allocation with verification by instructions, best of {}; a million: once, on a 1 MB stack",
        options.rounds
    ));
    let chosen = |name| options.shapes.is_empty() || options.shapes.iter().any(|it| it == name);
    for &(name, make) in shapes::ALL.iter().filter(|shape| chosen(shape.0)) {
        eprintln!("measuring {name}");
        let mut row = tenfold(make, options.rounds).context(name)?;
        if !options.quick {
            row.extend(on_a_small_stack(&make(1_000_000)).context(name)?);
        }
        table.push(name, row);
    }
    crate::print(table)
}

fn tenfold(make: fn(usize) -> Function, rounds: u32) -> Result<Row> {
    let functions = [make(10_000), make(100_000)];
    let mut contexts = [Phinch::default(), Phinch::default()];
    contexts[0].run(&functions[0], true)?;
    let (result, peak_bytes) = memory::peak(|| contexts[1].run(&functions[1], true));
    result?;
    let best = timing::best_of(rounds, 2, 2, |size, verify| {
        timing::seconds(|| contexts[size].run(&functions[size], verify == 1))
    })?;
    let (small, large) = (&best[0], &best[1]);
    Ok(vec![
        number("10,000: ms", 1e3 * small[1], 2),
        number("100,000: ms", 1e3 * large[1], 1),
        ratio("growth", large[1] / small[1]),
        ratio("unverified", large[0] / small[0]),
        number("% verifying", 100.0 * (1.0 - large[0] / large[1]), 0),
        number("100,000: MB", peak_bytes as f64 / 1e6, 1),
    ])
}

fn on_a_small_stack(function: &Function) -> Result<Row> {
    let work = || memory::peak(|| timing::seconds(|| Phinch::default().run(function, true)));
    let (seconds, peak_bytes) = timing::on_a_small_stack(|| Ok(work()))?;
    Ok(vec![
        number("a million: ms", 1e3 * seconds?, 0),
        number("a million: MB", peak_bytes as f64 / 1e6, 0),
    ])
}

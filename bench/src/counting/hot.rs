//! Where one workload executes its instructions, in a peer's code and in Phinch's.

use super::executed::{Counted, Executed};
use crate::table::{Table, number};
use crate::workloads::choose;
use anyhow::{Context, Result, bail};
use bench_corpus::Workload;
use iced_x86::FastFormatter;
use std::fmt::Write;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The workload, or the start of its name
    workload: String,
    /// Disassemble this function instead of listing the hottest
    function: Option<String>,
    /// How many functions to list
    #[arg(long, default_value_t = 15)]
    top: usize,
    /// List the functions that lose most to the peer, instead of the hottest
    #[arg(long)]
    losses: bool,
    /// Disassemble only what ran at least this share as often as the function's hottest instruction
    #[arg(long, default_value_t = 0.0, value_name = "SHARE")]
    at_least: f64,
}

impl Options {
    /// The one workload that is asked for.
    pub(crate) fn workload(&self) -> Result<&'static Workload> {
        match choose(std::slice::from_ref(&self.workload), &[])?[..] {
            [workload] => Ok(workload),
            _ => bail!("`{}` starts the names of several workloads", self.workload),
        }
    }

    /// Prints what is asked for, of the peer's code and of Phinch's.
    pub(crate) fn print(&self, sides: &[Counted<'_>; 2]) -> Result<()> {
        match &self.function {
            Some(name) => crate::print(disassemble(sides, name, self.at_least)?),
            None => crate::print(hottest(sides, self)),
        }
    }
}

fn hottest(sides: &[Counted<'_>; 2], options: &Options) -> Table {
    let functions = sides[0].functions.iter().enumerate().map(|(index, function)| {
        let executed = sides
            .each_ref()
            .map(|side| Executed::sum(side, side.counts_of(&side.functions[index])));
        (&function.name, executed)
    });
    let rank = |[ion, phinch]: &[Executed; 2]| {
        phinch.instructions - if options.losses { ion.instructions } else { 0.0 }
    };
    let mut functions = Vec::from_iter(functions.filter(|(_, [ion, _])| ion.instructions > 0.0));
    functions.sort_by(|a, b| rank(&b.1).total_cmp(&rank(&a.1)));

    let peer = sides[0].compiler;
    let mut table =
        Table::new(format!("Thousands of instructions executed (pairs: on {peer} and on Phinch)"));
    for (name, [ion, phinch]) in functions.iter().take(options.top) {
        let mut row = vec![
            number("all", ion.instructions / 1e3, 0),
            number("→", phinch.instructions / 1e3, 0),
            number(format!("% of {peer}"), 100.0 * phinch.instructions / ion.instructions, 1),
        ];
        row.extend(Executed::side_by_side([ion, phinch], 1e-3));
        table.push(*name, row);
    }
    table
}

/// The instructions that ran, with their counts and their offsets in the module's code.
pub(crate) fn disassemble(sides: &[Counted<'_>; 2], name: &str, at_least: f64) -> Result<String> {
    let mut listing = String::new();
    let mut formatter = FastFormatter::new();
    formatter.options_mut().set_use_hex_prefix(true);
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_space_after_operand_separator(true);
    for side in sides {
        let function = side.functions.iter().find(|function| function.name == name);
        let function = function.with_context(|| format!("no function is called `{name}`"))?;
        let counts = side.counts_of(function);
        let hottest = counts.iter().map(|&(_, count)| count).max().unwrap_or(0);
        writeln!(listing, "\n{name} on {}, {} bytes", side.compiler, function.bytes)?;
        let mut expected = function.offset;
        for &(offset, count) in
            counts.iter().filter(|(_, count)| *count as f64 >= at_least * hottest as f64)
        {
            if offset != expected {
                writeln!(listing, "{:>10}", "…")?;
            }
            let instruction = side.instruction(offset);
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            writeln!(listing, "{count:>10}  {offset:6x}  {}", text.replace("0x0000000000", "0x"))?;
            expected = offset + instruction.len();
        }
    }
    Ok(listing)
}

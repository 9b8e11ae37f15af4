//! `hot`: where one workload executes its instructions, on both allocators.

use super::image::Image;
use super::profile::{Count, Executed, Profile};
use super::{Images, choose, profiles};
use crate::engine::{Engine, Side};
use crate::table::{Table, number};
use anyhow::{Context, Result, bail};
use bench_corpus::report::Symbol;
use iced_x86::FastFormatter;
use std::fmt::Write;

#[derive(clap::Args)]
pub struct Options {
    /// The workload, or the start of its name
    workload: String,
    /// Disassemble this function instead of listing the hottest
    function: Option<String>,
    /// How many functions to list
    #[arg(long, default_value_t = 15)]
    top: usize,
    /// List the functions that lose most to Ion, instead of the hottest
    #[arg(long)]
    losses: bool,
    /// Disassemble only what ran at least this share as often as the function's hottest instruction
    #[arg(long, default_value_t = 0.0, value_name = "SHARE")]
    at_least: f64,
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let chosen = choose(std::slice::from_ref(&options.workload), &[])?;
    let [workload] = chosen[..] else {
        bail!("`{}` starts the names of several workloads", options.workload);
    };
    workload.program.wasm()?;
    let engine = Engine::build()?;
    let images = Images::compile(&engine, &[workload.program])?;
    let profiles = &profiles(&engine, &images, &chosen)?[0];
    let sides = Side::BOTH.map(|side| (images.get(workload, side), &profiles[side as usize]));
    match &options.function {
        Some(name) => crate::print(disassemble(sides, name, options.at_least)?),
        None => crate::print(hottest(sides, options)),
    }
}

fn counts_of<'a>(profile: &'a Profile, function: &Symbol) -> &'a [Count] {
    profile.within(function.offset..function.offset + function.bytes)
}

fn hottest(sides: [(&Image, &Profile); 2], options: &Options) -> Table {
    let functions = sides[0].0.functions().iter().enumerate().map(|(index, function)| {
        let executed = sides.map(|(image, profile)| {
            Executed::sum(image, counts_of(profile, &image.functions()[index]))
        });
        (&function.name, executed)
    });
    let rank = |[ion, phinch]: &[Executed; 2]| {
        phinch.instructions - if options.losses { ion.instructions } else { 0.0 }
    };
    let mut functions = Vec::from_iter(functions.filter(|(_, [ion, _])| ion.instructions > 0.0));
    functions.sort_by(|a, b| rank(&b.1).total_cmp(&rank(&a.1)));

    let mut table = Table::new("Thousands of instructions executed (pairs: on Ion and on Phinch)");
    for (name, [ion, phinch]) in functions.iter().take(options.top) {
        let mut row = vec![
            number("all", ion.instructions / 1e3, 0),
            number("→", phinch.instructions / 1e3, 0),
            number("% of Ion", 100.0 * phinch.instructions / ion.instructions, 1),
        ];
        row.extend(Executed::side_by_side([ion, phinch], 1e-3));
        table.push(*name, row);
    }
    table
}

/// The instructions that ran, with their counts and their offsets in the module's code.
fn disassemble(sides: [(&Image, &Profile); 2], name: &str, at_least: f64) -> Result<String> {
    let mut listing = String::new();
    let mut formatter = FastFormatter::new();
    formatter.options_mut().set_use_hex_prefix(true);
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_space_after_operand_separator(true);
    for (image, profile) in sides {
        let function = image.functions().iter().find(|function| function.name == name);
        let function = function.with_context(|| format!("no function is called `{name}`"))?;
        let counts = counts_of(profile, function);
        let hottest = counts.iter().map(|&(_, count)| count).max().unwrap_or(0);
        writeln!(listing, "\n{name} on {:?}, {} bytes", image.side, function.bytes)?;
        let mut expected = function.offset;
        for &(offset, count) in
            counts.iter().filter(|(_, count)| *count as f64 >= at_least * hottest as f64)
        {
            if offset != expected {
                writeln!(listing, "{:>10}", "…")?;
            }
            let instruction = image.instruction(offset);
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            writeln!(listing, "{count:>10}  {offset:6x}  {}", text.replace("0x0000000000", "0x"))?;
            expected = offset + instruction.len();
        }
    }
    Ok(listing)
}

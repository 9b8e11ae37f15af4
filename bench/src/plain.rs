//! `plain`: what a plain translator of bytecode writes, on the working tree, beside the same program
//! tuned by hand, on the first release.

use crate::contest::Compiler::{Phinch, PhinchOff, Release};
use crate::contest::{Binaries, Job, Profile};
use crate::counting::hot;
use crate::table::{Table, number, ratio};
use anyhow::Result;
use bench_corpus::data;
use clap::builder::PossibleValuesParser;
use std::path::PathBuf;

/// Each is a folder of `bench/plain`, and the argument of its `@main`.
const PROGRAMS: [(&str, i64); 10] = [
    ("array-sum", 1000),
    ("field-update", 1000),
    ("fib", 27),
    ("mandelbrot", 160),
    ("matrices", 20),
    ("vectors", 1000),
    ("small-calls", 1000),
    ("words", 250),
    ("lists", 1000),
    ("sort", 15),
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The programs [default: all]
    #[arg(value_parser = PossibleValuesParser::new(PROGRAMS.map(|program| program.0)))]
    programs: Vec<String>,
    /// Also disassemble this function, tuned and plain, with how often each instruction ran
    #[arg(long, value_name = "FUNCTION", num_args = 0..=1, default_missing_value = "work")]
    listing: Option<String>,
    #[command(flatten)]
    binaries: Binaries,
}

fn file(program: &str, form: &str) -> PathBuf {
    data::bench_folder().join("plain").join(program).join(form).with_extension("hir")
}

pub(crate) fn main(options: &Options) -> Result<()> {
    let mut table = Table::new(
        "Instructions executed, with the runtime's: plain on the working tree, over tuned on the release",
    );
    let is_chosen =
        |name| options.programs.is_empty() || options.programs.iter().any(|it| it == name);
    for (name, size) in PROGRAMS.into_iter().filter(|program| is_chosen(program.0)) {
        let [tuned, plain] =
            ["tuned", "plain"].map(|form| Job::of_hir(name, file(name, form), size));
        let take = |compiler, flags, job| Profile::take(&options.binaries, compiler, flags, job);
        let profiles = [
            take(Release, &[], &tuned)?,
            take(Phinch, &["--inline"], &plain)?,
            take(PhinchOff, &[], &plain)?,
        ];
        profiles.iter().try_for_each(|profile| profile.agree(&profiles[0], &plain))?;
        if let Some(function) = &options.listing {
            crate::print(hot::disassemble(
                &[0, 1].map(|it| profiles[it].counted(0)),
                function,
                0.01,
            )?)?;
        }
        let [tuned, on, off] = profiles.each_ref().map(|profile| &profile.runs[0]);
        let row = vec![
            number("tuned, millions", tuned.total as f64 / 1e6, 2),
            ratio("plain", on.total as f64 / tuned.total as f64),
            ratio("in generated code", on.generated() as f64 / tuned.generated() as f64),
            ratio("optimiser off", off.total as f64 / tuned.total as f64),
        ];
        table.push(name, row);
    }
    crate::print(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use phinch::hir::{Datum, Module};
    use phinch::jit::{self, compile_module};
    use phinch::runtime::{Heap, HeapOptions, Instance};

    fn run(program: &str, form: &str) -> Result<Vec<Datum>> {
        let mut module: Module = std::fs::read_to_string(file(program, form))?.parse()?;
        let heap = Heap::new(module.types(), &HeapOptions::new());
        let code =
            compile_module(&mut module, &jit::Options::new().object_model(heap.layout().clone()))?;
        // SAFETY: the programs keep their promises, and the code was compiled for this heap.
        let mut instance = unsafe { Instance::new(&module, heap, code) }?;
        Ok(instance.run(module.function_named("main").unwrap(), &[Datum::I64(7)])?)
    }

    #[test]
    fn each_program_gives_what_its_twin_gives() -> Result<()> {
        for (program, _) in PROGRAMS {
            assert_eq!(run(program, "plain")?, run(program, "tuned")?, "{program}");
        }
        Ok(())
    }
}

//! `fetch`: the programs as WebAssembly modules, for use with other tools.

use bench_corpus::Program;
use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The programs [default: all]
    programs: Vec<Program>,
}

pub(crate) fn main(options: &Options) -> anyhow::Result<()> {
    let all = options.programs.is_empty();
    for program in if all { Program::value_variants() } else { &options.programs } {
        println!("{}", program.wasm()?.display());
    }
    Ok(())
}

//! `fetch`: the programs as WebAssembly modules, for use with other tools.

use bench_corpus::Program;
use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The programs [default: all]
    programs: Vec<Program>,
    /// The level at which Clang optimises them
    #[arg(short = 'O', default_value_t = Program::USUAL_LEVEL)]
    level: u8,
}

pub(crate) fn main(options: &Options) -> anyhow::Result<()> {
    let all = options.programs.is_empty();
    for program in if all { Program::value_variants() } else { &options.programs } {
        println!("{}", program.wasm_at(options.level)?.display());
    }
    Ok(())
}

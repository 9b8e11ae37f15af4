//! `phinch check`.

use crate::hir_file::HirFile;
use crate::outcome::{Outcome, print};
use crate::stats::{Stats, StatsOption, plural};
use std::path::PathBuf;

/// Check strict SSA form and types, and report every fault
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch check f.hir
  phinch ssa f.hir | phinch check -")]
pub(crate) struct Arguments {
    /// .hir files, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    stats: StatsOption,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let outcomes =
        arguments.files.iter().map(|path| HirFile::read(path, &mut stats)?.check(&mut stats));
    outcomes.filter_map(Result::err).max().map_or(Ok(()), Err)?;
    let functions = plural(stats.get("functions"), "function");
    let instructions = plural(stats.get("instructions"), "instruction");
    print(format_args!("checked {functions} of {instructions}\n"))?;
    stats.emit(arguments.stats);
    Ok(())
}

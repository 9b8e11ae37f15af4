//! `phinch ssa`.

use crate::hir_file::HirFile;
use crate::outcome::{Outcome, print};
use crate::stats::{Stats, StatsOption};
use std::path::PathBuf;

/// Print a program in SSA form, with its inferred types
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch ssa f.hir
  phinch ssa --simplify f.hir")]
pub(crate) struct Arguments {
    /// A .hir file, or `-` for standard input
    file: PathBuf,
    /// Also remove copies, and the guards and code that types prove needless
    #[arg(long)]
    simplify: bool,
    #[command(flatten)]
    stats: StatsOption,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let mut file = HirFile::read(&arguments.file, &mut stats)?;
    file.construct_ssa(&mut stats)?;
    if arguments.simplify {
        file.simplify(&mut stats)?;
    }
    print(&file.module)?;
    stats.emit(arguments.stats);
    Ok(())
}

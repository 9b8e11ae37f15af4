//! `phinch verify`.

use crate::diagnostic::Diagnostic;
use crate::lir_files::{self, Entry, LirFiles};
use crate::outcome::{Outcome, print};
use crate::parallel::Jobs;
use crate::stats::{Stats, StatsOption, plural};
use phinch::lir::Site;
use phinch::verify::Verifier;
use std::path::PathBuf;

/// Judge an allocated text, whoever allocated it
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch verify allocated.lir
  phinch alloc f.lir | phinch verify -")]
pub(crate) struct Arguments {
    /// Allocated .lir files, directories of them, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    stats: StatsOption,
    #[command(flatten)]
    jobs: Jobs,
}

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let mut stats = Stats::default();
    let files = LirFiles::read(&arguments.files, arguments.jobs, &mut stats)?;
    let entries = files.entries();
    let mut faults = Vec::new();
    for result in arguments.jobs.map("verifying", &entries, |verifier, &it| verify(verifier, it)) {
        match result {
            Ok(spent) => stats.add(&spent),
            Err(fault) => faults.push(fault),
        }
    }
    lir_files::report(faults, entries.len())?;
    let functions = plural(stats.get("functions"), "function");
    let instructions = plural(stats.get("instructions"), "instruction");
    print(format_args!("verified {functions} of {instructions}\n"))?;
    stats.emit(arguments.stats);
    Ok(())
}

fn verify<'a>(verifier: &mut Verifier, entry: Entry<'a>) -> Result<Stats, Diagnostic<'a>> {
    let function = entry.parsed.function();
    let Some(allocation) = entry.parsed.allocation() else {
        let site = Site::new(function, None, None);
        let fault = entry.fault(&format!("{site} is not allocated"), &site);
        return Err(fault.note("every operand needs `= LOCATION`; `phinch alloc` finds them"));
    };
    let mut stats = Stats::default();
    stats
        .time("verify", || verifier.verify(function, allocation))
        .map_err(|error| entry.rejection(&error))?;
    lir_files::count(&mut stats, function, allocation);
    Ok(stats)
}

//! The `phinch` command. Each subcommand is one file in `commands`; the other modules are what they
//! share.

#![deny(unsafe_code)]

mod commands;
mod diagnostic;
mod hir_file;
mod input;
mod lir_files;
mod native;
mod outcome;
mod parallel;
#[cfg(unix)]
mod reduce;
mod stats;

use clap::Parser;
use std::process::ExitCode;

/// A JIT back end whose register allocations are always verified.
#[derive(Debug, Parser)]
#[command(name = "phinch", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const AFTER_HELP: &str = "\
Examples:
  phinch run examples/primes.hir 10000
  phinch view examples/primes.hir -o primes.html
  phinch alloc --summary examples/sqlite.lir
  phinch alloc f.lir | phinch verify -

Results go to standard output and diagnostics to standard error; `-` is standard input.

Exit status:
  0  success
  1  the input was read and is at fault
  2  bad usage, or input that cannot be read or parsed";

fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.exit_code(),
    }
}

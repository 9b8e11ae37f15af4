//! Every benchmark, under one command. Each subcommand's work is in a module of its own.

mod allocation;
mod contest;
mod counting;
mod fetch;
mod kernels;
mod memory;
mod optimizer;
mod patched;
mod peer;
mod pipeline;
mod plain;
mod release;
mod ssa;
mod table;
mod timing;
mod workloads;

use anyhow::Result;
use clap::Parser;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

/// Phinch beside its peers.
#[derive(Parser)]
#[command(name = "phinch-bench")]
enum Command {
    /// Get and build the programs, and print where their modules are.
    Fetch(fetch::Options),
    /// Compare Wasmtime after `phinch patch` with stock Wasmtime, both at their defaults.
    Wasmtime(patched::Options),
    #[command(flatten)]
    Pipeline(pipeline::Command),
    /// Compare allocation-heavy and guard-heavy kernels with Cranelift's JIT, on one collector.
    Kernels(kernels::Options),
    /// Compare plainly translated programs with the same tuned by hand, in executed instructions.
    Plain(plain::Options),
    /// Measure how the time to optimise and to compile grows on hard shapes.
    OptimizerGrowth(optimizer::Options),
    /// Compare the working tree with the first release: compiling, code size and running.
    Release(release::Options),
    /// Compare SSA construction and checking with Cranelift's, and measure their growth.
    Ssa(ssa::Options),
    #[command(flatten)]
    Allocation(allocation::Command),
    /// Be stock Wasmtime, as a contender.
    #[command(subcommand, hide = true)]
    Peer(peer::Command),
}

fn main() -> ExitCode {
    peer::stop_timing_passes();
    let result = match Command::parse() {
        Command::Fetch(options) => fetch::main(&options),
        Command::Wasmtime(options) => patched::main(&options),
        Command::Pipeline(command) => command.run(),
        Command::Kernels(options) => kernels::main(&options),
        Command::Plain(options) => plain::main(&options),
        Command::OptimizerGrowth(options) => optimizer::main(&options),
        Command::Release(options) => release::main(&options),
        Command::Ssa(options) => ssa::main(&options),
        Command::Allocation(command) => command.run(),
        Command::Peer(command) => command.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Prints a report. It is no error if the reader, such as `head`, has stopped reading.
fn print(report: impl Display) -> Result<()> {
    match write!(io::stdout().lock(), "{report}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

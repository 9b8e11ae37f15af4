//! Every benchmark, under one command. Each subcommand's work is in a module or package of its own.

mod fetch;

use clap::Parser;

/// Phinch beside its peers.
#[derive(Parser)]
#[command(name = "phinch-bench")]
enum Command {
    /// Get and build the programs, and print where their modules are.
    Fetch(fetch::Options),
    #[command(flatten)]
    Allocators(bench_allocators::Command),
}

fn main() -> std::process::ExitCode {
    bench_harness::exit_code(match Command::parse() {
        Command::Fetch(options) => fetch::main(&options),
        Command::Allocators(command) => command.run(),
    })
}

//! Every benchmark, under one command. Each subcommand's work is in a module or package of its own.

mod fetch;

use clap::Parser;

/// Phinch beside its peers.
#[derive(Parser)]
#[command(name = "phinch-bench")]
enum Command {
    /// Get and build the programs, and print where their modules are.
    Fetch(fetch::Options),
    /// Compare SSA construction and checking with Cranelift's, and measure their growth.
    Ssa(bench_ssa::Options),
    /// Compare allocation-heavy and guard-heavy kernels with Cranelift's JIT, on one collector.
    Kernels(bench_kernels::Options),
    #[command(flatten)]
    Allocators(bench_allocators::Command),
    #[command(flatten)]
    Pipeline(bench_pipeline::Command),
}

fn main() -> std::process::ExitCode {
    bench_harness::exit_code(match Command::parse() {
        Command::Fetch(options) => fetch::main(&options),
        Command::Ssa(options) => bench_ssa::main(&options),
        Command::Kernels(options) => bench_kernels::main(&options),
        Command::Allocators(command) => command.run(),
        Command::Pipeline(command) => command.run(),
    })
}

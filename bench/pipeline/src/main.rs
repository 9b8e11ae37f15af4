//! The subcommands about the whole pipeline, alone: quick to rebuild while tuning.

use clap::Parser;

/// The whole of Phinch beside stock Wasmtime.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: bench_pipeline::Command,
}

fn main() -> std::process::ExitCode {
    bench_harness::exit_code(Arguments::parse().command.run())
}

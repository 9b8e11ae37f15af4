//! The `ssa` subcommand alone: quick to rebuild while tuning.

use clap::Parser;

/// SSA construction and checking, beside Cranelift's.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: bench_ssa::Options,
}

fn main() -> std::process::ExitCode {
    bench_harness::exit_code(bench_ssa::main(&Arguments::parse().options))
}

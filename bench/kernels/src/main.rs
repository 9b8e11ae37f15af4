//! The `kernels` subcommand alone: quick to rebuild while tuning.

use clap::Parser;

/// Allocation-heavy and guard-heavy kernels, beside Cranelift's JIT.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: bench_kernels::Options,
}

fn main() -> std::process::ExitCode {
    bench_harness::exit_code(bench_kernels::main(&Arguments::parse().options))
}

//! The subcommands about register allocation, alone: quick to rebuild while tuning.

use clap::Parser;

/// Phinch's register allocator beside regalloc2's.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: bench_allocators::Command,
}

fn main() -> std::process::ExitCode {
    bench_harness::exit_code(Arguments::parse().command.run())
}

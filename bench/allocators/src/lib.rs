//! The benchmarks of register allocation: the harness with Phinch plugged in, and those that
//! compare Phinch with itself.

mod growth;
mod references;
mod subject;

use anyhow::Result;
use phinch_lir::Function;

/// The subcommands about register allocation.
#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Harness(bench_harness::Command),
    /// Measure how time and memory grow on shapes that are hard to allocate or verify.
    Growth(growth::Options),
    /// Measure what references and safepoints add, on recorded functions.
    References(references::Options),
}

impl Command {
    /// Runs it, printing to standard output.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Harness(command) => command.run(subject::new),
            Self::Growth(options) => growth::main(&options),
            Self::References(options) => references::main(&options),
        }
    }
}

/// An allocator and a verifier, with no adapter in front.
#[derive(Default)]
struct Phinch {
    allocator: phinch_alloc::Allocator,
    verifier: phinch_verify::Verifier,
}

impl Phinch {
    fn run(&mut self, function: &Function, verify: bool) -> Result<()> {
        let allocation = self.allocator.allocate(function)?;
        if verify {
            self.verifier.verify(function, allocation)?;
        }
        Ok(())
    }
}

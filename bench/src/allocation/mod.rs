//! The benchmarks of register allocation.

mod adapter;
mod alloc;
mod crosscheck;
mod engine;
mod growth;
mod modules;
mod references;
mod run;

use crate::counting::hot;
use anyhow::Result;
use phinch::lir::Function;

/// The subcommands about register allocation.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Compare Phinch with Ion, fastalloc and regalloc2's checker on recorded functions.
    Alloc(alloc::Options),
    /// Have each side judge the other's answers for recorded functions.
    Crosscheck(crosscheck::Options),
    /// Compare Wasmtime on Phinch with Wasmtime on Ion, on real workloads.
    Run(run::Options),
    /// Show where a workload executes its instructions, on both allocators.
    Hot(hot::Options),
    /// Measure how time and memory grow on shapes that are hard to allocate or verify.
    Growth(growth::Options),
    /// Measure what references and safepoints add, on recorded functions.
    References(references::Options),
    /// Run a Cargo command in the engine's workspace, with the shim patched in.
    #[command(hide = true)]
    EngineCargo {
        /// Cargo's subcommand.
        subcommand: String,
        /// Its arguments.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Alloc(options) => alloc::main(&options),
            Self::Crosscheck(options) => crosscheck::main(&options),
            Self::Run(options) => run::main(&options),
            Self::Hot(options) => run::hot(&options),
            Self::Growth(options) => growth::main(&options),
            Self::References(options) => references::main(&options),
            Self::EngineCargo { subcommand, arguments } => engine::cargo(&subcommand, &arguments),
        }
    }
}

/// An allocator and a verifier, with no adapter in front.
#[derive(Default)]
struct Phinch {
    allocator: phinch_alloc::Allocator,
    verifier: phinch::verify::Verifier,
}

impl Phinch {
    fn run(&mut self, function: &Function, verify: bool) -> Result<()> {
        self.allocator.set_shares_maps(true);
        let allocation = self.allocator.allocate(function)?;
        if verify {
            self.verifier.verify(function, allocation)?;
        }
        Ok(())
    }
}

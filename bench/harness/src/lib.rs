//! The measurements of register allocation, and the helpers that other benchmarks share.
//!
//! Phinch comes in as a [`Subject`] and Wasmtime runs as another process, so a change to Phinch
//! rebuilds neither this package nor Wasmtime.

mod alloc;
mod crosscheck;
mod engine;
pub mod memory;
pub mod modules;
pub mod run;
pub mod table;
pub mod timing;

use anyhow::Result;
use bench_recording::Recording;
use regalloc2::{MachineEnv, Output};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

/// A reusable context of the allocator under test.
pub trait Subject {
    /// Allocates, and verifies the answer if `verify` is set.
    fn allocate(
        &mut self,
        function: &Recording,
        machine: &MachineEnv,
        verify: bool,
    ) -> Result<&Output>;
    /// Verifies any allocator's answer.
    fn verify(&mut self, function: &Recording, machine: &MachineEnv, answer: &Output)
    -> Result<()>;
    /// The function as `.lir` text.
    fn to_text(&mut self, function: &Recording, machine: &MachineEnv) -> Result<String>;
}

/// Makes a fresh context.
pub type NewSubject = fn() -> Box<dyn Subject>;

/// The subcommands that this package implements.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Compare Phinch with Ion, fastalloc and regalloc2's checker on recorded functions.
    Alloc(alloc::Options),
    /// Have each side judge the other's answers for recorded functions.
    Crosscheck(crosscheck::Options),
    /// Compare Wasmtime on Phinch with Wasmtime on Ion, on real workloads.
    Run(run::Options),
    /// Show where a workload executes its instructions, on both allocators.
    Hot(run::hot::Options),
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
    /// Runs it, printing to standard output.
    pub fn run(self, phinch: NewSubject) -> Result<()> {
        match self {
            Self::Alloc(options) => alloc::main(&options, phinch),
            Self::Crosscheck(options) => crosscheck::main(&options, phinch),
            Self::Run(options) => run::main(&options),
            Self::Hot(options) => run::hot::main(&options),
            Self::EngineCargo { subcommand, arguments } => engine::cargo(&subcommand, &arguments),
        }
    }
}

/// Ends `main`: an error is printed with its causes, and without a backtrace.
pub fn exit_code(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Prints a report. It is no error if the reader, such as `head`, has stopped reading.
pub fn print(report: impl Display) -> Result<()> {
    match write!(io::stdout().lock(), "{report}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

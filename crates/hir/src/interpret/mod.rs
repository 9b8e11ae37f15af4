//! The interpreter, which defines what a program means.
//!
//! It runs code in SSA form or not, and trusts nothing: what the checker would reject either
//! works or stops the run. Calls use a stack of frames on the heap, never Rust's own.

pub(crate) mod arithmetic;
mod calls;
mod datum;
mod exits;
mod host;
mod machine;
mod operations;
mod packed;
mod promises;
mod sandbox;
mod stack;

use std::fmt;
use std::ops::Range;

pub use datum::Datum;
pub use host::{Host, Roots, Stop};
pub use sandbox::Sandbox;

use crate::entity::{Block, FuncId, Inst};
use crate::ir::{Exit, Module, SourcePosition, TrapCode};
use machine::Machine;

/// Why and where a run ended without a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunError {
    /// The cause.
    pub stop: Stop,
    /// The function that was running, or that the running code was inlined from.
    pub function: FuncId,
    /// The function and block, in words.
    pub location: String,
    /// The block that was running, unless it was inlined.
    pub block: Option<Block>,
    /// The instruction of that function that was running: its [`Origin`](crate::Origin).
    pub inst: Option<Inst>,
    /// That instruction's source position.
    pub position: Option<SourcePosition>,
    /// The bytes of the text that it was parsed from.
    pub span: Option<Range<usize>>,
}

impl RunError {
    /// The trap's code, if the program trapped.
    pub fn trap(&self) -> Option<TrapCode> {
        match self.stop {
            Stop::Trap(code) => Some(code),
            _ => None,
        }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in {}: {}", self.location, self.stop)
    }
}

impl std::error::Error for RunError {}

/// Runs a module's functions.
#[derive(Clone, Debug)]
pub struct Interpreter<'m> {
    module: &'m Module,
    fuel: u64,
    stack_limit: usize,
}

impl<'m> Interpreter<'m> {
    /// An interpreter with unlimited fuel, and a stack of 2²³ values.
    pub fn new(module: &'m Module) -> Self {
        Self { module, fuel: u64::MAX, stack_limit: 1 << 23 }
    }

    /// Allows this many more instructions, over all runs, before [`Stop::OutOfFuel`].
    pub fn set_fuel(&mut self, instructions: u64) {
        self.fuel = instructions;
    }

    /// How many more instructions may run.
    pub fn fuel(&self) -> u64 {
        self.fuel
    }

    /// Allows callers' frames this many values before [`TrapCode::StackOverflow`].
    pub fn set_stack_limit(&mut self, values: usize) {
        self.stack_limit = values;
    }

    /// Calls `function`, and returns its results.
    pub fn run(
        &mut self,
        host: &mut (impl Host + ?Sized),
        function: FuncId,
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, Box<RunError>> {
        self.resume(host, function, Exit::Resume(function), arguments)
    }

    /// Goes on from a guard of `function` that failed elsewhere, such as in compiled code, given
    /// the guard's exit and the values of its frame state. Returns the results of `function`.
    pub fn resume(
        &mut self,
        host: &mut (impl Host + ?Sized),
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Box<RunError>> {
        Machine::new(self, host).run(function, exit, state)
    }
}

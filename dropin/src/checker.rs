//! regalloc2's own checker of allocations.

use crate::function::Older;
use crate::{Function, MachineEnv, Output};
use alloc::vec::Vec;

pub use base::checker::*;

/// Judges an allocation by running the function on symbols.
#[derive(Debug)]
pub struct Checker<'a, F: Function> {
    function: &'a F,
    env: &'a MachineEnv,
    outputs: Vec<base::Output>,
}

impl<'a, F: Function> Checker<'a, F> {
    /// A checker for this function on this machine.
    pub fn new(function: &'a F, env: &'a MachineEnv) -> Self {
        Self { function, env, outputs: Vec::new() }
    }

    /// Takes in the allocation.
    pub fn prepare(&mut self, output: &Output) {
        self.outputs.push(output.to_older());
    }

    /// Gives the verdict.
    pub fn run(self) -> Result<(), CheckerErrors> {
        let function = Older(self.function);
        let mut checker = base::checker::Checker::new(&function, self.env);
        self.outputs.iter().for_each(|output| checker.prepare(output));
        checker.run()
    }
}

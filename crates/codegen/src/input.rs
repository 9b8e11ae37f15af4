//! What lowering and emission are given.

use crate::convention::Convention;
use crate::error::Error;
use crate::options::Options;
use crate::survey::Survey;
use phinch_hir::{ControlFlow, Environment, Function, Inst};
use phinch_lir::{Machine, RegisterSet};

/// What the options come to on their target.
#[derive(Debug)]
pub(crate) struct Setting {
    pub(crate) convention: &'static Convention,
    pub(crate) machine: Machine,
    pub(crate) caller_saved: RegisterSet,
    /// Whether the processor has more than its portable instructions.
    pub(crate) is_modern: bool,
    /// The register that holds the address of the state, if the code is shared.
    pub(crate) pinned: Option<u8>,
}

impl Setting {
    pub(crate) fn new(options: &Options, convention: &'static Convention, is_modern: bool) -> Self {
        let chains_frames = options.frame_pointers || convention.chains_frames;
        let pinned = convention.pinned(options.shared);
        let reserved = [chains_frames.then_some(convention.registers.frame_pointer), pinned];
        let machine = convention.machine(options.register_limit, &reserved);
        let caller_saved = *machine.allocatable() - *machine.callee_saved();
        Self {
            convention,
            machine,
            caller_saved,
            is_modern: is_modern && !options.portable,
            pinned,
        }
    }
}

/// The function being compiled, and what is known of it.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) env: &'a Environment,
    pub(crate) func: &'a Function,
    pub(crate) flow: &'a ControlFlow,
    pub(crate) survey: &'a Survey,
    pub(crate) options: &'a Options,
    pub(crate) setting: &'a Setting,
}

impl Input<'_> {
    pub(crate) fn name(&self) -> &str {
        self.env.function_name(self.func.id())
    }

    #[cold]
    pub(crate) fn refuse(&self, inst: Option<Inst>, reason: String) -> Error {
        Error::refused(self.name(), inst, reason)
    }
}

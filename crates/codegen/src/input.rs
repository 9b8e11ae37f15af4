//! What lowering and emission are given.

use crate::convention::{CallLayout, Convention, ForeignConventions};
use crate::error::Error;
use crate::foreign::Extras;
use crate::options::Options;
use crate::survey::Survey;
use phinch_hir::{ControlFlow, Environment, Function, Inst, Signature};
use phinch_lir::{Machine, RegisterSet};

/// What the options come to on their target.
#[derive(Debug)]
pub(crate) struct Setting {
    pub(crate) convention: &'static Convention,
    tail_convention: &'static Convention,
    /// Only if the code is for a foreign runtime.
    pub(crate) foreign: Option<&'static ForeignConventions>,
    /// The register that such a runtime has pinned.
    pub(crate) foreign_pinned: Option<u8>,
    pub(crate) machine: Machine,
    pub(crate) caller_saved: RegisterSet,
    /// Whether the processor has more than its portable instructions.
    pub(crate) is_modern: bool,
    /// The register that holds the address of the state, if the code is shared.
    pub(crate) pinned: Option<u8>,
}

impl Setting {
    pub(crate) fn new(
        options: &Options,
        own: &'static Convention,
        foreign: Option<&'static ForeignConventions>,
        is_modern: bool,
    ) -> Self {
        let (convention, tail_convention, foreign_pinned) = match foreign.zip(options.foreign) {
            Some((tables, choices)) => {
                let pinned = choices.pinned_register.then_some(tables.pinned);
                (&tables.plain[usize::from(choices.third_result)], &tables.tail, pinned)
            }
            None => (own, own, None),
        };
        let chains_frames = options.chains_frames() || convention.chains_frames;
        let pinned = convention.pinned(options.shared);
        let reserved =
            [chains_frames.then_some(convention.registers.frame_pointer), pinned, foreign_pinned];
        let machine = convention.machine(options.register_limit, &reserved);
        let caller_saved = *machine.allocatable() - *machine.callee_saved();
        Self {
            convention,
            tail_convention,
            foreign: options.foreign.and(foreign),
            foreign_pinned,
            machine,
            caller_saved,
            is_modern: is_modern && !options.portable,
            pinned,
        }
    }

    #[inline]
    pub(crate) fn layout<'a>(&self, signature: &'a Signature) -> CallLayout<'a> {
        if signature.is_tail() { self.tail_convention } else { self.convention }.layout(signature)
    }

    /// The convention that says which registers a function keeps for its caller.
    #[inline]
    pub(crate) fn frame_convention(&self, extras: &Extras<'_>) -> &'static Convention {
        self.foreign.filter(|_| extras.preserve_all).map_or(self.convention, |it| &it.preserve_all)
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
    pub(crate) extras: &'a Extras<'a>,
}

impl Input<'_> {
    #[inline]
    pub(crate) fn is_foreign(&self) -> bool {
        self.setting.foreign.is_some()
    }

    #[inline]
    pub(crate) fn frame_convention(&self) -> &'static Convention {
        self.setting.frame_convention(self.extras)
    }

    pub(crate) fn name(&self) -> &str {
        self.env.function_name(self.func.id())
    }

    #[cold]
    pub(crate) fn refuse(&self, inst: Option<Inst>, reason: String) -> Error {
        Error::refused(self.name(), inst, reason)
    }
}

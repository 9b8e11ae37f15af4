//! The choices that shape generated code.

use crate::foreign::Foreign;
use crate::model::ObjectModel;
use crate::target::Target;
use phinch_opt::Inliner;
use std::fmt;
use std::num::NonZero;
use std::sync::Arc;

/// How to compile. The defaults suit code that runs on this machine and has no objects.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) target: Target,
    pub(crate) model: Arc<dyn ObjectModel>,
    pub(crate) optimize: bool,
    pub(crate) inline_small_callees: bool,
    pub(crate) inliner: Option<Arc<Inliner>>,
    pub(crate) verify: bool,
    pub(crate) check_code: bool,
    pub(crate) portable: bool,
    pub(crate) modern: Option<bool>,
    pub(crate) resist_speculation: bool,
    pub(crate) foreign: Option<Foreign>,
    pub(crate) frame_pointers: bool,
    pub(crate) shared: bool,
    pub(crate) unwind_tables: bool,
    pub(crate) register_limit: usize,
    pub(crate) name_instructions: bool,
    pub(crate) threads: NonZero<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: Target::HOST.unwrap_or(Target::X64Linux),
            model: Arc::new(()),
            optimize: true,
            inline_small_callees: false,
            inliner: None,
            verify: true,
            check_code: false,
            portable: false,
            modern: None,
            resist_speculation: false,
            foreign: None,
            frame_pointers: false,
            shared: false,
            unwind_tables: false,
            register_limit: usize::MAX,
            name_instructions: false,
            threads: NonZero::<usize>::MIN,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The machine to make code for. The default is this one, or x86-64 Linux if this is none of
    /// them. Code for another processor than this one is [portable](Self::portable), unless it is
    /// said to be [modern](Self::modern).
    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Says how objects are laid out.
    pub fn object_model(self, model: impl ObjectModel + 'static) -> Self {
        Self { model: Arc::new(model), ..self }
    }

    /// Whether [`Compiler::prepare`](crate::Compiler::prepare) runs the optimiser. It does by
    /// default; otherwise it only removes what types prove needless.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Whether [`compile_module`](crate::compile_module) inlines small direct callees, as well as
    /// the calls that are marked. It does not by default: replacing a function later would leave
    /// the copies in its callers as they were.
    pub fn inline_small_callees(self, inline_small_callees: bool) -> Self {
        Self { inline_small_callees, ..self }
    }

    /// The bodies that the optimiser may inline. Without this, [`compile_module`](crate::compile_module)
    /// takes them from its module, and a [`Compiler`](crate::Compiler) has none.
    pub fn inliner(self, inliner: impl Into<Arc<Inliner>>) -> Self {
        Self { inliner: Some(inliner.into()), ..self }
    }

    /// Whether the verifier judges every register allocation. It does by default.
    pub fn verify(self, verify: bool) -> Self {
        Self { verify, ..self }
    }

    /// Whether to decode the finished code, and hold it and its tables against the allocation. A
    /// [`CodeFault`](crate::CodeFault) is a bug in Phinch, and comes as an
    /// [`Error::Internal`](crate::Error::Internal).
    #[cfg(feature = "check-code")]
    pub fn check_code(self, check_code: bool) -> Self {
        Self { check_code, ..self }
    }

    /// Whether to keep to the instructions of x86-64-v2, whatever this processor has. Code for
    /// AArch64 always keeps to Armv8.0.
    pub fn portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }

    /// Whether an x86-64 that runs the code has AVX, BMI1, BMI2, LZCNT and FMA, as x86-64-v3 does.
    /// Without this, the host is asked. [`portable`](Self::portable) overrules both.
    pub fn modern(self, modern: bool) -> Self {
        Self { modern: Some(modern), ..self }
    }

    /// Whether what keeps an address in bounds must also hold while the processor runs on a wrong
    /// guess. The optimiser then changes no primitive value on the strength of a branch or a guard,
    /// and a `switch` clamps its index without a branch. A `select` of integers or pointers, by a
    /// comparison of such, is never a branch in any case.
    pub fn resist_speculation(self, resist_speculation: bool) -> Self {
        Self { resist_speculation, ..self }
    }

    /// Makes code for a [foreign](crate::foreign) runtime on Linux, which Phinch's own cannot load.
    pub fn foreign(self, foreign: Foreign) -> Self {
        Self { foreign: Some(foreign), ..self }
    }

    pub(crate) fn chains_frames(&self) -> bool {
        self.frame_pointers || self.foreign.is_some()
    }

    /// Whether to chain frames through `rbp` or `x29`, so that profilers and debuggers can show callers.
    /// It costs a register, and Phinch's own stack walks do not need it.
    pub fn frame_pointers(self, frame_pointers: bool) -> Self {
        Self { frame_pointers, ..self }
    }

    /// Whether the code has unwind tables, both when it is loaded and in an object file. Debuggers and
    /// backtraces then get through its frames, and so do C++ exceptions and native functions' panics.
    /// The instructions are the same.
    pub fn unwind_tables(self, unwind_tables: bool) -> Self {
        Self { unwind_tables, ..self }
    }

    /// Whether many threads can run one copy of the code, as a `SharedCode` does. It then reaches
    /// its thread's state through `r15` or `x28`, which costs that register.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// What [`shared`](Self::shared) was given.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// Allocates at most this many registers of each class, and never fewer than three. Testing
    /// with few registers puts spills and reloads everywhere.
    pub fn register_limit(self, register_limit: usize) -> Self {
        Self { register_limit, ..self }
    }

    /// Whether the instructions of [`Compiler::lowered`](crate::Compiler::lowered) get names.
    pub fn name_instructions(self, name_instructions: bool) -> Self {
        Self { name_instructions, ..self }
    }

    /// How many threads [`compile_module`](crate::compile_module) uses. The default is one, and
    /// the code is the same for any number.
    pub fn threads(self, threads: NonZero<usize>) -> Self {
        Self { threads, ..self }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("target", &self.target)
            .field("optimize", &self.optimize)
            .field("inline_small_callees", &self.inline_small_callees)
            .field("verify", &self.verify)
            .field("check_code", &self.check_code)
            .field("portable", &self.portable)
            .field("modern", &self.modern)
            .field("resist_speculation", &self.resist_speculation)
            .field("foreign", &self.foreign)
            .field("frame_pointers", &self.frame_pointers)
            .field("shared", &self.shared)
            .field("unwind_tables", &self.unwind_tables)
            .field("register_limit", &self.register_limit)
            .finish_non_exhaustive()
    }
}

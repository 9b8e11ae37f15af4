//! Code for a *foreign* runtime: one that was written for Cranelift's code, such as Wasmtime.
//!
//! With [`Options::foreign`](crate::Options::foreign), a plain signature has Cranelift's convention
//! `system_v`, and a `tail` one has its `tail`. Every frame is chained, a trap is an illegal
//! instruction, and nothing names Phinch's state or service. [`Tables`] has all that the runtime must
//! know. Its entries carry source positions, by which a client finds whatever else it has on them.
//!
//! ```
//! use phinch_codegen::foreign::{Extras, Foreign};
//! use phinch_codegen::{Compiler, Options, Target};
//! use phinch_hir::{Module, TrapCode};
//!
//! let mut module: Module = "func @fail() {\nentry:\ntrap 7 at 100\n}".parse()?;
//! let options = Options::new().target(Target::X64Linux).foreign(Foreign::new());
//! let (mut compiler, (env, mut functions)) = (Compiler::new(&options), module.functions_mut());
//! let func = functions.next().unwrap();
//! compiler.prepare(env, func)?;
//! let code = compiler.compile_foreign(env, func, Extras::new())?;
//!
//! let trap = code.foreign().unwrap().traps()[0];
//! assert_eq!((trap.code, trap.position), (TrapCode::User(7), Some(100)));
//! assert_eq!(code.bytes()[trap.offset as usize..], [0x0f, 0x0b]); // ud2
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use phinch_hir::{FuncId, SourcePosition, TrapCode};

/// What all the functions of a foreign runtime agree on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Foreign {
    pub(crate) pinned_register: bool,
    pub(crate) third_result: bool,
}

impl Foreign {
    /// No pinned register, and no third result.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether `r15` or `x21` is kept for `set_pinned_register` and `inspect pinned_register`.
    pub fn pinned_register(self, pinned_register: bool) -> Self {
        Self { pinned_register, ..self }
    }

    /// Whether on x86-64 a plain signature returns a third integer in `rcx`, as LLVM does.
    pub fn third_result(self, third_result: bool) -> Self {
        Self { third_result, ..self }
    }
}

/// What a foreign runtime asks of one function, beyond what its HIR says.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Extras<'a> {
    pub(crate) stack_limit: Option<(usize, &'a [i32])>,
    pub(crate) preserve_all: bool,
    addressing: &'a [Addressing],
}

impl<'a> Extras<'a> {
    /// Nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Traps with [`TrapCode::StackOverflow`] if the frame would reach below a limit. That is the
    /// parameter with this index, after a load at each offset in turn: `limit = *(limit + offset)`.
    /// The parameter must be a word that comes in a register. A leaf with no frame tests nothing.
    pub fn stack_limit(self, parameter: usize, loads: &'a [i32]) -> Self {
        Self { stack_limit: Some((parameter, loads)), ..self }
    }

    /// Whether the function keeps every register for its caller, as Cranelift's `preserve_all` asks.
    /// It can then have no results and no stack limit, and cannot be `tail`. To call such a function,
    /// give it a plain signature.
    pub fn preserve_all(self, preserve_all: bool) -> Self {
        Self { preserve_all, ..self }
    }

    /// How `function_address` finds each function, by its index. Those past the end are near.
    pub fn addressing(self, addressing: &'a [Addressing]) -> Self {
        Self { addressing, ..self }
    }

    pub(crate) fn addressing_of(&self, function: FuncId) -> Addressing {
        self.addressing.get(function.index()).copied().unwrap_or_default()
    }
}

/// How code comes by an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addressing {
    /// By its distance: [`Symbol::Address`](crate::loader::Symbol::Address).
    #[default]
    Near,
    /// From among its own constants: [`Symbol::Word`](crate::loader::Symbol::Word).
    Far,
    /// From a global offset table: [`Symbol::TableEntry`](crate::loader::Symbol::TableEntry).
    Table,
}

/// What a foreign runtime must know of a function's [`Code`](crate::Code). An offset counts from its
/// first byte, and each list that has offsets in the code is in their order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tables {
    pub(crate) traps: Vec<Trap>,
    pub(crate) calls: Vec<Call>,
    pub(crate) landings: Vec<u32>,
    pub(crate) positions: Vec<(u32, Option<SourcePosition>)>,
    pub(crate) stack_memory: Vec<(Option<SourcePosition>, u32)>,
    pub(crate) frame_bytes: u32,
    pub(crate) prologue: Vec<(u32, FrameStep)>,
}

impl Tables {
    /// The instructions that may raise a signal. At each, the frame pointer is this function's.
    pub fn traps(&self) -> &[Trap] {
        &self.traps
    }

    /// The calls that return.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The offset of each landing of a `landing_call`, from the first.
    ///
    /// The code there expects the frame pointer and the stack pointer as they were before the call,
    /// and the payloads in `rax` and `rdx`, or in `x0` and `x1`. Any other register may hold anything.
    pub fn landings(&self, call: &Call) -> &[u32] {
        let rest = self.landings.get(call.first_landing as usize..).unwrap_or_default();
        rest.get(..call.landing_count as usize).unwrap_or_default()
    }

    /// The source position of the code from each offset up to the next.
    pub fn positions(&self) -> &[(u32, Option<SourcePosition>)] {
        &self.positions
    }

    /// The source position of each `stack_slot` and `stack_memory` that is in use, and how far it is
    /// above the stack pointer. One that is aligned to more than 16 has no fixed place.
    pub fn stack_memory(&self) -> &[(Option<SourcePosition>, u32)] {
        &self.stack_memory
    }

    /// How far the stack pointer is below the frame pointer, once the prologue has run.
    pub fn frame_bytes(&self) -> u32 {
        self.frame_bytes
    }

    /// What an unwinder must know of the prologue, each with the offset from which it holds.
    pub fn prologue(&self) -> &[(u32, FrameStep)] {
        &self.prologue
    }
}

/// An illegal instruction, or an access that may fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// That of its first byte.
    pub offset: u32,
    /// Why it traps. A `faulting` access has [`TrapCode::OutOfBounds`].
    pub code: TrapCode,
    /// That of the instruction that it comes from. The prologue has none.
    pub position: Option<SourcePosition>,
}

/// A call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Where it returns to.
    pub return_offset: u32,
    /// That of the instruction that it comes from.
    pub position: Option<SourcePosition>,
    pub(crate) first_landing: u32,
    pub(crate) landing_count: u32,
}

/// Something that a prologue has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameStep {
    /// The caller's frame pointer is on top of the stack, with the return address above it.
    Pushed,
    /// The frame pointer points to those two.
    Chained,
    /// A register of the caller's is in the frame.
    Saved {
        /// The hardware's number for it.
        register: u8,
        /// Whether it is a floating-point register.
        is_float: bool,
        /// How far below the frame pointer it is.
        below: u32,
    },
}

//! The records that compiled code, the trampolines and Rust share.
//!
//! A thread's [`State`] names its innermost [`Activation`]. Each of those names the one outside it,
//! and the [`ExitFrame`]s by which control has left its code. All but the state lie on the stack,
//! so changing one word of the state changes stacks, or forgets what a `longjmp` has skipped.

use phinch_codegen::loader::{HEADER_BYTES, StateField};
use phinch_hir::{FuncId, Stop};
use std::any::Any;
use std::cell::Cell;
use std::mem::{ManuallyDrop, offset_of};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

const _: () = assert!(
    offset_of!(State, heap_top) == StateField::HeapTop as usize
        && offset_of!(State, heap_end) == StateField::HeapEnd as usize
        && offset_of!(State, class_parents) == StateField::ClassParents as usize
        && offset_of!(State, interrupted) == StateField::Interrupted as usize
        && offset_of!(State, stack_limit) == StateField::StackLimit as usize
);

/// Every register's low word, by the index that a `Place` gives it.
pub(crate) type Registers = [u64; if cfg!(target_arch = "x86_64") { 32 } else { 64 }];

/// One thread's state. Shared code has its address in a pinned register. Other code reaches it by
/// relative address, at the start of the mapping. Threads never have one in the same cache line.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub(crate) struct State {
    /// The next free byte of the allocation buffer, and its end, each plus `HEADER_BYTES`. So the first
    /// is the address of the next object.
    heap_top: Cell<u64>,
    heap_end: Cell<u64>,
    /// The parent of each class, both numbered as objects hold them.
    pub(crate) class_parents: AtomicPtr<u32>,
    /// Why the next `poll` must ask for the service: some of the [`reason`]s.
    pub(crate) interrupted: AtomicU8,
    /// A frame that reaches below this address overflows the stack.
    pub(crate) stack_limit: Cell<usize>,
    /// The innermost of the stack that is running.
    pub(crate) activation: Cell<*const Activation>,
    pub(crate) frames_visited: Cell<u64>,
    /// What `Program::thread_id` gives.
    pub(crate) id: Cell<u64>,
}

/// The bits of [`State::interrupted`].
pub(crate) mod reason {
    /// An `Interrupter` has asked for `Runtime::poll`.
    pub(crate) const POLL: u8 = 1;
    /// Another thread waits for this one to park.
    pub(crate) const STOP: u8 = 2;
    /// A census waits to learn which code has frames here.
    pub(crate) const CENSUS: u8 = 4;
    /// Code has been invalidated, which may have frames here.
    pub(crate) const INVALIDATION: u8 = 8;
}

impl State {
    #[inline]
    pub(crate) fn allocation_buffer(&self) -> Range<u64> {
        let [start, end] = [&self.heap_top, &self.heap_end].map(Cell::get);
        start.wrapping_sub(HEADER_BYTES)..end.wrapping_sub(HEADER_BYTES)
    }

    #[inline]
    pub(crate) fn set_allocation_buffer(&self, buffer: Range<u64>) {
        self.heap_top.set(buffer.start.wrapping_add(HEADER_BYTES));
        self.heap_end.set(buffer.end.wrapping_add(HEADER_BYTES));
    }
}

/// Serves a request from compiled code, and notes any failure in the activation. With no link, it
/// takes the failure away again if a handler catches it.
pub(crate) type Dispatch = unsafe extern "C" fn(*const Activation, *const Link, *mut ExitFrame);

/// One call from the host into compiled code. It needs no dropping, so `longjmp` may skip it.
#[repr(C)]
pub(crate) struct Activation {
    /// Null in a stack's [base](Self::base).
    pub(crate) outer: *const Activation,
    /// The innermost exit frame. It is null while the call's own code runs.
    pub(crate) last_exit: Cell<*mut ExitFrame>,
    /// The frame of `enter`, to which a failure goes back.
    pub(crate) entry_frame: Cell<usize>,
    /// A trampoline that finds one here, and no handler, abandons the call, which then takes it.
    pub(crate) failure: ManuallyDrop<Cell<Option<Box<Failure>>>>,
    pub(crate) dispatch: Dispatch,
}

impl Activation {
    #[inline(always)]
    pub(crate) fn new(outer: *const Activation, dispatch: Dispatch) -> Self {
        let (last_exit, entry_frame, failure) = Default::default();
        Self { outer, last_exit, entry_frame, failure, dispatch }
    }

    /// What lies outside every call on a stack. It has the exit frames of code that the host has
    /// called by its address.
    pub(crate) fn base() -> Self {
        unsafe extern "C" fn refuse(_: *const Activation, _: *const Link, _: *mut ExitFrame) {
            panic!(
                "compiled code has trapped, or needs a runtime, outside any call of its program"
            );
        }
        Self::new(ptr::null(), refuse)
    }

    #[inline]
    pub(crate) fn is_base(&self) -> bool {
        self.outer.is_null()
    }
}

/// Why a call is abandoned.
pub(crate) enum Failure {
    /// With the address of the call that failed.
    Stop(Stop, usize),
    /// In the exit of this function, to which that of an inlined callee had led.
    InCaller(Stop, FuncId),
    Panic(Box<dyn Any + Send>),
}

/// What `enter` returns if the code has, and if the activation has a failure.
pub(crate) const RETURNED: usize = 0;
pub(crate) const FAILED: usize = 1;

/// What `enter` would return, and the function's result.
#[repr(C)]
pub(crate) struct Returned(pub(crate) usize, pub(crate) u64);

/// Where a function's stub leads. The stub passes the link's own address along.
///
/// Other threads read it while it changes. So each trampoline has a word of its own for the function
/// that it calls, which is set before the destination, and never cleared.
#[repr(C)]
pub(crate) struct Link {
    pub(crate) destination: AtomicUsize,
    /// Null if the code is shared.
    pub(crate) state: AtomicPtr<State>,
    pub(crate) native: AtomicUsize,
    pub(crate) helper: AtomicUsize,
    /// How many words of arguments either takes on the stack.
    pub(crate) stack_words: AtomicUsize,
}

/// What a trampoline leaves on the stack when control leaves compiled code. The caller's frame lies
/// just above. The registers are loaded from here on the way back, so they can be updated.
#[repr(C)]
pub(crate) struct ExitFrame {
    pub(crate) registers: Registers,
    /// The one before it in the same activation.
    pub(crate) previous: *mut ExitFrame,
    pub(crate) return_address: usize,
}

impl ExitFrame {
    /// The word of the stack pointer, which needs none for itself, holds the bytes above this frame
    /// that are to go with it: arguments that the callee pops, or the frames that a throw leaves.
    pub(crate) const DROPPED: usize = if cfg!(target_arch = "x86_64") { 4 } else { 31 };
}

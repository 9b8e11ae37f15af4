//! The words that compiled code, the trampolines and Rust share.
//!
//! They lie in the same mapping as the code, which reaches them by relative address. So no register
//! is pinned, and a compiled function is an ordinary C function.

use phinch_codegen::loader::StateField;
use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, Ordering};

const _: () = assert!(
    offset_of!(State, heap_top) == StateField::HeapTop as usize
        && offset_of!(State, heap_end) == StateField::HeapEnd as usize
        && offset_of!(State, class_parents) == StateField::ClassParents as usize
        && offset_of!(State, interrupted) == StateField::Interrupted as usize
        && offset_of!(State, call) + offset_of!(CallState, stack_limit)
            == StateField::StackLimit as usize
);

/// Every register's low word, by the index that a `Place` gives it.
pub(crate) type Registers = [u64; if cfg!(target_arch = "x86_64") { 32 } else { 64 }];

// Where the trampolines find the fields of the `State`.
pub(crate) const ENTRY_STACK: usize = offset_of!(State, call) + offset_of!(CallState, entry_stack);
pub(crate) const LAST_EXIT: usize = offset_of!(State, call) + offset_of!(CallState, last_exit);
pub(crate) const DISPATCH: usize = offset_of!(State, call) + offset_of!(CallState, dispatch);

/// Serves a request from compiled code. Returns whether to abandon the call.
pub(crate) type Dispatch = unsafe extern "C" fn(*const Link, *mut ExitFrame) -> bool;

/// One program's state. All zeros is a valid one, with no call in progress.
#[repr(C)]
pub(crate) struct State {
    /// The next free byte of the allocation buffer, and its end, each plus `HEADER_BYTES`. So the first
    /// is the address of the next object.
    pub(crate) heap_top: Cell<u64>,
    pub(crate) heap_end: Cell<u64>,
    /// The parent of each class, both numbered as objects hold them.
    pub(crate) class_parents: Cell<*const u32>,
    pub(crate) interrupted: AtomicBool,
    pub(crate) call: Cell<CallState>,
}

impl State {
    /// Lowers the flag, and sees what was written before it was raised.
    pub(crate) fn take_interruption(&self) {
        self.interrupted.swap(false, Ordering::Acquire);
    }
}

/// What each `Program::call` sets, and puts back when it ends.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct CallState {
    /// A frame that reaches below this address overflows the stack.
    pub(crate) stack_limit: usize,
    /// The stack pointer to which a trap goes back.
    pub(crate) entry_stack: usize,
    /// The innermost exit frame.
    pub(crate) last_exit: *mut ExitFrame,
    pub(crate) dispatch: Option<Dispatch>,
    /// The `Activation` that `dispatch` works with.
    pub(crate) activation: *mut (),
}

/// Where a function's stub leads. The stub passes the link's own address along.
#[repr(C)]
pub(crate) struct Link {
    pub(crate) destination: usize,
    pub(crate) state: *const State,
    /// For a native function that can collect: its address, and how many words of arguments it
    /// takes on the stack.
    pub(crate) native: usize,
    pub(crate) stack_words: usize,
}

/// What a trampoline leaves on the stack when control leaves compiled code. The caller's frame lies
/// just above. The registers are loaded from here on the way back, so they can be updated.
#[repr(C)]
pub(crate) struct ExitFrame {
    pub(crate) registers: Registers,
    pub(crate) previous: *mut ExitFrame,
    pub(crate) return_address: usize,
}

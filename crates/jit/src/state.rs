//! The words that compiled code, the trampolines and Rust share.
//!
//! They lie in the same mapping as the code, which reaches them by relative address. So no register
//! is pinned, and a compiled function is an ordinary C function.

use crate::target::Registers;
use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, Ordering};

// Where compiled code finds the fields of the `State`.
pub(crate) const HEAP_TOP: usize = offset_of!(State, heap_top);
pub(crate) const HEAP_END: usize = offset_of!(State, heap_end);
pub(crate) const CLASS_PARENTS: usize = offset_of!(State, class_parents);
pub(crate) const INTERRUPTED: usize = offset_of!(State, interrupted);
pub(crate) const STACK_LIMIT: usize = offset_of!(State, call) + offset_of!(CallState, stack_limit);

/// A frame of up to this many bytes may reach below the stack limit, into the reserve. That lets
/// most prologues compare the stack pointer as it is, and most leaves not at all.
pub(crate) const SMALL_FRAME: i32 = 1024;

/// The bytes between the start of an object in the allocation buffer and its address.
pub(crate) const HEADER: u64 = 8;

/// Serves a request from compiled code. Returns whether to abandon the call.
pub(crate) type Dispatch = unsafe extern "C" fn(*const Link, *mut ExitFrame) -> bool;

/// One program's state. All zeros is a valid one, with no call in progress.
#[repr(C)]
pub(crate) struct State {
    /// The next free byte of the allocation buffer, and its end, each plus `HEADER`. So the first
    /// is the address of the next object.
    pub(crate) heap_top: Cell<u64>,
    pub(crate) heap_end: Cell<u64>,
    /// The parent of each class, both numbered as objects hold them.
    pub(crate) class_parents: Cell<*const u32>,
    pub(crate) call: Cell<CallState>,
    pub(crate) interrupted: AtomicBool,
}

impl State {
    /// Lowers the flag, and sees what was written before it was raised.
    pub(crate) fn take_interruption(&self) {
        self.interrupted.swap(false, Ordering::Acquire);
    }
}

#[cfg(feature = "disassemble")]
pub(crate) fn field_name(offset: usize) -> &'static str {
    match offset {
        HEAP_TOP => "heap_top",
        HEAP_END => "heap_end",
        CLASS_PARENTS => "class_parents",
        INTERRUPTED => "interrupted",
        STACK_LIMIT => "stack_limit",
        _ => "state",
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

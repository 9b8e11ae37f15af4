//! Stacks that can be suspended.
//!
//! A coroutine has a [`Program`] of its own, which is all that the frames on its stack know of their
//! thread. Resuming lends that program the resumer's state. So a move to another thread changes one
//! pointer there, and the pinned register in each exit frame.

use super::Program;
use super::limit::{self, Room};
use super::stack_memory::StackMemory;
use crate::frames::StackFrame;
use crate::host;
use crate::state::State;
use phinch_codegen::Error;
use phinch_hir::Stop;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, thread};

/// A stack of its own, on which a closure runs that can be [suspended](Program::suspend) at any depth
/// of compiled code and of the runtime.
///
/// Coroutines can be resumed in any order, by any thread of the same code, and by each other.
pub struct Coroutine<'a>(NonNull<Inner<'a>>);

// SAFETY: `new` is promised that the frames allow it.
unsafe impl Send for Coroutine<'_> {}

/// How a coroutine has given back control, and the word that it passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed {
    /// By [`Program::suspend`].
    Suspended(u64),
    /// Its closure has returned.
    Finished(u64),
}

type Body<'a> = Box<dyn FnOnce(&Program, u64) -> Result<u64, Stop> + 'a>;
type Outcome = thread::Result<Result<u64, Stop>>;

/// The frames on the stack refer to it, so it never moves.
#[repr(C)]
struct Inner<'a> {
    /// It is first, so that `suspend` finds the rest.
    program: Program,
    body: Cell<Option<Body<'a>>>,
    /// The stack pointer of the side that is not running, or 0 once the closure has ended.
    other_side: Cell<usize>,
    /// Where the resumer waits for the closure's outcome.
    outcome: Cell<*mut Option<Outcome>>,
    /// The state that the exit frames name, and the stack limit that goes with the frames.
    last_state: Cell<*const State>,
    stack_limit: Cell<usize>,
    is_cancelled: Cell<bool>,
    memory: StackMemory,
}

impl<'a> Coroutine<'a> {
    /// A coroutine that has not started. The first [`resume`](Self::resume) calls `body` with its word,
    /// and with the program that stands for the thread while on this stack.
    ///
    /// The stack has `stack_bytes`, and at least 32 KiB, of which only those that are used take
    /// memory. Compiled code leaves the last quarter, from 16 to 128 KiB, to the runtime.
    ///
    /// # Safety
    /// - The runtime, and all else that is not compiled, stays within the stack.
    /// - If it moves to another thread, nothing in `body` or in its frames is tied to a thread. That
    ///   takes in the address of a thread-local variable, which a compiler may keep across a call.
    /// - If it is dropped while suspended, its frames can be forgotten, as by `longjmp`. What they own
    ///   is then leaked; [`cancel`](Self::cancel) drops it.
    pub unsafe fn new(
        program: &Program,
        stack_bytes: usize,
        body: impl FnOnce(&Program, u64) -> Result<u64, Stop> + 'a,
    ) -> Result<Self, Error> {
        let memory = StackMemory::new(stack_bytes.max(limit::SMALLEST_STACK))?;
        let (bounds, program) = (memory.bounds(), Program::detached(program.store.clone()));
        program.room.set(Room::of_coroutine(bounds.clone()));
        let (other_side, outcome, last_state, stack_limit, is_cancelled) = Default::default();
        let body = Cell::new(Some(Box::new(body) as Body<'a>));
        let inner = Inner {
            program,
            body,
            other_side,
            outcome,
            last_state,
            stack_limit,
            is_cancelled,
            memory,
        };
        let this = Self(Box::leak(Box::new(inner)).into());
        let inner = this.inner();
        inner.program.coroutine.set(this.0.as_ptr().cast());
        // SAFETY: the stack is new, and `start` is given what it expects.
        inner
            .other_side
            .set(unsafe { host::prepare_stack(bounds.end, start, this.0.as_ptr().cast()) });
        Ok(this)
    }

    fn inner(&self) -> &Inner<'a> {
        // SAFETY: it is freed only when this is dropped.
        unsafe { self.0.as_ref() }
    }

    /// Runs it on this thread until it suspends or ends. `word` is what its `suspend` returns.
    ///
    /// An error or a panic of its closure comes out here. It is an error too if it has finished, or
    /// if `program` runs other code. Meanwhile `program` can neither call nor walk.
    pub fn resume(&mut self, program: &Program, word: u64) -> Result<Resumed, Stop> {
        let inner = self.inner();
        let own = &inner.program;
        if self.is_finished() {
            return Err(Stop::Invalid("the coroutine has finished".into()));
        }
        if !Arc::ptr_eq(&own.store, &program.store) {
            return Err(Stop::Invalid("the coroutine belongs to other code".into()));
        }
        let mut outcome = None;
        inner.outcome.set(&raw mut outcome);
        let state = program.let_go();
        // SAFETY: this thread has the state, and has both stacks to itself. The other side was left by
        // `switch` or made by `prepare_stack`.
        let word = unsafe {
            let outer_limit = (*state).stack_limit.replace(inner.stack_limit.get());
            own.stack.resumer.set(Arc::as_ptr(&program.stack));
            own.take_up(state);
            if inner.last_state.replace(state) != state && own.store.mapping.is_shared {
                own.stack.pin(state);
            }
            let word = host::switch(inner.other_side.as_ptr(), word);
            // The resumer may be a coroutine too, but cannot have moved while it waited.
            own.let_go();
            own.stack.resumer.set(ptr::null());
            inner.stack_limit.set((*state).stack_limit.replace(outer_limit));
            program.take_up(state);
            word
        };
        let Some(outcome) = outcome else { return Ok(Resumed::Suspended(word)) };
        inner.other_side.set(0);
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)).map(Resumed::Finished)
    }

    /// Ends it, so that its frames are dropped: each `suspend` gives an error from now on, and this
    /// runs it until its closure returns. One that has not started never does.
    pub fn cancel(mut self, program: &Program) {
        self.inner().is_cancelled.set(true);
        if self.inner().body.take().is_none() {
            _ = self.resume(program, 0);
        }
    }

    /// Whether its closure has returned or panicked.
    pub fn is_finished(&self) -> bool {
        self.inner().other_side.get() == 0
    }

    /// As [`Program::visit_roots`], for the frames on this stack. Any thread can call it.
    pub fn visit_roots(&mut self, visit: impl FnMut(&mut u64)) {
        let Program { store, stack, .. } = &self.inner().program;
        // SAFETY: it runs only while `resume` has borrowed it.
        unsafe { store.visit_roots(stack, visit) };
    }

    /// As [`Program::backtrace`], for the frames on this stack.
    pub fn backtrace(&self) -> Vec<StackFrame> {
        let Program { store, stack, .. } = &self.inner().program;
        // SAFETY: it runs only while `resume` has borrowed it.
        unsafe { StackFrame::all(store, stack) }
    }
}

/// The first function on a coroutine's stack.
unsafe extern "C" fn start(inner: *mut (), word: u64) -> ! {
    // SAFETY: `new` passed its own `Inner`, which outlasts the stack.
    let inner = unsafe { &*inner.cast::<Inner<'_>>() };
    let body = inner.body.take().expect("a coroutine starts once");
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&inner.program, word)));
    // SAFETY: the resumer waits, and this frame has nothing more to drop.
    unsafe {
        inner.outcome.get().write(Some(outcome));
        host::switch(inner.other_side.as_ptr(), 0);
    }
    unreachable!("a coroutine that has finished is not resumed")
}

impl Program {
    /// Suspends the [`Coroutine`] that this program was given to, whose `resume` then returns `word`.
    /// It returns the word of the next `resume`. The collector may run meanwhile, so a function that
    /// suspends is not `nocollect`.
    ///
    /// It is an error if this is no coroutine's program, or if that is [cancelled](Coroutine::cancel).
    pub fn suspend(&self, word: u64) -> Result<u64, Stop> {
        // SAFETY: a coroutine's program lies in its `Inner`.
        let Some(inner) = (unsafe { self.coroutine.get().cast::<Inner<'_>>().as_ref() }) else {
            return Err(Stop::Invalid("only a coroutine can be suspended".into()));
        };
        let here = (&raw const word).addr();
        if self.state.get().is_null() || !inner.memory.bounds().contains(&here) {
            return Err(Stop::Invalid("a coroutine is suspended only from its own stack".into()));
        }
        if !inner.is_cancelled.get() {
            // SAFETY: this is the coroutine's stack, so its resumer waits on the other side.
            let word = unsafe { host::switch(inner.other_side.as_ptr(), word) };
            if !inner.is_cancelled.get() {
                return Ok(word);
            }
        }
        Err(Stop::Invalid("the coroutine is cancelled".into()))
    }
}

impl Drop for Coroutine<'_> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and its frames never run again. The program is dropped before
        // the memory, so no census walks that.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl fmt::Debug for Coroutine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coroutine")
            .field("is_finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}

//! Enters compiled code.
//!
//! A trap, an error or a panic that no handler catches *abandons* the call: the stack pointer goes back to where `enter`
//! left it. Only compiled frames are skipped, since the runtime has returned by then.

use super::exits::Left;
use super::fit::check;
use super::runtime::Runtime;
use super::serve::{Call, dispatch};
use super::{Program, limit};
use crate::call_error::CallError;
use crate::host;
use crate::state::{Activation, Failure, Link, RETURNED, Registers, State};
use phinch_codegen::loader::Place;
use phinch_hir::{Datum, FuncId, Stop, TrapCode};
use std::cell::Cell;
use std::panic;

/// The arguments of a call, which its results replace.
#[derive(Clone, Copy)]
pub(super) struct Buffers {
    pub(super) registers: *mut Registers,
    pub(super) stack: *mut u64,
    pub(super) stack_words: usize,
}

/// How [`Program::call_or_leave`] has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the function's results.
    Returned(Vec<Datum>),
    /// By a failed guard, or an invalidation.
    Left(Left),
}

impl Buffers {
    /// The words on the stack, and a way in for [`Program::run`].
    ///
    /// # Safety
    /// The result goes only there, with what that asks for.
    #[inline(always)]
    pub(super) unsafe fn to(self, link: *const Link) -> (usize, impl FnOnce(&State) -> usize) {
        let Self { registers, stack, stack_words } = self;
        // SAFETY: `run` sets up the state.
        (stack_words, move |state: &State| unsafe {
            host::enter(state.activation.get(), link, registers, stack, stack_words, state)
        })
    }
}

/// How far a thread is into its calls, to [go back](Program::rewind) to after a `longjmp`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Mark {
    activation: *const Activation,
    last_exit: *mut (),
    stack_limit: usize,
}

/// Ends a call, even if a C++ exception or a native function's panic passes through it.
struct Ending<'a> {
    program: &'a Program,
    outer: *const Activation,
    stack_limit: usize,
}

impl Drop for Ending<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the stack is running. A coroutine's may be on another thread than it began on.
        let state = unsafe { &*self.program.state.get() };
        state.activation.set(self.outer);
        state.stack_limit.set(self.stack_limit);
    }
}

impl Program {
    /// Calls a function. Arguments that do not fit its signature are refused. An object's kind and
    /// class are not looked at. An [`Entry`](crate::Entry) is the fast form.
    pub fn call<R: Runtime + ?Sized>(
        &self,
        runtime: &mut R,
        function: FuncId,
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, CallError> {
        self.call_with(runtime, function, arguments, None)
    }

    /// As [`call`](Self::call), but if a guard of the outermost frame fails, that frame is left for
    /// good, and its exit comes back here in place of results. So an interpreter can enter a hot loop
    /// and take over again any number of times, on a stack that gets no deeper.
    ///
    /// Nothing in the frame state may point into the function's own stack slots, which have gone.
    pub fn call_or_leave<R: Runtime + ?Sized>(
        &self,
        runtime: &mut R,
        function: FuncId,
        arguments: &[Datum],
    ) -> Result<Outcome, CallError> {
        let left = Cell::new(None);
        let results = self.call_with(runtime, function, arguments, Some(&left))?;
        Ok(left.take().map_or(Outcome::Returned(results), Outcome::Left))
    }

    fn call_with<R: Runtime + ?Sized>(
        &self,
        runtime: &mut R,
        function: FuncId,
        arguments: &[Datum],
        left: Option<&Cell<Option<Left>>>,
    ) -> Result<Vec<Datum>, CallError> {
        let refuse = |stop| self.error(function, stop, 0);
        let declared = self.store.registry().declaration(function).cloned();
        let declared =
            declared.ok_or_else(|| refuse(Stop::Invalid("it is not declared".into())))?;
        check(arguments, declared.signature.params(), self.store.null(), "arguments")
            .map_err(refuse)?;
        let layout = host::layout(&declared.signature);
        let mut registers = [0; _];
        let mut words = vec![0; layout.stack_bytes() as usize / 8];
        for (argument, (_, place)) in arguments.iter().zip(layout.arguments()) {
            *word(&mut registers, &mut words, place) = argument.bits();
        }
        let (stack, stack_words) = (words.as_mut_ptr(), words.len());
        let buffers = Buffers { registers: &raw mut registers, stack, stack_words };
        // SAFETY: the arguments fit the signature, which stays while its declaration is held. Code
        // that could break Rust's rules was installed by an unsafe method.
        unsafe {
            self.run::<R, true>(
                runtime,
                function,
                buffers.to(self.store.mapping.link_of(function)),
                left,
            )
        }?;
        let read = |(repr, at)| Datum::from_bits(repr, *word(&mut registers, &mut words, at));
        Ok(layout.results().map(read).collect())
    }

    /// Runs a function. Unless it `UNWINDS`, this frame has nothing to drop, and whoever skips it
    /// must [`rewind`](Self::rewind).
    ///
    /// # Safety
    /// `enter` is one of the host's, for this function, with arguments that fit its signature and take
    /// so many words of the stack.
    #[inline(always)]
    pub(super) unsafe fn run<R: Runtime + ?Sized, const UNWINDS: bool>(
        &self,
        runtime: *mut R,
        function: FuncId,
        (stack_words, enter): (usize, impl FnOnce(&State) -> usize),
        left: Option<&Cell<Option<Left>>>,
    ) -> Result<(), CallError> {
        let state = self.state();
        let (outer, outer_limit) = (state.activation.get(), state.stack_limit.get());
        let call = Call {
            activation: Activation::new(outer, dispatch::<R>),
            program: self,
            runtime,
            left,
        };
        let activation = (&raw const call).cast::<Activation>();
        // SAFETY: a state's activation is that of a call in progress, or its stack's base.
        let outer_frame = unsafe { (*outer).entry_frame.get() };
        let stack_limit = limit::find(activation.addr(), outer_limit..outer_frame, &self.room);
        if activation.addr() < stack_limit + 8 * stack_words || self.store.mapping.is_damaged() {
            return Err(self.refusal(function));
        }
        state.activation.set(activation);
        state.stack_limit.set(stack_limit);
        let ending = || Ending { program: self, outer, stack_limit: outer_limit };
        let guard = UNWINDS.then(ending);
        let outcome = enter(state);
        drop(guard.unwrap_or_else(ending));
        if outcome != RETURNED {
            return Err(self.abandoned(function, &call.activation));
        }
        if self.stack.delays_freeing() {
            self.after_call();
        }
        Ok(())
    }

    #[cold]
    fn after_call(&self) {
        // SAFETY: a state's activation is that of a call in progress, or its stack's base.
        if unsafe { (*self.state().activation.get()).is_base() } {
            self.sweep(true);
        }
    }

    #[cold]
    fn refusal(&self, function: FuncId) -> CallError {
        let stop = self.check_runnable().err().unwrap_or(TrapCode::StackOverflow.into());
        self.error(function, stop, 0)
    }

    #[cold]
    fn abandoned(&self, called: FuncId, activation: &Activation) -> CallError {
        let error = match *activation.failure.take().expect("only a failure abandons a call") {
            Failure::Panic(payload) => panic::resume_unwind(payload),
            Failure::Stop(stop, address) => self.error(called, stop, address),
            Failure::InCaller(stop, caller) => self.error(caller, stop, 0),
        };
        if self.stack.delays_freeing() {
            self.after_call();
        }
        error
    }

    #[cold]
    fn error(&self, called: FuncId, stop: Stop, address: usize) -> CallError {
        let registry = self.store.registry();
        let found = registry.body_at(address);
        let origin = found.and_then(|(body, offset)| body.metadata.origin(offset));
        let compiled = found.map_or(called, |(body, _)| body.metadata.function());
        let function = origin.and_then(|origin| origin.inlined).unwrap_or(compiled);
        CallError {
            stop,
            function,
            location: registry.label(function),
            inst: origin.and_then(|origin| origin.inst),
            position: origin.and_then(|origin| origin.position),
        }
    }

    /// Where this stack is in its calls. Take it beside `setjmp`, or before a C++ `try`.
    #[inline]
    pub fn mark(&self) -> Mark {
        let state = self.state();
        let activation = state.activation.get();
        // SAFETY: a state's activation is that of a call in progress, or its stack's base.
        let last_exit = unsafe { (*activation).last_exit.get() }.cast();
        Mark { activation, last_exit, stack_limit: state.stack_limit.get() }
    }

    /// Forgets the calls and compiled frames that a `longjmp` has skipped. Until then the program
    /// must not be used, and no compiled code may run on this thread.
    ///
    /// # Safety
    /// The mark is from this program, and the function that took it has not returned. Of Phinch's
    /// own frames, only those of [bare entries](crate::BareEntry) and of calls to native functions and
    /// helpers were skipped: none of a [`call`](Self::call), or of a call to a [`Runtime`].
    #[inline]
    pub unsafe fn rewind(&self, Mark { activation, last_exit, stack_limit }: Mark) {
        // SAFETY: the activation is outside the function that took the mark.
        unsafe { (*activation).last_exit.set(last_exit.cast()) };
        self.state().activation.set(activation);
        self.state().stack_limit.set(stack_limit);
    }
}

fn word<'a>(registers: &'a mut Registers, stack: &'a mut [u64], place: Place) -> &'a mut u64 {
    match place {
        Place::Register(index) => &mut registers[usize::from(index)],
        Place::Stack(offset) => &mut stack[offset as usize / 8],
        Place::Constant(_) => unreachable!("no value travels as a constant"),
    }
}

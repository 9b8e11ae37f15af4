//! Code that many threads run at once, and the stopping of those threads.

use crate::frames::StackFrame;
use crate::program::Program;
use crate::state::State;
use crate::store::Store;
use crate::store::registry::Definition;
use crate::store::stack::Stack;
use crate::store::threads::{Member, Thread};
use phinch_codegen::{Code, Error};
use phinch_hir::{Environment, FuncId};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// One copy of some functions' code, for any number of threads. A clone is a handle to the same.
///
/// It takes code that was compiled with [`Options::shared`](crate::Options::shared). Each thread
/// that runs the code [attaches](Self::attach), and gets a [`Program`] of its own. Any thread may
/// install and remove functions meanwhile, here or through its program.
#[derive(Clone)]
pub struct SharedCode(Arc<Store>);

impl SharedCode {
    /// Code with no functions and no threads. It needs `membarrier`, as Linux has had since 4.16.
    pub fn new() -> Result<Self, Error> {
        Store::new(true).map(Self)
    }

    /// The code that a program runs, if that is shared.
    pub fn of(program: &Program) -> Option<Self> {
        program.store.mapping.is_shared.then(|| Self(program.store.clone()))
    }

    /// A program with which one more thread can run this code. It has its own allocation buffer,
    /// interruptions and stack limit.
    ///
    /// Until it is dropped, every [`stop`](Self::stop) waits for it, and so does the freeing of
    /// code. So [park](Program::park) it while its thread blocks or is idle.
    pub fn attach(&self) -> Program {
        Program::attached(self.0.clone())
    }

    /// Makes each attached thread [pause](crate::Runtime::pause) at its next `poll`, and returns once
    /// all are [parked](Program::park). None goes on, or attaches, until the result is dropped.
    ///
    /// A thread that has a program itself calls this while parked, or it waits for ever. If two
    /// threads call it, they take turns.
    pub fn stop(&self) -> Stopped {
        let (members, stop) = (self.0.stop(), Arc::new(Stop(self.0.clone())));
        let threads = members.into_iter().map(|Member { thread, parked }| StoppedThread {
            stop: stop.clone(),
            thread,
            stack: parked.expect("all have parked"),
        });
        Stopped { threads: threads.collect(), _stop: stop }
    }

    /// As [`Program::install`]. Every call that begins after this has returned runs the new code.
    pub fn install(
        &self,
        env: &Environment,
        code: impl IntoIterator<Item = Code>,
    ) -> Result<(), Error> {
        // SAFETY: nothing is trusted.
        self.swept(unsafe { self.0.install(env, code.into_iter().collect(), false) })
    }

    /// As [`Program::install_trusted`].
    ///
    /// # Safety
    /// As there, on every thread.
    pub unsafe fn install_trusted(
        &self,
        env: &Environment,
        code: impl IntoIterator<Item = Code>,
    ) -> Result<(), Error> {
        // SAFETY: the caller makes the promises.
        self.swept(unsafe { self.0.install(env, code.into_iter().collect(), true) })
    }

    /// As [`Program::install_native`].
    ///
    /// # Safety
    /// As there, on every thread.
    pub unsafe fn install_native(
        &self,
        env: &Environment,
        function: FuncId,
        address: *const (),
    ) -> Result<(), Error> {
        let definition = Definition::Native(address.expose_provenance());
        // SAFETY: the caller makes the promises.
        self.swept(unsafe { self.0.bind(env, function, definition) })
    }

    /// As [`Program::install_helper`].
    ///
    /// # Safety
    /// As there, on every thread.
    pub unsafe fn install_helper(
        &self,
        env: &Environment,
        function: FuncId,
        address: *const (),
    ) -> Result<(), Error> {
        let definition = Definition::Helper(address.expose_provenance());
        // SAFETY: the caller makes the promises.
        self.swept(unsafe { self.0.bind(env, function, definition) })
    }

    /// As [`Program::remove`].
    pub fn remove(&self, function: FuncId) -> Result<bool, Error> {
        self.swept(self.0.remove(function))
    }

    /// As [`Program::invalidate`].
    pub fn invalidate(&self, function: FuncId) -> Result<bool, Error> {
        self.swept(self.0.invalidate(function))
    }

    /// As [`Program::redeclare`].
    pub fn redeclare(&self, env: &Environment, function: FuncId) -> Result<bool, Error> {
        self.swept(());
        self.0.redeclare(env, function)
    }

    /// As [`Program::code_bytes`].
    pub fn code_bytes(&self) -> usize {
        self.0.registry().code_bytes()
    }

    fn swept<T>(&self, result: T) -> T {
        // SAFETY: it is given no stack.
        unsafe { self.0.sweep(None, true) };
        result
    }
}

impl fmt::Debug for SharedCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedCode").field("code_bytes", &self.code_bytes()).finish_non_exhaustive()
    }
}

/// Lets the threads go on when it is dropped.
struct Stop(Arc<Store>);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.go_on();
    }
}

/// One of the threads that [`SharedCode::stop`] has stopped. Any thread can walk it.
pub struct StoppedThread {
    stop: Arc<Stop>,
    thread: Arc<Thread>,
    stack: Arc<Stack>,
}

impl StoppedThread {
    fn state(&self) -> &State {
        self.thread.state()
    }

    /// What its program's [`thread_id`](Program::thread_id) is.
    pub fn id(&self) -> u64 {
        self.state().id.get()
    }

    /// As [`Program::visit_roots`].
    pub fn visit_roots(&mut self, mut visit: impl FnMut(&mut u64)) {
        for stack in self.stack.and_resumers() {
            // SAFETY: the thread stays parked, and only this value stands for it.
            let frames = unsafe { self.stop.0.visit_roots(stack, &mut visit) };
            self.state().frames_visited.update(|count| count + frames);
        }
    }

    /// As [`Program::backtrace`].
    pub fn backtrace(&self) -> Vec<StackFrame> {
        // SAFETY: the thread stays parked.
        unsafe { StackFrame::all(&self.stop.0, &self.stack) }
    }

    /// As [`Program::allocation_buffer`].
    pub fn allocation_buffer(&self) -> Range<u64> {
        self.state().allocation_buffer()
    }

    /// As [`Program::set_allocation_buffer`].
    pub fn set_allocation_buffer(&mut self, buffer: Range<u64>) {
        self.state().set_allocation_buffer(buffer);
    }
}

impl fmt::Debug for StoppedThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoppedThread").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// Keeps the threads of a [`SharedCode`] stopped for as long as it lives.
#[must_use = "the threads go on as soon as it is dropped"]
pub struct Stopped {
    threads: Vec<StoppedThread>,
    _stop: Arc<Stop>,
}

impl Stopped {
    /// Each attached thread, oldest first. Several threads can share the walking.
    pub fn threads(&mut self) -> &mut [StoppedThread] {
        &mut self.threads
    }
}

impl fmt::Debug for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.threads).finish()
    }
}

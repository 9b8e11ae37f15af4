//! A thread's way to run code: calls, what they ask of the runtime, and coroutines.

mod call;
mod coroutine;
mod entry;
mod exits;
mod fit;
mod helper;
mod limit;
mod runtime;
mod serve;
mod stack_memory;
#[cfg(test)]
mod tests;

pub use call::{Mark, Outcome};
pub use coroutine::{Coroutine, Resumed};
pub use entry::{BareEntry, Entry};
pub use exits::Left;
pub use helper::HelperContext;
pub use runtime::Runtime;

use crate::frames::StackFrame;
use crate::state::{State, reason};
use crate::store::Store;
use crate::store::registry::Definition;
use crate::store::stack::Stack;
use crate::store::threads::Thread;
use limit::Room;
use phinch_codegen::{Code, Error};
use phinch_hir::{Environment, FuncId, Signature, Stop};
use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The functions of one [`Environment`], ready to be called.
///
/// A program runs on one thread at a time. To run on several, give each a program of one
/// [`SharedCode`](crate::SharedCode). Every method can be used by a [`Runtime`] in the middle of a
/// call. Its memory is freed once it, and all that was made from it, are dropped.
///
/// Calls nest, and a [`Coroutine`] has a program of its own. If a runtime switches stacks by other
/// means, and goes on with one call while a later call of the same program is suspended, the process
/// aborts.
///
/// ```compile_fail,E0277
/// let program = phinch_jit::Program::new().unwrap();
/// std::thread::scope(|scope| _ = scope.spawn(|| program.code_bytes())); // It is not `Sync`.
/// ```
pub struct Program {
    pub(crate) store: Arc<Store>,
    /// Its thread's. It is null while the stack is parked, suspended, or waits for a coroutine.
    state: Cell<*const State>,
    stack: Arc<Stack>,
    room: Cell<Room>,
    /// The coroutine that it is part of, or null.
    coroutine: Cell<*const ()>,
}

// SAFETY: a state belongs to no thread. A program can move only while nothing borrows it, so while it
// has no call, and a coroutine's never moves by itself.
unsafe impl Send for Program {}

// A panic leaves a program fit for more calls, and an interrupter touches one atomic byte.
impl UnwindSafe for Program {}
impl UnwindSafe for Interrupter {}
impl RefUnwindSafe for Interrupter {}

impl Program {
    /// A program with no functions, for code that is not [shared](crate::Options::shared).
    pub fn new() -> Result<Self, Error> {
        Store::new(false).map(Self::attached)
    }

    /// The program of a new thread.
    pub(crate) fn attached(store: Arc<Store>) -> Self {
        let program = Self::detached(store);
        // SAFETY: the state is new.
        unsafe { program.take_up(program.store.attach().as_ptr()) };
        program
    }

    /// The program of a new stack, which has no thread yet.
    fn detached(store: Arc<Store>) -> Self {
        let (stack, (state, coroutine)) = (store.add_stack(), Default::default());
        Self { store, state, stack, room: Cell::new(Room::OF_THREAD), coroutine }
    }

    #[inline]
    fn state(&self) -> &State {
        #[cold]
        fn refuse() -> ! {
            panic!(
                "a `Program` was used while it is parked, or while a coroutine runs in its place"
            )
        }
        // SAFETY: a state lasts as long as its thread's own program, which is this or waits for it.
        unsafe { self.state.get().as_ref() }.unwrap_or_else(|| refuse())
    }

    /// The stack, fit to be walked.
    fn present_stack(&self) -> &Stack {
        self.stack.innermost.set(self.state().activation.get());
        &self.stack
    }

    /// Stops running, and gives up the thread's state.
    #[inline]
    fn let_go(&self) -> *const State {
        // SAFETY: this thread has the stack.
        unsafe { self.store.set_running(self.present_stack(), false) };
        self.state.replace(ptr::null())
    }

    /// # Safety
    /// This program has no state, and no other program has that one.
    #[inline]
    unsafe fn take_up(&self, state: *const State) {
        // SAFETY: the stack has not run since `let_go`.
        unsafe { self.store.set_running(&self.stack, true) };
        self.state.set(state);
        self.state().activation.set(self.stack.innermost.get());
        self.heed_invalidations();
    }

    /// Comes before control goes back to compiled frames that have waited.
    #[inline]
    fn heed_invalidations(&self) {
        // SAFETY: this thread has the stack.
        if self.store.is_stale(&self.stack) && unsafe { self.store.redirect(self.present_stack()) }
        {
            self.state().interrupted.fetch_or(reason::INVALIDATION, Ordering::Relaxed);
        }
    }

    /// See [`Store::sweep`].
    fn sweep(&self, may_be_free: bool) {
        let own = (!self.state.get().is_null()).then(|| self.present_stack());
        // SAFETY: this thread has the stack.
        unsafe { self.store.sweep(own, may_be_free) };
    }

    fn swept<T>(&self, result: T) -> T {
        self.sweep(true);
        result
    }

    /// Declares every function of `env`, and makes `code` what its functions run from now on.
    /// Older code for them is freed once it has no frame.
    ///
    /// Code that [needs trust](Code::needs_trust) is refused, and so is code that was compiled
    /// against other signatures than the program has. Then none of `code` is installed.
    ///
    /// If the system refuses executable memory, the older code stays. Should it begin to refuse
    /// halfway, either some calls reach the new code, or every call gives an error from then on.
    pub fn install(
        &self,
        env: &Environment,
        code: impl IntoIterator<Item = Code>,
    ) -> Result<(), Error> {
        // SAFETY: nothing is trusted.
        self.swept(unsafe { self.store.install(env, code.into_iter().collect(), false) })
    }

    /// As [`install`](Self::install), for code that may load, store, allocate, read the kinds of
    /// objects, and call through pointers.
    ///
    /// # Safety
    /// Nothing checks these, so you vouch for every later run of the code:
    /// - Each access is to memory that it may use, or is `faulting` and hits a guard page.
    /// - Each indirect call is to a live function of its signature: one of this program, or a C
    ///   function that neither unwinds nor uses the program. A helper that collects or calls back
    ///   is [installed](Self::install_native), and called through its [`address`](Self::address).
    /// - Each type that a load or a `refine` promises is true, and so is the object model. The class
    ///   of each object is in the environment.
    ///
    /// That takes in all that can reach the code through safe methods: the arguments of calls, the
    /// results of other functions and of the [`Runtime`], the allocation buffer, and updated roots.
    /// So keep the program from code that you do not trust to get those right.
    pub unsafe fn install_trusted(
        &self,
        env: &Environment,
        code: impl IntoIterator<Item = Code>,
    ) -> Result<(), Error> {
        // SAFETY: the caller makes the promises.
        self.swept(unsafe { self.store.install(env, code.into_iter().collect(), true) })
    }

    /// Declares every function of `env`, and makes calls to `function` go to a C function. If its
    /// signature is `nocollect` that costs one jump more than a direct call.
    ///
    /// # Safety
    /// - `address` is an `extern "C"` function of that signature, which outlives the program,
    ///   unwinds only into code with [unwind tables](crate::Options::unwind_tables), and is sound for whatever arguments it will get. Two results are a struct
    ///   that has each in a word of its own.
    /// - If it is `nocollect`, the program is not used in any way while it runs.
    /// - If it calls an [`address`](Self::address), its frame can be dropped unfinished by a trap.
    ///   If the code is shared, it calls none: it uses an [`Entry`].
    pub unsafe fn install_native(
        &self,
        env: &Environment,
        function: FuncId,
        address: *const (),
    ) -> Result<(), Error> {
        let definition = Definition::Native(address.expose_provenance());
        // SAFETY: the caller makes the promises.
        self.swept(unsafe { self.store.bind(env, function, definition) })
    }

    /// As [`install_native`](Self::install_native), for a C function that takes a [`HelperContext`]
    /// before its arguments. So it has the program and the runtime, and can fail. It is the fast form
    /// of [`Runtime::call`], and has at most five parameters besides the context and floats.
    ///
    /// # Safety
    /// As there, but that a `nocollect` helper may use the program so long as nothing collects. Each
    /// call that can reach the helper has a runtime of the type that its context names.
    pub unsafe fn install_helper(
        &self,
        env: &Environment,
        function: FuncId,
        address: *const (),
    ) -> Result<(), Error> {
        let definition = Definition::Helper(address.expose_provenance());
        // SAFETY: the caller makes the promises.
        self.swept(unsafe { self.store.bind(env, function, definition) })
    }

    /// Takes away a function's code, which is freed once it has no frame. Later calls go to
    /// [`Runtime::call`]. Returns whether it had any.
    pub fn remove(&self, function: FuncId) -> Result<bool, Error> {
        self.swept(self.store.remove(function))
    }

    /// [Removes](Self::remove) a function's code, and makes each of its frames, in older code too,
    /// leave when it is returned to, if the call or poll at which it waits carries a frame state.
    /// Returns whether it had any code. Copies that were inlined elsewhere belong to their callers.
    ///
    /// Another thread learns of it at its next `poll`, or when it next comes back from its
    /// [`Runtime`] or from being parked. [Stop](crate::SharedCode::stop) it first if that is too late.
    pub fn invalidate(&self, function: FuncId) -> Result<bool, Error> {
        let had_code = self.store.invalidate(function);
        if !self.state.get().is_null() {
            self.heed_invalidations();
        }
        self.swept(had_code)
    }

    /// Gives an id the name and signature that it now has in `env`, so that it can stand for another
    /// function: see [`Environment::redeclare_function`].
    ///
    /// It returns false, and changes nothing, while the old function is in use: while it has code, an
    /// [`Entry`] or a call in progress, or while code that names it is not yet freed.
    pub fn redeclare(&self, env: &Environment, function: FuncId) -> Result<bool, Error> {
        self.sweep(true);
        self.store.redeclare(env, function)
    }

    /// Whether a function has compiled or native code.
    pub fn is_installed(&self, function: FuncId) -> bool {
        self.definition(function).is_some_and(|it| it != Definition::Missing)
    }

    fn definition(&self, function: FuncId) -> Option<Definition> {
        self.store.registry().definition(function)
    }

    /// That of a function that running code names.
    fn signature(&self, function: FuncId) -> Arc<Signature> {
        let registry = self.store.registry();
        registry.declaration(function).expect("installing the code declared it").signature.clone()
    }

    fn check_runnable(&self) -> Result<(), Stop> {
        match self.store.mapping.is_damaged() {
            true => {
                Err(Stop::Invalid("the system has left the program's code unable to run".into()))
            }
            false => Ok(()),
        }
    }

    /// What `function_address` gives for a declared function. It leads to the function's present
    /// code for as long as the program lives.
    ///
    /// It is a C function, but traps and the runtime work only inside a [`call`](Self::call): hand
    /// it to compiled code, or to [native](Self::install_native) code that compiled code calls.
    pub fn address(&self, function: FuncId) -> Option<u64> {
        self.definition(function).map(|_| self.store.mapping.stub_address(function) as u64)
    }

    /// The function that has this [`address`](Self::address).
    pub fn function_at(&self, address: u64) -> Option<FuncId> {
        self.store
            .mapping
            .function_of_stub(address as usize)
            .filter(|&it| self.definition(it).is_some())
    }

    /// Where a function's compiled code starts. Calling it saves a jump over its
    /// [`address`](Self::address), but it dangles once the code is replaced or removed.
    pub fn code_address(&self, function: FuncId) -> Option<u64> {
        let Definition::Compiled(start) = self.definition(function)? else { return None };
        Some(self.store.mapping.address(start) as u64)
    }

    /// Lets a collector read and update every reference but null in the compiled frames of every
    /// call in progress. Tagged and immortal ones may be among them, and several may be equal.
    /// Field addresses follow their objects. On a coroutine it takes in the stacks that wait for that,
    /// but never one that is [suspended](Coroutine::visit_roots).
    ///
    /// Frames can be found only if control left them for a [`Runtime`] or for an
    /// [installed](Self::install_native) C function. So a C helper that collects must not be
    /// reached by a `call_indirect` of its own address: use that of `function_address`.
    ///
    /// # Panics
    /// If a frame with references is in a `nocollect` call, or if compiled code was left in a way
    /// that hides its frames.
    pub fn visit_roots(&self, mut visit: impl FnMut(&mut u64)) {
        for stack in self.present_stack().and_resumers() {
            // SAFETY: this thread has the stacks.
            let frames = unsafe { self.store.visit_roots(stack, &mut visit) };
            self.state().frames_visited.update(|count| count + frames);
        }
    }

    /// The frames that [`visit_roots`](Self::visit_roots) would find, innermost first, with one for
    /// each function that was inlined.
    pub fn backtrace(&self) -> Vec<StackFrame> {
        // SAFETY: this thread has the stacks.
        unsafe { StackFrame::all(&self.store, self.present_stack()) }
    }

    /// Lets a collector [stop](crate::SharedCode::stop) and walk this thread while `wait` runs, and
    /// returns only once no stop is in force. Wrap it round whatever may block. The collector may run,
    /// so a function that parks is not `nocollect`.
    ///
    /// # Panics
    /// If `wait` uses this program to call, walk, allocate or park.
    pub fn park<T>(&self, wait: impl FnOnce() -> T) -> T {
        struct Parked<'a>(&'a Program, &'a State);
        impl Drop for Parked<'_> {
            fn drop(&mut self) {
                self.0.store.unpark(self.1);
                // SAFETY: it is the state that the program gave up.
                unsafe { self.0.take_up(self.1) };
            }
        }
        let state = self.state();
        self.let_go();
        self.store.park(state, &self.stack);
        let _parked = Parked(self, state);
        wait()
    }

    /// Tells apart the threads of one [`SharedCode`](crate::SharedCode), which are numbered from 0 as
    /// they attach. A coroutine's program gives that of the thread that is running it.
    #[inline]
    pub fn thread_id(&self) -> u64 {
        self.state().id.get()
    }

    /// How many frames [`visit_roots`](Self::visit_roots) has walked so far, with or without roots.
    /// A collector that counts them as work stays linear under deep recursion.
    pub fn frames_visited(&self) -> u64 {
        self.state().frames_visited.get()
    }

    /// What is left of the allocation buffer.
    #[inline]
    pub fn allocation_buffer(&self) -> Range<u64> {
        self.state().allocation_buffer()
    }

    /// Gives compiled code memory in which to make the objects that have a
    /// [header](crate::ObjectModel::header). It is aligned to 8, and need not be zeroed. An object
    /// that does not fit comes from [`Runtime::allocate`]; at first the buffer is empty.
    #[inline]
    pub fn set_allocation_buffer(&self, buffer: Range<u64>) {
        self.state().set_allocation_buffer(buffer);
    }

    /// A handle with which any thread can make this program's next `poll` call the runtime.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.store.thread_of(self.state()))
    }

    /// Allows each outermost call this many bytes of stack before it traps. It never gets more than
    /// its thread has, less a reserve. The default is 1 GiB, or 32 KiB on a stack that is neither
    /// a thread's nor a [`Coroutine`]'s.
    pub fn set_stack_limit(&self, bytes: usize) {
        self.room.update(|room| room.with_budget(bytes));
    }

    /// The address below which compiled code would trap, while a call is in progress. A runtime whose
    /// own frames a trap must not drop stops above it.
    pub fn stack_floor(&self) -> Option<usize> {
        // SAFETY: a state outlives its program's use of it, and names its stack's base or a call.
        let state = unsafe { self.state.get().as_ref() }
            .filter(|it| unsafe { !(*it.activation.get()).is_base() });
        state.map(|state| state.stack_limit.get())
    }

    /// Names this program's code, present and future, in `/tmp/perf-PID.map`, where profilers look.
    ///
    /// The first use in a process empties the file. The child of a `fork` starts its own file when
    /// it next installs code or calls this.
    pub fn write_perf_map(&self) -> Result<(), Error> {
        Ok(self.store.registry_mut().open_perf_map()?)
    }

    /// The size of all the code that is installed, or waits to be freed.
    pub fn code_bytes(&self) -> usize {
        self.store.registry().code_bytes()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Only a thread's own program has a state when it is dropped.
        if let Some(state) = NonNull::new(self.state.get().cast_mut()) {
            self.store.detach(state);
        }
        self.store.remove_stack(&self.stack);
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("code_bytes", &self.code_bytes()).finish_non_exhaustive()
    }
}

/// Interrupts a [`Program`] from any thread, for a collection or a time limit.
#[derive(Clone, Debug)]
pub struct Interrupter(Arc<Thread>);

impl Interrupter {
    /// Makes the program's next `poll` call [`Runtime::poll`], once.
    pub fn interrupt(&self) {
        self.0.interrupt(reason::POLL);
    }
}

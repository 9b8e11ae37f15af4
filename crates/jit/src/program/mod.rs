//! Code in executable memory. All of the crate's `unsafe` is here, or in the host's trampolines.

mod body;
mod call;
mod exits;
mod fit;
mod mapping;
mod perf_map;
mod registry;
mod runtime;
mod signals;
mod space;
mod stack;
#[cfg(test)]
mod tests;
mod walk;

pub use runtime::Runtime;

use crate::host;
use mapping::Mapping;
use phinch_codegen::loader::{Assumptions, HEADER_BYTES};
use phinch_codegen::{Code, Error};
use phinch_hir::{Environment, FuncId};
use registry::{Definition, Registry};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fmt, io};

/// The functions of one [`Environment`], ready to be called.
///
/// A program runs on one thread at a time. To run on several, install clones of the same [`Code`]
/// in a program for each. Every method can be used by a [`Runtime`] in the middle of a call.
/// Its memory is freed once it and its [interrupters](Self::interrupter) are dropped.
///
/// Calls nest. If a runtime switches between coroutines, and goes on with one call while a later
/// call of the same program is suspended, the process aborts.
///
/// ```compile_fail,E0277
/// let program = phinch_jit::Program::new().unwrap();
/// std::thread::scope(|scope| _ = scope.spawn(|| program.code_bytes())); // It is not `Sync`.
/// ```
pub struct Program {
    mapping: Arc<Mapping>,
    registry: RefCell<Registry>,
    stack_budget: Cell<Option<usize>>,
    entrance: Cell<walk::Entrance>,
    frames_visited: Cell<u64>,
    held: exits::Held,
}

impl Program {
    /// A program with no functions.
    pub fn new() -> Result<Self, Error> {
        if !host::is_supported() {
            return Err(io::Error::other("this processor is too old for Phinch's code").into());
        }
        let mapping = Arc::new(Mapping::new()?);
        let registry = RefCell::new(Registry::new(mapping.clone())?);
        let (stack_budget, entrance, frames_visited, held) = Default::default();
        let program = Self { mapping, registry, stack_budget, entrance, frames_visited, held };
        program.set_allocation_buffer(0..0);
        Ok(program)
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
        let batch: Vec<_> = code.into_iter().collect();
        if let Some(code) = batch.iter().find(|code| code.needs_trust()) {
            let reason = "it reaches memory or code through addresses, which nothing checks; \
                          use `install_trusted` or `compile_trusted`";
            return Err(Error::refused(code.name(), None, reason));
        }
        // SAFETY: this code touches only its own frame, and calls only by declared signatures.
        unsafe { self.install_trusted(env, batch) }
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
        let batch: Vec<_> = code.into_iter().collect();
        if let Some(code) = batch.iter().find(|code| code.target() != host::TARGET) {
            let reason = format!("it is for {}, and this is {}", code.target(), host::TARGET);
            return Err(Error::refused(code.name(), None, reason));
        }
        self.registry.borrow_mut().declare(env)?;
        batch.iter().try_for_each(|code| self.check(code.name(), code.assumptions()))?;
        if batch.iter().any(|code| code.may_fault()) {
            signals::install_handler();
        }
        if !batch.is_empty() {
            self.registry.borrow_mut().install(batch)?;
        }
        self.free_retired();
        Ok(())
    }

    /// Declares every function of `env`, and makes calls to `function` go to a C function. If its
    /// signature is `nocollect` that costs one jump more than a direct call.
    ///
    /// # Safety
    /// - `address` is an `extern "C"` function of that signature, which outlives the program, does
    ///   not unwind, and is sound for whatever arguments it will get. Two results are a struct
    ///   that has each in a word of its own.
    /// - If it is `nocollect`, the program is not used in any way while it runs.
    /// - If it calls an [`address`](Self::address), its frame can be dropped unfinished by a trap.
    pub unsafe fn install_native(
        &self,
        env: &Environment,
        function: FuncId,
        address: *const (),
    ) -> Result<(), Error> {
        if function.index() >= env.function_ids().len() {
            return Err(Error::refused(&function.index().to_string(), None, "it is not declared"));
        }
        let (name, signature) = (env.function_name(function), env.signature_of(function));
        if !host::layout(signature).fits_c() {
            return Err(Error::refused(name, None, "a C function cannot have so many results"));
        }
        let mut assumed = Assumptions::default();
        assumed.add(function, signature);
        self.registry.borrow_mut().declare(env)?;
        self.check(name, &assumed)?;
        self.define(function, Definition::Native(address.expose_provenance())).map(drop)
    }

    fn check(&self, name: &str, assumed: &Assumptions) -> Result<(), Error> {
        let registry = self.registry.borrow();
        assumed.first_broken(|it| registry.signature(it).map(|it| &**it)).map_or(Ok(()), |it| {
            let reason = format!("this program does not have {} as declared", registry.label(it));
            Err(Error::refused(name, None, reason))
        })
    }

    /// Takes away a function's code, which is freed once it has no frame. Later calls go to
    /// [`Runtime::call`]. Returns whether it had any.
    pub fn remove(&self, function: FuncId) -> Result<bool, Error> {
        Ok(self.is_installed(function) && self.define(function, Definition::Missing)?)
    }

    /// Returns whether it replaced something.
    fn define(&self, function: FuncId, definition: Definition) -> Result<bool, Error> {
        let old = self.registry.borrow_mut().define(function, definition)?;
        self.free_retired();
        Ok(old != Definition::Missing)
    }

    fn free_retired(&self) {
        // A visitor of roots may have made a call that ends here.
        let Ok(mut registry) = self.registry.try_borrow_mut() else { return };
        if !registry.retired.is_empty() {
            let mut running = BTreeSet::new();
            walk::frames(&registry, |body, _, _| _ = running.insert(body.start));
            registry.free_retired(&running);
        }
    }

    /// Whether a function has compiled or native code.
    pub fn is_installed(&self, function: FuncId) -> bool {
        self.definition(function).is_some_and(|it| it != Definition::Missing)
    }

    fn definition(&self, function: FuncId) -> Option<Definition> {
        Some(self.registry.borrow().functions.get(function.index())?.definition)
    }

    /// What `function_address` gives for a declared function. It leads to the function's present
    /// code for as long as the program lives.
    ///
    /// It is a C function, but traps and the runtime work only inside a [`call`](Self::call): hand
    /// it to compiled code, or to [native](Self::install_native) code that compiled code calls.
    pub fn address(&self, function: FuncId) -> Option<u64> {
        self.definition(function).map(|_| self.registry.borrow().stub_address(function) as u64)
    }

    /// The function that has this [`address`](Self::address).
    pub fn function_at(&self, address: u64) -> Option<FuncId> {
        self.registry.borrow().function_of_stub(address as usize)
    }

    /// Where a function's compiled code starts. Calling it saves a jump over its
    /// [`address`](Self::address), but it dangles once the code is replaced or removed.
    pub fn code_address(&self, function: FuncId) -> Option<u64> {
        let Definition::Compiled(start) = self.definition(function)? else { return None };
        Some(self.mapping.address(start) as u64)
    }

    /// Lets a collector read and update every reference but null in the compiled frames of every
    /// call in progress. Tagged and immortal ones may be among them, and several may be equal.
    /// Field addresses follow their objects.
    ///
    /// Frames can be found only if control left them for a [`Runtime`] or for an
    /// [installed](Self::install_native) C function. So a C helper that collects must not be
    /// reached by a `call_indirect` of its own address: use that of `function_address`.
    ///
    /// # Panics
    /// If a frame with references is in a `nocollect` call, if compiled code was left in a way that
    /// hides its frames, or if `visit` installs or removes code.
    pub fn visit_roots(&self, mut visit: impl FnMut(&mut u64)) {
        assert!(
            !self.entrance.get().hides_frames(&self.mapping.state().call.get()),
            "roots were asked for under a C function that is `nocollect`, or that was called by \
             its own address; give it to `install_native`, and call that function instead",
        );
        self.held.visit(&mut visit);
        let frames = walk::roots(&self.registry.borrow(), visit);
        self.frames_visited.set(self.frames_visited.get() + frames);
    }

    /// How many frames [`visit_roots`](Self::visit_roots) has walked so far, with or without roots.
    /// A collector that counts them as work stays linear under deep recursion.
    pub fn frames_visited(&self) -> u64 {
        self.frames_visited.get()
    }

    /// What is left of the allocation buffer.
    #[inline]
    pub fn allocation_buffer(&self) -> Range<u64> {
        let state = self.mapping.state();
        state.heap_top.get().wrapping_sub(HEADER_BYTES)
            ..state.heap_end.get().wrapping_sub(HEADER_BYTES)
    }

    /// Gives compiled code memory in which to make the objects that have a
    /// [header](crate::ObjectModel::header). It is aligned to 8, and need not be zeroed. An object
    /// that does not fit comes from [`Runtime::allocate`]; at first the buffer is empty.
    #[inline]
    pub fn set_allocation_buffer(&self, buffer: Range<u64>) {
        let state = self.mapping.state();
        state.heap_top.set(buffer.start.wrapping_add(HEADER_BYTES));
        state.heap_end.set(buffer.end.wrapping_add(HEADER_BYTES));
    }

    /// A handle with which any thread can make this program's next `poll` call the runtime.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.mapping.clone())
    }

    /// Allows each outermost call this many bytes of stack before it traps. It never gets more than
    /// its thread has, less a reserve. The default is 1 GiB, or 32 KiB on a coroutine's stack.
    pub fn set_stack_limit(&self, bytes: usize) {
        self.stack_budget.set(Some(bytes));
    }

    /// Names this program's code, present and future, in `/tmp/perf-PID.map`, where profilers look.
    ///
    /// The first use in a process empties the file. The child of a `fork` starts its own file when
    /// it next installs code or calls this.
    pub fn write_perf_map(&self) -> Result<(), Error> {
        Ok(self.registry.borrow_mut().open_perf_map()?)
    }

    /// The size of all the code that is installed, or waits to be freed.
    pub fn code_bytes(&self) -> usize {
        self.registry.borrow().bodies.values().map(|body| body.bytes).sum()
    }

    pub(crate) fn label(&self, function: FuncId) -> String {
        self.registry.borrow().label(function)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("code_bytes", &self.code_bytes()).finish_non_exhaustive()
    }
}

/// Interrupts a [`Program`] from any thread, for a collection or a time limit.
#[derive(Clone, Debug)]
pub struct Interrupter(Arc<Mapping>);

impl Interrupter {
    /// Makes the program's next `poll` call [`Runtime::poll`], once.
    pub fn interrupt(&self) {
        self.0.state().interrupted.store(true, Ordering::Release);
    }
}

//! A module, its code and its heap, ready to run.

use crate::Heap;
use crate::level::{Level, Shared};
use phinch_hir::{Datum, Environment, Exit, FuncId, Function, Module, Stop, TrapCode};
use phinch_jit::{CallError, Code, Error, Program};
use std::fmt;

/// Runs a module: compiled where it has code, and otherwise in the interpreter.
///
/// A failed guard's `resume` goes on in the interpreter, whose calls lead back to compiled code.
/// Both work on one [`Heap`].
pub struct Instance<'a> {
    program: Program,
    /// The bodies that the interpreter runs. It hands calls to any other function to its host.
    interpreted: Module,
    shared: Shared<'a>,
}

impl<'a> Instance<'a> {
    /// Installs `code`, which may cover all of the module's functions, some, or none.
    ///
    /// # Safety
    /// - The heap is new and was made for the module's types. The module passes the checker, and
    ///   `code` was compiled from it with the heap's [layout](Heap::layout).
    /// - The module keeps its promises, as it does if it runs in a [`Sandbox`](phinch_hir::Sandbox)
    ///   and no access traps: each load and store is in bounds, and a reference field holds only
    ///   references. The interpreter survives a `faulting` access only within 64 KiB of null
    ///   or of a known object.
    /// - Each object or `ptr` that goes into the instance, as an argument or as a closure's result,
    ///   came out of it since it last collected.
    pub unsafe fn new(module: &Module, heap: Heap, code: Vec<Code>) -> Result<Self, Error> {
        let program = Program::new()?;
        // SAFETY: the caller vouches for the code, and `Level` keeps the runtime's side.
        unsafe { program.install_trusted(module, code)? };

        let mut is_resumed = vec![false; module.function_ids().len()];
        module.functions().flat_map(resume_targets).for_each(|id| is_resumed[id.index()] = true);
        let mut interpreted = Module::from(Environment::clone(module));
        for func in module.functions() {
            if is_resumed[func.id().index()] || !program.is_installed(func.id()) {
                interpreted.define(func.clone());
            }
        }
        Ok(Self { program, interpreted, shared: Shared::new(heap) })
    }

    /// Supplies a runtime function.
    pub fn provide(
        &mut self,
        id: FuncId,
        function: impl FnMut(&[Datum]) -> Result<Vec<Datum>, Stop> + 'a,
    ) {
        self.shared.functions.insert(id, Box::new(function));
    }

    /// Supplies what a `deoptimize` exit does. `handler` gets the function that was left, the
    /// exit's number and the frame state, and returns that function's results.
    pub fn on_deoptimize(
        &mut self,
        handler: impl FnMut(FuncId, u32, &[Datum]) -> Result<Vec<Datum>, Stop> + 'a,
    ) {
        self.shared.handler = Some(Box::new(handler));
    }

    /// Lets a `try_call` catch traps. `handler` says what to throw in place of one: null or an
    /// immortal object. If it gives nothing, the trap ends the run.
    pub fn on_trap(&mut self, handler: impl FnMut(TrapCode) -> Option<u64> + 'a) {
        self.shared.trap_handler = Some(Box::new(handler));
    }

    /// Makes each call of the runtime function `trigger` first [invalidate](Program::invalidate) these
    /// functions, and install `code` for their later calls. The others go on being interpreted.
    ///
    /// # Safety
    /// As for [`new`](Self::new). Each of the functions that had code has some here too.
    pub unsafe fn invalidate_on(
        &mut self,
        trigger: FuncId,
        functions: Vec<FuncId>,
        code: Vec<Code>,
    ) {
        self.shared.triggers.insert(trigger, (functions, code));
    }

    /// Calls `function`. A trap names the innermost function, compiled or interpreted.
    pub fn run(&mut self, function: FuncId, arguments: &[Datum]) -> Result<Vec<Datum>, CallError> {
        self.shared.failure = None;
        if self.shared.heap.is_stressed() {
            self.program.interrupter().interrupt();
        }
        let mut roots = ();
        let mut level = Level::new(&self.program, &self.interpreted, &mut self.shared, &mut roots);
        self.program.call(&mut level, function, arguments).map_err(|mut error| {
            if let Some(innermost) = self.shared.failure.take() {
                (error.function, error.location, error.inst, error.position) = innermost;
            }
            error
        })
    }

    /// See [`Program::write_perf_map`].
    pub fn write_perf_map(&self) -> Result<(), Error> {
        self.program.write_perf_map()
    }

    /// The heap.
    pub fn heap(&self) -> &Heap {
        &self.shared.heap
    }

    /// How many times compiled code has left by a `resume` or a `deoptimize`.
    pub fn deoptimizations(&self) -> u64 {
        self.shared.deoptimizations
    }
}

fn resume_targets(func: &Function) -> impl Iterator<Item = FuncId> {
    let insts = func.blocks().iter().flat_map(|&block| func.body(block));
    insts.filter_map(|&inst| match func.frame_state(inst)?.exit {
        Exit::Resume(target) => Some(target),
        _ => None,
    })
}

impl fmt::Debug for Instance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").field("heap", &self.heap().stats()).finish_non_exhaustive()
    }
}

//! What compiled code asks of the embedder.

use super::Program;
use phinch_hir::{Class, Datum, Exit, FuncId, Kind, Stop, TrapCode};

/// The embedder's side of a running [`Program`]. `()` is the runtime that offers nothing.
///
/// A method may [collect](Program::visit_roots), [call](Program::call) compiled code again, and
/// [install](Program::install) or remove functions. The references that it is given are copies: it
/// roots those that it needs after a collection. An error ends the innermost [`Program::call`], and
/// so does a panic, which goes on from there. But a [`Stop::Throw`] goes to the innermost `try_call`
/// of that call, if it has one.
#[allow(unused_variables)]
pub trait Runtime {
    /// Runs a function that has no code in the program: a runtime function, or one that is not
    /// compiled yet. It must not collect unless the function's signature says that it can.
    fn call(
        &mut self,
        program: &Program,
        callee: FuncId,
        arguments: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        Err(Stop::Unsupported(program.store.registry().label(callee)))
    }

    /// Makes an object of null references followed by zero bytes, and returns the reference to it.
    fn allocate(
        &mut self,
        program: &Program,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        Err(Stop::Unsupported("a heap".into()))
    }

    /// Boxes `value` in an immortal kind that has no [`Tag`](crate::Tag). It must not collect.
    fn box_value(&mut self, program: &Program, kind: Kind, value: Datum) -> Result<u64, Stop> {
        Err(Stop::Unsupported("immortal boxes".into()))
    }

    /// Runs at the first `poll` after an [interruption](crate::Interrupter::interrupt).
    fn poll(&mut self, program: &Program) -> Result<(), Stop> {
        Ok(())
    }

    /// Runs at the first `poll` after another thread has begun to [stop](crate::SharedCode::stop)
    /// this one. It must [park](Program::park), and can first tell the collector of its own roots.
    fn pause(&mut self, program: &Program) {
        program.park(|| ());
    }

    /// What to throw in place of a trap that has happened under a `try_call`, if anything. The frames
    /// are still there, for a [backtrace](Program::backtrace). It may collect, but after a stack
    /// overflow it has only the reserve to run in.
    fn exception_for(&mut self, program: &Program, trap: TrapCode) -> Option<u64> {
        None
    }

    /// Finishes `function` after a guard failed, given the values of the guard's frame state, and
    /// returns the results of `function`. By default an [`Exit::Resume`] calls its function.
    fn deoptimize(
        &mut self,
        program: &Program,
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        match exit {
            Exit::Resume(callee) => Ok(program.call(self, callee, state)?),
            _ => Err(Stop::Unsupported("a handler for `deoptimize`".into())),
        }
    }
}

impl Runtime for () {}

//! Serves compiled code and the interpreter, which call each other to any depth.
//!
//! A collection has three sorts of roots: the compiled frames, which the program finds; the running
//! interpreter's values, which it hands over; and those of the interpreters that wait further up
//! the stack, which each call back into compiled code passes down as `waiting`.
//!
//! Every `unsafe` block here rests on what the caller of `Instance::new` promised.

use crate::header::word_at;
use crate::{Heap, RootSet};
use phinch_hir::{
    Class, Datum, Exit, FuncId, Host, Inst, Interpreter, Kind, Module, ObjectId, Repr, Roots,
    SourcePosition, Stop, TrapCode, Type,
};
use phinch_jit::{Code, Error, ObjectModel, Program, Runtime};
use std::collections::HashMap;

/// Linux maps nothing below this address.
const NULL_PAGES: u64 = 1 << 16;
/// The most bytes of stack slots that interpreted functions can have at one time.
const STACK_BYTES: usize = 64 << 20;

type Place = (FuncId, String, Option<Inst>, Option<SourcePosition>);
type Results = Result<Vec<Datum>, Stop>;
type RuntimeFunction<'a> = Box<dyn FnMut(&[Datum]) -> Results + 'a>;
type Handler<'a> = Box<dyn FnMut(FuncId, u32, &[Datum]) -> Results + 'a>;

/// What all levels work on.
pub(crate) struct Shared<'a> {
    pub(crate) heap: Heap,
    pub(crate) functions: HashMap<FuncId, RuntimeFunction<'a>>,
    pub(crate) handler: Option<Handler<'a>>,
    pub(crate) trap_handler: Option<Box<dyn FnMut(TrapCode) -> Option<u64> + 'a>>,
    /// By runtime function: what a call of it invalidates, and then installs.
    pub(crate) triggers: HashMap<FuncId, (Vec<FuncId>, Vec<Code>)>,
    invalidations: HashMap<FuncId, u64>,
    pub(crate) deoptimizations: u64,
    /// Where the run first stopped. Only the cause survives the way out through the levels.
    pub(crate) failure: Option<Place>,
    stack_slots: Vec<Vec<u128>>,
    stack_bytes: usize,
}

impl Shared<'_> {
    pub(crate) fn new(heap: Heap) -> Self {
        let (functions, handler, deoptimizations, failure, stack_slots, stack_bytes) =
            Default::default();
        let (trap_handler, triggers, invalidations) = Default::default();
        Self {
            heap,
            functions,
            handler,
            trap_handler,
            triggers,
            invalidations,
            deoptimizations,
            failure,
            stack_slots,
            stack_bytes,
        }
    }

    /// Nothing tells of an exception that compiled code has caught, so its place is not kept.
    fn stopped(&mut self, stop: Stop, place: Place) -> Stop {
        if !matches!(stop, Stop::Throw(_)) {
            self.failure.get_or_insert(place);
        }
        stop
    }

    fn exception_for(&mut self, trap: TrapCode) -> Option<u64> {
        self.trap_handler.as_mut()?(trap).inspect(|_| self.failure = None)
    }
}

/// The runtime of one call into compiled code, and the host of the interpreters that it starts.
pub(crate) struct Level<'l, 'a> {
    program: &'l Program,
    module: &'l Module,
    shared: &'l mut Shared<'a>,
    waiting: &'l mut dyn RootSet,
}

impl<'l, 'a> Level<'l, 'a> {
    pub(crate) fn new(
        program: &'l Program,
        module: &'l Module,
        shared: &'l mut Shared<'a>,
        waiting: &'l mut dyn RootSet,
    ) -> Self {
        Self { program, module, shared, waiting }
    }

    fn new_object(
        &mut self,
        roots: impl RootSet,
        (kind, class): (Kind, Option<Class>),
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        let roots = (roots, &mut *self.waiting);
        // SAFETY: these are all the roots, and the module keeps its references current.
        Ok(unsafe {
            self.shared.heap.allocate(self.program, roots, kind, class, references, bytes)?
        })
    }

    /// A safepoint that allocates nothing.
    fn safepoint(&mut self, roots: impl RootSet) -> Result<(), Stop> {
        if self.shared.heap.is_stressed() {
            // SAFETY: these are all the roots, and the module keeps its references current.
            unsafe { self.shared.heap.collect(self.program, (roots, &mut *self.waiting))? };
        }
        Ok(())
    }

    fn bytes_at(&self, address: u64) -> Result<*mut u8, Stop> {
        match address < NULL_PAGES || self.shared.heap.layout().known().covers(address) {
            true => Err(TrapCode::OutOfBounds.into()),
            false => Ok(word_at(address).cast()),
        }
    }

    fn interpret(&mut self, function: FuncId, arguments: &[Datum]) -> Results {
        Interpreter::new(self.module).run(self, function, arguments).map_err(|error| {
            let place = (error.function, error.location, error.inst, error.position);
            self.shared.stopped(error.stop, place)
        })
    }

    fn call_compiled(&mut self, callee: FuncId, arguments: &[Datum], roots: Roots<'_>) -> Results {
        let mut waiting = (roots, &mut *self.waiting);
        let mut inner = Level::new(self.program, self.module, self.shared, &mut waiting);
        self.program.call(&mut inner, callee, arguments).map_err(|error| {
            let place = (error.function, error.location, error.inst, error.position);
            self.shared.stopped(error.stop, place)
        })
    }

    fn call_runtime(
        &mut self,
        callee: FuncId,
        arguments: &[Datum],
        roots: impl RootSet,
    ) -> Results {
        let mut arguments = arguments.to_vec();
        if self.module.signature_of(callee).can_collect() {
            // A callee roots its own arguments.
            self.safepoint((roots, arguments.as_mut_slice()))?;
        }
        if let Some((functions, code)) = self.shared.triggers.get(&callee) {
            let failed = |error: Error| Stop::Invalid(error.to_string());
            for &function in functions {
                *self.shared.invalidations.entry(function).or_default() += 1;
                self.program.invalidate(function).map_err(failed)?;
            }
            // SAFETY: the caller of `Instance::invalidate_on` vouched for the code.
            unsafe { self.program.install_trusted(self.module, code.clone()) }.map_err(failed)?;
        }
        match self.shared.functions.get_mut(&callee) {
            Some(function) => function(&arguments),
            None => Err(Stop::Unsupported(format!("@{}", self.module.function_name(callee)))),
        }
    }

    fn hand_over(&mut self, function: FuncId, id: u32, state: &[Datum]) -> Results {
        match &mut self.shared.handler {
            Some(handler) => handler(function, id, state),
            None => Err(Stop::Unsupported("a handler for `deoptimize`".into())),
        }
    }
}

impl Runtime for Level<'_, '_> {
    fn call(&mut self, _: &Program, callee: FuncId, arguments: &[Datum]) -> Results {
        match self.module.function(callee) {
            Some(_) => self.interpret(callee, arguments),
            None => self.call_runtime(callee, arguments, ()),
        }
    }

    fn allocate(
        &mut self,
        _: &Program,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        self.new_object((), (kind, class), references, bytes)
    }

    fn box_value(&mut self, _: &Program, kind: Kind, value: Datum) -> Result<u64, Stop> {
        Ok(self.shared.heap.immortal_box(kind, value)?)
    }

    fn poll(&mut self, program: &Program) -> Result<(), Stop> {
        if self.shared.heap.is_stressed() {
            program.interrupter().interrupt();
        }
        self.safepoint(())
    }

    fn exception_for(&mut self, _: &Program, trap: TrapCode) -> Option<u64> {
        self.shared.exception_for(trap)
    }

    fn deoptimize(
        &mut self,
        _: &Program,
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Results {
        self.shared.deoptimizations += 1;
        match exit {
            Exit::Resume(callee) => Runtime::call(self, self.program, callee, state),
            Exit::Deoptimize(id) => self.hand_over(function, id, state),
            _ => Err(Stop::Unsupported(format!("the exit {exit:?}"))),
        }
    }
}

impl Host for Level<'_, '_> {
    fn load(&mut self, _: Option<u64>, address: u64, bytes: u8) -> Result<u64, Stop> {
        let mut word = [0; 8];
        // SAFETY: the module's accesses are in bounds, and none is wider than a word.
        unsafe { self.bytes_at(address)?.copy_to_nonoverlapping(word.as_mut_ptr(), bytes.into()) };
        Ok(u64::from_le_bytes(word))
    }

    fn store(&mut self, _: Option<u64>, address: u64, bytes: u8, value: Datum) -> Result<(), Stop> {
        let word = value.bits().to_le_bytes();
        // SAFETY: the module's accesses are in bounds, and none is wider than a word.
        unsafe { self.bytes_at(address)?.copy_from_nonoverlapping(word.as_ptr(), bytes.into()) };
        Ok(())
    }

    fn push_stack(&mut self, bytes: u32) -> Result<u64, Stop> {
        let units = (bytes as usize).div_ceil(size_of::<u128>()).max(1);
        let total = self.shared.stack_bytes + units * size_of::<u128>();
        if total > STACK_BYTES {
            return Err(TrapCode::StackOverflow.into());
        }
        self.shared.stack_bytes = total;
        Ok(self.shared.stack_slots.push_mut(vec![0; units]).as_mut_ptr().expose_provenance() as u64)
    }

    fn trace_stack(&mut self, address: u64, references: u32) -> Result<(), Stop> {
        self.shared.heap.stack_references.push((address, references));
        Ok(())
    }

    fn pop_stack(&mut self, address: u64) {
        self.shared.heap.stack_references.pop_if(|run| run.0 == address);
        let slot = self.shared.stack_slots.pop().unwrap_or_default();
        self.shared.stack_bytes -= size_of_val(slot.as_slice());
    }

    fn allocate(
        &mut self,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
        roots: Roots<'_>,
    ) -> Result<u64, Stop> {
        self.new_object(roots, (kind, class), references, bytes)
    }

    fn box_value(&mut self, kind: Kind, value: Datum, roots: Roots<'_>) -> Result<u64, Stop> {
        if !self.module.types().kind_type(kind).may_be_mortal() {
            return Ok(self.shared.heap.immortal_box(kind, value)?);
        }
        let roots = (roots, &mut *self.waiting);
        // SAFETY: these are all the roots, and the module keeps its references current.
        Ok(unsafe { self.shared.heap.mortal_box(self.program, roots, kind, value)? })
    }

    fn unbox(&mut self, repr: Repr, object: u64) -> Result<Datum, Stop> {
        // SAFETY: the checker saw that it is a box, and the interpreter's values are roots.
        Ok(unsafe { self.shared.heap.layout().unbox(repr, object) })
    }

    fn type_of(&mut self, object: u64) -> Result<Type, Stop> {
        // SAFETY: the interpreter's values are roots, so they are current.
        Ok(unsafe { self.shared.heap.layout().type_of(self.module.types(), object) })
    }

    fn object(&mut self, object: ObjectId) -> Result<u64, Stop> {
        let address = self.shared.heap.layout().object(object);
        address.ok_or_else(|| Stop::Unsupported("an object declared after the heap".into()))
    }

    fn call(&mut self, callee: FuncId, arguments: &[Datum], roots: Roots<'_>) -> Results {
        match self.program.is_installed(callee) {
            true => self.call_compiled(callee, arguments, roots),
            false => self.call_runtime(callee, arguments, roots),
        }
    }

    fn function_address(&mut self, function: FuncId) -> Result<u64, Stop> {
        Ok(self.program.address(function).ok_or(TrapCode::BadCall)?)
    }

    fn function_at(&mut self, address: u64) -> Option<FuncId> {
        self.program.function_at(address)
    }

    fn poll(&mut self, roots: Roots<'_>) -> Result<(), Stop> {
        self.safepoint(roots)
    }

    fn exception_for(&mut self, trap: TrapCode, _: Roots<'_>) -> Option<u64> {
        self.shared.exception_for(trap)
    }

    fn invalidations(&mut self, function: FuncId) -> u64 {
        self.shared.invalidations.get(&function).copied().unwrap_or(0)
    }

    fn deoptimize(&mut self, function: FuncId, id: u32, state: &[Datum], _: Roots<'_>) -> Results {
        self.hand_over(function, id, state)
    }
}

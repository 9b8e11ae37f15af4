//! The interpreter's frames and control flow.

use super::calls::Wait;
use super::exits::{Leaving, is_virtual};
use super::promises::{Promises, Scope};
use super::{Datum, Host, Interpreter, Roots, RunError, Stop};
use crate::entity::{Block, FuncId, Inst, Value};
use crate::ir::{Exit, Function, Module, Op, TrapCode};
use crate::text::{block_label, function_label, value_label};
use crate::types::{Repr, Type};

/// What a frame costs against the stack limit, besides its values.
const FRAME_COST: usize = 4;

pub(super) struct Frame<'m> {
    pub(super) func: &'m Function,
    block: Block,
    /// What is left of the block.
    rest: &'m [Inst],
    /// The instruction that is running; in a caller, the call.
    pub(super) inst: Option<Inst>,
    /// What it waits for, during a call or a poll.
    pub(super) wait: Option<Wait>,
    /// Where the frame's values start in `Machine::slots`.
    base: usize,
    pub(super) leaving: Leaving,
    pub(super) scope: Scope,
    pub(super) stack_slots: Vec<(Inst, u64)>,
}

pub(super) struct Machine<'a, 'm, H: ?Sized> {
    pub(super) module: &'m Module,
    pub(super) host: &'a mut H,
    limits: &'a mut Interpreter<'m>,
    pub(super) frames: Vec<Frame<'m>>,
    pub(super) slots: Vec<Option<Datum>>,
    /// The operands of the running instruction, and then its results.
    pub(super) data: Vec<Datum>,
    pub(super) promises: Promises,
}

/// What has come of a call or an exit.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(super) enum Progress {
    /// The results are in `data`.
    Finished,
    /// A function has been entered, and will return them.
    Entered,
}

pub(super) fn invalid<T>(what: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Invalid(what.into()))
}

impl<'a, 'm, H: Host + ?Sized> Machine<'a, 'm, H> {
    pub(super) fn new(limits: &'a mut Interpreter<'m>, host: &'a mut H) -> Self {
        let (frames, slots, data, promises) = Default::default();
        Self { module: limits.module, host, limits, frames, slots, data, promises }
    }

    pub(super) fn run(
        mut self,
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Box<RunError>> {
        self.data.extend_from_slice(state);
        let mut outcome = self.take_exit(function, exit).map(drop);
        loop {
            outcome = match outcome {
                Ok(()) if self.frames.is_empty() => return Ok(self.data),
                Ok(()) => self.step(),
                Err(stop) => {
                    let handler = self.handler();
                    let error = self.locate(function, self.judge(stop, handler));
                    if !handler.is_some_and(|frame| self.catch(frame, &error.stop)) {
                        self.leave_until(0);
                        return Err(Box::new(error));
                    }
                    self.assign_results()
                }
            };
        }
    }

    fn locate(&self, outermost: FuncId, stop: Stop) -> RunError {
        let (function, location) = (outermost, function_label(self.module, outermost));
        let error = RunError {
            stop,
            function,
            location,
            block: None,
            inst: None,
            position: None,
            span: None,
        };
        let Some(frame) = self.frames.last() else { return error };
        let (func, running) = (frame.func, frame.leaving.running_frame().or(frame.inst));
        let origin = running.map_or(func.id().into(), |inst| func.origin(inst));
        let is_inlined = origin.function != func.id();
        let mut location = function_label(self.module, origin.function);
        if is_inlined {
            location += &format!(", inlined in {}", function_label(self.module, func.id()));
        }
        let written = || self.module.function(origin.function)?.inst_span(origin.inst?);
        RunError {
            function: origin.function,
            location: format!("{location}, block `{}`", block_label(func, frame.block)),
            block: (!is_inlined).then_some(frame.block),
            inst: origin.inst,
            position: running.and_then(|inst| func.position(inst)),
            span: running.and_then(|inst| func.inst_span(inst)).or_else(written),
            ..error
        }
    }

    pub(super) fn spend_fuel(&mut self) -> Result<(), Stop> {
        self.limits.fuel = self.limits.fuel.checked_sub(1).ok_or(Stop::OutOfFuel)?;
        Ok(())
    }

    fn step(&mut self) -> Result<(), Stop> {
        self.spend_fuel()?;
        let Some(frame) = self.frames.last_mut() else { return Ok(()) };
        let Some((&inst, rest)) = frame.rest.split_first() else {
            return invalid("the block has no terminator");
        };
        (frame.inst, frame.rest) = (Some(inst), rest);
        let (func, base) = (frame.func, frame.base);
        self.data.clear();
        for &operand in func.operands(inst) {
            self.data.push(self.read(func, base, operand)?);
        }
        let progress = match (func.op(inst), self.data.as_slice()) {
            (Op::Jump(target), []) => return self.go_to(target),
            (Op::Branch([yes, no]), &[Datum::Bool(holds)]) => {
                return self.go_to(if holds { yes } else { no });
            }
            (Op::Switch(targets), &[index]) if index.repr().is_integer() => {
                let targets = func.block_list(targets);
                let case = usize::try_from(index.bits()).ok().and_then(|case| targets.get(case));
                return match case.or(targets.last()) {
                    Some(&target) => self.go_to(target),
                    None => invalid("the switch has no default"),
                };
            }
            (Op::Return, _) => {
                self.conform(self.module.signature_of(func.id()).results(), "results")?;
                self.leave();
                Progress::Finished
            }
            (Op::Exit(exit), _) => self.exit(inst, exit)?,
            (Op::Finish(_), &[_]) => self.finish()?,
            (op, _) if let Some(callee) = op.callee() => self.any_call(op, callee)?,
            (Op::Poll, _) => self.poll()?,
            (Op::Throw, &[Datum::Object(exception)]) => return Err(Stop::Throw(exception)),
            (Op::Guard(guard), _) => {
                let guard = func.guard(guard);
                if self.test(func, inst, guard.condition)? {
                    Progress::Finished
                } else {
                    self.data.drain(..guard.condition.tested_count());
                    self.exit(inst, guard.exit)?
                }
            }
            (op, _) if op.is_virtual() => self.describe(inst),
            _ => self.evaluate(func, inst).map(|()| Progress::Finished)?,
        };
        if progress == Progress::Finished { self.assign_results() } else { Ok(()) }
    }

    fn read(&self, func: &Function, base: usize, value: Value) -> Result<Datum, Stop> {
        if let Some(&Some(datum)) = self.slots.get(base + value.index()) {
            return Ok(datum);
        }
        match (func.ty(value).repr(), func.constant(value)) {
            (Some(repr), Some(bits)) if func.is_literal(value) => Ok(Datum::from_bits(repr, bits)),
            (Some(Repr::Object), _) => Ok(Datum::NULL),
            _ => invalid(format!("`{}` is read before it is assigned", value_label(func, value))),
        }
    }

    /// Gives `data` to the results of the running instruction, if there is one.
    fn assign_results(&mut self) -> Result<(), Stop> {
        while let Some(frame) = self.frames.last_mut() {
            let progress = match frame.wait.take() {
                Some(wait) => self.end_wait(wait)?,
                None if frame.leaving.has_begun() => self.go_on_leaving()?,
                None => break,
            };
            if progress == Progress::Entered {
                return Ok(());
            }
        }
        match self.frames.last() {
            Some(&Frame { func, inst: Some(inst), base, .. }) => {
                self.assign(func, base, func.results(inst).iter().copied())
            }
            _ => Ok(()),
        }
    }

    fn assign(
        &mut self,
        func: &Function,
        base: usize,
        values: impl Iterator<Item = Value>,
    ) -> Result<(), Stop> {
        let mut data = self.data.iter();
        for value in values {
            let (Some(slot), Some(&datum)) =
                (self.slots.get_mut(base + value.index()), data.next())
            else {
                return invalid(format!(
                    "there is nothing to assign to `{}`",
                    value_label(func, value)
                ));
            };
            *slot = Some(datum);
            if !is_virtual(datum) {
                self.host.observe(func, value, datum);
            }
        }
        Ok(())
    }

    fn go_to(&mut self, target: Block) -> Result<(), Stop> {
        let top = self.frames.len() - 1;
        let Frame { func, block: source, base, .. } = self.frames[top];
        if !func.has_block(target) {
            return invalid(format!("`{}` is not in the function", block_label(func, target)));
        }
        self.data.clear();
        for &phi in func.phis(target) {
            let Some((_, input)) = func.phi_inputs(phi).find(|input| input.0 == source) else {
                return invalid(format!(
                    "a phi of `{}` omits this block",
                    block_label(func, target)
                ));
            };
            self.data.push(self.read(func, base, input)?);
        }
        let results = func.phis(target).iter().flat_map(|&phi| func.results(phi));
        self.assign(func, base, results.copied())?;
        let frame = &mut self.frames[top];
        (frame.block, frame.rest, frame.inst) = (target, func.body(target), None);
        Ok(())
    }

    /// Calls `callee` with `data` as its arguments.
    pub(super) fn call(&mut self, callee: FuncId) -> Result<Progress, Stop> {
        let signature = self.module.signature_of(callee);
        let further = self
            .data
            .split_off(signature.fixed_params().unwrap_or(usize::MAX).min(self.data.len()));
        self.conform(signature.named_params(), "arguments")?;
        self.data.extend(further);
        let Some(func) = self.module.function(callee) else {
            self.promises.note_host();
            self.data = self.host.call(callee, &self.data, Roots { slots: &mut self.slots })?;
            self.conform(signature.results(), "results")?;
            return Ok(Progress::Finished);
        };
        let base = self.slots.len();
        if base + FRAME_COST * self.frames.len() > self.limits.stack_limit {
            return Err(TrapCode::StackOverflow.into());
        }
        self.slots.resize(base + func.value_count(), None);
        let (block, rest) = (func.entry(), func.body(func.entry()));
        let ((stack_slots, leaving), scope) = (Default::default(), self.scope_of(signature));
        self.frames.push(Frame {
            func,
            block,
            rest,
            inst: None,
            wait: None,
            base,
            leaving,
            scope,
            stack_slots,
        });
        self.assign(func, base, func.params().iter().copied()).map(|()| Progress::Entered)
    }

    pub(super) fn leave(&mut self) {
        if let Some(frame) = self.frames.pop() {
            self.slots.truncate(frame.base);
            for slot in frame.stack_slots.iter().rev() {
                self.promises.forget_addresses();
                self.host.pop_stack(slot.1);
            }
        }
    }

    /// Leaves functions until so many are left.
    pub(super) fn leave_until(&mut self, depth: usize) {
        while self.frames.len() > depth {
            self.leave();
        }
    }

    /// Finishes `function`, with `data` as the frame state.
    pub(super) fn take_exit(&mut self, function: FuncId, exit: Exit) -> Result<Progress, Stop> {
        match exit {
            Exit::Trap(code) => Err(code.into()),
            Exit::Resume(callee) => self.call(callee),
            Exit::Deoptimize(id) => {
                self.promises.note_host();
                let roots = Roots { slots: &mut self.slots };
                self.data = self.host.deoptimize(function, id, &self.data, roots)?;
                self.conform(self.module.signature_of(function).results(), "results")?;
                Ok(Progress::Finished)
            }
        }
    }

    /// Requires `data` to fit `types`, but for the kinds and classes of its objects.
    fn conform(&self, types: &[Type], what: &str) -> Result<(), Stop> {
        let fits = |(datum, ty): (&Datum, &Type)| match datum {
            Datum::Object(0) => ty.may_be_null(),
            Datum::Object(_) | Datum::Field { .. } => ty.has(datum.repr()),
            _ => self.module.types().is_subtype(Type::constant(datum.repr(), datum.bits()), *ty),
        };
        if self.data.len() == types.len() && self.data.iter().zip(types).all(fits) {
            return Ok(());
        }
        let types: Vec<_> =
            types.iter().map(|&ty| self.module.types().display(ty).to_string()).collect();
        invalid(format!("the {what} {:?} do not fit ({})", self.data, types.join(", ")))
    }
}

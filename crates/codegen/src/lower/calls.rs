//! Calls, parameters and returns, under any convention.
//!
//! What travels on the stack is stored and loaded by instructions of its own. A callee may overwrite
//! its arguments, so the allocator must never take one of those words for a home.

use super::{At, Effect, Lowering, Select, Step};
use crate::convention::{CallLayout, Pair, Variadic};
use crate::instruction::{Area, Callee, Catch, Op, PlannedLanding, Size};
use crate::tables::Place;
use phinch_hir::{self as hir, Access, FuncId, Inst, Repr, Signature, Value};
use phinch_lir as lir;

/// A parameter or a result that needs an instruction after the one that delivers it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Arrival {
    /// C leaves the bits above a narrow value undefined, and may return a float as an integer.
    Raw {
        value: Value,
        raw: lir::Value,
        mending: Step,
    },
    OnStack {
        value: Value,
        offset: u32,
    },
}

impl<'a, P: Select> Lowering<'a, P> {
    pub(super) fn entry(&mut self) {
        let layout = self.own_layout();
        self.selection.popped = layout.popped_bytes();
        if let Some((pointer, register)) = self.result_pointer.zip(layout.result_pointer()) {
            self.write_in(pointer, Self::fixed(register));
        }
        self.expect(self.func.params(), layout.arguments());
        self.push(Op::Entry);
        self.receive(Area::Incoming);
    }

    pub(super) fn call(&mut self, callee: hir::Callee, inst: Inst, catch: Option<Catch>) {
        let signature = callee.signature(self.input.env);
        let layout = self.input.setting.layout(signature);
        if catch.is_some() {
            self.needs_runtime("catches exceptions");
        }
        let (target, caught) = self.prepare_call(callee, inst, layout);
        for (&value, register) in caught.iter().zip(P::REGISTERS.caught) {
            if self.is_wanted(value) {
                let value = self.result(value);
                self.write_in(value, Self::fixed(register));
            }
        }
        let is_safepoint = signature.can_collect() || catch.is_some();
        let has_frame =
            self.func.operands(inst).len() > callee.first_argument() + signature.params().len();
        let op = match target {
            _ if has_frame || catch.is_some() || layout.popped_bytes() > 0 => {
                Op::CallAndLand(target, self.plan_landing(inst, signature, catch))
            }
            Callee::Direct(function) => Op::Call(function),
            Callee::Indirect(address) => Op::CallIndirect(address),
        };
        let call = self.push(op);
        (call.effect, call.is_safepoint) = (Effect::Calls, is_safepoint);
        self.receive(Area::Outgoing);
    }

    /// Passes the arguments and expects the results. Returns what to call, and the instruction's
    /// further results.
    #[inline]
    pub(super) fn prepare_call(
        &mut self,
        callee: hir::Callee,
        inst: Inst,
        layout: CallLayout<'_>,
    ) -> (Callee, &'a [Value]) {
        let (signature, operands) = (callee.signature(self.input.env), self.func.operands(inst));
        let arguments = &operands[callee.first_argument()..];
        self.selection.has_calls = true;
        self.selection.outgoing_bytes = self.selection.outgoing_bytes.max(layout.stack_bytes());
        let (returned, further) = self.func.results(inst).split_at(signature.results().len());
        self.send_on_stack(At::Frame(Area::Outgoing), 0, arguments, layout.arguments());
        if let Some(register) = layout.result_pointer() {
            let (pointer, offset) = (self.temporary(Repr::Ptr), layout.argument_bytes() as i32);
            let to = self.write(pointer);
            self.push(Op::FrameAddress { to, area: Area::Outgoing, offset });
            self.buffers.extra_arguments.push((pointer, register));
        }
        if signature.fixed_params().is_some() {
            self.add_variadic_arguments(arguments, layout);
        }

        let target = match callee {
            hir::Callee::Direct(function) => Callee::Direct(function),
            hir::Callee::Indirect(_) => Callee::Indirect(self.anywhere(operands[0])),
        };
        self.send_in_registers(target, arguments, layout);
        self.expect(returned, layout.results());
        (target, further)
    }

    /// The callee's arguments go where this function's were, which the entry has read by now. Both
    /// lists end at the same address.
    pub(super) fn tail_call(&mut self, callee: hir::Callee, operands: &[Value]) {
        let layout = self.input.setting.layout(callee.signature(self.input.env));
        let arguments = &operands[callee.first_argument()..];
        let growth = layout.popped_bytes() as i32 - self.own_layout().popped_bytes() as i32;
        self.selection.growth = self.selection.growth.max(growth.max(0) as u32);
        self.send_on_stack(At::Frame(Area::Incoming), growth, arguments, layout.arguments());
        if let Some(register) = layout.result_pointer() {
            let pointer = self.own_result_pointer();
            self.buffers.extra_arguments.push((pointer, register));
        }
        let target = match callee {
            hir::Callee::Direct(function) => Callee::Direct(function),
            hir::Callee::Indirect(_) => {
                let address = self.value(operands[0]);
                let fixed = Self::fixed(P::REGISTERS.tail_callee);
                Callee::Indirect(self.read_in(address, fixed).into())
            }
        };
        self.send_in_registers(target, arguments, layout);
        self.push(Op::TailCall(target, layout.popped_bytes())).effect = Effect::Returns;
    }

    /// Adds the operands of a call, after its address.
    #[inline]
    fn send_in_registers(&mut self, callee: Callee, arguments: &[Value], layout: CallLayout<'_>) {
        match callee {
            Callee::Direct(function) => self.buffers.callees.push(function),
            Callee::Indirect(_) => self.selection.needs.trust = true,
        }
        while let Some((value, register)) = self.buffers.extra_arguments.pop() {
            self.read_in(value, Self::fixed(register));
        }
        for (&value, (_, place)) in arguments.iter().zip(layout.arguments()) {
            if let Place::Register(register) = place {
                let value = self.value(value);
                self.read_in(value, Self::fixed(register));
            }
        }
    }

    fn add_variadic_arguments(&mut self, arguments: &[Value], layout: CallLayout<'_>) {
        let convention = self.input.setting.convention;
        let floats = arguments.iter().zip(layout.arguments()).filter_map(|(&value, it)| match it {
            (repr, Place::Register(register)) if repr.is_float() => Some((value, repr, register)),
            _ => None,
        });
        match convention.variadic {
            Variadic::CountsFloats(register) => {
                let count = self.literal(Repr::I32, floats.count() as u64);
                self.buffers.extra_arguments.push((count, register));
            }
            Variadic::CopiesFloats => floats.for_each(|(value, repr, register)| {
                let value = self.value(value);
                let bits = self.step(Step::FloatToBits, Size::of(repr), value);
                let position = usize::from(register - P::REGISTERS.first_float);
                self.buffers.extra_arguments.push((bits, convention.arguments[0][position]));
            }),
            Variadic::Nothing | Variadic::OnStack => {}
        }
    }

    /// Whether the call's results need no instruction after it, so that it can end a block.
    pub(super) fn arrives_ready(&self, call: Inst, callee: hir::Callee) -> bool {
        let layout = self.input.setting.layout(callee.signature(self.input.env));
        self.func.results(call).iter().zip(layout.results()).all(|(&value, (repr, place))| {
            !self.is_wanted(value)
                || matches!(place, Place::Register(it) if self.mending(value, repr, it).is_none())
        })
    }

    /// Adds the frame state, after all other operands. Returns the landing's index.
    fn plan_landing(&mut self, call: Inst, signature: &Signature, catch: Option<Catch>) -> u32 {
        let layout = self.input.setting.layout(signature);
        let may_invalidate =
            catch.is_some() || signature.can_collect() && !signature.is_read_only();
        let caught = [Repr::Bool, Repr::Object].into_iter().zip(P::REGISTERS.caught);
        let caught = caught.filter(|_| catch.is_some()).map(|it| (it.0, Place::Register(it.1)));
        let invalidated =
            may_invalidate.then(|| self.leave_after(call, layout.results().chain(caught)));
        let (area, invalidated) = (layout.area(), invalidated.flatten());
        self.selection.landings.push(PlannedLanding { area, catch, invalidated });
        self.selection.landings.len() as u32 - 1
    }

    fn own_result_pointer(&mut self) -> lir::Value {
        let pointer = self.result_pointer.unwrap_or_else(|| self.temporary(Repr::Ptr));
        *self.result_pointer.insert(pointer)
    }

    pub(super) fn return_values(&mut self, results: &[Value]) {
        let layout = self.own_layout();
        let convention = self.input.setting.convention;
        if layout.result_pointer().is_some() {
            let (pointer, start) = (self.own_result_pointer(), layout.argument_bytes() as i32);
            self.send_on_stack(At::Lowered(pointer), start, results, layout.results());
            if convention.pair == Pair::InMemory {
                self.read_in(pointer, Self::fixed(convention.results[0][0]));
            }
        } else {
            self.send_on_stack(At::Frame(Area::Incoming), 0, results, layout.results());
        }
        let mut sent = [None; MOST_RESULT_REGISTERS];
        let mut free = sent.iter_mut();
        for (&value, (repr, place)) in results.iter().zip(layout.results()) {
            if let Place::Register(register) = place {
                let mut value = self.value(value);
                if Self::changes_class(repr, register) {
                    value = self.step(Step::FloatToBits, Size::of(repr), value);
                }
                *free.next().expect("no convention has more") = Some((value, register));
            }
        }
        for (value, register) in sent.into_iter().map_while(|it| it) {
            self.read_in(value, Self::fixed(register));
        }
        self.push(Op::Return).effect = Effect::Returns;
    }

    pub(super) fn function_address(&mut self, function: FuncId, result: Value) {
        self.buffers.callees.push(function);
        let to = self.define(result);
        self.push(Op::FunctionAddress { to, function });
    }

    fn changes_class(repr: Repr, register: u8) -> bool {
        repr.is_float() && register < P::REGISTERS.first_float
    }

    /// `at` is where the place `start` is.
    fn send_on_stack(&mut self, at: At, start: i32, values: &[Value], places: impl Places) {
        for (&value, (_, place)) in values.iter().zip(places) {
            if let Place::Stack(offset) = place {
                P::store(self, at, Access::at(offset as i32 - start), value);
            }
        }
    }

    /// Adds a result for each wanted value that arrives in a register.
    fn expect(&mut self, values: &[Value], places: impl Places) {
        for (&value, (repr, place)) in values.iter().zip(places) {
            match place {
                _ if !self.is_wanted(value) => {}
                Place::Register(register) => {
                    let mending = self.mending(value, repr, register);
                    let raw = if mending.is_some() {
                        self.temporary(Repr::I64)
                    } else {
                        self.result(value)
                    };
                    self.write_in(raw, Self::fixed(register));
                    let arrival = mending.map(|mending| Arrival::Raw { value, raw, mending });
                    self.buffers.arrivals.extend(arrival);
                }
                Place::Stack(offset) => {
                    self.buffers.arrivals.push(Arrival::OnStack { value, offset })
                }
                Place::Constant(_) => unreachable!("no value travels as a constant"),
            }
        }
    }

    #[inline]
    fn mending(&self, value: Value, repr: Repr, register: u8) -> Option<Step> {
        let extend = |from| Step::Extend { from, signed: false };
        match repr {
            Repr::Bool => Some(extend(Size::S8)),
            Repr::I32 if self.survey.is_read_wide(value) => Some(extend(Size::S32)),
            _ => Self::changes_class(repr, register).then_some(Step::BitsToFloat),
        }
    }

    pub(super) fn receive(&mut self, area: Area) {
        for index in 0..self.buffers.arrivals.len() {
            match self.buffers.arrivals[index] {
                Arrival::Raw { value, raw, mending } => {
                    let (size, result) = (Size::of(self.func.repr(value)), self.result(value));
                    P::step(self, mending, size, raw, result);
                }
                Arrival::OnStack { value, offset } => {
                    P::load(self, At::Frame(area), Access::at(offset as i32), value);
                }
            }
        }
        self.buffers.arrivals.clear();
    }

    pub(super) fn own_layout(&self) -> CallLayout<'a> {
        self.input.setting.layout(self.input.env.signature_of(self.func.id()))
    }
}

/// Eight of each class.
const MOST_RESULT_REGISTERS: usize = 16;

pub(super) trait Places: Iterator<Item = (Repr, Place)> {}

impl<T: Iterator<Item = (Repr, Place)>> Places for T {}

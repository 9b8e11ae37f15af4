//! Calls, parameters and returns, under any convention.
//!
//! What travels on the stack is stored and loaded by instructions of its own. A callee may overwrite
//! its arguments, so the allocator must never take one of those words for a home.

use super::{At, Effect, Lowering, Select, Step};
use crate::convention::CallLayout;
use crate::instruction::{Area, Op, Size};
use crate::tables::Place;
use phinch_hir::{Access, FuncId, Inst, Repr, Signature, Value};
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
        if let Some((pointer, register)) = self.result_pointer.zip(layout.result_pointer()) {
            self.write_in(pointer, Self::fixed(register));
        }
        self.expect(self.func.params(), layout.arguments());
        self.push(Op::Entry);
        self.receive(Area::Incoming);
    }

    pub(super) fn call(&mut self, callee: Option<FuncId>, signature: &Signature, inst: Inst) {
        let layout = self.input.setting.convention.layout(signature);
        let (target, arguments) = self.func.operands(inst).split_at(callee.is_none().into());
        self.selection.has_calls = true;
        self.selection.needs.trust |= callee.is_none();
        self.selection.outgoing_bytes = self.selection.outgoing_bytes.max(layout.stack_bytes());
        self.buffers.callees.extend(callee);

        self.send_on_stack(At::Frame(Area::Outgoing), 0, arguments, layout.arguments());
        let result_pointer = layout.result_pointer().map(|register| {
            let (pointer, offset) = (self.temporary(Repr::Ptr), layout.argument_bytes() as i32);
            let to = self.write(pointer);
            self.push(Op::FrameAddress { to, area: Area::Outgoing, offset });
            (pointer, register)
        });
        let op = callee.map_or_else(|| Op::CallIndirect(self.anywhere(target[0])), Op::Call);
        if let Some((pointer, register)) = result_pointer {
            self.read_in(pointer, Self::fixed(register));
        }
        for (&value, (_, place)) in arguments.iter().zip(layout.arguments()) {
            if let Place::Register(register) = place {
                let value = self.value(value);
                self.read_in(value, Self::fixed(register));
            }
        }
        self.expect(self.func.results(inst), layout.results());
        let call = self.push(op);
        (call.effect, call.is_safepoint) = (Effect::Calls, signature.can_collect());
        self.receive(Area::Outgoing);
    }

    pub(super) fn return_values(&mut self, results: &[Value]) {
        let layout = self.own_layout();
        if layout.result_pointer().is_some() {
            let pointer = self.result_pointer.unwrap_or_else(|| self.temporary(Repr::Ptr));
            self.result_pointer = Some(pointer);
            let start = layout.argument_bytes();
            self.send_on_stack(At::Lowered(pointer), start, results, layout.results());
            self.read_in(pointer, Self::fixed(self.input.setting.convention.results[0][0]));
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
        for (value, register) in sent.into_iter().flatten() {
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
    fn send_on_stack(&mut self, at: At, start: u32, values: &[Value], places: impl Places) {
        for (&value, (_, place)) in values.iter().zip(places) {
            if let Place::Stack(offset) = place {
                P::store(self, at, Access::at((offset - start) as i32), value);
            }
        }
    }

    /// Adds a result for each wanted value that arrives in a register.
    fn expect(&mut self, values: &[Value], places: impl Places) {
        for (&value, (repr, place)) in values.iter().zip(places) {
            match place {
                _ if !self.is_wanted(value) => {}
                Place::Register(register) => {
                    let extend = |from| Step::Extend { from, signed: false };
                    let mending = match repr {
                        Repr::Bool => Some(extend(Size::S8)),
                        Repr::I32 if self.survey.is_read_wide(value) => Some(extend(Size::S32)),
                        _ => Self::changes_class(repr, register).then_some(Step::BitsToFloat),
                    };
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

    fn receive(&mut self, area: Area) {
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

    fn own_layout(&self) -> CallLayout<'a> {
        self.input.setting.convention.layout(self.input.env.signature_of(self.func.id()))
    }
}

/// Two of each class.
const MOST_RESULT_REGISTERS: usize = 4;

trait Places: Iterator<Item = (Repr, Place)> {}

impl<T: Iterator<Item = (Repr, Place)>> Places for T {}

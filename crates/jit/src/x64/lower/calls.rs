//! Calls, parameters and returns.
//!
//! What travels on the stack is stored and loaded by instructions of its own. A callee may overwrite
//! its arguments, so the allocator must never take one of those words for a home.

use super::memory::load;
use super::values::fixed;
use super::{Clobbers, Lowering};
use crate::tables::Place;
use crate::x64::abi::{self, CallLayout, RSP};
use crate::x64::instruction::{Address, Base, Op, Size, Source};
use phinch_hir::{Access, FuncId, Inst, Repr, Signature, Value};
use phinch_lir::{self as lir, Constraint, Operand};

/// A parameter or a result that needs an instruction after the one that delivers it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Arrival {
    /// C leaves the bits above a narrow value undefined.
    Narrow {
        value: Value,
        raw: lir::Value,
        size: Size,
    },
    OnStack {
        value: Value,
        word: u32,
    },
}

impl Lowering<'_> {
    pub(super) fn entry(&mut self) {
        self.expect(self.func.params(), self.own_layout().arguments());
        self.push(Op::Entry);
        self.receive(Base::Incoming);
    }

    pub(super) fn call(&mut self, callee: Option<FuncId>, signature: &Signature, inst: Inst) {
        let layout = CallLayout(signature);
        let (target, arguments) = self.func.operands(inst).split_at(callee.is_none().into());
        self.selection.has_calls = true;
        self.selection.needs.trust |= callee.is_none();
        self.selection.outgoing_words = self.selection.outgoing_words.max(layout.stack_words());
        self.buffers.callees.extend(callee);

        self.send_on_stack(Base::Outgoing, arguments, layout.arguments());
        if let &[target] = target {
            self.anywhere(target);
        }
        self.send_in_registers(arguments, layout.arguments());
        self.expect(self.func.results(inst), layout.results());
        let call = self.push(callee.map_or(Op::CallIndirect, Op::Call));
        (call.clobbers, call.is_safepoint) = (Clobbers::CallerSaved, signature.can_collect());
        self.receive(Base::Outgoing);
    }

    pub(super) fn return_values(&mut self, results: &[Value]) {
        let layout = self.own_layout();
        self.send_on_stack(Base::Incoming, results, layout.results());
        self.send_in_registers(results, layout.results());
        if results.is_empty() {
            // The allocator takes a way out with no operands for a trap, and so for cold.
            self.operand(Operand::reserved(abi::register(RSP)));
        }
        self.push(Op::Return);
    }

    pub(super) fn function_address(&mut self, callee: FuncId, result: Value) {
        self.buffers.callees.push(callee);
        self.define(Op::FunctionAddress(callee), result);
    }

    fn send_on_stack(&mut self, area: Base, values: &[Value], places: impl Places) {
        for (&value, (repr, place)) in values.iter().zip(places) {
            if let Place::Stack(word) = place {
                self.store_at(word_of(area, word), Size::of(repr), value);
            }
        }
    }

    fn send_in_registers(&mut self, values: &[Value], places: impl Places) {
        for (&value, (_, place)) in values.iter().zip(places) {
            if let Place::Register(register) = place {
                self.read(value, fixed(register));
            }
        }
    }

    /// Adds a result for each wanted value that arrives in a register.
    fn expect(&mut self, values: &[Value], places: impl Places) {
        for (&value, (repr, place)) in values.iter().zip(places) {
            let narrow = match repr {
                Repr::Bool => Some(Size::S8),
                Repr::I32 if self.survey.is_read_wide(value) => Some(Size::S32),
                _ => None,
            };
            match place {
                _ if !self.is_wanted(value) => {}
                Place::Register(register) => {
                    let raw =
                        if narrow.is_some() { self.temporary(repr) } else { self.result(value) };
                    self.operand(Operand::write(raw, fixed(register)));
                    let arrival = narrow.map(|size| Arrival::Narrow { value, raw, size });
                    self.buffers.arrivals.extend(arrival);
                }
                Place::Stack(word) => self.buffers.arrivals.push(Arrival::OnStack { value, word }),
                Place::Constant(_) => unreachable!("no value travels as a constant"),
            }
        }
    }

    fn receive(&mut self, area: Base) {
        for index in 0..self.buffers.arrivals.len() {
            match self.buffers.arrivals[index] {
                Arrival::Narrow { value, raw, size } => {
                    self.operand(Operand::read(raw, Constraint::Any));
                    let (to, source) = (Size::S32, Source::Operand);
                    self.define(Op::Extend { from: size, to, signed: false, source }, value);
                }
                Arrival::OnStack { value, word } => {
                    let op = load(self.func.repr(value), word_of(area, word), Access::at(0));
                    self.define(op, value);
                }
            }
        }
        self.buffers.arrivals.clear();
    }
}

impl<'a> Lowering<'a> {
    fn own_layout(&self) -> CallLayout<'a> {
        CallLayout(self.input.env.signature_of(self.func.id()))
    }
}

trait Places: Iterator<Item = (Repr, Place)> {}

impl<T: Iterator<Item = (Repr, Place)>> Places for T {}

fn word_of(area: Base, word: u32) -> Address {
    Address::new(area, word as i32 * 8)
}

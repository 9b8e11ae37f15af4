//! Edges, block parameters and guards.

use super::Lowering;
use crate::x64::abi::INTEGER;
use crate::x64::instruction::{Op, Size, Source};
use phinch_hir::{self as hir, Block, CheckedOp, Condition, Exit, Inst, Repr, Value};
use phinch_lir::{self as lir, Constraint, Kind, Operand};

impl Lowering<'_> {
    /// Lowers a jump, a branch or a switch.
    pub(super) fn go_to(&mut self, block: Block, inst: Inst) {
        let first_edge = self.buffers.edges.len();
        let is_switch = matches!(self.func.op(inst), hir::Op::Switch(_));
        let first_case = self.selection.cases.len();
        for &target in self.func.successors(block) {
            let buffers = &mut *self.buffers;
            let edge = &mut buffers.edge_to[target.index()];
            if !(first_edge..buffers.edges.len()).contains(edge) {
                *edge = buffers.edges.len();
                buffers.edges.push((target, 0..0));
            }
            if is_switch {
                self.selection.cases.push((*edge - first_edge) as u32);
            }
        }
        for (target, arguments) in self.survey.edges.leaving(block) {
            let start = self.buffers.arguments.len();
            arguments.iter().for_each(|&(parameter, argument)| self.pass(parameter, argument));
            let buffers = &mut *self.buffers;
            buffers.edges[buffers.edge_to[target.index()]].1 = start..buffers.arguments.len();
        }
        let op = match self.func.operands(inst) {
            &[index] if self.buffers.edges.len() > first_edge + 1 => match is_switch {
                true => {
                    self.in_register(index);
                    let count = (self.selection.cases.len() - first_case) as u32;
                    Op::Switch { first: first_case as u32, count }
                }
                false => Op::Branch(self.test(index, true, true)),
            },
            _ => Op::Jump,
        };
        self.push(op);
    }

    /// Adds an edge's argument, in the kind that its parameter has.
    #[inline]
    fn pass(&mut self, parameter: Value, argument: Value) {
        let mut value = self.value(argument);
        match self.func.repr(parameter) {
            Repr::Field if self.has_own_base(parameter) => {
                let base = self.base(argument);
                self.buffers.arguments.push(base);
            }
            Repr::Object
                if self.is_reference(parameter) != self.is_reference(argument)
                    && self.is_wanted(self.survey.root(argument)) =>
            {
                let is_reference = self.is_reference(parameter);
                let kind = if is_reference { Kind::Reference } else { Kind::Plain(INTEGER) };
                let converted = self.builder.value(kind);
                self.copy(value, converted);
                value = converted;
            }
            _ => {}
        }
        self.buffers.arguments.push(value);
    }

    pub(super) fn parameters(&mut self, block: Block) {
        for &phi in self.func.phis(block) {
            if !self.survey.is_parameter(self.func, phi) {
                continue;
            }
            let result = self.func.results(phi)[0];
            if self.has_own_base(result) {
                let base = self.base(result);
                self.builder.parameter(base);
            }
            let value = self.value(result);
            self.builder.parameter(value);
        }
    }

    pub(super) fn guard(&mut self, condition: Condition, operands: &[Value], results: &[Value]) {
        let test = match condition {
            Condition::Equals(wanted) => self.test(operands[0], wanted, true),
            Condition::Type(ty) => self.type_test(operands[0], ty),
            Condition::NoOverflow(CheckedOp::UMul) => {
                let results = [self.result(results[0]), self.temporary(Repr::Bool)];
                self.overflowing_into(CheckedOp::UMul, operands, results);
                self.test_register(results[1], false)
            }
            Condition::NoOverflow(operator) => return self.checked(operator, operands, results[0]),
            _ => return self.refuse(format!("{condition:?} has no x86-64 code")),
        };
        self.frame_state();
        self.push(Op::Guard(test));
    }

    fn checked(&mut self, operator: CheckedOp, operands: &[Value], result: Value) {
        let (left, right) = match operator {
            CheckedOp::Sub | CheckedOp::USub => (operands[0], operands[1]),
            _ => self.commute(operands[0], operands[1]),
        };
        self.in_register(left);
        let source = self.immediate(right).map_or_else(|| self.anywhere(right), Source::Immediate);
        self.frame_state();
        self.define_tied(Op::Checked(operator, Size::of(self.func.repr(left)), source), result);
    }

    /// Adds the frame state of the guard or exit being lowered.
    pub(super) fn frame_state(&mut self) {
        let Some(state) = self.inst.and_then(|inst| self.func.frame_state(inst)) else { return };
        self.selection.needs.runtime |= !matches!(state.exit, Exit::Trap(_));
        if let Exit::Resume(callee) = state.exit {
            self.buffers.callees.push(callee);
        }
        for &value in state.values {
            if self.func.repr(value) == Repr::Field {
                let base = self.base(value);
                self.observe(base);
            }
            let value = self.value(value);
            self.observe(value);
        }
    }

    /// Asks where a value is, for the runtime to read.
    pub(super) fn observe(&mut self, value: lir::Value) {
        self.operand(Operand::read(value, Constraint::State));
    }
}

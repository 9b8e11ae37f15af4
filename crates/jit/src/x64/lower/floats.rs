//! Floating-point arithmetic.

use super::Lowering;
use crate::x64::instruction::{Op, Size, Source};
use phinch_hir::{BinaryOp, UnaryOp, Value};
use phinch_lir::{Constraint, Operand};

impl Lowering<'_> {
    pub(super) fn float_binary(&mut self, operator: BinaryOp, operands: &[Value], result: Value) {
        let (mut left, mut right) = (operands[0], operands[1]);
        let size = Size::of(self.func.repr(left));
        if matches!(operator, BinaryOp::Min | BinaryOp::Max | BinaryOp::CopySign) {
            self.in_register(left);
            self.in_register(right);
            return self.define_tied(Op::FloatBinary(operator, size, Source::Operand), result);
        }
        if matches!(operator, BinaryOp::Add | BinaryOp::Mul) {
            (left, right) = self.commute(left, right);
        }
        self.in_register(left);
        let source = if self.is_whole_load(right) {
            self.fold_load(right)
        } else {
            self.float_operand(right)
        };
        let place =
            if self.processor.is_modern { Constraint::Register } else { Constraint::Tied(0) };
        self.define_in(Op::FloatBinary(operator, size, source), result, place);
    }

    /// Reads a float from a register, its slot, or the function's constants.
    pub(super) fn float_operand(&mut self, value: Value) -> Source {
        let operand = Operand::read(self.value(value), Constraint::Any);
        self.operand(if self.constant(value).is_some() { operand.or_constant() } else { operand });
        Source::Operand
    }

    pub(super) fn float_unary(&mut self, operator: UnaryOp, value: Value, result: Value) {
        self.in_register(value);
        self.define_tied(Op::FloatUnary(operator, Size::of(self.func.repr(value))), result);
    }
}

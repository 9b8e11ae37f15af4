//! Floating-point arithmetic.

use super::Lowering;
use crate::instruction::{Anywhere, Size};
use crate::x64::instruction::Op;
use phinch_hir::{BinaryOp, Value};

impl Lowering<'_> {
    pub(super) fn float_binary(
        &mut self,
        op: BinaryOp,
        size: Size,
        left: Value,
        right: Value,
        result: Value,
    ) {
        let commutes = matches!(op, BinaryOp::Add | BinaryOp::Mul);
        let is_plain = commutes || matches!(op, BinaryOp::Sub | BinaryOp::Div);
        let (left, right) = if commutes { self.commute(left, right) } else { (left, right) };
        let left = self.in_register(left);
        let right = match is_plain {
            true if self.is_whole_load(right) => self.fold_load(right),
            true => self.float_operand(right).into(),
            false => self.in_register(right).into(),
        };
        let to = match is_plain && self.input.setting.is_modern {
            true => self.define(result),
            false => self.define_over(result, left),
        };
        self.add(Op::FloatBinary { op, size, to, left, right });
    }

    /// Reads a float from a register, its slot, or the function's constants.
    pub(super) fn float_operand(&mut self, value: Value) -> Anywhere {
        let side = self.side(value);
        self.read_as_it_is(side)
    }
}

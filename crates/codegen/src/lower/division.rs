//! Division by a constant, as shifts and a multiplication by the reciprocal, after Granlund and
//! Montgomery, "Division by invariant integers using multiplication" (1994).

use super::{Lowering, Select, Step};
use crate::instruction::{Shift, Size};
use phinch_hir::{self as hir, BinaryOp};
use phinch_lir::{Operand, Value};

impl<P: Select> Lowering<'_, P> {
    #[inline]
    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        left: hir::Value,
        right: hir::Value,
        result: hir::Value,
    ) {
        let is_done =
            op.can_trap(hir::Repr::I64) && self.divide_by_constant(op, left, right, result);
        if !is_done {
            P::binary(self, op, left, right, result);
        }
    }

    /// Returns whether the divisor is a constant that makes a sequence worth while.
    fn divide_by_constant(
        &mut self,
        operator: BinaryOp,
        left: hir::Value,
        right: hir::Value,
        result: hir::Value,
    ) -> bool {
        let (repr, divisor) = (self.func.repr(left), self.constant(right).unwrap_or(0));
        let size = Size::of(repr);
        let signed = matches!(operator, BinaryOp::Div | BinaryOp::Rem);
        let remainder = matches!(operator, BinaryOp::Rem | BinaryOp::URem);
        let magnitude =
            if signed { (divisor as i64).unsigned_abs() } else { divisor & size.mask() };
        if repr.is_float() || magnitude < 2 {
            return false;
        }
        let (dividend, result) = (self.value(left), self.result(result));
        let mut sequence = Sequence { lowering: self, size };
        if remainder && !signed && magnitude.is_power_of_two() {
            sequence.step(Step::And(magnitude - 1), dividend);
        } else {
            let quotient = match signed {
                true => sequence.signed_quotient(dividend, magnitude),
                false => sequence.unsigned_quotient(dividend, magnitude),
            };
            if remainder {
                let product = sequence.multiply(quotient, magnitude);
                sequence.step(Step::Subtract(product), dividend);
            } else if signed && (divisor as i64) < 0 {
                sequence.step(Step::Negate, quotient);
            }
        }
        // The sequence's last result is the answer.
        if let Some(last) = self.buffers.operands.last_mut() {
            *last = Operand::write(result, last.constraint());
        }
        true
    }
}

/// Adds instructions of one size, each with a fresh result.
struct Sequence<'s, 'a, P: Select> {
    lowering: &'s mut Lowering<'a, P>,
    size: Size,
}

impl<P: Select> Sequence<'_, '_, P> {
    fn signed_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        let (bits, log) = (self.size.bits(), ceiling_log(divisor));
        let sign = self.shift(Shift::SignedRight, dividend, bits - 1);
        if divisor.is_power_of_two() {
            let bias = self.shift(Shift::Right, sign, bits - log);
            let biased = self.step(Step::Add(dividend), bias);
            return self.shift(Shift::SignedRight, biased, log);
        }
        let reciprocal = ((1u128 << (bits - 1 + log)) / u128::from(divisor) + 1) as u64;
        let floor = if self.size == Size::S32 {
            self.narrow_product(dividend, true, reciprocal, 31 + log)
        } else {
            // The reciprocal's top bit is set, so the signed product lacks one dividend.
            let high = self.high_product(true, dividend, reciprocal);
            let high = self.step(Step::Add(dividend), high);
            self.shift(Shift::SignedRight, high, log - 1)
        };
        self.step(Step::Subtract(sign), floor)
    }

    fn unsigned_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        let (bits, log) = (self.size.bits(), ceiling_log(divisor));
        if divisor.is_power_of_two() {
            return self.shift(Shift::Right, dividend, log);
        }
        let (divisor, power) = (u128::from(divisor), 1u128 << (bits + log - 1));
        let reciprocal = power.div_ceil(divisor);
        if reciprocal * divisor - power <= 1 << (log - 1) {
            if self.size == Size::S32 {
                return self.narrow_product(dividend, false, reciprocal as u64, 31 + log);
            }
            let high = self.high_product(false, dividend, reciprocal as u64);
            return self.shift(Shift::Right, high, log - 1);
        }
        // An exact reciprocal needs one more bit than a register has. This is the rest of it.
        let rest = (((1 << log) - divisor) << bits) / divisor + 1;
        let high = match self.size {
            Size::S32 => self.narrow_product(dividend, false, rest as u64, 32),
            _ => self.high_product(false, dividend, rest as u64),
        };
        let difference = self.step(Step::Subtract(high), dividend);
        let half = self.shift(Shift::Right, difference, 1);
        let sum = self.step(Step::Add(high), half);
        self.shift(Shift::Right, sum, log - 1)
    }

    /// `value * factor >> shift` for 32-bit inputs, worked out in 64 bits.
    fn narrow_product(&mut self, value: Value, signed: bool, factor: u64, shift: u8) -> Value {
        let mut wide = Sequence { lowering: self.lowering, size: Size::S64 };
        let extended = wide.step(Step::Extend { from: Size::S32, signed }, value);
        let product = wide.multiply(extended, factor);
        wide.shift(if signed { Shift::SignedRight } else { Shift::Right }, product, shift)
    }

    fn high_product(&mut self, signed: bool, value: Value, factor: u64) -> Value {
        self.step(Step::MultiplyHigh { signed, factor }, value)
    }

    fn multiply(&mut self, value: Value, factor: u64) -> Value {
        if factor.is_power_of_two() {
            return self.shift(Shift::Left, value, factor.ilog2() as u8);
        }
        self.step(Step::Multiply(factor), value)
    }

    fn shift(&mut self, shift: Shift, value: Value, count: u8) -> Value {
        self.step(Step::Shift(shift, count), value)
    }

    fn step(&mut self, step: Step, value: Value) -> Value {
        self.lowering.step(step, self.size, value)
    }
}

fn ceiling_log(number: u64) -> u8 {
    (number - 1).ilog2() as u8 + 1
}

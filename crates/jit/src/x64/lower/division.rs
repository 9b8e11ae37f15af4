//! Division. By a constant it becomes shifts and a multiplication by the reciprocal, after Granlund
//! and Montgomery, "Division by invariant integers using multiplication" (1994).

use super::values::fixed;
use super::{Clobbers, Lowering};
use crate::x64::abi::{RAX, RDX};
use crate::x64::instruction::{Alu, Op, Shift, Size, Source};
use phinch_hir::{self as hir, BinaryOp, Repr, UnaryOp};
use phinch_lir::{Constraint, Operand, Value};

impl Lowering<'_> {
    pub(super) fn divide(
        &mut self,
        operator: BinaryOp,
        size: Size,
        left: hir::Value,
        right: hir::Value,
        result: hir::Value,
    ) {
        let signed = matches!(operator, BinaryOp::Div | BinaryOp::Rem);
        let remainder = matches!(operator, BinaryOp::Rem | BinaryOp::URem);
        let divisor = self.constant(right).unwrap_or(0);
        let magnitude = match signed {
            true => (divisor as i64).unsigned_abs(),
            false => divisor & u64::MAX >> (64 - size.bits()),
        };
        let (dividend, result) = (self.value(left), self.result(result));
        if magnitude < 2 {
            let (kept, lost) = if remainder { (RDX, RAX) } else { (RAX, RDX) };
            self.operand(Operand::read(dividend, fixed(RAX)));
            self.anywhere(right);
            self.operand(Operand::write(result, fixed(kept)));
            self.push(Op::Divide { size, signed, remainder }).clobbers = Clobbers::Register(lost);
            return;
        }
        let mut sequence = Sequence { lowering: self, size };
        if remainder && !signed && magnitude.is_power_of_two() {
            sequence.with_constant(|it| Op::Alu(Alu::And, size, it), dividend, magnitude - 1);
        } else {
            let quotient = match signed {
                true => sequence.signed_quotient(dividend, magnitude),
                false => sequence.unsigned_quotient(dividend, magnitude),
            };
            if remainder {
                let product = sequence.multiply(quotient, magnitude);
                sequence.alu(Alu::Sub, dividend, product);
            } else if signed && (divisor as i64) < 0 {
                sequence.tied(Op::Unary(UnaryOp::Neg, size), quotient, None);
            }
        }
        // The sequence's last result is the answer.
        if let Some(last) = self.buffers.operands.last_mut() {
            *last = Operand::write(result, last.constraint());
        }
    }
}

/// Adds instructions of one size, each with a fresh result.
struct Sequence<'s, 'a> {
    lowering: &'s mut Lowering<'a>,
    size: Size,
}

impl Sequence<'_, '_> {
    fn signed_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        let (bits, log) = (self.size.bits(), ceiling_log(divisor));
        let sign = self.shift(Shift::SignedRight, dividend, bits - 1);
        if divisor.is_power_of_two() {
            let bias = self.shift(Shift::Right, sign, bits - log);
            let biased = self.alu(Alu::Add, bias, dividend);
            return self.shift(Shift::SignedRight, biased, log);
        }
        let reciprocal = ((1u128 << (bits - 1 + log)) / u128::from(divisor) + 1) as u64;
        let floor = if self.size == Size::S32 {
            self.narrow_product(dividend, true, reciprocal, 31 + log)
        } else {
            // The reciprocal's top bit is set, so the signed product lacks one dividend.
            let high = self.high_product(true, dividend, reciprocal);
            let high = self.alu(Alu::Add, high, dividend);
            self.shift(Shift::SignedRight, high, log - 1)
        };
        self.alu(Alu::Sub, floor, sign)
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
        let difference = self.alu(Alu::Sub, dividend, high);
        let half = self.shift(Shift::Right, difference, 1);
        let sum = self.alu(Alu::Add, half, high);
        self.shift(Shift::Right, sum, log - 1)
    }

    /// `value * factor >> shift` for 32-bit inputs, worked out in 64 bits.
    fn narrow_product(&mut self, value: Value, signed: bool, factor: u64, shift: u8) -> Value {
        let extend = Op::Extend { from: Size::S32, to: Size::S64, signed, source: Source::Operand };
        let mut wide = Sequence { lowering: self.lowering, size: Size::S64 };
        let extended = wide.tied(extend, value, None);
        let product = wide.multiply(extended, factor);
        wide.shift(if signed { Shift::SignedRight } else { Shift::Right }, product, shift)
    }

    fn high_product(&mut self, signed: bool, value: Value, factor: u64) -> Value {
        let factor = self.lowering.literal(Repr::I64, factor);
        let result = self.lowering.temporary(Repr::I64);
        self.lowering.multiply_high(self.size, signed, factor, value, result);
        result
    }

    fn multiply(&mut self, value: Value, factor: u64) -> Value {
        let size = self.size;
        if factor.is_power_of_two() {
            return self.shift(Shift::Left, value, factor.ilog2() as u8);
        }
        self.with_constant(|source| Op::Multiply(size, source), value, factor)
    }

    fn with_constant(&mut self, op: impl Fn(Source) -> Op, value: Value, bits: u64) -> Value {
        if self.size == Size::S32 || i32::try_from(bits as i64).is_ok() {
            return self.tied(op(Source::Immediate(bits as i32)), value, None);
        }
        let constant = self.lowering.literal(Repr::I64, bits);
        self.tied(op(Source::Operand), value, Some(constant))
    }

    fn shift(&mut self, shift: Shift, value: Value, count: u8) -> Value {
        self.tied(Op::ShiftBy(shift, self.size, count), value, None)
    }

    fn alu(&mut self, alu: Alu, left: Value, right: Value) -> Value {
        self.tied(Op::Alu(alu, self.size, Source::Operand), left, Some(right))
    }

    fn tied(&mut self, op: Op, left: Value, right: Option<Value>) -> Value {
        let result = self.lowering.temporary(Repr::I64);
        for input in [left].into_iter().chain(right) {
            self.lowering.operand(Operand::read(input, Constraint::Register));
        }
        self.lowering.operand(Operand::write(result, Constraint::Tied(0)));
        self.lowering.push(op);
        result
    }
}

fn ceiling_log(number: u64) -> u8 {
    (number - 1).ilog2() as u8 + 1
}

//! Integer arithmetic.

use super::Lowering;
use crate::instruction::{Shift, Size};
use crate::lower::{Effect, Mode, Select, Step};
use crate::survey::Form;
use crate::x64::abi::{RAX, RCX, RDX};
use crate::x64::instruction::{Address, Alu, Op, Source, X64};
use phinch_hir::{BinaryOp, CheckedOp, UnaryOp, Value};
use phinch_lir as lir;

impl Lowering<'_> {
    #[inline]
    pub(super) fn integer_binary(
        &mut self,
        operator: BinaryOp,
        size: Size,
        left: Value,
        right: Value,
        result: Value,
    ) {
        match operator {
            BinaryOp::Add => self.sum_of(size, left, right, result),
            BinaryOp::Sub => self.subtract(size, left, right, result),
            BinaryOp::And => self.bitwise(Alu::And, size, left, right, result),
            BinaryOp::Or => self.bitwise(Alu::Or, size, left, right, result),
            BinaryOp::Xor => self.bitwise(Alu::Xor, size, left, right, result),
            BinaryOp::Mul => self.multiply(size, left, right, result),
            BinaryOp::MulHigh | BinaryOp::UMulHigh => {
                let (left, right, result) =
                    (self.value(left), self.value(right), self.result(result));
                self.multiply_high(size, operator == BinaryOp::MulHigh, left, right, result);
            }
            BinaryOp::Div | BinaryOp::UDiv | BinaryOp::Rem | BinaryOp::URem => {
                self.divide(operator, size, left, right, result);
            }
            _ => match Shift::of(operator) {
                Some(shift) => self.shift(shift, size, left, right, result),
                None => self.has_no_code(operator),
            },
        }
    }

    /// Orders the operands of a commutative operator: a constant or a load goes on the right, and
    /// else a value that dies here goes on the left, where it is overwritten.
    #[inline]
    pub(super) fn commute(&self, left: Value, right: Value) -> (Value, Value) {
        let belongs_right = |value| self.constant(value).is_some() || self.is_whole_load(value);
        let swap = self.prefers_right(left, right, belongs_right);
        if swap { (right, left) } else { (left, right) }
    }

    #[inline]
    fn source(&mut self, value: Value) -> Source {
        match self.immediate(value) {
            Some(immediate) => Source::Immediate(immediate),
            None => self.register_or_memory(value),
        }
    }

    /// Adds an instruction whose result replaces `left`.
    #[inline]
    fn in_place(&mut self, alu: Alu, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = (self.in_register(left), self.source(right));
        let to = self.define_over(result, left);
        self.add(Op::Alu { alu, size, to, right });
    }

    fn sum_of(&mut self, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = self.commute(left, right);
        if let Some(mode) = self.longer_sum(left, right) {
            let (address, to) = (self.use_mode(mode), self.define(result));
            self.add(Op::Address { size, to, address });
            return;
        }
        let op = match (self.in_register(left), self.source(right)) {
            (left, right @ Source::Memory(_)) => {
                Op::Alu { alu: Alu::Add, size, to: self.define_over(result, left), right }
            }
            (left, right) => Op::Add { size, to: self.define(result), left, right },
        };
        self.add(op);
    }

    /// The addressing mode for an `add`, if it takes in an operand that nothing else needs.
    #[inline]
    fn longer_sum(&self, left: Value, right: Value) -> Option<Mode> {
        if let Some(amount) = self.immediate(right) {
            let [first, second] = self.nearby_pair(left, Form::Sum)?;
            let is_better = self.survey.has_one_use(left)
                && !self.is_whole_load(first)
                && !self.is_whole_load(second);
            return is_better.then(|| self.sum(first, second, amount));
        }
        let is_scaled = |value| self.scaled(value).is_some() && self.survey.has_one_use(value);
        (is_scaled(left) || is_scaled(right)).then(|| self.sum(left, right, 0))
    }

    fn subtract(&mut self, size: Size, left: Value, right: Value, result: Value) {
        match self.immediate(right).and_then(i32::checked_neg) {
            _ if self.constant(left) == Some(0) => X64::unary(self, UnaryOp::Neg, right, result),
            Some(amount) => {
                let (left, to) = (self.in_register(left), self.define(result));
                self.add(Op::Add { size, to, left, right: Source::Immediate(amount) });
            }
            None => self.in_place(Alu::Sub, size, left, right, result),
        }
    }

    fn bitwise(&mut self, alu: Alu, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = self.commute(left, right);
        match (alu, self.constant(right)) {
            (Alu::And, Some(0xff)) => self.extend(Size::S8, size, false, left, result),
            (Alu::And, Some(0xffff)) => self.extend(Size::S16, size, false, left, result),
            (Alu::And, Some(0xffff_ffff)) => self.extend(Size::S32, size, false, left, result),
            (Alu::And, None)
                if self.input.setting.is_modern
                    && let Some((inverted, other)) = self.inversion(left, right) =>
            {
                let (left, right) = (self.in_register(inverted), self.register_or_memory(other));
                let to = self.define(result);
                self.add(Op::AndNot { size, to, left, right });
            }
            _ => self.in_place(alu, size, left, right, result),
        }
    }

    fn multiply(&mut self, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = self.commute(left, right);
        let op = match self.immediate(right) {
            Some(factor @ (3 | 5 | 9)) => {
                let address =
                    Address::multiple(self.in_register(left), (factor - 1).ilog2() as u8, 0);
                Op::Address { size, to: self.define(result), address }
            }
            Some(factor @ 1..) if factor.count_ones() == 1 => {
                let (left, result) = (self.value(left), self.result(result));
                return self.shift_by(Shift::Left, size, left, factor.ilog2() as u8, result);
            }
            Some(factor) => {
                let (left, to) = (self.anywhere(left), self.define(result));
                Op::Multiply { size, to, left, right: Source::Immediate(factor) }
            }
            None => {
                let (left, right) = (self.in_register(left), self.register_or_memory(right));
                Op::Multiply { size, to: self.define_over(result, left), left: left.into(), right }
            }
        };
        self.add(op);
    }

    pub(super) fn multiply_high(
        &mut self,
        size: Size,
        signed: bool,
        left: lir::Value,
        right: lir::Value,
        result: lir::Value,
    ) {
        self.read_in(left, Self::fixed(RAX));
        let right = self.read(right);
        self.write_in(result, Self::fixed(RDX));
        self.add(Op::MultiplyHigh { size, signed, right }).effect = Effect::Clobbers(RAX);
    }

    fn divide(&mut self, operator: BinaryOp, size: Size, left: Value, right: Value, result: Value) {
        let signed = matches!(operator, BinaryOp::Div | BinaryOp::Rem);
        let remainder = matches!(operator, BinaryOp::Rem | BinaryOp::URem);
        let (kept, lost) = if remainder { (RDX, RAX) } else { (RAX, RDX) };
        let (dividend, result) = (self.value(left), self.result(result));
        self.read_in(dividend, Self::fixed(RAX));
        let right = self.anywhere(right);
        self.write_in(result, Self::fixed(kept));
        self.add(Op::Divide { size, signed, remainder, right }).effect = Effect::Clobbers(lost);
    }

    fn shift(&mut self, shift: Shift, size: Size, value: Value, count: Value, result: Value) {
        let is_rotation = matches!(shift, Shift::RotateLeft | Shift::RotateRight);
        if let Some(count) = self.constant(count) {
            let count = count as u8 % size.bits();
            match self.sign_extension(shift, size, value, count) {
                Some((from, narrow)) => self.extend(from, size, true, narrow, result),
                None => {
                    let (value, result) = (self.value(value), self.result(result));
                    self.shift_by(shift, size, value, count, result);
                }
            }
        } else if self.input.setting.is_modern && !is_rotation {
            let (left, count) =
                (self.anywhere(value), self.in_register(self.unmasked(count, size)));
            let to = self.define(result);
            self.add(Op::ShiftByAny { shift, size, to, left, count });
        } else {
            let (left, count) = (self.in_register(value), self.value(self.unmasked(count, size)));
            self.read_in(count, Self::fixed(RCX));
            let to = self.define_over(result, left);
            self.add(Op::ShiftByCl { shift, size, to });
        }
    }

    pub(super) fn shift_by(
        &mut self,
        shift: Shift,
        size: Size,
        value: lir::Value,
        count: u8,
        result: lir::Value,
    ) {
        let left = self.read(value);
        // The forms that leave their operand alone save a move whenever it is needed again.
        let op = match (shift, self.input.setting.is_modern) {
            (Shift::RotateRight, true) => Op::Rotate { size, to: self.write(result), left, count },
            (Shift::RotateLeft, true) => {
                let count = (size.bits() - count) % size.bits();
                Op::Rotate { size, to: self.write(result), left, count }
            }
            (Shift::Left, _) if count == 1 => {
                Op::Add { size, to: self.write(result), left, right: left.into() }
            }
            _ => Op::ShiftBy { shift, size, to: self.write_over(result, left), count },
        };
        self.add(op);
    }

    /// Exchanges neighbouring bits, then pairs, then nibbles, and then reverses the bytes.
    pub(super) fn reverse_bits(&mut self, size: Size, value: Value, result: Value) {
        let mut value = self.value(value);
        for (count, mask) in [(1, u64::MAX / 3), (2, u64::MAX / 5), (4, u64::MAX / 17)] {
            let keep = Step::And(mask & size.mask());
            let low = self.step(keep, size, value);
            let raised = self.step(Step::Shift(Shift::Left, count), size, low);
            let high = self.step(Step::Shift(Shift::Right, count), size, value);
            let lowered = self.step(keep, size, high);
            value = self.step(Step::Add(lowered), size, raised);
        }
        let value = self.read(value);
        let to = self.define_over(result, value);
        self.add(Op::Unary { op: UnaryOp::ByteSwap, size, to });
    }

    pub(super) fn extend(
        &mut self,
        from: Size,
        size: Size,
        signed: bool,
        value: Value,
        result: Value,
    ) {
        let is_read_whole = Size::of(self.func.repr(value)) == from;
        let source = if is_read_whole {
            self.register_or_memory(value)
        } else {
            self.anywhere(value).into()
        };
        let to = self.define(result);
        self.add(Op::Extend { from, size, signed, to, source });
    }

    pub(super) fn overflowing_arithmetic(
        &mut self,
        op: CheckedOp,
        [left, right]: [Value; 2],
        wrapped: Value,
        is_asked: bool,
    ) {
        let (size, left, wrapped) =
            (Size::of(self.func.repr(left)), self.value(left), self.result(wrapped));
        let (right, to, effect) = if op == CheckedOp::UMul {
            self.read_in(left, Self::fixed(RAX));
            (
                self.anywhere(right).into(),
                self.write_in(wrapped, Self::fixed(RAX)),
                Effect::Clobbers(RDX),
            )
        } else {
            let left = self.read(left);
            (self.immediate_or_anywhere(right), self.write_over(wrapped, left), Effect::None)
        };
        self.add(Op::Overflowing { op, size, to, right, is_asked }).effect = effect;
    }
}

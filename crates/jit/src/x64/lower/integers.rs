//! Integer arithmetic and conversions.

use super::memory::Mode;
use super::values::fixed;
use super::{Clobbers, Lowering};
use crate::survey::Form;
use crate::x64::abi::{RAX, RCX, RDX};
use crate::x64::instruction::{Address, Alu, Base, Op, Shift, Size, Source};
use phinch_hir::{self as hir, BinaryOp, CheckedOp, Conversion, Repr, UnaryOp, Value};
use phinch_lir::{self as lir, Constraint, Operand};

pub(super) fn alu(operator: BinaryOp) -> Option<Alu> {
    Some(match operator {
        BinaryOp::Add => Alu::Add,
        BinaryOp::Sub => Alu::Sub,
        BinaryOp::And => Alu::And,
        BinaryOp::Or => Alu::Or,
        BinaryOp::Xor => Alu::Xor,
        _ => return None,
    })
}

impl Lowering<'_> {
    #[inline]
    pub(super) fn binary(&mut self, operator: BinaryOp, left: Value, right: Value, result: Value) {
        let size = Size::of(self.func.repr(left));
        match operator {
            BinaryOp::Add => self.add(size, left, right, result),
            BinaryOp::Sub => self.subtract(size, left, right, result),
            BinaryOp::And => self.bitwise(Alu::And, size, left, right, result),
            BinaryOp::Or => self.bitwise(Alu::Or, size, left, right, result),
            BinaryOp::Xor => self.bitwise(Alu::Xor, size, left, right, result),
            BinaryOp::Mul => self.multiply(size, left, right, result),
            BinaryOp::Shl => self.shift(Shift::Left, size, left, right, result),
            BinaryOp::Shr => self.shift(Shift::SignedRight, size, left, right, result),
            BinaryOp::UShr => self.shift(Shift::Right, size, left, right, result),
            BinaryOp::Rotl => self.shift(Shift::RotateLeft, size, left, right, result),
            BinaryOp::Rotr => self.shift(Shift::RotateRight, size, left, right, result),
            BinaryOp::MulHigh | BinaryOp::UMulHigh => {
                let (left, right, result) =
                    (self.value(left), self.value(right), self.result(result));
                self.multiply_high(size, operator == BinaryOp::MulHigh, left, right, result);
            }
            BinaryOp::Div | BinaryOp::UDiv | BinaryOp::Rem | BinaryOp::URem => {
                self.divide(operator, size, left, right, result);
            }
            _ => self.refuse(format!("`{operator}` has no x86-64 code")),
        }
    }

    /// Orders the operands of a commutative operator: a constant or a load goes on the right, and
    /// else a value that dies here goes on the left, where it is overwritten.
    #[inline]
    pub(super) fn commute(&self, left: Value, right: Value) -> (Value, Value) {
        let belongs_right = |value| self.constant(value).is_some() || self.is_whole_load(value);
        let swap = !belongs_right(right)
            && (belongs_right(left) || !self.looks_last(left) && self.looks_last(right));
        if swap { (right, left) } else { (left, right) }
    }

    #[inline]
    fn source(&mut self, value: Value) -> Source {
        match self.immediate(value) {
            Some(immediate) => Source::Immediate(immediate),
            None => self.register_or_memory(value),
        }
    }

    fn add(&mut self, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = self.commute(left, right);
        if let Some(mode) = self.longer_sum(left, right) {
            let address = self.use_mode(mode);
            return self.define(Op::Address(size, address), result);
        }
        self.in_register(left);
        match self.source(right) {
            source @ Source::Memory(_) => self.define_tied(Op::Alu(Alu::Add, size, source), result),
            source => self.define(Op::Add(size, source), result),
        }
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
        if self.constant(left) == Some(0) {
            return self.unary(UnaryOp::Neg, right, result);
        }
        self.in_register(left);
        match self.source(right) {
            Source::Immediate(amount) if amount != i32::MIN => {
                self.define(Op::Add(size, Source::Immediate(-amount)), result);
            }
            source => self.define_tied(Op::Alu(Alu::Sub, size, source), result),
        }
    }

    fn bitwise(&mut self, alu: Alu, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = self.commute(left, right);
        match (alu, self.constant(right)) {
            (Alu::And, Some(0xff)) => self.extend(Size::S8, size, false, left, result),
            (Alu::And, Some(0xffff)) => self.extend(Size::S16, size, false, left, result),
            (Alu::And, Some(0xffff_ffff)) => self.extend(Size::S32, size, false, left, result),
            (Alu::And, None) if let Some((inverted, other)) = self.inversion(left, right) => {
                self.in_register(inverted);
                let source = self.register_or_memory(other);
                self.define(Op::AndNot(size, source), result);
            }
            _ => {
                self.in_register(left);
                let source = self.source(right);
                self.define_tied(Op::Alu(alu, size, source), result);
            }
        }
    }

    /// What one operand of an `and` inverts for it alone, and the other operand.
    fn inversion(&self, left: Value, right: Value) -> Option<(Value, Value)> {
        let inverted =
            |value| match self.nearby(value).filter(|_| self.survey.has_one_use(value))? {
                (hir::Op::Unary(UnaryOp::Not), &[inner]) => Some(inner),
                (hir::Op::Binary(BinaryOp::Xor), &[inner, mask]) => {
                    (self.immediate(mask) == Some(-1)).then_some(inner)
                }
                _ => None,
            };
        let pair = inverted(left).zip(Some(right)).or_else(|| inverted(right).zip(Some(left)));
        pair.filter(|_| self.processor.is_modern)
    }

    fn multiply(&mut self, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) = self.commute(left, right);
        match self.immediate(right) {
            Some(factor @ (3 | 5 | 9)) => {
                self.in_register(left);
                self.in_register(left);
                let shift = Some((factor - 1).ilog2() as u8);
                let address = Address { shift, ..Address::new(Base::Operand, 0) };
                self.define(Op::Address(size, address), result);
            }
            Some(factor @ 1..) if factor.count_ones() == 1 => {
                self.shift_by(Shift::Left, size, left, factor.ilog2() as u8, result);
            }
            Some(factor) => {
                self.anywhere(left);
                self.define(Op::Multiply(size, Source::Immediate(factor)), result);
            }
            None => {
                self.in_register(left);
                let source = self.register_or_memory(right);
                self.define_tied(Op::Multiply(size, source), result);
            }
        }
    }

    pub(super) fn multiply_high(
        &mut self,
        size: Size,
        signed: bool,
        left: lir::Value,
        right: lir::Value,
        result: lir::Value,
    ) {
        self.operand(Operand::read(left, fixed(RAX)));
        self.operand(Operand::read(right, Constraint::Register));
        self.operand(Operand::write(result, fixed(RDX)));
        self.push(Op::MultiplyHigh { size, signed }).clobbers = Clobbers::Register(RAX);
    }

    fn shift(&mut self, shift: Shift, size: Size, value: Value, count: Value, result: Value) {
        let is_rotation = matches!(shift, Shift::RotateLeft | Shift::RotateRight);
        if let Some(count) = self.constant(count) {
            let count = count as u8 % size.bits();
            match self.sign_extension(shift, size, value, count) {
                Some((from, narrow)) => self.extend(from, size, true, narrow, result),
                None => self.shift_by(shift, size, value, count, result),
            }
        } else if self.processor.is_modern && !is_rotation {
            self.anywhere(value);
            self.in_register(self.unmasked(count, size));
            self.define(Op::ShiftByAny(shift, size), result);
        } else {
            self.in_register(value);
            self.read(self.unmasked(count, size), fixed(RCX));
            self.define_tied(Op::ShiftByCl(shift, size), result);
        }
    }

    /// A shift's count, without a mask that the shift applies anyway.
    fn unmasked(&self, count: Value, size: Size) -> Value {
        let needed = u64::from(size.bits() - 1);
        match self.nearby(count) {
            Some((hir::Op::Binary(BinaryOp::And), &[whole, mask]))
                if self.constant(mask).is_some_and(|mask| mask & needed == needed) =>
            {
                whole
            }
            _ => count,
        }
    }

    /// The size and the value whose sign is extended, if a shift right only undoes a shift left.
    fn sign_extension(
        &self,
        shift: Shift,
        size: Size,
        value: Value,
        count: u8,
    ) -> Option<(Size, Value)> {
        let kept = size.bits() - count;
        if shift != Shift::SignedRight || count == 0 || !matches!(kept, 8 | 16 | 32) {
            return None;
        }
        let (hir::Op::Binary(BinaryOp::Shl), &[narrow, left]) = self.nearby(value)? else {
            return None;
        };
        (self.constant(left) == Some(count.into())).then(|| (Size::from_bytes(kept / 8), narrow))
    }

    pub(super) fn shift_by(
        &mut self,
        shift: Shift,
        size: Size,
        value: Value,
        by: u8,
        result: Value,
    ) {
        self.in_register(value);
        // The forms that leave their operand alone save a move whenever it is needed again.
        let right_by = match shift {
            Shift::RotateRight => Some(by),
            Shift::RotateLeft => Some((size.bits() - by) % size.bits()),
            _ => None,
        };
        if let Some(by) = right_by.filter(|_| self.processor.is_modern) {
            return self.define(Op::Rotate(size, by), result);
        }
        if (shift, by) == (Shift::Left, 1) {
            self.in_register(value);
            return self.define(Op::Add(size, Source::Operand), result);
        }
        self.define_tied(Op::ShiftBy(shift, size, by), result);
    }

    fn extend(&mut self, from: Size, to: Size, signed: bool, value: Value, result: Value) {
        let is_read_whole = Size::of(self.func.repr(value)) == from;
        let source =
            if is_read_whole { self.register_or_memory(value) } else { self.anywhere(value) };
        self.define(Op::Extend { from, to, signed, source }, result);
    }

    pub(super) fn unary(&mut self, operator: UnaryOp, value: Value, result: Value) {
        let repr = self.func.repr(value);
        let size = Size::of(repr);
        match operator {
            UnaryOp::Extend8 => self.extend(Size::S8, size, true, value, result),
            UnaryOp::Extend16 => self.extend(Size::S16, size, true, value, result),
            UnaryOp::Extend32 => self.extend(Size::S32, size, true, value, result),
            _ => {
                self.in_register(value);
                let op = match repr {
                    Repr::Bool => Op::Alu(Alu::Xor, size, Source::Immediate(1)),
                    _ => Op::Unary(operator, size),
                };
                // Tying the counts too hides their false dependence on the result's register.
                self.define_tied(op, result);
            }
        }
    }

    pub(super) fn convert(&mut self, how: Conversion, value: Value, to: Repr, result: Value) {
        match how {
            Conversion::SignExtend => self.extend(Size::S32, Size::S64, true, value, result),
            Conversion::Wrap => self.extend(Size::S32, Size::S32, false, value, result),
            Conversion::Address => {
                let (from, to) = (self.value(value), self.result(result));
                self.copy(from, to);
            }
            _ => {
                self.in_register(value);
                self.define(Op::Convert { how, from: self.func.repr(value), to }, result);
            }
        }
    }

    pub(super) fn overflowing(&mut self, op: CheckedOp, operands: &[Value], results: &[Value]) {
        let results = [self.result(results[0]), self.result(results[1])];
        self.overflowing_into(op, operands, results);
    }

    pub(super) fn overflowing_into(
        &mut self,
        operator: CheckedOp,
        operands: &[Value],
        [wrapped, overflowed]: [lir::Value; 2],
    ) {
        let (input, output, clobbers) = match operator {
            CheckedOp::UMul => (fixed(RAX), fixed(RAX), Clobbers::Register(RDX)),
            _ => (Constraint::Register, Constraint::Tied(0), Clobbers::Nothing),
        };
        self.read(operands[0], input);
        self.anywhere(operands[1]);
        self.operand(Operand::write(wrapped, output));
        self.operand(Operand::write(overflowed, Constraint::Register));
        let size = Size::of(self.func.repr(operands[0]));
        self.push(Op::Overflowing(operator, size)).clobbers = clobbers;
    }
}

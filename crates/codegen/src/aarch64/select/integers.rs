//! Integer arithmetic, with the shifts, extensions and products that an operation can take in.

use super::Lowering;
use crate::aarch64::assembler::{Alu, Extension, Right};
use crate::aarch64::immediates::{Amount, Mask};
use crate::aarch64::instruction::Op;
use crate::instruction::{InRegister, Shift, Size};
use crate::survey::Form;
use phinch_hir::{self as hir, BinaryOp, Conversion, Value};

impl Lowering<'_> {
    #[inline]
    pub(super) fn integer_binary(
        &mut self,
        op: BinaryOp,
        size: Size,
        left: Value,
        right: Value,
        result: Value,
    ) {
        match op {
            BinaryOp::Add => {
                let folds = |it| {
                    self.constant(it).is_some()
                        || self.survey.form(it) == Form::Scaled && self.survey.has_one_use(it)
                };
                let (left, right) =
                    if folds(left) && !folds(right) { (right, left) } else { (left, right) };
                self.add_or_subtract(Alu::Add, size, left, right, result);
            }
            BinaryOp::Sub => self.add_or_subtract(Alu::Sub, size, left, right, result),
            BinaryOp::And => self.bitwise([Alu::And, Alu::AndNot], size, left, right, result),
            BinaryOp::Or => self.bitwise([Alu::Or, Alu::OrNot], size, left, right, result),
            BinaryOp::Xor => self.bitwise([Alu::Xor, Alu::XorNot], size, left, right, result),
            BinaryOp::Mul => self.multiply(size, left, right, result),
            BinaryOp::MulHigh | BinaryOp::UMulHigh => {
                let (left, right, to) =
                    (self.in_register(left), self.in_register(right), self.define(result));
                self.add(Op::MultiplyHigh {
                    signed: op == BinaryOp::MulHigh,
                    size,
                    to,
                    left,
                    right,
                });
            }
            BinaryOp::Div | BinaryOp::UDiv | BinaryOp::Rem | BinaryOp::URem => {
                let (left, right, to) =
                    (self.in_register(left), self.in_register(right), self.define(result));
                self.add(Op::Divide { op, size, to, left, right });
            }
            _ => match Shift::of(op) {
                Some(shift) => self.shift(shift, size, left, right, result),
                None => self.has_no_code(op),
            },
        }
    }

    /// What defines a value that only the present instruction needs.
    #[inline]
    fn sole_definition(&self, value: Value) -> Option<(hir::Op, &[Value])> {
        self.nearby(value)
            .filter(|_| self.survey.has_one_use(value) && self.constant(value).is_none())
    }

    /// The value as another one shifted by a constant.
    #[inline]
    fn shifted(&self, size: Size, value: Value) -> Option<(Value, Shift, u8)> {
        let (hir::Op::Binary(op), &[inner, amount]) = self.sole_definition(value)? else {
            return None;
        };
        let amount = self.constant(amount)? & size.mask();
        match Shift::of(op) {
            Some(Shift::RotateLeft | Shift::RotateRight) => None,
            Some(shift) => Some((inner, shift, amount as u8 % size.bits())),
            None => (op == BinaryOp::Mul && amount.is_power_of_two())
                .then(|| (inner, Shift::Left, amount.ilog2() as u8)),
        }
    }

    /// The word whose sign the value extends, or else the value.
    #[inline]
    pub(super) fn extended(&self, value: Value) -> (Value, Extension) {
        match self.sole_definition(value) {
            Some((hir::Op::Convert(Conversion::SignExtend, _), &[word])) => {
                (word, Extension::SignedWord)
            }
            _ => (value, Extension::None),
        }
    }

    /// The right operand of an addition, a subtraction or a comparison.
    #[inline]
    pub(super) fn term(&mut self, size: Size, value: Value) -> Right<InRegister> {
        let (value, shift, count) = self.shifted(size, value).unwrap_or((value, Shift::Left, 0));
        match self.extended(value) {
            (word, extension @ Extension::SignedWord) if shift == Shift::Left && count <= 4 => {
                Right::Extended(self.in_register(word), extension, count)
            }
            _ => Right::Shifted(self.in_register(value), shift, count),
        }
    }

    pub(super) fn add_or_subtract(
        &mut self,
        alu: Alu,
        size: Size,
        left: Value,
        right: Value,
        result: Value,
    ) {
        let subtracts = alu == Alu::Sub;
        let op = if let Some((amount, is_negated)) =
            self.constant(right).and_then(|it| Amount::signed(size, it))
        {
            let alu = if subtracts == is_negated { Alu::Add } else { Alu::Sub };
            let left = Some(self.in_register(left));
            Op::Alu { alu, size, to: self.define(result), left, right: Right::Amount(amount) }
        } else if let Some((hir::Op::Binary(BinaryOp::Mul), &[first, second])) =
            self.sole_definition(right)
            && self.shifted(size, right).is_none()
        {
            let (factors, addend) =
                ([first, second].map(|it| self.in_register(it)), self.or_zero(left));
            Op::MultiplyAdd { subtracts, size, to: self.define(result), factors, addend }
        } else {
            let right = self.term(size, right);
            let left = if matches!(right, Right::Shifted(..)) {
                self.or_zero(left)
            } else {
                Some(self.in_register(left))
            };
            Op::Alu { alu, size, to: self.define(result), left, right }
        };
        self.add(op);
    }

    /// `inverting` is the same operation on the complement of its right operand.
    fn bitwise(
        &mut self,
        [alu, inverting]: [Alu; 2],
        size: Size,
        left: Value,
        right: Value,
        result: Value,
    ) {
        let folds = |it| self.constant(it).is_some() || self.shifted(size, it).is_some();
        let swap = self.constant(right).is_none() && folds(left) && !folds(right)
            || self.constant(left).is_some();
        let (left, right) = if swap { (right, left) } else { (left, right) };
        let bits = self.constant(right).map(|bits| bits & size.mask());
        if let (Alu::And, Some(bits @ 1..)) = (alu, bits)
            && bits & bits.wrapping_add(1) == 0
            && let Some((value, Shift::Right | Shift::SignedRight, low)) = self.shifted(size, left)
            && let width = bits.count_ones() as u8
            && low + width <= size.bits()
        {
            let (value, to) = (self.in_register(value), self.define(result));
            self.add(Op::Extract { signed: false, size, to, value, low, width });
            return;
        }
        let (alu, left, right) = if let Some(mask) = bits.and_then(|bits| Mask::new(size, bits)) {
            (alu, Some(self.in_register(left)), Right::Mask(mask))
        } else if alu == Alu::Xor && bits == Some(size.mask()) {
            (Alu::OrNot, None, self.pattern(size, left))
        } else if let Some((inverted, other)) =
            self.inversion(left, right).filter(|_| self.func.repr(left) != hir::Repr::Bool)
        {
            (inverting, self.or_zero(other), Right::plain(self.in_register(inverted)))
        } else {
            (alu, self.or_zero(left), self.pattern(size, right))
        };
        let to = self.define(result);
        self.add(Op::Alu { alu, size, to, left, right });
    }

    /// The right operand of a bitwise operation.
    fn pattern(&mut self, size: Size, value: Value) -> Right<InRegister> {
        let (value, shift, count) = self.shifted(size, value).unwrap_or((value, Shift::Left, 0));
        Right::Shifted(self.in_register(value), shift, count)
    }

    fn multiply(&mut self, size: Size, left: Value, right: Value, result: Value) {
        let (left, right) =
            if self.constant(left).is_some() { (right, left) } else { (left, right) };
        let value = self.in_register(left);
        let op = match self.constant(right).map(|factor| factor & size.mask()) {
            Some(factor) if factor.is_power_of_two() => Op::ShiftBy {
                shift: Shift::Left,
                size,
                to: self.define(result),
                value,
                count: factor.ilog2() as u8,
            },
            Some(factor @ 3..) if (factor - 1).is_power_of_two() => {
                let right = Right::Shifted(value, Shift::Left, factor.ilog2() as u8);
                Op::Alu { alu: Alu::Add, size, to: self.define(result), left: Some(value), right }
            }
            _ => {
                let factors = [value, self.in_register(right)];
                Op::MultiplyAdd {
                    subtracts: false,
                    size,
                    to: self.define(result),
                    factors,
                    addend: None,
                }
            }
        };
        self.add(op);
    }

    fn shift(&mut self, shift: Shift, size: Size, value: Value, count: Value, result: Value) {
        let op = match self.constant(count).map(|count| count as u8 % size.bits()) {
            Some(count)
                if let Some((from, narrow)) = self.sign_extension(shift, size, value, count) =>
            {
                let (value, to) = (self.in_register(narrow), self.define(result));
                Op::Extract { signed: true, size, to, value, low: 0, width: from.bits() }
            }
            Some(count) => {
                let (value, to) = (self.in_register(value), self.define(result));
                Op::ShiftBy { shift, size, to, value, count }
            }
            None => {
                let (value, count) =
                    (self.in_register(value), self.in_register(self.unmasked(count, size)));
                Op::Shift { shift, size, to: self.define(result), value, count }
            }
        };
        self.add(op);
    }
}

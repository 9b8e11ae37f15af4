//! Constant folding and algebraic identities, one step at a time.
//!
//! Constants are folded by the interpreter's own arithmetic. A rule on floats must give the same
//! bits for every operand, except those of a NaN that is computed, which are not defined.

use phinch_hir::{BinaryOp, Comparison, Conversion, Datum, Inst, Op, Repr, UnaryOp, Value};

use super::Fold;
use super::values::{commutes, width};
use crate::range::{Orders, Range};
use crate::side::source;

/// What an instruction becomes.
#[derive(Clone, Copy)]
pub(super) enum Rewrite {
    Stays,
    Same(Value),
    Constant(u64),
    One(Op, Value),
    Two(Op, Value, Value),
}

use Rewrite::{Constant, One, Same, Stays, Two};

const NOT: Op = Op::Unary(UnaryOp::Not);

/// A NaN is left for the processor to make, so that folding never changes its bits.
fn evaluate(op: Op, operands: &[Datum]) -> Rewrite {
    let is_computed = !matches!(op, Op::Convert(Conversion::Bitcast, _));
    match op.evaluate(operands) {
        Some(Datum::F32(float)) if float.is_nan() && is_computed => Stays,
        Some(Datum::F64(float)) if float.is_nan() && is_computed => Stays,
        result => result.map_or(Stays, |datum| Constant(datum.bits())),
    }
}

impl Fold<'_> {
    #[inline]
    pub(super) fn rewrite(&mut self, inst: Inst, result: Value) -> Rewrite {
        match (self.func.op(inst), self.func.operands(inst)) {
            (Op::Binary(operator), &[left, right]) => self.binary(operator, left, right),
            (Op::Compare(how), &[left, right]) => self.compare(how, left, right),
            (Op::Convert(how, to), &[value]) => self.convert(how, to, value),
            (Op::Unary(operator), &[value]) => self.unary(operator, value),
            (Op::Select, &[condition, yes, no]) => self.select(condition, yes, no, result),
            (op @ Op::MultiplyAdd, &[left, right, addend]) => {
                match [left, right, addend].map(|it| self.datum(it)) {
                    [Some(left), Some(right), Some(addend)] => evaluate(op, &[left, right, addend]),
                    _ => Stays,
                }
            }
            (Op::Copy, &[value]) => Same(value),
            (Op::Box, &[value]) => self.rebox(value, result),
            (Op::Unbox(_), &[object]) => self.unbox(object),
            (Op::Is(ty), &[object]) => self.is(object, self.func.named_type(ty)),
            _ => Stays,
        }
    }

    /// The operation behind a value of this block.
    #[inline]
    fn local_source(&self, value: Value) -> Option<(Op, &[Value])> {
        if self.is_local(value) { source(self.func, value) } else { None }
    }

    /// `left` and a new literal, held as an operator on `left` requires.
    fn with_literal(&mut self, operator: BinaryOp, left: Value, right: i64) -> Rewrite {
        let repr = Some(self.func.repr(left)).filter(|&repr| repr != Repr::Ptr);
        Two(Op::Binary(operator), left, self.literal(repr.unwrap_or(Repr::I64), right as u64))
    }

    #[inline]
    fn binary(&mut self, operator: BinaryOp, left: Value, right: Value) -> Rewrite {
        use BinaryOp::{And, Or, Sub, Xor};
        let (op, repr) = (Op::Binary(operator), self.func.repr(left));
        if repr.is_float() {
            return self.float_binary(operator, left, right);
        }
        let datum = |integer: i64| Datum::from_bits(repr, integer as u64);
        match (self.integer(left), self.integer(right)) {
            (Some(a), Some(b)) => evaluate(op, &[datum(a), datum(b)]),
            (_, Some(constant)) if !self.func.is_literal(right) => {
                self.with_literal(operator, left, constant)
            }
            (_, Some(constant)) if repr == Repr::Bool => match (operator, constant != 0) {
                (And, false) | (Or, true) => Same(right),
                (Xor, true) => One(NOT, left),
                _ => Same(left),
            },
            (_, Some(constant)) => self.by_constant(operator, left, constant, repr),
            (Some(_), _) if commutes(operator) && repr != Repr::Ptr => Two(op, right, left),
            (Some(0), _) if operator == Sub && repr != Repr::Ptr => {
                One(Op::Unary(UnaryOp::Neg), right)
            }
            _ if self.facts.leader(left) == self.facts.leader(right) => match operator {
                Sub | Xor => Constant(0),
                And | Or => Same(left),
                _ => Stays,
            },
            _ if operator.can_trap(repr) => self.unsigned_division(operator, left, right),
            _ => Stays,
        }
    }

    /// Dividing without signs is cheaper, and needs no test for `MIN / -1`.
    fn unsigned_division(&self, operator: BinaryOp, left: Value, right: Value) -> Rewrite {
        let are_natural =
            self.facts.range(left).is_natural() && self.facts.range(right).is_natural();
        match operator {
            BinaryOp::Div if are_natural => Two(Op::Binary(BinaryOp::UDiv), left, right),
            BinaryOp::Rem if are_natural => Two(Op::Binary(BinaryOp::URem), left, right),
            _ => Stays,
        }
    }

    #[inline]
    fn by_constant(&mut self, operator: BinaryOp, left: Value, by: i64, repr: Repr) -> Rewrite {
        use BinaryOp::{
            Add, And, Div, Mul, Or, Rem, Rotl, Rotr, Shl, Shr, Sub, UDiv, URem, UShr, Xor,
        };
        let range = self.facts.range(left);
        let is_power = by > 0 && by & (by - 1) == 0;
        let exponent = i64::from(by.trailing_zeros());
        match (operator, by) {
            (Add | Sub | Or | Xor, 0) | (Mul | Div | UDiv, 1) | (And, -1) => Same(left),
            (Mul | And, 0) | (Rem | URem, 1) | (Rem, -1) => Constant(0),
            (Or, -1) => Constant(u64::MAX),
            (Shl | Shr | UShr | Rotl | Rotr, _) if by & (width(repr) - 1) == 0 => Same(left),
            (Xor, -1) if repr != Repr::Ptr => One(NOT, left),
            (Mul, -1) => One(Op::Unary(UnaryOp::Neg), left),
            (Sub, _) => self.with_literal(Add, left, by.wrapping_neg()),
            (Mul, _) if is_power => self.with_literal(Shl, left, exponent),
            (UDiv, _) if is_power => self.with_literal(UShr, left, exponent),
            (URem, _) if is_power => self.with_literal(And, left, by - 1),
            (Rem | URem, 1..) if range.within(Range::new(0, by - 1)) => Same(left),
            (Div, 1..) if range.is_natural() => self.with_literal(UDiv, left, by),
            (Rem, 1..) if range.is_natural() => self.with_literal(URem, left, by),
            (And, _) if range.is_natural() && range.high >> by.trailing_ones() == 0 => Same(left),
            (Add | Mul | And | Or | Xor | Shl | Shr | UShr, _) => {
                self.combine_constants(operator, left, by, repr)
            }
            _ => Stays,
        }
    }

    /// Merges an operator with the one before it, when both have a constant on the right.
    #[inline]
    fn combine_constants(&mut self, outer: BinaryOp, left: Value, by: i64, repr: Repr) -> Rewrite {
        use BinaryOp::{Add, And, Mul, Or, Shl, Shr, UShr, Xor};
        let Some((Op::Binary(inner), &[value, first])) = self.local_source(left) else {
            return Stays;
        };
        let Some(first) = self.func.constant(first).map(|bits| bits as i64) else { return Stays };
        let counts = [first, by].map(|count| count & (width(repr) - 1));
        let combined = match (inner, outer) {
            (Add, Add) => first.wrapping_add(by),
            (Mul, Mul) => first.wrapping_mul(by),
            (And, And) => first & by,
            (Or, Or) => first | by,
            (Xor, Xor) => first ^ by,
            (Shl, Shl) | (Shr, Shr) | (UShr, UShr) if counts[0] + counts[1] < width(repr) => {
                counts[0] + counts[1]
            }
            (Shl, Shr) if counts[0] == counts[1] => {
                return match width(repr) - counts[0] {
                    8 => One(Op::Unary(UnaryOp::Extend8), value),
                    16 => One(Op::Unary(UnaryOp::Extend16), value),
                    32 => One(Op::Unary(UnaryOp::Extend32), value),
                    _ => Stays,
                };
            }
            _ => return Stays,
        };
        self.with_literal(outer, value, combined)
    }

    fn float_binary(&mut self, operator: BinaryOp, left: Value, right: Value) -> Rewrite {
        let Some(by) = self.datum(right) else { return Stays };
        if let Some(left) = self.datum(left) {
            return evaluate(Op::Binary(operator), &[left, by]);
        }
        // The reciprocal of a power of two is exact, if both are normal.
        let reciprocal = match by {
            Datum::F64(by)
                if by.to_bits() << 12 == 0 && by.is_normal() && by.recip().is_normal() =>
            {
                Datum::F64(by.recip())
            }
            Datum::F32(by)
                if by.to_bits() << 9 == 0 && by.is_normal() && by.recip().is_normal() =>
            {
                Datum::F32(by.recip())
            }
            _ => return Stays,
        };
        match operator {
            BinaryOp::Div => {
                Two(Op::Binary(BinaryOp::Mul), left, self.literal(by.repr(), reciprocal.bits()))
            }
            _ => Stays,
        }
    }

    fn unary(&mut self, operator: UnaryOp, value: Value) -> Rewrite {
        use UnaryOp::{Abs, BitReverse, ByteSwap, Extend8, Extend16, Extend32, Neg, Not};
        if let Some(datum) = self.datum(value) {
            return evaluate(Op::Unary(operator), &[datum]);
        }
        if matches!(operator, Extend8 | Extend16 | Extend32) {
            let extended = Range::unary(operator, self.func.repr(value));
            let fits = extended.is_some_and(|it| self.facts.range(value).within(it));
            return if fits { Same(value) } else { Stays };
        }
        match (operator, source(self.func, value)) {
            (Neg | Not | ByteSwap | BitReverse, Some((op, &[inner])))
                if op == Op::Unary(operator) =>
            {
                Same(inner)
            }
            (Abs, Some((Op::Unary(Abs | Neg), &[inner]))) => One(Op::Unary(Abs), inner),
            (Not, Some((Op::Compare(how), &[left, right])))
                if self.is_local(value)
                    && !self.func.repr(left).is_float()
                    && !self.findings.has_raw_words =>
            {
                (!Orders::of(how))
                    .comparison()
                    .map_or(Stays, |it| Two(Op::Compare(it), left, right))
            }
            _ => Stays,
        }
    }

    #[inline]
    fn convert(&mut self, how: Conversion, to: Repr, value: Value) -> Rewrite {
        use Conversion::{Bitcast, SignExtend, Wrap, ZeroExtend};
        if let Some(datum) = self.datum(value) {
            return evaluate(Op::Convert(how, to), &[datum]);
        }
        if how == SignExtend && self.facts.range(value).is_natural() {
            return One(Op::Convert(ZeroExtend, to), value);
        }
        let Some((Op::Convert(first, _), &[inner])) = source(self.func, value) else {
            return Stays;
        };
        let (from, range) = (self.func.repr(inner), self.facts.range(inner));
        match (first, how) {
            (ZeroExtend, ZeroExtend | Wrap) if from == Repr::Bool => {
                One(Op::Convert(ZeroExtend, to), inner)
            }
            (ZeroExtend | SignExtend, Wrap) => Same(inner),
            (Wrap, ZeroExtend) if range.within(Range::new(0, u32::MAX.into())) => Same(inner),
            (Wrap, SignExtend) if range.within(Range::of_repr(Repr::I32)) => Same(inner),
            (Bitcast, Bitcast) if from == to => Same(inner),
            _ => Stays,
        }
    }

    #[inline]
    fn compare(&mut self, how: Comparison, left: Value, right: Value) -> Rewrite {
        if let Some(holds) = self.decide_comparison(how, left, right) {
            return Constant(holds.into());
        }
        let repr = self.func.repr(left);
        if repr.is_float() {
            return Stays;
        }
        if self.func.is_literal(left) && !self.func.is_literal(right) {
            let mirrored = Orders::of(how).mirrored().comparison();
            return mirrored.map_or(Stays, |how| Two(Op::Compare(how), right, left));
        }
        // Where the left is one of two things, a `bool` tells which.
        let against = |integer| {
            Orders::between(Range::new(integer, integer), self.facts.range(right)).decide(how)
        };
        let choice = |condition, outcomes: [Option<bool>; 2]| match outcomes {
            [Some(yes), Some(no)] => by_condition(condition, yes, no),
            _ => Stays,
        };
        match source(self.func, left) {
            _ if repr == Repr::Bool => choice(left, [1, 0].map(against)),
            Some((Op::Convert(Conversion::ZeroExtend, _), &[inner]))
                if self.func.repr(inner) == Repr::Bool =>
            {
                choice(inner, [1, 0].map(against))
            }
            Some((Op::Select, &[condition, yes, no])) => {
                choice(condition, [yes, no].map(|arm| self.decide_comparison(how, arm, right)))
            }
            Some((Op::Convert(first, _), &[narrow])) => {
                self.compare_narrow(how, first, narrow, right)
            }
            Some((Op::Box, &[primitive])) if self.tagged.has(self.func, left) => {
                self.compare_boxes(how, primitive, right)
            }
            _ => Stays,
        }
    }

    /// Compares two `i32`s in place of their extensions.
    fn compare_narrow(&mut self, how: Comparison, by: Conversion, a: Value, b: Value) -> Rewrite {
        let keeps_value = |how, value| {
            self.func.repr(value) == Repr::I32
                && (how == Conversion::SignExtend
                    || how == Conversion::ZeroExtend && self.facts.range(value).is_natural())
        };
        if !keeps_value(by, a) {
            return Stays;
        }
        match (self.func.constant(b), source(self.func, b)) {
            (Some(bits), _) if i32::try_from(bits as i64).is_ok() => {
                Two(Op::Compare(how), a, self.literal(Repr::I32, bits))
            }
            (_, Some((Op::Convert(by, _), &[b]))) if keeps_value(by, b) => {
                Two(Op::Compare(how), a, b)
            }
            _ => Stays,
        }
    }

    fn select(&mut self, condition: Value, yes: Value, no: Value, result: Value) -> Rewrite {
        if let Some(holds) = self.decide(condition) {
            return Same(if holds { yes } else { no });
        }
        if self.facts.leader(yes) == self.facts.leader(no) {
            return Same(yes);
        }
        match (self.func.repr(result), self.func.constant(yes), self.func.constant(no)) {
            (Repr::Bool, Some(yes), Some(no)) => by_condition(condition, yes != 0, no != 0),
            (to @ (Repr::I32 | Repr::I64), Some(1), Some(0)) => {
                One(Op::Convert(Conversion::ZeroExtend, to), condition)
            }
            _ => Stays,
        }
    }
}

/// The `bool` that is `yes` if the condition holds, and otherwise `no`.
pub(super) fn by_condition(condition: Value, yes: bool, no: bool) -> Rewrite {
    match (yes, no) {
        (true, false) => Same(condition),
        (false, true) => One(NOT, condition),
        _ => Constant(yes.into()),
    }
}

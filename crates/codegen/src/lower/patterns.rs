//! Shapes of arithmetic that any processor has a use for.

use super::{Lowering, Select, Step};
use crate::instruction::{Shift, Size};
use phinch_hir::{self as hir, AtomicOp, BinaryOp, UnaryOp, Value};
use phinch_lir as lir;

impl<P: Select> Lowering<'_, P> {
    /// Whether the operands of a commutative operator should change places: one that `folds` goes
    /// on the right, and else one that dies here goes on the left, where it may be overwritten.
    #[inline]
    pub(crate) fn prefers_right(
        &self,
        left: Value,
        right: Value,
        folds: impl Fn(Value) -> bool,
    ) -> bool {
        !folds(right) && (folds(left) || !self.looks_last(left) && self.looks_last(right))
    }

    /// What one operand of a bitwise operator inverts for it alone, and the other operand.
    pub(crate) fn inversion(&self, left: Value, right: Value) -> Option<(Value, Value)> {
        let inverted =
            |value| match self.nearby(value).filter(|_| self.survey.has_one_use(value))? {
                (hir::Op::Unary(UnaryOp::Not), &[inner]) => Some(inner),
                (hir::Op::Binary(BinaryOp::Xor), &[inner, mask]) => {
                    (self.immediate(mask) == Some(-1)).then_some(inner)
                }
                _ => None,
            };
        inverted(left).zip(Some(right)).or_else(|| inverted(right).zip(Some(left)))
    }

    /// A shift's count, without a mask that the shift applies anyway.
    pub(crate) fn unmasked(&self, count: Value, size: Size) -> Value {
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
    pub(crate) fn sign_extension(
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

    /// The operand of an atomic update. One that is compared with a byte or two is extended first.
    pub(crate) fn atomic_operand(&mut self, op: AtomicOp, from: Size, value: Value) -> lir::Value {
        let (value, signed) = (self.value(value), matches!(op, AtomicOp::Min | AtomicOp::Max));
        match from < Size::S32 && (signed || matches!(op, AtomicOp::UMin | AtomicOp::UMax)) {
            true => self.step(Step::Extend { from, signed }, Size::S32, value),
            false => value,
        }
    }
}

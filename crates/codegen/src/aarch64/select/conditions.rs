//! Comparisons.

use super::Lowering;
use crate::aarch64::assembler::{Alu, Right};
use crate::aarch64::immediates::{Amount, Mask};
use crate::aarch64::instruction::{Aarch64, Question};
use crate::aarch64::jumps::Flag;
use crate::instruction::{Size, Test};
use phinch_hir::{self as hir, BinaryOp, Comparison, Value};

impl Lowering<'_> {
    #[inline]
    pub(super) fn compare_integers(
        &mut self,
        how: Comparison,
        left: Value,
        right: Value,
    ) -> Test<Aarch64> {
        let is_swapped = self.constant(left).is_some();
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        let (size, flag) = (Size::of(self.func.repr(left)), flags(how)[usize::from(is_swapped)]);
        let bits = self.constant(right).map(|bits| bits & size.mask());
        match (flag, bits) {
            (Flag::EQUAL | Flag::NOT_EQUAL, Some(0)) => {
                return Test::own(self.is_not_zero(size, left), flag == Flag::NOT_EQUAL);
            }
            (Flag::LESS | Flag::GREATER_OR_EQUAL, Some(0)) => {
                return Test::own(
                    Question::Bit(self.in_register(left), size.bits() - 1),
                    flag == Flag::LESS,
                );
            }
            _ => {}
        }
        let left = self.in_register(left);
        let (alu, right) = match bits.and_then(|bits| Amount::signed(size, bits)) {
            Some((amount, true)) => (Alu::AddWithFlags, Right::Amount(amount)),
            Some((amount, false)) => (Alu::SubWithFlags, Right::Amount(amount)),
            None => (Alu::SubWithFlags, self.term(size, right)),
        };
        Test::own(Question::Flags { alu, size, flag, left, right }, true)
    }

    fn is_not_zero(&mut self, size: Size, value: Value) -> Question {
        let Some((hir::Op::Binary(BinaryOp::And), &[left, mask])) =
            self.nearby(value).filter(|_| self.survey.has_one_use(value))
        else {
            return Question::NotZero(size, self.in_register(value));
        };
        let (left, bits) =
            (self.in_register(left), self.constant(mask).map(|bits| bits & size.mask()));
        if let Some(bits) = bits.filter(|bits| bits.is_power_of_two()) {
            return Question::Bit(left, bits.ilog2() as u8);
        }
        let known = bits.and_then(|bits| Mask::new(size, bits));
        let right = known.map_or_else(|| Right::plain(self.in_register(mask)), Right::Mask);
        Question::Flags { alu: Alu::AndWithFlags, size, flag: Flag::NOT_EQUAL, left, right }
    }

    pub(super) fn compare_floats(
        &mut self,
        how: Comparison,
        left: Value,
        right: Value,
    ) -> Test<Aarch64> {
        // The flags that integers have for these two also hold of a NaN.
        let flag = match how {
            Comparison::Lt => Flag::MINUS,
            Comparison::Le => Flag::LOWER_OR_SAME,
            _ => flags(how)[0],
        };
        let size = Size::of(self.func.repr(left));
        let (left, right) = (self.in_register(left), self.or_zero(right));
        Test::own(Question::Float { size, flag, left, right }, true)
    }
}

/// The flag for a comparison, and that for the same with its operands exchanged.
#[inline]
fn flags(how: Comparison) -> [Flag; 2] {
    match how {
        Comparison::Eq => [Flag::EQUAL; 2],
        Comparison::Ne => [Flag::NOT_EQUAL; 2],
        Comparison::Lt => [Flag::LESS, Flag::GREATER],
        Comparison::Le => [Flag::LESS_OR_EQUAL, Flag::GREATER_OR_EQUAL],
        Comparison::Gt => [Flag::GREATER, Flag::LESS],
        Comparison::Ge => [Flag::GREATER_OR_EQUAL, Flag::LESS_OR_EQUAL],
        Comparison::ULt => [Flag::LOWER, Flag::HIGHER],
        Comparison::ULe => [Flag::LOWER_OR_SAME, Flag::HIGHER_OR_SAME],
        Comparison::UGt => [Flag::HIGHER, Flag::LOWER],
        Comparison::UGe => [Flag::HIGHER_OR_SAME, Flag::LOWER_OR_SAME],
        _ => unreachable!("`{how}` has no AArch64 code"),
    }
}

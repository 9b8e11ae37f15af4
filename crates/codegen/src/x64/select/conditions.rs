//! Comparisons.

use super::Lowering;
use crate::instruction::{Size, Test};
use crate::x64::instruction::{Flag, Question, Source, X64};
use phinch_hir::{self as hir, BinaryOp, Comparison, Value, Width};

impl Lowering<'_> {
    #[inline]
    pub(super) fn compare_integers(
        &mut self,
        how: Comparison,
        left: Value,
        right: Value,
        may_load: bool,
    ) -> Test<X64> {
        let (flag, left, right) = match self.immediate(left) {
            Some(_) => (mirrored(flag(how)), right, left),
            None => (flag(how), left, right),
        };
        let (mut size, immediate) = (Size::of(self.func.repr(left)), self.immediate(right));
        let is_equality = matches!(flag, Flag::Equal | Flag::NotEqual);
        if is_equality
            && immediate == Some(0)
            && self.survey.has_one_use(left)
            && let Some((hir::Op::Binary(BinaryOp::And), &[bits, mask])) = self.nearby(left)
        {
            let load = self.sole_load(bits).filter(|_| may_load && self.looks_last(left));
            let left = match (load.map(|load| load.1.width()), self.immediate(mask)) {
                (Some(Some(Width::U8)), Some(0..=255)) => {
                    size = Size::S8;
                    self.fold_load(bits)
                }
                (Some(None), _) => self.fold_load(bits),
                _ => self.in_register(bits).into(),
            };
            let right = self.immediate_or_register(mask);
            let question = Question::Overlap { size, left, right };
            return Test::own(question, flag == Flag::NotEqual);
        }
        let width = self.sole_load(left).filter(|_| may_load).map(|load| load.1.width());
        let (left, right) = match (width, immediate) {
            (Some(Some(Width::U8)), Some(byte @ 0..=255)) if is_equality => {
                size = Size::S8;
                (self.fold_load(left), Source::Immediate(byte))
            }
            (Some(None), _) => (self.fold_load(left), self.immediate_or_register(right)),
            (_, Some(immediate)) => (self.anywhere(left).into(), Source::Immediate(immediate)),
            _ => {
                let left = self.in_register(left).into();
                let right = if may_load {
                    self.register_or_memory(right)
                } else {
                    self.anywhere(right).into()
                };
                (left, right)
            }
        };
        Test::own(Question::Compare { size, flag, left, right }, true)
    }

    /// Only "above" and "above or equal" are false for a NaN, so the operands may change places.
    pub(super) fn compare_floats(
        &mut self,
        how: Comparison,
        left: Value,
        right: Value,
    ) -> Test<X64> {
        let (asked, left, right) = match how {
            Comparison::Lt => (Comparison::Gt, right, left),
            Comparison::Le => (Comparison::Ge, right, left),
            Comparison::Ne => (Comparison::Eq, left, right),
            _ => (how, left, right),
        };
        let size = Size::of(self.func.repr(left));
        let (left, right) = (self.in_register(left), self.float_operand(right));
        Test::own(Question::Float { size, how: asked, left, right }, how != Comparison::Ne)
    }
}

fn flag(how: Comparison) -> Flag {
    match how {
        Comparison::Eq => Flag::Equal,
        Comparison::Ne => Flag::NotEqual,
        Comparison::Lt => Flag::Less,
        Comparison::Le => Flag::LessOrEqual,
        Comparison::Gt => Flag::Greater,
        Comparison::Ge => Flag::GreaterOrEqual,
        Comparison::ULt => Flag::Below,
        Comparison::ULe => Flag::BelowOrEqual,
        Comparison::UGt => Flag::Above,
        Comparison::UGe => Flag::AboveOrEqual,
        _ => unreachable!("`{how}` has no x86-64 code"),
    }
}

/// The flag for the same comparison with its operands exchanged.
fn mirrored(flag: Flag) -> Flag {
    match flag {
        Flag::Less => Flag::Greater,
        Flag::Greater => Flag::Less,
        Flag::LessOrEqual => Flag::GreaterOrEqual,
        Flag::GreaterOrEqual => Flag::LessOrEqual,
        Flag::Below => Flag::Above,
        Flag::Above => Flag::Below,
        Flag::BelowOrEqual => Flag::AboveOrEqual,
        Flag::AboveOrEqual => Flag::BelowOrEqual,
        _ => flag,
    }
}

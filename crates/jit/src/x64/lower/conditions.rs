//! Comparisons, fused into the branch, guard or select that uses them.

use super::Lowering;
use crate::x64::instruction::{Flag, Op, Question, Size, Source, Test};
use phinch_hir::{
    self as hir, BinaryOp, Comparison, Conversion, Inst, Repr, UnaryOp, Value, Width,
};
use phinch_lir::{self as lir, Constraint, Operand};

/// How many negations and widenings a condition looks through.
const WRAPPERS: usize = 4;

impl Lowering<'_> {
    /// The test that a `bool` is `wanted`. `may_load` allows it to take over a load, which is right
    /// only if the test runs once in place of the instructions that it folds.
    pub(super) fn test(&mut self, mut value: Value, mut wanted: bool, mut may_load: bool) -> Test {
        for _ in 0..WRAPPERS {
            may_load &= self.survey.has_one_use(value) && self.looks_last(value);
            let Some((op, operands)) = self.nearby(value) else { break };
            match self.wrapped_condition(op, operands) {
                Some((inner, same)) => {
                    may_load &= self.survey.has_one_use(operands[0]);
                    (value, wanted) = (inner, wanted == same);
                }
                None if matches!(op, hir::Op::Compare(_) | hir::Op::Is(_)) => {
                    let test = self.ask(op, operands, may_load);
                    return Test { wanted: test.wanted == wanted, ..test };
                }
                None => break,
            }
        }
        let value = self.value(value);
        self.test_register(value, wanted)
    }

    pub(super) fn test_register(&mut self, condition: lir::Value, wanted: bool) -> Test {
        self.operand(Operand::read(condition, Constraint::Register));
        let (left, right) = (Source::Operand, Source::Immediate(0));
        let question = Question::Compare { size: Size::S32, flag: Flag::NotEqual, left, right };
        Test { question, wanted }
    }

    /// The `bool` inside `not b`, `ne (zext b), 0` or `eq (zext b), 0`, and whether the two agree.
    fn wrapped_condition(&self, op: hir::Op, operands: &[Value]) -> Option<(Value, bool)> {
        match op {
            hir::Op::Unary(UnaryOp::Not) => Some((operands[0], false)),
            hir::Op::Compare(how @ (Comparison::Eq | Comparison::Ne))
                if self.constant(operands[1]) == Some(0) =>
            {
                match self.nearby(operands[0])? {
                    (hir::Op::Convert(Conversion::ZeroExtend, _), &[inner])
                        if self.func.repr(inner) == Repr::Bool =>
                    {
                        Some((inner, how == Comparison::Ne))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The test that a comparison or an `is` gives true.
    fn ask(&mut self, op: hir::Op, operands: &[Value], may_load: bool) -> Test {
        match op {
            hir::Op::Is(ty) => self.type_test(operands[0], self.func.named_type(ty)),
            hir::Op::Compare(how) if self.func.repr(operands[0]).is_float() => {
                self.compare_floats(how, operands[0], operands[1])
            }
            hir::Op::Compare(how) => self.compare(flag(how), operands[0], operands[1], may_load),
            _ => unreachable!("{op:?} is no condition"),
        }
    }

    fn compare(&mut self, flag: Flag, left: Value, right: Value, may_load: bool) -> Test {
        let (flag, left, right) = match self.immediate(left) {
            Some(_) => (mirrored(flag), right, left),
            None => (flag, left, right),
        };
        let (mut size, immediate) = (Size::of(self.func.repr(left)), self.immediate(right));
        let is_equality = matches!(flag, Flag::Equal | Flag::NotEqual);
        if is_equality
            && immediate == Some(0)
            && self.survey.has_one_use(left)
            && let Some((hir::Op::Binary(BinaryOp::And), &[bits, mask])) = self.nearby(left)
        {
            let load = self.foldable_load(bits).filter(|_| may_load && self.looks_last(left));
            let left = match (load.map(|load| load.1.width()), self.immediate(mask)) {
                (Some(Some(Width::U8)), Some(0..=255)) => {
                    size = Size::S8;
                    self.fold_load(bits)
                }
                (Some(None), _) => self.fold_load(bits),
                _ => {
                    self.in_register(bits);
                    Source::Operand
                }
            };
            let right = self.immediate_or_register(mask);
            let question = Question::Overlap { size, left, right };
            return Test { question, wanted: flag == Flag::NotEqual };
        }
        let width = self.foldable_load(left).filter(|_| may_load).map(|load| load.1.width());
        let (left, right) = match (width, immediate) {
            (Some(Some(Width::U8)), Some(byte @ 0..=255)) if is_equality => {
                size = Size::S8;
                (self.fold_load(left), Source::Immediate(byte))
            }
            (Some(None), _) => (self.fold_load(left), self.immediate_or_register(right)),
            (_, Some(immediate)) => (self.anywhere(left), Source::Immediate(immediate)),
            _ => {
                self.in_register(left);
                let right =
                    if may_load { self.register_or_memory(right) } else { self.anywhere(right) };
                (Source::Operand, right)
            }
        };
        Test { question: Question::Compare { size, flag, left, right }, wanted: true }
    }

    /// Only "above" and "above or equal" are false for a NaN, so the operands may change places.
    fn compare_floats(&mut self, how: Comparison, left: Value, right: Value) -> Test {
        let (asked, left, right) = match how {
            Comparison::Lt => (Comparison::Gt, right, left),
            Comparison::Le => (Comparison::Ge, right, left),
            Comparison::Ne => (Comparison::Eq, left, right),
            _ => (how, left, right),
        };
        self.in_register(left);
        self.float_operand(right);
        let question = Question::Float { size: Size::of(self.func.repr(left)), how: asked };
        Test { question, wanted: how != Comparison::Ne }
    }

    /// Lowers a comparison or an `is` whose `bool` is wanted in a register.
    pub(super) fn set(&mut self, inst: Inst) {
        let test = self.ask(self.func.op(inst), self.func.operands(inst), true);
        self.define(Op::Set(test), self.func.results(inst)[0]);
    }

    pub(super) fn select(&mut self, operands: &[Value], result: Value) {
        let repr = self.func.repr(result);
        if self.has_own_base(result) {
            let [yes, no, base] = [operands[1], operands[2], result].map(|it| self.base(it));
            let test = self.test(operands[0], true, false);
            self.operand(Operand::read(yes, Constraint::Any));
            self.finish_select(Op::Select(test, Size::S64), no, base);
        }
        // The side that is overwritten had better be one that dies here.
        let swap = !self.looks_last(operands[2]) && self.looks_last(operands[1]);
        let (moved, kept) =
            if swap { (operands[2], operands[1]) } else { (operands[1], operands[2]) };
        // Four operands may each want a register, and the smallest machine has three.
        let test = if self.input.options.register_limit < 4 {
            let condition = self.value(operands[0]);
            self.test_register(condition, !swap)
        } else {
            self.test(operands[0], !swap, false)
        };
        let op = if repr.is_float() {
            self.float_operand(moved);
            Op::SelectFloat(test)
        } else {
            self.anywhere(moved);
            Op::Select(test, Size::of(repr))
        };
        let (kept, result) = (self.value(kept), self.result(result));
        self.finish_select(op, kept, result);
    }

    fn finish_select(&mut self, op: Op, kept: lir::Value, result: lir::Value) {
        let position = self.operand_count();
        self.operand(Operand::read(kept, Constraint::Register));
        self.operand(Operand::write(result, Constraint::Tied(position)));
        self.push(op);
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

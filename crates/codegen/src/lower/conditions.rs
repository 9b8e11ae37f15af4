//! Conditions, fused into the branch, guard or select that uses them.

use super::{Binding, Lowering, Select};
use crate::instruction::{Op, Question, Test};
use phinch_hir::{
    self as hir, BinaryOp, CheckedOp, Comparison, Conversion, Inst, Repr, UnaryOp, Value,
};

/// How many negations and widenings a condition looks through.
const WRAPPERS: usize = 4;
/// How many instructions may lie between overflowing arithmetic and a test of its flags.
const FLAG_REACH: usize = 8;
/// The registers that the four comparisons of nested `and`s may want at once.
const REGISTERS_FOR_PAIRS: usize = 8;

/// How much of what computes a condition its test may take over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fold {
    /// The test runs more than once, or not always.
    Comparison,
    /// Also the flags of overflowing arithmetic.
    Flags,
    /// Also a load, and an `and` or an `or` of comparisons.
    Everything,
}

impl<P: Select> Lowering<'_, P> {
    /// The test that a `bool` is true.
    pub(super) fn test(&mut self, mut value: Value, fold: Fold) -> Test<P> {
        // Whether the test alone needs the instructions so far, and how many those are.
        let (mut wanted, mut is_alone, mut skipped) = (true, true, 0);
        for _ in 0..WRAPPERS {
            is_alone &= self.survey.has_one_use(value) && self.looks_last(value);
            let Some((op, operands)) = self.nearby(value) else { break };
            if let Some((inner, same)) = self.wrapped_condition(op, operands) {
                is_alone &= self.survey.has_one_use(operands[0]);
                skipped += 1 + usize::from(inner != operands[0]);
                (value, wanted) = (inner, wanted == same);
                continue;
            }
            let fold = if is_alone { fold } else { Fold::Comparison };
            let test = match op {
                hir::Op::Compare(_) | hir::Op::Is(_) => {
                    self.ask(op, operands, fold == Fold::Everything)
                }
                hir::Op::Overflowing(op)
                    if fold >= Fold::Flags && self.hold_flags(value, skipped) =>
                {
                    Test { question: Question::Overflow(op), wanted: true }
                }
                _ if fold == Fold::Everything
                    && self.input.options.register_limit >= REGISTERS_FOR_PAIRS
                    && self.is_compound(value, 2) =>
                {
                    self.compound(value)
                }
                _ => break,
            };
            return test.is(wanted);
        }
        P::is_true(self.in_register(value)).is(wanted)
    }

    /// Whether a condition is made of comparisons for its sake alone, at most so deeply.
    fn is_compound(&self, value: Value, depth: u8) -> bool {
        self.survey.has_one_use(value)
            && match self.nearby(value) {
                Some((hir::Op::Compare(_) | hir::Op::Is(_), _)) => true,
                Some((hir::Op::Binary(BinaryOp::And | BinaryOp::Or), sides)) => {
                    depth > 0 && sides.iter().all(|&side| self.is_compound(side, depth - 1))
                }
                _ => false,
            }
    }

    fn compound(&mut self, value: Value) -> Test<P> {
        let (op, operands) = self.nearby(value).expect("it is compound");
        let hir::Op::Binary(operator) = op else { return self.ask(op, operands, false) };
        // An `or` holds unless both of its sides fail.
        let wanted = operator == BinaryOp::And;
        let pair = [operands[0], operands[1]].map(|side| self.compound(side).is(wanted));
        self.selection.pairs.push(pair);
        Test { question: Question::Both(self.selection.pairs.len() as u32 - 1), wanted }
    }

    /// Lets the present instruction read the flags that say `overflowed`, if nothing between will
    /// change them. The `skipped` instructions that lead from there to here make no code.
    fn hold_flags(&mut self, overflowed: Value, skipped: usize) -> bool {
        let (func, arithmetic) = (self.func, self.definition(overflowed));
        let earlier = func.body(self.block)[..self.position].iter().rev();
        let Some(distance) =
            earlier.clone().take(FLAG_REACH).position(|&it| Some(it) == arithmetic)
        else {
            return false;
        };
        let may_change_flags = |&&inst: &&Inst| match func.op(inst) {
            hir::Op::Load(..) => func.repr(func.results(inst)[0]) == Repr::Bool,
            op => !matches!(op, hir::Op::Store(_) | hir::Op::Copy),
        };
        self.holds_flags = earlier.take(distance).filter(may_change_flags).count() == skipped;
        if let Some(arithmetic) = arithmetic.filter(|_| self.holds_flags) {
            self.absorb(overflowed);
            self.buffers.is_needed[arithmetic.index()] = true;
        }
        self.holds_flags
    }

    pub(super) fn overflowing(&mut self, op: CheckedOp, operands: [Value; 2], results: &[Value]) {
        let overflowed = self.buffers.bindings[results[1].index()];
        P::overflowing(self, op, operands, results[0], overflowed != Binding::Unused);
        match overflowed {
            Binding::Wanted(flag) => {
                P::set(self, Test { question: Question::Overflow(op), wanted: true }, flag);
            }
            Binding::Folded => self.holds_flags = false,
            _ => {}
        }
    }

    /// Checked arithmetic as two instructions, for a processor that has no better way.
    pub(crate) fn check_by_flags(&mut self, op: CheckedOp, operands: [Value; 2], result: Value) {
        P::overflowing(self, op, operands, result, true);
        let way_out = self.way_out();
        self.push(Op::Guard(Test { question: Question::Overflow(op), wanted: false }, way_out));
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
    fn ask(&mut self, op: hir::Op, operands: &[Value], may_load: bool) -> Test<P> {
        match op {
            hir::Op::Is(ty) => self.type_test(operands[0], self.func.named_type(ty)),
            hir::Op::Compare(how) => P::compare(self, how, [operands[0], operands[1]], may_load),
            _ => unreachable!("{op:?} is no condition"),
        }
    }

    /// Lowers a comparison or an `is` whose `bool` is wanted in a register.
    pub(super) fn set(&mut self, inst: Inst) {
        let test = self.ask(self.func.op(inst), self.func.operands(inst), true);
        let result = self.result(self.func.results(inst)[0]);
        P::set(self, test, result);
    }

    pub(super) fn select(&mut self, operands: &[Value], result: Value) {
        let (condition, yes, no) = (operands[0], operands[1], operands[2]);
        let mut fold = Fold::Flags;
        if self.has_own_base(result) {
            fold = Fold::Comparison;
            let [yes, no, base] = [yes, no, result].map(|it| self.base(it));
            let test = self.test_for_select(condition, fold);
            P::select(self, test, Repr::Object, [(yes, None), (no, None)], base);
        }
        // The side that is overwritten had better be one that dies here.
        let swap = !self.looks_last(no) && self.looks_last(yes);
        let test = self.test_for_select(condition, fold).is(!swap);
        let sides = if swap { [no, yes] } else { [yes, no] }.map(|side| self.side(side));
        let (repr, result) = (self.func.repr(result), self.result(result));
        P::select(self, test, repr, sides, result);
    }

    /// A value, and its bits if it is a constant.
    pub(crate) fn side(&mut self, value: Value) -> super::Side {
        let lowered = self.value(value);
        (lowered, self.constant(value))
    }

    /// Four operands may each want a register, and the smallest machine has three.
    fn test_for_select(&mut self, condition: Value, fold: Fold) -> Test<P> {
        match self.input.options.register_limit {
            ..4 => P::is_true(self.in_register(condition)),
            _ => self.test(condition, fold),
        }
    }
}

//! The dispatch on instructions, and value numbering.

use phinch_hir::{BinaryOp, CheckedOp, Inst, Op, Repr, UnaryOp, Value};

use super::Fold;
use super::control::{Outcome, wrapping};
use super::identities::Rewrite;
use super::table::{Key, Topic};
use crate::range::Range;
use crate::side::{is_safe_division, source};

/// How many times one instruction is rewritten.
const REWRITES: usize = 4;

/// How far away an equal value is still used, in place of computing it again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// It costs one instruction, or none where its user can fold it, which beats a register.
    Block,
    Function,
}

impl Fold<'_> {
    /// Folds any instruction but a phi or a terminator.
    #[inline]
    pub(super) fn fold_inst(&mut self, inst: Inst) -> Outcome {
        self.resolve_operands(inst);
        match self.func.op(inst) {
            Op::Load(access, _) => self.fold_load(inst, access),
            Op::Store(_) => self.fold_store(inst),
            Op::Guard(guard) => return self.fold_guard(inst, self.func.guard(guard)),
            Op::Refine(_) => return self.fold_refine(inst),
            Op::Overflowing(operator) => self.fold_overflowing(inst, operator),
            Op::Convert(how, _) if how.is_raw() => self.fold_address(inst),
            Op::Copy | Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Convert(..) => {
                self.compute(inst);
            }
            Op::Select | Op::Field | Op::Object(_) | Op::FunctionAddress(_) => self.compute(inst),
            Op::MultiplyAdd => self.compute(inst),
            Op::Unbox(_) if self.tagged.has(self.func, self.func.operands(inst)[0]) => {
                self.compute(inst)
            }
            Op::Unbox(_) => self.fold_unbox(inst),
            Op::Is(ty) => {
                self.rule_out_null(inst, self.func.named_type(ty));
                self.compute(inst);
            }
            Op::Box => self.fold_box(inst),
            _ => self.fold_effect(inst),
        }
        Outcome::GoesOn
    }

    /// Keeps an instruction of whose results nothing is known.
    pub(super) fn keep_unknown(&mut self, inst: Inst) -> Outcome {
        for &result in self.func.results(inst) {
            self.facts.of[result].visit = self.visit;
        }
        self.keep(inst);
        Outcome::GoesOn
    }

    /// Keeps an instruction that computes `result` from its operands.
    #[inline]
    pub(super) fn define(&mut self, inst: Inst, result: Value, range: Option<Range>) {
        let is_raw = self.findings.has_raw_words
            && !matches!(self.func.op(inst), Op::Compare(_) | Op::Is(_) | Op::Load(..))
            && self.func.operands(inst).iter().any(|&operand| self.facts.of[operand].is_raw);
        let fact = &mut self.facts.of[result];
        (fact.visit, fact.is_raw) = (self.visit, is_raw);
        if let Some(range) = range {
            fact.range = fact.range.meet(range);
        }
        self.keep(inst);
    }

    /// Folds an instruction whose one result depends on nothing but its operands.
    #[inline]
    pub(super) fn compute(&mut self, inst: Inst) {
        let result = self.func.results(inst)[0];
        for _ in 0..REWRITES {
            match self.rewrite(inst, result) {
                Rewrite::Stays => break,
                Rewrite::Same(value) => {
                    return self.facts.replace(result, self.facts.resolve(value));
                }
                Rewrite::Constant(bits) => return self.replace_by_constant(result, bits),
                Rewrite::One(op, operand) => self.func.replace(inst, op, &[operand]),
                Rewrite::Two(op, left, right) => self.func.replace(inst, op, &[left, right]),
            }
            if let Some(never_wraps) = self.never_wraps.items.get_mut(inst.index()) {
                *never_wraps = false;
            }
        }
        self.number(inst, result);
    }

    #[inline]
    fn number(&mut self, inst: Inst, result: Value) {
        let (facts, repr) = (&*self.facts, self.func.repr(result));
        let one = |topic, detail, value| Key::new(topic, detail, [facts.number(value), 0, 0]);
        let (key, reach, range) = match (self.func.op(inst), self.func.operands(inst)) {
            (Op::Binary(operator), &[left, right]) => {
                return self.number_binary(inst, operator, [left, right], result);
            }
            (Op::Convert(how, to), &[value]) => {
                let is_free = !self.func.repr(value).is_float() && !to.is_float();
                let key = one(Topic::Convert, how as u32 | (to as u32) << 8, value);
                let reach = if is_free { Reach::Block } else { Reach::Function };
                (key, reach, facts.range(value).converted(how))
            }
            (Op::Unary(operator), &[value]) => {
                let reach = if operator == UnaryOp::Not { Reach::Block } else { Reach::Function };
                (one(Topic::Unary, operator as u32, value), reach, Range::unary(operator, repr))
            }
            (Op::Select, &[condition, yes, no]) => {
                let range = facts.range(yes).join(facts.range(no));
                let ty = self.env.types().join(self.func.ty(yes), self.func.ty(no));
                let key =
                    Key::new(Topic::Select, 0, [condition, yes, no].map(|it| facts.number(it)));
                self.func.set_type(result, ty);
                (key, Reach::Function, Some(range))
            }
            (Op::MultiplyAdd, &[left, right, addend]) => {
                let operands = [left, right, addend].map(|it| facts.number(it));
                (Key::new(Topic::MultiplyAdd, 0, operands), Reach::Function, None)
            }
            (Op::Field, &[base, offset]) => {
                let operands = [facts.number(base), facts.number(offset), 0];
                (Key::new(Topic::Field, 0, operands), Reach::Block, None)
            }
            (Op::Box, &[value]) => (one(Topic::Box, 0, value), Reach::Block, None),
            (Op::Unbox(_), &[object]) => (one(Topic::Unbox, 0, object), Reach::Function, None),
            (Op::Object(id), _) => {
                (Key::new(Topic::Object, 0, [id.index() as u32, 0, 0]), Reach::Function, None)
            }
            (Op::FunctionAddress(id), _) => {
                (Key::new(Topic::Function, 0, [id.index() as u32, 0, 0]), Reach::Block, None)
            }
            // A test is fused with its user, and is known by its operands' orders and types.
            _ => return self.define(inst, result, None),
        };
        self.reuse_or_define(inst, result, (key, reach), range);
    }

    #[inline]
    fn number_binary(&mut self, inst: Inst, operator: BinaryOp, pair: [Value; 2], result: Value) {
        use BinaryOp::{Add, And, Mul, Rem, Shl, Sub, URem};
        let ([left, right], repr) = (pair, self.func.repr(result));
        let numbers = self.operand_numbers(operator, left, right);
        let key = Key::new(Topic::Binary, operator as u32, numbers);
        if !repr.is_integer() {
            let reach = if repr.is_float() { Reach::Function } else { Reach::Block };
            self.reuse_or_define(inst, result, (key, reach), None);
            return;
        }
        let (a, b) = (self.facts.range(left), self.facts.range(right));
        let range = match operator {
            Add | Sub | Mul => Range::exact(operator, a, b, repr),
            // A processor that guesses its way past the test for zero may give anything.
            _ if self.resists_speculation && operator.can_trap(repr) && b.low <= 0 => None,
            _ => Range::binary(operator, a, b, repr),
        };
        if let Some(only) = range.and_then(Range::single)
            && (!operator.can_trap(repr) || is_safe_division(self.func, inst))
        {
            return self.replace_by_constant(result, only as u64);
        }
        let is_cheap = matches!(operator, Add | And | Shl) && b.single().is_some();
        let reach = if is_cheap { Reach::Block } else { Reach::Function };
        if !self.reuse_or_define(inst, result, (key, reach), range) || range.is_none() {
            return;
        }
        match operator {
            Add | Sub => {
                self.note_counter(inst, left);
                self.relate_sum(operator, left, right, result);
            }
            Rem | URem if b.is_natural() => self.facts.limit(result, right, true),
            And if b.is_natural() && b.single().is_none() => self.facts.limit(result, right, false),
            _ => {}
        }
    }

    /// Remembers for the next run that a step from a phi does not wrap.
    #[inline]
    fn note_counter(&mut self, step: Inst, from: Value) {
        if self.is_in_loop
            && matches!(source(self.func, from), Some((Op::Phi(_), _)))
            && let Some(never_wraps) = self.never_wraps.items.get_mut(step.index())
        {
            self.has_new_counter |= !std::mem::replace(never_wraps, true);
        }
    }

    /// Notes what a sum or a difference that did not wrap is less than.
    #[inline]
    pub(super) fn relate_sum(&mut self, operator: BinaryOp, left: Value, right: Value, sum: Value) {
        let step = self.facts.range(right);
        let greatest_change = match operator {
            BinaryOp::Add => step.high,
            _ => step.low.saturating_neg(),
        };
        match (greatest_change, self.facts.strict_ceiling(left)) {
            (..=0, _) => self.facts.limit(sum, left, greatest_change < 0),
            (1, Some(ceiling)) => self.facts.limit(sum, ceiling, false),
            _ => {}
        }
    }

    #[inline]
    pub(super) fn operand_numbers(&self, operator: BinaryOp, a: Value, b: Value) -> [u32; 3] {
        let (a, b) = (self.facts.number(a), self.facts.number(b));
        if commutes(operator) { [a.min(b), a.max(b), 0] } else { [a, b, 0] }
    }

    /// Returns whether the instruction stays.
    #[inline]
    pub(super) fn reuse_or_define(
        &mut self,
        inst: Inst,
        result: Value,
        (key, reach): (Key, Reach),
        range: Option<Range>,
    ) -> bool {
        if let Some(earlier) = self.facts.table.get(key).map(|entry| entry.value) {
            if let Some(range) = range {
                self.facts.narrow(earlier, range);
            }
            let earlier = self.facts.resolve(earlier);
            if (reach == Reach::Function || self.is_local(earlier)) && self.fits(earlier, result) {
                self.facts.replace(result, earlier);
                return false;
            }
            self.facts.of[result].leader = self.facts.leader(earlier);
        }
        self.facts.table.insert(key, result, 0);
        self.define(inst, result, range);
        true
    }

    /// Whether the type of `value` allows it to stand for `result`.
    #[inline]
    pub(super) fn fits(&self, value: Value, result: Value) -> bool {
        self.env.types().is_subtype(self.func.ty(value), self.func.ty(result))
    }

    fn fold_overflowing(&mut self, inst: Inst, operator: CheckedOp) {
        let (&[left, right], &[wrapped, flag]) =
            (self.func.operands(inst), self.func.results(inst))
        else {
            unreachable!("the checker has counted them");
        };
        let Some(overflows) = self.overflows(operator, left, right) else {
            self.facts.of[flag].visit = self.visit;
            return self.define(inst, wrapped, None);
        };
        self.replace_by_constant(flag, overflows.into());
        let op = Op::Binary(wrapping(operator));
        let plain = self.func.add_inst_like(inst, op, &[left, right], &[wrapped]);
        self.compute(plain);
    }
}

/// Whether the operands can change places, if they are held alike.
#[inline]
pub(super) fn commutes(operator: BinaryOp) -> bool {
    use BinaryOp::{Add, And, Mul, MulHigh, Or, UMulHigh, Xor};
    matches!(operator, Add | Mul | MulHigh | UMulHigh | And | Or | Xor)
}

/// The width in bits of an integer, or of a `ptr`.
pub(super) fn width(repr: Repr) -> i64 {
    8 * i64::from(repr.bytes())
}

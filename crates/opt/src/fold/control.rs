//! Guards and terminators: what decides them, and what passing them shows.

use phinch_hir::{
    BinaryOp, Block, CheckedOp, Comparison, Condition, Exit, Guard, Inst, Op, Repr, TrapCode,
    UnaryOp, Value,
};

use super::Fold;
use super::table::{Key, Topic};
use super::walk::Leaves;
use crate::range::{Orders, Range};
use crate::side::{defining, source};

/// How deep `not`, `and` and `or` are followed.
const CONNECTIVES: u32 = 3;

/// Whether control can get past an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    GoesOn,
    Ends,
}

impl Fold<'_> {
    /// Folds a block's instructions. If it leaves by just one edge, the jump is the caller's to add.
    #[inline]
    pub(super) fn fold_body(&mut self, body: &[Inst]) -> Leaves {
        let (&last, inner) = body.split_last().expect("a checked block has a terminator");
        for &inst in inner {
            if self.fold_inst(inst) == Outcome::Ends {
                return Leaves::Nowhere;
            }
        }
        self.resolve_operands(last);
        let leaves = match (self.func.op(last), self.func.operands(last)) {
            (Op::Jump(target), _) => return Leaves::Only(target),
            (Op::Branch([yes, no]), &[condition]) => match self.decide_test(condition) {
                Some(holds) => return Leaves::Only(if holds { yes } else { no }),
                None if self.only_exits(no) => return self.guard_edge(condition, true, yes, no),
                None if self.only_exits(yes) => return self.guard_edge(condition, false, no, yes),
                None => Leaves::Anywhere,
            },
            (Op::Switch(targets), &[index]) => {
                let (targets, range) = (self.func.block_list(targets), self.facts.range(index));
                let case = |index: i64| (index as u64).min(targets.len() as u64 - 1) as usize;
                if (range.is_natural() || range.high < 0) && case(range.low) == case(range.high) {
                    return Leaves::Only(targets[case(range.low)]);
                }
                Leaves::Anywhere
            }
            _ => Leaves::Nowhere,
        };
        self.keep(last);
        leaves
    }

    #[inline]
    fn only_exits(&self, block: Block) -> bool {
        let Some((&last, inner)) = self.func.body(block).split_last() else { return false };
        /// Each guard gets a copy of the frame state.
        const MOST_SHARED_VALUES: usize = 16;
        let may_share = inner.is_empty() && self.func.operands(last).len() <= MOST_SHARED_VALUES;
        matches!(self.func.op(last), Op::Exit(_))
            && self.func.phis(block).is_empty()
            && (may_share || self.flow.predecessors(block).len() == 1)
            && inner.iter().all(|&inst| self.func.op(inst).is_virtual())
    }

    /// Turns a branch to a block that only exits into a guard, which the loop passes can hoist.
    fn guard_edge(&mut self, condition: Value, wanted: bool, next: Block, exits: Block) -> Leaves {
        let count = self.func.body(exits).len();
        for index in 0..count - 1 {
            self.fold_inst(self.func.body(exits)[index]);
        }
        let exit = self.func.body(exits)[count - 1];
        let Op::Exit(way_out) = self.func.op(exit) else { unreachable!("the block only exits") };
        self.operands.clear();
        self.operands.push(condition);
        self.operands.extend_from_slice(self.func.operands(exit));
        let op = Op::Guard(self.func.add_guard(Condition::Equals(wanted), way_out));
        let guard = self.func.add_inst_like(exit, op, self.operands, &[]);
        match self.fold_inst(guard) {
            Outcome::GoesOn => Leaves::Only(next),
            Outcome::Ends => Leaves::Nowhere,
        }
    }

    /// Learns what it takes for a terminator to go to `target`.
    #[inline]
    pub(super) fn assume_edge(&mut self, terminator: Inst, target: Block) {
        if let Op::Branch([yes, _]) = self.func.op(terminator) {
            self.assume(self.func.operands(terminator)[0], target == yes, CONNECTIVES);
        }
    }

    fn assume(&mut self, condition: Value, holds: bool, depth: u32) {
        if self.resists_speculation {
            return self.note_passed(condition, holds);
        }
        self.facts.narrow(condition, Range::new(holds.into(), holds.into()));
        match source(self.func, condition) {
            Some((Op::Compare(how), &[left, right])) => {
                let orders = if holds { Orders::of(how) } else { !Orders::of(how) };
                let repr = self.func.repr(left);
                self.facts.assume_orders(left, right, repr, orders);
                if repr == Repr::Object {
                    self.assume_identity(left, right, orders == Orders::EQUAL);
                }
            }
            Some((Op::Is(ty), &[object])) => {
                self.assume_membership(object, self.func.named_type(ty), holds);
            }
            Some((Op::Unary(UnaryOp::Not), &[inner])) if depth > 0 => {
                self.assume(inner, !holds, depth - 1);
            }
            Some((Op::Binary(operator), &[left, right]))
                if depth > 0 && operator == if holds { BinaryOp::And } else { BinaryOp::Or } =>
            {
                self.assume(left, holds, depth - 1);
                self.assume(right, holds, depth - 1);
            }
            _ => {}
        }
    }

    /// What a `bool` is here, if that is known.
    #[inline]
    pub(super) fn decide(&self, condition: Value) -> Option<bool> {
        if let Some(bit) = self.integer(condition) {
            return Some(bit != 0);
        }
        // Nothing has been learnt since an instruction that has only just been folded.
        let inst = defining(self.func, condition).filter(|inst| self.kept.last() != Some(inst))?;
        match (self.func.op(inst), self.func.operands(inst)) {
            (Op::Compare(how), &[left, right]) => self.decide_comparison(how, left, right),
            (Op::Is(ty), &[object]) => self.decide_membership(object, self.func.named_type(ty)),
            (Op::Unary(UnaryOp::Not), &[inner]) => self.integer(inner).map(|bit| bit == 0),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn decide_comparison(&self, how: Comparison, a: Value, b: Value) -> Option<bool> {
        let repr = self.func.repr(a);
        if repr == Repr::Object
            && let Some(are_same) = self.decide_identity(a, b)
        {
            return Some(are_same == (how == Comparison::Eq));
        }
        if repr.is_float()
            && let (Some(a), Some(b)) = (self.datum(a), self.datum(b))
        {
            return Op::Compare(how).evaluate(&[a, b]).map(|holds| holds.bits() != 0);
        }
        self.facts.orders(a, b, repr).decide(how)
    }

    pub(super) fn fold_guard(&mut self, inst: Inst, guard: Guard) -> Outcome {
        let (tested, kept) = (self.func.operands(inst)[0], self.kept.len());
        let passes = match guard.condition {
            Condition::Equals(wanted) => self.fold_test(inst, tested, wanted, guard.exit),
            Condition::Type(ty) => {
                let tested = self.rule_out_null(inst, ty);
                self.fold_narrowing(inst, tested, ty)
            }
            Condition::NoOverflow(operator) => self.fold_checked(inst, operator),
            _ => self.keep_unknown(inst),
        };
        if passes == Outcome::Ends {
            self.end_with(inst, guard.exit, guard.condition.tested_count());
        }
        self.findings.may_peel |= self.is_in_loop && self.kept.len() > kept;
        passes
    }

    /// Ends the block with an exit, whose state is the instruction's operands from `first` on.
    fn end_with(&mut self, inst: Inst, exit: Exit, first: usize) {
        self.operands.clear();
        self.operands.extend_from_slice(&self.func.operands(inst)[first..]);
        let exit = self.func.add_inst_like(inst, Op::Exit(exit), self.operands, &[]);
        self.keep(exit);
    }

    /// Ends the block in place of a promise that cannot be kept.
    pub(super) fn end_unreachably(&mut self, inst: Inst) {
        self.end_with(inst, Exit::Trap(TrapCode::Unreachable), self.func.operands(inst).len());
    }

    fn fold_test(&mut self, inst: Inst, condition: Value, wanted: bool, exit: Exit) -> Outcome {
        if let Some(found) = self.decide_test(condition) {
            return if found == wanted { Outcome::GoesOn } else { Outcome::Ends };
        }
        let outcome = match self.flag_of(inst, condition, wanted) {
            Some((operator, arithmetic)) => self.check_instead(inst, operator, arithmetic, exit),
            None => self.keep_unknown(inst),
        };
        self.assume(condition, wanted, CONNECTIVES);
        outcome
    }

    /// The arithmetic in this block whose overflow is all that a guard tests for.
    fn flag_of(&self, guard: Inst, condition: Value, wanted: bool) -> Option<(CheckedOp, Inst)> {
        let (flag, wanted) = match source(self.func, condition)? {
            (Op::Unary(UnaryOp::Not), &[inner]) => (inner, !wanted),
            _ => (condition, wanted),
        };
        let inst = defining(self.func, flag)?;
        let Op::Overflowing(operator) = self.func.op(inst) else { return None };
        let wrapped = self.func.results(inst)[0];
        let is_plain = !wanted && self.is_local(flag) && !self.findings.has_raw_words;
        let is_unchanged = self.facts.resolve(wrapped) == wrapped;
        (is_plain && is_unchanged && !self.func.operands(guard).contains(&wrapped))
            .then_some((operator, inst))
    }

    /// Does the arithmetic again, checked, in place of the guard. Later uses get that result.
    fn check_instead(&mut self, guard: Inst, how: CheckedOp, sum: Inst, exit: Exit) -> Outcome {
        let wrapped = self.func.results(sum)[0];
        let result = self.func.add_value_like(wrapped, self.func.ty(wrapped));
        self.operands.clear();
        self.operands.extend_from_slice(self.func.operands(sum));
        self.operands.extend_from_slice(&self.func.operands(guard)[1..]);
        let op = Op::Guard(self.func.add_guard(Condition::NoOverflow(how), exit));
        let checked = self.func.add_inst_like(guard, op, self.operands, &[result]);
        self.facts.catch_up(self.func);
        self.facts.rename(wrapped, result);
        self.fold_checked(checked, how)
    }

    fn fold_checked(&mut self, inst: Inst, operator: CheckedOp) -> Outcome {
        let (result, plain) = (self.func.results(inst)[0], wrapping(operator));
        let &[mut left, mut right, ..] = self.func.operands(inst) else { unreachable!() };
        if plain != BinaryOp::Sub && self.integer(left).is_some() {
            (left, right) = (right, left);
            self.func.operands_mut(inst).swap(0, 1);
        }
        match self.overflows(operator, left, right) {
            Some(true) => return Outcome::Ends,
            Some(false) => {
                self.func.replace(inst, Op::Binary(plain), &[left, right]);
                return self.fold_inst(inst);
            }
            None => {}
        }
        let operands = self.operand_numbers(plain, left, right);
        let key = Key::new(Topic::Checked, operator as u32, operands);
        if let Some(earlier) = self.facts.table.get(key) {
            self.facts.replace(result, earlier.value);
            return Outcome::GoesOn;
        }
        self.facts.table.insert(key, result, 0);
        self.facts.table.insert(Key::new(Topic::Binary, plain as u32, operands), result, 0);
        if self.resists_speculation {
            self.define(inst, result, None);
            return Outcome::GoesOn;
        }
        let (a, b) = (self.facts.range(left), self.facts.range(right));
        self.define(inst, result, Some(Range::checked(operator, a, b, self.func.repr(left))));
        if matches!(operator, CheckedOp::Add | CheckedOp::Sub) {
            self.relate_sum(plain, left, right, result);
        }
        Outcome::GoesOn
    }

    /// Whether checked arithmetic overflows, if that is known.
    pub(super) fn overflows(&self, operator: CheckedOp, a: Value, b: Value) -> Option<bool> {
        if let (Some(a), Some(b)) = (self.datum(a), self.datum(b)) {
            return Some(Op::Overflowing(operator).evaluate(&[a, b]).is_none());
        }
        let (left, right, repr) = (self.facts.range(a), self.facts.range(b), self.func.repr(a));
        let fits = Range::exact(wrapping(operator), left, right, repr).is_some();
        match operator {
            CheckedOp::Sub if self.facts.leader(a) == self.facts.leader(b) => Some(false),
            CheckedOp::Add | CheckedOp::Sub | CheckedOp::Mul => fits.then_some(false),
            CheckedOp::USub => self.decide_comparison(Comparison::ULt, a, b),
            _ => (fits && left.is_natural() && right.is_natural()).then_some(false),
        }
    }
}

/// The operator that gives the same result when there is no overflow.
pub(super) fn wrapping(operator: CheckedOp) -> BinaryOp {
    match operator {
        CheckedOp::Add | CheckedOp::UAdd => BinaryOp::Add,
        CheckedOp::Sub | CheckedOp::USub => BinaryOp::Sub,
        CheckedOp::Mul | CheckedOp::UMul => BinaryOp::Mul,
        _ => unreachable!("`{operator}` has no wrapping form"),
    }
}

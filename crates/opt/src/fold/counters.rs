//! Bounds for a loop's counters, from a look ahead at the instructions that step and test them.
//!
//! In `i = phi 0, i + 1`, `i` is never negative if the sum cannot wrap: because it is checked,
//! because the test at the bottom bounds `i`, or because an earlier run has shown that.

use phinch_hir::{BinaryOp, Block, CheckedOp, Comparison, Condition, Inst, Op, Repr, Value};

use super::Fold;
use crate::range::{Orders, Range};
use crate::side::{NONE, defining, source, terminator};

/// How many steps and phis are followed from a back edge to the counter.
const COUNTER_STEPS: usize = 6;

impl Fold<'_> {
    /// A counter that only rises is never less than it started, and one that only falls never more.
    pub(super) fn bound_counter(&mut self, header: Block, phi: Inst, counter: Value) {
        let (mut start, mut back) = (None, None);
        for (source, input) in self.func.phi_inputs(phi) {
            let is_forward = self.walk.is_forward(source, header);
            let edge = if is_forward { &mut start } else { &mut back };
            if !is_forward || self.walk.is_taken(source, header) {
                let input = self.facts.resolve(input);
                match *edge {
                    None => *edge = Some((Some(source), input)),
                    Some((_, other)) if other == input => *edge = Some((None, input)),
                    Some(_) => return,
                }
            }
        }
        let (Some((_, start)), Some((latch, next))) = (start, back) else { return };
        let first = self.facts.range(start);
        if let Some((limit, orders)) = latch.and_then(|latch| self.latch_test(latch, header, next))
        {
            self.bound_by_test(counter, start, limit, orders);
        }
        match self.change(next, counter) {
            Some(change) if change.is_natural() => {
                self.facts.narrow(counter, Range::new(first.low, i64::MAX));
            }
            Some(change) if change.high <= 0 => {
                self.facts.narrow(counter, Range::new(i64::MIN, first.high));
                if first.single().is_none() {
                    self.facts.limit(counter, start, false);
                }
            }
            _ => {}
        }
    }

    /// What `next` is compared with before the back edge is taken, and how they are then ordered.
    fn latch_test(&self, latch: Block, header: Block, next: Value) -> Option<(Value, Orders)> {
        let branch = terminator(self.func, latch);
        let Op::Branch([yes, _]) = self.func.op(branch) else { return None };
        let (Op::Compare(how), &[left, right]) = source(self.func, self.func.operands(branch)[0])?
        else {
            return None;
        };
        let orders = if yes == header { Orders::of(how) } else { !Orders::of(how) };
        let (limit, orders) = match (left == next, right == next) {
            (true, _) => (right, orders),
            (_, true) => (left, orders.mirrored()),
            _ => return None,
        };
        Some((self.facts.resolve(limit), orders))
    }

    /// The counter is `start`, or has passed the test against `limit`.
    fn bound_by_test(&mut self, counter: Value, start: Value, limit: Value, orders: Orders) {
        let repr = self.func.repr(counter);
        let is_invariant = self.facts.of[limit].visit < self.visit;
        let bounds = if is_invariant { self.facts.range(limit) } else { Range::of_repr(repr) };
        let (first, orders) =
            (self.facts.range(start), orders & Orders::between(Range::ALL, bounds));
        let gap = i64::from(orders.within(!Orders::EQUAL));
        if orders.within(Orders::of(Comparison::Le)) {
            let high = first.high.max(bounds.high.saturating_sub(gap));
            self.facts.narrow(counter, Range::new(i64::MIN, high));
        } else if orders.within(Orders::of(Comparison::Ge)) {
            let low = first.low.min(bounds.low.saturating_add(gap));
            self.facts.narrow(counter, Range::new(low, i64::MAX));
        }
        if is_invariant && self.facts.orders(start, limit, repr).within(orders) {
            self.facts.assume_orders(counter, limit, repr, orders);
        }
    }

    /// A range with the signs of all that a trip can add to the counter, if no step can wrap.
    fn change(&self, next: Value, counter: Value) -> Option<Range> {
        let mut unexplained = [next; COUNTER_STEPS];
        let (mut count, mut change) = (1, Range::new(0, 0));
        for _ in 0..COUNTER_STEPS {
            count -= 1;
            let value = self.facts.resolve(unexplained[count]);
            let from =
                if value == counter { &[][..] } else { self.step(value, counter, &mut change)? };
            unexplained.get_mut(count..count + from.len())?.copy_from_slice(from);
            count += from.len();
            if count == 0 {
                return Some(change);
            }
        }
        None
    }

    /// What a value of the loop is made from. What it adds to that goes into `change`.
    fn step(&self, value: Value, counter: Value, change: &mut Range) -> Option<&[Value]> {
        let inst = defining(self.func, value).filter(|_| self.facts.of[value].visit == NONE)?;
        let operands = self.func.operands(inst);
        let (operator, never_wraps) = match self.func.op(inst) {
            Op::Phi(_) => return Some(operands),
            Op::Binary(operator) => {
                (operator, self.never_wraps.items.get(inst.index()) == Some(&true))
            }
            Op::Guard(guard) => match self.func.guard(guard).condition {
                Condition::NoOverflow(CheckedOp::Add) => (BinaryOp::Add, true),
                Condition::NoOverflow(CheckedOp::Sub) => (BinaryOp::Sub, true),
                _ => return None,
            },
            _ => return None,
        };
        let (by, repr) = (self.facts.range(self.facts.resolve(operands[1])), self.func.repr(value));
        let stays_in_range =
            || Range::exact(operator, self.facts.range(counter), by, repr).is_some();
        if !matches!(operator, BinaryOp::Add | BinaryOp::Sub)
            || !(never_wraps || operands[0] == counter && stays_in_range())
        {
            return None;
        }
        *change = change.join(Range::exact(operator, Range::new(0, 0), by, Repr::I64)?);
        Some(&operands[..1])
    }
}

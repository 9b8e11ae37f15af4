//! Phis: those with one value go, the rest get ranges and types, and a loop's counters get bounds.
//!
//! A loop's header is met before its back edges, so its phis are completed after the walk.

use phinch_hir::{
    BinaryOp, Block, BlockList, CheckedOp, Comparison, Condition, Context, ControlFlow,
    Environment, Function, Inst, Op, Repr, Type, Value,
};

use super::walk::Entrance;
use super::{Fold, Folder};
use crate::range::{Orders, Range};
use crate::side::{NONE, defining, source, terminator};

/// Finding an edge's inputs takes a search, which is skipped for a block with more edges.
const FEW_EDGES: usize = 8;
/// How many steps and phis are followed from a back edge to the counter.
const COUNTER_STEPS: usize = 6;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    labels: Vec<Block>,
    types: Vec<(Value, Type)>,
}

impl Fold<'_> {
    /// Gives the phis on an edge the narrowed objects that are in force at its source.
    pub(super) fn rename_inputs(&mut self, source: Block, target: Block) {
        if self.flow.predecessors(target).len() > FEW_EDGES {
            return;
        }
        for index in 0..self.func.phis(target).len() {
            let phi = self.func.phis(target)[index];
            let edge = self.func.phi_inputs(phi).position(|input| input.0 == source);
            if let Some(input) = edge.map(|edge| &mut self.func.operands_mut(phi)[edge]) {
                *input = self.facts.resolve(*input);
            }
        }
    }

    pub(super) fn fold_phis(&mut self, block: Block, entrance: Entrance) {
        self.walk.joins.push(block);
        for index in 0..self.func.phis(block).len() {
            let phi = self.func.phis(block)[index];
            let result = self.func.results(phi)[0];
            let fact = &mut self.facts.of[result];
            fact.visit = self.visit;
            fact.is_raw = self.findings.has_raw_words && entrance != Entrance::Plain;
            match entrance {
                Entrance::Plain => self.fold_join(block, phi, result),
                Entrance::Header if self.func.repr(result).is_integer() => {
                    self.bound_counter(block, phi, result);
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn fold_join(&mut self, block: Block, phi: Inst, result: Value) {
        let (facts, walk) = (&*self.facts, &*self.walk);
        let taken = self.func.phi_inputs(phi).filter(|input| walk.is_taken(input.0, block));
        let mut inputs = taken.map(|input| facts.resolve(input.1));
        let first = inputs.next().expect("an edge led here");
        let (leader, is_object) = (facts.leader(first), self.func.repr(result) == Repr::Object);
        let (mut range, mut ty) = (facts.range(first), self.func.ty(first));
        let (mut are_same, mut are_equal, mut is_raw) = (true, true, facts.of[first].is_raw);
        for input in inputs {
            let fact = &facts.of[input];
            are_same &= input == first;
            are_equal &= fact.leader == leader;
            is_raw |= fact.is_raw;
            range = range.join(facts.of[fact.leader].range);
            if is_object {
                ty = self.env.types().join(ty, self.func.ty(input));
            }
        }
        if is_object {
            self.func.set_type(result, ty);
        }
        // A leader of all the inputs dominates them all, and so the join.
        let common = if are_same { first } else { facts.resolve(leader) };
        if are_equal && self.fits(common, result) {
            return self.facts.replace(result, common);
        }
        if are_equal && is_object {
            let (op, refined) =
                (Op::Refine(self.func.add_named_type(ty)), self.func.add_value_like(result, ty));
            let refine = self.func.add_inst_like(phi, op, &[common], &[refined]);
            self.facts.catch_up(self.func);
            self.facts.replace(result, refined);
            self.fold_narrowing(refine, common, ty);
            return;
        }
        let fact = &mut self.facts.of[result];
        (fact.range, fact.is_raw) = (fact.range.meet(range), is_raw);
    }

    /// A counter that only rises is never less than it started, and one that only falls never more.
    fn bound_counter(&mut self, header: Block, phi: Inst, counter: Value) {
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

impl Folder {
    /// Removes dead blocks and edges, resolves the phis' inputs, and drops the phis that have one
    /// value. Returns whether that has shown more about an object in a loop.
    pub(super) fn complete_phis(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> bool {
        let flow =
            if self.walk.has_new_edges { context.flow(func) } else { context.control_flow() };
        if self.walk.has_new_edges {
            func.retain_blocks(|block| flow.is_reachable(block));
        }
        self.walk.joins.retain(|&block| flow.is_reachable(block));
        self.phis.types.clear();
        let mut has_lost_phis = false;
        // Inner loops first, since an outer phi may have a second value only by way of theirs.
        for index in (0..self.walk.joins.len()).rev() {
            has_lost_phis |= self.complete_block(flow, func, self.walk.joins[index]);
        }
        if has_lost_phis {
            self.resolve_all(func, flow);
        }
        if self.phis.types.is_empty() {
            return has_lost_phis && self.facts.has_objects;
        }
        context.infer_types(env, func);
        has_lost_phis || self.phis.types.iter().any(|&(phi, before)| func.ty(phi) != before)
    }

    /// Returns whether a phi has gone that the walk took for a value of its own.
    fn complete_block(&mut self, flow: &ControlFlow, func: &mut Function, block: Block) -> bool {
        let is_header = self.walk.stops[block].entrance != Entrance::Plain;
        let (mut relabelled, mut has_lost_phis) = (None, false);
        self.kept.clear();
        for index in 0..func.phis(block).len() {
            let phi = func.phis(block)[index];
            let result = func.results(phi)[0];
            if self.facts.resolve(result) != result {
                continue;
            }
            self.update_inputs(flow, func, (block, phi), &mut relabelled);
            let is_other = |input: &&Value| self.facts.leader(**input) != result;
            let mut others = func.operands(phi).iter().filter(is_other);
            if let Some(&first) = others.next()
                && others.all(|&input| self.is_same(func, input, first))
            {
                self.facts.replace(result, first);
                has_lost_phis = true;
                continue;
            }
            if is_header && func.repr(result) == Repr::Object {
                self.phis.types.push((result, func.ty(result)));
            }
            self.kept.push(phi);
        }
        func.set_phis(block, &self.kept);
        has_lost_phis
    }

    #[inline]
    fn is_same(&self, func: &Function, a: Value, b: Value) -> bool {
        a == b
            || self.facts.leader(a) == self.facts.leader(b)
                && func.is_literal(a)
                && func.is_literal(b)
    }

    /// `relabelled` has the last labels seen, and what they became: a block's phis often share them.
    #[inline]
    fn update_inputs(
        &mut self,
        flow: &ControlFlow,
        func: &mut Function,
        (block, phi): (Block, Inst),
        relabelled: &mut Option<(BlockList, BlockList)>,
    ) {
        let Op::Phi(old) = func.op(phi) else { unreachable!("it is among the phis") };
        let walk = &self.walk;
        let host = |source: Block| walk.stops[source].host;
        let is_live =
            |source: Block| walk.is_taken(source, block) && flow.is_reachable(host(source));
        let new = match *relabelled {
            _ if !walk.has_new_edges => old,
            Some((seen, new)) if seen == old => new,
            _ => {
                let sources = func.block_list(old);
                self.phis.labels.clear();
                self.phis
                    .labels
                    .extend(sources.iter().filter(|&&it| is_live(it)).map(|&it| host(it)));
                let is_same = sources == self.phis.labels;
                if is_same { old } else { func.add_block_list(self.phis.labels.iter().copied()) }
            }
        };
        *relabelled = Some((old, new));
        if func.block_list(new).len() == func.operands(phi).len() {
            func.set_op(phi, Op::Phi(new));
        } else {
            self.operands.clear();
            self.operands.extend(func.phi_inputs(phi).filter(|it| is_live(it.0)).map(|it| it.1));
            func.replace(phi, Op::Phi(new), &self.operands);
        }
        func.operands_mut(phi).iter_mut().for_each(|it| *it = self.facts.resolve_for_good(*it));
    }

    fn resolve_all(&mut self, func: &mut Function, flow: &ControlFlow) {
        for &block in flow.order() {
            self.unread.clear();
            self.unread.extend(func.insts(block));
            for &inst in &self.unread {
                func.operands_mut(inst)
                    .iter_mut()
                    .for_each(|it| *it = self.facts.resolve_for_good(*it));
            }
        }
    }
}

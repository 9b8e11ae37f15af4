//! Phis: those with one value go, and the rest get ranges and types.
//!
//! A loop's header is met before its back edges, so its phis are completed after the walk.

use phinch_hir::{
    Block, BlockList, Context, ControlFlow, Environment, Function, Inst, Op, Repr, Type, Value,
};

use super::walk::{Entrance, Leaves};
use super::{Fold, Folder};
use crate::range::Range;
use crate::side::{Side, terminator};

/// Finding an edge's inputs takes a search, which is skipped for a block with more edges.
const FEW_EDGES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    labels: Vec<Block>,
    types: Vec<(Value, Type)>,
}

/// The ranges of phis' inputs on their own edges, where more is known of them than at the join.
/// Those of a header are whole only after the walk, and serve the next run.
#[derive(Debug, Default)]
pub(super) struct Arrivals {
    /// They take time, and pay only in code that is dense in checks.
    pub(super) are_wanted: bool,
    now: Side<Value, Range>,
    last_run: Side<Value, Range>,
    /// What this run took for the range of each header's phi that no earlier run has seen.
    guesses: Vec<(Value, Range)>,
}

impl Arrivals {
    pub(super) fn start_function(&mut self, func: &Function) {
        const INSTRUCTIONS_TO_A_GUARD: usize = 32;
        self.are_wanted = func.guard_count() * INSTRUCTIONS_TO_A_GUARD >= func.inst_count();
        self.now.items.clear();
    }

    pub(super) fn start_run(&mut self, func: &Function) {
        std::mem::swap(&mut self.now, &mut self.last_run);
        self.now.reset(if self.are_wanted { func.value_count() } else { 0 }, Range::EMPTY);
        self.guesses.clear();
    }

    /// Whether the next run would start a loop with a narrower range.
    pub(super) fn have_news(&self) -> bool {
        self.guesses.iter().any(|&(phi, guess)| guess.meet(self.now.get(phi)) != guess)
    }
}

impl Fold<'_> {
    /// Gives the phis on an edge the narrowed objects and ranges that are in force on it.
    pub(super) fn pass_inputs(&mut self, source: Block, leaves: Leaves, target: Block) {
        if self.func.phis(target).is_empty() || self.flow.predecessors(target).len() > FEW_EDGES {
            return;
        }
        let mark = self.facts.mark();
        if self.arrivals.are_wanted && leaves == Leaves::Anywhere {
            self.assume_edge(terminator(self.func, source), target);
        }
        for index in 0..self.func.phis(target).len() {
            let phi = self.func.phis(target)[index];
            let edge = self.func.phi_inputs(phi).position(|input| input.0 == source);
            let result = self.func.results(phi)[0];
            let input = &mut self.func.operands_mut(phi)[edge.expect("a phi names every edge")];
            *input = self.facts.resolve(*input);
            if let Some(range) = self.arrivals.now.items.get_mut(result.index()) {
                *range = range.join(self.facts.range(*input));
            }
        }
        self.facts.restore(mark);
    }

    pub(super) fn fold_phis(&mut self, block: Block, entrance: Entrance) {
        self.walk.joins.push(block);
        for index in 0..self.func.phis(block).len() {
            let phi = self.func.phis(block)[index];
            let result = self.func.results(phi)[0];
            let fact = &mut self.facts.of[result];
            fact.visit = self.visit;
            fact.is_raw = self.findings.has_raw_words && entrance != Entrance::Plain;
            fact.range = fact.range.meet(self.arrivals.last_run.get(result));
            match entrance {
                Entrance::Plain => self.fold_join(block, phi, result),
                Entrance::Header
                    if self.func.repr(result).is_integer() && !self.resists_speculation =>
                {
                    self.bound_counter(block, phi, result);
                    if self.arrivals.last_run.get(result) == Range::EMPTY {
                        self.arrivals.guesses.push((result, self.facts.range(result)));
                    }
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
        fact.range = fact.range.meet(range).meet(self.arrivals.now.get(result));
        fact.is_raw = is_raw;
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

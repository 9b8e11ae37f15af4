//! Removes redundant phis, and rewrites their uses.
//!
//! A phi is trivial if it has one input besides itself. A set of phis can be redundant though none
//! is trivial: in an irreducible loop, or where equal variables are swapped. Braun finds those with
//! nested searches for strongly connected components, which is quadratic in the nesting. Here they
//! fall out of one dominator tree: let values flow from a root through the other definitions into
//! phis, and a phi is redundant exactly when some value dominates it.

use crate::entity::{Block, Groups, Inst, NONE, Table, Value};
use crate::flow::Dominators;
use crate::ir::{Definition, Function};

/// Which values stand for others: a union-find forest.
#[derive(Debug, Default)]
pub(crate) struct Forwarding {
    targets: Vec<Value>,
}

impl Forwarding {
    pub(crate) fn reset(&mut self, value_count: usize) {
        self.targets.clear();
        self.grow(value_count);
    }

    fn grow(&mut self, value_count: usize) {
        self.targets.extend((self.targets.len()..value_count).map(Value::new));
    }

    /// Makes `from`, which stands for nothing else yet, stand for `to`.
    #[inline]
    pub(crate) fn forward(&mut self, from: Value, to: Value) {
        self.targets[from.index()] = self.resolve(to);
    }

    /// Nothing could predict whether a value is forwarded, so the first step does not ask.
    #[inline]
    pub(crate) fn resolve(&mut self, value: Value) -> Value {
        let step = |value: Value| self.targets.get(value.index()).copied().unwrap_or(value);
        let next = step(value);
        if step(next) == next { next } else { self.follow(value) }
    }

    fn resolve_all(&mut self, values: &mut [Value]) {
        for index in 0..self.targets.len() {
            let next = self.targets[index];
            if self.targets.get(next.index()).is_some_and(|&further| further != next) {
                self.targets[index] = self.follow(next);
            }
        }
        let targets = &self.targets[..];
        values.iter_mut().for_each(|it| *it = *targets.get(it.index()).unwrap_or(it));
    }

    fn follow(&mut self, mut value: Value) -> Value {
        while let Some(&next) = self.targets.get(value.index())
            && next != value
        {
            let skipped = self.targets.get(next.index()).copied().unwrap_or(next);
            self.targets[value.index()] = skipped;
            value = skipped;
        }
        value
    }
}

/// Phis that are not in their blocks yet, since they may turn out to be redundant.
#[derive(Debug, Default)]
pub(crate) struct PhiSet {
    pub(crate) forwarding: Forwarding,
    candidates: Vec<(Block, Inst)>,
    /// The flow graph's node for each value, and the reverse. Node 0 is the root.
    nodes: Table<Value, u32>,
    values: Table<u32, Value>,
    edges: Vec<(u32, u32)>,
    successors: Groups<u32, u32>,
    dominators: Dominators<u32>,
}

impl PhiSet {
    pub(crate) fn clear(&mut self) {
        self.candidates.clear();
    }

    /// Adds a phi, which must have one result.
    #[inline]
    pub(crate) fn add(&mut self, block: Block, phi: Inst) {
        self.candidates.push((block, phi));
    }

    /// Puts the phis that are needed in their blocks, and resolves every operand of the function.
    pub(crate) fn install(&mut self, func: &mut Function) {
        self.forwarding.grow(func.value_count());
        self.remove_trivial(func);
        if !self.candidates.is_empty() {
            self.remove_dominated(func);
        }
        for (block, phi) in self.candidates.drain(..) {
            func.blocks[block].phis.push(&mut func.inst_lists, phi);
        }
        self.forwarding.resolve_all(&mut func.operands);
    }

    /// One cheap pass, which only makes the graph smaller.
    fn remove_trivial(&mut self, func: &Function) {
        self.candidates.retain(|&(_, phi)| {
            let result = func.results(phi)[0];
            let inputs = func.operands(phi).iter().map(|&input| self.forwarding.resolve(input));
            let mut others = inputs.filter(|&input| input != result);
            match others.next() {
                Some(first) if others.all(|input| input == first) => {
                    self.forwarding.forward(result, first);
                    false
                }
                _ => true,
            }
        });
    }

    fn remove_dominated(&mut self, func: &Function) {
        self.nodes.reset(func.value_count(), NONE);
        self.values.reset(1, Value(NONE));
        self.edges.clear();
        for &(_, phi) in &self.candidates {
            let result = func.results(phi)[0];
            self.nodes[result] = self.values.push(result);
        }
        let last_phi = self.candidates.len() as u32;
        for (node, &(_, phi)) in (1..).zip(&self.candidates) {
            for &input in func.operands(phi) {
                let input = self.forwarding.resolve(input);
                if func.definition(input) == Definition::None {
                    // Keep the phi, for the checker to find its fault.
                    self.edges.push((0, node));
                    continue;
                }
                if self.nodes[input] == NONE {
                    self.nodes[input] = self.values.push(input);
                    self.edges.push((0, self.nodes[input]));
                }
                self.edges.push((self.nodes[input], node));
            }
        }
        self.successors.fill(self.values.len(), &self.edges);
        self.dominators.compute(self.values.len(), 0, |node| self.successors.get(node));
        for number in 1..self.dominators.reached() as u32 {
            let (node, above) = (self.dominators.node(number), self.dominators.dominator(number));
            if node <= last_phi && above != 0 {
                let replacement = self.values[self.dominators.node(above)];
                self.forwarding.forward(self.values[node], replacement);
            }
        }
        self.candidates.retain(|&(_, phi)| {
            let result = func.results(phi)[0];
            self.forwarding.resolve(result) == result
        });
    }
}

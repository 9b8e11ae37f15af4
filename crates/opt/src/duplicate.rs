//! Copies blocks for some of the edges into them. Threading, peeling and rotating all come to this.
//!
//! Needs: a *region*, which is entered only at its first block, the head.
//! Gives: a copy that the chosen edges enter instead. Edges that leave the region, or go back to
//! its head, lead from the copy to where they led from the original.
//!
//! Each value of the region becomes a variable, which the original and the copy both assign, and
//! SSA construction finds the phis. That takes a pass over the function, so copies come in batches.

use phinch_hir::{Block, Context, Environment, Function, Inst, Op, Repr, Value, Variable};

use crate::side::{Side, terminator};
use crate::states::Privatizer;

/// No block of a batch is both copied and redirected, so its copies cannot affect each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Free,
    Copied,
    Redirected,
}

#[derive(Clone, Copy, Debug)]
struct Twin {
    variable: Variable,
    /// The block of the original.
    home: Block,
    /// Its latest copy.
    copy: Value,
}

/// The edge from `source` to `target` has gone, or `copy` now has one like it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    target: Block,
    source: Block,
    copy: Option<Block>,
}

#[derive(Debug, Default)]
pub(crate) struct Duplicator {
    pub(crate) privatizer: Privatizer,
    is_started: bool,
    roles: Side<Block, Role>,
    /// The copies of the present region's blocks.
    copies: Side<Block, Option<Block>>,
    twins: Side<Value, Option<Twin>>,
    changes: Vec<Change>,
    /// One phi's inputs, by source.
    inputs: Side<Block, Option<Value>>,
    insts: Vec<Inst>,
    labels: Vec<Block>,
    operands: Vec<Value>,
    results: Vec<Value>,
}

impl Duplicator {
    /// Copies `region` for the edges from `sources`, unless that clashes with an earlier copy.
    /// The head must keep some other edge. Returns whether the copy was made.
    pub(crate) fn copy(
        &mut self,
        context: &mut Context,
        func: &mut Function,
        region: &[Block],
        sources: &[Block],
    ) -> bool {
        // A stack slot is its own identity, so a copy would be another slot.
        let mut insts = region.iter().flat_map(|&block| func.body(block));
        if insts.any(|&inst| func.op(inst).stack_bytes().is_some()) {
            return false;
        }
        self.start(context, func);
        let has = |blocks: &[Block], role| blocks.iter().any(|&block| self.roles[block] == role);
        if has(region, Role::Redirected) || has(sources, Role::Copied) {
            return false;
        }
        for &block in region {
            self.roles[block] = Role::Copied;
            let copy = func.add_block_like(block);
            self.copies[block] = Some(copy);
            self.copy_values(context, func, block, copy);
        }
        let (head, new_head) = (region[0], self.copies[region[0]]);
        for &source in sources {
            self.roles[source] = Role::Redirected;
            self.changes.push(Change { target: head, source, copy: None });
            let ending = terminator(func, source);
            let op = self.retarget(func, ending, |_, it| new_head.filter(|_| it == head));
            func.set_op(ending, op);
        }
        for &block in region {
            self.copy_block(func, block, head, sources);
        }
        region.iter().for_each(|&block| self.copies[block] = None);
        true
    }

    fn start(&mut self, context: &mut Context, func: &mut Function) {
        if !std::mem::replace(&mut self.is_started, true) {
            self.privatizer.run(func);
            context.start_variables();
            self.roles.reset(func.block_count(), Role::Free);
            self.copies.reset(func.block_count(), None);
            self.twins.reset(func.value_count(), None);
        }
    }

    fn copy_values(&mut self, context: &mut Context, func: &mut Function, home: Block, to: Block) {
        self.results.clear();
        self.results.extend(func.insts(home).flat_map(|inst| func.results(inst)));
        for &value in &self.results {
            let copy = func.add_value_like(value, func.ty(value));
            let variable = self.twins[value].map(|twin| twin.variable).unwrap_or_else(|| {
                let variable = context.declare_variable(func, value, func.repr(value));
                context.write_variable(home, variable, value);
                variable
            });
            context.write_variable(to, variable, copy);
            self.twins[value] = Some(Twin { variable, home, copy });
        }
    }

    /// The value that the present copy has for one of the original's.
    fn in_copy(&self, value: Value) -> Value {
        let twin = self.twins.get(value).filter(|twin| self.copies[twin.home].is_some());
        twin.map_or(value, |twin| twin.copy)
    }

    fn copy_of(&self, block: Block) -> Option<Block> {
        self.copies.items.get(block.index()).copied().flatten()
    }

    fn copy_block(&mut self, func: &mut Function, block: Block, head: Block, sources: &[Block]) {
        let copy = self.copies[block].expect("it is in the region");
        self.insts.clear();
        for index in 0..func.phis(block).len() {
            let phi = func.phis(block)[index];
            self.labels.clear();
            self.operands.clear();
            for (source, input) in func.phi_inputs(phi) {
                let (source, input) = match self.copy_of(source) {
                    Some(copy) if block != head => (copy, self.in_copy(input)),
                    _ if sources.contains(&source) => (source, input),
                    _ => continue,
                };
                self.labels.push(source);
                self.operands.push(input);
            }
            let op = Op::Phi(func.add_block_list(self.labels.iter().copied()));
            self.copy_inst(func, phi, op);
        }
        func.set_phis(copy, &self.insts);

        self.insts.clear();
        for index in 0..func.body(block).len() {
            let inst = func.body(block)[index];
            let mut operands = std::mem::take(&mut self.operands);
            operands.clear();
            operands.extend(func.operands(inst).iter().map(|&operand| self.in_copy(operand)));
            self.operands = operands;
            let op = self.retarget(func, inst, |this, it| this.copy_of(it).filter(|_| it != head));
            self.copy_inst(func, inst, op);
        }
        func.set_body(copy, &self.insts);
        for &target in func.successors(block) {
            if target == head || self.copy_of(target).is_none() {
                self.changes.push(Change { target, source: block, copy: Some(copy) });
            }
        }
    }

    /// The operands are in `self.operands`.
    fn copy_inst(&mut self, func: &mut Function, inst: Inst, op: Op) {
        let twins = func.results(inst).iter().filter_map(|&result| self.twins[result]);
        self.results.clear();
        self.results.extend(twins.map(|twin| twin.copy));
        self.insts.push(func.add_inst_like(inst, op, &self.operands, &self.results));
    }

    /// The instruction's operation, with other targets where `moved` has them.
    fn retarget(
        &mut self,
        func: &mut Function,
        inst: Inst,
        moved: impl Fn(&Self, Block) -> Option<Block>,
    ) -> Op {
        let mut labels = std::mem::take(&mut self.labels);
        let moved = |target| moved(self, target).unwrap_or(target);
        let op = match func.op(inst) {
            Op::Jump(target) => Op::Jump(moved(target)),
            Op::Branch(targets) => Op::Branch(targets.map(moved)),
            Op::Switch(targets) => {
                labels.clear();
                labels.extend(func.block_list(targets).iter().copied().map(moved));
                Op::Switch(func.add_block_list(labels.iter().copied()))
            }
            op => op,
        };
        self.labels = labels;
        op
    }

    /// Restores SSA form. Returns whether anything was copied.
    pub(crate) fn finish(
        &mut self,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> bool {
        if !std::mem::take(&mut self.is_started) {
            return false;
        }
        let mut changes = std::mem::take(&mut self.changes);
        changes.sort_unstable();
        changes.dedup();
        self.inputs.reset(func.block_count(), None);
        for group in changes.chunk_by(|a, b| a.target == b.target) {
            for index in 0..func.phis(group[0].target).len() {
                self.update_phi(func, func.phis(group[0].target)[index], group);
            }
        }
        changes.clear();
        self.changes = changes;
        let has_narrow_types = self.read_variables(context, func);
        context.finish_variables(env, func, has_narrow_types);
        true
    }

    fn update_phi(&mut self, func: &mut Function, phi: Inst, changes: &[Change]) {
        func.phi_inputs(phi).for_each(|(source, input)| self.inputs[source] = Some(input));
        self.labels.clear();
        self.operands.clear();
        for change in changes {
            match change.copy {
                Some(copy) => {
                    self.labels.push(copy);
                    self.operands.extend(self.inputs[change.source]);
                }
                None => self.inputs[change.source] = None,
            }
        }
        for (source, input) in func.phi_inputs(phi).filter(|it| self.inputs[it.0].is_some()) {
            self.labels.push(source);
            self.operands.push(input);
        }
        let labels = func.add_block_list(self.labels.iter().copied());
        func.replace(phi, Op::Phi(labels), &self.operands);
    }

    /// Makes each use of a copied value outside its own block a read of its variable. Returns
    /// whether any such value has a narrower type than a new phi would get.
    fn read_variables(&mut self, context: &mut Context, func: &mut Function) -> bool {
        let mut has_narrow_types = false;
        for position in 0..func.blocks().len() {
            let block = func.blocks()[position];
            self.insts.clear();
            let is_copied = |&operand: &Value| self.twins.get(operand).is_some();
            self.insts
                .extend(func.insts(block).filter(|&it| func.operands(it).iter().any(is_copied)));
            for &inst in &self.insts {
                for index in 0..func.operands(inst).len() {
                    let operand = func.operands(inst)[index];
                    let at = match func.op(inst) {
                        Op::Phi(labels) => func.block_list(labels)[index],
                        _ => block,
                    };
                    if let Some(twin) = self.twins.get(operand).filter(|twin| twin.home != at) {
                        let repr = func.repr(operand);
                        has_narrow_types |= repr == Repr::Object || func.ty(operand) != repr.ty();
                        func.operands_mut(inst)[index] =
                            context.read_variable(func, at, twin.variable);
                    }
                }
            }
        }
        has_narrow_types
    }
}

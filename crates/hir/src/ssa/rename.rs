//! SSA construction as a pass: replays a finished function's reads and writes.
//!
//! Needs: phis, if there are any, that pass the checker's rules for them.
//! Gives: the events for [`Construction::seal`]. A variable's first assignment keeps its value,
//! and each later one gets a new value with the same name.

use super::Construction;
use crate::entity::{Block, Inst, Table, Value, Variable};
use crate::facts::{Assignments, Tracking, VariableFacts};
use crate::flow::ControlFlow;
use crate::ir::{Definition, Function, Op};
use crate::types::Repr;

#[derive(Clone, Copy, Debug)]
struct Renamed {
    variable: Variable,
    /// Whether the original value already has its one definition.
    taken: bool,
}

struct Renaming<'a> {
    ssa: &'a mut Construction,
    func: &'a mut Function,
    /// `None` for a value that is in SSA form as it stands.
    renamed: Table<Value, Option<Renamed>>,
}

impl Construction {
    /// Records the variables of the blocks in `flow`.
    pub(crate) fn rename(&mut self, func: &mut Function, flow: &ControlFlow) {
        self.clear();
        let renamed = self.declare_variables(func, flow);
        let mut renaming = Renaming { ssa: self, func, renamed };
        for &block in flow.order() {
            renaming.rename_block(block);
        }
        // A phi reads at the end of a predecessor, so after all of that block's writes.
        for &block in &flow.order()[1..] {
            renaming.rename_phi_inputs(flow, block);
        }
    }

    fn declare_variables(
        &mut self,
        func: &mut Function,
        flow: &ControlFlow,
    ) -> Table<Value, Option<Renamed>> {
        let (mut inside, mut outside) = (VariableFacts::default(), VariableFacts::default());
        inside.reset(func, Tracking::Uses);
        outside.reset(func, Tracking::FirstDefinition);
        for &block in func.blocks() {
            let facts = if flow.is_reachable(block) { &mut inside } else { &mut outside };
            facts.add_block(func, block, 0);
        }
        let mut renamed = Table::default();
        for value in (0..func.value_count()).map(Value::new) {
            let assignments = inside.assignments(value);
            let is_param = matches!(func.definition(value), Definition::Param(_));
            let given = is_param || outside.assignments(value) != Assignments::None;
            if let Some(inst) = outside.first_definition(value) {
                func.link(value, inst);
            }
            let settled = match assignments {
                Assignments::None => given,
                Assignments::One => is_param || (!given && inside.local_block(value).is_some()),
                _ => false,
            };
            renamed.push((!settled && !func.is_literal(value)).then(|| {
                let variable = self.declare(func.ty(value).repr().unwrap_or(Repr::I64));
                let data = &mut self.variables[variable];
                data.name = func.annotations.of_value(value);
                data.initial = given.then_some(value);
                Renamed { variable, taken: given }
            }));
        }
        renamed
    }
}

impl Renaming<'_> {
    fn rename_block(&mut self, block: Block) {
        let data = self.func.blocks[block];
        for index in data.phis.range() {
            self.rename_results(block, self.func.inst_lists[index]);
        }
        for index in data.body.range() {
            let inst = self.func.inst_lists[index];
            for slot in self.func.insts[inst].operands() {
                self.func.operands[slot] = self.read(block, self.func.operands[slot]);
            }
            self.rename_results(block, inst);
        }
    }

    fn read(&mut self, block: Block, value: Value) -> Value {
        match self.renamed.get(value) {
            Some(Some(renamed)) => self.ssa.read(self.func, block, renamed.variable),
            _ => value,
        }
    }

    fn rename_results(&mut self, block: Block, inst: Inst) {
        for slot in self.func.insts[inst].results() {
            let original = self.func.operands[slot];
            let Some(Some(renamed)) = self.renamed.items.get_mut(original.index()) else {
                // Its link may lead to an assignment in a block that has been removed.
                self.func.link(original, inst);
                continue;
            };
            let mut value = original;
            if std::mem::replace(&mut renamed.taken, true) {
                value = self.func.add_value(self.func.ty(original));
                let name = self.func.annotations.of_value(original);
                self.func.annotations.name_value(value, name);
            }
            self.func.link(value, inst);
            self.func.operands[slot] = value;
            self.ssa.write(block, renamed.variable, value);
        }
    }

    /// Also puts the inputs in the order of the predecessors, as those of new phis are.
    fn rename_phi_inputs(&mut self, flow: &ControlFlow, block: Block) {
        let phis = std::mem::take(&mut self.func.blocks[block].phis).range();
        if phis.is_empty() {
            return;
        }
        let sources = flow.predecessors(block);
        let labels = self.func.add_block_list(sources.iter().copied());
        for index in phis {
            let phi = self.func.inst_lists[index];
            let mut written: Vec<_> = self.func.phi_inputs(phi).collect();
            written.sort_unstable();
            let inputs: Vec<_> = (sources.iter())
                .map(|&source| {
                    let found = written.partition_point(|input| input.0 < source);
                    self.read(source, written[found].1)
                })
                .collect();
            self.func.replace(phi, Op::Phi(labels), &inputs);
            self.ssa.phis.add(block, phi);
        }
    }
}

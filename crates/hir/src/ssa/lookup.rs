//! Braun's lookup, one variable at a time, with a worklist in place of recursion.
//!
//! Taking variables in turn lets one array, stamped with the turn, stand in for the paper's map
//! from (variable, block) to value. Phis are made only on demand, so only where the variable is live.

use std::collections::VecDeque;

use super::skip::Ladder;
use super::{Event, PhiSet, VariableData};
use crate::entity::{Block, Inst, NONE, Table, Value};
use crate::flow::ControlFlow;
use crate::ir::{BlockList, Definition, Function, Op, SourcePosition};
use crate::types::{Repr, Type};

/// What is known of the current variable in one block. A value counts if its turn is current.
#[derive(Clone, Copy, Debug)]
struct Known {
    entry_turn: u32,
    on_entry: Value,
    write_turn: u32,
    written: Value,
    /// The predecessors, which all of the block's phis share.
    labels: BlockList,
}

#[derive(Debug, Default)]
pub(super) struct Lookup {
    ladder: Ladder,
    /// By position in the block order, as every `u32` here is.
    known: Table<u32, Known>,
    turn: u32,
    writes: Vec<u32>,
    reads: Vec<Event>,
    incomplete: Vec<(Block, Inst)>,
    passed: Vec<u32>,
    /// Whether a lookup has reached the start of the function and found nothing.
    found_nothing: bool,
}

/// What one variable's lookups read and add to.
struct Scope<'a> {
    func: &'a mut Function,
    flow: &'a ControlFlow,
    phis: &'a mut PhiSet,
    variable: &'a VariableData,
}

impl Lookup {
    pub(super) fn prepare(&mut self, flow: &ControlFlow) {
        self.ladder.build(flow);
        let (on_entry, written, labels) = (Value(NONE), Value(NONE), BlockList::default());
        let unknown = Known { entry_turn: 0, on_entry, write_turn: 0, written, labels };
        self.known.reset(flow.order().len(), unknown);
        self.turn = 0;
    }

    /// Forwards each placeholder in `history`. Returns the first read that may find no value.
    pub(super) fn complete(
        &mut self,
        func: &mut Function,
        flow: &ControlFlow,
        phis: &mut PhiSet,
        variable: &VariableData,
        history: &[Event],
    ) -> Option<Event> {
        self.turn += 1;
        self.found_nothing = false;
        self.writes.clear();
        self.reads.clear();
        for &event in history {
            let position = flow.place(event.block);
            let known = &mut self.known[position];
            match (event.is_write, known.write_turn == self.turn) {
                (true, true) => known.written = event.value,
                (true, false) => {
                    (known.write_turn, known.written) = (self.turn, event.value);
                    // A write just before a return reaches no other block, and need stop no lookup.
                    if !func.successors(event.block).is_empty() {
                        self.writes.push(position);
                    }
                }
                // The builder left the block and came back to it.
                (false, true) => phis.forwarding.forward(event.value, known.written),
                (false, false) => self.reads.push(event),
            }
        }
        self.writes.sort_unstable();

        let scope = &mut Scope { func, flow, phis, variable };
        let mut unassigned = None;
        for index in 0..self.reads.len() {
            let read = self.reads[index];
            let value = self.on_entry(scope, flow.place(read.block));
            scope.phis.forwarding.forward(read.value, value);
            while let Some((block, phi)) = self.incomplete.pop() {
                let slots = scope.func.insts[phi].operands();
                for (slot, &source) in slots.zip(flow.predecessors(block)) {
                    scope.func.operands[slot] = self.on_exit(scope, flow.place(source));
                }
            }
            if self.found_nothing {
                unassigned.get_or_insert(read);
            }
        }
        unassigned
    }

    #[inline]
    fn on_exit(&mut self, scope: &mut Scope<'_>, position: u32) -> Value {
        let known = &self.known[position];
        if known.write_turn == self.turn { known.written } else { self.on_entry(scope, position) }
    }

    fn on_entry(&mut self, scope: &mut Scope<'_>, mut position: u32) -> Value {
        let value = loop {
            let next = self.writes.partition_point(|&write| write < position);
            let before = next.checked_sub(1).map_or(0, |index| self.writes[index]);
            let after = self.writes.get(next).copied().unwrap_or(NONE);
            position = self.ladder.climb(position, before, after);
            if self.known[position].entry_turn == self.turn {
                break self.known[position].on_entry;
            }
            self.passed.push(position);
            if position == 0 {
                break self.initial_value(scope);
            }
            let rung = self.ladder.rungs[position];
            if before > rung.dominator || rung.horizon >= after {
                let block = scope.flow.order()[position as usize];
                if scope.flow.predecessors(block).len() > 1 {
                    break self.incomplete_phi(scope, block, position);
                }
            }
            position = rung.dominator;
            if self.known[position].write_turn == self.turn {
                break self.known[position].written;
            }
        };
        while let Some(position) = self.passed.pop() {
            let known = &mut self.known[position];
            (known.entry_turn, known.on_entry) = (self.turn, value);
        }
        value
    }

    fn initial_value(&mut self, scope: &mut Scope<'_>) -> Value {
        scope.variable.initial.unwrap_or_else(|| {
            self.found_nothing = scope.variable.repr != Repr::Object;
            // What is missing fits anywhere, so the checker finds no consequences of this fault.
            let ty = if self.found_nothing { Type::BOTTOM } else { Type::NULL };
            scope.func.define_value(ty, Definition::Literal)
        })
    }

    fn incomplete_phi(&mut self, scope: &mut Scope<'_>, block: Block, position: u32) -> Value {
        let (func, labels) = (&mut *scope.func, &mut self.known[position].labels);
        if labels.len == 0 {
            *labels = func.add_block_list(scope.flow.predecessors(block).iter().copied());
        }
        let phi = func.start_inst(Op::Phi(*labels), &[], 1, SourcePosition::MAX);
        let result = func.define_value(scope.variable.repr.ty(), Definition::Result(phi));
        func.insts[phi].operand_count = labels.len;
        func.operands.extend(std::iter::repeat_n(result, labels.len as usize + 1));
        func.annotations.name_value(result, scope.variable.name);
        scope.phis.add(block, phi);
        self.incomplete.push((block, phi));
        result
    }

    /// A shortest path from the start to `end` on which the last variable is not written.
    pub(super) fn unassigned_path(&self, flow: &ControlFlow, end: Block) -> Vec<Block> {
        let mut onward: Table<u32, Option<Block>> = Table::default();
        onward.reset(flow.order().len(), None);
        let mut queue = VecDeque::from([end]);
        while let Some(block) = queue.pop_front() {
            for &source in flow.predecessors(block) {
                let position = flow.place(source);
                let written = self.known[position].write_turn == self.turn;
                if source != end && !written && onward[position].is_none() {
                    onward[position] = Some(block);
                    queue.push_back(source);
                }
            }
        }
        std::iter::successors(Some(flow.order()[0]), |&block| onward[flow.place(block)]).collect()
    }
}

//! Builds the reference maps, last, from final locations.
//!
//! Needs: the slots, and where the scan had references at each safepoint.
//! Gives: for each safepoint, every location from which a live reference may yet be read.
//!
//! A home is listed wherever it holds its value on every path. A home that is not listed is never
//! read before the value is stored there again, so it cannot go stale.

use crate::draft::Draft;
use crate::scan::Facts;
use crate::slots::{Slots, Store};
use crate::table::SparseMap;
use alloc::vec::Vec;
use phinch_lir::{
    Block, Constraint, Function, Instruction, Kind, Location, MapEntry, Operand, Value,
};

/// A value that `operand` keeps alive through its instruction's safepoint without reading it there:
/// the base of a derived pointer that is read late, or a reference tied to a result that is none.
#[inline]
pub(crate) fn also_rooted(
    function: &Function,
    operands: &[Operand],
    operand: Operand,
) -> Option<Value> {
    match (operand.constraint(), function.kind(operand.value()?)) {
        (Constraint::Tied(input), kind) if kind != Kind::Reference => {
            let input = operands[usize::from(input)].value()?;
            (function.kind(input) == Kind::Reference && function.is_collected(input))
                .then_some(input)
        }
        (_, Kind::Derived(base)) if operand.is_use() && operand.is_late() => Some(base),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Root {
    /// Its slot, looked up once.
    slot: Location,
    is_always_stored: bool,
    /// The last safepoint at which its home lacked it.
    dirty_at: Option<Instruction>,
    /// A location where the current map lists it.
    listed: Location,
}

#[derive(Debug, Default)]
pub(crate) struct Maps {
    live: SparseMap<Root>,
}

struct Walk<'a> {
    facts: Facts<'a>,
    draft: &'a Draft,
    slots: &'a Slots,
    live: &'a mut SparseMap<Root>,
    entries: &'a mut Vec<MapEntry>,
    has_derived: bool,
}

impl Maps {
    pub(crate) fn compute(
        &mut self,
        facts: Facts<'_>,
        draft: &Draft,
        slots: &Slots,
        entries: &mut Vec<MapEntry>,
    ) {
        self.live.reset(facts.function.value_count());
        let mut walk =
            Walk { facts, draft, slots, live: &mut self.live, entries, has_derived: false };
        for &block in facts.function.blocks() {
            if !draft.blocks[block].safepoints.is_empty() {
                walk.block(block);
            }
        }
    }
}

impl Walk<'_> {
    /// Walks back from the end of `block` to its first safepoint.
    fn block(&mut self, block: Block) {
        let Facts { function, flow, liveness, .. } = self.facts;
        let first_entry = self.entries.len();
        self.live.clear();
        liveness.for_each_collected(liveness.at_end_of(flow, block), |value| self.insert(value));
        flow.leaving(&flow.blocks[block])
            .iter()
            .flat_map(|route| function.arguments(route.edge))
            .for_each(|&argument| self.revive(argument));
        let mut safepoints = &self.draft.safepoints[self.draft.blocks[block].safepoints.range()];
        for instruction in function.instructions(block).rev() {
            let Some((&(safepoint, held), earlier)) = safepoints.split_last() else { break };
            let operands = function.operands(instruction);
            if instruction != safepoint {
                operands.iter().for_each(|&operand| self.step_back_over(operand));
                continue;
            }
            for &operand in operands {
                if operand.is_def() || operand.is_late() {
                    self.step_back_over(operand);
                }
                if let Some(rooted) = also_rooted(function, operands, operand) {
                    self.insert(rooted);
                }
            }
            self.list(block, safepoint, held.range());
            safepoints = earlier;
            if !safepoints.is_empty() {
                operands.iter().for_each(|&operand| self.step_back_over(operand));
            }
        }
        self.entries[first_entry..].reverse();
    }

    #[inline]
    fn step_back_over(&mut self, operand: Operand) {
        match operand.value().filter(|&value| self.facts.function.is_collected(value)) {
            Some(value) if operand.is_def() => drop(self.live.remove(value)),
            Some(value) => self.revive(value),
            None => {}
        }
    }

    #[inline]
    fn revive(&mut self, value: Value) {
        if self.facts.function.is_collected(value) {
            self.insert(value);
            if let Kind::Derived(base) = self.facts.function.kind(value) {
                self.insert(base);
            }
        }
    }

    #[inline]
    fn insert(&mut self, value: Value) {
        if self.live.position(value).is_none() {
            let (slot, store) = self.slots.of(self.draft, value);
            let is_always_stored = store != Store::WhenEvicted;
            self.live.push(
                value,
                Root { slot, is_always_stored, dirty_at: None, listed: Location::NONE },
            );
            self.has_derived |= matches!(self.facts.function.kind(value), Kind::Derived(_));
        }
    }

    /// Adds one map, backwards.
    fn list(&mut self, block: Block, safepoint: Instruction, held: core::ops::Range<usize>) {
        let first_entry = self.entries.len();
        for held in self.draft.held[held]
            .iter()
            .copied()
            .chain(self.draft.parked_around(self.facts.flow, block))
        {
            if let Some(root) = self.live.get_mut(held.value()) {
                root.listed = held.location;
                if held.is_dirty() && !root.is_always_stored {
                    root.dirty_at = Some(safepoint);
                }
                self.entries.push(MapEntry::reference(safepoint, held.value(), held.location));
            }
        }
        for index in 0..self.live.entries().len() {
            let (value, root) = self.live.entries()[index];
            if root.dirty_at != Some(safepoint) {
                self.live.at(index).listed = root.slot;
                self.entries.push(MapEntry::reference(safepoint, value, root.slot));
            }
        }
        if self.has_derived {
            for entry in &mut self.entries[first_entry..] {
                if let Kind::Derived(base) = self.facts.function.kind(entry.value) {
                    entry.base = self.live.get(base).map_or(Location::NONE, |base| base.listed);
                }
            }
        }
        self.entries[first_entry..].reverse();
    }
}

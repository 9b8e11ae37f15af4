//! Builds the reference maps, last, from final locations.
//!
//! Needs: the slots, and where the scan had references at each safepoint.
//! Gives: for each safepoint, every location from which a live reference may yet be read.
//!
//! A home is listed wherever it holds its value on every path. A home that is not listed is never
//! read before the value is stored there again, so it cannot go stale.
//!
//! ```text
//! v0 is in r0 and stored; v1 is in r1 and dirty; v2 is in its home; v3 is dead
//!
//! safepoint(v0 = r0, v0 = s0, v1 = r1, v2 = s1)
//! ```
//!
//! The live references are carried from one safepoint to the next by their changes, so a map that
//! is shared takes no time for its entries.

use crate::demands::also_rooted;
use crate::draft::{Draft, Held};
use crate::facts::Facts;
use crate::liveness::Live;
use crate::slots::{Slots, Store};
use crate::table::{Span, SparseMap, Table};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{
    Allocation, Block, Instruction, Kind, Location, MapEntry, Operand, SharedMap, Value,
};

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
    pub(crate) is_sharing: bool,
    live: SparseMap<Root>,
    /// The values that have entered or left `live` since the end of the block.
    touched: Vec<Value>,
    /// If sharing: the safepoint whose map was the last to list each value.
    listers: Table<Value, Option<Instruction>>,
}

/// The last map that was given entries.
#[derive(Clone, Copy)]
struct Owner {
    safepoint: Instruction,
    block: Block,
    held: Span,
}

struct Walk<'a> {
    facts: Facts<'a>,
    values: &'a Values,
    draft: &'a Draft,
    slots: &'a Slots,
    maps: &'a mut Maps,
    allocation: &'a mut Allocation,
    /// The set at the end of the last block.
    base: Option<Live<'a>>,
    owner: Option<Owner>,
    /// The number of values that are in just one of `live` and the owner's map.
    differences: usize,
}

impl Maps {
    pub(crate) fn compute(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &Draft,
        slots: &Slots,
        allocation: &mut Allocation,
    ) {
        self.live.reset(facts.function.value_count());
        self.touched.clear();
        self.listers.reset(if self.is_sharing { facts.function.value_count() } else { 0 }, None);
        let (base, owner, differences) = (None, None, 0);
        let mut walk =
            Walk { facts, values, draft, slots, maps: self, allocation, base, owner, differences };
        for &block in facts.function.blocks() {
            if !draft.notes[block].safepoints.is_empty() {
                walk.block(block);
            }
        }
    }
}

impl Walk<'_> {
    /// Walks back from the end of `block` to its first safepoint.
    fn block(&mut self, block: Block) {
        let Facts { function, flow, liveness, .. } = self.facts;
        let (first_entry, first_shared) =
            (self.allocation.map_entries.len(), self.allocation.shared_maps.len());
        let (live, values) = (liveness.at_end_of(flow, block), self.values);
        while let Some(value) = self.maps.touched.pop() {
            self.set_live(value, live.contains(&values[value]));
        }
        liveness.for_each_collected_change(live, self.base.replace(live), |value| {
            self.set_live(value, live.contains(&values[value]));
        });
        for route in flow.leaving(&flow.blocks[block]) {
            function.arguments(route.edge).iter().for_each(|&argument| self.revive(argument));
        }
        let mut safepoints = &self.draft.safepoints[self.draft.notes[block].safepoints.range()];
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
                    self.touch(rooted, true);
                }
            }
            self.add_map(Owner { safepoint, block, held });
            safepoints = earlier;
            if !safepoints.is_empty() {
                operands.iter().for_each(|&operand| self.step_back_over(operand));
            }
        }
        self.allocation.map_entries[first_entry..].reverse();
        self.allocation.shared_maps[first_shared..].reverse();
    }

    #[inline]
    fn step_back_over(&mut self, operand: Operand) {
        match operand.value().filter(|&value| self.facts.function.is_collected(value)) {
            Some(value) if operand.is_def() => self.touch(value, false),
            Some(value) => self.revive(value),
            None => {}
        }
    }

    #[inline]
    fn revive(&mut self, value: Value) {
        if self.facts.function.is_collected(value) {
            self.touch(value, true);
            if let Kind::Derived(base) = self.facts.function.kind(value) {
                self.touch(base, true);
            }
        }
    }

    #[inline]
    fn touch(&mut self, value: Value, is_live: bool) {
        if self.set_live(value, is_live) {
            self.maps.touched.push(value);
        }
    }

    /// Says whether that is a change.
    #[inline]
    fn set_live(&mut self, value: Value, is_live: bool) -> bool {
        if self.maps.live.position(value).is_some() == is_live {
            return false;
        }
        if is_live {
            let (slot, store) = self.slots.of(self.draft, value);
            let is_always_stored = store != Store::WhenEvicted;
            self.maps.live.push(value, Root { slot, is_always_stored, ..Root::default() });
        } else {
            self.maps.live.remove(value);
        }
        if let Some(owner) = self.owner {
            let is_in_map = self.maps.listers[value] == Some(owner.safepoint);
            self.differences =
                if is_in_map == is_live { self.differences - 1 } else { self.differences + 1 };
        }
        true
    }

    fn add_map(&mut self, map: Owner) {
        let (draft, flow) = (self.draft, self.facts.flow);
        let outside_homes = |map: Owner| {
            draft.held[map.held.range()].iter().copied().chain(draft.parked_around(flow, map.block))
        };
        if let Some(owner) = self.owner.filter(|_| self.differences == 0) {
            let is_live = |held: &Held| self.maps.live.position(held.value()).is_some();
            if outside_homes(owner).filter(is_live).eq(outside_homes(map).filter(is_live)) {
                return self
                    .allocation
                    .shared_maps
                    .push(SharedMap::new(map.safepoint, owner.safepoint));
            }
        }
        self.list(map.safepoint, outside_homes(map));
        if self.maps.is_sharing && !self.maps.live.entries().is_empty() {
            let Maps { live, listers, .. } = self.maps;
            live.entries().iter().for_each(|&(value, _)| listers[value] = Some(map.safepoint));
            (self.owner, self.differences) = (Some(map), 0);
        }
    }

    /// Adds one map's entries, backwards.
    fn list(&mut self, safepoint: Instruction, outside_homes: impl Iterator<Item = Held>) {
        let (live, entries) = (&mut self.maps.live, &mut self.allocation.map_entries);
        let first_entry = entries.len();
        for held in outside_homes {
            if let Some(root) = live.get_mut(held.value()) {
                root.listed = held.location;
                if held.is_dirty() && !root.is_always_stored {
                    root.dirty_at = Some(safepoint);
                }
                entries.push(MapEntry::reference(safepoint, held.value(), held.location));
            }
        }
        for (value, root) in
            live.entries_mut().iter_mut().filter(|(_, it)| it.dirty_at != Some(safepoint))
        {
            root.listed = root.slot;
            entries.push(MapEntry::reference(safepoint, *value, root.slot));
        }
        if self.facts.function.has_derived_pointers() {
            for entry in &mut entries[first_entry..] {
                if let Kind::Derived(base) = self.facts.function.kind(entry.value) {
                    entry.base = live.get(base).map_or(Location::NONE, |base| base.listed);
                }
            }
        }
        entries[first_entry..].reverse();
    }
}

//! Checks a reference map and runs the collector.

use super::{Scan, Scanner, TiedReference};
use crate::cause::{Cause, EntryFault};
use crate::content::Content;
use crate::doubts::{Doubt, Reader};
use crate::input::Input;
use crate::lists;
use core::ops::Range;
use phinch_lir::{Class, Constraint, Instruction, Kind, Location, MapEntry, RegisterSet};

impl Scanner<'_> {
    /// Step 4 of an instruction.
    #[inline(never)]
    pub(super) fn safepoint(&mut self, at: Instruction) -> Result<(), Cause> {
        let Input { function, allocation } = self.input;
        let own = allocation.map_entries[self.next_entry..].iter().take_while(|it| it.at == at);
        let mut map = self.next_entry..self.next_entry + own.count();
        self.next_entry = map.end;
        let listed = if allocation.shared_maps.is_empty() {
            self.read_map(map.clone())?
        } else {
            let owner = allocation.map_owner(at);
            let start = allocation.map_entries.partition_point(|it| it.at < owner);
            map = start..start + allocation.map(at).len();
            self.read_shared_map(at, owner, map.clone())?
        };
        if function.has_references() {
            self.note_tied_references(at, &allocation.map_entries[map]);
            self.scan.registers.collect(&listed);
            self.scan.timeline.collect();
        }
        Ok(())
    }

    /// Checks and reads these entries, and gives the registers that they list.
    fn read_map(&mut self, map: Range<usize>) -> Result<RegisterSet, Cause> {
        let (mut listed, mut has_derived) = (RegisterSet::EMPTY, false);
        for (entry, index) in self.input.allocation.map_entries[map.clone()].iter().zip(map.clone())
        {
            self.list(entry, &mut listed).map_err(|fault| Cause::MapEntry { index, fault })?;
            self.read(entry.location, entry.value, Reader::entry(self.input, index));
            has_derived |= entry.base != Location::NONE;
        }
        if has_derived {
            self.read_bases(map)?;
        }
        Ok(listed)
    }

    /// As `read_map`, but it leaves the slots to the proof if the map is a [repeat](crate::repeats).
    #[inline(never)]
    fn read_shared_map(
        &mut self,
        at: Instruction,
        owner: Instruction,
        map: Range<usize>,
    ) -> Result<RegisterSet, Cause> {
        let (input, Scan { doubts, repeats, registers, slots, timeline, .. }) =
            (self.input, &mut *self.scan);
        doubts.enter_safepoint(at);
        if let Some(listed) = repeats.repeat((at, owner), slots, timeline) {
            for &(register, reader) in &repeats.register_reads {
                let content = registers.get(register);
                doubts.add_if(
                    content != Content::value(reader.value(input)),
                    Doubt { content, reader },
                );
            }
            return Ok(listed);
        }
        repeats.end_stretch(timeline);
        self.shared_entries += if at == owner { 0 } else { map.len() };
        lists::check_size(input, self.shared_entries)?;
        let listed = self.read_map(map.clone())?;
        let Scan { repeats, slots, timeline, .. } = self.scan;
        repeats.start_stretch(owner, timeline.now(), listed);
        for index in map {
            let MapEntry { location, base, .. } = input.allocation.map_entries[index];
            for (location, reader) in
                [(location, Reader::entry(input, index)), (base, Reader::base(input, index))]
            {
                if let Some(register) = location.as_register() {
                    repeats.register_reads.push((register, reader));
                } else if let Some(slot) = location.as_slot() {
                    let slot = slots.index(input, slot);
                    repeats.add_slot_read(slots, slot, reader);
                }
            }
        }
        Ok(listed)
    }

    /// Checks an entry and notes that its location is in the map: a register, in `listed`.
    #[inline]
    fn list(&mut self, entry: &MapEntry, listed: &mut RegisterSet) -> Result<(), EntryFault> {
        let function = self.input.function;
        let exists = entry.value.index() < function.value_count();
        match (exists.then(|| function.kind(entry.value)), entry.base != Location::NONE) {
            (Some(Kind::Reference), false) | (Some(Kind::Derived(_)), true) => {}
            (Some(Kind::Reference), true) => return Err(EntryFault::UnwantedBase),
            (Some(Kind::Derived(_)), false) => return Err(EntryFault::BaseNotListed),
            _ => return Err(EntryFault::NotReference),
        }
        let is_new = match (entry.location.as_register(), entry.location.as_slot()) {
            (Some(it), _) if it.class() == Class::FIRST && self.known.contains(it) => {
                let is_new = !listed.contains(it);
                listed.insert(it);
                is_new
            }
            (_, Some(slot)) => self.scan.timeline.list(self.scan.slots.index(self.input, slot)),
            _ => return Err(EntryFault::BadLocation),
        };
        if is_new { Ok(()) } else { Err(EntryFault::Duplicate) }
    }

    fn read_bases(&mut self, map: Range<usize>) -> Result<(), Cause> {
        let Input { function, allocation } = self.input;
        let entries = &allocation.map_entries[map.clone()];
        self.scan.bases.clear();
        self.scan.bases.extend(references(entries).map(|it| it.location));
        self.scan.bases.sort_unstable();
        for (entry, index) in entries.iter().zip(map) {
            let Kind::Derived(base) = function.kind(entry.value) else { continue };
            if self.scan.bases.binary_search(&entry.base).is_err() {
                return Err(Cause::MapEntry { index, fault: EntryFault::BaseNotListed });
            }
            self.read(entry.base, base, Reader::base(self.input, index));
        }
        Ok(())
    }

    /// A reference that is tied to a result of another kind must be in the map, somewhere else.
    fn note_tied_references(&mut self, at: Instruction, map: &[MapEntry]) {
        let Input { function, allocation } = self.input;
        let operands = function.operands(at);
        let start = self.scan.roots.len();
        for (result, &location) in operands.iter().zip(allocation.operand_locations(function, at)) {
            let Constraint::Tied(input) = result.constraint() else { continue };
            let operand = usize::from(input);
            let Some((value, result)) = operands[operand].value().zip(result.value()) else {
                continue;
            };
            let needs_root = function.kind(value) == Kind::Reference
                && function.is_collected(value)
                && function.kind(result) != Kind::Reference;
            if !needs_root || map.iter().any(|it| it.value == value && it.location != location) {
                continue;
            }
            if self.scan.roots.len() == start {
                for entry in references(map) {
                    let content = self.content(entry.location, Class::FIRST);
                    self.scan.roots.push((entry.location, content));
                }
            }
            let (node, roots) = (self.node, start..self.scan.roots.len());
            let tied = TiedReference { at, node, operand, value, location, roots };
            self.scan.tied_references.push(tied);
        }
    }
}

fn references(map: &[MapEntry]) -> impl Iterator<Item = &MapEntry> {
    map.iter().filter(|entry| entry.base == Location::NONE)
}

//! Checks a reference map and runs the collector.

use super::{Scanner, TiedReference};
use crate::doubts::Reader;
use crate::{Cause, EntryFault, Input};
use core::ops::Range;
use phinch_lir::{Class, Constraint, Instruction, Kind, Location, MapEntry, RegisterSet};

impl Scanner<'_> {
    /// Step 4 of an instruction.
    #[inline(never)]
    pub(super) fn safepoint(&mut self, instruction: Instruction) -> Result<(), Cause> {
        let Input { function, allocation } = self.input;
        let first = self.next_entry;
        let (mut listed, mut has_derived) = (RegisterSet::EMPTY, false);
        for entry in allocation.map_entries[first..].iter().take_while(|it| it.at == instruction) {
            let index = self.next_entry;
            self.list(entry, &mut listed).map_err(|fault| Cause::MapEntry { index, fault })?;
            self.read(entry.location, entry.value, Reader::entry(self.input, index));
            has_derived |= entry.base != Location::NONE;
            self.next_entry += 1;
        }
        if has_derived {
            self.read_bases(first..self.next_entry)?;
        }
        if function.has_references() {
            self.note_tied_references(instruction, &allocation.map_entries[first..self.next_entry]);
            self.scan.registers.collect(&listed);
            self.scan.timeline.collect();
        }
        Ok(())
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

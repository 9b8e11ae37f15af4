//! The slots that an allocation names: a small index for each, its size, and what it overlaps.

use crate::{Input, lists};
use alloc::vec::Vec;
use phinch_lir::{Constraint, Location, Slot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotData {
    pub(crate) offset: u32,
    /// `u32::MAX` for a slot without an extent.
    pub(crate) size: u32,
    /// The same for slots that overlap, directly or through others: the index of one of them.
    pub(crate) group: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    data: Vec<SlotData>,
    /// A slot below this is its own index. The rest follow, by their places in `far`.
    near: usize,
    far: Vec<Slot>,
    by_offset: Vec<(u32, u32)>,
}

impl Slots {
    pub(crate) fn reset(&mut self, input: Input<'_>) {
        let extents = &input.allocation.extents;
        self.data.clear();
        self.far.clear();
        self.by_offset.clear();
        self.near = (lists::size(input) + extents.len()).min(1 << 24) + 64;
        for extent in extents {
            let slot = self.index(input, extent.slot);
            let data = &mut self.data[slot as usize];
            (data.offset, data.size) = (extent.offset, extent.size);
            self.by_offset.push((extent.offset, slot));
        }
        self.by_offset.sort_unstable();
        let (mut group, mut end) = (0, 0);
        for &(offset, slot) in &self.by_offset {
            let data = &mut self.data[slot as usize];
            if u64::from(offset) >= end {
                group = slot;
            }
            data.group = group;
            end = end.max(u64::from(offset) + u64::from(data.size));
        }
    }

    /// The index of a slot that the input names.
    #[inline]
    pub(crate) fn index(&mut self, input: Input<'_>, slot: Slot) -> u32 {
        if slot.index() < self.data.len().min(self.near) {
            return slot.index() as u32;
        }
        self.add(input, slot)
    }

    #[inline(never)]
    fn add(&mut self, input: Input<'_>, slot: Slot) -> u32 {
        let mut index = slot.index();
        if index >= self.near {
            if self.far.is_empty() {
                self.find_far(input);
            }
            index = self.near + self.far.partition_point(|&far| far < slot);
        }
        let new = self.data.len() as u32..=index as u32;
        self.data.extend(new.map(|group| SlotData { offset: 0, size: u32::MAX, group }));
        index as u32
    }

    #[cold]
    fn find_far(&mut self, Input { function, allocation }: Input<'_>) {
        let second_homes = function.all_operands().iter().filter_map(|it| match it.constraint() {
            Constraint::FixedAndSlot(_, slot) => Some(Slot::new(slot.into())),
            _ => None,
        });
        let named = (allocation.locations.iter().copied())
            .chain(allocation.moves.iter().flat_map(|it| [it.to, it.from]))
            .chain(allocation.edge_moves.iter().flat_map(|it| [it.to, it.from]))
            .chain(allocation.map_entries.iter().flat_map(|it| [it.location, it.base]))
            .filter_map(Location::as_slot)
            .chain(allocation.extents.iter().map(|it| it.slot))
            .chain(second_homes);
        self.far.extend(named.filter(|slot| slot.index() >= self.near));
        self.far.sort_unstable();
        self.far.dedup();
    }

    /// One more than the highest index given out.
    pub(crate) fn count(&self) -> usize {
        self.data.len()
    }

    #[inline]
    pub(crate) fn get(&self, slot: u32) -> SlotData {
        self.data[slot as usize]
    }

    /// Whether writing one slot destroys what the other holds.
    pub(crate) fn overlap(&self, first: u32, second: u32) -> bool {
        let (first, second) = (self.get(first), self.get(second));
        let end = |data: SlotData| u64::from(data.offset) + u64::from(data.size);
        first.group == second.group
            && u64::from(first.offset.max(second.offset)) < end(first).min(end(second))
    }
}

//! The slots that an allocation names: a small index for each, its size, and what it overlaps.

use crate::input::Input;
use alloc::vec::Vec;
use core::ops::Range;
use phinch_lir::{Constraint, Location, Slot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotData {
    /// The most bytes that may be written to it: 0 if it `is_forbidden`, and otherwise its size.
    pub(crate) room: u32,
    /// The same for slots that overlap, directly or through others: the index of one of them.
    pub(crate) cluster: u32,
    /// Its place among the extents, by offset, if it has one and any overlap.
    rank: u32,
    /// Whether it is, or overlaps, a slot of the client's that no operand names.
    pub(crate) is_forbidden: bool,
    /// Whether no other slot is in its cluster.
    pub(crate) is_alone: bool,
}

/// A slot's extent.
#[derive(Clone, Copy, Debug)]
struct Span {
    slot: u32,
    start: u64,
    end: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    data: Vec<SlotData>,
    /// A slot below this is its own index. The rest follow, by their places in `far`.
    near: usize,
    far: Vec<Slot>,
    /// By rank. An empty extent overlaps nothing, and is left out.
    spans: Vec<Span>,
    has_overlaps: bool,
}

impl Slots {
    pub(crate) fn reset(&mut self, input: Input<'_>) {
        let extents = &input.allocation.extents;
        self.data.clear();
        self.far.clear();
        self.spans.clear();
        self.spans.reserve_exact(extents.len());
        self.near = ((input.size() + extents.len()).min(1 << 24) + 64)
            .max(input.function.fixed_slot_count());
        for extent in extents {
            let slot = self.index(input, extent.slot);
            let data = &mut self.data[slot as usize];
            data.room = data.room.min(extent.size);
            let span = Span { slot, start: extent.offset.into(), end: extent.end() };
            self.spans.extend((extent.size > 0).then_some(span));
        }
        self.spans.sort_unstable_by_key(|span| span.start);
        self.has_overlaps = self.spans.array_windows().any(|[one, next]| one.end > next.start);
        if self.has_overlaps {
            self.find_clusters();
            self.spread_bans();
        }
    }

    fn find_clusters(&mut self) {
        let (mut cluster, mut end) = (0, 0);
        for (span, rank) in self.spans.iter().zip(0..) {
            let is_first = span.start >= end;
            if is_first {
                cluster = span.slot;
            }
            self.data[cluster as usize].is_alone = is_first;
            let data = &mut self.data[span.slot as usize];
            (data.cluster, data.rank, data.is_alone) = (cluster, rank, is_first);
            end = end.max(span.end);
        }
    }

    /// Forbids the slots that overlap a forbidden one, which starts either before them or inside.
    fn spread_bans(&mut self) {
        let (mut banned_end, mut next_ban) = (0, 0);
        for (rank, span) in self.spans.iter().enumerate() {
            let is_banned = |it: &Span| self.data[it.slot as usize].is_forbidden;
            if is_banned(span) {
                banned_end = banned_end.max(span.end);
            }
            next_ban = next_ban.max(rank);
            next_ban += self.spans[next_ban..].iter().take_while(|it| !is_banned(it)).count();
            if span.start < banned_end
                || self.spans.get(next_ban).is_some_and(|it| it.start < span.end)
            {
                let data = &mut self.data[span.slot as usize];
                (data.room, data.is_forbidden) = (0, true);
            }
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
        let function = input.function;
        self.data.extend((self.data.len()..index + 1).map(|index| {
            let is_forbidden =
                index < function.fixed_slot_count() && !function.names_slot(Slot::new(index));
            let room = if is_forbidden { 0 } else { u32::MAX };
            SlotData { room, cluster: index as u32, rank: u32::MAX, is_forbidden, is_alone: true }
        }));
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

    /// Whether any two slots overlap.
    pub(crate) fn has_overlaps(&self) -> bool {
        self.has_overlaps
    }

    /// One more than the highest rank.
    pub(crate) fn rank_count(&self) -> usize {
        self.spans.len()
    }

    /// For a slot that is not alone: its rank, and then those of the slots that start inside it.
    pub(crate) fn ranks(&self, slot: u32) -> Range<usize> {
        let rank = self.get(slot).rank as usize;
        rank..self.spans.partition_point(|it| it.start < self.spans[rank].end)
    }

    /// Two of these slots that are the same or overlap, by what is given with them, in order.
    pub(crate) fn find_overlap(&self, slots: &mut [(u32, usize)]) -> Option<[usize; 2]> {
        // If any two overlap, so do two that are neighbours by offset.
        slots.sort_unstable_by_key(|&(slot, tag)| (self.get(slot).rank, slot, tag));
        let span = |slot| self.spans.get(self.get(slot).rank as usize);
        let [(_, one), (_, next)] = *slots.array_windows().find(|&&[(one, _), (next, _)]| {
            one == next || span(one).zip(span(next)).is_some_and(|(one, next)| one.end > next.start)
        })?;
        Some([one.min(next), one.max(next)])
    }
}

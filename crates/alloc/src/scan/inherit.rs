//! Carries the registers from the end of one block to the start of another.

use super::Scan;
use crate::draft::Held;
use crate::flow::Incoming;
use crate::snapshot::{Agreement, Group, each_lane};
use crate::table::Span;
use core::hint::select_unpredictable as select;
use phinch_lir::{Block, RegisterSet};

impl Scan<'_> {
    /// The one predecessor, if the block can simply carry on with its registers.
    #[inline]
    pub(super) fn only_source(&self) -> Option<Block> {
        let [only] = self.flow.incoming(self.block) else { return None };
        let needs_join = self.block == self.function.entry()
            || !self.function.parameters(self.block).is_empty()
            || !self.draft.endings[only.source].stranded.is_empty();
        (!needs_join).then_some(only.source)
    }

    /// Puts the registers as `source` leaves them, without what is dead in the current block.
    #[inline(always)]
    pub(super) fn inherit(&mut self, source: Block) {
        let Self { flow, liveness, .. } = *self;
        if self.loaded != Some(source) {
            self.restore(source);
        } else if !flow.blocks[source].has_arguments
            && liveness
                .are_same(liveness.at_end_of(flow, source), liveness.at_start_of(flow, self.block))
        {
            return;
        }
        self.keep_live(|_| u32::MAX);
    }

    /// Leaves in the registers just the live values that every edge brings in the same one, which
    /// are usually most and need no further thought.
    #[inline]
    pub(super) fn settle(&mut self, incoming: &[Incoming], usable: RegisterSet) -> RegisterSet {
        let Some((last, others)) = incoming.split_last() else { return RegisterSet::EMPTY };
        if self.loaded != Some(last.source) {
            self.restore(last.source);
        }
        let mut agreed = Agreement::ALL;
        for route in others {
            let leaving = self.draft.leaving(self.flow, route.source, self.position);
            agreed.narrow(&mut self.holders, &self.draft.rows[leaving.range()]);
        }
        self.keep_live(|group| agreed.lanes(group) & group.part_of(&usable));
        self.occupied
    }

    /// Fills the registers as `source` leaves them. Their values learn of it in `keep_live`.
    #[inline(never)]
    fn restore(&mut self, source: Block) {
        self.release_all();
        let leaving = self.draft.leaving(self.flow, source, self.position);
        for row in &self.draft.rows[leaving.range()] {
            self.holders.restore(row);
            row.group.add_to(&mut self.occupied, row.lanes);
        }
    }

    /// Frees every register but those in `wanted` lanes whose values the current block can need.
    #[inline(never)]
    fn keep_live(&mut self, wanted: impl Fn(Group) -> u32) {
        let (liveness, start, mut values) = (self.liveness, self.position, self.values.reborrow());
        let live = liveness.at_start_of(self.flow, self.block);
        for &group in &self.palette.groups {
            let lanes = group.part_of(&self.occupied);
            if lanes == 0 {
                continue;
            }
            let (wanted, mut kept) = (wanted(group), 0);
            for lane in each_lane(lanes) {
                let register = group.register(lane);
                let state = &mut values[self.holders[register].value()];
                let bit = u32::from(liveness.is_needed(live, start, state)) << lane & wanted;
                state.register = select(bit != 0, Some(register), None);
                kept |= bit;
            }
            group.remove_from(&mut self.occupied, lanes & !kept);
        }
    }

    #[inline]
    pub(super) fn release_all(&mut self) {
        let (mut values, occupied) = (self.values.reborrow(), core::mem::take(&mut self.occupied));
        occupied.iter().for_each(|register| values[self.holders[register].value()].register = None);
    }

    /// The registers, as rows in the draft.
    #[inline(always)]
    pub(super) fn save(&mut self) -> Span {
        let start = self.draft.rows.len();
        for &group in &self.palette.groups {
            let lanes = group.part_of(&self.occupied);
            if lanes != 0 {
                self.draft.rows.push(self.holders.save(group, lanes));
            }
        }
        Span::new(start, self.draft.rows.len())
    }

    /// The registers, as a list in the draft.
    pub(super) fn list_registers(&mut self) -> Span {
        let held = &mut self.draft.held;
        let start = held.len();
        self.occupied.iter().for_each(|register| {
            held.push(Held { holder: self.holders[register], location: register.into() });
        });
        Span::new(start, held.len())
    }
}

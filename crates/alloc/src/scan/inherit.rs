//! Carries the registers from the end of one block to the start of another.

use super::state::Scan;
use crate::flow::Incoming;
use crate::snapshot::Agreement;
use phinch_lir::{Block, RegisterSet};

impl Scan<'_> {
    /// Puts the registers as `source` leaves them, without what is dead in the current block.
    #[inline(always)]
    pub(super) fn inherit(&mut self, source: Block) {
        let (flow, liveness) = (self.facts.flow, self.facts.liveness);
        if self.loaded != Some(source) {
            self.restore(source);
        } else if !flow.blocks[source].has_arguments
            && liveness
                .at_end_of(flow, source)
                .is_same_as(liveness.at_start_of(flow, self.at.block))
        {
            return;
        }
        self.drop_the_dead();
    }

    #[inline(never)]
    fn drop_the_dead(&mut self) {
        let live = self.facts.liveness.at_start_of(self.facts.flow, self.at.block);
        self.registers.keep_live(live, self.at.position, |_| u32::MAX);
    }

    /// Leaves in the registers just the live values that every edge brings in the same one, which
    /// are usually most and need no further thought.
    #[inline(never)]
    pub(super) fn settle(&mut self, incoming: &[Incoming], usable: &RegisterSet) {
        let (flow, position) = (self.facts.flow, self.at.position);
        let Some((last, others)) = incoming.split_last() else { return };
        if self.loaded != Some(last.source) {
            self.restore(last.source);
        }
        let mut agreed = Agreement::ALL;
        for route in others {
            let leaving = self.draft.leaving(flow, route.source, position);
            self.registers.compare(&mut agreed, &self.draft.rows[leaving.range()]);
        }
        let live = self.facts.liveness.at_start_of(flow, self.at.block);
        self.registers.keep_live(live, position, |bank| agreed.lanes(bank) & bank.part_of(usable));
    }

    #[inline(never)]
    fn restore(&mut self, source: Block) {
        self.registers.vacate_all();
        let leaving = self.draft.leaving(self.facts.flow, source, self.at.position);
        self.registers.restore(&self.draft.rows[leaving.range()]);
    }
}

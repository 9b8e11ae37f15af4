//! Weighs what a loop would gain, in accesses to memory, by keeping each value in a register.

use super::state::Scan;
use crate::flow::Loop;
use crate::table::{BATCH, Span, SparseMap, Tape};
use core::hint::select_unpredictable as select;
use phinch_lir::Value;

/// Uses in loops nested deeper than this within the loop are not weighed, so that no block is
/// weighed more than a few times.
const WEIGHED_DEPTH: u32 = 4;
/// What each further use in a block adds: some find the value still loaded.
const REPEAT: f32 = 0.25;

#[derive(Debug, Default)]
pub(super) struct Benefits {
    pub(super) totals: SparseMap<f32>,
    credits: Tape<(Value, f32)>,
}

impl Benefits {
    /// A value that is not in a register costs about one load in each block that reads it, and a phi
    /// costs a store too wherever it is given a new value. Its followers count for it.
    #[inline(never)]
    pub(super) fn weigh(&mut self, scan: &Scan<'_>, found: &Loop) {
        let (function, flow) = (scan.facts.function, scan.facts.flow);
        self.totals.clear();
        // In a deep irreducible nest most edges lead to some header, and each would reload the
        // invariants that its header wants. So such a loop has only its phis, and does not weigh them.
        if found.is_irreducible && found.height > WEIGHED_DEPTH {
            let phis = function.parameters(found.header).iter();
            return phis.for_each(|&phi| self.totals.push(phi, scan.at.frequency));
        }
        let (mut rank, mut first) = (found.blocks.start, found.blocks.start);
        while rank < found.blocks.end && found.height > WEIGHED_DEPTH {
            let inner = &flow.loops[flow.blocks[flow.order[rank as usize]].innermost];
            rank += 1;
            if inner.depth > found.depth + WEIGHED_DEPTH {
                self.credit(scan, found, Span { start: first, end: inner.blocks.start });
                (rank, first) = (inner.blocks.end, inner.blocks.end);
            }
        }
        self.credit(scan, found, Span { start: first, ..found.blocks });
    }

    fn credit(&mut self, scan: &Scan<'_>, found: &Loop, ranks: Span) {
        for batch in scan.facts.uses.accesses(ranks).chunks(BATCH) {
            let (mut credits, mut count) = (core::mem::take(&mut self.credits), 0);
            let room = credits.room(batch.len());
            for access in batch {
                let state = scan.value(access.value);
                let is_outer = state.start <= found.start;
                let credited = select(is_outer, access.value, state.leader_or(access.value));
                // An inner loop loads a value once, however many trips it makes.
                room[count] = (credited, access.frequency().min(scan.at.frequency));
                count += usize::from(select(
                    is_outer,
                    !access.is_store(),
                    scan.value(credited).start == found.start,
                ));
            }
            room[..count]
                .iter()
                .for_each(|&(value, frequency)| *self.totals.entry(value, 0.0) += frequency);
            self.credits = credits;
        }
    }

    /// Adds the uses that are not a block's last, for an innermost loop that must choose.
    #[inline(never)]
    pub(super) fn weigh_repeats(&mut self, scan: &Scan<'_>, found: &Loop) {
        let (flow, mut reads) = (scan.facts.flow, scan.at.reads.iter().rev().peekable());
        for block in flow.order[found.blocks.range()].iter().map(|&block| &flow.blocks[block]) {
            let benefit = REPEAT * block.frequency.min(scan.at.frequency);
            while let Some(read) = reads.next_if(|read| read.position <= block.exit) {
                if read.next_use() < block.exit
                    && let Some(total) = self.totals.get_mut(read.value)
                {
                    *total += benefit;
                }
            }
        }
    }
}

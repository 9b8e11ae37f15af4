//! Live sets that share their common parts, for a function too large or too tangled for a matrix.
//!
//! An edge into the side of a loop counts as an edge to its header as well. A set is the union of
//! two tries: what forward edges need, and what is live all through the loops around the block.

use super::live::Live;
use super::sets::{Set, Sets};
use crate::flow::{Flow, LoopId, Route};
use crate::table::Table;
use crate::uses::Uses;
use crate::values::{CONSTANT, Member, Values};
use phinch_lir::{Block, Function, Value};

#[derive(Debug, Default)]
pub(super) struct Tries {
    sets: Sets,
    /// What is used along forward edges, from the start and from the end of each block.
    blocks: Table<Block, [Set; 2]>,
    loops: Table<LoopId, Set>,
}

impl Tries {
    /// `exports` lists the members, last defined first.
    pub(super) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        uses: &Uses,
        values: &Values,
        exports: &[Value],
    ) {
        self.sets.reset(CONSTANT as usize + 1 + exports.len());
        self.blocks.cover(function.block_count(), Default::default());
        let mut exports = exports.iter().map(|&value| &values[value]).peekable();
        for (rank, &block) in flow.order.iter().enumerate().rev() {
            let at_end = self.at_end(flow, block);
            let mut at_start = at_end;
            self.sets.seal();
            while let Some(state) = exports.next_if(|it| it.start >= flow.blocks[block].start) {
                self.sets.remove(&mut at_start, state.member);
            }
            for member in uses.imports_at(rank).iter().map(|import| values[import.value].member) {
                if member != CONSTANT {
                    self.sets.insert(&mut at_start, member);
                }
            }
            self.blocks[block] = [at_start, at_end];
        }
        self.loops.reset(flow.loops.len(), Set::default());
        for id in flow.loops_outside_in() {
            let found = &flow.loops[id];
            self.loops[id] =
                self.sets.union(self.loops[found.parent], self.blocks[found.header][0]);
        }
    }

    #[inline]
    fn at_end(&mut self, flow: &Flow, block: Block) -> Set {
        let mut live = Set::default();
        for &Route { target, edge, .. } in flow.leaving(&flow.blocks[block]) {
            if !flow.is_back_edge(block, target) {
                live = self.sets.union(live, self.blocks[target][0]);
            }
            if let Ok(found) = flow.side_entries.binary_search_by_key(&edge, |&(edge, _)| edge) {
                let header = flow.loops[flow.side_entries[found].1].header;
                live = self.sets.union(live, self.blocks[header][0]);
            }
        }
        live
    }

    #[inline]
    pub(super) fn row(&self, flow: &Flow, block: Block, is_end: bool) -> Live<'_> {
        let ahead = self.blocks[block][usize::from(is_end)];
        // Outside loops the second part repeats the first, so that it differs little from a loop's.
        let around = match flow.blocks[block].innermost {
            LoopId::ROOT => ahead,
            innermost => self.loops[innermost],
        };
        Live::Tries(&self.sets, [around, ahead])
    }

    /// A member that is live at a side entry but not into the outermost loop that it enters, so that
    /// the entry skips its definition.
    pub(super) fn find_skipped(&self, function: &Function, flow: &Flow) -> Option<Member> {
        let mut entries = flow.side_entries.iter().map(|&(edge, outermost)| {
            (self.loops[flow.blocks[function.target(edge)].innermost], self.loops[outermost])
        });
        let (needed, given) = entries.find(|(needed, given)| needed != given)?;
        let mut missing = None;
        self.sets.for_each_difference([needed, given], Member::MAX, &mut |member| {
            if !self.sets.contains(given, member) {
                missing = Some(member);
            }
        });
        missing
    }
}

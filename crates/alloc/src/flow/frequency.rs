//! Estimates how often each block and edge runs, where the client has not said.
//!
//! Each block shares its frequency among its edges by how likely each looks, and a header
//! multiplies what reaches it by a fixed trip count.

use super::{Flow, Incoming, LoopId, Route};
use phinch_lir::{Block, Function};

const TRIPS: f32 = 8.0;
const LOOP_EXIT: f32 = 0.125;
const RETURN: f32 = 0.4;
const CALL: f32 = 0.5;
const COLD: f32 = 0.001;
/// How far into a block to look for a call.
const LOOKAHEAD: usize = 16;
/// Bounds that keep sums and products of frequencies finite and above zero.
const RAREST: f32 = 1e-15;
const COMMONEST: f32 = 1e15;

impl Flow {
    /// Also fills in `incoming`.
    pub(super) fn estimate_frequencies(&mut self, function: &Function) {
        self.blocks[function.entry()].frequency = 1.0;
        for rank in 0..self.order.len() {
            let block = self.order[rank];
            let frequency = self.settle(function, block, rank == 0).clamp(RAREST, COMMONEST);
            self.blocks[block].frequency = frequency;
            let leaving = self.blocks[block].leaving.range();
            if let [only] = self.routes[leaving.clone()] {
                self.take(block, only, frequency);
                continue;
            }
            let mut total = 0.0;
            self.shares.clear();
            for route in &self.routes[leaving.clone()] {
                let share = self.likelihood(function, block, route.target);
                self.shares.push(share);
                total += share;
            }
            for (position, index) in leaving.enumerate() {
                let route = self.routes[index];
                let estimate = frequency * self.shares[position] / total;
                let given =
                    function.frequency(route.target).map(|given| given.clamp(RAREST, frequency));
                self.take(block, route, given.unwrap_or(estimate));
            }
        }
    }

    #[inline]
    fn take(&mut self, source: Block, Route { target, edge, via }: Route, frequency: f32) {
        let is_forward = !self.is_back_edge(source, target);
        let flow = &mut self.blocks[target];
        self.incoming[flow.incoming.end as usize] = Incoming { source, edge, via, frequency };
        flow.incoming.end += 1;
        flow.frequency += if is_forward { frequency } else { 0.0 };
    }

    /// The frequency of a block whose forward edges have all been added up.
    #[inline]
    fn settle(&self, function: &Function, block: Block, is_entry: bool) -> f32 {
        if let Some(given) = function.frequency(block) {
            return given;
        }
        let flow = &self.blocks[block];
        let around =
            if flow.is_header { self.loops[flow.innermost].parent } else { flow.innermost };
        // A loop with several exits lets out more than came in; this keeps that from compounding.
        let most = if is_entry { 1.0 } else { self.once_per_trip(function, around) };
        let entering = flow.frequency.min(if function.is_cold(block) { most * COLD } else { most });
        if flow.is_header { entering * TRIPS } else { entering }
    }

    fn once_per_trip(&self, function: &Function, id: LoopId) -> f32 {
        let header = &self.blocks[self.loops[id].header];
        let is_entry_loop = id == LoopId::ROOT
            && header.is_header
            && function.frequency(function.entry()).is_none();
        if is_entry_loop { 1.0 } else { header.frequency }
    }

    /// How likely a branch in `source` is to go to `target`, against 1 for a target like any other.
    #[inline]
    fn likelihood(&self, function: &Function, source: Block, target: Block) -> f32 {
        let flow = &self.blocks[target];
        let leaves = flow.leaving.is_empty();
        // A lone instruction that leaves with no result is a trap, unless the client says otherwise.
        let traps = leaves && flow.exit - flow.start == 2 && {
            let last = function.terminator(target);
            function.operands(last).is_empty() && !function.is_return(last)
        };
        if function.is_cold(target) || traps {
            COLD
        } else if !self.loops[self.blocks[source].innermost].contains(flow.start) {
            LOOP_EXIT
        } else if flow.is_join {
            1.0
        } else if leaves {
            RETURN
        } else if function
            .outline(function.instructions(target))
            .take(LOOKAHEAD)
            .any(|(_, has_effects)| has_effects)
        {
            CALL
        } else {
            1.0
        }
    }
}

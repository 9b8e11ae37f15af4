//! Estimates how often each block and edge runs, where the client has not said.
//!
//! Each block shares its frequency among its edges by how likely each looks, and a header
//! multiplies what reaches it by a fixed trip count.

use super::{Flow, Incoming, LoopId};
use phinch_lir::{Block, Function};

const TRIPS: f32 = 8.0;
const LOOP_EXIT: f32 = 0.125;
const RETURN: f32 = 0.4;
const CALL: f32 = 0.5;
const COLD: f32 = 0.001;
/// How far into a block to look for a call. Many edges may lead to one long block.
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
            let edges = function.edges(block);
            let is_branch = edges.len() > 1;
            let likelihood = |flow: &Self, target| {
                if is_branch { flow.likelihood(function, block, target) } else { 1.0 }
            };
            let mut total = 0.0;
            self.shares.clear();
            for edge in edges.clone() {
                let share = likelihood(self, function.target(edge));
                self.shares.push(share);
                total += share;
            }
            for (edge, share) in edges.zip(&self.shares) {
                let target = function.target(edge);
                let is_forward = self.blocks[target].start > self.blocks[block].start;
                let taken = match function.frequency(target) {
                    Some(given) if is_branch => given.clamp(RAREST, frequency),
                    _ => frequency * share / total,
                };
                let flow = &mut self.blocks[target];
                self.incoming[flow.incoming.end as usize] =
                    Incoming { source: block, edge, frequency: taken };
                flow.incoming.end += 1;
                if is_forward {
                    flow.frequency += taken;
                }
            }
        }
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
    fn likelihood(&self, function: &Function, source: Block, target: Block) -> f32 {
        // A block that only jumps stands for an edge, so judge where it leads.
        let mut onward = function.edges(target);
        let is_empty = function.instructions(target).len() == 1 && onward.len() == 1;
        let destination = if is_empty {
            onward.next().map_or(target, |edge| function.target(edge))
        } else {
            target
        };
        let leaves = function.edges(destination).len() == 0;
        // Code that leaves with no result is, as far as can be told, a trap.
        let traps = leaves && function.operands(function.terminator(destination)).is_empty();
        if function.is_cold(target)
            || function.is_cold(destination)
            || (traps && function.instructions(destination).len() == 1)
        {
            return COLD;
        }
        if !self.loops[self.blocks[source].innermost].contains(self.blocks[target].start) {
            return LOOP_EXIT;
        }
        if leaves {
            return RETURN;
        }
        if function
            .instructions(target)
            .take(LOOKAHEAD)
            .any(|instruction| function.has_effects(instruction))
        {
            return CALL;
        }
        1.0
    }
}

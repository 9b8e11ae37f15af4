//! Estimates how often each block and edge runs, where the client has not said.
//!
//! Each block shares its frequency among its edges by how likely each looks, and a header
//! multiplies what reaches it by a fixed trip count.

use super::{BlockFlow, Flow, Incoming, Loop, LoopId, Route};
use core::hint::select_unpredictable as select;
use phinch_lir::{Block, Function};

const TRIPS: f32 = 8.0;
const COLD: f32 = 0.001;
/// How far into a block to look for a call.
const LOOKAHEAD: usize = 16;
/// How likely a branch is to take a target, against 1 for one like any other, by the first of these
/// that it is: cold, outside the loop, a join, a way out of the function, a call, anything else.
const LIKELIHOODS: [f32; 6] = [COLD, 0.125, 1.0, 0.4, 0.5, 1.0];
/// Bounds that keep sums and products of frequencies finite and above zero.
const RAREST: f32 = 1e-15;
const COMMONEST: f32 = 1e15;

impl Flow {
    /// Also fills in `incoming`.
    #[inline(never)]
    pub(super) fn estimate_frequencies(&mut self, function: &Function) {
        let mut count = 0;
        self.effects_before.clear();
        self.effects_before.push(0);
        self.effects_before.extend(function.outline(function.all_instructions()).map(
            |(_, has_effects)| {
                count += u32::from(has_effects);
                count
            },
        ));
        let (mut blocks, loops) = (self.blocks.view(), self.loops.view());
        let (routes, incoming, effects) =
            (&mut self.routes[..], &mut self.incoming[..], &self.effects_before[..]);
        let entry = function.entry();
        blocks[entry].frequency = 1.0;
        for &block in &self.order {
            let flow = blocks[block];
            let around = select(flow.is_header, loops[flow.innermost].parent, flow.innermost);
            // A loop with several exits lets out more than came in; this keeps that from compounding.
            let header = &blocks[loops[around].header];
            let is_entry_loop =
                (around == LoopId::ROOT) & header.is_header && function.frequency(entry).is_none();
            let most = if is_entry_loop || block == entry { 1.0 } else { header.frequency };
            let frequency = settle(function, block, &flow, most).clamp(RAREST, COMMONEST);
            blocks[block].frequency = frequency;

            let (leaving, own_loop, mut total) =
                (&mut routes[flow.leaving.range()], &loops[flow.innermost], 0.0);
            for route in &mut *leaving {
                route.frequency =
                    likelihood(function, effects, own_loop, route.target, &blocks[route.target]);
                total += route.frequency;
            }
            let is_branch = leaving.len() > 1;
            for route in leaving {
                let given = function.frequency(route.target).filter(|_| is_branch);
                route.frequency = given.map_or(frequency * (route.frequency / total), |given| {
                    given.clamp(RAREST, frequency)
                });
                let Route { target, edge, via, frequency } = *route;
                let target = &mut blocks[target];
                incoming[target.incoming.end as usize] =
                    Incoming { source: block, edge, via, frequency };
                target.incoming.end += 1;
                target.frequency += if target.start > flow.start { frequency } else { 0.0 };
            }
        }
    }
}

/// The frequency of a block whose forward edges have all been added up, and bring at `most` so much.
#[inline(always)]
fn settle(function: &Function, block: Block, flow: &BlockFlow, most: f32) -> f32 {
    if let Some(given) = function.frequency(block) {
        return given;
    }
    let most = if function.is_cold(block) { most * COLD } else { most };
    let entering = if flow.frequency < most { flow.frequency } else { most };
    entering * [1.0, TRIPS][usize::from(flow.is_header)]
}

#[inline(always)]
fn likelihood(
    function: &Function,
    effects_before: &[u32],
    own_loop: &Loop,
    target: Block,
    flow: &BlockFlow,
) -> f32 {
    let (leaves, instructions) = (flow.leaving.is_empty(), function.instructions(target).indices());
    // A lone instruction that leaves with no result is a trap, unless the client says otherwise.
    let traps = leaves & (instructions.len() == 1) && {
        let last = function.terminator(target);
        function.operands(last).is_empty() && !function.is_return(last)
    };
    let ahead = instructions.end.min(instructions.start + LOOKAHEAD);
    let calls = effects_before[instructions.start] != effects_before[ahead];
    let is_outside = (flow.start < own_loop.start) | (flow.start > own_loop.end);
    let traits = [function.is_cold(target) | traps, is_outside, flow.is_join, leaves, calls, true];
    let traits = traits.into_iter().rev().fold(0u32, |all, is_so| 2 * all + u32::from(is_so));
    LIKELIHOODS[traits.trailing_zeros() as usize]
}

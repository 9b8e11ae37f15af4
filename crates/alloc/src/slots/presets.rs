//! Stores a constant once, where many edges would each store it for the same phi.
//!
//! ```text
//! b0: -> out(0, 0), b1                 both slots get 0 at the end of b0,
//! b1: def v1 -> out(v1, 0), b2         and after that each is written only by its own value
//! b2: def v2 -> out(v1, v2)
//! ```
//!
//! The store goes in a block through which alone those edges can be reached. It serves the edges
//! that come before every definition in the phi's family, since until then nothing writes the slot.

use super::{Home, Store};
use crate::draft::Draft;
use crate::facts::Facts;
use crate::flow::{Flow, Incoming, Position};
use alloc::vec::Vec;
use phinch_lir::{Block, Value};

/// A join with fewer edges has too little to gain, and so has a phi with fewer to serve.
const EDGES: usize = 4;
/// How many blocks may be looked at for each argument, which keeps the time linear.
const STEPS_PER_PASS: usize = 4;
/// What one more store instruction costs, as a share of one run of the block.
const SIZE_COST: f32 = 0.25;

/// At the end of `block`, the home of `phi` gets `constant`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    pub(crate) block: Block,
    pub(crate) phi: Value,
    pub(crate) constant: Value,
}

/// Also moves the starts of the families back to their presets, and says in the passes that the
/// constants are in their phis' homes. `horizons` is a buffer.
pub(super) fn find(
    Facts { function, flow, .. }: Facts<'_>,
    draft: &mut Draft,
    homes: &mut [Home],
    horizons: &mut Vec<Position>,
    presets: &mut Vec<Preset>,
) {
    for &join in &flow.order {
        let routes = flow.incoming(join);
        if routes.len() < EDGES
            || flow.blocks[join].is_header
            || function.parameters(join).is_empty()
        {
            continue;
        }
        let (phis, mut gate) = (draft.passes_on(routes[0].edge).len(), None);
        for rank in 0..phis {
            let pass = |route: &Incoming| draft.passes_by_edge[route.edge].start as usize + rank;
            let first = draft.passes[pass(&routes[0])];
            let (Some(constant), Some(home)) =
                (first.argument.location.as_constant(), draft.homes.position(first.phi))
            else {
                continue;
            };
            if homes[home].store != Store::ByDefinition {
                continue;
            }
            let budget = STEPS_PER_PASS * routes.len() * phis;
            let Some(block) =
                *gate.get_or_insert_with(|| find_gate(flow, routes, budget, horizons))
            else {
                break;
            };
            let (family, gate) = (&mut homes[homes[home].family], &flow.blocks[block]);
            let early = &routes[..horizons.partition_point(|&horizon| horizon < family.start)];
            let is_served = |index: usize| draft.passes[index].argument.value() == constant;
            let served = || early.iter().filter(|route| is_served(pass(route)));
            let saved: f32 =
                served().map(|route| route.frequency + SIZE_COST * gate.frequency).sum();
            if served().count() < EDGES || saved < gate.frequency || family.has_preset {
                continue;
            }
            (family.start, family.has_preset) = (gate.start, true);
            presets.push(Preset { block, phi: first.phi, constant });
            for route in early {
                let argument = &mut draft.passes
                    [draft.passes_by_edge[route.edge].start as usize + rank]
                    .argument;
                if argument.value() == constant {
                    argument.location = draft.stand_ins.of(first.phi);
                }
            }
        }
    }
    presets.sort_unstable_by_key(|preset| (preset.block, preset.constant, preset.phi));
}

/// The last block that every path to the sources of `routes` passes. Gives each route its *horizon*:
/// the last position that a path from that block can reach before it takes the route.
fn find_gate(
    flow: &Flow,
    routes: &[Incoming],
    mut budget: usize,
    horizons: &mut Vec<Position>,
) -> Option<Block> {
    let start = |block: Block| flow.blocks[block].start;
    let (mut gate, last) = (routes.first()?.source, routes.last()?.source);
    let mut rank = flow.order.partition_point(|&block| start(block) < start(last));
    while flow.order[rank] != gate {
        // The edge from the earliest block comes first.
        let earliest = flow.incoming(flow.order[rank]).first()?.source;
        gate = if start(earliest) < start(gate) { earliest } else { gate };
        (rank, budget) = (rank - 1, budget.checked_sub(1)?);
    }
    horizons.clear();
    let mut horizon = 0;
    for route in routes {
        let mut id = flow.blocks[route.source].innermost;
        horizon = flow.blocks[route.source].exit.max(horizon);
        while !flow.loops[id].contains(start(gate)) {
            horizon = flow.loops[id].end.max(horizon);
            (id, budget) = (flow.loops[id].parent, budget.checked_sub(1)?);
        }
        horizons.push(horizon);
    }
    Some(gate)
}

//! Lowers phis, now that locations are known: each edge into a join becomes one parallel move from
//! where its source leaves values to where the join expects them.
//!
//! Needs: the draft of every reachable block.
//! Gives: each edge's copies, still in terms of homes, and the stores among them counted.

use crate::draft::{Draft, Held};
use crate::flow::Incoming;
use crate::scan::Facts;
use crate::sequence::Transfer;
use crate::table::{Span, SparseMap, Table};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Block, Edge, Function, Location, Value};

/// Whether the moves of the edge out of `block` can run before its last instruction.
#[inline]
pub(crate) fn moves_can_precede(function: &Function, block: Block) -> bool {
    let jump = function.terminator(block);
    function.edges(block).len() == 1
        && function.operand_range(jump).is_empty()
        && !function.is_safepoint(jump)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct EdgeTransfer {
    pub(crate) transfer: Transfer,
    /// Whether the home of the value copied lacks it.
    pub(crate) is_dirty: bool,
}

/// An argument that is copied to a phi's home, which costs nothing if the two share a slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Affinity {
    pub(crate) phi: Value,
    pub(crate) argument: Value,
    pub(crate) frequency: f32,
    pub(crate) is_dirty: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Edges {
    spans: Table<Edge, Span>,
    transfers: Vec<EdgeTransfer>,
    pub(crate) affinities: Vec<Affinity>,
    /// What the current join expects in registers, and the last edge that brought each value.
    expected: SparseMap<(Held, Option<Edge>)>,
    /// What the current edge brings in registers; filled only if the join has phis.
    brought: SparseMap<Held>,
}

impl Edges {
    pub(crate) fn compute(&mut self, facts: Facts<'_>, values: &Values, draft: &mut Draft) {
        let Facts { function, flow, .. } = facts;
        self.spans.reset(function.edge_count(), Span::default());
        self.transfers.clear();
        self.affinities.clear();
        self.expected.reset(function.value_count());
        self.brought.reset(function.value_count());
        for index in 0..draft.joins.len() {
            let join = draft.joins[index];
            let block = &flow.blocks[join];
            self.expected.clear();
            for &held in &draft.held[draft.blocks[join].entry.range()] {
                self.expected.push(held.value(), (held, None));
            }
            // Only the edges that enter a loop bring what it parks, and they come first.
            let mut parked =
                if block.is_header { draft.parked[block.innermost] } else { Span::default() };
            for &held in &draft.held[parked.range()] {
                self.expected.push(held.value(), (held, None));
            }
            for incoming in flow.incoming(join) {
                if !parked.is_empty() && flow.is_back_edge(incoming.source, join) {
                    for held in &draft.held[core::mem::take(&mut parked).range()] {
                        self.expected.remove(held.value());
                    }
                }
                let start = self.transfers.len();
                self.carry_values(facts, values, draft, join, incoming);
                self.pass_arguments(function, values, draft, join, incoming);
                self.spans[incoming.edge] = Span::new(start, self.transfers.len());
                for EdgeTransfer { transfer, .. } in &self.transfers[start..] {
                    if transfer.to == draft.home(transfer.value) {
                        draft.count_store(transfer.value, incoming.frequency);
                    }
                }
            }
        }
    }

    #[inline]
    pub(crate) fn transfers(&self, edge: Edge) -> &[EdgeTransfer] {
        &self.transfers[self.spans[edge].range()]
    }

    #[inline]
    fn carry_values(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &Draft,
        join: Block,
        incoming: &Incoming,
    ) {
        let Facts { function, flow, liveness, .. } = facts;
        let (start, live) = (flow.blocks[join].start, liveness.at_start_of(flow, join));
        let has_phis = !function.parameters(join).is_empty();
        let Self { expected, brought, transfers, .. } = self;
        let mut add = |to, from, value| {
            transfers.push(EdgeTransfer { transfer: Transfer { to, from, value }, is_dirty: true })
        };
        brought.clear();
        draft.for_each_leaving(flow, incoming.source, start, |held| {
            let value = held.value();
            if has_phis {
                brought.push(value, held);
                // On a back edge a phi's name still stands for the last trip's value.
                if values[value].start == start {
                    return;
                }
            }
            let is_wanted_at_home = match expected.get_mut(value) {
                Some((wanted, last_edge)) => {
                    *last_edge = Some(incoming.edge);
                    if wanted.location != held.location {
                        add(wanted.location, held.location, value);
                    }
                    held.is_dirty() && !wanted.is_dirty()
                }
                None => {
                    held.is_dirty()
                        && values[value].end >= start
                        && liveness.contains(live, &values[value])
                }
            };
            if is_wanted_at_home {
                add(draft.home(value), held.location, value);
            }
        });
        for &(value, (wanted, last_edge)) in expected.entries() {
            if last_edge != Some(incoming.edge) && values[value].start != start {
                add(wanted.location, resting_place(values, draft, value), value);
            }
        }
    }

    #[inline]
    fn pass_arguments(
        &mut self,
        function: &Function,
        values: &Values,
        draft: &Draft,
        join: Block,
        incoming: &Incoming,
    ) {
        for (&phi, &argument) in
            function.parameters(join).iter().zip(function.arguments(incoming.edge))
        {
            if !values[phi].is_used() {
                continue;
            }
            let held = self.brought.get(argument);
            let from =
                held.map_or_else(|| resting_place(values, draft, argument), |held| held.location);
            let is_dirty =
                held.is_some_and(|held| held.is_dirty()) || values[argument].is_constant();
            let to = match self.expected.get(phi) {
                Some((wanted, _)) => wanted.location,
                None if argument == phi => continue,
                None => {
                    self.affinities.push(Affinity {
                        phi,
                        argument,
                        frequency: incoming.frequency,
                        is_dirty,
                    });
                    draft.home(phi)
                }
            };
            if to != from {
                self.transfers.push(EdgeTransfer {
                    transfer: Transfer { to, from, value: argument },
                    is_dirty,
                });
            }
        }
    }
}

#[inline]
fn resting_place(values: &Values, draft: &Draft, value: Value) -> Location {
    if values[value].is_constant() { Location::constant(value) } else { draft.home(value) }
}

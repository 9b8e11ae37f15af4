//! Lowers phis, now that locations are known: each edge into a join becomes one parallel move from
//! where its source leaves values to where the join has put them.

use super::Scan;
use crate::draft::{Connection, ConnectionId, Pass};
use crate::flow::{Incoming, moves_can_precede};
use crate::sequence::Transfer;
use crate::table::Span;
use phinch_lir::{Block, Location, RegisterSet, Value};

/// What one edge brings to a join.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub(super) route: Incoming,
    /// In `Buffers::brought`: its live values in registers that are not settled.
    pub(super) brought: Span,
    /// In `Draft::passes`.
    pub(super) passes: Span,
}

impl Scan<'_> {
    /// Fills `Buffers::arrivals` for these edges into `join`.
    pub(super) fn gather_arrivals(
        &mut self,
        join: Block,
        incoming: &[Incoming],
        settled: RegisterSet,
    ) {
        let Self { function, flow, liveness, values, draft, buffers, .. } = self;
        let (start, live) = (flow.blocks[join].start, liveness.at_start_of(flow, join));
        let phis = function.parameters(join);
        buffers.arrivals.clear();
        buffers.brought.clear();
        for &route in incoming {
            let (first_brought, first_pass) = (buffers.brought.len(), draft.passes.len());
            let leaving = draft.leaving(flow, route.source, start);
            let leaving = &draft.held[leaving.range()];
            for &held in leaving {
                let is_settled =
                    held.location.as_register().is_some_and(|register| settled.contains(register));
                if !is_settled && liveness.is_needed(live, start, &values[held.value()]) {
                    buffers.brought.push(held);
                }
            }
            for (&phi, &argument) in phis
                .iter()
                .zip(function.arguments(route.edge))
                .filter(|&(&phi, _)| values[phi].is_used())
            {
                let is_constant = values[argument].is_constant();
                let (from, is_dirty) = match leaving.iter().find(|held| held.value() == argument) {
                    Some(held) => (held.location, held.is_dirty() || is_constant),
                    None if is_constant => (Location::constant(argument), true),
                    None => (draft.home(argument), false),
                };
                draft.passes.push(Pass {
                    phi,
                    argument,
                    from,
                    is_dirty,
                    frequency: route.frequency,
                });
            }
            let (brought, passes) = (
                Span::new(first_brought, buffers.brought.len()),
                Span::new(first_pass, draft.passes.len()),
            );
            buffers.arrivals.push(Arrival { route, brought, passes });
        }
    }

    /// Connects each arrival to the registers as they are now, which is how `join` starts.
    pub(super) fn connect_arrivals(&mut self, join: Block, settled: RegisterSet) {
        for index in 0..self.buffers.arrivals.len() {
            let arrival = self.buffers.arrivals[index];
            let start = self.draft.transfers.len();
            let mut missing = self.occupied - settled;
            self.carry_values(&arrival, &mut missing);
            for index in arrival.passes.range() {
                let Pass { phi, argument, from, .. } = self.draft.passes[index];
                if let Some(register) = self.values[phi].register {
                    missing.remove(register);
                    self.transfer(register.into(), from, argument);
                }
            }
            missing.iter().for_each(|register| {
                let value = self.holder(register);
                let from = if self.values[value].is_constant() {
                    Location::constant(value)
                } else {
                    self.draft.home(value)
                };
                self.transfer(register.into(), from, value);
            });
            let transfers = Span::new(start, self.draft.transfers.len());
            if !(transfers.is_empty() && arrival.passes.is_empty()) {
                self.place_connection(join, &arrival, transfers);
            }
        }
    }

    #[inline]
    fn carry_values(&mut self, arrival: &Arrival, missing: &mut RegisterSet) {
        for index in arrival.brought.range() {
            let held = self.buffers.brought[index];
            let value = held.value();
            if let Some(register) = self.values[value].register {
                missing.remove(register);
                self.transfer(register.into(), held.location, value);
            }
            if held.is_dirty() && !self.is_dirty(value) {
                self.draft.count_store(value, arrival.route.frequency);
                self.transfer(self.draft.home(value), held.location, value);
            }
        }
    }

    #[inline]
    fn transfer(&mut self, to: Location, from: Location, value: Value) {
        if to != from {
            self.draft.transfers.push(Transfer { to, from, value });
        }
    }

    /// An edge's moves go before its jump if that is all the instruction does, or else at the start
    /// of its target if no other edge leads there. Only then is the edge split.
    #[inline]
    fn place_connection(&mut self, join: Block, arrival: &Arrival, transfers: Span) {
        let Incoming { source, via, edge, .. } = arrival.route;
        let id = self.draft.connections.len() as ConnectionId;
        self.draft.connections.push(Connection {
            transfers,
            passes: arrival.passes,
            in_use: self.occupied | self.parked,
        });
        if via != source || moves_can_precede(self.function, via) {
            self.draft.blocks[via].last = Some(id);
        } else if self.flow.incoming(join).len() == 1 && join != self.function.entry() {
            self.draft.blocks[join].first = Some(id);
        } else {
            self.draft.split_edges.push((edge, id));
        }
    }
}

//! Lowers phis, now that locations are known: each edge into a join becomes one parallel move from
//! where its source leaves values to where the join has put them.

use super::{Buffers, Scan};
use crate::draft::{Connection, Held, Pass, Place};
use crate::flow::{Incoming, moves_can_precede};
use crate::sequence::Transfer;
use crate::snapshot::{Row, each_lane};
use crate::table::Span;
use core::hint::select_unpredictable as select;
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

#[inline(always)]
fn held_in(row: &Row, lane: u32) -> Held {
    Held { holder: row.holder(lane), location: row.group.register(lane).into() }
}

/// Corrects the passes whose arguments are somewhere other than in their homes.
#[inline(never)]
fn locate_arguments(passes: &mut [Pass], rows: &[Row], stranded: &[Held]) {
    for row in rows {
        let index = row.index();
        for Pass { argument, .. } in &mut *passes {
            let (is_found, register, is_dirty) = index.find(argument.value());
            let is_dirty = is_dirty | argument.is_dirty();
            argument.holder.set_dirty(is_dirty);
            argument.location = select(is_found, register.into(), argument.location);
        }
    }
    if !stranded.is_empty() {
        for Pass { argument, .. } in passes {
            let found = stranded.binary_search_by_key(&argument.value(), |held| held.value());
            *argument = found.map_or(*argument, |index| stranded[index]);
        }
    }
}

impl Scan<'_> {
    /// Fills `Buffers::arrivals` for these edges into `join`. Says whether any brings anything.
    #[inline(never)]
    pub(super) fn gather_arrivals(
        &mut self,
        join: Block,
        incoming: &[Incoming],
        settled: RegisterSet,
    ) -> bool {
        let (function, flow, liveness) = (self.function, self.flow, self.liveness);
        let (values, draft) = (self.values.reborrow(), &mut *self.draft);
        let Buffers { arrivals, brought, .. } = &mut *self.buffers;
        let (start, live) = (flow.blocks[join].start, liveness.at_start_of(flow, join));
        let (phis, passes_before) = (function.parameters(join), draft.passes.len());
        let homes = draft.stand_ins;
        arrivals.clear();
        brought.clear();
        for &route in incoming {
            let (first_brought, first_pass) = (brought.len(), draft.passes.len());
            let (rows, frequency) = (draft.leaving(flow, route.source, start), route.frequency);
            let rows = &draft.rows[rows.range()];
            let stranded = &draft.held[draft.endings[route.source].stranded.range()];
            let mut bring = |held: Held| {
                let is_needed = liveness.is_needed(live, start, &values[held.value()]);
                brought.push_if(is_needed, (held, frequency));
            };
            for row in rows {
                for lane in each_lane(row.lanes & !row.group.part_of(&settled)) {
                    bring(held_in(row, lane));
                }
            }
            stranded.iter().copied().for_each(bring);
            let arguments = function.arguments(route.edge);
            if !arguments.is_empty() {
                let (room, mut count) = (draft.passes.room(arguments.len()), 0);
                for (&phi, &value) in phis.iter().zip(arguments) {
                    let is_constant = function.has_constants() && values[value].is_constant();
                    let from = select(is_constant, Location::constant(value), homes.of(value));
                    let argument = Held::new(value, from, is_constant);
                    room[count] = Pass { phi, argument, frequency };
                    count += usize::from(values[phi].is_used());
                }
                locate_arguments(&mut room[..count], rows, stranded);
                draft.passes.advance(count);
            }
            arrivals.push(Arrival {
                route,
                brought: Span::new(first_brought, brought.len()),
                passes: Span::new(first_pass, draft.passes.len()),
            });
        }
        brought.len() + draft.passes.len() > passes_before
    }

    /// Connects each arrival to the registers as they are now, which is how `join` starts.
    pub(super) fn connect_arrivals(&mut self, join: Block, settled: RegisterSet) {
        let in_use = self.occupied | self.parked;
        self.draft.in_use.push_if(self.draft.in_use.last() != Some(&in_use), in_use);
        for index in 0..self.buffers.arrivals.len() {
            let arrival = self.buffers.arrivals[index];
            let start = self.draft.transfers.len();
            let mut missing = self.occupied - settled;
            self.carry_values(&arrival, &mut missing);
            for index in arrival.passes.range() {
                let Pass { phi, argument, .. } = self.draft.passes[index];
                if let Some(register) = self.values[phi].register {
                    missing.remove(register);
                    self.transfer(register.into(), argument.location, argument.value());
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
            let (held, _) = self.buffers.brought[index];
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
        self.draft.transfers.push_if(to != from, Transfer { to, from, value });
    }

    /// An edge's moves go before its jump if that is all the instruction does, or else at the start
    /// of its target if no other edge leads there. Only then is the edge split.
    #[inline]
    fn place_connection(&mut self, join: Block, arrival: &Arrival, transfers: Span) {
        let Incoming { source, via, edge, .. } = arrival.route;
        let function = self.function;
        let (place, at) = if via != source || moves_can_precede(function, via) {
            self.draft.blocks[via].has_edge_moves = true;
            (Place::BeforeJump, function.terminator(via).index())
        } else if self.flow.incoming(join).len() == 1 && join != function.entry() {
            (Place::BlockStart, function.first_instruction(join).index())
        } else {
            (Place::NewBlock, edge.index())
        };
        self.draft.connections[place as usize].push(Connection {
            transfers,
            passes: arrival.passes,
            in_use: self.draft.in_use.len() as u32 - 1,
            at: at as u32,
        });
    }
}

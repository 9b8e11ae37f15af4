//! Decides which values are in which registers where control flow joins.
//!
//! The forward edges vote, each with its frequency, for the values that they bring in registers; an
//! argument votes for its phi. A value stays in a register if that costs fewer loads than it saves.

use super::{Buffers, Scan};
use crate::flow::{Incoming, moves_can_precede};
use crate::values::NEVER;
use core::hint::select_unpredictable as select;
use phinch_lir::{Location, Register, RegisterSet, Value};

/// The share of the votes that keeps a value, and a phi, in a register.
const VALUE_MAJORITY: f32 = 0.5;
const PHI_MAJORITY: f32 = 0.3;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Vote {
    /// The total frequency and the number of the edges that bring the value in a register.
    pub(super) weight: f32,
    pub(super) edges: u32,
    /// The register that is ahead, and by how much (a weighted Boyer-Moore majority).
    pub(super) register: Option<Register>,
    lead: f32,
    pub(super) is_dirty: bool,
    pub(super) is_phi: bool,
    /// At a header: how often the loop would otherwise load it.
    pub(super) benefit: f32,
}

impl Vote {
    #[inline]
    fn cast(&mut self, register: Option<Register>, frequency: f32) {
        self.weight += frequency;
        self.edges += 1;
        if register.is_none() {
            return;
        }
        let lead = self.lead + select(register == self.register, frequency, -frequency);
        (self.register, self.lead) = (select(lead < 0.0, register, self.register), lead.abs());
    }
}

/// The totals that a vote is measured against.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turnout {
    pub(super) weight: f32,
    pub(super) edges: u32,
}

impl Scan<'_> {
    #[inline(never)]
    pub(super) fn join(&mut self) {
        let (function, block) = (self.function, self.block);
        let incoming = self.flow.incoming(block);
        let mut usable = self.palette.allocatable;
        for route in if self.uses.barriers.has_bare_clobbers { incoming } else { &[] } {
            // This edge's moves will run before the jump's clobbers.
            let jump = function.terminator(route.via);
            if function.has_effects(jump) && moves_can_precede(function, route.via) {
                usable = usable - *function.clobbers(jump);
            }
        }
        if self.flow.blocks[block].is_header {
            self.open_loop(usable);
        } else {
            let settled = self.settle(incoming, usable);
            let turnout = self.hold_vote(incoming, settled);
            self.seat_winners(usable, turnout);
            self.connect_arrivals(block, settled);
        }
        for &phi in function.parameters(block) {
            let state = &self.values[phi];
            if state.is_used() && state.register.is_none() {
                self.draft.need_home(phi).is_born_there = true;
            }
        }
    }

    /// Leaves in the registers just the values that every edge brings in the same one, which are
    /// usually most and need no further thought.
    #[inline]
    fn settle(&mut self, incoming: &[Incoming], usable: RegisterSet) -> RegisterSet {
        let Some((last, others)) = incoming.split_last() else { return RegisterSet::EMPTY };
        self.inherit(last.source);
        let mut settled = self.occupied & usable;
        for route in others {
            let (leaving, mut agreed) =
                (self.draft.leaving(self.flow, route.source, self.position), RegisterSet::EMPTY);
            for &held in &self.draft.held[leaving.range()] {
                if let Some(register) = held.location.as_register()
                    && self.holders[register.index()].absorb(held)
                {
                    agreed.insert(register);
                }
            }
            settled = settled & agreed;
        }
        self.release_registers(self.occupied - settled);
        settled
    }

    /// Counts the votes of forward edges for the live values that are not settled, and for the phis.
    #[inline]
    pub(super) fn hold_vote(&mut self, incoming: &[Incoming], settled: RegisterSet) -> Turnout {
        self.gather_arrivals(self.block, incoming, settled);
        let Buffers { votes, arrivals, brought, .. } = self.buffers;
        let in_register = |location: Location| {
            location.as_register().filter(|&it| self.palette.allocatable.contains(it))
        };
        let mut turnout = Turnout::default();
        votes.clear();
        for arrival in arrivals.iter() {
            let frequency = arrival.route.frequency;
            turnout = Turnout { weight: turnout.weight + frequency, edges: turnout.edges + 1 };
            for pass in &self.draft.passes[arrival.passes.range()] {
                let vote =
                    votes.entry(pass.phi, Vote { is_phi: true, is_dirty: true, ..Vote::default() });
                if in_register(pass.from).is_some() || pass.from.as_constant().is_some() {
                    vote.cast(in_register(pass.from), frequency);
                }
            }
            for held in &brought[arrival.brought.range()] {
                let vote = votes.entry(held.value(), Vote::default());
                vote.is_dirty |= held.is_dirty();
                if let Some(register) = in_register(held.location) {
                    vote.cast(Some(register), frequency);
                }
            }
        }
        turnout
    }

    #[inline]
    pub(super) fn seat(&mut self, register: Register, value: Value, vote: &Vote) {
        if vote.is_phi {
            self.define(register, value, true);
        } else {
            self.occupy(register, value, vote.is_dirty);
        }
    }

    fn seat_winners(&mut self, usable: RegisterSet, turnout: Turnout) {
        self.buffers.ranking.clear();
        for index in 0..self.buffers.votes.entries().len() {
            let (value, vote) = &self.buffers.votes.entries()[index];
            if vote.edges != 0 && self.wins(*value, vote, turnout) {
                let priority = if vote.is_phi { 0 } else { self.wanted_at(*value) };
                self.buffers.ranking.push((priority, index as u32));
            }
        }
        self.buffers.ranking.sort_unstable();
        let mut ranking = core::mem::take(&mut self.buffers.ranking);
        ranking.retain(|&(_, index)| {
            let (value, vote) = self.buffers.votes.entries()[index as usize];
            let register =
                vote.register.filter(|&register| (usable - self.occupied).contains(register));
            register.map(|register| self.seat(register, value, &vote)).is_none()
        });
        for &(_, index) in &ranking {
            let (value, vote) = self.buffers.votes.entries()[index as usize];
            self.seat_elsewhere(value, &vote, usable);
        }
        self.buffers.ranking = ranking;
    }

    #[inline]
    fn wins(&self, value: Value, vote: &Vote, turnout: Turnout) -> bool {
        if vote.edges == turnout.edges {
            return true;
        }
        let wanted = self.wanted_at(value);
        let is_in_vain = wanted == NEVER
            || vote.register.is_some_and(|register| self.is_taken_before(register, wanted));
        !is_in_vain
            && vote.weight
                >= turnout.weight * if vote.is_phi { PHI_MAJORITY } else { VALUE_MAJORITY }
    }

    /// Seats a value whose register went to another, if there is a vacant one.
    fn seat_elsewhere(&mut self, value: Value, vote: &Vote, usable: RegisterSet) {
        let class = self.function.class(value);
        let vacant = (usable - self.occupied).mask(class);
        if vacant != 0 {
            self.seat(self.choose(value, class, vacant), value, vote);
        }
    }
}

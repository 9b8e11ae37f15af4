//! Decides which values are in which registers where control flow joins.
//!
//! The forward edges vote, each with its frequency, for the values that they bring in registers; an
//! argument votes for its phi. A value stays in a register if that costs fewer loads than it saves.

use super::Scan;
use crate::edges::moves_can_precede;
use crate::flow::Incoming;
use crate::palette::registers;
use crate::values::NEVER;
use phinch_lir::{Register, RegisterSet, Value};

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
    /// The last edge that brought it, counted from 1, and in which register.
    last: (u32, Option<Register>),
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
        self.lead += if register == self.register { frequency } else { -frequency };
        if self.lead < 0.0 || self.register.is_none() {
            (self.register, self.lead) = (register, self.lead.abs());
        }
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
        self.release_all();
        self.buffers.votes.clear();
        let mut usable = self.palette.allocatable;
        let mut turnout = Turnout::default();
        for &parameter in function.parameters(block) {
            self.buffers
                .votes
                .push(parameter, Vote { is_phi: true, is_dirty: true, ..Vote::default() });
        }
        for incoming in self.flow.incoming(block) {
            // This edge's moves will run before the jump's clobbers.
            let jump = function.terminator(incoming.source);
            if function.has_effects(jump) && moves_can_precede(function, incoming.source) {
                usable = usable - *function.clobbers(jump);
            }
            if !self.flow.is_back_edge(incoming.source, block) {
                turnout = Turnout {
                    weight: turnout.weight + incoming.frequency,
                    edges: turnout.edges + 1,
                };
                self.count_votes(incoming, turnout.edges);
            }
        }
        if self.flow.blocks[block].is_header {
            self.open_loop(usable, turnout);
        } else {
            self.seat_winners(usable, turnout);
            self.draft.blocks[block].entry = self.save();
        }
        for &parameter in function.parameters(block) {
            let state = &self.values[parameter];
            if state.is_used() && state.register.is_none() {
                self.draft.need_home(parameter).is_born_there = true;
            }
        }
        self.draft.joins.push(block);
    }

    #[inline]
    fn count_votes(&mut self, incoming: &Incoming, number: u32) {
        let (votes, allocatable) = (&mut self.buffers.votes, &self.palette.allocatable);
        self.draft.for_each_leaving(self.flow, incoming.source, self.position, |held| {
            let vote = votes.entry(held.value(), Vote::default());
            vote.is_dirty |= held.is_dirty();
            if let Some(register) =
                held.location.as_register().filter(|&register| allocatable.contains(register))
            {
                vote.cast(Some(register), incoming.frequency);
                vote.last = (number, Some(register));
            }
        });
        // The phis were entered first, in order.
        for (phi, &argument) in self.function.arguments(incoming.edge).iter().enumerate() {
            match votes.get(argument).map(|vote| vote.last) {
                Some((last, register)) if last == number => {
                    votes.at(phi).cast(register, incoming.frequency)
                }
                _ if self.values[argument].is_constant() => {
                    votes.at(phi).cast(None, incoming.frequency)
                }
                _ => {}
            }
        }
    }

    /// Whether a value that has a vote is live as the current block starts.
    #[inline]
    pub(super) fn is_candidate(&self, value: Value, vote: &Vote) -> bool {
        let state = &self.values[value];
        let live =
            || self.liveness.contains(self.liveness.at_start_of(self.flow, self.block), state);
        state.end >= self.position && (vote.is_phi || live())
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
        // First those that every edge brings in one register, which cost nothing.
        self.buffers.ranking.clear();
        for index in 0..self.buffers.votes.entries().len() {
            let (value, vote) = self.buffers.votes.entries()[index];
            if vote.edges == 0 || !self.is_candidate(value, &vote) {
                continue;
            }
            let is_agreed =
                vote.edges == turnout.edges && vote.lead >= 0.999 * vote.weight && !vote.is_phi;
            match vote.register {
                Some(register) if is_agreed && (usable - self.occupied).contains(register) => {
                    self.seat(register, value, &vote)
                }
                _ if self.wins(value, &vote, turnout) => {
                    let priority = if vote.is_phi { 0 } else { self.wanted_at(value) };
                    self.buffers.ranking.push((priority, index as u32));
                }
                _ => {}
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

    /// Seats a value whose register went to another: in a vacant one, or in place of a value that is
    /// wanted much later.
    fn seat_elsewhere(&mut self, value: Value, vote: &Vote, usable: RegisterSet) {
        let class = self.function.class(value);
        let vacant = (usable - self.occupied).mask(class);
        if vacant != 0 {
            return self.seat(self.choose(value, class, vacant), value, vote);
        }
        let furthest =
            registers(class, usable.mask(class)).max_by_key(|&register| self.distance(register));
        if let Some(register) =
            furthest.filter(|&register| self.distance(register) > self.value_distance(value))
        {
            self.release(self.holders[register.index()]);
            self.seat(register, value, vote);
        }
    }
}

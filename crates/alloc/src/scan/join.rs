//! Decides which values are in which registers where control flow joins.
//!
//! The forward edges vote, each with its frequency, for the values that they bring in registers; an
//! argument votes for its phi. A value stays in a register if that costs fewer loads than it saves.

use super::{Buffers, Scan};
use crate::flow::moves_can_precede;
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
    /// A constant counts for being in a register, but for none in particular.
    #[inline(always)]
    fn cast(&mut self, counts: bool, register: Option<Register>, frequency: f32) {
        let scaled = |is_counted: bool| frequency * f32::from(u8::from(is_counted));
        self.weight += scaled(counts);
        self.edges += u32::from(counts);
        let sign = select(code(register) == code(self.register), 0, 1 << 31);
        let lead = self.lead + f32::from_bits(scaled(register.is_some()).to_bits() | sign);
        (self.register, self.lead) = (select(lead < 0.0, register, self.register), lead.abs());
    }
}

#[inline(always)]
fn code(register: Option<Register>) -> usize {
    register.map_or(Register::COUNT, Register::index)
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
            if !self.gather_arrivals(block, incoming, settled) {
                return;
            }
            let turnout = self.hold_vote();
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

    /// Counts the arrivals' votes for their phis, and for the values that they bring.
    #[inline]
    pub(super) fn hold_vote(&mut self) -> Turnout {
        let Buffers { votes, arrivals, brought, .. } = self.buffers;
        let in_register = |location: Location| {
            let register = Register::from_index(location.index() as u8);
            let is_usable = self.palette.allocatable.contains(register);
            select(location.as_register().is_some() & is_usable, Some(register), None)
        };
        votes.clear();
        let Some(first) = arrivals.first() else { return Turnout::default() };
        // Every arrival has the same phis, in the same order.
        for pass in &self.draft.passes[first.passes.range()] {
            votes.push(pass.phi, Vote { is_phi: true, is_dirty: true, ..Vote::default() });
        }
        let (phis, mut index) = (votes.entries().len(), 0);
        for pass in &self.draft.passes[first.passes.start as usize..] {
            let from = pass.argument.location;
            let counts = in_register(from).is_some() | from.as_constant().is_some();
            votes.at(index).cast(counts, in_register(from), pass.frequency);
            index = select(index + 1 == phis, 0, index + 1);
        }
        for &(held, frequency) in brought.iter() {
            let (vote, register) =
                (votes.entry(held.value(), Vote::default()), in_register(held.location));
            vote.is_dirty |= held.is_dirty();
            vote.cast(register.is_some(), register, frequency);
        }
        let weight = arrivals.iter().fold(0.0, |total, arrival| total + arrival.route.frequency);
        Turnout { weight, edges: arrivals.len() as u32 }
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
        let mut unseated = 0;
        for rank in 0..self.buffers.ranking.len() {
            let entry = self.buffers.ranking[rank];
            let (value, vote) = self.buffers.votes.entries()[entry.1 as usize];
            match vote.register {
                Some(it) if usable.contains(it) & !self.occupied.contains(it) => {
                    self.seat(it, value, &vote);
                }
                _ => {
                    self.buffers.ranking[unseated] = entry;
                    unseated += 1;
                }
            }
        }
        for rank in 0..unseated {
            let (value, vote) = self.buffers.votes.entries()[self.buffers.ranking[rank].1 as usize];
            self.seat_elsewhere(value, &vote, usable);
        }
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
        let vacant = usable.mask(class) & !self.occupied.mask(class);
        if vacant != 0 {
            self.seat(self.choose(value, class, vacant), value, vote);
        }
    }
}

//! The edges into a join vote for the values that they bring in registers. An argument votes for its phi.
//!
//! An edge weighs the square root of its frequency. Frequencies are mostly guesses, and a move takes
//! room however seldom it runs; yet a cold edge still counts for little.

use super::arrivals::Arrivals;
use super::state::Scan;
use crate::draft::Pass;
use crate::table::{SparseMap, Tape};
use core::hint::select_unpredictable as select;
use phinch_lir::{Location, Register, Value};

/// The weight of an edge that is always taken.
const ALWAYS: f32 = 1024.0;

/// Within 7%, by halving the exponent. `core` has no square root.
#[inline(always)]
fn rough_root(number: f32) -> f32 {
    f32::from_bits(number.to_bits() / 2 + 1f32.to_bits() / 2)
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Vote {
    /// The total weight of the edges that bring the value in a register, or as a constant.
    weight: i64,
    /// The register that is ahead, and by how much (a weighted Boyer-Moore majority).
    favourite: Location,
    pub(super) lead: i32,
    /// The last other register that an edge brings it in.
    pub(super) runner_up: Option<Register>,
    pub(super) is_dirty: bool,
    pub(super) is_phi: bool,
}

impl Vote {
    /// A constant counts for being in a register, but for none in particular.
    #[inline(always)]
    fn cast(&mut self, location: Location, weight: i32) {
        let is_register = location.as_register().is_some();
        self.weight += i64::from(select(is_register | location.as_constant().is_some(), weight, 0));
        let weight = select(is_register, weight, 0);
        let lead = self.lead + select(location == self.favourite, weight, -weight);
        let loser = select(lead < 0, self.favourite, location).as_register();
        self.runner_up = select(location == self.favourite, None, loser).or(self.runner_up);
        (self.favourite, self.lead) = (select(lead < 0, location, self.favourite), lead.abs());
    }

    /// It may be one outside allocation, where an edge's own instruction left the value.
    #[inline(always)]
    pub(super) fn register(&self) -> Option<Register> {
        self.favourite.as_register()
    }

    #[inline(always)]
    pub(super) fn seat(&self, scan: &mut Scan<'_>, register: Register, value: Value) {
        if self.is_phi {
            scan.registers.define(register, value, true);
        } else {
            scan.registers.occupy(register, value, self.is_dirty);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Ballot {
    /// The phis that are used come first.
    pub(super) votes: SparseMap<Vote>,
    /// By route.
    weights: Tape<i32>,
    /// The total weight and frequency of the edges.
    weight: i64,
    pub(super) frequency: f32,
}

impl Ballot {
    #[inline(never)]
    pub(super) fn count(&mut self, scan: &Scan<'_>, arrivals: &Arrivals) {
        let (routes, draft) = (scan.facts.flow.numbered(arrivals.routes), &*scan.draft);
        let has_phis = !scan.facts.function.parameters(scan.at.block).is_empty();
        let passes = |edge| if has_phis { draft.passes_on(edge) } else { &[] };
        self.votes.clear();
        (self.weight, self.frequency) = (0, routes.iter().map(|route| route.frequency).sum());
        // Every edge has the same phis, in the same order.
        for pass in routes.first().map_or(&[][..], |route| passes(route.edge)) {
            self.votes.push(pass.phi, Vote { is_phi: true, is_dirty: true, ..Vote::default() });
        }
        let scale = 1.0 / self.frequency;
        self.weights.clear();
        for route in routes {
            // No edge weighs nothing, so that only a unanimous vote has the whole weight.
            let weight = 1 + (ALWAYS * rough_root(route.frequency * scale)) as i32;
            self.weights.push(weight);
            self.weight += i64::from(weight);
            for (Pass { argument, .. }, (_, vote)) in
                passes(route.edge).iter().zip(self.votes.entries_mut())
            {
                vote.cast(argument.location, weight);
            }
        }
        let weights = &self.weights[..];
        for &(held, route) in arrivals.brought.iter() {
            let vote = self.votes.entry(held.value(), Vote::default());
            vote.is_dirty |= held.is_dirty();
            vote.cast(held.location, weights[route as usize]);
        }
    }

    #[inline(always)]
    pub(super) fn is_unanimous(&self, vote: &Vote) -> bool {
        vote.weight == self.weight
    }

    /// Whether the favourite is ahead by less than half of all the weight.
    #[inline(always)]
    pub(super) fn is_close(&self, vote: &Vote) -> bool {
        2 * i64::from(vote.lead) < self.weight
    }

    /// The part of the edges' weight that a vote has.
    #[inline(always)]
    pub(super) fn share(&self, vote: &Vote) -> f32 {
        vote.weight as f32 / self.weight as f32
    }
}

//! Decides which values a loop keeps in registers, before its body has been scanned.
//!
//! Values are admitted by how often the loop would otherwise load them, while a few registers stay
//! free for the body's own. Values that the loop does not use are parked: they keep their registers
//! unless the body turns out to need them, in which case they are stored before the loop.

use super::Scan;
use super::join::{Turnout, Vote};
use crate::draft::{Draft, Held};
use crate::flow::{Loop, LoopId};
use crate::palette::narrow;
use crate::table::Span;
use phinch_lir::limits::CLASSES;
use phinch_lir::{RegisterSet, Value};

/// Uses in loops nested deeper than this within the loop are not weighed, so that no block is
/// weighed more than a few times.
const WEIGHED_DEPTH: u32 = 4;
/// How often, per trip, a value must be used to be admitted, and calls must run to be reckoned with.
const RARE_USE: f32 = 0.02;
const RARE_CALL: f32 = 0.02;

/// The registers left for the values that the body defines.
fn headroom(registers: u32) -> u32 {
    (registers / 4).min(3)
}

impl Scan<'_> {
    pub(super) fn open_loop(&mut self, usable: RegisterSet, turnout: Turnout) {
        let id = self.flow.blocks[self.block].innermost;
        let found = &self.flow.loops[id];
        self.current_loop = id;
        // The function's entry has no edge on which to load anything.
        if turnout.edges != 0 {
            self.weigh_uses(found);
            self.rank_candidates(found, turnout);
            self.admit(usable);
        }
        self.draft.blocks[self.block].entry = self.save();
        self.set_expectations(id, true);
        if !found.is_irreducible && found.height <= Draft::PARKING_HEIGHT {
            self.park(found, usable, turnout);
        }
    }

    /// Keeps, of the values that the loop parked, those whose registers nothing took.
    pub(super) fn close_loop(&mut self) {
        let id = self.current_loop;
        let span = self.draft.parked[id];
        let mut end = span.start as usize;
        for index in span.range() {
            let held = self.draft.held[index];
            if let Some(register) =
                held.location.as_register().filter(|&register| self.parked.contains(register))
            {
                self.parked.remove(register);
                self.draft.held[end] = held;
                end += 1;
            }
        }
        self.draft.parked[id] = Span::new(span.start as usize, end);
        self.set_expectations(id, false);
        self.current_loop = self.flow.loops[id].parent;
        self.expected = RegisterSet::EMPTY;
        if self.current_loop != LoopId::ROOT {
            self.set_expectations(self.current_loop, true);
        }
    }

    fn set_expectations(&mut self, id: LoopId, is_expected: bool) {
        let entry = &self.draft.held[self.draft.blocks[self.flow.loops[id].header].entry.range()];
        for held in entry {
            let state = &mut self.values[held.value()];
            (state.preferred, state.is_expected) = (held.location.as_register(), is_expected);
        }
        self.expected = entry.iter().filter_map(|held| held.location.as_register()).collect();
    }

    /// A value that is not in a register costs about one load in each block that uses it.
    fn weigh_uses(&mut self, found: &Loop) {
        let mut rank = found.blocks.start as usize;
        while rank < found.blocks.end as usize {
            let block = self.flow.order[rank];
            let flow = &self.flow.blocks[block];
            let inner = &self.flow.loops[flow.innermost];
            if inner.depth > found.depth + WEIGHED_DEPTH {
                rank = inner.blocks.end as usize;
                continue;
            }
            // An inner loop loads a value once, however many trips it makes.
            let frequency = flow.frequency.min(self.frequency);
            for &value in self.uses.imports(block) {
                if self.values[value].start <= found.start {
                    self.buffers.votes.entry(value, Vote::default()).benefit += frequency;
                }
            }
            rank += 1;
        }
    }

    fn rank_candidates(&mut self, found: &Loop, turnout: Turnout) {
        self.buffers.ranking.clear();
        for index in 0..self.buffers.votes.entries().len() {
            let (value, vote) = self.buffers.votes.entries()[index];
            let state = &self.values[value];
            if state.next_use > found.end || !(vote.is_phi || state.start < found.start) {
                continue;
            }
            let mut benefit = vote.benefit;
            if vote.is_phi {
                // The header's own uses are no imports; and a phi in memory costs stores as well.
                benefit = 2.0
                    * (benefit + if state.next_use <= self.exit { self.frequency } else { 0.0 });
            } else if state.is_constant() {
                benefit *= 0.5;
            }
            let loads_on_entry = turnout.weight - vote.weight;
            if benefit > loads_on_entry && benefit >= RARE_USE * self.frequency {
                self.buffers.votes.at(index).benefit = benefit;
                // The bits of positive floats sort as the floats do.
                self.buffers.ranking.push((!benefit.to_bits(), index as u32));
            }
        }
        self.buffers.ranking.sort_unstable();
    }

    fn admit(&mut self, usable: RegisterSet) {
        let barriers = &self.uses.loops[self.current_loop];
        let has_calls = barriers.call_frequency >= RARE_CALL * self.frequency;
        let lasting = if has_calls { usable - barriers.taken_by_calls } else { usable };
        let (mut room, mut lasting_room) = ([0; CLASSES], [0; CLASSES]);
        for class in self.function.machine().classes() {
            let registers = usable.mask(class).count_ones();
            room[class.index()] = registers - headroom(registers);
            lasting_room[class.index()] = lasting.mask(class).count_ones();
        }

        // The best get the registers that calls leave alone. The others must be worth a reload after
        // each call. Those that already have a register of their kind keep it.
        let mut ranking = core::mem::take(&mut self.buffers.ranking);
        ranking.retain_mut(|(key, index)| {
            let (value, vote) = self.buffers.votes.entries()[*index as usize];
            let class = self.function.class(value).index();
            let is_lasting = lasting_room[class] != 0;
            let saved_per_call = if vote.is_phi { 2.0 } else { 1.0 };
            if room[class] == 0
                || (!is_lasting && vote.benefit <= saved_per_call * barriers.call_frequency)
            {
                return false;
            }
            room[class] -= 1;
            lasting_room[class] -= u32::from(is_lasting);
            *key = u32::from(is_lasting);
            let kind = if is_lasting { lasting } else { usable - lasting };
            let suitable = kind - barriers.taken_by_others - self.occupied;
            let own = vote.register.filter(|&register| suitable.contains(register));
            own.map(|register| self.seat(register, value, &vote)).is_none()
        });
        let brought = self.brought_unused();
        for &(is_lasting, index) in &ranking {
            let (value, vote) = self.buffers.votes.entries()[index as usize];
            self.seat_in_loop(
                value,
                &vote,
                if is_lasting != 0 { lasting } else { usable },
                brought,
            );
        }
        self.buffers.ranking = ranking;
    }

    /// The registers of the values that could be parked.
    fn brought_unused(&self) -> RegisterSet {
        let end = self.flow.loops[self.current_loop].end;
        let is_unused =
            |value: Value| self.values[value].next_use > end && self.values[value].end >= end;
        self.buffers
            .votes
            .entries()
            .iter()
            .filter(|(value, _)| is_unused(*value))
            .filter_map(|(_, vote)| vote.register)
            .collect()
    }

    fn seat_in_loop(&mut self, value: Value, vote: &Vote, kind: RegisterSet, brought: RegisterSet) {
        let class = self.function.class(value);
        let mut vacant = (kind - self.occupied).mask(class);
        if vacant == 0 {
            return;
        }
        vacant = narrow(vacant, !self.uses.loops[self.current_loop].taken_by_others.mask(class));
        vacant = narrow(vacant, !(brought | self.parked).mask(class));
        let own = vote.register.filter(|register| vacant & register.bit() != 0);
        self.seat(own.unwrap_or_else(|| self.choose(value, class, vacant)), value, vote);
    }

    fn park(&mut self, found: &Loop, usable: RegisterSet, turnout: Turnout) {
        let start = self.draft.held.len();
        for index in 0..self.buffers.votes.entries().len() {
            let (value, vote) = self.buffers.votes.entries()[index];
            let state = &self.values[value];
            let is_unused = state.next_use > found.end && !vote.is_phi && !state.is_constant();
            if let Some(register) = vote.register
                && is_unused
                && vote.edges == turnout.edges
                && (usable - self.occupied - self.parked).contains(register)
                && self.is_candidate(value, &vote)
            {
                self.parked.insert(register);
                self.holders[register.index()] = value;
                self.draft.held.push(Held::new(value, register.into(), vote.is_dirty));
            }
        }
        self.draft.parked[self.current_loop] = Span::new(start, self.draft.held.len());
    }
}

//! Decides which values a loop keeps in registers, before its body has been scanned.
//!
//! Values are admitted by how often the loop would otherwise load them, while a few registers stay
//! free for the body's own. Values that the loop does not use are parked: they keep their registers
//! unless the body turns out to need them, in which case they are stored before the loop.

use super::choice::LOOKAHEAD;
use super::join::{Turnout, Vote};
use super::{Buffers, Scan};
use crate::draft::{Draft, Held};
use crate::flow::{Incoming, Loop, LoopId};
use crate::palette::narrow;
use crate::table::Span;
use core::hint::select_unpredictable as select;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Block, Definition, Register, RegisterSet, Value};

/// Uses in loops nested deeper than this within the loop are not weighed, so that no block is
/// weighed more than a few times.
const WEIGHED_DEPTH: u32 = 4;
/// The number of positions past the header at which a first use is worth a quarter less.
const PATIENCE: f32 = 32.0;
/// How often, per trip, calls must run to be reckoned with.
const RARE_CALL: f32 = 0.02;
/// How often, per trip, a value must be used to be admitted, by the registers that would then be left
/// for the body. The fewer there are, the likelier that it is evicted and reloaded on every trip.
const ADMISSION: [f32; 9] = [f32::INFINITY, f32::INFINITY, 0.95, 0.6, 0.35, 0.2, 0.1, 0.05, 0.02];

fn admission(registers: u32, left: u32) -> f32 {
    // On a small machine, instructions make do with less.
    let allowance = match registers {
        ..=2 => 2,
        3 => 1 + u32::from(left != 0),
        4..8 => 1,
        _ => 0,
    };
    ADMISSION[((left + allowance) as usize).min(ADMISSION.len() - 1)]
}

/// In a deep irreducible nest most edges lead to some header, and each would reload the invariants
/// that its header wants. So such a loop admits only its phis, and does not weigh them.
fn is_tangle(found: &Loop) -> bool {
    found.is_irreducible && found.height > WEIGHED_DEPTH
}

impl<'a> Scan<'a> {
    /// The edges into a header from outside its loop.
    fn entrances(&self, header: Block) -> &'a [Incoming] {
        let incoming = self.flow.incoming(header);
        &incoming[..incoming.partition_point(|route| !self.flow.is_back_edge(route.source, header))]
    }

    pub(super) fn open_loop(&mut self, usable: RegisterSet) {
        let (flow, id) = (self.flow, self.flow.blocks[self.block].innermost);
        let found = &flow.loops[id];
        self.release_all();
        self.current_loop = id;
        // The edges are connected when the loop closes, and these passes gathered again.
        let passes = self.draft.passes.len();
        self.gather_arrivals(self.block, self.entrances(self.block), RegisterSet::EMPTY);
        let turnout = self.hold_vote();
        self.draft.passes.truncate(passes);
        // The function's entry has no edge on which to load anything.
        if turnout.edges != 0 {
            if is_tangle(found) {
                self.weigh_phis_alike()
            } else {
                self.weigh_uses(found)
            }
            self.rank_candidates(found, turnout);
            self.admit(usable);
        }
        self.draft.blocks[self.block].entry = self.list_registers();
        self.set_expectations(id, true);
        if !found.is_irreducible && found.height <= Draft::PARKING_HEIGHT {
            self.park(found, usable, turnout);
        }
    }

    /// Keeps, of the values that the loop parked, those whose registers nothing took; then connects
    /// the header's edges.
    pub(super) fn close_loop(&mut self) {
        let id = self.current_loop;
        let header = self.flow.loops[id].header;
        self.release_all();
        self.loaded = None;
        for index in self.draft.blocks[header].entry.range() {
            self.reinstate(self.draft.held[index]);
        }
        let entrances = self.entrances(header);
        self.gather_arrivals(
            header,
            &self.flow.incoming(header)[entrances.len()..],
            RegisterSet::EMPTY,
        );
        self.connect_arrivals(header, RegisterSet::EMPTY);

        let span = self.draft.parked[id];
        let mut end = span.start as usize;
        for index in span.range() {
            let held = self.draft.held[index];
            if held.location.as_register().is_some_and(|register| self.parked.contains(register)) {
                self.reinstate(held);
                self.draft.held[end] = held;
                end += 1;
            }
        }
        self.draft.parked[id] = Span::new(span.start as usize, end);
        self.gather_arrivals(header, entrances, RegisterSet::EMPTY);
        self.connect_arrivals(header, RegisterSet::EMPTY);

        self.set_expectations(id, false);
        self.current_loop = self.flow.loops[id].parent;
        self.expected = RegisterSet::EMPTY;
        if self.current_loop != LoopId::ROOT {
            self.set_expectations(self.current_loop, true);
        }
    }

    /// Takes back the admission of the value in `register`, if the header is about to evict it
    /// without having looked at it. Each trip would otherwise load it twice: in vain at the back
    /// edge, and again for its use. Says whether the value now enters the loop in its home.
    #[inline]
    pub(super) fn withdraw(&mut self, register: Register) -> bool {
        let value = self.holder(register);
        self.values[value].is_expected
            && self.flow.loops[self.current_loop].header == self.block
            && self.withdraw_from_header(register, value)
    }

    #[inline(never)]
    fn withdraw_from_header(&mut self, register: Register, value: Value) -> bool {
        let (start, entry) =
            (self.flow.blocks[self.block].start, self.draft.blocks[self.block].entry);
        let is_admission = |held: &Held| held.value() == value && held.location == register.into();
        let Some(index) = self.draft.held[entry.range()].iter().position(is_admission) else {
            return false;
        };
        let so_far = self.function.first_instruction(self.block)..=self.instruction();
        let reads = self.reads[self.next_read + 1..].iter();
        let moves = self.draft.moves.iter().rev();
        let safepoint = self.draft.safepoints.last();
        if reads.take_while(|read| read.position >= start).any(|read| read.value == value)
            || moves
                .take_while(|it| so_far.contains(&it.before))
                .any(|it| it.transfer.value == value)
            || safepoint.is_some_and(|(instruction, _)| so_far.contains(instruction))
        {
            return false;
        }
        self.draft.held[entry.range()][index..].rotate_left(1);
        self.draft.blocks[self.block].entry.end -= 1;
        self.expected.remove(register);
        let state = &mut self.values[value];
        state.is_expected = false;
        if state.start == start {
            state.origin = None;
            self.draft.need_home(value).is_born_there = true;
        }
        true
    }

    fn reinstate(&mut self, held: Held) {
        if let Some(register) = held.location.as_register() {
            self.occupy(register, held.value(), held.is_dirty());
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

    fn weigh_phis_alike(&mut self) {
        for index in 0..self.buffers.votes.entries().len() {
            let vote = self.buffers.votes.at(index);
            vote.benefit = if vote.is_phi { self.frequency } else { 0.0 };
        }
    }

    /// A value that is not in a register costs about one load in each block that reads it, and a phi
    /// costs a store too wherever it is given a new value. Its followers count for it.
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
            let (values, credits) = (self.values.reborrow(), &mut self.buffers.credits);
            let mut credit = |value: Value, counts: bool| {
                let state = &values[value];
                let credited = select(state.start <= found.start, value, state.leader_or(value));
                let is_outer =
                    (state.start <= found.start) | (values[credited].start == found.start);
                credits.push_if(counts & is_outer, (credited, frequency));
            };
            for import in self.uses.imports(block) {
                credit(import.value, import.is_wanted);
            }
            for &phi in self.function.parameters(block) {
                credit(phi, values[phi].next_use < flow.exit);
            }
            for route in if flow.has_arguments { self.flow.leaving(flow) } else { &[] } {
                for &value in self.function.arguments(route.edge) {
                    let is_result =
                        matches!(self.function.definition(value), Definition::Result(_));
                    credit(value, is_result & (values[value].start > found.start));
                }
            }
            rank += 1;
        }
        let Buffers { credits, votes, .. } = self.buffers;
        for &(value, frequency) in credits.iter() {
            votes.entry(value, Vote::default()).benefit += frequency;
        }
        credits.clear();
    }

    fn rank_candidates(&mut self, found: &Loop, turnout: Turnout) {
        self.buffers.ranking.clear();
        for index in 0..self.buffers.votes.entries().len() {
            let (value, vote) = self.buffers.votes.entries()[index];
            let state = &self.values[value];
            if state.next_use > found.end || !(vote.is_phi || state.start < found.start) {
                continue;
            }
            let mut benefit = if state.is_constant() { 0.5 * vote.benefit } else { vote.benefit };
            if !vote.is_phi {
                // The later its first use, the likelier that it is evicted before then.
                benefit *= 0.5
                    + 0.5 * PATIENCE / (PATIENCE + state.next_use.saturating_sub(self.exit) as f32);
            }
            let loads_on_entry = turnout.weight - vote.weight;
            if benefit > loads_on_entry {
                self.buffers.votes.at(index).benefit = benefit;
                // The bits of positive floats sort as the floats do.
                self.buffers.ranking.push((!benefit.to_bits(), index as u32));
            }
        }
        self.buffers.ranking.sort_unstable();
    }

    fn admit(&mut self, usable: RegisterSet) {
        let barriers = &self.uses.barriers.loops[self.current_loop];
        let has_calls = barriers.call_frequency >= RARE_CALL * self.frequency;
        let lasting = if has_calls { usable - barriers.taken_by_calls } else { usable };
        let (mut room, mut lasting_room) = ([0; CLASSES], [0; CLASSES]);
        for class in self.function.machine().classes() {
            room[class.index()] = usable.mask(class).count_ones();
            lasting_room[class.index()] = lasting.mask(class).count_ones();
        }

        let registers = room;
        let mut ahead = self.barriers.iter().take(LOOKAHEAD);
        let first_call = ahead.find(|barrier| barrier.is_call).map_or(0, |call| call.position);

        // The best get the registers that calls leave alone. The others must be worth a reload after
        // each call. Those that already have a register of their kind keep it.
        let mut ranking = core::mem::take(&mut self.buffers.ranking);
        ranking.retain_mut(|(key, index)| {
            let (value, vote) = self.buffers.votes.entries()[*index as usize];
            let class = self.function.class(value).index();
            let meets_calls = !has_calls || self.values[value].end > first_call;
            let is_lasting = meets_calls && lasting_room[class] != 0;
            let saved_per_call = f32::from(u8::from(meets_calls) << u8::from(vote.is_phi));
            if room[class] == 0
                || vote.benefit < admission(registers[class], room[class] - 1) * self.frequency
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
        vacant = narrow(
            vacant,
            !self.uses.barriers.loops[self.current_loop].taken_by_others.mask(class),
        );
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
            {
                self.parked.insert(register);
                self.draft.held.push(Held::new(value, register.into(), vote.is_dirty));
            }
        }
        self.draft.parked[self.current_loop] = Span::new(start, self.draft.held.len());
    }
}

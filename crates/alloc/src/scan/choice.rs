//! Which register a value should have, and which value should give one up.

use super::state::Scan;
use crate::draft::Held;
use crate::flow::{LoopId, Position};
use crate::palette::{narrow, only, registers};
use crate::values::{Fate, NEVER, ValueState};
use core::hint::select_unpredictable as select;
use phinch_lir::{Class, Register, Value};

/// How many barriers ahead are taken into account.
pub(super) const LOOKAHEAD: usize = 4;
/// A barrier that runs less often than this, against the current block, is not worth avoiding.
const RARE: f32 = 0.002;
/// A load is not worth making ahead of a call that runs this often.
const LIKELY: f32 = 0.15;

/// How far a value's register may stay in use.
#[inline(always)]
pub(super) fn reach(own: &ValueState, leader: &ValueState) -> Position {
    // A leader that was defined first is a phi of a loop, and its end is behind us.
    select(leader.start < own.start, own.end, own.end.max(leader.end))
}

impl Scan<'_> {
    /// A register among `allowed` for `value`, or none if `allowed` is empty. It is one of `vacant`
    /// if possible, or else one whose holders the caller must displace.
    #[inline(always)]
    pub(super) fn pick(
        &self,
        value: Value,
        class: Class,
        allowed: u64,
        vacant: u64,
    ) -> Option<Register> {
        if allowed & vacant != 0 {
            Some(self.choose(value, class, allowed & vacant))
        } else {
            self.victim(class, allowed)
        }
    }

    #[inline(never)]
    pub(super) fn victim(&self, class: Class, allowed: u64) -> Option<Register> {
        let palette = self.facts.palette;
        if !palette.overlaps(class) {
            return registers(class, allowed)
                .max_by_key(|&register| self.distance(self.registers.held(register)));
        }
        registers(class, allowed).max_by_key(|&register| {
            let displaced =
                (only(register) | palette.shadow(only(register))) & *self.registers.occupied();
            let nearest = displaced.iter().map(|it| self.distance(self.registers.held(it))).min();
            nearest.map_or(u32::MAX, |distance| distance / displaced.len() as u32)
        })
    }

    /// The best of `vacant`, which is not empty. Some of them may be parked.
    #[inline(always)]
    pub(super) fn choose(&self, value: Value, class: Class, vacant: u64) -> Register {
        let own = self.value(value);
        let leader = self.value(own.leader_or(value));
        let mut best = narrow(vacant, !self.registers.parked.mask(class));
        let promised = select(leader.start > self.at.position, leader.promised.mask(), 0);
        let expected = best & (own.expected.mask() | leader.expected.mask() | promised);
        let reach = reach(own, leader);
        if (self.at.next_barrier < reach) & (expected == 0) {
            best = narrow(self.lasting(class, vacant, reach, own, leader), best);
        }
        // The back edge, and a barrier in this block, want some registers for other values.
        let inputs =
            select(self.at.next_barrier < self.at.exit, self.at.barriers[0].inputs.mask(class), 0);
        let unwanted = !(self.at.expected.mask(class) | inputs);
        let wishes = [
            expected,
            leader.preferred.mask(),
            own.preferred.mask(),
            unwanted,
            !self.at.promised.mask(class),
        ];
        self.facts.palette.best(class, wishes.into_iter().fold(best, narrow))
    }

    /// Those of `candidates` that the barriers before `reach` leave alone for longest.
    #[inline(never)]
    fn lasting(
        &self,
        class: Class,
        mut candidates: u64,
        reach: Position,
        own: &ValueState,
        leader: &ValueState,
    ) -> u64 {
        let (flow, rare) = (self.facts.flow, RARE * self.at.frequency);
        for barrier in self.at.barriers.iter().take(LOOKAHEAD) {
            if barrier.position >= reach {
                break;
            }
            // Block order alone does not say that any path of the value's passes the barrier.
            let is_met = barrier.frequency >= rare
                && (barrier.block == self.at.block
                    || flow.blocks[barrier.block].exit >= own.end
                    || {
                        let live = self.facts.liveness.at_end_of(flow, barrier.block);
                        live.contains(own) | live.contains(leader)
                    });
            if is_met {
                let spared = candidates & !barrier.taken.mask(class);
                if spared != 0 {
                    candidates = spared;
                }
                if spared == 0 || barrier.is_call {
                    break;
                }
            }
        }
        candidates
    }

    /// Whether a likely call takes `register` before `position`.
    pub(super) fn is_taken_before(&self, register: Register, position: Position) -> bool {
        let ahead = self.at.barriers.iter().take(LOOKAHEAD);
        ahead.take_while(|barrier| barrier.position < position).any(|barrier| {
            barrier.is_call
                && barrier.frequency >= LIKELY * self.at.frequency
                && barrier.taken.contains(register)
        })
    }

    /// How little it would hurt to take a register from its holder: the way to the next use, counted
    /// double if no store is needed here.
    #[inline]
    pub(super) fn distance(&self, held: Held) -> u32 {
        let (value, state) = (held.value(), self.value(held.value()));
        if state.fate == Fate::Dies {
            return u32::MAX;
        }
        let wanted = self.wanted_at(value).saturating_sub(self.at.position);
        let is_invariant = state.start < self.facts.flow.loops[self.at.current_loop].start;
        wanted << u32::from(is_invariant | !held.is_dirty())
    }

    /// The next use, or the back edge if the loop's header expects the value in a register.
    #[inline]
    pub(super) fn wanted_at(&self, value: Value) -> Position {
        let (state, found) = (self.value(value), &self.facts.flow.loops[self.at.current_loop]);
        if state.next_use < found.end {
            return state.next_use;
        }
        if state.is_expected() {
            return state.next_use.min(found.end + 1);
        }
        // What is left is to pass it to the header, which keeps its phi in memory.
        let leader = self.value(state.leader_or(value));
        let goes_home = (state.next_use == found.end)
            & (leader.start == found.start)
            & !leader.is_expected()
            & (self.at.current_loop != LoopId::ROOT);
        select(goes_home, NEVER, state.next_use)
    }
}

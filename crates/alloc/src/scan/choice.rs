//! Which register a value should have, and which value should give one up.

use super::Scan;
use crate::flow::Position;
use crate::palette::{narrow, registers};
use crate::values::{Fate, NEVER, ValueState};
use core::hint::select_unpredictable as select;
use phinch_lir::{Class, Register, Value};

/// How many barriers ahead are taken into account.
pub(super) const LOOKAHEAD: usize = 8;
/// A barrier that runs less often than this, against the current block, is not worth avoiding.
const RARE: f32 = 0.05;

#[inline]
fn within(mask: u64, register: Option<Register>) -> Option<Register> {
    register.filter(|register| mask & register.bit() != 0)
}

impl Scan<'_> {
    /// A register among `allowed` for `value`, or none if `allowed` is empty. It is one of `vacant`
    /// if possible, or else one whose holder the caller must displace.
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
        registers(class, allowed).max_by_key(|&register| self.distance(register))
    }

    /// The best of `vacant`, which is not empty. Some of them may be parked.
    #[inline(always)]
    pub(super) fn choose(&self, value: Value, class: Class, vacant: u64) -> Register {
        let own = &self.values[value];
        if own.leader().is_some() | (own.end > self.next_barrier) {
            return self.choose_with_care(value, class, vacant);
        }
        let free = narrow(vacant, !self.parked.mask(class));
        let wished = free & own.preferred.map_or(0, Register::bit);
        self.first_unexpected(class, select(wished != 0, wished, free))
    }

    #[inline]
    fn first_unexpected(&self, class: Class, mask: u64) -> Register {
        self.palette.best(class, narrow(mask, !self.expected.mask(class)))
    }

    #[inline(never)]
    fn choose_with_care(&self, value: Value, class: Class, vacant: u64) -> Register {
        let own = &self.values[value];
        let leader = &self.values[own.leader_or(value)];
        let free = narrow(vacant, !self.parked.mask(class));
        for state in [own, leader] {
            if let (true, Some(register)) = (state.is_expected, within(free, state.preferred)) {
                return register;
            }
        }
        // A leader that was defined first is a phi of a loop, and its end is behind us.
        let reach = if leader.start < own.start { own.end } else { own.end.max(leader.end) };
        let best = if self.next_barrier < reach {
            narrow(self.lasting(class, vacant, reach, [own, leader]), free)
        } else {
            free
        };
        within(best, leader.preferred)
            .or(within(best, own.preferred))
            .unwrap_or_else(|| self.first_unexpected(class, best))
    }

    /// Those of `candidates` that the barriers before `reach` leave alone for longest.
    fn lasting(
        &self,
        class: Class,
        mut candidates: u64,
        reach: Position,
        [own, leader]: [&ValueState; 2],
    ) -> u64 {
        for barrier in self.barriers.iter().take(LOOKAHEAD) {
            if barrier.position >= reach {
                break;
            }
            // Block order alone does not say that any path of the value's passes the barrier.
            let live = self.liveness.at_end_of(self.flow, barrier.block);
            let is_met = (barrier.block == self.block)
                | (self.flow.blocks[barrier.block].exit >= own.end)
                | self.liveness.contains(live, own)
                | self.liveness.contains(live, leader);
            if is_met & (barrier.frequency >= RARE * self.frequency) {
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

    /// Whether a call that runs about as often as this block takes `register` before `position`.
    pub(super) fn is_taken_before(&self, register: Register, position: Position) -> bool {
        let ahead = self.barriers.iter().take(LOOKAHEAD);
        ahead.take_while(|barrier| barrier.position < position).any(|barrier| {
            barrier.is_call
                && barrier.frequency >= 0.5 * self.frequency
                && barrier.taken.contains(register)
        })
    }

    /// How little it would hurt to take a register from its holder: the way to the next use, counted
    /// double if no store is needed.
    #[inline]
    pub(super) fn distance(&self, register: Register) -> u32 {
        let held = self.holders[register];
        if self.values[held.value()].fate == Fate::Dies {
            return u32::MAX;
        }
        let wanted = self.wanted_at(held.value()).saturating_sub(self.position);
        if held.is_dirty() { wanted } else { 2 * wanted }
    }

    /// The next use, or the back edge if the loop's header expects the value in a register.
    #[inline]
    pub(super) fn wanted_at(&self, value: Value) -> Position {
        let state = &self.values[value];
        let back_edge =
            if state.is_expected { self.flow.loops[self.current_loop].end + 1 } else { NEVER };
        state.next_use.min(back_edge)
    }
}

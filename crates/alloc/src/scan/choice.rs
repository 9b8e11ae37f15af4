//! Which register a value should have, and which value should give one up.

use super::Scan;
use crate::flow::Position;
use crate::palette::{narrow, registers};
use crate::values::{Fate, NEVER};
use phinch_lir::{Class, Register, Value};

/// How many barriers ahead are taken into account.
const LOOKAHEAD: usize = 8;
/// A barrier that runs less often than this, against the current block, is not worth avoiding.
const RARE: f32 = 0.05;

impl Scan<'_> {
    /// A register among `allowed` for `value`, or none if `allowed` is empty. It is one of `vacant`
    /// if possible, or else a parked one, or else one whose holder the caller must displace.
    #[inline]
    pub(super) fn pick(
        &self,
        value: Value,
        class: Class,
        allowed: u64,
        vacant: u64,
    ) -> Option<Register> {
        if allowed & vacant != 0 {
            return Some(self.choose(value, class, allowed & vacant));
        }
        registers(class, narrow(allowed, self.parked.mask(class)))
            .max_by_key(|&register| self.distance(register))
    }

    /// The best of `vacant`, which is not empty. Some of them may be parked.
    #[inline]
    pub(super) fn choose(&self, value: Value, class: Class, vacant: u64) -> Register {
        let own = &self.values[value];
        let leader = &self.values[own.leader_or(value)];
        let free = narrow(vacant, !self.parked.mask(class));
        let within = |mask: u64, register: Option<Register>| {
            register.filter(|register| mask & register.bit() != 0)
        };
        for state in [own, leader] {
            if let (true, Some(register)) = (state.is_expected, within(free, state.preferred)) {
                return register;
            }
        }
        // A leader that is already defined is a phi of a loop, reached by the back edge.
        let leader_end = if leader.start < self.position
            && own.start >= leader.start
            && !core::ptr::eq(own, leader)
        {
            self.flow.loops[self.current_loop].end
        } else {
            leader.end
        };
        let reach = own.end.max(leader_end);
        let mut best = free;
        if self.uses.barriers[self.next_barrier].position < reach {
            best = narrow(self.lasting(class, vacant, reach), free);
        }
        within(best, leader.preferred)
            .or(within(best, own.preferred))
            .unwrap_or_else(|| self.palette.best(class, narrow(best, !self.expected.mask(class))))
    }

    /// Those of `candidates` that the barriers before `reach` leave alone for longest.
    fn lasting(&self, class: Class, mut candidates: u64, reach: Position) -> u64 {
        for barrier in self.uses.barriers[self.next_barrier..].iter().take(LOOKAHEAD) {
            if barrier.position >= reach {
                break;
            }
            if barrier.frequency >= RARE * self.frequency {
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
        let ahead = self.uses.barriers[self.next_barrier..].iter().take(LOOKAHEAD);
        ahead.take_while(|barrier| barrier.position < position).any(|barrier| {
            barrier.is_call
                && barrier.frequency >= 0.5 * self.frequency
                && barrier.taken.contains(register)
        })
    }

    /// How little it would hurt to take a register from its holder.
    #[inline]
    pub(super) fn distance(&self, register: Register) -> u32 {
        self.value_distance(self.holders[register.index()])
    }

    /// The way to the next use, counted double if giving up the register needs no store.
    #[inline]
    pub(super) fn value_distance(&self, value: Value) -> u32 {
        let state = &self.values[value];
        if state.fate == Fate::Dies {
            return u32::MAX;
        }
        let wanted = self.wanted_at(value).saturating_sub(self.position);
        if state.is_dirty { wanted } else { 2 * wanted }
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

//! Finds new places for the values that a constrained instruction pushes out of their registers.

use super::Scan;
use super::claims::Claims;
use crate::draft::Held;
use crate::palette::registers;
use crate::values::{Fate, NEVER};
use phinch_lir::{Register, RegisterSet, Value};

impl Scan<'_> {
    /// Adds the copies that fill the claimed registers and save whatever must outlast the early
    /// phase. Afterwards each value that does is in a register that lasts, or in its home.
    #[inline]
    pub(super) fn make_way(&mut self, claims: &Claims) {
        let destroyed = claims.written | *self.function.clobbers(self.instruction());
        self.parked = self.parked - destroyed - claims.early;
        let mut overwritten = claims.early - claims.read;
        claims.read.iter().for_each(|register| {
            let value = self.readers[register.index()];
            if self.values[value].register != Some(register) {
                overwritten.insert(register);
                let source = self.source(value);
                self.buffers.sequencer.add(register.into(), source, value);
            }
        });

        // Nearest use first, since there may not be registers for all.
        let displaced = self.occupied & (destroyed | overwritten);
        self.occupied = self.occupied - displaced;
        self.buffers.displaced.clear();
        displaced.iter().for_each(|register| {
            let held = self.held(register);
            if self.values[held.value()].fate != Fate::Dies {
                let distance = self.distance(register);
                self.buffers.displaced.push((distance, held));
            }
            self.values[held.value()].register = None;
        });
        self.buffers.displaced.sort_unstable_by_key(|&(distance, held)| (distance, held.location));
        let copies = (claims.read & self.palette.allocatable) - destroyed;
        let refuges = self.palette.allocatable - destroyed - claims.early;
        for index in 0..self.buffers.displaced.len() {
            self.rehouse(self.buffers.displaced[index].1, copies, refuges);
        }

        // A value that was just loaded keeps the register, if the instruction leaves it alone.
        (copies - self.occupied).iter().for_each(|register| {
            let value = self.readers[register.index()];
            let state = &self.values[value];
            if state.register.is_none() && state.fate != Fate::Dies {
                self.occupy(register, value, false);
            }
        });
    }

    #[inline]
    fn rehouse(&mut self, held: Held, copies: RegisterSet, refuges: RegisterSet) {
        let (value, is_dirty) = (held.value(), held.is_dirty());
        let class = self.function.class(value);
        let is_copy = |register: &Register| self.readers[register.index()] == value;
        let vacant = (refuges - self.occupied).mask(class);
        let is_worth_a_move =
            || is_dirty || (!self.values[value].is_constant() && self.wanted_at(value) != NEVER);
        if let Some(copy) = registers(class, copies.mask(class)).find(is_copy) {
            self.occupy(copy, value, is_dirty);
        } else if vacant != 0 && is_worth_a_move() {
            let refuge = self.choose(value, class, vacant);
            self.buffers.sequencer.add(refuge.into(), held.location, value);
            self.occupy(refuge, value, is_dirty);
        } else if is_dirty {
            self.emit_store(held);
        }
    }

    /// Keeps a value that would die early until the end of the current instruction.
    #[inline]
    pub(super) fn linger(&mut self, value: Value) {
        let fate = &mut self.values[value].fate;
        if *fate == Fate::Dies {
            *fate = Fate::Lingers;
        }
    }

    /// Moves results out of reserved registers and shared slots, which the next instruction may want.
    #[cold]
    pub(super) fn rescue_stranded(&mut self) {
        while let Some(held) = self.buffers.stranded.pop() {
            let (value, class) = (held.value(), self.function.class(held.value()));
            let vacant = (self.palette.allocatable - self.occupied).mask(class);
            let mut place = self.draft.home(value);
            if vacant == 0 {
                self.draft.need_home(value).is_born_there = true;
            } else {
                let register = self.choose(value, class, vacant);
                self.define(register, value, false);
                place = register.into();
            }
            self.buffers.sequencer.add(place, held.location, value);
        }
        let next = phinch_lir::Instruction::new(self.instruction().index() + 1);
        self.run_transfers(next, RegisterSet::EMPTY);
    }
}

//! The fast path, for the reads and results of plain instructions.
//!
//! A value's register is released as its last read is met, but keeps the value until the
//! instruction has run. So a load for a later operand stays clear of what the earlier ones were given.

use super::Scan;
use crate::flow::Position;
use crate::liveness::{Read, Step};
use crate::palette::narrow;
use core::hint::select_unpredictable as select;
use phinch_lir::{Class, Location, Register};

impl Scan<'_> {
    /// Places the reads before `limit`. Fails if an instruction has more inputs than registers.
    #[inline(always)]
    pub(super) fn plain_reads(&mut self, limit: Position) -> Option<()> {
        while let read = &self.reads[self.next_read]
            && read.position < limit
        {
            let state = &mut self.values[read.value];
            state.next_use = read.next_use();
            match state.register {
                Some(register) if !read.is_flexible() => {
                    self.locations[read.operand as usize] = register.into();
                    state.register = select(read.dies(), None, Some(register));
                    let (class, freed) =
                        (register.class(), u64::from(read.dies()) << register.number());
                    self.occupied.set_mask(class, self.occupied.mask(class) & !freed);
                }
                _ => self.load_or_locate()?,
            }
            self.next_read -= 1;
        }
        Some(())
    }

    #[inline(never)]
    fn load_or_locate(&mut self) -> Option<()> {
        let read = self.reads[self.next_read];
        let Read { value, operand, position, .. } = read;
        self.position = position;
        let state = &self.values[value];
        self.locations[operand as usize] = match state.register {
            _ if !read.is_flexible() => self.load(read)?.into(),
            _ if state.is_constant() => Location::constant(value),
            Some(register) => register.into(),
            None => self.home_for(operand as usize, value),
        };
        if read.dies() {
            self.release(value);
        }
        Some(())
    }

    #[inline]
    fn load(&mut self, read: Read) -> Option<Register> {
        let class = self.function.class(read.value);
        let (needed, seen) = self.earlier_inputs(class);
        let allowed = narrow(self.palette.allocatable.mask(class) & !needed, !seen);
        let register = self.pick(read.value, class, allowed, !self.occupied.mask(class))?;
        if seen & register.bit() != 0 {
            self.send_flexible_inputs_home(register);
        }
        self.evict(register);
        self.emit(register.into(), self.source(read.value), read.value);
        self.occupy(register, read.value, false);
        Some(register)
    }

    /// The reads of the current instruction that have been placed.
    #[inline]
    fn earlier_reads(&self) -> impl Iterator<Item = &Read> {
        self.reads[self.next_read + 1..].iter().take_while(|read| read.position == self.position)
    }

    /// The registers that earlier inputs need, and those that any earlier input was given.
    #[inline]
    fn earlier_inputs(&self, class: Class) -> (u64, u64) {
        self.earlier_reads().fold((0, 0), |(needed, seen), read| {
            let register = self.locations[read.operand as usize].as_register();
            let bit =
                register.filter(|register| register.class() == class).map_or(0, Register::bit);
            (if read.is_flexible() { needed } else { needed | bit }, seen | bit)
        })
    }

    /// Frees a register that only flexible inputs were given, whose value may be released already.
    #[cold]
    fn send_flexible_inputs_home(&mut self, register: Register) {
        let held = self.held(register);
        if held.is_dirty() {
            self.emit_store(held);
            self.holders[register].set_dirty(false);
        }
        for index in (self.next_read + 1..).take(self.earlier_reads().count()) {
            let operand = self.reads[index].operand as usize;
            if self.locations[operand] == register.into() {
                self.locations[operand] = self.home_for(operand, held.value());
            }
        }
    }

    /// Fails if the result's class has no register.
    #[inline(always)]
    pub(super) fn plain_result(&mut self, step: Step) -> Option<()> {
        let class = self.function.class(step.value);
        let vacant = self.palette.allocatable.mask(class) & !self.occupied.mask(class);
        let register = match vacant {
            0 => self.evict_any(class)?,
            _ => self.choose(step.value, class, vacant),
        };
        self.finish_result(step, register);
        Some(())
    }

    #[inline(always)]
    pub(super) fn tied_result(&mut self, step: Step) -> Option<()> {
        let mut register = self.locations[step.action as usize].as_register()?;
        if self.occupied.contains(register) {
            register = self.spare_tied_input(step, register)?;
        }
        self.finish_result(step, register);
        Some(())
    }

    #[inline(always)]
    fn finish_result(&mut self, step: Step, register: Register) {
        self.locations[step.operand as usize] = register.into();
        self.define(register, step.value, self.has_next_instruction());
    }

    /// The register for a tied result whose input, in `own`, lives on. One of the two moves out.
    #[inline(never)]
    fn spare_tied_input(&mut self, step: Step, own: Register) -> Option<Register> {
        let (input, class) = (self.holder(own), own.class());
        let allowed =
            self.palette.allocatable.mask(class) & !self.earlier_inputs(class).1 | own.bit();
        let leader = &self.values[self.values[step.value].leader_or(step.value)];
        // Where the back edge wants the result just here, it is the input that should make way.
        let makes_way = leader.is_expected && leader.preferred == Some(own);
        let register = self.pick(
            if makes_way { input } else { step.value },
            class,
            allowed,
            !self.occupied.mask(class),
        )?;
        self.evict(register);
        if register == own {
            return Some(own);
        }
        self.emit(register.into(), own.into(), input);
        if makes_way {
            let is_dirty = self.is_dirty(input);
            self.release(input);
            self.occupy(register, input, is_dirty);
            return Some(own);
        }
        self.locations[step.action as usize] = register.into();
        Some(register)
    }

    #[inline(never)]
    fn evict_any(&mut self, class: Class) -> Option<Register> {
        self.victim(class, self.palette.allocatable.mask(class))
            .inspect(|&register| self.evict(register))
    }

    /// Sends the holder of a register, if any, to its home.
    #[inline]
    fn evict(&mut self, register: Register) {
        if self.occupied.contains(register) {
            let holder = self.holder(register);
            if !self.withdraw(register) {
                self.store(holder);
            }
            self.release(holder);
        }
    }
}

//! The fast path, for plain instructions.
//!
//! A value's register is released at its last use, but keeps the value until the instruction has
//! run. So a load for a later operand stays clear of what the earlier ones were given.
//!
//! ```text
//! r0: v1, which dies; r1: v2; v3 is in its home
//!
//! op use v1 reg, use v3 reg, def v4 reg      v1 = r0; v2 is evicted, and v3 = r1; v4 = r0
//! ```

use super::state::Scan;
use crate::flow::LoopId;
use crate::palette::{lowest, narrow, only};
use crate::uses::{Read, Step};
use crate::values::{NEVER, Wish};
use core::hint::select_unpredictable as select;
use core::ops::Range;
use phinch_lir::{Class, Constraint, Instruction, Location, Operand, Register, Value};

/// The operands of the current instruction that have been looked at.
type Seen = Range<usize>;

fn is_flexible(operand: Operand) -> bool {
    operand.constraint() != Constraint::Register
}

impl Scan<'_> {
    /// Takes steps for as long as they are plain, and returns the one that is not. Fails if an
    /// instruction needs more registers than there are.
    #[inline(never)]
    pub(super) fn follow_plain_steps(&mut self, steps: &mut &[Step]) -> Option<Step> {
        let (mut reads, mut left, locations) = (self.at.reads, *steps, self.locations);
        loop {
            let step;
            (step, left) = left.split_last()?;
            while let [rest @ .., read] = reads
                && read.position < step.before
            {
                reads = rest;
                let location =
                    match self.registers.use_in_place(read.value, read.next_use(), read.dies()) {
                        Some(register) => register.into(),
                        None => self.fetch(read)?,
                    };
                locations[read.operand as usize].set(location);
            }
            let index = step.action as usize;
            let Some(&def) = self.facts.function.all_operands().get(index) else {
                (self.at.reads, *steps) = (reads, left);
                return Some(*step);
            };
            self.at.position = step.before - 1;
            let (value, register) = match (def.value()?, def.constraint()) {
                (value, Constraint::Tied(input)) => (value, self.tied_result(input.into(), value)?),
                (value, _) => (value, self.free_result(value)?),
            };
            locations[index].set(register.into());
            self.registers.define(register, value, self.at.has_next_instruction());
        }
    }

    fn operands(&self) -> Seen {
        self.facts.function.operand_range(self.at.instruction())
    }

    /// The location for a use of a value that is in no register.
    #[inline(never)]
    fn fetch(&mut self, read: &Read) -> Option<Location> {
        self.at.position = read.position;
        let (value, seen) = (read.value, self.operands().start..read.operand as usize);
        let operand = self.facts.function.all_operands()[seen.end];
        let class = self.facts.function.class(value);
        let (needed, given) = self.inputs_among(seen.clone(), class);
        let vacant = self.registers.vacant(class);
        if is_flexible(operand) {
            // In a loop, one load is better than reading memory again and again. It must leave the
            // instruction's other inputs their registers.
            let others = self.operands().end - seen.end - 1;
            let open = self.facts.palette.allocatable.mask(class) & !given;
            let is_worth_loading = read.next_use() < self.at.exit
                && self.at.current_loop != LoopId::ROOT
                && operand.constraint() == Constraint::Any
                && open.count_ones() as usize > others
                && (vacant & !given & !self.registers.parked.mask(class) != 0
                    || self.is_loaded_next(read));
            if !is_worth_loading {
                return Some(self.home_for(seen.end, value));
            }
        }
        let allowed = narrow(self.facts.palette.allocatable.mask(class) & !needed, !given);
        let register = self.pick(value, class, allowed, vacant)?;
        if given & register.bit() != 0 {
            self.send_flexible_inputs_home(seen, register);
        }
        self.evict(register);
        self.emit(register.into(), self.source(value), value);
        self.registers.occupy(register, value, false);
        if read.dies() {
            self.registers.release(value);
        }
        Some(register.into())
    }

    /// Whether the next instruction needs the value in a register.
    fn is_loaded_next(&self, read: &Read) -> bool {
        let (next, needed) =
            (self.at.instruction().index() + 1, Operand::read(read.value, Constraint::Register));
        read.next_use() == read.position + 1
            && self.facts.function.operands(Instruction::new(next)).contains(&needed)
    }

    /// The registers that these inputs need, and those that any of them was given.
    #[inline]
    fn inputs_among(&self, seen: Seen, class: Class) -> (u64, u64) {
        let operands = self.facts.function.all_operands()[seen.clone()].iter();
        operands.zip(&self.locations[seen]).fold((0, 0), |(needed, given), (&operand, location)| {
            let register = location.get().as_register().filter(|_| operand.is_use());
            let bit = register.filter(|it| it.class() == class).map_or(0, Register::bit);
            (if is_flexible(operand) { needed } else { needed | bit }, given | bit)
        })
    }

    /// Frees a register that only flexible inputs were given, whose value may be released already.
    #[cold]
    fn send_flexible_inputs_home(&mut self, seen: Seen, register: Register) {
        let held = self.registers.held(register);
        if held.is_dirty() {
            self.emit_store(held);
            self.registers.set_dirty(register, false);
        }
        for index in seen.filter(|&index| self.locations[index].get() == register.into()) {
            let home = self.home_for(index, held.value());
            self.locations[index].set(home);
        }
    }

    /// Fails if the result's class has no register.
    #[inline(always)]
    fn free_result(&mut self, value: Value) -> Option<Register> {
        let class = self.facts.function.class(value);
        let last = self.value(self.value(value).leader_or(value));
        let input = select(last.end == self.at.next_barrier, last.preferred.mask(), 0);
        let wanted = input & self.registers.occupied().mask(class);
        if wanted != 0 && last.end < self.at.exit {
            self.move_out_early(lowest(class, wanted));
        }
        match self.facts.palette.allocatable.mask(class) & !self.registers.occupied().mask(class) {
            0 => self.evict_any(class),
            vacant => Some(self.choose(value, class, vacant)),
        }
    }

    /// The next barrier wants the result in this register, so its holder must leave it by then.
    /// Leaving now saves moving the result.
    #[inline(never)]
    fn move_out_early(&mut self, register: Register) {
        let (barrier, class) = (&self.at.barriers[0], register.class());
        let (holder, is_dirty) =
            (self.registers.holder(register), self.registers.is_dirty(register));
        let state = self.value(holder);
        let (_, given) = self.inputs_among(self.operands(), class);
        let vacant = self.registers.vacant(class) & !given & !self.registers.parked.mask(class);
        let lasting = vacant & !barrier.taken.mask(class);
        if !barrier.inputs.contains(register) || state.end < barrier.position {
            return;
        }
        let refuge = if state.end == barrier.position {
            let at = barrier.position.wrapping_add(self.at.to_instruction) as usize;
            let operands = self.facts.function.operands(Instruction::new(at)).iter();
            let mut own = operands.filter(|it| it.value() == Some(holder));
            own.find_map(|operand| match operand.constraint() {
                Constraint::Fixed(it) if vacant & it.bit() != 0 => Some(it),
                _ => None,
            })
        } else if lasting != 0 && self.is_worth_a_move(holder, is_dirty) {
            Some(self.choose(holder, class, lasting))
        } else if state.next_use > barrier.position {
            return self.evict(register);
        } else {
            None
        };
        if let Some(refuge) = refuge {
            self.relocate(register, refuge);
        }
    }

    /// Whether a value that must leave its register is better off in another than in its home.
    #[inline]
    pub(super) fn is_worth_a_move(&self, value: Value, is_dirty: bool) -> bool {
        is_dirty || (!self.value(value).is_constant() && self.wanted_at(value) != NEVER)
    }

    /// Moves a value from one register to a vacant one.
    fn relocate(&mut self, from: Register, to: Register) {
        let held = self.registers.held(from);
        self.emit(to.into(), from.into(), held.value());
        self.registers.note_read(from.into());
        self.registers.release(held.value());
        self.registers.occupy(to, held.value(), held.is_dirty());
    }

    #[inline(always)]
    fn tied_result(&mut self, input: usize, value: Value) -> Option<Register> {
        let all = self.operands();
        let register = self.locations[all.start + input].get().as_register()?;
        match self.registers.occupied().contains(register) {
            true => self.spare_tied_input(all, input, value, register),
            false => Some(register),
        }
    }

    /// The register for a tied result whose input, in `own`, lives on. One of the two moves out.
    #[inline(never)]
    fn spare_tied_input(
        &mut self,
        all: Seen,
        offset: usize,
        result: Value,
        own: Register,
    ) -> Option<Register> {
        let (input, class) = (self.registers.holder(own), own.class());
        let (_, given) = self.inputs_among(all.clone(), class);
        let allowed = self.facts.palette.allocatable.mask(class) & !given | own.bit();
        let leader = self.value(self.value(result).leader_or(result));
        // Where the back edge wants the result just here, it is the input that should make way.
        let makes_way = leader.expected.mask() == own.bit();
        let mover = if makes_way { input } else { result };
        let register = self.pick(mover, class, allowed, self.registers.vacant(class))?;
        self.evict(register);
        if register == own {
            return Some(own);
        }
        if makes_way {
            self.relocate(own, register);
            return Some(own);
        }
        self.emit(register.into(), own.into(), input);
        self.locations[all.start + offset].set(register.into());
        Some(register)
    }

    #[inline(never)]
    fn evict_any(&mut self, class: Class) -> Option<Register> {
        self.victim(class, self.facts.palette.allocatable.mask(class)).inspect(|&it| self.evict(it))
    }

    /// Sends the holder of a register, if any, to its home.
    #[inline]
    fn evict(&mut self, register: Register) {
        if self.registers.occupied().contains(register) {
            let holder = self.registers.holder(register);
            if !(self.value(holder).is_expected() && self.withdraw(register)) {
                self.store(holder);
            }
            self.registers.note_lost(only(register));
            self.registers.release(holder);
        }
    }

    /// Takes back a loop's admission of the value in `register`, if the header is about to evict it
    /// without having looked at it. Says whether the value now enters the loop in its home.
    #[inline(never)]
    fn withdraw(&mut self, register: Register) -> bool {
        let found = &self.facts.flow.loops[self.at.current_loop];
        if found.header != self.at.block || !self.registers.is_untouched(register) {
            return false;
        }
        let (value, entry) =
            (self.registers.holder(register), &mut self.draft.loops[self.at.current_loop].entry);
        let admitted = &mut self.draft.held[entry.range()];
        let Some(index) = admitted.iter().position(|held| held.value() == value) else {
            return false;
        };
        admitted[index..].rotate_left(1);
        entry.end -= 1;
        self.at.expected.remove(register);
        let state = &mut self.registers.values[value];
        state.expected = Wish::NONE;
        if state.start == found.start {
            state.origin = None;
            self.draft.need_home(value).is_born_there = true;
        }
        true
    }
}

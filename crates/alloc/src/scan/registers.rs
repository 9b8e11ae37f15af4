//! The register file: which value each register holds, and which register holds each value.

use crate::draft::{Held, Usage};
use crate::flow::Position;
use crate::liveness::Live;
use crate::palette::{Palette, mask_of};
use crate::snapshot::{Agreement, Bank, Holder, Holders, Row, each_lane};
use crate::table::{Span, Tape};
use crate::values::{ValueState, ValuesView, Wish};
use core::hint::select_unpredictable as select;
use phinch_lir::{Class, Location, Register, RegisterSet, Value};

pub(super) struct Registers<'a> {
    palette: &'a Palette,
    /// Only this module changes a value's `register`.
    pub(super) values: ValuesView<'a>,
    /// The value in each register that is `occupied`. One that is released stays until it is replaced.
    holders: Holders,
    occupied: RegisterSet,
    /// Registers whose values an open loop does not use. Such a value counts as being in its home.
    /// If nothing takes the register before the loop closes, it was there all along instead.
    pub(super) parked: RegisterSet,
    /// The registers that the current block has read, and those whose first contents, if they had
    /// any, it lost before it read them.
    read: RegisterSet,
    lost: RegisterSet,
}

impl<'a> Registers<'a> {
    pub(super) fn new(palette: &'a Palette, values: ValuesView<'a>) -> Self {
        let [occupied, parked, read, lost] = [RegisterSet::EMPTY; 4];
        Self { palette, values, holders: Holders::NONE, occupied, parked, read, lost }
    }

    #[inline(always)]
    pub(super) fn occupied(&self) -> &RegisterSet {
        &self.occupied
    }

    /// The registers that cannot be written without displacing a value.
    #[inline(always)]
    pub(super) fn blocked(&self, class: Class) -> u64 {
        match self.palette.has_overlaps {
            false => self.occupied.mask(class),
            true => (self.occupied | self.palette.shadow(self.occupied)).mask(class),
        }
    }

    #[inline(always)]
    pub(super) fn vacant(&self, class: Class) -> u64 {
        self.palette.allocatable.mask(class) & !self.blocked(class)
    }

    #[inline(always)]
    pub(super) fn holder(&self, register: Register) -> Value {
        self.holders[register].value()
    }

    #[inline(always)]
    pub(super) fn held(&self, register: Register) -> Held {
        Held { holder: self.holders[register], location: register.into() }
    }

    #[inline(always)]
    pub(super) fn is_dirty(&self, register: Register) -> bool {
        self.holders[register].is_dirty()
    }

    #[inline(always)]
    pub(super) fn set_dirty(&mut self, register: Register, is_dirty: bool) {
        self.holders[register].set_dirty(is_dirty);
    }

    /// Puts `value` in a register that nothing else needs.
    #[inline(always)]
    pub(super) fn occupy(
        &mut self,
        register: Register,
        value: Value,
        is_dirty: bool,
    ) -> &mut ValueState {
        self.holders[register] = Holder::new(value, is_dirty);
        self.occupied.insert(register);
        self.parked.remove(register);
        let state = &mut self.values[value];
        state.register = Some(register);
        state.preferred = Wish::of(register);
        state
    }

    /// Puts a value that is being defined in a register, and draws its leader there.
    #[inline(always)]
    pub(super) fn define(&mut self, register: Register, value: Value, can_store_after: bool) {
        if !self.values[value].is_used() {
            return self.parked.remove(register);
        }
        let state = self.occupy(register, value, true);
        state.origin = can_store_after.then_some(register);
        let leader = state.leader_or(value);
        self.values[leader].preferred = Wish::of(register);
    }

    /// Takes a use of `value`, which is next wanted at `next_use`. If it is in a register, returns
    /// that, and releases it if it dies.
    #[inline(always)]
    pub(super) fn use_in_place(
        &mut self,
        value: Value,
        next_use: Position,
        dies: bool,
    ) -> Option<Register> {
        let state = &mut self.values[value];
        state.next_use = next_use;
        let register = state.register?;
        state.register = select(dies, None, Some(register));
        let (class, freed) = (register.class(), u64::from(dies) << register.number());
        self.occupied.set_mask(class, self.occupied.mask(class) & !freed);
        self.read.insert(register);
        Some(register)
    }

    /// Forgets that `value` is in a register.
    #[inline]
    pub(super) fn release(&mut self, value: Value) {
        if let Some(register) = self.values[value].register.take() {
            self.occupied.remove(register);
        }
    }

    /// Empties these registers, which are occupied.
    #[inline]
    pub(super) fn vacate(&mut self, registers: RegisterSet) {
        self.occupied = self.occupied - registers;
        let mut values = self.values.reborrow();
        registers
            .iter()
            .for_each(|register| values[self.holders[register].value()].register = None);
    }

    #[inline]
    pub(super) fn vacate_all(&mut self) {
        self.vacate(self.occupied);
    }

    /// Fills the empty registers from saved rows. Their values learn of it in `keep_live`.
    #[inline]
    pub(super) fn restore(&mut self, rows: &[Row]) {
        for row in rows {
            self.holders.restore(row);
            row.bank.add_to(&mut self.occupied, row.lanes());
        }
    }

    /// Narrows `agreement` to where these rows have the same values as the registers.
    #[inline(always)]
    pub(super) fn compare(&mut self, agreement: &mut Agreement, rows: &[Row]) {
        agreement.narrow(&mut self.holders, rows);
    }

    /// Frees every register but those in `wanted` lanes whose values are live at `position`.
    #[inline(always)]
    pub(super) fn keep_live(
        &mut self,
        live: Live<'_>,
        position: Position,
        wanted: impl Fn(Bank) -> u32,
    ) {
        let mut values = self.values.reborrow();
        for &bank in &self.palette.banks {
            let lanes = bank.part_of(&self.occupied);
            if lanes == 0 {
                continue;
            }
            let (wanted, mut kept) = (wanted(bank), 0);
            for lane in each_lane(lanes) {
                let register = bank.register(lane);
                let state = &mut values[self.holders[register].value()];
                let bit = u32::from(live.needs(position, state)) << lane & wanted;
                state.register = select(bit != 0, Some(register), None);
                kept |= bit;
            }
            bank.remove_from(&mut self.occupied, lanes & !kept);
        }
    }

    #[inline(always)]
    pub(super) fn save(&self, rows: &mut Tape<Row>) -> Span {
        let start = rows.len();
        for &bank in &self.palette.banks {
            let lanes = bank.part_of(&self.occupied);
            if lanes != 0 {
                rows.push(self.holders.save(bank, lanes));
            }
        }
        Span::new(start, rows.len())
    }

    pub(super) fn list(&self, held: &mut Tape<Held>) -> Span {
        let start = held.len();
        self.occupied.iter().for_each(|register| held.push(self.held(register)));
        Span::new(start, held.len())
    }

    /// Starts to track what becomes of the present contents.
    #[inline(always)]
    pub(super) fn start_block(&mut self) {
        (self.read, self.lost) = (RegisterSet::EMPTY, self.palette.allocatable - self.occupied);
    }

    #[inline(always)]
    pub(super) fn note_read(&mut self, location: Location) {
        let (class, mask) = mask_of(location);
        self.read.set_mask(class, self.read.mask(class) | mask);
    }

    /// Notes that these registers lose values that live on.
    #[inline(always)]
    pub(super) fn note_lost(&mut self, registers: RegisterSet) {
        self.lost = self.lost | (registers - self.read);
    }

    /// Whether an occupied register has what the block started with, and has not been read.
    #[inline(always)]
    pub(super) fn is_untouched(&self, register: Register) -> bool {
        !(self.read.contains(register) | self.lost.contains(register))
    }

    #[inline(always)]
    pub(super) fn usage(&self) -> Usage {
        Usage { read: self.read - self.lost, kept: self.occupied - self.lost }
    }
}

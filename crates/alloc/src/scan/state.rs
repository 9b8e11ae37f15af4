//! What every decision of the scan works on: the registers, the point reached, and the draft.

use super::registers::Registers;
use crate::draft::{Draft, DraftMove, Held};
use crate::facts::Facts;
use crate::flow::{LoopId, Position};
use crate::sequence::Transfer;
use crate::uses::{Barrier, Read};
use crate::values::ValueState;
use core::cell::Cell;
use phinch_lir::{Block, Instruction, Location, RegisterSet, Value};

/// The point that the scan has reached.
#[derive(Default)]
pub(super) struct Cursor<'a> {
    pub(super) block: Block,
    pub(super) position: Position,
    pub(super) exit: Position,
    pub(super) frequency: f32,
    /// What to add to a position in this block to get the index of its instruction.
    pub(super) to_instruction: u32,
    /// The innermost open loop, and the registers that its header has values in.
    pub(super) current_loop: LoopId,
    pub(super) expected: RegisterSet,
    /// The registers that are promised to the phis of joins ahead. Where two have the same one, the
    /// first to be reached clears it.
    pub(super) promised: RegisterSet,
    /// The reads that are yet to be met, last first.
    pub(super) reads: &'a [Read],
    /// The barriers after `position`, and where the first is.
    pub(super) barriers: &'a [Barrier],
    pub(super) next_barrier: Position,
}

impl Cursor<'_> {
    #[inline(always)]
    pub(super) fn instruction(&self) -> Instruction {
        Instruction::new(self.position.wrapping_add(self.to_instruction) as usize)
    }

    /// Whether a move can follow the current instruction within its block.
    #[inline(always)]
    pub(super) fn has_next_instruction(&self) -> bool {
        self.position + 1 < self.exit
    }

    /// Takes the next read, if it is at `position`.
    #[inline(always)]
    pub(super) fn next_read_at(&mut self, position: Position) -> Option<Read> {
        let (&read, rest) =
            self.reads.split_last().filter(|(read, _)| read.position == position)?;
        self.reads = rest;
        Some(read)
    }

    #[inline]
    pub(super) fn pass_barrier(&mut self) {
        if self.next_barrier <= self.position {
            self.barriers = &self.barriers[1..];
            self.next_barrier = self.barriers[0].position;
        }
    }
}

pub(super) struct Scan<'a> {
    pub(super) facts: Facts<'a>,
    pub(super) at: Cursor<'a>,
    pub(super) registers: Registers<'a>,
    pub(super) draft: &'a mut Draft,
    pub(super) locations: &'a [Cell<Location>],
    /// The block whose end the registers are at right now.
    pub(super) loaded: Option<Block>,
}

impl Scan<'_> {
    #[inline(always)]
    pub(super) fn value(&self, value: Value) -> &ValueState {
        &self.registers.values[value]
    }

    /// Makes sure that `value` is in its home before the current instruction.
    #[inline]
    pub(super) fn store(&mut self, value: Value) {
        if let Some(register) = self.value(value).register.filter(|&it| self.registers.is_dirty(it))
        {
            self.emit_store(self.registers.held(register));
            self.registers.set_dirty(register, false);
        }
    }

    /// The store may turn out to be needless, so it does not yet count as a read of the register.
    #[inline]
    pub(super) fn emit_store(&mut self, held: Held) {
        let is_sole = held.location.as_register().is_some_and(|it| self.registers.is_untouched(it));
        self.draft.sole_stores.push_if(is_sole, (self.at.block, held));
        self.draft.count_store(held.value(), self.at.frequency);
        self.emit(self.draft.home(held.value()), held.location, held.value());
    }

    /// Where `value` can be copied from.
    #[inline]
    pub(super) fn source(&self, value: Value) -> Location {
        let state = self.value(value);
        match state.register {
            Some(register) => register.into(),
            None if state.is_constant() => Location::constant(value),
            None => self.draft.home(value),
        }
    }

    #[inline]
    pub(super) fn emit(&mut self, to: Location, from: Location, value: Value) {
        let before = self.at.instruction();
        self.draft.moves.push(DraftMove { before, transfer: Transfer { to, from, value } });
    }

    /// The home of `value`, as the location of the operand at `index`.
    pub(super) fn home_for(&mut self, index: usize, value: Value) -> Location {
        self.draft.in_homes.push((index as u32, self.at.block));
        self.draft.home(value)
    }
}

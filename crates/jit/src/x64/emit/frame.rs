//! The frame, and the code that enters and leaves it.
//!
//! From the stack pointer up it holds outgoing arguments, spill slots, `stack_slot`s, the
//! callee-saved registers that the function writes, and the return address. The `lean` blocks have
//! only the top of it.

use super::Emitter;
use super::lean::Lean;
use crate::code::Frame;
use crate::state::{SMALL_FRAME, STACK_LIMIT};
use crate::x64::abi::{self, RBP, RSP, SAVED_LATER, SCRATCH, saved_registers};
use crate::x64::assembler::{Integer, at, memory};
use crate::x64::instruction::{Alu, Flag, Selection, Size};
use crate::{Options, limits};
use phinch_hir::TrapCode;
use phinch_lir::{Allocation, Function};

/// With the pushes and the call that may follow, this is less than the smallest guard page.
const PROBE_STEP: i32 = 4000;

#[derive(Clone, Copy, Debug)]
pub(super) struct FrameLayout {
    pub(super) locals: i32,
    /// The bytes below the saved registers, and below the return address.
    lower_size: i32,
    pub(super) size: i32,
    /// As `saved_registers` takes them.
    saved: u32,
    tests_stack: bool,
}

impl FrameLayout {
    /// Also fills in the offset of each slot. Gives nothing for a frame past the limit.
    pub(super) fn new(
        options: &Options,
        selection: &Selection,
        lowered: &Function,
        allocation: &Allocation,
        lean: &Lean,
        slots: &mut Vec<i32>,
    ) -> Option<Self> {
        let written = allocation.written_registers(lowered) & *lowered.machine().callee_saved();
        let saved = written.iter().fold(0u32, |saved, it| saved | 1 << abi::index_of(it));
        let saved = saved | u32::from(options.frame_pointers) << RBP;
        let early = lean.registers().map_or(saved, |registers| registers & saved);
        let saved = early | (saved & !early) << SAVED_LATER;
        let (spills, pushed) = (8 * u64::from(selection.outgoing_words), 8 * saved.count_ones());

        let mut locals = spills + allocation.spill_size().next_multiple_of(8);
        if selection.local_bytes > 0 {
            locals = locals.next_multiple_of(16);
        }
        let mut size = locals + selection.local_bytes + u64::from(pushed);
        if selection.has_calls || selection.local_bytes > 0 {
            // With the return address, that makes a multiple of 16.
            size |= 8;
        }
        if size > limits::FRAME_BYTES as u64 {
            return None;
        }
        slots.clear();
        for extent in &allocation.extents {
            slots.resize(extent.slot.index(), 0);
            slots.push(spills as i32 + extent.offset as i32);
        }
        let (locals, size) = (locals as i32, size as i32);
        let tests_stack = selection.has_calls || size > SMALL_FRAME;
        Some(Self { locals, lower_size: size - pushed as i32, size, saved, tests_stack })
    }

    /// The part of it that the lean blocks have.
    pub(super) fn lean(self) -> Self {
        let saved = self.saved % (1 << SAVED_LATER);
        let size = 8 * saved.count_ones() as i32;
        Self { locals: 0, lower_size: 0, size, saved, tests_stack: false }
    }

    pub(super) fn describe(self, epilogue: u32) -> Frame {
        Frame { size: self.size as u32, saved: self.saved, epilogue }
    }
}

impl Emitter<'_> {
    /// Builds the present frame, or what the lean one lacks of it.
    pub(super) fn prologue(&mut self, is_lean_built: bool) {
        let is_small = self.frame.size <= SMALL_FRAME;
        if self.frame.tests_stack {
            if !is_small {
                self.code.lea(Size::S64, SCRATCH, at(RSP, -self.frame.size));
            }
            let (lowest, limit) = (if is_small { RSP } else { SCRATCH }, self.state(STACK_LIMIT));
            self.code.alu(Alu::Compare, Size::S64, lowest, Integer::Mem(limit));
            self.trap_if(Flag::Below, TrapCode::StackOverflow);
        }
        let done = if is_lean_built { self.frame.lean().saved } else { 0 };
        for register in saved_registers(self.frame.saved & !done) {
            self.code.push(register);
            if register == RBP && self.input.options.frame_pointers {
                self.code.copy(RBP, RSP);
            }
        }
        self.move_stack_pointer(Alu::Sub);
        if self.frame.lower_size > PROBE_STEP {
            self.probe();
        }
    }

    /// Reads each page of the frame from the top, so that it cannot step over the guard page of a
    /// stack that has no known limit.
    fn probe(&mut self) {
        let again = self.code.label();
        self.code.constant(SCRATCH, (self.frame.lower_size / PROBE_STEP * PROBE_STEP) as u64);
        self.code.bind(again);
        self.code.test(Size::S32, Integer::Mem(memory(RSP, Some((SCRATCH, 0)), 0)), SCRATCH);
        self.code.alu_immediate(Alu::Sub, Size::S32, Integer::Gpr(SCRATCH), PROBE_STEP);
        self.code.jump_if(Flag::AboveOrEqual, again);
    }

    pub(super) fn epilogue(&mut self) {
        self.move_stack_pointer(Alu::Add);
        saved_registers(self.frame.saved).rev().for_each(|register| self.code.pop(register));
        self.code.ret();
    }

    fn move_stack_pointer(&mut self, way: Alu) {
        if self.frame.lower_size > 0 {
            self.code.alu_immediate(way, Size::S64, Integer::Gpr(RSP), self.frame.lower_size);
        }
    }
}

//! Integer arithmetic that takes more than one instruction. Registers come result first.

use super::Emitter;
use super::operands::NOTHING;
use crate::aarch64::abi::{FLOAT_SCRATCH, SCRATCH, ZERO};
use crate::aarch64::assembler::{Alu, Extension, Right};
use crate::aarch64::immediates::Amount;
use crate::aarch64::jumps::{Condition, Flag};
use crate::instruction::{Shift, Size, WayOut};
use phinch_hir::{BinaryOp, CheckedOp, TrapCode, UnaryOp};

/// The operation that gets back the register that failed arithmetic overwrote.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Undo {
    pub(super) alu: Alu,
    pub(super) size: Size,
    pub(super) register: u8,
    pub(super) right: Right,
}

pub(super) fn overflow_flag(op: CheckedOp) -> Flag {
    match op {
        CheckedOp::Add | CheckedOp::Sub => Flag::OVERFLOW,
        CheckedOp::UAdd => Flag::HIGHER_OR_SAME,
        CheckedOp::USub => Flag::LOWER,
        _ => Flag::NOT_EQUAL,
    }
}

impl Emitter<'_> {
    pub(super) fn multiply_high(&mut self, signed: bool, size: Size, [to, left, right]: [u8; 3]) {
        self.code.multiply_long(signed, size, to, left, right);
        if size == Size::S32 {
            self.code.shift_by(Shift::Right, Size::S64, to, to, 32);
        }
    }

    /// The hardware never faults. For `MIN / -1` it gives `MIN`, from which the remainder is 0.
    pub(super) fn divide(&mut self, op: BinaryOp, size: Size, [to, left, right]: [u8; 3]) {
        self.trap_on(Condition::NotZero(size, right), false, TrapCode::DivisionByZero);
        if op == BinaryOp::Div {
            // Only the least integer overflows when 1 is taken from it.
            let one = Right::Amount(Amount::new(1).expect("it is small"));
            self.code.alu(Alu::AddWithFlags, size, ZERO, right, one);
            self.code.compare_if(Flag::EQUAL, size, left, 1);
            self.trap_on(Condition::Flag(Flag::OVERFLOW), true, TrapCode::Overflow);
        }
        let signed = matches!(op, BinaryOp::Div | BinaryOp::Rem);
        if matches!(op, BinaryOp::Div | BinaryOp::UDiv) {
            return self.code.divide(signed, size, to, left, right);
        }
        self.code.divide(signed, size, SCRATCH, left, right);
        self.code.multiply_add(true, size, to, [SCRATCH, right, left]);
    }

    pub(super) fn count(&mut self, op: UnaryOp, size: Size, to: u8, value: u8) {
        match op {
            UnaryOp::Clz => self.code.count_leading_zeros(size, to, value),
            UnaryOp::Ctz => {
                self.code.reverse_bits(size, to, value);
                self.code.count_leading_zeros(size, to, to);
            }
            UnaryOp::ByteSwap => self.code.reverse_bytes(size, to, value),
            UnaryOp::BitReverse => self.code.reverse_bits(size, to, value),
            UnaryOp::Popcnt => {
                self.code.bits_to_float(size, FLOAT_SCRATCH, value);
                self.code.count_ones(FLOAT_SCRATCH);
                self.code.bits_from_float(Size::S32, to, FLOAT_SCRATCH);
            }
            _ => unreachable!("`{op}` is lowered to another instruction"),
        }
    }

    /// Leaves the flags as `overflow_flag` says.
    pub(super) fn may_overflow(
        &mut self,
        op: CheckedOp,
        size: Size,
        [to, left]: [u8; 2],
        right: Right,
    ) {
        let factor = match (op, right) {
            (CheckedOp::Add | CheckedOp::UAdd, _) => {
                return self.code.alu(Alu::AddWithFlags, size, to, left, right);
            }
            (CheckedOp::Sub | CheckedOp::USub, _) => {
                return self.code.alu(Alu::SubWithFlags, size, to, left, right);
            }
            (_, Right::Shifted(factor, ..)) => factor,
            _ => unreachable!("a factor is in a register"),
        };
        // The product fits if all that lies above its low half is the extension of that.
        let signed = op == CheckedOp::Mul;
        self.code.multiply_long(signed, size, SCRATCH, left, factor);
        let fitting = if size == Size::S64 {
            self.code.multiply_add(false, size, to, [left, factor, ZERO]);
            if signed { Right::Shifted(to, Shift::SignedRight, 63) } else { NOTHING }
        } else {
            self.code.copy(size, to, SCRATCH);
            Right::Extended(
                to,
                if signed { Extension::SignedWord } else { Extension::UnsignedWord },
                0,
            )
        };
        self.code.compare(Size::S64, SCRATCH, fitting);
    }

    /// The frame state may name the register that the result overwrites. Then a failure undoes the
    /// arithmetic, or where that cannot be done, the result waits until the test is over.
    pub(super) fn checked(
        &mut self,
        op: CheckedOp,
        size: Size,
        [to, mut left]: [u8; 2],
        mut right: Right,
        way_out: WayOut,
    ) {
        let adds = matches!(op, CheckedOp::Add | CheckedOp::UAdd);
        let is_result = |right| matches!(right, Right::Shifted(it, ..) if it == to);
        if adds && is_result(right) {
            (left, right) = (to, Right::plain(left));
        }
        let (is_named, can_undo) = (self.state_names(way_out, to), to == left && !is_result(right));
        let alu = if adds { Alu::Sub } else { Alu::Add };
        let undo = (is_named && can_undo).then_some(Undo { alu, size, register: to, right });
        let result = if is_named && !can_undo { SCRATCH } else { to };
        self.may_overflow(op, size, [result, left], right);
        let exit = self.exit_stub(way_out, undo);
        self.code.jump_if(overflow_flag(op), exit);
        if result != to {
            self.code.copy(size, to, result);
        }
    }
}

//! Integer arithmetic and stores.

use super::Emitter;
use crate::instruction::{Shift, Size, WayOut};
use crate::x64::abi::{RAX, RDX, SCRATCH};
use crate::x64::assembler::{Integer, at, memory};
use crate::x64::instruction::{Address, Alu, Flag, Source};
use phinch_hir::{CheckedOp, TrapCode, UnaryOp};

/// The second input of an instruction, once it has been read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Right {
    Immediate(i32),
    Value(Integer),
}

/// How to get back the register that failed arithmetic overwrote.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Undo {
    Apply(Alu, Size, u8, Right),
    FromScratch(u8),
}

pub(super) fn overflow_flag(operator: CheckedOp) -> Flag {
    if matches!(operator, CheckedOp::UAdd | CheckedOp::USub) { Flag::Below } else { Flag::Overflow }
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn right(&mut self, source: Source) -> Right {
        match source {
            Source::Immediate(value) => Right::Immediate(value),
            _ => Right::Value(self.integer(source)),
        }
    }

    #[inline]
    pub(super) fn apply(&mut self, alu: Alu, size: Size, result: u8, right: Right) {
        match right {
            Right::Immediate(it) => self.code.alu_immediate(alu, size, Integer::Gpr(result), it),
            Right::Value(it) => self.code.alu(alu, size, result, it),
        }
        self.memo.zero_flag = Some((self.code.mark(), size, result));
    }

    #[inline]
    pub(super) fn store(&mut self, size: Size, address: Address, source: Source) {
        let address = self.address(address);
        if let Source::Immediate(value) = source {
            return self.code.store_immediate(size, address, value);
        }
        let value = self.general(source);
        self.code.store(size, address, value);
    }

    pub(super) fn modify(&mut self, alu: Alu, size: Size, address: Address, source: Source) {
        let word = Integer::Mem(self.address(address));
        if let Source::Immediate(value) = source {
            return self.code.alu_immediate(alu, size, word, value);
        }
        let value = self.general(source);
        self.code.alu_into(alu, size, word, value);
    }

    #[inline]
    pub(super) fn add(&mut self, size: Size, result: u8, left: u8, right: Source) {
        let right = self.right(right);
        match right {
            _ if result == left => self.apply(Alu::Add, size, result, right),
            Right::Immediate(amount) => self.code.lea(size, result, at(left, amount)),
            Right::Value(Integer::Gpr(right)) if result == right => {
                self.apply(Alu::Add, size, result, Right::Value(Integer::Gpr(left)));
            }
            Right::Value(Integer::Gpr(right)) => {
                self.code.lea(size, result, memory(left, Some((right, 0)), 0));
            }
            Right::Value(_) => {
                self.code.copy(result, left);
                self.apply(Alu::Add, size, result, right);
            }
        }
    }

    /// `left` is in `result` already, unless `right` is an immediate.
    pub(super) fn product(&mut self, size: Size, result: u8, left: Integer, right: Right) {
        match right {
            Right::Immediate(factor) => self.code.multiply_immediate(size, result, left, factor),
            Right::Value(factor) => self.code.multiply(size, result, factor),
        }
    }

    pub(super) fn divide(
        &mut self,
        size: Size,
        signed: bool,
        remainder: bool,
        mut divisor: Integer,
    ) {
        if matches!(divisor, Integer::Gpr(RDX)) {
            self.code.copy(SCRATCH, RDX);
            divisor = Integer::Gpr(SCRATCH);
        }
        self.code.compare_immediate(size, divisor, 0);
        self.trap_if(Flag::Equal, TrapCode::DivisionByZero);
        let done = self.code.label();
        if size == Size::S64 {
            // On many processors a 32-bit division takes a third of the time.
            let wide = self.code.label();
            self.code.copy(RDX, RAX);
            self.code.alu(Alu::Or, size, RDX, divisor);
            self.code.shift_by(Shift::Right, size, RDX, 32);
            self.code.jump_if(Flag::NotEqual, wide);
            self.code.divide(Size::S32, false, divisor);
            self.code.jump(done);
            self.code.bind(wide);
        }
        if signed {
            // The hardware faults on `MIN / -1`.
            let ordinary = self.code.label();
            self.code.compare_immediate(size, divisor, -1);
            self.code.jump_if(Flag::NotEqual, ordinary);
            if remainder {
                self.code.constant(RDX, 0);
            } else {
                self.code.negate(size, RAX);
                self.trap_if(Flag::Overflow, TrapCode::Overflow);
            }
            self.code.jump(done);
            self.code.bind(ordinary);
        }
        self.code.divide(size, signed, divisor);
        self.code.bind(done);
    }

    pub(super) fn unary(&mut self, operator: UnaryOp, size: Size, result: u8) {
        let (value, bits) = (Integer::Gpr(result), u64::from(size.bits()));
        match operator {
            UnaryOp::Neg => self.code.negate(size, result),
            UnaryOp::Not => self.code.not(size, result),
            UnaryOp::ByteSwap => self.code.swap_bytes(size, result),
            UnaryOp::Popcnt => self.code.count_ones(size, result, value),
            UnaryOp::Clz if self.input.setting.is_modern => {
                self.code.count_leading_zeros(size, result, value)
            }
            UnaryOp::Ctz if self.input.setting.is_modern => {
                self.code.count_trailing_zeros(size, result, value)
            }
            UnaryOp::Clz => {
                self.code.constant(SCRATCH, 2 * bits - 1);
                self.code.highest_bit(size, result, value);
                self.code.move_if(Flag::Equal, size, result, Integer::Gpr(SCRATCH));
                self.code.alu_immediate(Alu::Xor, size, value, bits as i32 - 1);
            }
            UnaryOp::Ctz => {
                self.code.constant(SCRATCH, bits);
                self.code.lowest_bit(size, result, value);
                self.code.move_if(Flag::Equal, size, result, Integer::Gpr(SCRATCH));
            }
            _ => unreachable!("`{operator}` is lowered to another instruction"),
        }
    }

    pub(super) fn may_overflow(
        &mut self,
        operator: CheckedOp,
        size: Size,
        result: u8,
        right: Right,
    ) {
        match (operator, right) {
            (CheckedOp::Add | CheckedOp::UAdd, _) => self.apply(Alu::Add, size, result, right),
            (CheckedOp::Sub | CheckedOp::USub, _) => self.apply(Alu::Sub, size, result, right),
            (CheckedOp::UMul, Right::Value(it)) => self.code.multiply_wide(size, false, it),
            _ => self.product(size, result, Integer::Gpr(result), right),
        }
    }

    /// The frame state may name the register that the result overwrites, so a failure restores it.
    pub(super) fn checked(
        &mut self,
        operator: CheckedOp,
        size: Size,
        result: u8,
        right: Source,
        way_out: WayOut,
    ) {
        let right = self.right(right);
        let is_doubling = matches!(right, Right::Value(Integer::Gpr(it)) if it == result);
        let undo = match operator {
            _ if !self.state_names(way_out, result) => None,
            CheckedOp::Add | CheckedOp::UAdd if !is_doubling => {
                Some(Undo::Apply(Alu::Sub, size, result, right))
            }
            CheckedOp::Sub | CheckedOp::USub if !is_doubling => {
                Some(Undo::Apply(Alu::Add, size, result, right))
            }
            _ => {
                self.code.copy(SCRATCH, result);
                Some(Undo::FromScratch(result))
            }
        };
        self.may_overflow(operator, size, result, right);
        let exit = self.exit_stub(way_out, undo);
        self.code.jump_if(overflow_flag(operator), exit);
    }
}

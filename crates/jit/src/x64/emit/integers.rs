//! Integer arithmetic and stores.

use super::Emitter;
use super::requests::Undo;
use crate::x64::abi::{RAX, RDX, SCRATCH};
use crate::x64::assembler::{Integer, at, memory};
use crate::x64::instruction::{Address, Alu, Flag, Shift, Size, Source};
use phinch_hir::{CheckedOp, TrapCode, UnaryOp};

/// The second input of an instruction, once it has been read.
#[derive(Clone, Copy, Debug)]
pub(super) enum Right {
    Immediate(i32),
    Value(Integer),
}

impl Emitter<'_> {
    #[inline]
    fn right(&mut self, source: Source) -> Right {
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
        self.zero_flag = Some((self.code.mark(), size, result));
    }

    #[inline]
    pub(super) fn arithmetic(&mut self, alu: Alu, size: Size, result: u8, source: Source) {
        let right = self.right(source);
        self.apply(alu, size, result, right);
    }

    #[inline]
    pub(super) fn store(&mut self, size: Size, address: Address, source: Source) {
        let address = self.address(address);
        if let Source::Immediate(value) = source {
            return self.code.store_immediate(size, address, value);
        }
        let value = self.register();
        self.code.store(size, address, value);
    }

    pub(super) fn modify(&mut self, alu: Alu, size: Size, address: Address, source: Source) {
        let word = Integer::Mem(self.address(address));
        if let Source::Immediate(value) = source {
            return self.code.alu_immediate(alu, size, word, value);
        }
        let value = self.register();
        self.code.alu_into(alu, size, word, value);
    }

    #[inline]
    pub(super) fn add(&mut self, size: Size, source: Source) {
        let (left, right, result) = (self.register(), self.right(source), self.register());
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

    pub(super) fn multiply(&mut self, size: Size, source: Source) {
        let (left, right, result) = (self.anywhere(), self.right(source), self.register());
        self.product(size, result, left, right);
    }

    /// `left` is in `result` already, unless `right` is an immediate.
    fn product(&mut self, size: Size, result: u8, left: Integer, right: Right) {
        match right {
            Right::Immediate(factor) => self.code.multiply_immediate(size, result, left, factor),
            Right::Value(factor) => self.code.multiply(size, result, factor),
        }
    }

    pub(super) fn shift_by(&mut self, shift: Shift, size: Size, count: u8) {
        let (value, result) = (self.register(), self.register());
        match count {
            0 => self.code.mov(size, result, Integer::Gpr(value)),
            _ => self.code.shift_by(shift, size, result, count),
        }
    }

    pub(super) fn divide(&mut self, size: Size, signed: bool, remainder: bool) {
        let (_, mut divisor) = (self.register(), self.anywhere());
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

    pub(super) fn unary(&mut self, operator: UnaryOp, size: Size) {
        let (result, bits) = (self.register(), u64::from(size.bits()));
        let value = Integer::Gpr(result);
        match operator {
            UnaryOp::Neg => self.code.negate(size, result),
            UnaryOp::Not => self.code.not(size, result),
            UnaryOp::Popcnt => self.code.count_ones(size, result, value),
            UnaryOp::Clz if self.is_modern => self.code.count_leading_zeros(size, result, value),
            UnaryOp::Ctz if self.is_modern => self.code.count_trailing_zeros(size, result, value),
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

    /// Returns the flag that says it overflowed.
    fn may_overflow(&mut self, operator: CheckedOp, size: Size, result: u8, right: Right) -> Flag {
        match (operator, right) {
            (CheckedOp::Add | CheckedOp::UAdd, _) => self.apply(Alu::Add, size, result, right),
            (CheckedOp::Sub | CheckedOp::USub, _) => self.apply(Alu::Sub, size, result, right),
            (CheckedOp::UMul, Right::Value(it)) => self.code.multiply_wide(size, false, it),
            _ => self.product(size, result, Integer::Gpr(result), right),
        }
        match operator {
            CheckedOp::UAdd | CheckedOp::USub => Flag::Below,
            _ => Flag::Overflow,
        }
    }

    pub(super) fn overflowing(&mut self, operator: CheckedOp, size: Size) {
        let (result, right) = (self.register(), self.right(Source::Operand));
        let flag = self.may_overflow(operator, size, result, right);
        let (_, overflowed) = (self.register(), self.register());
        self.code.set(flag, overflowed);
    }

    /// The frame state may name the register that the result overwrites, so a failure restores it.
    pub(super) fn checked(&mut self, operator: CheckedOp, size: Size, source: Source) {
        let (result, right) = (self.register(), self.right(source));
        let is_doubling = matches!(right, Right::Value(Integer::Gpr(it)) if it == result);
        let undo = match operator {
            _ if !self.state_names(result) => Undo::Nothing,
            CheckedOp::Add | CheckedOp::UAdd if !is_doubling => {
                Undo::Apply(Alu::Sub, size, result, right)
            }
            CheckedOp::Sub | CheckedOp::USub if !is_doubling => {
                Undo::Apply(Alu::Add, size, result, right)
            }
            _ => {
                self.code.copy(SCRATCH, result);
                Undo::FromScratch(result)
            }
        };
        let flag = self.may_overflow(operator, size, result, right);
        let exit = self.exit_stub(undo);
        self.code.jump_if(flag, exit);
    }
}

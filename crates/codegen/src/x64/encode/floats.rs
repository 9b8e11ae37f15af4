//! Floating-point arithmetic and conversions.

use super::Emitter;
use crate::instruction::{Shift, Size};
use crate::x64::abi::SCRATCH;
use crate::x64::assembler::{Float, Integer};
use crate::x64::instruction::{Alu, Flag, Source};
use phinch_hir::{BinaryOp, Conversion, Repr, TrapCode, UnaryOp};

/// A conversion from a float in one register to an integer in another.
#[derive(Clone, Copy)]
struct Truncation {
    float: Size,
    value: u8,
    integer: Size,
    result: u8,
    traps: bool,
}

fn sign_bit(size: Size) -> u64 {
    1 << (size.bits() - 1)
}

impl Emitter<'_> {
    pub(super) fn float_binary(
        &mut self,
        operator: BinaryOp,
        size: Size,
        result: u8,
        left: u8,
        right: Source,
    ) {
        let right = self.float(right);
        match (operator, right) {
            (BinaryOp::Min | BinaryOp::Max, Float::Xmm(right)) => {
                self.extremum(operator, size, result, right);
            }
            (BinaryOp::CopySign, Float::Xmm(right)) if right == result => {}
            (BinaryOp::CopySign, Float::Xmm(right)) => {
                self.code.float_bits(Alu::Xor, result, right);
                self.mask(Alu::And, result, sign_bit(size) - 1);
                self.code.float_bits(Alu::Xor, result, right);
            }
            _ if result == left => self.code.float(operator, size, result, right),
            _ => self.code.float_avx(operator, size, result, left, right),
        }
    }

    fn extremum(&mut self, operator: BinaryOp, size: Size, result: u8, right: u8) {
        let [ordinary, unordered, done] = [(); 3].map(|()| self.code.label());
        self.code.compare_floats(size, result, Float::Xmm(right));
        self.code.jump_if(Flag::NotEqual, ordinary);
        self.code.jump_if(Flag::Parity, unordered);
        // Equal floats differ at most in the sign of a zero.
        let merge = if operator == BinaryOp::Min { Alu::Or } else { Alu::And };
        self.code.float_bits(merge, result, right);
        self.code.jump(done);
        self.code.bind(unordered);
        self.code.float(BinaryOp::Add, size, result, Float::Xmm(right));
        self.code.jump(done);
        self.code.bind(ordinary);
        self.code.float(operator, size, result, Float::Xmm(right));
        self.code.bind(done);
    }

    fn mask(&mut self, alu: Alu, result: u8, bits: u64) {
        let mask = self.pooled(bits);
        self.code.load_float(Size::S64, self.float_scratch(), mask);
        self.code.float_bits(alu, result, self.float_scratch());
    }

    pub(super) fn float_unary(&mut self, operator: UnaryOp, size: Size, result: u8) {
        match operator {
            UnaryOp::Neg => self.mask(Alu::Xor, result, sign_bit(size)),
            UnaryOp::Abs => self.mask(Alu::And, result, sign_bit(size) - 1),
            UnaryOp::Sqrt => self.code.square_root(size, result, Float::Xmm(result)),
            UnaryOp::Nearest => self.code.round(size, result, 0),
            UnaryOp::Floor => self.code.round(size, result, 1),
            UnaryOp::Ceil => self.code.round(size, result, 2),
            UnaryOp::Trunc => self.code.round(size, result, 3),
            _ => unreachable!("`{operator}` takes no float"),
        }
    }

    pub(super) fn convert(&mut self, how: Conversion, from: Repr, to: Repr, result: u8, value: u8) {
        let (is_to_float, from, to) = (to.is_float(), Size::of(from), Size::of(to));
        let it = Truncation { float: from, value, integer: to, result, traps: how.can_trap() };
        match how {
            Conversion::Bitcast if is_to_float => {
                self.code.bits_to_float(to, result, Integer::Gpr(value));
            }
            Conversion::Bitcast => self.code.bits_from_float(to, Integer::Gpr(result), value),
            Conversion::Resize => {
                self.code.copy_float(result, value);
                self.code.resize_float_to(to, result, Float::Xmm(result));
            }
            Conversion::IntToFloat => self.code.integer_to_float(from, to, result, value),
            Conversion::UIntToFloat if from == Size::S32 => {
                self.code.integer_to_float(Size::S64, to, result, value);
            }
            Conversion::UIntToFloat => self.unsigned_to_float(to, result, value),
            Conversion::FloatToInt | Conversion::FloatToIntSaturating => self.truncate_signed(it),
            Conversion::FloatToUInt | Conversion::FloatToUIntSaturating => {
                self.truncate_unsigned(it);
            }
            _ => unreachable!("`{how}` is lowered to another instruction"),
        }
    }

    /// A number with its top bit set is halved, keeping the lost bit for the rounding's sake.
    fn unsigned_to_float(&mut self, size: Size, result: u8, value: u8) {
        let [even, done] = [self.code.label(), self.code.label()];
        self.code.integer_to_float(Size::S64, size, result, value);
        self.code.test(Size::S64, Integer::Gpr(value), value);
        self.code.jump_if(Flag::NoSign, done);
        self.code.copy(SCRATCH, value);
        self.code.shift_by(Shift::Right, Size::S64, SCRATCH, 1);
        self.code.jump_if(Flag::AboveOrEqual, even);
        self.code.alu_immediate(Alu::Or, Size::S64, Integer::Gpr(SCRATCH), 1);
        self.code.bind(even);
        self.code.integer_to_float(Size::S64, size, result, SCRATCH);
        self.code.float(BinaryOp::Add, size, result, Float::Xmm(result));
        self.code.bind(done);
    }

    fn float_constant(&mut self, size: Size, number: f64) -> Float {
        let single = u64::from((number as f32).to_bits());
        Float::Mem(self.pooled(if size == Size::S64 { number.to_bits() } else { single }))
    }

    fn compare_with(&mut self, it: Truncation, bound: f64) {
        let bound = self.float_constant(it.float, bound);
        self.code.compare_floats(it.float, it.value, bound);
    }

    fn truncate_signed(&mut self, it: Truncation) {
        let done = self.code.label();
        self.code.float_to_integer(it.float, it.integer, it.result, it.value);
        // Only the least integer, which also stands for a failure, overflows here.
        self.code.compare_immediate(it.integer, Integer::Gpr(it.result), 1);
        self.code.jump_if(Flag::NoOverflow, done);
        self.compare_with(it, 0.0);
        if it.traps {
            self.trap_if(Flag::Parity, TrapCode::InvalidConversion);
            self.trap_if(Flag::Above, TrapCode::Overflow);
            let least = -(sign_bit(it.integer) as f64);
            let has_fractions = it.float > it.integer;
            self.compare_with(it, if has_fractions { least - 1.0 } else { least });
            let too_low = if has_fractions { Flag::BelowOrEqual } else { Flag::Below };
            self.trap_if(too_low, TrapCode::Overflow);
        } else {
            let number = self.code.label();
            self.code.jump_if(Flag::NoParity, number);
            self.code.constant(it.result, 0);
            self.code.jump(done);
            self.code.bind(number);
            self.code.jump_if(Flag::Below, done);
            self.code.not(it.integer, it.result);
        }
        self.code.bind(done);
    }

    fn truncate_unsigned(&mut self, it: Truncation) {
        let (done, half) = (self.code.label(), sign_bit(it.integer));
        let greatest = half | (half - 1);
        let bounds =
            [(-1.0, Flag::BelowOrEqual, 0), (2.0 * half as f64, Flag::AboveOrEqual, greatest)];
        for (bound, beyond, nearest) in bounds {
            self.code.constant(it.result, nearest);
            self.compare_with(it, bound);
            if it.traps {
                self.trap_if(Flag::Parity, TrapCode::InvalidConversion);
                self.trap_if(beyond, TrapCode::Overflow);
            } else {
                // A NaN compares as below.
                self.code.jump_if(beyond, done);
            }
        }
        self.code.float_to_integer(it.float, Size::S64, it.result, it.value);
        if it.integer == Size::S64 {
            // From 2^63 up, the failed conversion has left just the top bit, and the rest is added.
            self.code.test(Size::S64, Integer::Gpr(it.result), it.result);
            self.code.jump_if(Flag::NoSign, done);
            self.code.copy_float(self.float_scratch(), it.value);
            let half = self.float_constant(it.float, half as f64);
            self.code.float(BinaryOp::Sub, it.float, self.float_scratch(), half);
            self.code.float_to_integer(it.float, Size::S64, SCRATCH, self.float_scratch());
            self.code.alu(Alu::Or, Size::S64, it.result, Integer::Gpr(SCRATCH));
        }
        self.code.bind(done);
    }
}

//! Floating-point arithmetic and conversions. The numbers are the operations' in Arm's tables.

use super::Emitter;
use crate::aarch64::abi::FLOAT_SCRATCH;
use crate::aarch64::jumps::{Condition, Flag};
use crate::instruction::Size;
use phinch_hir::{BinaryOp, Conversion, Repr, TrapCode, UnaryOp};

impl Emitter<'_> {
    pub(super) fn float_binary(&mut self, op: BinaryOp, size: Size, [to, left, right]: [u8; 3]) {
        let opcode = match op {
            BinaryOp::Mul => 0,
            BinaryOp::Div => 1,
            BinaryOp::Add => 2,
            BinaryOp::Sub => 3,
            BinaryOp::Max => 4,
            BinaryOp::Min => 5,
            BinaryOp::CopySign => return self.code.copy_sign(size, to, right, FLOAT_SCRATCH),
            _ => unreachable!("`{op}` takes no float"),
        };
        self.code.float_binary(opcode, size, to, left, right);
    }

    pub(super) fn float_unary(&mut self, op: UnaryOp, size: Size, to: u8, value: u8) {
        let opcode = match op {
            UnaryOp::Abs => 1,
            UnaryOp::Neg => 2,
            UnaryOp::Sqrt => 3,
            UnaryOp::Nearest => 8,
            UnaryOp::Ceil => 9,
            UnaryOp::Floor => 10,
            UnaryOp::Trunc => 11,
            _ => unreachable!("`{op}` takes no float"),
        };
        self.code.float_unary(opcode, size, to, value);
    }

    /// The hardware's conversion to an integer saturates, and makes 0 of a NaN.
    pub(super) fn convert(&mut self, how: Conversion, from: Repr, into: Repr, to: u8, value: u8) {
        let (is_to_float, from, into) = (into.is_float(), Size::of(from), Size::of(into));
        if how.can_trap() {
            self.trap_unless_in_range(how == Conversion::FloatToInt, from, into, value);
        }
        match how {
            Conversion::Bitcast if is_to_float => self.code.bits_to_float(into, to, value),
            Conversion::Bitcast => self.code.bits_from_float(into, to, value),
            Conversion::Resize => {
                self.code.float_unary(4 + u32::from(into == Size::S64), from, to, value)
            }
            Conversion::IntToFloat => self.code.convert(2, from, into, to, value),
            Conversion::UIntToFloat => self.code.convert(3, from, into, to, value),
            Conversion::FloatToInt | Conversion::FloatToIntSaturating => {
                self.code.convert(0x18, into, from, to, value)
            }
            Conversion::FloatToUInt | Conversion::FloatToUIntSaturating => {
                self.code.convert(0x19, into, from, to, value)
            }
            _ => unreachable!("`{how}` is lowered to another instruction"),
        }
    }

    fn trap_unless_in_range(&mut self, signed: bool, float: Size, integer: Size, value: u8) {
        let half = (1u64 << (integer.bits() - 1)) as f64;
        let too_low = match signed {
            false => (-1.0, Flag::LOWER_OR_SAME),
            // Only here are there fractions just below the least integer.
            true if float > integer => (-half - 1.0, Flag::LOWER_OR_SAME),
            true => (-half, Flag::MINUS),
        };
        let too_high = (if signed { half } else { 2.0 * half }, Flag::GREATER_OR_EQUAL);
        let overflow = self.trap(TrapCode::Overflow);
        for (bound, beyond) in [too_low, too_high] {
            let single = u64::from((bound as f32).to_bits());
            self.code.float_constant(
                FLOAT_SCRATCH,
                if float == Size::S64 { bound.to_bits() } else { single },
            );
            self.code.compare_floats(float, value, Some(FLOAT_SCRATCH));
            self.code.jump_if(beyond, overflow);
        }
        self.trap_on(Condition::Flag(Flag::OVERFLOW), true, TrapCode::InvalidConversion);
    }
}

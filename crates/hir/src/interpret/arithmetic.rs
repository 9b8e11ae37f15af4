//! What each operator on primitives means. The caller has checked that it accepts its operands.
//!
//! Integers are worked on as `i128`, where nothing overflows, and cut to width at the end.

use std::cmp::Ordering;

use super::Datum;
use crate::ir::{AtomicOp, BinaryOp, CheckedOp, Comparison, Conversion, TrapCode, UnaryOp};
use crate::types::Repr;

fn width(repr: Repr) -> u32 {
    u32::from(repr.bytes()) * 8
}

fn unsigned(value: Datum) -> i128 {
    value.bits().into()
}

fn signed(value: Datum) -> i128 {
    sign_extend(value.bits(), width(value.repr())).into()
}

pub(super) fn sign_extend(bits: u64, width: u32) -> i64 {
    (bits << (64 - width)) as i64 >> (64 - width)
}

fn wrap(repr: Repr, value: i128) -> Datum {
    Datum::from_bits(repr, value as u64)
}

fn range(repr: Repr, is_signed: bool) -> std::ops::RangeInclusive<i128> {
    let width = width(repr);
    if is_signed { -(1 << (width - 1))..=(1 << (width - 1)) - 1 } else { 0..=(1 << width) - 1 }
}

/// A double has over twice a single's precision, so rounding `+ - × ÷ √` twice changes nothing.
fn double(value: Datum) -> f64 {
    match value {
        Datum::F32(single) => single.into(),
        _ => f64::from_bits(value.bits()),
    }
}

fn round_to(repr: Repr, value: f64) -> Datum {
    if repr == Repr::F32 { Datum::F32(value as f32) } else { Datum::F64(value) }
}

fn sign_bit(repr: Repr) -> u64 {
    1 << (width(repr) - 1)
}

pub(crate) fn unary(operator: UnaryOp, value: Datum) -> Datum {
    let (repr, bits) = (value.repr(), value.bits());
    let rounded = |round: fn(f64) -> f64| round_to(repr, round(double(value)));
    let bits = match operator {
        UnaryOp::Neg if repr.is_float() => bits ^ sign_bit(repr),
        UnaryOp::Neg => bits.wrapping_neg(),
        UnaryOp::Not if repr == Repr::Bool => bits ^ 1,
        UnaryOp::Not => !bits,
        UnaryOp::Clz => (bits.leading_zeros() - (64 - width(repr))).into(),
        UnaryOp::Ctz => bits.trailing_zeros().min(width(repr)).into(),
        UnaryOp::Popcnt => bits.count_ones().into(),
        UnaryOp::Extend8 => sign_extend(bits, 8) as u64,
        UnaryOp::Extend16 => sign_extend(bits, 16) as u64,
        UnaryOp::Extend32 => sign_extend(bits, 32) as u64,
        UnaryOp::ByteSwap => bits.swap_bytes() >> (64 - width(repr)),
        UnaryOp::BitReverse => bits.reverse_bits() >> (64 - width(repr)),
        UnaryOp::Abs => bits & !sign_bit(repr),
        UnaryOp::Sqrt => return rounded(f64::sqrt),
        UnaryOp::Ceil => return rounded(f64::ceil),
        UnaryOp::Floor => return rounded(f64::floor),
        UnaryOp::Trunc => return rounded(f64::trunc),
        UnaryOp::Nearest => return rounded(f64::round_ties_even),
    };
    Datum::from_bits(repr, bits)
}

pub(crate) fn binary(operator: BinaryOp, left: Datum, right: Datum) -> Result<Datum, TrapCode> {
    let (repr, width) = (left.repr(), width(left.repr()));
    if repr.is_float() {
        return Ok(float_binary(operator, left, right));
    }
    let (a, b, ua, ub) = (signed(left), signed(right), unsigned(left), unsigned(right));
    if b == 0 && operator.can_trap(repr) {
        return Err(TrapCode::DivisionByZero);
    }
    let count = ub as u32 % width;
    let exact = match operator {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div if !range(repr, true).contains(&(a / b)) => return Err(TrapCode::Overflow),
        BinaryOp::Div => a / b,
        BinaryOp::UDiv => ua / ub,
        BinaryOp::Rem => a % b,
        BinaryOp::URem => ua % ub,
        BinaryOp::MulHigh => (a * b) >> width,
        BinaryOp::UMulHigh => ua.wrapping_mul(ub) >> width,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => ua << count,
        BinaryOp::Shr => a >> count,
        BinaryOp::UShr => ua >> count,
        BinaryOp::Rotl => ua << count | ua >> (width - count),
        BinaryOp::Rotr => ua >> count | ua << (width - count),
        BinaryOp::Min | BinaryOp::Max | BinaryOp::CopySign => unreachable!("only for floats"),
    };
    Ok(wrap(repr, exact))
}

fn float_binary(operator: BinaryOp, left: Datum, right: Datum) -> Datum {
    let (repr, a, b) = (left.repr(), double(left), double(right));
    let result = match operator {
        BinaryOp::CopySign => {
            let sign = sign_bit(repr);
            return Datum::from_bits(repr, left.bits() & !sign | right.bits() & sign);
        }
        BinaryOp::Min | BinaryOp::Max if a.is_nan() || b.is_nan() => a + b,
        BinaryOp::Min => std::cmp::min_by(a, b, f64::total_cmp),
        BinaryOp::Max => std::cmp::max_by(a, b, f64::total_cmp),
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        _ => unreachable!("only for integers"),
    };
    round_to(repr, result)
}

/// A single has its own, since rounding this twice can change it.
pub(crate) fn multiply_add(left: Datum, right: Datum, addend: Datum) -> Datum {
    match (left, right, addend) {
        (Datum::F32(a), Datum::F32(b), Datum::F32(c)) => Datum::F32(a.mul_add(b, c)),
        _ => Datum::F64(double(left).mul_add(double(right), double(addend))),
    }
}

/// What takes the place of `old`. Both numbers have no more than `width` bits.
pub(super) fn update(operator: AtomicOp, width: u32, old: u64, operand: u64) -> u64 {
    let signed = |&bits: &u64| sign_extend(bits, width);
    match operator {
        AtomicOp::Add => old.wrapping_add(operand),
        AtomicOp::Sub => old.wrapping_sub(operand),
        AtomicOp::And => old & operand,
        AtomicOp::Nand => !(old & operand),
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::Exchange => operand,
        AtomicOp::Min => std::cmp::min_by_key(old, operand, signed),
        AtomicOp::Max => std::cmp::max_by_key(old, operand, signed),
        AtomicOp::UMin => old.min(operand),
        AtomicOp::UMax => old.max(operand),
    }
}

/// The wrapped result, and whether it overflowed.
pub(crate) fn overflowing(operator: CheckedOp, left: Datum, right: Datum) -> (Datum, bool) {
    let is_signed = matches!(operator, CheckedOp::Add | CheckedOp::Sub | CheckedOp::Mul);
    let [a, b] = [left, right].map(if is_signed { signed } else { unsigned });
    let exact = match operator {
        CheckedOp::Add | CheckedOp::UAdd => a + b,
        CheckedOp::Sub | CheckedOp::USub => a - b,
        // A product past `i128` wraps to a negative number, which is out of range too.
        CheckedOp::Mul | CheckedOp::UMul => a.wrapping_mul(b),
    };
    (wrap(left.repr(), exact), !range(left.repr(), is_signed).contains(&exact))
}

pub(crate) fn compare(how: Comparison, left: Datum, right: Datum) -> bool {
    use Comparison::{Eq, Ge, Gt, Le, Lt, Ne, UGe, UGt, ULe, ULt};
    let order = match how {
        _ if left.repr().is_float() => double(left).partial_cmp(&double(right)),
        Lt | Le | Gt | Ge => Some(signed(left).cmp(&signed(right))),
        _ => Some(left.bits().cmp(&right.bits())),
    };
    match how {
        Eq => order == Some(Ordering::Equal),
        Ne => order != Some(Ordering::Equal),
        Lt | ULt => order.is_some_and(Ordering::is_lt),
        Le | ULe => order.is_some_and(Ordering::is_le),
        Gt | UGt => order.is_some_and(Ordering::is_gt),
        Ge | UGe => order.is_some_and(Ordering::is_ge),
    }
}

pub(crate) fn convert(how: Conversion, to: Repr, value: Datum) -> Result<Datum, TrapCode> {
    let to_float =
        |n: i128| if to == Repr::F32 { Datum::F32(n as f32) } else { Datum::F64(n as f64) };
    let to_integer = |is_signed: bool| {
        let (whole, range) = (double(value) as i128, range(to, is_signed));
        match how.can_trap() {
            true if double(value).is_nan() => Err(TrapCode::InvalidConversion),
            true if !range.contains(&whole) => Err(TrapCode::Overflow),
            _ => Ok(wrap(to, whole.clamp(*range.start(), *range.end()))),
        }
    };
    Ok(match how {
        Conversion::SignExtend => wrap(to, signed(value)),
        Conversion::ZeroExtend | Conversion::Wrap | Conversion::Bitcast | Conversion::Address => {
            wrap(to, unsigned(value))
        }
        Conversion::ToBits => Datum::I64(value.bits() as i64),
        Conversion::Resize => round_to(to, double(value)),
        Conversion::IntToFloat => to_float(signed(value)),
        Conversion::UIntToFloat => to_float(unsigned(value)),
        Conversion::FloatToInt | Conversion::FloatToIntSaturating => to_integer(true)?,
        Conversion::FloatToUInt | Conversion::FloatToUIntSaturating => to_integer(false)?,
    })
}

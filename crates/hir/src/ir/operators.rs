//! The operators on primitives. Each means what its WebAssembly namesake means.

use crate::entity::keywords;
use crate::types::Repr;

keywords! {
    /// An operator whose result is held like its first operand.
    ///
    /// Both operands are held alike, except that a `ptr` takes an `i64` on the right.
    BinaryOp {
        /// Wrapping or floating sum; also offsets a `ptr`.
        Add "add",
        /// Wrapping or floating difference; also offsets a `ptr`.
        Sub "sub",
        /// Wrapping or floating product.
        Mul "mul",
        /// Signed or floating quotient. Integers trap on a zero divisor and on `MIN / -1`.
        Div "div",
        /// Unsigned quotient. Traps on a zero divisor.
        UDiv "udiv",
        /// Signed remainder. Traps on a zero divisor; `MIN % -1` is 0.
        Rem "rem",
        /// Unsigned remainder. Traps on a zero divisor.
        URem "urem",
        /// The high half of the signed product.
        MulHigh "mulhi",
        /// The high half of the unsigned product.
        UMulHigh "umulhi",
        /// Bitwise and, of integers, booleans or a `ptr`.
        And "and",
        /// Bitwise or, of integers, booleans or a `ptr`.
        Or "or",
        /// Bitwise exclusive or, of integers, booleans or a `ptr`.
        Xor "xor",
        /// Left shift. Like every shift and rotation, it takes the count modulo the width.
        Shl "shl",
        /// Right shift that keeps the sign.
        Shr "shr",
        /// Right shift that brings in zeros.
        UShr "ushr",
        /// Left rotation.
        Rotl "rotl",
        /// Right rotation.
        Rotr "rotr",
        /// The lesser float: NaN if either is, and -0 is less than +0.
        Min "min",
        /// The greater float: NaN if either is, and -0 is less than +0.
        Max "max",
        /// The first float with the sign of the second.
        CopySign "copysign",
    }
}

impl BinaryOp {
    /// Whether the first operand may be held as `repr`.
    #[inline(always)]
    pub const fn accepts(self, repr: Repr) -> bool {
        let integer = repr.is_integer();
        match self {
            Self::Add | Self::Sub => integer || repr.is_float() || matches!(repr, Repr::Ptr),
            Self::Mul | Self::Div => integer || repr.is_float(),
            Self::And | Self::Or | Self::Xor => integer || matches!(repr, Repr::Bool | Repr::Ptr),
            Self::Min | Self::Max | Self::CopySign => repr.is_float(),
            _ => integer,
        }
    }

    /// Whether the operator can trap on operands held as `repr`.
    #[inline]
    pub const fn can_trap(self, repr: Repr) -> bool {
        matches!(self, Self::Div | Self::UDiv | Self::Rem | Self::URem) && !repr.is_float()
    }
}

keywords! {
    /// An operator whose result is held like its one operand.
    UnaryOp {
        /// Wrapping negation, or a float with its sign flipped.
        Neg "neg",
        /// Bitwise or boolean complement.
        Not "not",
        /// The number of leading zeros; the width, for 0.
        Clz "clz",
        /// The number of trailing zeros; the width, for 0.
        Ctz "ctz",
        /// The number of ones.
        Popcnt "popcnt",
        /// The low 8 bits, sign-extended.
        Extend8 "extend8",
        /// The low 16 bits, sign-extended.
        Extend16 "extend16",
        /// The low 32 bits of an `i64`, sign-extended.
        Extend32 "extend32",
        /// A float with its sign cleared.
        Abs "abs",
        /// The square root.
        Sqrt "sqrt",
        /// Rounds a float up.
        Ceil "ceil",
        /// Rounds a float down.
        Floor "floor",
        /// Rounds a float towards zero.
        Trunc "trunc",
        /// Rounds a float to the nearest whole number, ties to even.
        Nearest "nearest",
        /// An integer's bytes in the opposite order.
        ByteSwap "byte_swap",
        /// An integer's bits in the opposite order.
        BitReverse "bit_reverse",
    }
}

impl UnaryOp {
    /// Whether the operand may be held as `repr`.
    #[inline]
    pub const fn accepts(self, repr: Repr) -> bool {
        match self {
            Self::Neg => repr.is_integer() || repr.is_float(),
            Self::Not => repr.is_integer() || matches!(repr, Repr::Bool),
            Self::Clz | Self::Ctz | Self::Popcnt | Self::Extend8 | Self::Extend16 => {
                repr.is_integer()
            }
            Self::ByteSwap | Self::BitReverse => repr.is_integer(),
            Self::Extend32 => matches!(repr, Repr::I64),
            _ => repr.is_float(),
        }
    }
}

keywords! {
    /// A comparison of two values held alike. With a NaN, only `ne` holds.
    Comparison {
        /// Equal; for objects, identical.
        Eq "eq",
        /// Not equal; for objects, not identical.
        Ne "ne",
        /// Signed or floating `<`.
        Lt "lt",
        /// Signed or floating `<=`.
        Le "le",
        /// Signed or floating `>`.
        Gt "gt",
        /// Signed or floating `>=`.
        Ge "ge",
        /// Unsigned `<`, of integers or pointers.
        ULt "ult",
        /// Unsigned `<=`, of integers or pointers.
        ULe "ule",
        /// Unsigned `>`, of integers or pointers.
        UGt "ugt",
        /// Unsigned `>=`, of integers or pointers.
        UGe "uge",
    }
}

impl Comparison {
    /// Whether the operands may be held as `repr`.
    #[inline]
    pub const fn accepts(self, repr: Repr) -> bool {
        match self {
            Self::Eq | Self::Ne => !matches!(repr, Repr::Field),
            Self::Lt | Self::Le | Self::Gt | Self::Ge => repr.is_integer() || repr.is_float(),
            _ => repr.is_integer() || matches!(repr, Repr::Ptr),
        }
    }
}

keywords! {
    /// Integer arithmetic whose overflow is noticed.
    CheckedOp {
        /// Signed sum.
        Add "add",
        /// Signed difference.
        Sub "sub",
        /// Signed product.
        Mul "mul",
        /// Unsigned sum.
        UAdd "uadd",
        /// Unsigned difference.
        USub "usub",
        /// Unsigned product.
        UMul "umul",
    }
}

keywords! {
    /// What an [`AtomicUpdate`](crate::Op::AtomicUpdate) makes of the integer in memory and its
    /// operand, both at the width of the access.
    AtomicOp {
        /// Their wrapping sum.
        Add "add",
        /// The integer in memory less the operand.
        Sub "sub",
        /// Their bitwise and.
        And "and",
        /// The complement of that.
        Nand "nand",
        /// Their bitwise or.
        Or "or",
        /// Their bitwise exclusive or.
        Xor "xor",
        /// The operand.
        Exchange "exchange",
        /// The lesser, with sign.
        Min "min",
        /// The greater, with sign.
        Max "max",
        /// The lesser, without sign.
        UMin "umin",
        /// The greater, without sign.
        UMax "umax",
    }
}

keywords! {
    /// A change of representation.
    Conversion {
        /// `i32` to `i64`, keeping the sign.
        SignExtend "sext",
        /// `i32` to `i64`, or `bool` to either, with zeros.
        ZeroExtend "zext",
        /// `i64` to `i32`: the low half.
        Wrap "wrap",
        /// The same bits: between `i32` and `f32`, `i64` and `f64`, or `i64` and `ptr`.
        Bitcast "bitcast",
        /// `f32` to `f64`, or back.
        Resize "resize",
        /// A signed integer to the nearest float.
        IntToFloat "to_float",
        /// An unsigned integer to the nearest float.
        UIntToFloat "uto_float",
        /// A float to a signed integer, towards zero. Traps on NaN and out of range.
        FloatToInt "to_int",
        /// A float to an unsigned integer, towards zero. Traps on NaN and out of range.
        FloatToUInt "to_uint",
        /// A float to the closest signed integer, towards zero; NaN gives 0.
        FloatToIntSaturating "to_int_sat",
        /// A float to the closest unsigned integer, towards zero; NaN gives 0.
        FloatToUIntSaturating "to_uint_sat",
        /// An object or field address to a `ptr`, which is good until the next safepoint.
        Address "address",
        /// A reference to the `i64` of its bits, tags and all. Those of a mortal object are good
        /// until the next safepoint.
        ToBits "to_bits",
    }
}

impl Conversion {
    /// Whether the conversion goes from `from` to `to`.
    #[inline(always)]
    pub const fn accepts(self, from: Repr, to: Repr) -> bool {
        use Repr::{Bool, F32, F64, Field, I32, I64, Object, Ptr};
        match self {
            Self::SignExtend => matches!((from, to), (I32, I64)),
            Self::ZeroExtend => matches!((from, to), (I32, I64) | (Bool, I32 | I64)),
            Self::Wrap => matches!((from, to), (I64, I32)),
            Self::Bitcast => {
                matches!((from, to), (I32, F32) | (F32, I32) | (I64, F64 | Ptr) | (F64 | Ptr, I64))
            }
            Self::Resize => matches!((from, to), (F32, F64) | (F64, F32)),
            Self::IntToFloat | Self::UIntToFloat => from.is_integer() && to.is_float(),
            Self::Address => matches!((from, to), (Object | Field, Ptr)),
            Self::ToBits => matches!((from, to), (Object, I64)),
            _ => from.is_float() && to.is_integer(),
        }
    }

    /// Whether it gives a word that a collection may outdate.
    #[inline]
    pub const fn is_raw(self) -> bool {
        matches!(self, Self::Address | Self::ToBits)
    }

    /// Whether the conversion can trap.
    #[inline]
    pub const fn can_trap(self) -> bool {
        matches!(self, Self::FloatToInt | Self::FloatToUInt)
    }
}

keywords! {
    /// The part of an integer that a narrow load or store moves. A store ignores the sign.
    ///
    /// With a reference, `u32` means that it is compressed, as the object model says.
    Width {
        /// One byte, zero-extended.
        U8 "u8",
        /// One byte, sign-extended.
        I8 "i8",
        /// Two bytes, zero-extended.
        U16 "u16",
        /// Two bytes, sign-extended.
        I16 "i16",
        /// Four bytes, zero-extended.
        U32 "u32",
        /// Four bytes, sign-extended.
        I32 "i32",
    }
}

impl Width {
    /// The size in memory.
    #[inline]
    pub const fn bytes(self) -> u8 {
        1 << (self as u8 / 2)
    }

    /// Whether a load extends the sign.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32)
    }
}

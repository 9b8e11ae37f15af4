//! The builder's instructions on primitives.

use super::{Builder, Operand};
use crate::entity::Value;
use crate::ir::{BinaryOp, CheckedOp, Comparison, Conversion, Op, UnaryOp};
use crate::types::{Repr, Type};

/// One method for each operator, which calls the general method `$general`.
macro_rules! shorthands {
    ($general:ident $operators:ident $operands:tt: $($method:ident $operator:ident),*) => {
        $(shorthands!(@one $general $operators $operands $method $operator);)*
    };
    (@one $general:ident $operators:ident ($($operand:ident),*) $method:ident $operator:ident) => {
        #[doc = concat!("See [`", stringify!($operators), "::", stringify!($operator), "`].")]
        #[inline]
        pub fn $method(&mut self, $($operand: impl Operand),*) -> Value {
            self.$general($operators::$operator, $($operand),*)
        }
    };
}

impl Builder<'_> {
    /// Applies a unary operator.
    #[inline]
    pub fn unary(&mut self, operator: UnaryOp, operand: impl Operand) -> Value {
        let operand = self.value(operand);
        self.emit_typed(Op::Unary(operator), &[operand], self.func.ty(operand).primitives())
    }

    /// Applies a binary operator.
    #[inline]
    pub fn binary<L: Operand>(
        &mut self,
        operator: BinaryOp,
        left: L,
        right: impl Operand,
    ) -> Value {
        let operands = if L::ADAPTS {
            self.alike(left, right)
        } else {
            let left = self.value(left);
            [left, right.into_value(self, |func| func.ty(left).repr().map(Repr::right_operand))]
        };
        self.emit_typed(Op::Binary(operator), &operands, self.func.ty(operands[0]).primitives())
    }

    /// Compares two values.
    #[inline]
    pub fn compare(&mut self, how: Comparison, left: impl Operand, right: impl Operand) -> Value {
        let operands = self.alike(left, right);
        self.emit_typed(Op::Compare(how), &operands, Type::BOOL)
    }

    /// Converts a value to the representation `to`.
    #[inline]
    pub fn convert(&mut self, how: Conversion, to: Repr, operand: impl Operand) -> Value {
        let operand = self.value(operand);
        self.emit_typed(Op::Convert(how, to), &[operand], to.ty())
    }

    /// The wrapped result, and whether it overflowed. [`checked`](Self::checked) guards instead.
    pub fn overflowing(
        &mut self,
        operator: CheckedOp,
        left: impl Operand,
        right: impl Operand,
    ) -> (Value, Value) {
        let operands = self.alike(left, right);
        let inst = self.emit(Op::Overflowing(operator), &operands, 2);
        (self.add_inferred_result(inst), self.add_result(inst, Type::BOOL))
    }

    /// One of two values, with no branch.
    pub fn select(
        &mut self,
        condition: impl Operand,
        if_true: impl Operand,
        if_false: impl Operand,
    ) -> Value {
        let condition = self.value(condition);
        let [if_true, if_false] = self.alike(if_true, if_false);
        self.emit_inferred(Op::Select, &[condition, if_true, if_false])
    }

    /// `left * right + addend`, rounded once.
    pub fn fma(&mut self, left: impl Operand, right: impl Operand, addend: impl Operand) -> Value {
        let [left, right] = self.alike(left, right);
        let addend = addend.into_value(self, |func| func.ty(left).repr());
        self.emit_inferred(Op::MultiplyAdd, &[left, right, addend])
    }

    shorthands!(binary BinaryOp (left, right):
        add Add, sub Sub, mul Mul, div Div, udiv UDiv, rem Rem, urem URem, and And, or Or, xor Xor,
        shl Shl, shr Shr, ushr UShr, rotl Rotl, rotr Rotr, min Min, max Max, copysign CopySign);

    shorthands!(compare Comparison (left, right):
        eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge, ult ULt, ule ULe, ugt UGt, uge UGe);

    shorthands!(unary UnaryOp (operand):
        neg Neg, not Not, clz Clz, ctz Ctz, popcnt Popcnt, abs Abs, sqrt Sqrt, ceil Ceil,
        floor Floor, trunc Trunc, nearest Nearest, byte_swap ByteSwap, bit_reverse BitReverse);
}

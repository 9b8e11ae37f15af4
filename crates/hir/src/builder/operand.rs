//! What the builder takes wherever it needs a value.

use super::Builder;
use crate::entity::{Value, Variable};
use crate::ir::Function;
use crate::types::Repr;

/// A [`Value`], a [`Variable`], which is read on the spot, or a Rust `i64`, `f64` or `bool`.
///
/// A number is held as its place requires: like the other operand, the variable, the parameter or
/// the result. Where nothing decides, it is an `i64` or an `f64`.
pub trait Operand: sealed::Sealed {}

impl<T: sealed::Sealed> Operand for T {}

mod sealed {
    use super::{Builder, Function, Repr, Value};

    /// Says how the operand's place wants a number held. Other operands never ask.
    pub trait Place: FnOnce(&Function) -> Option<Repr> {}

    impl<F: FnOnce(&Function) -> Option<Repr>> Place for F {}

    pub trait Sealed: Copy {
        /// Whether the operand takes its representation from its place.
        const ADAPTS: bool = false;

        fn into_value(self, builder: &mut Builder<'_>, wanted: impl Place) -> Value;
    }
}

use sealed::Place;
pub(super) use sealed::Sealed;

impl Sealed for Value {
    #[inline]
    fn into_value(self, _: &mut Builder<'_>, _: impl Place) -> Value {
        self
    }
}

impl Sealed for Variable {
    #[inline]
    fn into_value(self, b: &mut Builder<'_>, _: impl Place) -> Value {
        b.get(self)
    }
}

impl Sealed for bool {
    #[inline]
    fn into_value(self, b: &mut Builder<'_>, _: impl Place) -> Value {
        b.literal(Repr::Bool, self.into())
    }
}

impl Sealed for i64 {
    const ADAPTS: bool = true;

    #[inline]
    fn into_value(self, b: &mut Builder<'_>, wanted: impl Place) -> Value {
        // A number that does not fit stays an `i64`, for the checker to report.
        let fits = i32::try_from(self).is_ok() || u32::try_from(self).is_ok();
        match wanted(&b.func) {
            Some(Repr::I32) if fits => b.i32(self as i32),
            Some(Repr::Ptr) => b.ptr(self as u64),
            Some(Repr::F32) => b.f32(self as f32),
            Some(Repr::F64) => b.f64(self as f64),
            _ => b.i64(self),
        }
    }
}

impl Sealed for f64 {
    const ADAPTS: bool = true;

    #[inline]
    fn into_value(self, b: &mut Builder<'_>, wanted: impl Place) -> Value {
        if wanted(&b.func) == Some(Repr::F32) { b.f32(self as f32) } else { b.f64(self) }
    }
}

impl<T: Sealed> Sealed for &T {
    const ADAPTS: bool = T::ADAPTS;

    #[inline]
    fn into_value(self, b: &mut Builder<'_>, wanted: impl Place) -> Value {
        (*self).into_value(b, wanted)
    }
}

impl Builder<'_> {
    /// Two operands that are held alike, whichever of them is a number.
    #[inline]
    pub(super) fn alike<L: Operand>(&mut self, left: L, right: impl Operand) -> [Value; 2] {
        if L::ADAPTS {
            let right = self.value(right);
            return [left.into_value(self, |func| func.ty(right).repr()), right];
        }
        let left = self.value(left);
        [left, right.into_value(self, |func| func.ty(left).repr())]
    }
}

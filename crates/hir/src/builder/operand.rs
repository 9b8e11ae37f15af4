//! What the builder takes wherever it needs a value.

use super::Builder;
use crate::entity::{Value, Variable};
use crate::ir::Function;
use crate::types::{Repr, Type};

/// A [`Value`], a [`Variable`], which is read on the spot, or a Rust `i64`, `f64` or `bool`.
///
/// A number is held as its place requires: like the other operand, the variable, the parameter or
/// the result. Where nothing decides, it is an `i64` or an `f64`.
pub trait Operand: sealed::Sealed {}

impl<T: sealed::Sealed> Operand for T {}

/// Several [`Operand`]s: an array, a slice or a vector of one sort, or a tuple of up to twelve of any.
pub trait Operands: sealed::SealedList {}

impl<T: sealed::SealedList> Operands for T {}

mod sealed {
    use super::{Builder, Function, Repr, Type, Value};

    pub trait SealedList {
        /// Adds the operands to `values`. Numbers are held as `types` says.
        fn push_to(&self, builder: &mut Builder<'_>, types: &[Type], values: &mut Vec<Value>);
    }

    /// Says how the operand's place wants a number held. Other operands never ask.
    pub trait Place: FnOnce(&Function) -> Option<Repr> {}

    impl<F: FnOnce(&Function) -> Option<Repr>> Place for F {}

    pub trait Sealed: Copy {
        /// Whether the operand takes its representation from its place.
        const ADAPTS: bool = false;

        fn into_value(self, builder: &mut Builder<'_>, wanted: impl Place) -> Value;
    }
}

pub(super) use sealed::Sealed;
use sealed::{Place, SealedList};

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

impl<T: Sealed> SealedList for [T] {
    fn push_to(&self, b: &mut Builder<'_>, types: &[Type], values: &mut Vec<Value>) {
        let operands = self.iter().enumerate();
        values.extend(operands.map(|(at, it)| it.into_value(b, |_| types.get(at)?.repr())));
    }
}

impl<T: Sealed, const N: usize> SealedList for [T; N] {
    fn push_to(&self, b: &mut Builder<'_>, types: &[Type], values: &mut Vec<Value>) {
        self.as_slice().push_to(b, types, values);
    }
}

impl<T: Sealed> SealedList for Vec<T> {
    fn push_to(&self, b: &mut Builder<'_>, types: &[Type], values: &mut Vec<Value>) {
        self.as_slice().push_to(b, types, values);
    }
}

impl<T: SealedList + ?Sized> SealedList for &T {
    fn push_to(&self, b: &mut Builder<'_>, types: &[Type], values: &mut Vec<Value>) {
        (**self).push_to(b, types, values);
    }
}

/// The tuple of the members in brackets, and each longer one.
macro_rules! tuples {
    ([$($done:tt)*] $next:ident $next_at:tt $($rest:tt)*) => {
        tuples!([$($done)*]);
        tuples!([$($done)* $next $next_at] $($rest)*);
    };
    ([$($member:ident $at:tt)*]) => {
        impl<$($member: Sealed),*> SealedList for ($($member,)*) {
            fn push_to(&self, b: &mut Builder<'_>, types: &[Type], values: &mut Vec<Value>) {
                $(values.push(self.$at.into_value(b, |_| types.get($at)?.repr()));)*
            }
        }
    };
}

tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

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

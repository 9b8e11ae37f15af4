//! The types of Cranelift's that Phinch takes.

use super::{Refusal, Result};
use cranelift_codegen::ir::{Type, types};
use phinch_hir::Repr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
}

impl Kind {
    #[inline]
    pub(super) fn of(ty: Type) -> Result<Self> {
        Ok(match ty {
            types::I8 => Self::I8,
            types::I16 => Self::I16,
            types::I32 => Self::I32,
            types::I64 => Self::I64,
            types::I128 => Self::I128,
            types::F32 => Self::F32,
            types::F64 => Self::F64,
            _ => return Err(Refusal::Type(ty)),
        })
    }

    #[inline]
    pub(super) fn bits(self) -> i64 {
        match self {
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
            Self::I128 => 128,
        }
    }

    /// How HIR holds it, or each half of it.
    #[inline]
    pub(super) fn repr(self) -> Repr {
        match self {
            Self::I8 | Self::I16 | Self::I32 => Repr::I32,
            Self::I64 | Self::I128 => Repr::I64,
            Self::F32 => Repr::F32,
            Self::F64 => Repr::F64,
        }
    }

    /// Whether it is narrower than what holds it.
    #[inline]
    pub(super) fn is_narrow(self) -> bool {
        matches!(self, Self::I8 | Self::I16)
    }

    #[inline]
    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The integer of the same width.
    pub(super) fn integer(self) -> Self {
        match self {
            Self::F32 => Self::I32,
            Self::F64 => Self::I64,
            _ => self,
        }
    }

    /// All its bits, or all those of a half.
    #[inline]
    pub(super) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits().min(64))
    }
}

//! Values at run time.

use std::fmt;

use crate::types::Repr;

/// A value at run time. Equality compares bits, so a NaN equals itself.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Datum {
    /// A `bool`.
    Bool(bool),
    /// An `i32`.
    I32(i32),
    /// An `i64`.
    I64(i64),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// A raw pointer.
    Ptr(u64),
    /// The host's word for an object, or 0 for null.
    Object(u64),
    /// An address inside an object.
    Field {
        /// The object.
        base: u64,
        /// The bytes from the object's address.
        offset: i64,
    },
}

impl Datum {
    /// The null reference.
    pub const NULL: Self = Self::Object(0);

    /// The value held as `repr` in the low bits of `bits`. A field address gets offset 0.
    pub fn from_bits(repr: Repr, bits: u64) -> Self {
        match repr {
            Repr::Bool => Self::Bool(bits as u8 != 0),
            Repr::I32 => Self::I32(bits as i32),
            Repr::I64 => Self::I64(bits as i64),
            Repr::F32 => Self::F32(f32::from_bits(bits as u32)),
            Repr::F64 => Self::F64(f64::from_bits(bits)),
            Repr::Ptr => Self::Ptr(bits),
            Repr::Object => Self::Object(bits),
            Repr::Field => Self::Field { base: bits, offset: 0 },
        }
    }

    /// Reads a literal of the text form, such as `-7`, `0xff`, `1.5e3`, `true` or `null`.
    pub fn parse(repr: Repr, text: &str) -> Option<Self> {
        crate::text::parse_bits(repr, text).map(|bits| Self::from_bits(repr, bits))
    }

    /// The value as a machine word, extended with zeros.
    pub fn bits(self) -> u64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::I32(value) => (value as u32).into(),
            Self::I64(value) => value as u64,
            Self::F32(value) => value.to_bits().into(),
            Self::F64(value) => value.to_bits(),
            Self::Ptr(word) | Self::Object(word) => word,
            Self::Field { base, offset } => base.wrapping_add_signed(offset),
        }
    }

    /// How the value is held.
    pub fn repr(self) -> Repr {
        match self {
            Self::Bool(_) => Repr::Bool,
            Self::I32(_) => Repr::I32,
            Self::I64(_) => Repr::I64,
            Self::F32(_) => Repr::F32,
            Self::F64(_) => Repr::F64,
            Self::Ptr(_) => Repr::Ptr,
            Self::Object(_) => Repr::Object,
            Self::Field { .. } => Repr::Field,
        }
    }

    /// The object that the value keeps alive, for a collector to update.
    pub fn root_mut(&mut self) -> Option<&mut u64> {
        match self {
            Self::Object(base) | Self::Field { base, .. } if *base != 0 => Some(base),
            _ => None,
        }
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        self.repr() == other.repr() && self.bits() == other.bits()
    }
}

impl Eq for Datum {}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::I32(value) => write!(f, "{value}"),
            Self::I64(value) => write!(f, "{value}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
            Self::Ptr(address) => write!(f, "{address:#x}"),
            Self::Object(0) => write!(f, "null"),
            Self::Object(_) => write!(f, "<object>"),
            Self::Field { offset, .. } => write!(f, "<object + {offset}>"),
        }
    }
}

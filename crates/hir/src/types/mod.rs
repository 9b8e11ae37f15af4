//! Types: sets of run-time values, two words each.
//!
//! A type is a set of leaves, the lifetimes that its objects may have, and at most one
//! refinement, which narrows every member but null. Each part is a lattice, so types are one too.

mod hierarchy;
mod lattice;
mod table;

pub use table::{DeclareError, KindOptions, Types};

use crate::entity::{Class, Kind, ObjectId, keywords};

keywords! {
    /// How a value is held by the machine.
    Repr {
        /// 0 or 1; one byte in memory.
        Bool "bool",
        /// A 32-bit integer, signed or not as the instruction says.
        I32 "i32",
        /// A 64-bit integer, signed or not as the instruction says.
        I64 "i64",
        /// An IEEE 754 single.
        F32 "f32",
        /// An IEEE 754 double.
        F64 "f64",
        /// A 64-bit address that the collector knows nothing of.
        Ptr "ptr",
        /// An address inside an object. It means the pair (object, byte offset), so it keeps the
        /// object alive and follows it when it moves.
        Field "field",
        /// A reference to an object, or null, which is the word 0.
        Object "object",
    }
}

impl Repr {
    /// Whether this is `i32` or `i64`.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// Whether this is `f32` or `f64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// How a binary operator's right operand is held, when its left is held this way.
    #[inline]
    pub(crate) const fn right_operand(self) -> Self {
        if matches!(self, Self::Ptr) { Self::I64 } else { self }
    }

    /// The size in memory.
    #[inline]
    pub const fn bytes(self) -> u8 {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::F32 => 4,
            _ => 8,
        }
    }

    /// The type of every value held this way.
    #[inline]
    pub const fn ty(self) -> Type {
        match self {
            Self::Object => Type::OBJECT.or_null(),
            _ => Type::from_bits(1 << self as u32),
        }
    }
}

/// What a type knows beyond its leaves. It says nothing of null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refinement {
    /// An instance of this class or of a subclass.
    Class(Class),
    /// An instance of this very class.
    ExactClass(Class),
    /// This one object.
    Object(ObjectId),
    /// This integer, boolean or address. An `i32` is sign-extended.
    Int(i64),
    /// The float with these bits. An `f32` has the low 32.
    Float(u64),
}

const PRIMITIVES: u64 = (1 << 7) - 1;
const NULL: u64 = 1 << 7;
const FIRST_KIND: u32 = 8;
const KINDS: u64 = ((1 << Types::MAX_KINDS) - 1) << FIRST_KIND;
const MORTAL: u64 = 1 << 58;
const IMMORTAL: u64 = 1 << 59;
const LIFETIMES: u64 = MORTAL | IMMORTAL;
const TAG_SHIFT: u32 = 60;
const TAG: u64 = 7 << TAG_SHIFT;
const INT_TAG: u64 = 4 << TAG_SHIFT;
const FLOAT_TAG: u64 = 5 << TAG_SHIFT;
/// Kept for an extension: when it is set, the payload will describe what the other bits have no
/// room for, such as a vector's lanes. No new leaf, lifetime or tag may take it.
const EXTENSION: u64 = 1 << 63;
const _: () = assert!(PRIMITIVES ^ NULL ^ KINDS ^ LIFETIMES ^ TAG == !EXTENSION);

/// A set of run-time values.
///
/// Subtyping, join, meet and difference need the class hierarchy, so [`Types`] has them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type {
    bits: u64,
    payload: u64,
}

impl Type {
    /// No value at all: what never returns has this type.
    pub const BOTTOM: Self = Self::from_bits(0);
    /// Every value.
    pub const TOP: Self = Self::from_bits(PRIMITIVES | NULL | KINDS | LIFETIMES);
    /// Any `bool`.
    pub const BOOL: Self = Repr::Bool.ty();
    /// Any `i32`.
    pub const I32: Self = Repr::I32.ty();
    /// Any `i64`.
    pub const I64: Self = Repr::I64.ty();
    /// Any `f32`.
    pub const F32: Self = Repr::F32.ty();
    /// Any `f64`.
    pub const F64: Self = Repr::F64.ty();
    /// Any raw pointer.
    pub const PTR: Self = Repr::Ptr.ty();
    /// Any address inside an object.
    pub const FIELD: Self = Repr::Field.ty();
    /// Null alone.
    pub const NULL: Self = Self::from_bits(NULL);
    /// Any object, but not null.
    pub const OBJECT: Self = Self::from_bits(KINDS | LIFETIMES);

    const fn from_bits(bits: u64) -> Self {
        Self { bits, payload: 0 }
    }

    /// The type of the one value with these bits, cut to the width of `repr`.
    /// The only constant object is null, and no field address is constant.
    #[inline]
    pub const fn constant(repr: Repr, bits: u64) -> Self {
        let (tag, payload) = match repr {
            Repr::Bool => (INT_TAG, bits & 1),
            Repr::I32 => (INT_TAG, bits as i32 as u64),
            Repr::I64 | Repr::Ptr => (INT_TAG, bits),
            Repr::F32 => (FLOAT_TAG, bits as u32 as u64),
            Repr::F64 => (FLOAT_TAG, bits),
            Repr::Object => return Self::NULL,
            Repr::Field => return Self::BOTTOM,
        };
        Self { bits: 1 << repr as u32 | tag, payload }
    }

    /// The bits of this type's only value, if it is a primitive constant or null.
    /// An `i32` is sign-extended.
    #[inline]
    pub const fn as_constant(self) -> Option<u64> {
        // A number always refines some leaf. Nothing could predict a branch here.
        let leaves = self.bits as u8;
        let single = leaves & leaves.wrapping_sub(1) == 0;
        if (self.bits == NULL) | ((self.bits & TAG >= INT_TAG) & single) {
            Some(self.payload)
        } else {
            None
        }
    }

    /// How every member is held, unless there are none or they differ in that.
    #[inline]
    pub const fn repr(self) -> Option<Repr> {
        const BY_SET: [Option<Repr>; 256] = {
            let (mut table, mut index) = ([None; 256], 0);
            while index < Repr::ALL.len() {
                table[1 << index] = Some(Repr::ALL[index]);
                index += 1;
            }
            table
        };
        BY_SET[self.repr_set() as usize]
    }

    /// One bit for each [`Repr`] that some member has.
    #[inline]
    pub(crate) const fn repr_set(self) -> u8 {
        self.bits as u8 | ((self.bits & KINDS != 0) as u8) << 7
    }

    /// Whether some member is held as `repr`.
    #[inline]
    pub(crate) const fn has(self, repr: Repr) -> bool {
        self.repr_set() >> repr as u32 & 1 != 0
    }

    /// The primitive leaves alone, unrefined.
    #[inline]
    pub(crate) const fn primitives(self) -> Self {
        Self::from_bits(self.bits & PRIMITIVES)
    }

    /// Whether the type has no member.
    #[inline]
    pub const fn is_bottom(self) -> bool {
        self.bits == 0
    }

    /// Whether null is a member.
    #[inline]
    pub const fn may_be_null(self) -> bool {
        self.bits & NULL != 0
    }

    /// Whether some member is an object that the collector may move or free.
    #[inline]
    pub const fn may_be_mortal(self) -> bool {
        self.bits & MORTAL != 0
    }

    /// Whether some member is an object that is never moved or freed.
    #[inline]
    pub const fn may_be_immortal(self) -> bool {
        self.bits & IMMORTAL != 0
    }

    /// Whether the collector must see a value of this type: a mortal object or a field address.
    #[inline]
    pub const fn is_traced(self) -> bool {
        self.bits & (MORTAL | Self::FIELD.bits) != 0
    }

    /// The leaf kinds of the type's objects: bit `n` stands for the [`Kind`] with index `n`.
    /// [`Type::OBJECT`] also has the bits of kinds that are not declared yet.
    #[inline]
    pub const fn kind_mask(self) -> u64 {
        (self.bits & KINDS) >> FIRST_KIND
    }

    /// Whether some member is an object of `kind`.
    pub const fn has_kind(self, kind: Kind) -> bool {
        kind.index() < Types::MAX_KINDS && self.kind_mask() >> kind.0 & 1 != 0
    }

    /// This type and null.
    #[inline]
    pub const fn or_null(self) -> Self {
        Self { bits: self.bits | NULL, ..self }
    }

    /// This type without null.
    #[inline]
    pub const fn without_null(self) -> Self {
        Self { bits: self.bits & !NULL, ..self }
    }

    /// This type without its immortal objects.
    pub const fn mortal(self) -> Self {
        self.with_bits(self.bits & !IMMORTAL)
    }

    /// This type without its mortal objects.
    pub const fn immortal(self) -> Self {
        self.with_bits(self.bits & !MORTAL)
    }

    /// The refinement, if there is one.
    pub const fn refinement(self) -> Option<Refinement> {
        let index = self.payload as u32;
        Some(match (self.bits & TAG) >> TAG_SHIFT {
            1 => Refinement::Class(Class(index)),
            2 => Refinement::ExactClass(Class(index)),
            3 => Refinement::Object(ObjectId(index)),
            4 => Refinement::Int(self.payload as i64),
            5 => Refinement::Float(self.payload),
            _ => return None,
        })
    }

    /// These leaves and lifetimes under another refinement. Leaves that it cannot describe go.
    pub(crate) const fn refined(self, refinement: Option<Refinement>) -> Self {
        const INTEGERS: u64 = Type::BOOL.bits | Type::I32.bits | Type::I64.bits | Type::PTR.bits;
        let (tag, payload, leaves) = match refinement {
            None => (0, 0, PRIMITIVES | KINDS),
            Some(Refinement::Class(class)) => (1, class.0 as u64, KINDS),
            Some(Refinement::ExactClass(class)) => (2, class.0 as u64, KINDS),
            Some(Refinement::Object(object)) => (3, object.0 as u64, KINDS),
            Some(Refinement::Int(value)) => (4, value as u64, INTEGERS),
            Some(Refinement::Float(bits)) => (5, bits, Self::F32.bits | Self::F64.bits),
        };
        let bits = self.bits & (leaves | NULL | LIFETIMES) | tag << TAG_SHIFT;
        Self { bits, payload }.with_bits(bits)
    }

    /// These leaves with exactly the given lifetimes.
    pub(crate) const fn with_lifetimes(self, mortal: bool, immortal: bool) -> Self {
        let lifetimes = (mortal as u64 * MORTAL) | (immortal as u64 * IMMORTAL);
        self.with_bits(self.bits & !LIFETIMES | lifetimes)
    }

    /// The objects of the kinds in `mask`, of either lifetime.
    pub(crate) const fn from_kind_mask(mask: u64) -> Self {
        Self::OBJECT.with_bits(mask << FIRST_KIND & KINDS | LIFETIMES)
    }

    /// Replaces `bits`, then drops the parts that describe no member, so that `==` is equality.
    const fn with_bits(self, mut bits: u64) -> Self {
        if bits & KINDS == 0 || bits & LIFETIMES == 0 {
            bits &= !(KINDS | LIFETIMES);
        }
        if bits & (PRIMITIVES | KINDS) == 0 {
            return Self::from_bits(bits & NULL);
        }
        Self { bits, ..self }
    }
}

impl From<Repr> for Type {
    fn from(repr: Repr) -> Self {
        repr.ty()
    }
}

impl std::fmt::Debug for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", Types::default().display(*self))
    }
}

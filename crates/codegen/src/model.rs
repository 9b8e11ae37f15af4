//! How the embedder's objects are laid out.

use crate::barrier::WriteBarrier;
use phinch_hir::{Access, Class, Kind, ObjectId};
use std::fmt;

/// What compiled code must know to test, box and allocate objects without calling the runtime.
///
/// A reference is null (0), a [tagged](Tag) primitive, or the address of an object. Every method
/// has a default that says "there is none", and a function that needs a missing answer is refused.
/// `()` is the model with no answers.
#[allow(unused_variables)]
pub trait ObjectModel: Send + Sync {
    /// The offset from an object's address of the byte that holds its [`Kind::index`].
    fn kind_offset(&self) -> Option<i32> {
        None
    }

    /// Where an object holds one more than its [`Class::index`], or 0 if it has no class.
    /// The number has 32 bits unless the access is narrow.
    fn class_field(&self) -> Option<Access> {
        None
    }

    /// The offset of a byte, and a mask of bits in it that are 0 just in mortal objects.
    /// Only a test for a lifetime, such as `is %x, Pair<mortal>`, needs it.
    fn immortal_flag(&self) -> Option<(i32, u8)> {
        None
    }

    /// How a kind that is immortal and boxes a primitive keeps it in the reference itself.
    /// If any kind has a tag, objects are aligned to 8 bytes.
    fn tag(&self, kind: Kind) -> Option<Tag> {
        None
    }

    /// The offset of the primitive in a box that is not tagged. A mortal box is allocated as an
    /// object with no references and just enough bytes.
    fn box_offset(&self) -> u16 {
        0
    }

    /// The address of a known object.
    fn object(&self, object: ObjectId) -> Option<u64> {
        None
    }

    /// The header of a new object, if compiled code may make it in the
    /// allocation buffer. It takes a word for the header,
    /// then its references, then its bytes rounded up to words; its address is just past the
    /// header. Any other object comes from `Runtime::allocate`.
    fn header(&self, kind: Kind, class: Option<Class>, references: u64, bytes: u64) -> Option<u64> {
        None
    }

    /// What runs beside each store of a reference into an object, in order.
    fn write_barriers(&self) -> &[WriteBarrier] {
        &[]
    }
}

impl ObjectModel for () {}

/// A primitive kept in a reference, as `bits << shift | tag`. The bits of a narrow one are extended
/// with zeros, even if it is negative. An `i64` loses those that do not fit, and gets its sign back
/// when it is unboxed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub(crate) tag: u8,
    pub(crate) shift: u8,
}

impl Tag {
    /// The low bits in which an object's address is 0 and a tagged reference is not.
    pub const MASK: u8 = 7;
    /// The usual small integer: `n << 1 | 1`.
    pub const LOW_BIT: Self = Self { tag: 1, shift: 1 };

    /// A tag from 1 to 7 that fits below a shift of at most 32. No word may match two kinds' tags.
    ///
    /// Any other gives `None`, which [`ObjectModel::tag`] would pass on as "not tagged". So prefer
    /// [`checked`](Self::checked).
    pub const fn new(tag: u8, shift: u8) -> Option<Self> {
        match Self::checked(tag, shift) {
            Ok(this) => Some(this),
            Err(_) => None,
        }
    }

    /// A tag from 1 to 7 that fits below a shift of at most 32. No word may match two kinds' tags.
    pub const fn checked(tag: u8, shift: u8) -> Result<Self, InvalidTag> {
        let this = Self { tag, shift };
        if shift <= 32 && tag != 0 && tag & !this.mask() == 0 {
            Ok(this)
        } else {
            Err(InvalidTag(this))
        }
    }

    pub(crate) const fn mask(self) -> u8 {
        if self.shift < 3 { (1 << self.shift) - 1 } else { Self::MASK }
    }

    /// Whether a reference has this tag.
    pub const fn matches(self, reference: u64) -> bool {
        reference as u8 & self.mask() == self.tag
    }

    /// The reference that holds a primitive's [bits](phinch_hir::Datum::bits).
    pub const fn pack(self, bits: u64) -> u64 {
        bits << self.shift | self.tag as u64
    }

    /// The bits of the primitive in a reference.
    pub const fn unpack(self, reference: u64) -> u64 {
        (reference as i64 >> self.shift) as u64
    }
}

/// A tag and a shift that no reference can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidTag(Tag);

impl fmt::Display for InvalidTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tag { tag, shift } = self.0;
        write!(f, "the tag {tag} with the shift {shift} is invalid: ")?;
        f.write_str(match tag {
            _ if shift > 32 => "the shift is at most 32",
            1..=Tag::MASK => "the tag must fit in the bits that the shift leaves",
            _ => "a tag is from 1 to 7, since addresses and null end in three zero bits",
        })
    }
}

impl std::error::Error for InvalidTag {}

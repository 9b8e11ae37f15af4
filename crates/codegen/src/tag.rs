//! The ways in which a reference can hold a primitive.

use std::fmt;
use std::ops::RangeInclusive;

/// The greatest bits of an `f64` that a [`Tag::double`] keeps: those of the NaN that x86-64 makes.
pub(crate) const LAST_DOUBLE: u64 = 0xfff8 << 48;
/// No address is this high.
const FIRST_HIGH: u64 = 1 << 48;

/// A primitive kept in a reference. The bits of a narrow one are extended with zeros, even if it is
/// negative. An `i64` loses those that do not fit, and gets its sign back when it is unboxed.
///
/// | Made by | The reference is |
/// |---|---|
/// | [`checked`](Self::checked) | `bits << shift \| tag` |
/// | [`zero`](Self::zero) | `bits << shift` |
/// | [`high`](Self::high) | `tag << (64 - width) \| bits` |
/// | [`double`](Self::double) | `bits + offset` |
///
/// One model's tags are all of the first two sorts, or all of the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub(crate) Form);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Low {
        tag: u8,
        shift: u8,
    },
    High {
        tag: u32,
        width: u8,
    },
    /// The top 16 bits of the offset.
    Double(u16),
}

impl Tag {
    /// The low bits in which an object's address is 0 and a reference with a low tag is not.
    pub const MASK: u8 = 7;
    /// The usual small integer: `n << 1 | 1`.
    pub const LOW_BIT: Self = Self(Form::Low { tag: 1, shift: 1 });

    /// A tag from 1 to 7 that fits below a shift of at most 32. No word may match two kinds' tags.
    ///
    /// Any other gives `None`, which [`ObjectModel::tag`](crate::ObjectModel::tag) would pass on as
    /// "not tagged". So prefer [`checked`](Self::checked).
    pub const fn new(tag: u8, shift: u8) -> Option<Self> {
        match Self::checked(tag, shift) {
            Ok(this) => Some(this),
            Err(_) => None,
        }
    }

    /// A tag from 1 to 7 that fits below a shift of at most 32. No word may match two kinds' tags.
    pub const fn checked(tag: u8, shift: u8) -> Result<Self, InvalidTag> {
        let is_valid = shift <= 32 && tag != 0 && tag & !low_mask(shift) == 0;
        Self::valid(Form::Low { tag, shift }, is_valid)
    }

    /// A tag of zero, below a shift from 1 to 32. The model must then give objects
    /// [a tag](crate::ObjectModel::object_tag), and null [another word](crate::ObjectModel::null).
    pub const fn zero(shift: u8) -> Result<Self, InvalidTag> {
        if shift == 0 {
            return Err(InvalidTag(Mistake::NoShift));
        }
        Self::valid(Form::Low { tag: 0, shift }, shift <= 32)
    }

    /// A tag that fills the top `width` bits, at most 32, and has a one among the top 16.
    /// It cannot hold an `f64`.
    pub const fn high(tag: u32, width: u8) -> Result<Self, InvalidTag> {
        let fits = matches!(width, 1..=32) && tag as u64 >> width == 0;
        Self::valid(Form::High { tag, width }, fits && (tag as u64) << (64 - width) >= FIRST_HIGH)
    }

    /// NaN boxing: an `f64`, with `offset` added to its bits so that addresses and null lie below it,
    /// and [high](Self::high) tags above. The offset is from 1 to 7 times 2⁴⁸.
    ///
    /// Bits above `0xfff8 << 48` are those of a NaN, and become that NaN. No other value changes.
    pub const fn double(offset: u64) -> Result<Self, InvalidTag> {
        let is_valid = offset.is_multiple_of(FIRST_HIGH) && matches!(offset >> 48, 1..=7);
        Self::valid(Form::Double((offset >> 48) as u16), is_valid)
    }

    const fn valid(form: Form, is_valid: bool) -> Result<Self, InvalidTag> {
        if is_valid { Ok(Self(form)) } else { Err(InvalidTag(Mistake::In(form))) }
    }

    /// The references that have it, unless it is in the low bits.
    pub(crate) fn range(self) -> Option<RangeInclusive<u64>> {
        let greatest = if let Form::High { .. } = self.0 { u64::MAX } else { LAST_DOUBLE };
        (!matches!(self.0, Form::Low { .. })).then(|| self.pack(0)..=self.pack(greatest))
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.matches(other.pack(0)) || other.matches(self.pack(0))
    }

    /// Whether a reference has this tag.
    pub const fn matches(self, reference: u64) -> bool {
        match self.0 {
            Form::Low { tag, shift } => reference as u8 & low_mask(shift) == tag,
            Form::High { tag, width } => reference >> (64 - width) == tag as u64,
            Form::Double(_) => self.unpack(reference) <= LAST_DOUBLE,
        }
    }

    /// The reference that holds a primitive's [bits](phinch_hir::Datum::bits).
    pub const fn pack(self, bits: u64) -> u64 {
        match self.0 {
            Form::Low { tag, shift } => bits << shift | tag as u64,
            Form::High { tag, width } => (tag as u64) << (64 - width) | bits & u64::MAX >> width,
            Form::Double(top) => {
                (if bits > LAST_DOUBLE { LAST_DOUBLE } else { bits }) + ((top as u64) << 48)
            }
        }
    }

    /// The bits of the primitive in a reference.
    pub const fn unpack(self, reference: u64) -> u64 {
        match self.0 {
            Form::Low { shift, .. } => (reference as i64 >> shift) as u64,
            Form::High { width, .. } => ((reference << width) as i64 >> width) as u64,
            Form::Double(top) => reference.wrapping_sub((top as u64) << 48),
        }
    }
}

/// The bits that a low tag has.
pub(crate) const fn low_mask(shift: u8) -> u8 {
    if shift < 3 { (1 << shift) - 1 } else { Tag::MASK }
}

/// A tag that no reference can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidTag(Mistake);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mistake {
    In(Form),
    NoShift,
}

impl fmt::Display for InvalidTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Mistake::In(Form::Low { tag, shift }) => {
                write!(f, "the tag {tag} with the shift {shift} is invalid: ")?;
                f.write_str(match tag {
                    _ if shift > 32 => "the shift is at most 32",
                    1..=Tag::MASK => "the tag must fit in the bits that the shift leaves",
                    _ => "a tag is from 1 to 7, since addresses and null end in three zero bits",
                })
            }
            Mistake::In(Form::High { tag, width }) => write!(
                f,
                "the tag {tag:#x} in the top {width} bits is invalid: it must fit in at most 32, \
                 and have a one among the top 16"
            ),
            Mistake::In(Form::Double(_)) => {
                f.write_str("the offset of a double is from 1 to 7 times `1 << 48`")
            }
            Mistake::NoShift => f.write_str("a tag of zero needs a shift of at least 1"),
        }
    }
}

impl std::error::Error for InvalidTag {}

//! Immortal boxes that the sandbox keeps in the reference itself, so that they take no memory.
//!
//! An immortal reference may be kept where no collector looks, so a box with memory of its own could
//! never be freed. From the top, a packed one has two set bits, its `Repr` in 3, the primitive in
//! 56, and 3 that are 0, so that the raw address of each of its bytes still names it.

use super::Datum;
use crate::types::Repr;

const FLAG: u64 = 3 << 62;
const REPR_SHIFT: u32 = 59;
/// The bits of a word that do not fit.
const SPARE: u32 = 8;
pub(super) const OFFSET_MASK: u64 = 7;

/// The reference for `value`, unless it needs more than 56 bits.
pub(super) fn pack(value: Datum) -> Option<u64> {
    // A float that has spare bits has them at the bottom; an integer, at the top.
    let high = if value.repr() == Repr::F64 { value.bits() } else { value.bits() << SPARE };
    let reference = FLAG | (value.repr() as u64) << REPR_SHIFT | high >> SPARE << 3;
    (unpack(reference) == Some(value)).then_some(reference)
}

/// The primitive, if `address` is in a packed box.
pub(super) fn unpack(address: u64) -> Option<Datum> {
    let (repr, high) = (Repr::ALL[(address >> REPR_SHIFT & 7) as usize], address >> 3 << SPARE);
    let bits = if repr == Repr::F64 { high } else { (high as i64 >> SPARE) as u64 };
    (address & FLAG == FLAG).then(|| Datum::from_bits(repr, bits))
}

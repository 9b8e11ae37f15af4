//! The constants that fit in an instruction, as the fields that hold them.

use crate::instruction::Size;

/// Twelve bits, perhaps shifted left by twelve, for an addition or a subtraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Amount(u16);

impl Amount {
    pub(super) const ZERO: Self = Self(0);

    #[inline]
    pub(super) fn new(number: u64) -> Option<Self> {
        match number {
            ..0x1000 => Some(Self(number as u16)),
            _ => (number & !0xff_f000 == 0).then_some(Self(0x1000 | (number >> 12) as u16)),
        }
    }

    /// The amount that `bits` is at this size, or else its negation; and whether it is that.
    #[inline]
    pub(super) fn signed(size: Size, bits: u64) -> Option<(Self, bool)> {
        let negated = || Self::new(bits.wrapping_neg() & size.mask()).zip(Some(true));
        Self::new(bits & size.mask()).zip(Some(false)).or_else(negated)
    }

    #[cfg(feature = "check-code")]
    pub(crate) fn value(self) -> i64 {
        i64::from(self.0 & 0xfff) << (12 * (self.0 >> 12))
    }

    #[inline]
    pub(super) fn field(self) -> u32 {
        u32::from(self.0) << 10
    }
}

/// A pattern for a bitwise operation: one run of ones, rotated in an element that is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mask(u16);

impl Mask {
    pub(super) fn new(size: Size, bits: u64) -> Option<Self> {
        let bits = if size == Size::S64 { bits } else { (bits & size.mask()) * 0x1_0000_0001 };
        // Each run has one bit whose lower neighbour is clear.
        let starts = bits & !bits.rotate_left(1);
        let runs = starts.count_ones();
        if !runs.is_power_of_two() || bits.rotate_left(64 / runs) != bits {
            return None;
        }
        let (element, ones) = (64 / runs, bits.count_ones() / runs);
        let rotation = (element - starts.trailing_zeros()) % element;
        // The leading ones of the last field, or else the first bit, tell the element's size.
        let length = (!(2 * element - 1) & 0x3f) | (ones - 1);
        Some(Self((u32::from(element == 64) << 12 | rotation << 6 | length) as u16))
    }

    #[inline]
    pub(super) fn field(self) -> u32 {
        u32::from(self.0) << 10
    }
}

/// The eight bits that `fmov` makes a float of: a sign, a small exponent and four bits of fraction.
pub(super) fn small_float(size: Size, bits: u64) -> Option<u32> {
    let (zeros, repeats) = if size == Size::S64 { (48, 8) } else { (19, 5) };
    let kept = bits >> zeros;
    let exponent = kept >> 6 & ((2 << repeats) - 1);
    let fits = bits & size.mask() == kept << zeros
        && (exponent == 1 << repeats || exponent == (1 << repeats) - 1);
    fits.then_some((kept >> (7 + repeats) << 7 | kept & 0x7f) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    /// Every mask, by the rule that Arm's manual gives for decoding one.
    fn masks() -> HashMap<u64, u16> {
        let mut all = HashMap::new();
        for (element, prefix) in
            [(2, 0x3c), (4, 0x38), (8, 0x30), (16, 0x20), (32, 0), (64, 0x1000)]
        {
            for (ones, rotation) in
                (1..element).flat_map(|ones| (0..element).map(move |it| (ones, it)))
            {
                let bit = |at: u16| u64::from((at + rotation) % element < ones) << at;
                all.insert((0..64).map(bit).sum(), prefix | rotation << 6 | (ones - 1));
            }
        }
        all
    }

    #[test]
    fn just_the_masks_are_masks() {
        let all = masks();
        assert_eq!(all.len(), 5334);
        for &mask in all.keys() {
            for bits in (0..64).map(|bit| mask ^ 1 << bit).chain([mask, 0, u64::MAX]) {
                assert_eq!(Mask::new(Size::S64, bits).map(|it| it.0), all.get(&bits).copied());
                let twice = (bits & 0xffff_ffff) * 0x1_0000_0001;
                assert_eq!(Mask::new(Size::S32, bits).map(|it| it.0), all.get(&twice).copied());
            }
        }
    }

    #[test]
    fn just_the_small_floats_are_small() {
        for field in 0..256 {
            let exponent = ((field >> 4 & 7) ^ 4) as i32 - 3;
            let magnitude = f64::from(16 + field % 16) / 16.0 * 2f64.powi(exponent);
            let number = if field < 128 { magnitude } else { -magnitude };
            assert_eq!(small_float(Size::S64, number.to_bits()), Some(field));
            assert_eq!(small_float(Size::S32, (number as f32).to_bits().into()), Some(field));
        }
        let count = |size, shift| {
            (0..1u64 << 17).filter(|it| small_float(size, it << shift).is_some()).count()
        };
        assert_eq!([count(Size::S64, 47), count(Size::S32, 15)], [256; 2]);
    }
}

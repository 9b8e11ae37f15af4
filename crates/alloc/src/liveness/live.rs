//! One live set, in either form.

use super::sets::{Set, Sets};
use crate::flow::Position;
use crate::values::{CONSTANT, Member, ValueState};

/// The values that are live at one end of a block.
#[derive(Clone, Copy)]
pub(crate) enum Live<'a> {
    Bits(&'a [u64]),
    /// The union of two tries.
    Tries(&'a Sets, [Set; 2]),
}

#[inline(never)]
fn is_in_tries(sets: &Sets, parts: [Set; 2], member: Member) -> bool {
    member == CONSTANT || parts.iter().any(|&part| sets.contains(part, member))
}

impl Live<'_> {
    #[inline(always)]
    pub(crate) fn contains(self, value: &ValueState) -> bool {
        match self {
            Self::Bits(words) => words[value.member as usize / 64] >> (value.member % 64) & 1 != 0,
            Self::Tries(sets, parts) => is_in_tries(sets, parts, value.member),
        }
    }

    /// Whether a value is live at a point with this set, at or just before `position`.
    #[inline(always)]
    pub(crate) fn needs(self, position: Position, value: &ValueState) -> bool {
        match self {
            Self::Bits(_) => (value.end >= position) & self.contains(value),
            Self::Tries(..) => value.end >= position && self.contains(value),
        }
    }

    /// Whether the two are known to have the same values.
    #[inline(always)]
    pub(crate) fn is_same_as(self, other: Self) -> bool {
        match (self, other) {
            (Self::Bits(ours), Self::Bits(theirs)) => {
                let chunks = ours.as_chunks::<4>().0.iter().zip(theirs.as_chunks::<4>().0);
                chunks.fold(true, |is_same, (ours, theirs)| is_same & (ours == theirs))
            }
            (Self::Tries(_, ours), Self::Tries(_, theirs)) => ours == theirs,
            _ => false,
        }
    }

    /// Visits the members below `limit` that are in just one of the two; no `other` is the empty
    /// set. With tries it may visit them twice, and visit some that are in both.
    #[inline]
    pub(super) fn for_each_difference(
        self,
        other: Option<Self>,
        limit: Member,
        mut visit: impl FnMut(Member),
    ) {
        match self {
            Self::Bits(ours) => {
                for (word, &ours) in (0..limit.div_ceil(64)).zip(ours) {
                    let mut bits = match other {
                        Some(Self::Bits(theirs)) => ours ^ theirs[word as usize],
                        _ => ours,
                    };
                    bits &= u64::MAX >> (64 * (word + 1)).saturating_sub(limit);
                    bits &= !(u64::from(word == 0) << CONSTANT);
                    while bits != 0 {
                        visit(64 * word + bits.trailing_zeros());
                        bits &= bits - 1;
                    }
                }
            }
            Self::Tries(sets, ours) => {
                let theirs = match other {
                    Some(Self::Tries(_, theirs)) => theirs,
                    _ => Default::default(),
                };
                for (ours, theirs) in ours.into_iter().zip(theirs) {
                    sets.for_each_difference([ours, theirs], limit, &mut visit);
                }
            }
        }
    }
}

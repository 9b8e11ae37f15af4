//! The word before each object.
//!
//! ```text
//! byte    -8      -7     -6          -5      -4 .. -1
//!         flags   kind   references  words   class + 1, or 0
//! ```
//!
//! An object of more than 255 words keeps both counts in one more word, before the header. A header
//! is odd. That word is even, and so is the new address that replaces the header of a moved object.

use phinch_hir::{Class, Kind};

pub(crate) const WORD: u64 = 8;
pub(crate) const FLAGS_OFFSET: i32 = -8;
pub(crate) const KIND_OFFSET: i32 = -7;
pub(crate) const CLASS_OFFSET: i32 = -4;

const IS_HEADER: u64 = 1;
pub(crate) const IS_IMMORTAL: u64 = 2;
const IS_LARGE: u64 = 4;

/// How many words an object has after its header, and how many of the first are references.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(crate) references: u64,
    pub(crate) words: u64,
}

impl Counts {
    const MOST_WORDS: u64 = (1 << 31) - 1;

    /// `None` if no object can be so large.
    #[inline]
    pub(crate) fn new(references: u64, bytes: u64) -> Option<Self> {
        let words = references.checked_add(bytes.div_ceil(WORD))?;
        (words <= Self::MOST_WORDS).then_some(Self { references, words })
    }

    #[inline]
    pub(crate) fn is_large(self) -> bool {
        self.words > u8::MAX.into()
    }

    /// The bytes that come before the object's address.
    #[inline]
    pub(crate) fn overhead(self) -> u64 {
        WORD * (1 + u64::from(self.is_large()))
    }

    /// The word before a large object's header.
    pub(crate) fn pack(self) -> u64 {
        self.references << 32 | self.words << 1
    }

    pub(crate) fn unpack(word: u64) -> Self {
        Self { references: word >> 32, words: word >> 1 & Self::MOST_WORDS }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header(pub(crate) u64);

impl Header {
    #[inline]
    pub(crate) fn new(kind: Kind, class: Option<Class>, counts: Counts) -> Self {
        let class = class.map_or(0, |class| class.index() as u64 + 1);
        let size =
            if counts.is_large() { IS_LARGE } else { counts.references << 16 | counts.words << 24 };
        Self(IS_HEADER | (kind.index() as u64) << 8 | size | class << 32)
    }

    pub(crate) fn immortal(kind: Kind, class: Option<Class>, words: u64) -> Self {
        Self(Self::new(kind, class, Counts { references: 0, words }).0 | IS_IMMORTAL)
    }

    /// Whether this is a header at all.
    #[inline]
    pub(crate) fn is_valid(self) -> bool {
        self.0 & IS_HEADER != 0
    }

    #[inline]
    pub(crate) fn is_large(self) -> bool {
        self.0 & IS_LARGE != 0
    }

    pub(crate) fn is_immortal(self) -> bool {
        self.0 & IS_IMMORTAL != 0
    }

    pub(crate) fn kind(self) -> Kind {
        Kind::new((self.0 >> 8) as u8 as usize)
    }

    pub(crate) fn class(self) -> Option<Class> {
        (self.0 >> 32).checked_sub(1).map(|index| Class::new(index as usize))
    }

    /// The counts of an object that is not large.
    #[inline]
    pub(crate) fn counts(self) -> Counts {
        Counts { references: self.0 >> 16 & 0xff, words: self.0 >> 24 & 0xff }
    }
}

/// The word at `address`.
#[inline]
pub(crate) fn word_at(address: u64) -> *mut u64 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

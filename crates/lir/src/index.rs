//! Typed indices into a function.

use core::fmt;
use core::marker::PhantomData;
use core::ops::Range;

/// A run of consecutive indices, such as the instructions of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexRange<T> {
    range: Range<u32>,
    index: PhantomData<T>,
}

impl<T> IndexRange<T> {
    #[inline]
    pub(crate) fn new(range: Range<u32>) -> Self {
        Self { range, index: PhantomData }
    }

    /// The same run as plain numbers, for slicing a table.
    #[inline]
    pub fn indices(&self) -> Range<usize> {
        self.range.start as usize..self.range.end as usize
    }
}

macro_rules! index {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The one with this index. An index too large to keep saturates, so it is refused
            /// where it is used and never taken for another.
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(if index > u32::MAX as usize { u32::MAX } else { index as u32 })
            }

            /// Its index, counted from 0.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl Iterator for IndexRange<$name> {
            type Item = $name;

            #[inline]
            fn next(&mut self) -> Option<$name> {
                self.range.next().map($name)
            }

            #[inline]
            fn size_hint(&self) -> (usize, Option<usize>) {
                self.range.size_hint()
            }
        }

        impl DoubleEndedIterator for IndexRange<$name> {
            #[inline]
            fn next_back(&mut self) -> Option<$name> {
                self.range.next_back().map($name)
            }
        }

        impl ExactSizeIterator for IndexRange<$name> {}
    };
}

index! {
    /// An SSA value: a virtual register that is defined once.
    Value, "v"
}
index! {
    /// A basic block.
    Block, "b"
}
index! {
    /// An instruction, numbered through the whole function in the order of building.
    Instruction, "i"
}
index! {
    /// A control-flow edge: one target of one block's last instruction.
    Edge, "e"
}
index! {
    /// A stack slot.
    Slot, "s"
}

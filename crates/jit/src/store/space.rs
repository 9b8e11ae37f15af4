//! The free parts of the code area: best fit, and neighbours merge.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Debug, Default)]
pub(crate) struct Space {
    /// Each hole's end, by its start.
    holes: BTreeMap<usize, usize>,
    /// Each hole's size and start.
    by_size: BTreeSet<(usize, usize)>,
}

impl Space {
    pub(crate) fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let &(size, start) = self.by_size.range((bytes, 0)..).next()?;
        self.forget(start..start + size);
        self.note(start + bytes..start + size);
        Some(start..start + bytes)
    }

    /// Returns the hole that the range becomes part of.
    pub(crate) fn give(&mut self, mut range: Range<usize>) -> Range<usize> {
        if let Some((&start, &end)) = self.holes.range(..range.start).next_back()
            && end == range.start
        {
            self.forget(start..end);
            range.start = start;
        }
        if let Some(&end) = self.holes.get(&range.end) {
            self.forget(range.end..end);
            range.end = end;
        }
        self.note(range.clone());
        range
    }

    fn note(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end);
            self.by_size.insert((hole.len(), hole.start));
        }
    }

    fn forget(&mut self, hole: Range<usize>) {
        self.holes.remove(&hole.start);
        self.by_size.remove(&(hole.len(), hole.start));
    }
}

//! Webs: the sets of values that phis join, and that must change their representation together.

use phinch_hir::Value;

use crate::side::{NONE, Side};

/// A union-find forest over some of a function's values, which are numbered as they are added.
#[derive(Debug, Default)]
pub(crate) struct Webs {
    numbers: Side<Value, u32>,
    parents: Vec<u32>,
}

impl Webs {
    pub(crate) fn reset(&mut self, value_count: usize) {
        self.numbers.reset(value_count, NONE);
        self.parents.clear();
    }

    /// Adds a value, in a web of its own.
    pub(crate) fn add(&mut self, value: Value) {
        self.numbers[value] = self.parents.len() as u32;
        self.parents.push(self.numbers[value]);
    }

    /// The value's number, if it was added.
    #[inline]
    pub(crate) fn member(&self, value: Value) -> Option<usize> {
        self.numbers.items.get(value.index()).filter(|&&it| it != NONE).map(|&it| it as usize)
    }

    /// The lowest number in a member's web.
    pub(crate) fn root(&mut self, mut member: usize) -> usize {
        while self.parents[member] as usize != member {
            self.parents[member] = self.parents[self.parents[member] as usize];
            member = self.parents[member] as usize;
        }
        member
    }

    pub(crate) fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.parents[a.max(b)] = a.min(b) as u32;
    }
}

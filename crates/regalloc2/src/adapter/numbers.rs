//! Numbers values in the order of their first mention.
//!
//! Cranelift mentions about a quarter of its virtual registers. With no gaps, every table by value
//! is that much smaller to clear and to keep in cache.

use alloc::vec::Vec;
use phinch_lir::Value;

const UNMENTIONED: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Numbers {
    /// By virtual register; empty where values keep their numbers.
    table: Vec<u32>,
    count: u32,
}

impl Numbers {
    /// Starts afresh on the first `count` virtual registers. Any other keeps its number.
    pub(super) fn reset(&mut self, count: usize) {
        self.table.clear();
        self.table.resize(count, UNMENTIONED);
        self.count = 0;
    }

    /// How many have numbers.
    pub(super) fn count(&self) -> usize {
        self.count as usize
    }

    #[inline(always)]
    pub(super) fn mention(&mut self, value: Value) -> Value {
        self.with_mentions(|mentions| mentions.of(value))
    }

    #[inline(always)]
    pub(super) fn with_mentions<T>(&mut self, work: impl FnOnce(&mut Mentions<'_>) -> T) -> T {
        let mut mentions = Mentions { table: &mut self.table, count: self.count };
        let result = work(&mut mentions);
        self.count = mentions.count;
        result
    }

    /// `None` for a value that was not mentioned.
    pub(super) fn get(&self, value: Value) -> Option<Value> {
        match self.table.get(value.index()) {
            Some(&number) => (number != UNMENTIONED).then(|| Value::new(number as usize)),
            None => Some(value),
        }
    }
}

/// Borrowed [`Numbers`], which a hot loop can keep in registers.
pub(super) struct Mentions<'a> {
    table: &'a mut [u32],
    count: u32,
}

impl Mentions<'_> {
    #[inline(always)]
    pub(super) fn of(&mut self, value: Value) -> Value {
        let Some(known) = self.table.get_mut(value.index()) else { return value };
        // A number is below the count, and `UNMENTIONED` above it.
        let number = (*known).min(self.count);
        self.count += u32::from(*known > self.count);
        *known = number;
        Value::new(number as usize)
    }
}

//! Numbers values in the order of their first mention.
//!
//! Cranelift mentions about a quarter of its virtual registers. With no gaps, every table by value
//! is that much smaller to clear and to keep in cache.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use phinch_lir::Value;

const UNMENTIONED: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Numbers {
    /// By virtual register; empty where values keep their numbers.
    table: Vec<u32>,
    pub(super) count: u32,
}

impl Numbers {
    /// Starts afresh on the first `count` virtual registers. Any other keeps its number.
    pub(super) fn reset(&mut self, count: usize) {
        self.table.clear();
        self.table.resize(count, UNMENTIONED);
        self.count = 0;
    }

    #[inline(always)]
    pub(super) fn mention(&mut self, value: Value) -> Value {
        let Some(number) = self.table.get_mut(value.index()) else { return value };
        let is_new = *number == UNMENTIONED;
        *number = select(is_new, self.count, *number);
        self.count += u32::from(is_new);
        Value::new(*number as usize)
    }

    /// `None` for a value that was not mentioned.
    pub(super) fn get(&self, value: Value) -> Option<Value> {
        match self.table.get(value.index()) {
            Some(&number) => (number != UNMENTIONED).then(|| Value::new(number as usize)),
            None => Some(value),
        }
    }
}

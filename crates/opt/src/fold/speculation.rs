//! What is left of a test's lesson where a processor may guess the test wrong.
//!
//! Below `guard (ult %i, 8)`, dropping the mask from `and %i, 7` lets a wrong guess reach any address.
//! So nothing is learnt of any value. A test only decides a later branch or guard on the same
//! comparison, which merely takes away a way to guess wrong.

use phinch_hir::{Op, Value};

use super::Fold;
use super::table::{Key, Topic};
use crate::side::source;

impl Fold<'_> {
    pub(super) fn note_passed(&mut self, condition: Value, holds: bool) {
        self.facts.table.insert(self.key_of_test(condition), condition, holds.into());
    }

    /// Which way a branch or a guard goes, if that is known.
    #[inline]
    pub(super) fn decide_test(&self, condition: Value) -> Option<bool> {
        match self.decide(condition) {
            None if self.resists_speculation => {
                self.facts.table.get(self.key_of_test(condition)).map(|entry| entry.note != 0)
            }
            decided => decided,
        }
    }

    fn key_of_test(&self, condition: Value) -> Key {
        let number = |value| self.facts.number(value);
        match source(self.func, condition) {
            Some((Op::Compare(how), &[left, right])) => {
                Key::new(Topic::Passed, 1 + how as u32, [number(left), number(right), 0])
            }
            _ => Key::new(Topic::Passed, 0, [number(condition), 0, 0]),
        }
    }
}

//! A hash table whose latest entries can be taken back, for what holds on a path down the
//! dominator tree. A new entry hides an older one with the same key.

use phinch_hir::Value;

use crate::side::NONE;

/// A search gives up after this many entries, so that no input makes it slow.
const LONGEST_SEARCH: usize = 32;

/// What an entry is about. Its detail and its operands say the rest.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Literal,
    Unary,
    Binary,
    Checked,
    Convert,
    Select,
    Field,
    Object,
    Box,
    Unbox,
    Function,
    Call,
    Argument,
    Address,
    Memory,
    Orders,
    Type,
    MultiplyAdd,
    Passed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key(u64, u64);

impl Key {
    #[inline]
    pub(super) fn new(topic: Topic, detail: u32, operands: [u32; 3]) -> Self {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        Self(pair(operands[0], operands[1]), pair(topic as u32 | detail << 8, operands[2]))
    }

    /// Values that are used together have numbers close together. Letting those choose the
    /// neighbourhood keeps the buckets in use within the cache, however large the function.
    #[inline]
    fn hash(self) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        const NEIGHBOURHOOD: usize = 1 << 12;
        let mixed = ((self.0 ^ self.1.wrapping_mul(ODD)).wrapping_mul(ODD) >> 36) as usize;
        let near = (self.0 as u32).wrapping_add((self.0 >> 32) as u32) as usize;
        near & !(NEIGHBOURHOOD - 1) | mixed & (NEIGHBOURHOOD - 1)
    }
}

#[inline]
pub(super) fn number(value: Value) -> u32 {
    value.index() as u32
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    key: Key,
    pub(super) value: Value,
    /// Its meaning depends on the topic.
    pub(super) note: u32,
    bucket: u32,
    previous: u32,
}

#[derive(Debug, Default)]
pub(super) struct ScopedTable {
    buckets: Vec<u32>,
    entries: Vec<Entry>,
}

impl ScopedTable {
    pub(super) fn reset(&mut self, expected: usize) {
        self.entries.clear();
        self.buckets.clear();
        self.buckets.resize(expected.next_power_of_two(), NONE);
    }

    #[inline]
    fn bucket(&self, key: Key) -> usize {
        key.hash() & (self.buckets.len() - 1)
    }

    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<&Entry> {
        let mut entry = self.entries.get(self.buckets[self.bucket(key)] as usize)?;
        for _ in 0..LONGEST_SEARCH {
            if entry.key == key {
                return Some(entry);
            }
            entry = self.entries.get(entry.previous as usize)?;
        }
        None
    }

    #[inline]
    pub(super) fn insert(&mut self, key: Key, value: Value, note: u32) {
        let bucket = self.bucket(key);
        let previous = std::mem::replace(&mut self.buckets[bucket], self.entries.len() as u32);
        self.entries.push(Entry { key, value, note, bucket: bucket as u32, previous });
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Takes back all but the first `len` entries.
    #[inline]
    pub(super) fn truncate(&mut self, len: u32) {
        for entry in self.entries[len as usize..].iter().rev() {
            self.buckets[entry.bucket as usize] = entry.previous;
        }
        self.entries.truncate(len as usize);
    }
}

//! Tables with typed keys, which keep their memory from one function to the next.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut, Index, IndexMut, Range};
use phinch_lir::{Block, Edge, Value};

pub(crate) trait Key: Copy {
    fn index(self) -> usize;
}

macro_rules! keys {
    ($($key:ty),*) => {$(
        impl Key for $key {
            #[inline]
            fn index(self) -> usize {
                <$key>::index(self)
            }
        }
    )*};
}
keys!(Value, Block, Edge);

/// An entry for every key.
#[derive(Debug)]
pub(crate) struct Table<K, T>(Vec<T>, PhantomData<K>);

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<K, T: Clone> Table<K, T> {
    /// Makes it `length` copies of `entry`.
    pub(crate) fn reset(&mut self, length: usize, entry: T) {
        self.0.clear();
        self.0.reserve_exact(length);
        self.0.resize(length, entry);
    }

    /// Makes it at least `length` long, for a user that writes each entry before it reads it.
    pub(crate) fn cover(&mut self, length: usize, entry: T) {
        if self.0.len() < length {
            self.0.reserve_exact(length - self.0.len());
            self.0.resize(length, entry);
        }
    }

    pub(crate) fn push(&mut self, entry: T) {
        push_sparingly(&mut self.0, entry);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

/// A borrowed [`Table`]. A hot loop can keep its address and length in registers.
pub(crate) struct View<'a, K, T>(&'a mut [T], PhantomData<K>);

impl<K, T> Table<K, T> {
    #[inline]
    pub(crate) fn view(&mut self) -> View<'_, K, T> {
        View(&mut self.0, PhantomData)
    }
}

impl<K, T> View<'_, K, T> {
    #[inline]
    pub(crate) fn reborrow(&mut self) -> View<'_, K, T> {
        View(self.0, PhantomData)
    }
}

impl<K: Key, T> Index<K> for View<'_, K, T> {
    type Output = T;

    #[inline]
    fn index(&self, key: K) -> &T {
        &self.0[key.index()]
    }
}

impl<K: Key, T> IndexMut<K> for View<'_, K, T> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.0[key.index()]
    }
}

impl<K: Key, T> Index<K> for Table<K, T> {
    type Output = T;

    #[inline]
    fn index(&self, key: K) -> &T {
        &self.0[key.index()]
    }
}

impl<K: Key, T> IndexMut<K> for Table<K, T> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.0[key.index()]
    }
}

/// Entries for a few values, in the order of insertion, emptied in constant time.
#[derive(Debug)]
pub(crate) struct SparseMap<T> {
    /// Never cleared: a position counts only if the entry there names the value in return.
    positions: Table<Value, u32>,
    entries: Tape<(Value, T)>,
}

impl<T> Default for SparseMap<T> {
    fn default() -> Self {
        Self { positions: Table::default(), entries: Tape::default() }
    }
}

impl<T: Copy + Default> SparseMap<T> {
    /// Empties it and makes room for any of `value_count` values.
    pub(crate) fn reset(&mut self, value_count: usize) {
        self.positions.cover(value_count, 0);
        self.entries.clear();
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.entries.clear();
    }

    #[inline]
    pub(crate) fn position(&self, value: Value) -> Option<usize> {
        let position = self.positions[value] as usize;
        self.entries.get(position).is_some_and(|entry| entry.0 == value).then_some(position)
    }

    #[inline]
    pub(crate) fn get(&self, value: Value) -> Option<&T> {
        self.position(value).map(|position| &self.entries[position].1)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, value: Value) -> Option<&mut T> {
        self.position(value).map(|position| &mut self.entries[position].1)
    }

    /// Adds a value that has no entry yet.
    #[inline]
    pub(crate) fn push(&mut self, value: Value, entry: T) {
        self.positions[value] = self.entries.len() as u32;
        self.entries.push((value, entry));
    }

    /// The entry of `value`, which is `fresh` if it had none.
    #[inline(always)]
    pub(crate) fn entry(&mut self, value: Value, fresh: T) -> &mut T {
        // With the fresh entry just past the end, one of two places has the value.
        let end = self.entries.len();
        self.entries.push_if(false, (value, fresh));
        let known = &mut self.positions[value];
        let candidate = end.min(*known as usize);
        let position = select(self.entries.items[candidate].0 == value, candidate, end);
        *known = position as u32;
        self.entries.advance(usize::from(position == end));
        &mut self.entries[position].1
    }

    #[inline]
    pub(crate) fn remove(&mut self, value: Value) -> Option<T> {
        let position = self.position(value)?;
        let (last, (_, removed)) = (self.entries.len() - 1, self.entries[position]);
        self.entries[position] = self.entries[last];
        self.positions[self.entries[last].0] = position as u32;
        self.entries.truncate(last);
        Some(removed)
    }

    #[inline]
    pub(crate) fn entries(&self) -> &[(Value, T)] {
        &self.entries
    }

    #[inline]
    pub(crate) fn entries_mut(&mut self) -> &mut [(Value, T)] {
        &mut self.entries
    }
}

/// A run of items in a list that many owners share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// How many items a flat loop takes at a time, where it needs room for all that it might keep.
pub(crate) const BATCH: usize = 1024;

/// What a full list grows by. Doubling a long one would leave a quarter of its memory unused.
#[inline]
pub(crate) fn growth<T>(length: usize) -> usize {
    length.clamp(64, (64 << 10) / size_of::<T>()).max(length / 32)
}

/// Adds to a list that may become long.
#[inline]
pub(crate) fn push_sparingly<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(growth::<T>(list.len()));
    }
    list.push(item);
}

/// A list that can be written a little past its end. A loop can then write every candidate and
/// count those that it keeps, where a branch on each would be mispredicted.
#[derive(Debug)]
pub(crate) struct Tape<T> {
    items: Vec<T>,
    length: usize,
}

impl<T> Default for Tape<T> {
    fn default() -> Self {
        Self { items: Vec::new(), length: 0 }
    }
}

impl<T: Copy + Default> Tape<T> {
    /// The next `count` places, for [`advance`](Self::advance) to keep the first few of.
    #[inline(always)]
    pub(crate) fn room(&mut self, count: usize) -> &mut [T] {
        if self.length + count > self.items.len() {
            self.grow(count);
        }
        &mut self.items[self.length..self.length + count]
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self, count: usize) {
        self.length += count;
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        self.push_if(true, item);
    }

    #[inline(always)]
    pub(crate) fn push_if(&mut self, is_kept: bool, item: T) {
        // Handing the item to `grow` would put it on the stack, and the copy from there would stall.
        let length = self.length;
        while length >= self.items.len() {
            self.grow(1);
        }
        self.items[length] = item;
        self.length = length + usize::from(is_kept);
    }

    #[inline]
    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.length = 0;
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, count: usize) {
        let length = self.length + count.max(growth::<T>(self.length));
        self.items.reserve_exact(length - self.items.len());
        self.items.resize(length, T::default());
    }
}

impl<T> Deref for Tape<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items[..self.length]
    }
}

impl<T> DerefMut for Tape<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.length]
    }
}

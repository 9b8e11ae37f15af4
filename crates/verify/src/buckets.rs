//! Items grouped by a small key, in two flat arrays.

use alloc::vec::Vec;

#[derive(Clone, Debug, Default)]
pub(crate) struct Buckets<T> {
    /// The items of `key` are `items[starts[key]..starts[key + 1]]`.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default> Buckets<T> {
    /// Groups `items` by their keys, which are below `keys`. Those of one key keep their order.
    pub(crate) fn fill(&mut self, keys: usize, items: impl Iterator<Item = (usize, T)> + Clone) {
        // Counting two places up leaves each bucket's start one place up, where placing its items
        // advances it to the next bucket's start.
        self.starts.clear();
        self.starts.resize(keys + 2, 0);
        let starts = &mut self.starts[..];
        items.clone().for_each(|(key, _)| starts[key + 2] += 1);
        let mut total = 0;
        for start in &mut *starts {
            total += *start;
            *start = total;
        }
        self.items.resize(total as usize, T::default());
        let placed = &mut self.items[..];
        items.for_each(|(key, item)| {
            placed[starts[key + 1] as usize] = item;
            starts[key + 1] += 1;
        });
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator {
        let (starts, items) = (&self.starts[..self.starts.len() - 1], &self.items[..]);
        starts.array_windows().map(|&[start, end]| &items[start as usize..end as usize])
    }

    #[inline]
    pub(crate) fn get(&self, key: usize) -> &[T] {
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

//! Allocation, and when to collect and to grow.

use crate::header::{Counts, Header, WORD, word_at};
use crate::space::{Copier, Space};
use crate::{Layout, Mutator, RootSet};
use phinch_hir::{Class, Datum, Kind, TrapCode, Types};
use phinch_jit::ObjectModel;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::time::{Duration, Instant};

/// A collection leaves the heap this many times as large as what it had to look at.
const GROWTH: u64 = 4;
/// Walking a frame takes about as long as copying this many bytes.
const FRAME_BYTES: u64 = 32;
/// What an interned box costs, with its entry in the table.
const INTERNED_BYTES: u64 = 64;
/// Larger sizes mean this one, which no machine has, so that sums of sizes cannot overflow.
const MOST_BYTES: u64 = 1 << 56;

/// How large a [`Heap`] is, and how often it collects.
#[derive(Clone, Debug)]
#[must_use]
pub struct HeapOptions {
    initial: u64,
    limit: u64,
    stress: bool,
}

impl Default for HeapOptions {
    fn default() -> Self {
        Self { initial: 1 << 20, limit: Self::DEFAULT_LIMIT, stress: false }
    }
}

impl HeapOptions {
    /// The default [`limit`](Self::limit): 1 GiB.
    pub const DEFAULT_LIMIT: u64 = 1 << 30;

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many bytes of objects there can be before a collection, however few are alive. The
    /// default is 1 MiB.
    pub fn initial_size(self, bytes: u64) -> Self {
        Self { initial: bytes.min(MOST_BYTES), ..self }
    }

    /// How many bytes of objects a collection may find alive, headers included, before the
    /// allocation that caused it fails. The heap then takes up to 2.5 times as much memory.
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: bytes.min(MOST_BYTES), ..self }
    }

    /// Whether to move every object at every safepoint, and to poison the memory that it leaves, so
    /// that a missing root shows at once.
    pub fn stress(self, stress: bool) -> Self {
        Self { stress, ..self }
    }

    /// How many bytes may be in use before the next collection, given the work of the last.
    fn budget(&self, work: u64) -> u64 {
        // The extra quarter keeps a nearly full heap from collecting at every allocation.
        let most = self.limit + self.limit / 4;
        (GROWTH * work).max(self.initial).min(most).max(WORD).next_multiple_of(WORD)
    }
}

/// What a [`Heap`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapStats {
    /// How many times it has collected.
    pub collections: u64,
    /// The bytes that all collections together have copied.
    pub copied_bytes: u64,
    /// The most bytes that one collection found alive.
    pub peak_live_bytes: u64,
    /// The time that collections took.
    pub time: Duration,
}

/// A heap of two spaces, which grows with what is alive. Each collection moves every live object.
///
/// # References
/// A reference is *current* if it is null, tagged or immortal, or if the heap made or updated it
/// and has not collected since. The methods that may collect require the following:
///
/// - Each is given the same [`Mutator`], whose buffer only this heap sets.
/// - Every reference in its frames, in the [`RootSet`] and in a live object is current.
///
/// Any reference that is kept elsewhere stops being current.
#[derive(Debug)]
pub struct Heap {
    options: HeapOptions,
    layout: Layout,
    space: Space,
    spare: Space,
    /// How much of `space` may be used before the next collection.
    budget: u64,
    /// The immortal boxes that are too wide for a tag: a header and a word.
    interned: HashMap<(Kind, u64), Vec<u64>>,
    /// The references in the interpreter's stack memory: where each run starts, and how many it has.
    pub(crate) stack_references: Vec<(u64, u32)>,
    stats: HeapStats,
}

impl Heap {
    /// An empty heap. The known objects and the kinds that box are those that `types` has now.
    pub fn new(types: &Types, options: &HeapOptions) -> Self {
        let (space, spare, budget, interned, stack_references, stats) = Default::default();
        let (options, layout) = (options.clone(), Layout::new(types));
        Self { options, layout, space, spare, budget, interned, stack_references, stats }
    }

    /// How its objects are laid out.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What it has done so far.
    pub fn stats(&self) -> HeapStats {
        self.stats
    }

    /// Whether it is under [stress](HeapOptions::stress). Its owner then calls
    /// [`collect`](Self::collect) at the safepoints that do not allocate.
    pub fn is_stressed(&self) -> bool {
        self.options.stress
    }

    /// Makes an object of null references followed by zero bytes. It may collect first, and fails
    /// with [`TrapCode::OutOfMemory`].
    ///
    /// # Safety
    /// See [the heap's requirements](Self#references).
    #[inline]
    pub unsafe fn allocate(
        &mut self,
        mutator: &impl Mutator,
        mut roots: impl RootSet,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, TrapCode> {
        let counts = Counts::new(references, bytes).ok_or(TrapCode::OutOfMemory)?;
        let size = counts.overhead() + WORD * counts.words;
        let mut buffer = mutator.buffer();
        // SAFETY: the caller keeps the heap's requirements. The buffer is free memory of the
        // space, and the object takes its start.
        unsafe {
            if buffer.end - buffer.start < size {
                buffer = self.refill(mutator, &mut roots, size)?;
            }
            mutator.set_buffer(buffer.start + size..buffer.end);
            let object = buffer.start + counts.overhead();
            if counts.is_large() {
                *word_at(buffer.start) = counts.pack();
            }
            *word_at(object - WORD) = Header::new(kind, class, counts).0;
            word_at(object).write_bytes(0, counts.words as usize);
            Ok(object)
        }
    }

    /// Boxes `value` as a mortal object of `kind`. It may collect first.
    ///
    /// # Safety
    /// See [the heap's requirements](Self#references).
    pub unsafe fn mortal_box(
        &mut self,
        mutator: &impl Mutator,
        roots: impl RootSet,
        kind: Kind,
        value: Datum,
    ) -> Result<u64, TrapCode> {
        // SAFETY: the caller keeps the heap's requirements, and the new object has one word.
        unsafe {
            let object = self.allocate(mutator, roots, kind, None, 0, WORD)?;
            *word_at(object) = value.bits();
            Ok(object)
        }
    }

    /// Boxes `value` in an immortal `kind`, without collecting. Equal values give one reference.
    /// A box that is not tagged counts against the [limit](HeapOptions::limit) for ever.
    pub fn immortal_box(&mut self, kind: Kind, value: Datum) -> Result<u64, TrapCode> {
        if let Some(tag) = self.layout.tag(kind) {
            return Ok(tag.pack(value.bits()));
        }
        let is_full = self.interned_bytes() >= self.options.limit;
        let words = match self.interned.entry((kind, value.bits())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if is_full => return Err(TrapCode::OutOfMemory),
            Entry::Vacant(entry) => {
                entry.insert(vec![Header::immortal(kind, None, 1).0, value.bits()])
            }
        };
        Ok(words.as_mut_ptr().expose_provenance() as u64 + WORD)
    }

    fn interned_bytes(&self) -> u64 {
        INTERNED_BYTES * self.interned.len() as u64
    }

    /// Collects now. It fails only if the system has no memory to copy into, and then moves nothing.
    ///
    /// # Safety
    /// See [the heap's requirements](Self#references).
    pub unsafe fn collect(
        &mut self,
        mutator: &impl Mutator,
        mut roots: impl RootSet,
    ) -> Result<(), TrapCode> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.collect_for(mutator, &mut roots, 0) }
    }

    /// A new buffer of at least `size` bytes.
    ///
    /// # Safety
    /// As for [`collect`](Self::collect).
    unsafe fn refill(
        &mut self,
        mutator: &dyn Mutator,
        roots: &mut dyn RootSet,
        size: u64,
    ) -> Result<Range<u64>, TrapCode> {
        if size > self.options.limit {
            return Err(TrapCode::OutOfMemory);
        }
        if self.space.capacity() == 0 {
            let budget = self.options.budget(size);
            (self.space, self.budget) = (Space::new(self.capacity_for(budget + size))?, budget);
        }
        if self.options.stress || self.space.used() + size > self.budget {
            // SAFETY: the caller makes the same promise.
            unsafe { self.collect_for(mutator, roots, size)? };
            if self.space.used() + self.interned_bytes() + size > self.options.limit {
                return Err(TrapCode::OutOfMemory);
            }
        }
        // Under stress nothing is left over, so that the next allocation comes here too.
        Ok(self.space.take(if self.options.stress {
            size
        } else {
            self.budget - self.space.used()
        }))
    }

    /// Room for any budget that a collection of `bytes` can lead to.
    fn capacity_for(&self, bytes: u64) -> u64 {
        self.options.budget(bytes.next_power_of_two())
    }

    /// Collects, and leaves room for `request` more bytes if the limit allows.
    ///
    /// # Safety
    /// As for [`collect`](Self::collect).
    unsafe fn collect_for(
        &mut self,
        mutator: &dyn Mutator,
        roots: &mut dyn RootSet,
        request: u64,
    ) -> Result<(), TrapCode> {
        let started = Instant::now();
        let most_needed = self.space.used() + request;
        let capacity = self.capacity_for(most_needed);
        // A space that is far too large goes back to the system.
        if !(capacity..=capacity * GROWTH).contains(&self.spare.capacity()) {
            self.spare = Space::default();
            self.spare = Space::new(capacity)?;
        }
        match self.options.stress {
            true => self.spare.reset_further_on(most_needed),
            false => self.spare.reset(),
        }

        let earlier_frames = mutator.frames_visited();
        let (mut copier, mut root_bytes) = (Copier::new(&self.space, &self.spare), 0);
        // SAFETY: every root and every reference in a live object is current, and each is replaced
        // by its object's new address.
        unsafe {
            let mut forward = |root: &mut u64| {
                *root = copier.forward(*root);
                root_bytes += WORD;
            };
            mutator.visit_frames(&mut forward);
            roots.visit(&mut forward);
            for &(start, count) in &self.stack_references {
                (0..count as usize).for_each(|index| forward(&mut *word_at(start).add(index)));
            }
            copier.finish(&mut self.spare);
        }
        mutator.set_buffer(0..0);
        if self.options.stress {
            self.space.poison();
        }
        std::mem::swap(&mut self.space, &mut self.spare);

        let live = self.space.used();
        let searched = FRAME_BYTES * (mutator.frames_visited() - earlier_frames)
            + root_bytes.max(WORD * roots.values_searched());
        self.budget = self.options.budget(live + request + searched).min(capacity);
        self.stats.collections += 1;
        self.stats.copied_bytes += live;
        self.stats.peak_live_bytes = self.stats.peak_live_bytes.max(live);
        self.stats.time += started.elapsed();
        Ok(())
    }
}

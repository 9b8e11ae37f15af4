//! Finds the writes that bear on a slot, just before and just after any point.
//!
//! A slot that overlaps no other has a list of its own. For the rest, one list for all would make a
//! read step over every write to a neighbour, and one list each would repeat a write to a wide slot
//! for every slot inside it. So they use two segment trees over the slots' ranks, since two extents
//! overlap exactly when one of them starts inside the other:
//!
//! | Tree | A write is filed under | A read looks under |
//! |---|---|---|
//! | `covering` | the few nodes that make up its extent | the nodes above its start |
//! | `starting` | the nodes above its start | the few nodes that make up its extent |

use crate::buckets::Buckets;
use crate::flow::Node;
use crate::slots::Slots;
use core::iter::{from_fn, successors};
use core::ops::Range;

/// A write's index in the timeline, and its node.
pub(super) type Filed = (u32, Node);

/// The last write before a point, and the node of the first one after it.
#[derive(Clone, Copy)]
pub(super) struct Flanks {
    pub(super) before: Option<Filed>,
    pub(super) after: Node,
}

impl Flanks {
    /// Of the point that comes after this many `writes`.
    #[inline(always)]
    pub(super) fn within(list: &[Filed], writes: u32) -> Self {
        let (earlier, later) = list.split_at(list.partition_point(|&(index, _)| index < writes));
        let after = later.first().map_or(Node::NONE, |&(_, node)| node);
        Self { before: earlier.last().copied(), after }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct WriteIndex {
    own: Buckets<Filed>,
    covering: Buckets<Filed>,
    starting: Buckets<Filed>,
}

impl WriteIndex {
    /// `writes` are in order, each with its slot.
    pub(super) fn fill(
        &mut self,
        slots: &Slots,
        writes: impl Iterator<Item = (u32, Filed)> + Clone,
    ) {
        self.own.fill(slots.count(), writes.clone().map(|(slot, write)| (slot as usize, write)));
        if slots.has_overlaps() {
            let nodes = 2 * slots.rank_count();
            let writes = writes.filter(|&(slot, _)| !slots.get(slot).is_alone);
            let writes = writes.map(|(slot, write)| (leaves(slots, slot), write));
            let covered = |(leaves, write)| making_up(leaves).map(move |node| (node, write));
            let started = |(leaves, write)| above_start(leaves).map(move |node| (node, write));
            self.covering.fill(nodes, writes.clone().flat_map(covered));
            self.starting.fill(nodes, writes.flat_map(started));
        }
    }

    /// All that bear on a slot, if it is alone.
    #[inline(always)]
    pub(super) fn own(&self, slots: &Slots, slot: u32) -> Option<&[Filed]> {
        slots.get(slot).is_alone.then(|| self.own.get(slot as usize))
    }

    /// For a slot that is not alone.
    #[cold]
    pub(super) fn overlapping(&self, slots: &Slots, slot: u32, writes: u32) -> Flanks {
        let leaves = leaves(slots, slot);
        let covering = above_start(leaves.clone()).map(|node| self.covering.get(node));
        let starting = making_up(leaves).map(|node| self.starting.get(node));
        let all = covering.chain(starting).map(|list| Flanks::within(list, writes));
        all.fold(Flanks { before: None, after: Node::NONE }, |nearest, it| Flanks {
            before: nearest.before.max(it.before),
            after: nearest.after.min(it.after),
        })
    }
}

/// Node `n` has the children `2n` and `2n + 1`, and the leaves come last.
fn leaves(slots: &Slots, slot: u32) -> Range<usize> {
    let (Range { start, end }, first) = (slots.ranks(slot), slots.rank_count());
    first + start..first + end
}

fn above_start(leaves: Range<usize>) -> impl Iterator<Item = usize> + Clone {
    successors(Some(leaves.start), |&node| (node > 1).then_some(node / 2))
}

/// The fewest nodes that have just these leaves below them.
fn making_up(Range { mut start, mut end }: Range<usize>) -> impl Iterator<Item = usize> + Clone {
    from_fn(move || {
        while start < end {
            if start % 2 == 1 {
                start += 1;
                return Some(start - 1);
            }
            if end % 2 == 1 {
                end -= 1;
                return Some(end);
            }
            (start, end) = (start / 2, end / 2);
        }
        None
    })
}

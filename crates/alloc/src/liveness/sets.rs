//! Sets of small integers that share their common parts.
//!
//! Neighbouring blocks differ in few live values, however many are live. A set is therefore a trie
//! whose nodes never change once it is sealed: an edit copies one path, and a union descends only
//! where its two sides are different nodes. A function with up to 256 members has a trie of one
//! leaf. The recursion here is over the trie's height, which is at most 6.

use crate::table::push_sparingly;
use alloc::vec::Vec;

const WIDTH: usize = 8;
const LEAF_BITS: u32 = 8;
const BRANCH_BITS: u32 = 3;

/// A leaf's bits, or a branch's children.
type Node = [u32; WIDTH];

/// A set in [`Sets`]. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Set(pub(super) u32);

#[derive(Debug, Default)]
pub(crate) struct Sets {
    /// Node 0 is all zeros, so it is the empty set at every height.
    nodes: Vec<Node>,
    height: u32,
    /// Nodes from here on belong to the one set being edited.
    sealed: u32,
}

#[inline]
fn child(member: u32, height: u32) -> usize {
    (member >> (LEAF_BITS + BRANCH_BITS * (height - 1))) as usize % WIDTH
}

#[inline]
fn word_and_bit(member: u32) -> (usize, u32) {
    ((member / u32::BITS) as usize % WIDTH, 1 << (member % u32::BITS))
}

impl Sets {
    /// Forgets all sets. Members will be below `universe`.
    pub(crate) fn reset(&mut self, universe: usize) {
        self.nodes.clear();
        self.nodes.push([0; WIDTH]);
        self.sealed = 1;
        self.height = 0;
        while universe > 1 << (LEAF_BITS + BRANCH_BITS * self.height) {
            self.height += 1;
        }
    }

    /// Keeps later edits from changing any set made so far.
    #[inline]
    pub(crate) fn seal(&mut self) {
        self.sealed = self.nodes.len() as u32;
    }

    #[inline(always)]
    pub(crate) fn contains(&self, set: Set, member: u32) -> bool {
        let mut node = set.0;
        let mut height = self.height;
        while height != 0 {
            node = self.nodes[node as usize][child(member, height)];
            height -= 1;
        }
        let (word, bit) = word_and_bit(member);
        self.nodes[node as usize][word] & bit != 0
    }

    #[inline]
    pub(crate) fn insert(&mut self, set: &mut Set, member: u32) {
        if self.contains(*set, member) {
            return;
        }
        set.0 = self.own(set.0);
        let mut node = set.0 as usize;
        for height in (1..self.height + 1).rev() {
            let below = self.own(self.nodes[node][child(member, height)]);
            self.nodes[node][child(member, height)] = below;
            node = below as usize;
        }
        let (word, bit) = word_and_bit(member);
        self.nodes[node][word] |= bit;
    }

    #[inline]
    pub(crate) fn remove(&mut self, set: &mut Set, member: u32) {
        set.0 = self.without(set.0, member, self.height);
    }

    /// The union, which is `left` itself whenever `right` adds nothing to it.
    #[inline]
    pub(crate) fn union(&mut self, left: Set, right: Set) -> Set {
        Set(self.merge(left.0, right.0, self.height))
    }

    /// Visits the members below `limit` that are in just one of the two, in order.
    #[inline]
    pub(crate) fn for_each_difference(
        &self,
        sets: [Set; 2],
        limit: u32,
        visit: &mut impl FnMut(u32),
    ) {
        self.walk(sets.map(|set| set.0), self.height, 0, limit, visit);
    }

    /// A node with these contents that may be changed.
    #[inline]
    fn own(&mut self, node: u32) -> u32 {
        if node >= self.sealed { node } else { self.add(self.nodes[node as usize]) }
    }

    #[inline]
    fn add(&mut self, node: Node) -> u32 {
        push_sparingly(&mut self.nodes, node);
        self.nodes.len() as u32 - 1
    }

    fn without(&mut self, node: u32, member: u32, height: u32) -> u32 {
        let (index, entry) = if height == 0 {
            let (word, bit) = word_and_bit(member);
            (word, self.nodes[node as usize][word] & !bit)
        } else {
            let index = child(member, height);
            (index, self.without(self.nodes[node as usize][index], member, height - 1))
        };
        let old = &self.nodes[node as usize];
        if old[index] == entry {
            return node;
        }
        if entry == 0 && old.iter().filter(|&&other| other != 0).count() == 1 {
            return 0;
        }
        let node = self.own(node);
        self.nodes[node as usize][index] = entry;
        node
    }

    #[inline]
    fn merge(&mut self, left: u32, right: u32, height: u32) -> u32 {
        match (left, right) {
            _ if left == right => left,
            (only, 0) | (0, only) => only,
            _ => self.merge_different(left, right, height),
        }
    }

    fn merge_different(&mut self, left: u32, right: u32, height: u32) -> u32 {
        let (ours, theirs) = (self.nodes[left as usize], self.nodes[right as usize]);
        let merged: Node = match height {
            0 => core::array::from_fn(|index| ours[index] | theirs[index]),
            _ => core::array::from_fn(|index| self.merge(ours[index], theirs[index], height - 1)),
        };
        if merged == ours {
            left
        } else if merged == theirs {
            right
        } else {
            self.add(merged)
        }
    }

    fn walk(
        &self,
        nodes: [u32; 2],
        height: u32,
        first: u32,
        limit: u32,
        visit: &mut impl FnMut(u32),
    ) {
        if nodes[0] == nodes[1] {
            return;
        }
        let [left, right] = nodes.map(|node| &self.nodes[node as usize]);
        let stride =
            if height == 0 { u32::BITS } else { 1 << (LEAF_BITS + BRANCH_BITS * (height - 1)) };
        for (index, (&left, &right)) in left.iter().zip(right).enumerate() {
            let first = first + stride * index as u32;
            if first >= limit {
                return;
            }
            if height == 0 {
                let mut bits = left ^ right;
                while bits != 0 && first + bits.trailing_zeros() < limit {
                    visit(first + bits.trailing_zeros());
                    bits &= bits - 1;
                }
            } else {
                self.walk([left, right], height - 1, first, limit, visit);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::collections::BTreeSet;
    use alloc::vec;

    #[test]
    fn sets_agree_with_plain_ones_and_keep_their_history() {
        for universe in [40, 256, 257, 3000, 70_000] {
            let mut seed = universe as u64;
            let mut below = |bound: usize| {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (seed >> 33) as usize % bound
            };
            let mut sets = Sets::default();
            sets.reset(universe);
            let mut history = vec![(Set::default(), BTreeSet::new())];
            for _ in 0..300 {
                let (left, right) =
                    (&history[below(history.len())], &history[below(history.len())]);
                let (mut set, mut model) = (sets.union(left.0, right.0), &left.1 | &right.1);
                assert_eq!(set == left.0, right.1.is_subset(&left.1));
                sets.seal();
                for _ in 0..4 {
                    let added = below(universe) as u32;
                    sets.insert(&mut set, added);
                    model.insert(added);
                    if let Some(&removed) = model.iter().nth(below(2 * model.len())) {
                        sets.remove(&mut set, removed);
                        model.remove(&removed);
                    }
                }
                history.push((set, model));
            }
            for [(set, model), (other, other_model)] in history.array_windows() {
                let (limit, mut found) = (universe as u32 / 2, Vec::new());
                sets.for_each_difference([*set, *other], limit, &mut |member| found.push(member));
                assert!(found.iter().eq((model ^ other_model).range(..limit)));
                assert!(model.iter().all(|&member| sets.contains(*set, member)));
            }
        }
    }
}

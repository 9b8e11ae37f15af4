//! A hash set of claims that can take back the latest.

use crate::content::Content;
use crate::flow::Node;
use crate::input::push;
use alloc::vec::Vec;
use phinch_lir::Value;

/// "`content`, which is made in `node`, is `value` wherever both exist."
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) content: Content,
    pub(crate) node: Node,
    pub(crate) value: Value,
}

const END: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub(crate) struct Claims {
    /// Each with the index of the claim before it in its bucket.
    list: Vec<(Claim, u32)>,
    /// The last claim of each bucket. Their number is a power of two.
    buckets: Vec<u32>,
}

impl Claims {
    pub(crate) fn reset(&mut self, expected: usize) {
        self.list.clear();
        self.rehash(expected.max(16).next_power_of_two());
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    /// Whether the claim is new.
    #[inline]
    pub(crate) fn insert(&mut self, claim: Claim) -> bool {
        let bucket = self.bucket(claim);
        let last = self.buckets[bucket];
        let mut next = last;
        while let Some(&(known, before)) = self.list.get(next as usize) {
            if known == claim {
                return false;
            }
            next = before;
        }
        self.buckets[bucket] = self.list.len() as u32;
        push(&mut self.list, (claim, last));
        if self.list.len() > self.buckets.len() {
            self.rehash(self.buckets.len() * 2);
        }
        true
    }

    /// Takes back all but the first `count` claims.
    pub(crate) fn truncate(&mut self, count: usize) {
        for index in (count..self.list.len()).rev() {
            let (claim, before) = self.list[index];
            let bucket = self.bucket(claim);
            self.buckets[bucket] = before;
        }
        self.list.truncate(count);
    }

    #[inline]
    fn bucket(&self, claim: Claim) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let place = u64::from(claim.content.bits()) << 32 | claim.node.index() as u64;
        let mixed = place.wrapping_mul(GOLDEN_RATIO).rotate_left(32) ^ claim.value.index() as u64;
        (mixed.wrapping_mul(GOLDEN_RATIO) >> 32) as usize & (self.buckets.len() - 1)
    }

    fn rehash(&mut self, buckets: usize) {
        self.buckets.clear();
        self.buckets.resize(buckets, END);
        for index in 0..self.list.len() {
            let bucket = self.bucket(self.list[index].0);
            self.list[index].1 = core::mem::replace(&mut self.buckets[bucket], index as u32);
        }
    }
}

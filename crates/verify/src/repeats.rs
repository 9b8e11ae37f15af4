//! Safepoints that share one map, so that thousands of them need not each read thousands of slots.
//!
//! A *stretch* is a run of safepoints, consecutive in the order of the scan, that share a map, with
//! no write to its slots among them. The scan reads the first one's map in full. At each *repeat*
//! after it, the scan reads only the registers, and the slots are left to the proof:
//!
//! ```text
//! b0: poll safepoint m0(…)      read in full
//!     branch -> b1, b2
//! b1: poll safepoint m0         every path here comes from the first poll: nothing to prove
//! b2: poll safepoint m0         the same
//! ```
//!
//! The proof asks the dominator tree how far back from a repeat the stretch's slots are untouched.
//! If that is the first safepoint, or the same join as for the repeat before, then they hold what
//! they held there. The values listed are the same too, since their definitions dominate the first.

use crate::doubts::Reader;
use crate::flow::{Node, Reach, Tree};
use crate::slots::Slots;
use crate::timeline::{Point, Timeline};
use alloc::vec::Vec;
use core::ops::Range;
use phinch_lir::{Instruction, Register, RegisterSet};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Repeat {
    pub(crate) at: Instruction,
    pub(crate) point: Point,
}

#[derive(Clone, Debug)]
struct Stretch {
    first: Node,
    reads: Range<usize>,
    repeats: Range<usize>,
}

/// The last safepoint that was scanned.
#[derive(Clone, Copy, Debug)]
struct Last {
    owner: Instruction,
    point: Point,
    listed: RegisterSet,
    is_repeat: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Repeats {
    /// Those that have a repeat.
    stretches: Vec<Stretch>,
    repeats: Vec<Repeat>,
    /// What the stretches' maps read from slots, and after that what the last map does.
    slot_reads: Vec<(u32, Reader)>,
    /// What the last map reads from registers.
    pub(crate) register_reads: Vec<(Register, Reader)>,
    /// Where the last map's `slot_reads` start.
    first_read: usize,
    last: Option<Last>,
    /// By cluster: the owner of the last map that listed one of its slots.
    listers: Vec<Option<Instruction>>,
}

impl Repeats {
    pub(crate) fn reset(&mut self) {
        self.stretches.clear();
        self.repeats.clear();
        self.slot_reads.clear();
        self.listers.clear();
        (self.first_read, self.last) = (0, None);
    }

    /// Takes the safepoint `at` as a repeat, if it is one, and gives the registers that it lists.
    pub(crate) fn repeat(
        &mut self,
        (at, owner): (Instruction, Instruction),
        slots: &Slots,
        timeline: &mut Timeline,
    ) -> Option<RegisterSet> {
        let last = self.last.as_mut().filter(|last| last.owner == owner)?;
        let is_listed =
            |slot| self.listers.get(slots.get(slot).cluster as usize) == Some(&Some(owner));
        if timeline.written_since(last.point).any(is_listed) {
            return None;
        }
        if !last.is_repeat {
            let (reads, next) = (self.first_read..self.slot_reads.len(), self.repeats.len());
            self.slot_reads[reads.clone()]
                .iter()
                .for_each(|&(slot, _)| timeline.keep_listing(slot));
            self.stretches.push(Stretch { first: last.point.node, reads, repeats: next..next });
        }
        (last.point, last.is_repeat) = (timeline.now(), true);
        self.repeats.push(Repeat { at, point: last.point });
        self.stretches.last_mut()?.repeats.end += 1;
        Some(last.listed)
    }

    /// Comes before a map that is read in full.
    pub(crate) fn end_stretch(&mut self, timeline: &mut Timeline) {
        if self.last.take().is_some_and(|last| last.is_repeat) {
            let reads = &self.slot_reads[self.first_read..];
            reads.iter().for_each(|&(slot, _)| timeline.stop_listing(slot));
            self.first_read = self.slot_reads.len();
        }
        self.slot_reads.truncate(self.first_read);
        self.register_reads.clear();
    }

    /// Comes after a map that was read in full, and is followed by each of its reads.
    pub(crate) fn start_stretch(&mut self, owner: Instruction, point: Point, listed: RegisterSet) {
        self.last = Some(Last { owner, point, listed, is_repeat: false });
    }

    pub(crate) fn add_slot_read(&mut self, slots: &Slots, slot: u32, reader: Reader) {
        self.slot_reads.push((slot, reader));
        self.listers.resize(slots.count(), None);
        self.listers[slots.get(slot).cluster as usize] = self.last.map(|last| last.owner);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.repeats.is_empty()
    }

    /// The repeats, in the first `reachable` nodes, for which no earlier safepoint vouches; each
    /// with the slots that it reads.
    pub(crate) fn unproved<'a>(
        &'a self,
        tree: &'a Tree,
        reachable: usize,
    ) -> impl Iterator<Item = (Repeat, &'a [(u32, Reader)])> {
        self.stretches.iter().flat_map(move |stretch| {
            let repeats = &self.repeats[stretch.repeats.clone()];
            let last = repeats[repeats.len() - 1].point.node;
            let mut proved = Reach::Event;
            let is_unproved = move |repeat: &&Repeat| {
                let reach = tree.reach(repeat.point.node, stretch.first, last);
                reach != Reach::Event && core::mem::replace(&mut proved, reach) != reach
            };
            let repeats = repeats.iter().take_while(move |it| it.point.node.index() < reachable);
            repeats.filter(is_unproved).map(|&it| (it, &self.slot_reads[stretch.reads.clone()]))
        })
    }
}

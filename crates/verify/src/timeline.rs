//! Everything that happens to slots, in the order of the scan, and what a slot holds at any point.
//!
//! Slots are too many to carry from block to block as registers are. Instead a read looks up the
//! two events that flank it in this order, and asks the dominator tree how far back the slot is
//! certainly untouched. An event is a write or, for a slot read as a reference, a safepoint that
//! omits it. So a value costs the same however many blocks and calls it sits through.

use crate::buckets::Buckets;
use crate::content::Content;
use crate::flow::{Node, Reach, Tree};
use crate::slots::Slots;
use alloc::vec::Vec;
use phinch_lir::Class;

/// A point in a node, by the numbers of writes and safepoints that the scan met before it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Point {
    pub(crate) node: Node,
    writes: u32,
    safepoints: u32,
}

/// A read of a slot, as `class`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) slot: u32,
    pub(crate) at: Point,
    pub(crate) class: Class,
}

#[derive(Clone, Copy, Debug, Default)]
struct Write {
    slot: u32,
    at: Point,
    content: Content,
}

/// Consecutive safepoints that all list one slot.
#[derive(Clone, Copy, Debug, Default)]
struct Run {
    slot: u32,
    start: u32,
    end: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    loads: Vec<Load>,
    writes: Vec<Write>,
    runs: Vec<Run>,
    /// By slot: its last run, if that one is indeed the slot's.
    last_runs: Vec<u32>,
    safepoints: Vec<Node>,
    /// By node: its last point.
    exits: Vec<Point>,
    writes_by_group: Buckets<Write>,
    runs_by_slot: Buckets<Run>,
}

impl Timeline {
    pub(crate) fn reset(&mut self) {
        self.loads.clear();
        self.writes.clear();
        self.runs.clear();
        self.safepoints.clear();
        self.exits.clear();
    }

    #[inline]
    fn now(&self) -> Point {
        Point {
            node: Node::new(self.exits.len()),
            writes: self.writes.len() as u32,
            safepoints: self.safepoints.len() as u32,
        }
    }

    /// Ends a node.
    #[inline]
    pub(crate) fn leave(&mut self) {
        self.exits.push(self.now());
    }

    #[inline]
    pub(crate) fn read(&mut self, slot: u32, class: Class) -> Content {
        self.loads.push(Load { slot, at: self.now(), class });
        Content::load(self.loads.len() - 1)
    }

    #[inline]
    pub(crate) fn write(&mut self, slot: u32, content: Content) {
        self.writes.push(Write { slot, at: self.now(), content });
    }

    /// Puts a slot in the map of the coming safepoint. False if it is there already.
    #[inline]
    pub(crate) fn list(&mut self, slot: u32) -> bool {
        let safepoint = self.safepoints.len() as u32;
        if self.last_runs.len() <= slot as usize {
            self.last_runs.resize(slot as usize + 1, 0);
        }
        let last = &mut self.last_runs[slot as usize];
        match self.runs.get_mut(*last as usize) {
            Some(run) if run.slot == slot && run.end >= safepoint => {
                core::mem::replace(&mut run.end, safepoint + 1) == safepoint
            }
            _ => {
                *last = self.runs.len() as u32;
                self.runs.push(Run { slot, start: safepoint, end: safepoint + 1 });
                true
            }
        }
    }

    /// Runs the collector, which updates only the slots listed since it last ran.
    #[inline]
    pub(crate) fn collect(&mut self) {
        self.safepoints.push(self.now().node);
    }

    /// Ends the scan, so that questions can be asked.
    pub(crate) fn finish(&mut self, slots: &Slots) {
        let writes = self.writes.iter().map(|&it| (slots.get(it.slot).group as usize, it));
        self.writes_by_group.fill(slots.count(), writes);
        if !self.safepoints.is_empty() {
            let runs = self.runs.iter().map(|&it| (it.slot as usize, it));
            self.runs_by_slot.fill(slots.count(), runs);
        }
    }

    pub(crate) fn load_count(&self) -> usize {
        self.loads.len()
    }

    #[inline]
    pub(crate) fn load(&self, index: usize) -> Load {
        self.loads[index]
    }

    #[inline]
    pub(crate) fn exit(&self, node: Node) -> Point {
        self.exits[node.index()]
    }

    /// What `slot` holds at a point. Where that depends on the path, the answer is the slot itself
    /// at the entry of the node given with it. Staleness is found only if `is_collected`.
    #[inline]
    pub(crate) fn content(
        &self,
        (slots, tree): (&Slots, &Tree),
        slot: u32,
        mut at: Point,
        mut is_collected: bool,
    ) -> (Content, Node) {
        let writes = self.writes_by_group.get(slots.get(slot).group as usize);
        let mut is_stale = false;
        loop {
            let earlier = writes.partition_point(|write| write.at.writes < at.writes);
            let write = writes[..earlier].last();
            let mut before = write.map_or(Node::START, |write| write.at.node);
            let mut after = writes.get(earlier).map_or(Node::NONE, |write| write.at.node);
            let mut is_omitted = false;
            if is_collected && !self.safepoints.is_empty() {
                let (start, end) = self.listed_around(slot, at.safepoints);
                is_omitted = start > write.map_or(0, |write| write.at.safepoints);
                if is_omitted {
                    before = self.safepoints[start as usize - 1];
                }
                after = after.min(self.safepoints.get(end as usize).copied().unwrap_or(Node::NONE));
            }
            if let Reach::Entry(node) = tree.reach(at.node, before, after) {
                return (Content::slot(slot).stale_if(is_stale), node);
            }
            match write {
                _ if is_omitted => (is_stale, is_collected) = (true, false),
                Some(write) if write.slot == slot => {
                    return (write.content.stale_if(is_stale), Node::START);
                }
                Some(write) if !slots.overlap(write.slot, slot) => at = write.at,
                _ => return (Content::NOTHING, Node::START),
            }
        }
    }

    /// The safepoints on both sides of a point that list `slot` without a break, as a range.
    #[inline]
    fn listed_around(&self, slot: u32, safepoints: u32) -> (u32, u32) {
        let runs = self.runs_by_slot.get(slot as usize);
        match runs.get(runs.partition_point(|run| run.end < safepoints)) {
            Some(run) if run.start <= safepoints => (run.start, run.end),
            _ => (safepoints, safepoints),
        }
    }
}

//! Everything that happens to slots, in the order of the scan, and what a slot holds at any point.
//!
//! Slots are too many to carry from block to block as registers are. Instead a read looks up the
//! two events that flank it in this order, and asks the dominator tree how far back the slot is
//! certainly untouched. An event is a write or, for a slot read as a reference, a safepoint that
//! omits it. So a value costs the same however many blocks and calls it sits through.

mod history;
mod writes;

pub(crate) use history::History;

use crate::buckets::Buckets;
use crate::content::{Content, Origin};
use crate::flow::{Node, Tree};
use crate::input::push;
use crate::slots::Slots;
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Class, Function};
use writes::WriteIndex;

/// A point in a node, by the numbers of writes and safepoints that the scan met before it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Point {
    pub(crate) node: Node,
    writes: u32,
    safepoints: u32,
}

/// A read of a slot, as some class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    /// The slot's index times the number of classes, and the class's.
    what: u32,
    pub(crate) at: Point,
}

impl Load {
    #[inline]
    pub(crate) fn slot(&self) -> u32 {
        self.what / CLASSES as u32
    }

    #[inline]
    pub(crate) fn is_of(&self, class: Class) -> bool {
        self.what as usize % CLASSES == class.index()
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Write {
    slot: u32,
    node: Node,
    /// The number of safepoints before it.
    safepoints: u32,
    content: Content,
}

/// What a slot held when it was last written or loaded, as `class`.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    write: Write,
    class: Class,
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
    /// By cluster: the last sighting of any of its slots.
    sightings: Vec<Sighting>,
    safepoints: Vec<Node>,
    /// By node: the numbers of writes and safepoints when it ends.
    exits: Vec<(u32, u32)>,
    index: WriteIndex,
    runs_by_slot: Buckets<Run>,
}

impl Timeline {
    pub(crate) fn reset(&mut self, nodes: usize) {
        self.loads.clear();
        self.writes.clear();
        self.runs.clear();
        self.sightings.clear();
        self.safepoints.clear();
        self.exits.clear();
        self.exits.reserve(nodes);
    }

    #[inline]
    pub(crate) fn now(&self) -> Point {
        Point {
            node: Node::new(self.exits.len()),
            writes: self.writes.len() as u32,
            safepoints: self.safepoints.len() as u32,
        }
    }

    /// Ends a node.
    #[inline]
    pub(crate) fn leave(&mut self) {
        let Point { writes, safepoints, .. } = self.now();
        self.exits.push((writes, safepoints));
    }

    /// What a slot holds now, for a reader that takes it as `class`.
    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        (function, slots, tree): (&Function, &Slots, &Tree),
        slot: u32,
        class: Class,
    ) -> Content {
        let now = self.now();
        if let Some(&Sighting { write, class: seen_as }) =
            self.sightings.get(slots.get(slot).cluster as usize)
            && (write.slot == slot) & (seen_as == class) & tree.leads_straight(write.node, now.node)
        {
            if write.safepoints == now.safepoints {
                return write.content;
            }
            if let Some(content) = self.after_safepoints(function, tree, write) {
                return content;
            }
        }
        let what = slot * CLASSES as u32 + class.index() as u32;
        push(&mut self.loads, Load { what, at: now });
        let content = Content::load(self.loads.len() - 1);
        self.sight(slots, slot, class, content);
        content
    }

    /// What has become of a write that leads straight here, if that is evident.
    #[inline]
    fn after_safepoints(&self, function: &Function, tree: &Tree, write: Write) -> Option<Content> {
        let now = self.now();
        let run =
            self.last_runs.get(write.slot as usize).and_then(|&it| self.runs.get(it as usize));
        let start = match run {
            Some(run) if run.slot == write.slot && run.end >= now.safepoints => run.start,
            _ => now.safepoints,
        };
        if start <= write.safepoints {
            return Some(write.content);
        }
        let is_plain =
            matches!(write.content.origin(), Origin::Value(it) if !function.is_collected(it));
        // The last safepoint that omits the slot counts for certain only if it is on the way.
        let is_spoiled = tree.dominates(self.safepoints[start as usize - 1], now.node);
        (is_plain | is_spoiled).then_some(write.content.stale_if(!is_plain))
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, slots: &Slots, slot: u32, class: Class, content: Content) {
        let write = self.sight(slots, slot, class, content);
        push(&mut self.writes, write);
    }

    #[inline(always)]
    fn sight(&mut self, slots: &Slots, slot: u32, class: Class, content: Content) -> Write {
        let Point { node, safepoints, .. } = self.now();
        let write = Write { slot, node, safepoints, content };
        if self.sightings.len() < slots.count() {
            let none = Sighting { write: Write { slot: u32::MAX, ..write }, class };
            self.sightings.resize(slots.count(), none);
        }
        self.sightings[slots.get(slot).cluster as usize] = Sighting { write, class };
        write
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

    /// Keeps a slot that the last map listed in every map until [`stop_listing`](Self::stop_listing).
    pub(crate) fn keep_listing(&mut self, slot: u32) {
        self.runs[self.last_runs[slot as usize] as usize].end = u32::MAX;
    }

    /// Makes the last map the last to list a slot that has been kept in them.
    pub(crate) fn stop_listing(&mut self, slot: u32) {
        self.runs[self.last_runs[slot as usize] as usize].end = self.safepoints.len() as u32;
    }

    /// The slots that have been written since a point.
    pub(crate) fn written_since(&self, point: Point) -> impl Iterator<Item = u32> {
        self.writes[point.writes as usize..].iter().map(|write| write.slot)
    }

    /// Runs the collector, which updates only the slots listed since it last ran.
    #[inline]
    pub(crate) fn collect(&mut self) {
        self.safepoints.push(self.now().node);
    }

    /// Ends the scan, so that questions can be asked.
    pub(crate) fn finish(&mut self, slots: &Slots) {
        if self.loads.is_empty() && self.runs.is_empty() {
            return;
        }
        let writes = self.writes.iter().zip(0..);
        self.index.fill(slots, writes.map(|(it, index)| (it.slot, (index, it.node))));
        if !self.safepoints.is_empty() {
            let runs = self.runs.iter().map(|&it| (it.slot as usize, it));
            self.runs_by_slot.fill(slots.count(), runs);
        }
    }

    #[inline]
    pub(crate) fn loads(&self) -> &[Load] {
        &self.loads
    }

    #[inline]
    pub(crate) fn exit(&self, node: Node) -> Point {
        let (writes, safepoints) = self.exits[node.index()];
        Point { node, writes, safepoints }
    }
}

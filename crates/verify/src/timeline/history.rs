//! What one slot holds at any point of a finished timeline.

use super::{Point, Run, Timeline};
use crate::content::Content;
use crate::flow::{Node, Reach, Tree};
use crate::slots::Slots;
use core::ops::ControlFlow::{self, Break, Continue};

/// The events that bear on one slot.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    timeline: &'a Timeline,
    slots: &'a Slots,
    tree: &'a Tree,
    slot: u32,
    /// Those of its whole group.
    writes: &'a [(u32, Node)],
}

/// Where a search goes on after a write to a neighbour, or after a safepoint that omits the slot.
#[derive(Clone, Copy)]
struct Passed {
    at: Point,
    is_omitted: bool,
}

impl<'a> History<'a> {
    #[inline(always)]
    pub(crate) fn new(timeline: &'a Timeline, slots: &'a Slots, tree: &'a Tree, slot: u32) -> Self {
        let writes = timeline.writes_by_group.get(slots.get(slot).group as usize);
        Self { timeline, slots, tree, slot, writes }
    }

    /// What the slot holds at a point. Where that depends on the path, the answer is the slot itself
    /// at the entry of the node given with it. Staleness is found only if `is_collected`.
    #[inline(always)]
    pub(crate) fn content(&self, at: Point, is_collected: bool) -> (Content, Node) {
        match self.last_event(at, is_collected) {
            Break(found) => found,
            Continue(passed) => self.content_beyond(passed, is_collected),
        }
    }

    #[inline(never)]
    fn content_beyond(self, mut passed: Passed, is_collected: bool) -> (Content, Node) {
        let mut is_stale = false;
        loop {
            is_stale |= passed.is_omitted;
            match self.last_event(passed.at, is_collected && !is_stale) {
                Break((content, node)) => return (content.stale_if(is_stale), node),
                Continue(next) => passed = next,
            }
        }
    }

    /// What the last event before a point says that the slot holds, unless it leaves that open.
    #[inline(always)]
    fn last_event(&self, at: Point, is_collected: bool) -> ControlFlow<(Content, Node), Passed> {
        let Timeline { writes, safepoints, .. } = self.timeline;
        let (earlier, later) =
            self.writes.split_at(self.writes.partition_point(|&(index, _)| index < at.writes));
        let write = || earlier.last().map(|&(index, _)| (index, writes[index as usize]));
        let mut before = earlier.last().map_or(Node::START, |&(_, node)| node);
        let mut after = later.first().map_or(Node::NONE, |&(_, node)| node);
        let mut is_omitted = false;
        if is_collected && !safepoints.is_empty() {
            let Run { start, end, .. } = self.listed_around(at.safepoints);
            is_omitted = start > write().map_or(0, |(_, write)| write.safepoints);
            if is_omitted {
                before = safepoints[start as usize - 1];
            }
            after = after.min(safepoints.get(end as usize).copied().unwrap_or(Node::NONE));
        }
        if let Reach::Entry(node) = self.tree.reach(at.node, before, after) {
            return Break((Content::slot(self.slot), node));
        }
        match write() {
            _ if is_omitted => Continue(Passed { at, is_omitted }),
            Some((_, write)) if write.slot == self.slot => Break((write.content, Node::START)),
            Some((writes, write)) if !self.slots.overlap(write.slot, self.slot) => {
                let at = Point { node: write.node, writes, safepoints: write.safepoints };
                Continue(Passed { at, is_omitted })
            }
            _ => Break((Content::NOTHING, Node::START)),
        }
    }

    /// The safepoints on both sides of a point that list the slot without a break.
    #[inline]
    fn listed_around(&self, safepoints: u32) -> Run {
        let runs = self.timeline.runs_by_slot.get(self.slot as usize);
        match runs.get(runs.partition_point(|run| run.end < safepoints)) {
            Some(&run) if run.start <= safepoints => run,
            _ => Run { slot: self.slot, start: safepoints, end: safepoints },
        }
    }
}

//! What one slot holds at any point of a finished timeline.

use super::writes::{Filed, Flanks};
use super::{Point, Run, Timeline};
use crate::content::Content;
use crate::flow::{Node, Reach, Tree};
use crate::slots::Slots;

/// The events that bear on one slot.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    timeline: &'a Timeline,
    slots: &'a Slots,
    tree: &'a Tree,
    slot: u32,
    /// Its writes, if no other slot overlaps it.
    own_writes: Option<&'a [Filed]>,
}

impl<'a> History<'a> {
    #[inline(always)]
    pub(crate) fn new(timeline: &'a Timeline, slots: &'a Slots, tree: &'a Tree, slot: u32) -> Self {
        Self { timeline, slots, tree, slot, own_writes: timeline.index.own(slots, slot) }
    }

    /// What the slot holds at a point. Where that depends on the path, the answer is the slot itself
    /// at the entry of the node given with it. Staleness is found only if `is_collected`.
    #[inline(always)]
    pub(crate) fn content(&self, at: Point, is_collected: bool) -> (Content, Node) {
        let Timeline { writes, index, .. } = self.timeline;
        let mut flanks = match self.own_writes {
            Some(list) => Flanks::within(list, at.writes),
            None => index.overlapping(self.slots, self.slot, at.writes),
        };
        let mut is_stale = false;
        if is_collected {
            match self.last_omission(at, flanks) {
                (Some(Reach::Entry(node)), _) => return (Content::slot(self.slot), node),
                (Some(Reach::Event), _) => is_stale = true,
                (None, after) => flanks.after = after,
            }
        }
        let before = flanks.before.map_or(Node::START, |(_, node)| node);
        let (content, node) = match self.tree.reach(at.node, before, flanks.after) {
            Reach::Entry(node) => (Content::slot(self.slot), node),
            Reach::Event => {
                let write = flanks.before.map(|(index, _)| writes[index as usize]);
                let own = write.filter(|it| it.slot == self.slot);
                (own.map_or(Content::NOTHING, |it| it.content), Node::START)
            }
        };
        (content.stale_if(is_stale), node)
    }

    /// How far back a search gets towards the last safepoint that omits the slot, if that is later
    /// than the last write. Also the node of the next write or omission.
    #[inline(never)]
    fn last_omission(&self, at: Point, flanks: Flanks) -> (Option<Reach>, Node) {
        let Timeline { writes, safepoints, .. } = self.timeline;
        if safepoints.is_empty() {
            return (None, flanks.after);
        }
        let Run { start, end, .. } = self.listed_around(at.safepoints);
        let after = flanks.after.min(safepoints.get(end as usize).copied().unwrap_or(Node::NONE));
        let written = flanks.before.map_or(0, |(index, _)| writes[index as usize].safepoints);
        let reach = || self.tree.reach(at.node, safepoints[start as usize - 1], after);
        ((start > written).then(reach), after)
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

//! Skips the blocks that cannot change a variable.
//!
//! Blocks are named by their position in [`ControlFlow::order`]. What reaches a block without
//! passing its immediate dominator lies after that dominator, and no later than the block's
//! *horizon*: the end of its loop, for a header, and otherwise just before the block. A variable
//! with no write in that span has the same value on entry as at the dominator's end. Jump pointers
//! up the dominator tree find the first block where that may not hold, in O(log depth).

use crate::entity::Table;
use crate::flow::ControlFlow;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rung {
    pub(super) dominator: u32,
    /// The last position that can flow back to this block, or 0 if nothing at or after it can.
    pub(super) horizon: u32,
    jump: u32,
    /// The greatest horizon from this block up to, but not including, `jump`.
    jump_horizon: u32,
    depth: u32,
}

#[derive(Debug, Default)]
pub(super) struct Ladder {
    pub(super) rungs: Table<u32, Rung>,
}

impl Ladder {
    pub(super) fn build(&mut self, flow: &ControlFlow) {
        self.rungs.clear();
        for (position, &block) in (0..).zip(flow.order()) {
            let dominator = flow.immediate_dominator(block).map_or(0, |above| flow.place(above));
            let size = flow.loop_blocks(block).len() as u32;
            let horizon = if size == 0 { 0 } else { position + size - 1 };
            self.rungs.push(Rung { dominator, horizon, ..Rung::default() });
        }
        if flow.is_irreducible() {
            self.widen_horizons(flow);
        }
        for position in 1..self.rungs.len() as u32 {
            let parent = self.rungs[self.rungs[position].dominator];
            let near = self.rungs[parent.jump];
            let even = parent.depth - near.depth == near.depth - self.rungs[near.jump].depth;
            let rung = &mut self.rungs[position];
            rung.depth = parent.depth + 1;
            (rung.jump, rung.jump_horizon) = if even {
                (near.jump, rung.horizon.max(parent.jump_horizon).max(near.jump_horizon))
            } else {
                (rung.dominator, rung.horizon)
            };
        }
    }

    /// In an irreducible graph, any chain of backward edges that stays after a block's dominator
    /// may lead to the block. Its horizon is the end of the run of such edges that covers it.
    fn widen_horizons(&mut self, flow: &ControlFlow) {
        let mut by_dominator: Vec<u32> = (1..self.rungs.len() as u32).collect();
        by_dominator.sort_by_key(|&position| self.rungs[position].dominator);
        // Disjoint spans of the backward edges whose targets are at or after `target`, last first.
        let mut runs: Vec<(u32, u32)> = Vec::new();
        for target in (1..self.rungs.len() as u32).rev() {
            let sources = flow.predecessors(flow.order()[target as usize]).iter();
            let last_source = sources.map(|&source| flow.place(source)).max();
            if let Some(mut end) = last_source.filter(|&source| source >= target) {
                while let Some(run) = runs.pop_if(|run| run.0 <= end) {
                    end = end.max(run.1);
                }
                runs.push((target, end));
            }
            while let Some(position) =
                by_dominator.pop_if(|position| self.rungs[*position].dominator + 1 == target)
            {
                let run = runs.get(runs.partition_point(|run| run.0 > position));
                if let Some(&(_, end)) = run.filter(|run| run.1 >= position) {
                    self.rungs[position].horizon = end;
                }
            }
        }
    }

    /// Climbs from `position` to the first block whose span, dominator included, has one of the
    /// two nearest writes: `before` the block, or else 0, and `after` its start.
    #[inline]
    pub(super) fn climb(&self, mut position: u32, before: u32, after: u32) -> u32 {
        loop {
            let rung = &self.rungs[position];
            if rung.dominator <= before || rung.horizon >= after {
                return position;
            }
            let can_jump = rung.jump > before && rung.jump_horizon < after;
            position = if can_jump { rung.jump } else { rung.dominator };
        }
    }
}

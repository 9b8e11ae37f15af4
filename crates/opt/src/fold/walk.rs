//! The order of the walk, which finds the dominator tree of the edges that are still taken.
//!
//! A block is ready when every forward edge into it has been taken or ruled out. Blocks are numbered
//! as they are visited, and the open scopes are a path down the tree. So the block belongs under the
//! deepest open scope whose visit is no later than that of its first live predecessor.
//! When one arm of a diamond is ruled out, the join thus keeps all that the other arm learnt.

use phinch_hir::{Block, Inst, Op};

use super::Fold;
use super::facts::Mark;
use super::memory::Moment;
use crate::side::{NONE, Side, terminator};

/// The edges out of a block that can be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leaves {
    Nowhere,
    Only(Block),
    Anywhere,
}

/// What comes into a block from later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entrance {
    Plain,
    /// Only back edges of its own loop.
    Header,
    /// An edge that need not have passed through the block before.
    Irreducible,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stop {
    pub(super) position: u32,
    pub(super) entrance: Entrance,
    /// The forward edges that are still undecided, and those that are taken.
    waiting: u32,
    live_edges: u32,
    /// The source of the last forward edge decided, and of the last one taken.
    last_seen: Block,
    live_source: Block,
    /// The earliest visit of a live predecessor, until the block gets its own.
    visit: u32,
    memory: Moment,
    next_ready: Option<Block>,
    leaves: Leaves,
    /// The block that has absorbed this one, or itself.
    pub(super) host: Block,
}

#[derive(Clone, Copy, Debug)]
struct Scope {
    visit: u32,
    mark: Mark,
    first_ready: Option<Block>,
}

#[derive(Debug, Default)]
pub(super) struct Walk {
    pub(super) stops: Side<Block, Stop>,
    scopes: Vec<Scope>,
    leaving: Vec<Block>,
    /// The blocks that were visited and have phis.
    pub(super) joins: Vec<Block>,
    /// Whether an edge has gone, or has another source.
    pub(super) has_new_edges: bool,
}

impl Walk {
    #[inline]
    pub(super) fn is_taken(&self, source: Block, target: Block) -> bool {
        match self.stops[source].leaves {
            Leaves::Nowhere => false,
            Leaves::Only(only) => only == target,
            Leaves::Anywhere => true,
        }
    }

    #[inline]
    pub(super) fn is_forward(&self, source: Block, target: Block) -> bool {
        self.stops[source].position < self.stops[target].position
    }
}

impl Fold<'_> {
    pub(super) fn walk_blocks(&mut self, unread: &mut Vec<Inst>) {
        self.count_edges();
        let mut next = Some(self.func.entry());
        while let Some(block) = next {
            self.visit += 1;
            let scope = Scope { visit: self.visit, mark: self.facts.mark(), first_ready: None };
            self.walk.scopes.push(scope);
            self.fold_chain(block, unread);
            next = self.next_ready();
        }
    }

    fn count_edges(&mut self) {
        let (walk, nobody) = (&mut *self.walk, Block::new(NONE as usize));
        walk.joins.clear();
        walk.has_new_edges = false;
        let unvisited = Stop {
            position: NONE,
            entrance: Entrance::Plain,
            waiting: 0,
            live_edges: 0,
            last_seen: nobody,
            live_source: nobody,
            visit: NONE,
            memory: Moment::START,
            next_ready: None,
            leaves: Leaves::Nowhere,
            host: nobody,
        };
        walk.stops.reset(self.func.block_count(), unvisited);
        for (position, &block) in (0..).zip(self.flow.order()) {
            let (mut waiting, mut entrance) = (0, Entrance::Plain);
            for &source in self.flow.predecessors(block) {
                if walk.stops[source].position != NONE {
                    waiting += 1;
                } else if !self.flow.dominates(block, source) {
                    entrance = Entrance::Irreducible;
                } else if entrance == Entrance::Plain {
                    entrance = Entrance::Header;
                }
            }
            let stop = &mut walk.stops[block];
            (stop.position, stop.waiting, stop.entrance) = (position, waiting, entrance);
            stop.host = block;
        }
    }

    fn next_ready(&mut self) -> Option<Block> {
        loop {
            let scope = self.walk.scopes.last_mut()?;
            if let Some(block) = scope.first_ready {
                scope.first_ready = self.walk.stops[block].next_ready;
                return Some(block);
            }
            self.facts.restore(scope.mark);
            self.walk.scopes.pop();
        }
    }

    /// Folds a block, and absorbs each next one that has no other way in.
    fn fold_chain(&mut self, host: Block, unread: &mut Vec<Inst>) {
        self.kept.clear();
        let Stop { live_edges, live_source, entrance, .. } = self.walk.stops[host];
        if live_edges == 1 && entrance != Entrance::Irreducible {
            self.assume_edge(terminator(self.func, self.walk.stops[live_source].host), host);
        }
        let mut block = host;
        loop {
            self.enter(block, host);
            unread.clear();
            unread.extend_from_slice(self.func.body(block));
            let leaves = self.fold_body(unread);
            self.walk.has_new_edges |= leaves != Leaves::Anywhere && !self.is_as_written(block);
            self.leave(block, leaves);
            let Leaves::Only(next) = leaves else { break };
            if !self.absorbs(host, block, next) {
                let jump = *unread.last().expect("a checked block has a terminator");
                if self.func.op(jump) != Op::Jump(next) {
                    self.func.replace(jump, Op::Jump(next), &[]);
                }
                self.keep(jump);
                break;
            }
            self.walk.has_new_edges = true;
            block = next;
        }
        self.func.set_body(host, self.kept);
    }

    /// Whether a block that leaves by one edge or by none has lost no edge.
    fn is_as_written(&self, block: Block) -> bool {
        let ending = terminator(self.func, block);
        match self.func.op(ending) {
            Op::Jump(_) => !self.kept.last().is_some_and(|&it| self.func.op(it).is_terminator()),
            _ => self.func.successors(block).is_empty(),
        }
    }

    fn enter(&mut self, block: Block, host: Block) {
        let stop = &mut self.walk.stops[block];
        (stop.visit, stop.host) = (self.visit, host);
        let entrance = stop.entrance;
        self.memory.enter(stop.memory, block, entrance);
        self.findings.has_loops |= entrance == Entrance::Header;
        self.is_in_loop = self.findings.has_loops && self.flow.loop_depth(block) > 0;
        if !self.func.phis(block).is_empty() {
            self.fold_phis(block, entrance);
        }
    }

    /// Takes `next` off the list of ready blocks, if it can become the rest of `host`.
    fn absorbs(&mut self, host: Block, block: Block, next: Block) -> bool {
        let stop = &self.walk.stops[next];
        let scope = self.walk.scopes.last_mut().expect("the host has a scope");
        let is_sole = stop.live_edges == 1 && stop.live_source == block;
        let absorbs = scope.first_ready == Some(next)
            && is_sole
            && stop.entrance == Entrance::Plain
            && (self.func.is_cold(host) || !self.func.is_cold(next));
        if absorbs {
            scope.first_ready = stop.next_ready;
        }
        absorbs
    }

    /// Decides the block's edges, and those of every block that so becomes unreachable.
    fn leave(&mut self, block: Block, leaves: Leaves) {
        self.walk.stops[block].leaves = leaves;
        let mut next = Some(block);
        while let Some(source) = next {
            for index in (0..self.func.successors(source).len()).rev() {
                let target = self.func.successors(source)[index];
                if std::mem::replace(&mut self.walk.stops[target].last_seen, source) != source {
                    self.decide_edge(source, target);
                }
            }
            next = self.walk.leaving.pop();
        }
    }

    #[inline]
    fn decide_edge(&mut self, source: Block, target: Block) {
        let is_taken = self.walk.is_taken(source, target);
        if is_taken && (self.arrivals.are_wanted || self.facts.has_renamed()) {
            self.pass_inputs(source, self.walk.stops[source].leaves, target);
        }
        if !self.walk.is_forward(source, target) {
            return;
        }
        let stop = &mut self.walk.stops[target];
        if is_taken {
            stop.memory = self.memory.arrive((stop.live_edges > 0).then_some(stop.memory));
            (stop.live_edges, stop.live_source) = (stop.live_edges + 1, source);
            stop.visit = stop.visit.min(self.visit);
        }
        stop.waiting -= 1;
        if stop.waiting > 0 {
            return;
        }
        // Later blocks may still lead here, and all that they share with it is its dominator.
        let visit = match stop.entrance {
            Entrance::Irreducible => {
                self.flow.immediate_dominator(target).map_or(NONE, |it| self.walk.stops[it].visit)
            }
            _ => stop.visit,
        };
        let walk = &mut *self.walk;
        if visit == NONE {
            walk.leaving.push(target);
            return;
        }
        let depth = match walk.scopes.last() {
            Some(top) if top.visit <= visit => walk.scopes.len(),
            _ => walk.scopes.partition_point(|scope| scope.visit <= visit),
        };
        walk.stops[target].next_ready = walk.scopes[depth - 1].first_ready.replace(target);
    }
}

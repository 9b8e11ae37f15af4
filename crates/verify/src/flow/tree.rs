//! The dominator tree, and how far up it a slot is certainly untouched.
//!
//! A node that can run between `n`'s immediate dominator and `n` comes after the dominator in the
//! order, and either before `n` or no later than `n`'s *horizon*: the end of the loops that start
//! between the two. Skew-binary jump pointers make every climb logarithmic.

use super::{Graph, Node};
use crate::input::push;
use alloc::vec::Vec;
use core::hint::select_unpredictable;

#[derive(Clone, Copy, Debug, Default)]
struct Branch {
    parent: Node,
    horizon: Node,
    /// An ancestor, and the furthest horizon from this node up to the one below that ancestor.
    jump: Node,
    jump_horizon: Node,
    depth: u32,
    /// The node's number in a preorder walk, and the size of its subtree.
    number: u32,
    size: u32,
    /// The start of the innermost loop around the node.
    loop_start: Node,
}

impl Branch {
    #[inline(always)]
    fn below(branches: &[Self], parent: Node, horizon: Node, loop_start: Node) -> Self {
        let above = &branches[parent.index()];
        let middle = &branches[above.jump.index()];
        let is_long = above.depth + branches[middle.jump.index()].depth == 2 * middle.depth;
        let furthest = horizon.max(above.jump_horizon).max(middle.jump_horizon);
        Self {
            parent,
            horizon,
            jump: select_unpredictable(is_long, middle.jump, parent),
            jump_horizon: select_unpredictable(is_long, furthest, horizon),
            depth: above.depth + 1,
            number: 0,
            size: 1,
            loop_start,
        }
    }
}

/// The nodes from the target of a back edge to the last one that can get back there.
#[derive(Clone, Copy, Debug)]
struct Loop {
    start: Node,
    end: Node,
}

impl Loop {
    const EVERYTHING: Self = Self { start: Node::START, end: Node::NONE };
}

/// Where a search for the last event before a point stops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// At the event that was last in the order: it is last on every path too.
    Event,
    /// At the entry of this node, where paths with different events may meet.
    Entry(Node),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    branches: Vec<Branch>,
    /// Last first. Any two are nested or apart.
    loops: Vec<Loop>,
    open: Vec<Loop>,
}

impl Tree {
    /// Makes each node's parent the common ancestor of its earlier predecessors and of its
    /// `semidominator`. False if some node has no earlier predecessor.
    pub(crate) fn build(
        &mut self,
        graph: &Graph,
        semidominator: impl Fn(Node) -> Option<Node>,
    ) -> bool {
        self.find_loops(graph);
        self.open.clear();
        self.branches.resize(graph.reachable(), Branch::default());
        let branches = &mut self.branches[..];
        branches[0] = Branch { size: 1, ..Branch::default() };
        let (mut unopened, mut innermost) = (&self.loops[..], Loop::EVERYTHING);
        let mut all_arrivals = graph.all_arrivals();
        all_arrivals.next();
        for (index, arrivals) in (1..branches.len()).zip(all_arrivals) {
            let node = Node::new(index);
            let (mut parent, others) = match arrivals {
                [first, others @ ..] if first.from < node => (first.from, others),
                _ => return false,
            };
            while innermost.end < node {
                self.open.pop();
                innermost = self.open.last().copied().unwrap_or(Loop::EVERYTHING);
            }
            let mut horizon = Node::START;
            if !others.is_empty() {
                for other in others.iter().map(|it| it.from).take_while(|&from| from < node) {
                    parent = common_ancestor(branches, parent, other);
                }
                if let Some(other) = semidominator(node) {
                    parent = common_ancestor(branches, parent, other);
                }
                if let [later @ .., next] = unopened
                    && next.start == node
                {
                    (unopened, innermost) = (later, *next);
                    push(&mut self.open, innermost);
                }
                if innermost.start > parent {
                    horizon = self.open[self.open.partition_point(|it| it.start <= parent)].end;
                }
            }
            branches[index] = Branch::below(branches, parent, horizon, innermost.start);
        }
        self.number();
        true
    }

    fn find_loops(&mut self, graph: &Graph) {
        self.loops.clear();
        self.open.clear();
        for (index, arrivals) in graph.all_arrivals().enumerate().rev() {
            let start = Node::new(index);
            let Some(last) = arrivals.last().filter(|it| it.from >= start) else { continue };
            let mut end = last.from;
            while let Some(inner) = self.open.pop_if(|it| it.start <= end) {
                end = end.max(inner.end);
            }
            push(&mut self.open, Loop { start, end });
            push(&mut self.loops, Loop { start, end });
        }
    }

    fn number(&mut self) {
        let branches = &mut self.branches[..];
        // First each node's distance from its parent in the walk, then the sums of those.
        for index in (1..branches.len()).rev() {
            let Branch { parent, size, .. } = branches[index];
            branches[index].number = branches[parent.index()].size;
            branches[parent.index()].size += size;
        }
        for index in 1..branches.len() {
            branches[index].number += branches[branches[index].parent.index()].number;
        }
    }

    /// Whether no back edge gets round a node that the tree takes for a dominator.
    pub(crate) fn allows_back_edges(&self, graph: &Graph) -> bool {
        self.loops.iter().all(|it| {
            let parent = self.branch(it.start).parent;
            graph.arrivals(it.start).iter().all(|arrival| self.dominates(parent, arrival.from))
        })
    }

    #[inline]
    fn branch(&self, node: Node) -> &Branch {
        &self.branches[node.index()]
    }

    /// Whether every path to `below`, which can run, passes `above`.
    #[inline]
    pub(crate) fn dominates(&self, above: Node, below: Node) -> bool {
        let number = self.branch(below).number;
        self.branches.get(above.index()).is_some_and(|it| number.wrapping_sub(it.number) < it.size)
    }

    /// Whether every path to `below` passes `above`, and after that no node later than `below`.
    #[inline]
    pub(crate) fn leads_straight(&self, above: Node, below: Node) -> bool {
        let branch = self.branches.get(below.index());
        branch.is_some_and(|it| it.loop_start <= above) && self.dominates(above, below)
    }

    /// Goes back from a point in `node`, given the nodes of the events that flank it in the order.
    #[inline]
    pub(crate) fn reach(&self, mut node: Node, before: Node, after: Node) -> Reach {
        if node == before {
            return Reach::Event;
        }
        loop {
            let branch = self.branch(node);
            let is_clear = branch.horizon < after;
            if (branch.parent <= before) | !is_clear {
                let is_there = (branch.parent == before) & is_clear;
                return if is_there { Reach::Event } else { Reach::Entry(node) };
            }
            let can_jump = (branch.jump > before) & (branch.jump_horizon < after);
            node = select_unpredictable(can_jump, branch.jump, branch.parent);
        }
    }
}

#[inline]
fn common_ancestor(branches: &[Branch], mut first: Node, mut second: Node) -> Node {
    // An ancestor comes before its descendants, so the later node can climb as far as the earlier.
    for _ in 0..8 {
        if first == second {
            return first;
        }
        let (early, late) = (first.min(second), &branches[first.max(second).index()]);
        (first, second) = (early, select_unpredictable(late.jump >= early, late.jump, late.parent));
    }
    distant_ancestor(branches, first, second)
}

/// Logarithmic even where two branches take turns in the order.
#[inline(never)]
fn distant_ancestor(branches: &[Branch], mut first: Node, mut second: Node) -> Node {
    let branch = |node: Node| &branches[node.index()];
    while first != second {
        if branch(first).depth < branch(second).depth {
            (first, second) = (second, first);
        }
        let (deep, shallow) = (branch(first), branch(second));
        if deep.depth > shallow.depth {
            let is_short = branch(deep.jump).depth >= shallow.depth;
            first = if is_short { deep.jump } else { deep.parent };
        } else if deep.jump == shallow.jump {
            (first, second) = (deep.parent, shallow.parent);
        } else {
            (first, second) = (deep.jump, shallow.jump);
        }
    }
    first
}

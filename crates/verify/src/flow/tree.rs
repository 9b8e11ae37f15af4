//! The dominator tree, and how far up it a slot is certainly untouched.
//!
//! A node that can run between `n`'s immediate dominator and `n` comes after the dominator in the
//! order, and either before `n` or no later than `n`'s *horizon*: the end of the loops that start
//! between the two. Skew-binary jump pointers make every climb logarithmic.

use super::{Graph, Node};
use alloc::vec::Vec;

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
}

/// The nodes from the target of a back edge to the last one that can get back there.
#[derive(Clone, Copy, Debug)]
struct Loop {
    start: Node,
    end: Node,
}

/// Where a search for the last event before a point stops.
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
        self.branches.clear();
        self.branches.push(Branch { size: 1, ..Branch::default() });
        let mut unopened = self.loops.len();
        for node in (1..graph.reachable()).map(Node::new) {
            let (mut parent, others) = match graph.arrivals(node) {
                [first, others @ ..] if first.from < node => (first.from, others),
                _ => return false,
            };
            let mut horizon = Node::START;
            if !others.is_empty() {
                let earlier = others.iter().map(|it| it.from).take_while(|&from| from < node);
                for other in earlier.chain(semidominator(node)) {
                    parent = self.common_ancestor(parent, other);
                }
                while self.open.pop_if(|it| it.end < node).is_some() {}
                if let Some(&next) = self.loops[..unopened].last().filter(|it| it.start == node) {
                    self.open.push(next);
                    unopened -= 1;
                }
                let outermost = self.open.partition_point(|it| it.start <= parent);
                horizon = self.open.get(outermost).map_or(Node::START, |it| it.end);
            }
            self.add(parent, horizon);
        }
        self.number();
        true
    }

    fn find_loops(&mut self, graph: &Graph) {
        self.loops.clear();
        self.open.clear();
        for start in (1..graph.reachable()).rev().map(Node::new) {
            let Some(last) = graph.arrivals(start).last().filter(|it| it.from >= start) else {
                continue;
            };
            let mut end = last.from;
            while let Some(inner) = self.open.pop_if(|it| it.start <= end) {
                end = end.max(inner.end);
            }
            self.open.push(Loop { start, end });
            self.loops.push(Loop { start, end });
        }
    }

    #[inline]
    fn add(&mut self, parent: Node, horizon: Node) {
        let above = self.branch(parent);
        let middle = self.branch(above.jump);
        let is_long = above.depth - middle.depth == middle.depth - self.branch(middle.jump).depth;
        let (jump, jump_horizon) = match is_long {
            true => (middle.jump, horizon.max(above.jump_horizon).max(middle.jump_horizon)),
            false => (parent, horizon),
        };
        let depth = above.depth + 1;
        self.branches.push(Branch {
            parent,
            horizon,
            jump,
            jump_horizon,
            depth,
            number: 0,
            size: 1,
        });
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

    fn common_ancestor(&self, mut first: Node, mut second: Node) -> Node {
        while first != second {
            if self.branch(first).depth < self.branch(second).depth {
                (first, second) = (second, first);
            }
            let (deep, shallow) = (self.branch(first), self.branch(second));
            if deep.depth > shallow.depth {
                let is_short = self.branch(deep.jump).depth >= shallow.depth;
                first = if is_short { deep.jump } else { deep.parent };
            } else if deep.jump == shallow.jump {
                (first, second) = (deep.parent, shallow.parent);
            } else {
                (first, second) = (deep.jump, shallow.jump);
            }
        }
        first
    }

    /// Whether every path to `below`, which can run, passes `above`.
    #[inline]
    pub(crate) fn dominates(&self, above: Node, below: Node) -> bool {
        let number = self.branch(below).number;
        self.branches.get(above.index()).is_some_and(|it| number.wrapping_sub(it.number) < it.size)
    }

    /// Goes back from a point in `node`, given the nodes of the events that flank it in the order.
    #[inline]
    pub(crate) fn reach(&self, mut node: Node, before: Node, after: Node) -> Reach {
        if node == before {
            return Reach::Event;
        }
        loop {
            let branch = self.branch(node);
            if branch.jump > before && branch.jump_horizon < after {
                node = branch.jump;
            } else if branch.parent < before || branch.horizon >= after {
                return Reach::Entry(node);
            } else if branch.parent == before {
                return Reach::Event;
            } else {
                node = branch.parent;
            }
        }
    }
}

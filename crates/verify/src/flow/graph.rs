//! Numbers the pieces of the allocated code in a given order, and finds their predecessors.

use crate::buckets::Buckets;
use crate::input::Input;
use alloc::vec::Vec;
use phinch_lir::{Block, Edge, Function};

/// A piece of straight-line code, by its place in the order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(u32);

impl Node {
    /// The empty node before the entry block, where nothing holds anything.
    pub(crate) const START: Self = Self(0);
    /// Later than every node.
    pub(crate) const NONE: Self = Self(u32::MAX);

    #[inline]
    pub(crate) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a node stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    Start,
    Block(Block),
    /// The moves on an edge. They follow the block that the edge leaves.
    Edge(Edge),
}

/// One way into a node. The edge means nothing if it comes from the start.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrival {
    pub(crate) from: Node,
    pub(crate) edge: Edge,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    parts: Vec<Part>,
    /// By block.
    nodes: Vec<Node>,
    reachable: usize,
    /// By edge: whether it has moves, if any has.
    is_split: Vec<bool>,
    /// The arrivals, each with its node, before they are sorted.
    ways: Vec<(Node, Arrival)>,
    arrivals: Buckets<Arrival>,
}

impl Graph {
    /// `order` has every block, and the `reachable` ones first.
    pub(crate) fn build(&mut self, input: Input<'_>, order: &[Block], reachable: usize) {
        let Input { function, allocation } = input;
        self.parts.clear();
        self.parts.push(Part::Start);
        self.nodes.resize(function.block_count(), Node::START);
        let splits = allocation.edge_moves.chunk_by(|one, next| one.edge == next.edge).count();
        self.parts.reserve(order.len() + splits);
        if splits == 0 {
            self.parts.extend(order.iter().map(|&block| Part::Block(block)));
            (1..).zip(order).for_each(|(node, block)| self.nodes[block.index()] = Node(node));
        } else {
            self.is_split.clear();
            self.is_split.resize(function.edge_count(), false);
            allocation.edge_moves.iter().for_each(|it| self.is_split[it.edge.index()] = true);
            for &block in order {
                self.nodes[block.index()] = Node::new(self.parts.len());
                self.parts.push(Part::Block(block));
                let split = function.edges(block).filter(|edge| self.is_split[edge.index()]);
                self.parts.extend(split.map(Part::Edge));
            }
        }
        self.reachable = order.get(reachable).map_or(self.parts.len(), |&it| self.node(it).index());
        self.link(function, splits > 0);
    }

    fn link(&mut self, function: &Function, has_splits: bool) {
        let nodes = &self.nodes[..];
        self.ways.clear();
        self.ways.reserve(function.edge_count() + self.parts.len() - nodes.len());
        self.ways.push((nodes[function.entry().index()], Arrival::default()));
        for (&part, from) in self.parts[..self.reachable].iter().zip((0..).map(Node)) {
            let mut add = |to, edge| self.ways.push((to, Arrival { from, edge }));
            let target = |edge| nodes[function.target(edge).index()];
            match part {
                Part::Block(block) => {
                    let mut split = from;
                    for edge in function.edges(block) {
                        if has_splits && self.is_split[edge.index()] {
                            split.0 += 1;
                            add(split, edge);
                        } else {
                            add(target(edge), edge);
                        }
                    }
                }
                Part::Edge(edge) => add(target(edge), edge),
                Part::Start => {}
            }
        }
        let ways = self.ways.iter().map(|&(to, arrival)| (to.index(), arrival));
        self.arrivals.fill(self.parts.len(), ways);
    }

    /// What each node stands for.
    #[inline]
    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    #[inline]
    pub(crate) fn part(&self, node: Node) -> Part {
        self.parts[node.index()]
    }

    #[inline]
    pub(crate) fn node(&self, block: Block) -> Node {
        self.nodes[block.index()]
    }

    /// The number of nodes that can run. They come first.
    #[inline]
    pub(crate) fn reachable(&self) -> usize {
        self.reachable
    }

    /// The [arrivals](Self::arrivals) at each node.
    #[inline]
    pub(crate) fn all_arrivals(
        &self,
    ) -> impl DoubleEndedIterator<Item = &[Arrival]> + ExactSizeIterator {
        self.arrivals.iter()
    }

    /// The ways into a node that can run, sorted by where they come from.
    #[inline]
    pub(crate) fn arrivals(&self, node: Node) -> &[Arrival] {
        self.arrivals.get(node.index())
    }
}

//! Numbers the pieces of the allocated code in a given order, and finds their predecessors.

use crate::Input;
use crate::buckets::Buckets;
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
    /// By edge: whether it has moves.
    is_split: Vec<bool>,
    /// The arrivals at each block, and at the node of each split edge, before they are sorted.
    into_blocks: Vec<(Block, Arrival)>,
    into_edges: Vec<(Node, Arrival)>,
    arrivals: Buckets<Arrival>,
}

impl Graph {
    /// `order` has every block, and the `reachable` ones first.
    pub(crate) fn build(&mut self, input: Input<'_>, order: &[Block], reachable: usize) {
        let Input { function, allocation } = input;
        self.parts.clear();
        self.parts.push(Part::Start);
        self.nodes.resize(function.block_count(), Node::START);
        self.is_split.clear();
        self.is_split.resize(function.edge_count(), false);
        allocation.edge_moves.iter().for_each(|it| self.is_split[it.edge.index()] = true);
        self.into_edges.clear();
        self.into_blocks.clear();
        self.into_blocks.push((function.entry(), Arrival::default()));
        order[..reachable].iter().for_each(|&block| self.add(function, block));
        self.reachable = self.parts.len();
        let live = self.into_blocks.len();
        order[reachable..].iter().for_each(|&block| self.add(function, block));
        let into_blocks = self.into_blocks[..live].iter();
        let arrivals = into_blocks.map(|&(block, arrival)| (self.nodes[block.index()], arrival));
        let arrivals = arrivals.chain(self.into_edges.iter().copied());
        self.arrivals.fill(self.parts.len(), arrivals.map(|(to, arrival)| (to.index(), arrival)));
    }

    #[inline]
    fn add(&mut self, function: &Function, block: Block) {
        let from = Node::new(self.parts.len());
        self.nodes[block.index()] = from;
        self.parts.push(Part::Block(block));
        let mut is_any_split = false;
        for edge in function.edges(block) {
            if self.is_split[edge.index()] {
                is_any_split = true;
            } else {
                self.into_blocks.push((function.target(edge), Arrival { from, edge }));
            }
        }
        if is_any_split {
            for edge in function.edges(block).filter(|edge| self.is_split[edge.index()]) {
                let moves = Node::new(self.parts.len());
                self.parts.push(Part::Edge(edge));
                self.into_edges.push((moves, Arrival { from, edge }));
                self.into_blocks.push((function.target(edge), Arrival { from: moves, edge }));
            }
        }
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

    /// The ways into a node that can run, sorted by where they come from.
    #[inline]
    pub(crate) fn arrivals(&self, node: Node) -> &[Arrival] {
        self.arrivals.get(node.index())
    }
}

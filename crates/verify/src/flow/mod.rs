//! The control flow of the allocated code: its nodes in order, and their dominators.
//!
//! Any order is sound in which each reachable block follows one of its predecessors. It is a good
//! one if loops are contiguous, because then few writes lie between a store and its loads.

mod graph;
mod order;
mod tree;

pub(crate) use graph::{Arrival, Graph, Node, Part};
pub(crate) use tree::{Reach, Tree};

use crate::input::Input;
use order::Order;

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    pub(crate) graph: Graph,
    pub(crate) tree: Tree,
    order: Order,
}

impl Flow {
    /// Takes the blocks as the function has them. False if that order is not sound, or if the
    /// forward edges alone do not give the dominators.
    pub(crate) fn follow_layout(&mut self, input: Input<'_>) -> bool {
        let blocks = input.function.blocks();
        self.graph.build(input, blocks, blocks.len());
        self.tree.build(&self.graph, |_| None) && self.tree.allows_back_edges(&self.graph)
    }

    /// Finds a good order for any function.
    pub(crate) fn reorder(&mut self, input: Input<'_>) {
        let Self { graph, tree, order } = self;
        order.find(input.function);
        graph.build(input, order.blocks(), order.reachable());
        let is_sound = tree.build(graph, |node| match graph.part(node) {
            Part::Block(block) => order.semidominator(block).map(|it| graph.node(it)),
            _ => None,
        });
        debug_assert!(is_sound && tree.allows_back_edges(graph));
    }
}

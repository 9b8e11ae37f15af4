//! The shape of the control flow: loops, a block order, positions and frequencies.
//!
//! Needs: any function.
//! Gives: the reachable blocks in an order where every loop is contiguous, starts with its header,
//! and every edge that does not go to the header of a loop around it goes forwards.
//!
//! Clients split critical edges with blocks that only jump, often a third of all. Such a block is
//! left out of the order: it becomes part of the [`Route`] from its predecessor to its successor.
//!
//! ```text
//! b0 -> b1    b1 -> b2, b3    b2 -> (return)    b3 -> b1, and b3 does work
//!
//! order b0 b1 b3 b2, for b1 and b3 are a loop; b1 runs 8 times, b3 about 7, b2 about once
//! ```

mod forest;
mod frequency;

use crate::table::{Key, Span, Table};
use alloc::vec::Vec;
use phinch_lir::{Block, Edge, Function};

/// A point along the block order. Each block has one for its parameters, one for each instruction,
/// and one for its edge arguments. The first is 1.
pub(crate) type Position = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LoopId(u32);

impl LoopId {
    /// The whole function, which spares the passes a special case for blocks outside loops.
    pub(crate) const ROOT: Self = Self(0);
}

impl Key for LoopId {
    #[inline]
    fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Loop {
    pub(crate) header: Block,
    pub(crate) parent: LoopId,
    /// Its blocks in [`Flow::order`], those of inner loops included.
    pub(crate) blocks: Span,
    pub(crate) start: Position,
    pub(crate) end: Position,
    /// The number of loops around it, and the most that nest within it.
    pub(crate) depth: u32,
    pub(crate) height: u32,
    /// Whether it, or a loop within it, can be entered other than at its header.
    pub(crate) is_irreducible: bool,
}

impl Loop {
    #[inline]
    pub(crate) fn contains(&self, position: Position) -> bool {
        self.start <= position && position <= self.end
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockFlow {
    /// The positions of its parameters and of its edge arguments; 0 if it is not in the order.
    pub(crate) start: Position,
    pub(crate) exit: Position,
    pub(crate) innermost: LoopId,
    pub(crate) is_header: bool,
    /// Whether several routes lead to it.
    is_join: bool,
    /// Whether a route from it has arguments.
    pub(crate) has_arguments: bool,
    pub(crate) frequency: f32,
    leaving: Span,
    /// The numbers of the routes into it.
    pub(crate) incoming: Span,
}

/// A way from one block of the order to another.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Route {
    pub(crate) target: Block,
    /// The edge that enters the target, and the block that it leaves: the source, or the one passed.
    pub(crate) edge: Edge,
    pub(crate) via: Block,
    pub(crate) frequency: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Incoming {
    pub(crate) source: Block,
    pub(crate) edge: Edge,
    pub(crate) via: Block,
    pub(crate) frequency: f32,
}

/// Whether the moves of the edge out of `block` can run before its last instruction.
#[inline]
pub(crate) fn moves_can_precede(function: &Function, block: Block) -> bool {
    let jump = function.terminator(block);
    function.edges(block).len() == 1
        && function.operand_range(jump).is_empty()
        && !function.is_safepoint(jump)
}

#[derive(Debug, Default)]
pub(crate) struct Flow {
    pub(crate) order: Vec<Block>,
    pub(crate) blocks: Table<Block, BlockFlow>,
    /// Inner loops come before the loops around them, but for the root.
    pub(crate) loops: Table<LoopId, Loop>,
    /// The edges that enter a loop past its header, sorted, each with the outermost such loop.
    pub(crate) side_entries: Vec<(Edge, LoopId)>,
    /// The number of reachable blocks that routes pass through.
    pub(crate) passed: usize,
    /// By the edge that they start with.
    routes: Vec<Route>,
    incoming: Vec<Incoming>,
    forest: forest::Search,
    /// By instruction: how many before it have effects.
    effects_before: Vec<u32>,
}

impl Flow {
    pub(crate) fn compute(&mut self, function: &Function) {
        self.find_loops(function);
        self.order_blocks();
        self.number_positions(function);
        self.estimate_frequencies(function);
    }

    #[inline]
    pub(crate) fn leaving(&self, block: &BlockFlow) -> &[Route] {
        &self.routes[block.leaving.range()]
    }

    /// The routes from reachable blocks into `block`: forward edges first, then back edges.
    #[inline]
    pub(crate) fn incoming(&self, block: Block) -> &[Incoming] {
        &self.incoming[self.blocks[block].incoming.range()]
    }

    /// The routes with these numbers.
    #[inline]
    pub(crate) fn numbered(&self, routes: Span) -> &[Incoming] {
        &self.incoming[routes.range()]
    }

    pub(crate) fn route_count(&self) -> usize {
        self.incoming.len()
    }

    /// The numbers of the routes into a header: those from outside its loop, and the back edges.
    pub(crate) fn entrances_and_back_edges(&self, header: Block) -> (Span, Span) {
        let is_entrance = |route: &Incoming| !self.is_back_edge(route.source, header);
        let Span { start, end } = self.blocks[header].incoming;
        let middle = start + self.incoming(header).partition_point(is_entrance) as u32;
        (Span { start, end: middle }, Span { start: middle, end })
    }

    #[inline]
    pub(crate) fn is_back_edge(&self, source: Block, target: Block) -> bool {
        self.blocks[target].start <= self.blocks[source].start
    }

    /// Every loop but the root, each before the loops within it.
    pub(crate) fn loops_outside_in(&self) -> impl DoubleEndedIterator<Item = LoopId> + use<> {
        (1..self.loops.len() as u32).rev().map(LoopId)
    }

    /// Deals the blocks out in reverse postorder, each to the next place of its own loop.
    fn order_blocks(&mut self) {
        self.order.clear();
        self.order.resize(self.forest.postorder.len(), Block::default());
        self.loops[LoopId::ROOT].blocks = Span::default();
        for &block in self.forest.postorder.iter().rev() {
            let BlockFlow { innermost, is_header, .. } = self.blocks[block];
            if is_header {
                let Loop { parent, blocks, .. } = self.loops[innermost];
                let start = self.loops[parent].blocks.end;
                self.loops[parent].blocks.end += blocks.end;
                self.loops[innermost].blocks = Span { start, end: start };
                self.loops[innermost].depth = self.loops[parent].depth + 1;
            }
            let place = &mut self.loops[innermost].blocks.end;
            self.order[*place as usize] = block;
            *place += 1;
        }
    }

    /// Also turns each block's count of incoming edges into room for them.
    fn number_positions(&mut self, function: &Function) {
        let (mut position, mut edges) = (1, 0);
        for &block in &self.order {
            let flow = &mut self.blocks[block];
            flow.start = position;
            flow.exit = position + function.instructions(block).len() as u32 + 1;
            position = flow.exit + 1;
            let count = flow.incoming.end;
            flow.is_join = count > 1;
            flow.incoming = Span { start: edges, end: edges };
            edges += count;
        }
        self.incoming.clear();
        self.incoming.resize(edges as usize, Incoming::default());
        for id in self.loops_outside_in().chain([LoopId::ROOT]) {
            let found = &mut self.loops[id];
            found.start = self.blocks[found.header].start;
            found.end = self.blocks[self.order[found.blocks.end as usize - 1]].exit;
        }
    }
}

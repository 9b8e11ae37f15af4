//! The order of the blocks in memory, and where each jump really goes.
//!
//! Cold blocks go last. A block that only jumps is left out, and its label is its target's.

use super::buffer::Label;
use super::lean::Lean;
use crate::instruction::{Op, Processor, Selection};
use crate::tables::Built;
use phinch_hir::ControlFlow;
use phinch_lir::{Allocation, Block, Edge, Function};

#[derive(Clone, Copy, Debug)]
struct Placement {
    destination: Block,
    first_move: u32,
    /// A later block jumps to it, or it completes the frame, so it stays even if it is empty.
    is_pinned: bool,
    is_aligned: bool,
    framing: Framing,
}

/// What frame a block runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Lean,
    /// It starts by making the lean frame whole.
    Completes,
    Whole,
}

impl Framing {
    #[inline]
    pub(super) fn built(self) -> Built {
        if self == Self::Lean { Built::Lean } else { Built::Whole }
    }
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    order: Vec<Block>,
    blocks: Vec<Placement>,
    /// By edge: whether it has moves, or takes the whole frame down to the lean one.
    has_code: Vec<bool>,
}

impl Layout {
    pub(super) fn compute(
        &mut self,
        flow: &ControlFlow,
        selection: &Selection<impl Processor>,
        lowered: &Function,
        allocation: &Allocation,
        lean: &Lean,
    ) {
        self.has_code.clear();
        self.has_code.resize(lowered.edge_count(), false);
        allocation.edge_moves.iter().for_each(|it| self.has_code[it.edge.index()] = true);
        self.place_frames(lowered, lean);
        self.skip_empty_blocks(selection, lowered, allocation);

        self.order.clear();
        for cold in [false, true] {
            let is_due = |block: &Block| {
                self.blocks[block.index()].destination == *block && lowered.is_cold(*block) == cold
            };
            self.order.extend(lowered.blocks().iter().copied().filter(is_due));
        }
        for &block in self.order.iter().take_while(|&&block| !lowered.is_cold(block)) {
            let heads_loop = !flow.loop_blocks(flow.order()[block.index()]).is_empty();
            self.blocks[block.index()].is_aligned = heads_loop;
        }
    }

    fn place_frames(&mut self, lowered: &Function, lean: &Lean) {
        self.blocks.clear();
        self.blocks.extend(lowered.blocks().iter().map(|&destination| Placement {
            destination,
            first_move: 0,
            is_pinned: false,
            is_aligned: false,
            framing: Framing::Whole,
        }));
        lean.blocks().for_each(|block| self.blocks[block.index()].framing = Framing::Lean);
        lean.returns().iter().for_each(|edge| self.has_code[edge.index()] = true);
        for edge in lean.blocks().flat_map(|block| lowered.edges(block)) {
            let target = &mut self.blocks[lowered.target(edge).index()];
            if target.framing == Framing::Whole {
                (target.framing, target.is_pinned) = (Framing::Completes, true);
            }
        }
    }

    fn skip_empty_blocks(
        &mut self,
        selection: &Selection<impl Processor>,
        lowered: &Function,
        it: &Allocation,
    ) {
        let mut first_move = it.moves.len();
        for &block in lowered.blocks().iter().rev() {
            let (first, end_move) = (lowered.first_instruction(block), first_move);
            while first_move > 0 && it.moves[first_move - 1].before >= first {
                first_move -= 1;
            }
            self.blocks[block.index()].first_move = first_move as u32;
            let only_jumps = matches!(selection.instructions[first.index()].0, Op::Jump);
            if !only_jumps || first_move != end_move {
                continue;
            }
            let edge = edge(lowered, block, 0);
            let target = &mut self.blocks[lowered.target(edge).index()];
            target.is_pinned |= lowered.target(edge) <= block;
            let destination = target.destination;
            if !self.has_code[edge.index()] && !self.blocks[block.index()].is_pinned {
                self.blocks[block.index()].destination = destination;
            }
        }
    }

    pub(super) fn order(&self) -> &[Block] {
        &self.order
    }

    /// The block that really runs when control goes to this one.
    #[inline]
    pub(super) fn destination(&self, block: Block) -> Block {
        self.blocks[block.index()].destination
    }

    #[inline]
    pub(super) fn label(&self, block: Block) -> Label {
        Label(self.destination(block).index() as u32)
    }

    #[inline]
    pub(super) fn first_move(&self, block: Block) -> usize {
        self.blocks[block.index()].first_move as usize
    }

    #[inline]
    pub(super) fn is_aligned(&self, block: Block) -> bool {
        self.blocks[block.index()].is_aligned
    }

    #[inline]
    pub(super) fn framing(&self, block: Block) -> Framing {
        self.blocks[block.index()].framing
    }

    #[inline]
    pub(super) fn has_code(&self, edge: Edge) -> bool {
        self.has_code[edge.index()]
    }
}

/// A block's edge, by its position among them.
#[inline]
pub(super) fn edge(lowered: &Function, block: Block, position: usize) -> Edge {
    lowered.edges(block).nth(position).expect("lowering made the edge")
}

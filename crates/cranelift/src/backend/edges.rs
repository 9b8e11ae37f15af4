//! Finds the blocks that HIR can do without: those that only jump on, and those that only one jump
//! leads to. A front end makes many of both, and every later pass would pay for each.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Block, BlockCall, Function, InstructionData};

/// A jump with more arguments is not skipped, since every edge into its block would repeat them.
const FEW_ARGUMENTS: usize = 8;

#[derive(Default)]
pub(super) struct Edges {
    blocks: Vec<Facts>,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    is_seen: bool,
    /// How many edges end here, once they are followed. It may be too many, but never too few.
    arrivals: u8,
    /// Where the block leads, if it does nothing else. That block does something.
    onward: Option<BlockCall>,
}

impl Edges {
    pub(super) fn find(&mut self, func: &Function) {
        let (dfg, layout) = (&func.dfg, &func.layout);
        self.blocks.clear();
        self.blocks.resize(dfg.num_blocks(), Facts::default());
        // Only a jump to a later block is skipped, so there is no circle.
        let mut next = layout.last_block();
        while let Some(block) = next {
            next = layout.prev_block(block);
            if let Some(first) = layout.first_inst(block)
                && let InstructionData::Jump { destination, .. } = dfg.insts[first]
                && next.is_some()
                && self.blocks[destination.block(&dfg.value_lists).index()].is_seen
                && dfg.num_block_params(block) == 0
                && destination.len(&dfg.value_lists) <= FEW_ARGUMENTS
                && !layout.is_cold(block)
            {
                self.blocks[block.index()].onward = Some(self.follow(func, destination));
            }
            self.blocks[block.index()].is_seen = true;
        }
        for block in layout.blocks() {
            let Some(last) = layout.last_inst(block) else { continue };
            if self.blocks[block.index()].onward.is_none() {
                for &edge in
                    dfg.insts[last].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
                {
                    let target = self.follow(func, edge).block(&dfg.value_lists);
                    let arrivals = &mut self.blocks[target.index()].arrivals;
                    *arrivals = arrivals.saturating_add(1);
                }
            }
        }
    }

    /// The edge that does the same, and skips the blocks that only jump on.
    #[inline]
    pub(super) fn follow(&self, func: &Function, edge: BlockCall) -> BlockCall {
        self.blocks[edge.block(&func.dfg.value_lists).index()].onward.unwrap_or(edge)
    }

    #[inline]
    pub(super) fn has_one_way_in(&self, block: Block) -> bool {
        self.blocks[block.index()].arrivals == 1
    }
}

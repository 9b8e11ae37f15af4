//! Shrink-wrapping: finds the blocks near the entry that can return without the whole frame.
//!
//! These *lean* blocks make no call and touch no slot, and only lean blocks lead to them. They
//! save just the registers that they write, and do not test the stack. Each other block that they
//! lead to has no other predecessor, and starts by building the rest of the frame.

use crate::x64::abi;
use crate::x64::instruction::{Address, Base, Op, Selection};
use phinch_hir::ControlFlow;
use phinch_lir::{Allocation, Block, Function, Location};

/// An early return is near the entry. This bounds the search, and the copies of the prologue.
const MOST_BLOCKS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Lean {
    /// The entry first, or none at all. Each has a bit for every register that it names.
    blocks: Vec<(Block, u32)>,
}

pub(super) struct Search<'a> {
    pub(super) flow: &'a ControlFlow,
    pub(super) selection: &'a Selection,
    pub(super) lowered: &'a Function,
    pub(super) allocation: &'a Allocation,
}

impl Lean {
    pub(super) fn clear(&mut self) {
        self.blocks.clear();
    }

    pub(super) fn find(&mut self, search: &Search<'_>) {
        self.blocks.extend(search.candidate(Block::new(0)));
        for index in 0..MOST_BLOCKS {
            let Some(&(block, _)) = self.blocks.get(index) else { break };
            for target in search.targets(block) {
                if self.blocks.len() < MOST_BLOCKS && !self.contains(target) {
                    self.blocks.extend(search.candidate(target));
                }
            }
        }
        let returns = |block| matches!(search.terminator(block), Op::Return);
        while self.blocks().any(returns) {
            let Some(index) = self.blocks().position(|it| !self.can_keep(search, it)) else {
                return;
            };
            self.blocks.remove(index);
        }
        self.clear();
    }

    fn can_keep(&self, search: &Search<'_>, block: Block) -> bool {
        let Search { lowered, allocation, .. } = search;
        let is_useful = lowered.edges(block).next().is_none()
            || search.targets(block).any(|target| self.contains(target));
        is_useful
            && search.predecessors(block).all(|source| self.contains(source))
            && lowered.edges(block).all(|edge| {
                let target = lowered.target(edge);
                self.contains(target)
                    || search.predecessors(target).len() == 1
                        && allocation.moves_on(edge).is_empty()
            })
    }

    fn contains(&self, block: Block) -> bool {
        self.blocks().any(|it| it == block)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = Block> {
        self.blocks.iter().map(|it| it.0)
    }

    /// A bit for each register that the lean blocks name, if there are any such blocks.
    pub(super) fn registers(&self) -> Option<u32> {
        self.blocks.iter().map(|it| it.1).reduce(|left, right| left | right)
    }
}

impl Search<'_> {
    /// The block and its registers, unless it needs the frame.
    fn candidate(&self, block: Block) -> Option<(Block, u32)> {
        let Self { selection, lowered, allocation, .. } = self;
        let mut registers = 0;
        let mut note = |location: Location| {
            registers |= location.as_register().map_or(0, |it| 1 << abi::index_of(it));
            location.as_slot().is_none()
        };
        let needs_frame = |op: &Op| match op {
            Op::Address(_, Address { base, .. }) => *base == Base::Locals,
            _ => matches!(op, Op::Call(_) | Op::CallIndirect | Op::Switch { .. }),
        };
        if lowered.instructions(block).any(|it| needs_frame(&selection.instructions[it.index()].0))
        {
            return None;
        }
        let (first, last) = (lowered.first_instruction(block), lowered.terminator(block));
        let operands = lowered.operand_range(first).start..lowered.operand_range(last).end;
        let moves = &allocation.moves[allocation.moves.partition_point(|it| it.before < first)..];
        let on_edges = lowered.edges(block).flat_map(|edge| allocation.moves_on(edge));
        let is_lean = allocation.locations[operands].iter().all(|&it| note(it))
            && moves.iter().take_while(|it| it.before <= last).all(|it| note(it.to))
            && on_edges.map(|it| it.to).all(&mut note);
        is_lean.then_some((block, registers))
    }

    fn terminator(&self, block: Block) -> Op {
        self.selection.instructions[self.lowered.terminator(block).index()].0
    }

    fn targets(&self, block: Block) -> impl Iterator<Item = Block> {
        self.lowered.edges(block).map(|edge| self.lowered.target(edge))
    }

    fn predecessors(&self, block: Block) -> impl ExactSizeIterator<Item = Block> {
        let sources = self.flow.predecessors(self.flow.order()[block.index()]).iter();
        sources.map(|&source| Block::new(self.flow.position(source).expect("it is reachable")))
    }
}

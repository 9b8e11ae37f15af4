//! Shrink-wrapping: finds the blocks near the entry that can return without the whole frame.
//!
//! These *lean* blocks make no call and touch no slot. They save just the registers that they
//! write, and do not test the stack. Each other block that they lead to has no other predecessor,
//! and starts by building the rest of the frame. A cold block may come back to a lean one, if only
//! lean ones follow; its edge takes the rest of the frame down again:
//!
//! ```text
//! entry:      branch %full, grow, put     ; lean
//! grow: cold  call @grow(); jump put      ; builds the frame, calls, takes it down
//! put:        store [%p], %x; return      ; lean
//! ```

use crate::instruction::{Area, Op, Processor, Selection};
use phinch_hir::ControlFlow;
use phinch_lir::{Allocation, Block, Edge, Function, Location};

/// An early return is near the entry. This bounds the search, and the copies of the prologue.
const MOST_BLOCKS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Lean {
    /// The entry first, or none at all. Each has a bit for every register that it names.
    blocks: Vec<(Block, u64)>,
    /// The edges from other blocks to lean ones.
    returns: Vec<Edge>,
}

pub(super) struct Search<'a, P: Processor> {
    pub(super) flow: &'a ControlFlow,
    pub(super) selection: &'a Selection<P>,
    pub(super) lowered: &'a Function,
    pub(super) allocation: &'a Allocation,
}

impl Lean {
    pub(super) fn clear(&mut self) {
        self.blocks.clear();
        self.returns.clear();
    }

    pub(super) fn find(&mut self, search: &Search<'_, impl Processor>) {
        self.blocks.extend(search.candidate(Block::new(0)));
        for index in 0..MOST_BLOCKS {
            let Some(&(block, _)) = self.blocks.get(index) else { break };
            for target in search.targets(block) {
                if self.blocks.len() < MOST_BLOCKS && !self.contains(target) {
                    self.blocks.extend(search.candidate(target));
                }
            }
        }
        let returns = |block| matches!(search.terminator(block), Op::Return | Op::TailCall(..));
        while self.blocks().any(returns) {
            let Some(index) = self.blocks().position(|it| !self.can_keep(search, it)) else {
                return self.list_returns(search);
            };
            self.blocks.remove(index);
        }
        self.clear();
    }

    fn can_keep(&self, search: &Search<'_, impl Processor>, block: Block) -> bool {
        let Search { lowered, allocation, selection, .. } = search;
        let is_useful = lowered.edges(block).next().is_none()
            || search.targets(block).any(|target| self.contains(target));
        let is_reached = block == lowered.entry()
            || search.predecessors(block).any(|source| source < block && self.contains(source));
        // What the whole frame holds, a `stack_slot` or a spilled value, cannot outlast a return.
        let may_return = |source| {
            lowered.is_cold(source)
                && search.predecessors(block).len() <= MOST_BLOCKS
                && selection.local_bytes == 0
                && self.stays_lean(search, block)
        };
        is_useful
            && is_reached
            && search.predecessors(block).all(|source| self.contains(source) || may_return(source))
            && lowered.edges(block).all(|edge| {
                let target = lowered.target(edge);
                self.contains(target)
                    || search.predecessors(target).len() == 1
                        && allocation.moves_on(edge).is_empty()
            })
    }

    /// Whether every block that `start` leads to is lean.
    fn stays_lean(&self, search: &Search<'_, impl Processor>, start: Block) -> bool {
        let (mut reached, mut count, mut next) = ([start; MOST_BLOCKS], 1, 0);
        while let Some(&block) = reached[..count].get(next) {
            next += 1;
            for target in search.targets(block) {
                if !self.contains(target) {
                    return false;
                }
                if !reached[..count].contains(&target) {
                    reached[count] = target;
                    count += 1;
                }
            }
        }
        true
    }

    fn list_returns(&mut self, search: &Search<'_, impl Processor>) {
        let mut returns = std::mem::take(&mut self.returns);
        for block in self.blocks() {
            for source in search.predecessors(block).filter(|&source| !self.contains(source)) {
                let edges = search.lowered.edges(source);
                returns.extend(edges.filter(|&edge| search.lowered.target(edge) == block));
            }
        }
        self.returns = returns;
    }

    pub(super) fn returns(&self) -> &[Edge] {
        &self.returns
    }

    fn contains(&self, block: Block) -> bool {
        self.blocks().any(|it| it == block)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = Block> {
        self.blocks.iter().map(|it| it.0)
    }

    /// A bit for each register that the lean blocks name, if there are any such blocks.
    pub(super) fn registers(&self) -> Option<u64> {
        self.blocks.iter().map(|it| it.1).reduce(|left, right| left | right)
    }
}

impl<P: Processor> Search<'_, P> {
    /// The block and its registers, unless it needs the frame.
    fn candidate(&self, block: Block) -> Option<(Block, u64)> {
        let Self { selection, lowered, allocation, .. } = self;
        let mut registers = 0;
        let mut note = |location: Location| {
            registers |= location.as_register().map_or(0, |it| 1 << P::REGISTERS.index(it));
            location.as_slot().is_none()
        };
        let needs_frame = |op: &Op<P>| match op {
            Op::FrameAddress { area, .. } => *area != Area::Incoming,
            _ => matches!(
                op,
                Op::Call(_) | Op::CallIndirect(_) | Op::CallAndLand(..) | Op::Switch { .. }
            ),
        };
        if lowered.instructions(block).any(|it| needs_frame(&selection.instructions[it.index()].0))
        {
            return None;
        }
        let (first, last) = (lowered.first_instruction(block), lowered.terminator(block));
        let operands = lowered.operand_range(first).start..lowered.operand_range(last).end;
        let moves = &allocation.moves[allocation.moves.partition_point(|it| it.before < first)..];
        let maps = &allocation.map_entries;
        let maps = &maps[maps.partition_point(|it| it.at < first)..];
        let on_edges = lowered.edges(block).flat_map(|edge| allocation.moves_on(edge));
        let is_lean = allocation.locations[operands].iter().all(|&it| note(it))
            && moves
                .iter()
                .take_while(|it| it.before <= last)
                .all(|it| note(it.to) && note(it.from))
            && on_edges.flat_map(|it| [it.to, it.from]).all(&mut note)
            && maps.iter().take_while(|it| it.at <= last).all(|it| note(it.location));
        is_lean.then_some((block, registers))
    }

    fn terminator(&self, block: Block) -> Op<P> {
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

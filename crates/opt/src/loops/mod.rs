//! The passes on loops. They take only innermost loops, where the time goes, and so stay linear.

mod hoist;
mod peel;
mod rotate;

pub use hoist::Registers;
pub(crate) use hoist::is_worth_hoisting;
pub(crate) use rotate::{Timing, needs_rotating};

use std::ops::Range;

use phinch_hir::{Block, Context, ControlFlow, Environment, Function, Inst, Value};

use crate::duplicate::Duplicator;
use crate::side::Side;

/// An innermost loop that is not cold.
#[derive(Clone, Copy)]
struct Loop<'a> {
    flow: &'a ControlFlow,
    /// The header first.
    blocks: &'a [Block],
}

/// Whether the block heads a [`Loop`].
#[inline]
pub(crate) fn is_innermost(func: &Function, flow: &ControlFlow, header: Block) -> bool {
    flow.loop_blocks(header).split_first().is_some_and(|(_, rest)| {
        !func.is_cold(header) && rest.iter().all(|&it| flow.loop_blocks(it).is_empty())
    })
}

impl<'a> Loop<'a> {
    fn all(func: &Function, flow: &'a ControlFlow) -> impl Iterator<Item = Self> {
        let headers = flow.order().iter().filter(move |&&it| is_innermost(func, flow, it));
        headers.map(move |&header| Self::at(flow, header))
    }

    fn at(flow: &'a ControlFlow, header: Block) -> Self {
        Self { flow, blocks: flow.loop_blocks(header) }
    }

    fn header(self) -> Block {
        self.blocks[0]
    }

    fn contains(self, block: Block) -> bool {
        let (Some(start), Some(position)) =
            (self.flow.position(self.header()), self.flow.position(block))
        else {
            return false;
        };
        (start..start + self.blocks.len()).contains(&position)
    }

    /// The blocks from which the loop is entered.
    fn entrances(self) -> impl Iterator<Item = Block> {
        self.flow.predecessors(self.header()).iter().copied().filter(move |&it| !self.contains(it))
    }

    /// The blocks that jump back to the header.
    fn latches(self) -> impl Iterator<Item = Block> {
        self.flow.predecessors(self.header()).iter().copied().filter(move |&it| self.contains(it))
    }

    /// The blocks that every whole trip passes through, from the header on.
    fn spine(self) -> impl Iterator<Item = Block> {
        let mut last = self.latches().next().expect("a loop has a latch");
        for latch in self.latches() {
            while !self.flow.dominates(last, latch) {
                last = self.flow.immediate_dominator(last).expect("the header dominates both");
            }
        }
        self.blocks.iter().copied().filter(move |&block| self.flow.dominates(block, last))
    }

    fn insts(self, func: &Function) -> impl Iterator<Item = Inst> {
        self.blocks.iter().flat_map(|&block| func.insts(block))
    }
}

/// What the loop being looked at does with a value. Any other loop's mark means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    Varies,
    /// The loop computes it, with the same result on every trip.
    Invariant,
    Hoisted,
    /// It comes from outside, and has been counted.
    Imported,
}

#[derive(Debug, Default)]
pub(crate) struct Loops {
    marks: Side<Value, Option<(Block, Mark)>>,
    insts: Vec<Inst>,
    operands: Vec<Value>,
    /// Regions to copy and their sources, as spans of `blocks`.
    copies: Vec<[Range<usize>; 2]>,
    blocks: Vec<Block>,
}

impl Loops {
    fn mark(&self, of: Loop<'_>, value: Value) -> Option<Mark> {
        self.marks.get(value).filter(|mark| mark.0 == of.header()).map(|mark| mark.1)
    }

    fn set_marks(&mut self, of: Loop<'_>, values: &[Value], mark: Mark) {
        values.iter().for_each(|&value| self.marks[value] = Some((of.header(), mark)));
    }

    /// Starts by taking all that the loop defines to vary.
    fn mark_definitions(&mut self, func: &Function, of: Loop<'_>) {
        of.insts(func).for_each(|inst| self.set_marks(of, func.results(inst), Mark::Varies));
    }

    fn are_invariant(&self, of: Loop<'_>, values: &[Value]) -> bool {
        values.iter().all(|&value| self.mark(of, value) != Some(Mark::Varies))
    }

    /// Plans to copy the first `count` blocks of a loop, for the edges that enter it.
    fn plan_copy(&mut self, of: Loop<'_>, count: usize) {
        let start = self.blocks.len();
        self.blocks.extend_from_slice(&of.blocks[..count]);
        self.blocks.extend(of.entrances());
        self.copies.push([start..start + count, start + count..self.blocks.len()]);
    }

    fn make_copies(
        &mut self,
        duplicator: &mut Duplicator,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> bool {
        for [region, sources] in self.copies.drain(..) {
            duplicator.copy(context, func, &self.blocks[region], &self.blocks[sources]);
        }
        self.blocks.clear();
        duplicator.finish(context, env, func)
    }
}

/// A loop with more ways in than this is not copied.
const MOST_ENTRANCES: usize = 8;

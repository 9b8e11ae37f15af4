//! Live sets as rows of bits, which is quickest while few values cross blocks.

use super::live::Live;
use crate::flow::{Flow, LoopId};
use crate::uses::Uses;
use crate::values::{CONSTANT, Member, Values};
use alloc::vec::Vec;
use core::array::from_fn;
use phinch_lir::{Block, Function, Value};

const WORDS: usize = 4;
const CHUNK_BITS: usize = 64 * WORDS;
/// How many chunks of each kind an instruction pays for, which keeps time and memory linear.
const CHUNKS_PER_INSTRUCTION: usize = 2;

type Bits = [u64; WORDS];

#[derive(Debug, Default)]
pub(super) struct Matrix {
    /// By block: a row of what is live at its start, and one of what is live at its end.
    at_starts: Vec<Bits>,
    at_ends: Vec<Bits>,
    /// The number of chunks in a row.
    width: usize,
}

#[inline(always)]
fn union(left: Bits, right: Bits) -> Bits {
    from_fn(|word| left[word] | right[word])
}

impl Matrix {
    pub(super) fn suits(function: &Function, flow: &Flow, members: usize) -> bool {
        let chunks = members.div_ceil(CHUNK_BITS) * function.block_count();
        flow.side_entries.is_empty()
            && chunks <= CHUNKS_PER_INSTRUCTION * function.instruction_count()
    }

    /// `members` lists the values by their numbers.
    pub(super) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        uses: &Uses,
        values: &Values,
        members: &[Value],
    ) {
        self.width = members.len().div_ceil(CHUNK_BITS);
        let width = self.width;
        let insert = |rows: &mut [Bits], block: Block, member: Member| {
            let word = block.index() * width * WORDS + member as usize / 64;
            rows.as_flattened_mut()[word] |= 1 << (member % 64);
        };
        for rows in [&mut self.at_starts, &mut self.at_ends] {
            rows.clear();
            rows.resize(width * function.block_count(), [0; WORDS]);
        }
        let (imported, defined) = (&mut self.at_starts[..], &mut self.at_ends[..]);
        for import in uses.imports() {
            insert(imported, import.block, values[import.value].member);
        }
        for (member, &value) in (0..).zip(members).skip(CONSTANT as usize + 1) {
            if let Some(block) = function.defining_block(value) {
                insert(defined, block, member);
            }
        }
        for column in 0..width {
            self.propagate(flow, column);
            self.fill_loops(flow, column);
        }
    }

    /// Replaces each block's imports and definitions, which its two rows start as, by live sets. A
    /// back edge finds only its header's imports there so far, and those are live too.
    fn propagate(&mut self, flow: &Flow, column: usize) {
        let (at_starts, at_ends) = (&mut self.at_starts[..], &mut self.at_ends[..]);
        let at = |block: Block| block.index() * self.width + column;
        let constants = from_fn(|word| u64::from(column == 0 && word == 0) << CONSTANT);
        for &block in flow.order.iter().rev() {
            let successors = flow.leaving(&flow.blocks[block]).iter();
            let at_end =
                successors.fold(constants, |live, route| union(live, at_starts[at(route.target)]));
            let defined = core::mem::replace(&mut at_ends[at(block)], at_end);
            let passing = from_fn(|word| at_end[word] & !defined[word]);
            at_starts[at(block)] = union(at_starts[at(block)], passing);
        }
    }

    fn fill_loops(&mut self, flow: &Flow, column: usize) {
        let (at_starts, at_ends) = (&mut self.at_starts[..], &mut self.at_ends[..]);
        let at = |block: Block| block.index() * self.width + column;
        for &block in if flow.loops.len() > 1 { &flow.order[..] } else { &[] } {
            let block_flow = &flow.blocks[block];
            if block_flow.innermost == LoopId::ROOT {
                continue;
            }
            let found = &flow.loops[block_flow.innermost];
            if block_flow.is_header && found.parent != LoopId::ROOT {
                let around = at_starts[at(flow.loops[found.parent].header)];
                at_starts[at(block)] = union(at_starts[at(block)], around);
            }
            let around = at_starts[at(found.header)];
            at_starts[at(block)] = union(at_starts[at(block)], around);
            at_ends[at(block)] = union(at_ends[at(block)], around);
        }
    }

    #[inline(always)]
    pub(super) fn row(&self, block: Block, is_end: bool) -> Live<'_> {
        let rows = if is_end { &self.at_ends } else { &self.at_starts };
        Live::Bits(rows[block.index() * self.width..][..self.width].as_flattened())
    }

    /// A test of whether a member is live at the end of a block.
    #[inline(always)]
    pub(super) fn live_after(&self) -> impl Fn(Block, Member) -> bool {
        let (words, width) = (self.at_ends.as_flattened(), self.width * WORDS);
        move |block, member| {
            words[block.index() * width + member as usize / 64] >> (member % 64) & 1 != 0
        }
    }
}

//! Live sets as rows of bits, which is quickest while few values cross blocks.

use super::{CONSTANT, Live, Member, Uses};
use crate::flow::{Flow, LoopId};
use crate::values::Values;
use alloc::vec::Vec;
use core::array::from_fn;
use phinch_lir::{Block, Function, Value};

const WORDS: usize = 4;
const CHUNK_BITS: usize = 64 * WORDS;
/// How many chunks of each kind an instruction pays for, which keeps time and memory linear.
const CHUNKS_PER_INSTRUCTION: usize = 2;

type Bits = [u64; WORDS];

/// What one block has of 256 members, at its start and at its end. Until the block's turn comes,
/// these are its imports and its definitions.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Chunk {
    ends: [Bits; 2],
}

const START: usize = 0;
const END: usize = 1;

#[derive(Debug, Default)]
pub(super) struct Matrix {
    chunks: Vec<Chunk>,
    /// The number of chunks that each block has.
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
        self.chunks.clear();
        self.chunks.resize(self.width * function.block_count(), Chunk::default());
        for import in uses.all_imports() {
            self.insert(import.block, START, values[import.value].member);
        }
        for (member, &value) in (0..).zip(members).skip(CONSTANT as usize + 1) {
            if let Some(block) = function.defining_block(value) {
                self.insert(block, END, member);
            }
        }
        for column in 0..self.width {
            self.propagate(flow, column);
            self.fill_loops(flow, column);
        }
    }

    #[inline(always)]
    fn insert(&mut self, block: Block, end: usize, member: Member) {
        let member = member as usize;
        let chunk = &mut self.chunks[block.index() * self.width + member / CHUNK_BITS];
        chunk.ends[end][member / 64 % WORDS] |= 1 << (member % 64);
    }

    /// A back edge finds only its header's imports there so far, and those are live too.
    fn propagate(&mut self, flow: &Flow, column: usize) {
        let (chunks, at) =
            (&mut self.chunks[..], |block: Block| block.index() * self.width + column);
        let constants = from_fn(|word| u64::from(column == 0 && word == 0) << CONSTANT);
        for &block in flow.order.iter().rev() {
            let successors = flow.leaving(&flow.blocks[block]).iter();
            let at_end = successors
                .fold(constants, |live, route| union(live, chunks[at(route.target)].ends[START]));
            let ends = &mut chunks[at(block)].ends;
            let passing = from_fn(|word| at_end[word] & !ends[END][word]);
            *ends = [union(ends[START], passing), at_end];
        }
    }

    fn fill_loops(&mut self, flow: &Flow, column: usize) {
        let (chunks, at) =
            (&mut self.chunks[..], |block: Block| block.index() * self.width + column);
        for id in flow.loops_outside_in() {
            let found = &flow.loops[id];
            if found.parent != LoopId::ROOT {
                let around = chunks[at(flow.loops[found.parent].header)].ends[START];
                let own = &mut chunks[at(found.header)].ends[START];
                *own = union(*own, around);
            }
        }
        for &block in if flow.loops.len() > 1 { &flow.order[..] } else { &[] } {
            // Outside loops this adds what is live into the function: nothing.
            let header = flow.loops[flow.blocks[block].innermost].header;
            let around = chunks[at(header)].ends[START];
            let ends = &mut chunks[at(block)].ends;
            *ends = ends.map(|live| union(live, around));
        }
    }

    #[inline(always)]
    pub(super) fn row(&self, block: Block, is_end: bool) -> Live {
        Live((block.index() * self.width) as u32, u32::from(is_end))
    }

    #[inline(always)]
    fn bits(&self, Live(first, end): Live, column: usize) -> &Bits {
        &self.chunks[first as usize + column].ends[end as usize % 2]
    }

    #[inline(always)]
    pub(super) fn contains(&self, live: Live, member: Member) -> bool {
        let member = member as usize;
        self.bits(live, member / CHUNK_BITS)[member / 64 % WORDS] >> (member % 64) & 1 != 0
    }

    #[inline]
    pub(super) fn are_same(&self, left: Live, right: Live) -> bool {
        let difference = |column| {
            let (left, right) = (self.bits(left, column), self.bits(right, column));
            (0..WORDS).fold(0, |all, word| all | left[word] ^ right[word])
        };
        (0..self.width).fold(0, |all, column| all | difference(column)) == 0
    }

    /// Visits the members below `limit`, in order.
    #[inline]
    pub(super) fn for_each_below(&self, live: Live, limit: Member, mut visit: impl FnMut(Member)) {
        for word in 0..limit.div_ceil(64) {
            let mut bits = self.bits(live, word as usize / WORDS)[word as usize % WORDS];
            bits &= u64::MAX >> (64 * (word + 1)).saturating_sub(limit);
            bits &= !(u64::from(word == 0) << CONSTANT);
            while bits != 0 {
                visit(64 * word + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    }
}

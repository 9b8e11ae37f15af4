//! The reads that did not plainly find their value.

use crate::cause::Read;
use crate::content::Content;
use crate::flow::Node;
use crate::input::{Input, growth};
use alloc::vec::Vec;
use phinch_lir::{Instruction, Kind, Value};

/// A use, a map entry or an entry's base: an index into the function's operands, which are followed
/// by two places for each entry.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reader(u32);

impl Reader {
    #[inline]
    pub(crate) fn operand(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub(crate) fn entry(input: Input<'_>, index: usize) -> Self {
        Self((input.allocation.locations.len() + 2 * index) as u32)
    }

    pub(crate) fn base(input: Input<'_>, index: usize) -> Self {
        Self(Self::entry(input, index).0 + 1)
    }

    /// An operand is given by its index among all of the function's.
    #[inline]
    pub(crate) fn read(self, input: Input<'_>) -> Read {
        match (self.0 as usize).checked_sub(input.function.all_operands().len()) {
            None => Read::Operand(self.0 as usize),
            Some(place) if place % 2 == 0 => Read::MapEntry(place / 2),
            Some(place) => Read::Base(place / 2),
        }
    }

    /// The value that it wants.
    #[inline(always)]
    pub(crate) fn value(self, input: Input<'_>) -> Value {
        let Input { function, allocation } = input;
        match self.read(input) {
            Read::Operand(index) => function.all_operands()[index].value().unwrap_or_default(),
            Read::MapEntry(index) => allocation.map_entries[index].value,
            Read::Base(index) => match function.kind(allocation.map_entries[index].value) {
                Kind::Derived(base) => base,
                _ => Value::default(),
            },
        }
    }
}

/// A read that finds `content`, which has yet to be shown to be its value.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Doubt {
    pub(crate) content: Content,
    pub(crate) reader: Reader,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Doubts {
    /// Longer than `count`, so that a doubt can be written first and counted afterwards, without a
    /// branch that nothing could predict.
    pub(crate) room: Vec<Doubt>,
    pub(crate) count: usize,
    /// By node: the count when it ends.
    ends: Vec<u32>,
    /// Where maps are shared: each safepoint, with the count before its map is read.
    safepoints: Vec<(usize, Instruction)>,
}

impl Doubts {
    pub(crate) fn reset(&mut self, nodes: usize) {
        self.count = 0;
        self.ends.clear();
        self.safepoints.clear();
        self.ends.reserve(nodes);
    }

    #[inline(always)]
    fn make_room(&mut self, reads: usize) {
        if self.room.len() < self.count + reads {
            self.grow(reads);
        }
    }

    #[cold]
    fn grow(&mut self, reads: usize) {
        let length = self.count + reads.max(growth::<Doubt>(self.count));
        self.room.reserve_exact(length - self.room.len());
        self.room.resize(length, Doubt::default());
    }

    #[inline]
    pub(crate) fn add_if(&mut self, is_in_doubt: bool, doubt: Doubt) {
        self.make_room(1);
        self.room[self.count] = doubt;
        self.count += usize::from(is_in_doubt);
    }

    /// Starts on a map. An entry that is shared does not tell by itself which safepoint reads it.
    pub(crate) fn enter_safepoint(&mut self, at: Instruction) {
        self.safepoints.push((self.count, at));
    }

    /// The last safepoint that was entered before the doubt with this index.
    pub(crate) fn safepoint(&self, index: usize) -> Option<Instruction> {
        let earlier = self.safepoints.partition_point(|&(count, _)| count <= index);
        self.safepoints[..earlier].last().map(|&(_, at)| at)
    }

    /// Ends a node.
    #[inline]
    pub(crate) fn leave(&mut self) {
        self.ends.push(self.count as u32);
    }

    /// Those of the first `nodes` nodes, of which there is at least the start.
    pub(crate) fn within(&self, nodes: usize) -> &[Doubt] {
        &self.room[..self.ends[nodes - 1] as usize]
    }

    /// The node of the doubt with this index.
    pub(crate) fn node(&self, index: usize) -> Node {
        Node::new(self.ends.partition_point(|&end| end as usize <= index))
    }
}

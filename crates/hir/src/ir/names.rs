//! Names, text spans and origins: side tables that stay empty in a function that has none.

use std::ops::Range;

use super::{Function, Origin, SourcePosition};
use crate::entity::{Block, Inst, Table, Value};

/// A piece of a function's name text. The empty one means no name.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Name {
    start: u32,
    end: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Annotations {
    text: String,
    values: Table<Value, Name>,
    blocks: Table<Block, Name>,
    pub(super) origins: Table<Inst, Option<Origin>>,
    /// Each call that was inlined, with its position.
    pub(super) inlined_calls: Vec<(Origin, Option<SourcePosition>)>,
    pub(crate) header_span: Option<Range<usize>>,
    pub(crate) inst_spans: Table<Inst, Option<Range<usize>>>,
    pub(crate) block_spans: Table<Block, Option<Range<usize>>>,
}

impl Annotations {
    pub(crate) fn intern(&mut self, name: &str) -> Name {
        let start = self.text.len() as u32;
        self.text.push_str(name);
        Name { start, end: self.text.len() as u32 }
    }

    pub(crate) fn text(&self, name: Name) -> Option<&str> {
        (name.start != name.end).then(|| &self.text[name.start as usize..name.end as usize])
    }

    pub(crate) fn of_value(&self, value: Value) -> Name {
        self.values.get(value).copied().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn name_value(&mut self, value: Value, name: Name) {
        if name.start != name.end {
            *self.values.grow_to(value, Name::default()) = name;
        }
    }
}

impl Function {
    /// The value's name, without `%`. Several values may share one; printing tells them apart.
    pub fn value_name(&self, value: Value) -> Option<&str> {
        self.annotations.text(self.annotations.of_value(value))
    }

    /// Names a value, for printing and for diagnostics.
    pub fn set_value_name(&mut self, value: Value, name: &str) {
        let name = self.annotations.intern(name);
        self.annotations.name_value(value, name);
    }

    /// The block's name.
    pub fn block_name(&self, block: Block) -> Option<&str> {
        self.annotations.text(*self.annotations.blocks.get(block)?)
    }

    /// Names a block, for printing and for diagnostics.
    pub fn set_block_name(&mut self, block: Block, name: &str) {
        let name = self.annotations.intern(name);
        *self.annotations.blocks.grow_to(block, Name::default()) = name;
    }

    /// The bytes of the text that the instruction was parsed from.
    pub fn inst_span(&self, inst: Inst) -> Option<Range<usize>> {
        self.annotations.inst_spans.get(inst)?.clone()
    }

    /// The bytes of the text that the block's label was parsed from.
    pub fn block_span(&self, block: Block) -> Option<Range<usize>> {
        self.annotations.block_spans.get(block)?.clone()
    }
}

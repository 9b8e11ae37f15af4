//! The first value that each content is claimed to be. Nearly every content has only one.
//!
//! One table serves every sort of content, so that a claim takes no branch on the sort: a value
//! starts with itself for its name, a merge or a load with none, and nothing with a false one.

use crate::content::Content;
use crate::flow::Node;
use crate::registers::ROW;
use crate::scan::Scan;
use alloc::vec::Vec;
use phinch_lir::{Function, Value};

/// With the node where the content is made. As a signed number, that is above every name.
const UNNAMED: i32 = 1 << 30;
const NAMELESS: i32 = -1;

#[derive(Clone, Debug, Default)]
pub(crate) struct Names(Vec<i32>);

pub(crate) struct Table<'a> {
    names: &'a mut [i32],
    /// By [`Content::range`]: what takes a fresh content's bits to its place in `names`.
    offsets: [u32; Content::RANGES],
}

impl Names {
    pub(crate) fn reset(&mut self, function: &Function, scan: &Scan) -> Table<'_> {
        let names = &mut self.0;
        let mut offsets = [0; Content::RANGES];
        let mut begin = |first: Content, place: usize| {
            offsets[first.range()..].fill((place as u32).wrapping_sub(first.bits()));
        };
        let unnamed = |node: Node| UNNAMED | node.index() as i32;
        names.clear();
        let made = scan.timeline.loads().len() + scan.registers.merge_count();
        names.reserve(function.value_count() + 1 + made);
        names.extend(0..function.value_count() as i32);
        begin(Content::NOTHING, names.len());
        names.push(NAMELESS);
        begin(Content::load(0), names.len());
        names.extend(scan.timeline.loads().iter().map(|load| unnamed(load.at.node)));
        begin(Content::merge(0), names.len());
        scan.registers.joins().for_each(|join| names.extend_from_slice(&[unnamed(join); ROW]));
        Table { names, offsets }
    }
}

impl Table<'_> {
    /// Of a content that is no slot.
    #[inline(always)]
    pub(crate) fn of(&mut self, content: Content) -> Name<'_> {
        let place = content.fresh().bits().wrapping_add(self.offsets[content.range()]);
        Name(&mut self.names[place as usize])
    }
}

pub(crate) struct Name<'a>(&'a mut i32);

impl Name<'_> {
    /// A stale content has another name than the same one fresh.
    #[inline(always)]
    pub(crate) fn is(&self, value: Value, is_stale: bool) -> bool {
        *self.0 == Content::value(value).stale_if(is_stale).bits() as i32
    }

    /// Gives a first name to a content that is made in `earliest` or later, and says where.
    #[inline(always)]
    pub(crate) fn give(self, value: Value, is_stale: bool, earliest: Node) -> Option<Node> {
        let known = *self.0;
        (known >= UNNAMED | earliest.index() as i32).then(|| {
            *self.0 = Content::value(value).stale_if(is_stale).bits() as i32;
            Node::new((known - UNNAMED) as usize)
        })
    }
}

//! One backward pass over all operands.
//!
//! Needs: the block order.
//! Gives: each value's span of positions and its leader; the scan's [`Script`], which links each use
//! to the next; the values that each block imports; and the [`Barriers`].
//!
//! A *plain* instruction has early uses and at most one late result, none particular about its
//! location. Any other is *constrained*.
//!
//! ```text
//! 2  load def v1 reg                         a step. v1 lives from 2 to 4, and its leader is v2
//! 3  test use v1 reg, use v0 reg             two reads. v1 links to 4; the block imports v0
//! 4  add  use v1 reg, def v2 reuse(0)        a read, at which v1 dies, and a step. v2 prefers r0
//! 5  call use v2 fixed(r0) clobbers(r0 r1)   a step for all of it, and a read. It is a barrier
//! ```

mod barriers;
mod in_loops;
mod leaders;
mod links;
mod owners;
mod script;
mod writer;

pub(crate) use barriers::Barrier;
pub(crate) use in_loops::Access;
pub(crate) use links::Import;
pub(crate) use script::{Read, Script, Step};

use crate::dominance::undominated;
use crate::error::Error;
use crate::flow::{BlockFlow, Flow, LoopId};
use crate::palette::Palette;
use crate::table::{BATCH, Span, Tape};
use crate::values::{NEVER, ValueState, Values};
use alloc::vec::Vec;
use barriers::Barriers;
use phinch_lir::{Block, Function, Location, Value};
use writer::Writer;

#[derive(Debug, Default)]
pub(crate) struct Uses {
    pub(crate) barriers: Barriers,
    owners: owners::Owners,
    links: links::Links,
    in_loops: in_loops::InLoops,
    hints: Tape<leaders::Hint>,
    /// By rank in the order: the numbers of imports and of accesses from that block on.
    totals: Vec<(u32, u32)>,
}

impl Uses {
    #[inline(never)]
    pub(crate) fn compute(
        &mut self,
        (function, palette, flow): (&Function, &Palette, &Flow),
        values: &mut Values,
        script: &mut Script,
        locations: &mut [Location],
    ) -> Result<(), Error> {
        self.reset(function, flow, script);
        values.reset(function.value_count(), ValueState::FRESH);
        let Self { barriers, owners, links, in_loops, hints, totals } = self;
        let (block, to_position) = (function.entry(), 0);
        let mut writer = Writer {
            function,
            palette,
            owners,
            values: values.view(),
            locations,
            script,
            hints,
            barriers,
            block,
            flow: &flow.blocks[block],
            to_position,
        };
        for (&block, totals) in flow.order.iter().zip(totals).rev() {
            let (first_read, first_import) = (writer.script.reads.len(), links.imports.len());
            let block = (block, &flow.blocks[block]);
            write(&mut writer, flow, block);
            let Writer { values, script, hints, .. } = &mut writer;
            if block.1.has_arguments {
                links.edge_arguments(
                    (function, flow),
                    block,
                    values.reborrow(),
                    &mut script.after_arguments,
                    hints,
                );
            }
            links.reads(&mut script.reads, first_read, block, values.reborrow());
            if block.1.innermost != LoopId::ROOT {
                in_loops.block(
                    (function, flow),
                    block,
                    &links.imports[first_import..],
                    values.reborrow(),
                );
            }
            *totals = (links.imports.len() as u32, in_loops.accesses.len() as u32);
            if hints.len() >= BATCH {
                leaders::follow_hints(hints, values.reborrow());
            }
        }
        leaders::follow_hints(hints, values.view());
        barriers.finish(flow);
        let mut too_early = links.too_early;
        if flow.order.len() + flow.passed < function.block_count() {
            let is_unreachable =
                |&value: &Value| values[value].start == 0 && function.constant(value).is_none();
            too_early =
                too_early.or(links.imports.iter().map(|import| import.value).find(is_unreachable));
        }
        too_early.map_or(Ok(()), |value| Err(undominated(function, value)))
    }

    fn reset(&mut self, function: &Function, flow: &Flow, script: &mut Script) {
        self.barriers.reset(function, flow);
        self.owners.compute(function);
        self.in_loops.reset();
        self.hints.clear();
        self.links.imports.clear();
        self.links.too_early = None;
        self.totals.clear();
        self.totals.resize(flow.order.len() + 1, (0, 0));
        script.after_arguments.clear();
        script.steps.clear();
        script.reads.clear();
        script.reads.push(Read::new(Value::default(), NEVER, 0, true));
    }

    /// The imports of every block, constants included, last used first.
    #[inline]
    pub(crate) fn imports(&self) -> &[Import] {
        &self.links.imports
    }

    /// Those of the block at this rank in the order.
    #[inline]
    pub(crate) fn imports_at(&self, rank: usize) -> &[Import] {
        &self.links.imports[self.totals[rank + 1].0 as usize..self.totals[rank].0 as usize]
    }

    /// The accesses of the blocks at these ranks, which are in loops.
    #[inline]
    pub(crate) fn accesses(&self, ranks: Span) -> &[Access] {
        let total = |rank: u32| self.totals[rank as usize].1 as usize;
        &self.in_loops.accesses[total(ranks.end)..total(ranks.start)]
    }
}

/// Writes a block's reads and steps, and notes where its values are defined.
#[inline(always)]
fn write<'a>(writer: &mut Writer<'a>, flow: &Flow, (block, block_flow): (Block, &'a BlockFlow)) {
    let function = writer.function;
    for route in if function.has_derived_pointers() { flow.leaving(block_flow) } else { &[] } {
        function.arguments(route.edge).iter().for_each(|&it| writer.read_base(it, block_flow.exit));
    }
    writer.block(block, block_flow);
    for &phi in function.parameters(block) {
        if function.has_derived_pointers() {
            writer.require_base(phi, block_flow.start);
        }
        writer.values[phi].start = block_flow.start;
    }
}

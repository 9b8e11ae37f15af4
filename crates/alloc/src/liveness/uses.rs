//! One backward pass over all operands.
//!
//! Needs: the block order.
//! Gives: each value's span of positions and its hints; the scan's [`Script`], which links each use
//! to the next; the values that each block imports; and the [`Barriers`].

use super::barriers::Barriers;
use super::script::{Read, Script};
use super::undominated;
use super::writer::{Hint, Owners, Writer};
use crate::Error;
use crate::flow::{BlockFlow, Flow, LoopId};
use crate::table::{BATCH, Span, Table, Tape};
use crate::values::{NEVER, ValueState, Values, ValuesView};
use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use phinch_lir::{Block, Function, Value};

/// A value that a block uses and does not define.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Import {
    pub(crate) value: Value,
    pub(crate) block: Block,
    /// The index in the script of the block's last read of it.
    pub(crate) last_read: u32,
    /// Whether an instruction wants it in a register, rather than passing it on. Set only in loops.
    pub(crate) is_wanted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Uses {
    pub(crate) barriers: Barriers,
    imports: Tape<Import>,
    imports_by_block: Table<Block, Span>,
    owners: Owners,
    hints: Tape<Hint>,
    /// By depth: the loops around the current block.
    nest: Vec<LoopId>,
}

impl Uses {
    #[inline(never)]
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        values: &mut Values,
        script: &mut Script,
    ) -> Result<(), Error> {
        let Self { barriers, imports, imports_by_block, owners, hints, nest } = self;
        values.reset(function.value_count(), ValueState::FRESH);
        imports_by_block.cover(function.block_count(), Span::default());
        barriers.reset(function, flow);
        owners.compute(function);
        nest.clear();
        imports.clear();
        hints.clear();
        script.steps.clear();
        script.reads.clear();
        script.reads.push(Read { position: NEVER, ..Read::default() });
        let mut writer = Writer {
            function,
            owners,
            values: values.view(),
            script,
            hints,
            barriers,
            block: function.entry(),
            flow: &flow.blocks[function.entry()],
            to_position: 0,
        };
        let mut too_early = None;
        for &block in flow.order.iter().rev() {
            let (first_read, first_import) = (writer.script.reads.len(), imports.len());
            writer.block(flow, block);
            let (reads, values) = (&mut writer.script.reads, writer.values.reborrow());
            link(reads, first_read, block, writer.flow, values, imports, &mut too_early);
            imports_by_block[block] = Span::new(first_import, imports.len());
            if writer.flow.innermost != LoopId::ROOT {
                let (imports, values) = (&mut imports[first_import..], writer.values.reborrow());
                extend_through_loops(function, flow, writer.flow, imports, values, nest);
            }
            if writer.hints.len() >= BATCH {
                follow_hints(writer.hints, writer.values.reborrow());
            }
        }
        follow_hints(hints, values.view());
        if flow.order.len() + flow.passed < function.block_count() {
            let is_unreachable =
                |&value: &Value| values[value].start == 0 && function.constant(value).is_none();
            too_early =
                too_early.or(imports.iter().map(|import| import.value).find(is_unreachable));
        }
        barriers.finish(flow);
        too_early.map_or(Ok(()), |value| Err(undominated(function, value)))
    }

    /// The values that `block` uses and does not define, constants included, last used first.
    #[inline]
    pub(crate) fn imports(&self, block: Block) -> &[Import] {
        &self.imports[self.imports_by_block[block].range()]
    }

    /// The imports of every block, last used first.
    pub(crate) fn all_imports(&self) -> &[Import] {
        &self.imports
    }
}

/// Links the block's reads, from `first` on, to the next uses of their values, and finds its imports.
/// The definitions met so far are those of this block and of later ones.
#[inline(never)]
fn link(
    reads: &mut [Read],
    first: usize,
    block: Block,
    &BlockFlow { start, exit, .. }: &BlockFlow,
    mut values: ValuesView<'_>,
    imports: &mut Tape<Import>,
    too_early: &mut Option<Value>,
) {
    let (room, mut count) = (imports.room(reads.len() - first), 0);
    for (last_read, read) in (first as u32..).zip(&mut reads[first..]) {
        let (Read { value, position, link, .. }, state) = (*read, &mut values[read.value]);
        if state.start >= position && state.start != start {
            core::hint::cold_path();
            *too_early = Some(value);
        }
        let is_local = state.start != 0;
        room[count] = Import { value, block, last_read, is_wanted: false };
        count += usize::from(!is_local & (state.seen > exit));
        read.link = link & !NEVER | state.next_use;
        read.set_dies(is_local & !state.is_used());
        state.next_use = state.next_use.min(link & NEVER);
        (state.seen, state.end) = (position, state.end.max(position));
    }
    imports.advance(count);
}

/// An import lives to the end of every loop around the block that it was defined before, and the
/// outermost of those ends last.
#[inline(never)]
fn extend_through_loops(
    function: &Function,
    flow: &Flow,
    block: &BlockFlow,
    imports: &mut [Import],
    mut values: ValuesView<'_>,
    nest: &mut Vec<LoopId>,
) {
    let innermost = &flow.loops[block.innermost];
    let (mut id, mut depth) = (block.innermost, innermost.depth as usize);
    if nest.len() <= depth {
        nest.resize(depth + 1, LoopId::ROOT);
    }
    while nest[depth] != id {
        nest[depth] = id;
        (id, depth) = (flow.loops[id].parent, depth - 1);
    }
    let nest = &nest[1..innermost.depth as usize + 1];
    for import in imports {
        let state = &mut values[import.value];
        import.is_wanted = state.next_use < block.exit;
        // Only a use in this very block can have set an end that is not past it.
        if state.end <= block.exit {
            let defined =
                function.defining_block(import.value).map_or(0, |block| flow.blocks[block].start);
            let outermost = nest.get(nest.partition_point(|&id| flow.loops[id].start <= defined));
            state.end = outermost.map_or(state.end, |&id| flow.loops[id].end);
        }
    }
}

/// Gives values their leaders. The hints run backwards, so a target has its own leader by then.
#[inline(never)]
fn follow_hints(hints: &mut Tape<Hint>, mut values: ValuesView<'_>) {
    for &Hint { follower, target, until, ends_chain } in hints.iter() {
        let leader = select(ends_chain, target, values[target].leader_or(target));
        let state = &mut values[follower];
        state.follow_if((state.end <= until) & (leader != follower), leader);
    }
    hints.clear();
}

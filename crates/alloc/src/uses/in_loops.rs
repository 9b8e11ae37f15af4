//! What a block within a loop adds: longer lives for its imports, and reasons to keep values in
//! registers.

use super::links::Import;
use crate::flow::{BlockFlow, Flow, LoopId};
use crate::table::Tape;
use crate::values::ValuesView;
use alloc::vec::Vec;
use phinch_lir::{Block, Definition, Function, Value};

/// What a block would do in memory if a value had no register.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Access {
    pub(crate) value: Value,
    /// Negative for a store.
    frequency: f32,
}

impl Access {
    #[inline(always)]
    pub(crate) fn frequency(self) -> f32 {
        self.frequency.abs()
    }

    /// Whether it stores a result for a phi, rather than loading the value for an instruction.
    #[inline(always)]
    pub(crate) fn is_store(self) -> bool {
        self.frequency.is_sign_negative()
    }
}

#[derive(Debug, Default)]
pub(super) struct InLoops {
    /// Last block first.
    pub(super) accesses: Tape<Access>,
    /// By depth: the loops around the current block.
    nest: Vec<LoopId>,
}

impl InLoops {
    pub(super) fn reset(&mut self) {
        self.accesses.clear();
        self.nest.clear();
    }

    #[inline(never)]
    pub(super) fn block(
        &mut self,
        (function, flow): (&Function, &Flow),
        (block, block_flow): (Block, &BlockFlow),
        imports: &[Import],
        mut values: ValuesView<'_>,
    ) {
        let BlockFlow { exit, frequency, innermost, .. } = *block_flow;
        let (mut id, mut depth) = (innermost, flow.loops[innermost].depth as usize);
        let nest = 1..depth + 1;
        if self.nest.len() <= depth {
            self.nest.resize(depth + 1, LoopId::ROOT);
        }
        while self.nest[depth] != id {
            self.nest[depth] = id;
            (id, depth) = (flow.loops[id].parent, depth - 1);
        }
        let (nest, accesses) = (&self.nest[nest], &mut self.accesses);
        for &Import { value, .. } in imports {
            let state = &mut values[value];
            accesses.push_if(state.next_use < exit, Access { value, frequency });
            // An import lives to the end of the outermost loop around the block that it was defined
            // before. Only a use in this very block can have set an end that is not past it.
            if state.end <= exit {
                let defined =
                    function.defining_block(value).map_or(0, |block| flow.blocks[block].start);
                let outermost =
                    nest.get(nest.partition_point(|&id| flow.loops[id].start <= defined));
                state.end = outermost.map_or(state.end, |&id| flow.loops[id].end);
            }
        }
        for &value in function.parameters(block) {
            accesses.push_if(values[value].next_use < exit, Access { value, frequency });
        }
        for route in if block_flow.has_arguments { flow.leaving(block_flow) } else { &[] } {
            for &value in function.arguments(route.edge) {
                let is_result = matches!(function.definition(value), Definition::Result(_));
                accesses.push_if(is_result, Access { value, frequency: -frequency });
            }
        }
    }
}

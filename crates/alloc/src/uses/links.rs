//! Links each of a block's uses to the next, and finds the values that the block imports.
//!
//! The definitions met so far are those of this block and of later ones.

use super::leaders::Hint;
use super::script::Read;
use crate::flow::{BlockFlow, Flow, Position, Route};
use crate::table::Tape;
use crate::values::{NEVER, ValueState, ValuesView};
use phinch_lir::{Block, Function, Value};

/// A value that a block uses and does not define.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Import {
    pub(crate) value: Value,
    pub(crate) block: Block,
    /// The block's last use of it, and the index of that read in the script.
    pub(crate) position: Position,
    pub(crate) read: u32,
}

#[derive(Debug, Default)]
pub(super) struct Links {
    /// Those of every block, constants included, last used first.
    pub(super) imports: Tape<Import>,
    /// A value that is used before the position of its definition.
    pub(super) too_early: Option<Value>,
}

/// Moves back over a use. Says whether it is the block's last of an import.
#[inline(always)]
fn step_back(state: &mut ValueState, position: Position, wanted: Position, exit: Position) -> bool {
    let is_new = (state.start == 0) & (state.first_use > exit);
    state.next_use = state.next_use.min(wanted);
    (state.first_use, state.end) = (position, state.end.max(position));
    is_new
}

impl Links {
    #[inline(never)]
    pub(super) fn edge_arguments(
        &mut self,
        (function, flow): (&Function, &Flow),
        (block, source): (Block, &BlockFlow),
        mut values: ValuesView<'_>,
        after_arguments: &mut Tape<Position>,
        hints: &mut Tape<Hint>,
    ) {
        let (loop_end, exit) = (flow.loops[source.innermost].end, source.exit);
        for &Route { target, edge, .. } in flow.leaving(source).iter().rev() {
            let (arguments, destination) = (function.arguments(edge), &flow.blocks[target]);
            let (afters, new_hints) =
                (after_arguments.room(arguments.len()), hints.room(arguments.len()));
            let (imports, mut count) = (self.imports.room(arguments.len()), 0);
            // An argument is wanted when its phi is. A loop counts it as used in any case.
            let earliest = if destination.start > exit { 0 } else { loop_end };
            let pairs = arguments.iter().zip(function.parameters(target)).rev();
            for ((&value, &phi), (after, hint)) in pairs.zip(afters.iter_mut().zip(new_hints)) {
                let wanted = values[phi].next_use.max(earliest).min(loop_end);
                let state = &mut values[value];
                if state.start > exit {
                    core::hint::cold_path();
                    self.too_early = Some(value);
                }
                *after = state.next_use;
                *hint = Hint {
                    follower: value,
                    target: phi,
                    at: exit,
                    is_tie: false,
                    ends_chain: destination.is_header,
                };
                imports[count] = Import { value, block, position: exit, read: 0 };
                count += usize::from(step_back(state, exit, wanted, exit));
            }
            self.imports.advance(count);
            after_arguments.advance(arguments.len());
            hints.advance(arguments.len());
        }
    }

    /// Takes the block's reads, which are those from `first` on.
    #[inline(never)]
    pub(super) fn reads(
        &mut self,
        reads: &mut [Read],
        first: usize,
        (block, &BlockFlow { start, exit, .. }): (Block, &BlockFlow),
        mut values: ValuesView<'_>,
    ) {
        let (imports, mut count) = (self.imports.room(reads.len() - first), 0);
        for (index, read) in (first as u32..).zip(&mut reads[first..]) {
            let (Read { value, position, .. }, wanted) = (*read, read.wanted_at());
            let state = &mut values[value];
            if state.start >= position && state.start != start {
                core::hint::cold_path();
                self.too_early = Some(value);
            }
            // Only the live sets can say whether an import dies.
            read.link(state.next_use, (state.start != 0) & (state.first_use == NEVER));
            imports[count] = Import { value, block, position, read: index };
            count += usize::from(step_back(state, position, wanted, exit));
        }
        self.imports.advance(count);
    }
}

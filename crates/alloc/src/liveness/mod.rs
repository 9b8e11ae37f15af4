//! Which values are live at the start and end of each block.
//!
//! Needs: each block's imports.
//! Gives: exact liveness, or an error for a use that its definition does not dominate.
//!
//! SSA needs no fixed point. One backward pass that ignores back edges finds what is live along
//! forward paths; and whatever is live into a header is live all through its loop (Brandner and
//! others, "Computing Liveness Sets for SSA-Form Programs"). The sets are a `matrix` where that is
//! small, and `tries` otherwise.

mod barriers;
mod matrix;
mod script;
mod sets;
mod tries;
mod uses;
mod writer;

pub(crate) use barriers::Barrier;
pub(crate) use script::{Read, Script, Step};
pub(crate) use uses::Uses;

use crate::flow::{Flow, Position};
use crate::table::{Table, Tape};
use crate::values::{ValueState, Values};
use crate::{Cause, Error};
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::hint::select_unpredictable as select;
use matrix::Matrix;
use phinch_lir::{Block, Definition, Function, Kind, Site, Value};
use tries::Tries;

/// A value's number in the live sets.
pub(crate) type Member = u32;
/// The number of every value that only its own block uses. It is in no set.
pub(crate) const LOCAL: Member = 0;
/// The number of every constant. It is in all sets: only a constant's `end` tells when it is done with.
const CONSTANT: Member = 1;

/// The values that are live at one end of a block, as the matrix or the tries name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Live(u32, u32);

#[derive(Debug, Default)]
pub(crate) struct Liveness {
    is_matrix: bool,
    matrix: Matrix,
    tries: Tries,
    /// By number. Collected values come first and labelled ones next, so that maps and debug
    /// locations need not visit the others.
    members: Tape<Value>,
    collected: Member,
    labelled: Member,
    is_labelled: Table<Value, bool>,
    exports: Vec<Value>,
}

impl Liveness {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        uses: &Uses,
        values: &mut Values,
    ) -> Result<(), Error> {
        self.find_members(uses, values);
        self.is_matrix = Matrix::suits(function, flow, self.members.len());
        let has_maps = function.has_references() && function.has_safepoints();
        if has_maps || !function.debug_labels().is_empty() || !self.is_matrix {
            self.renumber_members(function, values);
        }
        let mut stray = None;
        if self.is_matrix {
            self.matrix.compute(function, flow, uses, values, &self.members);
        } else {
            self.tries.compute(function, flow, uses, values, &self.exports);
            stray = self.tries.find_skipped(function, flow).map(|it| self.members[it as usize]);
        }
        // Nothing may be live into the function.
        let (entering, all) =
            (self.at_start_of(flow, function.entry()), self.members.len() as Member);
        self.for_each_below(entering, all, |value| stray = Some(value));
        stray.map_or(Ok(()), |value| Err(undominated(function, value)))
    }

    #[inline(always)]
    pub(crate) fn at_start_of(&self, flow: &Flow, block: Block) -> Live {
        self.row(flow, block, false)
    }

    /// What successors need, not counting edge arguments.
    #[inline(always)]
    pub(crate) fn at_end_of(&self, flow: &Flow, block: Block) -> Live {
        self.row(flow, block, true)
    }

    #[inline(always)]
    fn row(&self, flow: &Flow, block: Block, is_end: bool) -> Live {
        match self.is_matrix {
            true => self.matrix.row(block, is_end),
            false => self.tries.row(flow, block, is_end),
        }
    }

    #[inline(always)]
    pub(crate) fn contains(&self, live: Live, value: &ValueState) -> bool {
        match self.is_matrix {
            true => self.matrix.contains(live, value.member),
            false => self.tries.contains(live, value.member),
        }
    }

    /// Whether a value is live at a point with this set, at or just before `position`.
    #[inline(always)]
    pub(crate) fn is_needed(&self, live: Live, position: Position, value: &ValueState) -> bool {
        match self.is_matrix {
            true => (value.end >= position) & self.matrix.contains(live, value.member),
            false => value.end >= position && self.tries.contains(live, value.member),
        }
    }

    /// Whether the two are known to have the same values.
    #[inline]
    pub(crate) fn are_same(&self, left: Live, right: Live) -> bool {
        if self.is_matrix { self.matrix.are_same(left, right) } else { left == right }
    }

    /// Visits the live references and derived pointers, some of them twice.
    #[inline]
    pub(crate) fn for_each_collected(&self, live: Live, visit: impl FnMut(Value)) {
        self.for_each_below(live, self.collected, visit);
    }

    /// Visits the live values that have debug labels, some of them twice, and the collected ones.
    pub(crate) fn for_each_labelled(&self, live: Live, visit: impl FnMut(Value)) {
        self.for_each_below(live, self.labelled, visit);
    }

    /// Only in a function that has debug labels.
    pub(crate) fn is_labelled(&self, value: Value) -> bool {
        self.is_labelled[value]
    }

    #[inline]
    fn for_each_below(&self, live: Live, limit: Member, mut visit: impl FnMut(Value)) {
        let visit = |member| visit(self.members[member as usize]);
        match self.is_matrix {
            true => self.matrix.for_each_below(live, limit, visit),
            false => self.tries.for_each_below(live, limit, visit),
        }
    }

    /// Numbers the values that some block imports.
    fn find_members(&mut self, uses: &Uses, values: &mut Values) {
        self.members.clear();
        self.collected = 0;
        let (imports, mut count) = (uses.all_imports(), CONSTANT + 1);
        let members = self.members.room(count as usize + imports.len().min(values.len() + 1));
        let mut values = values.view();
        for import in imports {
            let state = &mut values[import.value];
            let known = state.member | (u32::from(state.is_constant()) * CONSTANT);
            members[count as usize] = import.value;
            state.member = select(known == LOCAL, count, known);
            count += u32::from(known == LOCAL);
        }
        self.members.advance(count as usize);
    }

    /// Puts the collected and the labelled members first. For tries, neighbours should be defined near each other.
    fn renumber_members(&mut self, function: &Function, values: &mut Values) {
        self.exports.clear();
        self.exports.extend_from_slice(&self.members[CONSTANT as usize + 1..]);
        if !self.is_matrix {
            self.exports.sort_unstable_by_key(|&value| (Reverse(values[value].start), value));
        }
        self.is_labelled.reset(function.value_count(), false);
        function.debug_labels().iter().for_each(|label| self.is_labelled[label.value] = true);
        let rank = |value| {
            select(function.is_collected(value), 0, 2 - usize::from(self.is_labelled[value]))
        };
        let mut counts = [0; 3];
        self.exports.iter().for_each(|&value| counts[rank(value)] += 1);
        self.collected = CONSTANT + 1 + counts[0];
        self.labelled = self.collected + counts[1];
        let mut next = [CONSTANT + 1, self.collected, self.labelled];
        for &value in &self.exports {
            let next = &mut next[rank(value)];
            (self.members[*next as usize], values[value].member) = (value, *next);
            *next += 1;
        }
    }
}

/// Finds a use of `value` that can be reached without passing its definition.
#[cold]
fn undominated(function: &Function, value: Value) -> Error {
    let needs = |used: Value| used == value || function.kind(used) == Kind::Derived(value);
    let cause = Cause::NotDominated { value };
    let mut visited = vec![false; function.block_count()];
    let mut pending = vec![function.entry()];
    'blocks: while let Some(block) = pending.pop() {
        if core::mem::replace(&mut visited[block.index()], true)
            || function.definition(value) == Definition::Parameter(block)
        {
            continue;
        }
        if function.parameters(block).iter().any(|&parameter| needs(parameter)) {
            return Error::new(function, Site::new(function, Some(block), None), cause);
        }
        for instruction in function.instructions(block) {
            let mut is_defined = false;
            for operand in function.operands(instruction) {
                match operand.value() {
                    Some(defined) if defined == value && operand.is_def() => is_defined = true,
                    Some(used) if needs(used) => return Error::at(function, instruction, cause),
                    _ => {}
                }
            }
            if is_defined {
                continue 'blocks;
            }
        }
        for edge in function.edges(block) {
            if function.arguments(edge).iter().any(|&argument| needs(argument)) {
                return Error::at(function, function.terminator(block), cause);
            }
            pending.push(function.target(edge));
        }
    }
    Error::anywhere(function, cause)
}

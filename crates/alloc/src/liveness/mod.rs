//! Which values are live at the start and end of each block.
//!
//! Needs: each block's imports.
//! Gives: exact liveness, or an error for a use that its definition does not dominate.
//!
//! SSA needs no fixed point. One backward pass that ignores back edges finds what is live along
//! forward paths; and whatever is live into a header is live all through its loop (Brandner and
//! others, "Computing Liveness Sets for SSA-Form Programs"). The sets are a `matrix` where that is
//! small, and `tries` otherwise.
//!
//! ```text
//! b0: def v0, v1 -> b1           v0 and v1 are live at its end
//! b1: use v0     -> b2, b3       both are live at its start, so both are all through the loop
//! b2:            -> b1
//! b3: use v1                     only v1 is live at its start, and it dies at this use
//! ```

mod live;
mod matrix;
mod sets;
mod tries;

pub(crate) use live::Live;

use crate::dominance::undominated;
use crate::error::Error;
use crate::flow::{Flow, Position};
use crate::table::{BATCH, Table, Tape};
use crate::uses::{Read, Script, Uses};
use crate::values::{CONSTANT, LOCAL, Member, ValueState, Values, ValuesView};
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::hint::select_unpredictable as select;
use matrix::Matrix;
use phinch_lir::{Block, Function, Value};
use tries::Tries;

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
    /// In order: where a value dies in one block, though it is live in a later one.
    pub(crate) deaths: Tape<(Position, Value)>,
}

impl Liveness {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        uses: &Uses,
        values: &mut Values,
        script: &mut Script,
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
        self.for_each_below(entering, None, all, |value| stray = Some(value));
        stray.map_or(Ok(()), |value| Err(undominated(function, value)))?;
        let (mut deaths, reads) = (core::mem::take(&mut self.deaths), &mut script.reads);
        if self.is_matrix {
            let is_live = self.matrix.live_after();
            find_deaths(uses, reads, values.view(), &mut deaths, |block, it| {
                is_live(block, it.member)
            });
        } else {
            find_deaths(uses, reads, values.view(), &mut deaths, |block, it| {
                self.at_end_of(flow, block).contains(it)
            });
        }
        self.deaths = deaths;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn at_start_of(&self, flow: &Flow, block: Block) -> Live<'_> {
        self.row(flow, block, false)
    }

    /// What successors need, not counting edge arguments.
    #[inline(always)]
    pub(crate) fn at_end_of(&self, flow: &Flow, block: Block) -> Live<'_> {
        self.row(flow, block, true)
    }

    #[inline(always)]
    fn row(&self, flow: &Flow, block: Block, is_end: bool) -> Live<'_> {
        match self.is_matrix {
            true => self.matrix.row(block, is_end),
            false => self.tries.row(flow, block, is_end),
        }
    }

    /// Visits the references and derived pointers that are in only one of the sets. It may visit
    /// them twice, and visit others.
    #[inline]
    pub(crate) fn for_each_collected_change(
        &self,
        live: Live<'_>,
        other: Option<Live<'_>>,
        visit: impl FnMut(Value),
    ) {
        self.for_each_below(live, other, self.collected, visit);
    }

    /// Visits the live values that have debug labels, some of them twice, and the collected ones.
    pub(crate) fn for_each_labelled(&self, live: Live<'_>, visit: impl FnMut(Value)) {
        self.for_each_below(live, None, self.labelled, visit);
    }

    /// Only in a function that has debug labels.
    pub(crate) fn is_labelled(&self, value: Value) -> bool {
        self.is_labelled[value]
    }

    #[inline]
    fn for_each_below(
        &self,
        live: Live<'_>,
        other: Option<Live<'_>>,
        limit: Member,
        mut visit: impl FnMut(Value),
    ) {
        live.for_each_difference(other, limit, |member| visit(self.members[member as usize]));
    }

    /// Numbers the values that some block imports.
    fn find_members(&mut self, uses: &Uses, values: &mut Values) {
        self.members.clear();
        self.collected = 0;
        let (imports, mut count) = (uses.imports(), CONSTANT + 1);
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

/// Marks the last reads of those imports that no successor of their block needs.
#[inline(never)]
fn find_deaths(
    uses: &Uses,
    reads: &mut [Read],
    values: ValuesView<'_>,
    deaths: &mut Tape<(Position, Value)>,
    is_live_after: impl Fn(Block, &ValueState) -> bool,
) {
    deaths.clear();
    for batch in uses.imports().rchunks(BATCH) {
        let (room, mut count) = (deaths.room(batch.len()), 0);
        for import in batch.iter().rev() {
            let state = &values[import.value];
            let (has_later_use, is_live) =
                (state.end > import.position, is_live_after(import.block, state));
            reads[import.read as usize].die_if(!(has_later_use & is_live));
            room[count] = (import.position, import.value);
            count += usize::from(has_later_use & !is_live);
        }
        deaths.advance(count);
    }
}

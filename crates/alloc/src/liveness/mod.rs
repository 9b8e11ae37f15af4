//! Which values are live at the start and end of each block.
//!
//! Needs: each block's imports and exports.
//! Gives: exact liveness, or an error for a use that its definition does not dominate.
//!
//! SSA needs no fixed point. One backward pass that ignores back edges finds what is live along
//! forward paths; and whatever is live into a header is live all through its loop. An edge into the
//! side of a loop counts as an edge to its header as well (Brandner and others, "Computing
//! Liveness Sets for SSA-Form Programs").

mod barriers;
mod script;
mod sets;
mod uses;

pub(crate) use barriers::Barrier;
pub(crate) use script::{Read, Script, Step};
pub(crate) use uses::Uses;

use crate::flow::{Flow, LoopId, Position, Route};
use crate::table::Table;
use crate::values::{NO_MEMBER, ValueState, Values};
use crate::{Cause, Error};
use alloc::vec;
use alloc::vec::Vec;
use phinch_lir::{Block, Definition, Function, Kind, Site, Value};
use sets::{Set, Sets};

/// The values that are live at one end of a block: the union of two sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Live {
    ahead: Set,
    around: Set,
}

#[derive(Debug, Default)]
pub(crate) struct Liveness {
    sets: Sets,
    /// What is used along forward edges, from the start and from the end of each block.
    blocks: Table<Block, (Set, Set)>,
    loops: Table<LoopId, Set>,
    /// By member number. Collected values come first, so that a map need not visit the others.
    members: Vec<Value>,
    collected: u32,
}

impl Liveness {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        flow: &Flow,
        uses: &Uses,
        values: &mut Values,
    ) -> Result<(), Error> {
        self.number_members(function, uses, values);
        self.sets.reset(self.members.len());
        self.blocks.cover(function.block_count(), Default::default());
        for &block in flow.order.iter().rev() {
            let at_end = self.at_end(flow, block);
            let mut at_start = at_end;
            self.sets.seal();
            for &value in uses.exports(block) {
                self.sets.remove(&mut at_start, values[value].member);
            }
            for member in uses.imports(block).iter().map(|import| values[import.value].member) {
                if member != NO_MEMBER {
                    self.sets.insert(&mut at_start, member);
                }
            }
            self.blocks[block] = (at_start, at_end);
        }
        self.loops.reset(flow.loops.len(), Set::default());
        for id in flow.loops_outside_in() {
            let found = &flow.loops[id];
            self.loops[id] = self.sets.union(self.loops[found.parent], self.blocks[found.header].0);
        }
        self.check_dominance(function, flow)
    }

    #[inline]
    pub(crate) fn at_start_of(&self, flow: &Flow, block: Block) -> Live {
        Live { ahead: self.blocks[block].0, around: self.loops[flow.blocks[block].innermost] }
    }

    /// What successors need, not counting edge arguments.
    #[inline]
    pub(crate) fn at_end_of(&self, flow: &Flow, block: Block) -> Live {
        Live { ahead: self.blocks[block].1, around: self.loops[flow.blocks[block].innermost] }
    }

    /// A constant is in no set and counts as live: only its `end` tells when it is done with.
    #[inline(always)]
    pub(crate) fn contains(&self, live: Live, value: &ValueState) -> bool {
        match value.member {
            NO_MEMBER => value.is_constant(),
            member => {
                self.sets.contains(live.ahead, member) || self.sets.contains(live.around, member)
            }
        }
    }

    /// Whether a value is live at a point with this set, at or just before `position`.
    #[inline(always)]
    pub(crate) fn is_needed(&self, live: Live, position: Position, value: &ValueState) -> bool {
        value.end >= position && self.contains(live, value)
    }

    /// Visits the live references and derived pointers, some of them twice.
    #[inline]
    pub(crate) fn for_each_collected(&self, live: Live, visit: impl FnMut(Value)) {
        self.for_each_below(live, self.collected, visit);
    }

    /// Visits the live values, some of them twice.
    pub(crate) fn for_each(&self, live: Live, visit: impl FnMut(Value)) {
        self.for_each_below(live, self.members.len() as u32, visit);
    }

    #[inline]
    fn for_each_below(&self, live: Live, limit: u32, mut visit: impl FnMut(Value)) {
        for set in [live.ahead, live.around] {
            self.sets
                .for_each_below(set, limit, &mut |member| visit(self.members[member as usize]));
        }
    }

    fn number_members(&mut self, function: &Function, uses: &Uses, values: &mut Values) {
        self.members.clear();
        self.collected = 0;
        if !(function.has_references() && function.has_safepoints()) {
            return self.members.extend_from_slice(uses.globals());
        }
        self.members.extend(uses.globals().iter().filter(|&&value| function.is_collected(value)));
        self.collected = self.members.len() as u32;
        self.members.extend(uses.globals().iter().filter(|&&value| !function.is_collected(value)));
        for (member, &value) in self.members.iter().enumerate() {
            values[value].member = member as u32;
        }
    }

    #[inline]
    fn at_end(&mut self, flow: &Flow, block: Block) -> Set {
        let mut live = Set::default();
        for &Route { target, edge, .. } in flow.leaving(&flow.blocks[block]) {
            if !flow.is_back_edge(block, target) {
                live = self.sets.union(live, self.blocks[target].0);
            }
            if let Ok(found) = flow.side_entries.binary_search_by_key(&edge, |&(edge, _)| edge) {
                let header = flow.loops[flow.side_entries[found].1].header;
                live = self.sets.union(live, self.blocks[header].0);
            }
        }
        live
    }

    /// Nothing may be live into the function. And what is live at a side entry must be live into
    /// the outermost loop that it enters, or that entry skips the definition.
    fn check_dominance(&self, function: &Function, flow: &Flow) -> Result<(), Error> {
        let into_function = (self.blocks[function.entry()].0, Set::default());
        let into_loops = flow.side_entries.iter().map(|&(edge, outermost)| {
            (self.loops[flow.blocks[function.target(edge)].innermost], self.loops[outermost])
        });
        let Some((needed, given)) =
            into_loops.chain([into_function]).find(|(needed, given)| needed != given)
        else {
            return Ok(());
        };
        let mut missing = None;
        self.sets.for_each_below(needed, self.members.len() as u32, &mut |member| {
            if !self.sets.contains(given, member) {
                missing = Some(self.members[member as usize]);
            }
        });
        missing.map_or(Ok(()), |value| Err(undominated(function, value)))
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
    Error::new(function, Site::new(function, None, None), cause)
}

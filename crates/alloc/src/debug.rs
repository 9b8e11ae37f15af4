//! Says where labelled values are.
//!
//! Needs: the draft, with every block's entry, and the final operand locations.
//! Gives: the allocation's debug locations. Asking for them changes nothing else in it.
//!
//! Each block is replayed from its entry. A labelled value is followed from one place that holds it
//! to the next, for as long as it lives; those *stays* are then cut to the ranges asked for.
//!
//! ```text
//! i0  load def v0 = r0
//! i1  s0 <- r0; call clobbers(r0)      v0 stays in r0 for i1, and in s0 from i2 on
//! ```

use crate::draft::{Draft, StandIn};
use crate::facts::Facts;
use crate::sequence::Transfer;
use crate::slots::{Slots, Store};
use crate::table::{SparseMap, Table};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Allocation, Block, DebugLocation, Instruction, Location, Register, Value};

#[derive(Clone, Copy, Debug)]
struct Stay {
    value: Value,
    start: Instruction,
    end: Instruction,
    location: Location,
}

#[derive(Clone, Copy, Debug, Default)]
struct Followed {
    since: Instruction,
    location: Location,
    is_at_home: bool,
}

#[derive(Debug, Default)]
pub(crate) struct DebugLocations {
    last_stays: Table<Value, Option<u32>>,
    followed: SparseMap<Followed>,
    stays: Vec<Stay>,
    /// What each register holds, and then each spare slot.
    contents: Vec<Option<Value>>,
}

/// What debug locations are worked out from.
#[derive(Clone, Copy)]
pub(crate) struct Decisions<'a> {
    pub(crate) facts: Facts<'a>,
    pub(crate) values: &'a Values,
    pub(crate) draft: &'a Draft,
    pub(crate) slots: &'a Slots,
}

impl DebugLocations {
    #[cold]
    pub(crate) fn compute(&mut self, decisions: Decisions<'_>, allocation: &mut Allocation) {
        let Facts { function, flow, .. } = decisions.facts;
        self.last_stays.reset(function.value_count(), None);
        self.followed.reset(function.value_count());
        self.stays.clear();
        for &block in function.blocks().iter().filter(|&&block| flow.blocks[block].start != 0) {
            self.contents.clear();
            self.contents.resize(Register::COUNT + decisions.draft.spare_count(), None);
            Replay { decisions, state: self, now: function.first_instruction(block) }
                .block(block, &allocation.locations);
        }
        self.stays.sort_unstable_by_key(|stay| (stay.value, stay.start));

        let found = &mut allocation.debug_locations;
        for label in function.debug_labels() {
            let end = label.end.min(Instruction::new(function.instruction_count()));
            if function.constant(label.value).is_some() {
                found.push(DebugLocation::new(
                    label.label,
                    label.start,
                    end,
                    Location::constant(label.value),
                ));
            }
            let first = self
                .stays
                .partition_point(|stay| (stay.value, stay.end) <= (label.value, label.start));
            for stay in self.stays[first..]
                .iter()
                .take_while(|stay| stay.value == label.value && stay.start < end)
            {
                found.push(DebugLocation::new(
                    label.label,
                    stay.start.max(label.start),
                    stay.end.min(end),
                    stay.location,
                ));
            }
        }
        // Where the client gave one label to two values at once, the one that came first keeps it.
        found.sort_unstable_by_key(|it| (it.label, it.start, it.end, it.location));
        let mut covered = (0, Instruction::default());
        found.retain_mut(|it| {
            if it.label == covered.0 {
                it.start = it.start.max(covered.1);
            }
            let is_left = it.start < it.end;
            if is_left {
                covered = (it.label, it.end);
            }
            is_left
        });
    }
}

struct Replay<'a> {
    decisions: Decisions<'a>,
    state: &'a mut DebugLocations,
    /// The first instruction that sees the changes being made.
    now: Instruction,
}

impl Replay<'_> {
    fn block(&mut self, block: Block, locations: &[Location]) {
        let Decisions { facts: Facts { function, flow, script, .. }, draft, .. } = self.decisions;
        self.enter(block);
        let (reads, mut position) = (&script.reads, flow.blocks[block].start);
        let mut reads =
            reads[..reads.partition_point(|read| read.position > position)].iter().rev().peekable();
        let mut moves = draft.moves[draft.notes[block].moves.range()].iter().peekable();
        let last = function.terminator(block);
        // An edge's moves may run before its jump, and the replay does not follow them.
        let has_edge_moves = draft.notes[block].has_edge_moves;
        for instruction in function
            .instructions(block)
            .filter(|&instruction| instruction != last || !has_edge_moves)
        {
            while let Some(draft_move) = moves.next_if(|it| it.before == instruction) {
                self.transfer(draft_move.transfer);
            }
            self.now = Instruction::new(instruction.index() + 1);
            let range = function.operand_range(instruction);
            position += 1;
            while let Some(read) = reads.next_if(|read| read.position <= position) {
                if read.dies() {
                    self.stop_following(read.value);
                }
            }
            let is_collecting = function.is_safepoint(instruction) && function.has_references();
            self.lose(block, instruction, is_collecting);
            for (operand, &location) in function.operands(instruction).iter().zip(&locations[range])
            {
                if let Some(value) = operand.value().filter(|_| operand.is_def()) {
                    self.define(value, location);
                }
            }
        }
        while let Some(&(value, _)) = self.state.followed.entries().last() {
            self.stop_following(value);
        }
    }

    fn enter(&mut self, block: Block) {
        let Decisions { facts: Facts { function, flow, liveness, .. }, values, draft, slots } =
            self.decisions;
        liveness
            .for_each_labelled(liveness.at_start_of(flow, block), |value| self.follow(value, true));
        function
            .parameters(block)
            .iter()
            .filter(|&&phi| values[phi].is_used())
            .for_each(|&phi| self.follow(phi, true));
        let entry = match flow.blocks[block].is_header {
            true => draft.loops[flow.blocks[block].innermost].entry,
            false => draft.notes[block].entry,
        };
        // A register that nothing reads may not have been filled.
        let is_read = |it: &Register| draft.usages[block].read.contains(*it);
        let entry = draft.held[entry.range()]
            .iter()
            .map(|&it| (it, it.location.as_register().filter(is_read).is_some()));
        for (held, is_filled) in entry.chain(draft.parked_around(flow, block).map(|it| (it, true)))
        {
            if let Some(followed) = self.state.followed.get_mut(held.value()) {
                let is_always_stored = slots.of(draft, held.value()).1 != Store::WhenEvicted;
                followed.is_at_home = !held.is_dirty() || (!is_filled && is_always_stored);
            }
            self.replace(held.location, is_filled.then_some(held.value()));
            self.relocate(held.value());
        }
    }

    /// Forgets what an instruction destroys: its clobbers, and copies that the collector missed.
    fn lose(&mut self, block: Block, instruction: Instruction, is_collecting: bool) {
        let Decisions { facts: Facts { function, flow, .. }, draft, .. } = self.decisions;
        for register in (*function.clobbers(instruction) | *function.machine().scratch()).iter() {
            self.replace(register.into(), None);
        }
        if !is_collecting {
            return;
        }
        let safepoints = &draft.safepoints[draft.notes[block].safepoints.range()];
        let Ok(found) = safepoints.binary_search_by_key(&instruction, |&(at, _)| at) else {
            return;
        };
        let listed = || {
            draft.held[safepoints[found].1.range()]
                .iter()
                .copied()
                .chain(draft.parked_around(flow, block))
        };
        for register in function.machine().registers().iter() {
            let is_collected = self.state.contents[register.index()]
                .is_some_and(|value| function.is_collected(value));
            if is_collected && listed().all(|held| held.location != register.into()) {
                self.replace(register.into(), None);
            }
        }
    }

    fn define(&mut self, value: Value, location: Location) {
        let Decisions { values, draft, .. } = self.decisions;
        if values[value].is_used() {
            self.follow(value, draft.homes.get(value).is_some_and(|home| home.is_born_there));
        }
        if location.as_register().is_some() {
            self.write(location, Some(value));
        }
    }

    fn transfer(&mut self, Transfer { to, from, value }: Transfer) {
        if to == self.decisions.draft.home(value) {
            if let Some(followed) = self.state.followed.get_mut(value) {
                followed.is_at_home = true;
            }
            return self.relocate(value);
        }
        self.write(to, self.cell(from).map_or(Some(value), |cell| self.state.contents[cell]));
    }

    fn cell(&self, location: Location) -> Option<usize> {
        match location.as_slot().map(|slot| self.decisions.draft.stand_in(slot)) {
            Some(StandIn::Spare(index)) => Some(Register::COUNT + index),
            _ => location.as_register().map(Register::index),
        }
    }

    fn write(&mut self, location: Location, value: Option<Value>) {
        if let Some(register) = location.as_register() {
            let overlaps = self.decisions.facts.function.machine().overlaps(register);
            overlaps.iter().for_each(|other| self.replace(other.into(), None));
        }
        self.replace(location, value);
    }

    fn replace(&mut self, location: Location, value: Option<Value>) {
        if let Some(cell) = self.cell(location) {
            let old = core::mem::replace(&mut self.state.contents[cell], value);
            old.into_iter().chain(value).for_each(|changed| self.relocate(changed));
        }
    }

    fn follow(&mut self, value: Value, is_at_home: bool) {
        if self.decisions.facts.liveness.is_labelled(value) {
            self.state
                .followed
                .entry(value, Followed { since: self.now, location: Location::NONE, is_at_home });
            self.relocate(value);
        }
    }

    /// Moves a followed value's stay to a place that holds it: a register, for choice.
    fn relocate(&mut self, value: Value) {
        let Decisions { facts, draft, slots, .. } = self.decisions;
        let Some(&followed) = self.state.followed.get(value) else { return };
        let holds = |register: &Register| self.state.contents[register.index()] == Some(value);
        let register = followed
            .location
            .as_register()
            .filter(holds)
            .or_else(|| facts.palette.allocatable.iter().find(holds));
        let home = if followed.is_at_home { slots.of(draft, value).0 } else { Location::NONE };
        let location = register.map_or(home, Location::register);
        if location != followed.location {
            self.record(value, followed);
            *self.state.followed.entry(value, followed) =
                Followed { since: self.now, location, ..followed };
        }
    }

    fn stop_following(&mut self, value: Value) {
        if let Some(followed) = self.state.followed.remove(value) {
            self.record(value, followed);
        }
    }

    fn record(&mut self, value: Value, Followed { since, location, .. }: Followed) {
        if location == Location::NONE || since == self.now {
            return;
        }
        let DebugLocations { last_stays, stays, .. } = self.state;
        match last_stays[value].map(|index| &mut stays[index as usize]) {
            Some(last) if last.end == since && last.location == location => last.end = self.now,
            _ => {
                last_stays[value] = Some(stays.len() as u32);
                stays.push(Stay { value, start: since, end: self.now, location });
            }
        }
    }
}

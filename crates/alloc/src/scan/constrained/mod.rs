//! The general path, for any instruction: settle where each operand will be, then make it so with
//! one parallel move.
//!
//! ```text
//! r0: v1, which lives on; r1: v2, which dies; r2 is vacant
//!
//! call use v2 fixed(r0), def v3 fixed(r0) clobbers(r1)      r0 <- r1, r2 <- r0
//! ```

mod claims;
mod in_memory;
mod survivors;

use super::state::Scan;
use crate::demands::{Demand, Demands, Role, also_rooted};
use crate::draft::Held;
use crate::error::{Cause, Error};
use crate::facts::Facts;
use crate::search::Search;
use crate::sequence::Sequencer;
use crate::table::{Span, Tape};
use crate::values::Fate;
use alloc::vec::Vec;
use claims::Claims;
use core::hint::select_unpredictable as select;
use phinch_lir::{Class, Constraint, Instruction, Location, RegisterSet, Value};

#[derive(Debug, Default)]
pub(super) struct Constrained {
    demands: Demands,
    search: Search,
    claims: Claims,
    survivors: survivors::Survivors,
    in_memory: in_memory::InMemory,
    moves: Sequencer,
    /// The values that the current instruction is the last to need.
    dying: Tape<Value>,
    /// Results that the last instruction left in a reserved register or a shared slot.
    pub(super) stranded: Vec<Held>,
}

impl Constrained {
    pub(super) fn reset(&mut self, value_count: usize) {
        self.in_memory.constants.reset(value_count);
        self.moves.take_starved();
        self.stranded.clear();
        self.dying.clear();
    }

    pub(super) fn take_starved(&mut self) -> Option<Class> {
        self.moves.take_starved()
    }

    #[inline(never)]
    pub(super) fn place(&mut self, scan: &mut Scan<'_>) -> Result<(), Error> {
        scan.at.pass_barrier();
        self.follow_links(scan);
        if self.claims.take_as_given(scan).is_none() {
            return self.meet_demands(scan);
        }
        self.survivors.make_way(scan, &self.claims, &mut self.moves);
        self.demands.fixed_slots.clear();
        self.run_instruction(scan);
        if !self.claims.written.is_empty() {
            let operands = scan.facts.function.operands(scan.at.instruction()).iter();
            for def in operands.filter(|operand| operand.is_def()) {
                if let (Some(value), Constraint::Fixed(register)) = (def.value(), def.constraint())
                {
                    scan.registers.define(register, value, scan.at.has_next_instruction());
                }
            }
        }
        Ok(())
    }

    /// A plain instruction fails only if it has no solution, which the search can put into words.
    #[cold]
    pub(super) fn explain_failure(&mut self, scan: &Scan<'_>) -> Error {
        let (Facts { function, palette, .. }, instruction) = (scan.facts, scan.at.instruction());
        let locations = &scan.locations[function.operand_range(instruction)];
        let outcome = self.demands.collect(function, instruction, locations);
        outcome
            .and_then(|()| {
                self.search.solve(function, palette, instruction, &mut self.demands.registers)
            })
            .err()
            .unwrap_or_else(|| Error::at(function, instruction, Cause::SearchLimit))
    }

    #[inline(never)]
    fn meet_demands(&mut self, scan: &mut Scan<'_>) -> Result<(), Error> {
        let (Facts { function, palette, .. }, instruction) = (scan.facts, scan.at.instruction());
        let Self { demands, claims, moves, .. } = self;
        let locations = &scan.locations[function.operand_range(instruction)];
        demands.collect(function, instruction, locations)?;
        if claims.take_greedily(scan, &mut demands.registers).is_none() {
            self.search.solve(function, palette, instruction, &mut demands.registers)?;
            claims.take_as_found(&mut demands.registers);
        }
        let is_unusual = !(demands.flexible.is_empty()
            && demands.stack.is_empty()
            && demands.fixed_slots.is_empty());
        if is_unusual {
            claims.take_flexible(scan, &mut demands.flexible);
            self.in_memory.fill(scan, demands, moves);
        }
        self.survivors.make_way(scan, claims, moves);
        if is_unusual {
            in_memory::locate_flexible(scan, &mut demands.flexible);
        }
        self.run_instruction(scan);
        // Registers come last, since a result that has a register and a slot names the register.
        let Demands { fixed_slots, stack, flexible, registers, .. } = &self.demands;
        for list in [fixed_slots, stack, flexible, registers] {
            for demand in list {
                demand.answer(locations);
                if demand.role.writes() {
                    self.stranded.extend(define_result(scan, demand));
                }
            }
        }
        if !self.stranded.is_empty() && scan.at.has_next_instruction() {
            self.rescue_stranded(scan);
        }
        Ok(())
    }

    /// Advances the inputs' next uses and settles their fates.
    #[inline]
    fn follow_links(&mut self, scan: &mut Scan<'_>) {
        let (function, instruction, registers) =
            (scan.facts.function, scan.at.instruction(), &mut scan.registers);
        while let Some(read) = scan.at.next_read_at(scan.at.position) {
            let state = &mut registers.values[read.value];
            state.next_use = read.next_use();
            state.fate = select(read.dies(), Fate::Dies, state.fate);
            self.dying.push_if(read.dies(), read.value);
            let location = state.register.map_or(Location::NONE, Location::register);
            registers.note_read(location);
        }
        if function.has_references() && function.is_safepoint(instruction) {
            let operands = function.operands(instruction);
            for &operand in operands {
                // The map must know whether a late input's home has it, so it stays tracked.
                let late =
                    operand.value().filter(|&it| operand.is_late() && function.is_collected(it));
                for value in also_rooted(function, operands, operand).into_iter().chain(late) {
                    registers.values[value].linger();
                }
            }
        }
    }

    /// Makes the moves, lets the collector run, and releases the inputs that are done with.
    #[inline(always)]
    fn run_instruction(&mut self, scan: &mut Scan<'_>) {
        let (function, instruction) = (scan.facts.function, scan.at.instruction());
        if !self.moves.is_empty() {
            run_moves(scan, &mut self.moves, instruction, &self.claims.early);
        }
        if function.has_references() && function.is_safepoint(instruction) {
            record_safepoint(scan, &self.claims, &self.demands.fixed_slots);
        }
        for &value in self.dying.iter() {
            scan.registers.values[value].fate = Fate::Lives;
            scan.registers.release(value);
        }
        self.dying.clear();
    }

    /// Moves results out of reserved registers and shared slots, which the next instruction may want.
    #[cold]
    fn rescue_stranded(&mut self, scan: &mut Scan<'_>) {
        while let Some(held) = self.stranded.pop() {
            let (value, class) = (held.value(), scan.facts.function.class(held.value()));
            let mut place = scan.draft.home(value);
            match scan.registers.vacant(class) {
                0 => scan.draft.need_home(value).is_born_there = true,
                vacant => {
                    let register = scan.choose(value, class, vacant);
                    scan.registers.define(register, value, false);
                    place = register.into();
                }
            }
            self.moves.add(place, held.location, value);
        }
        let next = Instruction::new(scan.at.instruction().index() + 1);
        run_moves(scan, &mut self.moves, next, &RegisterSet::EMPTY);
    }
}

#[inline]
fn run_moves(
    scan: &mut Scan<'_>,
    moves: &mut Sequencer,
    before: Instruction,
    claimed: &RegisterSet,
) {
    let in_use = || *scan.registers.occupied() | scan.registers.parked | *claimed;
    moves.run(scan.facts.function, scan.facts.palette, in_use, &mut scan.draft.before(before));
}

/// Notes each place, other than its home, where a reference waits out the collector.
fn record_safepoint(scan: &mut Scan<'_>, claims: &Claims, fixed_slots: &[Demand]) {
    let Scan { facts, registers, draft, at, .. } = scan;
    let (start, occupied) = (draft.held.len(), *registers.occupied());
    let mut record = |held: Held| {
        let is_collected = facts.function.is_collected(held.value());
        draft.held.push_if(is_collected, held);
        is_collected
    };
    occupied.iter().for_each(|register| {
        if record(registers.held(register)) {
            registers.note_read(register.into());
        }
    });
    for register in (claims.late - claims.written - occupied).iter() {
        record(Held::new(claims.reader(register), register.into(), false));
    }
    let mut recorded = Location::NONE;
    for demand in fixed_slots.iter().filter(|demand| demand.role == Role::LateUse) {
        let slot = demand.location.as_slot();
        let is_home =
            slot.is_some_and(|it| facts.uses.barriers.is_home(it.index() as u16, demand.value));
        if !is_home && core::mem::replace(&mut recorded, demand.location) != demand.location {
            record(Held::new(demand.value, demand.location, false));
        }
    }
    draft.safepoints.push((at.instruction(), Span::new(start, draft.held.len())));
}

/// Returns the result if it is stranded.
#[inline]
fn define_result(scan: &mut Scan<'_>, demand: &Demand) -> Option<Held> {
    let value = demand.result;
    let is_at_home = || scan.draft.homes.get(value).is_some_and(|home| home.is_born_there);
    let operand = scan.facts.function.operands(scan.at.instruction())[demand.position as usize];
    let has_both = matches!(operand.constraint(), Constraint::FixedAndSlot(..));
    match demand.register() {
        Some(register) if scan.facts.palette.allocatable.contains(register) => {
            let is_clean = has_both && is_at_home();
            scan.registers.define(register, value, !is_clean && scan.at.has_next_instruction());
            scan.registers.set_dirty(register, !is_clean);
            None
        }
        None if has_both => None,
        _ if is_at_home() || !scan.value(value).is_used() => None,
        _ => Some(Held::new(value, demand.location, true)),
    }
}

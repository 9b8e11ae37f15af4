//! The general path, for any instruction: settle where each operand will be, then make it so with
//! one parallel move.

use super::Scan;
use super::claims::Claims;
use crate::Error;
use crate::demands::{Demand, Demands, Role};
use crate::draft::Held;
use crate::table::Span;
use crate::values::Fate;
use phinch_lir::{Constraint, Instruction, Location, RegisterSet};

impl Scan<'_> {
    #[inline(never)]
    pub(super) fn constrained(&mut self) -> Result<(), Error> {
        while self.next_barrier <= self.position {
            self.barriers = &self.barriers[1..];
            self.next_barrier = self.barriers[0].position;
        }
        if let Some(claims) = self.claim_as_given() {
            self.meet_as_given(&claims);
            return Ok(());
        }
        let mut demands = core::mem::take(&mut self.buffers.demands);
        let outcome = self.meet(&mut demands);
        self.buffers.demands = demands;
        outcome
    }

    /// As `meet`, where every operand has its register already.
    #[inline]
    fn meet_as_given(&mut self, claims: &Claims) {
        let (function, instruction) = (self.function, self.instruction());
        self.follow_links();
        self.make_way(claims);
        self.run_instruction(claims, &[]);
        if !claims.written.is_empty() {
            for operand in function.operands(instruction).iter().filter(|operand| operand.is_def())
            {
                if let (Some(value), Constraint::Fixed(register)) =
                    (operand.value(), operand.constraint())
                {
                    self.define(register, value, self.has_next_instruction());
                }
            }
        }
    }

    /// Makes the moves, lets the collector run, and releases the inputs that are done with.
    #[inline(always)]
    fn run_instruction(&mut self, claims: &Claims, fixed_slots: &[Demand]) {
        let (function, instruction) = (self.function, self.instruction());
        self.run_transfers(instruction, claims.early);
        if function.has_references() && function.is_safepoint(instruction) {
            self.record_safepoint(claims, fixed_slots);
        }
        while let Some(value) = self.buffers.dying.pop() {
            self.values[value].fate = Fate::Lives;
            self.release(value);
        }
    }

    #[inline(never)]
    fn meet(&mut self, demands: &mut Demands) -> Result<(), Error> {
        let (function, instruction) = (self.function, self.instruction());
        let range = function.operand_range(instruction);
        demands.collect(function, instruction, &mut self.locations[range.clone()])?;
        self.follow_links();
        let mut claims = self.claim_registers(&mut demands.registers)?;
        let is_unusual = !(demands.flexible.is_empty()
            && demands.stack.is_empty()
            && demands.fixed_slots.is_empty());
        if is_unusual {
            self.claim_flexible(&mut claims, &mut demands.flexible);
            self.fill_slots(demands);
        }
        self.make_way(&claims);
        if is_unusual {
            self.locate_flexible(&mut demands.flexible);
        }
        self.run_instruction(&claims, &demands.fixed_slots);
        // Registers come last, since a result that has a register and a slot names the register.
        for list in [&demands.fixed_slots, &demands.stack, &demands.flexible, &demands.registers] {
            for demand in list {
                demand.answer(&mut self.locations[range.clone()]);
                if demand.role.writes() {
                    self.define_result(demand);
                }
            }
        }
        if !self.buffers.stranded.is_empty() && self.has_next_instruction() {
            self.rescue_stranded();
        }
        Ok(())
    }

    /// Advances the inputs' next uses and settles their fates.
    #[inline]
    fn follow_links(&mut self) {
        let function = self.function;
        let operands = function.operands(self.instruction());
        self.buffers.dying.clear();
        while let read = self.reads[self.next_read]
            && read.position == self.position
        {
            let state = &mut self.values[read.value];
            state.next_use = read.next_use();
            if read.dies() {
                state.fate = Fate::Dies;
                self.buffers.dying.push(read.value);
            }
            self.next_read -= 1;
        }
        if !(function.is_safepoint(self.instruction()) && function.has_references()) {
            return;
        }
        for &operand in operands {
            if let Some(rooted) = crate::maps::also_rooted(function, operands, operand) {
                self.linger(rooted);
            }
            // The map must know whether a late input's home has it, so it stays tracked.
            if let Some(value) =
                operand.value().filter(|&value| operand.is_late() && function.is_collected(value))
            {
                self.linger(value);
            }
        }
    }

    /// Settles the operands that must be in memory, and those flexible ones that got no register
    /// and cannot just be read where they are.
    fn fill_slots(&mut self, demands: &mut Demands) {
        let first = self.function.operand_range(self.instruction()).start;
        let mut filled = Location::NONE;
        for demand in &demands.fixed_slots {
            let Some(slot) = demand.location.as_slot() else { continue };
            let is_home = self.uses.barriers.is_home(slot.index() as u16, demand.result);
            if is_home && demand.role.writes() {
                let home = self.draft.need_home(demand.result);
                (home.is_born_there, home.fixed) = (true, Some(slot));
            } else if is_home {
                self.store(demand.value);
            } else if demand.role.reads() && filled != demand.location {
                filled = demand.location;
                let source = self.source(demand.value);
                self.buffers.sequencer.add(filled, source, demand.value);
            }
        }
        self.buffers.votes.clear();
        for demand in &mut demands.stack {
            self.place_in_home(first, demand);
        }
        for demand in demands.flexible.iter_mut().filter(|demand| demand.register().is_none()) {
            if demand.role.writes() || self.values[demand.value].is_constant() {
                self.place_in_home(first, demand);
            }
        }
    }

    fn place_in_home(&mut self, first: usize, demand: &mut Demand) {
        let Demand { value, result, .. } = *demand;
        demand.location = self.home_for(first + demand.result_position as usize, result);
        if demand.role.writes() {
            self.draft.need_home(result).is_born_there = true;
        }
        if demand.role == Role::Tied {
            self.home_for(first + demand.position as usize, result);
            let source = self.source(value);
            self.buffers.sequencer.add(demand.location, source, value);
        } else if !self.values[value].is_constant() {
            self.store(value);
        } else if self.buffers.votes.get(value).is_none() {
            // A constant's home is good for this one instruction, however often it is asked for.
            self.buffers.votes.push(value, Default::default());
            self.draft.need_home(value).is_born_there = true;
            let source = self.source(value);
            self.buffers.sequencer.add(demand.location, source, value);
        }
    }

    /// Reads the remaining flexible inputs from wherever `make_way` left them.
    fn locate_flexible(&mut self, demands: &mut [Demand]) {
        let first = self.function.operand_range(self.instruction()).start;
        for demand in demands.iter_mut().filter(|demand| demand.location == Location::NONE) {
            demand.location = match self.values[demand.value].register {
                Some(register) => register.into(),
                None => self.home_for(first + demand.position as usize, demand.value),
            };
        }
    }

    #[inline]
    pub(super) fn run_transfers(&mut self, before: Instruction, claimed: RegisterSet) {
        let in_use = || self.occupied | self.parked | claimed;
        let sink = &mut self.draft.before(before);
        self.buffers.sequencer.run(self.function, self.palette, in_use, sink);
    }

    /// Notes each place, other than its home, where a reference waits out the collector.
    fn record_safepoint(&mut self, claims: &Claims, fixed_slots: &[Demand]) {
        let instruction = self.instruction();
        let Self { function, uses, draft, holders, .. } = self;
        let start = draft.held.len();
        let mut record = |held: Held| {
            if function.is_collected(held.value()) {
                draft.held.push(held);
            }
        };
        self.occupied
            .iter()
            .for_each(|it| record(Held { holder: holders[it], location: it.into() }));
        for register in (claims.late - claims.written - self.occupied).iter() {
            record(Held::new(self.readers[register.index()], register.into(), false));
        }
        let mut recorded = Location::NONE;
        for demand in fixed_slots.iter().filter(|demand| demand.role == Role::LateUse) {
            let is_home = demand
                .location
                .as_slot()
                .is_some_and(|slot| uses.barriers.is_home(slot.index() as u16, demand.value));
            if !is_home && core::mem::replace(&mut recorded, demand.location) != demand.location {
                record(Held::new(demand.value, demand.location, false));
            }
        }
        draft.safepoints.push((instruction, Span::new(start, draft.held.len())));
    }

    #[inline]
    fn define_result(&mut self, demand: &Demand) {
        let value = demand.result;
        let is_at_home = || self.draft.homes.get(value).is_some_and(|home| home.is_born_there);
        let constraint =
            self.function.operands(self.instruction())[demand.position as usize].constraint();
        let has_both = matches!(constraint, Constraint::FixedAndSlot(..));
        match demand.register() {
            Some(register) if self.palette.allocatable.contains(register) => {
                let is_clean = has_both && is_at_home();
                self.define(register, value, !is_clean && self.has_next_instruction());
                self.holders[register].set_dirty(!is_clean);
            }
            None if has_both => {}
            _ if is_at_home() || !self.values[value].is_used() => {}
            _ => self.buffers.stranded.push(Held::new(value, demand.location, true)),
        }
    }
}

//! Checks an instruction's constraints and runs its six steps.

use super::Scanner;
use crate::cause::Cause;
use crate::content::Content;
use crate::doubts::Reader;
use crate::input::Input;
use phinch_lir::{Constraint, Instruction, Location, Operand, Register, RegisterSet, Slot, Value};

/// The slot that a def writes: its location, or the one that it fills besides its register.
pub(crate) fn slot_written(operand: Operand, location: Location) -> Option<Slot> {
    match operand.constraint() {
        Constraint::FixedAndSlot(_, slot) => Some(Slot::new(slot.into())),
        _ => location.as_slot(),
    }
}

impl Scanner<'_> {
    #[inline(never)]
    pub(super) fn instruction_in_full(&mut self, instruction: Instruction) -> Result<(), Cause> {
        let has_early_defs_or_late_uses = self.check_operands(instruction)?;
        if has_early_defs_or_late_uses {
            self.write_defs(instruction, false);
        }
        self.read_uses(instruction, false);
        self.effects(instruction)?;
        self.write_defs(instruction, true);
        if has_early_defs_or_late_uses {
            self.read_uses(instruction, true);
        }
        Ok(())
    }

    /// Steps 3 and 4.
    #[inline(never)]
    pub(super) fn effects(&mut self, instruction: Instruction) -> Result<(), Cause> {
        let function = self.input.function;
        if self.has_scratch {
            self.lose_scratch();
        }
        if function.has_effects(instruction) {
            self.scan.registers.clobber(function.clobbers(instruction));
        }
        if function.is_safepoint(instruction) { self.safepoint(instruction) } else { Ok(()) }
    }

    /// Says too whether any operand is an early def or a late use.
    fn check_operands(&mut self, instruction: Instruction) -> Result<bool, Cause> {
        let Input { function, allocation } = self.input;
        let locations = allocation.operand_locations(function, instruction);
        let mut defined = RegisterSet::EMPTY;
        let mut is_unusual = false;
        self.scan.written_slots.clear();
        for (operand, (&it, &location)) in
            function.operands(instruction).iter().zip(locations).enumerate()
        {
            if !self.meets(operand, function.operands(instruction), locations) {
                return Err(Cause::Constraint { operand, location });
            }
            is_unusual |= it.is_def() != it.is_late();
            let Some(value) = it.value().filter(|_| it.is_def()) else { continue };
            if let Some(register) = location.as_register() {
                if !self.write_once(&mut defined, register) {
                    let shared = function.machine().with_overlaps([register].into_iter().collect());
                    let is_shared =
                        |at: &Location| at.as_register().is_some_and(|it| shared.contains(it));
                    let mut earlier = function.operands(instruction).iter().zip(locations);
                    let first = earlier.position(|(it, at)| it.is_def() && is_shared(at));
                    return Err(Cause::SharedLocation { operands: [first.unwrap_or(0), operand] });
                }
                let is_fixed =
                    matches!(it.constraint(), Constraint::Fixed(_) | Constraint::FixedAndSlot(..));
                let is_clobbered = function.clobbers(instruction).contains(register)
                    || function.machine().scratch().contains(register);
                if is_clobbered && !(is_fixed && it.is_late()) {
                    return Err(Cause::ClobberedDef { operand });
                }
            }
            if let Some(slot) = slot_written(it, location) {
                let index = self.scan.slots.index(self.input, slot);
                if self.scan.slots.get(index).is_forbidden {
                    return Err(Cause::UnnamedSlot { operand, slot });
                }
                if !self.may_store(index, function.class(value)) {
                    return Err(Cause::SlotTooSmall { operand, slot });
                }
                self.scan.written_slots.push((index, operand));
            }
        }
        if self.scan.written_slots.len() > 1
            && let Some(operands) = self.scan.slots.find_overlap(&mut self.scan.written_slots)
        {
            return Err(Cause::SharedLocation { operands });
        }
        Ok(is_unusual)
    }

    #[inline]
    fn meets(&self, position: usize, operands: &[Operand], locations: &[Location]) -> bool {
        let (function, operand, location) =
            (self.input.function, operands[position], locations[position]);
        let is_in = |registers: &RegisterSet| {
            let pair = location.as_register().zip(operand.value());
            pair.is_some_and(|(it, value)| {
                registers.contains(it) && it.class() == function.class(value)
            })
        };
        let is_slot = location.as_slot().is_some();
        let is_met = match operand.constraint() {
            Constraint::Register => is_in(&self.allocatable),
            Constraint::Fixed(register)
            | Constraint::FixedAndSlot(register, _)
            | Constraint::Reserved(register) => location == register.into(),
            Constraint::Tied(input) => {
                let input = usize::from(input);
                let is_named = matches!(operands[input].constraint(), Constraint::Fixed(_));
                location == locations[input] && (is_slot || is_named || is_in(&self.allocatable))
            }
            // A value can be read from a reserved register, but only a fixed operand puts it there.
            Constraint::Any if operand.is_def() => is_slot || is_in(&self.allocatable),
            Constraint::Any | Constraint::State => is_slot || is_in(&self.known),
            Constraint::Stack => is_slot,
            Constraint::FixedSlot(slot) => location == Slot::new(slot.into()).into(),
            Constraint::Subset(it) => is_in(&(self.allocatable & *function.machine().subset(it))),
            Constraint::Next => {
                let number = |at: Location| at.as_register().map(Register::number);
                is_in(&self.allocatable)
                    && number(locations[position - 1]).map(|it| it + 1) == number(location)
            }
            _ => false,
        };
        is_met
            || operand.accepts_constant()
                && operand.value().is_some()
                && self.constant(location).is_some()
    }

    #[inline]
    fn read_uses(&mut self, instruction: Instruction, is_late: bool) {
        for (index, _, value, location) in step(self.input, instruction, false, is_late) {
            self.read(location, value, Reader::operand(index));
        }
    }

    #[inline]
    fn write_defs(&mut self, instruction: Instruction, is_late: bool) {
        for (_, operand, value, location) in step(self.input, instruction, true, is_late) {
            if let Some(register) = location.as_register() {
                let machine = self.input.function.machine();
                self.scan.registers.overwrite(machine, register, Content::value(value));
            }
            if let Some(slot) = slot_written(operand, location) {
                let slot = self.scan.slots.index(self.input, slot);
                let class = self.input.function.class(value);
                self.scan.timeline.write(&self.scan.slots, slot, class, Content::value(value));
            }
        }
    }
}

/// The operands that act in one step, each with its index among all of the function's.
#[inline]
pub(crate) fn step(
    Input { function, allocation }: Input<'_>,
    instruction: Instruction,
    is_def: bool,
    is_late: bool,
) -> impl Iterator<Item = (usize, Operand, Value, Location)> {
    let range = function.operand_range(instruction);
    let operands = function.operands(instruction).iter().zip(&allocation.locations[range.clone()]);
    range
        .zip(operands)
        .filter(move |(_, (it, _))| it.is_def() == is_def && it.is_late() == is_late)
        .filter_map(|(index, (&it, &location))| Some((index, it, it.value()?, location)))
}

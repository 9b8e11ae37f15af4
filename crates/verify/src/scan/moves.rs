//! Checks and runs moves.

use super::{RESERVED, Scanner};
use crate::content::Content;
use crate::{Cause, Error, Input, MoveFault, MoveIndex};
use phinch_lir::{Class, Constraint, Edge, Instruction, Location, Register};

impl Scanner<'_> {
    /// Runs the moves before an instruction, which has some.
    #[inline(always)]
    pub(super) fn inline_moves(&mut self, instruction: Instruction) -> Result<(), Error> {
        let moves = &self.input.allocation.moves[..];
        let mut next = self.next_move;
        self.moved = loop {
            let Some(copy) = moves.get(next) else { break usize::MAX };
            if copy.before != instruction {
                break copy.before.index();
            }
            if let Err(fault) = self.copy(copy.to, copy.from, instruction) {
                let index = MoveIndex::Inline(next);
                return Err(Error::at(self.input, instruction, Cause::Move { index, fault }));
            }
            next += 1;
        };
        self.next_move = next;
        Ok(())
    }

    /// Runs the moves on an edge that leaves the block met last.
    #[inline(never)]
    pub(super) fn edge_moves(&mut self, edge: Edge) -> Result<(), Error> {
        let Input { function, allocation } = self.input;
        let next = function.first_instruction(function.target(edge));
        let first = allocation.edge_moves.partition_point(|it| it.edge < edge);
        let moves = allocation.edge_moves[first..].iter().take_while(|it| it.edge == edge);
        for (copy, index) in moves.zip(first..) {
            if let Err(fault) = self.copy(copy.to, copy.from, next) {
                let cause = Cause::Move { index: MoveIndex::OnEdge(index), fault };
                return Err(Error::at(self.input, function.terminator(self.block), cause));
            }
        }
        Ok(())
    }

    /// Takes the short way with moves, loads and stores of allocatable registers.
    #[inline(always)]
    fn copy(&mut self, to: Location, from: Location, next: Instruction) -> Result<(), MoveFault> {
        let class = |register: Register| self.classes[register.index()];
        match (to.as_register(), from.as_register()) {
            (Some(to), Some(from)) if class(to) == class(from) && class(to) != RESERVED => {
                self.scan.registers.set(to, self.scan.registers.get(from));
                return Ok(());
            }
            (Some(to), None) if class(to) != RESERVED => {
                if let Some(slot) = from.as_slot() {
                    let content = self.load(slot, to.class());
                    self.scan.registers.set(to, content);
                    return Ok(());
                }
            }
            (None, Some(from)) if class(from) != RESERVED => {
                return self.store(to, from.class(), self.scan.registers.get(from));
            }
            _ => {}
        }
        self.copy_in_full(to, from, next)
    }

    #[inline(always)]
    fn store(&mut self, to: Location, class: Class, content: Content) -> Result<(), MoveFault> {
        let slot =
            self.scan.slots.index(self.input, to.as_slot().ok_or(MoveFault::BadDestination)?);
        if !self.fits(slot, class) {
            return Err(MoveFault::SlotTooSmall);
        }
        self.scan.timeline.write(&self.scan.slots, slot, class, content);
        Ok(())
    }

    #[inline(never)]
    fn copy_in_full(
        &mut self,
        to: Location,
        from: Location,
        next: Instruction,
    ) -> Result<(), MoveFault> {
        // A slot has no class of its own.
        let class = match from.as_register() {
            Some(register) if self.known.contains(register) => Some(register.class()),
            _ if from.as_slot().is_some() => None,
            _ => Some(self.input.function.class(self.constant(from).ok_or(MoveFault::BadSource)?)),
        };
        let Some(register) = to.as_register() else {
            to.as_slot().ok_or(MoveFault::BadDestination)?;
            let class = class.ok_or(MoveFault::SlotToSlot)?;
            let content = self.content(from, class);
            return self.store(to, class, content);
        };
        if self.classes[register.index()] == RESERVED {
            self.may_write_reserved(register, next)?;
        }
        if class.is_some_and(|class| class != register.class()) {
            return Err(MoveFault::CrossesClasses);
        }
        let content = self.content(from, register.class());
        self.scan.registers.set(register, content);
        Ok(())
    }

    #[inline(never)]
    fn may_write_reserved(
        &mut self,
        register: Register,
        next: Instruction,
    ) -> Result<(), MoveFault> {
        let function = self.input.function;
        if !self.known.contains(register) {
            return Err(MoveFault::BadDestination);
        }
        if function.machine().scratch().contains(register) {
            return Ok(());
        }
        self.fixed_uses.take_if(|(instruction, _)| *instruction != next);
        let (_, fixed) = self.fixed_uses.get_or_insert_with(|| {
            let fixed = function.operands(next).iter().filter_map(|it| match it.constraint() {
                Constraint::Fixed(register) if it.is_use() => Some(register),
                _ => None,
            });
            (next, fixed.collect())
        });
        if fixed.contains(register) { Ok(()) } else { Err(MoveFault::WritesReserved) }
    }
}

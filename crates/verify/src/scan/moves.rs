//! Checks and runs moves.

use super::Scanner;
use crate::{Cause, Error, Input, MoveFault, MoveIndex};
use phinch_lir::{Constraint, Edge, Instruction, Location, Register};

impl Scanner<'_> {
    #[inline(always)]
    pub(super) fn moves_before(&mut self, instruction: Instruction) -> Result<(), Error> {
        match self.input.allocation.moves.get(self.next_move) {
            Some(copy) if copy.before == instruction => self.inline_moves(instruction),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn inline_moves(&mut self, instruction: Instruction) -> Result<(), Error> {
        let moves = &self.input.allocation.moves;
        while let Some(copy) = moves.get(self.next_move).filter(|it| it.before == instruction) {
            if let Err(fault) = self.copy(copy.to, copy.from, instruction) {
                let index = MoveIndex::Inline(self.next_move);
                return Err(Error::at(self.input, instruction, Cause::Move { index, fault }));
            }
            self.next_move += 1;
        }
        Ok(())
    }

    /// Runs the moves on an edge that leaves the block met last.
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

    #[inline(always)]
    fn copy(&mut self, to: Location, from: Location, next: Instruction) -> Result<(), MoveFault> {
        // A slot has no class of its own.
        let class = match from.as_register() {
            Some(register) if self.known.contains(register) => Some(register.class()),
            _ if from.as_slot().is_some() => None,
            _ => Some(self.input.function.class(self.constant(from).ok_or(MoveFault::BadSource)?)),
        };
        if let Some(register) = to.as_register() {
            if !self.allocatable.contains(register) {
                self.may_write_reserved(register, next)?;
            }
            if class.is_some_and(|class| class != register.class()) {
                return Err(MoveFault::CrossesClasses);
            }
            let content = self.content(from, register.class());
            self.scan.registers.set(register, content);
        } else {
            let slot = to.as_slot().ok_or(MoveFault::BadDestination)?;
            let slot = self.scan.slots.index(self.input, slot);
            let class = class.ok_or(MoveFault::SlotToSlot)?;
            if !self.fits(slot, class) {
                return Err(MoveFault::SlotTooSmall);
            }
            let content = self.content(from, class);
            self.scan.timeline.write(slot, content);
        }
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

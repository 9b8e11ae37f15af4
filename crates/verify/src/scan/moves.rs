//! Checks and runs moves.

use super::{Scan, Scanner};
use crate::cause::{Cause, MoveFault, MoveIndex};
use crate::content::Content;
use crate::error::Error;
use crate::input::Input;
use phinch_lir::{Class, Constraint, Edge, Instruction, Move, Register, RegisterSet};

impl Scanner<'_> {
    /// Runs the moves before an instruction, which has some.
    #[inline(always)]
    pub(super) fn inline_moves(&mut self, instruction: Instruction) -> Result<(), Error> {
        let moves = &self.input.allocation.moves[..];
        let mut next = self.next_move;
        loop {
            let following = moves.get(next + 1);
            if following.is_some_and(|it| it.with_previous) || !self.plain_move(&moves[next]) {
                return self.inline_moves_in_full(instruction, next);
            }
            next += 1;
            if following.is_none_or(|it| it.before != instruction) {
                self.next_move = next;
                self.moved = following.map_or(usize::MAX, |it| it.before.index());
                return Ok(());
            }
        }
    }

    /// Goes on from the move at `first`, which starts a parallel move or is one by itself.
    #[inline(never)]
    fn inline_moves_in_full(
        &mut self,
        instruction: Instruction,
        first: usize,
    ) -> Result<(), Error> {
        let rest = &self.input.allocation.moves[first..];
        let count = rest.iter().take_while(|it| it.before == instruction).count();
        self.next_move = first + count;
        self.moved = rest.get(count).map_or(usize::MAX, |it| it.before.index());
        self.moves(&rest[..count], |&it| it).map_err(|(position, fault)| {
            let index = MoveIndex::Inline(first + position);
            Error::at(self.input, instruction, Cause::Move { index, fault })
        })
    }

    /// Runs the moves on an edge that leaves the block met last.
    #[inline(never)]
    pub(super) fn edge_moves(&mut self, edge: Edge) -> Result<(), Error> {
        let Input { function, allocation } = self.input;
        let next = function.first_instruction(function.target(edge));
        self.moves(allocation.moves_on(edge), |it| it.before(next)).map_err(|(position, fault)| {
            let first = allocation.edge_moves.partition_point(|it| it.edge < edge);
            let cause = Cause::Move { index: MoveIndex::OnEdge(first + position), fault };
            Error::at(self.input, function.terminator(self.block), cause)
        })
    }

    /// Runs moves that are all at one place. A fault comes with its move's position among them.
    #[inline(always)]
    fn moves<T>(
        &mut self,
        moves: &[T],
        as_move: impl Fn(&T) -> Move,
    ) -> Result<(), (usize, MoveFault)> {
        let mut done = 0;
        for copies in moves.chunk_by(|_, next| as_move(next).with_previous) {
            if !matches!(copies, [only] if self.plain_move(&as_move(only))) {
                self.parallel_move(&mut copies.iter().map(&as_move).zip(done..))?;
            }
            done += copies.len();
        }
        Ok(())
    }

    /// The short way, for a move, load or store of a usual register. False if it has done nothing.
    #[inline(always)]
    fn plain_move(&mut self, &Move { to, from, .. }: &Move) -> bool {
        let classes = &self.scan.classes;
        match (to.as_register(), from.as_register()) {
            (Some(to), Some(from)) if classes.are_alike(to, from) => {
                self.scan.registers.set(to, self.scan.registers.get(from));
            }
            (Some(to), None) if classes.is_usual(to) => {
                let content = match from.as_slot() {
                    Some(slot) => self.load(slot, to.class()),
                    None => match self.constant(from) {
                        Some(it) if self.input.function.class(it) == to.class() => {
                            Content::value(it)
                        }
                        _ => return false,
                    },
                };
                self.scan.registers.set(to, content);
            }
            (None, Some(from)) if classes.is_usual(from) => {
                let Some(slot) = to.as_slot() else { return false };
                let slot = self.scan.slots.index(self.input, slot);
                if !self.may_store(slot, from.class()) {
                    return false;
                }
                let content = self.scan.registers.get(from);
                self.scan.timeline.write(&self.scan.slots, slot, from.class(), content);
            }
            _ => return false,
        }
        true
    }

    /// Reads the sources of all `copies`, and then writes their destinations.
    #[inline(never)]
    fn parallel_move(
        &mut self,
        copies: &mut dyn Iterator<Item = (Move, usize)>,
    ) -> Result<(), (usize, MoveFault)> {
        let mut written = RegisterSet::EMPTY;
        self.scan.written_slots.clear();
        self.scan.in_flight.clear();
        for (copy, position) in copies {
            let class = self.check_move(copy).map_err(|fault| (position, fault))?;
            if let Some(slot) = copy.to.as_slot() {
                let slot = self.scan.slots.index(self.input, slot);
                self.scan.written_slots.push((slot, position));
            } else if copy.to.as_register().is_some_and(|it| !self.write_once(&mut written, it)) {
                return Err((position, MoveFault::SharedDestination));
            }
            let content = self.content(copy.from, class);
            self.scan.in_flight.push((copy.to, class, content));
        }
        let Scan { in_flight, written_slots, registers, slots, timeline, .. } = self.scan;
        if let Some([_, position]) = slots.find_overlap(written_slots) {
            return Err((position, MoveFault::SharedDestination));
        }
        for &(to, class, content) in &*in_flight {
            if let Some(register) = to.as_register() {
                registers.overwrite(self.input.function.machine(), register, content);
            } else if let Some(slot) = to.as_slot() {
                let slot = slots.index(self.input, slot);
                timeline.write(slots, slot, class, content);
            }
        }
        Ok(())
    }

    /// The class of what a move copies, if the move may be made.
    fn check_move(
        &mut self,
        Move { before, to, from, class, .. }: Move,
    ) -> Result<Class, MoveFault> {
        let function = self.input.function;
        // A slot has no class of its own.
        let source = match from.as_register() {
            Some(register) if self.known.contains(register) => Some(register.class()),
            _ if from.as_slot().is_some() => None,
            _ => Some(function.class(self.constant(from).ok_or(MoveFault::BadSource)?)),
        };
        if let Some(register) = to.as_register() {
            if !self.allocatable.contains(register) {
                self.may_write_reserved(register, before)?;
            }
            return match source.is_none_or(|it| it == register.class()) {
                true => Ok(register.class()),
                false => Err(MoveFault::CrossesClasses),
            };
        }
        let slot =
            self.scan.slots.index(self.input, to.as_slot().ok_or(MoveFault::BadDestination)?);
        let given = class.filter(|it| it.index() < function.machine().classes().len());
        match source.or(given).ok_or(MoveFault::SlotToSlot)? {
            class if self.may_store(slot, class) => Ok(class),
            _ if self.scan.slots.get(slot).is_forbidden => Err(MoveFault::WritesUnnamedSlot),
            _ => Err(MoveFault::SlotTooSmall),
        }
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

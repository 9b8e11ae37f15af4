//! What only code for a foreign runtime has, and what that runtime's tables say of it.

use super::Subject;
use super::content::{Atom, Cell, Content, Form};
use super::fault::{Checked, fail, require};
use super::shape::{Shape, return_address};
use super::step::Step;
use super::walk::Walk;
use crate::code::Symbol;
use crate::foreign::FrameStep;
use crate::instruction::ForeignPlan;
use crate::state::SMALL_FRAME;
use phinch_hir::{Inspected, SourcePosition};

/// The bytes of a frame pointer and a return address.
const FRAME_RECORD: i64 = 16;

impl Subject<'_> {
    pub(super) fn has_stack_limit(&self) -> bool {
        self.code.foreign.is_none() || self.given_limit.is_some()
    }

    /// How far a frame may reach below what it has compared with the limit, if it has compared.
    pub(super) fn untested_bytes(&self, has_compared: bool) -> i64 {
        match (&self.code.foreign, self.given_limit) {
            (None, _) => SMALL_FRAME.into(),
            (_, None) => i64::MAX,
            _ if has_compared => 0,
            _ => FRAME_RECORD,
        }
    }

    /// What an `inspect` must give.
    pub(super) fn inspected(&self, shape: &Shape, what: Inspected) -> Form {
        match what {
            Inspected::FramePointer => Form::at(
                Atom::Stack,
                shape.offset_of(self.registers.frame_pointer).unwrap_or(0).into(),
            ),
            Inspected::StackPointer => Form::at(Atom::Stack, -i64::from(shape.depth)),
            Inspected::ReturnAddress => Form::of(Atom::Caller(return_address(self.convention))),
            Inspected::Landing(number) => {
                let landing =
                    self.code.foreign().and_then(|it| it.landings.get(usize::from(number - 1)));
                Form::at(Atom::Code, landing.map_or(-1, |&offset| offset.into()))
            }
            _ => Form::of(Atom::Pinned),
        }
    }

    /// Holds the tables against the frame that the prologue has built.
    pub(super) fn check_foreign_frame(&self, shape: &Shape, plan: &ForeignPlan) -> Checked {
        let Some(tables) = self.code.foreign() else { return Ok(()) };
        let (Some(pointer), true) =
            (shape.offset_of(self.registers.frame_pointer), shape.is_chained)
        else {
            fail!(Frame, "the frame is not chained")
        };
        let bytes = shape.depth.wrapping_add_signed(pointer);
        require!(
            tables.frame_bytes == bytes,
            Frame,
            "the frame has {bytes} bytes below its pointer"
        );
        let listed = tables.prologue.iter().filter_map(|&(_, step)| match step {
            FrameStep::Saved { register, is_float, below } => {
                let index = register.wrapping_add(u8::from(is_float) * self.registers.first_float);
                Some((pointer.wrapping_sub_unsigned(below), index))
            }
            _ => None,
        });
        let saves = shape.saves.iter().copied().filter(|save| save.0 < pointer);
        require!(listed.rev().eq(saves), Frame, "the tables misplace a saved register");
        let locals = plan
            .locals
            .iter()
            .map(|&(inst, at)| (self.func.position(inst), self.locals.start as u32 + at));
        require!(
            locals.eq(tables.stack_memory.iter().copied()),
            Table,
            "the tables misplace stack memory"
        );
        Ok(())
    }

    /// The range of code that a call or a trap is in must have its position too.
    pub(super) fn check_position(&self, offset: u32, meant: Option<SourcePosition>) -> Checked {
        let Some(tables) = self.code.foreign() else { return Ok(()) };
        let ranges = &tables.positions[..tables.positions.partition_point(|it| it.0 <= offset)];
        let found = ranges.last().and_then(|range| range.1);
        require!(found == meant, Table, "its range has the position {found:?}, and not {meant:?}");
        Ok(())
    }
}

impl Walk<'_> {
    pub(super) fn illegal_instruction(&mut self, step: &Step) -> Checked {
        require!(self.subject.code.foreign.is_some(), Undecodable, "only foreign code traps so");
        require!(self.path.verdict != Some(true), Jump, "it traps though its test holds");
        let trap = self.check_origin(step.offset, self.contract.source)?.trap;
        let is_meant = trap.is_some_and(|trap| self.contract.asks.allows(trap));
        require!(is_meant, Table, "the tables make another trap of it than it should be");
        require!(
            self.present_shape()?.is_chained,
            Frame,
            "it traps in a frame that is not chained"
        );
        self.outcome.has_asked = true;
        Ok(())
    }

    /// What a word at this address is, if that is on the way to a stack limit or a function.
    pub(super) fn foreign_word(&mut self, base: Atom, offset: i64) -> Option<Atom> {
        match base {
            Atom::Limit(done) => {
                let &next = self.subject.given_limit?.1.get(done)?;
                (offset == next.into()).then_some(Atom::Limit(done + 1))
            }
            Atom::Symbol(Symbol::TableEntry(function)) if offset == 0 => {
                Some(Atom::Symbol(Symbol::Address(function)))
            }
            Atom::Code => {
                let relocations = &self.subject.code.relocations;
                let found = relocations
                    [relocations.binary_search_by_key(&offset, |it| it.offset.into()).ok()?];
                let Symbol::Word(function) = found.symbol else { return None };
                self.ledger.relocations.push(found.offset);
                Some(Atom::Symbol(Symbol::Address(function)))
            }
            _ => None,
        }
    }

    /// Comes back from the `landing_call` that ends at `end`, in every way.
    pub(super) fn land_foreign(
        &mut self,
        end: u32,
        (popped, count): (u32, u16),
        shape: &Shape,
    ) -> Checked {
        let (subject, lowered) = (self.subject, self.subject.lowered);
        let (Some(tables), Some(foreign)) = (subject.code.foreign(), subject.setting.foreign)
        else {
            fail!(Table, "it has no tables for its landings")
        };
        let call = tables.calls.binary_search_by_key(&end, |call| call.return_offset);
        let landings = call.map_or(&[][..], |index| tables.landings(&tables.calls[index]));
        require!(
            landings.len() == count.into(),
            Table,
            "the tables give it {} landings",
            landings.len()
        );
        require!(
            subject.kept & !shape.saved == 0,
            Frame,
            "a landing would lose a register of the caller's"
        );
        let kept = *lowered.machine().allocatable() - *lowered.clobbers(self.instruction());
        require!(
            kept.is_empty(),
            Write,
            "the allocator was not told that a landing loses every register"
        );
        self.come_back();
        for (number, &at) in (1..=count).zip(landings) {
            let mut path = self.path.clone();
            (path.at, path.landing) = (at, number);
            for register in foreign.payloads {
                path.set(
                    Cell::Register(register),
                    Some(Content::word(Form::of(Atom::Payload(register)))),
                );
            }
            self.waiting.push(path);
        }
        let pointer = Form::at(Atom::Stack, i64::from(popped) - i64::from(shape.depth));
        self.path
            .set(Cell::Register(subject.registers.stack_pointer), Some(Content::word(pointer)));
        Ok(())
    }

    /// Each way back from a `landing_call` must say which it is, and a landing must keep its payloads.
    pub(super) fn check_landed(&self) -> Checked {
        let Some(foreign) = self.contract.foreign_landings.and(self.subject.setting.foreign) else {
            return Ok(());
        };
        let [first, second] = foreign.payloads.map(|it| Form::of(Atom::Payload(it)));
        let meant = [Form::number(self.path.landing.into()), first, second];
        let count = if self.path.landing == 0 { 1 } else { 3 };
        for (register, meant) in foreign.landed.into_iter().zip(meant).take(count) {
            let is_right = self.content(register).is_some_and(|it| it.is(meant, 8));
            require!(
                is_right,
                Value,
                "{} does not say how the call ended",
                self.subject.name(register)
            );
        }
        Ok(())
    }
}

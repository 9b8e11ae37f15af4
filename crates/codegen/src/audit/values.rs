//! Carries out an instruction's actions on what is known of the registers.

use super::content::{Atom, Cell, Content, Form, extend};
use super::fault::{Checked, fail, require};
use super::pieces::PROLOGUE;
use super::step::{ADDRESS, Action, COMPARED, Part, Step, Term};
use super::walk::Walk;
use crate::code::Symbol;
use crate::state::StateField;

impl Walk<'_> {
    pub(super) fn act(&mut self, step: &Step, action: Action) -> Checked {
        match action {
            Action::Sum { to, terms, constant } => {
                let sum = self.sum(to, terms, constant)?;
                self.write(to, sum)
            }
            Action::Insert { to, shift, bits } => {
                let old = self.read(to)?.as_number();
                let new = old.map(|it| it & !(0xffff << shift) | i64::from(bits) << shift);
                self.write(
                    to,
                    new.map_or(Content::opaque(to.bytes), |it| {
                        Content::new(Form::number(it), to.bytes)
                    }),
                )
            }
            Action::Derive { to, from, how } => {
                let input = self.read(from)?;
                let form =
                    input.form.filter(|_| input.exact >= from.bytes).and_then(|it| it.derive(how));
                self.write(
                    to,
                    form.map_or(Content::opaque(to.bytes), |it| Content::new(it, to.bytes)),
                )
            }
            Action::Locate { to, offset, field } => {
                let address = self.locate(step, to, offset, field)?;
                self.write(Part::word(to), Content::word(address))
            }
            Action::Load { to, bytes, is_signed } => {
                let loaded = self.load(step, bytes, is_signed)?;
                // These are known as they have been extended.
                let is_extended = match loaded.as_copy() {
                    Some(Atom::Entry { .. }) => true,
                    Some(Atom::Field(_)) => !is_signed,
                    _ => loaded.as_number().is_some(),
                };
                let exact = if is_extended { to.bytes } else { loaded.exact.min(bytes) };
                self.write(to, Content { form: loaded.form, exact, bytes: to.bytes })
            }
            Action::Store(from) => self.store(step, from),
            Action::Use(part) => self.read(part).map(drop),
            Action::Make(part) => self.write(part, Content::opaque(part.bytes)),
            Action::Order => {
                self.outcome.is_ordered = true;
                Ok(())
            }
        }
    }

    fn sum(&mut self, to: Part, terms: [Term; 2], constant: i64) -> Checked<Content> {
        let is_copy = matches!((terms, constant), ([Some((_, 1)), None] | [None, Some((_, 1))], 0))
            && to.register != COMPARED;
        let mut sum = Content::new(Form::number(constant), to.bytes);
        for (part, factor) in terms.into_iter().flatten() {
            let term = match part.bytes {
                _ if to.register == ADDRESS => self.read_as(part, Reading::Address)?,
                8.. if is_copy => self.read_as(part, Reading::Copy)?,
                _ => self.read(part)?,
            };
            sum.form = sum.form.zip(term.form).and_then(|(sum, term)| sum.plus(term, factor));
            sum.exact = sum.exact.min(term.exact).min(part.bytes);
        }
        Ok(sum)
    }

    pub(super) fn locate(
        &mut self,
        step: &Step,
        to: u8,
        offset: i64,
        field: Option<u32>,
    ) -> Checked<Form> {
        let relocations = &self.subject.code.relocations;
        let Ok(index) = relocations.binary_search_by_key(&field, |it| Some(it.offset)) else {
            return Ok(Form::at(Atom::Code, offset));
        };
        let (relocation, field) = (relocations[index], relocations[index].offset);
        self.ledger.relocations.push(field);
        // A field that is a whole instruction counts from its start, and names a page.
        let is_whole = field == step.offset;
        let origin =
            if is_whole { field } else { field + 4 + u32::from(relocation.trailing_bytes) };
        let is_blank = offset == origin.into() && (is_whole || origin == step.end);
        require!(is_blank, Table, "its field does not fit its relocation");
        if is_whole && matches!(relocation.symbol, Symbol::Address(_)) {
            let next = self.pieces.step_within(step.end, self.piece, None, self.decoded);
            let actions =
                next.map(|it| &self.decoded.actions[self.decoded.steps[it].actions.clone()]);
            let adds_nothing = [Action::copy(Part::word(to), Part::word(to))];
            require!(
                actions == Some(&adds_nothing),
                Table,
                "no addition follows, for its relocation to fill in"
            );
        }
        Ok(match relocation.symbol {
            Symbol::State(field) => Form::at(Atom::State, if is_whole { 0 } else { field as i64 }),
            symbol => Form::of(Atom::Symbol(symbol)),
        })
    }

    /// What a register holds, if it is anything that this piece may know of.
    pub(super) fn content(&self, register: u8) -> Option<Content> {
        let (subject, cell) = (self.subject, Cell::Register(register));
        if let Some(passing) = register.checked_sub(ADDRESS) {
            return self.passing[usize::from(passing)];
        }
        self.path.get(cell).unwrap_or_else(|| {
            if register == subject.registers.stack_pointer {
                Some(Content::word(Form::at(Atom::Stack, -i64::from(self.shape.depth))))
            } else if Some(register) == subject.convention.pinned(subject.code.is_shared) {
                Some(Content::word(Form::at(Atom::State, 0)))
            } else if Some(register) == subject.setting.foreign_pinned {
                Some(Content::word(Form::of(Atom::Pinned)))
            } else if self.piece == PROLOGUE
                && subject.given_limit.is_some_and(|it| it.0 == register)
            {
                Some(Content::word(Form::of(Atom::Limit(0))))
            } else if (subject.kept & !self.shape.saved) >> register & 1 != 0 {
                Some(Content::new(Form::of(Atom::Caller(register)), subject.kept_bytes(register)))
            } else {
                self.input(cell)
            }
        })
    }

    pub(super) fn input(&self, cell: Cell) -> Option<Content> {
        let is_input = self.contract.ports.iter().any(|it| !it.is_result && it.place == Ok(cell));
        is_input.then(|| Content::word(Form::of(Atom::Input(cell))))
    }

    pub(super) fn read(&mut self, part: Part) -> Checked<Content> {
        self.read_as(part, Reading::Operand)
    }

    pub(super) fn read_as(&mut self, part: Part, reading: Reading) -> Checked<Content> {
        let name = self.subject.name(part.register);
        let content = self.content(part.register);
        let is_callers = matches!(content.and_then(Content::as_copy), Some(Atom::Caller(_)));
        let Some(content) = content.filter(|_| !is_callers || reading == Reading::Copy) else {
            fail!(Read, "it reads {name}, which holds nothing of its own")
        };
        // A write of one byte or two leaves the rest of a register as it was.
        let is_written = !matches!(content.bytes, 1 | 2) || part.bytes <= content.bytes;
        require!(is_written, Width, "it reads more of {name} than it has written");
        self.note_read(content, part.bytes, reading)?;
        Ok(content)
    }

    /// Counts a read of an input, or of a copy of one.
    pub(super) fn note_read(&mut self, content: Content, bytes: u8, reading: Reading) -> Checked {
        let Some(Atom::Input(cell)) = content.as_copy() else { return Ok(()) };
        let ports =
            self.contract.ports.iter_mut().filter(|it| !it.is_result && it.place == Ok(cell));
        let mut is_allowed = reading == Reading::Copy;
        for port in ports {
            let fits = reading == Reading::Address || port.allows(bytes.min(8));
            port.is_done |= fits;
            is_allowed |= fits;
        }
        require!(is_allowed, Width, "it reads {bytes} bytes of {}", self.subject.cell_name(cell));
        Ok(())
    }

    pub(super) fn write(&mut self, to: Part, mut content: Content) -> Checked {
        let (subject, register) = (self.subject, to.register);
        if let Some(number) = content.as_number().filter(|_| content.exact >= to.bytes) {
            // A write of four bytes clears the four above.
            if to.bytes == 4 && register < ADDRESS {
                content =
                    Content { exact: 8, ..Content::new(Form::number(extend(number, 4, false)), 4) };
            }
            self.note_constant(content);
        }
        if let Some(passing) = register.checked_sub(ADDRESS) {
            self.passing[usize::from(passing)] = Some(content);
            return if register == COMPARED { self.note_comparison(content) } else { Ok(()) };
        }
        let cell = Cell::Register(register);
        let is_result = self.note_result(cell);
        require!(
            is_result || self.may_overwrite(register, content),
            Write,
            "it writes {}",
            subject.name(register)
        );
        self.path.flags.zero_of.take_if(|it| it.register == register);
        self.path.set(cell, Some(content));
        if register == subject.registers.stack_pointer {
            let depth = self.depth()?;
            self.path.released = self.path.released.max(self.shape.depth.saturating_sub(depth));
            let is_aligned = depth.is_multiple_of(subject.registers.stack_step);
            require!(is_aligned, Frame, "the stack pointer is not aligned");
        }
        Ok(())
    }

    /// Counts a write, and returns whether the cell is a result's.
    pub(super) fn note_result(&mut self, cell: Cell) -> bool {
        let port = self.contract.ports.iter_mut().find(|it| it.is_result && it.place == Ok(cell));
        port.map(|port| port.is_done = true).is_some()
    }

    /// Counts the making of an input that is a constant.
    pub(super) fn note_constant(&mut self, content: Content) {
        for port in &mut self.contract.ports {
            port.is_done |=
                port.place.is_err_and(|bits| content.is(Form::number(bits), content.exact.min(8)));
        }
    }

    fn note_comparison(&mut self, difference: Content) -> Checked {
        if self.contract.is_framing
            && self.subject.has_stack_limit()
            && self.path.tested_depth.is_none()
        {
            let given = self.subject.given_limit.map(|(_, loads)| Atom::Limit(loads.len()));
            let limit = Form::of(given.unwrap_or(Atom::Field(StateField::StackLimit)));
            let lowest = difference.whole().and_then(|it| it.plus(limit, 1)?.as_offset());
            let Some((Atom::Stack, offset)) = lowest else {
                fail!(Value, "it compares other values than the stack and its limit")
            };
            self.path.tested_depth = Some(offset.wrapping_neg());
        }
        if let (Some((meant, bytes)), false) = (self.contract.compares, self.path.has_compared) {
            require!(difference.bytes == bytes, Width, "it compares {} bytes", difference.bytes);
            require!(difference.is(meant, bytes), Value, "it compares other values than it should");
            self.path.has_compared = true;
        }
        Ok(())
    }

    fn may_overwrite(&self, register: u8, content: Content) -> bool {
        let (subject, registers) = (self.subject, self.subject.registers);
        let is_clobbered = |at| subject.lowered.clobbers(at).contains(registers.register(register));
        // Whether the frame is right afterwards is asked where the path ends.
        let is_restored = content.as_copy() == Some(Atom::Caller(register))
            && (self.contract.is_framing || Some(register) == registers.link);
        let is_chained =
            register == registers.frame_pointer && self.contract.is_framing && subject.chains;
        subject.scratch >> register & 1 != 0
            || register == registers.stack_pointer
            || self.path.has_called
                && self.contract.catches()
                && registers.caught.contains(&register)
            || is_restored
            || is_chained
            || self.contract.sets_pinned && Some(register) == subject.setting.foreign_pinned
            || self.piece == PROLOGUE
                && subject.given_limit.is_some()
                && register == registers.tail_callee
            || (subject.kept & !self.shape.saved) >> register & 1 == 0
                && self.contract.instruction.is_some_and(is_clobbered)
    }
}

/// What a value is read for. Only an operand must have the operation's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Operand,
    Address,
    /// The whole word is moved, which is also all that may be done with a register of the caller's.
    Copy,
}

//! Loads and stores: each must be the instruction's own, or of a slot, the frame, the function's
//! constants, the state, or an object that the piece tests or makes.

use super::content::{Atom, Cell, Content, Form, extend};
use super::contract::Access;
use super::fault::{Checked, fail, require};
use super::step::{ADDRESS, Part, Step};
use super::values::Reading;
use super::walk::Walk;
use crate::state::{HEADER_BYTES, StateField};
use phinch_hir::TrapCode;

const NEXT_OBJECT: Atom = Atom::Field(StateField::HeapTop);
/// A larger object is cleared by a loop, which the check does not count through.
const MOST_TRACKED_WORDS: u32 = u32::BITS;
/// In `Path::filled`: the allocation buffer's top has been moved.
const TOP_MOVED: u64 = 1 << 63;

impl Walk<'_> {
    fn address(&self) -> Option<Form> {
        self.content(ADDRESS)?.whole()
    }

    pub(super) fn load(&mut self, step: &Step, bytes: u8, is_signed: bool) -> Checked<Content> {
        if let Some(access) = self.own_access(step, bytes)?.filter(|it| it.loads) {
            require!(
                access.is_signed == is_signed,
                Width,
                "it extends what it loads the wrong way"
            );
            self.outcome.has_loaded = true;
            return Ok(Content::new(Form::of(Atom::Accessed), bytes));
        }
        let address = self.address();
        if let (8, Some((base, offset))) = (bytes, address.and_then(Form::as_offset))
            && let Some(word) = self.foreign_word(base, offset)
        {
            return Ok(Content::word(Form::of(word)));
        }
        let contract = &*self.contract;
        let index = contract.cases.as_ref().map(|cases| cases.0);
        let loaded = match address.and_then(Form::as_offset) {
            Some((Atom::Stack, offset)) => self.load_from_stack(offset, bytes)?,
            Some((Atom::Code, offset)) => {
                Some(Content::word(Form::number(self.constant(offset, bytes, is_signed)?)))
            }
            Some((Atom::State, offset)) => self
                .field(offset, bytes)
                .map(|field| Content::new(Form::of(Atom::Field(field)), bytes)),
            _ if let Some((address, index)) = address.zip(index) => {
                let table =
                    address.plus(Form::of(index), -i64::from(bytes)).and_then(Form::as_offset);
                let table =
                    table.filter(|it| it.0 == Atom::Code).and_then(|it| it.1.try_into().ok());
                // An entry is as good as a word, since its atom says how it was extended.
                let entry = table.map(|table| Form::of(Atom::Entry { table, bytes, is_signed }));
                entry.map(Content::word)
            }
            _ if address.is_some() => {
                contract.inspects.contains(&(address, bytes)).then(|| Content::opaque(bytes))
            }
            // The addresses in these two loops are not followed: classes, and the stack's pages.
            _ => (contract.climbs_classes && bytes == 4 || contract.is_framing)
                .then(|| Content::opaque(bytes)),
        };
        loaded.map_or_else(|| self.stray("loads", bytes), Ok)
    }

    fn load_from_stack(&mut self, offset: i64, bytes: u8) -> Checked<Option<Content>> {
        let Ok(offset) = i32::try_from(offset) else { return Ok(None) };
        if i64::from(offset) < -i64::from(self.depth()?) {
            return Ok(self.contract.is_framing.then(|| Content::opaque(bytes)));
        }
        let cell = Cell::Stack(offset);
        let saved = self.old_saves().find(|save| save.0 == offset).map(|(_, register)| {
            Content::new(Form::of(Atom::Caller(register)), self.subject.kept_bytes(register))
        });
        let content = self.path.get(cell).unwrap_or_else(|| self.input(cell).or(saved));
        let Some(content) = content else { return Ok(None) };
        require!(
            bytes <= content.bytes,
            Width,
            "it loads {bytes} bytes of {}",
            self.subject.cell_name(cell)
        );
        self.note_read(content, bytes, if bytes < 8 { Reading::Operand } else { Reading::Copy })?;
        Ok(Some(content))
    }

    pub(super) fn store(&mut self, step: &Step, from: Part) -> Checked {
        let bytes = from.bytes;
        if let Some(access) = self.own_access(step, bytes)?.filter(|it| it.stores) {
            let value = self.read(from)?;
            require!(
                access.value.is_none_or(|it| value.is(it, bytes)),
                Value,
                "it stores another value than it should"
            );
            self.outcome.has_stored = true;
            return Ok(());
        }
        let value = self.read_as(from, if bytes < 8 { Reading::Operand } else { Reading::Copy })?;
        let value = Content { exact: value.exact.min(bytes), bytes, ..value };
        let is_own = match self.address().and_then(Form::as_offset) {
            Some((Atom::Stack, offset)) => match i32::try_from(offset) {
                Ok(offset) => self.store_in_slot(offset, value) || self.save(offset, value)?,
                Err(_) => false,
            },
            place => self.store_in_new_object(place, value)?,
        };
        if is_own { Ok(()) } else { self.stray("stores", bytes) }
    }

    fn store_in_slot(&mut self, mut offset: i32, mut value: Content) -> bool {
        // A constant may be stored as two halves.
        let lower =
            self.path.get(Cell::Stack(offset.wrapping_sub(4))).flatten().filter(|it| it.bytes == 4);
        if let (Some(low), Some(high), 4) =
            (lower.and_then(Content::as_number), value.as_number(), value.bytes)
        {
            (offset, value) =
                (offset - 4, Content::word(Form::number(high << 32 | extend(low, 4, false))));
        }
        let is_result = value.bytes <= 8 && self.note_result(Cell::Stack(offset));
        if is_result {
            self.note_constant(value);
            self.path.set(Cell::Stack(offset), Some(value));
        }
        is_result
    }

    /// A register of the caller's may go into any part of the stack that the piece has claimed.
    fn save(&mut self, offset: i32, value: Content) -> Checked<bool> {
        let Some(Atom::Caller(register)) = value.as_copy() else { return Ok(false) };
        let (subject, bytes) = (self.subject, i32::from(value.bytes));
        let is_whole = value.exact == subject.kept_bytes(register);
        require!(is_whole, Width, "it saves {} bytes of {}", value.exact, subject.name(register));
        let is_claimed = i64::from(offset) >= -i64::from(self.depth()?)
            && i64::from(offset) + i64::from(bytes) <= -i64::from(self.lasting_depth());
        let overlaps = |&(cell, content): &(Cell, Option<Content>)| match (cell, content) {
            (Cell::Stack(other), Some(it)) => {
                other < offset + bytes && offset < other + i32::from(it.bytes)
            }
            _ => false,
        };
        let is_free = is_claimed && !self.path.changed.iter().any(overlaps);
        self.path.set(Cell::Stack(offset), Some(value));
        Ok(is_free)
    }

    fn store_in_new_object(&mut self, place: Option<(Atom, i64)>, value: Content) -> Checked<bool> {
        let Some((object, header)) = self.contract.makes else { return Ok(false) };
        require!(self.path.verdict == Some(true), Jump, "it makes an object that may not fit");
        let (size, bytes) = (8 * i64::from(object.words), i64::from(value.bytes));
        let start = -(HEADER_BYTES as i64);
        let is_looped = object.words > MOST_TRACKED_WORDS;
        let (meant, filled) = match place {
            Some((Atom::State, offset))
                if self.field(offset, value.bytes) == Some(StateField::HeapTop) =>
            {
                (Form::at(NEXT_OBJECT, size - start), TOP_MOVED)
            }
            Some((NEXT_OBJECT, offset)) if offset == start && bytes == 8 => {
                (Form::number(header.cast_signed()), 1)
            }
            Some((NEXT_OBJECT, offset @ 0..))
                if (offset | bytes) % 8 == 0 && offset + bytes <= size =>
            {
                (
                    Form::number(0),
                    if is_looped { 0 } else { ((1 << (bytes / 8)) - 1) << (offset / 8 + 1) },
                )
            }
            None if is_looped => return Ok(true),
            _ => return Ok(false),
        };
        let is_right =
            value.is(meant, value.bytes) || is_looped && filled == 0 && value.form.is_none();
        require!(is_right, Value, "it stores another value than it should");
        self.path.filled |= filled;
        Ok(true)
    }

    pub(super) fn check_new_object(&self) -> Checked {
        let Some((object, _)) = self.contract.makes.filter(|_| !self.path.has_called) else {
            return Ok(());
        };
        let words = if object.words > MOST_TRACKED_WORDS { 0 } else { (1 << object.words) - 1 };
        let meant = TOP_MOVED | (words & !u64::from(object.written)) << 1 | 1;
        require!(meant & !self.path.filled == 0, Write, "it leaves the new object unfinished");
        let mut results = self.contract.ports.iter().filter(|it| it.position == object.to.0.into());
        let result = results.find_map(|it| self.path.get(it.place.ok()?)?);
        require!(
            result.is_some_and(|it| it.is(Form::of(NEXT_OBJECT), 8)),
            Value,
            "its result is not the new object"
        );
        Ok(())
    }

    /// The instruction's own access, if that is what `ADDRESS` leads to.
    fn own_access(&mut self, step: &Step, bytes: u8) -> Checked<Option<Access>> {
        let is_meant = |access: &Access| match (access.address, self.content(ADDRESS)) {
            (Some(meant), Some(found)) => found.is(meant, 8),
            _ => false,
        };
        let Some(access) = self.contract.access.filter(is_meant) else { return Ok(None) };
        require!(
            access.bytes == bytes,
            Width,
            "it accesses {bytes} bytes, and not {}",
            access.bytes
        );
        if access.fault.is_some() {
            let origin = self.check_origin(step.offset, access.fault)?;
            let is_listed = origin.trap == Some(TrapCode::OutOfBounds);
            require!(is_listed, Table, "the tables do not say that it may fault");
            self.compare_frame_at_fault(&self.subject.code.metadata.frame_at_trap(origin))?;
        }
        Ok(Some(access))
    }

    /// The field of the state at this offset, if the piece has any business with it.
    fn field(&self, offset: i64, bytes: u8) -> Option<StateField> {
        let contract = &*self.contract;
        let fields = [
            (StateField::HeapTop, contract.makes.is_some(), 8),
            (StateField::HeapEnd, contract.makes.is_some(), 8),
            (StateField::ClassParents, contract.climbs_classes, 8),
            (StateField::Interrupted, contract.polls, 1),
            (StateField::StackLimit, contract.is_framing, 8),
        ];
        fields
            .into_iter()
            .find(|it| (it.0 as i64, it.1, it.2) == (offset, true, bytes))
            .map(|it| it.0)
    }

    /// A number from among the constants and tables that follow the instructions.
    pub(super) fn constant(&self, offset: i64, bytes: u8, is_signed: bool) -> Checked<i64> {
        let code = self.subject.code;
        let is_data = offset >= code.instruction_bytes.into()
            && bytes <= 8
            && offset % i64::from(bytes.max(1)) == 0;
        let data =
            is_data.then(|| code.bytes.get(offset as usize..)?.get(..bytes.into())).flatten();
        let Some(data) = data else {
            fail!(Address, "it loads from {offset:#x}, where there is no constant")
        };
        Ok(extend(
            data.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte)),
            bytes,
            is_signed,
        ))
    }

    fn stray<T>(&self, verb: &str, bytes: u8) -> Checked<T> {
        let place = match self.address().and_then(Form::as_offset) {
            Some((Atom::Stack, offset)) => self.subject.cell_name(Cell::Stack(offset as i32)),
            Some((Atom::Input(cell), offset)) => {
                format!("{offset:+} from {}", self.subject.cell_name(cell))
            }
            _ => "an address".into(),
        };
        fail!(Address, "it {verb} {bytes} bytes at {place}, which is not its own")
    }
}

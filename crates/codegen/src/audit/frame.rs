//! The frame as the decoded code has built it, and how that compares with its record.

use super::content::{Atom, Cell, Form};
use super::fault::{Checked, fail, require};
use super::shape::{Shape, return_address};
use super::walk::Walk;
use crate::frame::Frame;

impl Walk<'_> {
    pub(super) fn depth(&self) -> Checked<u32> {
        let pointer = self.content(self.subject.registers.stack_pointer);
        match pointer.and_then(|it| it.whole()?.as_offset()) {
            Some((Atom::Stack, offset @ -0x7fff_ffff..=0)) => Ok(-offset as u32),
            _ => fail!(Frame, "the stack pointer is no longer within the frame"),
        }
    }

    /// The depth of what the stack has held all along this path.
    pub(super) fn lasting_depth(&self) -> u32 {
        self.shape.depth - self.path.released
    }

    /// What the piece found saved, and the stack pointer has not passed since.
    pub(super) fn old_saves(&self) -> impl Iterator<Item = (i32, u8)> {
        self.shape.saves.iter().copied().filter(|save| save.0 >= -(self.lasting_depth() as i32))
    }

    /// The frame as this path has it. Each register of the caller's is in it, or else in place.
    pub(super) fn present_shape(&self) -> Checked<Shape> {
        let (subject, depth) = (self.subject, self.depth()?);
        let new = self.path.changed.iter().filter_map(|&(cell, content)| {
            match (cell, content?.as_copy()?) {
                (Cell::Stack(offset), Atom::Caller(register)) => Some((offset, register)),
                _ => None,
            }
        });
        let all = self.old_saves().chain(new);
        let mut saves: Vec<_> = all.filter(|save| save.0 >= -(depth as i32)).collect();
        saves.sort_unstable();
        let saved = saves.iter().fold(0, |set, save| set | 1u64.unbounded_shl(save.1.into()));
        let mut shape = Shape { depth, saves, saved, is_chained: false };
        for register in (0..64).filter(|it| (subject.kept & !saved) >> it & 1 != 0) {
            let own = Form::of(Atom::Caller(register));
            let is_kept =
                self.content(register).is_some_and(|it| it.is(own, subject.kept_bytes(register)));
            require!(is_kept, Frame, "the caller's {} is lost", subject.name(register));
        }
        let pointer = subject.registers.frame_pointer;
        if let Some(offset) = shape.offset_of(pointer) {
            let own = Form::at(Atom::Stack, offset.into());
            shape.is_chained = match self.path.get(Cell::Register(pointer)) {
                Some(content) => content.is_some_and(|it| it.is(own, 8)),
                None => self.shape.is_chained,
            } && shape.offset_of(return_address(subject.convention))
                == Some(offset + 8);
        }
        Ok(shape)
    }

    /// The same at an access that may fault, where the loader does what a request would.
    pub(super) fn compare_frame_at_fault(&self, record: &Frame) -> Checked {
        let (registers, mut shape) = (self.subject.registers, self.present_shape()?);
        if let Some(link) = registers.link.filter(|_| record.pushes_link()) {
            shape.depth += registers.stack_step;
            shape.saves.insert(0, (-(shape.depth as i32), link));
        }
        self.compare_frame(record, &shape)
    }

    /// Holds the record that a walk of the stack will trust against the frame at a call.
    pub(super) fn compare_frame(&self, record: &Frame, shape: &Shape) -> Checked {
        let (subject, size) = (self.subject, record.size + record.popped);
        require!(
            size == shape.depth,
            Frame,
            "the frame has {} bytes, and its record says {size}",
            shape.depth
        );
        require!(record.popped == subject.popped, Frame, "its record pops {} bytes", record.popped);
        let from_top = |offset: u32| offset.wrapping_sub(size).cast_signed();
        let mut recorded =
            vec![(from_top(record.return_address), return_address(subject.convention))];
        record.saved_registers(|register, offset| recorded.push((from_top(offset), register)));
        recorded.sort_unstable();
        recorded.dedup();
        let show = |saves: &[(i32, u8)]| {
            let each =
                saves.iter().map(|&(offset, it)| format!("{} at {offset}", subject.name(it)));
            each.collect::<Vec<_>>().join(", ")
        };
        require!(
            recorded == shape.saves,
            Frame,
            "the frame keeps {}, and its record says {}",
            show(&shape.saves),
            show(&recorded)
        );
        Ok(())
    }
}

//! Loops: their headers, and both forms of `for`.

use super::frame::Cache;
use super::{Caution, Reason, Translator};
use crate::bytecode::{Operand, Position, Register};
use crate::feedback::Tags;
use crate::layout::*;
use crate::registers::Registers;

impl Translator<'_> {
    /// The registers that have only ever had one tag at a header.
    fn header_tags(&self, header: Position) -> Vec<(Register, Tag)> {
        let seen = self
            .job
            .feedback
            .headers
            .get(&header)
            .filter(|_| self.job.caution < Caution::TrustNothing);
        let seen = self.job.outline.live[header].zip(seen.into_iter().flatten());
        seen.filter_map(|(register, tags)| Some((register, tags.only()?))).collect()
    }

    /// Makes an edge what its header expects. With its tags tested there, the loop's variables need none.
    pub(super) fn enter_loop(&mut self, header: Position, expected: Cache) {
        let state = self.frame_state(header);
        for (register, tag) in self.header_tags(header) {
            let value = self.read(Operand::Register(register));
            let has_tag = self.has_tag(value, tag);
            self.b.guard(has_tag, Reason::Header.exit(header), &state);
        }
        if header <= self.position {
            let is_trapped = self.is_trapped();
            self.b.guard_not(is_trapped, Reason::Interrupted.exit(header), &state);
        }
        self.store_registers(self.cache.dirty - expected.dirty);
    }

    pub(super) fn assume_header_tags(&mut self) {
        self.header_tags(self.position)
            .into_iter()
            .for_each(|(register, tag)| self.assume(register, tag));
    }

    pub(super) fn for_start(&mut self, index: Register) {
        self.site.is_wild |=
            !self.site.operands.iter().all(|tags| tags.is_within(Tags::of(INTEGER)));
        let [first, last, step] = [0, 1, 2].map(|it| self.integer(Operand::Register(index + it)));
        let moves = self.b.ne(step, 0);
        self.require(moves);
        let rises = self.b.gt(step, 0);
        let (low, high) = (self.b.select(rises, first, last), self.b.select(rises, last, first));
        let (distance, back) = (self.b.sub(high, low), self.b.neg(step));
        let stride = self.b.select(rises, step, back);
        let further_trips = self.b.udiv(distance, stride);
        self.write_number(index + 1, further_trips);
        self.write_number(index + 3, first);
        let is_empty = self.b.gt(low, high);
        self.jump_if(is_empty, true, |_| {});
    }

    pub(super) fn for_loop(&mut self, index: Register) {
        let tag = if self.site.operands[2].only() == Some(FLOAT) { FLOAT } else { INTEGER };
        let [now, limit, step] =
            [0, 1, 2].map(|it| self.expect(Operand::Register(index + it), tag));
        let (next, goes_on) = if tag == INTEGER {
            (self.b.add(now.bits, step.bits), self.b.ne(limit.bits, 0))
        } else {
            let (next, rises) = (self.b.add(now.float, step.float), self.b.gt(step.float, 0.0));
            let (low, high) =
                (self.b.select(rises, next, limit.float), self.b.select(rises, limit.float, next));
            (next, self.b.le(low, high))
        };
        self.jump_if(goes_on, true, |this| {
            if tag == INTEGER {
                let further_trips = this.b.sub(limit.bits, 1);
                this.write_number(index + 1, further_trips);
            }
            this.write_number(index, next);
            this.write_number(index + 3, next);
        });
    }

    pub(super) fn iterator_start(&mut self, function: Register) {
        self.publish();
        let must_close = self.is_true(Operand::Register(function + 3));
        self.seldom(must_close, |this| {
            // An error is reported at this instruction, and not at the call to which it jumps.
            this.save_position(this.position + 1);
            let variable = this.address(function + 3);
            this.b.call(this.natives.close_later, &[this.thread, variable]);
        });
    }

    pub(super) fn iterator_call(&mut self, function: Register, results: usize) {
        if self.iterate_inline(function, results) {
            return;
        }
        self.publish();
        let copies = Registers::row(function + 4, Some(3));
        copies.for_each(|to| self.copy(to, Operand::Register(to - 4)));
        self.store_registers(self.cache.dirty);
        self.call_published(function + 4, Some(2), Some(results));
    }

    pub(super) fn iterator_loop(&mut self, function: Register) {
        let key = self.read(Operand::Register(function + 4));
        let is_over = self.has_tag(key, NIL);
        self.jump_if(is_over, false, |this| this.write(function + 2, key));
    }
}

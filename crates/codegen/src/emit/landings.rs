//! Tail calls, and calls that can end in more than one way.
//!
//! A call's *landing* stands in the tables, so a handler or a frame state costs the call nothing:
//!
//! ```text
//!          call @f         ; if it throws: handler; if invalidated: stub
//!          ...
//!          int3            ; has the site of the call, for as long as that returns to the stub
//! stub:    call service    ; leave by the call's frame, with its results
//! ```

use super::layout::edge;
use super::requests::{Invalidated, Stub};
use super::{Emitter, Encode, Held, Label, Mark};
use crate::code::Symbol;
use crate::instruction::{Callee, Catch, PlannedLanding, SiteId};
use crate::tables::{CallArea, Landing};
use crate::trace::Piece;
use phinch_lir::Block;

/// A [`Landing`], before the code has its offsets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unplaced {
    call: Mark,
    area: CallArea,
    handler: Option<Label>,
    invalidated: Option<Label>,
}

impl<P: Encode> Emitter<'_, P> {
    pub(super) fn tail_call(&mut self, callee: Callee, argument_bytes: u32) {
        self.leave_frame(argument_bytes);
        match callee {
            Callee::Direct(function) => P::jump_to(self, Symbol::Callee(function)),
            Callee::Indirect(_) => P::jump_indirect(self, P::REGISTERS.tail_callee),
        }
    }

    pub(super) fn call(&mut self, callee: Callee) {
        match callee {
            Callee::Direct(function) => P::call(self, Symbol::Callee(function)),
            Callee::Indirect(address) => P::call_indirect(self, self.held(address)),
        }
    }

    pub(super) fn call_and_land(
        &mut self,
        callee: Callee,
        PlannedLanding { area, catch, invalidated }: PlannedLanding,
        (block, next): (Block, Option<Block>),
    ) {
        self.call(callee);
        let record = self.called();
        let handler = catch.map(|catch| match catch {
            Catch::InRegisters => self.code.label(),
            Catch::ByEdge => self.edge_label(edge(self.lowered, block, 0)),
        });
        let invalidated = invalidated.map(|it| self.invalidated(it, record, area, catch.is_some()));
        self.note_landing(area, handler, invalidated);
        self.returned(area, handler.filter(|_| catch == Some(Catch::InRegisters)));
        if catch == Some(Catch::ByEdge) {
            self.follow(edge(self.lowered, block, 1), next);
        }
    }

    /// Makes a return look as a throw does, but for what was caught. A throw then comes to `handler`.
    fn returned(&mut self, area: CallArea, handler: Option<Label>) {
        self.move_stack_pointer(-(area.popped as i32));
        if let Some(handler) = handler {
            for register in P::REGISTERS.caught {
                P::copy(self, Held::General(register), Held::Constant(0));
            }
            self.code.bind(handler);
        }
    }

    /// The label of a stub that leaves by this site, for the present call or poll to return to.
    pub(super) fn invalidated(
        &mut self,
        leave: SiteId,
        call: Option<u32>,
        area: CallArea,
        catches: bool,
    ) -> Label {
        self.deoptimizes[usize::from(self.is_lean())] = true;
        let (leave, handler) = (self.record_site(leave), catches.then(|| self.code.label()));
        self.stub(Stub::Invalidated(Invalidated { call, leave, area, handler }))
    }

    /// A walk looks up the byte before a return address, so the stub needs one of its own.
    pub(super) fn stand_for_call(&mut self, it: Invalidated) {
        self.begin(Piece::Other);
        P::halt(self);
        self.note_call(it.call, None);
        self.note_landing(it.area, it.handler, None);
    }

    /// A poll has already done what comes before a request, and a call needs none of that.
    pub(super) fn leave_invalidated(&mut self, it: Invalidated) {
        self.returned(it.area, it.handler);
        P::call(self, Symbol::Service);
        self.note_call(Some(it.leave), None);
    }

    /// Follows the instruction that calls.
    pub(super) fn note_landing(
        &mut self,
        area: CallArea,
        handler: Option<Label>,
        invalidated: Option<Label>,
    ) {
        let call = self.code.last_byte();
        self.callee_pops(area.popped);
        self.lists.landings.push(Unplaced { call, area, handler, invalidated });
    }

    pub(super) fn write_landings(&mut self) {
        for &Unplaced { call, area, handler, invalidated } in &self.lists.landings {
            let [handler, invalidated] =
                [handler, invalidated].map(|it| it.map(|label| self.code.label_offset(label)));
            let landing = Landing { area, handler, invalidated };
            self.lists.tables.landing(self.code.offset(call), landing);
        }
    }
}

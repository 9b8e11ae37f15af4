//! Calls, and all that asks the runtime for something: traps, exits, allocation and polls.
//!
//! A request is one call to the service. What is wanted, and where every value is, stands in the
//! tables under that call's address, so the code saves and passes nothing.

use super::{Emitter, Encode, Label};
use crate::code::Symbol;
use crate::instruction::{NewObject, SiteId, WayOut};
use crate::tables::{Built, CallArea, Observed, Place, Request};
use crate::trace::Piece;
use phinch_hir::{Inst, TrapCode};
use phinch_lir::{Edge, Location};

/// Code that seldom runs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stub<P: Encode> {
    Edge(Edge),
    Trap(TrapCode),
    Deoptimize { record: u32, undo: Option<P::Undo> },
    Request { record: u32, back: Label, invalidated: Option<Label> },
    Invalidated(Invalidated),
    Landing { number: u16, back: Label },
}

/// The stub that a call returns to once its function is invalidated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Invalidated {
    /// The records of the call itself, and of the request to leave.
    pub(super) call: Option<u32>,
    pub(super) leave: u32,
    pub(super) area: CallArea,
    pub(super) handler: Option<Label>,
}

/// A stub that waits for the end of the function.
#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting<P: Encode> {
    label: Label,
    source: Option<Inst>,
    built: Built,
    stub: Stub<P>,
}

impl<P: Encode> Emitter<'_, P> {
    pub(super) fn stub(&mut self, stub: Stub<P>) -> Label {
        self.stub_in(self.built, stub)
    }

    pub(super) fn stub_in(&mut self, built: Built, stub: Stub<P>) -> Label {
        let label = self.code.label();
        self.stub_at(label, built, stub);
        label
    }

    pub(super) fn stub_at(&mut self, label: Label, built: Built, stub: Stub<P>) {
        self.lists.stubs.push(Waiting { label, source: self.source, built, stub });
    }

    pub(super) fn stubs(&mut self) {
        for index in 0..self.lists.stubs.len() {
            let Waiting { label, source, built, stub } = self.lists.stubs[index];
            if built != self.built {
                self.use_frame(built);
            }
            self.source = source;
            // A poll returns to the stub for its invalidation in the middle of its request.
            self.expect_frame(|it| it.frame, matches!(stub, Stub::Invalidated(_)));
            if let Stub::Invalidated(it) = stub {
                self.stand_for_call(it);
            }
            self.code.bind(label);
            self.begin(Piece::Stub(source));
            self.note_source(source);
            self.write_stub(stub);
        }
    }

    fn write_stub(&mut self, stub: Stub<P>) {
        match stub {
            Stub::Edge(edge) => self.follow(edge, None),
            Stub::Invalidated(it) => self.leave_invalidated(it),
            Stub::Landing { number, back } => self.land(number, back),
            Stub::Trap(code) if self.is_foreign => self.illegal_instruction(code),
            Stub::Trap(code) => {
                self.before_request();
                P::call(self, Symbol::Service);
                self.note_call(None, Some(code));
            }
            Stub::Deoptimize { record, undo } => {
                undo.into_iter().for_each(|undo| P::undo(self, undo));
                self.request(record);
            }
            Stub::Request { record, back, invalidated } => {
                self.request(record);
                if invalidated.is_some() {
                    self.note_landing(CallArea::default(), None, invalidated);
                }
                self.after_request();
                self.code.jump(back);
            }
        }
    }

    fn request(&mut self, record: u32) {
        self.before_request();
        P::call(self, Symbol::Service);
        self.note_call(Some(record), None);
    }

    #[inline]
    pub(super) fn note_call(&mut self, record: Option<u32>, trap: Option<TrapCode>) {
        let last_byte = self.code.last_byte();
        self.lists.sites.extend(record.map(|record| (last_byte, record)));
        self.lists.origins.push((last_byte, self.source, trap, self.built));
    }

    /// Writes the record of the present instruction, with the values listed so far.
    fn record(&mut self, request: Option<Request>) -> u32 {
        for entry in self.allocation.map(self.instruction) {
            let place = self.place(entry.location);
            if entry.base == Location::NONE {
                self.lists.tables.references.push(place);
            } else {
                let base = self.place(entry.base);
                self.lists.tables.derived.push((place, base));
            }
        }
        let locals = self.frame.locals + self.frame.request_bytes();
        let runs = self.selection.stack_references.iter();
        self.lists
            .tables
            .stack_references
            .extend(runs.map(|&(first, count)| (locals + first, count)));
        self.lists.tables.record(self.is_lean(), request)
    }

    pub(super) fn record_site(&mut self, id: SiteId) -> u32 {
        let site = self.selection.site(id);
        for value in &self.selection.observed[site.values.clone()] {
            let places = value.map(|position| self.observed(position));
            self.lists.tables.values.push(places);
        }
        let returned = self.selection.returned[site.returned.clone()].iter();
        self.lists.tables.values.extend(returned.map(|&(repr, place)| Observed::Word(repr, place)));
        self.lists.tables.steps.extend(&self.selection.exit_steps[site.steps.clone()]);
        let result = site.result.map_or(0, |result| self.register(result));
        self.record(Some(site.request.with_result(result)))
    }

    /// A label that traps.
    pub(crate) fn trap(&mut self, code: TrapCode) -> Label {
        self.stub(Stub::Trap(code))
    }

    /// Traps if the condition comes out as `holds`.
    pub(crate) fn trap_on(&mut self, condition: P::Condition, holds: bool, code: TrapCode) {
        let trap = self.trap(code);
        P::jump_if(self, condition, holds, trap);
    }

    /// Follows the instruction that calls a function, and returns the record of its map.
    #[inline]
    pub(super) fn called(&mut self) -> Option<u32> {
        let has_map = self.lowered.has_references() && self.lowered.is_safepoint(self.instruction);
        let record = has_map.then(|| self.record(None));
        self.note_call(record, None);
        record
    }

    pub(super) fn exit(&mut self, way_out: WayOut) {
        let exit = self.way_out(way_out, None);
        self.write_stub(exit);
    }

    /// The label that takes the way out, after `undo`.
    pub(crate) fn exit_stub(&mut self, way_out: WayOut, undo: Option<P::Undo>) -> Label {
        let exit = self.way_out(way_out, undo);
        self.stub(exit)
    }

    fn way_out(&mut self, way_out: WayOut, undo: Option<P::Undo>) -> Stub<P> {
        match way_out {
            WayOut::Trap(code) => Stub::Trap(code),
            WayOut::Deoptimize(site) => {
                let returns = self.selection.site(site).request != Request::Throw;
                self.deoptimizes[usize::from(self.is_lean())] |= returns;
                Stub::Deoptimize { record: self.record_site(site), undo }
            }
        }
    }

    /// Whether the frame state has a value in this general register.
    pub(crate) fn state_names(&self, way_out: WayOut, register: u8) -> bool {
        let (WayOut::Deoptimize(site), mut is_named) = (way_out, false) else { return false };
        for value in &self.selection.observed[self.selection.site(site).values.clone()] {
            value.map(|position| is_named |= self.observed(position) == Place::Register(register));
        }
        is_named
    }

    pub(super) fn request_now(&mut self, site: SiteId) {
        let record = self.record_site(site);
        self.request(record);
        self.after_request();
    }

    pub(super) fn poll(&mut self, site: SiteId) {
        self.with_slow_path(site, |this, slow| {
            let is_interrupted = P::is_interrupted(this);
            P::jump_if(this, is_interrupted, true, slow);
        });
    }

    pub(super) fn allocate(&mut self, site: SiteId, object: NewObject) {
        let header = self.selection.headers[object.header as usize];
        self.with_slow_path(site, |this, full| P::allocate(this, object, header, full));
    }

    /// Writes a fast path, which may jump to a stub that makes the request and comes back after it.
    fn with_slow_path(&mut self, site: SiteId, fast_path: impl FnOnce(&mut Self, Label)) {
        let (record, back) = (self.record_site(site), self.code.label());
        let invalidated = self.selection.site(site).invalidated;
        let invalidated = invalidated
            .map(|leave| self.invalidated(leave, Some(record), CallArea::default(), false));
        let slow = self.stub(Stub::Request { record, back, invalidated });
        fast_path(self, slow);
        self.code.bind(back);
    }
}

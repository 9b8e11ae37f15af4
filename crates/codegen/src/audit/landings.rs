//! Tail calls, and the ways in which a call may end that only the tables lead to.
//!
//! A handler, and the stub for an invalidated function, are each one more path from the call.

use super::content::{Atom, Cell, Content, Form};
use super::fault::{Checked, fail, require};
use super::shape::Shape;
use super::step::{DESTINATION, Flow, Step};
use super::walk::{Path, Walk};
use crate::instruction::{Catch, PlannedLanding, SiteId};

impl Walk<'_> {
    /// The frame must be what a call of the callee would leave, by this function's own caller.
    pub(super) fn tail_call(&mut self, step: &Step, argument_bytes: u32) -> Checked {
        let destination = match step.flow {
            Flow::Jump(target) => {
                let field = step.end.checked_sub(4).filter(|&it| it >= step.offset);
                Some(self.locate(step, DESTINATION, target, field)?)
            }
            _ => self.content(DESTINATION).and_then(Content::whole),
        };
        require!(destination == self.contract.callee, Jump, "it jumps to what it should not");
        let is_meant =
            self.present_shape()? == Shape::on_entry(self.subject.convention, argument_bytes);
        require!(is_meant, Frame, "it leaves other than {argument_bytes} bytes of arguments");
        let is_clear =
            self.shape.saves.last().is_none_or(|top| top.0 + 8 <= -(argument_bytes as i32));
        require!(is_clear, Frame, "the callee's arguments lie where the frame keeps a register");
        self.outcome.has_ended = true;
        self.pass_inputs()
    }

    /// Comes back from the call or the request whose last byte is at `offset`, in every way.
    pub(super) fn land(
        &mut self,
        offset: u32,
        planned: PlannedLanding,
        request: Option<SiteId>,
        shape: &Shape,
    ) -> Checked {
        let (handler, invalidated) = self.compare_landing(offset, planned)?;
        let stub_handler = match invalidated {
            Some(stub) => self.check_stand_in(offset, stub, planned, request, shape)?,
            None => None,
        };
        self.come_back();
        let thrown = Path { has_caught: true, ..self.path.clone() };
        let pointer =
            Form::at(Atom::Stack, i64::from(planned.area.popped) - i64::from(shape.depth));
        let cell = Cell::Register(self.subject.registers.stack_pointer);
        self.path.set(cell, Some(Content::word(pointer)));
        if let Some(at) = invalidated {
            self.waiting.push(Path { at, is_invalidated: true, ..self.path.clone() });
        }
        if let Some(at) = stub_handler {
            self.waiting.push(Path { at, is_invalidated: true, ..thrown.clone() });
        }
        let by_edge = |has_thrown| (planned.catch == Some(Catch::ByEdge)).then_some(has_thrown);
        if let Some(at) = handler {
            self.waiting.push(Path { at, verdict: by_edge(true), ..thrown });
            self.path.verdict = by_edge(false);
        }
        Ok(())
    }

    /// Returns the handler, and the stub for an invalidated function.
    fn compare_landing(
        &mut self,
        offset: u32,
        planned: PlannedLanding,
    ) -> Checked<(Option<u32>, Option<u32>)> {
        self.ledger.landings.push(offset);
        let Some(found) = self.subject.code.metadata.landing(offset) else {
            fail!(Table, "the tables do not give its landing")
        };
        let is_meant = found.area == planned.area
            && found.handler.is_some() == planned.catch.is_some()
            && found.invalidated.is_some() == planned.invalidated.is_some();
        require!(is_meant, Table, "the tables have {found:?} for {planned:?}");
        Ok((found.handler, found.invalidated))
    }

    /// The tables must make the same of the byte before the stub as of the call. Returns its handler.
    fn check_stand_in(
        &mut self,
        call: u32,
        stub: u32,
        planned: PlannedLanding,
        request: Option<SiteId>,
        shape: &Shape,
    ) -> Checked<Option<u32>> {
        let (metadata, steps) = (&self.subject.code.metadata, &self.decoded.steps);
        let index = steps.binary_search_by_key(&stub, |it| it.end).ok();
        let Some(index) = index.filter(|&it| steps[it].flow == Flow::Unknown) else {
            fail!(Table, "nothing stands for the call before its stub at {stub:#x}")
        };
        self.ledger.is_reached[index] = true;
        let (offset, site) = (stub - 1, metadata.site(stub - 1));
        self.ledger.sites.extend(site.map(|_| offset));
        let is_alike = self.check_origin(offset, self.contract.source)?.trap.is_none()
            && site.is_some() == metadata.site(call).is_some();
        require!(is_alike, Table, "the tables make something else of its stub than of the call");
        self.compare_site(request, site, shape)?;
        Ok(self.compare_landing(offset, PlannedLanding { invalidated: None, ..planned })?.0)
    }

    /// Where a return and a throw go on together, only the return clears the registers that tell.
    pub(super) fn check_nothing_is_caught(&self) -> Checked {
        let catch = self.contract.landing.and_then(|it| it.catch);
        if catch.is_none() || catch == Some(Catch::ByEdge) && !self.path.is_invalidated {
            return Ok(());
        }
        for register in self.subject.registers.caught {
            let content = self.path.get(Cell::Register(register)).flatten();
            let is_clear = content.is_some_and(|it| it.is(Form::number(0), 8));
            let name = self.subject.name(register);
            require!(
                is_clear != self.path.has_caught,
                Value,
                "{name} does not say what was thrown"
            );
        }
        Ok(())
    }
}

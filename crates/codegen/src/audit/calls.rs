//! Calls, traps and requests, and what the tables say of them.

use super::Subject;
use super::content::{Atom, Cell, Content, Form};
use super::contract::{Asks, Goal};
use super::fault::{Checked, fail, require};
use super::shape::Shape;
use super::step::{DESTINATION, Step};
use super::walk::{Flags, Walk};
use crate::code::Symbol;
use crate::exit_steps;
use crate::frame::Frame;
use crate::instruction::SiteId;
use crate::tables::{Observed, Origin, Place, Request, Site};
use phinch_hir::Inst;
use phinch_lir::{Instruction, Location};

impl Walk<'_> {
    /// Returns whether the call comes back.
    pub(super) fn call(&mut self, step: &Step) -> Checked<bool> {
        let (subject, offset) = (self.subject, step.end - 1);
        let goes_to = |meant| self.content(DESTINATION).is_some_and(|it| it.is(meant, 8));
        let is_service = goes_to(Form::of(Atom::Symbol(Symbol::Service)));
        let is_invalidated = self.path.is_invalidated;
        let is_meant = is_service || !is_invalidated && self.contract.callee.is_some_and(goes_to);
        let is_first = !self.path.has_called || is_invalidated;
        require!(is_meant && is_first, Jump, "it calls what it should not");
        let origin = self.check_origin(offset, self.contract.source)?;
        let site = subject.code.metadata.site(offset);
        self.ledger.sites.extend(site.map(|_| offset));
        if is_service {
            require!(
                self.path.verdict != Some(true),
                Jump,
                "it makes its request though its test holds"
            );
            self.outcome.has_asked = true;
        }
        let landing = self.contract.landing;
        let leave = landing.and_then(|it| it.invalidated).filter(|_| is_invalidated);
        let asks = leave.map_or(self.contract.asks, Asks::Site);
        let planned = match (is_service, asks, origin.trap, site) {
            (false, _, None, _) => None,
            (true, Asks::Site(planned), None, Some(_)) => Some(planned),
            (true, _, Some(trap), None) if asks.allows(trap) => {
                let record = subject.code.metadata.frame_at_trap(origin);
                return self.compare_frame(&record, &self.present_shape()?).map(|()| false);
            }
            _ => fail!(
                Table,
                "the tables make another trap or request of the call than it should be"
            ),
        };
        let shape = self.present_shape()?;
        let epilogue = self.compare_site(planned, site, &shape)?.epilogue;
        match planned {
            Some(planned) if subject.deoptimizes(planned) => {
                self.check_nothing_is_caught()?;
                let epilogue = (epilogue, shape);
                if !self.ledger.epilogues.contains(&epilogue) {
                    self.ledger.epilogues.push(epilogue);
                }
                return Ok(false);
            }
            Some(planned) if subject.sites[planned.0 as usize].request == Request::Throw => {
                return Ok(false);
            }
            Some(_) => {}
            None => self.check_function_call(site.is_some(), &shape)?,
        }
        match (landing, self.contract.foreign_landings) {
            (Some(landing), _) => self.land(offset, landing, planned, &shape)?,
            (_, Some(planned)) => self.land_foreign(step.end, planned, &shape)?,
            _ => self.come_back(),
        }
        Ok(true)
    }

    pub(super) fn instruction(&self) -> Instruction {
        self.contract.instruction.expect("only an instruction has more than a trap")
    }

    /// Holds all that a walk of the stack will read at a call against the frame there.
    pub(super) fn compare_site(
        &self,
        planned: Option<SiteId>,
        site: Option<Site<'_>>,
        shape: &Shape,
    ) -> Checked<&Frame> {
        let record = self.subject.code.metadata.frame(site);
        self.compare_frame(record, shape)?;
        if let Some(site) = site {
            self.compare_map(self.instruction(), site, shape)?;
        }
        if let Some((planned, site)) = planned.zip(site) {
            self.compare_request(self.instruction(), planned, site, shape)?;
        }
        Ok(record)
    }

    pub(super) fn come_back(&mut self) {
        let link = self.subject.registers.link.map_or(0, |link| 1 << link);
        let mut lost = self.subject.scratch | link;
        while lost != 0 {
            self.path.set(Cell::Register(lost.trailing_zeros() as u8), None);
            lost &= lost - 1;
        }
        for port in self.contract.ports.iter_mut().filter(|port| port.is_result) {
            port.is_done = true;
            port.place.into_iter().for_each(|cell| self.path.set(cell, Some(Content::opaque(8))));
        }
        (self.path.has_called, self.path.flags) = (true, Flags::default());
    }

    /// The tables must trace this offset to `source`.
    pub(super) fn check_origin(&mut self, offset: u32, source: Option<Inst>) -> Checked<Origin> {
        let Subject { func, origins, .. } = *self.subject;
        self.ledger.origins.push(offset);
        let Ok(index) = origins.binary_search_by_key(&offset, |it| it.0) else {
            fail!(Table, "the tables do not give its origin")
        };
        // A foreign runtime's tables have only positions.
        let written =
            source.filter(|_| self.subject.code.foreign.is_none()).map(|it| func.origin(it));
        let found = origins[index].1;
        let meant = Origin {
            inlined: written.map(|it| it.function).filter(|&it| it != func.id()),
            inst: written.and_then(|it| it.inst),
            position: source.and_then(|it| func.position(it)),
            ..found
        };
        require!(found == meant, Table, "the tables have {found:?} for {meant:?}");
        self.subject.check_position(offset, found.position).map(|()| found)
    }

    fn check_function_call(&mut self, has_site: bool, shape: &Shape) -> Checked {
        let (subject, lowered, at) = (self.subject, self.subject.lowered, self.instruction());
        require!(shape.depth.is_multiple_of(16), Frame, "the stack is not aligned for a call");
        require!(shape.is_chained || !subject.chains, Frame, "the frame is not chained");
        let needs_map = lowered.has_references() && lowered.is_safepoint(at);
        require!(has_site == needs_map, Table, "the call has no map, or one that it should not");
        let machine = lowered.machine();
        let lost = *machine.allocatable() - *machine.callee_saved() - *lowered.clobbers(at);
        let is_result = |it: u8| {
            self.contract
                .ports
                .iter()
                .any(|port| port.is_result && port.place == Ok(Cell::Register(it)))
        };
        if let Some(register) =
            lost.iter().map(|it| subject.registers.index(it)).find(|&it| !is_result(it))
        {
            fail!(
                Write,
                "the callee may write {}, and the allocator was not told",
                subject.name(register)
            );
        }
        self.pass_inputs()
    }

    /// The inputs are for the callee or the caller, so they must be as they were.
    pub(super) fn pass_inputs(&mut self) -> Checked {
        debug_assert!(self.contract.callee.is_some() || matches!(self.contract.goal, Goal::Caller));
        for index in 0..self.contract.ports.len() {
            let port = self.contract.ports[index];
            if let (Ok(cell), false) = (port.place, port.is_result) {
                self.require_intact(cell, 8)?;
                self.contract.ports[index].is_done = true;
            }
        }
        Ok(())
    }

    fn require_intact(&self, cell: Cell, bytes: u8) -> Checked {
        let is_same = |now: Content| now.is(Form::of(Atom::Input(cell)), bytes);
        let is_intact = self.path.get(cell).is_none_or(|now| now.is_some_and(is_same));
        require!(
            is_intact,
            Write,
            "it has destroyed the value in {}",
            self.subject.cell_name(cell)
        );
        Ok(())
    }

    /// Where the tables must say that a value is, so many bytes of which must still be there.
    fn place(&self, location: Location, bytes: u8, now: &Shape) -> Checked<Place> {
        let cell = match self.subject.place(self.shape, location) {
            Ok(cell) => cell,
            Err(bits) => return Ok(Place::Constant(bits.cast_unsigned())),
        };
        self.require_intact(cell, bytes)?;
        let is_there = match cell {
            Cell::Register(register) => (self.subject.kept & !now.saved) >> register & 1 == 0,
            Cell::Stack(_) => self.subject.room(self.shape) >= self.subject.locals.end,
        };
        require!(is_there, Frame, "the frame has no place for {}", self.subject.cell_name(cell));
        Ok(match cell {
            Cell::Register(register) => Place::Register(register),
            Cell::Stack(offset) => Place::Stack(now.depth.wrapping_add_signed(offset)),
        })
    }

    fn compare_map(&self, at: Instruction, site: Site<'_>, now: &Shape) -> Checked {
        let (mut references, mut derived) = (site.references(), site.derived());
        for entry in self.subject.allocation.map(at) {
            let place = self.place(entry.location, 8, now)?;
            let is_listed = match entry.base {
                Location::NONE => references.next() == Some(place),
                base => derived.next() == Some((place, self.place(base, 8, now)?)),
            };
            require!(is_listed, Table, "its map does not have {place:?} as it should");
        }
        let extra = references.next().or(derived.next().map(|it| it.0));
        require!(extra.is_none(), Table, "its map has {extra:?} too");
        let locals = self.subject.locals.start + i64::from(now.depth) - i64::from(self.shape.depth);
        let words = self.subject.stack_references.iter().flat_map(|&(first, count)| {
            (0..count).map(move |index| Place::Stack(locals as u32 + first + 8 * index))
        });
        require!(
            site.stack_references().eq(words),
            Table,
            "its map misplaces the stack's references"
        );
        Ok(())
    }

    fn compare_request(
        &self,
        at: Instruction,
        planned: SiteId,
        site: Site<'_>,
        now: &Shape,
    ) -> Checked {
        let subject = self.subject;
        let (lowered, planned) = (subject.lowered, &subject.sites[planned.0 as usize]);
        let locations = subject.allocation.operand_locations(lowered, at);
        let result = planned.result.and_then(|it| locations[usize::from(it.0)].as_register());
        let meant = planned.request.with_result(result.map_or(0, |it| subject.registers.index(it)));
        let (request, mut values) = site.request();
        require!(request == meant, Table, "its record asks for {request:?}, and not {meant:?}");
        for value in &subject.observed[planned.values.clone()] {
            let bytes = if let Observed::Word(repr, _) = value { repr.bytes() } else { 8 };
            let mut checked = Ok(());
            let meant = value.map(|position| {
                let value = lowered.operands(at)[position as usize].value();
                let place = match value.and_then(|it| lowered.constant(it)) {
                    Some(bits) => Ok(Place::Constant(bits)),
                    None => self.place(locations[position as usize], bytes, now),
                };
                place.map_err(|finding| checked = Err(finding)).unwrap_or(Place::Constant(0))
            });
            checked?;
            let found = values.next();
            require!(found == Some(meant), Table, "its record has {found:?} for {meant:?}");
        }
        for &(repr, place) in &subject.returned[planned.returned.clone()] {
            let (found, meant) = (values.next(), Observed::Word(repr, place));
            require!(found == Some(meant), Table, "its record has {found:?} for {meant:?}");
        }
        require!(values.next().is_none(), Table, "its record has too many values");
        let steps = subject.exit_steps[planned.steps.clone()].iter().map(|&it| it as usize);
        require!(
            site.exit_steps().eq(exit_steps::read(steps)),
            Table,
            "its record has other steps than were planned"
        );
        Ok(())
    }
}

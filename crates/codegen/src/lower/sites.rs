//! Plans each request to the runtime: what is wanted, and which operands hold the values for it.

use super::{Lowering, Select};
use crate::instruction::{InRegister, Op, PlannedSite, SiteId, WayOut};
use crate::tables::{Observed, Request};
use phinch_hir::{Exit, Inst, Repr, Value};
use phinch_lir::{self as lir, Constraint, Operand};

impl<P: Select> Lowering<'_, P> {
    /// Plans a request, with the values that have been observed since the last one.
    pub(super) fn site(&mut self, request: Request, result: Option<InRegister>) -> SiteId {
        let (sites, end) = (&mut self.selection.sites, self.selection.observed.len());
        let (start, first_step) = sites.last().map_or((0, 0), |it| (it.values.end, it.steps.end));
        let steps = first_step..self.selection.exit_steps.len();
        let (values, returned, invalidated) = (start..end, 0..0, None);
        sites.push(PlannedSite { request, result, values, steps, returned, invalidated });
        SiteId(sites.len() as u32 - 1)
    }

    /// Asks where a value is, for the runtime to read.
    pub(super) fn observe(&mut self, value: Value) {
        let observed = match self.func.repr(value) {
            Repr::Field => Observed::Field { base: self.base(value), address: self.value(value) },
            repr => Observed::Word(repr, self.value(value)),
        };
        self.observe_lowered(observed);
    }

    pub(super) fn observe_lowered(&mut self, value: Observed<lir::Value>) {
        let positions = value.map(|value| self.operand(Operand::read(value, Constraint::State)));
        self.selection.observed.push(positions);
    }

    /// The exit of the guard being lowered. It adds the frame state, after all other operands.
    pub(crate) fn way_out(&mut self) -> WayOut {
        let found = self.inst.and_then(|inst| Some((inst, self.func.frame_state(inst)?)));
        let (inst, state) = found.expect("a guard or an exit");
        if state.values.iter().any(|&value| self.func.is_virtual(value)) {
            return WayOut::Deoptimize(self.leave(inst));
        }
        match state.exit {
            Exit::Trap(code) => return WayOut::Trap(code),
            Exit::Resume(callee) => self.buffers.callees.push(callee),
            _ => {}
        }
        self.needs_runtime("has a `resume` or `deoptimize` exit");
        state.values.iter().for_each(|&value| self.observe(value));
        WayOut::Deoptimize(self.site(Request::Deoptimize(state.exit), None))
    }

    pub(super) fn throw(&mut self, exception: Value) {
        self.needs_runtime("throws");
        self.observe(exception);
        let site = self.site(Request::Throw, None);
        self.push(Op::Exit(WayOut::Deoptimize(site)));
    }

    pub(super) fn poll(&mut self, inst: Inst) {
        let invalidated = self.leave_after(inst, std::iter::empty());
        let site = self.site(Request::Poll, None);
        self.selection.sites[site.0 as usize].invalidated = invalidated;
        self.push(Op::Poll(site)).is_safepoint = true;
    }

    pub(super) fn needs_runtime(&mut self, because: &'static str) {
        self.selection.needs.runtime = Some((because, self.inst));
    }
}

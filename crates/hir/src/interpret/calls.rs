//! Every sort of call, polls, and what may cut them short: a throw, or an invalidation.

use super::machine::{Machine, Progress, invalid};
use super::{Datum, Host, Roots, Stop};
use crate::entity::{FuncId, Inst};
use crate::ir::{Callee, Op, TrapCode};
use crate::types::Repr;

/// A call or a poll that has not ended.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    /// Whether it is a `try_call`, and nothing has been caught.
    catches: bool,
    /// Whether it is a `landing_call`. No unwinder runs here, so it can only return.
    has_landings: bool,
    /// The frame by which to leave if the function is invalidated meanwhile, and the host's count of that.
    frame: Option<(Inst, u64)>,
}

impl<H: Host + ?Sized> Machine<'_, '_, H> {
    /// Runs a call whose operands are in `data`.
    pub(super) fn any_call(&mut self, op: Op, callee: Callee) -> Result<Progress, Stop> {
        let signature = callee.signature(self.module);
        let catches = matches!(op, Op::TryCall(_));
        let may_invalidate = catches || signature.can_collect() && !signature.is_read_only();
        let frame = self.pop_frame().filter(|_| may_invalidate);
        self.begin_wait(op, frame);
        let function = self.resolve(callee)?;
        if op.is_terminator() {
            self.leave();
        }
        self.call(function)
    }

    pub(super) fn poll(&mut self) -> Result<Progress, Stop> {
        let frame = self.pop_frame();
        self.begin_wait(Op::Poll, frame);
        self.promises.forget_addresses();
        self.host.poll(Roots { slots: &mut self.slots }).map(|()| Progress::Finished)
    }

    /// Takes the address, if there is one, off the front of `data`.
    fn resolve(&mut self, callee: Callee) -> Result<FuncId, Stop> {
        let module = self.module;
        match (callee, self.data.first()) {
            (Callee::Direct(function), _) => Ok(function),
            (Callee::Indirect(signature), Some(&Datum::Ptr(address))) => {
                self.data.remove(0);
                let function = self.host.function_at(address).filter(|&id| {
                    id.index() < module.function_ids().len()
                        && module.signature_of(id).serves_as(module.signature(signature))
                });
                Ok(function.ok_or(TrapCode::BadCall)?)
            }
            (Callee::Indirect(_), _) => invalid("an indirect call needs a `ptr`"),
        }
    }

    fn begin_wait(&mut self, op: Op, frame: Option<Inst>) {
        let (catches, has_landings) =
            (matches!(op, Op::TryCall(_)), matches!(op, Op::LandingCall(..)));
        let waiting = self.frames.last_mut().expect("an instruction is running");
        let frame = frame.map(|frame| (frame, self.host.invalidations(waiting.func.id())));
        waiting.wait = Some(Wait { catches, has_landings, frame });
    }

    /// `data` has what the callee gave.
    pub(super) fn end_wait(&mut self, wait: Wait) -> Result<Progress, Stop> {
        if wait.catches {
            self.data.extend([Datum::Bool(false), Datum::NULL]);
        }
        if wait.has_landings {
            self.data.extend([Datum::I32(0), Datum::I64(0), Datum::I64(0)]);
        }
        let waiting = &self.frames[self.frames.len() - 1];
        match wait.frame {
            Some((frame, count)) if self.host.invalidations(waiting.func.id()) != count => {
                self.run_frame(frame, false)
            }
            _ => Ok(Progress::Finished),
        }
    }

    /// The index of the innermost frame that waits at a `try_call`.
    pub(super) fn handler(&self) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.wait.is_some_and(|wait| wait.catches))
    }

    /// Leaves the functions above the handler. If `stop` can be caught, it puts the results of the
    /// `try_call` in `data`.
    pub(super) fn catch(&mut self, handler: usize, stop: &Stop) -> bool {
        self.leave_until(handler + 1);
        let exception = match *stop {
            Stop::Throw(exception) => Some(exception),
            Stop::Trap(code) => {
                self.promises.note_host();
                self.host.exception_for(code, Roots { slots: &mut self.slots })
            }
            _ => None,
        };
        let Some(exception) = exception else { return false };
        let frame = &mut self.frames[handler];
        frame.wait.iter_mut().for_each(|wait| wait.catches = false);
        let signature = frame.inst.and_then(|call| frame.func.call_signature(self.module, call));
        let results = signature.into_iter().flat_map(|it| it.results());
        self.data.clear();
        self.data.extend(results.map(|ty| Datum::from_bits(ty.repr().unwrap_or(Repr::I64), 0)));
        self.data.extend([Datum::Bool(true), Datum::Object(exception)]);
        true
    }
}

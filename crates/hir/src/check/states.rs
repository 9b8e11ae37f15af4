//! The rules for exits, the frames of callers, and virtual values.

use super::Run;
use crate::entity::{FuncId, Inst, Value};
use crate::fault::FaultKind;
use crate::ir::{Exit, Op};
use crate::text::function_label;
use crate::types::Type;

impl Run<'_> {
    /// The exit of a guard, a terminator or a frame.
    pub(super) fn check_exit(&mut self, inst: Inst, exit: Exit, state: &[Value]) {
        let (env, func) = (self.env, self.func);
        let (function, is_frame) = (func.origin(inst).function, func.op(inst).is_virtual());
        self.has_virtuals |= is_frame;
        match exit {
            Exit::Trap(_) => {
                let is_bare = state.is_empty() && !is_frame;
                return self.require(is_bare, FaultKind::Arity, "a trap has no frame state");
            }
            Exit::Deoptimize(_) => self.may_collect(),
            Exit::Resume(callee) => {
                let (signature, own) = (env.signature_of(callee), func.without_parent(state));
                // A frame's other parameters are for the results that come to it.
                let params = signature.params();
                let params = params.get(..own.len()).filter(|_| is_frame).unwrap_or(params);
                self.expect_all(own, params, FaultKind::OperandType);
                self.check_callee(signature);
                if !self.all_fit(signature.results(), env.signature_of(function).results()) {
                    let callee = function_label(env, callee);
                    let message = format!("`{callee}` does not return what this function must");
                    self.report(FaultKind::ReturnType, None, message);
                }
            }
        }
        if function != func.id() && !is_frame && func.parent_frame(state).is_none() {
            let inlined = function_label(env, function);
            let message = format!("this exit leaves `{inlined}`, so it needs its caller's frame");
            self.report(FaultKind::WrongFrame, None, message);
        }
    }

    pub(super) fn check_finish(&mut self, inlined: FuncId, operands: &[Value]) {
        self.check_callee(self.env.signature_of(inlined));
        let is_frame = self.func.parent_frame(operands).is_some();
        let is_missing = self.func.ty(operands[0]).is_bottom();
        self.require(is_frame || is_missing, FaultKind::WrongFrame, "`finish` needs a frame");
    }

    pub(super) fn all_fit(&self, given: &[Type], wanted: &[Type]) -> bool {
        let fits = |(&given, &wanted)| self.env.types().is_subtype(given, wanted);
        given.len() == wanted.len() && given.iter().zip(wanted).all(fits)
    }

    /// A pass of its own, so that a function with no virtual value pays nothing.
    pub(super) fn check_virtual_uses(&mut self) {
        // Only in SSA form does every chain of frames end.
        let (func, is_ssa) = (self.func, self.faults.is_empty());
        for &block in func.blocks() {
            self.enter(block);
            for inst in func.insts(block) {
                self.inst = Some(inst);
                let operands = func.operands(inst);
                for (index, &value) in operands.iter().enumerate() {
                    if let Some(rule) = self.broken_rule(inst, index, value) {
                        let message = format!("{} {rule}", self.value(value));
                        self.report(FaultKind::MisplacedVirtual, Some(value), message);
                    }
                }
                if let Some(parent) = func.parent_frame(operands).filter(|_| is_ssa) {
                    self.check_parent(inst, parent);
                }
            }
        }
    }

    fn broken_rule(&self, user: Inst, index: usize, value: Value) -> Option<&'static str> {
        let (func, op, count) = (self.func, self.func.op(user), self.func.operands(user).len());
        let is_frame = matches!(func.op(func.virtual_definition(value)?), Op::Frame(_));
        let state = func.frame_state(user).filter(|state| index + state.values.len() >= count);
        if is_frame {
            let takes_frame =
                state.is_some() || op.may_carry_frame() || matches!(op, Op::Finish(_));
            return (!takes_frame || index + 1 != count).then_some(
                "is a frame, which can only end a frame state, a call, a poll or a `finish`",
            );
        }
        match state {
            Some(state) => (func.ty(value).may_be_mortal() && !state.exit.can_collect(self.env))
                .then_some("must be allocated, but this exit is `nocollect`"),
            None => (!matches!(op, Op::VirtualNew(_))).then_some(
                "is virtual, so only a frame state or another virtual object can hold it",
            ),
        }
    }

    /// `parent` takes the results of the function that `inst` leaves, and the last frame of all
    /// finishes the function that goes on.
    fn check_parent(&mut self, inst: Inst, parent: Inst) {
        let (env, func) = (self.env, self.func);
        let results = match func.op(inst) {
            Op::Finish(_) => &[][..],
            op if op.may_carry_frame() => {
                let given = (0..).map_while(|index| func.output_type(env, inst, index));
                &given.collect::<Vec<_>>()[..]
            }
            _ if func.frame_state(inst).is_none() => return,
            _ => env.signature_of(func.origin(inst).function).results(),
        };
        if let Op::Frame(Exit::Resume(callee)) = func.op(parent) {
            let taken = func.without_parent(func.operands(parent)).len();
            if !self.all_fit(results, &env.signature_of(callee).params()[taken..]) {
                let results: Vec<_> = results.iter().map(|&ty| self.ty(ty)).collect();
                let (callee, results) = (function_label(env, callee), results.join(", "));
                let message =
                    format!("`{callee}` must take its frame's values and then ({results})");
                self.report(FaultKind::WrongFrame, None, message);
            }
        }
        let finished = match func.op(inst) {
            Op::Frame(_) => return,
            Op::Finish(inlined) => inlined,
            _ => func.id(),
        };
        let outermost = func.origin(func.frames(inst).last().unwrap_or(parent)).function;
        if outermost != finished {
            let [found, wanted] = [outermost, finished].map(|it| function_label(env, it));
            let message = format!("the last frame is of `{found}`, but must be of `{wanted}`");
            self.report(FaultKind::WrongFrame, None, message);
        }
        let mut states = func.frames(inst).filter_map(|frame| func.frame_state(frame));
        let keeps_promise = env.signature_of(finished).can_collect()
            || !states.any(|state| state.exit.can_collect(env));
        let message = "the collector can run here, but the inlined function is `nocollect`";
        self.require(keeps_promise, FaultKind::UndeclaredSafepoint, message);
    }
}

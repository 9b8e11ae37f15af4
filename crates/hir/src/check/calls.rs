//! The rules for signatures, and for every sort of call.

use super::Run;
use crate::entity::Value;
use crate::fault::{Fault, FaultKind};
use crate::ir::{Callee, Op, Signature};
use crate::types::{Repr, Type};

/// Whether a value of this type can be passed or returned.
fn can_travel(ty: Type) -> bool {
    ty.is_bottom() || ty.repr().is_some_and(|repr| repr != Repr::Field)
}

impl Run<'_> {
    pub(super) fn check_signature(&mut self) {
        let signature = self.env.signature_of(self.func.id());
        let fault = |message| Fault::new(self.env, self.func, FaultKind::Signature, message);
        for &ty in signature.params().iter().chain(signature.results()) {
            if !can_travel(ty) {
                self.faults.push(fault(format!("{} cannot be passed or returned", self.ty(ty))));
            }
        }
        if signature.fixed_params().is_some() {
            self.faults.push(fault("only a C function can be variadic".into()));
        }
    }

    pub(super) fn check_call(&mut self, op: Op, callee: Callee, operands: &[Value]) {
        let signature = callee.signature(self.env);
        let (target, rest) = operands.split_at(callee.first_argument());
        target.iter().for_each(|&address| self.expect(address, Type::PTR));
        let arguments = self.func.without_parent(rest);
        self.expect_all(arguments, signature.params(), FaultKind::OperandType);
        self.check_callee(signature);
        match op {
            Op::TailCall(_) => self.check_tail_call(signature),
            Op::TryCall(_) | Op::LandingCall(..) if !signature.can_collect() => self.may_collect(),
            Op::Call(_) | Op::CallIndirect(_) if arguments.len() < rest.len() => {
                let message = "a call that is `nocollect`, `readonly` or `pure` cannot invalidate \
                               its caller, so it takes no frame";
                let may_invalidate = signature.can_collect() && !signature.is_read_only();
                self.require(may_invalidate, FaultKind::WrongFrame, message);
            }
            _ => {}
        }
    }

    fn check_tail_call(&mut self, callee: &Signature) {
        let own = self.env.signature_of(self.func.id());
        for (signature, whose) in [(own, "this function's"), (callee, "the callee's")] {
            if !signature.is_tail() {
                let message = format!("{} needs {whose} signature to end in `tail`", self.word());
                self.report(FaultKind::Signature, None, message);
            }
        }
        let message = "the callee does not return what this function must";
        self.require(self.all_fit(callee.results(), own.results()), FaultKind::ReturnType, message);
    }

    pub(super) fn check_callee(&mut self, signature: &Signature) {
        let travels =
            signature.params().iter().chain(signature.results()).all(|&ty| can_travel(ty));
        self.require(travels, FaultKind::Signature, "the callee has a type that cannot be passed");
        if signature.can_collect() {
            self.may_collect();
        }
        if let Some(fixed) = signature.fixed_params() {
            let is_plain = !signature.can_collect() && !signature.is_tail();
            let message = "a variadic function must be `nocollect`, and cannot be `tail`";
            self.require(is_plain, FaultKind::Signature, message);
            let is_narrow = |ty: &Type| matches!(ty.repr(), Some(Repr::Bool | Repr::F32));
            let is_promoted = !signature.params()[fixed..].iter().any(is_narrow);
            let message = "after `...`, C passes a `bool` as an `i32`, and an `f32` as an `f64`";
            self.require(is_promoted, FaultKind::Signature, message);
        }
    }
}

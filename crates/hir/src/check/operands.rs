//! The rules for the types of operands and results.
//!
//! A bottom-typed operand never exists, so it fits anywhere. One whose members are held in
//! different ways was reported where it was defined.

use super::Run;
use crate::entity::{Inst, Value};
use crate::fault::FaultKind;
use crate::ir::{Access, Condition, Conversion, Inspected, Op, Width};
use crate::text::mnemonic;
use crate::types::{Repr, Type};

impl Run<'_> {
    pub(super) fn check_types(&mut self, inst: Inst) {
        if self.check_arity(inst) {
            self.check_operands(inst);
            if !self.is_loose {
                self.check_results(inst);
            }
        }
    }

    #[inline]
    pub(super) fn check_arity(&mut self, inst: Inst) -> bool {
        let data = &self.func.insts[inst];
        let found = [data.operand_count as usize, data.result_count as usize];
        let operands = data.op.fixed_operand_count().unwrap_or_else(|| match data.op {
            Op::Guard(guard) => found[0].max(self.func.guard(guard).condition.tested_count()),
            op if let Some(callee) = op.callee() => found[0].max(callee.first_argument()),
            Op::Poll => usize::from(self.func.parent_frame(self.func.operands(inst)).is_some()),
            Op::VirtualNew(shape) => 2 + self.func.virtual_object(shape).1.len(),
            _ => found[0],
        });
        let wanted = [operands, self.func.result_count(self.env, data.op)];
        if found != wanted {
            let (index, what) = if found[0] != wanted[0] { (0, "operand") } else { (1, "result") };
            let message =
                format!("{} has {}, not {}", self.word(), count(wanted[index], what), found[index]);
            self.report(FaultKind::Arity, None, message);
        }
        found == wanted
    }

    #[inline]
    fn check_operands(&mut self, inst: Inst) {
        let (func, operands) = (self.func, self.func.operands(inst));
        match func.op(inst) {
            Op::Unary(operator) => self.expect_any(operands[0], |repr| operator.accepts(repr)),
            Op::Binary(operator) => {
                self.expect_pair(operands, |repr| operator.accepts(repr), Repr::right_operand);
            }
            Op::Compare(how) => self.expect_pair(operands, |repr| how.accepts(repr), |repr| repr),
            Op::Overflowing(_) => self.expect_pair(operands, Repr::is_integer, |repr| repr),
            Op::Convert(how, to) => {
                if func.ty(operands[0]).repr().is_some_and(|from| !how.accepts(from, to)) {
                    self.wrong_conversion(operands[0], how, to);
                }
                if how.is_raw() && func.ty(operands[0]).is_traced() {
                    self.raw_addresses.push(func.results(inst)[0]);
                }
            }
            Op::Select | Op::Branch(_) => self.expect(operands[0], Type::BOOL),
            Op::Switch(targets) => {
                self.expect_any(operands[0], Repr::is_integer);
                self.require(targets.len > 0, FaultKind::Arity, "a switch needs a default");
            }
            Op::Load(access, ty) => self.check_access(operands[0], access, func.named_type(ty)),
            Op::Store(access) => {
                self.check_access(operands[0], access, func.ty(operands[1]));
                let message = "only a load can be `immutable`";
                self.require(!access.is_immutable(), FaultKind::OperandType, message);
            }
            Op::Return => {
                let results = self.env.signature_of(func.id()).results();
                self.expect_all(operands, results, FaultKind::ReturnType);
            }
            op if let Some(callee) = op.callee() => self.check_call(op, callee, operands),
            Op::Throw => self.expect(operands[0], Repr::Object.ty()),
            Op::Finish(inlined) => self.check_finish(inlined, operands),
            Op::Exit(exit) | Op::Frame(exit) => self.check_exit(inst, exit, operands),
            Op::Copy | Op::Phi(_) | Op::Jump(_) => {}
            op => self.check_object_operands(inst, op, operands),
        }
    }

    fn check_object_operands(&mut self, inst: Inst, op: Op, operands: &[Value]) {
        let (func, types) = (self.func, self.env.types());
        self.has_virtuals |= op.is_virtual();
        match op {
            Op::Field => {
                self.expect(operands[0], types.join(Type::OBJECT, Type::FIELD));
                self.expect(operands[1], Type::I64);
            }
            Op::New(ty) => self.check_new(func.named_type(ty), operands),
            Op::VirtualNew(shape) => {
                let ((ty, fields), (counts, values)) =
                    (func.virtual_object(shape), operands.split_at(2));
                self.check_new(ty, counts);
                for (&access, &value) in fields.iter().zip(values) {
                    self.check_moved(access, func.ty(value));
                }
            }
            Op::Box | Op::VirtualBox => {
                let unboxable =
                    func.ty(operands[0]).repr().is_some_and(|it| types.box_kind(it).is_none());
                if unboxable {
                    let message = format!("no kind boxes {}", self.ty(func.ty(operands[0])));
                    self.report(FaultKind::OperandType, Some(operands[0]), message);
                }
            }
            Op::Unbox(repr) => match types.box_kind(repr) {
                Some(kind) => self.expect(operands[0], Type::from_kind_mask(1 << kind.index())),
                None => drop(self.report(
                    FaultKind::OperandType,
                    None,
                    format!("no kind boxes `{repr}`"),
                )),
            },
            Op::FromBits(ty) => {
                self.expect(operands[0], Type::I64);
                let is_reference = func.named_type(ty).repr() == Some(Repr::Object);
                self.require(is_reference, FaultKind::ResultType, "`from_bits` makes a reference");
            }
            Op::StackMemory { references, alignment, .. } => {
                let most = if references == 0 { 4096 } else { 16 };
                let message = "an alignment is a power of two, up to 4096; or 16, with references";
                let fits = alignment.is_power_of_two() && alignment <= most;
                self.require(fits, FaultKind::OperandType, message);
            }
            Op::MultiplyAdd => {
                self.expect_pair(operands, Repr::is_float, |it| it);
                if let Some(repr) = func.ty(operands[0]).repr().filter(|it| it.is_float()) {
                    self.expect(operands[2], repr.ty());
                }
            }
            Op::SetPinnedRegister => self.expect(operands[0], Type::PTR),
            Op::Inspect(Inspected::Landing(number)) => {
                self.require(number > 0, FaultKind::OperandType, "landings count from 1");
            }
            _ if let Some(access) = op.atomic_access() => self.check_atomic(op, access, operands),
            Op::Is(_) => self.expect(operands[0], Repr::Object.ty()),
            Op::Refine(ty) => self.check_refinement(operands[0], func.named_type(ty)),
            Op::Guard(guard) => {
                let guard = func.guard(guard);
                match guard.condition {
                    Condition::Equals(_) => self.expect(operands[0], Type::BOOL),
                    Condition::Type(_) => self.expect(operands[0], Repr::Object.ty()),
                    Condition::NoOverflow(_) => {
                        self.expect_pair(operands, Repr::is_integer, |it| it)
                    }
                }
                self.check_exit(inst, guard.exit, &operands[guard.condition.tested_count()..]);
            }
            _ => {}
        }
        if func.is_safepoint(self.env, inst) {
            self.may_collect();
        }
    }

    fn check_atomic(&mut self, op: Op, access: Access, operands: &[Value]) {
        self.expect(operands[0], Type::PTR);
        let moved = match op {
            Op::AtomicLoad(_, repr) => repr.ty(),
            _ => self.func.ty(operands[1]),
        };
        if moved.repr().is_some_and(|repr| !repr.is_integer()) {
            let message = format!("{} moves `i32` or `i64`, not {}", self.word(), self.ty(moved));
            self.report(FaultKind::OperandType, None, message);
            return;
        }
        if let Op::CompareExchange(_) = op {
            self.expect_pair(&operands[1..], Repr::is_integer, |it| it);
        }
        self.check_moved(access, moved);
        let message = "a narrow atomic access is `u8`, `u16` or `u32`";
        self.require(
            !access.width().is_some_and(Width::is_signed),
            FaultKind::OperandType,
            message,
        );
        let is_plain = access.region().is_none() && !access.is_immutable();
        let message = "an atomic access is in no region, and is not `immutable`";
        self.require(is_plain, FaultKind::OperandType, message);
    }

    fn check_new(&mut self, ty: Type, counts: &[Value]) {
        let single = self.env.types().instance_of(ty).is_some() && ty.may_be_mortal();
        self.require(single, FaultKind::ResultType, "`new` makes one mortal kind or class");
        counts.iter().for_each(|&count| self.expect(count, Type::I64));
    }

    fn check_refinement(&mut self, value: Value, to: Type) {
        let from = self.func.ty(value);
        if from.repr().is_some_and(|repr| !to.has(repr)) && !to.is_bottom() {
            let (name, from, to) = (self.value(value), self.ty(from), self.ty(to));
            let message = format!(
                "{name} is {from}, and cannot be refined to {to}, which is held another way"
            );
            self.report(FaultKind::OperandType, Some(value), message);
        }
    }

    #[inline]
    fn check_access(&mut self, address: Value, access: Access, moved: Type) {
        if self.func.ty(address) != Type::PTR {
            let types = self.env.types();
            self.expect(address, types.join(Type::OBJECT, types.join(Type::PTR, Type::FIELD)));
        }
        self.check_moved(access, moved);
    }

    #[inline]
    fn check_moved(&mut self, access: Access, moved: Type) {
        let is_load = self.inst.is_some_and(|inst| matches!(self.func.op(inst), Op::Load(..)));
        let complaint = match (moved.repr(), access.width()) {
            (Some(Repr::Field), _) => "cannot be in memory",
            (None, _) if is_load => "cannot be in memory",
            (Some(Repr::Object), Some(Width::U32)) => return,
            (Some(repr), Some(width)) if !repr.is_integer() || width.bytes() >= repr.bytes() => {
                "is not an integer wider than this narrow access"
            }
            _ => return,
        };
        self.report(FaultKind::OperandType, None, format!("{} {complaint}", self.ty(moved)));
    }

    pub(super) fn may_collect(&mut self) {
        let declared = self.env.signature_of(self.func.id()).can_collect();
        let message = "the collector can run here, but the function is `nocollect`";
        self.require(declared, FaultKind::UndeclaredSafepoint, message);
    }

    #[inline]
    fn check_results(&mut self, inst: Inst) {
        for (index, &result) in self.func.results(inst).iter().enumerate() {
            let ty = self.func.ty(result);
            let proved = self.func.output_type(self.env, inst, index).unwrap_or(Type::BOTTOM);
            if !self.env.types().is_subtype(proved, ty)
                || ty.repr_set() & ty.repr_set().wrapping_sub(1) != 0
            {
                self.wrong_result(inst, result, proved);
            } else if proved.is_bottom() && !ty.is_bottom() {
                self.check_impossible_result(inst, result);
            }
        }
    }

    /// Any type covers a result that never exists. But code is made for it, which must hold it as
    /// the instruction would.
    #[cold]
    fn check_impossible_result(&mut self, inst: Inst, result: Value) {
        let (func, ty) = (self.func, self.func.ty(result));
        let fits = match func.op(inst) {
            Op::Refine(_) | Op::Guard(_) => {
                func.ty(func.operands(inst)[0]).repr().is_none_or(|repr| ty.has(repr))
            }
            Op::Call(_) | Op::CallIndirect(_) | Op::InlineCall(_) | Op::Finish(_) => {
                !func.repr(result).is_float()
            }
            _ => true,
        };
        let is_reported = self.faults.last().is_some_and(|fault| fault.inst == Some(inst));
        if !fits && !is_reported {
            let (name, word) = (self.value(result), self.word());
            let message =
                format!("{name} is said to be {}, which this {word} cannot give", self.ty(ty));
            self.report(FaultKind::ResultType, Some(result), message);
        }
    }

    #[cold]
    fn wrong_result(&mut self, inst: Inst, result: Value, proved: Type) {
        let (func, ty) = (self.func, self.func.ty(result));
        let is_mixed = |ty: Type| ty.repr_set().count_ones() > 1;
        // A load's type has a rule of its own, and a mixed operand was reported where it arose.
        let is_origin = !matches!(func.op(inst), Op::Load(..))
            && !func.operands(inst).iter().any(|&it| it != result && is_mixed(func.ty(it)))
            || matches!(func.op(inst), Op::Phi(_));
        let message = if !self.env.types().is_subtype(proved, ty) {
            format!(
                "{} is said to be {}, but may be {}",
                self.value(result),
                self.ty(ty),
                self.ty(proved)
            )
        } else if is_origin && !self.redefined.contains(&result) {
            format!(
                "{} may be {}, which are held in different ways",
                self.value(result),
                self.ty(ty)
            )
        } else {
            return;
        };
        self.report(FaultKind::ResultType, Some(result), message);
    }

    #[inline]
    pub(super) fn expect(&mut self, value: Value, wanted: Type) {
        if !self.fits(value, wanted) {
            self.wrong_operand(value, FaultKind::OperandType, &self.ty(wanted));
        }
    }

    #[inline]
    fn fits(&self, value: Value, wanted: Type) -> bool {
        let (types, ty) = (self.env.types(), self.func.ty(value));
        types.is_subtype(ty, wanted) || self.is_loose && !types.meet(ty, wanted).is_bottom()
    }

    #[inline]
    fn expect_any(&mut self, value: Value, accepts: impl Fn(Repr) -> bool) {
        if self.func.ty(value).repr().is_some_and(|repr| !accepts(repr)) {
            self.wrong_repr(value, &accepts);
        }
    }

    /// The first operand is one that `accepts` takes, and decides how the second is held.
    #[inline]
    fn expect_pair(
        &mut self,
        pair: &[Value],
        accepts: impl Fn(Repr) -> bool,
        second: impl Fn(Repr) -> Repr,
    ) {
        match self.func.ty(pair[0]).repr() {
            Some(repr) if accepts(repr) => self.expect_any(pair[1], |found| found == second(repr)),
            Some(_) => self.wrong_repr(pair[0], &accepts),
            None => {}
        }
    }

    pub(super) fn expect_all(&mut self, values: &[Value], types: &[Type], kind: FaultKind) {
        if values.len() != types.len() {
            let message = format!(
                "{} needs {}, but has {}",
                self.word(),
                count(types.len(), "value"),
                values.len()
            );
            let kind = if kind == FaultKind::ReturnType { kind } else { FaultKind::Arity };
            self.report(kind, None, message);
            return;
        }
        for (&value, &wanted) in values.iter().zip(types) {
            if !self.fits(value, wanted) {
                self.wrong_operand(value, kind.clone(), &self.ty(wanted));
            }
        }
    }

    #[inline]
    pub(super) fn require(&mut self, holds: bool, kind: FaultKind, message: &str) {
        if !holds {
            self.report(kind, None, message.into());
        }
    }

    #[cold]
    fn wrong_conversion(&mut self, value: Value, how: Conversion, to: Repr) {
        let gives = |to| Repr::ALL.iter().any(|&from| how.accepts(from, to));
        if gives(to) {
            return self.wrong_repr(value, &|from| how.accepts(from, to));
        }
        let message = format!("`{how}` gives {}, not `{to}`", alternatives(&gives));
        self.report(FaultKind::OperandType, None, message);
    }

    #[cold]
    fn wrong_repr(&mut self, value: Value, accepts: &dyn Fn(Repr) -> bool) {
        self.wrong_operand(value, FaultKind::OperandType, &alternatives(accepts));
    }

    #[cold]
    fn wrong_operand(&mut self, value: Value, kind: FaultKind, wanted: &str) {
        let ty = self.func.ty(value);
        if ty.repr().is_some() {
            let message = format!(
                "{} needs {wanted}, but {} is {}",
                self.word(),
                self.value(value),
                self.ty(ty)
            );
            self.report(kind, Some(value), message);
        }
    }

    pub(super) fn word(&self) -> String {
        self.inst
            .map(|inst| format!("`{}`", mnemonic(self.func, self.func.op(inst))))
            .unwrap_or_default()
    }

    pub(super) fn ty(&self, ty: Type) -> String {
        format!("`{}`", self.env.types().display(ty))
    }
}

fn alternatives(accepts: &dyn Fn(Repr) -> bool) -> String {
    let taken = Repr::ALL.iter().filter(|&&repr| accepts(repr));
    taken.map(|repr| format!("`{repr}`")).collect::<Vec<_>>().join(" or ")
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

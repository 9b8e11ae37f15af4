//! Types of objects, and boxes.
//!
//! A guard's result *renames* its operand below the guard, so later uses depend on the guard and
//! cannot be hoisted above it. What a branch shows has no such value; a guard that it decides
//! therefore becomes a `refine`, which is free and never moves.

use phinch_hir::{Comparison, Inst, Op, Refinement, Repr, Type, Value};

use super::Fold;
use super::control::Outcome;
use super::identities::{Rewrite, by_condition};
use crate::range::Range;
use crate::side::source;

impl Fold<'_> {
    /// All that the object is known to be here.
    fn known_type(&self, object: Value) -> Type {
        let object = self.facts.resolve(object);
        let own = self.func.ty(object);
        self.facts.tested_type(object).map_or(own, |tested| self.env.types().meet(own, tested))
    }

    pub(super) fn decide_membership(&self, object: Value, ty: Type) -> Option<bool> {
        let (types, known) = (self.env.types(), self.known_type(object));
        match types.is_subtype(known, ty) {
            true => Some(true),
            false => types.meet(known, ty).is_bottom().then_some(false),
        }
    }

    pub(super) fn assume_membership(&mut self, object: Value, ty: Type, holds: bool) {
        let (types, known) = (self.env.types(), self.known_type(object));
        let narrowed = if holds { types.meet(known, ty) } else { types.difference(known, ty) };
        if narrowed != known {
            self.facts.assume_type(object, narrowed);
        }
    }

    pub(super) fn decide_identity(&self, a: Value, b: Value) -> Option<bool> {
        let (a, b) = (self.known_type(a), self.known_type(b));
        if self.env.types().meet(a, b).is_bottom() {
            return Some(false);
        }
        (a == b && has_one_member(a)).then_some(true)
    }

    pub(super) fn assume_identity(&mut self, a: Value, b: Value, are_same: bool) {
        for (object, other) in [(a, b), (b, a)] {
            let ty = self.known_type(other);
            if are_same || has_one_member(ty) {
                self.assume_membership(object, ty, are_same);
            }
        }
    }

    pub(super) fn fold_refine(&mut self, inst: Inst) -> Outcome {
        let Op::Refine(ty) = self.func.op(inst) else { unreachable!("it is a `refine`") };
        let outcome =
            self.fold_narrowing(inst, self.func.operands(inst)[0], self.func.named_type(ty));
        if outcome == Outcome::Ends {
            self.end_unreachably(inst);
        }
        outcome
    }

    /// Returns the operand of a test for `ty`. If a branch has shown that it is not null, its type
    /// now says so too, and spares lowering that check even once rotation has moved the branch.
    pub(super) fn rule_out_null(&mut self, test: Inst, ty: Type) -> Value {
        let value = self.func.operands(test)[0];
        let own = self.func.ty(value);
        if own.may_be_null()
            && !self.known_type(value).may_be_null()
            && self.decide_membership(value, ty).is_none()
        {
            let op = Op::Refine(self.func.add_named_type(own.without_null()));
            let present = self.func.add_value_like(value, own.without_null());
            let refine = self.func.add_inst_like(test, op, &[value], &[present]);
            self.facts.catch_up(self.func);
            self.fold_narrowing(refine, value, own.without_null());
            self.resolve_operands(test);
        }
        self.func.operands(test)[0]
    }

    /// Folds a type guard or a `refine`. If it cannot pass, the caller ends the block.
    pub(super) fn fold_narrowing(&mut self, inst: Inst, value: Value, ty: Type) -> Outcome {
        let (types, result) = (self.env.types(), self.func.results(inst)[0]);
        if types.is_subtype(self.func.ty(value), ty) {
            self.facts.replace(result, value);
            return Outcome::GoesOn;
        }
        let narrowed = types.meet(self.func.ty(value), ty);
        match self.decide_membership(value, ty) {
            _ if narrowed.is_bottom() => return Outcome::Ends,
            Some(false) => return Outcome::Ends,
            Some(true) if matches!(self.func.op(inst), Op::Guard(_)) => {
                let op = Op::Refine(self.func.add_named_type(ty));
                self.func.replace(inst, op, &[value]);
            }
            _ => {}
        }
        self.func.set_type(result, narrowed);
        if let Some(bits) = narrowed.as_constant() {
            if matches!(self.func.op(inst), Op::Guard(_)) {
                self.assume_membership(value, ty, true);
                self.keep(inst);
            }
            self.replace_by_constant(result, bits);
            return Outcome::GoesOn;
        }
        self.define(inst, result, None);
        self.facts.of[result].leader = self.facts.leader(value);
        self.facts.rename(value, result);
        Outcome::GoesOn
    }

    pub(super) fn is(&mut self, object: Value, ty: Type) -> Rewrite {
        self.findings.may_peel |= self.is_in_loop;
        if let Some(holds) = self.decide_membership(object, ty) {
            return Rewrite::Constant(holds.into());
        }
        if let Some((Op::Select, &[condition, yes, no])) = source(self.func, object)
            && let [Some(yes), Some(no)] = [yes, no].map(|arm| self.decide_membership(arm, ty))
        {
            return by_condition(condition, yes, no);
        }
        Rewrite::Stays
    }

    /// Tagged boxes are the same if their contents are. Any other is an object of its own.
    pub(super) fn fold_box(&mut self, inst: Inst) {
        let (primitive, result) = (self.func.operands(inst)[0], self.func.results(inst)[0]);
        if !self.tagged.has(self.func, result) {
            self.findings.may_peel |= self.is_in_loop;
            self.fold_effect(inst);
            self.remember_contents(result, primitive);
        } else {
            self.findings.has_boxes = true;
            self.compute(inst);
        }
    }

    /// A tagged box of what was taken out of one is that box.
    pub(super) fn rebox(&self, primitive: Value, result: Value) -> Rewrite {
        match source(self.func, primitive) {
            Some((Op::Unbox(_), &[object])) if self.fits(object, result) => Rewrite::Same(object),
            _ => Rewrite::Stays,
        }
    }

    /// What is in a tagged box that the function made.
    fn contents(&self, object: Value) -> Option<Value> {
        let Some((Op::Box, &[primitive])) = source(self.func, self.facts.leader(object)) else {
            return None;
        };
        // A tag takes the place of up to 32 bits of an `i64`.
        let (repr, range) = (self.func.repr(primitive), self.facts.range(primitive));
        let is_whole = repr != Repr::I64 || range.within(Range::of_repr(Repr::I32));
        (is_whole && self.tagged.has(self.func, self.facts.leader(object))).then_some(primitive)
    }

    pub(super) fn unbox(&self, object: Value) -> Rewrite {
        self.contents(object).map_or(Rewrite::Stays, Rewrite::Same)
    }

    /// Compares the integers in two tagged boxes in place of the boxes.
    pub(super) fn compare_boxes(&self, how: Comparison, a: Value, b: Value) -> Rewrite {
        let is_comparable = |b: &Value| self.func.repr(a) == self.func.repr(*b);
        let is_exact = matches!(self.func.repr(a), Repr::I32 | Repr::Bool);
        match self.contents(b).filter(is_comparable) {
            Some(b) if is_exact => Rewrite::Two(Op::Compare(how), a, b),
            _ => Rewrite::Stays,
        }
    }
}

fn has_one_member(ty: Type) -> bool {
    ty == Type::NULL || matches!(ty.refinement(), Some(Refinement::Object(_))) && !ty.may_be_null()
}

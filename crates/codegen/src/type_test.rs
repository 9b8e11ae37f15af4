//! Turns "is this reference of that type?" into the fewest simple checks, given what its own type
//! already says.

use crate::model::{ObjectModel, Tag};
use phinch_hir::{Access, Class, Refinement, Type, Types};

/// One thing to ask of a reference.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Check {
    HasTag(Tag),
    IsTagged,
    NotNull,
    Equals(u64),
    KindIn {
        offset: i32,
        first: u8,
        count: u8,
    },
    /// The number is the class as objects hold it.
    Class {
        field: Access,
        number: u32,
        exact: bool,
    },
    IsImmortal {
        offset: i32,
        mask: u8,
    },
}

impl Check {
    pub(crate) fn reads_object(self) -> bool {
        !matches!(self, Self::HasTag(_) | Self::IsTagged | Self::NotNull | Self::Equals(_))
    }
}

/// If `check` comes out as `when`, the answer is `verdict`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) check: Check,
    pub(crate) when: bool,
    pub(crate) verdict: bool,
}

/// The name of the [`ObjectModel`] method whose answer is missing.
pub(crate) type Missing = &'static str;

pub(crate) struct Planner<'a> {
    pub(crate) types: &'a Types,
    pub(crate) model: &'a dyn ObjectModel,
    pub(crate) steps: &'a mut Vec<Step>,
}

impl Planner<'_> {
    /// Adds the steps that test a member of `known` for `wanted`, and returns the answer for one
    /// that gets past them all.
    pub(crate) fn plan(&mut self, known: Type, wanted: Type) -> Result<bool, Missing> {
        let objects = known.without_null();
        let accepted = self.types.meet(objects, wanted);
        let first = self.steps.len();
        let (otherwise, reads_object) = if self.types.is_subtype(objects, wanted) {
            (true, false)
        } else if accepted.is_bottom() {
            (false, false)
        } else if let Some(Refinement::Object(object)) = wanted.refinement() {
            self.step(Check::Equals(self.model.object(object).ok_or("object")?), true, true);
            (false, false)
        } else {
            let has_heap_objects = self.plan_objects(objects, wanted, accepted)?;
            (has_heap_objects, has_heap_objects)
        };
        if known.may_be_null() && (reads_object || wanted.may_be_null() != otherwise) {
            let null = Step { check: Check::NotNull, when: false, verdict: wanted.may_be_null() };
            self.steps.insert(first, null);
        }
        Ok(otherwise)
    }

    /// Returns whether any reference that is not tagged can pass.
    fn plan_objects(&mut self, known: Type, wanted: Type, accepted: Type) -> Result<bool, Missing> {
        let (mut in_heap, mut rejects_a_tag) = (known.kind_mask(), false);
        for kind in self.types.kinds().filter(|&kind| known.has_kind(kind)) {
            let is_immortal = |_: &Tag| !self.types.kind_type(kind).may_be_mortal();
            let Some(tag) = self.model.tag(kind).filter(is_immortal) else { continue };
            in_heap &= !(1 << kind.index());
            if self.types.is_subtype(self.types.instance_type(kind, None, false), wanted) {
                self.step(Check::HasTag(tag), true, true);
            } else {
                rejects_a_tag = true;
            }
        }
        if in_heap & accepted.kind_mask() == 0 {
            return Ok(false);
        }
        if rejects_a_tag {
            self.step(Check::IsTagged, true, false);
        }
        self.plan_kinds(in_heap & accepted.kind_mask(), in_heap & !accepted.kind_mask())?;
        match accepted.refinement().filter(|&it| Some(it) != known.refinement()) {
            Some(Refinement::Class(class)) => self.plan_class(class, false)?,
            Some(Refinement::ExactClass(class)) => self.plan_class(class, true)?,
            _ => {}
        }
        let rejects_immortal = known.may_be_immortal() && !wanted.may_be_immortal();
        if rejects_immortal || known.may_be_mortal() && !wanted.may_be_mortal() {
            let (offset, mask) = self.model.immortal_flag().ok_or("immortal_flag")?;
            self.step(Check::IsImmortal { offset, mask }, rejects_immortal, false);
        }
        Ok(true)
    }

    /// Rejects the kinds outside the range of accepted ones, and then each run inside it.
    fn plan_kinds(&mut self, accepted: u64, mut rejected: u64) -> Result<(), Missing> {
        if rejected == 0 {
            return Ok(());
        }
        let offset = self.model.kind_offset().ok_or("kind_offset")?;
        let kinds = |first: u32, end: u32| {
            let check = Check::KindIn { offset, first: first as u8, count: (end - first) as u8 };
            (check, (1 << end) - (1 << first))
        };
        let (check, range) = kinds(accepted.trailing_zeros(), accepted.ilog2() + 1);
        if rejected & !range != 0 {
            self.step(check, false, false);
            rejected &= range;
        }
        while rejected != 0 {
            let first = rejected.trailing_zeros();
            let (check, run) = kinds(first, first + (rejected >> first).trailing_ones());
            self.step(check, true, false);
            rejected &= !run;
        }
        Ok(())
    }

    fn plan_class(&mut self, class: Class, exact: bool) -> Result<(), Missing> {
        let field = self.model.class_field().ok_or("class_field")?;
        self.step(Check::Class { field, number: class.index() as u32 + 1, exact }, false, false);
        Ok(())
    }

    fn step(&mut self, check: Check, when: bool, verdict: bool) {
        self.steps.push(Step { check, when, verdict });
    }
}

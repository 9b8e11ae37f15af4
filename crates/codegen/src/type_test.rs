//! Turns "is this reference of that type?" into the fewest simple checks, given what its own type
//! already says.

use crate::model::{self, ObjectModel};
use crate::tag::{Form, Tag, low_mask};
use phinch_hir::{Access, Class, Refinement, Type, Types};

/// One thing to ask of a reference.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Check {
    LowBits {
        mask: u8,
        are: u8,
    },
    /// It has one of the low bits.
    IsTagged,
    /// It is at most `span` above `first`.
    Within {
        first: u64,
        span: u64,
    },
    AtLeast(u64),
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
        matches!(self, Self::KindIn { .. } | Self::Class { .. } | Self::IsImmortal { .. })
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
            let (check, when) = match self.model.null() {
                0 => (Check::NotNull, false),
                word => (Check::Equals(word), true),
            };
            self.steps.insert(first, Step { check, when, verdict: wanted.may_be_null() });
        }
        Ok(otherwise)
    }

    /// Returns whether any reference that is not tagged can pass.
    fn plan_objects(&mut self, known: Type, wanted: Type, accepted: Type) -> Result<bool, Missing> {
        let (types, model) = (self.types, self.model);
        let tags = || model::tags(types, model).filter(|it| known.has_kind(it.0));
        let (mut in_heap, mut rejected) = (known.kind_mask(), 0u64);
        for (kind, tag) in tags() {
            in_heap &= !(1 << kind.index());
            if types.is_subtype(types.instance_type(kind, None, false), wanted) {
                self.step(has_tag(tag, tags().map(|it| it.1)), true, true);
            } else {
                rejected |= 1 << kind.index();
            }
        }
        if in_heap & accepted.kind_mask() == 0 {
            return Ok(false);
        }
        if rejected != 0 {
            let rejected = || tags().filter(|it| rejected >> it.0.index() & 1 != 0).map(|it| it.1);
            match rejected().filter_map(|tag| Some(*tag.range()?.start())).min() {
                // Every address is lower, and each tag that passes has been tested for.
                Some(lowest) => self.step(Check::AtLeast(lowest), true, false),
                None if model.object_tag() == 0 => self.step(Check::IsTagged, true, false),
                None => rejected().for_each(|tag| self.step(has_tag(tag, rejected()), true, false)),
            }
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
            self.step(
                Check::IsImmortal { offset: self.past_tag(offset), mask },
                rejects_immortal,
                false,
            );
        }
        Ok(true)
    }

    /// Rejects the kinds outside the range of accepted ones, and then each run inside it.
    fn plan_kinds(&mut self, accepted: u64, mut rejected: u64) -> Result<(), Missing> {
        if rejected == 0 {
            return Ok(());
        }
        let offset = self.past_tag(self.model.kind_offset().ok_or("kind_offset")?);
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
        let moved = Access::at(self.past_tag(field.offset()));
        let field = field.width().map_or(moved, |width| moved.narrow(width));
        self.step(Check::Class { field, number: class.index() as u32 + 1, exact }, false, false);
        Ok(())
    }

    fn past_tag(&self, offset: i32) -> i32 {
        model::past_tag(self.model, offset)
    }

    fn step(&mut self, check: Check, when: bool, verdict: bool) {
        self.steps.push(Step { check, when, verdict });
    }
}

/// The check for a tag, in a reference that can have only the `possible` ones.
fn has_tag(tag: Tag, mut possible: impl Iterator<Item = Tag>) -> Check {
    let first = tag.pack(0);
    match (tag.0, tag.range()) {
        (Form::Low { tag, shift }, _) => Check::LowBits { mask: low_mask(shift), are: tag },
        (_, Some(range)) if possible.any(|other| other.pack(0) > first) => {
            Check::Within { first, span: range.end() - first }
        }
        _ => Check::AtLeast(first),
    }
}

//! What the specification takes as given: the rules that hold of one instruction or move by itself,
//! and what overlaps what.

use phinch_lir::{Constraint::*, Location as At, *};

pub(crate) struct Answer<'a>(pub(crate) &'a Function, pub(crate) &'a Allocation);

impl Answer<'_> {
    /// Constraints hold, defs are apart, and the map is well made.
    pub(crate) fn may_run(&self, at: Instruction) -> bool {
        let (f, map, given) = (self.0, self.1.map(at), self.1.operand_locations(self.0, at));
        let (known, free) = (f.machine().registers(), f.machine().allocatable());
        let meets = |(position, (operand, &at)): (usize, (&Operand, &At))| {
            let class = operand.value().map(|it| f.class(it));
            let is_in = |set: &RegisterSet| {
                at.as_register().is_some_and(|it| set.contains(it) && Some(it.class()) == class)
            };
            match operand.constraint() {
                _ if at.as_constant().is_some() => operand.accepts_constant(),
                Register => is_in(free),
                Subset(subset) => is_in(free) && is_in(f.machine().subset(subset)),
                Next => is_in(free) && at.index() == given[position - 1].index() + 1,
                Any | State => {
                    at.as_slot().is_some() || is_in(if operand.is_def() { free } else { known })
                }
                Stack => at.as_slot().is_some(),
                Fixed(it) | FixedAndSlot(it, _) | Reserved(it) => at == it.into(),
                FixedSlot(slot) => at == Slot::new(slot.into()).into(),
                Tied(input) => at == given[usize::from(input)],
                other => unimplemented!("{other:?}"),
            }
        };
        let may_define = |(def, value, to): (Operand, Value, At)| {
            let is_fixed = |it: Operand| matches!(it.constraint(), Fixed(_) | FixedAndSlot(..));
            let decider =
                if let Tied(it) = def.constraint() { f.operands(at)[usize::from(it)] } else { def };
            written(def, to).all(|to| self.may_write(to, f.class(value), |_| is_fixed(decider)))
                && (!self.is_clobbered(at, to) || is_fixed(def) && def.is_late())
        };
        let may_list = |entry: &MapEntry| {
            let is_base = |it: &MapEntry| it.location == entry.base && it.base == At::NONE;
            let is_place = entry
                .location
                .as_register()
                .map_or(entry.location.as_slot().is_some(), |it| it.class() == Class::FIRST);
            is_place
                && map.iter().filter(|it| it.location == entry.location).count() == 1
                && match f.kind(entry.value) {
                    Kind::Reference => entry.base == At::NONE,
                    kind => matches!(kind, Kind::Derived(_)) && map.iter().any(is_base),
                }
        };
        let mut defs = self.operands(at).filter(|it| it.0.is_def());
        f.operands(at).iter().zip(given).enumerate().all(meets)
            && self.are_apart(defs.clone().flat_map(|(def, _, to)| written(def, to)).collect())
            && defs.all(may_define)
            && map.iter().all(may_list)
    }

    pub(crate) fn may_move(&self, moves: &[Move]) -> bool {
        let may_copy = |copy: &Move| {
            let is_wanted = |to| {
                self.0.machine().scratch().contains(to)
                    || self
                        .operands(copy.before)
                        .any(|it| it.0.is_use() && it.0.constraint() == Fixed(to))
            };
            self.class(copy).is_some_and(|class| self.may_write(copy.to, class, is_wanted))
        };
        let mut parallel = moves.chunk_by(|_, next| next.with_previous);
        moves.iter().all(may_copy)
            && parallel.all(|it| self.are_apart(it.iter().map(|it| it.to).collect()))
    }

    fn may_write(
        &self,
        to: At,
        class: Class,
        is_named: impl Fn(phinch_lir::Register) -> bool,
    ) -> bool {
        let Self(f, a) = *self;
        let mut unnamed = (0..f.fixed_slot_count()).map(Slot::new).filter(|&it| !f.names_slot(it));
        match (to.as_register(), to.as_slot()) {
            (Some(it), _) => {
                it.class() == class && (f.machine().allocatable().contains(it) || is_named(it))
            }
            (_, Some(it)) => {
                a.extent(it).is_none_or(|it| it.size >= f.machine().slot_size(class))
                    && !unnamed.any(|it| self.overlap(to, it.into()))
            }
            _ => false,
        }
    }

    /// What a move copies.
    pub(crate) fn class(&self, copy: &Move) -> Option<Class> {
        let register = copy.from.as_register().or(copy.to.as_register()).map(|it| it.class());
        copy.from.as_constant().map(|it| self.0.class(it)).or(register).or(copy.class)
    }

    pub(crate) fn overlap(&self, one: At, other: At) -> bool {
        let bytes =
            |at: At| self.1.extent(at.as_slot()?).map(|it| (u64::from(it.offset), it.end()));
        let registers = one.as_register().zip(other.as_register());
        one == other
            || registers.is_some_and(|(one, other)| self.0.machine().overlaps(one).contains(other))
            || bytes(one)
                .zip(bytes(other))
                .is_some_and(|(one, other)| one.0.max(other.0) < one.1.min(other.1))
    }

    fn are_apart(&self, all: Vec<At>) -> bool {
        (0..all.len()).all(|last| all[..last].iter().all(|&it| !self.overlap(it, all[last])))
    }

    pub(crate) fn is_clobbered(&self, by: Instruction, at: At) -> bool {
        at.as_register()
            .is_some_and(|it| (*self.0.clobbers(by) | *self.0.machine().scratch()).contains(it))
    }

    pub(crate) fn operands(
        &self,
        at: Instruction,
    ) -> impl Iterator<Item = (Operand, Value, At)> + Clone {
        let given = self.0.operands(at).iter().zip(self.1.operand_locations(self.0, at));
        given.filter_map(|(&operand, &at)| Some((operand, operand.value()?, at)))
    }
}

/// A def's location, and the slot that it fills besides.
pub(crate) fn written(def: Operand, to: At) -> impl Iterator<Item = At> {
    let slot = if let FixedAndSlot(_, it) = def.constraint() {
        Some(Slot::new(it.into()).into())
    } else {
        None
    };
    slot.into_iter().chain([to])
}

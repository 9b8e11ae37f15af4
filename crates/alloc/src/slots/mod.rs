//! Gives each home a slot, and decides where each value is stored.
//!
//! Needs: the draft.
//! Gives: for each value with a home, its slot and its [`Store`]; and the spill area's layout.
//!
//! Phis first form `families` with their arguments, so that copies between their homes vanish. Then
//! `stores` and `presets` are placed. Last, families whose spans of positions do not overlap share slots.
//!
//! ```text
//! b1: def v1; call -> b3(v1)      v1, v2 and v3 are one family, so the edges copy nothing
//! b2: def v2; call -> b3(v2)
//! b3(v3): use v3; def v4; call    v4 starts after that family ends, and has the same slot
//! ```

mod families;
mod presets;
mod stores;

use crate::draft::{Draft, Pass};
use crate::facts::Facts;
use crate::flow::Position;
use crate::table::{Span, Table, Tape, growth};
use crate::values::Values;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::hint::select_unpredictable as select;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Allocation, Class, Extent, Function, Location, Register, Slot, Value};

/// When a value is written to its home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Store {
    /// Wherever it loses its register while dirty.
    WhenEvicted,
    /// Once, just after its definition.
    AfterDefinition,
    /// By its definition: by the instruction, or for a phi by every edge.
    ByDefinition,
    /// It has no home.
    Never,
}

/// An index into `Draft::homes`. A family has that of its first member.
type HomeId = usize;

#[derive(Clone, Copy, Debug)]
struct Home {
    slot: Location,
    store: Store,
    family: HomeId,
    /// For a family: where it first and last needs its slot, and whether any member is ever stored.
    start: Position,
    end: Position,
    is_written: bool,
    has_preset: bool,
}

/// A pass to a phi that has a home.
#[derive(Clone, Copy, Debug, Default)]
struct Affinity {
    phi: u32,
    /// `u32::MAX` if it has no home that could be the phi's.
    argument: u32,
    /// In `Draft::passes`.
    pass: u32,
}

impl Affinity {
    #[inline]
    fn phi(&self) -> HomeId {
        self.phi as HomeId
    }

    #[inline]
    fn argument(&self) -> Option<HomeId> {
        (self.argument != u32::MAX).then_some(self.argument as HomeId)
    }

    #[inline]
    fn pass(&self, draft: &Draft) -> Pass {
        draft.passes[self.pass as usize]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Slots {
    homes: Vec<Home>,
    /// The homes that are not the client's.
    by_start: Vec<(Position, u32)>,
    affinities: Tape<Affinity>,
    families: families::Families,
    stores: stores::Stores,
    /// Sorted by block.
    pub(crate) presets: Vec<presets::Preset>,
    horizons: Vec<Position>,
    first: usize,
    /// The final location for each of the draft's; stale for the home of a value that has none.
    finals: Vec<Location>,
    store_by_value: Table<Value, Store>,
    /// The class of each slot after the client's.
    classes: Vec<Class>,
    free: [Vec<Location>; CLASSES],
    in_use: BinaryHeap<Reverse<(Position, Location)>>,
    spares: [Vec<Location>; CLASSES],
    popularity: Vec<(Reverse<u32>, u32)>,
}

impl Slots {
    pub(crate) fn compute(&mut self, facts: Facts<'_>, values: &Values, draft: &mut Draft) {
        self.first = facts.function.fixed_slot_count();
        self.classes.clear();
        self.in_use.clear();
        self.free.iter_mut().chain(&mut self.spares).for_each(Vec::clear);
        self.homes.clear();
        self.affinities.clear();
        self.presets.clear();
        if !draft.homes.entries().is_empty() {
            self.settle_homes(facts, values, draft);
        }
        self.tabulate(facts.function, draft);
    }

    fn settle_homes(&mut self, facts: Facts<'_>, values: &Values, draft: &mut Draft) {
        self.stores.offer_homes(facts, values, draft);
        self.by_start.clear();
        self.by_start.reserve_exact(draft.homes.entries().len());
        self.homes.reserve_exact(draft.homes.entries().len());
        for (family, &(value, usage)) in draft.homes.entries().iter().enumerate() {
            let state = &values[value];
            self.homes.push(Home {
                slot: usage.fixed.map_or(Location::NONE, Location::slot),
                store: if usage.is_born_there { Store::ByDefinition } else { Store::WhenEvicted },
                family,
                start: state.start,
                end: state.end.max(state.start),
                is_written: false,
                has_preset: false,
            });
            if usage.fixed.is_none() {
                self.by_start.push((state.start, family as u32));
            }
        }
        self.by_start.sort_unstable();
        self.find_affinities(values, draft);
        if !self.affinities.is_empty() {
            self.families.form(
                facts,
                values,
                draft,
                &self.affinities,
                &self.by_start,
                &mut self.homes,
            );
        }
        self.stores.place(facts, values, draft, &self.affinities, &mut self.homes);
        if facts.function.has_constants() && facts.flow.side_entries.is_empty() {
            presets::find(facts, draft, &mut self.homes, &mut self.horizons, &mut self.presets);
        }
        if !self.presets.is_empty() {
            self.by_start
                .iter_mut()
                .for_each(|(start, home)| *start = self.homes[*home as HomeId].start);
            self.by_start.sort_unstable();
        }
        self.share_slots(facts.function, draft);
    }

    fn tabulate(&mut self, function: &Function, draft: &Draft) {
        let length = draft.home(Value::new(function.value_count())).index();
        if self.finals.len() < length {
            let registers = (0..=u8::MAX).map(|index| Location::from(Register::from_index(index)));
            self.finals.clear();
            self.finals.reserve_exact(length + growth::<Location>(length));
            self.finals.extend(registers);
            self.finals.resize(self.finals.capacity(), Location::NONE);
        }
        for slot in (0..self.first).map(|index| Location::slot(Slot::new(index))) {
            self.finals[slot.index()] = slot;
        }
        for &(class, purpose) in &draft.spares {
            self.finals[draft.spare(class, purpose).index()] = self.spare(class, purpose.number());
        }
        self.store_by_value.reset(function.value_count(), Store::Never);
        for (&(value, _), home) in draft.homes.entries().iter().zip(&self.homes) {
            self.finals[draft.home(value).index()] = home.slot;
            self.store_by_value[value] = home.store;
        }
    }

    /// The slot that is the home of `value`, or `Location::NONE`; and when it is written.
    #[inline(always)]
    pub(crate) fn of(&self, draft: &Draft, value: Value) -> (Location, Store) {
        let (slot, store) = (self.finals[draft.home(value).index()], self.store(value));
        select(store == Store::Never, (Location::NONE, Store::WhenEvicted), (slot, store))
    }

    #[inline(always)]
    pub(crate) fn store(&self, value: Value) -> Store {
        self.store_by_value[value]
    }

    /// The final location for one of the draft's.
    #[inline(always)]
    pub(crate) fn resolve(&self, location: Location) -> Location {
        self.finals.get(location.index()).copied().unwrap_or(location)
    }

    /// A slot that is no value's home: the same one for the same class and `number`.
    pub(crate) fn spare(&mut self, class: Class, number: usize) -> Location {
        if self.spares[class.index()].len() <= number {
            self.spares[class.index()].resize(number + 1, Location::NONE);
        }
        if self.spares[class.index()][number] == Location::NONE {
            self.spares[class.index()][number] = self.fresh(class);
        }
        self.spares[class.index()][number]
    }

    /// Gives the slots offsets: the lowest, which encode shortest, to those named most often.
    /// `None` if they take more bytes than an offset can count.
    pub(crate) fn lay_out(
        &mut self,
        function: &Function,
        allocation: &mut Allocation,
    ) -> Option<()> {
        if self.classes.is_empty() {
            return Some(());
        }
        self.popularity.clear();
        self.popularity.reserve_exact(self.classes.len() + 1);
        self.popularity.extend((0..self.classes.len() as u32).map(|index| (Reverse(0), index)));
        // One more entry takes the count of all that is no such slot, to save a branch.
        let (first, others) = (Location::slot(Slot::new(self.first)).index(), self.classes.len());
        self.popularity.push((Reverse(0), 0));
        for copy in &allocation.moves {
            let index = copy.to.max(copy.from).index().wrapping_sub(first).min(others);
            self.popularity[index].0.0 += 1;
        }
        self.popularity.pop();
        self.popularity.sort_unstable();
        allocation.extents.resize(self.classes.len(), Extent::new(Slot::default(), 0, 0));
        // The gap that aligning a wide slot leaves is filled by the narrow ones that follow.
        let (mut top, mut gap) = (0u32, Span::default());
        for &(_, index) in &self.popularity {
            let size = function.machine().slot_size(self.classes[index as usize]);
            let aligned = |offset: u32| offset.checked_next_multiple_of(size.next_power_of_two());
            let mut offset = aligned(gap.start)?;
            if offset.saturating_add(size) <= gap.end {
                gap.start = offset + size;
            } else {
                offset = aligned(top)?;
                if offset != top {
                    gap = Span { start: top, end: offset };
                }
                top = offset.checked_add(size)?;
            }
            allocation.extents[index as usize] =
                Extent::new(Slot::new(self.first + index as usize), offset, size);
        }
        Some(())
    }

    fn fresh(&mut self, class: Class) -> Location {
        self.classes.push(class);
        Slot::new(self.first + self.classes.len() - 1).into()
    }

    fn find_affinities(&mut self, values: &Values, draft: &Draft) {
        for (index, pass) in draft.passes.iter().enumerate() {
            if let Some(phi) = draft.homes.position(pass.phi) {
                let is_movable = |&home: &HomeId| {
                    self.homes[home].slot == Location::NONE
                        && !values[pass.argument.value()].is_constant()
                };
                let argument = draft.homes.position(pass.argument.value()).filter(is_movable);
                let argument = argument.map_or(u32::MAX, |home| home as u32);
                self.affinities.push(Affinity { phi: phi as u32, argument, pass: index as u32 });
            }
        }
    }

    fn share_slots(&mut self, function: &Function, draft: &Draft) {
        for index in 0..self.homes.len() {
            let Home { family, store, .. } = self.homes[index];
            self.homes[family].is_written |=
                store != Store::WhenEvicted || draft.homes.entries()[index].1.stores != 0;
        }
        for rank in 0..self.by_start.len() {
            let (start, index) = self.by_start[rank];
            let index = index as HomeId;
            let Home { family, end, is_written, .. } = self.homes[index];
            if family != index || !is_written {
                self.homes[index].slot = self.homes[family].slot;
                continue;
            }
            while let Some(&Reverse((_, slot))) =
                self.in_use.peek().filter(|first| first.0.0 < start)
            {
                self.in_use.pop();
                let class = slot
                    .as_slot()
                    .map_or(Class::FIRST, |slot| self.classes[slot.index() - self.first]);
                self.free[class.index()].push(slot);
            }
            let class = function.class(draft.homes.entries()[index].0);
            let slot = self.free[class.index()].pop().unwrap_or_else(|| self.fresh(class));
            self.homes[index].slot = slot;
            self.in_use.push(Reverse((end, slot)));
        }
    }
}

/// Disjoint sets of homes.
#[derive(Debug, Default)]
struct Partition(Vec<u32>);

impl Partition {
    fn reset(&mut self, count: usize) {
        self.0.clear();
        self.0.extend(0..count as u32);
    }

    fn find(&mut self, mut home: HomeId) -> HomeId {
        while self.0[home] as usize != home {
            self.0[home] = self.0[self.0[home] as usize];
            home = self.0[home] as usize;
        }
        home
    }

    fn unite(&mut self, left: HomeId, right: HomeId) {
        let (left, right) = (self.find(left), self.find(right));
        self.0[right] = left as u32;
    }
}

//! Gives each home a slot, and decides where each value is stored.
//!
//! Needs: the draft and the edges' copies.
//! Gives: for each value with a home, its slot and whether one store follows its definition; and
//! the spill area's layout.
//!
//! First a phi that lives in memory joins a *group* with its arguments, so that copies between them
//! vanish. Values are taken in order of definition, and in SSA two values interfere only if the
//! earlier is live where the later is defined: so a value can join a group if none of the group's
//! members is live just then. Groups whose spans of positions do not overlap then share slots.

use crate::draft::{Draft, SPARE_SLOTS, StandIn};
use crate::edges::Edges;
use crate::flow::Position;
use crate::scan::Facts;
use crate::table::Span;
use crate::values::Values;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Allocation, Block, Class, Definition, Extent, Function, Location, Slot, Value};

/// A group with more members than this that may be live takes no more, which bounds each check.
const OPEN_MEMBERS: usize = 24;
/// What one more store instruction costs, as a share of one run of the definition.
const STORE_SIZE_COST: f32 = 0.1;
const NONE: u32 = u32::MAX;

/// Homes and groups are numbered as in `Draft::homes`; a group by its first member.
#[derive(Clone, Copy, Debug)]
struct Home {
    slot: Location,
    is_stored_at_definition: bool,
    /// Union-find over everything that copies connect. At a root, `recent` has the last groups used.
    web: u32,
    recent: [u32; 3],
    /// The earlier value that it is most often copied to or from, and how often.
    partner: (u32, f32),
    group: u32,
    /// The next member of its group that may still be live; at a group, the first, and its end.
    next_open: u32,
    first_open: u32,
    end: Position,
    last_death: Position,
}

#[derive(Debug, Default)]
pub(crate) struct Slots {
    homes: Vec<Home>,
    by_definition: Vec<(Position, u32)>,
    first: usize,
    /// The class of each slot after the client's.
    classes: Vec<Class>,
    free: [Vec<Location>; CLASSES],
    in_use: BinaryHeap<Reverse<(Position, Location)>>,
    spares: [Vec<Location>; CLASSES],
    popularity: Vec<(Reverse<u32>, u32)>,
}

impl Slots {
    pub(crate) fn compute(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &mut Draft,
        edges: &Edges,
    ) {
        self.first = facts.function.fixed_slot_count();
        self.classes.clear();
        self.in_use.clear();
        self.free.iter_mut().chain(&mut self.spares).for_each(Vec::clear);
        self.homes.clear();
        self.by_definition.clear();
        for (index, &(value, home)) in (0..).zip(draft.homes.entries()) {
            self.homes.push(Home {
                slot: home.fixed.map_or(Location::NONE, Location::slot),
                is_stored_at_definition: false,
                web: index,
                recent: [NONE; 3],
                partner: (NONE, 0.0),
                group: index,
                next_open: NONE,
                first_open: index,
                end: values[value].end.max(values[value].start),
                last_death: 0,
            });
            if home.fixed.is_none() {
                self.by_definition.push((values[value].start, index));
            }
        }
        self.by_definition.sort_unstable();
        if !edges.affinities.is_empty() {
            self.find_webs(values, draft, edges);
            self.form_groups(facts, values, draft);
        }
        self.share_slots(facts.function, draft);
        self.place_stores(facts, draft, edges);
    }

    /// The slot that is the home of `value`; `Location::NONE` if it has no home.
    #[inline]
    pub(crate) fn of(&self, draft: &Draft, value: Value) -> Location {
        draft.homes.position(value).map_or(Location::NONE, |index| self.homes[index].slot)
    }

    #[inline]
    pub(crate) fn is_stored_at_definition(&self, draft: &Draft, value: Value) -> bool {
        draft.homes.position(value).is_some_and(|index| self.homes[index].is_stored_at_definition)
    }

    /// The values that are stored at their definition, each with its slot.
    pub(crate) fn stored_at_definition<'a>(
        &'a self,
        draft: &'a Draft,
    ) -> impl Iterator<Item = (Value, Location)> + 'a {
        let homes = draft.homes.entries().iter().zip(&self.homes);
        homes
            .filter(|(_, home)| home.is_stored_at_definition)
            .map(|(&(value, _), home)| (value, home.slot))
    }

    /// The final location for one of the draft's.
    #[inline]
    pub(crate) fn resolve(&mut self, draft: &Draft, location: Location) -> Location {
        match location.as_slot().map(|slot| draft.stand_in(slot)) {
            None | Some(StandIn::Fixed) => location,
            Some(StandIn::Home(value)) => self.of(draft, value),
            Some(StandIn::Spare(index)) => {
                let per_class = SPARE_SLOTS / CLASSES;
                self.spare(Class::new(index / per_class).unwrap_or(Class::FIRST), index % per_class)
            }
        }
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
    pub(crate) fn lay_out(&mut self, function: &Function, allocation: &mut Allocation) {
        self.popularity.clear();
        self.popularity.extend((0..self.classes.len() as u32).map(|index| (Reverse(0), index)));
        for slot in
            allocation.moves.iter().filter_map(|copy| copy.to.as_slot().or(copy.from.as_slot()))
        {
            if let Some(index) = slot.index().checked_sub(self.first) {
                self.popularity[index].0.0 += 1;
            }
        }
        self.popularity.sort_unstable();
        allocation.extents.resize(self.classes.len(), Extent::new(Slot::default(), 0, 0));
        // The gap that aligning a wide slot leaves is filled by the narrow ones that follow.
        let (mut top, mut gap) = (0u32, Span::default());
        for &(_, index) in &self.popularity {
            let size = function.machine().slot_size(self.classes[index as usize]);
            let aligned = |offset: u32| {
                offset.checked_next_multiple_of(size.next_power_of_two()).unwrap_or(u32::MAX)
            };
            let mut offset = aligned(gap.start);
            if offset.saturating_add(size) <= gap.end {
                gap.start = offset + size;
            } else {
                offset = aligned(top);
                if offset != top {
                    gap = Span { start: top, end: offset };
                }
                top = offset.saturating_add(size);
            }
            allocation.extents[index as usize] =
                Extent::new(Slot::new(self.first + index as usize), offset, size);
        }
    }

    fn fresh(&mut self, class: Class) -> Location {
        self.classes.push(class);
        Slot::new(self.first + self.classes.len() - 1).into()
    }

    fn web(&mut self, mut index: usize) -> usize {
        while self.homes[index].web as usize != index {
            let shortcut = self.homes[self.homes[index].web as usize].web;
            self.homes[index].web = shortcut;
            index = shortcut as usize;
        }
        index
    }

    fn find_webs(&mut self, values: &Values, draft: &Draft, edges: &Edges) {
        for affinity in &edges.affinities {
            let (Some(phi), Some(argument)) =
                (draft.homes.position(affinity.phi), draft.homes.position(affinity.argument))
            else {
                continue;
            };
            if values[affinity.argument].is_constant()
                || draft.homes.entries()[argument].1.fixed.is_some()
            {
                continue;
            }
            let is_phi_first =
                (values[affinity.phi].start, phi) < (values[affinity.argument].start, argument);
            let (earlier, later) = if is_phi_first { (phi, argument) } else { (argument, phi) };
            if affinity.frequency > self.homes[later].partner.1 {
                self.homes[later].partner = (earlier as u32, affinity.frequency);
            }
            let (root, other) = (self.web(earlier), self.web(later));
            self.homes[other].web = root as u32;
        }
    }

    fn form_groups(&mut self, facts: Facts<'_>, values: &Values, draft: &Draft) {
        let mut deaths = draft.deaths.iter().peekable();
        for rank in 0..self.by_definition.len() {
            let (start, index) = self.by_definition[rank];
            while let Some(&(position, value)) = deaths.next_if(|&&(position, _)| position <= start)
            {
                if let Some(dead) = draft.homes.position(value) {
                    self.homes[dead].last_death = position;
                }
            }
            let web = self.web(index as usize);
            let (home, recent) = (self.homes[index as usize], self.homes[web].recent);
            let partner =
                self.homes.get(home.partner.0 as usize).map_or(NONE, |partner| partner.group);
            let mut candidates =
                [partner].into_iter().chain(recent.into_iter().filter(|&group| group != partner));
            let group = candidates
                .find(|&group| group != NONE && self.has_room(facts, values, draft, group, index));
            if let Some(group) = group {
                let joined = &mut self.homes[group as usize];
                joined.end = joined.end.max(home.end);
                let next_open = core::mem::replace(&mut joined.first_open, index);
                (self.homes[index as usize].group, self.homes[index as usize].next_open) =
                    (group, next_open);
            }
            let (group, recent) = (group.unwrap_or(index), &mut self.homes[web].recent);
            let replaced =
                recent.iter().position(|&known| known == group).unwrap_or(recent.len() - 1);
            recent[..=replaced].rotate_right(1);
            recent[0] = group;
        }
    }

    /// Whether no member of `group` is live where the value of home `index` is defined.
    fn has_room(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &Draft,
        group: u32,
        index: u32,
    ) -> bool {
        let (value, home) = draft.homes.entries()[index as usize];
        let block = defining_block(facts.function, value);
        let (block_start, live) =
            (facts.flow.blocks[block].start, facts.liveness.at_start_of(facts.flow, block));
        let start = values[value].start;
        // A result that is written straight to its home must spare the instruction's inputs too.
        let over_by = if home.is_born_there { start - 1 } else { start };
        let (mut previous, mut member) = (None, self.homes[group as usize].first_open);
        for _ in 0..OPEN_MEMBERS {
            let Some(&Home { next_open, last_death, .. }) = self.homes.get(member as usize) else {
                return true;
            };
            let state = &values[draft.homes.entries()[member as usize].0];
            if state.end < start && state.start < start {
                match previous {
                    Some(previous) => self.homes[previous as usize].next_open = next_open,
                    None => self.homes[group as usize].first_open = next_open,
                }
            } else {
                let was_live = state.start >= block_start || facts.liveness.contains(live, state);
                let is_over = state.end <= over_by || (block_start..=over_by).contains(&last_death);
                if state.start == start || (was_live && !is_over) {
                    return false;
                }
                previous = Some(member);
            }
            member = next_open;
        }
        false
    }

    fn share_slots(&mut self, function: &Function, draft: &Draft) {
        for rank in 0..self.by_definition.len() {
            let (start, index) = self.by_definition[rank];
            let Home { group, end, .. } = self.homes[index as usize];
            if group != index {
                self.homes[index as usize].slot = self.homes[group as usize].slot;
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
            let class = function.class(draft.homes.entries()[index as usize].0);
            let slot = self.free[class.index()].pop().unwrap_or_else(|| self.fresh(class));
            self.homes[index as usize].slot = slot;
            self.in_use.push(Reverse((end, slot)));
        }
    }

    /// A value is stored either wherever it loses its register, or once at its definition.
    fn place_stores(&mut self, facts: Facts<'_>, draft: &mut Draft, edges: &Edges) {
        for affinity in edges.affinities.iter().filter(|affinity| affinity.is_dirty) {
            if self.of(draft, affinity.phi) == self.of(draft, affinity.argument) {
                draft.count_store(affinity.argument, affinity.frequency);
            }
        }
        for (&(value, usage), home) in draft.homes.entries().iter().zip(&mut self.homes) {
            if usage.stores != 0 && draft.origins[value].is_some() {
                let frequency = facts.flow.blocks[defining_block(facts.function, value)].frequency;
                let extra_stores = STORE_SIZE_COST * frequency * (usage.stores - 1) as f32;
                home.is_stored_at_definition = frequency <= usage.store_frequency + extra_stores;
            }
        }
    }
}

pub(crate) fn defining_block(function: &Function, value: Value) -> Block {
    match function.definition(value) {
        Definition::Parameter(block) | Definition::Result(block) => block,
        _ => function.entry(),
    }
}

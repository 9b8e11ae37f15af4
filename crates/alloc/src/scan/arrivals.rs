//! What the edges into a join bring, and the parallel move that each needs once the join has its
//! locations. This is where phis are lowered.
//!
//! ```text
//! the edge brings    r0: v1 (dirty)   r1: v2, the argument of v5
//! the join has       r0: v5           r1: v3
//!
//! home of v1 <- r0, r0 <- r1, r1 <- home of v3
//! ```

use super::state::Scan;
use crate::draft::{Held, Pass};
use crate::flow::{BlockFlow, Route};
use crate::palette::mask_of;
use crate::sequence::Transfer;
use crate::snapshot::each_lane;
use crate::table::{Span, Tape};
use crate::values::Wish;
use core::hint::select_unpredictable as select;
use phinch_lir::{Block, Location, Register, RegisterSet};

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    /// The numbers of the routes.
    pub(super) routes: Span,
    /// The live values that they bring anywhere but in settled registers and in homes.
    /// Each has the index of its route among them.
    pub(super) brought: Tape<(Held, u32)>,
    /// By route: where its values end in `brought`.
    ends: Tape<u32>,
}

impl Arrivals {
    #[inline(never)]
    pub(super) fn gather(
        &mut self,
        scan: &mut Scan<'_>,
        join: Block,
        routes: Span,
        settled: &RegisterSet,
    ) {
        let (flow, values, draft) =
            (scan.facts.flow, scan.registers.values.reborrow(), &mut *scan.draft);
        let (start, live) = (flow.blocks[join].start, scan.facts.liveness.at_start_of(flow, join));
        self.routes = routes;
        self.brought.clear();
        self.ends.clear();
        for (index, route) in (0..).zip(flow.numbered(routes)) {
            let rows = draft.leaving(flow, route.source, start);
            for row in &draft.rows[rows.range()] {
                for lane in each_lane(row.lanes & !row.bank.part_of(settled)) {
                    let held =
                        Held { holder: row.holder(lane), location: row.bank.register(lane).into() };
                    self.brought.push_if(live.needs(start, &values[held.value()]), (held, index));
                }
            }
            if let stranded = draft.endings[route.source].stranded
                && !stranded.is_empty()
            {
                for &held in &draft.held[stranded.range()] {
                    self.brought.push_if(live.needs(start, &values[held.value()]), (held, index));
                }
            }
            self.ends.push(self.brought.len() as u32);
        }
    }

    /// What each route brings.
    #[inline(always)]
    fn by_route(&self) -> impl Iterator<Item = &[(Held, u32)]> {
        let (brought, mut start) = (&self.brought[..], 0);
        self.ends
            .iter()
            .map(move |&end| &brought[core::mem::replace(&mut start, end as usize)..end as usize])
    }

    /// Connects each route to the registers as they are now, which is how `join` starts.
    #[inline(never)]
    pub(super) fn connect(&self, scan: &mut Scan<'_>, join: Block, settled: &RegisterSet) {
        let Scan { facts, registers, draft, .. } = scan;
        let in_use = *registers.occupied() | registers.parked;
        draft.in_use.push_if(draft.in_use.last() != Some(&in_use), in_use);
        draft.joins[join] = Some(draft.in_use.len() as u32 - 1);
        let (has_phis, homes) = (!facts.function.parameters(join).is_empty(), draft.stand_ins);
        let mut transfers = core::mem::take(&mut draft.transfers);
        let routes = self.routes.range().zip(facts.flow.numbered(self.routes));
        for ((number, route), brought) in routes.zip(self.by_route()) {
            let (start, mut missing) = (transfers.len(), *registers.occupied() - *settled);
            let mut copy =
                |to, from, value| transfers.push_if(to != from, Transfer { to, from, value });
            let mut fill = |register: Option<Register>, held: Held| {
                let to = register.map_or(held.location, Location::register);
                let (class, mask) = mask_of(select(register.is_some(), to, Location::NONE));
                missing.set_mask(class, missing.mask(class) & !mask);
                Transfer { to, from: held.location, value: held.value() }
            };
            for &(held, _) in brought {
                let (value, register) = (held.value(), registers.values[held.value()].register);
                let transfer = fill(register, held);
                copy(transfer.to, transfer.from, value);
                let stays_dirty = register.is_some()
                    & registers.is_dirty(Register::from_index(transfer.to.index() as u8));
                if held.is_dirty() & !stays_dirty {
                    draft.count_store(value, route.frequency);
                    copy(homes.of(value), held.location, value);
                }
            }
            for &Pass { phi, argument, .. } in
                if has_phis { draft.passes_on(route.edge) } else { &[] }
            {
                let Transfer { to, from, value } = fill(registers.values[phi].register, argument);
                copy(to, from, value);
            }
            if !missing.is_empty() {
                missing.iter().for_each(|register| {
                    let value = registers.holder(register);
                    let is_constant = registers.values[value].is_constant();
                    copy(
                        register.into(),
                        select(is_constant, Location::constant(value), homes.of(value)),
                        value,
                    );
                });
            }
            draft.transfers_by_route[number] = Span::new(start, transfers.len());
        }
        draft.transfers = transfers;
    }
}

/// Notes where the edges out of the current block find their arguments, and promises those
/// registers to phis that have no promise yet. `stranded` is sorted by value, and `after` has the
/// arguments' next uses, last first; returns what is left of it.
#[inline(never)]
pub(super) fn record_passes<'a>(
    scan: &mut Scan<'_>,
    source: &BlockFlow,
    stranded: &[Held],
    mut after: &'a [u32],
) -> &'a [u32] {
    let Scan { facts, registers, draft, at, .. } = scan;
    let homes = draft.stand_ins;
    for &Route { target, edge, frequency, .. } in facts.flow.leaving(source) {
        let (arguments, start) = (facts.function.arguments(edge), draft.passes.len());
        if arguments.is_empty() {
            continue;
        }
        let (room, mut count) = (draft.passes.room(arguments.len()), 0);
        let is_ahead = facts.flow.blocks[target].start > source.exit;
        let next_uses;
        (after, next_uses) = after.split_at(after.len() - arguments.len());
        let pairs = facts.function.parameters(target).iter().zip(arguments);
        for ((&phi, &value), &next_use) in pairs.zip(next_uses.iter().rev()) {
            let state = &mut registers.values[value];
            state.next_use = next_use;
            let (is_constant, register) = (state.is_constant(), state.register);
            let held = registers.held(register.unwrap_or(Register::from_index(0)));
            let elsewhere = select(is_constant, Location::constant(value), homes.of(value));
            let location = select(register.is_some(), held.location, elsewhere);
            let argument =
                Held::new(value, location, is_constant | (register.is_some() & held.is_dirty()));
            room[count] = Pass { phi, argument, frequency };
            let state = &mut registers.values[phi];
            count += usize::from(state.is_used());
            let is_first = is_ahead & state.is_used() & (state.promised == Wish::NONE);
            let wish = register.map_or(Wish::NONE, Wish::of);
            state.promised = select(is_first, wish, state.promised);
            let (class, mask) = mask_of(location);
            at.promised.set_mask(class, at.promised.mask(class) | select(is_first, mask, 0));
        }
        for Pass { argument, .. } in if stranded.is_empty() { &mut [] } else { &mut room[..count] }
        {
            let found = stranded.binary_search_by_key(&argument.value(), |held| held.value());
            *argument = found.map_or(*argument, |index| stranded[index]);
        }
        draft.passes.advance(count);
        draft.passes_by_edge[edge] = Span::new(start, start + count);
    }
    after
}

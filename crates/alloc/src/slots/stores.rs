//! Chooses the cheapest [`Store`] for each value.
//!
//! Any value can be stored where it is evicted, or once after its definition. A phi in a register
//! has a third way: its edges write its home too. That is free where the argument is in the same
//! slot already, so a variable that a loop seldom changes is stored only where it changes. Phis of
//! one family and loop that feed each other form a *chain*, and choose this way together or not at all.

use super::{Affinity, Home, HomeId, Partition, Store};
use crate::draft::{Draft, HomeUse};
use crate::facts::Facts;
use crate::flow::BlockFlow;
use crate::table::{SparseMap, Tape};
use crate::values::Values;
use alloc::vec::Vec;
use phinch_lir::{Definition, Value};

/// What one more store instruction costs, as a share of one run of the value's definition, or
/// of the function if that is rarer.
const SIZE_COST: f32 = 0.03;
const NONE: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Stores {
    /// By phi, and then by pass: the dirty phis of the same loop that are passed to it.
    first_feeder: SparseMap<u32>,
    feeders: Vec<(Value, u32)>,
    /// The passes to phis that are in registers.
    to_links: Tape<Affinity>,
    chains: Partition,
    /// By chain: what writing homes on the edges would save.
    savings: Vec<f32>,
}

#[inline(always)]
fn block_of<'a>(facts: Facts<'a>, value: Value) -> &'a BlockFlow {
    &facts.flow.blocks[facts.function.defining_block(value).unwrap_or(facts.function.entry())]
}

#[inline(always)]
fn is_register_phi(facts: Facts<'_>, values: &Values, value: Value) -> bool {
    values[value].origin.is_some()
        & matches!(facts.function.definition(value), Definition::Parameter(_))
}

/// The cheaper of the two ways that any value has, and its cost.
fn cheaper(facts: Facts<'_>, values: &Values, value: Value, usage: &HomeUse) -> (Store, f32) {
    let frequency = block_of(facts, value).frequency;
    let size = SIZE_COST * frequency.min(1.0);
    let when_evicted = usage.store_frequency + size * usage.stores as f32;
    let after_definition = frequency + size;
    match values[value].origin {
        Some(_) if after_definition <= when_evicted => (Store::AfterDefinition, after_definition),
        _ => (Store::WhenEvicted, when_evicted),
    }
}

impl Stores {
    /// Gives homes, which may stay unused, to the phis that would complete a chain.
    pub(super) fn offer_homes(&mut self, facts: Facts<'_>, values: &Values, draft: &mut Draft) {
        self.first_feeder.reset(facts.function.value_count());
        self.feeders.clear();
        for pass in draft.passes.iter() {
            let argument = pass.argument.value();
            if pass.argument.is_dirty() & is_register_phi(facts, values, argument)
                && block_of(facts, pass.phi).innermost == block_of(facts, argument).innermost
            {
                let first = self.first_feeder.entry(pass.phi, NONE);
                let next = core::mem::replace(first, self.feeders.len() as u32);
                self.feeders.push((argument, next));
            }
        }
        let mut index = 0;
        while let Some(&(value, _)) =
            draft.homes.entries().get(index).filter(|_| !self.feeders.is_empty())
        {
            let mut link = self.first_feeder.get(value).copied().unwrap_or(NONE);
            while let Some(&(feeder, next)) = self.feeders.get(link as usize) {
                draft.need_home(feeder);
                link = next;
            }
            index += 1;
        }
    }

    pub(super) fn place(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &mut Draft,
        affinities: &[Affinity],
        homes: &mut [Home],
    ) {
        let choose = |draft: &Draft, homes: &mut [Home]| {
            for (home, (value, usage)) in homes.iter_mut().zip(draft.homes.entries()) {
                if home.store != Store::ByDefinition {
                    home.store = cheaper(facts, values, *value, usage).0;
                }
            }
        };
        count_edge_stores(draft, affinities, homes, true);
        choose(draft, homes);
        if !affinities.is_empty() && self.choose_chains(facts, values, draft, affinities, homes) {
            count_edge_stores(draft, affinities, homes, false);
            choose(draft, homes);
        }
    }

    /// Says whether any chain is now stored by its edges.
    fn choose_chains(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &Draft,
        affinities: &[Affinity],
        homes: &mut [Home],
    ) -> bool {
        let entries = draft.homes.entries();
        let is_link = |home: HomeId| is_register_phi(facts, values, entries[home].0);
        let shares_slot = |affinity: &Affinity| {
            affinity
                .argument()
                .filter(|&argument| homes[argument].family == homes[affinity.phi()].family)
        };
        self.to_links.clear();
        for &affinity in affinities {
            self.to_links.push_if(is_link(affinity.phi()), affinity);
        }
        if self.to_links.is_empty() {
            return false;
        }
        let to_links = || self.to_links.iter().map(|affinity| (affinity, affinity.pass(draft)));
        self.chains.reset(homes.len());
        for (affinity, pass) in to_links().filter(|(_, pass)| pass.argument.is_dirty()) {
            if let Some(argument) = shares_slot(affinity).filter(|&argument| is_link(argument))
                && block_of(facts, pass.phi).innermost
                    == block_of(facts, pass.argument.value()).innermost
            {
                self.chains.unite(affinity.phi(), argument);
            }
        }
        self.savings.clear();
        self.savings.resize(homes.len(), 0.0);
        for home in (0..homes.len()).filter(|&home| is_link(home)) {
            self.savings[self.chains.find(home)] +=
                cheaper(facts, values, entries[home].0, &entries[home].1).1;
        }
        for (affinity, pass) in to_links() {
            let chain = self.chains.find(affinity.phi());
            let is_free = shares_slot(affinity).is_some_and(|argument| {
                !pass.argument.is_dirty()
                    || self.chains.find(argument) == chain
                    || homes[argument].store != Store::WhenEvicted
            });
            if !is_free {
                let copies = if pass.argument.location.as_register().is_some() { 1.0 } else { 2.0 };
                self.savings[chain] -=
                    copies * (pass.frequency + SIZE_COST * block_of(facts, pass.phi).frequency);
            }
        }
        let mut has_chosen = false;
        for (index, home) in homes.iter_mut().enumerate() {
            if self.savings[self.chains.find(index)] > 0.0 {
                (home.store, has_chosen) = (Store::ByDefinition, true);
            }
        }
        has_chosen
    }
}

/// A dirty argument that shares the slot of a phi which its edges write is stored on that edge.
fn count_edge_stores(
    draft: &mut Draft,
    affinities: &[Affinity],
    homes: &[Home],
    of_phis_in_memory: bool,
) {
    for affinity in affinities {
        let (phi, argument, pass) = (affinity.phi(), affinity.argument(), affinity.pass(draft));
        let is_written = (homes[phi].store == Store::ByDefinition)
            & (draft.homes.entries()[phi].1.is_born_there == of_phis_in_memory);
        if pass.argument.is_dirty() & is_written
            && argument.is_some_and(|argument| homes[argument].family == homes[phi].family)
        {
            draft.count_store(pass.argument.value(), pass.frequency);
        }
    }
}

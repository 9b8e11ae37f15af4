//! Puts phis and their arguments in families that can each have one slot.
//!
//! Values are taken in order of definition, and in SSA two values interfere only if the earlier is
//! live where the later is defined. So a value can join a family if no member is live just then. It
//! tries the family of its closest partner, then the last few used in its *web*: all that passes
//! connect it to.

use super::{Affinity, Home, HomeId, Partition};
use crate::draft::Draft;
use crate::facts::Facts;
use crate::flow::Position;
use crate::values::Values;
use alloc::vec::Vec;

/// A family with more members than this that may be live takes no more, which bounds each check.
const OPEN_MEMBERS: usize = 24;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Member {
    /// The earlier value that it is most often passed to or from, and how often.
    partner: (u32, f32),
    /// For the root of a web: its last families.
    recent: [u32; 3],
    /// The members of a family that may still be live form a list, which starts at the family.
    first_open: u32,
    next_open: u32,
    last_death: Position,
}

#[derive(Debug, Default)]
pub(super) struct Families {
    members: Vec<Member>,
    webs: Partition,
}

impl Families {
    pub(super) fn form(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &Draft,
        affinities: &[Affinity],
        by_start: &[(Position, u32)],
        homes: &mut [Home],
    ) {
        self.find_webs(values, draft, affinities);
        let mut deaths = facts.liveness.deaths.iter().peekable();
        for &(start, index) in by_start {
            while let Some(&(position, value)) = deaths.next_if(|&&(position, _)| position <= start)
            {
                if let Some(dead) = draft.homes.position(value) {
                    self.members[dead].last_death = position;
                }
            }
            let home = index as HomeId;
            let web = self.webs.find(home);
            let partner = homes
                .get(self.members[home].partner.0 as usize)
                .map_or(NONE, |partner| partner.family as u32);
            let recent = self.members[web].recent.into_iter().filter(|&family| family != partner);
            let family = [partner].into_iter().chain(recent).find(|&family| {
                family != NONE && self.has_room(facts, values, draft, family as HomeId, home)
            });
            if let Some(family) = family.map(|family| family as HomeId) {
                homes[family].end = homes[family].end.max(homes[home].end);
                homes[home].family = family;
                self.members[home].next_open =
                    core::mem::replace(&mut self.members[family].first_open, index);
            }
            let (family, recent) = (family.unwrap_or(index), &mut self.members[web].recent);
            if recent[0] != family {
                *recent =
                    [family, recent[0], if recent[1] == family { recent[2] } else { recent[1] }];
            }
        }
    }

    fn find_webs(&mut self, values: &Values, draft: &Draft, affinities: &[Affinity]) {
        let count = draft.homes.entries().len();
        self.webs.reset(count);
        self.members.clear();
        self.members.extend((0..count as u32).map(|first_open| Member {
            partner: (NONE, 0.0),
            recent: [NONE; 3],
            first_open,
            next_open: NONE,
            last_death: 0,
        }));
        for affinity in affinities {
            let (phi, pass) = (affinity.phi(), affinity.pass(draft));
            let Some(argument) = affinity.argument().filter(|&it| it != phi) else { continue };
            let is_phi_first =
                (values[pass.phi].start, phi) < (values[pass.argument.value()].start, argument);
            let (earlier, later) = if is_phi_first { (phi, argument) } else { (argument, phi) };
            if pass.frequency > self.members[later].partner.1 {
                self.members[later].partner = (earlier as u32, pass.frequency);
            }
            self.webs.unite(earlier, later);
        }
    }

    /// Whether no member of `family` is live where the value of `home` is defined.
    fn has_room(
        &mut self,
        facts: Facts<'_>,
        values: &Values,
        draft: &Draft,
        family: HomeId,
        home: HomeId,
    ) -> bool {
        let (value, usage) = draft.homes.entries()[home];
        let Some(block) = facts.function.defining_block(value) else { return false };
        let (block_start, live) =
            (facts.flow.blocks[block].start, facts.liveness.at_start_of(facts.flow, block));
        let start = values[value].start;
        // A result that is written straight to its home must spare the instruction's inputs too.
        let over_by = if usage.is_born_there { start - 1 } else { start };
        let (mut previous, mut member) =
            (None::<HomeId>, self.members[family].first_open as HomeId);
        for _ in 0..OPEN_MEMBERS {
            let Some(&Member { next_open, last_death, .. }) = self.members.get(member) else {
                return true;
            };
            let state = &values[draft.homes.entries()[member].0];
            if state.end < start && state.start < start {
                match previous {
                    Some(previous) => self.members[previous].next_open = next_open,
                    None => self.members[family].first_open = next_open,
                }
            } else {
                let was_live = state.start >= block_start || live.contains(state);
                let is_over = state.end <= over_by || (block_start..=over_by).contains(&last_death);
                if state.start == start || (was_live && !is_over) {
                    return false;
                }
                previous = Some(member);
            }
            member = next_open as HomeId;
        }
        false
    }
}

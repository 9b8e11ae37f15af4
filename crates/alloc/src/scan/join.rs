//! Decides which values are in which registers where forward edges join.
//!
//! A value stays in a register if that costs fewer loads than it saves, and in the register that
//! costs the fewest moves.
//!
//! ```text
//! 2 times in 3    r0: v1   r1: v2   r2: v3
//! 1 time in 3     r0: v1   r1: v4   r2: v2
//!
//! v1 is settled. v2 gets r1, and v3 keeps r2; v4 goes home. Only the second edge has moves
//! ```

use super::arrivals::Arrivals;
use super::ballot::{Ballot, Vote};
use super::choice::reach;
use super::state::Scan;
use crate::values::NEVER;
use alloc::vec::Vec;
use phinch_lir::{Register, RegisterSet, Value};

/// The share of the votes that keeps a value, and a phi, in a register.
const VALUE_MAJORITY: f32 = 0.5;
const PHI_MAJORITY: f32 = 0.42;

#[derive(Debug, Default)]
pub(super) struct Join {
    /// The winners whose registers went to others.
    unseated: Vec<(Value, Vote)>,
}

impl Join {
    #[inline]
    pub(super) fn run(
        &mut self,
        scan: &mut Scan<'_>,
        arrivals: &mut Arrivals,
        ballot: &mut Ballot,
        usable: &RegisterSet,
    ) {
        let (block, flow) = (scan.at.block, scan.facts.flow);
        let routes = flow.blocks[block].incoming;
        scan.settle(flow.numbered(routes), usable);
        let settled = *scan.registers.occupied();
        arrivals.gather(scan, block, routes, &settled);
        if arrivals.brought.is_empty() && scan.facts.function.parameters(block).is_empty() {
            return;
        }
        ballot.count(scan, arrivals);
        self.seat_winners(scan, ballot, usable);
        arrivals.connect(scan, block, &settled);
    }

    #[inline(never)]
    fn seat_winners(&mut self, scan: &mut Scan<'_>, ballot: &Ballot, usable: &RegisterSet) {
        for &(value, ref vote) in ballot.votes.entries() {
            if !(ballot.is_unanimous(vote) || wins(scan, value, vote, ballot.share(vote))) {
                continue;
            }
            match wish(scan, ballot, value, vote).filter(|&register| usable.contains(register)) {
                Some(register)
                    if scan.registers.blocked(register.class()) & register.bit() == 0
                        || self.unseat(scan, ballot, register, vote) =>
                {
                    vote.seat(scan, register, value)
                }
                // A clean value that never had its seat can wait in its home, at no cost here.
                _ if vote.is_dirty => self.unseated.push((value, *vote)),
                _ => {}
            }
        }
        if self.unseated.len() > 1 {
            let priority = |value, vote: &Vote| if vote.is_phi { 0 } else { scan.wanted_at(value) };
            self.unseated.sort_unstable_by_key(|(value, vote)| (priority(*value, vote), *value));
        }
        for (value, vote) in self.unseated.drain(..) {
            let class = scan.facts.function.class(value);
            let vacant = usable.mask(class) & scan.registers.vacant(class);
            if vacant != 0 {
                let other = vote.runner_up.filter(|register| vacant & register.bit() != 0);
                vote.seat(scan, other.unwrap_or_else(|| scan.choose(value, class, vacant)), value);
            }
        }
    }

    /// Frees a register for `rival`, if the value that was seated there has less of a claim to it.
    #[inline(never)]
    fn unseat(
        &mut self,
        scan: &mut Scan<'_>,
        ballot: &Ballot,
        register: Register,
        rival: &Vote,
    ) -> bool {
        if !scan.registers.occupied().contains(register) {
            return false;
        }
        let value = scan.registers.holder(register);
        let Some(vote) = ballot.votes.get(value).filter(|vote| vote.lead < rival.lead) else {
            return false;
        };
        scan.registers.release(value);
        if vote.is_phi {
            scan.registers.values[value].origin = None;
        }
        self.unseated.push((value, *vote));
        true
    }
}

/// The favourite, unless the edges disagree and what comes next would move the value anyway.
#[inline]
fn wish(scan: &Scan<'_>, ballot: &Ballot, value: Value, vote: &Vote) -> Option<Register> {
    let (Some(favourite), Some(runner_up)) = (vote.register(), vote.runner_up) else {
        return vote.register();
    };
    let (own, barrier) = (scan.value(value), &scan.at.barriers[0]);
    let calls = &scan.facts.uses.barriers.taken_by_calls;
    let is_better = if own.end == barrier.position {
        !barrier.is_call && barrier.inputs.contains(runner_up)
    } else {
        calls.contains(favourite)
            && !calls.contains(runner_up)
            && barrier.position < reach(own, scan.value(own.leader_or(value)))
    };
    Some(if is_better && ballot.is_close(vote) { runner_up } else { favourite })
}

#[inline]
fn wins(scan: &Scan<'_>, value: Value, vote: &Vote, share: f32) -> bool {
    // The margin keeps rounding from deciding a tie.
    if share + 1e-4 < if vote.is_phi { PHI_MAJORITY } else { VALUE_MAJORITY } {
        return false;
    }
    let wanted = scan.wanted_at(value);
    wanted != NEVER && !vote.register().is_some_and(|it| scan.is_taken_before(it, wanted))
}

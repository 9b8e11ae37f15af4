//! Places the demands that can share a register with no other.
//!
//! These differ only in the registers that they allow and in their *span*: the early phase, the late
//! one, or both. A matching for each phase and class finds registers for all, but the matchings may
//! clash: one gives a register to a demand of both phases, and another gives it to a late def. The
//! search then tries the register for the one span only, and failing that for the others only. It
//! never branches on which of two like demands has which register.

use super::matching::Matching;
use super::{OutOfSteps, Steps};
use crate::demands::{Demand, Role};
use crate::palette::{Palette, only};
use alloc::vec::Vec;
use phinch_lir::limits::REGISTERS_PER_CLASS;
use phinch_lir::{Register, RegisterSet};

const BOTH: usize = 0;
const EARLY: usize = 1;
const LATE: usize = 2;

/// A set of registers for each span.
type BySpan = [RegisterSet; 3];

fn span(demand: &Demand) -> usize {
    match demand.role {
        Role::EarlyUse => EARLY,
        Role::LateDef => LATE,
        _ => BOTH,
    }
}

/// By span: the registers that are closed to it while demands of span `own` have these.
fn closed_by(palette: &Palette, own: usize, registers: RegisterSet) -> BySpan {
    core::array::from_fn(|other| match (own, other) {
        (EARLY, LATE) | (LATE, EARLY) => RegisterSet::EMPTY,
        _ if own == other => palette.shadow(registers),
        _ => palette.shadow(registers) | registers,
    })
}

fn union(left: BySpan, right: BySpan) -> BySpan {
    core::array::from_fn(|span| left[span] | right[span])
}

#[derive(Debug, Default)]
pub(super) struct Loose {
    /// Sorted by class. Each allows only what the other demands have left.
    pub(super) demands: Vec<Demand>,
    /// The choices yet to try, each as the registers that it forbids.
    untried: Vec<BySpan>,
}

impl Loose {
    /// Gives the demands locations, and says whether it could.
    pub(super) fn place(
        &mut self,
        palette: &Palette,
        steps: &mut Steps,
    ) -> Result<bool, OutOfSteps> {
        self.untried.clear();
        self.untried.push(BySpan::default());
        while let Some(mut forbidden) = self.untried.pop() {
            steps.take()?;
            let Some(closed) = self.match_all(palette, &forbidden) else { continue };
            let placed = self.demands.iter().filter_map(|it| Some((it, it.register()?)));
            let clashing = placed.filter(|&(it, register)| closed[span(it)].contains(register));
            let Some((demand, register)) = clashing.min_by_key(|(it, _)| it.allowed.count_ones())
            else {
                return Ok(true);
            };
            let if_kept = union(forbidden, closed_by(palette, span(demand), only(register)));
            forbidden[span(demand)].insert(register);
            self.untried.extend([forbidden, if_kept]);
        }
        Ok(false)
    }

    /// Returns the registers that the locations found close to each span.
    fn match_all(&mut self, palette: &Palette, forbidden: &BySpan) -> Option<BySpan> {
        let mut closed = BySpan::default();
        for demands in self.demands.chunk_by_mut(|left, right| left.class == right.class) {
            let class = demands[0].class;
            (demands.len() <= 2 * REGISTERS_PER_CLASS).then_some(())?;
            let mut matching = Matching::EMPTY;
            for phase in [[BOTH, EARLY].as_slice(), &[LATE]] {
                for (index, demand) in demands.iter().enumerate() {
                    if let own = span(demand)
                        && phase.contains(&own)
                    {
                        let allowed = demand.allowed & !forbidden[own].mask(class);
                        matching.add(index, allowed, !closed[own].mask(class)).then_some(())?;
                    }
                }
                for (index, number) in matching.pairs() {
                    if let own = span(&demands[index])
                        && phase.contains(&own)
                    {
                        let register = Register::new(class, number);
                        demands[index].location = register.into();
                        closed = union(closed, closed_by(palette, own, only(register)));
                    }
                }
                matching.retain(|index| span(&demands[index]) == BOTH);
            }
        }
        Some(closed)
    }
}

//! A complete search for one instruction's registers, for when taking the best-looking register for
//! each operand in turn fails.
//!
//! Needs: the demands that need a register.
//! Gives: a register for each; or a set of operands that conflict, none of which could be left out.
//!
//! Before each step, a bipartite matching for each phase checks that enough registers are left. That
//! is exact for demands that need one phase and share with nothing, so those come last and never
//! make the search go back. For the others it tries one register of each kind that the remaining
//! demands cannot tell apart.

use crate::demands::{Demand, Role, conflict, positions};
use crate::palette::registers;
use crate::{Cause, Error, SEARCH_LIMIT};
use alloc::vec::Vec;
use phinch_lir::limits::REGISTERS_PER_CLASS;
use phinch_lir::{Function, Instruction, Location, Value};

#[derive(Debug, Default)]
pub(crate) struct Search {
    /// One class's demands, without repeats, in the order that they are placed.
    demands: Vec<Demand>,
    /// By demand: the phases taken before it, and the registers that it has yet to try.
    trail: Vec<(Taken, u64)>,
    masks: Vec<u64>,
    counted: Vec<Demand>,
    /// The values that several demands read, sorted.
    shared: Vec<Value>,
    steps: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Taken {
    early: u64,
    late: u64,
    /// The part of `late` that late uses have.
    kept: u64,
}

struct OutOfSteps;

/// Equal for demands that one register always serves.
fn identity(demand: &Demand) -> impl Ord + use<> {
    let only_one = if demand.role.writes() { demand.position } else { 0 };
    (demand.value, demand.role, demand.allowed, only_one)
}

impl Search {
    #[cold]
    pub(crate) fn solve(
        &mut self,
        function: &Function,
        instruction: Instruction,
        all: &mut [Demand],
    ) -> Result<(), Error> {
        self.steps = 0;
        for class in function.machine().classes() {
            self.demands.clear();
            self.demands.extend(all.iter().filter(|demand| demand.class == class));
            self.demands.sort_unstable_by_key(|demand| (identity(demand), demand.position));
            self.demands.dedup_by_key(|demand| identity(demand));
            self.hardest_first();
            match self.run() {
                Ok(true) => {}
                Ok(false) => {
                    return Err(conflict(
                        function,
                        instruction,
                        positions(self.smallest_conflict()),
                    ));
                }
                Err(OutOfSteps) => {
                    return Err(Error::at(function, instruction, Cause::SearchLimit));
                }
            }
            self.demands.sort_unstable_by_key(identity);
            for demand in all.iter_mut().filter(|demand| demand.class == class) {
                let found =
                    self.demands.partition_point(|other| identity(other) < identity(demand));
                demand.location = self.demands[found].location;
            }
        }
        Ok(())
    }

    fn hardest_first(&mut self) {
        self.shared.clear();
        let by_value = self.demands.chunk_by(|left, right| left.value == right.value);
        self.shared.extend(by_value.filter(|same| same.len() > 1).map(|same| same[0].value));
        self.demands.sort_unstable_by_key(|demand| {
            let choices = demand.allowed.count_ones();
            let is_shared = self.shared.binary_search(&demand.value).is_ok();
            let needs_both = demand.role.needs_early() && demand.role.needs_late();
            (
                choices > 1,
                !is_shared,
                !is_shared && !needs_both,
                choices,
                demand.role,
                demand.position,
            )
        });
    }

    /// Drops demands, many at a time and then one by one, as long as the rest still conflict.
    fn smallest_conflict(&mut self) -> Vec<Demand> {
        let mut needed = self.demands.clone();
        let mut batch = needed.len().div_ceil(2);
        while batch > 0 {
            let mut end = needed.len();
            while end > 0 && self.steps < SEARCH_LIMIT {
                let start = end.saturating_sub(batch);
                self.demands.clear();
                self.demands.extend(needed[..start].iter().chain(&needed[end..]));
                if let Ok(false) = self.run() {
                    needed.drain(start..end);
                }
                end = start;
            }
            batch /= 2;
        }
        needed
    }

    fn run(&mut self) -> Result<bool, OutOfSteps> {
        self.trail.clear();
        let mut taken = Taken::default();
        while self.trail.len() < self.demands.len() {
            self.steps += 1;
            if self.steps > SEARCH_LIMIT {
                return Err(OutOfSteps);
            }
            let placed = self.trail.len();
            let is_hopeful =
                self.phase_fits(placed, taken, true) && self.phase_fits(placed, taken, false);
            self.trail.push((
                taken,
                if is_hopeful { self.options(placed, &self.demands[placed], taken) } else { 0 },
            ));
            while self.trail.pop_if(|(_, untried)| *untried == 0).is_some() {}
            if self.trail.is_empty() {
                return Ok(false);
            }
            taken = self.try_next();
        }
        Ok(true)
    }

    /// Gives the demand at the end of the trail its next register.
    fn try_next(&mut self) -> Taken {
        let index = self.trail.len() - 1;
        let (demand, (mut taken, untried)) = (self.demands[index], self.trail[index]);
        // Joining a register that already has the value leaves the most for the others.
        let shared = if demand.role.reads() { untried & taken.early } else { 0 };
        let register =
            crate::palette::lowest(demand.class, if shared != 0 { shared } else { untried });
        let mut alike = register.bit();
        if (taken.early & alike == 0) || demand.role == Role::LateDef {
            let masks = self.demands[index..]
                .iter()
                .map(|later| later.allowed)
                .chain([taken.early, taken.late]);
            alike = masks.fold(!0, |alike, mask| {
                alike & if mask & register.bit() != 0 { mask } else { !mask }
            });
            // Registers that are being read differ by the value in them.
            alike = alike & !taken.early | register.bit();
        }
        // An early use that can join takes nothing, so no other choice could do better.
        self.trail[index].1 &=
            if demand.role == Role::EarlyUse && shared != 0 { 0 } else { !alike };
        self.demands[index].location = Location::register(register);
        let bit = |is_needed: bool| if is_needed { register.bit() } else { 0 };
        taken.early |= bit(demand.role.needs_early());
        taken.late |= bit(demand.role.needs_late());
        taken.kept |= bit(demand.role == Role::LateUse);
        taken
    }

    /// The registers that the first `placed` demands read `demand`'s value from.
    fn holding(&self, placed: usize, demand: &Demand) -> u64 {
        let same = |other: &&Demand| {
            demand.role.reads() && other.role.reads() && other.value == demand.value
        };
        self.demands[..placed]
            .iter()
            .filter(same)
            .filter_map(Demand::register)
            .fold(0, |all, it| all | it.bit())
    }

    fn options(&self, placed: usize, demand: &Demand, taken: Taken) -> u64 {
        let holding = self.holding(placed, demand);
        let early = if demand.role.needs_early() { !taken.early | holding } else { !0 };
        let late = match demand.role {
            Role::EarlyUse => !0,
            Role::LateUse => !taken.late | (taken.kept & holding),
            _ => !taken.late,
        };
        demand.allowed & early & late
    }

    /// Whether the demands still to place could have one phase, if the other were no concern.
    fn phase_fits(&mut self, placed: usize, taken: Taken, is_early: bool) -> bool {
        self.masks.clear();
        self.counted.clear();
        // Count only demands that cannot share with one another. Early uses share most readily, so
        // they are considered last.
        for counts_early_uses in [false, true] {
            for demand in &self.demands[placed..] {
                let is_needed =
                    if is_early { demand.role.needs_early() } else { demand.role.needs_late() };
                if !is_needed || (demand.role == Role::EarlyUse) != counts_early_uses {
                    continue;
                }
                let demand = Demand { allowed: self.options(placed, demand, taken), ..*demand };
                if demand.allowed == 0 || self.masks.len() > REGISTERS_PER_CLASS {
                    return false;
                }
                if self
                    .counted
                    .iter()
                    .all(|other| other.allowed & demand.allowed == 0 || other.excludes(&demand))
                {
                    self.masks.push(demand.allowed);
                    self.counted.push(demand);
                }
            }
        }
        let mut owners = [None; REGISTERS_PER_CLASS];
        (0..self.masks.len()).all(|index| augment(&self.masks, index, &mut owners, &mut 0))
    }
}

/// Kuhn's augmenting path. Each level visits a new register, so it is at most 64 deep.
fn augment(
    masks: &[u64],
    index: usize,
    owners: &mut [Option<u8>; REGISTERS_PER_CLASS],
    visited: &mut u64,
) -> bool {
    let candidates = || registers(phinch_lir::Class::FIRST, masks[index]);
    let free = candidates().find(|register| owners[register.index()].is_none());
    let found = free.or_else(|| {
        candidates().find(|register| {
            let is_new = *visited & register.bit() == 0;
            *visited |= register.bit();
            is_new
                && owners[register.index()]
                    .is_some_and(|owner| augment(masks, owner.into(), owners, visited))
        })
    });
    found.map(|register| owners[register.index()] = Some(index as u8)).is_some()
}

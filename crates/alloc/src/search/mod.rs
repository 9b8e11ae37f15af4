//! A complete search for one instruction's registers, for when taking the best-looking register for
//! each operand in turn fails.
//!
//! Needs: the demands that need a register.
//! Gives: a register for each; or a set of operands that conflict, none of which could be left out.
//!
//! Demands that are *bound* to others, by reading the same value or being in one group, are placed
//! one by one, the one with the fewest choices next, while a matching finds registers enough. Each tries
//! one register of each kind that the remaining demands cannot tell apart. The rest are `loose`.
//! If that does not succeed almost at once, `repair` has a try before the search goes on in full.
//!
//! ```text
//! op use v0 reg, late use v0 in(r0 r1), use v1 in(r0)
//!
//! v1 has no choice and takes r0; the late use of v0 takes r1, and the early one joins it there
//! ```

mod loose;
mod matching;
mod repair;

use crate::demands::{Demand, Role, conflict, positions};
use crate::error::{Cause, Error, SEARCH_LIMIT};
use crate::palette::{Palette, lowest, narrow, only, registers};
use alloc::vec::Vec;
use loose::Loose;
use matching::Matching;
use phinch_lir::{Function, Instruction, Location, Register, RegisterSet, Value};

#[derive(Debug, Default)]
pub(crate) struct Search {
    /// The demands that compete, without repeats, in the order that they are placed.
    demands: Vec<Demand>,
    /// By demand: the phases taken before it, and the registers that it has yet to try.
    trail: Vec<(Taken, u64)>,
    counted: Vec<Demand>,
    /// The values that several demands read, sorted.
    shared: Vec<Value>,
    loose: Loose,
    repair: repair::Repair,
    steps: Steps,
}

#[derive(Clone, Copy, Debug, Default)]
struct Taken {
    /// By phase: the registers that demands have, and those that overlap them.
    early: RegisterSet,
    late: RegisterSet,
    /// The part of `late` that late uses have.
    kept: RegisterSet,
}

/// How many are left.
#[derive(Debug, Default)]
struct Steps(usize);

struct OutOfSteps;

impl Steps {
    fn take(&mut self) -> Result<(), OutOfSteps> {
        self.0 = self.0.checked_sub(1).ok_or(OutOfSteps)?;
        Ok(())
    }
}

/// Equal for demands that one register always serves.
fn identity(demand: &Demand) -> impl Ord + use<> {
    let is_only_one = demand.role.writes() || demand.group.is_some();
    (demand.value, demand.role, demand.allowed, is_only_one.then_some(demand.position))
}

fn is_loose(shared: &[Value], demand: &Demand) -> bool {
    demand.group.is_none()
        && demand.allowed.count_ones() > 1
        && shared.binary_search(&demand.value).is_err()
}

impl Search {
    #[cold]
    pub(crate) fn solve(
        &mut self,
        function: &Function,
        palette: &Palette,
        instruction: Instruction,
        all: &mut [Demand],
    ) -> Result<(), Error> {
        // Classes whose registers overlap are searched together, and each other one alone.
        let contest = |demand: &Demand| (!palette.overlaps(demand.class)).then_some(demand.class);
        for current in function.machine().classes().map(Some).chain([None]) {
            self.demands.clear();
            self.demands.extend(all.iter().filter(|demand| contest(demand) == current));
            if self.demands.is_empty() {
                continue;
            }
            self.demands.sort_unstable_by_key(|demand| (identity(demand), demand.position));
            self.demands.dedup_by_key(|demand| identity(demand));
            let out_of_steps = |_| Error::at(function, instruction, Cause::SearchLimit);
            if !self.decide(palette).map_err(out_of_steps)? {
                let at_fault = positions(self.smallest_conflict(palette));
                return Err(conflict(function, instruction, at_fault));
            }
            self.demands.sort_unstable_by_key(identity);
            for demand in all.iter_mut().filter(|demand| contest(demand) == current) {
                let found =
                    self.demands.partition_point(|other| identity(other) < identity(demand));
                demand.location = self.demands[found].location;
            }
        }
        Ok(())
    }

    /// Whether `demands` can all have registers; if so, they do.
    fn decide(&mut self, palette: &Palette) -> Result<bool, OutOfSteps> {
        self.hardest_first();
        self.steps = Steps(SEARCH_LIMIT.min(2 * self.demands.len()));
        let outcome = self.run(palette);
        self.steps = Steps(SEARCH_LIMIT);
        outcome.or_else(|OutOfSteps| {
            let placements = SEARCH_LIMIT.min(self.demands.len().saturating_pow(3));
            if self.repair.run(palette, &mut self.demands, placements) {
                return Ok(true);
            }
            self.hardest_first();
            self.run(palette)
        })
    }

    fn hardest_first(&mut self) {
        self.demands.sort_unstable_by_key(|demand| demand.value);
        self.shared.clear();
        let by_value = self.demands.chunk_by(|left, right| left.value == right.value);
        self.shared.extend(by_value.filter(|same| same.len() > 1).map(|same| same[0].value));
        self.demands.sort_unstable_by_key(|demand| {
            let choices = demand.allowed.count_ones();
            let by_class = is_loose(&self.shared, demand).then_some(demand.class);
            let by_group = demand.group.unwrap_or(u32::MAX);
            (by_class, choices > 1, by_group, choices, demand.role, demand.position)
        });
    }

    /// Drops demands, many at a time and then one by one, as long as the rest still conflict.
    fn smallest_conflict(&mut self, palette: &Palette) -> Vec<Demand> {
        let mut needed = self.demands.clone();
        let mut batch = needed.len().div_ceil(2);
        while batch > 0 {
            let mut end = needed.len();
            while end > 0 && self.steps.0 > 0 {
                let start = end.saturating_sub(batch);
                self.demands.clear();
                self.demands.extend(needed[..start].iter().chain(&needed[end..]));
                if let Ok(false) = self.run(palette) {
                    needed.drain(start..end);
                }
                end = start;
            }
            batch /= 2;
        }
        needed
    }

    fn run(&mut self, palette: &Palette) -> Result<bool, OutOfSteps> {
        let bound = self.demands.partition_point(|demand| !is_loose(&self.shared, demand));
        let mut taken = Taken::default();
        self.trail.clear();
        loop {
            let placed = self.trail.len();
            if placed < bound {
                self.steps.take()?;
                let choices = |&index: &usize| {
                    self.options(placed, &self.demands[index], &taken).count_ones()
                };
                let hardest = (placed..bound).min_by_key(choices).unwrap_or(placed);
                self.demands.swap(placed, hardest);
                if self.phase_fits(placed, &taken, true) && self.phase_fits(placed, &taken, false) {
                    self.trail.push((taken, self.options(placed, &self.demands[placed], &taken)));
                }
            } else if self.place_loose(palette, bound, &taken)? {
                return Ok(true);
            }
            while self.trail.pop_if(|(_, untried)| *untried == 0).is_some() {}
            if self.trail.is_empty() {
                return Ok(false);
            }
            taken = self.try_next(palette);
        }
    }

    fn place_loose(
        &mut self,
        palette: &Palette,
        first: usize,
        taken: &Taken,
    ) -> Result<bool, OutOfSteps> {
        self.loose.demands.clear();
        for demand in &self.demands[first..] {
            let allowed = self.options(0, demand, taken);
            self.loose.demands.push(Demand { allowed, ..*demand });
        }
        let is_placed = self.loose.place(palette, &mut self.steps)?;
        for (demand, placed) in self.demands[first..].iter_mut().zip(&self.loose.demands) {
            demand.location = placed.location;
        }
        Ok(is_placed)
    }

    /// Gives the demand at the end of the trail its next register.
    fn try_next(&mut self, palette: &Palette) -> Taken {
        let index = self.trail.len() - 1;
        let (demand, (mut taken, untried)) = (self.demands[index], self.trail[index]);
        let (class, later) = (demand.class, &self.demands[index..]);
        let (early, late) = (taken.early.mask(class), taken.late.mask(class));
        // Joining a register that already has the value leaves the most for the others.
        let holding = self.holding(index, &demand);
        let candidates = narrow(untried, holding);
        // So does one whose overlaps are taken already.
        let lost = |&it: &Register| (palette.shadow(only(it)) - (taken.early & taken.late)).len();
        let register =
            registers(class, candidates).min_by_key(lost).unwrap_or(lowest(class, candidates));
        let mut alike = register.bit();
        let is_symmetric = !palette.overlaps(class) && later.iter().all(|it| it.group.is_none());
        if is_symmetric && (early & alike == 0 || demand.role == Role::LateDef) {
            let masks = later.iter().map(|later| later.allowed).chain([early, late]);
            alike = masks.fold(!0, |alike, mask| {
                alike & if mask & register.bit() != 0 { mask } else { !mask }
            });
            // Registers that are being read differ by the value in them.
            alike = alike & !early | register.bit();
        }
        // An early use that can join takes nothing, so no other choice could do better.
        let is_best =
            demand.role == Role::EarlyUse && demand.group.is_none() && untried & holding != 0;
        self.trail[index].1 &= if is_best { 0 } else { !alike };
        self.demands[index].location = Location::register(register);
        let own = only(register);
        let part = |is_needed: bool| {
            if is_needed { own | palette.shadow(own) } else { RegisterSet::EMPTY }
        };
        taken.early = taken.early | part(demand.role.needs_early());
        taken.late = taken.late | part(demand.role.needs_late());
        taken.kept = taken.kept | part(demand.role == Role::LateUse) & own;
        taken
    }

    /// The registers that the first `placed` demands read `demand`'s value from.
    fn holding(&self, placed: usize, demand: &Demand) -> u64 {
        let same = |other: &&Demand| {
            demand.role.reads() && other.role.reads() && other.value == demand.value
        };
        let registers = self.demands[..placed].iter().filter(same).filter_map(Demand::register);
        registers.fold(0, |all, it| all | it.bit())
    }

    /// The registers that `demand` can have, with room beside them for the rest of its group.
    fn options(&self, placed: usize, demand: &Demand, taken: &Taken) -> u64 {
        if demand.group.is_none() {
            return self.own_options(placed, demand, taken);
        }
        let members = self.demands.iter().enumerate().filter(|(_, it)| it.group == demand.group);
        members.fold(!0, |options, (index, member)| {
            let theirs = match member.register().filter(|_| index < placed) {
                Some(register) => register.bit(),
                None => self.own_options(placed, member, taken),
            };
            let behind = theirs.unbounded_shl(demand.position.saturating_sub(member.position));
            options & behind.unbounded_shr(member.position.saturating_sub(demand.position))
        })
    }

    fn own_options(&self, placed: usize, demand: &Demand, taken: &Taken) -> u64 {
        let (holding, class) = (self.holding(placed, demand), demand.class);
        let early = if demand.role.needs_early() { !taken.early.mask(class) | holding } else { !0 };
        let late = match demand.role {
            Role::EarlyUse => !0,
            Role::LateUse => !taken.late.mask(class) | (taken.kept.mask(class) & holding),
            _ => !taken.late.mask(class),
        };
        demand.allowed & early & late
    }

    /// Whether the demands still to place could have one phase, if the other were no concern.
    fn phase_fits(&mut self, placed: usize, taken: &Taken, is_early: bool) -> bool {
        let mut matchings = [Matching::EMPTY; phinch_lir::limits::CLASSES];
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
                let is_apart = |other: &Demand| {
                    other.class != demand.class
                        || other.allowed & demand.allowed == 0
                        || other.excludes(&demand)
                };
                if self.counted.iter().all(is_apart) {
                    if !matchings[demand.class.index()].add(0, demand.allowed, !0) {
                        return false;
                    }
                    self.counted.push(demand);
                }
            }
        }
        true
    }
}

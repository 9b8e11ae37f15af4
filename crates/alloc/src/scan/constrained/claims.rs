//! Gives registers to a constrained instruction's demands, keeping values where they are if it can.

use crate::demands::{Demand, Role};
use crate::palette::{lowest, narrow, registers};
use crate::scan::state::Scan;
use crate::values::Fate;
use core::cmp::Reverse;
use phinch_lir::{Constraint, Location, Register, RegisterSet, Value};

/// The registers that the current instruction's operands have been given.
#[derive(Debug)]
pub(super) struct Claims {
    /// By phase.
    pub(super) early: RegisterSet,
    pub(super) late: RegisterSet,
    /// Those that are read, and those that get a result.
    pub(super) read: RegisterSet,
    pub(super) written: RegisterSet,
    /// For each register in `read`: the value that it is read for.
    readers: [Value; Register::COUNT],
}

impl Default for Claims {
    fn default() -> Self {
        let [early, late, read, written] = [RegisterSet::EMPTY; 4];
        Self { early, late, read, written, readers: [Value::default(); Register::COUNT] }
    }
}

impl Claims {
    #[inline(always)]
    pub(super) fn reader(&self, register: Register) -> Value {
        self.readers[register.index()]
    }

    #[inline(always)]
    fn clear(&mut self) {
        [self.early, self.late, self.read, self.written] = [RegisterSet::EMPTY; 4];
    }

    /// Takes an instruction like most calls: early uses and late defs, fixed to allocatable
    /// registers that do not clash. Also fills in its locations. `None` for any other.
    #[inline]
    pub(super) fn take_as_given(&mut self, scan: &Scan<'_>) -> Option<()> {
        let (function, palette) = (scan.facts.function, scan.facts.palette);
        let range = function.operand_range(scan.at.instruction());
        (!palette.has_overlaps).then_some(())?;
        self.clear();
        for (&operand, location) in
            function.all_operands()[range.clone()].iter().zip(&scan.locations[range])
        {
            let (Some(value), Constraint::Fixed(register)) =
                (operand.value(), operand.constraint())
            else {
                return None;
            };
            let taken = if operand.is_def() { &mut self.written } else { &mut self.read };
            let is_ordinary = operand.is_def() == operand.is_late() && !operand.accepts_constant();
            if !is_ordinary || taken.contains(register) || !palette.allocatable.contains(register) {
                return None;
            }
            taken.insert(register);
            location.set(register.into());
            if operand.is_use() {
                self.readers[register.index()] = value;
            }
        }
        (self.early, self.late) = (self.read, self.written);
        Some(())
    }

    /// Takes the registers that a search has given to `demands`.
    pub(super) fn take_as_found(&mut self, demands: &mut [Demand]) {
        self.clear();
        for demand in demands {
            if let Some(register) = demand.register() {
                self.claim(demand, register);
            }
        }
    }

    /// Gives each of `demands` in turn the register that looks best. `None` if that leaves one out.
    #[inline]
    pub(super) fn take_greedily(&mut self, scan: &Scan<'_>, demands: &mut [Demand]) -> Option<()> {
        self.clear();
        let mut has_choices = false;
        for demand in demands.iter_mut() {
            if !demand.allowed.is_power_of_two() || demand.group.is_some() {
                has_choices = true;
            } else if self.open(scan, demand) != 0 {
                self.claim(demand, lowest(demand.class, demand.allowed));
            } else {
                return None;
            }
        }
        if !has_choices {
            return Some(());
        }
        if scan.facts.function.has_groups() {
            let runs = demands.chunk_by_mut(|left, right| left.group == right.group);
            runs.filter(|run| run[0].group.is_some())
                .try_for_each(|run| self.take_group(scan, run))?;
        }
        demands.sort_unstable_by_key(|demand| (demand.role, demand.position));
        for demand in demands.iter_mut().filter(|demand| demand.location == Location::NONE) {
            if let Some(register) = self.in_place(scan, demand) {
                self.claim(demand, register);
            }
        }
        for demand in demands.iter_mut().filter(|demand| demand.location == Location::NONE) {
            let register = self.in_place(scan, demand).or_else(|| self.pick(scan, demand))?;
            self.claim(demand, register);
        }
        Some(())
    }

    /// Starts a group where the most members are in place already, and the fewest displace a value.
    #[cold]
    fn take_group(&mut self, scan: &Scan<'_>, members: &mut [Demand]) -> Option<()> {
        let class = members[0].class;
        let by_offset = || (0..).zip(members.iter());
        let starts = by_offset()
            .fold(!0, |all, (offset, it)| all & self.open(scan, it).unbounded_shr(offset));
        let worth = |start: Register| {
            let worth = |(offset, member): (u32, &Demand)| {
                let (register, result) = (
                    Register::new(class, start.number() + offset as u8),
                    scan.value(member.result),
                );
                let is_in_place =
                    member.role.reads() && scan.value(member.value).register == Some(register);
                let is_vacant = vacant(scan, member) & register.bit() != 0;
                let is_wished =
                    scan.value(result.leader_or(member.result)).preferred.mask() == register.bit();
                4 * u32::from(is_in_place) + 2 * u32::from(is_vacant) + u32::from(is_wished)
            };
            by_offset().map(worth).sum::<u32>()
        };
        let start = registers(class, starts).min_by_key(|&start| Reverse(worth(start)))?;
        for (number, member) in (start.number()..).zip(members) {
            self.claim(member, Register::new(class, number));
        }
        Some(())
    }

    /// Gives a register to those flexible demands that have one to hand. A value in its home stays
    /// there, and nothing is evicted for a result.
    pub(super) fn take_flexible(&mut self, scan: &mut Scan<'_>, demands: &mut [Demand]) {
        for demand in demands.iter_mut().filter(|demand| demand.role.reads()) {
            let (state, in_place) = (scan.value(demand.value), self.in_place(scan, demand));
            let register = match demand.role {
                Role::Tied => in_place.or_else(|| self.pick(scan, demand)),
                _ if state.is_constant() => in_place.or_else(|| self.pick_vacant(scan, demand)),
                Role::EarlyUse if state.fate == Fate::Dies => in_place,
                _ => None,
            };
            match register {
                Some(register) => self.claim(demand, register),
                None if demand.role != Role::Tied => scan.registers.values[demand.value].linger(),
                None => {}
            }
        }
        for demand in demands.iter_mut().filter(|demand| !demand.role.reads()) {
            if let Some(register) = self.pick_vacant(scan, demand) {
                self.claim(demand, register);
            }
        }
    }

    /// The registers that are already being read for this demand's value.
    #[inline]
    fn read_as(&self, demand: &Demand) -> u64 {
        let read = registers(demand.class, self.read.mask(demand.class) & demand.allowed);
        read.filter(|&it| self.reader(it) == demand.value).fold(0, |all, it| all | it.bit())
    }

    /// The registers that `demand` can have, given the claims so far.
    #[inline]
    fn open(&self, scan: &Scan<'_>, demand: &Demand) -> u64 {
        let (class, role, palette) = (demand.class, demand.role, scan.facts.palette);
        let shared = if role.reads() { self.read_as(demand) } else { 0 };
        let early = !self.early.mask(class) | shared;
        let mut open = match role {
            Role::EarlyUse => early,
            Role::LateUse => early & !self.written.mask(class),
            Role::Tied | Role::EarlyDef => early & !self.late.mask(class),
            Role::LateDef => !self.late.mask(class),
        };
        if palette.has_overlaps {
            for (is_needed, phase) in
                [(role.needs_early(), self.early), (role.needs_late(), self.late)]
            {
                open &= if is_needed { !palette.shadow(phase).mask(class) } else { !0 };
            }
        }
        open & demand.allowed
    }

    /// A register that has, or will have anyway, the value that `demand` reads.
    #[inline]
    fn in_place(&self, scan: &Scan<'_>, demand: &Demand) -> Option<Register> {
        if !demand.role.reads() {
            return None;
        }
        let state = scan.value(demand.value);
        let own = state.register.map_or(0, Register::bit);
        let mut candidates = self.open(scan, demand) & (own | self.read_as(demand));
        if demand.role == Role::Tied && state.fate != Fate::Dies {
            candidates &= !own;
        }
        (candidates != 0).then(|| lowest(demand.class, narrow(candidates, own)))
    }

    #[inline]
    fn pick(&self, scan: &Scan<'_>, demand: &Demand) -> Option<Register> {
        scan.pick(demand.result, demand.class, self.open(scan, demand), vacant(scan, demand))
    }

    fn pick_vacant(&self, scan: &Scan<'_>, demand: &Demand) -> Option<Register> {
        let vacant = self.open(scan, demand) & vacant(scan, demand);
        (vacant != 0).then(|| scan.choose(demand.result, demand.class, vacant))
    }

    #[inline]
    fn claim(&mut self, demand: &mut Demand, register: Register) {
        demand.location = register.into();
        if demand.role.needs_early() {
            self.early.insert(register);
        }
        if demand.role.needs_late() {
            self.late.insert(register);
        }
        if demand.role.reads() {
            self.read.insert(register);
            self.readers[register.index()] = demand.value;
        }
        if demand.role.writes() {
            self.written.insert(register);
        }
    }
}

/// The registers that `demand` can have without displacing a value.
#[inline]
fn vacant(scan: &Scan<'_>, demand: &Demand) -> u64 {
    let (class, file) = (demand.class, &scan.registers);
    if demand.role != Role::LateDef {
        return !file.blocked(class);
    }
    let stays = |register: &Register| scan.value(file.holder(*register)).fate != Fate::Dies;
    let staying: RegisterSet = file.occupied().iter().filter(stays).collect();
    !(staying | scan.facts.palette.shadow(staying)).mask(class)
}

//! Gives registers to a constrained instruction's demands, keeping values where they are if it can.

use super::Scan;
use crate::Error;
use crate::demands::{Demand, Role};
use crate::palette::{lowest, registers};
use crate::values::Fate;
use phinch_lir::{Constraint, Register, RegisterSet};

/// The registers that the current instruction's operands have been given.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Claims {
    /// By phase.
    pub(super) early: RegisterSet,
    pub(super) late: RegisterSet,
    /// Those that are read; `Scan::readers` says for which value.
    pub(super) read: RegisterSet,
    /// Those that get a result.
    pub(super) written: RegisterSet,
}

impl Scan<'_> {
    /// The claims of an instruction like most calls: early uses and late defs, fixed to allocatable
    /// registers that do not clash. Also fills in its locations. `None` for any other.
    #[inline]
    pub(super) fn claim_as_given(&mut self) -> Option<Claims> {
        let range = self.function.operand_range(self.instruction());
        let operands = &self.function.all_operands()[range.clone()];
        let (mut read, mut written) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
        for (&operand, location) in operands.iter().zip(&mut self.locations[range]) {
            let (Some(value), Constraint::Fixed(register)) =
                (operand.value(), operand.constraint())
            else {
                return None;
            };
            let taken = if operand.is_def() { &mut written } else { &mut read };
            let is_ordinary = operand.is_def() == operand.is_late() && !operand.accepts_constant();
            if !is_ordinary
                || taken.contains(register)
                || !self.palette.allocatable.contains(register)
            {
                return None;
            }
            taken.insert(register);
            *location = register.into();
            if operand.is_use() {
                self.readers[register.index()] = value;
            }
        }
        Some(Claims { early: read, late: written, read, written })
    }

    /// Gives a register to each of `demands`, by search if need be.
    #[inline]
    pub(super) fn claim_registers(&mut self, demands: &mut [Demand]) -> Result<Claims, Error> {
        let mut claims = Claims::default();
        if self.claim_greedily(&mut claims, demands).is_none() {
            self.buffers.search.solve(self.function, self.instruction(), demands)?;
            claims = Claims::default();
            for demand in demands {
                if let Some(register) = demand.register() {
                    self.claim(&mut claims, demand, register);
                }
            }
        }
        Ok(claims)
    }

    #[inline]
    fn claim_greedily(&mut self, claims: &mut Claims, demands: &mut [Demand]) -> Option<()> {
        let mut has_choices = false;
        for demand in demands.iter_mut() {
            if !demand.allowed.is_power_of_two() {
                has_choices = true;
            } else if self.open(claims, demand) != 0 {
                self.claim(claims, demand, lowest(demand.class, demand.allowed));
            } else {
                return None;
            }
        }
        if !has_choices {
            return Some(());
        }
        demands.sort_unstable_by_key(|demand| (demand.role, demand.position));
        for demand in demands.iter_mut().filter(|demand| demand.register().is_none()) {
            if let Some(register) = self.in_place(claims, demand) {
                self.claim(claims, demand, register);
            }
        }
        for demand in demands.iter_mut().filter(|demand| demand.register().is_none()) {
            let register =
                self.in_place(claims, demand).or_else(|| self.pick_for(claims, demand))?;
            self.claim(claims, demand, register);
        }
        Some(())
    }

    /// Gives a register to those flexible demands that have one to hand. A value in its home stays
    /// there, and nothing is evicted for a result.
    pub(super) fn claim_flexible(&mut self, claims: &mut Claims, demands: &mut [Demand]) {
        for demand in demands.iter_mut().filter(|demand| demand.role.reads()) {
            let state = &self.values[demand.value];
            let register = match demand.role {
                Role::Tied => {
                    self.in_place(claims, demand).or_else(|| self.pick_for(claims, demand))
                }
                _ if state.is_constant() => {
                    self.in_place(claims, demand).or_else(|| self.vacant_for(claims, demand))
                }
                Role::EarlyUse if state.fate == Fate::Dies => self.in_place(claims, demand),
                _ => None,
            };
            match register {
                Some(register) => self.claim(claims, demand, register),
                None if demand.role != Role::Tied => self.linger(demand.value),
                None => {}
            }
        }
        for demand in demands.iter_mut().filter(|demand| !demand.role.reads()) {
            if let Some(register) = self.vacant_for(claims, demand) {
                self.claim(claims, demand, register);
            }
        }
    }

    /// The registers that are already being read for this demand's value.
    #[inline]
    fn read_as(&self, claims: &Claims, demand: &Demand) -> u64 {
        let read = registers(demand.class, claims.read.mask(demand.class) & demand.allowed);
        read.filter(|register| self.readers[register.index()] == demand.value)
            .fold(0, |all, it| all | it.bit())
    }

    /// The registers that `demand` can have, given the claims so far.
    #[inline]
    fn open(&self, claims: &Claims, demand: &Demand) -> u64 {
        let class = demand.class;
        let shared = if demand.role.reads() { self.read_as(claims, demand) } else { 0 };
        let early = !claims.early.mask(class) | shared;
        demand.allowed
            & match demand.role {
                Role::EarlyUse => early,
                Role::LateUse => early & !claims.written.mask(class),
                Role::Tied | Role::EarlyDef => early & !claims.late.mask(class),
                Role::LateDef => !claims.late.mask(class),
            }
    }

    /// A register that has, or will have anyway, the value that `demand` reads.
    #[inline]
    fn in_place(&self, claims: &Claims, demand: &Demand) -> Option<Register> {
        if !demand.role.reads() {
            return None;
        }
        let state = &self.values[demand.value];
        let own = state.register.map_or(0, Register::bit);
        let mut candidates = self.open(claims, demand) & (own | self.read_as(claims, demand));
        if demand.role == Role::Tied && state.fate != Fate::Dies {
            candidates &= !own;
        }
        (candidates != 0).then(|| lowest(demand.class, crate::palette::narrow(candidates, own)))
    }

    #[inline]
    fn pick_for(&self, claims: &Claims, demand: &Demand) -> Option<Register> {
        self.pick(demand.result, demand.class, self.open(claims, demand), self.vacant(demand))
    }

    fn vacant_for(&self, claims: &Claims, demand: &Demand) -> Option<Register> {
        let vacant = self.open(claims, demand) & self.vacant(demand);
        (vacant != 0).then(|| self.choose(demand.result, demand.class, vacant))
    }

    /// The registers that `demand` can have without displacing a value.
    #[inline]
    fn vacant(&self, demand: &Demand) -> u64 {
        let class = demand.class;
        let mut vacant = !self.occupied.mask(class);
        if demand.role == Role::LateDef {
            let dying =
                |register: &Register| self.values[self.holder(*register)].fate == Fate::Dies;
            vacant |= registers(class, !vacant)
                .filter(dying)
                .fold(0, |all, register| all | register.bit());
        }
        vacant
    }

    #[inline]
    fn claim(&mut self, claims: &mut Claims, demand: &mut Demand, register: Register) {
        demand.location = register.into();
        if demand.role.needs_early() {
            claims.early.insert(register);
        }
        if demand.role.needs_late() {
            claims.late.insert(register);
        }
        if demand.role.reads() {
            claims.read.insert(register);
            self.readers[register.index()] = demand.value;
        }
        if demand.role.writes() {
            claims.written.insert(register);
        }
    }
}

//! One instruction's constraints, sorted by how they can be met.
//!
//! A location serves an instruction in two phases: *early*, when the early uses are read, and
//! *late*, from the clobbers to the end. Each demand needs one phase or both, and two demands can
//! share a phase only if they read the same value.

use crate::error::{Cause, Error};
use alloc::vec::Vec;
use core::cell::Cell;
use phinch_lir::{
    Class, Constraint, Function, Instruction, Kind, Location, Operand, Register, Value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// An early use whose location then takes a result.
    Tied,
    LateUse,
    EarlyDef,
    EarlyUse,
    LateDef,
}

impl Role {
    #[inline]
    pub(crate) fn needs_early(self) -> bool {
        self != Self::LateDef
    }

    #[inline]
    pub(crate) fn needs_late(self) -> bool {
        self != Self::EarlyUse
    }

    #[inline]
    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Tied | Self::LateUse | Self::EarlyUse)
    }

    #[inline]
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Tied | Self::EarlyDef | Self::LateDef)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) role: Role,
    pub(crate) class: Class,
    /// The value read and the value written, and their operands' positions. They differ only in a tie.
    pub(crate) value: Value,
    pub(crate) result: Value,
    pub(crate) position: u32,
    pub(crate) result_position: u32,
    /// For a member of a group: the position of the group's first operand.
    pub(crate) group: Option<u32>,
    /// The registers that would do.
    pub(crate) allowed: u64,
    pub(crate) location: Location,
}

impl Demand {
    #[inline]
    pub(crate) fn register(&self) -> Option<Register> {
        self.location.as_register()
    }

    /// Whether the two cannot have the same location.
    pub(crate) fn excludes(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.role, other.role);
        let reads_same = ours.reads() && theirs.reads() && self.value == other.value;
        let clashes_early = ours.needs_early() && theirs.needs_early() && !reads_same;
        let clashes_late =
            ours.needs_late() && theirs.needs_late() && (ours.writes() || theirs.writes());
        clashes_early || clashes_late
    }

    /// Writes its location into its one or two operands' places.
    #[inline]
    pub(crate) fn answer(&self, locations: &[Cell<Location>]) {
        locations[self.position as usize].set(self.location);
        locations[self.result_position as usize].set(self.location);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Demands {
    /// These need one of their `allowed` registers. At first they are in the order of their operands.
    pub(crate) registers: Vec<Demand>,
    /// These take one of their `allowed` registers or a slot.
    pub(crate) flexible: Vec<Demand>,
    /// These need a slot, any slot.
    pub(crate) stack: Vec<Demand>,
    /// These need the client's slot that is their `location`. Sorted by slot, those that read first.
    pub(crate) fixed_slots: Vec<Demand>,
    /// By position: the def that is tied to this use.
    ties: Vec<Option<u32>>,
}

impl Demands {
    /// Sorts the operands of `instruction`, and fills in `locations` for those that need none.
    /// Fails on a conflict that no choice of registers could avoid.
    pub(crate) fn collect(
        &mut self,
        function: &Function,
        instruction: Instruction,
        locations: &[Cell<Location>],
    ) -> Result<(), Error> {
        self.registers.clear();
        self.flexible.clear();
        self.stack.clear();
        self.fixed_slots.clear();
        self.find_ties(function, instruction)?;
        let (operands, machine) = (function.operands(instruction), function.machine());
        let clobbers = *function.clobbers(instruction) | *machine.scratch();
        for (position, operand) in operands.iter().enumerate() {
            let constraint = operand.constraint();
            let Some(value) = operand.value() else {
                if let Constraint::Reserved(register) = constraint {
                    locations[position].set(register.into());
                }
                continue;
            };
            if operand.accepts_constant() && function.constant(value).is_some() {
                locations[position].set(Location::constant(value));
                continue;
            }
            let tie = self.ties.get(position).copied().flatten();
            let role = match (operand.is_def(), operand.is_late()) {
                _ if tie.is_some() => Role::Tied,
                (false, false) => Role::EarlyUse,
                (false, true) => Role::LateUse,
                (true, false) => Role::EarlyDef,
                (true, true) => Role::LateDef,
            };
            let class = function.class(value);
            let usable = if role.needs_late() { !clobbers.mask(class) } else { !0 };
            let demand = Demand {
                role,
                class,
                value,
                result: tie.and_then(|def| operands[def as usize].value()).unwrap_or(value),
                position: position as u32,
                result_position: tie.unwrap_or(position as u32),
                group: None,
                allowed: machine.allocatable().mask(class) & usable,
                location: Location::NONE,
            };
            // A fixed late def is written after the clobbers, and so may be in one of them.
            let fixed = |register: Register| Demand {
                allowed: if role == Role::LateDef {
                    register.bit()
                } else {
                    register.bit() & usable
                },
                ..demand
            };
            let in_slot = |slot: u16| Demand {
                location: phinch_lir::Slot::new(slot.into()).into(),
                ..demand
            };
            match constraint {
                Constraint::Tied(_) => {}
                Constraint::Fixed(register) => self.registers.push(fixed(register)),
                Constraint::Subset(subset) => {
                    self.registers.push(Demand {
                        allowed: demand.allowed & machine.subset(subset).mask(class),
                        ..demand
                    });
                }
                Constraint::Any | Constraint::State => self.flexible.push(demand),
                Constraint::Stack => self.stack.push(demand),
                Constraint::FixedSlot(slot) => self.fixed_slots.push(in_slot(slot)),
                Constraint::FixedAndSlot(register, slot) => {
                    self.registers.push(fixed(register));
                    self.fixed_slots.push(in_slot(slot));
                }
                _ => self.registers.push(demand),
            }
        }
        if function.has_groups() {
            self.join_groups(function, instruction);
        }
        if self.fixed_slots.len() > 1 {
            self.check_fixed_slots(function, instruction)
        } else {
            Ok(())
        }
    }

    /// Leaves each member of a group the registers at its own distance from a possible start.
    #[cold]
    fn join_groups(&mut self, function: &Function, instruction: Instruction) {
        for group in function.groups(instruction) {
            let first = group.positions.start as u32;
            let members = self.registers.partition_point(|demand| demand.position < first);
            for (offset, member) in
                (0..).zip(&mut self.registers[members..][..group.positions.len()])
            {
                member.group = Some(first);
                member.allowed &= group.starts.unbounded_shl(offset);
            }
        }
    }

    #[inline]
    fn find_ties(&mut self, function: &Function, instruction: Instruction) -> Result<(), Error> {
        self.ties.clear();
        let operands = function.operands(instruction);
        for (position, operand) in operands.iter().enumerate() {
            let Constraint::Tied(input) = operand.constraint() else { continue };
            let input = usize::from(input);
            self.ties.resize(operands.len(), None);
            // The result must be written after the input is read, and be the only one there.
            let rival = self.ties[input].replace(position as u32);
            if rival.is_some() || !operand.is_late() || operands[input].is_late() {
                let positions =
                    [input, position].into_iter().chain(rival.map(|rival| rival as usize));
                return Err(conflict(function, instruction, positions));
            }
        }
        Ok(())
    }

    fn check_fixed_slots(
        &mut self,
        function: &Function,
        instruction: Instruction,
    ) -> Result<(), Error> {
        self.fixed_slots.sort_unstable_by_key(|demand| {
            (demand.location, !demand.role.reads(), demand.role, demand.position)
        });
        for sharing in self.fixed_slots.chunk_by(|left, right| left.location == right.location) {
            // The first demand of each phase stands for all that it has let in.
            let early = sharing.iter().find(|demand| demand.role.needs_early());
            let late = sharing.iter().find(|demand| demand.role.needs_late());
            for (first, other) in early
                .into_iter()
                .chain(late)
                .flat_map(|first| sharing.iter().map(move |other| (first, other)))
            {
                if first.position != other.position && first.excludes(other) {
                    return Err(conflict(function, instruction, positions([*first, *other])));
                }
            }
        }
        Ok(())
    }
}

/// A value that `operand` keeps alive through its instruction's safepoint without reading it there:
/// the base of a derived pointer that is read late, or a reference tied to a result that is none.
#[inline]
pub(crate) fn also_rooted(
    function: &Function,
    operands: &[Operand],
    operand: Operand,
) -> Option<Value> {
    match (operand.constraint(), function.kind(operand.value()?)) {
        (Constraint::Tied(input), kind) if kind != Kind::Reference => {
            let input = operands[usize::from(input)].value()?;
            (function.kind(input) == Kind::Reference && function.is_collected(input))
                .then_some(input)
        }
        (_, Kind::Derived(base)) if operand.is_use() && operand.is_late() => Some(base),
        _ => None,
    }
}

/// The operands behind some demands.
pub(crate) fn positions(demands: impl IntoIterator<Item = Demand>) -> impl Iterator<Item = usize> {
    demands
        .into_iter()
        .flat_map(|demand| [demand.position as usize, demand.result_position as usize])
}

#[cold]
pub(crate) fn conflict(
    function: &Function,
    instruction: Instruction,
    positions: impl Iterator<Item = usize>,
) -> Error {
    let mut operands: Vec<_> = positions.collect();
    operands.sort_unstable();
    operands.dedup();
    Error::at(function, instruction, Cause::Conflict { operands })
}

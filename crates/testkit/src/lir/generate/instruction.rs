//! Random instructions that are solvable by construction.
//!
//! Each operand first gets a place that conflicts with no other's: the witness. Its constraint is
//! then one that the place meets, and the witness is thrown away.

use super::witness::{Place, Witness};
use super::{Generator, class_of};
use crate::lir::draft::{DraftInstruction, rewritten};
use crate::lir::{one_in, pick};
use phinch_lir::{Class, Constraint, Kind, Operand, RegisterSet, Value};

const FIXED_SLOTS: u16 = 4;

impl Generator {
    /// An instruction that reads some of `available`.
    pub(super) fn instruction(
        &mut self,
        name: &str,
        available: &[Value],
        may_define: bool,
    ) -> DraftInstruction {
        let has_clobbers = self.features.clobbers && one_in(&mut self.random, 5);
        let clobbers = if has_clobbers { self.clobbers() } else { RegisterSet::EMPTY };
        let mut witness = Witness::new(&self.draft.machine, name, clobbers);
        let rarity = if witness.instruction.clobbers.is_empty() { 6 } else { 2 };
        witness.instruction.is_safepoint =
            self.features.references && one_in(&mut self.random, rarity);
        if self.features.flags {
            witness.instruction.is_call = one_in(&mut self.random, rarity);
            witness.instruction.is_return = name == "ret" && self.random.bool();
        }

        let registers =
            self.draft.machine.allocatable().len().min(if self.extras.wide { 64 } else { 16 });
        let is_tight = self.features.tight && one_in(&mut self.random, 4);
        let (most_uses, most_defs) = if is_tight { (registers * 2, registers + 2) } else { (3, 2) };
        let uses = self.random.usize(..=most_uses);
        let defs = if may_define { self.random.usize(..=most_defs) } else { 0 };
        let mut roles: Vec<bool> = (0..uses + defs).map(|index| index >= uses).collect();
        if self.random.bool() {
            self.random.shuffle(&mut roles);
        }
        for is_def in roles {
            if self.extras.groups && one_in(&mut self.random, 4) {
                self.add_group(&mut witness, available, is_def);
            } else if is_def {
                self.add_def(&mut witness, available);
            } else {
                self.add_use(&mut witness, available);
            }
        }
        self.add_placeless(&mut witness.instruction, available);
        if one_in(&mut self.random, 4) {
            self.shuffle_operands(&mut witness.instruction.operands);
        }
        witness.instruction
    }

    fn clobbers(&mut self) -> RegisterSet {
        let machine = &self.draft.machine;
        match self.random.u32(..6) {
            0 => *machine.allocatable(),
            1 | 2 => *machine.allocatable() - *machine.callee_saved(),
            3 => machine.registers().iter().filter(|_| one_in(&mut self.random, 4)).collect(),
            _ => machine.allocatable().iter().filter(|_| self.random.bool()).collect(),
        }
    }

    fn add_use(&mut self, witness: &mut Witness, available: &[Value]) {
        let used = witness.instruction.operands.iter().filter(|it| it.is_use());
        let used: Vec<_> = used.filter_map(|it| it.value()).collect();
        let repeated = pick(&mut self.random, &used).filter(|_| one_in(&mut self.random, 6));
        let Some(value) = repeated.or_else(|| self.input(available)) else { return };
        let mut operand = Operand::read(value, Constraint::Register);
        if self.features.late_uses && one_in(&mut self.random, 3) {
            operand = operand.late();
        }
        let is_constant = self.draft.values[value.index()].1.is_some();
        if self.features.constants && one_in(&mut self.random, if is_constant { 2 } else { 12 }) {
            operand = operand.or_constant();
            if is_constant {
                return witness.add(operand, Place::Constant);
            }
        }
        let class = class_of(self.kind_of(value));
        if let Some(place) = self.place(witness, operand, class) {
            let constraint = self.constraint(witness, operand, place);
            witness.add(rewritten(operand, value, constraint), place);
        }
    }

    fn add_def(&mut self, witness: &mut Witness, available: &[Value]) {
        let kind = self.kind(available);
        let class = class_of(kind);
        let value = Value::new(self.draft.values.len());
        let mut operand = Operand::write(value, Constraint::Register);
        let may_be_early = matches!(kind, Kind::Plain(_)) || !witness.instruction.is_safepoint;
        if self.features.early_defs && may_be_early && one_in(&mut self.random, 3) {
            operand = operand.early();
        }
        let wants_tie = self.features.ties && self.random.bool();
        let tie = wants_tie.then(|| self.tie(witness, operand, class)).flatten();
        let (place, mut constraint) = match tie {
            Some((position, place)) => (place, Constraint::Tied(position as u16)),
            None => match self.place(witness, operand, class) {
                Some(place) => (place, self.constraint(witness, operand, place)),
                None => return,
            },
        };
        let slot = self.random.u16(..FIXED_SLOTS);
        if let Constraint::Fixed(register) = constraint
            && self.features.fixed_slots
            && one_in(&mut self.random, 4)
            && witness.allows(operand, Place::FixedSlot(slot))
        {
            constraint = Constraint::FixedAndSlot(register, slot);
            witness.places.push((witness.instruction.operands.len(), Place::FixedSlot(slot)));
        }
        self.draft.value(kind);
        witness.add(rewritten(operand, value, constraint), place);
    }

    /// A use whose place `def` can take over.
    fn tie(&mut self, witness: &Witness, def: Operand, class: Class) -> Option<(usize, Place)> {
        let fits = |&(position, place): &(usize, Place)| {
            let input = witness.instruction.operands[position];
            input.is_use()
                && !input.accepts_constant()
                && input.value().is_some_and(|it| class_of(self.kind_of(it)) == class)
                && witness.allows(def, place)
                && !witness.is_clobbered(place)
        };
        let inputs: Vec<_> = witness.places.iter().copied().filter(fits).collect();
        pick(&mut self.random, &inputs)
    }

    fn place(&mut self, witness: &Witness, operand: Operand, class: Class) -> Option<Place> {
        let (features, machine) = (self.features, &self.draft.machine);
        let mut registers = *machine.allocatable();
        if features.fixed_reserved && one_in(&mut self.random, 8) {
            registers = *machine.registers();
        }
        let may_spill = features.any || features.stack;
        let spill = may_spill.then_some(Place::SpillSlot(witness.instruction.operands.len()));
        let places: Vec<_> = match self.random.u32(..10) {
            0 if features.fixed_slots => (0..FIXED_SLOTS).map(Place::FixedSlot).collect(),
            1 | 2 if may_spill => return spill,
            _ => registers.iter().filter(|it| it.class() == class).map(Place::Register).collect(),
        };
        let free: Vec<_> = places.into_iter().filter(|&it| witness.allows(operand, it)).collect();
        pick(&mut self.random, &free).or(spill)
    }

    /// A constraint that `place` meets.
    fn constraint(&mut self, witness: &Witness, operand: Operand, place: Place) -> Constraint {
        let (features, machine) = (self.features, &self.draft.machine);
        let register = match place {
            Place::Register(register) => register,
            Place::FixedSlot(slot) => return Constraint::FixedSlot(slot),
            _ if features.any && (!features.stack || self.random.bool()) => return Constraint::Any,
            _ => return Constraint::Stack,
        };
        if !machine.allocatable().contains(register)
            || (operand.is_def() && witness.is_clobbered(place))
        {
            return Constraint::Fixed(register);
        }
        match self.random.u32(..8) {
            0 | 1 if features.fixed => Constraint::Fixed(register),
            2 | 3 if features.subsets => {
                let holding = machine.subsets().filter(|&it| machine.subset(it).contains(register));
                let subset = pick(&mut self.random, &holding.collect::<Vec<_>>());
                subset.map_or(Constraint::Register, Constraint::Subset)
            }
            4 if features.any => Constraint::Any,
            _ => Constraint::Register,
        }
    }

    /// Operands that can never conflict: deoptimisation state and reserved registers.
    fn add_placeless(&mut self, instruction: &mut DraftInstruction, available: &[Value]) {
        if self.features.state && one_in(&mut self.random, 4) {
            let most = if one_in(&mut self.random, 4) { 24 } else { 4 };
            for _ in 0..self.random.usize(1..=most) {
                let operand = self.input(available).map(|it| Operand::read(it, Constraint::State));
                let is_late = self.random.bool();
                instruction.operands.extend(operand.map(|it| if is_late { it.late() } else { it }));
            }
        }
        if self.features.reserved && one_in(&mut self.random, 6) {
            let machine = &self.draft.machine;
            let reserved = *machine.registers() - *machine.allocatable() - *machine.scratch();
            let register = pick(&mut self.random, &reserved.iter().collect::<Vec<_>>());
            instruction.operands.extend(register.map(Operand::reserved));
        }
    }

    fn shuffle_operands(&mut self, operands: &mut Vec<Operand>) {
        let positions: Vec<usize> = (0..operands.len()).collect();
        let is_grouped = |_: &usize, &next: &usize| operands[next].constraint() == Constraint::Next;
        let mut groups: Vec<_> = positions.chunk_by(is_grouped).collect();
        self.random.shuffle(&mut groups);
        let order = groups.concat();
        let moved = |&old: &usize| match (operands[old].constraint(), operands[old].value()) {
            (Constraint::Tied(input), Some(value)) => {
                let input = order.iter().take_while(|&&it| it != usize::from(input)).count();
                rewritten(operands[old], value, Constraint::Tied(input as u16))
            }
            _ => operands[old],
        };
        *operands = order.iter().map(moved).collect();
    }
}

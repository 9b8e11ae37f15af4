//! Places for one instruction's operands that conflict with no others, and so prove it solvable.

use crate::lir::draft::DraftInstruction;
use phinch_lir::{Machine, Operand, Register, RegisterSet};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Register(Register),
    FixedSlot(u16),
    /// The slot first taken by the operand at this position.
    SpillSlot(usize),
    Constant,
}

/// One instruction's operands so far, and the places that they take.
pub(super) struct Witness {
    machine: Machine,
    pub(super) instruction: DraftInstruction,
    /// An operand's position and a place that it takes. `fixed(r, sN)` takes two.
    pub(super) places: Vec<(usize, Place)>,
    /// The instruction's clobbers and the scratch registers.
    lost: RegisterSet,
}

impl Witness {
    /// For an instruction with no operand yet.
    pub(super) fn new(machine: &Machine, name: &str, clobbers: RegisterSet) -> Self {
        let instruction = DraftInstruction { clobbers, ..DraftInstruction::new(name, []) };
        let lost = machine.with_overlaps(clobbers) | *machine.scratch();
        Self { machine: machine.clone(), instruction, places: Vec::new(), lost }
    }

    pub(super) fn allows(&self, new: Operand, place: Place) -> bool {
        let may_share = |old: Operand| match (old.is_def(), new.is_def()) {
            (false, false) => old.value() == new.value(),
            (true, true) => false,
            (false, true) => !old.is_late() && new.is_late(),
            (true, false) => old.is_late() && !new.is_late(),
        };
        let registers = match place {
            Place::Register(it) => self.machine.with_overlaps(RegisterSet::from_iter([it])),
            _ => RegisterSet::EMPTY,
        };
        let is_shared = |taken: Place| match taken {
            Place::Register(it) => registers.contains(it),
            _ => taken == place,
        };
        let outlasts_clobbers = new.is_def() != new.is_late();
        let mut sharers = self.places.iter().filter(|&&(_, taken)| is_shared(taken));
        !(outlasts_clobbers && self.is_clobbered(place))
            && sharers.all(|&(position, _)| may_share(self.instruction.operands[position]))
    }

    pub(super) fn is_clobbered(&self, place: Place) -> bool {
        matches!(place, Place::Register(it) if self.lost.contains(it))
    }

    pub(super) fn add(&mut self, operand: Operand, place: Place) {
        self.places.push((self.instruction.operands.len(), place));
        self.instruction.operands.push(operand);
    }
}

//! The machine's order of preference, in a form that is quick to pick from.

use crate::snapshot::Bank;
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Class, Location, Machine, Register, RegisterSet};

#[derive(Debug, Default)]
pub(crate) struct Palette {
    pub(crate) allocatable: RegisterSet,
    /// What a move sequence may overwrite when it holds nothing.
    pub(crate) temporaries: RegisterSet,
    /// Those that have allocatable registers.
    pub(crate) banks: Vec<Bank>,
    pub(crate) has_overlaps: bool,
    /// The registers that overlap another.
    overlapping: RegisterSet,
    /// What it was computed for.
    machine: Option<Machine>,
    /// By class: the order of preference cut into runs of rising numbers, so that the best of a
    /// mask is its lowest bit in the first run that it meets. Callee-saved registers come last.
    runs: [Vec<u64>; CLASSES],
    first_runs: [u64; CLASSES],
}

impl Palette {
    pub(crate) fn compute(&mut self, machine: &Machine) {
        if self.machine.as_ref() == Some(machine) {
            return;
        }
        self.machine = Some(machine.clone());
        self.allocatable = *machine.allocatable();
        self.banks.clear();
        self.banks.extend(Bank::covering(self.allocatable));
        self.temporaries = *machine.allocatable() | *machine.scratch();
        self.has_overlaps = machine.has_overlaps();
        self.overlapping = self.shadow(*machine.registers());
        for class in machine.classes() {
            let runs = &mut self.runs[class.index()];
            runs.clear();
            for saved in [false, true] {
                for register in machine.preference(class) {
                    if machine.callee_saved().contains(*register) != saved {
                        continue;
                    }
                    match runs.last_mut() {
                        Some(run) if *run < register.bit() => *run |= register.bit(),
                        _ => runs.push(register.bit()),
                    }
                }
            }
            self.first_runs[class.index()] = runs.first().copied().unwrap_or(0);
        }
    }

    /// Whether any register of `class` overlaps another.
    #[inline]
    pub(crate) fn overlaps(&self, class: Class) -> bool {
        self.overlapping.mask(class) != 0
    }

    /// The other registers that a write to all of these would destroy.
    #[inline(always)]
    pub(crate) fn shadow(&self, registers: RegisterSet) -> RegisterSet {
        if self.has_overlaps { self.find_shadow(&registers) } else { RegisterSet::EMPTY }
    }

    #[cold]
    fn find_shadow(&self, registers: &RegisterSet) -> RegisterSet {
        let Some(machine) = &self.machine else { return RegisterSet::EMPTY };
        registers.iter().fold(RegisterSet::EMPTY, |all, it| all | *machine.overlaps(it))
    }

    /// The most preferred register of `mask`, which is not empty.
    #[inline]
    pub(crate) fn best(&self, class: Class, mask: u64) -> Register {
        let first = self.first_runs[class.index()] & mask;
        if first != 0 {
            return lowest(class, first);
        }
        let run = self.runs[class.index()].iter().find(|&run| run & mask != 0);
        lowest(class, run.map_or(mask, |run| run & mask))
    }
}

#[inline]
pub(crate) fn lowest(class: Class, mask: u64) -> Register {
    Register::new(class, mask.trailing_zeros() as u8)
}

/// The registers of a mask, by number.
#[inline]
pub(crate) fn registers(class: Class, mut mask: u64) -> impl Iterator<Item = Register> {
    core::iter::from_fn(move || {
        let register = (mask != 0).then(|| lowest(class, mask));
        mask &= mask.wrapping_sub(1);
        register
    })
}

/// The part of `mask` within `wish`, or all of it if there is none.
#[inline]
pub(crate) fn narrow(mask: u64, wish: u64) -> u64 {
    core::hint::select_unpredictable(mask & wish != 0, mask & wish, mask)
}

#[inline]
pub(crate) fn only(register: Register) -> RegisterSet {
    RegisterSet::from_iter([register])
}

/// The class and mask of a location that is a register; an empty mask for any other.
#[inline(always)]
pub(crate) fn mask_of(location: Location) -> (Class, u64) {
    let register = Register::from_index(location.index() as u8);
    (register.class(), u64::from(location.as_register().is_some()) << register.number())
}

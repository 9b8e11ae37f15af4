//! The machine's order of preference, in a form that is quick to pick from.

use crate::snapshot::Group;
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Class, Machine, Register, RegisterSet};

#[derive(Debug, Default)]
pub(crate) struct Palette {
    pub(crate) allocatable: RegisterSet,
    /// What a move sequence may overwrite when it holds nothing.
    pub(crate) temporaries: RegisterSet,
    /// Those that have allocatable registers.
    pub(crate) groups: Vec<Group>,
    /// What it was computed for.
    machine: Option<Machine>,
    /// By class: the order of preference cut into runs of rising numbers, so that the best of a
    /// mask is its lowest bit in the first run that it meets. Callee-saved registers come last.
    runs: [Vec<u64>; CLASSES],
}

impl Palette {
    pub(crate) fn compute(&mut self, machine: &Machine) {
        if self.machine.as_ref() == Some(machine) {
            return;
        }
        self.machine = Some(machine.clone());
        self.allocatable = *machine.allocatable();
        self.groups.clear();
        self.groups.extend(Group::covering(self.allocatable));
        self.temporaries = *machine.allocatable() | *machine.scratch();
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
        }
    }

    /// The most preferred register of `mask`, which is not empty.
    #[inline]
    pub(crate) fn best(&self, class: Class, mask: u64) -> Register {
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

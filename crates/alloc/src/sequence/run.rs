//! Orders a parallel move whose copies are not right as they stand.
//!
//! A copy is ready once nothing still reads its destination. What never becomes ready is a cycle,
//! which is broken through a free register or else a spare slot. A copy from memory to memory goes
//! through a free register, or else through one that is saved in a spare slot for the while. Loads
//! that hold nothing up come last, so their registers are free until then.
//!
//! Where registers overlap, reading one counts as reading all that overlap it.

use super::transfer::{Sink, Spare, Transfer};
use crate::palette::{Palette, lowest, narrow, only};
use crate::table::growth;
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Class, Function, Location, Register, RegisterSet};

#[derive(Clone, Copy, Debug, Default)]
struct Traffic {
    readers: u32,
    /// The pending copy that writes the location.
    writer: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    /// By location; all default between runs.
    traffic: Vec<Traffic>,
    ready: Vec<u32>,
    last_loads: Vec<Transfer>,
    /// A class that had no register to carry a copy.
    pub(super) starved: Option<Class>,
}

/// `in_use` is the registers that hold something once the copies are done.
#[inline(never)]
pub(super) fn run(
    transfers: &mut [Transfer],
    buffers: &mut Buffers,
    (function, palette): (&Function, &Palette),
    in_use: RegisterSet,
    sink: &mut dyn Sink,
) {
    let (sources, borrowed) = (RegisterSet::EMPTY, [None; CLASSES]);
    let (busy, cycle_slot, carried) = (in_use, None, None);
    Run {
        transfers,
        buffers,
        function,
        palette,
        sink,
        busy,
        sources,
        borrowed,
        cycle_slot,
        carried,
    }
    .all();
}

struct Run<'a> {
    transfers: &'a mut [Transfer],
    buffers: &'a mut Buffers,
    function: &'a Function,
    palette: &'a Palette,
    sink: &'a mut dyn Sink,
    /// Registers that hold their final contents, and those that a pending copy reads.
    busy: RegisterSet,
    sources: RegisterSet,
    /// By class: the register whose contents wait in the spare slot.
    borrowed: [Option<Transfer>; CLASSES],
    cycle_slot: Option<Location>,
    /// The load that carried the last copy, if that was from memory to memory.
    carried: Option<Transfer>,
}

impl Run<'_> {
    fn all(&mut self) {
        self.count_traffic();
        self.drain_ready();
        if self.palette.has_overlaps {
            self.evacuate_overlaps();
        }
        for index in 0..self.transfers.len() {
            if self.traffic(self.transfers[index].to).writer.is_some() {
                self.break_cycle(index);
                self.drain_ready();
            }
        }
        while let Some(load) = self.buffers.last_loads.pop() {
            self.emit(load);
        }
        for restore in self.borrowed.into_iter().flatten() {
            self.sink.push(restore);
        }
    }

    fn traffic(&mut self, location: Location) -> &mut Traffic {
        let traffic = &mut self.buffers.traffic;
        if traffic.len() <= location.index() {
            traffic
                .reserve_exact(location.index() - traffic.len() + growth::<Traffic>(traffic.len()));
            traffic.resize(traffic.capacity(), Traffic::default());
        }
        &mut traffic[location.index()]
    }

    fn count_traffic(&mut self) {
        let count = self.transfers.len();
        for index in 0..count {
            let Transfer { to, from, .. } = self.transfers[index];
            self.traffic(to).writer = Some(index as u32);
            self.start_reading(from);
            if let Some(register) = to.as_register() {
                self.busy.remove(register);
            }
        }
        for index in (0..count).rev() {
            if self.traffic(self.transfers[index].to).readers == 0 {
                self.buffers.ready.push(index as u32);
            }
        }
    }

    fn start_reading(&mut self, location: Location) {
        if location.as_constant().is_none() {
            self.traffic(location).readers += 1;
        }
        if let Some(register) = location.as_register() {
            self.sources.insert(register);
            if self.palette.has_overlaps {
                let overlaps = self.palette.shadow(only(register));
                overlaps.iter().for_each(|other| self.traffic(other.into()).readers += 1);
            }
        }
    }

    fn stop_reading(&mut self, location: Location) {
        if location.as_constant().is_none() {
            self.lose_reader(location);
        }
        if let Some(register) = location.as_register().filter(|_| self.palette.has_overlaps) {
            self.palette.shadow(only(register)).iter().for_each(|it| self.lose_reader(it.into()));
        }
    }

    #[inline]
    fn lose_reader(&mut self, location: Location) {
        let traffic = self.traffic(location);
        traffic.readers -= 1;
        if let Traffic { readers: 0, writer } = *traffic {
            self.buffers.ready.extend(writer);
            if let Some(register) = location.as_register() {
                self.sources.remove(register);
            }
        }
    }

    fn drain_ready(&mut self) {
        while let Some(index) = self.buffers.ready.pop() {
            let transfer = self.transfers[index as usize];
            self.traffic(transfer.to).writer = None;
            let is_load =
                transfer.to.as_register().is_some() && transfer.from.as_register().is_none();
            if is_load && self.can_wait(transfer) {
                self.buffers.last_loads.push(transfer);
            } else {
                self.emit(transfer);
                if let Some(register) = transfer.to.as_register() {
                    self.busy.insert(register);
                }
            }
            self.stop_reading(transfer.from);
        }
    }

    /// Whether nothing will overwrite what a load reads. The spare slot is the next cycle's too.
    fn can_wait(&mut self, load: Transfer) -> bool {
        load.from.as_constant().is_some()
            || (self.traffic(load.from).writer.is_none() && Some(load.from) != self.cycle_slot)
    }

    /// Moves each source that overlaps a pending destination out of the way. That leaves only cycles.
    #[cold]
    fn evacuate_overlaps(&mut self) {
        let written: RegisterSet =
            self.transfers.iter().filter_map(|it| it.to.as_register()).collect();
        for source in self.sources.iter() {
            let overlaps = self.palette.shadow(only(source));
            let is_in_the_way = overlaps.iter().any(|it| self.traffic(it.into()).writer.is_some());
            let (from, mut refuge) = (Location::from(source), None);
            for index in if is_in_the_way { 0..self.transfers.len() } else { 0..0 } {
                let transfer = self.transfers[index];
                if transfer.from != from || self.traffic(transfer.to).writer.is_none() {
                    continue;
                }
                let to = *refuge.get_or_insert_with(|| {
                    let to = match self.free_register(source.class(), written) {
                        Some(register) => register.into(),
                        None => self.sink.spare(source.class(), Spare::Evacuated(source)),
                    };
                    self.emit(Transfer { to, ..transfer });
                    to
                });
                self.redirect(index, to);
            }
            self.drain_ready();
        }
    }

    fn redirect(&mut self, index: usize, source: Location) {
        let old = core::mem::replace(&mut self.transfers[index].from, source);
        self.start_reading(source);
        self.stop_reading(old);
    }

    /// Only cycles are left, so the copy at `index` is the one reader of its source.
    fn break_cycle(&mut self, index: usize) {
        let Transfer { from, value, .. } = self.transfers[index];
        let class = self.function.class(value);
        let temporary = match self.free_register(class, RegisterSet::EMPTY) {
            Some(register) => register.into(),
            None => *self.cycle_slot.insert(self.sink.spare(class, Spare::Cycle)),
        };
        self.emit(Transfer { to: temporary, from, value });
        self.redirect(index, temporary);
    }

    fn free_register(&self, class: Class, spared: RegisterSet) -> Option<Register> {
        let taken = self.busy | self.sources | spared;
        let free = (self.palette.temporaries - taken - self.palette.shadow(taken)).mask(class);
        let scratch = !self.palette.allocatable.mask(class);
        (free != 0).then(|| self.palette.best(class, narrow(free, scratch)))
    }

    fn emit(&mut self, transfer: Transfer) {
        let Transfer { to, from, value } = transfer;
        let (class, carried) = (self.function.class(value), self.carried.take());
        if to.as_register().is_some() || from.as_register().is_some() {
            if let Some(restore) =
                self.borrowed[class.index()].take_if(|it| it.to == to || it.to == from)
                && restore.to == from
            {
                self.sink.push(restore);
            }
            return self.sink.push(transfer);
        }
        if let Some(load) = carried.filter(|load| load.from == from) {
            self.carried = carried;
            return self.sink.push(Transfer { to, from: load.to, value });
        }
        let borrowed = self.borrowed[class.index()].map(|restore| restore.to);
        let free = || self.free_register(class, RegisterSet::EMPTY).map(Location::register);
        match borrowed.or_else(free) {
            Some(carrier) => self.carry(transfer, carrier),
            None => self.borrow_and_carry(class, transfer),
        }
    }

    fn carry(&mut self, transfer: Transfer, carrier: Location) {
        self.sink.push(*self.carried.insert(Transfer { to: carrier, ..transfer }));
        self.sink.push(Transfer { from: carrier, ..transfer });
    }

    fn borrow_and_carry(&mut self, class: Class, transfer: Transfer) {
        let candidates = narrow(self.palette.temporaries.mask(class), !self.sources.mask(class));
        if candidates == 0 {
            self.buffers.starved = Some(class);
            return;
        }
        let (register, value) = (lowest(class, candidates), transfer.value);
        if self.palette.overlaps(class) {
            return self.carry_over_overlaps(transfer, register);
        }
        let (register, slot) = (register.into(), self.sink.spare(class, Spare::Borrowed));
        self.sink.push(Transfer { to: slot, from: register, value });
        self.borrowed[class.index()] = Some(Transfer { to: register, from: slot, value });
        self.carry(transfer, register);
    }

    /// Saves all that a write to `carrier` destroys, and restores it at once.
    #[cold]
    fn carry_over_overlaps(&mut self, transfer: Transfer, carrier: Register) {
        let destroyed = only(carrier) | self.palette.shadow(only(carrier));
        // A busy register that overlaps a source has nothing in it yet.
        let filled = self.sources | (self.busy - self.palette.shadow(self.sources));
        let (lent, value) = (destroyed & filled, transfer.value);
        for register in lent.iter() {
            let slot = self.sink.spare(register.class(), Spare::Lent(register));
            self.sink.push(Transfer { to: slot, from: register.into(), value });
        }
        self.carry(transfer, carrier.into());
        for register in lent.iter() {
            let slot = self.sink.spare(register.class(), Spare::Lent(register));
            self.sink.push(Transfer { to: register.into(), from: slot, value });
        }
        self.carried = None;
    }
}

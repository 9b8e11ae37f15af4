//! Turns a parallel move into moves that run one after another, in time linear in their number.
//!
//! Needs: copies with distinct destinations, and the registers that are in use once they are done.
//! Gives: the same effect, with no move from memory to memory.
//!
//! A copy is ready once nothing still reads its destination. What never becomes ready is a cycle,
//! which is broken through a free register or else a spare slot. A copy from memory to memory goes
//! through a free register, or else through one that is saved in a spare slot for the while. Loads
//! that hold nothing up come last, so their registers are free until then.

use crate::palette::{Palette, lowest, narrow};
use crate::table::Tape;
use alloc::vec::Vec;
use phinch_lir::limits::CLASSES;
use phinch_lir::{Class, Function, Location, Register, RegisterSet, Value};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Transfer {
    pub(crate) to: Location,
    pub(crate) from: Location,
    /// The value copied.
    pub(crate) value: Value,
}

/// What a spare slot is wanted for. Each class has one of each.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spare {
    Cycle,
    Borrowed,
}

/// Where the sequenced moves go.
pub(crate) trait Sink {
    fn push(&mut self, transfer: Transfer);
    fn spare(&mut self, class: Class, purpose: Spare) -> Location;
}

#[derive(Clone, Copy, Debug, Default)]
struct Traffic {
    readers: u32,
    /// The pending copy that writes the location.
    writer: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Sequencer {
    transfers: Tape<Transfer>,
    /// The [`rough_bit`] of each destination so far, and whether any copy may be out of order.
    written: u64,
    is_suspect: bool,
    /// By location; all default between runs.
    traffic: Vec<Traffic>,
    ready: Vec<u32>,
    last_loads: Vec<Transfer>,
    /// A class that had no register to carry a copy.
    pub(crate) starved: Option<Class>,
}

/// A bit that few of one parallel move's locations share.
#[inline(always)]
fn rough_bit(location: Location) -> u64 {
    1 << (location.index() % 32 + 32 * usize::from(location.as_register().is_none()))
}

impl Sequencer {
    #[inline]
    pub(crate) fn add(&mut self, to: Location, from: Location, value: Value) {
        self.add_if(true, to, from, value);
    }

    #[inline(always)]
    pub(crate) fn add_if(&mut self, is_needed: bool, to: Location, from: Location, value: Value) {
        let is_needed = is_needed & (to != from);
        let is_in_memory = to.as_register().is_none() & from.as_register().is_none();
        self.is_suspect |= is_needed & (is_in_memory | (self.written & rough_bit(from) != 0));
        self.written |= rough_bit(to) & u64::from(is_needed).wrapping_neg();
        self.transfers.push_if(is_needed, Transfer { to, from, value });
    }

    /// Sequences and forgets the copies added.
    #[inline(always)]
    pub(crate) fn run(
        &mut self,
        function: &Function,
        palette: &Palette,
        in_use: impl FnOnce() -> RegisterSet,
        sink: &mut impl Sink,
    ) {
        if !self.is_suspect || self.is_in_order() {
            self.transfers.iter().for_each(|&transfer| sink.push(transfer));
        } else {
            Run {
                sequencer: self,
                function,
                palette,
                sink,
                busy: in_use(),
                sources: RegisterSet::EMPTY,
                borrowed: [None; CLASSES],
                cycle_slot: None,
            }
            .all();
        }
        self.transfers.clear();
        (self.written, self.is_suspect) = (0, false);
    }

    /// Whether the copies, being few, are right just as they stand.
    #[inline(never)]
    fn is_in_order(&self) -> bool {
        const FEW: usize = 8;
        self.transfers.len() <= FEW
            && self.transfers.iter().enumerate().all(|(index, transfer)| {
                (transfer.to.as_register().is_some() || transfer.from.as_register().is_some())
                    && self.transfers[..index].iter().all(|earlier| earlier.to != transfer.from)
            })
    }
}

struct Run<'a, S> {
    sequencer: &'a mut Sequencer,
    function: &'a Function,
    palette: &'a Palette,
    sink: &'a mut S,
    /// Registers that hold their final contents, and those that a pending copy reads.
    busy: RegisterSet,
    sources: RegisterSet,
    /// By class: the register whose contents wait in the spare slot.
    borrowed: [Option<Transfer>; CLASSES],
    cycle_slot: Option<Location>,
}

impl<S: Sink> Run<'_, S> {
    #[inline(never)]
    fn all(&mut self) {
        self.count_traffic();
        self.drain_ready();
        for index in 0..self.sequencer.transfers.len() {
            if self.traffic(self.sequencer.transfers[index].to).writer.is_some() {
                self.break_cycle(index);
                self.drain_ready();
            }
        }
        while let Some(load) = self.sequencer.last_loads.pop() {
            self.emit(load);
        }
        for restore in self.borrowed.into_iter().flatten() {
            self.sink.push(restore);
        }
    }

    fn traffic(&mut self, location: Location) -> &mut Traffic {
        let traffic = &mut self.sequencer.traffic;
        if traffic.len() <= location.index() {
            traffic.resize(location.index() + 1, Traffic::default());
        }
        &mut traffic[location.index()]
    }

    fn count_traffic(&mut self) {
        let count = self.sequencer.transfers.len();
        for index in 0..count {
            let Transfer { to, from, .. } = self.sequencer.transfers[index];
            self.traffic(to).writer = Some(index as u32);
            self.start_reading(from);
            if let Some(register) = to.as_register() {
                self.busy.remove(register);
            }
        }
        for index in (0..count).rev() {
            if self.traffic(self.sequencer.transfers[index].to).readers == 0 {
                self.sequencer.ready.push(index as u32);
            }
        }
    }

    fn start_reading(&mut self, location: Location) {
        if location.as_constant().is_none() {
            self.traffic(location).readers += 1;
        }
        if let Some(register) = location.as_register() {
            self.sources.insert(register);
        }
    }

    fn stop_reading(&mut self, location: Location) {
        if location.as_constant().is_some() {
            return;
        }
        let traffic = self.traffic(location);
        traffic.readers -= 1;
        if let Traffic { readers: 0, writer } = *traffic {
            self.sequencer.ready.extend(writer);
            if let Some(register) = location.as_register() {
                self.sources.remove(register);
            }
        }
    }

    fn drain_ready(&mut self) {
        while let Some(index) = self.sequencer.ready.pop() {
            let transfer = self.sequencer.transfers[index as usize];
            self.traffic(transfer.to).writer = None;
            let is_load =
                transfer.to.as_register().is_some() && transfer.from.as_register().is_none();
            if is_load && self.can_wait(transfer) {
                self.sequencer.last_loads.push(transfer);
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

    /// Only cycles are left, so the copy at `index` is the one reader of its source.
    fn break_cycle(&mut self, index: usize) {
        let Transfer { from, value, .. } = self.sequencer.transfers[index];
        let class = self.function.class(value);
        let temporary = match self.free_register(class) {
            Some(register) => register.into(),
            None => *self.cycle_slot.insert(self.sink.spare(class, Spare::Cycle)),
        };
        self.emit(Transfer { to: temporary, from, value });
        self.sequencer.transfers[index].from = temporary;
        self.start_reading(temporary);
        self.stop_reading(from);
    }

    fn free_register(&self, class: Class) -> Option<Register> {
        let free = (self.palette.temporaries - self.busy - self.sources).mask(class);
        let scratch = !self.palette.allocatable.mask(class);
        (free != 0).then(|| self.palette.best(class, narrow(free, scratch)))
    }

    fn emit(&mut self, transfer: Transfer) {
        let Transfer { to, from, value } = transfer;
        let class = self.function.class(value);
        if to.as_register().is_some() || from.as_register().is_some() {
            if let Some(restore) =
                self.borrowed[class.index()].take_if(|it| it.to == to || it.to == from)
                && restore.to == from
            {
                self.sink.push(restore);
            }
            return self.sink.push(transfer);
        }
        let borrowed = self.borrowed[class.index()].map(|restore| restore.to);
        let carrier = borrowed.or_else(|| self.free_register(class).map(Location::register));
        if let Some(carrier) = carrier.or_else(|| self.borrow(class, value)) {
            self.sink.push(Transfer { to: carrier, from, value });
            self.sink.push(Transfer { to, from: carrier, value });
        }
    }

    fn borrow(&mut self, class: Class, value: Value) -> Option<Location> {
        let candidates = narrow(self.palette.temporaries.mask(class), !self.sources.mask(class));
        if candidates == 0 {
            self.sequencer.starved = Some(class);
            return None;
        }
        let (register, slot) =
            (lowest(class, candidates).into(), self.sink.spare(class, Spare::Borrowed));
        self.sink.push(Transfer { to: slot, from: register, value });
        self.borrowed[class.index()] = Some(Transfer { to: register, from: slot, value });
        Some(register)
    }
}

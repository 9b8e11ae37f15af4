//! Turns a parallel move into moves that run one after another, in time linear in their number.
//!
//! Needs: copies with distinct destinations, and the registers that are in use once they are done.
//! Gives: the same effect, with no move from memory to memory.
//!
//! ```text
//! r0 <- r1, r1 <- r0, s0 <- r0     becomes     s0 <- r0; r2 <- r1; r1 <- r0; r0 <- r2
//! ```

mod run;
mod transfer;

pub(crate) use transfer::{Sink, Spare, Transfer};

use crate::palette::Palette;
use crate::table::Tape;
use phinch_lir::{Class, Function, Location, RegisterSet, Value};

#[derive(Debug, Default)]
pub(crate) struct Sequencer {
    transfers: Tape<Transfer>,
    /// The [`rough_bit`] of each destination so far, and whether any copy may be out of order.
    written: u64,
    is_suspect: bool,
    buffers: run::Buffers,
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
        if !palette.has_overlaps && (!self.is_suspect || self.is_in_order()) {
            self.transfers.iter().for_each(|&transfer| sink.push(transfer));
        } else {
            run::run(&mut self.transfers, &mut self.buffers, (function, palette), in_use(), sink);
        }
        self.forget();
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.transfers.len() == 0
    }

    #[inline(always)]
    pub(crate) fn forget(&mut self) {
        self.transfers.clear();
        (self.written, self.is_suspect) = (0, false);
    }

    /// A class that has had no register to carry a copy since this was last asked.
    pub(crate) fn take_starved(&mut self) -> Option<Class> {
        self.buffers.starved.take()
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

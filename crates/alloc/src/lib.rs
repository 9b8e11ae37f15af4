//! Phinch's register allocator: a linear scan over SSA that lowers phis after allocation and
//! builds exact reference maps.
//!
//! This crate only finds an answer. Most users want `phinch::Allocator`, which also verifies it.
//!
//! ```
//! let text = "
//!     machine {
//!       class int 8: r0 r1
//!     }
//!     func @keep {
//!     b0:
//!       args def v0:ref fixed(r0)
//!       call clobbers(r0) safepoint
//!       ret use v0 fixed(r0)
//!     }";
//! let parsed = phinch_lir::text::parse(text)?;
//! let function = parsed[0].function();
//! let mut allocator = phinch_alloc::Allocator::new();
//! let allocation = allocator.allocate(function)?;
//! assert!(function.show_allocated(allocation).to_string().contains("safepoint(v0 = r1)"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod debug;
mod demands;
mod dominance;
mod draft;
mod emit;
mod error;
mod facts;
mod flow;
mod liveness;
mod maps;
mod palette;
mod scan;
mod search;
mod sequence;
mod slots;
mod snapshot;
mod table;
mod unreachable;
mod uses;
mod values;

pub use error::{Cause, Error, SEARCH_LIMIT};

use phinch_lir::{Allocation, Function, Location};

/// Allocates functions one after another. It keeps its memory, so a warm one makes no heap
/// allocation, and its answers do not depend on what it allocated before.
#[derive(Debug, Default)]
pub struct Allocator {
    palette: palette::Palette,
    flow: flow::Flow,
    values: values::Values,
    uses: uses::Uses,
    script: uses::Script,
    liveness: liveness::Liveness,
    scanner: scan::Scanner,
    draft: draft::Draft,
    slots: slots::Slots,
    emit: emit::Buffers,
    unreachable: unreachable::Unreachable,
    maps: maps::Maps,
    debug: debug::DebugLocations,
    allocation: Allocation,
}

impl Allocator {
    /// An allocator that has no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether a safepoint whose map equals its neighbour's may [share](Allocation::shared_maps)
    /// its entries. That is off unless asked for, since it is then not enough to walk `map_entries`.
    pub fn set_shares_maps(&mut self, shares_maps: bool) {
        self.maps.is_sharing = shares_maps;
    }

    /// Finds an allocation for `function`.
    pub fn allocate(&mut self, function: &Function) -> Result<&Allocation, Error> {
        self.allocation.clear();
        self.run(function).inspect_err(|_| self.allocation.clear())?;
        Ok(&self.allocation)
    }

    /// The last answer; empty after an error.
    #[doc(hidden)]
    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    fn run(&mut self, function: &Function) -> Result<(), Error> {
        let Self {
            palette,
            flow,
            values,
            uses,
            script,
            liveness,
            scanner,
            draft,
            slots,
            allocation,
            ..
        } = self;
        palette.compute(function.machine());
        flow.compute(function);
        allocation.locations.resize(function.all_operands().len(), Location::NONE);
        uses.compute((function, palette, flow), values, script, &mut allocation.locations)?;
        liveness.compute(function, flow, uses, values, script)?;
        let facts = facts::Facts { function, palette, flow, uses, script, liveness };

        scanner.run(facts, values, draft, &mut allocation.locations)?;
        slots.compute(facts, values, draft);
        emit::Emitter { facts, values, draft, slots, buffers: &mut self.emit, allocation }.run();
        if let Some(class) = scanner.take_starved().or(self.emit.sequencer.take_starved()) {
            return Err(Error::anywhere(function, Cause::NoRegister { class }));
        }
        if flow.order.len() + flow.passed < function.block_count() {
            self.unreachable.place(facts, slots, &mut allocation.locations)?;
        }
        let too_large = || Error::anywhere(function, Cause::SpillAreaTooLarge);
        slots.lay_out(function, allocation).ok_or_else(too_large)?;

        if !draft.safepoints.is_empty() {
            self.maps.compute(facts, values, draft, slots, allocation);
        }
        if !function.debug_labels().is_empty() {
            self.debug.compute(debug::Decisions { facts, values, draft, slots }, allocation);
        }
        Ok(())
    }
}

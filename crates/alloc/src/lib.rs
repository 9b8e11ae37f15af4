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
mod draft;
mod emit;
mod error;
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
mod values;

pub use error::{Cause, Error};

use phinch_lir::{Allocation, Function, Location};

/// The most steps spent searching for one instruction's registers. A step places one operand, and
/// a search starts only where the first choices fail.
pub const SEARCH_LIMIT: usize = 20_000;

/// Allocates functions one after another. It keeps its memory, so a warm one makes no heap
/// allocation, and its answers do not depend on what it allocated before.
#[derive(Debug, Default)]
pub struct Allocator {
    palette: palette::Palette,
    flow: flow::Flow,
    values: values::Values,
    uses: liveness::Uses,
    script: liveness::Script,
    liveness: liveness::Liveness,
    scan: scan::Buffers,
    draft: draft::Draft,
    slots: slots::Slots,
    emit: emit::Buffers,
    maps: maps::Maps,
    debug: debug::DebugLocations,
    allocation: Allocation,
}

impl Allocator {
    /// An allocator that has no memory yet.
    pub fn new() -> Self {
        Self::default()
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
            scan,
            draft,
            slots,
            allocation,
            ..
        } = self;
        palette.compute(function.machine());
        flow.compute(function);
        uses.compute(function, flow, values, script)?;
        liveness.compute(function, flow, uses, values)?;
        let facts = scan::Facts { function, palette, flow, uses, liveness };

        allocation.locations.resize(function.all_operands().len(), Location::NONE);
        scan.sequencer.starved = None;
        scan::scan(facts, script, values, scan, draft, &mut allocation.locations)?;
        slots.compute(facts, values, draft);
        let (sequencer, buffers) = (&mut scan.sequencer, &mut self.emit);
        emit::Emitter { facts, values, draft, slots, sequencer, buffers, allocation }.run();
        if let Some(class) = scan.sequencer.starved {
            return Err(Error::anywhere(function, Cause::NoRegister { class }));
        }
        if flow.order.len() + flow.passed < function.block_count() {
            unreachable::place(
                function,
                flow,
                &mut scan.demands,
                &mut scan.search,
                slots,
                &mut allocation.locations,
            )?;
        }
        let too_large = || Error::anywhere(function, Cause::SpillAreaTooLarge);
        slots.lay_out(function, allocation).ok_or_else(too_large)?;

        if !draft.safepoints.is_empty() {
            self.maps.compute(facts, draft, slots, &mut allocation.map_entries);
        }
        if !function.debug_labels().is_empty() {
            self.debug
                .compute(debug::Decisions { facts, script, values, draft, slots }, allocation);
        }
        Ok(())
    }
}

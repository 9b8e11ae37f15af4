//! Judges a register allocation, whoever made it.
//!
//! A [`Verifier`] reads a [`Function`] and an [`Allocation`] and nothing else: no liveness, no
//! hint, not even where phis are. It accepts the answer exactly when every constraint is met and
//! every read finds its value on every path. An entry of a reference map is one more read.
//!
//! ```
//! let text = "
//!     machine {
//!       class int 8: r0 r1
//!     }
//!     func @f {
//!     b0:
//!       args def v0:int fixed(r0) = r0, def v1:int fixed(r1) = r1
//!       ret use v0 reg = r1
//!     }";
//! let parsed = &phinch_lir::text::parse(text)?[0];
//! let allocation = parsed.allocation().ok_or("not allocated")?;
//! let error = phinch_verify::Verifier::new().verify(parsed.function(), allocation).unwrap_err();
//! assert!(error.to_string().contains("reads v0 from r1, but r1 holds v1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod buckets;
mod cause;
mod claims;
mod content;
mod doubts;
mod error;
mod explain;
mod flow;
mod input;
mod lists;
mod message;
mod names;
mod proof;
mod registers;
mod repeats;
mod scan;
mod slots;
mod timeline;

pub use cause::{Cause, EntryFault, Found, List, MoveFault, MoveIndex, Read};
pub use error::Error;
pub use input::{JOIN_LIMIT, SIZE_LIMIT};

use flow::Flow;
use input::Input;
use phinch_lir::{Allocation, Function};
use proof::{Proof, Stop};
use scan::Scan;

/// Verifies allocations. Keep one and reuse it: once warm, it makes no heap allocation for an
/// answer that it accepts.
#[derive(Clone, Debug, Default)]
pub struct Verifier {
    flow: Flow,
    scan: Scan,
    proof: Proof,
}

impl Verifier {
    /// A verifier with empty buffers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Accepts `allocation` if it is a right answer for `function`, or says what is wrong with it.
    /// Any allocation may be given, however damaged. Its debug locations are not judged.
    pub fn verify(&mut self, function: &Function, allocation: &Allocation) -> Result<(), Error> {
        let input = Input { function, allocation };
        lists::check(input)?;
        // The verdict is the same in any order of blocks, but the cost is not. The client's own
        // order is free and nearly always good enough.
        if self.flow.follow_layout(input) && self.judge(input, proof::patience(input))? {
            return Ok(());
        }
        self.flow.reorder(input);
        self.judge(input, usize::MAX).map(drop)
    }

    /// Whether the answer was proved right before `patience` ran out.
    fn judge(&mut self, input: Input<'_>, patience: usize) -> Result<bool, Error> {
        self.scan.run(input, &self.flow)?;
        match self.proof.run(input, &self.flow, &self.scan, patience) {
            Ok(()) => Ok(true),
            Err(Stop::OutOfPatience) => Ok(false),
            Err(Stop::Misread { reader, node, sharer }) => {
                Err(explain::misread(input, &self.flow.graph, reader, node, sharer))
            }
            Err(Stop::Unrooted { instruction, operand }) => {
                Err(Error::at(input, instruction, Cause::TiedReferenceUnrooted { operand }))
            }
        }
    }
}

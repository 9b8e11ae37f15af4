//! The allocator with the verifier behind it.

use crate::Unsolvable;
use core::fmt;
use phinch_lir::{Allocation, Function, Site};
use phinch_verify::Verifier;

/// Allocates registers, and gives out no answer that the independent verifier has not accepted.
///
/// Keep one for each thread: it reuses its memory, and once warm makes no heap allocation.
#[derive(Default)]
pub struct Allocator {
    allocator: phinch_alloc::Allocator,
    verifier: Verifier,
    skips_verification: bool,
}

impl Allocator {
    /// An allocator that verifies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether answers are verified. They are unless this says not to.
    pub fn set_verify(&mut self, verify: bool) {
        self.skips_verification = !verify;
    }

    /// The location of every operand of `function`, the moves between them, and the reference map
    /// of every safepoint.
    pub fn allocate(&mut self, function: &Function) -> Result<&Allocation, AllocationError> {
        let allocation = self.allocator.allocate(function).map_err(AllocationError::Unsolvable)?;
        if !self.skips_verification {
            self.verifier.verify(function, allocation).map_err(AllocationError::Rejected)?;
        }
        Ok(allocation)
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verifies = !self.skips_verification;
        f.debug_struct("Allocator").field("verifies", &verifies).finish_non_exhaustive()
    }
}

/// Why an [`Allocator`] gave no answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AllocationError {
    /// The function has none: its constraints conflict, or it uses a value before its definition.
    Unsolvable(Unsolvable),
    /// The verifier rejected the answer. That is a bug in Phinch, caught before it became code.
    Rejected(phinch_verify::Error),
}

impl AllocationError {
    /// Where in the function.
    pub fn site(&self) -> &Site {
        match self {
            Self::Unsolvable(error) => error.site(),
            Self::Rejected(error) => error.site(),
        }
    }
}

impl fmt::Display for AllocationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsolvable(error) => error.fmt(f),
            Self::Rejected(error) => write!(f, "a bug in Phinch's allocator was caught: {error}"),
        }
    }
}

impl core::error::Error for AllocationError {}

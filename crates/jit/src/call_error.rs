//! Why a call gave no result.

use phinch_hir::{FuncId, Inst, SourcePosition, Stop, TrapCode};
use std::fmt;

/// Why and where a call ended without a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallError {
    /// The cause: a trap, an error from the [`Runtime`](crate::Runtime), or [`Stop::Invalid`] for a
    /// call that was refused before it began.
    pub stop: Stop,
    /// The innermost compiled function that was running, or else the one that was called.
    pub function: FuncId,
    /// That function, in words.
    pub location: String,
    /// The instruction that was running.
    pub inst: Option<Inst>,
    /// That instruction's source position.
    pub position: Option<SourcePosition>,
}

impl CallError {
    /// The trap's code, if the program trapped.
    pub fn trap(&self) -> Option<TrapCode> {
        if let Stop::Trap(code) = self.stop { Some(code) } else { None }
    }
}

impl From<CallError> for Stop {
    fn from(error: CallError) -> Self {
        error.stop
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in {}: {}", self.location, self.stop)
    }
}

impl std::error::Error for CallError {}

//! What the check finds.

use crate::error::label;
use std::fmt;

/// A place where finished code is not what its allocation asks for: a bug in Phinch, which
/// [`Options::check_code`](crate::Options::check_code) reports as an
/// [`Error::Internal`](crate::Error::Internal).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeFault {
    /// The function's name, without `@`.
    pub function: String,
    /// That of the machine instruction at which it shows.
    pub offset: u32,
    /// That instruction, as a listing shows it.
    pub instruction: String,
    /// What the code there is for, in words: a move, a LIR instruction or an edge, for example.
    pub piece: String,
    /// What sort of thing is wrong.
    pub kind: CodeFaultKind,
    /// The cause, in words.
    pub reason: String,
}

/// What a [`CodeFault`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodeFaultKind {
    /// The bytes are no instruction that compiled code may hold.
    Undecodable,
    /// A register is read that holds nothing for this piece, or an operand is never read.
    Read,
    /// A register is written that is not this piece's, or a result is not.
    Write,
    /// An access is to the wrong address.
    Address,
    /// A value is read or written with the wrong width.
    Width,
    /// A move, a sum or a comparison gives the wrong value.
    Value,
    /// Flags are read that are not the ones meant.
    Flags,
    /// Control goes to the wrong place, or on the wrong condition.
    Jump,
    /// The stack pointer, the saved registers or their record are wrong.
    Frame,
    /// A map, a frame state, a trap or a relocation is wrong.
    Table,
}

impl fmt::Display for CodeFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, offset, instruction, piece, reason, .. } = self;
        write!(f, "in {}, `{instruction}` at {offset:#x}, for {piece}: {reason}", label(function))
    }
}

impl std::error::Error for CodeFault {}

/// A fault that has yet to be given its place.
#[derive(Debug)]
pub(super) struct Finding(pub(super) Box<(CodeFaultKind, String)>);

pub(super) type Checked<T = ()> = Result<T, Finding>;

/// Returns a finding of this kind and reason.
macro_rules! fail {
    ($kind:ident, $($reason:tt)+) => {
        return Err($crate::audit::fault::Finding(Box::new((
            $crate::audit::CodeFaultKind::$kind,
            format!($($reason)+),
        ))))
    };
}

/// Does that unless the condition holds.
macro_rules! require {
    ($condition:expr, $($finding:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::audit::fault::fail!($($finding)+);
        }
    }};
}

pub(super) use {fail, require};

//! Why code could not be made or loaded.

use crate::limits;
use phinch_hir::{Faults, Inst};
use std::{fmt, io};

/// Why code could not be compiled, installed or written.
#[non_exhaustive]
pub enum Error {
    /// The checker rejected the input.
    Faults(Faults),
    /// A function needs what is not there, or is past a limit.
    #[non_exhaustive]
    Refused {
        /// Its name, without `@`.
        function: String,
        /// The instruction that is the cause, if one is.
        inst: Option<Inst>,
        /// The cause, in words.
        reason: String,
    },
    /// The program as a whole is past this one of the [`limits`](crate::limits).
    TooLarge(&'static str),
    /// A bug in Phinch, caught before it became code: a rejected allocation, for example.
    Internal(Box<dyn std::error::Error + Send + Sync>),
    /// The operating system refused memory or a file.
    System(io::Error),
}

impl Error {
    /// An [`Error::Refused`], for a loader to give.
    pub fn refused(function: &str, inst: Option<Inst>, reason: impl Into<String>) -> Self {
        Self::Refused { function: function.into(), inst, reason: reason.into() }
    }

    pub(crate) fn internal(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Internal(Box::new(error))
    }
}

impl From<Faults> for Error {
    fn from(faults: Faults) -> Self {
        Self::Faults(faults)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faults(faults) => faults.fmt(f),
            Self::Refused { function, reason, .. } => write!(f, "in {}: {reason}", label(function)),
            Self::TooLarge(what) => match *what {
                "functions" => write!(f, "the program has more than {} {what}", limits::FUNCTIONS),
                "bytes of code" => {
                    write!(f, "the program has more than {} {what}", limits::CODE_BYTES)
                }
                _ => write!(f, "the program is past the limit on {what}"),
            },
            Self::Internal(error) => write!(f, "a bug in Phinch was caught: {error}"),
            Self::System(error) => write!(f, "the system refused: {error}"),
        }
    }
}

// `unwrap` and `main` print errors this way, and the message is what their reader needs.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// A function's name in a message or a listing, on one line whatever it holds.
pub fn label(name: &str) -> String {
    format!("@{}", name.escape_debug())
}

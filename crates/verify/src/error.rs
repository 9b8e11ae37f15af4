//! A cause, with where it is and its message.

use crate::cause::Cause;
use crate::input::Input;
use crate::message;
use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;
use phinch_lir::{Instruction, Site};

/// A fault in an allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    site: Site,
    cause: Cause,
    message: String,
}

impl Error {
    /// A fault of the allocation as a whole.
    #[cold]
    pub(crate) fn anywhere(input: Input<'_>, cause: Cause) -> Self {
        Self::new(input, Site::new(input.function, None, None), cause)
    }

    #[cold]
    pub(crate) fn at(input: Input<'_>, instruction: Instruction, cause: Cause) -> Self {
        Self::new(input, Site::at(input.function, instruction), cause)
    }

    fn new(input: Input<'_>, site: Site, cause: Cause) -> Self {
        let message = message::describe(input, site.instruction(), &cause);
        Self(Box::new(Details { site, cause, message }))
    }

    /// Where. For a move it is the instruction that follows it, or the branch whose edge it is on.
    pub fn site(&self) -> &Site {
        &self.0.site
    }

    /// What.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The cause in words, without the site.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.site, self.0.message)
    }
}

impl core::error::Error for Error {}

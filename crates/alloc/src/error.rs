//! Why a function could not be allocated.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use phinch_lir::{Class, Function, Instruction, Site, Value};

/// The most steps that a search spends on one instruction's registers of one class. A step tries one
/// choice, and a search starts only where the first choices fail.
pub const SEARCH_LIMIT: usize = 20_000;

/// A function that has no allocation, or none that the allocator could find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(Site, Cause, String)>);

/// What an [`Error`] is due to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// Some path from the entry reaches a use without passing the definition.
    #[non_exhaustive]
    NotDominated {
        /// The value used.
        value: Value,
    },
    /// An instruction's constraints cannot all be met.
    #[non_exhaustive]
    Conflict {
        /// The positions of operands that together have no solution.
        operands: Vec<usize>,
    },
    /// An instruction took more than 20,000 steps to decide.
    SearchLimit,
    /// A value must be copied from one slot to another, and its class has no register to carry it.
    #[non_exhaustive]
    NoRegister {
        /// The class.
        class: Class,
    },
    /// The spill slots together take 4 GiB or more.
    SpillAreaTooLarge,
}

impl Error {
    #[cold]
    pub(crate) fn new(function: &Function, site: Site, cause: Cause) -> Self {
        let message = match &cause {
            Cause::NotDominated { value } => {
                format!(
                    "{} is used here, but not defined on every path that leads here",
                    function.show_value(*value)
                )
            }
            Cause::Conflict { operands } => {
                conflict(function, site.instruction().unwrap_or_default(), operands)
            }
            Cause::SearchLimit => {
                format!(
                    "no registers were found for the operands within {} search steps",
                    SEARCH_LIMIT
                )
            }
            Cause::NoRegister { class } => format!(
                "a copy between slots needs a register, and class {} has none that is allocatable or scratch",
                function.machine().class_name(*class)
            ),
            Cause::SpillAreaTooLarge => "the spill slots take 4 GiB or more".into(),
        };
        Self(Box::new((site, cause, message)))
    }

    pub(crate) fn anywhere(function: &Function, cause: Cause) -> Self {
        Self::new(function, Site::new(function, None, None), cause)
    }

    pub(crate) fn at(function: &Function, instruction: Instruction, cause: Cause) -> Self {
        Self::new(function, Site::at(function, instruction), cause)
    }

    /// Where.
    pub fn site(&self) -> &Site {
        &self.0.0
    }

    /// Why.
    pub fn cause(&self) -> &Cause {
        &self.0.1
    }
}

fn conflict(function: &Function, instruction: Instruction, positions: &[usize]) -> String {
    let operands = function.operands(instruction);
    let shown: Vec<_> = positions
        .iter()
        .map(|&it| format!("{it} (`{}`)", function.show_operand(operands[it])))
        .collect();
    let clobbers =
        if function.clobbers(instruction).is_empty() { "" } else { " and these clobbers" };
    let is_grouped = function
        .groups(instruction)
        .any(|group| positions.iter().all(|it| group.positions.contains(it)));
    match shown.as_slice() {
        [only] if is_grouped => format!(
            "operand {only} is in a group that finds no consecutive registers on this machine{clobbers}"
        ),
        [only] => format!("operand {only} has no possible location on this machine{clobbers}"),
        _ => format!(
            "operands {} conflict: they cannot all be placed with this machine{clobbers}",
            shown.join(", ")
        ),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.0, self.0.2)
    }
}

impl core::error::Error for Error {}

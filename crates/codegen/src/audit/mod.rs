//! The check of the bytes.
//!
//! Needs: finished code, the function that was lowered for it, its allocation, and where each
//! [`Piece`] starts.
//! Gives: the first place where the code or its tables are not what those ask for.
//!
//! A decoder that shares nothing with the encoder turns each instruction into `step`s. Each piece
//! gets a `contract`, and a `walk` follows every path through it, with the `content` of what it has
//! written. From one piece to the next go only the `shape` of the frame, the flags, and which
//! scratch registers hold a value in the middle of a cycle of moves.
//!
//! ```text
//! add use v1 = rax, use v2 = s0, def v3 = rax
//!     add rax, [rsp+8]        ; is refused unless s0 is at rsp+8, and the sum has 64 bits
//! ```
//!
//! | A new | Gets its rule in |
//! |---|---|
//! | machine instruction | The processor's `decode`. Until then it is refused |
//! | variant of a processor's `Op` or `Question` | The processor's `describe` or `question`, which have no default arm |
//! | variant of the shared `Op` | `Terms::instruction`, which has none either |
//! | way to leave a piece, or the function | `Goal`, and `Walk::arrive`, `Walk::leave` or `Walk::call` |
//! | entry of the tables | `calls` or `landings`, and `Tour::check_nothing_is_left` |
//! | entry of a foreign runtime's tables | `foreign` |
//! | register with a fixed meaning | `Walk::content`. No piece may write a register that it was not given |
//! | field of the state | `Walk::field` |

mod aarch64;
mod calls;
mod content;
mod contract;
mod fault;
mod foreign;
mod frame;
mod landings;
mod memory;
mod pieces;
mod shape;
mod step;
// They plant faults in private parts of the code, so they are compiled with the crate.
#[cfg(test)]
#[path = "../../tests/audit/mod.rs"]
mod tests;
mod tour;
mod values;
mod walk;
mod x64;

pub use fault::{CodeFault, CodeFaultKind};
pub(crate) use tour::Auditor;

use crate::code::Code;
use crate::convention::{Convention, Registers};
use crate::foreign::Extras;
use crate::input::Setting;
use crate::instruction::{PlannedSite, Processor, SiteId, Size};
use crate::isa::Isa;
use crate::tables::{Observed, Origin, Place, Request};
use crate::trace::Piece;
use content::Cell;
use contract::Terms;
use phinch_hir::{self as hir, CheckedOp, Repr};
use phinch_lir::{Allocation, Function, Location};
use shape::Shape;
use std::ops::Range;
use step::{Condition, DESTINATION, Decoded};

/// What the check must know of a processor.
pub(crate) trait Audited: Processor {
    /// The registers that any piece may destroy, beside those of the allocator's moves.
    const SPARE: &'static [u8];
    /// The fewest bytes that it can compare.
    const NARROWEST: Size;
    /// Two outcomes of a comparison without sign.
    const EQUAL: Condition;
    const BELOW: Condition;
    /// An allocation works out the room that it would leave, times this factor, and goes on if the
    /// condition holds.
    const FITS: (i64, Condition);

    fn decode(bytes: &[u8], decoded: &mut Decoded);
    /// Says all that it can of one of its own instructions: widths, address and value.
    fn describe(terms: &mut Terms<'_, Self>, op: &Self::Op);
    /// The same for a question. Returns the condition for a yes, if one settles it.
    fn question(terms: &mut Terms<'_, Self>, question: &Self::Question) -> Option<Condition>;
    fn overflow(op: CheckedOp) -> Condition;
}

/// Code, and what it was made from.
#[derive(Clone, Copy)]
pub(crate) struct Finished<'a> {
    pub(crate) func: &'a hir::Function,
    pub(crate) code: &'a Code,
    pub(crate) starts: &'a [(u32, Piece)],
    pub(crate) lowered: &'a Function,
    pub(crate) allocation: &'a Allocation,
    pub(crate) convention: &'static Convention,
    pub(crate) isa: &'static Isa,
    /// Whether a frame that calls must be chained.
    pub(crate) chains: bool,
    pub(crate) setting: &'a Setting,
    pub(crate) extras: &'a Extras<'a>,
}

/// The function being checked.
struct Subject<'a> {
    func: &'a hir::Function,
    code: &'a Code,
    origins: &'a [(u32, Origin)],
    lowered: &'a Function,
    allocation: &'a Allocation,
    sites: &'a [PlannedSite],
    observed: &'a [Observed<u32>],
    exit_steps: &'a [u32],
    returned: &'a [(Repr, Place)],
    cases: &'a [u32],
    convention: &'static Convention,
    registers: &'static Registers,
    /// The registers that the caller expects back, with the link register, and the scratch ones.
    kept: u64,
    scratch: u64,
    chains: bool,
    /// Where the spill slots and the `stack_slot`s are, above the whole frame's stack pointer.
    spills: i64,
    locals: Range<i64>,
    /// As `Selection::stack_references`.
    stack_references: &'a [(u32, u32)],
    /// The bytes of arguments that it pops, and the most that it or a tail call has.
    popped: u32,
    most_arguments: u32,
    setting: &'a Setting,
    /// In foreign code: the register, and the offsets of the loads, that lead to the stack's limit.
    given_limit: Option<(u8, &'a [i32])>,
}

impl Subject<'_> {
    /// The cell that a location is in a frame, or else the bits of its constant.
    fn place(&self, shape: &Shape, location: Location) -> Result<Cell, i64> {
        if let Some(register) = location.as_register() {
            return Ok(Cell::Register(self.registers.index(register)));
        }
        if let Some(extent) = location.as_slot().and_then(|slot| self.allocation.extent(slot)) {
            let offset = self.spills + i64::from(extent.offset) - i64::from(shape.depth);
            return Ok(Cell::Stack(offset as i32));
        }
        let bits = location.as_constant().and_then(|value| self.lowered.constant(value));
        Err(bits.expect("the code was made from this location").cast_signed())
    }

    /// The bytes of a frame below the saved registers, and below all arguments.
    fn room(&self, shape: &Shape) -> i64 {
        let lowest_save = shape.saves.first().map_or(0, |lowest| i64::from(lowest.0));
        i64::from(shape.depth) + lowest_save.min(-i64::from(self.most_arguments))
    }

    fn kept_bytes(&self, register: u8) -> u8 {
        let is_float = (self.registers.first_float..DESTINATION).contains(&register);
        if is_float { self.convention.saved_float_bytes as u8 } else { 8 }
    }

    fn deoptimizes(&self, site: SiteId) -> bool {
        matches!(self.sites[site.0 as usize].request, Request::Deoptimize(_) | Request::Leave)
    }

    fn name(&self, register: u8) -> &'static str {
        let other =
            if register == DESTINATION { "the return address" } else { "a value from memory" };
        self.convention.register_name(register).unwrap_or(other)
    }

    fn cell_name(&self, cell: Cell) -> String {
        match cell {
            Cell::Register(register) => self.name(register).into(),
            Cell::Stack(offset) => format!("{offset:+} from the caller's stack pointer"),
        }
    }
}

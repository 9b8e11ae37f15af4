//! All that a loader must know of [`Code`]. `phinch-jit` uses nothing else.
//!
//! To run code, copy its [bytes](Code::bytes) to a multiple of [`FUNCTION_ALIGNMENT`], [`link`] each
//! of its [relocations](Code::relocations), and call it as a C function of its target. This places
//! a function that calls itself:
//!
//! ```
//! use phinch_codegen::loader::{self, Symbol};
//! use phinch_codegen::{Options, Target, compile_module};
//!
//! let mut module = "func @again() {\nentry:\ncall @again()\nreturn\n}".parse()?;
//! let code = compile_module(&mut module, &Options::new().target(Target::X64Windows))?.remove(0);
//! let (state, service, start) = (0x1_0000, 0x2_0000, 0x3_0000);
//! let mut bytes = code.bytes().to_vec();
//! for &relocation in code.relocations() {
//!     let address = match relocation.symbol() {
//!         Symbol::State(_) => state,
//!         Symbol::Service => service,
//!         _ => start,
//!     };
//!     let (field, place) = (&mut bytes[relocation.offset() as usize..], start + u64::from(relocation.offset()));
//!     loader::link(code.target(), field, place, relocation, address)?;
//! }
//! assert_ne!(bytes, code.bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Symbol | Reach on x86-64 | Reach on AArch64 |
//! |---|---|---|
//! | [`Symbol::Callee`], [`Symbol::Service`] | 2 GiB | 128 MiB; a veneer may destroy `x16` and `x17` |
//! | [`Symbol::State`], [`Symbol::Address`] | 2 GiB | 4 GiB |
//! | [`Symbol::TableEntry`] | 2 GiB | 4 GiB |
//! | [`Symbol::Word`] | Anywhere | Anywhere |
//!
//! [Shared](Code::is_shared) code has no relocation for the state. Its caller puts the address of a
//! thread's own in the [state register](Convention::state_register).
//!
//! # The service
//!
//! Code calls the service to trap, and with each [`Request`]. It passes nothing: the service looks
//! up its return address in the [`Metadata`]. A call with no [`Site`] is a trap, which must not
//! return. After any other, every register must be as it was, or as the collector left it, except
//! the flags, the upper halves of vector registers, and the scratch registers: `r11` and `xmm15`
//! (`xmm5` under Win64), or `x16`, `x17`, `x30` and `v31`. Win64 keeps `xmm6` to `xmm15` whole.
//! On x86-64 the stack need not be aligned, and has no home area, at such a call.
//!
//! # Walking
//!
//! A frame's stack pointer is as it was just before the call at which it waits. Its [`Frame`] gives
//! the word that it will return to, its caller's stack pointer, and where it keeps its caller's
//! registers. That is what lets references stay in callee-saved registers.
//!
//! At a trap the frame may not be whole: see [`Metadata::frame_at_trap`]. A `tail` callee takes its
//! arguments with it, so its caller's stack pointer is the callee's, plus [`Frame::size`] and
//! [`Frame::popped`], less the [`CallArea::popped`] of the caller's own call. After a tail call those
//! two differ. Whatever stands in for a `tail` function must [pop](CallLayout::popped_bytes) as it would.
//!
//! # Throwing and invalidating
//!
//! To serve a [`Request::Throw`], walk to the first call whose [`Landing`] has a
//! [`handler`](Landing::handler), restore what that expects, and jump there. To make a frame leave,
//! replace the address that it waits at with its landing's [`invalidated`](Landing::invalidated). The
//! code there makes a [`Request::Leave`], whose values end with the call's results.

use crate::backend::support;
use crate::target::Target;
use std::fmt;

use crate::code::Code;
pub use crate::code::{Assumptions, InlinedCall, Metadata, Relocation, Symbol};
pub use crate::convention::{CallLayout, Convention};
pub use crate::debug_image::DebugImage;
#[doc(hidden)]
pub use crate::error::label;
pub use crate::exit_steps::{ExitAction, ExitStep};
pub use crate::frame::Frame;
pub use crate::state::{HEADER_BYTES, SMALL_FRAME, StateField};
pub use crate::tables::{CallArea, Landing, Observed, Origin, Place, Request, Site};

/// Every function starts at a multiple of this.
pub const FUNCTION_ALIGNMENT: usize = 16;

/// The target's calling convention.
#[inline]
pub fn convention(target: Target) -> &'static Convention {
    support(target).convention
}

/// Whether this machine has the instructions that the code was free to use. Code that is not
/// [portable](crate::Options::portable) may have come from another.
pub fn suits_this_processor(code: &Code) -> bool {
    !code.is_modern || (support(code.target).isa.host_is_modern)()
}

/// Makes a relocation name `address`, whatever it named before. `field` is the code from the
/// relocation's offset on, of which at most 8 bytes change, and `place` is where that will run.
#[inline]
pub fn link(
    target: Target,
    field: &mut [u8],
    place: u64,
    relocation: Relocation,
    address: u64,
) -> Result<(), LinkError> {
    (support(target).isa.link)(field, relocation, place, address).ok_or(LinkError {
        relocation,
        place,
        address,
    })
}

/// A relocation cannot name an address: that is out of its reach or wrongly aligned, or the bytes
/// are too few.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkError {
    relocation: Relocation,
    place: u64,
    address: u64,
}

impl fmt::Display for LinkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { relocation: Relocation { symbol, .. }, place, address } = self;
        write!(f, "the code at {place:#x} cannot name {symbol:?} at {address:#x}")
    }
}

impl std::error::Error for LinkError {}

//! The register allocation problem and its answer.
//!
//! A [`Machine`] describes the registers. A [`Function`] is SSA code over [`Value`]s whose
//! instructions are opaque but for their [`Operand`]s; make one with a [`Builder`], or by
//! implementing [`Source`] over your own instructions. An [`Allocation`] gives every operand a
//! [`Location`] and adds the moves and reference maps. The [`text`] module reads and writes all
//! three as `.lir` files.
//!
//! ```
//! use phinch_lir::{Builder, Constraint, Kind, MachineBuilder, Operand};
//!
//! let mut machine = MachineBuilder::new();
//! let int = machine.class("int", 8);
//! let r0 = machine.register(int, 0, "r0");
//! machine.register(int, 1, "r1");
//! let machine = machine.finish()?;
//!
//! let mut builder = Builder::new(&machine, "negate");
//! let (input, result) = (builder.value(Kind::Plain(int)), builder.value(Kind::Plain(int)));
//! let entry = builder.block();
//! builder.start(entry);
//! builder.push("args", [Operand::write(input, Constraint::Fixed(r0))]);
//! builder.push("neg", [
//!     Operand::read(input, Constraint::Register),
//!     Operand::write(result, Constraint::Tied(0)),
//! ]);
//! builder.push("ret", [Operand::read(result, Constraint::Fixed(r0))]);
//! assert!(builder.finish()?.to_string().contains("neg use v0 reg, def v1:int reuse(0)"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What one instruction does, in order
//!
//! 1. Early defs are written.
//! 2. Early uses are read.
//! 3. Clobbered registers lose their contents.
//! 4. At a safepoint the collector reads and rewrites each location in the map. A reference in any
//!    other location is stale from here on.
//! 5. Late defs are written.
//! 6. Late uses are read.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod allocation;
mod builder;
mod error;
mod function;
mod group;
mod index;
pub mod limits;
mod location;
mod machine;
mod moves;
mod operand;
mod register;
mod source;
pub mod text;

pub use allocation::{Allocation, Counts, DebugLocation, Extent, MapEntry, SharedMap};
#[doc(hidden)]
pub use builder::bulk::{Bulk, Form};
pub use builder::{Builder, InstructionBuilder};
pub use error::{Defect, Malformed, Site};
pub use function::{DebugLabel, Definition, Function, Kind};
pub use group::Group;
pub use index::{Block, Edge, IndexRange, Instruction, Slot, Value};
pub use location::Location;
pub use machine::{Machine, MachineBuilder, MachineError};
pub use moves::{EdgeMove, Move};
pub use operand::{Constraint, Operand};
pub use register::{Class, Register, RegisterSet, Subset};
pub use source::Source;

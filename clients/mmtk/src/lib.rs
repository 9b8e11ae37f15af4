//! Runs Phinch's code on [MMTk](https://www.mmtk.io)'s generational, moving collectors, through the
//! public API of each.
//!
//! | Module | Does |
//! |---|---|
//! | `objects` | Lays out objects, for both sides, and writes the barrier's fast path in HIR |
//! | `mutator` | Gives a thread's compiled code its allocation buffer, and the barrier's slow path |
//! | `world` | Stops the threads for MMTk's own, and hands over their roots |
//! | `binding` | Implements MMTk's traits with those |
//!
//! `tests/kernels.rs` shows it at work. MMTk allows one heap in a process.

mod binding;
mod mutator;
mod objects;
mod world;

pub use mutator::Mutator;
pub use objects::Model;
pub use world::{collections, serve, start};

/// What MMTk knows this runtime by.
#[derive(Default)]
pub(crate) struct Phinch;

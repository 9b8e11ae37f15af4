//! The data structures: modules, functions and operations.

mod access;
mod edit;
mod effects;
mod function;
mod known;
mod module;
mod names;
mod op;
mod operators;
mod rewrite;
mod states;

pub use access::Access;
pub use effects::Effects;
pub use function::{Definition, FrameState, Function, SourcePosition};
pub use known::Seal;
pub(crate) use known::{Known, Stamp};
pub use module::{Environment, Module, Signature};
pub(crate) use names::Name;
pub use op::{BlockList, Callee, Condition, Exit, Guard, Inspected, Op, TrapCode};
pub use operators::{AtomicOp, BinaryOp, CheckedOp, Comparison, Conversion, UnaryOp, Width};
pub use states::Origin;
pub(crate) use states::VirtualObjects;

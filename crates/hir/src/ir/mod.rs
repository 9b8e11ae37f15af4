//! The data structures: modules, functions and operations.

mod edit;
mod effects;
mod function;
mod known;
mod module;
mod names;
mod op;
mod operators;

pub use effects::Effects;
pub use function::{Definition, FrameState, Function, SourcePosition};
pub use known::Seal;
pub(crate) use known::{Known, Stamp};
pub use module::{Environment, Module, Signature};
pub(crate) use names::Name;
pub use op::{Access, BlockList, Condition, Exit, Guard, Op, TrapCode};
pub use operators::{BinaryOp, CheckedOp, Comparison, Conversion, UnaryOp, Width};

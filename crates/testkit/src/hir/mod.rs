//! Random HIR programs, and functions whose shape is hard on SSA construction or on the optimiser.

mod control;
mod exits;
mod fusions;
mod generate;
mod host;
mod idioms;
mod plain_shapes;
mod program;
mod references;
mod script;
mod shapes;
mod statements;

pub use host::{Outcome, RandomHost, World, mix};
pub use plain_shapes::PlainShape;
pub use program::RandomProgram;
pub use script::{Script, Step};
pub use shapes::Shape;

//! Random HIR programs, and functions whose shape is hard on SSA construction.

mod generate;
mod script;
mod shapes;
mod statements;

pub use generate::{RandomProgram, mix};
pub use script::{Script, Step};
pub use shapes::Shape;

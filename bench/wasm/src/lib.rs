//! A WebAssembly front end on Phinch's public API. It is a test vehicle, not a product.
//!
//! It takes WebAssembly 2.0 without vectors. A module may import functions and constants from its
//! [`Host`], but shares no memory or table with another.
//!
//! Code does not depend on the instance that runs it. Every function takes the address of the linear
//! memory first, and finds the rest of the instance below that address: see `layout`.

mod declarations;
mod helper;
mod instance;
mod layout;
mod memory;
mod module;
mod regions;
mod translate;

pub use instance::{Host, Instance, Unlinkable};
pub use module::{Module, Times, Translation};

//! Compiles Phinch's HIR to native code, and runs it.
//!
//! ```
//! use phinch_hir::{Datum, Module};
//! use phinch_jit::{Options, compile};
//!
//! let mut module: Module = "
//!     func @square(%n: i64) -> i64 {
//!     entry:
//!       %product = mul %n, %n
//!       return %product
//!     }"
//! .parse()?;
//! let program = compile(&mut module, &Options::new())?;
//!
//! let square = module.function_named("square").unwrap();
//! assert_eq!(program.call(&mut (), square, &[Datum::I64(12)])?, [Datum::I64(144)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | turn functions into [`Code`], on any thread | [`compile_module`], [`Compiler`], [`Options`] |
//! | say how objects are laid out | [`ObjectModel`] |
//! | load, call, replace and free code | [`Program`] |
//! | allocate, collect, deoptimise, and supply functions | [`Runtime`], [`Program::visit_roots`] |

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("phinch-jit needs x86-64 Linux; elsewhere, turn off the `jit` feature of `phinch`");

mod call_error;
mod host;
mod module;
mod program;
mod runtime;
mod state;

pub use call_error::CallError;
pub use module::{compile, compile_trusted};
#[cfg(feature = "object-file")]
pub use phinch_codegen::object_file;
pub use phinch_codegen::{
    Code, Compiler, Error, InvalidTag, ObjectModel, Options, PhaseTimes, Tag, Target,
    UnknownTarget, compile_module, limits,
};
#[doc(hidden)]
pub use phinch_codegen::{Piece, Trace};
pub use program::{Interrupter, Program};
pub use runtime::Runtime;

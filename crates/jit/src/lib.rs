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

mod code;
mod compiler;
mod error;
#[cfg(feature = "disassemble")]
mod listing;
mod model;
mod module;
#[cfg(feature = "object-file")]
mod object_file;
mod options;
mod program;
mod runtime;
mod state;
mod survey;
mod tables;
mod trace;
mod type_test;
mod x64;

/// All that the rest of the crate knows of a processor goes through this name.
use x64 as target;

pub use code::Code;
pub use compiler::{Compiler, PhaseTimes};
pub use error::{CallError, Error};
pub use model::{ObjectModel, Tag};
pub use module::{compile, compile_module, compile_trusted};
#[cfg(feature = "object-file")]
pub use object_file::object_file;
pub use options::Options;
pub use program::{Interrupter, Program};
pub use runtime::Runtime;
#[doc(hidden)]
pub use trace::{Piece, Trace};

/// The largest programs that Phinch takes. Anything larger is refused with an [`Error`].
pub mod limits {
    /// Functions declared in one [`Program`](crate::Program).
    pub const FUNCTIONS: usize = (1 << 20) - 1;
    /// Bytes of code in one [`Program`](crate::Program) at one time.
    pub const CODE_BYTES: usize = 1 << 30;
    /// Bytes in one function's frame.
    pub const FRAME_BYTES: usize = 1 << 30;
}

//! Compiles Phinch's HIR to machine code for x86-64 or AArch64, on any host. It runs nothing.
//!
//! ```
//! use phinch_codegen::{Options, compile_module};
//!
//! let mut module: phinch_hir::Module = "
//!     func @same(%n: i64) -> i64 {
//!     entry:
//!       return %n
//!     }"
//! .parse()?;
//! let options = Options::new().target("x86_64-pc-windows-msvc".parse()?);
//! let code = compile_module(&mut module, &options)?;
//! assert_eq!(code[0].bytes(), [0x48, 0x8b, 0xc1, 0xc3]); // mov rax, rcx; ret
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | turn functions into [`Code`], on any thread | [`compile_module`], [`Compiler`], [`Options`], [`Target`] |
//! | say how objects are laid out | [`ObjectModel`], [`WriteBarrier`] |
//! | run the code on Linux | the package `phinch-jit` |
//! | load it yourself | [`loader`] |
//! | run it among Cranelift's functions | [`foreign`] |

#![forbid(unsafe_code)]

mod aarch64;
#[cfg(feature = "check-code")]
mod audit;
mod backend;
mod barrier;
mod code;
mod compiler;
mod convention;
mod debug_image;
mod emit;
mod error;
mod exit_steps;
mod expand;
pub mod foreign;
mod frame;
mod input;
mod instruction;
mod isa;
pub mod limits;
#[cfg(feature = "disassemble")]
mod listing;
pub mod loader;
mod lower;
mod model;
mod module;
#[cfg(feature = "object-file")]
mod object_file;
mod options;
mod saved;
mod state;
mod survey;
mod tables;
mod tag;
mod target;
mod trace;
mod type_test;
mod unwind;
mod x64;

#[cfg(feature = "check-code")]
pub use audit::{CodeFault, CodeFaultKind};
pub use barrier::WriteBarrier;
pub use code::Code;
pub use compiler::{Compiler, PhaseTimes};
pub use error::Error;
pub use model::{Compression, ObjectModel};
pub use module::compile_module;
#[cfg(feature = "object-file")]
pub use object_file::object_file;
pub use options::Options;
pub use saved::UnreadableCode;
pub use tag::{InvalidTag, Tag};
pub use target::{Target, UnknownTarget};
#[doc(hidden)]
pub use trace::{Piece, Trace};

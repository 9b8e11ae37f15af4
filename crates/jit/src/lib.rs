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
//! | enter and leave compiled code quickly | [`Entry`], [`BareEntry`], [`HelperContext`] |
//! | run one copy of the code on many threads, and stop them | [`SharedCode`] |
//! | suspend a stack | [`Coroutine`] |
//!
//! Code can be made on any host. [`Program`] and what goes with it exist only on Linux.

#[cfg(all(target_os = "linux", not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("phinch-jit loads code only on x86-64 and AArch64; use phinch-codegen instead");

mod call_error;
#[cfg(target_os = "linux")]
mod frames;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod module;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
mod shared;
#[cfg(target_os = "linux")]
mod state;
#[cfg(target_os = "linux")]
mod store;

pub use call_error::CallError;
#[cfg(target_os = "linux")]
pub use frames::StackFrame;
#[cfg(target_os = "linux")]
pub use module::{compile, compile_trusted};
#[cfg(feature = "object-file")]
pub use phinch_codegen::object_file;
pub use phinch_codegen::{
    Code, Compiler, Compression, Error, InvalidTag, ObjectModel, Options, PhaseTimes, Tag, Target,
    UnknownTarget, UnreadableCode, WriteBarrier, compile_module, limits,
};
#[cfg(feature = "check-code")]
pub use phinch_codegen::{CodeFault, CodeFaultKind};
#[doc(hidden)]
pub use phinch_codegen::{Piece, Trace};
#[cfg(target_os = "linux")]
pub use program::{
    BareEntry, Coroutine, Entry, HelperContext, Interrupter, Left, Mark, Outcome, Program, Resumed,
    Runtime,
};
#[cfg(target_os = "linux")]
pub use shared::{SharedCode, Stopped, StoppedThread};

//! The programs that the benchmarks compile and run, and all else that the harness shares with the
//! processes that it starts.
//!
//! Nobody else's source is kept here: [`Program::wasm`] gets it from crates.io or npm on first use,
//! builds it if need be, and keeps the module in the [`data`] folder.

pub mod clock;
pub mod contender;
pub mod data;
mod program;
#[cfg(feature = "recording")]
pub mod recording;
pub mod registry;
pub mod report;
pub mod tool;
pub mod wasi;
mod workload;

pub use program::Program;
pub use workload::{Invocation, Scale, WORKLOADS, Workload};

//! What the engine prints, as JSON, for the harness to read.

use serde::{Deserialize, Serialize};

/// The result of compiling a module.
#[derive(Debug, Serialize, Deserialize)]
pub struct Compiled {
    /// From module bytes to a linked image.
    pub seconds: f64,
    /// The part of that spent in the register allocator and its verifier.
    pub allocator_seconds: f64,
}

/// The result of running a compiled module.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ran {
    /// What it wrote to standard output.
    pub output: String,
    /// The time in the program, without loading and instantiation.
    pub seconds: f64,
    /// Where its code was mapped.
    pub text_address: usize,
}

/// Where the code is in a compiled module's file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The code's start.
    pub text_offset: usize,
    /// The code's length, with trampolines and padding.
    pub text_bytes: usize,
    /// The WebAssembly functions, in order of address.
    pub functions: Vec<Symbol>,
}

/// A WebAssembly function's place in a compiled module.
#[derive(Debug, Serialize, Deserialize)]
pub struct Symbol {
    /// Its name, or its index if it has none.
    pub name: String,
    /// Its start, from the start of the module's code.
    pub offset: usize,
    /// Its length.
    pub bytes: usize,
}

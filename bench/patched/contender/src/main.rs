//! Patched Wasmtime at its defaults, as a contender that serves the module named on its command line.

mod served;

use anyhow::{Context, Result};
use std::path::PathBuf;

fn main() -> Result<()> {
    served::stop_timing_passes();
    let wasm = PathBuf::from(std::env::args_os().nth(1).context("usage: bench-contender WASM")?);
    served::compile(&wasmtime::Config::new(), &bench_corpus::data::read(&wasm)?)
}

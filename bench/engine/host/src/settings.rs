//! How Wasmtime is set up. An edit here makes the harness record and compile everything again.

use anyhow::Result;
use wasmtime::{Config, Engine};

/// Wasmtime's defaults, but for a fixed processor: figures then agree from machine to machine, and
/// the code has no AVX-512, which Valgrind cannot run.
pub(crate) fn engine(triple: &str) -> Result<Engine> {
    let mut config = Config::new();
    config.target(triple)?;
    if triple.starts_with("x86_64") {
        for feature in ["x86-64-v3", "has_avx"] {
            // SAFETY: Wasmtime refuses to load code that needs a feature which the processor lacks.
            unsafe { config.cranelift_flag_enable(feature) };
        }
    }
    Ok(Engine::new(&config)?)
}

//! Transcripts of what Wasmtime does with test programs.
//!
//! This package is built twice, with Phinch patched in and without. The two must tell the same story.

pub mod random;
pub mod spec;

use wasmtime::Config;

/// The lines of `spec TARGET` or of `random FIRST END`.
pub fn transcript(arguments: &[&str]) -> Vec<String> {
    let seed = |text: &str| text.parse().expect("a seed is a number");
    match *arguments {
        ["spec", target] => spec::transcript(&config(target), spec::files()),
        ["random", first, end] => random::transcript(seed(first)..seed(end)),
        _ => panic!("usage: spec TARGET | random FIRST END"),
    }
}

/// Wasmtime's defaults for a target triple or `native`, with the proposals that have tests.
/// `allocator` is native too, with a setting that leaves Phinch only the registers.
pub fn config(target: &str) -> Config {
    let mut config = Config::new();
    match target {
        "native" => {}
        // SAFETY: the flag only adds a table.
        "allocator" => _ = unsafe { config.cranelift_flag_enable("machine_code_cfg_info") },
        _ => _ = config.target(target).expect("the target is built in"),
    }
    config
        .wasm_function_references(true)
        .wasm_gc(true)
        .wasm_exceptions(true)
        .wasm_wide_arithmetic(true)
        .shared_memory(true);
    config
}

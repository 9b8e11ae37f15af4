//! A module of Wasmtime's as a contender. The harness has this file too, for stock Wasmtime.

#[path = "../../../engine/host/src/run.rs"]
mod run;

use anyhow::Result;
use bench_corpus::Invocation;
use bench_corpus::contender::{Contender, Text, serve};
use bench_corpus::report::{Ran, Symbol};
use cranelift_codegen::timing::{Pass, Profiler, set_thread_profiler};
use std::any::Any;
use wasmtime::{Config, Engine, Module};

/// Cranelift reads the clock round each of its passes, unless it is given another profiler.
pub(crate) fn stop_timing_passes() {
    struct Idle;

    impl Profiler for Idle {
        fn start_pass(&self, _: Pass) -> Box<dyn Any> {
            Box::new(())
        }
    }

    set_thread_profiler(Box::new(Idle));
}

pub(crate) fn compile(config: &Config, wasm: &[u8]) -> Result<()> {
    let engine = Engine::new(config)?;
    serve(|| Ok(Served(Module::from_binary(&engine, wasm)?)))
}

pub(crate) struct Served(pub(crate) Module);

impl Contender for Served {
    fn run(&self, invocation: Invocation) -> Result<Ran> {
        run::run(&self.0, invocation)
    }

    fn text(&self) -> Text {
        let functions = self.0.functions().map(|function| Symbol {
            name: function.name.unwrap_or_else(|| format!("function{}", function.index.as_u32())),
            offset: function.offset,
            bytes: function.len,
        });
        Text { bytes: self.0.text().to_vec(), functions: functions.collect() }
    }
}

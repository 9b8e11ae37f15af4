//! Stock Wasmtime as a contender. It is built without `parallel-compilation`, so it has one thread.

#[path = "../../engine/host/src/run.rs"]
mod run;
#[path = "../../engine/host/src/settings.rs"]
mod settings;

use anyhow::Result;
use bench_contender::{Contender, Text, serve};
use bench_corpus::report::{Ran, Symbol};
use bench_corpus::{Invocation, data};
use clap::Parser;
use std::path::PathBuf;
use wasmtime::{Config, Engine, Module, Strategy};

#[derive(Parser)]
enum Command {
    /// Serves a module at Wasmtime's default settings.
    Cranelift { wasm: PathBuf },
    /// Serves a module with Winch.
    Winch { wasm: PathBuf },
    /// Compiles a module for a processor that Valgrind can play, and saves it.
    Save { wasm: PathBuf, image: PathBuf },
    /// Serves a saved module.
    Load { image: PathBuf },
}

fn main() -> Result<()> {
    let countable = || settings::engine("x86_64-unknown-linux-gnu");
    match Command::parse() {
        Command::Cranelift { wasm } => compile(&Config::new(), &data::read(&wasm)?),
        Command::Winch { wasm } => {
            compile(Config::new().strategy(Strategy::Winch), &data::read(&wasm)?)
        }
        Command::Save { wasm, image } => {
            data::write(&image, countable()?.precompile_module(&data::read(&wasm)?)?)
        }
        Command::Load { image } => {
            // SAFETY: `pipeline` passes only images that `save` wrote, and never changes one.
            serve(|| Ok(Stock(unsafe { Module::deserialize_file(&countable()?, image) }?)))
        }
    }
}

fn compile(config: &Config, wasm: &[u8]) -> Result<()> {
    let engine = Engine::new(config)?;
    serve(|| Ok(Stock(Module::from_binary(&engine, wasm)?)))
}

struct Stock(Module);

impl Contender for Stock {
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

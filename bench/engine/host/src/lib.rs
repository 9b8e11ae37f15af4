//! The engine's commands: compile a module with a chosen allocator, record it, or run it.
//!
//! Each prints one report as JSON. The harness is the only intended caller.

mod allocator;
mod run;
mod settings;

pub use allocator::Allocator;

use anyhow::Result;
use bench_corpus::clock::thread_seconds;
use bench_corpus::data;
use bench_corpus::report::{Compiled, Layout, Symbol};
use clap::{Parser, ValueEnum};
use settings::engine;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::{Engine, Module};

#[derive(Parser)]
enum Command {
    /// Compiles a module for this machine.
    Compile { allocator: Choice, wasm: PathBuf, image: PathBuf },
    /// Writes every function that Cranelift hands to its allocator.
    Record { triple: String, wasm: PathBuf, recordings: PathBuf },
    /// Runs a compiled module. The invocation is a file of JSON.
    Run { image: PathBuf, invocation: PathBuf },
    /// Tells where the code is in a compiled module.
    Layout { image: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    Ion,
    Phinch,
}

/// Runs the command line, with `phinch` as the alternative to Ion.
pub fn main(phinch: Allocator) -> ExitCode {
    execute(Command::parse(), phinch).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn execute(command: Command, phinch: Allocator) -> Result<()> {
    let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let report = match command {
        Command::Compile { allocator, wasm, image } => {
            let allocator = match allocator {
                Choice::Ion => allocator::ion(),
                Choice::Phinch => phinch,
            };
            allocator::install(allocator);
            serde_json::to_string(&compile(&engine(&host)?, &wasm, &image)?)?
        }
        Command::Record { triple, wasm, recordings } => {
            let (engine, wasm) = (engine(&triple)?, data::read(&wasm)?);
            let file = allocator::record(|| Ok(engine.precompile_module(&wasm).map(drop)?))?;
            return data::write(&recordings, file);
        }
        Command::Run { image, invocation } => {
            let invocation = serde_json::from_slice(&data::read(&invocation)?)?;
            serde_json::to_string(&run::run(&load(&engine(&host)?, &image)?, invocation)?)?
        }
        Command::Layout { image } => {
            serde_json::to_string(&layout(&load(&engine(&host)?, &image)?))?
        }
    };
    println!("{report}");
    Ok(())
}

fn compile(engine: &Engine, wasm: &Path, image: &Path) -> Result<Compiled> {
    let wasm = data::read(wasm)?;
    let start = thread_seconds();
    let bytes = engine.precompile_module(&wasm)?;
    let seconds = thread_seconds() - start;
    data::write(image, bytes)?;
    Ok(Compiled { seconds, allocator_seconds: allocator::seconds_spent() })
}

fn load(engine: &Engine, image: &Path) -> Result<Module> {
    // SAFETY: the harness passes only images that `compile` wrote, and never changes one in place.
    Ok(unsafe { Module::deserialize_file(engine, image) }?)
}

fn layout(module: &Module) -> Layout {
    let functions = module.functions().map(|function| Symbol {
        name: function.name.unwrap_or_else(|| format!("function{}", function.index.as_u32())),
        offset: function.offset,
        bytes: function.len,
    });
    Layout {
        text_offset: module.text().as_ptr() as usize - module.image_range().start as usize,
        text_bytes: module.text().len(),
        functions: functions.collect(),
    }
}

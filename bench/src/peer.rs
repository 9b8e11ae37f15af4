//! Stock Wasmtime as a contender, with all turned off that `bench/wasm` does not do and that can be.

#[path = "../patched/contender/src/served.rs"]
mod served;

pub(crate) use served::stop_timing_passes;

use anyhow::Result;
use bench_corpus::contender::{Foreign, serve};
use bench_corpus::data;
use object::{Object, ObjectSymbol};
use served::{Served, compile};
use std::path::PathBuf;
use wasmtime::{Config, Engine, Module, OptLevel, Strategy};

/// Saved modules depend on this file.
pub(crate) const FINGERPRINT: &str = include_str!("peer.rs");

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Serves a module with Cranelift.
    Cranelift {
        wasm: PathBuf,
        /// Use `opt_level=none`, and not `speed`.
        #[arg(long)]
        no_optimize: bool,
        /// Compile for this triple, and load nothing.
        #[arg(long)]
        target: Option<String>,
    },
    /// Serves a module at Wasmtime's defaults, with nothing turned off.
    Default { wasm: PathBuf },
    /// Serves a module with Winch.
    Winch { wasm: PathBuf },
    /// Compiles a module for a processor that Valgrind can play, and saves it.
    Save { wasm: PathBuf, image: PathBuf },
    /// Serves a saved module.
    Load { image: PathBuf },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        let mut config = lean_config();
        match self {
            Self::Cranelift { wasm, no_optimize, target } => {
                let level = if no_optimize { OptLevel::None } else { OptLevel::Speed };
                config.cranelift_opt_level(level);
                match target {
                    Some(triple) => cross_compile(config.target(&triple)?, &data::read(&wasm)?),
                    None => compile(&config, &data::read(&wasm)?),
                }
            }
            Self::Default { wasm } => compile(&Config::new(), &data::read(&wasm)?),
            Self::Winch { wasm } => {
                // Winch knows only lazy tables.
                compile(config.strategy(Strategy::Winch).table_lazy_init(true), &data::read(&wasm)?)
            }
            Self::Save { wasm, image } => {
                data::write(&image, countable(config)?.precompile_module(&data::read(&wasm)?)?)
            }
            Self::Load { image } => {
                let engine = countable(config)?;
                // SAFETY: the harness passes only images that `save` wrote, and never changes one.
                serve(|| Ok(Served(unsafe { Module::deserialize_file(&engine, image) }?)))
            }
        }
    }
}

fn lean_config() -> Config {
    let mut config = Config::new();
    config.native_unwind_info(false).generate_address_map(false).table_lazy_init(false);
    for guard in ["enable_heap_access_spectre_mitigation", "enable_table_access_spectre_mitigation"]
    {
        // SAFETY: the modules are trusted, and these guards change no result.
        unsafe { config.cranelift_flag_set(guard, "false") };
    }
    config
}

/// Valgrind cannot run AVX-512.
fn countable(mut config: Config) -> Result<Engine> {
    config.target("x86_64-unknown-linux-gnu")?;
    for feature in ["x86-64-v3", "has_avx"] {
        // SAFETY: Wasmtime refuses to load code that needs a feature which the processor lacks.
        unsafe { config.cranelift_flag_enable(feature) };
    }
    Ok(Engine::new(&config)?)
}

fn cross_compile(config: &Config, wasm: &[u8]) -> Result<()> {
    let engine = Engine::new(config)?;
    serve(|| {
        let image = engine.precompile_module(wasm)?;
        let file = object::read::elf::ElfFile64::<object::Endianness>::parse(&*image)?;
        let is_body = |name: &str| name.starts_with("wasm[0]::function[");
        let bodies = file.symbols().filter(|symbol| symbol.name().is_ok_and(is_body));
        Ok(Foreign(bodies.map(|symbol| symbol.size() as usize).collect()))
    })
}

//! Builds and drives `bench/engine`: Wasmtime with an allocator chosen at run time.
//!
//! Its regalloc2 is a shim: a copy of the stock crate, made here, whose `run_with_ctx` calls a hook.
//! Cranelift therefore does not depend on Phinch, and Ion is the stock Ion. The shim is generated
//! because a second package named `regalloc2` in the repository would make the git URL in users'
//! `[patch]` lines ambiguous.

use anyhow::{Result, ensure};
use bench_corpus::report::{Compiled, Layout, Ran};
use bench_corpus::{Invocation, data, registry, tool};
use serde::de::DeserializeOwned;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const REGALLOC2_VERSION: &str = "0.15.4";

/// The allocator that Cranelift uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Ion,
    Phinch,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Ion, Self::Phinch];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ion => "ion",
            Self::Phinch => "phinch",
        }
    }
}

pub(crate) struct Engine {
    /// A copy, named by its hash, that no later build overwrites.
    pub(crate) binary: PathBuf,
}

impl Engine {
    /// Brings the engine up to date with Phinch. The first build takes some minutes.
    pub(crate) fn build() -> Result<Self> {
        cargo("build", &["--release".to_owned()])?;
        let built = data::folder("engine-target")?.join("release/bench-engine");
        let binary = data::cached("engines", "engine", data::read(&built)?, |copy| {
            Ok(fs::copy(&built, copy).map(drop)?)
        })?;
        Ok(Self { binary })
    }

    pub(crate) fn record(&self, triple: &str, wasm: &Path, recordings: &Path) -> Result<()> {
        let mut command = Command::new(&self.binary);
        tool::output(command.args(["record", triple]).args([wasm, recordings])).map(drop)
    }

    pub(crate) fn compile(&self, side: Side, wasm: &Path, image: &Path) -> Result<Compiled> {
        self.ask(&["compile".as_ref(), side.name().as_ref(), wasm.as_ref(), image.as_ref()])
    }

    pub(crate) fn layout(&self, image: &Path) -> Result<Layout> {
        self.ask(&["layout".as_ref(), image.as_ref()])
    }

    pub(crate) fn run(&self, image: &Path, invocation: &Invocation) -> Result<Ran> {
        run_with(Command::new(&self.binary), image, invocation)
    }

    fn ask<Report: DeserializeOwned>(&self, arguments: &[&OsStr]) -> Result<Report> {
        let report = tool::output(Command::new(&self.binary).args(arguments))?;
        Ok(serde_json::from_slice(&report)?)
    }
}

/// Runs a compiled module. `engine` is the engine's binary, perhaps under another tool.
pub(crate) fn run_with(mut engine: Command, image: &Path, invocation: &Invocation) -> Result<Ran> {
    let name = format!("{}.json", invocation.arguments[0]);
    let file = data::folder("invocations")?.join(format!("{:016x}-{name}", data::hash(invocation)));
    if !file.exists() {
        data::write_whole(&file, |partial| data::write(partial, serde_json::to_vec(invocation)?))?;
    }
    let report = tool::output(engine.arg("run").arg(image).arg(file))?;
    Ok(serde_json::from_slice(&report)?)
}

/// All that Cranelift's output depends on, but for the module and the allocator.
pub(crate) fn compiler_fingerprint() -> Result<String> {
    let lock = source("engine/Cargo.lock")?;
    let compilers = lock.split("[[package]]\nname = ").filter(|package| {
        ["\"cranelift", "\"wasmtime", "\"regalloc2"].iter().any(|name| package.starts_with(name))
    });
    let versions = compilers.flat_map(|package| package.lines().take(2));
    Ok(String::from_iter(versions) + &source("engine/host/src/settings.rs")?)
}

/// All that a run depends on, but for the compiled module and the invocation.
pub(crate) fn host_fingerprint() -> Result<String> {
    Ok(source("engine/host/src/run.rs")? + &source("corpus/src/wasi.rs")?)
}

fn source(file: &str) -> Result<String> {
    Ok(String::from_utf8(data::read(&data::bench_folder().join(file))?)?)
}

pub(crate) fn cargo(subcommand: &str, arguments: &[String]) -> Result<()> {
    // A JSON string is also a TOML string.
    let shim = serde_json::to_string(&generate_shim()?)?;
    let mut cargo = Command::new("cargo");
    cargo
        .current_dir(data::bench_folder().join("engine"))
        .env("CARGO_TARGET_DIR", data::folder("engine-target")?)
        .args([subcommand, "--config", &format!("patch.crates-io.regalloc2.path={shim}")])
        .args(arguments);
    tool::output(&mut cargo).map(drop)
}

fn generate_shim() -> Result<PathBuf> {
    const ENTRY: &str = "pub fn run_with_ctx";
    let (stock, shim) =
        (registry::crate_source("regalloc2", REGALLOC2_VERSION)?, data::folder("shim")?);
    let mut pending = vec![PathBuf::from("Cargo.toml"), PathBuf::from("src")];
    while let Some(path) = pending.pop() {
        if stock.join(&path).is_dir() {
            for entry in fs::read_dir(stock.join(&path))? {
                pending.push(path.join(entry?.file_name()));
            }
            continue;
        }
        let mut text = String::from_utf8(data::read(&stock.join(&path))?)?;
        if path == Path::new("src/lib.rs") {
            ensure!(text.contains(ENTRY), "regalloc2 has no `{ENTRY}` to replace");
            let (stock, hook) =
                (text.replace(ENTRY, "pub fn run_builtin"), source("engine/hook.rs")?);
            text = format!("#![allow(warnings)]\n{stock}{hook}");
        }
        data::write(&shim.join(path), text)?;
    }
    Ok(shim)
}

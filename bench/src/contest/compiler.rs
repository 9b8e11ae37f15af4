//! The compilers, and how each is built and started.

use anyhow::{Context, Result};
use bench_corpus::{data, tool};
use serde::Serialize;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The first release, which `release` and `plain` measure against.
const RELEASE: &str = "57b3e1f";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Compiler {
    /// Wasmtime's Cranelift at `opt_level=speed`
    Cranelift,
    /// The same at `opt_level=none`
    CraneliftNone,
    /// Phinch as first released
    Release,
    /// Phinch at its defaults
    Phinch,
    /// Phinch with its optimiser off
    PhinchOff,
    /// Wasmtime's baseline compiler
    Winch,
    /// Wasmtime at its defaults
    #[value(skip)]
    Stock,
    /// The same after `phinch patch`
    #[value(skip)]
    Patched,
}

impl fmt::Display for Compiler {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Cranelift => "Cranelift",
            Self::CraneliftNone => "Cranelift none",
            Self::Release => "release",
            Self::Phinch => "Phinch",
            Self::PhinchOff => "Phinch off",
            Self::Winch => "Winch",
            Self::Stock => "stock",
            Self::Patched => "patched",
        })
    }
}

/// Where the compilers' binaries are. Each is brought up to date when it is first needed.
#[derive(clap::Args)]
pub(crate) struct Binaries {
    /// Measure this build of `bench-subject`, such as another checkout's, and build none
    #[arg(long, value_name = "BINARY")]
    subject: Option<PathBuf>,
    #[arg(skip)]
    working_tree: OnceLock<PathBuf>,
    #[arg(skip)]
    release: OnceLock<PathBuf>,
    #[arg(skip)]
    patched: OnceLock<PathBuf>,
}

impl Binaries {
    /// The binary, and the arguments that make it this compiler.
    pub(crate) fn find(&self, compiler: Compiler) -> Result<(PathBuf, &'static [&'static str])> {
        let peer = std::env::current_exe;
        let subject = || match &self.subject {
            Some(binary) => Ok(binary.clone()),
            None => once(&self.working_tree, || build_subject(data::bench_folder(), &[])),
        };
        Ok(match compiler {
            Compiler::Cranelift => (peer()?, &["peer", "cranelift"]),
            Compiler::CraneliftNone => (peer()?, &["peer", "cranelift", "--no-optimize"]),
            Compiler::Winch => (peer()?, &["peer", "winch"]),
            Compiler::Stock => (peer()?, &["peer", "default"]),
            Compiler::Patched => (once(&self.patched, build_patched)?, &[]),
            Compiler::Release => (once(&self.release, build_release)?, &[]),
            Compiler::Phinch => (subject()?, &[]),
            Compiler::PhinchOff => (subject()?, &["--no-optimize"]),
        })
    }

    /// The command that serves `module`.
    pub(crate) fn command(
        &self,
        compiler: Compiler,
        flags: &[&str],
        module: &Path,
    ) -> Result<Command> {
        let (binary, arguments) = self.find(compiler)?;
        let mut command = Command::new(binary);
        command.args(arguments).args(flags).arg(module);
        Ok(command)
    }
}

fn once(built: &OnceLock<PathBuf>, build: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    match built.get() {
        Some(binary) => Ok(binary.clone()),
        None => build().map(|binary| built.get_or_init(|| binary).clone()),
    }
}

fn build_subject(workspace: &Path, flags: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(workspace).args(["build", "--release", "--package=bench-subject"]);
    tool::output(cargo.arg("--target-dir=target").args(flags))?;
    Ok(workspace.join("target/release/bench-subject"))
}

fn build_patched() -> Result<PathBuf> {
    let workspace = data::bench_folder().join("patched");
    let mut cargo = Command::new(workspace.join("cargo"));
    tool::output(cargo.args([
        "build",
        "--release",
        "--package=bench-contender",
        "--target-dir=target",
    ]))?;
    Ok(workspace.join("target/release/bench-contender"))
}

/// Lays today's subject and front end over the release's crates, so that only Phinch differs.
fn build_release() -> Result<PathBuf> {
    let (ours, root) = (data::bench_folder(), data::folder("release")?.join(RELEASE));
    if !root.exists() {
        data::write_whole(&root, |folder| export_release(ours, folder))
            .with_context(|| format!("the release is taken from git's history, at {RELEASE}"))?;
    }
    let (workspace, manifest) = (root.join("bench"), data::read(&ours.join("Cargo.toml"))?);
    let (shared, _) = str::from_utf8(&manifest)?.split_once("[package]").context("no package")?;
    data::write(&workspace.join("Cargo.toml"), shared)?;
    data::write(&workspace.join("Cargo.lock"), data::read(&ours.join("Cargo.lock"))?)?;
    for package in ["corpus", "subject", "wasm"] {
        mirror(&ours.join(package), &workspace.join(package))?;
    }
    build_subject(&workspace, &["--features=released"])
}

fn export_release(ours: &Path, folder: &Path) -> Result<()> {
    let archive = folder.join("release.tar");
    let mut git = Command::new("git");
    git.current_dir(ours.join("..")).args(["archive", RELEASE, "--", ":!bench"]);
    data::write(&archive, tool::output(&mut git)?)?;
    tool::output(Command::new("tar").current_dir(folder).arg("-xf").arg(&archive))?;
    Ok(std::fs::remove_file(archive)?)
}

/// Copies a folder, leaving alone the files that are the same.
fn mirror(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return data::write(to, data::read(from)?);
    }
    for entry in std::fs::read_dir(from)? {
        let name = entry?.file_name();
        mirror(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}

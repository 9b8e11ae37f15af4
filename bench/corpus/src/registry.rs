//! Packages from crates.io and npm, through their ordinary clients.

use crate::{data, tool};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Has Cargo download a crate, and returns the folder of its source. Nothing in it is run.
pub fn crate_source(name: &str, version: &str) -> Result<PathBuf> {
    let manifest = data::folder("sources")?.join(name).join("Cargo.toml");
    data::write(
        &manifest,
        format!(
            "[workspace]\n\
             [package]\nname = 'fetch'\nedition = '2024'\n\
             [lib]\npath = 'none.rs'\n\
             [dependencies]\n{name} = {{ version = '={version}', default-features = false }}\n"
        ),
    )?;
    let mut cargo = Command::new("cargo");
    cargo.args(["metadata", "--quiet", "--format-version=1", "--manifest-path"]);
    let metadata = tool::output(cargo.arg(&manifest))?;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    packages
        .find(|package| package["name"] == name)
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .map(Path::to_owned)
        .with_context(|| format!("Cargo did not fetch {name} {version}"))
}

/// Copies one file out of an npm package. Nothing in the package is run.
pub fn npm_file(package: &str, file: &str, destination: &Path) -> Result<()> {
    let folder = data::folder("sources")?;
    let mut npm = Command::new("npm");
    npm.args(["pack", "--loglevel=error", "--ignore-scripts", package]);
    let archive = String::from_utf8(tool::output(npm.current_dir(&folder))?)?;
    let archive = folder.join(archive.trim());
    let mut tar = Command::new("tar");
    tar.arg("-xzOf").arg(&archive).arg(format!("package/{file}"));
    data::write(destination, tool::output(&mut tar)?)?;
    Ok(fs::remove_file(archive)?)
}

//! The folder of everything that is fetched or generated. It is safe to delete.

use anyhow::{Context, Result};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, process, thread};

/// The `bench` folder of the checkout that this binary was built from.
pub fn bench_folder() -> &'static Path {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR"));
    corpus.parent().expect("the package is inside `bench`")
}

/// The named subfolder of `bench/data`, or of `PHINCH_BENCH_DATA` if that is set. It is created.
pub fn folder(name: &str) -> Result<PathBuf> {
    let root = env::var_os("PHINCH_BENCH_DATA").filter(|root| !root.is_empty());
    let root = root.map_or_else(|| bench_folder().join("data"), PathBuf::from);
    let folder = std::path::absolute(root.join(name))?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// The file `name` in the subfolder `kind`, which `make` writes if it is missing.
///
/// The file's name includes a hash of `inputs`, which must cover all that its contents depend on:
/// then it cannot be stale. It appears only once it is complete.
pub fn cached(
    kind: &str,
    name: &str,
    inputs: impl Hash,
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let path = folder(kind)?.join(format!("{:016x}-{name}", hash(inputs)));
    if !path.exists() {
        remove_old_versions(kind, name)?;
        write_whole(&path, make)?;
    }
    Ok(path)
}

/// A hash that is the same from run to run.
pub fn hash(inputs: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(inputs)
}

/// Has `make` write a file under another name, and moves it to `path` once it is complete.
pub fn write_whole(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let writer = hash((process::id(), thread::current().id()));
    let partial = path.with_added_extension(format!("{writer:x}.partial"));
    make(&partial)?;
    Ok(fs::rename(&partial, path)?)
}

/// Recent versions are spared, because another checkout may be using them.
fn remove_old_versions(kind: &str, name: &str) -> Result<()> {
    const RECENT: Duration = Duration::from_mins(30);
    for entry in fs::read_dir(folder(kind)?)?.flatten() {
        let file = entry.file_name().to_string_lossy().into_owned();
        if file.split_once('-').is_some_and(|(_hash, rest)| rest == name)
            && entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > RECENT)
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Reads a file, naming it in any error.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file and its folders. An identical file is left alone, so that Cargo rebuilds nothing.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

//! What is asked of Cargo, which alone writes the lock file. It runs at the project's root, so that
//! the project's own configuration holds.

use super::{Result, files, manifest};
use crate::diagnostic::Diagnostic;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// How a lock file names crates.io, whichever mirror serves it.
const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";

pub(super) struct Cargo<'a> {
    root: &'a Path,
}

/// A package of the lock file.
pub(super) struct Locked {
    pub(super) version: String,
    pub(super) source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    CratesIo,
    Path,
    Other,
}

impl<'a> Cargo<'a> {
    pub(super) fn at(root: &'a Path) -> Self {
        Self { root }
    }

    /// The root of the workspace, where alone a patch counts.
    pub(super) fn locate(manifest: Option<&Path>) -> Result<PathBuf> {
        let mut command = cargo(&["locate-project", "--workspace", "--message-format=plain"]);
        if let Some(manifest) = manifest {
            command.arg("--manifest-path").arg(manifest);
        }
        let mut root = PathBuf::from(output(&mut command)?.trim_end_matches(['\r', '\n']));
        root.pop();
        Ok(root)
    }

    /// Makes the lock file, or changes it as little as the manifests allow.
    pub(super) fn settle(&self) -> Result {
        self.update(&["--workspace"])
    }

    /// Moves the lock file from the releases that `is_replaced` names to their patch. Cargo would
    /// otherwise keep what is locked, and only warn.
    pub(super) fn take_patch(&self, name: &str, is_replaced: impl Fn(&str) -> bool) -> Result {
        let stock = || -> Result<Option<Locked>> {
            let mut locked = self.locked(name)?.into_iter();
            Ok(locked.find(|it| it.source == Source::CratesIo && is_replaced(&it.version)))
        };
        if let Some(locked) = stock()? {
            self.update(&[&format!("{CRATES_IO}#{name}@{}", locked.version)])?;
        }
        stock()?.map_or(Ok(()), |locked| {
            Err(Diagnostic::at_fault(format!("Cargo does not take the patch for {name}"))
                .note(format!("`cargo tree --invert {name}@{}` shows who insists", locked.version)))
        })
    }

    /// Locks `version` in place of any other release of its series.
    pub(super) fn pin(&self, name: &str, version: &str) -> Result {
        let series = |version: &str| version.rsplit_once('.').map(|parts| parts.0.to_owned());
        let mut locked = self.locked(name)?.into_iter();
        match locked.find(|it| it.version != version && series(&it.version) == series(version)) {
            Some(other) => {
                self.update(&[&format!("{name}@{}", other.version), "--precise", version])
            }
            None => Ok(()),
        }
    }

    fn update(&self, arguments: &[&str]) -> Result {
        output(cargo(&["update"]).args(arguments).current_dir(self.root)).map(drop)
    }

    /// The lock file's packages of this name.
    pub(super) fn locked(&self, name: &str) -> Result<Vec<Locked>> {
        let text = files::read_text(&self.root.join(files::LOCK))?.unwrap_or_default();
        locked_in(&text, name)
    }

    /// Where Cargo keeps a release's source. A package of our own asks for it, because the project
    /// may be patched already, and so that nothing else is downloaded.
    pub(super) fn source_of(&self, name: &str, version: &str) -> Result<PathBuf> {
        let folder = tempfile::tempdir()
            .map_err(|error| Diagnostic::unusable(format!("cannot make a folder: {error}")))?;
        let (asker, wanted) = (folder.path().join(files::MANIFEST), format!("={version}"));
        let text = format!(
            "[workspace]\n[package]\nname = \"phinch-patch\"\nedition = \"2021\"\n\
             [lib]\npath = \"lib.rs\"\n\
             [dependencies]\n{name} = {{ version = {}, default-features = false }}\n",
            manifest::quoted(&wanted)
        );
        files::write(&asker, Some(text.as_bytes()))?;
        let lock = files::read_text(&self.root.join(files::LOCK))?;
        files::write(&folder.path().join(files::LOCK), lock.as_deref().map(str::as_bytes))?;

        let mut command = cargo(&["metadata", "--format-version=1", "--manifest-path"]);
        let answer = output(command.arg(asker).current_dir(self.root))?;
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap_or_default();
        let mut packages = answer["packages"].as_array().into_iter().flatten();
        let package = packages.find(|it| it["name"] == name && it["source"] == CRATES_IO);
        let source = package.and_then(|it| Path::new(it["manifest_path"].as_str()?).parent());
        source.map(Path::to_owned).ok_or_else(|| {
            Diagnostic::at_fault(format!("Cargo does not take {name} {version} from crates.io"))
        })
    }
}

pub(super) fn locked_in(text: &str, name: &str) -> Result<Vec<Locked>> {
    let lock = manifest::parse(text, files::LOCK)?;
    let packages = lock.get("package").and_then(|it| it.as_array_of_tables());
    let locked = packages.into_iter().flatten().filter_map(|package| {
        let field = |key| package.get(key)?.as_str();
        let source = match field("source") {
            None => Source::Path,
            Some(CRATES_IO) => Source::CratesIo,
            Some(_) => Source::Other,
        };
        let version = field("version")?.to_owned();
        (field("name")? == name).then_some(Locked { version, source })
    });
    Ok(locked.collect())
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(arguments).stdin(Stdio::null());
    command
}

fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .map_err(|error| Diagnostic::unusable(format!("cannot run Cargo: {error}")))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let subcommand = command.get_args().next().unwrap_or_default().display();
    Err(Diagnostic::unusable(format!("`cargo {subcommand}` failed"))
        .note(String::from_utf8_lossy(&output.stderr).trim()))
}

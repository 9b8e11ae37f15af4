//! Where Phinch is, and how a manifest names its packages there.

use super::files::{MANIFEST, Project};
use super::{DROP_IN, Result, hook, manifest};
use crate::diagnostic::Diagnostic;
use std::path::Path;
use toml_edit::{InlineTable, Item};

const HOOK_FOLDER: &str = "crates/cranelift/hook";
pub(super) const DROP_IN_FOLDER: &str = "dropin";

pub(super) enum Origin {
    Git(String),
    /// A checkout: absolute, or from the project's root.
    Path(String),
}

impl Origin {
    /// A relative path stays relative, so that the project and Phinch can move together.
    pub(super) fn parse(text: &str, root: &Path) -> Result<Self> {
        if text.contains("://") {
            return Ok(Self::Git(text.to_owned()));
        }
        let given = Path::new(text);
        if !is_checkout(given) {
            return Err(Diagnostic::unusable(format!("`{text}` is not a checkout of Phinch"))
                .note("give --from its root folder, or a git URL such as https://… or ssh://…"));
        }
        let relative = given.is_relative().then(|| between(root, given)).flatten();
        let absolute = || std::path::absolute(given).ok()?.to_str().map(str::to_owned);
        let path = relative.or_else(absolute);
        path.map(Self::Path).ok_or_else(|| Diagnostic::unusable("Phinch's path is not UTF-8"))
    }

    /// As the project's copy or its manifest has it, or else where this command was built.
    pub(super) fn recall(project: &Project) -> Result<Self> {
        let in_copy = project.copy_manifest().and_then(|text| {
            let manifest = manifest::parse(text, MANIFEST).ok()?;
            Self::of(manifest.get("dependencies")?.get(hook::PACKAGE)?, HOOK_FOLDER, "../../")
        });
        let earlier = in_copy.or_else(|| {
            let manifest = manifest::parse(&project.manifest, MANIFEST).ok()?;
            Self::of(manifest::patch_item(&manifest)?.get(DROP_IN)?, DROP_IN_FOLDER, "")
        });
        let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
        let built_in = built_in.and_then(Path::to_str).unwrap_or_default();
        // Cargo marks the sources that it fetches, and may delete them.
        let is_fetched = Path::new(built_in).join(".cargo-ok").exists();
        match earlier {
            Some(origin) => Ok(origin),
            None if is_fetched || !is_checkout(Path::new(built_in)) => {
                Err(Diagnostic::unusable("this command does not know where Phinch is")
                    .note("give --from its checkout, or its git URL"))
            }
            None => Self::parse(built_in, project.root()),
        }
    }

    /// The inverse of [`dependency`](Self::dependency).
    fn of(dependency: &Item, folder: &str, to_root: &str) -> Option<Self> {
        if let Some(url) = dependency.get("git") {
            return Some(Self::Git(url.as_str()?.to_owned()));
        }
        let path = dependency.get("path")?.as_str()?.strip_suffix(folder)?;
        Some(Self::Path(path.strip_prefix(to_root).unwrap_or(path).to_owned()))
    }

    /// The package in `folder`, for a manifest from which `to_root` leads to the project's root.
    pub(super) fn dependency(&self, folder: &str, to_root: &str) -> InlineTable {
        match self {
            Self::Git(url) => InlineTable::from_iter([("git", url)]),
            Self::Path(path) => {
                let start = if Path::new(path).is_absolute() { "" } else { to_root };
                let path = path.trim_end_matches('/');
                manifest::path_dependency(&format!("{start}{path}/{folder}"))
            }
        }
    }
}

fn is_checkout(folder: &Path) -> bool {
    folder.join(HOOK_FOLDER).join(MANIFEST).is_file()
}

/// The way from one folder to another, if they are on one drive.
fn between(from: &Path, to: &Path) -> Option<String> {
    // Cargo reads `..` without following links, so `from` stays as Cargo spells it.
    let to = to.canonicalize().ok()?;
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Some(".."));
    let down = to.components().skip(shared).map(|part| part.as_os_str().to_str());
    let parts: Vec<_> = up.chain(down).collect::<Option<_>>()?;
    (shared > 0).then(|| if parts.is_empty() { ".".to_owned() } else { parts.join("/") })
}

//! The files that a patch touches, as they were when the command started, and the means to put
//! them back: at once after a failure, or by a later `--undo`.
//!
//! For that, the folder `.phinch/undo` has `NAME.before` and `NAME.after` for the manifest and the
//! lock file. A file that still equals its `after` gets its `before` back, or goes if it has none.

use super::{CODEGEN, DROP_IN, Result, manifest};
use crate::diagnostic::Diagnostic;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub(super) const MANIFEST: &str = "Cargo.toml";
pub(super) const LOCK: &str = "Cargo.lock";
/// Where the hooked copy goes, from the project's root.
pub(super) const COPY: &str = ".phinch/cranelift-codegen";
const UNDO: &str = ".phinch/undo";

/// Files by their paths within a folder.
pub(super) type Tree = BTreeMap<PathBuf, Vec<u8>>;

pub(super) struct Project {
    root: PathBuf,
    pub(super) manifest: String,
    pub(super) lock: Option<String>,
    copy: Tree,
    undo: Tree,
}

impl Project {
    pub(super) fn read(root: PathBuf) -> Result<Self> {
        Ok(Self {
            manifest: read_text(&root.join(MANIFEST))?.unwrap_or_default(),
            lock: read_text(&root.join(LOCK))?,
            copy: read_tree(&root.join(COPY))?,
            undo: read_tree(&root.join(UNDO))?,
            root,
        })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The manifest of the hooked copy, if there was one.
    pub(super) fn copy_manifest(&self) -> Option<&str> {
        str::from_utf8(self.copy.get(Path::new(MANIFEST))?).ok()
    }

    fn saved(&self, name: &str, when: &str) -> Option<&str> {
        str::from_utf8(self.undo.get(&saved_name(name, when))?).ok()
    }

    /// The manifest without what an earlier patch added.
    pub(super) fn unpatched_manifest(&self) -> Result<String> {
        if let Some(before) = self.saved(MANIFEST, "before")
            && self.saved(MANIFEST, "after") == Some(&self.manifest)
        {
            return Ok(before.to_owned());
        }
        if !manifest::has_lines(&self.manifest, &[(CODEGEN, manifest::path_dependency(COPY))])? {
            return Ok(self.manifest.clone());
        }
        manifest::without_lines(&self.manifest, &[CODEGEN, DROP_IN])
    }

    /// The lock file from before any patch, which may be none, if nothing has changed it since.
    fn unpatched_lock(&self) -> Option<Option<&str>> {
        let after = self.saved(LOCK, "after")?;
        (Some(after) == self.lock.as_deref()).then(|| self.saved(LOCK, "before"))
    }

    /// The lock file from before any patch, whatever has happened to it since.
    pub(super) fn first_lock(&self) -> Option<&str> {
        self.saved(LOCK, "before")
    }

    /// Puts the unpatched lock file back, and says whether it could.
    pub(super) fn restore_unpatched_lock(&self) -> Result<bool> {
        let Some(lock) = self.unpatched_lock() else { return Ok(false) };
        write(&self.root.join(LOCK), lock.map(str::as_bytes)).map(|()| true)
    }

    pub(super) fn write_manifest(&self, text: &str) -> Result {
        write(&self.root.join(MANIFEST), Some(text.as_bytes()))
    }

    pub(super) fn write_copy(&self, copy: &Tree) -> Result {
        self.write_tree(COPY, copy)
    }

    /// Saves what `--undo` needs, once the patch is in place.
    pub(super) fn remember(&self, unpatched: &str, was_patched: bool) -> Result {
        let lock = if was_patched { self.unpatched_lock() } else { Some(self.lock.as_deref()) };
        let mut undo = Tree::new();
        for (name, before) in [(MANIFEST, Some(Some(unpatched))), (LOCK, lock)] {
            // A file that has changed keeps its old record, which still says what was locked.
            let (before, after) = match before {
                Some(before) => (before, read_text(&self.root.join(name))?),
                None => (self.saved(name, "before"), self.saved(name, "after").map(str::to_owned)),
            };
            for (when, text) in [("before", before), ("after", after.as_deref())] {
                undo.extend(text.map(|text| (saved_name(name, when), text.into())));
            }
        }
        self.write_tree(UNDO, &undo)
    }

    /// Removes the copy, and what was saved.
    pub(super) fn forget(&self) -> Result {
        self.write_tree(COPY, &Tree::new())?;
        self.write_tree(UNDO, &Tree::new())
    }

    /// Makes every file what it was when the command started.
    pub(super) fn restore(&self) -> Result {
        self.write_manifest(&self.manifest)?;
        write(&self.root.join(LOCK), self.lock.as_deref().map(str::as_bytes))?;
        self.write_tree(COPY, &self.copy)?;
        self.write_tree(UNDO, &self.undo)
    }

    /// Makes a folder hold just these files.
    fn write_tree(&self, folder: &str, tree: &Tree) -> Result {
        let folder = self.root.join(folder);
        for stale in read_tree(&folder)?.keys().filter(|&name| !tree.contains_key(name)) {
            let path = folder.join(stale);
            write(&path, None)?;
            // Only an empty folder can be removed.
            let mut parents = path.ancestors().skip(1).take_while(|&it| it != self.root);
            _ = parents.try_for_each(fs::remove_dir);
        }
        tree.iter().try_for_each(|(name, bytes)| write(&folder.join(name), Some(bytes)))
    }
}

fn saved_name(name: &str, when: &str) -> PathBuf {
    format!("{name}.{when}").into()
}

/// `None` if there is no such file.
pub(super) fn read_text(path: &Path) -> Result<Option<String>> {
    unless_missing(fs::read_to_string(path)).map_err(|error| failure("read", path, &error))
}

/// Every file under a folder, which need not exist. Links are not followed into other folders.
pub(super) fn read_tree(root: &Path) -> Result<Tree> {
    let (mut tree, mut pending) = (Tree::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        let mut read_folder = || -> io::Result<()> {
            for entry in unless_missing(fs::read_dir(root.join(&folder)))?.into_iter().flatten() {
                let entry = entry?;
                let name = folder.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    pending.push(name);
                } else {
                    tree.insert(name, fs::read(entry.path())?);
                }
            }
            Ok(())
        };
        read_folder().map_err(|error| failure("read", &root.join(&folder), &error))?;
    }
    Ok(tree)
}

/// Writes or removes a file. One that is right already keeps its date, so Cargo rebuilds nothing.
pub(super) fn write(path: &Path, bytes: Option<&[u8]>) -> Result {
    let result = match bytes {
        Some(bytes) if fs::read(path).is_ok_and(|old| old == bytes) => Ok(()),
        Some(bytes) => {
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes))
        }
        None => unless_missing(fs::remove_file(path)).map(drop),
    };
    result.map_err(|error| failure("write", path, &error))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Diagnostic<'static> {
    Diagnostic::unusable(format!("cannot {verb} {}: {error}", path.display()))
}

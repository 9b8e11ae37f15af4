//! `phinch patch`. It either succeeds or leaves every file as it was.

mod cargo;
mod files;
mod hook;
mod manifest;
mod origin;

use crate::diagnostic::Diagnostic;
use crate::outcome::{Outcome, print};
use cargo::{Cargo, Locked, Source};
use files::Project;
use origin::Origin;
use std::path::PathBuf;

/// Make a Cargo project that uses Wasmtime or Cranelift compile with Phinch
///
/// It writes a hooked copy of the project's own locked cranelift-codegen to `.phinch`, adds two
/// `[patch.crates-io]` lines, and updates the lock file. Run it again after you upgrade Cranelift.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  phinch patch --from ../phinch
  PHINCH_LOG=functions.log cargo run
  phinch patch --undo")]
pub(crate) struct Arguments {
    /// Phinch's checkout or git repository [default: as last time, or else the checkout that this
    /// command was built from]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    from: Option<String>,
    /// Take the patch out again
    #[arg(long, conflicts_with = "from")]
    undo: bool,
    /// A manifest of the project [default: the one that Cargo finds]
    #[arg(long, value_name = "FILE")]
    manifest_path: Option<PathBuf>,
}

type Result<T = ()> = std::result::Result<T, Diagnostic<'static>>;

const CODEGEN: &str = "cranelift-codegen";
const ALLOCATOR: &str = "regalloc2";
/// The key of the drop-in's line, which tells it from a patch of the project's own.
const DROP_IN: &str = "phinch-dropin";
/// The releases of regalloc2 that the drop-in stands in for.
const ALLOCATOR_SERIES: &str = "0.15.";

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let project = Cargo::locate(arguments.manifest_path.as_deref()).and_then(Project::read);
    let project = project.map_err(|error| error.emit())?;
    let report = if arguments.undo { undo(&project) } else { patch(&project, arguments) };
    print(report.map_err(|error| {
        let failure = error.emit();
        project.restore().map_or_else(|error| error.emit(), |()| failure)
    })?)
}

fn patch(project: &Project, arguments: &Arguments) -> Result<String> {
    let (cargo, unpatched) = (Cargo::at(project.root()), project.unpatched_manifest()?);
    if manifest::patches(&unpatched, CODEGEN)? {
        return Err(Diagnostic::at_fault(format!("the project has a patch for {CODEGEN} already"))
            .note("Phinch hooks only the releases on crates.io"));
    }
    let origin = match &arguments.from {
        Some(text) => Origin::parse(text, project.root())?,
        None => Origin::recall(project)?,
    };

    // Cargo cannot read a patched manifest while the copy is missing, as it is in a fresh clone.
    let is_patched = unpatched != project.manifest;
    if !is_patched || project.lock.is_none() {
        project.write_manifest(&unpatched)?;
        cargo.settle()?;
    } else if project.copy_manifest().is_some() {
        // This notices an upgrade. It fails if Phinch has moved, which the new copy then mends.
        _ = cargo.settle();
    }
    let (version, mut report) = choose_version(&cargo.locked(CODEGEN)?, is_patched)?;
    let mut copy = files::read_tree(&cargo.source_of(CODEGEN, &version)?)?;
    hook::apply(&mut copy, &version, &origin)?;

    let mut lines = vec![(CODEGEN, manifest::path_dependency(files::COPY))];
    let has_own_allocator = manifest::patches(&unpatched, ALLOCATOR)?;
    if has_own_allocator {
        report += "kept the project's own patch for regalloc2\n";
    } else {
        let mut place = origin.dependency(origin::DROP_IN_FOLDER, "");
        place.insert("package", ALLOCATOR.into());
        place.fmt();
        lines.push((DROP_IN, place));
    }
    let patched = if manifest::has_lines(&project.manifest, &lines)? {
        project.manifest.clone()
    } else {
        manifest::with_lines(&unpatched, &lines)?
    };
    project.write_copy(&copy)?;
    project.write_manifest(&patched)?;

    cargo.settle()?;
    cargo.take_patch(CODEGEN, |locked| locked == version)?;
    if !has_own_allocator {
        cargo.take_patch(ALLOCATOR, |locked| locked.starts_with(ALLOCATOR_SERIES))?;
    }
    project.remember(&unpatched, is_patched)?;
    Ok(report + &format!("patched {CODEGEN} {version}: the next build compiles with Phinch\n"))
}

/// The one locked version to hook, and a line about each other.
fn choose_version(locked: &[Locked], is_patched: bool) -> Result<(String, String)> {
    let is_release =
        |it: &Locked| it.source == Source::CratesIo || is_patched && it.source == Source::Path;
    let (known, others): (Vec<_>, Vec<_>) =
        locked.iter().partition(|it| is_release(it) && hook::knows(&it.version));
    let title = match (&known[..], &others[..]) {
        ([only], _) => {
            let left = others.iter().map(|it| format!("left {CODEGEN} {} alone\n", it.version));
            return Ok((only.version.clone(), left.collect()));
        }
        ([], []) => format!("the project does not depend on {CODEGEN}"),
        ([], [other, ..]) if is_release(other) => {
            format!("Phinch does not know {CODEGEN} {}", other.version)
        }
        ([], _) => format!("the project's {CODEGEN} is not from crates.io"),
        ([first, second, ..], _) => format!(
            "the project has both {CODEGEN} {} and {}, and only one can be patched",
            first.version, second.version
        ),
    };
    let [oldest, .., newest] = hook::KNOWN;
    Err(Diagnostic::at_fault(title).note(format!("Phinch hooks {oldest} to {newest}")))
}

fn undo(project: &Project) -> Result<String> {
    let (cargo, unpatched) = (Cargo::at(project.root()), project.unpatched_manifest()?);
    if unpatched == project.manifest && project.copy_manifest().is_none() {
        return Ok("the project is not patched\n".into());
    }
    project.write_manifest(&unpatched)?;
    if !project.restore_unpatched_lock()? && project.lock.is_some() {
        // The lock file has changed since, so Cargo must take the patch out of it.
        let hooked = cargo.locked(CODEGEN)?.into_iter().find(|it| it.source == Source::Path);
        cargo.settle()?;
        if let Some(hooked) = hooked {
            cargo.pin(CODEGEN, &hooked.version)?;
        }
        for earlier in cargo::locked_in(project.first_lock().unwrap_or_default(), ALLOCATOR)? {
            if earlier.source == Source::CratesIo && earlier.version.starts_with(ALLOCATOR_SERIES) {
                // This fails if Cranelift has been upgraded since, and needs a later one.
                _ = cargo.pin(ALLOCATOR, &earlier.version);
            }
        }
    }
    project.forget()?;
    Ok("took the patch out\n".into())
}

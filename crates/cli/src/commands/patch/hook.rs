//! Turns the source of cranelift-codegen into a copy that offers each function to Phinch first.
//!
//! The edits are few, and name nothing of Phinch's but one macro and one function. The translator
//! stays in Phinch's own tree, so the copy follows a newer Phinch with no new patch.

use super::files::{MANIFEST, Tree};
use super::origin::Origin;
use super::{CODEGEN, Result};
use crate::diagnostic::Diagnostic;
use std::path::Path;

/// The series whose conventions and results the translator has been tested against, oldest first.
pub(super) const KNOWN: [&str; 5] = ["0.135", "0.136", "0.137", "0.138", "0.139"];

/// The package whose macro takes the translator in.
pub(super) const PACKAGE: &str = "phinch-cranelift-hook";

/// The packages that the translator needs, and their folders.
const DEPENDENCIES: [(&str, &str); 3] = [
    (PACKAGE, "crates/cranelift/hook"),
    ("phinch-codegen", "crates/codegen"),
    ("phinch-hir", "crates/hir"),
];

/// The file that defines Cranelift's results.
const BUFFER: &str = "src/machinst/buffer.rs";

/// Phinch needs a standard library with a clock. Without one, the copy is stock Cranelift.
const HOSTED: &str = r#"all(feature = "std", any(unix, windows))"#;

pub(super) fn knows(version: &str) -> bool {
    place_of(version).is_some()
}

fn place_of(version: &str) -> Option<usize> {
    let (series, _) = version.rsplit_once('.')?;
    KNOWN.iter().position(|&known| known == series)
}

pub(super) fn apply(source: &mut Tree, version: &str, origin: &Origin) -> Result {
    // What describes the release as it was published is not true of the copy.
    source.retain(|name, _| {
        let name = name.to_string_lossy();
        !name.starts_with(".cargo") && name != "Cargo.lock" && name != "Cargo.toml.orig"
    });

    let mut features = DEPENDENCIES.map(|(name, _)| format!("\n    \"dep:{name}\",")).concat();
    // These tell the translator which release it is in.
    let mut declarations = String::new();
    for series in KNOWN.iter().skip(1).take(place_of(version).unwrap_or(0)) {
        let feature = format!("phinch-since-{}", series.trim_start_matches("0."));
        declarations += &format!("\n{feature} = []");
        features += &format!("\n    \"{feature}\",");
    }
    let lines = DEPENDENCIES.map(|(name, folder)| {
        let mut dependency = origin.dependency(folder, "../../");
        dependency.insert("optional", true.into());
        dependency.fmt();
        format!("{name} = {dependency}\n")
    });
    replace(source, MANIFEST, "\nstd = [", &format!("{declarations}\nstd = [{features}"))?;
    append(source, MANIFEST, &format!("\n[dependencies]\n{}", lines.concat()));

    // Cargo hides the warnings of a release, but not those of a copy.
    let attributes = format!("\n#![cfg_attr(not({HOSTED}), no_std)]\n#![allow(warnings)]\n");
    replace(source, "src/lib.rs", "\n#![no_std]\n", &attributes)?;
    for item in ["extern crate self as cranelift_codegen;", "phinch_cranelift_hook::module!();"] {
        append(source, "src/lib.rs", &format!("\n#[cfg({HOSTED})]\n{item}\n"));
    }

    let optimize = "self.optimize(isa, ctrl_plane)?;";
    let offer = format!(
        "#[cfg({HOSTED})]
            if let Some(stencil) = crate::phinch::compile_stencil(self, isa) {{
                return Ok(stencil);
            }}
            {optimize}"
    );
    replace(source, "src/context.rs", optimize, &offer)?;

    shrink_context(source);

    let field = "exception_handler_range: Range<u32>,";
    replace(source, BUFFER, field, &format!("pub(crate) {field}"))
}

/// A context and its results are moved many times for each function, and are mostly empty room. This
/// is only for speed, so a release may do without.
fn shrink_context(source: &mut Tree) {
    for (old, new) in [
        ("regalloc_ctx: regalloc2::Ctx::default(),", "regalloc_ctx: Default::default(),"),
        ("regalloc_ctx: regalloc2::Ctx,", "regalloc_ctx: alloc::boxed::Box<regalloc2::Ctx>,"),
    ] {
        _ = replace(source, "src/context.rs", old, new);
    }

    // Since 0.137, Cranelift itself keeps the tables in a box.
    let text = text_of(source, BUFFER).filter(|text| !text.contains("Box<MachBufferInner>"));
    let Some(mut text) = text.map(str::to_owned) else { return };
    for (element, room) in [
        ("[u8", 1024),
        ("Reloc", 16),
        ("MachTrap", 16),
        ("CallSite", 16),
        ("Handler", 16),
        ("MachSrcLoc<Stencil>", 64),
        ("MachSrcLocType", 64),
    ] {
        text = text.replace(&format!("{element}; {room}]>,"), &format!("{element}; 0]>,"));
    }
    source.insert(BUFFER.into(), text.into());
}

fn text_of<'a>(source: &'a Tree, file: &str) -> Option<&'a str> {
    str::from_utf8(source.get(Path::new(file))?).ok()
}

/// Replaces the one place that has `old`.
fn replace(source: &mut Tree, file: &str, old: &str, new: &str) -> Result {
    let Some(text) = text_of(source, file).filter(|text| text.matches(old).count() == 1) else {
        return Err(Diagnostic::at_fault(format!("Phinch does not know this {CODEGEN}"))
            .note(format!("{file} should have `{}` once", old.trim())));
    };
    source.insert(file.into(), text.replace(old, new).into());
    Ok(())
}

fn append(source: &mut Tree, file: &str, text: &str) {
    source.entry(file.into()).or_default().extend(text.bytes());
}

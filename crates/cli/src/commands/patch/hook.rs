//! Turns the source of cranelift-codegen into a copy that offers each function to Phinch first.
//!
//! The edits are few, and name nothing of Phinch's but one macro and one function. The translator
//! stays in Phinch's own tree, so the copy follows a newer Phinch with no new patch.

use super::files::{MANIFEST, Tree};
use super::origin::Origin;
use super::{CODEGEN, Result};
use crate::diagnostic::Diagnostic;
use std::path::Path;

/// The series whose conventions and results the translator has been tested against.
pub(super) const KNOWN: [&str; 1] = ["0.135"];

/// The package whose macro takes the translator in.
pub(super) const PACKAGE: &str = "phinch-cranelift-hook";

/// The packages that the translator needs, and their folders.
const DEPENDENCIES: [(&str, &str); 3] = [
    (PACKAGE, "crates/cranelift/hook"),
    ("phinch-codegen", "crates/codegen"),
    ("phinch-hir", "crates/hir"),
];

/// Phinch needs a standard library with a clock. Without one, the copy is stock Cranelift.
const HOSTED: &str = r#"all(feature = "std", any(unix, windows))"#;

pub(super) fn knows(version: &str) -> bool {
    version.rsplit_once('.').is_some_and(|(series, _)| KNOWN.contains(&series))
}

pub(super) fn apply(source: &mut Tree, origin: &Origin) -> Result {
    // What describes the release as it was published is not true of the copy.
    source.retain(|name, _| {
        let name = name.to_string_lossy();
        !name.starts_with(".cargo") && name != "Cargo.lock" && name != "Cargo.toml.orig"
    });

    let features = DEPENDENCIES.map(|(name, _)| format!("\n    \"dep:{name}\",")).concat();
    let lines = DEPENDENCIES.map(|(name, folder)| {
        let mut dependency = origin.dependency(folder, "../../");
        dependency.insert("optional", true.into());
        dependency.fmt();
        format!("{name} = {dependency}\n")
    });
    replace(source, MANIFEST, "\nstd = [", &format!("\nstd = [{features}"))?;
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

    // Wasmtime moves a context many times for each function, and most of it would be the drop-in's
    // unused buffers. This is only for speed, so a release may do without.
    for (old, new) in [
        ("regalloc_ctx: regalloc2::Ctx::default(),", "regalloc_ctx: Default::default(),"),
        ("regalloc_ctx: regalloc2::Ctx,", "regalloc_ctx: alloc::boxed::Box<regalloc2::Ctx>,"),
    ] {
        _ = replace(source, "src/context.rs", old, new);
    }

    let field = "exception_handler_range: Range<u32>,";
    replace(source, "src/machinst/buffer.rs", field, &format!("pub(crate) {field}"))
}

/// Replaces the one place that has `old`.
fn replace(source: &mut Tree, file: &str, old: &str, new: &str) -> Result {
    let text = source.get(Path::new(file)).and_then(|bytes| str::from_utf8(bytes).ok());
    let Some(text) = text.filter(|text| text.matches(old).count() == 1) else {
        return Err(Diagnostic::at_fault(format!("Phinch does not know this {CODEGEN}"))
            .note(format!("{file} should have `{}` once", old.trim())));
    };
    source.insert(file.into(), text.replace(old, new).into());
    Ok(())
}

fn append(source: &mut Tree, file: &str, text: &str) {
    source.entry(file.into()).or_default().extend(text.bytes());
}

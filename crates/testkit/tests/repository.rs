//! What the documents say of the repository is so.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

fn packages() -> Vec<Value> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(root());
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

/// The name of the folder in `crates` that a path is, or lies in.
fn crate_at(path: &Value) -> Option<String> {
    let within = Path::new(path.as_str()?).strip_prefix(root().join("crates")).ok()?;
    Some(within.iter().next()?.to_str()?.into())
}

#[test]
fn each_crate_depends_on_what_the_architecture_says() {
    let architecture = fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let rows = architecture.lines().filter_map(|line| line.strip_prefix("| `crates/"));
    let stated: BTreeMap<String, BTreeSet<String>> = rows
        .filter(|row| !row.contains("outside the workspace"))
        .map(|row| {
            let cell = row.rsplit('|').nth(1).unwrap().split(',').map(str::trim);
            let names = cell.filter(|name| !name.is_empty() && !name.starts_with("never "));
            (row.split('`').next().unwrap().into(), names.map(String::from).collect())
        })
        .collect();
    let actual: BTreeMap<String, BTreeSet<String>> = (packages().iter())
        .map(|package| {
            let all = package["dependencies"].as_array().unwrap().iter();
            let ours = all.filter(|it| it["kind"] != "dev").filter_map(|it| crate_at(&it["path"]));
            (crate_at(&package["manifest_path"]).unwrap(), ours.collect())
        })
        .collect();
    assert_eq!(actual, stated);
}

fn documents(directory: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if path.is_symlink() {
            continue;
        }
        if name.ends_with(".md") {
            found.push(path);
        } else if path.is_dir() && !name.starts_with('.') && !GENERATED.contains(&name.as_str()) {
            documents(&path, found);
        }
    }
}

/// Folders that tools make, which a fresh clone lacks.
const GENERATED: [&str; 3] = ["target", "node_modules", "artifacts"];

/// The anchors that GitHub gives the headings.
fn anchors(text: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in Parser::new(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading += &words.to_lowercase(),
            Event::End(TagEnd::Heading(_)) => {
                let is_dropped = |it: char| !it.is_alphanumeric() && !"-_ ".contains(it);
                anchors.push(heading.replace(is_dropped, "").replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn link_holds(document: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { document.into() } else { document.with_file_name(path) };
    let has_anchor = |text: String| anchors(&text).iter().any(|it| it == anchor);
    link.contains("://")
        || target.exists()
            && (anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_anchor))
}

/// A word of code is taken for a path if it starts in one of the repository's own folders.
fn path_holds(document: &Path, word: &str) -> bool {
    let is_path = word.split_once('/').is_some_and(|(top, _)| {
        ["crates", "docs", "examples", "bench", "dropin", "fuzz", ".ci"].contains(&top)
    });
    let is_pattern = word.contains(['*', '{', '<', '…', '$']);
    let is_generated = word.split('/').any(|part| GENERATED.contains(&part));
    !is_path
        || is_pattern
        || is_generated
        || root().join(word).exists()
        || document.with_file_name(word).exists()
}

#[test]
fn the_links_and_paths_in_the_documents_exist() {
    let (mut all, mut broken) = (Vec::new(), Vec::new());
    documents(&root(), &mut all);
    assert!(all.contains(&root().join("docs/lir.md")));
    for document in all {
        let text = fs::read_to_string(&document).unwrap();
        let mut report = |what: &str| broken.push(format!("{}: {what}", document.display()));
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !link_holds(&document, &dest_url) =>
                {
                    report(&dest_url);
                }
                Event::Code(code) | Event::Text(code) => code
                    .split(|it: char| it.is_whitespace() || "\"'(),;:".contains(it))
                    .map(|word| word.trim_end_matches('.'))
                    .filter(|word| !path_holds(&document, word))
                    .for_each(&mut report),
                _ => {}
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

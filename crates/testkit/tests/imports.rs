//! No modules of the allocator, the verifier, the code generator or the loader import each other in a circle.
//!
//! A module and its children count as one where they share a type, as the files of one pass do. So
//! the rule is held between the modules of each folder, whatever lies below them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path from the crate's root.
type Module = Vec<String>;

fn read(folder: &Path, module: &Module, sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut child = module.clone();
        child.extend((name != "mod" && name != "lib").then(|| name.into()));
        if path.is_dir() {
            read(&path, &child, sources);
        } else if name != "tests" {
            let source = fs::read_to_string(&path).unwrap();
            let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
            sources.insert(child, code.collect());
        }
    }
}

/// Every path in the source that starts with `crate` or `super`, made absolute. One that ends in
/// braces gives a path for the first word of each item in them.
fn paths(module: &Module, source: &str) -> Vec<Module> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut found = Vec::new();
    for (start, _) in source.match_indices("crate::").chain(source.match_indices("super::")) {
        if source[..start].ends_with("::") {
            continue;
        }
        let end = source[start..].find(|it| !is_word(it) && it != ':').unwrap() + start;
        let mut path = module.clone();
        for word in source[start..end].split("::").filter(|word| !word.is_empty()) {
            match word {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                _ => path.push(word.into()),
            }
        }
        let items =
            source[end..].strip_prefix('{').map_or("", |rest| &rest[..rest.find('}').unwrap()]);
        for item in items.split(',') {
            let word = item.trim().split(|it| !is_word(it)).next().unwrap();
            found.push([&path[..], &[word.into()]].concat());
        }
    }
    found
}

/// The modules that are in a circle, or import one that is.
fn tangled(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let mut imports = BTreeSet::new();
    for (module, source) in sources {
        for path in paths(module, source) {
            let fork = module.iter().zip(&path).position(|(own, other)| own != other);
            let siblings = fork.map(|fork| (module[..=fork].to_vec(), path[..=fork].to_vec()));
            // What the root exports would hide where it comes from.
            if let Some((_, item)) = &siblings
                && item.len() == 1
                && !sources.contains_key(item)
            {
                return vec![format!("{} takes {} from the root", module.join("::"), item[0])];
            }
            imports.extend(siblings.filter(|(_, other)| sources.contains_key(other)));
        }
    }
    loop {
        let importers: BTreeSet<_> = imports.iter().map(|import| import.0.clone()).collect();
        if imports.extract_if(.., |import| !importers.contains(&import.1)).count() == 0 {
            return imports
                .iter()
                .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
                .collect();
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    for name in ["alloc", "verify", "codegen", "jit"] {
        let mut sources = BTreeMap::new();
        read(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src")),
            &Vec::new(),
            &mut sources,
        );
        assert_eq!(tangled(&sources), [""; 0], "in {name}");
    }
}

#[test]
fn a_circle_is_found() {
    let sources = [
        ("a", "use crate::b::c::C;"),
        ("b", ""),
        ("b::c", "use super::super::{a::A, d};"),
        ("d", ""),
    ];
    let sources =
        sources.map(|(path, source)| (path.split("::").map(String::from).collect(), source.into()));
    assert_eq!(tangled(&sources.into()), ["a -> b", "b -> a"]);
}

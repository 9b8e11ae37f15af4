//! `phinch view`. The page itself is tested in `crates/view`.

mod common;

use common::{assert_fails, empty_directory, in_repository, phinch};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

fn hir_files(directory: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && !name.starts_with('.') && !["target", "node_modules"].contains(&&*name)
        {
            hir_files(&path, found);
        } else if name.ends_with(".hir") {
            found.push(path);
        }
    }
}

fn drawings(page: &str) -> impl Iterator<Item = Value> {
    let scripts = page.split("class=\"drawing\">").skip(1);
    scripts.map(|it| serde_json::from_str(it.split_once("</script>").unwrap().0).unwrap())
}

/// The page does not line comments up, and a declared object lies elsewhere in each process.
fn words(line: &str) -> String {
    let is_address = |word: &str| word.starts_with("0x") && (11..=14).contains(&word.len());
    let words = line.split_whitespace().map(|it| if is_address(it) { "address" } else { it });
    words.collect::<Vec<_>>().join(" ")
}

/// Without the labels that the page gives to blocks.
fn assembly(drawing: &Value) -> Vec<String> {
    let stage = drawing["stages"].as_array().unwrap().last().unwrap();
    assert_eq!(stage["title"], "Assembly");
    let labels = stage["blocks"].as_array().unwrap();
    let lines = stage["lines"].as_array().unwrap().iter().enumerate();
    let code = lines.filter(|&(line, _)| labels.iter().all(|label| label["line"] != line));
    code.map(|(_, text)| words(text.as_str().unwrap())).collect()
}

#[test]
fn every_program_is_drawn_with_the_assembly_that_compile_prints() {
    let (mut files, mut compared) = (Vec::new(), 0);
    hir_files(Path::new(&in_repository("")), &mut files);
    for file in files.iter().map(|it| it.to_str().unwrap()) {
        for flags in [&[][..], &["--portable", "--frame-pointers", "--registers", "5"]] {
            let [compiled, viewed] =
                ["compile", "view"].map(|it| phinch(&[&[it, file], flags].concat(), ""));
            assert_eq!(viewed.status, compiled.status, "{file}: {}", viewed.errors);
            if compiled.status != 0 {
                assert!(
                    drawings(&viewed.out).any(|it| it["fault"]["marks"][0].is_array()),
                    "{file}"
                );
                continue;
            }
            // On AArch64 an object's address is made in pieces, whose number varies with it too.
            let declares = |line: &str| line.starts_with("object ");
            if cfg!(target_arch = "aarch64")
                && fs::read_to_string(file).unwrap().lines().any(declares)
            {
                continue;
            }
            let printed: Vec<_> =
                compiled.out.lines().map(words).filter(|it| !it.is_empty()).collect();
            let drawn: Vec<_> = drawings(&viewed.out).flat_map(|it| assembly(&it)).collect();
            assert_eq!(drawn, printed, "{file} {flags:?}");
            compared += 1;
        }
    }
    assert!(compared >= 40, "{compared}");
}

#[test]
fn a_file_that_cannot_be_drawn_leaves_no_old_page() {
    let page = empty_directory("old-page").join("f.html");
    let page = page.to_str().unwrap();
    let program = "func @earlier() {\nentry:\n  return\n}";
    for (arguments, text, status, cause) in [
        (&["-"][..], "func @f() {\nentry:\n  retrun\n}", 2, "retrun"),
        (&["-"], "machine {\n  class int 8: r0\n}\nfunc @f {\n", 2, "the end of the file"),
        (&["-"], "", 1, "has no function"),
        (&["-", "-f", "g"], "func @f() {\nentry:\n  return\n}", 2, "has no function"),
        (&["missing.hir"], "", 2, "cannot read"),
    ] {
        assert_eq!(phinch(&["view", "-", "-o", page], program).status, 0);
        assert_fails(&phinch(&[&["view", "-o", page], arguments].concat(), text), status, &[cause]);
        let written = fs::read_to_string(page).unwrap();
        assert!(!written.contains("@earlier"));
        let drawing = drawings(&written).next().unwrap();
        assert!(drawing["fault"]["message"].as_str().unwrap().contains(cause));
    }

    fs::write(page, program).unwrap();
    assert_fails(&phinch(&["view", "-", "-o", page], "<!doctype html>"), 2, &["expected"]);
    assert_eq!(fs::read_to_string(page).unwrap(), program, "what is no page is left alone");
}

//! The promise that text written for version 1 of the formats keeps its meaning.
//!
//! Between them, the files in `version-1` use every construct. Never change one, or what is asked
//! of it here: a later construct gets a file of its own.

mod common;

use common::{assert_fails, in_repository, phinch};
use phinch::lir::text;
use std::fs;

fn read(name: &str) -> String {
    fs::read_to_string(in_repository(&format!("crates/cli/tests/version-1/{name}"))).unwrap()
}

#[track_caller]
fn output(arguments: &[&str], input: &str) -> String {
    let run = phinch(arguments, input);
    assert_eq!((run.status, run.errors.as_str()), (0, ""));
    run.out
}

#[test]
fn programs_give_their_stated_results_as_written_and_as_printed() {
    for source in ["operators.hir", "control.hir", "objects.hir"].map(read) {
        let printed = output(&["ssa", "-"], &source);
        output(&["check", "-"], &printed);
        let runs: Vec<_> = source.lines().filter_map(|it| it.strip_prefix("; run:")).collect();
        assert!(!runs.is_empty());
        for (arguments, results) in runs.iter().map(|run| run.split_once("-> ").unwrap()) {
            let mut command = vec!["run", "--interpret", "--gc-stress", "-"];
            command.extend(arguments.split_whitespace());
            for text in [&source, &printed] {
                assert_eq!(output(&command, text).trim_end(), results);
            }
        }
    }
}

#[test]
fn what_needs_an_embedder_passes_the_checker() {
    let source = read("embedder.hir");
    assert!(output(&["check", "-"], &source).starts_with("checked 2 functions"));
    let printed = output(&["ssa", "-"], &source);
    assert_eq!(output(&["ssa", "-"], &printed), printed);
}

#[test]
fn a_problem_reads_whole_however_it_is_spelled_and_has_an_answer() {
    let problem = read("problem.lir");
    for source in [&problem, &read("spellings.lir")] {
        let (function, _) = text::parse(source).unwrap().remove(0).into_parts();
        assert_eq!(function.name(), "core::fmt<\"T\">");
        assert_eq!(format!("{}\n{function}", function.machine()), problem);
        output(&["verify", "-"], &output(&["alloc", "-"], source));
    }
}

#[test]
fn an_answer_is_right_and_each_part_of_it_counts() {
    let answer = read("answer.lir");
    assert!(output(&["verify", "-"], &answer).starts_with("verified 2 functions"));
    for (right, wrong) in [
        ("s2: 8 at 16", "s2: 8 at 7"),
        ("r1 <- const(v9)", "r1 <- r0"),
        (" base s0", ""),
        ("safepoint(v0 = r0)", "safepoint()"),
        ("b1(v3, v2)", "b1(v2, v3)"),
    ] {
        assert_fails(&phinch(&["verify", "-"], &answer.replace(right, wrong)), 1, &[]);
    }
}

#[test]
fn hir_as_people_save_it_gives_the_same_result() {
    for clean in ["control.hir", "objects.hir", "embedder.hir"].map(read) {
        let expected = output(&["ssa", "-"], &clean);
        let variants = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace("  ", "\t").replace(", ", ",\u{a0}"),
            clean.replace('\n', " \t; größer ✓ }\n\n"),
            format!("\u{feff}{}", clean.trim_end()),
        ];
        for variant in variants {
            assert_eq!(output(&["ssa", "-"], &variant), expected);
            assert_fails(&phinch(&["ssa", "-"], &variant.replace("call @", "call ")), 2, &["^"]);
        }
    }
}

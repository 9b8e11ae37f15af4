//! `phinch check`, `phinch ssa` and `phinch run --interpret`, as a user runs them.

mod common;

use std::path::PathBuf;

/// The exit status, standard output and standard error.
fn phinch(arguments: &[&str], input: &str) -> (i32, String, String) {
    let run = common::phinch(arguments, input);
    (run.status, run.out, run.errors)
}

fn case(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../hir/tests/cases").join(name)
}

const DIVIDE: &str =
    "func @main(%a: i64, %b: i64) -> i64 {\nentry:\n  %a = div %a, %b\n  return %a\n}";

#[test]
fn check_reports_every_fault_with_its_line() {
    let path = case("check/reject-three-faults.hir");
    let (status, out, errors) = phinch(&["check", path.to_str().unwrap()], "");
    assert_eq!((status, out.as_str()), (1, ""));
    for expected in
        ["omits the predecessor `right`", ".hir:12:3", "`%t` is not defined", ".hir:13:3"]
    {
        assert!(errors.contains(expected), "{errors}");
    }
    assert!(
        errors.contains("`%s` is defined twice") && errors.contains("has 3 faults"),
        "{errors}"
    );
}

#[test]
fn one_mistake_hides_no_other_and_a_cut_short_check_says_so() {
    let source = "func @main(%n: i64, %f: f64) -> i64 {\nentry:\n%u = add %t, 1\n%w = add %n, %f";
    for (ending, count, stops) in [("return %u", 2, false), ("jump nowhere", 3, true)] {
        let (status, _, errors) = phinch(&["ssa", "-"], &format!("{source}\n{ending}\n}}"));
        assert!(status == 1 && errors.contains(&format!("has {count} faults")), "{errors}");
        assert_eq!(errors.contains("checking stopped"), stops, "{errors}");
    }
}

#[test]
fn what_ssa_prints_passes_the_checker_and_gives_the_stated_results() {
    for entry in std::fs::read_dir(case("run")).unwrap() {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        let (status, ssa, _) = phinch(&["ssa", "-"], &source);
        assert_eq!((status, phinch(&["check", "-"], &ssa).0), (0, 0));
        for line in source.lines().filter_map(|line| line.strip_prefix("; run:")) {
            let (arguments, result) = line.split_once("->").unwrap();
            let mut command = vec!["run", "--interpret", "--gc-stress", "-"];
            command.extend(arguments.split_whitespace());
            for text in [&source, &ssa] {
                assert_eq!(phinch(&command, text).1.trim(), result.trim());
            }
        }
    }
}

#[test]
fn the_status_tells_a_fault_from_bad_usage() {
    let run =
        |arguments: &[&str]| phinch(&[&["run", "--interpret", "-"], arguments].concat(), DIVIDE);
    assert_eq!(run(&["-7", "2"]), (0, "-3\n".into(), String::new()));
    for (arguments, status, message) in [
        (&["1", "0"][..], 1, "trap: division by zero"),
        (&["1"], 2, "@main takes 2 arguments, not 1"),
        (&["1", "x"], 2, "`x` is not a value of type `i64`"),
    ] {
        let outcome = run(arguments);
        assert!(outcome.0 == status && outcome.2.contains(message), "{outcome:?}");
    }
    assert_eq!(phinch(&["check", "-"], DIVIDE).0, 1);
    assert_eq!(phinch(&["check", "-"], "func @main( {").0, 2);
    assert_eq!(phinch(&["ssa", "no-such-file.hir"], "").0, 2);
}

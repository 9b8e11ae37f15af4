//! `phinch alloc` and `phinch verify`, and what every command shares, as a shell runs them.

mod common;

use common::{Run, assert_fails, command, empty_directory, in_repository, phinch, run};
use std::fs;
use std::io::Read;

const MACHINE: &str = "machine {\n  class int 8: r0 r1 r2 r3\n  class float 16: f0 f1\n}\n";

const COUNT: &str = "
func @count {
b0:
  args def v0:ref fixed(r0), def v1:int fixed(r1), def v4:float fixed(f0)
  branch use v1 reg -> b1(v1), b2(v1)
b1(v2:int):
  call use v2 fixed(r0), def v3:int fixed(r0) clobbers(r0 r1 r2 r3 f0 f1) safepoint
  branch use v3 reg -> b1(v3), b2(v2)
b2(v5:int):
  ret use v0 fixed(r0), use v5 fixed(r2), use v4 reg
}
";

const UNSOLVABLE: &str = "
func @crowded {
b0:
  args def v0:int reg, def v1:int reg
  ret use v0 fixed(r0), use v1 fixed(r0)
}
";

const CLOBBERED: &str = "
func @lost {
b0:
  args def v0:int reg = r1
  call clobbers(r1)
  ret use v0 reg = r1
}
";

fn on(subcommand: &str, functions: &str) -> Run {
    phinch(&[subcommand, "-"], &format!("{MACHINE}{functions}"))
}

#[test]
fn what_alloc_prints_verifies_and_adds_only_locations_moves_and_blocks() {
    let allocated = on("alloc", COUNT);
    assert_eq!((allocated.status, allocated.errors.as_str()), (0, ""));
    let body = allocated.out.strip_prefix(MACHINE).unwrap();
    assert!(body.contains("safepoint(v0 = s") && body.contains("b3:"), "{body}");
    for line in body.lines().filter(|line| line.starts_with(' ')) {
        let name = line.split_whitespace().next().unwrap();
        assert!(["args", "branch", "call", "ret", "move", "jump"].contains(&name), "{line}");
    }
    let verified = phinch(&["verify", "-"], &allocated.out);
    assert_eq!(verified.status, 0, "{verified:?}");
    assert!(verified.out.starts_with("verified 1 function of "));
}

#[test]
fn the_sample_allocates_the_same_on_any_number_of_threads() {
    let sample = in_repository("examples/sqlite.lir");
    let one = phinch(&["alloc", "--jobs=1", &sample], "");
    assert!(one.status == 0 && one == phinch(&["alloc", "--jobs=3", &sample], ""));
    let functions = fs::read_to_string(&sample).unwrap().matches("\nfunc ").count();
    let verified = phinch(&["verify", "-"], &one.out).out;
    assert!(verified.starts_with(&format!("verified {functions} functions")), "{verified}");
    let summary = phinch(&["alloc", "--summary", &sample], "").out;
    assert!(summary.starts_with(&format!("allocated and {verified}")), "{summary}");
}

#[test]
fn each_case_gets_the_verdict_of_its_name() {
    let cases = fs::read_dir(in_repository("crates/verify/tests/cases")).unwrap();
    let mut statuses = Vec::new();
    for case in cases.map(Result::unwrap) {
        let run = phinch(&["verify", case.path().to_str().unwrap()], "");
        let is_right = case.file_name().to_str().unwrap().starts_with("accept");
        assert_eq!(run.status, i32::from(!is_right), "{case:?}: {run:?}");
        assert_eq!((run.errors.is_empty(), run.out.is_empty()), (is_right, !is_right));
        statuses.push(run.status);
    }
    assert!(statuses.contains(&0) && statuses.contains(&1));
}

#[test]
fn a_rejection_shows_the_read_and_where_its_value_was_lost() {
    let words = ["<stdin>:10:3", "9 |   call clobbers(r1)", "destroys r1", "^ needs v0 in r1"];
    assert_fails(&on("verify", CLOBBERED), 1, &words);
    let bad_move = CLOBBERED.replace("call clobbers(r1)", "move s0 <- s1");
    assert_fails(&on("verify", &bad_move), 1, &["<stdin>:9:3", "9 |   move s0 <- s1"]);
    assert_fails(&on("verify", COUNT), 1, &["@count is not allocated", "phinch alloc"]);
}

#[test]
fn a_function_that_fails_does_not_stop_the_others() {
    let run = on("alloc", &format!("{UNSOLVABLE}{COUNT}"));
    assert_fails(&run, 1, &["@crowded", "<stdin>:9:3", "conflict", "1 of 2 functions failed"]);
    assert_eq!(run.out, on("alloc", COUNT).out);
    let many = on("alloc", &UNSOLVABLE.repeat(50));
    assert_fails(&many, 1, &["50 of 50 functions failed", "the first 20"]);
    assert_eq!(many.errors.matches("error: @crowded").count(), 20);
}

#[test]
fn input_at_fault_is_1_and_unusable_input_is_2() {
    for subcommand in ["alloc", "verify"] {
        let undefined = "func @f {\nb0:\n  ret use v7 reg\n}";
        assert_fails(&on(subcommand, undefined), 1, &["v7 is never defined", "<stdin>:7:3"]);
        assert_fails(&on(subcommand, ""), 1, &["has no function"]);
        assert_fails(&on(subcommand, &undefined.replace("use", "uses")), 2, &["found `uses`"]);
        assert_fails(&on(subcommand, "func @f {\nb0:"), 2, &["the end of the file"]);
        assert_fails(&phinch(&[subcommand, "-"], ""), 2, &["expected `machine`"]);
        assert_fails(&run(command(&[subcommand, "-"]), b"\n; \xe9"), 2, &["line 2 is not UTF-8"]);
        let hir = in_repository("examples/primes.hir");
        assert_fails(&phinch(&[subcommand, &hir], ""), 2, &["--emit lir"]);
        assert_fails(&phinch(&[subcommand, "absent.lir"], ""), 2, &["cannot read absent.lir"]);
        assert_fails(&phinch(&[subcommand], ""), 2, &["Usage"]);
        assert_fails(&phinch(&[subcommand, "--jobs=0", "-"], ""), 2, &["--jobs"]);
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let clean = format!("{MACHINE}{COUNT}");
    let expected = phinch(&["alloc", "-"], &clean);
    let variants = [
        clean.replace('\n', "\r\n"),
        clean.replace(' ', "\t"),
        clean.replace('\n', "  ; größer\n\n"),
        format!("\u{feff}{}", clean.trim_end()),
    ];
    for variant in variants {
        assert_eq!(phinch(&["alloc", "-"], &variant), expected);
        assert_fails(&phinch(&["alloc", "-"], &variant.replace("v5:int", "v5")), 2, &["^"]);
    }
}

#[test]
fn a_directory_stands_for_its_lir_files_whatever_their_machines() {
    let directory = empty_directory("several");
    let name = directory.to_str().unwrap();
    assert_fails(&phinch(&["alloc", name], ""), 2, &["no .lir file"]);
    fs::write(directory.join("b.lir"), format!("{MACHINE}{COUNT}")).unwrap();
    let other = "machine {\n class word 4: a\n}\nfunc @first {\nb0:\n ret def v0:word reg\n}";
    fs::write(directory.join("a.lir"), other).unwrap();
    fs::write(directory.join("notes.txt"), "not a function").unwrap();
    let allocated = phinch(&["alloc", name], "").out;
    assert!(allocated.find("@first").unwrap() < allocated.find("@count").unwrap());
    assert!(phinch(&["verify", "-"], &allocated).out.starts_with("verified 2 functions"));
}

#[test]
fn stats_count_what_is_printed_and_stay_out_of_it() {
    let input = format!("{MACHINE}{COUNT}");
    let run = phinch(&["alloc", "--stats=json", "-"], &input);
    assert_eq!(run.out, on("alloc", COUNT).out);
    let stats: serde_json::Value = serde_json::from_str(&run.errors).unwrap();
    assert_eq!(stats["counts"]["instructions"], 5);
    assert_eq!(stats["counts"]["stores"], run.out.matches("move s").count());
    assert_eq!(stats["counts"]["loads"], run.out.matches("<- s").count());
    for phase in ["read", "parse", "allocate", "verify", "print"] {
        assert!(stats["nanoseconds"][phase].is_u64(), "{phase}");
    }
    let alone = phinch(&["alloc", "--summary", "--stats=json", "-"], &input).out;
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&alone).unwrap()["counts"],
        stats["counts"]
    );
    assert!(phinch(&["verify", "--stats", "-"], &run.out).errors.contains("ns per instruction"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let mut child = command(&["alloc", &in_repository("examples/sqlite.lir")]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn escape_codes_reach_a_pipe_only_on_request() {
    let input = format!("{MACHINE}{}", UNSOLVABLE.replace("(r0)\n", "(r0) ; \x1b[2J\n"));
    assert!(!phinch(&["alloc", "-"], &input).errors.contains('\x1b'));
    let mut forced = command(&["alloc", "-"]);
    forced.env("CLICOLOR_FORCE", "1");
    let errors = run(forced, input.as_bytes()).errors;
    assert!(errors.contains('\x1b') && !errors.contains("\x1b[2J"), "{errors}");
}

#[test]
fn help_has_examples_and_completions_know_the_options() {
    for subcommand in ["", "run", "compile", "check", "ssa", "alloc", "verify", "view", "reduce"] {
        let arguments: Vec<_> = subcommand.split_whitespace().chain(["--help"]).collect();
        assert!(phinch(&arguments, "").out.contains("Examples:\n  phinch "));
    }
    for shell in ["bash", "zsh", "fish"] {
        let script = phinch(&["completions", shell], "").out;
        assert!(script.contains("summary") && !script.contains("grade"));
    }
}

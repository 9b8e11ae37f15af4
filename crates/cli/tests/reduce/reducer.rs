//! `phinch reduce`.

use crate::common::{Run, assert_fails, command, empty_directory, in_repository, phinch, run};
use phinch::hir::Module;
use phinch_testkit::hir::{RandomProgram, Script, Shape};
use phinch_testkit::lir::{random_function, shapes, to_text};
use phinch_testkit::{seeds, target};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The words that start the command in a shell.
fn phinch_words() -> String {
    [target::runner(), vec![env!("CARGO_BIN_EXE_phinch").into()]].concat().join(" ")
}

/// The test can run `$PHINCH`.
fn reducer(options: &[&str]) -> Command {
    let mut command = command(&[&["reduce"], options].concat());
    command.env("PHINCH", phinch_words()).env("PHINCH_EMULATOR", target::runner().join(" "));
    command
}

fn try_reduce(text: &str, test: &str, options: &[&str]) -> Run {
    run(reducer(&[&["-", "--test", test], options].concat()), text.as_bytes())
}

/// Reduces `text` to under 20 lines that still pass the test.
#[track_caller]
fn reduce(text: &str, test: &str) -> String {
    let Run { status, out, errors } = try_reduce(text, test, &[]);
    assert!(status == 0 && errors.starts_with("reduced "), "{errors}");
    assert!(out.lines().count() < 20, "{out}");
    let script = format!("f=$(mktemp); trap 'rm $f' EXIT; cat > $f; {}", test.replace("{}", "$f"));
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).env("PHINCH", phinch_words()).stdin(Stdio::piped());
    assert_eq!(run(shell, out.as_bytes()).status, 0, "{out}");
    out
}

/// Adds what `plant` makes of the first line, from the middle on, that it makes something of.
fn planted(text: &str, plant: impl Fn(&str) -> Option<String>) -> String {
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    let found = (lines.len() / 2..lines.len()).find_map(|at| Some((at, plant(&lines[at])?)));
    let (at, fault) = found.expect("some line suits");
    lines.insert(at + 1, fault);
    lines.join("\n") + "\n"
}

fn lir_shape(name: &str) -> String {
    let (_, make) = shapes::ALL.iter().find(|shape| shape.0 == name).unwrap();
    to_text(&make(5000), None)
}

/// The integer that an instruction other than a terminator defines.
fn defined_integer(line: &str) -> Option<&str> {
    line.split_once("def ")?.1.split_once(":int").map(|it| it.0).filter(|_| !line.contains("->"))
}

fn hir_shape(shape: Shape, size: u32) -> String {
    let mut module = Script::module();
    let func = shape.script(size).transcribe(&module);
    let name = format!("@{}(", module.function_name(func.id()));
    module.define(func);
    module.to_string().replace(&name, "@main(")
}

#[test]
fn a_conflict_among_five_thousand_lir_instructions() {
    for name in ["values-across-diamonds", "interpreter", "irreducible-nest"] {
        let text = planted(&lir_shape(name), |line| {
            let value = defined_integer(line)?;
            Some(format!("  bad late use {value} fixed(rbx), def v999999:int fixed(rbx)"))
        });
        let out = reduce(&text, "$PHINCH alloc {} 2>&1 | grep -q 'conflict'");
        assert!(out.contains("  bad late use v") && out.contains("v999999"), "{out}");
    }
}

#[test]
fn a_wrong_location_among_five_thousand_allocated_instructions() {
    let allocated = phinch(&["alloc", "-"], &lir_shape("small-loops")).out;
    let text = planted(&allocated, |line| {
        Some(format!("  bad use {} any = s777", defined_integer(line)?))
    });
    assert!(reduce(&text, "$PHINCH verify {} 2>&1 | grep -q 'needs v.* in s777'").contains("bad"));
}

#[test]
fn a_trap_among_five_thousand_hir_instructions() {
    for shape in [Shape::ConditionalsInLoop, Shape::Irreducible] {
        let text = hir_shape(shape, 500);
        assert!(text.lines().filter(|line| line.starts_with(' ')).count() >= 5000);
        for text in [phinch(&["ssa", "-"], &text).out, text] {
            let text = planted(&text, |line| {
                let value = line.trim().split_once(": bool")?.0;
                Some(format!("  %a = zext i64 {value}\n  %b = sub %a, %a\n  %planted = div 9, %b"))
            });
            let test = "$PHINCH run --interpret {} 5 2>&1 | grep -q 'division by zero'";
            assert!(reduce(&text, test).contains("div 9, "));
        }
    }
}

#[test]
fn every_text_tried_is_as_well_formed_as_the_original() {
    let complaints = empty_directory("well-formed").join("complaints");
    let keep = |text: &str, command: &str, line: &str| {
        let test = format!(
            "$PHINCH {command} {{}} 2>> '{}' && grep -qw -e '{line}' {{}}",
            complaints.display()
        );
        let out = try_reduce(text, &test, &[]).out;
        assert!(out.contains(line) && out.lines().count() < 30, "{line}\n{out}");
        assert_eq!(fs::read_to_string(&complaints).unwrap(), "");
    };
    for seed in seeds(3) {
        let source = RandomProgram::new(seed).source;
        keep(&source, "ssa", "return");
        keep(&phinch(&["ssa", "-"], &source).out, "check", "phi");
        let text = to_text(&random_function(seed), None);
        keep(&text, "alloc", "def");
        keep(&phinch(&["alloc", "-"], &text).out, "verify", "def");
    }
}

#[test]
fn handlers_and_tail_calls_are_cut_down() {
    let example = |name| fs::read_to_string(in_repository(name)).unwrap();
    let test = "$PHINCH compile {} | grep -q 'if it throws'";
    let out = reduce(&example("examples/exceptions.hir"), test);
    assert!(out.contains("try_call") && !out.contains("sqrt"), "{out}");
    let test = "$PHINCH ssa {} | grep -q tail_call_indirect";
    assert!(!reduce(&example("examples/collatz.hir"), test).contains("checked_mul"));
}

#[test]
fn groups_parallel_moves_and_shared_maps_are_cut_in_part() {
    let text = "\
machine {
  class int 8: r0 r1 r2 r3
}
func @f {
b0:
  load def v0:int reg = r0, def v1:int next = r1, def v2:ref next = r2
  first safepoint m0(v2 = r2)
  move r3 <- r0, r2 <- r1, s0 <- r0
  second safepoint m0
  ret
}
";
    let out = reduce(text, "$PHINCH verify {} 2>&1 | grep -q '^error.*second.*holds v1'");
    assert!(out.contains("def v1:int reg = r1") && out.contains("move r2 <- r1\n"), "{out}");
    assert!(out.contains("second safepoint(v2 = r2)") && !out.contains("first"), "{out}");
}

#[test]
fn a_real_file_of_many_functions_keeps_its_names() {
    let text = fs::read_to_string(in_repository("examples/sqlite.lir")).unwrap();
    let out = reduce(&text, "grep -q 'use v1234 ' {}");
    assert!(out.contains("func @sqlite_") && out.contains("def v1234:"), "{out}");
    assert_eq!(phinch(&["alloc", "-"], &out).status, 0);
    let register = out.split_once("int 8: ").unwrap().1.split_whitespace().next().unwrap();
    assert!(text.split([' ', '=']).any(|word| word == register), "{out}");
}

#[test]
fn malformed_and_unparsable_inputs_reduce_too() {
    let (hir, lir) = (hir_shape(Shape::Switch, 100), lir_shape("loop-nest"));
    for (text, fault, command, message) in [
        (&hir, "  %x = add 1, 2.5", "ssa", "f64"),
        (&hir, "  %x = frobnicate (((", "ssa", "no instruction is named"),
        (&lir, "  op use v888888 reg", "alloc", "v888888 is never defined"),
        (&lir, "  op use v1 ürgent", "alloc", "expected a constraint"),
    ] {
        let text = planted(text, |line| line.contains("add").then(|| fault.into()));
        reduce(&text, &format!("$PHINCH {command} {{}} 2>&1 | grep -q '^error.*{message}'"));
    }
    let prose = "one\ntwo \"\nthree ; four\n".repeat(50) + "five";
    assert_eq!(reduce(&prose, "grep -q five {}"), "five");
}

const SMALL: &str = "\
func @helper(%a: i64) -> i64 {
entry: return %a }
func @main(%n: i64,
           %m: i64) -> i64
{
entry:
  %größe = call @helper(%n)
  %\"a b\" = mul %größe, 77   ; look here
  %c = add %\"a b\", 1
  return %c
}
";

#[test]
fn what_stays_is_spelled_as_it_was() {
    for text in [SMALL.to_string(), format!("\u{feff}{}", SMALL.replace('\n', "\r\n").trim_end())] {
        let out = reduce(&text, "grep -q '\"a b\" = mul %größe, 77   ; look here' {}");
        assert!(!out.contains("helper") && !out.contains("add"), "{out}");
        assert!(Module::parse(&out).is_ok());
    }
}

#[test]
fn the_path_is_quoted_and_the_file_is_left_alone() {
    let directory = empty_directory("it's $(odd)");
    let path = directory.join("a b'.hir");
    fs::write(&path, SMALL).unwrap();
    let mut command = reducer(&[path.to_str().unwrap(), "--test", "grep -q mul {} && rm {}"]);
    command.env("TMPDIR", &directory);
    let run = run(command, b"");
    assert!(run.status == 0 && run.out.contains("mul") && !run.out.contains("add"), "{run:?}");
    assert_eq!(fs::read_to_string(&path).unwrap(), SMALL);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn a_test_that_refuses_the_original_is_explained() {
    assert_fails(&try_reduce(SMALL, "echo not so; exit 3", &[]), 2, &["status: 3", "not so"]);
    assert_fails(&try_reduce(SMALL, "sleep 600", &["--timeout=0.1"]), 2, &["100ms", "--hangs"]);
    assert_fails(&try_reduce(SMALL, "true", &["--hangs", "--timeout=60"]), 2, &["does not hang"]);
    assert_fails(&try_reduce(SMALL, "true", &["--timeout=-1"]), 2, &["above 0"]);
}

/// A command that hangs in a grandchild, whose number it adds to `list`.
fn hang(list: &Path) -> String {
    format!("{{ sleep 600 & echo $! >> '{}'; wait; }}", list.display())
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "{what}");
        sleep(Duration::from_millis(10));
    }
}

fn assert_all_ended(list: &Path) {
    let list = fs::read_to_string(list).unwrap();
    assert!(!list.is_empty());
    for process in list.lines() {
        wait_until("a process outlived its try", || {
            let state = Command::new("ps").args(["-o", "stat=", "-p", process]).output().unwrap();
            matches!(state.stdout.trim_ascii_start().first(), None | Some(b'Z'))
        });
    }
}

#[test]
fn a_hang_reduces_and_leaves_no_process() {
    let list = empty_directory("hang").join("processes");
    let test = format!("grep -q 'mul.*77' {{}} && {}", hang(&list));
    let run = try_reduce(SMALL, &test, &["--hangs", "--timeout=0.5"]);
    assert!(run.status == 0 && run.out.lines().count() < SMALL.lines().count(), "{run:?}");
    assert_all_ended(&list);
}

#[test]
fn an_interrupt_prints_the_smallest_so_far() {
    let list = empty_directory("interrupt").join("processes");
    let path = list.with_file_name("small.hir");
    fs::write(&path, SMALL).unwrap();
    let test = format!("grep -q 'call @helper' {{}} || exit; grep -q add {{}} || {}", hang(&list));
    let child = reducer(&[path.to_str().unwrap(), "--timeout=600", "-t", &test]).spawn().unwrap();
    wait_until("no try hung", || fs::read(&list).is_ok_and(|it| !it.is_empty()));
    let process = rustix::process::Pid::from_child(&child);
    rustix::process::kill_process(process, rustix::process::Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    let out = String::from_utf8(output.stdout).unwrap();
    assert!(output.stderr.starts_with(b"interrupted") && out.contains("add"));
    assert!(!out.contains("look here"), "{out}");
    assert_all_ended(&list);
}

#[test]
fn a_test_that_ignores_its_input_is_pointed_out() {
    let run = try_reduce("func @main() {\nentry:\n  return\n}\n", "true", &[]);
    assert_fails(&run, 1, &["even on an empty input"]);
}

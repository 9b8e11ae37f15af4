//! `phinch run` and `phinch compile`, as a user runs them.

mod common;

use common::Run;
use phinch_testkit::target;
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    common::in_repository("").into()
}

fn phinch(arguments: &[&str], input: &str) -> Run {
    let mut command = common::command(arguments);
    command.current_dir(root());
    common::run(command, input.as_bytes())
}

#[track_caller]
fn succeeds(arguments: &[&str], input: &str) -> String {
    let run = phinch(arguments, input);
    assert_eq!((run.status, run.errors.as_str()), (0, ""), "{arguments:?}");
    run.out
}

#[track_caller]
fn fails(arguments: &[&str], input: &str, status: i32, phrases: &[&str]) {
    let run = phinch(arguments, input);
    assert_eq!((run.status, run.out.as_str()), (status, ""), "{run:?}");
    assert!(phrases.iter().all(|phrase| run.errors.contains(phrase)), "{}", run.errors);
}

fn programs() -> Vec<String> {
    let folders = ["examples", "crates/hir/tests/cases/run"];
    let files = folders.iter().flat_map(|it| fs::read_dir(root().join(it)).unwrap());
    let files =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some("hir".as_ref()));
    // Only a foreign runtime can load a `landing_call`.
    let texts = files.map(|path| fs::read_to_string(path).unwrap());
    texts.filter(|text| !text.contains("landing_call")).collect()
}

fn scratch(name: &str) -> String {
    format!("{}/native-{name}", env!("CARGO_TARGET_TMPDIR"))
}

#[test]
fn every_program_gives_its_stated_results_in_every_mode() {
    let modes = [
        "",
        "--gc-stress",
        "--gc-stress --registers 3 --portable --frame-pointers --check-code",
        "--interpret",
    ];
    let mut count = 0;
    for source in programs() {
        for line in source.lines().filter_map(|line| line.strip_prefix("; run:")) {
            let (arguments, result) = line.split_once("->").unwrap();
            for mode in modes {
                // x86-64-v2 has no `fma`.
                let mode = mode.replace(
                    "--portable",
                    if source.contains("= fma ") { "" } else { "--portable" },
                );
                let command = format!("run {mode} - {arguments}");
                let command: Vec<_> = command.split_whitespace().collect();
                assert_eq!(succeeds(&command, &source).trim(), result.trim(), "{command:?}");
            }
            count += 1;
        }
    }
    assert!(count >= 15, "only {count} results are stated");
}

#[test]
fn stats_count_collections_and_failed_guards() {
    let stats = |arguments: &[&str]| -> serde_json::Value {
        serde_json::from_str(&phinch(&[&["run", "--stats=json"], arguments].concat(), "").errors)
            .unwrap()
    };
    let trees = stats(&["examples/trees.hir", "12"]);
    assert!(trees["counts"]["collections"].as_u64() > Some(5), "{trees}");
    assert!(trees["nanoseconds"]["verify"].as_u64() > Some(0), "{trees}");
    let stressed = stats(&["--gc-stress", "--no-optimize", "examples/trees.hir", "4"]);
    assert_eq!(stressed["counts"]["collections"], 590);
    assert_eq!(stats(&["examples/speculate.hir", "303"])["counts"]["failed_guards"], 0);
    assert_eq!(stats(&["examples/speculate.hir", "304"])["counts"]["failed_guards"], 1);
}

#[test]
fn traps_point_at_their_line() {
    let divide = "func @main(%a: i64) -> i64 {\nentry:\n  %a = div 1, %a\n  return %a\n}";
    fails(&["run", "-", "0"], divide, 1, &["trap: division by zero", ":3:3", "in @main"]);
    let resumed = format!(
        "func @main() -> i64 {{\nentry:\n  resume @rest(0)\n}}\n{}",
        divide.replace("main", "rest")
    );
    fails(&["run", "-"], &resumed, 1, &["trap: division by zero", ":7:3", "in @rest"]);
    let endless = "func @main() {\nentry:\n  call @main()\n  return\n}";
    fails(&["run", "-"], endless, 1, &["trap: stack overflow"]);
    let external = "extern @f()\nfunc @main() {\nentry:\n  call @f()\n  return\n}";
    fails(&["run", "-"], external, 1, &["does not provide @f", ":4:3"]);
    let full = ["run", "--heap-limit", "1", "examples/trees.hir", "16"];
    fails(&full, "", 1, &["trap: out of memory", "1 MiB", "--heap-limit", "in @build"]);
}

#[test]
fn recursion_goes_a_million_calls_deep() {
    let source = "
        func @main(%n: i64) -> i64 {
        entry:
          %more = gt %n, 0
          branch %more, deeper, done
        deeper:
          %less = sub %n, 1
          %rest = call @main(%less)
          %n = add %n, %rest
          jump done
        done:
          return %n
        }";
    assert_eq!(succeeds(&["run", "-", "1000000"], source), "500000500000\n");
}

#[test]
fn a_bad_address_is_reported() {
    let source = "func @main() -> i64 {\nentry:\n  %x = load i64 [ptr 8]\n  return %x\n}";
    fails(&["run", "-"], source, 1, &["bad address", "--interpret"]);
    fails(&["run", "--interpret", "-"], source, 1, &["out of bounds", ":3:3"]);
    let faulting = source.replace("8]", "8] faulting");
    fails(&["run", "-"], &faulting, 1, &["out of bounds", ":3:3"]);
    let both = source.replace("entry:", "entry:\n  %s = stack_slot 8\n  store [%s], 1 faulting");
    fails(&["run", "-"], &both, 1, &["bad address"]);
}

#[test]
fn objects_are_printed_by_name_and_a_declared_one_has_no_fields() {
    let source = "kind Small immortal boxes i32\nkind Real boxes f64\nkind Text\nkind Instance
        class Circle: Instance\nobject origin: Circle\nobject unit: Circle
        func @main() -> (object, object, object, object, object, object|null) {
        entry:
          %a = object origin\n%b = box i32 -5\n%c = box 1.5
          %d = new Text, 0, 0\n%e = new Circle, 0, 0
          return %a, %b, %c, %d, %e, null
        }";
    for mode in ["--gc-stress", "--interpret"] {
        let printed = succeeds(&["run", mode, "-"], source);
        assert_eq!(printed, "origin Small(-5) Real(1.5) <Text> <Circle> null\n");
    }
    for access in [
        "store [%a], 0",
        "store [%a + 4096], 0",
        "%n = load i64 [%a]\n%x = to_float f64 %n\n%c = box %x",
    ] {
        let source = source.replace("return", &format!("{access}\nreturn"));
        fails(&["run", "-"], &source, 1, &["bad address"]);
        fails(&["run", "--interpret", "-"], &source, 1, &["out of bounds"]);
    }
}

#[test]
fn the_perf_map_names_each_function() {
    let trees = common::in_repository("examples/trees.hir");
    let child = common::command(&["run", "--perf-map", &trees, "0"]).spawn().unwrap();
    let path = format!("/tmp/perf-{}.map", child.id());
    common::finish(child, b"");
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    for name in ["main", "build", "count"] {
        assert!(map.lines().any(|line| line.ends_with(name)), "{map}");
    }
}

#[test]
fn each_stage_is_input_to_the_next_tool() {
    for source in programs() {
        let stage = |name| succeeds(&["compile", "--emit", name, "-"], &source);
        succeeds(&["check", "-"], &stage("ssa"));
        succeeds(&["alloc", "-"], &stage("lir"));
        succeeds(&["verify", "-"], &stage("alloc"));
    }
}

#[test]
fn the_default_stage_is_code_with_its_maps() {
    let code = succeeds(&["compile", "examples/trees.hir"], "");
    let call = if cfg!(target_arch = "aarch64") { "bl " } else { "call " };
    assert!(["@build", call, "ret", "roots"].iter().all(|word| code.contains(word)), "{code}");
    let path = scratch("trees.s");
    assert_eq!(succeeds(&["compile", "examples/trees.hir", "--emit", "asm", "-o", &path], ""), "");
    assert_eq!(fs::read_to_string(path).unwrap(), code);
}

#[test]
fn an_object_links_with_c() {
    let [object, source, program] = ["path.o", "main.c", "path"].map(scratch);
    succeeds(&["compile", "examples/path.hir", "-o", &object], "");
    let c = "
        double path_length(const double *points, long count);
        int main(void) { return path_length((double[]){0, 0, 3, 4, 8, 16}, 3); }";
    fs::write(&source, c).unwrap();
    let linked =
        target::c_compiler().args([&source, &object, "-lm", "-o", &program]).output().unwrap();
    assert!(linked.status.success() && linked.stderr.is_empty(), "{linked:?}");
    assert_eq!(target::command(program).status().unwrap().code(), Some(18));
}

#[test]
fn a_target_chooses_the_convention_and_only_this_one_runs() {
    let source = "func @main(%n: i64) -> i64 {\nentry:\n  %m = mul %n, %n\n  return %m\n}";
    let (windows, linux) = ("x86_64-pc-windows-msvc", "x86_64-unknown-linux-gnu");
    for (target, argument) in [(windows, "rcx"), (linux, "rdi")] {
        let code = succeeds(&["compile", "--target", target, "-"], source);
        assert!(code.contains(argument), "{code}");
    }
    let host = phinch::jit::Target::HOST.unwrap().triple();
    assert_eq!(succeeds(&["run", "--target", host, "-", "7"], source), "49\n");
    fails(&["run", "--target", windows, "-", "7"], source, 2, &["cannot run on this machine"]);
    fails(&["compile", "--target", "vax", "-"], source, 2, &["vax", linux]);
}

#[test]
fn what_cannot_be_done_is_refused() {
    let object = scratch("refused.o");
    fails(&["compile", "examples/trees.hir", "-o", &object], "", 1, &["@build"]);
    assert!(!Path::new(&object).exists());
    fails(&["compile", "examples/path.hir", "-o", "no/such/folder.o"], "", 2, &["cannot write"]);
    fails(&["compile", "examples/path.hir", "-o", "-"], "", 2, &["needs a file"]);
    fails(&["run", "examples/path.hir"], "", 2, &["no function @main"]);
    fails(&["run", "--interpret", "--perf-map", "-"], "", 2, &["cannot be used with"]);
    fails(&["run", "--registers", "2", "-"], "", 2, &["--registers"]);
}

#[test]
fn a_number_is_held_like_the_operand_beside_it() {
    let program = "func @main(%n: i32) -> i32, f32 {
        entry:
          %negated = sub 0, %n
          %is_small = gt 10, %n
          %chosen = select %is_small, %negated, 7
          %float = to_float f32 %n
          %quotient = div 1, %float
          %sum = add %chosen, 1
          return %sum, %quotient
        }";
    assert_eq!(phinch(&["run", "-", "4"], program).out, "-3 0.25\n");
    let printed = phinch(&["ssa", "-"], program).out;
    assert_eq!(phinch(&["run", "-", "16"], &printed).out, "8 0.0625\n");
}

#[test]
fn the_input_is_never_overwritten() {
    let path = scratch("overwritten.hir");
    let program = "func @main() {\nentry:\n  return\n}\n";
    fs::write(&path, program).unwrap();
    for command in ["compile", "view"] {
        fails(&[command, &path, "-o", &path], "", 2, &["it is the input"]);
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), program);
}

//! Plants faults in a copy of the verifier, and requires that the exhaustive check finds each.
//!
//! Every fault replaces one expression. So that the copy is built only once, it has them all, each
//! behind a test of `PHINCH_FAULT`. The product has no such switch.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The family that must find it, a file, an expression that stands in it once, and a wrong one.
#[rustfmt::skip]
const FAULTS: &[(&str, &str, &str, &str)] = &[
    // Control flow.
    ("calls", "registers.rs", "last.from >= node", "last.from > node"),
    ("calls", "content.rs", "Self(self.0 | other.0)", "Self(self.0 & other.0)"),
    ("graphs", "flow/tree.rs", "branch.horizon < after", "branch.horizon <= after"),
    ("graphs", "flow/tree.rs", "it.loop_start <= above", "true"),
    ("joins", "flow/tree.rs", "number.wrapping_sub(it.number) < it.size", "number.wrapping_sub(it.number) <= it.size"),
    ("graphs", "flow/tree.rs", "(branch.parent == before) & is_clear", "is_clear"),
    // The proof.
    ("loops", "proof.rs", "home.node == claim.node", "false"),
    ("joins", "proof.rs", "!self.flow.tree.dominates(home, at)", "false"),
    ("joins", "proof.rs", "self.homes[value.index()].node > node", "false"),
    ("calls", "proof.rs", "inputs(arrival.from).stale_if(claim.content.is_stale())", "inputs(arrival.from)"),
    ("steps", "proof.rs", "!self.input.function.is_collected(value)", "false"),
    ("slots", "proof.rs", "load.is_of(self.input.function.class(value))", "true"),
    ("steps", "proof.rs", "*location != tied.location", "true"),
    // Slots and safepoints.
    ("calls", "timeline/history.rs", "start > written", "false"),
    ("slots", "timeline/history.rs", "it.slot == self.slot", "true"),
    ("calls", "timeline/mod.rs", "write.safepoints == now.safepoints", "true"),
    ("slots", "timeline/writes.rs", "nearest.before.max(it.before)", "nearest.before.or(it.before)"),
    ("slots", "slots.rs", "span.start < banned_end", "false"),
    ("maps", "repeats.rs", "timeline.written_since(last.point).any(is_listed)", "false"),
    ("maps", "repeats.rs", "reach != Reach::Event", "false"),
    ("derived", "scan/maps.rs", "self.scan.bases.binary_search(&entry.base).is_err()", "false"),
    // Operands and moves.
    ("steps", "scan/plain.rs", "operand.is_use() & !operand.is_late()", "operand.is_use()"),
    ("steps", "scan/plain.rs", "def.is_none()", "true"),
    ("steps", "scan/plain.rs", "def.is_some_and(is_lost)", "false"),
    ("constraints", "scan/plain.rs", "next > first", "false"),
    ("constraints", "scan/operands.rs", "location == locations[input]", "true"),
    ("constraints", "scan/operands.rs", "number(locations[position - 1]).map(|it| it + 1)", "number(location)"),
    ("steps", "scan/operands.rs", "!self.write_once(&mut defined, register)", "false"),
    ("moves", "scan/moves.rs", "following.is_some_and(|it| it.with_previous)", "false"),
    ("slots", "scan/moves.rs", "source.or(given)", "source.or(Some(Class::FIRST))"),
    ("constraints", "scan/moves.rs", "fixed.contains(register)", "true"),
    ("moves", "scan/classes.rs", "machine.has_overlaps()", "false"),
];

const SWITCH: &str = r#"
extern crate std;
fn planted(fault: usize) -> bool {
    static FAULT: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
    *FAULT.get_or_init(|| std::env::var("PHINCH_FAULT").ok()?.parse().ok()) == Some(fault)
}"#;

fn original() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn every_fault_has_one_place() {
    for (_, file, right, _) in FAULTS {
        let source = fs::read_to_string(original().join("src").join(file)).unwrap();
        assert_eq!(source.matches(right).count(), 1, "`{right}` in {file}");
    }
}

#[test]
#[ignore = "builds a copy of the verifier"]
fn planted_faults_are_found() {
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("planted");
    for folder in ["src", "tests/exhaustive"] {
        copy_folder(&original().join(folder), &copy.join(folder));
    }
    let edit = |file: &str, change: &dyn Fn(String) -> String| {
        let path = copy.join("src").join(file);
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    };
    for (index, (_, file, right, wrong)) in FAULTS.iter().enumerate() {
        let either = format!("(if crate::planted({index}) {{ {wrong} }} else {{ {right} }})");
        edit(file, &|source| source.replace(right, &either));
    }
    edit("lib.rs", &|source| source + SWITCH);
    let manifest = format!(
        "[package]\nname = 'phinch-verify'\nedition = '2024'\n[workspace]\n[dependencies]\nphinch-lir.path = {:?}",
        original().join("../lir")
    );
    fs::write(copy.join("Cargo.toml"), manifest).unwrap();

    let check = |size: &str, settings: &[(&str, &str)]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args("test --release --test exhaustive -- --include-ignored --exact".split(' '))
            .arg(size);
        cargo.current_dir(&copy).env("CARGO_TARGET_DIR", "target").envs(settings.iter().copied());
        cargo.output().unwrap()
    };
    let control = check("quick", &[]);
    assert!(control.status.success(), "the copy fails without a fault: {control:?}");
    let mut missed: Vec<&str> = Vec::new();
    for (index, &(family, file, right, wrong)) in FAULTS.iter().enumerate() {
        let settings = [("PHINCH_FAULT", &*index.to_string()), ("PHINCH_FAMILY", family)];
        let finds = |size: &&str| {
            String::from_utf8_lossy(&check(size, &settings).stdout).contains("the verdicts differ")
        };
        let size = ["quick", "full"].into_iter().find(finds);
        println!("{file}, `{wrong}` for `{right}`: found by {family}, {}", size.unwrap_or("NEVER"));
        missed.extend(size.is_none().then_some(right));
    }
    assert!(missed.is_empty(), "{missed:?}");
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

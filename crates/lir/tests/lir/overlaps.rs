use phinch_lir::text::parse;
use phinch_lir::{Instruction, Machine, RegisterSet};

fn machine(parts: &str) -> String {
    let classes = "class single 4: f0 f1 f2 f3\nclass double 8: d0 d1\nclass quad 16: q0";
    format!("machine {{\n{classes}\nscratch double: d2\n{parts}\n}}\n")
}

const NESTED: &str = "parts d0: f0 f1\nparts q0: d0 d1\nparts d1: f2 f3";

fn names(machine: &Machine, set: &RegisterSet) -> String {
    set.iter().map(|it| machine.register_name(it)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_register_overlaps_what_it_is_in_and_what_is_in_it() {
    let machine: Machine = machine(NESTED).parse().unwrap();
    let overlaps = |name| names(&machine, machine.overlaps(machine.register_named(name).unwrap()));
    assert_eq!(overlaps("f0"), "d0 q0");
    assert_eq!(overlaps("f3"), "d1 q0");
    assert_eq!(overlaps("d1"), "f2 f3 q0");
    assert_eq!(overlaps("q0"), "f0 f1 f2 f3 d0 d1");
    assert_eq!(overlaps("d2"), "");
    assert_eq!(machine.to_string().parse(), Ok(machine));
}

#[test]
fn parts_that_cannot_be_are_refused() {
    for parts in [
        "parts d0: d0",
        "parts d0: d1",
        "parts d0: f0\nparts d1: f0",
        "parts d0: f0\nparts f0: d0",
        "parts d0: f0\nparts f0: d1",
        "parts q0: d1\nparts d0: q0",
        "parts d2: f0",
    ] {
        let error = machine(parts).parse::<Machine>().unwrap_err();
        assert!(error.message().contains("cannot be a part of"), "{parts}: {error}");
    }
}

#[test]
fn clobbers_and_writes_reach_what_overlaps_and_no_further() {
    let function = "func @f {\nb0:\n  op def v0:double reg = d1 clobbers(f0)\n}\n";
    let parsed = parse(&(machine(NESTED) + function)).unwrap().remove(0);
    let (parsed, allocation) = (parsed.function(), parsed.allocation().unwrap());
    assert_eq!(names(parsed.machine(), parsed.clobbers(Instruction::new(0))), "f0 d0 q0");
    assert_eq!(names(parsed.machine(), &allocation.written_registers(parsed)), "f2 f3 d1 q0");
    assert_eq!(parsed.show_allocated(allocation).to_string(), function);
}

//! Groups of consecutive registers, and registers that overlap.

mod common;

use common::{accept, reject};

#[test]
fn a_group_takes_consecutive_allocatable_registers() {
    let body = |first: &str, second: &str| {
        format!("b0:\nload def v0:int in(even) = {first}, def v1:int next = {second}")
    };
    accept(&body("r0", "r1"));
    accept(&body("r2", "r3"));
    reject(&body("r1", "r2"), "cannot be in r1");
    for second in ["r0", "r2", "f1", "s1"] {
        reject(&body("r0", second), "needs the allocatable register after r0");
    }
    reject("b0:\nload def v0:int reg = r3, def v1:int next = sp", "after r3");
}

#[test]
fn one_value_twice_in_a_group_needs_two_copies() {
    let body = |copy: &str| {
        format!("b0:\nargs def v0:int reg = r0\n{copy}\nstore use v0 reg = r0, use v0 next = r1")
    };
    accept(&body("move r1 <- r0"));
    reject(&body(""), "r1 is never written");
}

#[test]
fn a_write_destroys_the_whole_around_it_and_the_parts_in_it() {
    let body = |write: &str| {
        format!(
            "b0:\nargs def v0:half reg = h0, def v1:float reg = f0\n{write}\nret use v0 reg = h0"
        )
    };
    for harmless in ["move h1 <- h0", "op def v2:half reg = h1", "op clobbers(h1)"] {
        accept(&body(harmless));
    }
    for write in ["move f1 <- f0", "op def v2:float reg = f1"] {
        reject(&body(write), "a write to f1 overlaps h0");
    }
    reject(&body("op clobbers(f1)"), "clobbers h0");
    reject("b0:\nargs def v0:float reg = f1\nmove h1 <- h2\nret use v0 reg = f1", "h1 overlaps f1");
}

#[test]
fn operands_of_one_instruction_may_overlap_only_at_different_times() {
    let body = |operands: &str| format!("b0:\nargs def v0:half reg = h0\nop {operands}");
    accept(&body("use v0 reg = h0, def v1:float reg = f1"));
    accept(&body("def v1:half reg = h0, def v2:half reg = h1"));
    reject(&body("use v0 reg = h0, early def v1:float reg = f1"), "f1 overlaps h0");
    reject(&body("late use v0 reg = h0, def v1:float reg = f1"), "f1 overlaps h0");
    reject(&body("def v1:half reg = h2, def v2:half reg = h1, def v3:float reg = f1"), "in h1 and");
    reject(&body("def v1:float reg = f1 clobbers(h1)"), "which the instruction clobbers");
}

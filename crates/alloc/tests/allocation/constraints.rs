//! Single instructions that other allocators have got wrong.

use crate::{list, registers, solve};

#[test]
fn an_input_outlives_an_instruction_that_clobbers_every_register() {
    let body = "b0:
        args def v0:int reg
        call use v0 reg clobbers(r0 r1 r2)
        ret use v0 reg";
    let answer = solve(&registers(3), body);
    let counts = answer.allocation.counts();
    assert_eq!((counts.stores, counts.loads), (1, 1), "{answer}");
}

#[test]
fn an_input_outlives_a_result_fixed_to_its_register() {
    let body = "b0:
        args def v0:int fixed(r0)
        op use v0 fixed(r0), def v1:int fixed(r0)
        ret use v0 reg, use v1 reg";
    solve(&registers(3), body).assert_no_memory_traffic_along("b0");
}

#[test]
fn a_call_takes_300_operands() {
    let loads: String = (0..300).map(|it| format!("load def v{it}:int reg\n")).collect();
    let arguments = list(300, |it| match it {
        0..4 => format!("use v{it} fixed(r{it})"),
        4..100 => format!("use v{it} fixed(s{it})"),
        100..200 => format!("use v{it} stack"),
        _ => format!("use v{it} any"),
    });
    let body = format!("b0:\n{loads}call {arguments} clobbers(r0 r1 r2 r3)\nret use v7 reg");
    solve(&registers(4), &body);
}

#[test]
fn an_instruction_has_more_results_than_there_are_registers() {
    let results = list(40, |it| format!("def v{it}:int any"));
    let reads: String = (0..=40).map(|it| format!("read use v{it} reg\n")).collect();
    solve(&registers(3), &format!("b0:\ncall {results}, def v40:int reg\n{reads}ret"));
}

#[test]
fn one_value_is_wanted_in_a_register_a_slot_and_two_fixed_registers() {
    let body = "b0:
        args def v0:int reg
        op use v0 reg, use v0 stack, use v0 fixed(r1), use v0 fixed(r2)
        ret use v0 reg";
    let answer = solve(&registers(3), body);
    let counts = answer.allocation.counts();
    assert_eq!((counts.stores, counts.loads), (1, 0), "{answer}");
}

#[test]
fn one_value_is_wanted_in_a_fixed_slot_any_slot_any_register_and_a_fixed_one() {
    let body = "b0:
        args def v0:int fixed(s1)
        op use v0 fixed(s0), use v0 stack, use v0 reg, use v0 fixed(r1)
        ret use v0 any";
    solve(&registers(3), body);
}

#[test]
fn a_tied_result_stands_beside_an_input_in_two_fixed_registers() {
    for first in 0..3 {
        let body = format!(
            "b0:
            args def v0:int fixed(r{first}), def v1:int reg
            op def v2:int reuse(1), use v0 reg, use v1 fixed(r0), use v1 fixed(r1)
            ret use v0 any, use v1 any, use v2 any"
        );
        solve(&registers(3), &body);
    }
}

#[test]
fn one_value_is_both_a_tied_and_a_late_input() {
    let body = "b0:
        args def v0:int reg
        op use v0 reg, late use v0 reg, def v1:int reuse(0)
        ret use v1 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.moves.len(), 1, "{answer}");
}

#[test]
fn a_stack_result_is_next_read_from_a_register() {
    let body = "b0:
        op def v0:int stack
        read use v0 reg
        ret use v0 stack";
    let answer = solve(&registers(3), body);
    let counts = answer.allocation.counts();
    assert_eq!((counts.stores, counts.loads), (0, 1), "{answer}");
}

#[test]
fn classes_of_three_widths_meet_in_one_instruction() {
    let machine =
        "class int 8: r0 r1 r2\nclass single 4: f0\nclass double 8: d0\nclass vector 16: x0";
    let body = "b0:
        args def v0:single reg, def v1:double reg, def v2:vector reg
        more def v3:single reg, def v4:double reg, def v5:vector reg
        mix use v0 reg, use v1 reg, use v2 reg, use v3 any, use v4 any, use v5 any, def v6:int reg
        ret use v3 reg, use v4 reg, use v5 reg, use v6 reg";
    solve(machine, body);
}

#[test]
fn a_division_finds_every_register_occupied() {
    let body = "b0:
        args def v0:int fixed(r0), def v1:int fixed(r1), def v2:int fixed(r2), def v3:int fixed(r3)
        divide use v3 fixed(r0), late use v2 reg, def v4:int fixed(r0), early def v5:int fixed(r2)
        ret use v0 any, use v1 any, use v2 any, use v3 any, use v4 any";
    solve(&registers(4), body);
}

#[test]
fn a_result_in_a_register_and_a_slot_needs_no_store() {
    let body = "b0:
        args def v0:int fixed(r0, s0)
        read use v0 reg
        call clobbers(r0 r1 r2)
        ret use v0 reg";
    let answer = solve(&registers(3), body);
    let counts = answer.allocation.counts();
    assert_eq!((counts.stores, counts.loads), (0, 1), "{answer}");
}

#[test]
fn there_are_more_constant_operands_than_registers() {
    let constants: String = (0..10).map(|it| format!("const v{it}:int = {it}\n")).collect();
    let operands = list(10, |it| format!("use v{it} reg or const"));
    let answer = solve(&registers(3), &format!("{constants}b0:\nop {operands}\nret {operands}"));
    assert_eq!(answer.allocation.spill_size(), 0, "{answer}");
}

#[test]
fn constants_are_made_again_and_get_no_slot() {
    let body = "const v0:int = 7
        const v1:int = 8
        b0:
          op use v0 reg, use v1 reg -> b1
        b1:
          call use v0 fixed(r1) clobbers(r0 r1 r2)
          op use v0 reg, use v1 any
          branch -> b1, b2
        b2:
          ret use v1 fixed(r0)";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.spill_size(), 0, "{answer}");
}

#[test]
fn constants_are_wanted_in_fixed_registers_and_in_slots() {
    let body = "const v0:int = 1
        const v1:int = 2
        b0:
          call use v0 fixed(r0), use v0 fixed(s0), use v1 fixed(r1), use v1 stack, use v1 fixed(r2)
          call use v1 fixed(r0), use v1 fixed(s0), use v0 fixed(s1), use v0 stack clobbers(r0 r1 r2)
          ret use v0 fixed(r2)";
    solve(&registers(3), body);
}

#[test]
fn state_operands_force_no_load_store_or_move() {
    let body = |state: &str| {
        let loads: String = (0..30).map(|it| format!("load def v{it}:int reg\n")).collect();
        let reads: String = (0..30).map(|it| format!("read use v{it} reg\n")).collect();
        format!("const v30:int = 5\nb0:\n{loads}guard use v29 reg{state}\n{reads}ret")
    };
    let state = list(31, |it| format!("{}use v{it} state", if it % 2 == 0 { "late " } else { "" }));
    let with = solve(&registers(4), &body(&format!(", {state}")));
    let without = solve(&registers(4), &body(""));
    assert_eq!(with.allocation.counts(), without.allocation.counts(), "{with}");
    assert!(with.locations("guard")[31].as_constant().is_some(), "{with}");
}

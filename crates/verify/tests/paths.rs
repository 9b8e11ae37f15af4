//! Data flow through joins and loops, and what the error says of it.

mod common;

use common::{accept, reject};
use phinch_lir::{Block, Instruction, Value};
use phinch_verify::{Cause, Found, Read};

#[test]
fn the_error_names_the_read_the_content_and_a_path() {
    let error = reject(
        "b0:
           args def v0:int reg = r0, def v1:int reg = r1
           move s0 <- r0
           branch -> b1, b2
         b1:
           jump -> b3
         b2:
           move s0 <- r1
           jump -> b3
         b3:
           move r2 <- s0
           add use v1 reg = r1, use v0 reg = r2",
        "",
    );
    assert_eq!(
        error.to_string(),
        "@f, b3, instruction 4 (`add`): operand 1 reads v0 from r2, but r2 holds v1, \
         on the path b0 -> b2 -> b3"
    );
    assert_eq!(error.site().instruction(), Some(Instruction::new(4)));
    let Cause::WrongValue { read, value, found, path, .. } = error.cause() else { panic!() };
    assert_eq!((*read, *value), (Read::Operand(1), Value::new(0)));
    assert_eq!(*found, Found::Value(Value::new(1)));
    assert_eq!(*path, [0, 2, 3].map(Block::new));
}

#[test]
fn a_long_path_is_shown_by_its_ends() {
    let chain: String = (0..100).map(|it| format!("b{it}:\njump -> b{}\n", it + 1)).collect();
    let body = format!("const v0:int = 0\n{chain}b100:\nret use v0 reg = r0");
    let error = reject(&body, "b6 -> b7 -> (85 more) -> b93 -> b94");
    assert!(matches!(error.cause(), Cause::WrongValue { path, .. } if path.len() == 101));
}

#[test]
fn a_slot_that_goes_wrong_only_on_the_third_trip_is_caught() {
    reject(
        "b0:
           args def v0:int stack = s0, def v1:int stack = s2
           move r0 <- s0
           move s1 <- r0
           jump -> b1
         b1:
           branch use v0 stack = s0 -> b2, b3
         b2:
           move r0 <- s1
           move s0 <- r0
           move r0 <- s2
           move s1 <- r0
           jump -> b1
         b3:
           ret",
        "s0 holds v1, on the path b0 -> b1 -> b2 -> b1 -> b2 -> b1",
    );
}

#[test]
fn one_location_may_have_several_names_on_a_back_edge() {
    for location in ["r0", "s0"] {
        accept(&format!(
            "b0:
               args def v0:int any = {location}
               jump -> b1(v0, v0)
             b1(v1:int, v2:int):
               op use v1 any = {location}, use v2 any = {location}, def v3:int any = {location}
               branch -> b1(v3, v3), b2
             b2:
               ret"
        ));
    }
}

#[test]
fn a_parameter_may_share_its_argument_s_slot_without_any_move() {
    let body = |back| {
        format!(
            "b0:
               args def v0:int stack = s0, def v2:int reg = r0
               jump -> b1(v0)
             b1(v1:int):
               branch use v1 stack = s0, use v0 stack = s0 -> b1({back}), b2
             b2:
               ret"
        )
    };
    accept(&body("v1"));
    reject(&body("v2"), "reads v1 from s0, but s0 holds v0, on the path b0 -> b1 -> b1");
}

#[test]
fn the_copy_from_an_earlier_trip_is_not_the_value() {
    reject(
        "b0:
           args def v0:int reg = r0
           move s0 <- r0
           jump -> b1(v0)
         b1(v1:int):
           op use v1 stack = s0
           move s0 <- r0
           next use v1 reg = r0, def v2:int reg = r0
           branch -> b1(v2), b2
         b2:
           ret",
        "reads v1 from s0",
    );
}

#[test]
fn a_parameter_exists_only_where_its_block_has_run() {
    reject(
        "b0:
           args def v0:int reg = r0
           branch -> b1(v0), b2
         b1(v1:int):
           jump use v1 reg = r0 -> b2
         b2:
           ret use v1 reg = r0",
        "b2, instruction 3 (`ret`): operand 0 reads v1 from r0, but r0 holds v0, on the path b0 -> b2",
    );
}

#[test]
fn a_terminator_s_result_reaches_its_successors() {
    let body = |location| {
        format!(
            "b0:
               call def v0:int fixed(r0) = r0 clobbers(r0 r1) -> b1(v0), b2
             b1(v1:int):
               ret use v1 reg = {location}
             b2:
               ret use v0 reg = r0"
        )
    };
    accept(&body("r0"));
    reject(&body("r1"), "clobbers r1");
}

#[test]
fn nothing_holds_anything_on_first_entry() {
    let body = "const v0:int = 1
        b0:
          op use v0 reg = r0
          move r0 <- const(v0)
          jump -> b0";
    reject(body, "r0 is never written");
    accept("b0:\nop def v0:int stack = s0\nbranch use v0 stack = s0 -> b0, b0");
}

#[test]
fn unreachable_code_answers_for_its_constraints_alone() {
    let body = |location| {
        format!(
            "b0:
               args def v0:ref reg = r0
               jump -> b2
             b1:
               call use v0 reg = {location}, def v1:int reuse(0) = {location} clobbers(r0) safepoint() -> b1, b2
             b2:
               ret use v0 reg = r0"
        )
    };
    accept(&body("r1"));
    reject(&body("s0"), "cannot be in s0");
}

#[test]
fn a_second_way_into_a_loop_is_seen() {
    let body = |store| {
        format!(
            "b0:
               args def v0:int reg = r0
               {store}
               branch -> b1, b3
             b1:
               move s0 <- r0
               jump -> b2
             b2:
               branch use v0 stack = s0 -> b3, b4
             b3:
               jump -> b2
             b4:
               ret"
        )
    };
    accept(&body("move s0 <- r0"));
    reject(&body(""), "s0 is never written), on the path b0 -> b3 -> b2");
}

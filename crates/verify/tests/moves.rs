//! Parallel moves, moves from slot to slot, and the slots that an answer may write.

mod common;

use common::{accept, reject};

const ARGS: &str = "b0:\nargs def v0:int reg = r0, def v1:int stack = s0, def v2:float stack = s1";

#[test]
fn a_parallel_move_reads_before_it_writes() {
    let body = |moves: &str| format!("{ARGS}\n{moves}\nret use v0 any = s0, use v1 any = r0");
    accept(&body("move r0 <- s0, s0 <- r0"));
    accept(&body("move r1 <- r0, s2 <- s0:int\nmove s0 <- r1, r0 <- s2, r1 <- s2"));
    reject(&body("move r0 <- s0\nmove s0 <- r0"), "s0 holds v1");
    reject(&body("move r1 <- r0, s0 <- r1, r0 <- s0"), "r1 is never written");
}

#[test]
fn a_parallel_move_writes_nothing_twice() {
    let body =
        |moves: &str| format!("slot s2: 16 at 0\nslot s3: 8 at 8\n{ARGS}\nmove {moves}\nret");
    accept(&body("h0 <- s0, h1 <- s0, s2 <- r0, s4 <- r0"));
    for moves in [
        "r1 <- r0, r1 <- r0",
        "s4 <- r0, s5 <- r0, s4 <- r0",
        "h1 <- s0, f1 <- s1",
        "s3 <- r0, s2 <- r0",
    ] {
        reject(&body(moves), "writes over another copy of the same parallel move");
    }
}

#[test]
fn a_move_between_slots_carries_the_class_that_it_gives() {
    let body = |copy: &str| format!("slot s3: 8 at 0\n{ARGS}\nmove {copy}\nret use v2 any = s2");
    accept(&body("s2 <- s1:float"));
    reject(&body("s2 <- s1"), "gives no class");
    reject(&body("s2 <- s1:int"), "moved to s2 as another class");
    reject(&body("s3 <- s1:float"), "too small");
}

#[test]
fn a_clients_slot_is_written_only_if_an_operand_names_it() {
    let body = |slots: &str, write: &str| {
        format!("{slots}b0:\nargs def v0:int reg = r0, def v1:int fixed(s1) = s1\n{write}\nret")
    };
    accept(&body("", "move s1 <- r0\nmove s2 <- r0"));
    accept(&body("", "move s0 <- r0\ncall use v0 fixed(s0) = s0"));
    for write in ["move s0 <- r0", "move s0 <- s1:int", "op def v2:int any = s0"] {
        reject(&body("", write), "a slot of the client's that no operand names");
    }
    let at =
        |offset: u32| body(&format!("slot s0: 8 at 8\nslot s2: 8 at {offset}\n"), "move s2 <- r0");
    [0, 16].into_iter().for_each(|offset| accept(&at(offset)));
    [1, 8, 15].into_iter().for_each(|offset| _ = reject(&at(offset), "no operand names"));
}

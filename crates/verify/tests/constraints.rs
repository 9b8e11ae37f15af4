//! Constraints, moves and the order of events within an instruction.

mod common;

use common::{accept, parse, reject, verify};
use phinch_lir::{Edge, EdgeMove, Location, Slot};
use phinch_verify::{Cause, MoveFault, MoveIndex};

/// v0 in every sort of location.
const EVERYWHERE: &str = "b0:
  args def v0:int fixed(r0) = r0, def v1:int fixed(thread, s0) = thread
  move r3 <- r0
  move s0 <- r0
  move s1 <- r0
  move tmp <- r0";

#[test]
fn each_constraint_takes_exactly_its_locations() {
    for (constraint, right) in [
        ("reg", "r0 r3"),
        ("in(low)", "r0"),
        ("fixed(r3)", "r3"),
        ("fixed(tmp)", "tmp"),
        ("fixed(s1)", "s1"),
        ("stack", "s0 s1"),
        ("any", "r0 r3 tmp s0 s1"),
        ("state", "r0 r3 tmp s0 s1"),
    ] {
        for location in ["r0", "r3", "tmp", "f0", "s0", "s1", "const(v0)"] {
            let body = format!("{EVERYWHERE}\nret use v0 {constraint} = {location}");
            if right.split(' ').any(|it| it == location) {
                accept(&body);
            } else {
                reject(&body, &format!("(`use v0 {constraint}`) cannot be in {location}"));
            }
        }
    }
}

#[test]
fn a_reserved_register_is_written_only_where_it_is_named() {
    accept(&format!("{EVERYWHERE}\nret use v1 any = thread, use reserved(sp) = sp"));
    reject(&format!("{EVERYWHERE}\nret use reserved(sp) = thread"), "cannot be in thread");
    reject(&format!("{EVERYWHERE}\nret def v2:int any = sp"), "cannot be in sp");
    accept(&format!("{EVERYWHERE}\nmove thread <- r0\nret use v0 fixed(thread) = thread"));
    reject(&format!("{EVERYWHERE}\nmove sp <- r0\nret use v0 any = sp"), "writes a reserved");
    let tied =
        |input| format!("{EVERYWHERE}\nret use v1 {input} = thread, def v2:int reuse(0) = thread");
    accept(&tied("fixed(thread)"));
    reject(&tied("any"), "cannot be in thread");
}

#[test]
fn a_scratch_register_does_not_outlast_an_instruction() {
    accept(&format!("{EVERYWHERE}\nmove r1 <- tmp\nret use v0 reg = r1"));
    let late = format!("{EVERYWHERE}\nnop\nmove r1 <- tmp\nret use v0 reg = r1");
    reject(&late, "instruction 1 (`nop`) clobbers tmp");
    reject(&format!("{EVERYWHERE}\nret early def v2:int fixed(tmp) = tmp"), "clobber");
}

#[test]
fn an_operand_needs_a_location() {
    reject(&format!("{EVERYWHERE}\nret use v0 reg"), "has no location");
}

#[test]
fn a_tied_result_takes_its_inputs_location() {
    let tied =
        |location| format!("{EVERYWHERE}\nneg use v0 any = s0, def v2:int reuse(0) = {location}");
    accept(&tied("s0"));
    reject(&tied("s1"), "cannot be in s1");
    reject(&format!("{}\nret use v0 stack = s0", tied("s0")), "s0 holds v2");
}

#[test]
fn results_and_temporaries_keep_clear_of_inputs_still_to_be_read() {
    accept(&format!("{EVERYWHERE}\nop def v2:int reg = r0, use v0 reg = r0"));
    reject(&format!("{EVERYWHERE}\nop late use v0 reg = r0, def v2:int reg = r0"), "r0 holds v2");
    reject(&format!("{EVERYWHERE}\nop use v0 reg = r0, early def v2:int reg = r0"), "r0 holds v2");
    let both = format!("{EVERYWHERE}\nop late use v0 reg = r3, early def v2:int reg = r3");
    reject(&both, "r3 holds v2");
}

#[test]
fn clobbers_come_between_early_and_late_operands() {
    accept(&format!("{EVERYWHERE}\ncall use v0 reg = r0, def v2:int fixed(r0) = r0 clobbers(r0)"));
    reject(&format!("{EVERYWHERE}\ncall late use v0 reg = r0 clobbers(r0)"), "clobbers r0");
    for def in ["def v2:int reg", "early def v2:int fixed(r1)", "def v2:int any"] {
        let error = reject(&format!("{EVERYWHERE}\ncall {def} = r1 clobbers(r1)"), "only a fixed");
        assert!(matches!(error.cause(), Cause::ClobberedDef { operand: 0, .. }));
    }
}

#[test]
fn no_two_defs_share_a_location() {
    for defs in [
        "def v0:int reg = r1, def v1:int reg = r1",
        "early def v0:int reg = r1, def v1:int reg = r1",
        "def v0:int stack = s4, def v1:int any = s4",
        "def v0:int fixed(r0, s0) = r0, def v1:int stack = s0",
        "def v0:int stack = s8, def v1:int stack = s9",
    ] {
        let body = format!("slot s8: 8 at 0\nslot s9: 8 at 4\nb0:\nop {defs}");
        let error = reject(&body, "overwrite each other");
        assert!(matches!(error.cause(), Cause::SharedLocation { operands: [0, 1], .. }));
    }
}

#[test]
fn a_result_may_fill_a_register_and_a_slot() {
    let both = "b0:\nargs def v0:int fixed(r1, s2) = r1";
    accept(&format!("{both}\nret use v0 reg = r1, use v0 stack = s2"));
    reject(&format!("{both}\nret use v0 stack = s1"), "s1 is never written");
    reject("b0:\nargs def v0:int fixed(r1, s2) = s2", "cannot be in s2");
}

#[test]
fn constants_are_their_own_locations() {
    let start = "const v0:int = 7\nconst v1:int = 8\nb0:";
    accept(&format!("{start}\nret use v0 state = const(v0), use v1 reg or const = const(v1)"));
    accept(&format!(
        "{start}\nmove r0 <- const(v0)\nmove s0 <- const(v0)\nret use v0 reg = r0, use v0 stack = s0"
    ));
    reject(&format!("{start}\nret use v0 reg = const(v0)"), "cannot be in const(v0)");
    reject(&format!("{start}\nret use v0 state = const(v1)"), "holds v1");
    reject(&format!("{start}\nmove r0 <- const(v1)\nret use v0 reg = r0"), "r0 holds v1");
    reject(&format!("{start}\nret use v0 reg = r0"), "r0 is never written");
}

#[test]
fn impossible_moves_are_refused_though_nothing_reads_them() {
    for (copy, expected) in [
        ("s1 <- s0", MoveFault::SlotToSlot),
        ("f0 <- r0", MoveFault::CrossesClasses),
        ("f0 <- const(v9)", MoveFault::CrossesClasses),
        ("const(v9) <- r0", MoveFault::BadDestination),
        ("r0 <- const(v0)", MoveFault::BadSource),
        ("sp <- r0", MoveFault::WritesReserved),
        ("s0 <- f0", MoveFault::SlotTooSmall),
    ] {
        let body = format!(
            "const v9:int = 1\nslot s0: 8 at 0\nb0:\nargs def v0:int reg = r0\nmove {copy}\nret"
        );
        let error = reject(&body, &format!("`move {copy}`"));
        let Cause::Move { index, fault, .. } = *error.cause() else { panic!("{error}") };
        assert_eq!((index, fault), (MoveIndex::Inline(0), expected));
    }
}

#[test]
fn moving_nothing_is_harmless_until_it_is_read() {
    let borrow = "b0:\nargs def v0:int reg = r0\nmove s0 <- r1\nmove r1 <- s0";
    accept(&format!("{borrow}\nret use v0 reg = r0"));
    reject(&format!("{borrow}\nmove r0 <- r1\nret use v0 reg = r0"), "r1 is never written");
}

#[test]
fn a_value_does_not_survive_a_register_of_another_class() {
    let body = "b0:
      args def v0:float reg = f0
      move s0 <- f0
      move r0 <- s0
      move s1 <- r0
      move f1 <- s1
      ret use v0 reg = f1";
    reject(body, "passes through r0");
}

#[test]
fn overlapping_slots_destroy_each_other() {
    let body = |wide: u32, read: &str| {
        format!(
            "slot s0: 8 at 0\nslot s1: 8 at 8\nslot s2: 16 at {wide}\nb0:
             args def v0:int stack = s0, def v1:int stack = s1
             op def v2:float stack = s2
             ret use {read}"
        )
    };
    accept(&body(16, "v1 stack = s1"));
    accept(&body(8, "v0 stack = s0"));
    reject(&body(8, "v1 stack = s1"), "a write to s2 overlaps s1");
    reject(&body(7, "v0 stack = s0"), "a write to s2 overlaps s0");
    reject("slot s0: 8 at 0\nb0:\nop def v0:float stack = s0", "too small");
}

#[test]
fn moves_on_an_edge_run_on_that_edge_alone() {
    let (function, mut allocation) = parse(
        "b0:
           args def v0:int stack = s0, def v1:int reg = r0
           branch -> b1(v1), b1(v0)
         b1(v2:int):
           ret use v2 reg = r0",
    );
    let (r0, s0) = (allocation.locations[1], Location::slot(Slot::new(0)));
    assert!(verify(&function, &allocation).is_err());
    allocation.edge_moves = vec![EdgeMove::new(Edge::new(1), r0, s0)];
    assert_eq!(verify(&function, &allocation), Ok(()));
    allocation.edge_moves.insert(0, EdgeMove::new(Edge::new(0), r0, s0));
    assert!(verify(&function, &allocation).is_err());
    allocation.edge_moves[0].to = s0;
    let error = verify(&function, &allocation).unwrap_err();
    assert_eq!(
        error.message(),
        "`move s0 <- s0` on the edge to b1 goes from a slot to a slot, and gives no class, as `s0:CLASS` would"
    );
}

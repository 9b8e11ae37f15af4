//! Reference maps, derived pointers and deoptimisation state.

mod common;

use common::{accept, parse, reject, verify};
use phinch_lir::Instruction;
use phinch_verify::{Cause, EntryFault};

/// Two references, a pointer into the first, and an integer.
const START: &str = "const v9:ref = 0
b0:
  args def v0:ref reg = r0, def v1:ref reg = r1, def v2:derived(v0) reg = r2, def v3:int reg = r3
  move s0 <- r0
  move s2 <- r2
  move s3 <- r3";

#[test]
fn every_entry_holds_what_it_names() {
    accept(&format!("{START}\npoll safepoint(v0 = r0, v0 = s0, v1 = r1)"));
    reject(&format!("{START}\npoll safepoint(v0 = r1)"), "the map lists v0 in r1, but r1 holds v1");
    reject(&format!("{START}\npoll safepoint(v0 = s3)"), "s3 holds v3");
    reject(&format!("{START}\npoll safepoint(v0 = s1)"), "s1 is never written");
    reject(&format!("{START}\ncall clobbers(r0) safepoint(v0 = r0)"), "clobbers r0");
}

#[test]
fn a_listed_slot_is_written_on_every_path() {
    let body = format!(
        "{START}\nbranch -> b1, b2\nb1:\nmove s1 <- r1\njump -> b2\nb2:\npoll safepoint(v1 = s1)"
    );
    reject(&body, "s1 is never written), on the path b0 -> b2");
}

#[test]
fn an_unborn_result_is_in_no_map() {
    let call = "call use v0 fixed(r0) = r0, def v4:ref fixed(r0) = r0";
    accept(&format!("{START}\n{call} safepoint(v0 = s0)\nret use v0 any = s0, use v4 reg = r0"));
    reject(&format!("{START}\n{call} safepoint(v4 = r0)"), "r0 holds v0");
    let tied = "tag use v3 reg = r3, def v4:ref reuse(0) = r3";
    reject(&format!("{START}\n{tied} safepoint(v4 = r3)"), "r3 holds v3");
}

#[test]
fn malformed_entries_are_refused() {
    for (map, expected) in [
        ("v3 = r3", EntryFault::NotReference),
        ("v0 = f0", EntryFault::BadLocation),
        ("v9 = const(v9)", EntryFault::BadLocation),
        ("v0 = r0, v0 = r0", EntryFault::Duplicate),
        ("v0 = s0, v0 = s0", EntryFault::Duplicate),
        ("v0 = r0 base r0", EntryFault::UnwantedBase),
        ("v0 = r0, v2 = r2", EntryFault::BaseNotListed),
        ("v0 = r0, v2 = r2 base s0", EntryFault::BaseNotListed),
        ("v2 = r2 base r2", EntryFault::BaseNotListed),
    ] {
        let error = reject(&format!("{START}\npoll safepoint({map})"), "the map lists");
        assert!(
            matches!(error.cause(), Cause::MapEntry { fault, .. } if *fault == expected),
            "{error}"
        );
    }
    let (function, mut allocation) = parse(&format!("{START}\npoll safepoint(v0 = r0)\nret"));
    allocation.map_entries[0].at = Instruction::new(2);
    assert!(verify(&function, &allocation).unwrap_err().message().ends_with("not a safepoint"));
}

#[test]
fn a_derived_pointer_moves_with_its_own_base() {
    let body = |map| format!("{START}\npoll safepoint({map})\nret use v2 reg = r2");
    accept(&body("v2 = r2 base s0, v0 = s0"));
    reject(&body("v0 = r0"), "a stale copy");
    reject(&body("v1 = r1, v2 = r2 base r1"), "has v0, the base of v2, in r1, but r1 holds v1");
}

#[test]
fn a_loop_over_element_addresses_keeps_its_array() {
    let body = |map| {
        format!(
            "{START}
               jump -> b1(v2)
             b1(v4:derived(v0)):
               next use v4 reg = r2, def v5:derived(v0) reuse(0) = r2
               branch safepoint({map}) -> b1(v5), b2
             b2:
               ret"
        )
    };
    accept(&body("v0 = s0, v5 = r2 base s0"));
    reject(&body("v5 = r2 base s0"), "lists no reference in s0");
    reject(&body("v0 = s0"), "a stale copy");
}

#[test]
fn an_invariant_reference_cannot_share_a_slot_with_one_from_the_body() {
    let body = |slot| {
        format!(
            "{START}
               jump -> b1
             b1:
               call clobbers(r0 r1) safepoint(v0 = s0)
               load use v0 stack = s0, def v4:ref stack = {slot}
               branch use v4 stack = {slot} -> b1, b2
             b2:
               ret"
        )
    };
    accept(&body("s1"));
    reject(&body("s0"), "s0 holds v4");
}

#[test]
fn a_copy_that_misses_one_collection_stays_stale() {
    for location in ["r0", "s0"] {
        let body = |cold| {
            format!(
                "{START}
                   jump -> b1
                 b1:
                   branch safepoint(v0 = {location}) -> b2, b3
                 b3:
                   ret
                 b2:
                   call safepoint({cold}) -> b1"
            )
        };
        accept(&body(format!("v0 = {location}")));
        reject(&body(String::new()), &format!("instruction 4 (`call`) omits {location}"));
    }
}

#[test]
fn moving_a_stale_copy_does_not_mend_it_but_overwriting_does() {
    let poll = format!("{START}\npoll safepoint(v0 = s0)");
    reject(&format!("{poll}\nmove s1 <- r0\nret use v0 stack = s1"), "omits r0");
    accept(&format!(
        "{poll}\nmove r0 <- s0\nret use v0 reg = r0, use v3 reg = r3, use v3 stack = s3"
    ));
}

#[test]
fn only_late_state_is_read_after_the_collector() {
    accept(&format!("{START}\ncall use v0 state = s0 safepoint()"));
    accept(&format!("{START}\ncall late use v0 state = s0 safepoint(v0 = s0)"));
    reject(&format!("{START}\ncall late use v0 state = s0 safepoint()"), "a stale copy");
}

#[test]
fn a_constant_reference_may_be_listed_and_need_not_be() {
    for map in ["", "v9 = r0, v9 = s0"] {
        accept(&format!(
            "{START}
               move r0 <- const(v9)
               move s0 <- r0
               poll safepoint({map}) -> b1(v9)
             b1(v4:ref):
               ret use v4 reg = r0, use v4 stack = s0"
        ));
    }
}

#[test]
fn a_tied_reference_is_rooted_elsewhere_under_any_name() {
    let body = |map| {
        format!(
            "{START}
               jump -> b1(v0)
             b1(v4:ref):
               untag use v4 reg = r0, def v5:int reuse(0) = r0 safepoint({map})"
        )
    };
    accept(&body("v4 = s0"));
    accept(&body("v1 = r1, v0 = s0"));
    for map in ["", "v4 = r0", "v0 = r0", "v1 = r1"] {
        let error = reject(&body(map), "must list it somewhere other than r0");
        assert!(matches!(error.cause(), Cause::TiedReferenceUnrooted { operand: 0, .. }));
    }
    accept(&format!("{START}\ncast use v0 reg = r0, def v4:ref reuse(0) = r0 safepoint()"));
}

#[test]
fn a_shared_map_is_read_at_every_safepoint_that_has_it() {
    let body = |between: &str| {
        format!(
            "b0:
               args def v0:ref stack = s0, def v1:ref reg = r1, def v2:int reg = r2
               first safepoint m0(v0 = s0, v1 = r1)
               second safepoint m0
               jump -> b1
             b1:
               third safepoint m0
               {between}
               branch -> b1, b2
             b2:
               ret use v0 any = s0, use v1 any = r1"
        )
    };
    accept(&body(""));
    accept(&body("move r3 <- s0\nmove s0 <- r3\nfourth safepoint m0"));
    reject(&body("move s0 <- r2\nfourth safepoint m0"), "the map lists v0 in s0, but s0 holds v2");
    reject(&body("move r1 <- r2"), "(`third`): the map lists v1 in r1, but r1 holds v2");
    reject(&body("fourth safepoint(v1 = r1)"), "the map of instruction 5 (`fourth`) omits s0");
    // Nothing after the loop reads the slot, so only the next trip's poll can tell.
    let unread = body("move s0 <- r2").replace("use v0 any = s0, ", "");
    reject(&unread, "(`third`): the map lists v0 in s0, but s0 holds v2");
}

//! Reference maps and derived pointers.

use crate::{registers, solve};
use phinch_lir::Counts;

#[test]
fn references_stay_in_registers_across_a_safepoint_that_spares_them() {
    let body = "b0:
        args def v0:ref reg, def v1:ref reg, def v2:int reg
        poll clobbers(r3) safepoint
        ret use v0 reg, use v1 reg, use v2 reg";
    let answer = solve(&registers(4), body);
    assert_eq!(answer.allocation.counts(), Counts::default(), "{answer}");
    let [first, second, _] = answer.locations("args") else { unreachable!() };
    let mut map = answer.map("poll");
    map.sort();
    assert_eq!(map, [("v0".into(), *first), ("v1".into(), *second)]);
}

#[test]
fn a_call_that_cannot_collect_has_no_map() {
    let body = "b0:
        args def v0:ref reg
        call clobbers(r0 r1 r2)
        ret use v0 reg";
    assert_eq!(solve(&registers(3), body).allocation.map_entries, []);
}

#[test]
fn a_result_is_unborn_at_its_own_safepoint() {
    let body = "b0:
        args def v0:ref fixed(r0)
        call use v0 fixed(r0), def v1:ref fixed(r0) safepoint
        ret use v0 reg, use v1 reg";
    assert_eq!(solve(&registers(3), body).roots("call"), ["v0"]);
}

#[test]
fn only_a_late_input_is_rooted_for_its_own_instruction() {
    let body = "b0:
        args def v0:ref any, def v1:ref any, def v2:ref any, def v3:ref any, def v4:ref any
        call use v0 reg, late use v1 reg, use v2 state, late use v3 state safepoint
        ret";
    assert_eq!(solve(&registers(3), body).roots("call"), ["v1", "v3"]);
}

#[test]
fn a_reference_tied_to_raw_bits_is_rooted_elsewhere() {
    let body = "b0:
        args def v0:ref reg
        untag use v0 reg, def v1:int reuse(0) safepoint
        ret use v1 reg";
    for count in [1, 3] {
        let answer = solve(&registers(count), body);
        let tied = answer.locations("untag")[0];
        assert!(answer.map("untag").iter().any(|it| it.0 == "v0" && it.1 != tied), "{answer}");
    }
}

#[test]
fn raw_bits_tied_to_a_reference_are_not_listed() {
    let body = "b0:
        args def v0:int reg
        tag use v0 reg, def v1:ref reuse(0) safepoint
        ret use v1 reg";
    assert_eq!(solve(&registers(3), body).map("tag"), []);
}

#[test]
fn a_reference_passes_through_a_chain_of_phis_and_a_call() {
    let body = "const v9:ref = 0
        b0:
          args def v0:ref reg
          branch -> b1(v0), b1(v9)
        b1(v1:ref):
          branch -> b2(v1), b3(v1)
        b2(v2:ref):
          call clobbers(r0 r1 r2) safepoint
          jump -> b3(v2)
        b3(v3:ref):
          ret use v3 reg";
    assert_eq!(solve(&registers(3), body).roots("call"), ["v2"]);
}

#[test]
fn a_loop_invariant_reference_keeps_its_slot_from_one_defined_later() {
    let body = "b0:
          args def v0:ref reg
          jump -> b1
        b1:
          first clobbers(r0 r1 r2) safepoint
          read use v0 reg
          new def v1:ref reg
          second clobbers(r0 r1 r2) safepoint
          branch use v1 reg -> b1, b2
        b2:
          ret";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.roots("first"), ["v0"]);
    assert_eq!(answer.roots("second"), ["v0", "v1"]);
}

#[test]
fn arrays_live_while_a_loop_uses_only_their_elements() {
    let body = "b0:
          args def v0:ref reg, def v1:ref reg
          lea use v0 reg, def v2:derived(v0) reg
          lea use v1 reg, def v3:derived(v1) reg
          jump -> b1(v2, v3)
        b1(v4:derived(v0), v5:derived(v1)):
          copy use v4 reg, use v5 reg
          poll safepoint
          add use v4 reg, def v6:derived(v0) reuse(0)
          add use v5 reg, def v7:derived(v1) reuse(0)
          branch -> b1(v6, v7), b2
        b2:
          last safepoint";
    for count in [2, 3, 6] {
        let answer = solve(&registers(count), body);
        assert_eq!(answer.roots("poll"), ["v0", "v1", "v4", "v5"]);
        assert_eq!(answer.map("last"), []);
        answer.assert_no_memory_traffic_along("b1 b1");
    }
}

#[test]
fn a_derived_phi_follows_the_phi_of_its_base() {
    let body = "b0:
          args def v0:ref reg, def v1:ref reg
          lea use v0 reg, def v2:derived(v0) reg
          lea use v1 reg, def v3:derived(v1) reg
          branch -> b1(v2, v0), b1(v3, v1), b1(v1, v1)
        b1(v4:derived(v5), v5:ref):
          call clobbers(r0 r1 r2) safepoint
          ret use v4 reg";
    assert_eq!(solve(&registers(3), body).roots("call"), ["v4", "v5"]);
}

#[test]
fn a_loop_with_a_cold_collecting_call_and_a_poll_keeps_its_references_in_registers() {
    let body = "b0:
          args def v0:ref fixed(r0), def v1:ref fixed(r1), def v2:int fixed(r2)
          jump -> b1(v1, v2)
        b1(v3:ref, v4:int):
          poll safepoint
          bump def v5:ref reg
          branch use v5 reg -> b3(v5), b2
        b2 cold:
          call def v6:ref fixed(r0) clobbers(r0 r1 r2 r3 r4 r5) safepoint
          jump -> b3(v6)
        b3(v7:ref):
          store use v7 reg, use v3 reg, use v0 reg
          subtract use v4 reg, def v8:int reuse(0)
          branch use v8 reg -> b1(v7, v8), b4
        b4:
          ret use v7 fixed(r0)";
    let answer = solve(&registers(6), body);
    answer.assert_no_memory_traffic_along("b1 b3 b1");
    assert_eq!(answer.roots("poll"), ["v0", "v3"]);
    assert_eq!(answer.roots("call"), ["v0", "v3"]);
}

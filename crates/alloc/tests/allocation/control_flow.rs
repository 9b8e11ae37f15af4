//! Phis, edges and where spills go.

use crate::{list, registers, solve};
use fastrand::Rng;
use phinch_lir::Counts;

#[test]
fn a_loop_counter_with_a_tied_increment_needs_no_move() {
    let body = "b0:
          args def v0:int reg, def v1:int reg
          jump -> b1(v0)
        b1(v2:int):
          add use v2 reg, def v3:int reuse(0)
          branch use v3 reg, use v1 reg -> b1(v3), b2
        b2:
          ret use v3 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.counts(), Counts::default(), "{answer}");
}

#[test]
fn only_the_critical_edge_that_needs_moves_is_split() {
    let body = "b0:
          args def v0:int fixed(r0), def v1:int fixed(r1)
          jump -> b1(v0, v1)
        b1(v2:int, v3:int):
          switch use v2 fixed(r0), use v3 fixed(r1) -> b1(v2, v3), b1(v3, v2), b2
        b2:
          ret";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.counts().split_edges, 1, "{answer}");
    answer.assert_no_memory_traffic_along("b0 b1 b1 b2");
}

#[test]
fn two_spilled_phis_swap_while_every_register_is_taken() {
    let body = "b0:
          args def v0:int stack, def v1:int stack, def v2:int reg, def v3:int reg, def v4:int reg
          jump -> b1(v0, v1)
        b1(v5:int, v6:int):
          branch use v5 stack, use v6 stack, use v2 reg, use v3 reg, use v4 reg -> b1(v6, v5), b2
        b2:
          ret use v5 reg";
    solve(&registers(3), body);
    solve(&format!("{}\nscratch int: temporary", registers(3)), body);
}

#[test]
fn a_scratch_register_breaks_a_cycle_without_memory() {
    let body = "b0:
          args def v0:int fixed(r0), def v1:int fixed(r1), def v2:int fixed(r2)
          ret use v0 fixed(r1), use v1 fixed(r2), use v2 fixed(r0)";
    let machine = format!("{}\nscratch int: temporary", registers(3));
    solve(&machine, body).assert_no_memory_traffic_along("b0");
}

#[test]
fn phis_of_different_widths_swap_side_by_side() {
    let body = "b0:
          args def v0:int any, def v1:int any, def v2:vector any, def v3:vector any
          jump -> b1(v0, v1, v2, v3)
        b1(v4:int, v5:int, v6:vector, v7:vector):
          call use v4 reg, use v6 reg clobbers(r0 x0)
          branch -> b1(v5, v4, v7, v6), b2
        b2:
          ret use v5 reg, use v7 reg";
    solve("class int 4: r0\nclass vector 32: x0", body);
}

#[test]
fn only_one_predecessor_spills_a_value() {
    for arms in ["b1, b2", "b2, b1"] {
        let body = format!(
            "b0:
              args def v0:int reg
              branch -> {arms}
            b1:
              push use v0 stack
              jump -> b3
            b2:
              jump -> b3
            b3:
              call clobbers(r0 r1 r2)
              ret use v0 reg"
        );
        solve(&registers(3), &body);
    }
}

#[test]
fn a_terminating_call_defines_values_for_its_successors() {
    let body = "b0:
          args def v0:int reg
          jump -> b1(v0)
        b1(v1:int):
          call use v1 fixed(r0), def v2:int fixed(r0), def v3:int fixed(r1) clobbers(r0 r1 r2) \
            -> b1(v2), b2(v3, v2), b3
        b3:
          call clobbers(r0 r1 r2)
          jump -> b2(v2, v0)
        b2(v4:int, v5:int):
          call clobbers(r0 r1 r2)
          ret use v3 reg, use v4 reg, use v5 reg";
    solve(&registers(3), body);
}

#[test]
fn a_diamond_with_twice_as_many_phis_as_registers_feeds_a_call() {
    let arm = |block: usize| {
        let loads: String = (0..8).map(|it| format!("load def v{block}{it}:int reg\n")).collect();
        format!("b{block}:\n{loads}jump -> b3({})\n", list(8, |it| format!("v{block}{it}")))
    };
    let phis = list(8, |it| format!("v3{it}:int"));
    let arguments = list(8, |it| format!("use v3{it} fixed({}{})", ["r", "s"][it / 4], it % 4));
    let body = format!(
        "b0:\nbranch -> b1, b2\n{}{}b3({phis}):\ncall {arguments} clobbers(r0 r1 r2 r3)\nret",
        arm(1),
        arm(2)
    );
    solve(&registers(4), &body);
}

#[test]
fn two_diamonds_end_in_phis_with_identical_inputs() {
    let body = "b0:
          args def v0:int reg, def v1:int reg
          branch -> b1, b2
        b1:
          jump -> b3(v0, v0)
        b2:
          jump -> b3(v1, v1)
        b3(v2:int, v3:int):
          branch -> b4, b5
        b4:
          jump -> b6(v2, v2)
        b5:
          jump -> b6(v3, v3)
        b6(v4:int, v5:int):
          negate use v4 reg, def v6:int reuse(0)
          ret use v5 reg, use v6 reg, use v2 any";
    solve(&registers(3), body);
}

#[test]
fn four_loop_phis_share_three_registers() {
    let body = "b0:
          args def v0:int any, def v1:int any, def v2:int any, def v3:int any
          jump -> b1(v0, v1, v2, v3)
        b1(v4:int, v5:int, v6:int, v7:int):
          add use v4 reg, use v5 reg, def v8:int reuse(0)
          add use v5 reg, use v6 reg, def v9:int reuse(0)
          add use v6 reg, use v7 reg, def v10:int reuse(0)
          add use v7 reg, use v8 reg, def v11:int reuse(0)
          branch use v11 reg -> b1(v8, v9, v10, v11), b2
        b2:
          ret use v9 fixed(r0)";
    solve(&registers(3), body);
}

#[test]
fn a_phi_lives_across_a_call() {
    let body = |clobbers| {
        format!(
            "b0:
              branch -> b1, b2
            b1:
              load def v0:int reg
              jump -> b3(v0)
            b2:
              load def v1:int reg
              jump -> b3(v1)
            b3(v2:int):
              call clobbers({clobbers})
              ret use v2 reg"
        )
    };
    solve(&registers(3), &body("r0 r1 r2"));
    let machine = format!("{}\nsaved: r2", registers(3));
    solve(&machine, &body("r0 r1")).assert_no_memory_traffic_along("b0 b1 b3 b2 b3");
}

#[test]
fn the_leaves_of_nested_diamonds_want_different_fixed_registers() {
    let leaves: String = (0..4)
        .map(|it| {
            let (leaf, join) = (10 + it, 3 + it / 2);
            format!("b{leaf}:\nop use v0 fixed(r{it}), def v{leaf}:int fixed(r{it}) -> b{join}(v{leaf})\n")
        })
        .collect();
    let body = format!(
        "b0:
          args def v0:int reg
          branch -> b1, b2
        b1:
          branch -> b10, b11
        b2:
          branch -> b12, b13
        {leaves}
        b3(v1:int):
          jump -> b5(v1)
        b4(v2:int):
          jump -> b5(v2)
        b5(v3:int):
          ret use v0 fixed(r0), use v3 fixed(r1)"
    );
    let answer = solve(&registers(4), &body);
    assert_eq!(answer.allocation.spill_size(), 0, "{answer}");
}

/// A diamond whose arm `b1` has a call, with the arms' attributes.
fn call_in_one_arm(calling: &str, other: &str) -> crate::Answer {
    let body = format!(
        "b0:
          args def v0:int reg, def v1:int reg
          branch use v0 reg -> b1, b2
        b1 {calling}:
          call use v0 fixed(r0) clobbers(r0 r1 r2)
          jump -> b3
        b2 {other}:
          jump -> b3
        b3:
          ret use v0 reg, use v1 reg"
    );
    solve(&registers(3), &body)
}

#[test]
fn a_call_in_one_arm_costs_one_store_and_one_load_a_value() {
    let answer = call_in_one_arm("", "");
    let counts = answer.allocation.counts();
    assert_eq!((counts.stores, counts.loads), (2, 2), "{answer}");
}

#[test]
fn a_cold_call_leaves_the_hot_path_free_of_stores_and_loads() {
    call_in_one_arm("cold", "").assert_no_memory_traffic_along("b0 b2 b3");
    call_in_one_arm("frequency(0.001)", "frequency(1)").assert_no_memory_traffic_along("b0 b2 b3");
}

#[test]
fn a_value_that_a_loop_does_not_use_is_spilled_outside_it() {
    let body = "b0:
          args def v0:int reg, def v1:int reg
          jump -> b1(v1)
        b1(v2:int):
          op use v2 reg, early def v3:int reg, early def v4:int reg
          add use v2 reg, use v3 reg, def v5:int reuse(0)
          branch use v5 reg -> b1(v5), b2
        b2:
          ret use v0 reg";
    solve(&registers(3), body).assert_no_memory_traffic_along("b1 b1");
}

#[test]
fn single_input_phis_cost_nothing_under_full_pressure() {
    let body = "b0:
          args def v0:int reg, def v1:int reg, def v2:int reg
          jump -> b1(v2, v0, v1)
        b1(v3:int, v4:int, v5:int):
          ret use v3 reg, use v4 reg, use v5 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.counts(), Counts::default(), "{answer}");
}

#[test]
fn a_phi_reads_the_result_that_its_branch_tests() {
    let body = "b0:
          args def v0:int reg, def v1:int reg
          compare use v0 reg, use v1 reg, def v2:int reg
          branch use v2 reg -> b2(v2), b1
        b1:
          jump -> b2(v0)
        b2(v3:int):
          ret use v3 fixed(r0), use v2 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.spill_size(), 0, "{answer}");
}

#[test]
fn values_that_are_never_live_together_share_a_slot() {
    let across_a_call =
        |it| format!("load def v{it}:int reg\ncall clobbers(r0 r1 r2)\nread use v{it} reg\n");
    let body = format!("b0:\n{}ret", (0..20).map(across_a_call).collect::<String>());
    let answer = solve(&registers(3), &body);
    assert!(answer.allocation.spill_size() <= 16, "{answer}");
}

/// Fixing both ends of each copy makes the allocator's moves one parallel move of our choosing,
/// before an instruction and on a critical edge.
#[test]
fn random_parallel_moves_do_what_they_say() {
    for seed in phinch_testkit::seeds(800) {
        let mut random = Rng::with_seed(seed).fork();
        let (size, count) = (seed as usize % 80, random.usize(1..=16));
        let slots = (size + random.usize(..3)).saturating_sub(count);
        let mut places: Vec<_> = (0..count).map(|it| format!("r{it}")).collect();
        places.extend((0..slots).map(|it| format!("s{it}")));
        random.shuffle(&mut places);
        let defs = list(size, |it| format!("def v{it}:int fixed({})", places[it]));
        random.shuffle(&mut places);
        let sources: Vec<_> =
            (0..size).map(|it| if seed % 3 == 0 { random.usize(..size) } else { it }).collect();
        let uses = list(size, |it| format!("use v{} fixed({})", sources[it], places[it]));
        let scratch = if random.bool() { "\nscratch int: temporary" } else { "" };
        let machine = registers(count) + scratch;
        solve(&machine, &format!("b0:\nfrom {defs}\nto {uses}"));

        let phis = list(size, |it| format!("v{}:int", 100 + it));
        let uses = list(size, |it| format!("use v{} fixed({})", 100 + it, places[it]));
        let first = list(size, |it| format!("v{it}"));
        let again = list(size, |it| format!("v{}", 100 + sources[(it + 1) % size]));
        let body = format!(
            "b0:\nfrom {defs} -> b1({first})\nb1({phis}):\nto {uses} -> b1({again}), b2\nb2:\nret"
        );
        solve(&machine, &body);
    }
}

#[test]
fn invariants_that_a_loop_evicts_before_using_are_loaded_once_a_trip() {
    let fill_the_registers = |group: usize| {
        let loads: String = (0..8).map(|it| format!("load def v{group}{it}:int reg\n")).collect();
        format!("{loads}sink {}", list(8, |it| format!("use v{group}{it} reg")))
    };
    let body = format!(
        "b0:
          args def v0:int reg, def v1:int reg, def v2:int reg
          jump -> b1
        b1:
          {}
          op use v0 reg, use v1 reg, use v2 reg
          {}
          branch -> b1, b2
        b2:
          ret",
        fill_the_registers(1),
        fill_the_registers(2)
    );
    let answer = solve(&registers(8), &body);
    let counts = answer.counts_along("b1 b1");
    assert_eq!((counts.loads, counts.stores), (3, 0), "{answer}");
}

#[test]
fn a_constant_reaches_a_phi_that_inherits_its_slot() {
    let body = "const v0:int = 7
        b0:
          branch -> b1, b2
        b1:
          ret use v0 stack
        b2:
          jump -> b3(v0, v0)
        b3(v2:int, v3:int):
          ret use v2 state, use v3 state";
    let answer = solve(&registers(1), body);
    assert_eq!(answer.counts_along("b2 b3").stores, 1, "{answer}");
}

#[test]
fn a_bare_way_out_is_cold_unless_it_is_said_to_return() {
    // Only r2 lasts through the call, and it is worth saving if all other ways are traps.
    let first_register = |way_out: &str| {
        let ways_out = list(300, |_| "b2".into());
        let body = format!(
            "b0:
              args def v0:int reg
              branch -> b1, {ways_out}
            b1:
              call clobbers(r0 r1)
              ret use v0 reg
            b2:
              {way_out}"
        );
        let answer = solve(&format!("{}\nsaved: r2", registers(3)), &body);
        answer.function.show_location(answer.locations("args")[0]).to_string()
    };
    assert_eq!([first_register("trap"), first_register("ret returns")], ["r2", "r0"]);
}

#[test]
fn a_call_that_clobbers_little_is_known_by_its_flag() {
    // The choice of a register looks as far as the next call, and no further.
    let first_register = |flag: &str| {
        let body = format!(
            "b0:
              args def v0:int reg
              first {flag} clobbers(r0)
              second clobbers(r1)
              ret use v0 reg"
        );
        let answer = solve(&registers(8), &body);
        answer.function.show_location(answer.locations("args")[0]).to_string()
    };
    assert_eq!([first_register(""), first_register("calls")], ["r2", "r1"]);
}

#[test]
fn a_join_loads_nothing_that_is_lost_before_it_is_read() {
    let body = "b0:
          args def v0:int reg, def v1:int reg
          branch -> b1, b2
        b1:
          call clobbers(r0 r1 r2)
          jump -> b2
        b2:
          op use v0 reg, early def v2:int reg, early def v3:int reg
          ret use v1 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.counts_along("b1 b2").loads, 2, "{answer}");
}

#[test]
fn a_value_leaves_an_argument_register_before_the_argument_is_made() {
    let body = "b0:
          args def v0:int fixed(r0)
          load def v1:int reg
          call use v1 fixed(r0) clobbers(r0 r1)
          ret use v0 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.counts().moves, 1, "{answer}");
}

#[test]
fn a_counter_that_also_leaves_the_loop_follows_the_back_edge() {
    let body = "b0:
          args def v0:int fixed(r2)
          branch -> b1(v0), b3(v0)
        b1(v1:int):
          increment use v1 reg, def v2:int reg
          branch use v2 reg -> b3(v2), b2
        b2:
          work use v2 reg
          jump -> b1(v2)
        b3(v3:int):
          ret use v3 fixed(r0)";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.counts_along("b1 b2 b1"), Counts::default(), "{answer}");
}

#[test]
fn zeroed_locals_that_reach_one_handler_are_stored_once() {
    let moves = |size| {
        let function = phinch_testkit::lir::shapes::zeroed_locals(size);
        let allocation = crate::Phinch::default().checked(&function, 0);
        allocation.moves.len() + allocation.edge_moves.len()
    };
    // Four times the arguments are twice the locals.
    let (few, many) = (moves(2000), moves(8000));
    assert!(10 * many < 22 * few, "{few} and {many}");
}

#[test]
fn a_phis_arguments_take_the_register_of_the_first_edge() {
    // The call draws v2 and v3 to r2, unless they mind where v1 is.
    let body = "b0:
          args def v0:int fixed(r0), def v1:int fixed(r1)
          branch -> b1, b2(v1)
        b1:
          op def v2:int reg
          jump -> b2(v2)
        b2(v3:int):
          call clobbers(r0 r1)
          ret use v3 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.counts().moves, 1, "{answer}");
}

#[test]
fn a_value_that_a_call_has_moved_stays_there_for_the_next() {
    let body = "b0:
          args def v0:int fixed(r0)
          branch -> b1, b2
        b1:
          call clobbers(r0 r1)
          jump -> b2
        b2:
          call clobbers(r0 r1)
          ret use v0 reg";
    let answer = solve(&registers(3), body);
    assert_eq!(answer.allocation.counts().moves, 2, "{answer}");
}

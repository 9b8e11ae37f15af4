//! Operands in consecutive registers, and registers that are parts of others.

use crate::{Phinch, function, list, registers, solve};
use fastrand::Rng;
use phinch_alloc::Cause;
use phinch_testkit::lir::{Extras, random_function_with};

/// `count` doubles, each of two singles.
fn doubles(count: usize) -> String {
    let parts = (0..count).map(|it| format!("parts d{it}: f{} f{}\n", 2 * it, 2 * it + 1));
    format!(
        "class double 8: {}\nclass single 4: {}\n{}",
        list(count, |it| format!("d{it}")),
        list(2 * count, |it| format!("f{it}")),
        parts.collect::<String>()
    )
}

#[test]
fn values_are_made_where_their_group_reads_them() {
    let body = "b0:
          load def v0:int reg
          load def v1:int reg
          load def v2:int reg
          store use v1 in(even), use v0 next, use v2 reg
          ret";
    let answer = solve(&format!("{}\nsubset even: r0 r2 r4", registers(6)), body);
    assert_eq!(answer.allocation.counts(), Default::default(), "{answer}");
}

#[test]
fn groups_that_fill_the_registers_are_searched_for() {
    // Only r0 r1 r2 for the triple leaves the pair a place.
    let body = "b0:
          args def v0:int fixed(r1), def v1:int fixed(r2), def v2:int fixed(r3), def v3:int any
          op use v0 reg, use v1 next, use v2 next, use v3 in(high), use v3 next
          ret";
    solve(&format!("{}\nsubset high: r2 r3", registers(5)), body);
}

#[test]
fn a_group_with_no_place_is_a_conflict() {
    let body = "b0:
          args def v0:int any, def v1:int any, def v2:int any
          op use v0 reg, use v1 next, use v2 fixed(r1)";
    let error = Phinch::default().allocator.allocate(&function(&registers(3), body)).unwrap_err();
    assert!(
        matches!(error.cause(), Cause::Conflict { operands, .. } if operands.contains(&2)),
        "{error}"
    );
}

#[test]
fn singles_and_doubles_fill_the_file_between_them() {
    let body = "b0:
          load def v0:single reg
          load def v1:double reg
          load def v2:single reg
          op use v0 reg, use v1 reg, use v2 reg
          ret";
    let answer = solve(&doubles(2), body);
    assert_eq!(answer.allocation.counts(), Default::default(), "{answer}");
}

#[test]
fn one_single_too_many_is_a_conflict() {
    let body = "b0:
          args def v0:single any, def v1:double any, def v2:single any, def v3:single any
          op use v0 reg, use v1 reg, use v2 reg, use v3 reg";
    let error = Phinch::default().allocator.allocate(&function(&doubles(2), body)).unwrap_err();
    assert!(
        matches!(error.cause(), Cause::Conflict { operands, .. } if operands.len() == 4),
        "{error}"
    );
}

/// Each double's place holds a double or two singles, and then all change places at once.
#[test]
fn random_parallel_moves_between_overlapping_registers_do_what_they_say() {
    for seed in phinch_testkit::seeds(500) {
        let mut random = Rng::with_seed(seed).fork();
        let (count, places) = (random.usize(1..=4), random.usize(1..=6));
        let wide = random.usize(..=places);
        let mut arrange = || {
            let mut order: Vec<_> = (0..places.max(count)).collect();
            random.shuffle(&mut order);
            let name = |prefix, place: usize, part: usize, width: usize| match place < count {
                true => format!("{prefix}{}", place * width + part),
                false => format!("s{}", 4 * place + part + width),
            };
            let singles = order[wide..places]
                .iter()
                .flat_map(|&it| [0, 1].map(|part| name("f", it, part, 2)));
            let mut singles: Vec<_> = singles.collect();
            random.shuffle(&mut singles);
            order[..wide].iter().map(|&it| name("d", it, 0, 1)).chain(singles).collect::<Vec<_>>()
        };
        let (from, to) = (arrange(), arrange());
        let class = |it| if it < wide { "double" } else { "single" };
        let defs = list(from.len(), |it| format!("def v{it}:{} fixed({})", class(it), from[it]));
        let uses = list(to.len(), |it| format!("use v{it} fixed({})", to[it]));
        solve(&doubles(count), &format!("b0:\nfrom {defs}\nto {uses}"));
    }
}

#[test]
fn random_functions_with_groups_and_overlaps_get_right_answers() {
    let mut phinch = Phinch::default();
    for seed in phinch_testkit::seeds(1000) {
        phinch.checked(&random_function_with(seed, Extras::ALL), seed);
    }
}

#[test]
fn a_packing_too_tight_for_the_complete_search_is_found() {
    // Each has an instruction of fifty operands or more, in groups, on nearly every register.
    for seed in [1130, 34_868, 490_328, 749_946] {
        Phinch::default().checked(&random_function_with(seed, Extras::ALL), seed);
    }
}

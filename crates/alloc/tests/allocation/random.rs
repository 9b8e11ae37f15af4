//! Properties of the answers for random functions and hard shapes.

use crate::Phinch;
use phinch_alloc::Allocator;
use phinch_lir::{Constraint, Instruction, Location, Value};
use phinch_testkit::lir::trial::{self, Caught, Subject};
use phinch_testkit::lir::{Damage, dominance, random_function, shapes, simulate, to_text};
use phinch_testkit::seeds;
use std::collections::BTreeSet;

#[test]
fn answers_are_right_and_damaged_ones_are_rejected() {
    let (mut phinch, mut caught, seeds) = (Phinch::default(), Caught::new(), seeds(4000));
    for seed in seeds.clone() {
        let outcome = trial::run(&mut phinch, &random_function(seed), seed, &mut caught);
        outcome.unwrap_or_else(|failure| panic!("{failure}"));
    }
    for kind in Damage::ALL {
        let count = caught.get(&kind).copied().unwrap_or(0);
        assert!(count >= seeds.end / 50, "only {count} cases of {kind:?} were caught");
    }
}

#[test]
fn a_reused_allocator_agrees_with_a_fresh_one() {
    let mut reused = Allocator::new();
    for function in seeds(1500).map(random_function) {
        let fresh = Allocator::new().allocate(&function).unwrap().clone();
        assert!(*reused.allocate(&function).unwrap() == fresh, "{}", to_text(&function, None));
    }
}

#[test]
fn an_answer_is_still_right_after_printing_and_parsing() {
    let mut phinch = Phinch::default();
    for seed in seeds(1000) {
        let function = random_function(seed);
        let text = to_text(&function, Some(&phinch.allocate(&function).unwrap()));
        let parsed = phinch_lir::text::parse(&text).unwrap_or_else(|it| panic!("{it}\n{text}"));
        let (function, allocation) = (parsed[0].function(), parsed[0].allocation().unwrap());
        assert_eq!(to_text(function, Some(allocation)), text);
        let verdict = simulate(function, allocation, seed).and(phinch.verify(function, allocation));
        verdict.unwrap_or_else(|fault| panic!("{fault}\n{text}"));
    }
}

#[test]
fn an_edge_is_split_only_for_moves_that_have_no_other_place() {
    let (mut allocator, mut split) = (Allocator::new(), 0);
    for function in seeds(1500).map(random_function) {
        let allocation = allocator.allocate(&function).unwrap();
        let edges = || function.blocks().iter().flat_map(|&it| function.edges(it));
        for &block in function.blocks() {
            let exit = function.terminator(block);
            let is_plain_jump = function.edges(block).len() == 1
                && function.operands(exit).is_empty()
                && !function.has_effects(exit);
            for edge in function.edges(block).filter(|&it| !allocation.moves_on(it).is_empty()) {
                let target = function.target(edge);
                let is_join = target == function.entry()
                    || edges().filter(|&it| function.target(it) == target).count() > 1;
                let does_work = allocation.moves_on(edge).iter().all(|it| it.to != it.from);
                let text = || to_text(&function, Some(allocation));
                assert!(is_join && !is_plain_jump && does_work, "{edge:?}\n{}", text());
                split += 1;
            }
        }
    }
    assert!(split > 0);
}

#[test]
fn every_spill_slot_has_an_aligned_extent() {
    let mut allocator = Allocator::new();
    for function in seeds(1500).map(random_function) {
        let allocation = allocator.allocate(&function).unwrap();
        let written = allocation.moves.iter().map(|it| it.to);
        let written = written.chain(allocation.edge_moves.iter().map(|it| it.to));
        for slot in written.chain(allocation.locations.clone()).filter_map(Location::as_slot) {
            let is_aligned =
                allocation.extent(slot).map(|it| it.offset % it.size.next_power_of_two() == 0);
            let expected = (slot.index() >= function.fixed_slot_count()).then_some(true);
            assert_eq!(is_aligned, expected, "{slot:?} of @{}", function.name());
        }
    }
}

/// The simulator checks that debug locations are true; this checks that they are not missing.
#[test]
fn a_labelled_value_has_a_location_wherever_it_is_read() {
    let (mut allocator, mut checked) = (Allocator::new(), 0);
    for function in seeds(3000).map(random_function) {
        let allocation = allocator.allocate(&function).unwrap();
        let is_reachable = dominance::reachable(&function);
        let reads = |at: Instruction, value: Value| {
            let mut uses = function.operands(at).iter().filter(|it| it.is_use());
            is_reachable[function.block_of(at).index()]
                && uses
                    .any(|it| it.value() == Some(value) && it.constraint() == Constraint::Register)
        };
        for label in function.debug_labels() {
            let range = (label.start.index()..label.end.index()).map(Instruction::new);
            for at in range.filter(|&at| reads(at, label.value)) {
                let mut runs =
                    allocation.debug_locations.iter().filter(|it| it.label == label.label);
                let is_located = runs.any(|it| (it.start..it.end).contains(&at));
                assert!(
                    is_located,
                    "{label:?} at {at:?}\n{}",
                    to_text(&function, Some(allocation))
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 0);
}

#[test]
fn hard_shapes_allocate_on_a_small_stack() {
    for &(name, make) in shapes::ALL {
        let work = move || {
            let mut phinch = Phinch::default();
            phinch.allocator.set_shares_maps(true);
            for size in [0, 40, 400, 8000] {
                let function = make(size);
                let allocation = phinch.allocate(&function).unwrap();
                phinch.verify(&function, &allocation).unwrap();
                simulate(&function, &allocation, 0).unwrap();
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).stack_size(128 << 10);
        thread.spawn(work).unwrap().join().unwrap();
    }
}

#[test]
fn sharing_maps_changes_only_how_they_are_stored() {
    let (mut phinch, mut plain, mut shared) = (Phinch::default(), Allocator::new(), 0);
    phinch.allocator.set_shares_maps(true);
    for seed in seeds(1500) {
        let function = random_function(seed);
        let answers = [&phinch.checked(&function, seed), plain.allocate(&function).unwrap()];
        assert!(answers[1].shared_maps.is_empty());
        for at in (0..function.instruction_count()).map(Instruction::new) {
            let [left, right] = answers.map(|answer| {
                let entries = answer.map(at).iter();
                entries.map(|it| (it.value, it.location, it.base)).collect::<BTreeSet<_>>()
            });
            assert_eq!(left, right, "at {at:?}\n{}", to_text(&function, Some(answers[0])));
        }
        shared += answers[0].shared_maps.len();
    }
    assert!(shared > 0);
}

#[test]
fn equal_maps_are_stored_once() {
    let (mut phinch, function) = (Phinch::default(), shapes::references_across_polls(3250));
    phinch.allocator.set_shares_maps(true);
    let entries = phinch.checked(&function, 0).map_entries.len();
    assert!((1000..3000).contains(&entries), "{entries}");
}

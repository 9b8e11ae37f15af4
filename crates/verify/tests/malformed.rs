//! Allocations that no allocator should make get an error, never a panic.

mod common;

use common::{parse, verify};
use phinch_lir::{
    Allocation, Edge, EdgeMove, Extent, Function, Instruction, Location, Register, SharedMap, Slot,
    Value,
};
use phinch_verify::{Cause, List};

fn sample() -> (Function, Allocation) {
    let (function, mut allocation) = parse(
        "slot s0: 8 at 0
         slot s1: 8 at 8
         b0:
           args def v0:ref reg = r0, def v1:derived(v0) reg = r1
           move s0 <- r0
           call use reserved(sp) = sp safepoint(v0 = s0, v1 = r1 base s0)
           move r2 <- s0
           branch use v0 reg = r2 safepoint(v0 = s0, v1 = r1 base s0) -> b1, b1
         b1:
           ret use v1 state = s1",
    );
    let (s1, r1) = (Location::slot(Slot::new(1)), allocation.locations[1]);
    allocation.edge_moves = [0, 1].map(|edge| EdgeMove::new(Edge::new(edge), s1, r1)).into();
    assert_eq!(verify(&function, &allocation), Ok(()));
    (function, allocation)
}

fn every_location(allocation: &mut Allocation) -> Vec<&mut Location> {
    let Allocation { locations, moves, edge_moves, map_entries, .. } = allocation;
    let moves = moves.iter_mut().flat_map(|it| [&mut it.to, &mut it.from]);
    let edge_moves = edge_moves.iter_mut().flat_map(|it| [&mut it.to, &mut it.from]);
    let entries = map_entries.iter_mut().flat_map(|it| [&mut it.location, &mut it.base]);
    locations.iter_mut().chain(moves).chain(edge_moves).chain(entries).collect()
}

fn cause_after(damage: impl FnOnce(&mut Allocation)) -> Cause {
    let (function, mut allocation) = sample();
    damage(&mut allocation);
    verify(&function, &allocation).unwrap_err().cause().clone()
}

#[test]
fn lists_must_be_complete_sorted_and_in_range() {
    let far = Instruction::new(usize::MAX);
    assert!(matches!(cause_after(|it| it.clear()), Cause::LocationCount { found: 0, .. }));
    let unsorted = |cause, wanted| matches!(cause, Cause::Unsorted { list, .. } if list == wanted);
    assert!(unsorted(cause_after(|it| it.moves.reverse()), List::Moves));
    assert!(unsorted(cause_after(|it| it.edge_moves.reverse()), List::EdgeMoves));
    assert!(unsorted(cause_after(|it| it.map_entries.reverse()), List::MapEntries));
    assert!(unsorted(cause_after(|it| it.extents[1].slot = Slot::new(0)), List::Extents));
    let outside = |cause, wanted| matches!(cause, Cause::OutOfRange { list, .. } if list == wanted);
    assert!(outside(cause_after(|it| it.moves[1].before = far), List::Moves));
    assert!(outside(cause_after(|it| it.edge_moves[1].edge = Edge::new(2)), List::EdgeMoves));
    assert!(outside(cause_after(|it| it.map_entries[3].at = far), List::MapEntries));
    let unknown = cause_after(|it| it.map_entries[0].value = Value::new(usize::MAX));
    assert!(matches!(unknown, Cause::MapEntry { index: 0, .. }));
}

#[test]
fn only_a_safepoint_without_entries_shares_a_map() {
    let share = |pairs: &[(usize, usize)]| {
        cause_after(|it| {
            it.map_entries.truncate(2);
            let shared =
                |&(at, owner)| SharedMap::new(Instruction::new(at), Instruction::new(owner));
            it.shared_maps = pairs.iter().map(shared).collect();
        })
    };
    for pair in [(0, 1), (1, 1), (2, 2), (2, 99)] {
        assert!(matches!(share(&[pair]), Cause::SharedMap { index: 0, .. }), "{pair:?}");
    }
    assert!(matches!(share(&[(2, 1), (2, 1)]), Cause::Unsorted { list: List::SharedMaps, .. }));
    assert!(matches!(share(&[(99, 1)]), Cause::OutOfRange { list: List::SharedMaps, .. }));
}

#[test]
fn a_location_that_does_not_exist_is_refused_wherever_it_stands() {
    let (function, mut right) = sample();
    let strangers = [
        Location::NONE,
        Location::register(Register::from_index(40)),
        Location::register(Register::from_index(255)),
        Location::constant(Value::new(0)),
        Location::constant(Value::new(1 << 30)),
        Location::slot(Slot::new(2_000_000_000)),
    ];
    for place in 0..every_location(&mut right).len() {
        for stranger in strangers {
            let mut wrong = right.clone();
            *every_location(&mut wrong)[place] = stranger;
            assert_eq!(verify(&function, &wrong).is_ok(), wrong == right, "{wrong:?}");
        }
    }
}

#[test]
fn huge_slot_numbers_and_offsets_are_as_good_as_small_ones() {
    let (function, mut allocation) = sample();
    let far = |slot: Slot| Slot::new(2_000_000_000 + slot.index());
    for location in every_location(&mut allocation) {
        *location = location.as_slot().map_or(*location, |slot| far(slot).into());
    }
    let extent = |slot, offset| Extent::new(far(Slot::new(slot)), offset, 8);
    allocation.extents = vec![extent(0, u32::MAX), extent(1, u32::MAX - 8)];
    assert_eq!(verify(&function, &allocation), Ok(()));
}

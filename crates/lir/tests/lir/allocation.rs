use crate::parse_body;
use phinch_lir::{Edge, EdgeMove, Extent, Instruction, Location, Register, Slot, Value};

const BODY: &str = "\
  const v9:int = 1
b0:
  args def v0:ref reg = r0
  move s0 <- r0
  move r1 <- r0
  move r2 <- const(v9)
  call safepoint(v0 = s0, v0 = r1)
  move r0 <- s0
  branch use v0 reg = r0 -> b5(v0), b5(v0)
b5(v1:ref):
  ret";

#[test]
fn an_answer_is_looked_up_by_instruction() {
    let (function, allocation) = parse_body(BODY).unwrap().into_parts();
    let allocation = allocation.unwrap();
    let by_instruction =
        |count: &dyn Fn(Instruction) -> usize| [0, 1, 2, 3].map(Instruction::new).map(count);
    assert_eq!(by_instruction(&|at| allocation.moves_before(at).len()), [0, 3, 1, 0]);
    assert_eq!(by_instruction(&|at| allocation.map(at).len()), [0, 2, 0, 0]);
    assert_eq!(
        by_instruction(&|at| allocation.operand_locations(&function, at).len()),
        [1, 0, 1, 0]
    );
    let counts = allocation.counts();
    assert_eq!([counts.moves, counts.loads, counts.stores, counts.constants], [1; 4]);
    assert_eq!(allocation.written_registers(&function).len(), 3);
}

#[test]
fn an_edge_with_moves_is_printed_as_the_next_free_block() {
    let (function, allocation) = parse_body(BODY).unwrap().into_parts();
    let mut allocation = allocation.unwrap();
    let [to, from] = [2, 0].map(|index| Register::from_index(index).into());
    allocation.edge_moves.push(EdgeMove::new(Edge::new(1), to, from));
    let text = function.show_allocated(&allocation).to_string();
    assert!(text.contains("-> b5(v0), b6\n"), "{text}");
    assert!(text.ends_with("b6:\n  move r2 <- r0\n  jump -> b5(v0)\n}\n"), "{text}");
    assert_eq!(allocation.counts().split_edges, 1);
}

#[test]
fn a_slot_too_small_for_a_value_is_printed() {
    let body = |size| format!("slot s0: {size} at 0\nb0:\n  op def v0:float stack = s0");
    for (size, is_printed) in [(8, true), (16, false)] {
        let parsed = parse_body(&body(size)).unwrap();
        let allocation = parsed.allocation().unwrap();
        assert_eq!(allocation.extent(Slot::new(0)), Some(Extent::new(Slot::new(0), 0, size)));
        let text = parsed.function().show_allocated(allocation).to_string();
        assert_eq!(text.contains("slot s0"), is_printed, "{text}");
    }
}

#[test]
fn a_location_is_exactly_one_sort_of_thing() {
    let parts = |it: Location| (it.as_register(), it.as_slot(), it.as_constant());
    let (register, slot, value) = (Register::from_index(255), Slot::new(0), Value::new(0));
    assert_eq!(parts(register.into()), (Some(register), None, None));
    assert_eq!(parts(slot.into()), (None, Some(slot), None));
    assert_eq!(parts(Location::constant(value)), (None, None, Some(value)));
    assert_eq!(parts(Location::NONE), (None, None, None));
    assert_eq!(Location::slot(Slot::new(usize::MAX)), Location::NONE);
}

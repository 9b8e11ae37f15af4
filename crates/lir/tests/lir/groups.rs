use crate::parse_body;
use phinch_lir::{Defect, Instruction};

const ARGS: &str = "b0:\nargs def v0:int reg, def v1:int reg, def v2:float reg";

#[test]
fn a_group_starts_only_where_all_of_it_fits() {
    let groups = |operands: &str| {
        let parsed = parse_body(&format!("{ARGS}\nop {operands}")).unwrap();
        let groups = parsed.function().groups(Instruction::new(1));
        let groups: Vec<_> = groups.map(|it| (it.positions, it.starts)).collect();
        assert_eq!(parsed.function().has_groups(), !groups.is_empty());
        groups
    };
    assert_eq!(groups("use v0 reg, use v1 reg"), []);
    assert_eq!(groups("use v2 reg, use v0 reg, use v1 next"), [(1..3, 0b011)]);
    assert_eq!(
        groups("use v0 in(low), use v1 next, use v0 next, def v3:float reg, def v4:float next"),
        [(0..3, 0b001), (3..5, 0b01)]
    );
    // The reserved register after r2 is no part of any group.
    assert_eq!(groups(&format!("use v0 reg{}", ", use v1 next".repeat(3))), [(0..4, 0)]);
    assert_eq!(groups(&format!("use v0 reg{}", ", use v1 next".repeat(99))), [(0..100, 0)]);
}

#[test]
fn members_of_a_group_must_be_alike() {
    for operands in [
        "use v0 next",
        "use v0 any, use v1 next",
        "use v0 fixed(r0), use v1 next",
        "use reserved(sp), use v1 next",
        "use v2 reg, use v1 next",
        "use v0 reg, late use v1 next",
        "use v0 reg, early def v3:int next",
        "use v0 reg or const, use v1 next",
        "use v0 reg, use v1 next or const",
    ] {
        let error = parse_body(&format!("{ARGS}\nop {operands}")).unwrap_err();
        let defect = error.malformed().map(|it| it.defect());
        assert!(matches!(defect, Some(Defect::BadGroup(_))), "{operands}: {error}");
    }
}

//! The kit's own promises: a test is worth only as much as its generator and its oracle.

use phinch_lir::Class;
use phinch_lir::text::parse;
use phinch_testkit::lir::draft::Draft;
use phinch_testkit::lir::{
    Extras, dominance, random_function, random_function_with, shapes, shrink, to_text,
};
use phinch_testkit::seeds;

#[test]
fn random_functions_are_in_ssa_form_and_survive_printing() {
    let (mut groups, mut overlaps, mut widest) = (0, 0, 0);
    for seed in seeds(1500) {
        let function = random_function_with(seed, Extras::ALL);
        groups += usize::from(function.has_groups());
        overlaps += usize::from(function.machine().has_overlaps());
        widest = widest.max(function.machine().preference(Class::FIRST).len());
        let text = to_text(&function, None);
        assert_eq!(dominance::undominated_uses(&function), [], "{text}");
        let parsed = parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(to_text(parsed[0].function(), None), text);
        assert_eq!(parsed[0].function().machine(), function.machine());
        assert_eq!(to_text(&Draft::of(&function).build().unwrap(), None), text);
    }
    assert!(groups > 100 && overlaps > 100 && widest == 64, "{groups}, {overlaps}, {widest}");
}

#[test]
fn shapes_have_about_the_size_asked_for() {
    for (name, make) in shapes::ALL {
        let function = make(4000);
        let arguments = |edge| function.arguments(phinch_lir::Edge::new(edge)).len();
        let size = match *name {
            "zeroed-locals" => (0..function.edge_count()).map(arguments).sum(),
            _ => function.instruction_count(),
        };
        assert!((3900..4100).contains(&size), "{name} has a size of {size}");
        for size in [0, 1, 200] {
            assert_eq!(dominance::undominated_uses(&make(size)), [], "{name}");
        }
    }
}

#[test]
fn shrinking_keeps_only_what_the_failure_needs() {
    let large = (0..).map(random_function).filter(|it| it.instruction_count() > 50);
    for function in large.filter(|it| it.has_safepoints()).take(5) {
        let small = shrink(&function, |it| it.has_safepoints());
        assert!(small.has_safepoints() && small.instruction_count() <= 3, "{small}");
    }
}

//! A warm builder, allocator and verifier make no heap allocation. This is a program of its own
//! because it replaces the global allocator.

use allocation_counter::measure;
use phinch_alloc::Allocator;
use phinch_lir::Builder;
use phinch_testkit::lir::draft::Draft;
use phinch_testkit::lir::{random_function, shapes};
use phinch_verify::Verifier;

#[test]
fn warm_contexts_make_no_heap_allocation() {
    let shapes = shapes::ALL.iter().map(|(_, make)| make(1000));
    let drafts: Vec<_> =
        (0..500).map(random_function).chain(shapes).map(|it| Draft::of(&it)).collect();
    let mut builder = Builder::new(&drafts[0].machine, "");
    let (mut allocator, mut verifier) = (Allocator::new(), Verifier::new());
    let mut allocations_for = |draft: &Draft| {
        let compile = || {
            draft.fill(&mut builder);
            let function = builder.finish().unwrap();
            verifier.verify(function, allocator.allocate(function).unwrap()).unwrap();
        };
        measure(compile).count_total
    };
    assert!(
        drafts.iter().map(&mut allocations_for).sum::<u64>() > 0,
        "the counter is not counting"
    );
    for draft in &drafts {
        assert_eq!(allocations_for(draft), 0, "@{}", draft.name);
    }
}

//! Over every function and every answer up to a small size, the verifier's verdict is that of
//! `specification`. The manual, `docs/verifier.md`, gives the sizes and the commands.

mod choices;
mod families;
mod faults;
mod rules;
mod specification;
mod universe;

use choices::Choices;
use families::{FAMILIES, Family};
use phinch_lir::{Allocation, Builder};
use phinch_verify::Verifier;
use rules::Answer;
use universe::Size;

fn compare(family: &Family, size: Size) {
    let universe = family.universe();
    let (mut builder, mut verifier) = (Builder::new(&universe.machine, ""), Verifier::new());
    let (mut answer, mut functions, mut right, mut wrong) =
        (Allocation::default(), 0u64, 0u64, 0u64);
    Choices::for_all(|choices| {
        let Some(moves) = universe.function(size, choices, &mut builder) else { return };
        let Ok(function) = builder.finish() else { return };
        functions += 1;
        Choices::for_all(|choices| {
            let Some(()) = universe.answer(function, moves, choices, &mut answer) else { return };
            let (verdict, is_right) =
                (verifier.verify(function, &answer), Answer(function, &answer).is_right());
            assert!(
                verdict.is_ok() == is_right,
                "the verdicts differ in `{}`: the verifier's is {verdict:?}\n{}\n{}",
                family.name,
                function.machine(),
                function.show_allocated(&answer)
            );
            *(if is_right { &mut right } else { &mut wrong }) += 1;
        });
    });
    println!(
        "{}, {size:?}: {functions} functions, {right} right answers, {wrong} wrong",
        family.name
    );
    assert!(right > 0 && wrong > 0);
}

/// All, or the one that `PHINCH_FAMILY` names.
fn families() -> impl Iterator<Item = &'static Family> {
    FAMILIES
        .iter()
        .filter(|it| std::env::var("PHINCH_FAMILY").ok().is_none_or(|name| name == it.name))
}

#[test]
fn quick() {
    families().for_each(|family| compare(family, family.quick));
}

#[test]
#[ignore = "takes minutes"]
fn full() {
    families().for_each(|family| compare(family, family.full));
}

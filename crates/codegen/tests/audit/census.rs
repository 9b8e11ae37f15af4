//! How much of random damage to random programs is caught.

use super::mutation::{Field, flip, move_place, steps};
use super::{PROCESSORS, check, compiler, prepared};
use phinch_testkit::hir::RandomProgram;
use std::collections::BTreeMap;

const FLIPS_PER_FUNCTION: usize = 40;

#[test]
fn most_flipped_bits_and_all_moved_places_are_caught() {
    for target in PROCESSORS {
        // By field: how many were caught, and how many were tried.
        let (mut counts, mut places) = (BTreeMap::<Field, [u32; 2]>::new(), 0);
        for seed in phinch_testkit::seeds(15) {
            let module = prepared(RandomProgram::new(seed).module(), true);
            let (mut compiler, mut random) =
                (compiler(&module, target, seed), fastrand::Rng::with_seed(seed));
            for func in module.functions() {
                let mut expanded = None;
                let code = compiler
                    .compile_observed(&module, func, &mut |_, it| expanded = Some(it.clone()));
                let (code, func) = (code.unwrap(), expanded.as_ref().unwrap_or(func));
                let steps = steps(&code);
                // Small functions are mostly frame, and would flatter the check.
                for _ in 0..FLIPS_PER_FUNCTION.min(steps.len() / 4) {
                    let step = &steps[random.usize(..steps.len())];
                    let (damaged, field) =
                        flip(&code, step, random.u32(..8 * (step.end - step.offset)));
                    let [caught, tried] = counts.entry(field).or_default();
                    *caught += u32::from(check(&mut compiler, func, &damaged).is_err());
                    *tried += 1;
                }
                if let Some(damaged) = move_place(&code, random.usize(..20)) {
                    assert!(check(&mut compiler, func, &damaged).is_err(), "seed {seed}");
                    places += 1;
                }
            }
        }
        let total = counts.values().fold([0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
        let share = |[caught, tried]: [u32; 2]| 100.0 * f64::from(caught) / f64::from(tried);
        println!(
            "{target}: {:.1}% of {} flipped bits, and all of {places} places",
            share(total),
            total[1]
        );
        counts
            .iter()
            .for_each(|(field, &it)| println!("  {field:?}: {:.1}% of {}", share(it), it[1]));
        assert!(share(total) > 85.0 && share(counts[&Field::Register]) > 90.0 && places > 0);
    }
}

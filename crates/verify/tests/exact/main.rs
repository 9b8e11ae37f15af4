//! On random code, the verifier accepts a read exactly when plain data-flow analysis does.
//!
//! The code is no allocator's: random moves, defs, clobbers and maps on a random graph, over so few
//! locations that many reads happen to be right, for all sorts of reasons.

mod model;
mod program;

use model::Model;
use phinch_verify::{Cause, Verifier};
use program::{Probe, Program, Random};

#[test]
fn the_verdict_on_every_read_agrees_with_data_flow_analysis() {
    let seeds = std::env::var("PHINCH_SEEDS").map_or(1500, |it| it.parse().unwrap());
    let mut verifier = Verifier::new();
    let (mut accepted, mut rejected) = (0, 0);
    for seed in 0..seeds {
        let random = &mut Random(seed);
        let mut program = Program::new(random);
        let model = Model::settle(&mut program);
        let (right, wrong): (Vec<Probe>, Vec<Probe>) =
            program.probes().partition(|probe| model.holds(probe));
        let (function, allocation) = program.build(&right);
        if let Err(error) = verifier.verify(&function, &allocation) {
            panic!("seed {seed}: {error}\n{}", function.show_allocated(&allocation));
        }
        accepted += right.len();
        // The hard ones are right somewhere else, or on some paths.
        let mut names: Vec<_> = right.iter().map(|it| (it.location, it.value)).collect();
        names.sort();
        let is_hard = |it: &&Probe| names.binary_search(&(it.location, it.value)).is_ok();
        let hard: Vec<Probe> = wrong.iter().filter(is_hard).copied().collect();
        for probes in [&hard, &hard, &hard, &wrong].repeat(8) {
            let Some(probe) = random.pick(probes) else { continue };
            // Right reads before it leave claims behind, which must not vouch for it.
            let others = right.iter().filter(|it| it.value == probe.value).copied();
            let (function, allocation) = program.build(&others.chain([probe]).collect::<Vec<_>>());
            let verdict = verifier.verify(&function, &allocation);
            let blames_it = verdict.as_ref().is_err_and(|error| {
                matches!(error.cause(), Cause::WrongValue { value, location, path, .. }
                    if (*value, *location) == (probe.value, probe.location)
                        && path.last().map(|it| it.index()) == Some(probe.block))
            });
            let text = function.show_allocated(&allocation);
            assert!(blames_it, "seed {seed}: {probe:?}: {verdict:?}\n{text}");
            rejected += 1;
        }
    }
    assert!(accepted > rejected && rejected > seeds as usize);
}

//! On random code, the verifier accepts a read exactly when plain data-flow analysis does.
//!
//! The code is no allocator's: random moves, defs, clobbers and maps on a random graph, over so few
//! locations that many reads happen to be right, for all sorts of reasons.

mod model;
mod program;

use model::Model;
use phinch_lir::{Instruction, MapEntry, SharedMap};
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

#[test]
fn a_shared_map_gets_the_verdict_of_its_copies() {
    let seeds = std::env::var("PHINCH_SEEDS").map_or(1500, |it| it.parse().unwrap());
    let (mut verifier, mut verdicts) = (Verifier::new(), [0, 0]);
    for seed in 0..seeds {
        let random = &mut Random(seed);
        let mut program = Program::new(random);
        let steps = program.blocks.iter_mut().skip(1).flat_map(|code| &mut code.steps);
        steps.for_each(|step| step.map = (random.below(2) == 0).then(Vec::new));
        let model = Model::settle(&mut program);
        let (function, mut bare) = program.build(&[]);
        let instructions = (0..function.instruction_count()).map(Instruction::new);
        let safepoints: Vec<_> = instructions.filter(|&it| function.is_safepoint(it)).collect();
        // What is right somewhere stands a fair chance of being right at a run of safepoints.
        let is_root = |it: &Probe| {
            model.holds(it)
                && it.block < 2
                && it.location.as_slot().is_some()
                && function.is_collected(it.value)
        };
        let roots: Vec<_> = program.probes().filter(is_root).collect();
        bare.map_entries.clear();
        for _ in 0..40 {
            let Some(root) = random.pick(&roots).filter(|_| safepoints.len() > 1) else { break };
            let run = &safepoints[random.below(2) * random.below(safepoints.len() - 1)..];
            let run = &run[..2 + random.below(run.len() - 1)];
            let entry = |at| MapEntry::reference(at, root.value, root.location);
            let (mut copied, mut shared, owner) =
                (bare.clone(), bare.clone(), run[random.below(run.len())]);
            copied.map_entries = run.iter().map(|&at| entry(at)).collect();
            shared.map_entries = vec![entry(owner)];
            shared.shared_maps = run
                .iter()
                .filter(|&&at| at != owner)
                .map(|&at| SharedMap::new(at, owner))
                .collect();
            let is_right = verifier.verify(&function, &copied).is_ok();
            let verdict = verifier.verify(&function, &shared);
            assert_eq!(
                verdict.is_ok(),
                is_right,
                "seed {seed}: {verdict:?}\n{}",
                function.show_allocated(&shared)
            );
            verdicts[usize::from(is_right)] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > seeds), "{verdicts:?}");
}

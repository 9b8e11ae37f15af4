//! Optimised, random programs and hard shapes give the results, traps and frame states that they did.

use phinch_hir::{Context, Datum, Module, Stop};
use phinch_opt::{Optimizer, Pass};
use phinch_testkit::hir::{PlainShape, RandomProgram, Script, Shape};
use phinch_testkit::seeds;

use crate::generate::{EDGES, program};
use crate::{optimized, optimized_by, parse, run, run_in};

#[test]
fn programs_with_every_operation_keep_their_meaning() {
    let mut optimizer = Optimizer::new();
    for seed in seeds(300) {
        let program =
            if seed % 4 == 3 { RandomProgram::with_fma(seed) } else { RandomProgram::new(seed) };
        let before = program.module();
        let after = optimized_by(&mut optimizer, &before, |_| {});
        let [wanted, found] = [&before, &after].map(|it| program.interpret(it));
        assert_eq!(found, wanted, "seed {seed}\n{before}\n{after}");
    }
}

#[test]
fn programs_dense_in_tests_loops_and_objects_keep_their_meaning() {
    const FUEL: u64 = 2_000;
    let run = |module: &Module, fuel, arguments: &[Datum]| {
        let mut host = RandomProgram::sandbox(module);
        host.set_gc_stress(true);
        run_in(host, module, fuel, arguments)
    };
    let (mut optimizer, mut uses) = (Optimizer::new(), vec![0; Pass::ALL.len()]);
    for seed in seeds(1_500) {
        let (source, mut random) = (program(seed), fastrand::Rng::with_seed(seed));
        let before = parse(&source);
        optimizer.set_resists_speculation(seed % 8 == 7);
        let after = optimized_by(&mut optimizer, &before, |pass| uses[pass as usize] += 1);
        for _ in 0..12 {
            let near = if random.bool() { &EDGES[..7] } else { &EDGES[..] };
            let arguments = [(); 3].map(|()| Datum::I32(*random.choice(near).unwrap()));
            let wanted = run(&before, FUEL, &arguments);
            assert!(!matches!(wanted, Err(Stop::Invalid(_))), "seed {seed}: {wanted:?}\n{source}");
            if wanted != Err(Stop::OutOfFuel) {
                let found = run(&after, 10 * FUEL, &arguments);
                assert_eq!(found, wanted, "seed {seed}, {arguments:?}\n{before}\n{after}");
            }
        }
    }
    assert!(uses.iter().all(|&count| count > 0), "{:?}: {uses:?}", Pass::ALL);
}

#[test]
fn a_used_optimizer_does_what_a_fresh_one_does() {
    let mut used = Optimizer::new();
    for seed in 0..100 {
        let module = parse(&program(seed));
        assert_eq!(
            optimized_by(&mut used, &module, |_| {}).to_string(),
            optimized(&module).to_string()
        );
    }
}

#[test]
fn hard_shapes_keep_their_meaning_and_need_no_deep_stack() {
    let work = || {
        let scripted = Shape::ALL.into_iter().map(|shape| {
            let mut module = Script::module();
            module.define(shape.script(2_000).build_to_optimize(&mut Context::new(), &module));
            (format!("{shape:?}"), module)
        });
        let plain = PlainShape::ALL.into_iter().map(|it| (format!("{it:?}"), it.module(500)));
        for (name, before) in scripted.chain(plain) {
            let mut is_folded = false;
            let after = optimized_by(&mut Optimizer::new(), &before, |_| is_folded = true);
            assert!(is_folded, "{name} was left alone");
            for input in [0, 1, 7] {
                let [wanted, found] =
                    [&before, &after].map(|it| run(it, u64::MAX, &[Datum::I64(input)]));
                assert!(wanted.is_ok(), "{name}: {wanted:?}");
                assert_eq!(found, wanted, "{name}");
            }
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

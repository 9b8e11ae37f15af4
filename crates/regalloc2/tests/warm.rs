//! A warm context makes no heap allocation. This has its own binary, for its global allocator.

use arbitrary::Unstructured;
use phinch_regalloc2::{Ctx, run_with_ctx};
use regalloc2::fuzzing::func::{Func, Options, machine_env};

#[test]
fn a_warm_context_makes_no_heap_allocation() {
    let options = Options {
        reused_inputs: true,
        fixed_regs: true,
        fixed_nonallocatable: true,
        clobbers: true,
        num_blocks: 1..=20,
        ..Options::DEFAULT
    };
    let generate = |seed| {
        let mut bytes = vec![0; 1 << 14];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        Func::arbitrary_with_options(&mut Unstructured::new(&bytes), &options).ok()
    };
    let functions: Vec<_> = (0..).filter_map(generate).take(30).collect();
    let (env, mut ctx) = (machine_env(), Ctx::default());
    let run = |func| regalloc2::run(func, &env, &Default::default()).unwrap();
    let answers: Vec<_> = functions.iter().map(run).collect();
    let mut heap_allocations = || {
        let counted = allocation_counter::measure(|| {
            for (func, answer) in functions.iter().zip(&answers) {
                run_with_ctx(func, &env, &Default::default(), &mut ctx).unwrap();
                ctx.verify(func, &env, answer).unwrap();
            }
        });
        counted.count_total
    };
    assert!(heap_allocations() > 0);
    assert_eq!(heap_allocations(), 0);
}

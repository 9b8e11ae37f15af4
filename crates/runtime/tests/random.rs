//! Random programs give the interpreter's results on the real heap, however much of them is compiled.
//! Their bytes are checked too, for this machine and for those on which they cannot run here.
//! Under an emulator that is left to the host. `PHINCH_SMALL=1` makes the programs smaller, and runs
//! each twice rather than four times: one of the two under stress, and one with three registers.

use phinch_hir::{Context, TrapCode};
use phinch_jit::{Options, Target, compile_module};
use phinch_runtime::{Heap, HeapOptions, Instance};
use phinch_testkit::hir::{Outcome, RandomProgram, World};
use phinch_testkit::target::{guard_page, is_emulated};

#[test]
fn random_programs_agree_with_the_sandbox() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, seeds) = (number("PHINCH_FIRST_SEED", 1000), number("PHINCH_SEEDS", 200));
    let (mut context, mut collections, mut deoptimizations) = (Context::new(), 0, 0);
    let world = World { guard_page: guard_page() };
    let (is_small, checks_code) = (number("PHINCH_SMALL", 0) != 0, !is_emulated());
    for seed in first..first + seeds {
        let program = if is_small { RandomProgram::small(seed) } else { RandomProgram::new(seed) };
        let mut module = program.ssa_module(&mut context);
        let main = module.function_named("main").unwrap();
        let Outcome { results: wanted, events, .. } = program.interpret(&module);
        // Only compiled code survives a guard page.
        let faults = wanted.as_ref().is_err_and(|it| it.0 == TrapCode::OutOfBounds.into())
            || events.iter().any(|event| event == "trap OutOfBounds");

        let others = Target::ALL.iter().filter(|&&it| Some(it) != Target::HOST);
        let mut others = others.cycle().skip((seed % 4) as usize);

        // The first compilation leaves the module optimised. One program in eight never is.
        let mut optimizes = seed % 8 != 7;
        // The small heap collects in the middle of a buffer's life, which stress never does.
        let pairs = [[(false, 3), (true, 16)], [(true, 3), (false, 16)]];
        let pairs = if is_small { &pairs[(seed / 8 % 2) as usize..][..1] } else { &pairs };
        for &(stress, registers) in pairs.as_flattened() {
            let heap_options = HeapOptions::new().stress(stress).initial_size(64);
            let heap = Heap::new(module.types(), &heap_options);
            let options = Options::new().object_model(heap.layout().clone());
            let options = options.register_limit(registers).portable(seed % 5 == 0);
            let options = options.frame_pointers(seed % 7 == 0).check_code(checks_code);
            let options = options.optimize(std::mem::take(&mut optimizes));
            let setting = format!("seed {seed}, stress {stress}, {registers} registers");
            let mut code = compile_module(&mut module, &options).expect(&setting);
            if let Some(&target) = others.next().filter(|_| checks_code) {
                let elsewhere =
                    compile_module(&mut module, &options.optimize(false).target(target));
                elsewhere.unwrap_or_else(|error| panic!("{setting}, {target}: {error}"));
            }
            if stress && !faults && seed % 3 == 0 && seed % 2 == u64::from(registers == 3) {
                code.retain(|code| (seed / 3) >> (code.function().index() % 5) & 1 == 0);
            }
            // SAFETY: the code is for this heap, and a random program keeps its promises.
            let mut instance = unsafe { Instance::new(&module, heap, code.clone()) }.unwrap();
            for id in module.function_ids().filter(|&id| module.is_runtime_function(id)) {
                instance.provide(id, move |it| world.call(it));
            }
            if let Some(trigger) = module.function_named("invalidate") {
                let functions = module.functions().map(|func| func.id()).collect();
                // SAFETY: it is the same code again.
                unsafe { instance.invalidate_on(trigger, functions, code) };
            }
            instance.on_trap(World::exception_for);
            instance.on_deoptimize(|function, id, state| {
                Ok(World::deoptimize(&module, function, id, state))
            });
            let found = instance.run(main, &program.arguments);
            let found = found.map_err(|error| (error.stop, error.function, error.inst));
            assert_eq!(found, wanted, "{setting}\n{}", program.source);
            collections += instance.heap().stats().collections;
            deoptimizations += instance.deoptimizations();
        }
    }
    println!("{seeds} programs: {collections} collections, {deoptimizations} failed guards");
    assert!(collections > seeds && deoptimizations > seeds / 10, "{collections} {deoptimizations}");
}

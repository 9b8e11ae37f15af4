//! Random programs give the interpreter's results on the real heap, however much of them is compiled.

use phinch_hir::{Context, Datum, Interpreter};
use phinch_jit::{Options, compile_module};
use phinch_runtime::{Heap, HeapOptions, Instance};
use phinch_testkit::hir::{RandomProgram, mix};

#[test]
fn random_programs_agree_with_the_sandbox() {
    let seeds = std::env::var("PHINCH_SEEDS").map_or(300, |count| count.parse().unwrap());
    let (mut context, mut collections, mut deoptimizations) = (Context::new(), 0, 0);
    for seed in 0..seeds {
        let program = RandomProgram::new(seed);
        let mut module = program.ssa_module(&mut context);
        let [main, runtime] = ["main", "mix"].map(|name| module.function_named(name).unwrap());
        let wanted = Interpreter::new(&module)
            .run(&mut RandomProgram::sandbox(&module), main, &program.arguments)
            .map_err(|error| (error.stop, error.function));

        // The small heap collects in the middle of a buffer's life, which stress never does.
        for heap_options in [HeapOptions::new().stress(true), HeapOptions::new().initial_size(64)] {
            let heap = Heap::new(module.types(), &heap_options);
            let registers = if seed % 2 == 0 { 3 } else { usize::MAX };
            let options = Options::new().object_model(heap.layout().clone());
            let mut code = compile_module(&mut module, &options.register_limit(registers)).unwrap();
            if seed % 3 == 0 {
                code.retain(|code| seed / 3 >> (code.function().index() % 5) & 1 == 0);
            }
            // SAFETY: the code is for this heap, and a random program keeps its promises.
            let mut instance = unsafe { Instance::new(&module, heap, code) }.unwrap();
            instance.provide(runtime, |arguments| match *arguments {
                [Datum::I64(a), Datum::F64(b), Datum::I32(c)] => Ok(vec![Datum::I64(mix(a, b, c))]),
                _ => panic!("@mix was given {arguments:?}"),
            });
            let found = instance.run(main, &program.arguments);
            let found = found.map_err(|error| (error.stop, error.function));
            assert_eq!(found, wanted, "seed {seed}, {heap_options:?}\n{}", program.source);
            collections += instance.heap().stats().collections;
            deoptimizations += instance.deoptimizations();
        }
    }
    assert!(collections > seeds && deoptimizations > seeds / 10, "{collections} {deoptimizations}");
}

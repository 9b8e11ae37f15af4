//! Cargo ignores a patch that does not fit with only a warning. This test is alone in its process,
//! so that nothing else moves the count.

use regalloc2::phinch::functions_allocated;
use wasmtime::{Engine, Module, RegallocAlgorithm};

#[test]
fn what_cranelift_compiles_is_allocated_by_phinch_whichever_algorithm_is_asked_for() {
    for algorithm in [RegallocAlgorithm::Backtracking, RegallocAlgorithm::SinglePass] {
        let mut config = bench_conformance::config("allocator");
        let engine = Engine::new(config.cranelift_regalloc_algorithm(algorithm)).unwrap();
        let allocated_for = |functions: usize| {
            let before = functions_allocated();
            let function = "(func (param i32) (result i32) (i32.popcnt (local.get 0)))";
            Module::new(&engine, format!("(module {})", function.repeat(functions))).unwrap();
            functions_allocated() - before
        };
        // The difference leaves out Wasmtime's trampolines.
        assert_eq!(allocated_for(26) - allocated_for(1), 25);
    }
}

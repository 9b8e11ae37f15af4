//! Random programs give the interpreter's results.

use crate::heap::{self, Heap, Setting};
use phinch_hir::{Datum, Interpreter, Stop};
use phinch_jit::Program;
use phinch_testkit::hir::{RandomProgram, mix};

fn collect_and_mix(
    heap: &mut Heap,
    program: &Program,
    given: &[Datum],
) -> Result<Vec<Datum>, Stop> {
    let &[Datum::I64(a), Datum::F64(b), Datum::I32(c)] = given else { panic!("{given:?}") };
    heap.collect(program);
    Ok(vec![Datum::I64(mix(a, b, c))])
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let mut results = 0;
    for seed in crate::seeds(300) {
        let random = RandomProgram::new(seed);
        let module = random.module();
        let (main, mut host) =
            (module.function_named("main").unwrap(), RandomProgram::sandbox(&module));
        let expected = Interpreter::new(&module).run(&mut host, main, &random.arguments);
        let expected = expected.map_err(|error| (error.stop, error.function));
        results += u64::from(expected.is_ok());
        for setting in Setting::four(seed) {
            let actual = heap::run(&module, setting, collect_and_mix, &random.arguments);
            let actual = actual.map_err(|error| (error.stop, error.function));
            assert_eq!(actual, expected, "seed {seed}, {setting:?}\n{}", random.source);
        }
    }
    assert!(results >= crate::seeds(300).count() as u64 / 2, "most programs trapped");
}

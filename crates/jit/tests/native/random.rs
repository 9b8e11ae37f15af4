//! Random programs give the interpreter's results.

use crate::heap::{self, Heap, Setting};
use phinch_hir::{Datum, Stop};
use phinch_jit::Program;
use phinch_testkit::hir::{RandomProgram, World};
use phinch_testkit::target::guard_page;
use std::sync::LazyLock;

pub(crate) fn collect_and_call(
    heap: &mut Heap,
    program: &Program,
    given: &[Datum],
) -> Result<Vec<Datum>, Stop> {
    static WORLD: LazyLock<World> = LazyLock::new(|| World { guard_page: guard_page() });
    let mut given = given.to_vec();
    match *given {
        // `@page` is `nocollect`.
        [] => return WORLD.call(&given),
        [Datum::Object(exception), _] => heap.roots.push(exception),
        [Datum::I32(_)] => {
            heap.has_invalidated = true;
            heap.invalidate(program, |_| true);
        }
        // Any invalidation gives frames that have outlived an earlier one another chance to leave.
        [Datum::Bool(_)] if !heap.has_invalidated => {
            heap.poll_invalidates = true;
            program.interrupter().interrupt();
        }
        _ => {}
    }
    heap.collect(program);
    given.splice(..heap.roots.len(), heap.roots.drain(..).map(Datum::Object));
    WORLD.call(&given)
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let mut results = 0;
    for seed in crate::seeds(200) {
        let has_fma = seed % 4 == 3 && crate::operators::host_has_fma();
        let random = if has_fma { RandomProgram::with_fma(seed) } else { RandomProgram::new(seed) };
        let module = random.module();
        let expected = random.interpret(&module).results.map_err(|error| (error.0, error.1));
        results += u64::from(expected.is_ok());
        for setting in Setting::four(seed) {
            let (barriers, portable) =
                (setting.stress == (seed % 8 != 0), setting.portable && !has_fma);
            let setting = Setting { barriers, portable, ..setting };
            let actual = heap::run(&module, setting, collect_and_call, &random.arguments);
            let actual = actual.map_err(|error| (error.stop, error.function));
            assert_eq!(actual, expected, "seed {seed}, {setting:?}\n{}", random.source);
        }
    }
    assert!(results >= crate::seeds(200).count() as u64 / 2, "most programs trapped");
}

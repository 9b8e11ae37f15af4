//! Atomic accesses do what the interpreter's do, and lose no update among threads.

use crate::operators::{extremes, pairs};
use crate::{agree, id, parse};
use phinch_codegen::{Options, compile_module};
use phinch_hir::{AtomicOp, Datum, Repr};
use phinch_jit::Program;
use std::sync::atomic::{AtomicU64, Ordering};

const FORMS: [(Repr, &str); 7] = [
    (Repr::I32, ".u8"),
    (Repr::I32, ".u16"),
    (Repr::I32, ""),
    (Repr::I64, ".u8"),
    (Repr::I64, ".u16"),
    (Repr::I64, ".u32"),
    (Repr::I64, ""),
];

#[test]
fn every_access_at_every_width_agrees_with_the_interpreter() {
    for (repr, width) in FORMS {
        let updates =
            AtomicOp::ALL.iter().map(|op| format!("%old = atomic_{op}{width} [%p + 8], %b"));
        let others = [
            format!("%old = atomic_load{width} {repr} [%p + 8]"),
            format!("atomic_store{width} [%p + 8], %b\nfence\n%old = copy %b"),
            format!("%old = compare_exchange{width} [%p + 8], %b, {repr} -77"),
            format!("%old = compare_exchange{width} [%p + 8], %a, %b"),
        ];
        let inputs: Vec<_> = pairs(repr).into_iter().step_by(7).collect();
        for access in updates.chain(others) {
            // A `zext` shows whatever is left above an `i32`.
            let widen = if repr == Repr::I32 { "zext i64" } else { "copy" };
            let source = format!(
                "func @main(%a: {repr}, %b: {repr}) -> i64, i64, {repr} {{
                 entry:
                   %p = stack_slot 16
                   store [%p + 8], -1
                   store [%p + 8], %a
                   {access}
                   %wide = {widen} %old
                   %after = load i64 [%p + 8]
                   return %wide, %after, %b
                 }}"
            );
            agree(&source, extremes(), &inputs);
        }
    }
}

#[test]
fn threads_lose_no_update() {
    const TRIPS: u64 = 200_000;
    // Each thread adds 2 on each trip, and flips the top bit an even number of times.
    let source = "
        func @count(%p: ptr, %trips: i64) {
        entry:
          jump again
        again:
          %seen = atomic_add [%p], 1
          %seen = atomic_xor [%p], 0x8000000000000000
          jump attempt
        attempt:
          %expected = atomic_load i64 [%p]
          %more = add %expected, 1
          %seen = compare_exchange [%p], %expected, %more
          %has_won = eq %seen, %expected
          branch %has_won, next, attempt
        next:
          %trips = sub %trips, 1
          %goes_on = gt %trips, 0
          branch %goes_on, again, done
        done:
          return
        }";
    let (mut module, counter) = (parse(source), AtomicU64::new(0));
    let code = compile_module(&mut module, &Options::new().check_code(true)).unwrap();
    let arguments =
        [Datum::Ptr(counter.as_ptr().expose_provenance() as u64), Datum::I64(TRIPS as i64)];
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let program = Program::new().unwrap();
                // SAFETY: it touches only the counter, and atomically.
                unsafe { program.install_trusted(&module, code.clone()) }.unwrap();
                program.call(&mut (), id(&module, "count"), &arguments).unwrap();
            });
        }
    });
    assert_eq!(counter.load(Ordering::SeqCst), 4 * 2 * TRIPS);
}

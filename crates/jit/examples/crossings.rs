//! Crosses the border of compiled code many times, so that Callgrind can count what one crossing
//! costs. Take the difference between two counts:
//!
//! ```sh
//! cargo build --release -p phinch-jit --example crossings
//! valgrind --tool=callgrind target/release/examples/crossings entry 100000
//! valgrind --tool=callgrind target/release/examples/crossings entry 200000
//! ```
//!
//! Each figure takes in the loop, and a function that adds two numbers.

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use phinch_hir::{Datum, FuncId, Module};
    use phinch_jit::{Coroutine, HelperContext, Options, Program, Runtime, compile};
    use std::hint::black_box;

    struct Adds(u64);
    impl Runtime for Adds {}
    extern "C" fn helper(mut context: HelperContext<'_, Adds>, left: u64, right: u64) -> u64 {
        left + right * context.runtime().0
    }

    let usage = "usage: crossings entry|bare|helper|coroutine COUNT";
    let way = std::env::args().nth(1).ok_or(usage)?;
    let count: u64 = std::env::args().nth(2).ok_or(usage)?.parse()?;
    let mut module: Module = "
        extern @outside(i64, i64) -> i64
        func @add(%left: i64, %right: i64) -> i64 {
        entry:
          %sum = add %left, %right
          return %sum
        }
        func @leave(%count: i64) -> i64 {
        entry:
          %sum = const i64 0
          jump again
        again:
          %sum = call @outside(%sum, 1)
          %more = lt %sum, %count
          branch %more, again, out
        out:
          return %sum
        }"
    .parse()?;
    let program = compile(&mut module, &Options::new().shared(true))?;
    let [outside, add, leave] = [0, 1, 2].map(FuncId::new);
    let (entry, mut runtime, mut sum) = (program.entry(add)?, Adds(1), [0]);
    match way.as_str() {
        "entry" => {
            for _ in 0..count {
                // SAFETY: the words fit the signature. Nothing is to be hoisted out of the loop.
                unsafe {
                    black_box(&entry).call(
                        black_box(&program),
                        &mut runtime,
                        &[sum[0], 1],
                        &mut sum,
                    )
                }?;
            }
        }
        // SAFETY: the words fit the signature, and nothing else uses the runtime.
        "bare" => unsafe {
            let bare = entry.bare(&program, &raw mut runtime);
            for _ in 0..count {
                (black_box(&bare).call)(&bare, [sum[0], 1].as_ptr(), sum.as_mut_ptr());
            }
        },
        "helper" => {
            // SAFETY: the helper has the signature, and the runtime is its own.
            unsafe { program.install_helper(&module, outside, helper as *const ()) }?;
            sum[0] = program.call(&mut runtime, leave, &[Datum::I64(count as i64)])?[0].bits();
        }
        "coroutine" => {
            let body = |own: &Program, _| loop {
                sum[0] += 1;
                own.suspend(0)?;
            };
            // SAFETY: the closure needs little stack, and owns nothing.
            let mut coroutine = unsafe { Coroutine::new(&program, 0, body) }?;
            for _ in 0..count {
                coroutine.resume(&program, 0).map_err(|stop| stop.to_string())?;
            }
        }
        _ => return Err(usage.into()),
    }
    assert_eq!(sum, [count]);
    Ok(())
}

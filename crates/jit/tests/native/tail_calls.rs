//! Tail calls, and the convention in which a callee removes its own arguments.

use crate::heap::Setting;
use crate::{agree, id, parse};
use phinch_hir::{Datum, FuncId, Stop};
use phinch_jit::{Options, Program, Runtime, compile_module, compile_trusted};

/// `count` parameters of mixed types after the counter and an object.
fn parameters(count: usize) -> Vec<(String, &'static str)> {
    (0..count).map(|index| (format!("%p{index}"), ["i64", "f64", "i32"][index % 3])).collect()
}

fn signature(count: usize, results: usize) -> String {
    let rest: String =
        parameters(count).iter().map(|(name, ty)| format!(", {name}: {ty}")).collect();
    format!("(%n: i64, %held: Long{rest}) -> {} tail", vec!["i64"; results].join(", "))
}

/// Code that makes `count` arguments of `%sum`, and their list.
fn arguments(count: usize) -> (String, String) {
    let (mut code, mut list) = (String::new(), String::new());
    for (index, (_, ty)) in parameters(count).into_iter().enumerate() {
        code += &format!("%a{index} = add %sum, {index}\n");
        code += &match ty {
            "f64" => format!("%b{index} = bitcast f64 %a{index}\n"),
            "i32" => format!("%b{index} = wrap i32 %a{index}\n"),
            _ => format!("%b{index} = copy %a{index}\n"),
        };
        list += &format!(", %b{index}");
    }
    (code, list)
}

/// Functions that hand a sum of their parameters round a ring, every other one by its address. Each
/// allocates, so the collector walks through them to `@main`, which holds an object.
fn ring(counts: &[usize], results: usize) -> String {
    let mut source = String::from("kind Long boxes i64\n");
    for (index, &count) in counts.iter().enumerate() {
        let next = (index + 1) % counts.len();
        source += &format!(
            "func @f{index}{} {{\nentry:\n%sum = unbox i64 %held\n",
            signature(count, results)
        );
        for (name, ty) in parameters(count) {
            let widen = match ty {
                "f64" => "bitcast i64",
                "i32" => "zext i64",
                _ => "copy",
            };
            source +=
                &format!("%word = {widen} {name}\n%sum = rotl %sum, 3\n%sum = xor %sum, %word\n");
        }
        source += "%sum = and %sum, 0xffffffffffff\n";
        let ((code, list), returned) = (arguments(counts[next]), vec!["%sum"; results].join(", "));
        let call = match index % 2 {
            0 => format!("tail_call @f{next}(%n, %held{list})"),
            _ => format!(
                "%to = function_address @f{next}\ntail_call_indirect %to(%n, %held{list}): {}",
                signature(counts[next], results)
            ),
        };
        source += &format!(
            "%last = eq %n, 0\nbranch %last, done, more\ndone:\nreturn {returned}
             more:\n%n = sub %n, 1\n%held = box %sum\n{code}{call}\n}}\n"
        );
    }
    let (code, list) = arguments(counts[0]);
    let names: Vec<_> = (0..results).map(|index| format!("%r{index}")).collect();
    source
        + &format!(
        "func @main(%n: i64) -> i64, i64 {{\nentry:\n%sum = mul %n, 77\n%held = box %sum\n{code}
         {} = call @f0(%n, %held{list})\n%kept = unbox i64 %held\nreturn %r{}, %kept\n}}",
        names.join(", "),
        results - 1
    )
}

#[test]
fn chains_pass_any_number_of_arguments_and_results() {
    let inputs: Vec<_> = [0, 1, 2, 3, 4, 11].map(|it| vec![Datum::I64(it)]).into();
    let rings: [&[usize]; 5] = [&[0], &[0, 30], &[30, 1, 14], &[13, 12, 11, 40], &[2, 900]];
    for (variety, counts) in (0..).zip(rings) {
        for results in [1, 4] {
            agree(&ring(counts, results), Setting::four(variety), &inputs);
        }
    }
}

const COUNT_DOWN: &str = "
    func @narrow(%n: i64) -> i64 tail {
    entry:
      %last = eq %n, 0
      branch %last, done, more
    done:
      return 42
    more:
      %n = sub %n, 1
      tail_call @wide(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, %n)
    }
    func @wide(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64, %i: i64, %j: i64, %n: i64) -> i64 tail {
    entry:
      tail_call @narrow(%n)
    }
    func @main(%n: i64) -> i64 {
    entry:
      %x = call @narrow(%n)
      %y = call @wide(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, %n)
      %x = add %x, %y
      return %x
    }";

/// `PHINCH_TAIL_CALLS=1000000000` makes that many.
#[test]
fn a_long_chain_needs_no_more_stack() {
    let calls = std::env::var("PHINCH_TAIL_CALLS").map_or(2_000_000, |it| it.parse().unwrap());
    let mut module = parse(COUNT_DOWN);
    // SAFETY: the code touches no memory.
    let program = unsafe { compile_trusted(&mut module, &Options::new()) }.unwrap();
    program.set_stack_limit(4096);
    let results = program.call(&mut (), id(&module, "narrow"), &[Datum::I64(calls / 2)]);
    assert_eq!(results, Ok(vec![Datum::I64(42)]));
}

#[test]
fn the_runtime_stands_in_for_a_callee_that_has_no_code() {
    struct Last;
    impl Runtime for Last {
        fn call(
            &mut self,
            program: &Program,
            _: FuncId,
            given: &[Datum],
        ) -> Result<Vec<Datum>, Stop> {
            assert_eq!(given[..10], (1..=10).map(Datum::I64).collect::<Vec<_>>());
            assert_eq!(program.backtrace().len(), 1, "only `@main` has a frame");
            Ok(vec![given[10]])
        }
    }
    let mut module = parse(COUNT_DOWN);
    let mut code = compile_module(&mut module, &Options::new()).unwrap();
    code.retain(|code| code.function() != id(&module, "wide"));
    let program = Program::new().unwrap();
    program.install(&module, code).unwrap();
    let results = program.call(&mut Last, id(&module, "main"), &[Datum::I64(7)]);
    assert_eq!(results, Ok(vec![Datum::I64(6 + 7)]));
}

#[test]
fn the_host_calls_a_function_that_pops_its_arguments() {
    let source = "func @main(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64, %g: i64, %h: i64, %i: i64) -> i64, i64, i64, i64 tail {
        entry:\ntail_call @few(%i, %h)\n}
        func @few(%x: i64, %y: i64) -> i64, i64, i64, i64 tail {\nentry:\nreturn 1, 2, %x, %y\n}";
    agree(source, Setting::four(0), &[(11..20).map(Datum::I64).collect()]);
}

//! Which functions are optimised at all.

use phinch_opt::Optimizer;

use crate::{optimized_by, parse};

/// Whether any pass runs on `work` instructions with nothing to gain, and then `rest`.
fn is_optimized(work: usize, rest: &str) -> bool {
    let body = format!("{}{rest} / return %a", "%a = mul %a, %b / ".repeat(work));
    let module = parse(&format!(
        "kind Small immortal boxes i32\nextern @any()\nextern @hash(i64) -> i64 pure\n\
         func @f(%a: i64, %b: i64, %p: ptr, %q: ptr, %o: object) -> i64 {{\nentry:\n{}\n}}",
        body.replace(" / ", "\n")
    ));
    let mut has_run = false;
    let after = optimized_by(&mut Optimizer::new(), &module, |_| has_run = true);
    assert!(has_run || !after.to_string().contains("copy"));
    has_run
}

fn looping(body: &str) -> String {
    format!(
        "jump top / top: / {body} / %a = sub %a, 1 / %c = gt %a, 0 / branch %c, top, out / out:"
    )
}

#[test]
fn a_small_function_is_and_a_large_one_with_nothing_to_gain_is_not() {
    assert!(is_optimized(40, "call @any()"));
    assert!(!is_optimized(50, "call @any()"));
    assert!(!is_optimized(50, &looping("%x = load i64 [%p] / %a = xor %a, %x / poll")));
}

#[test]
fn objects_speculation_and_what_types_decide_count_at_any_size() {
    for sign in [
        "%x = guard_type %o, Small else trap 1",
        "%x = box i32 1",
        "%x = stack_slot 8",
        "%a = checked_add %a, %b else trap 1",
        "%c = lt %a, %b / guard %c else deoptimize 1()",
        "%a = call @hash(%a)",
        "%a = copy %b",
        "branch true, on, off / off: / return 0 / on:",
    ] {
        assert!(is_optimized(5_000, sign), "{sign}");
    }
}

#[test]
fn other_signs_count_against_the_size() {
    for sign in [
        "%x = add 2, 3 / %a = xor %a, %x",
        "%a = mul %a, 1",
        "store [%p], %a / store [%p + 8], %b / %a = load i64 [%p]",
        "%a = mul %a, %b / %x = mul %a, %b / %y = mul %a, %b / %z = mul %a, %b / %a = mul %a, %b / \
         %x = lt %a, 9 / %y = lt %a, 9",
    ] {
        assert!(is_optimized(50, sign) && !is_optimized(150, sign), "{sign}");
        assert!(is_optimized(150, &looping(sign)), "{sign}");
        assert!(is_optimized(1_000, &vec![sign; 30].join(" / ")), "{sign}");
    }
    assert!(!is_optimized(50, "store [%p], %a / store [%q], %b / %a = load i64 [%p]"));
    assert!(!is_optimized(50, "store [%p], %a / call @any() / %a = load i64 [%p]"));
}

#[test]
fn so_do_the_checks_the_invariants_and_the_top_test_of_a_loop() {
    for body in [
        looping("%x = ult %a, %b / guard %x else trap 1"),
        looping("%x = mul %b, 7 / %a = xor %a, %x"),
        looping("%x = load i64 [%p] immutable / %a = xor %a, %x"),
        "jump top / top: / %c = gt %a, 0 / branch %c, on, out / on: / %a = sub %a, 1 / jump top / out:"
            .into(),
    ] {
        assert!(is_optimized(50, &body) && !is_optimized(150, &body), "{body}");
    }
}

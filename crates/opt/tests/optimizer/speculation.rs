//! What keeps an address in bounds stays, if asked, and so does the order round an atomic access.

use phinch_opt::Optimizer;

use crate::{optimized_by, parse};

/// How often a word is in the optimised function: by default, and when resisting speculation.
fn counts(body: &str, word: &str) -> [usize; 2] {
    let module =
        parse(&format!("func @main(%p: ptr, %i: i64, %n: i64) -> i64 {{\nentry:\n{body}\n}}"));
    [false, true].map(|resists| {
        let mut optimizer = Optimizer::new();
        optimizer.set_resists_speculation(resists);
        optimized_by(&mut optimizer, &module, |_| {}).to_string().matches(word).count()
    })
}

#[test]
fn no_value_changes_on_the_strength_of_a_test() {
    let guarded = |rest: &str| format!("%ok = ult %i, 8\nguard %ok else trap 1\n{rest}\nreturn %r");
    assert_eq!(counts(&guarded("%r = and %i, 7"), "= and"), [0, 1]);
    assert_eq!(counts(&guarded("%r = select %ok, %i, 0"), "= select"), [0, 1]);
    assert_eq!(counts(&guarded("%w = wrap i32 %i\n%r = zext i64 %w"), "= zext"), [0, 1]);
    let counted = "%k = const i64 0\njump head
        head:\n%m = and %k, 7\nstore [%p], %m\n%k = add %k, 1\n%more = lt %k, 8\nbranch %more, head, done
        done:\nreturn %n";
    assert_eq!(counts(counted, "= and"), [0, 1]);
    let divided = "%d = and %n, 7\n%q = urem %i, %d\n%r = and %q, 7\nreturn %r";
    assert_eq!(counts(divided, "= and")[1], 2);
}

#[test]
fn a_repeated_test_still_goes() {
    let twice = "%ok = ult %i, %n\nguard %ok else trap 1\n%again = ult %i, %n\nguard %again else trap 2\nreturn %i";
    assert_eq!(counts(twice, "guard"), [1, 1]);
}

#[test]
fn no_load_is_reused_across_an_atomic_access_and_none_of_those_goes() {
    for between in ["%x = atomic_load i64 [%p + 8]", "%x = atomic_add [%p + 8], 0", "fence"] {
        let body = format!(
            "%a = load i64 [%p]\n{between}\n%b = load i64 [%p]\n%r = add %a, %b\nreturn %r"
        );
        assert_eq!(counts(&body, "= load"), [2, 2], "{between}");
    }
    let repeated = "%a = atomic_load i64 [%p]\n%b = atomic_load i64 [%p]\nreturn %n";
    assert_eq!(counts(repeated, "atomic_load"), [2, 2]);
}

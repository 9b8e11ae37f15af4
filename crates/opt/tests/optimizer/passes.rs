//! What each pass removes, and what it must leave.

use phinch_hir::{ControlFlow, Module};

use crate::{optimized, parse};

const DECLARATIONS: &str = "
kind Small immortal boxes i32
kind Real boxes f64
kind Pair
region length
region elements
extern @any()
extern @keep(object)
extern @hash(i64) -> i64 pure
extern @peek(ptr) -> i64 readonly
";

/// `@main`, optimised. In `body`, ` / ` separates lines.
fn main(signature: &str, body: &str) -> Module {
    let body = body.replace(" / ", "\n");
    optimized(&parse(&format!("{DECLARATIONS}func @main{signature} {{\nentry:\n{body}\n}}")))
}

/// The first word of each instruction in this many loops, but for phis, jumps and virtual values.
fn words(module: &Module, depth: u32) -> String {
    let func = module.functions().next().unwrap();
    let (flow, printer) = (ControlFlow::new(func), func.display(module));
    let blocks = flow.order().iter().filter(|&&block| flow.loop_depth(block) == depth);
    let insts = blocks.flat_map(|&block| func.body(block)).filter(|&&it| !func.op(it).is_virtual());
    let word = |&inst| {
        let line = printer.inst(inst);
        line.rsplit(" = ").next().unwrap().split(' ').next().unwrap().to_string()
    };
    insts.map(word).filter(|word| word != "jump").collect::<Vec<_>>().join(" ")
}

fn straight(signature: &str, body: &str) -> String {
    words(&main(signature, body), 0)
}

/// What each trip runs of `for (i = 0; i < n; i++) { body }`, which adds to `%s`.
fn trip(params: &str, before: &str, body: &str) -> String {
    let text = format!(
        "%i = const i64 0 / %s = const i64 0 / {before} / jump head / \
         head: / %more = lt %i, %n / branch %more, body, done / \
         body: / {body} / %i = checked_add %i, 1 else trap 9 / jump head / done: / return %s"
    );
    let words = words(&main(&format!("(%n: i64{params}) -> i64"), &text), 1);
    words.strip_suffix("add lt branch").unwrap_or_else(|| panic!("{words}")).trim().into()
}

#[test]
fn plainly_translated_loops_keep_only_what_they_need() {
    let case = |text: &str, depth| words(&optimized(&parse(text)), depth);
    assert_eq!(
        case(include_str!("plain/array-sum.hir"), 1),
        "zext shl field load guard_type unbox checked_add add poll load ge branch"
    );
    assert_eq!(
        case(include_str!("plain/field-update.hir"), 1),
        "load eq guard load load guard_type unbox guard_type unbox checked_add box store \
         load guard_type unbox checked_add box store add poll ge branch"
    );
    assert_eq!(
        case(include_str!("plain/boxes-in-a-frame-state.hir"), 1),
        "add mul checked_sub gt branch"
    );
    let fib = case(include_str!("plain/fib.hir"), 0);
    assert_eq!(
        (fib.matches("guard_type").count(), fib.matches("checked").count()),
        (3, 1),
        "{fib}"
    );
}

#[test]
fn a_tag_that_is_tested_by_hand_is_tested_once() {
    let test = "%p = address ptr %o / %w = bitcast i64 %p / %c = uge %w, -562949953421312 / \
                guard %c else deoptimize 1(%o)";
    assert_eq!(
        straight("(%o: object)", &format!("{test} / {test} / return")),
        "address bitcast uge guard return"
    );
}

#[test]
fn constants_and_identities_leave_no_work() {
    let one = |body| straight("(%a: i64) -> i64", &format!("{body} / return %a"));
    assert_eq!(one("%a = add %a, 0 / %a = mul %a, 1 / %a = and %a, -1 / %a = div %a, 1"), "return");
    assert_eq!(one("%k = add 6, 4 / %a = div %a, %k"), "div return");
    assert_eq!(
        one("%c = eq 0, 0 / branch %c, out, work / work: / %a = mul %a, %a / jump out / out:"),
        "return"
    );
    assert_eq!(one("%x = mul %a, %a / %y = mul %a, %a / %a = sub %x, %y"), "return");
    assert_eq!(one("%unused = div %a, 7 / %traps = div 7, %a"), "div return");
}

#[test]
fn a_dominating_test_decides_a_later_one() {
    let after = |first: &str, second: &str| {
        let body =
            format!("{first} / guard %c else trap 1 / {second} / guard %d else trap 2 / return");
        straight("(%a: i64, %b: i64, %n: i64, %o: object|null)", &body).matches("guard").count()
    };
    assert_eq!(after("%c = lt %a, %b", "%d = ge %b, %a"), 1);
    assert_eq!(after("%c = ult %a, 10", "%d = lt %a, 100"), 1);
    assert_eq!(after("%c = is %o, Pair", "%d = ne %o, null"), 1);
    assert_eq!(after("%x = lt %a, %b / %y = le %b, %n / %c = and %x, %y", "%d = lt %a, %n"), 1);
    assert_eq!(after("%c = lt %a, %b", "%d = ult %a, %b"), 2);
}

#[test]
fn a_loop_s_own_test_implies_its_bounds_and_overflow_tests() {
    assert_eq!(trip("", "", "%in = ult %i, %n / guard %in else trap 1"), "");
    let fits = "%fits = le %n, %len / guard %fits else trap 2";
    assert_eq!(trip(", %len: i64", fits, "%in = ult %i, %len / guard %in else trap 1"), "");
    assert_eq!(trip(", %len: i64", "", "%in = ult %i, %len / guard %in else trap 1"), "ult guard");
    let down = "%ok = ge %n, 0 / guard %ok else trap 3 / %i = checked_sub %n, 1 else trap 2 / jump head / \
                head: / %more = ge %i, 0 / branch %more, body, done / body: / %in = ult %i, %n / \
                guard %in else trap 1 / %i = checked_sub %i, 1 else trap 2 / jump head / done: / return";
    assert_eq!(words(&main("(%n: i64)", down), 1), "add ge branch");
}

#[test]
fn a_phi_has_the_range_that_its_inputs_have_on_their_edges() {
    let hash = "%s = checked_mul %s, 31 else trap 1 / %s = and %s, 65535";
    assert_eq!(trip("", "", hash), "mul and");
    let clamp = "%big = ugt %a, 9 / branch %big, cut, on / cut: / %a = const i64 9 / jump on / \
                 on: / %r = checked_mul %a, %a else trap 1 / return %r";
    assert_eq!(straight("(%a: i64) -> i64", clamp), "ugt branch mul return");
}

#[test]
fn a_load_is_repeated_only_if_memory_may_have_changed() {
    let loads = |access: &str, between: &str| {
        let body = format!(
            "%x = load i64 {access} / {between} / %y = load i64 {access} / %r = mul %x, %y / return %r"
        );
        straight("(%p: ptr, %q: ptr, %o: Pair, %other: Pair) -> i64", &body).matches("load").count()
    };
    for (access, between, expected) in [
        ("[%p]", "store [%p + 8], 1", 1),
        ("[%p] faulting", "store [%p], 1 faulting", 1),
        ("[%p]", "store.u8 [%p + 7], 1", 2),
        ("[%p]", "store [%q + 8], 1", 2),
        ("[%o]", "store [%other + 8], 1", 1),
        ("[%o]", "store [%other], 1", 2),
        ("[%p]", "poll", 2),
        ("[%p] in length", "poll / store [%q], 1 in elements / %v = call @peek(%q)", 1),
        ("[%p] in length", "store [%q], 1", 2),
        ("[%p] in length", "call @any()", 2),
        ("[%p] immutable", "call @any()", 1),
    ] {
        assert_eq!(loads(access, between), expected, "{access} around {between}");
    }
    assert_eq!(
        straight("(%p: ptr)", "%x = load i64 [%p] faulting / %y = load i64 [%p + 8] / return"),
        "load return"
    );
}

#[test]
fn only_a_load_with_a_promise_leaves_a_loop() {
    let with = |promise: &str, rest: &str| {
        trip(
            ", %p: ptr, %q: ptr",
            "",
            &format!("%x = load i64 [%p] {promise} / %s = xor %s, %x / {rest}"),
        )
    };
    assert_eq!(with("", ""), "load xor");
    assert_eq!(with("in length", "poll / store [%q], %s in elements"), "xor poll store");
    assert_eq!(with("in length", "store [%q], %s in length"), "load xor store");
    assert_eq!(with("immutable", "call @any()"), "xor call");
}

#[test]
fn calls_that_promise_are_merged_hoisted_and_dropped() {
    let calls = |body: &str| {
        straight("(%a: i64, %p: ptr) -> i64", &format!("{body} / %r = mul %x, %y / return %r"))
    };
    assert_eq!(
        calls("%x = call @hash(%a) / store [%p], 1 / %y = call @hash(%a)"),
        "call store mul return"
    );
    assert_eq!(
        calls("%x = call @peek(%p) / %y = call @peek(%p) / %z = call @hash(1)"),
        "call mul return"
    );
    assert_eq!(
        calls("%x = call @peek(%p) / store [%p], 1 / %y = call @peek(%p)"),
        "call store call mul return"
    );
    assert_eq!(trip("", "", "%x = call @hash(%n) / %s = xor %s, %x"), "xor");
}

#[test]
fn arithmetic_is_hoisted_while_there_are_registers() {
    let sums = |count: usize| {
        let term = |factor| format!("%x = mul %n, {} / %s = xor %s, %x", 2 * factor + 3);
        trip("", "", &(0..count).map(term).collect::<Vec<_>>().join(" / ")).matches("mul").count()
    };
    assert_eq!((sums(4), sums(20)), (0, 11));
}

#[test]
fn what_a_guard_proves_stays_below_it() {
    let body = "%odd = and %i, 1 / %c = ne %odd, 0 / branch %c, use, skip / use: / %r = cast %o, Real / \
                %x = unbox f64 %r / %w = bitcast i64 %x / %s = xor %s, %w / jump skip / skip:";
    assert_eq!(trip(", %o: object", "", body), "and ne branch cast unbox bitcast xor");
}

#[test]
fn a_raw_word_never_comes_to_cross_a_safepoint() {
    let read = "%p = address ptr %o / %x = load i64 [%p] / %s = xor %s, %x / poll";
    assert_eq!(trip(", %o: Pair", "", read), "address load xor poll");
    let body = "%p = address ptr %o / store [%q], %p in length / poll / %r = load ptr [%q] in length / return %r";
    assert_eq!(straight("(%o: Pair, %q: ptr) -> ptr", body), "address store poll load return");
}

#[test]
fn a_tag_may_cut_a_wide_integer_short() {
    let text = "kind Fix immortal boxes i64\nfunc @f(%a: i64) -> i64 {\nb:\n%o = box %a\n%r = unbox i64 %o\nreturn %r\n}";
    assert_eq!(words(&optimized(&parse(text)), 0), "box unbox return");
}

#[test]
fn objects_that_do_not_escape_are_not_made() {
    let step = "%old = load i64 [%p] / %p = new Pair, 0, 8 / %s = xor %old, %i / store [%p], %s / \
                %c = ne %s, 99 / guard %c else deoptimize 1(%p)";
    assert_eq!(trip("", "%p = new Pair, 0, 8", step), "xor ne guard");
    assert_eq!(
        trip("", "%p = new Pair, 0, 8", &format!("{step} / call @keep(%p)")).matches("new").count(),
        1
    );
    assert_eq!(
        trip(
            "",
            "%p = stack_slot 8 / store [%p], 1",
            "%s = load i64 [%p] / %s = xor %s, %i / store [%p], %s"
        ),
        "xor"
    );
}

#[test]
fn a_loop_s_result_is_boxed_once() {
    let body = "jump head / head: / %r = cast %sum, Real / %x = unbox f64 %r / %x = sqrt %x / %sum = box %x / \
                %c = gt %x, 2.0 / branch %c, head, done / done: / return %sum";
    let module = main("(%sum: object) -> object", body);
    assert_eq!(words(&module, 1), "sqrt gt branch");
    assert_eq!(words(&module, 0).matches(" box").count(), 1);
}

#[test]
fn two_names_for_one_box_keep_it_real() {
    let step =
        "%c = ne %i, 99 / guard %c else deoptimize 1(%a, %b) / %f = to_float f64 %i / %a = box %f";
    assert_eq!(trip("", "%a = box 1.0 / %b = box 1.0", step), "ne guard to_float");
    let shared = format!(
        "%b = copy %a / %d = eq %i, 5 / branch %d, other, on / other: / %b = box 2.0 / jump on / on: / {step}"
    );
    assert!(trip("", "%a = box 1.0", &shared).contains("box"));
}

#[test]
fn a_rotated_loop_still_knows_that_its_object_is_not_null() {
    let body = "jump head / head: / %end = eq %o, null / branch %end, done, body / body: / \
                %pair = cast %o, Pair / %o = load object|null [%pair] / jump head / done: / return";
    assert_eq!(words(&main("(%o: object|null)", body), 1), "refine cast load eq branch");
}

#[test]
fn the_state_of_a_checked_sum_keeps_no_box_of_its_terms() {
    let state = |operator: &str, result: &str| {
        let body = format!(
            "%x = unbox i32 %o / %r = checked_{operator} %x, %y else deoptimize 1(%o) / {result}"
        );
        main("(%o: Small, %y: i32) -> object|null", &body).to_string().contains("virtual_box %x")
    };
    let boxed = "%b = box %r / return %b";
    assert!(state("add", boxed) && state("sub", boxed));
    // A product cannot be undone, and a runtime may have no way to make a box that it only opens.
    assert!(!state("mul", boxed) && !state("add", "return null"));
}

#[test]
fn a_box_that_only_inlined_exits_want_is_made_there() {
    let body = "%k = wrap i32 %i / %o = box %k / %c = eq %i, %stop / branch %c, out, on / out: cold / \
                %f = frame deoptimize 1(%o) from @peek / %s = finish @peek(%f) from @peek / jump done / on:";
    assert_eq!(trip(", %stop: i64", "", body), "wrap eq branch");
}

#[test]
fn a_long_loop_is_not_peeled_for_one_load() {
    let loads = |work: usize| {
        let work = " / %s = mul %s, %i".repeat(work);
        let body = format!("%x = load i64 [%p] immutable / %s = xor %s, %x{work}");
        trip(", %p: ptr", "", &body).matches("load").count()
    };
    assert_eq!((loads(40), loads(80)), (0, 1));
}

#[test]
fn a_test_of_a_phi_is_threaded() {
    let body = "%x = lt %a, %b / branch %x, second, test / second: / %x = lt %b, %c / jump test / \
                test: / branch %x, ok, bad / ok: / return %a / bad: / return 0";
    let module = main("(%a: i64, %b: i64, %c: i64) -> i64", body);
    assert!(!module.to_string().contains("phi"));
    assert_eq!(words(&module, 0), "lt branch lt branch return return");
}

#[test]
fn a_test_of_an_overflow_flag_becomes_a_checked_operation() {
    let sum = |rest: &str| {
        straight(
            "(%a: i64) -> i64",
            &format!("%r, %o = overflowing_add %a, %a / {rest} / return %r"),
        )
    };
    assert_eq!(sum("guard_not %o else deoptimize 1(%a)"), "checked_add return");
    assert_eq!(sum("branch %o, bad, ok / bad: / trap overflow / ok:"), "checked_add return");
    assert_eq!(sum("guard_not %o else deoptimize 1(%r)"), "overflowing_add guard_not return");
    // A use before the guard keeps the wrapped result, even when a loop's phi goes after the walk.
    let body = "jump l / l: / %x = load i64 [%p] / %r, %o = overflowing_add %a, %x / store [%p], %r / \
                guard_not %o else trap 1 / %a = add %a, 0 / jump l";
    let found = words(&main("(%a: i64, %p: ptr)", body), 1);
    assert_eq!(found, "load overflowing_add store checked_add");
}

#[test]
fn a_store_through_a_parameter_and_an_index_may_reach_a_slot() {
    let body = "%s = stack_slot 8 / store [%s], i64 1 / %a = bitcast i64 %s / %b = bitcast i64 %base / \
                %d = sub %a, %b / %p = add %base, %d / store [%p], i64 2 / %r = load i64 [%s] / return %r";
    assert!(straight("(%base: ptr) -> i64", body).ends_with("store load return"));
}

#[test]
fn a_store_through_stack_memory_and_an_index_may_reach_a_parameter() {
    let body = "%s = stack_memory 0, 8 / store [%base], i64 1 / %a = bitcast i64 %s / %b = bitcast i64 %base / \
                %d = sub %b, %a / %p = add %s, %d / store [%p], i64 2 / %r = load i64 [%base] / return %r";
    assert!(straight("(%base: ptr) -> i64", body).ends_with("store load return"));
}

#[test]
fn a_box_is_read_again_after_what_may_have_written_to_it() {
    let unboxes = |between: &str| {
        let body = format!(
            "%x = unbox f64 %b / {between} / %y = unbox f64 %b / %z = add %x, %y / return %z"
        );
        straight("(%b: Real, %c: Real, %p: Pair) -> f64", &body).matches("unbox").count()
    };
    assert_eq!(["store [%c], 2.0", "call @any()"].map(unboxes), [2, 2]);
    assert_eq!(["store [%p], 2.0", "poll"].map(unboxes), [1, 1]);
}

#[test]
fn a_large_frame_state_is_not_copied_for_each_branch_to_it() {
    let branches: String = (0..50)
        .map(|it| format!("%c = eq %n, {} / branch %c, leave, b{it} / b{it}: / ", it * 2 + 1))
        .collect();
    let guards = |values: usize| {
        let body = format!(
            "{branches}return %n / leave: / deoptimize 1({})",
            vec!["%n"; values].join(", ")
        );
        straight("(%n: i64) -> i64", &body).matches("guard").count()
    };
    assert_eq!([guards(4), guards(100)], [50, 0]);
}

#[test]
fn compressed_references_and_immortal_floats_come_back_whole() {
    let compressed = "store.u32 [%p], %x / %y = load.u32 Pair [%p] / return %y";
    assert_eq!(straight("(%p: Pair, %x: Pair) -> Pair", compressed), "store.u32 return");
    let local =
        format!("%p = new Pair, 1, 0 / {}", compressed.replace("%y =", "call @any() / %y ="));
    assert_eq!(straight("(%x: Pair) -> Pair", &local), "call return");

    let boxed = "kind Real immortal boxes f64\nfunc @main(%x: f64) -> f64 {\nentry:
        %box = box %x\n%same = unbox f64 %box\nreturn %same\n}";
    assert_eq!(words(&optimized(&parse(boxed)), 0), "return");
}

//! Every folding rule against the interpreter. Rather than list the rules, these tests try every
//! short form that a rule could match, with values at the edges as its constants and its inputs.

use phinch_hir::{BinaryOp, CheckedOp, Comparison, Conversion, Datum, Repr, Stop, UnaryOp};
use phinch_opt::Optimizer;

use crate::{optimized_by, parse, run};

const PRIMITIVES: [Repr; 6] = [Repr::Bool, Repr::I32, Repr::I64, Repr::F32, Repr::F64, Repr::Ptr];
const INTEGERS: [Repr; 2] = [Repr::I32, Repr::I64];

/// The values at which rules begin and end. The first few matter most.
fn edges(repr: Repr) -> Vec<Datum> {
    let (low, high) = (i64::from(i32::MIN), i64::from(i32::MAX));
    let floats = [
        0.0,
        -0.0,
        1.0,
        -2.0,
        f64::NAN,
        f64::INFINITY,
        0.75,
        3e9,
        -1e19,
        2f64.powi(127),
        2f64.powi(1023),
    ];
    let integers = match repr {
        Repr::Bool => vec![0, 1],
        Repr::F32 => return floats.map(|it| Datum::F32(it as f32)).into(),
        Repr::F64 => return floats.map(Datum::F64).into(),
        Repr::I32 => vec![0, 1, -1, low, high, 24, 16, 255, 2, -2, 7, 31, 32, high - 1, low + 1],
        _ => vec![
            0,
            1,
            -1,
            i64::MIN,
            i64::MAX,
            56,
            32,
            255,
            48,
            2,
            -2,
            63,
            64,
            high,
            high + 1,
            low,
            low - 1,
            (1 << 32) - 1,
        ],
    };
    integers.into_iter().map(|it| Datum::from_bits(repr, it as u64)).collect()
}

fn literals(repr: Repr) -> Vec<String> {
    edges(repr).into_iter().map(|datum| format!("{repr} {datum}").to_lowercase()).collect()
}

/// The bits of a NaN that is computed are not defined.
fn plain(outcome: Result<Vec<Datum>, Stop>) -> Result<Vec<Option<Datum>>, Stop> {
    let is_number = |datum: &Datum| match datum {
        Datum::F32(float) => !float.is_nan(),
        Datum::F64(float) => !float.is_nan(),
        _ => true,
    };
    outcome.map(|results| results.into_iter().map(|it| Some(it).filter(is_number)).collect())
}

#[derive(Default)]
struct Trials {
    optimizer: Optimizer,
    changed: usize,
}

impl Trials {
    /// `body` has ` / ` between its lines, takes `%a` and perhaps `%b`, and sets `%r`.
    fn compare(&mut self, params: &[Repr], result: Repr, body: &str) {
        let named: Vec<_> =
            params.iter().zip(["%a", "%b"]).map(|(it, name)| format!("{name}: {it}")).collect();
        let (named, body) = (named.join(", "), body.replace(" / ", "\n"));
        let before = parse(&format!(
            "kind Small immortal boxes i32\nkind Long boxes i64\n\
             func @main({named}) -> {result} {{\nentry:\n{body}\nreturn %r\n}}"
        ));
        let after = optimized_by(&mut self.optimizer, &before, |_| {});
        if before.to_string() == after.to_string() {
            return;
        }
        self.changed += 1;
        let mut inputs = vec![Vec::new()];
        for &repr in params {
            let extended = |known: &Vec<Datum>| -> Vec<_> {
                edges(repr).into_iter().map(|edge| [&known[..], &[edge]].concat()).collect()
            };
            inputs = inputs.iter().flat_map(extended).collect();
        }
        for input in inputs {
            let [wanted, found] = [&before, &after].map(|it| plain(run(it, 100, &input)));
            assert!(!matches!(wanted, Err(Stop::Invalid(_))), "{wanted:?}\n{before}");
            assert_eq!(found, wanted, "{input:?}\n{before}\n{after}");
        }
    }
}

/// Every instruction on `%x` and a constant, as (text, result).
fn on_one_value(repr: Repr, constants: usize) -> Vec<(String, Repr)> {
    let mut forms = Vec::new();
    let right = if repr == Repr::Ptr { Repr::I64 } else { repr };
    for constant in literals(right).iter().take(constants) {
        let operators = BinaryOp::ALL.iter().filter(|it| it.accepts(repr));
        forms.extend(operators.map(|it| (format!("{it} %x, {constant}"), repr)));
    }
    for constant in literals(repr).iter().take(constants) {
        let comparisons = Comparison::ALL.iter().filter(|it| it.accepts(repr));
        forms.extend(comparisons.map(|it| (format!("{it} %x, {constant}"), Repr::Bool)));
    }
    forms.extend(
        UnaryOp::ALL.iter().filter(|it| it.accepts(repr)).map(|it| (format!("{it} %x"), repr)),
    );
    for to in PRIMITIVES {
        let conversions = Conversion::ALL.iter().filter(|it| it.accepts(repr, to));
        forms.extend(conversions.map(|it| (format!("{it} {to} %x"), to)));
    }
    forms
}

/// Every instruction on `%x` and `%y`, as (text that sets `%r`, result).
fn on_two_values(repr: Repr) -> Vec<(String, Repr)> {
    let operators = BinaryOp::ALL.iter().filter(|it| it.accepts(repr) && repr != Repr::Ptr);
    let mut forms: Vec<_> = operators.map(|it| (format!("%r = {it} %x, %y"), repr)).collect();
    let comparisons = Comparison::ALL.iter().filter(|it| it.accepts(repr));
    forms.extend(comparisons.map(|it| (format!("%r = {it} %x, %y"), Repr::Bool)));
    for it in CheckedOp::ALL.iter().filter(|_| repr.is_integer()) {
        forms.push((format!("%r = checked_{it} %x, %y else trap 1"), repr));
        forms.push((format!("%w, %r = overflowing_{it} %x, %y"), Repr::Bool));
        forms.push((format!("%r, %o = overflowing_{it} %x, %y"), repr));
        forms.push((format!("%r, %o = overflowing_{it} %x, %y / guard_not %o else trap 1"), repr));
    }
    forms
}

#[test]
fn one_operation_on_constants_and_variables() {
    let mut trials = Trials::default();
    for repr in PRIMITIVES {
        let constants = literals(repr);
        for (form, result) in on_one_value(repr, 0) {
            for x in &constants {
                trials.compare(&[], result, &format!("%x = copy {x} / %r = {form}"));
            }
        }
        for (form, result) in on_one_value(repr, usize::MAX) {
            trials.compare(&[repr], result, &format!("%r = {}", form.replace("%x", "%a")));
        }
        for (form, result) in on_two_values(repr) {
            trials.compare(&[repr], result, &form.replace("%x", "%a").replace("%y", "%a"));
            for x in &constants {
                trials.compare(&[repr], result, &form.replace("%x", x).replace("%y", "%a"));
                trials.compare(&[repr], result, &form.replace("%x", "%a").replace("%y", x));
                for y in constants.iter().take(5) {
                    trials.compare(&[], result, &form.replace("%x", x).replace("%y", y));
                }
            }
        }
    }
    assert!(trials.changed > 10_000, "{}", trials.changed);
}

/// With `PHINCH_ALL_PAIRS` set, this tries every pair and not just a share of them.
#[test]
fn two_operations_in_a_row() {
    let (mut trials, mut random) = (Trials::default(), fastrand::Rng::with_seed(1));
    let takes_all = std::env::var_os("PHINCH_ALL_PAIRS").is_some();
    let word = |form: &str| form.split(' ').next().unwrap().to_string();
    for repr in PRIMITIVES {
        for (first, middle) in on_one_value(repr, 9) {
            for (second, result) in on_one_value(middle, 9) {
                let is_likely = word(&first) == word(&second)
                    || word(&first) == "shl" && word(&second) == "shr";
                let is_bare = !first.contains(',') && !second.contains(',');
                if takes_all
                    || is_likely
                    || is_bare
                    || middle != repr && !first.contains(',')
                    || random.u8(..32) == 0
                {
                    let first = first.replace("%x", "%a");
                    trials.compare(&[repr], result, &format!("%x = {first} / %r = {second}"));
                }
            }
        }
    }
    assert!(trials.changed > 3_000, "{}", trials.changed);
}

#[test]
fn what_a_test_of_two_values_implies() {
    let mut trials = Trials::default();
    for repr in [Repr::I32, Repr::F64, Repr::Ptr] {
        for test in Comparison::ALL.iter().filter(|it| it.accepts(repr)) {
            for (form, result) in on_two_values(repr) {
                for (guard, x, y) in [("guard", "%a", "%b"), ("guard_not", "%b", "%a")] {
                    let form = form.replace("%x", x).replace("%y", y);
                    let body = format!("%c = {test} %a, %b / {guard} %c else trap 2 / {form}");
                    trials.compare(&[repr; 2], result, &body);
                }
            }
        }
    }
    assert!(trials.changed > 100, "{}", trials.changed);
}

#[test]
fn what_ranges_imply() {
    let (mut trials, mut random) = (Trials::default(), fastrand::Rng::with_seed(2));
    for repr in INTEGERS {
        let (constants, ones, twos) =
            (literals(repr), on_one_value(repr, usize::MAX), on_two_values(repr));
        for _ in 0..2_500 {
            let mut body = String::new();
            for value in ["%a", "%a", "%b", "%b"] {
                let (test, constant) =
                    (random.choice(Comparison::ALL).unwrap(), random.choice(&constants).unwrap());
                body += &format!("%c = {test} {value}, {constant} / guard %c else trap 2 / ");
            }
            let (first, mut result) = random.choice(&twos).unwrap().clone();
            body += &first.replace("%x", "%a").replace("%y", "%b");
            if result == repr {
                let (second, to) = random.choice(&ones).unwrap();
                body += &format!(" / %r2 = {}", second.replace("%x", "%r"));
                (body, result) =
                    (body.replace("%r2", "%t").replace("%r", "%s").replace("%t", "%r"), *to);
            }
            trials.compare(&[repr; 2], result, &body);
        }
    }
    assert!(trials.changed > 1_000, "{}", trials.changed);
}

#[test]
fn selects_boxes_and_extensions() {
    let mut trials = Trials::default();
    let i32s = [Repr::I32; 2];
    for test in Comparison::ALL {
        for [left, right] in [["sext", "sext"], ["sext", "zext"], ["zext", "zext"]] {
            for guard in ["", "%n = ge %a, 0 / guard %n else trap 1 / "] {
                let body =
                    format!("{guard}%x = {left} i64 %a / %y = {right} i64 %b / %r = {test} %x, %y");
                trials.compare(&i32s, Repr::Bool, &body);
            }
        }
        for arms in ["i32 1, i32 0", "i32 0, i32 1", "i32 -1, i32 5", "%a, %a", "%a, i32 0"] {
            let select = format!("%c = lt %a, %b / %s = select %c, {arms}");
            trials.compare(&i32s, Repr::Bool, &format!("{select} / %r = {test} %s, 0"));
            trials.compare(&i32s, Repr::I32, &format!("{select} / %r = copy %s"));
        }
        trials.compare(
            &i32s,
            Repr::Bool,
            &format!("%c = {test} %a, %b / %r = select %c, false, true"),
        );
    }
    for repr in INTEGERS {
        let boxes = "%x = box %a / %y = box %b / %z = box %a";
        for last in ["eq %x, %y", "ne %x, %z", "eq %x, null", "is %x, Small"] {
            trials.compare(&[repr; 2], Repr::Bool, &format!("{boxes} / %r = {last}"));
        }
        trials.compare(&[repr; 2], repr, &format!("{boxes} / %r = unbox {repr} %y"));
    }
    assert!(trials.changed > 100, "{}", trials.changed);
}

#[test]
fn a_load_of_what_was_stored() {
    let mut trials = Trials::default();
    let widths = |repr: Repr| {
        let all = ["", ".u8", ".i8", ".u16", ".i16", ".u32", ".i32"];
        all.into_iter().take(if repr.is_integer() {
            repr.bytes().ilog2() as usize * 2 + 1
        } else {
            1
        })
    };
    for (stored, loaded) in PRIMITIVES.into_iter().flat_map(|a| PRIMITIVES.map(|b| (a, b))) {
        for (store, load) in widths(stored).flat_map(|a| widths(loaded).map(move |b| (a, b))) {
            // The slot is replaced by variables, unless its address is seen.
            for seen in ["", "%i = bitcast i64 %p / store [%p + 8], %i / "] {
                let body = format!(
                    "%p = stack_slot 16 / {seen}store [%p], -1 / store{store} [%p], %a / %r = load{load} {loaded} [%p]"
                );
                trials.compare(&[stored], loaded, &body);
            }
        }
    }
    assert!(trials.changed > 50, "{}", trials.changed);
}

//! Every operator, on the values at which it is likely to go wrong, with its operands in every form.

use crate::agree;
use crate::heap::Setting;
use phinch_hir::{BinaryOp, CheckedOp, Comparison, Conversion, Datum, Repr, UnaryOp};

const NUMBERS: [Repr; 4] = [Repr::I32, Repr::I64, Repr::F32, Repr::F64];

/// This processor with every register, and the oldest with the fewest.
pub(crate) fn extremes() -> [Setting; 2] {
    [Setting::default(), Setting { portable: true, fewest_registers: true, ..Setting::default() }]
}

pub(crate) fn edge_values(repr: Repr) -> Vec<Datum> {
    let (two_31, two_63) = (2f64.powi(31), 2f64.powi(63));
    let mut values: Vec<_> = if repr.is_float() {
        let near =
            [two_31, two_63, 1.0].map(|it| [it.next_down(), it, it + 0.5, it + 1.0, 2.0 * it]);
        let others = [0.0, 0.5, 2.5, 2.0 * two_31 - 1.0, 1.5 * two_63, f64::INFINITY, f64::NAN];
        let floats = near.into_iter().flatten().chain(others).flat_map(|it| [it, -it]);
        floats
            .map(|it| if repr == Repr::F32 { Datum::F32(it as f32) } else { Datum::F64(it) })
            .collect()
    } else {
        let small = [0, 1, 2, 3, 5, 7, 8, 9, 10, 32, 63, 64, 128, 255, 641, 65535];
        let large = [(1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, 0x1234_5678_9abc_def1];
        let extreme = [(1 << 63) - 1, 1 << 63, (1 << 63) + 1025];
        let integers = small.into_iter().chain(large).chain(extreme);
        integers
            .flat_map(|it: u64| [it, it.wrapping_neg()])
            .map(|it| Datum::from_bits(repr, it))
            .collect()
    };
    values.sort_by_key(|it| it.bits());
    values.dedup();
    values
}

fn singles(repr: Repr) -> Vec<Vec<Datum>> {
    edge_values(repr).into_iter().map(|it| vec![it]).collect()
}

pub(crate) fn pairs(repr: Repr) -> Vec<Vec<Datum>> {
    let values = edge_values(repr);
    values.iter().flat_map(|&left| values.iter().map(move |&right| vec![left, right])).collect()
}

/// Tries `body`, which reads `%a` and `%b` and returns `results`, with each in a register, in memory
/// and constant, and with both the same.
fn in_every_form(repr: Repr, results: &str, body: &str) {
    let function = |setup: &str| {
        format!(
            "func @state(%a: {repr}, %b: {repr}) -> ({results}) {{\nentry:\n{}\n}}
             func @main(%x: {repr}, %y: {repr}) -> ({results}) {{\nentry:\n{setup}\n{body}\n}}",
            if results == repr.name() { "%r = xor %a, %b\nreturn %r" } else { "trap 1" }
                .replace("xor", if repr.is_float() { "sub" } else { "xor" }),
        )
    };
    let stored = "%p = stack_slot 16\nstore [%p], %x\nstore [%p + 8], %y";
    let all = pairs(repr);
    agree(&function("%a = copy %x\n%b = copy %y"), extremes(), &all);
    let some: Vec<_> = all.into_iter().step_by(11).collect();
    for setup in [
        "%a = copy %x\n%b = copy %x".to_string(),
        format!("{stored}\n%a = load {repr} [%p]\n%b = copy %y"),
        format!("{stored}\n%a = copy %x\n%b = load {repr} [%p + 8]"),
    ] {
        agree(&function(&setup), extremes(), &some);
    }
    let doubled: Vec<_> = edge_values(repr).into_iter().map(|it| vec![it, it]).collect();
    for (index, constant) in edge_values(repr).into_iter().enumerate() {
        let constant = format!("const {repr} {constant}").to_lowercase();
        let setting = [extremes()[index % 2]];
        agree(&function(&format!("%a = copy %x\n%b = {constant}")), setting, &doubled);
        if index % 4 == 0 {
            agree(&function(&format!("%a = {constant}\n%b = copy %y")), setting, &doubled);
        }
    }
}

#[test]
fn binary_operators() {
    for repr in NUMBERS {
        for operator in BinaryOp::ALL.iter().filter(|it| it.accepts(repr)) {
            in_every_form(repr, repr.name(), &format!("%r = {operator} %a, %b\nreturn %r"));
        }
    }
}

#[test]
fn comparisons_as_values_selects_and_branches() {
    for repr in NUMBERS {
        for how in Comparison::ALL.iter().filter(|it| it.accepts(repr)) {
            let body = format!(
                "%c = {how} %a, %b\n%d = {how} %a, %b\n%s = select %d, %x, %y\n%e = {how} %a, %b
                 branch %e, yes, no\nyes:\nreturn %c, %s, true\nno:\nreturn %c, %s, false"
            );
            in_every_form(repr, &format!("bool, {repr}, bool"), &body);
        }
    }
}

#[test]
fn overflow_is_noticed_and_the_frame_state_has_the_inputs() {
    for repr in [Repr::I32, Repr::I64] {
        for operator in CheckedOp::ALL {
            let body = format!("%r, %o = overflowing_{operator} %a, %b\nreturn %r, %o");
            in_every_form(repr, &format!("{repr}, bool"), &body);
            let body =
                format!("%r = checked_{operator} %a, %b else resume @state(%a, %b)\nreturn %r");
            in_every_form(repr, repr.name(), &body);
        }
    }
}

#[test]
fn unary_operators_and_conversions() {
    let try_out = |from: Repr, to: Repr, operation: String| {
        let source = format!(
            "func @main(%a: {from}) -> {to} {{\nentry:\n%r = {operation} %a\nreturn %r\n}}"
        );
        agree(&source, extremes(), &singles(from));
    };
    for from in NUMBERS {
        for operator in UnaryOp::ALL.iter().filter(|it| it.accepts(from)) {
            try_out(from, from, operator.to_string());
        }
        for to in NUMBERS {
            for how in Conversion::ALL.iter().filter(|it| it.accepts(from, to)) {
                try_out(from, to, format!("{how} {to}"));
            }
        }
    }
}

pub(crate) fn host_has_fma() -> bool {
    let source = "func @f(%x: f64) -> f64 {\nentry:\n%x = fma %x, %x, %x\nreturn %x\n}";
    let compile = |options| phinch_codegen::compile_module(&mut crate::parse(source), &options);
    let options = phinch_codegen::Options::new();
    if cfg!(target_arch = "x86_64") {
        let refusal = compile(options.clone().portable(true)).unwrap_err();
        assert!(refusal.to_string().contains("has no `fma`"), "{refusal}");
    }
    compile(options).is_ok()
}

#[test]
fn fma_rounds_once() {
    if !host_has_fma() {
        return;
    }
    let settings =
        [false, true].map(|fewest_registers| Setting { fewest_registers, ..Setting::default() });
    for repr in [Repr::F32, Repr::F64] {
        let addends = edge_values(repr).into_iter().cycle();
        let inputs: Vec<_> = pairs(repr)
            .into_iter()
            .zip(addends.step_by(3))
            .map(|(pair, addend)| [pair, vec![addend]].concat())
            .collect();
        let source = format!(
            "func @main(%a: {repr}, %b: {repr}, %c: {repr}) -> {repr}, {repr}, {repr}, {repr} {{
             entry:
               %plain = fma %a, %b, %c
               %product = mul %a, %b
               %negated = neg %product
               %lost = fma %a, %b, %negated
               %same = fma %a, %a, %a
               %constant = fma %b, 0.1, 3.0
               return %plain, %lost, %same, %constant
             }}"
        );
        agree(&source, settings, &inputs);
    }
}

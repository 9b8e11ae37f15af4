//! The signatures, each with a caller and a callee in C and in HIR.
//!
//! `give_N` calls with the arguments in `GIVEN`, and leaves the results in `SEEN`. `take_N` leaves
//! its arguments in `SEEN`, and returns the results in `GIVEN`. So if the two agree, `SEEN` ends
//! as a copy of `GIVEN`. The HIR functions also carry more values across than there are registers.
//! Only C's `take_N` can be variadic, so the other way round such a case is a plain call.

use crate::{GIVEN, SEEN, WORDS};
use fastrand::Rng;
use phinch_hir::Repr::{self, Bool, F32, F64, I32, I64, Ptr};
use std::ops::Range;

const MOST_ARGUMENTS: usize = 20;
const FIRST_RESULT: usize = MOST_ARGUMENTS;
const CARRIED: Range<usize> = 22..86;
const ALL: [Repr; 6] = [I64, F64, I32, F32, Bool, Ptr];
/// Some have few sorts of argument, so that either kind of register runs out, or narrow ones pack.
const MIXTURES: [&[Repr]; 8] = [
    &ALL,
    &ALL,
    &[I64, F64],
    &[F64, I32, F32],
    &[F32, F64],
    &[Bool, I32, Ptr],
    &[Bool, I32],
    &[Bool, Bool, F32, F32, I64],
];

pub(crate) struct Case {
    number: usize,
    arguments: Vec<Repr>,
    results: Vec<Repr>,
    /// How many arguments come before the `...`.
    fixed: Option<usize>,
}

/// Every count of arguments in every mixture, and among them every result and pair of results.
/// Then the same again with a `...` somewhere.
pub(crate) fn all() -> Vec<Case> {
    let mut random = Rng::with_seed(1);
    let pairs = ALL.iter().flat_map(|&first| ALL.map(|second| vec![first, second]));
    let results = pairs.chain(ALL.map(|only| vec![only])).chain([vec![]]).cycle();
    let shapes = MIXTURES.iter().flat_map(|it| (0..=MOST_ARGUMENTS).map(move |count| (it, count)));
    let shapes = shapes.clone().map(|it| (it, false)).chain(shapes.map(|it| (it, true)));
    let mut cases = Vec::new();
    for (((mixture, count), is_variadic), results) in shapes.zip(results) {
        let fixed = (is_variadic && count > 0).then(|| random.usize(1..=count));
        let argument = |index| match mixture[random.usize(..mixture.len())] {
            Bool if fixed.is_some_and(|fixed| index >= fixed) => I32,
            F32 if fixed.is_some_and(|fixed| index >= fixed) => F64,
            repr => repr,
        };
        let arguments = (0..count).map(argument).collect();
        cases.push(Case { number: cases.len(), arguments, results, fixed });
    }
    cases
}

fn list<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn c_type(repr: Repr) -> &'static str {
    match repr {
        Bool => "_Bool",
        I32 => "unsigned",
        I64 => "Word",
        F32 => "float",
        F64 => "double",
        _ => "Pointer",
    }
}

/// A value, by the number of its word.
type Numbered = (usize, Repr);

impl Case {
    fn arguments(&self) -> impl Iterator<Item = Numbered> {
        self.arguments.iter().copied().enumerate()
    }

    fn results(&self) -> impl Iterator<Item = Numbered> {
        (FIRST_RESULT..).zip(self.results.iter().copied())
    }

    fn carried() -> impl Iterator<Item = Numbered> {
        CARRIED.map(|word| (word, [I64, F64][word % 2]))
    }

    pub(crate) fn signature(&self) -> String {
        let mut arguments: Vec<_> = self.arguments.iter().map(Repr::to_string).collect();
        self.fixed.into_iter().for_each(|fixed| arguments.insert(fixed, "...".into()));
        let promise = self.fixed.map_or("", |_| " nocollect");
        format!("({}) -> ({}){promise}", arguments.join(", "), list(&self.results, Repr::to_string))
    }

    /// How many bits each word of `GIVEN` has.
    pub(crate) fn bits(&self) -> String {
        let all = self.arguments().chain(self.results()).chain(Self::carried());
        list(all, |(word, repr)| {
            format!("[{word}] = {}", if repr == Bool { 1 } else { 8 * repr.bytes() })
        })
    }

    pub(crate) fn c(&self) -> String {
        let number = self.number;
        let given =
            |(word, repr): Numbered| format!("*({} *){}", c_type(repr), WORDS + GIVEN + 8 * word);
        // An integer is widened, which shows whether its upper bits were as the compiler assumes.
        let see = |(word, repr): Numbered, value: String| {
            let ty = c_type(if matches!(repr, Bool | I32) { I64 } else { repr });
            format!("*({ty} *){} = {value};\n", WORDS + SEEN + 8 * word)
        };
        let fields: String = (self.results())
            .map(|(word, repr)| format!("_Alignas(8) {} v{word}; ", c_type(repr)))
            .collect();
        let (result, is_pair) = match self.results[..] {
            [] => ("void".into(), false),
            [only] => (c_type(only).into(), false),
            _ => (format!("struct {{ {fields}}}"), true),
        };
        let declare = |(word, repr): Numbered| format!("{} v{word}", c_type(repr));
        let parameters = match self.arguments.len() {
            0 => "void".into(),
            _ => list(self.arguments(), declare),
        };
        let (mut own_parameters, mut taken) = (parameters.clone(), String::new());
        if let Some(fixed) = self.fixed {
            own_parameters = list(self.arguments().take(fixed), declare) + ", ...";
            taken = format!("VARIADIC(list) rest;\nVARIADIC(start)(rest, v{});\n", fixed - 1);
            for it in self.arguments().skip(fixed) {
                taken += &format!("{} = __builtin_va_arg(rest, {});\n", declare(it), c_type(it.1));
            }
        }
        taken.extend(self.arguments().map(|it| see(it, format!("v{}", it.0))));
        let field = |word| if is_pair { format!("result.v{word}") } else { "result".into() };
        let received: String = self.results().map(|it| see(it, field(it.0))).collect();
        let (assign, give_back) = match self.results.len() {
            0 => Default::default(),
            _ => (
                format!("Result{number} result ="),
                format!("return (Result{number}){{ {} }};", list(self.results(), given)),
            ),
        };
        format!(
            "typedef {result} Result{number};
             CONVENTION Result{number} take_{number}({own_parameters}) {{\n{taken}{give_back}\n}}
             CONVENTION void give_{number}(Result{number} (CONVENTION *take)({parameters})) {{
             {assign} take({});\n{received}}}\n",
            list(self.arguments(), given)
        )
    }

    /// Half of the callers call through a pointer, and half of the callees are leaves.
    pub(crate) fn hir(&self) -> String {
        let (number, signature) = (self.number, self.signature());
        let start = format!("entry:\n%words = bitcast ptr {WORDS}\n");
        let values =
            |values: &mut dyn Iterator<Item = Numbered>| list(values, |it| format!("%v{}", it.0));
        let load = |(word, repr): Numbered| {
            format!("%v{word} = load {repr} [%words + {}]\n", GIVEN + 8 * word)
        };
        let see = |(word, repr): Numbered| {
            let widen = if matches!(repr, Bool | I32) { "zext i64" } else { "copy" };
            format!("%w{word} = {widen} %v{word}\nstore [%words + {}], %w{word}\n", SEEN + 8 * word)
        };
        let (arguments, results) = (values(&mut self.arguments()), values(&mut self.results()));
        let (call, pause) = match number / 2 % 2 {
            0 => (format!("call @outside_{number}({arguments})"), "call @pause()\n"),
            _ => (format!("call_indirect %take({arguments}): {signature}"), ""),
        };
        format!(
            "extern @outside_{number}{signature}
             func @give_{number}(%take: ptr) {{\n{start}{}{} {call}\n{}return\n}}
             func @take_{number}({}) -> ({}) {{\n{start}{}{pause}{}{}return {results}\n}}\n",
            Self::carried().chain(self.arguments()).map(load).collect::<String>(),
            if results.is_empty() { String::new() } else { format!("{results} =") },
            Self::carried().chain(self.results()).map(see).collect::<String>(),
            list(self.arguments(), |(word, repr)| format!("%v{word}: {repr}")),
            list(&self.results, Repr::to_string),
            Self::carried().map(load).collect::<String>(),
            Self::carried().chain(self.arguments()).map(see).collect::<String>(),
            self.results().map(load).collect::<String>(),
        )
    }
}

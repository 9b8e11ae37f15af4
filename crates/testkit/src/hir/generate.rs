//! The functions of random programs: their variables and control flow.

use std::fmt::Write;

use fastrand::Rng;
use phinch_hir::Repr;

use super::host::PAGE_BYTES;

/// Every `Node` has two references, at 0 and 8, and then this many bytes.
pub(super) const NODE_BYTES: u32 = 32;

/// What can be passed and returned.
pub(super) const PASSED: [Repr; 6] =
    [Repr::I64, Repr::I32, Repr::F64, Repr::F32, Repr::Bool, Repr::Object];

#[derive(Clone)]
pub(super) struct Callee {
    pub(super) name: String,
    pub(super) params: Vec<Repr>,
    pub(super) results: Vec<Repr>,
    pub(super) is_tail: bool,
}

impl Callee {
    pub(super) fn random(rng: &mut Rng, name: String, is_small: bool) -> Self {
        let most = if rng.u8(..4) == 0 && !is_small { 20 } else { 4 };
        let (params, results) = (rng.usize(0..=most), [1, 1, 1, 0, 2, 3][rng.usize(..6)]);
        let mut reprs = |count| (0..count).map(|_| PASSED[rng.usize(..PASSED.len())]).collect();
        let (mut params, results): (Vec<_>, _) = (reprs(params), reprs(results));
        if is_small {
            params.splice(..0, [Repr::I64, Repr::Object]);
        }
        Self { name, params, results, is_tail: false }
    }

    /// Lets it make tail calls and be their callee. All such functions have the same results.
    pub(super) fn tail(mut self, rng: &mut Rng, results: &[Repr]) -> Self {
        self.params.extend(
            (0..rng.usize(..3) * rng.usize(..12)).map(|_| PASSED[rng.usize(..PASSED.len())]),
        );
        Self { results: results.into(), is_tail: true, ..self }
    }

    /// A name for each result of a call, and the text that assigns them.
    pub(super) fn result_names(&self) -> (Vec<String>, String) {
        let names = self.results.iter().enumerate().map(|(at, repr)| format!("%got{at}.{repr}"));
        let names: Vec<_> = names.collect();
        let assigned = if names.is_empty() { String::new() } else { names.join(", ") + " = " };
        (names, assigned)
    }

    pub(super) fn arrow(&self) -> String {
        format!(" -> ({}){}", type_list(&self.results), if self.is_tail { " tail" } else { "" })
    }

    pub(super) fn signature(&self) -> String {
        format!("({}){}", type_list(&self.params), self.arrow())
    }
}

pub(super) fn type_name(repr: Repr) -> &'static str {
    if repr == Repr::Object { "Any" } else { repr.name() }
}

pub(super) fn type_list(reprs: &[Repr]) -> String {
    reprs.iter().map(|&repr| type_name(repr)).collect::<Vec<_>>().join(", ")
}

/// Writes one function. A variable is named for its representation and a number: `%i64.2`.
pub(super) struct Writer<'a> {
    pub(super) rng: &'a mut Rng,
    pub(super) out: &'a mut String,
    pub(super) callees: &'a [Callee],
    pub(super) own: &'a Callee,
    /// How many variables there are of each representation.
    width: usize,
    pub(super) labels: usize,
    /// The parameters of each function that a guard resumes in.
    pub(super) continuations: Vec<Vec<Repr>>,
    /// Where the statements that can be written again are in `out`.
    pub(super) repeatable: Vec<std::ops::Range<usize>>,
    /// The objects that the statements around this one have made, for frame states to hold.
    pub(super) temporaries: Vec<String>,
    /// How many statements this one is inside.
    pub(super) depth: usize,
    /// Whether to write mostly what a translator of bytecode does, rather than arithmetic.
    pub(super) is_idiomatic: bool,
    /// Whether to write the statements of `control` too.
    pub(super) has_control: bool,
    /// Whether to write `fma`, which the oldest x86-64 does not have.
    pub(super) has_fma: bool,
}

/// Adds a line to the function being written.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.line(&line)
    }};
}
pub(super) use emit;

impl<'a> Writer<'a> {
    pub(super) fn new(
        rng: &'a mut Rng,
        out: &'a mut String,
        callees: &'a [Callee],
        own: &'a Callee,
        has_control: bool,
    ) -> Self {
        let width = [1, 2, 3, 8][rng.usize(..4)];
        let (labels, continuations, repeatable, temporaries, depth) = Default::default();
        let is_idiomatic = rng.bool();
        Self {
            rng,
            out,
            callees,
            own,
            width,
            labels,
            continuations,
            repeatable,
            temporaries,
            depth,
            is_idiomatic,
            has_control,
            has_fma: false,
        }
    }

    pub(super) fn line(&mut self, line: &str) {
        let indent = if line.ends_with([':', '{', '}']) { "" } else { "  " };
        writeln!(self.out, "{indent}{line}").expect("a string takes any write");
    }

    pub(super) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub(super) fn variable(&mut self, repr: Repr) -> String {
        self.named(repr.name())
    }

    /// A `node`, a `record`, a `long` or a `real`: a variable that holds only that kind.
    pub(super) fn named(&mut self, family: &str) -> String {
        format!("%{family}.{}", self.rng.usize(..self.width))
    }

    pub(super) fn variables(&mut self, reprs: &[Repr]) -> String {
        reprs.iter().map(|&repr| self.variable(repr)).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn label(&mut self) -> String {
        self.labels += 1;
        format!("l{}", self.labels)
    }

    pub(super) fn function(mut self, most_blocks: usize) {
        let own = self.own;
        self.open(&own.name, &own.params);
        self.prologue();
        let count = self.rng.usize(1..most_blocks + 1);
        emit!(self, "jump b0");
        for index in 0..count {
            emit!(self, "b{index}:");
            for _ in 0..self.rng.usize(..9) {
                self.statement();
            }
            self.terminator(index, count);
        }
        emit!(self, "b{count}:");
        self.epilogue();
        self.write_continuations();
    }

    /// A function of a few instructions, whose first parameters are an `i64` and an object.
    pub(super) fn small_function(mut self) {
        let own = self.own;
        self.open(&own.name, &own.params);
        for _ in 0..self.rng.usize(1..4) {
            match self.has_control && self.rng.u8(..3) == 0 {
                true => self.small_control_statement(),
                false => self.small_statement(),
            }
        }
        for (index, &repr) in own.params.iter().enumerate().skip(2).take(1) {
            self.digest(&format!("%p{index}"), repr);
        }
        self.return_digest();
        self.write_continuations();
    }

    fn write_continuations(&mut self) {
        for (index, params) in std::mem::take(&mut self.continuations).iter().enumerate() {
            self.open(&format!("{}.{index}", self.own.name), params);
            let mut previous = "null".to_string();
            for (index, &repr) in params.iter().enumerate() {
                let param = format!("%p{index}");
                self.digest(&param, repr);
                if repr == Repr::Object {
                    emit!(self, "%seen = call @inspect({param}, {previous})");
                    self.digest("%seen", Repr::I64);
                    previous = param;
                }
            }
            self.return_digest();
        }
    }

    pub(super) fn open(&mut self, name: &str, params: &[Repr]) {
        let named = params
            .iter()
            .enumerate()
            .map(|(index, &repr)| format!("%p{index}: {}", type_name(repr)));
        emit!(
            self,
            "func @{name}({}){} {{",
            named.collect::<Vec<_>>().join(", "),
            self.own.arrow()
        );
        emit!(self, "entry:");
        emit!(self, "%hash = const i64 {}", self.rng.u8(..));
    }

    /// Gives every variable a value, except some objects, which so start as null.
    fn prologue(&mut self) {
        emit!(self, "%fuel = const i32 {}", self.rng.u8(..12));
        emit!(self, "%slot = stack_slot {NODE_BYTES}");
        for offset in (0..NODE_BYTES).step_by(8) {
            emit!(self, "store [%slot + {offset}], {}", self.rng.i64(..));
        }
        emit!(self, "%page = call @page()");
        let is_first = matches!(&*self.own.name, "main" | "body");
        for offset in (0..PAGE_BYTES).step_by(8).filter(|_| is_first) {
            emit!(self, "store [%page + {offset}], {}", offset * 0x0101_0101);
        }
        for index in 0..self.width {
            for repr in &PASSED[..5] {
                emit!(self, "%{repr}.{index} = const {repr} {}", self.literal(*repr));
            }
            emit!(
                self,
                "%node.{index} = new {}, 2, {NODE_BYTES}",
                self.pick(&["Node", "Branch", "Fork"])
            );
            emit!(self, "%field.{index} = field %node.{index}, 16");
            self.new_record(&format!("%record.{index}"));
            emit!(self, "%long.{index} = box %i64.{index}");
            emit!(self, "%real.{index} = box %f64.{index}");
            if self.rng.bool() {
                emit!(self, "%object.{index} = copy %node.{index}");
            }
        }
        for (index, &repr) in self.own.params.iter().enumerate() {
            emit!(self, "{} = copy %p{index}", self.variable(repr));
        }
    }

    /// Jumps go anywhere, but one that goes back spends fuel, and falls through once there is none.
    fn terminator(&mut self, index: usize, count: usize) {
        let mut backward = Vec::new();
        let mut target = |writer: &mut Self| {
            let to = writer.rng.usize(..=count);
            if to > index {
                return format!("b{}", to.min(index + 3));
            }
            let label = writer.label();
            backward.push((label.clone(), to));
            label
        };
        let (first, next) = (target(self), index + 1);
        match self.rng.u8(..8) {
            0 => emit!(self, "jump b{next}"),
            1 => {
                let cases: Vec<_> = (0..self.rng.usize(..9)).map(|_| target(self)).collect();
                let repr = self.pick(&[Repr::I32, Repr::I64]);
                emit!(self, "%case.{repr} = rem {}, 9", self.variable(repr));
                emit!(
                    self,
                    "switch %case.{repr}, [{}], b{next}",
                    [vec![first.clone()], cases].concat().join(", ")
                );
            }
            2..5 => emit!(self, "branch {}, {first}, b{next}", self.variable(Repr::Bool)),
            _ => {
                self.comparison("%taken");
                emit!(self, "branch %taken, b{next}, {first}");
            }
        }
        for (label, to) in backward {
            emit!(self, "{label}:");
            emit!(self, "%fuel = sub %fuel, 1");
            emit!(self, "%again = gt %fuel, 0");
            emit!(self, "branch %again, b{to}, b{next}");
        }
    }

    fn epilogue(&mut self) {
        for index in 0..self.width {
            for repr in PASSED {
                if self.rng.u8(..4) > 0 {
                    self.digest(&format!("%{repr}.{index}"), repr);
                }
            }
            emit!(self, "%bits = load i64 [%field.{index}]");
            self.digest("%bits", Repr::I64);
            for family in ["record", "long", "real"] {
                match (self.rng.u8(..4), family) {
                    (0, _) => emit!(self, "%bits = call @inspect(%{family}.{index}, null)"),
                    (1, "record") => {
                        emit!(self, "%bits = load i64 [%record.{index} + 16] in first")
                    }
                    (1, "long") => emit!(self, "%bits = unbox i64 %long.{index}"),
                    _ => continue,
                }
                self.digest("%bits", Repr::I64);
            }
        }
        // A variable that nothing assigns has no type, and so would not be an object.
        for index in 0..self.width {
            emit!(self, "%object.{index} = const null");
        }
        if self.own.is_tail && self.callees.iter().any(|it| it.is_tail) && self.rng.bool() {
            self.tail_call();
            return emit!(self, "}}");
        }
        self.return_digest();
    }

    /// Folds a value into `%hash`. A NaN's bits and an object's address are not defined, so they
    /// stay out.
    pub(super) fn digest(&mut self, value: &str, repr: Repr) {
        match repr {
            Repr::I64 => emit!(self, "%word = copy {value}"),
            Repr::F32 | Repr::F64 => {
                let bits = self.float_bits(value, repr);
                return self.digest(&format!("%bits.{bits}"), bits);
            }
            Repr::Object => {
                emit!(self, "%member = is {value}, {}", self.object_type());
                return self.digest("%member", Repr::Bool);
            }
            _ => emit!(self, "%word = zext i64 {value}"),
        }
        emit!(self, "%hash = mul %hash, 1000003");
        emit!(self, "%hash = xor %hash, %word");
    }

    /// Sets `%bits.i32` or `%bits.i64` to a float's bits, or to a constant for a NaN.
    pub(super) fn float_bits(&mut self, value: &str, repr: Repr) -> Repr {
        let bits = if repr == Repr::F32 { Repr::I32 } else { Repr::I64 };
        emit!(self, "%ordered = eq {value}, {value}");
        emit!(self, "%number.{repr} = select %ordered, {value}, {repr} 0.5");
        emit!(self, "%bits.{bits} = bitcast {bits} %number.{repr}");
        bits
    }

    pub(super) fn return_digest(&mut self) {
        let mut results = Vec::new();
        for (index, &repr) in self.own.results.iter().enumerate() {
            emit!(self, "%hash = rotl %hash, 9");
            match repr {
                Repr::I64 => emit!(self, "%r{index} = copy %hash"),
                Repr::I32 => emit!(self, "%r{index} = wrap i32 %hash"),
                Repr::Bool => emit!(self, "%r{index} = lt %hash, 0"),
                Repr::Object => emit!(self, "%r{index} = box %hash"),
                _ => emit!(self, "%r{index} = to_float {repr} %hash"),
            }
            results.push(format!("%r{index}"));
        }
        emit!(self, "return {}", results.join(", "));
        emit!(self, "}}");
    }
}

//! Random programs: their functions, variables and control flow.

use std::fmt::Write;

use fastrand::Rng;
use phinch_hir::{Context, Datum, Module, Repr, Sandbox};

/// Every `Node` has two references, at 0 and 8, and then this many bytes.
pub(super) const NODE_BYTES: u32 = 32;

const PRELUDE: &str = "\
kind Small immortal boxes i32
kind Long boxes i64
kind Real boxes f64
kind Node
kind Unit
class Branch: Node
class Fork: Branch
object nothing: Unit
union Any = object|null
extern @mix(i64, f64, i32) -> i64
";

/// What the runtime function `@mix(i64, f64, i32) -> i64` of every random program computes.
pub fn mix(a: i64, b: f64, c: i32) -> i64 {
    a.rotate_left(7).wrapping_mul(31) ^ b as i64 ^ i64::from(c)
}

/// A program that always ends, and whose outcome is defined: its result, or its trap, is the same
/// wherever it runs. It is not in SSA form.
///
/// Its entry is `@main(i64, i64) -> i64`, and its one runtime function is [`mix`]. It has every
/// operator, objects and boxes, field addresses that cross safepoints and phis, guards that resume
/// in other functions, calls with many mixed arguments, switches and irreducible loops.
#[derive(Clone, Debug)]
pub struct RandomProgram {
    /// The text form.
    pub source: String,
    /// The arguments of `@main`.
    pub arguments: [Datum; 2],
}

impl RandomProgram {
    /// The program for `seed`.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut source = PRELUDE.to_string();
        let mut callees = Vec::new();
        let helpers = rng.usize(0..4);
        for index in 0..=helpers {
            let mut callee = Callee::random(&mut rng, format!("f{index}"));
            if index == helpers {
                callee = Callee {
                    name: "main".into(),
                    params: vec![Repr::I64; 2],
                    results: vec![Repr::I64],
                };
            }
            Writer::new(&mut rng, &mut source, &callees, &callee).function();
            callees.push(callee);
        }
        Self { source, arguments: [Datum::I64(rng.i64(-9..10)), Datum::I64(rng.i64(..))] }
    }

    /// The program as it is written.
    pub fn module(&self) -> Module {
        Module::parse(&self.source).unwrap_or_else(|error| panic!("{error}\n{}", self.source))
    }

    /// The program in SSA form.
    pub fn ssa_module(&self, context: &mut Context) -> Module {
        let mut module = self.module();
        let (env, functions) = module.functions_mut();
        for func in functions {
            context
                .construct_ssa(env, func)
                .unwrap_or_else(|faults| panic!("{faults}\n{}", self.source));
        }
        module
    }

    /// A host for `module` that provides `@mix`.
    pub fn sandbox(module: &Module) -> Sandbox<'_> {
        let mut sandbox = Sandbox::new(module);
        sandbox.provide(module.function_named("mix").expect("declared"), |arguments| {
            match *arguments {
                [Datum::I64(a), Datum::F64(b), Datum::I32(c)] => Ok(vec![Datum::I64(mix(a, b, c))]),
                _ => unreachable!("the interpreter checks arguments"),
            }
        });
        sandbox
    }
}

/// What can be passed and returned.
const PASSED: [Repr; 6] = [Repr::I64, Repr::I32, Repr::F64, Repr::F32, Repr::Bool, Repr::Object];

pub(super) struct Callee {
    pub(super) name: String,
    pub(super) params: Vec<Repr>,
    pub(super) results: Vec<Repr>,
}

impl Callee {
    fn random(rng: &mut Rng, name: String) -> Self {
        let most = if rng.u8(..4) == 0 { 20 } else { 4 };
        let (params, results) = (rng.usize(0..=most), [1, 1, 1, 0, 2, 3][rng.usize(..6)]);
        let mut reprs = |count| (0..count).map(|_| PASSED[rng.usize(..PASSED.len())]).collect();
        Self { name, params: reprs(params), results: reprs(results) }
    }

    pub(super) fn arrow(&self) -> String {
        format!(" -> ({})", type_list(&self.results))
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
    out: &'a mut String,
    pub(super) callees: &'a [Callee],
    own: &'a Callee,
    /// How many variables there are of each representation.
    width: usize,
    labels: usize,
    /// The parameters of each function that a guard resumes in.
    continuations: Vec<Vec<Repr>>,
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
    fn new(rng: &'a mut Rng, out: &'a mut String, callees: &'a [Callee], own: &'a Callee) -> Self {
        let width = [1, 2, 3, 8][rng.usize(..4)];
        Self { rng, out, callees, own, width, labels: 0, continuations: Vec::new() }
    }

    pub(super) fn line(&mut self, line: &str) {
        let indent = if line.ends_with([':', '{', '}']) { "" } else { "  " };
        writeln!(self.out, "{indent}{line}").expect("a string takes any write");
    }

    pub(super) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub(super) fn variable(&mut self, repr: Repr) -> String {
        format!("%{repr}.{}", self.rng.usize(..self.width))
    }

    pub(super) fn variables(&mut self, reprs: &[Repr]) -> String {
        reprs.iter().map(|&repr| self.variable(repr)).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn label(&mut self) -> String {
        self.labels += 1;
        format!("l{}", self.labels)
    }

    /// Where a failed guard goes: seldom a trap, else a new function of some variables.
    pub(super) fn exit(&mut self) -> String {
        if self.rng.u8(..16) == 0 {
            return format!("trap {}", self.rng.u16(..4));
        }
        let params: Vec<_> = (0..self.rng.usize(..7)).map(|_| self.pick(&PASSED)).collect();
        let name = format!("{}.{}", self.own.name, self.continuations.len());
        let exit = format!("resume @{name}({})", self.variables(&params));
        self.continuations.push(params);
        exit
    }

    fn function(mut self) {
        let own = self.own;
        self.open(&own.name, &own.params);
        self.prologue();
        let count = self.rng.usize(1..12);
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
        for (index, params) in std::mem::take(&mut self.continuations).iter().enumerate() {
            self.open(&format!("{}.{index}", own.name), params);
            for (index, &repr) in params.iter().enumerate() {
                self.digest(&format!("%p{index}"), repr);
            }
            self.return_digest();
        }
    }

    fn open(&mut self, name: &str, params: &[Repr]) {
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
        }
        // A variable that nothing assigns has no type, and so would not be an object.
        for index in 0..self.width {
            emit!(self, "%object.{index} = const null");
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

    fn return_digest(&mut self) {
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

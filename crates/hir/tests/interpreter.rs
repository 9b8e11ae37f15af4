//! What instructions mean, at their edges, and how the interpreter meets its host.

mod common;

use common::{main, parse, run};
use phinch_hir::{
    Datum, Exit, FuncId, Host, Interpreter, Module, Repr, Roots, Sandbox, Stop, TrapCode,
};

/// Each line is an instruction, and its result's type and value, or its trap.
const MEANINGS: &str = "
add i32 2147483647, 1 => i32 -2147483648
div -7, 2 => i64 -3
div i32 -2147483648, -1 => i32 trap: overflow
div 1, 0 => i64 trap: division by zero
rem -7, 2 => i64 -1
rem -9223372036854775808, -1 => i64 0
udiv i32 -1, 2 => i32 2147483647
urem -1, 10 => i64 5
mulhi -1, 2 => i64 -1
umulhi -1, -1 => i64 -2
shl 1, 65 => i64 2
shl i32 1, -1 => i32 -2147483648
shr i32 -8, 33 => i32 -4
ushr i32 -8, 1 => i32 2147483644
rotl i32 0x80000001, 1 => i32 3
rotr 1, 1 => i64 -9223372036854775808
rotr -2, 64 => i64 -2
clz i32 0 => i32 32
clz 1 => i64 63
ctz i32 0 => i32 32
popcnt i32 -1 => i32 32
extend8 i32 0x180 => i32 -128
extend32 0x80000000 => i64 -2147483648
not true => bool false
min 0.0, -0.0 => f64 -0.0
max f32 -0.0, 0.0 => f32 0.0
min 1.0, nan => f64 NaN
copysign 2.0, -0.0 => f64 -2.0
div 1.0, 0 => f64 inf
add f32 16777216, 1 => f32 16777216.0
nearest 2.5 => f64 2.0
nearest f32 -0.4 => f32 -0.0
ceil -0.5 => f64 -0.0
sqrt f32 2 => f32 1.4142135
lt -1, 0 => bool true
ult -1, 0 => bool false
ge nan, nan => bool false
ne nan, nan => bool true
eq 0.0, -0.0 => bool true
zext i64 i32 -1 => i64 4294967295
sext i64 i32 -1 => i64 -1
wrap i32 0x100000002 => i32 2
bitcast i32 f32 nan.0x7fa00001 => i32 2141192193
uto_float f64 -1 => f64 1.8446744073709552e19
to_float f32 9007199791611905 => f32 9007200000000000.0
to_int i32 -2147483648.9 => i32 -2147483648
to_int i32 2147483648.0 => i32 trap: overflow
to_int i64 nan => i64 trap: invalid conversion
to_uint i32 -0.9 => i32 0
to_uint i64 -1.0 => i64 trap: overflow
to_int_sat i64 1e30 => i64 9223372036854775807
to_uint_sat i32 inf => i32 -1
to_int_sat i32 nan => i32 0
checked_mul i32 65536, 32768 else trap 7 => i32 trap: user code 7
checked_umul i32 65536, 32768 else trap 7 => i32 -2147483648
checked_umul -1, -1 else trap 7 => i64 trap: user code 7
checked_usub 0, 1 else trap 7 => i64 trap: user code 7
load.i8 i32 [%slot + 1] => i32 -128
load.u16 i64 [%slot] => i64 32769
load i64 [%slot + 1] faulting => i64 trap: out of bounds
call_indirect %slot(): () -> i64 => i64 trap: bad call
";

#[test]
fn each_instruction_means_what_the_manual_says() {
    for (instruction, outcome) in
        MEANINGS.trim().lines().map(|line| line.split_once(" => ").unwrap())
    {
        let (ty, expected) = outcome.split_once(' ').unwrap();
        let body = format!(
            "%slot = stack_slot 8 / store [%slot], 0x8001 / %r = {instruction} / return %r"
        );
        let found = match run(&common::ssa(&format!("() -> {ty}"), &body), &[]) {
            Ok(results) => results[0].to_string(),
            Err(stop) => stop.to_string(),
        };
        assert_eq!(found, expected, "{instruction}");
    }
}

#[test]
fn a_field_address_keeps_its_object_alive_and_follows_it() {
    let start = "%o = new Pair, 0, 8 / store [%o], 7 / %f = field %o, 0 / %p = address ptr %f / \
                 %o = const null / poll / %r = load i64";
    let through =
        |address| run(&parse("() -> i64", &format!("{start} [{address}] / return %r")), &[]);
    assert_eq!(through("%f"), Ok(vec![Datum::I64(7)]));
    assert!(matches!(through("%p"), Err(Stop::Invalid(_))), "the raw pointer is stale");
}

#[test]
fn immortal_boxes_take_no_memory_or_count_against_the_heap() {
    let heap_after = |repr: Repr, first: &str, step: &str| {
        let source = format!(
            "kind Small immortal boxes {repr}\nfunc @main() -> {repr} {{\nentry:
             %x = const {repr} {first}\n%trips = const 1000\njump top\ntop:
             %a = box %x\n%b = box %x\n%same = eq %a, %b\nguard %same else trap 0
             %x = unbox {repr} %a\n%loaded = load {repr} [%b]\n%x = add %x, {step}
             %trips = sub %trips, 1\n%more = gt %trips, 0\nbranch %more, top, done
             done:\nreturn %loaded\n}}"
        );
        let module = Module::parse(&source).unwrap();
        let mut host = Sandbox::new(&module);
        let last = Interpreter::new(&module).run(&mut host, main(&module).id(), &[]).unwrap()[0];
        (last.to_string(), !format!("{host:?}").contains("heap_bytes: 0"))
    };
    assert_eq!(heap_after(Repr::I32, "-500", "1"), ("499".into(), false));
    assert_eq!(heap_after(Repr::I64, "500", "-1"), ("-499".into(), false));
    assert_eq!(heap_after(Repr::F64, "-1", "0.25"), ("248.75".into(), false));
    assert_eq!(
        heap_after(Repr::I64, "0x4000000000000000", "1"),
        (((1_i64 << 62) + 999).to_string(), true)
    );
}

#[test]
fn a_broken_promise_stops_the_run() {
    let module = parse("()", "%b = box 1 / %p = refine %b, Pair / return");
    assert!(matches!(run(&module, &[]), Err(Stop::Invalid(_))));
}

#[test]
fn an_argument_must_be_the_constant_that_its_type_says() {
    let module = parse("(%five: i64<5>)", "return");
    assert_eq!(run(&module, &[Datum::I64(5)]), Ok(Vec::new()));
    assert!(matches!(run(&module, &[Datum::I64(0)]), Err(Stop::Invalid(_))));
}

#[test]
fn endless_programs_are_stopped() {
    let module = parse("()", "call @main() at 12 / return");
    let mut interpreter = Interpreter::new(&module);
    interpreter.set_stack_limit(1 << 20);
    let error = interpreter.run(&mut (), main(&module).id(), &[]).unwrap_err();
    assert_eq!((error.trap(), error.position), (Some(TrapCode::StackOverflow), Some(12)));
    interpreter.set_fuel(100);
    assert_eq!(
        interpreter.run(&mut (), main(&module).id(), &[]).unwrap_err().stop,
        Stop::OutOfFuel
    );
}

struct Handler;

impl Host for Handler {
    fn deoptimize(
        &mut self,
        _: FuncId,
        id: u32,
        state: &[Datum],
        _: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        Ok(vec![Datum::I64(i64::from(id) + state[0].bits() as i64)])
    }
}

#[test]
fn a_run_resumes_from_a_frame_state() {
    let source =
        "func @main(%n: i64) -> i64 {\nentry:\n guard false else resume @rest(%n, 2)\n return 0\n}
        func @rest(%a: i64, %b: i64) -> i64 {\nentry:\n %c = mul %a, %b\n deoptimize 100(%c)\n}";
    let module = Module::parse(source).unwrap();
    let (func, mut interpreter) = (main(&module), Interpreter::new(&module));
    assert_eq!(
        interpreter.run(&mut Handler, func.id(), &[Datum::I64(3)]).unwrap(),
        [Datum::I64(106)]
    );

    let exit = func.frame_state(func.body(func.entry())[0]).unwrap().exit;
    assert_eq!(exit, Exit::Resume(module.function_named("rest").unwrap()));
    let resumed =
        interpreter.resume(&mut Handler, func.id(), exit, &[Datum::I64(5), Datum::I64(5)]);
    assert_eq!(resumed.unwrap(), [Datum::I64(125)]);
}

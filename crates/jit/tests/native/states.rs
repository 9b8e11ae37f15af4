//! Virtual objects, nested frames and inlined code, under a collector that moves everything.

use crate::heap::{Heap, Setting};
use crate::{agree, id, parse};
use phinch_hir::{Datum, Exit, FuncId, Stop, TrapCode};
use phinch_jit::{Options, Program, Runtime, compile, compile_module};

const DECLARATIONS: &str = "
kind Small immortal boxes i32
kind Long boxes i64
kind Pair
class Twin: Pair
func @inner(i64) -> Long, f64, bool, i32
func @first(%a: Long, %b: Long) -> Long, f64, bool, i32 {
entry:
  %garbage = box 0
  return %a, 1.5, true, -7
}
func @same(%a: Long, %pair: Pair, %b: Long, %x: f64, %c: bool, %i: i32) -> i64, bool, f64, i32 {
entry:
  %is_twin = is %pair, Twin
  guard %is_twin else trap 1
  %held = load Long [%pair]
  %shared = eq %held, %a
  guard %shared else trap 2
  %small = load Small [%pair + 8]
  %narrow = unbox i32 %small
  %i = add %i, %narrow
  %word = load i64 [%pair + 16]
  %n = unbox i64 %b
  %n = xor %n, %word
  %e = eq %a, %b
  %e = and %e, %c
  return %n, %e, %x, %i
}
func @main(%n: i64, %c: bool) -> i64, bool, f64, i32 {
entry:
  %real = box %n
  %long = virtual_box %n
  %narrow = wrap i32 %n
  %small = virtual_box %narrow
";

const PAIR: &str = "%pair = virtual_new Twin, 2, 8, [0: %long, 8: %small, 16: -1, u16 18: %n]";

fn agrees(body: &str) {
    let inputs = [-3, 1 << 40].map(|n| [false, true].map(|c| vec![Datum::I64(n), Datum::Bool(c)]));
    let source = format!("{DECLARATIONS}{}\n}}", body.replace(" / ", "\n"));
    agree(&source, (0..3).flat_map(Setting::four), inputs.as_flattened());
}

#[test]
fn virtual_objects_are_made_once_with_their_fields() {
    agrees(&format!(
        "{PAIR} / guard %c else resume @same(%long, %pair, %long, 0.5, true, 1) / \
         %r = checked_mul %n, %n else resume @same(%long, %pair, %real, 0.5, true, 1) / return %r, false, 0, 0"
    ));
}

#[test]
fn a_callers_frame_outlives_the_collections_of_its_callees_exit() {
    agrees(&format!(
        "{PAIR} / %f = frame resume @same(%long, %pair) / \
         guard %c else resume @first(%long, %real, %f) from @inner / \
         resume @first(%real, %real, %f) from @inner"
    ));
}

#[test]
fn a_finish_gives_results_of_every_sort_and_keeps_what_is_live() {
    agrees(
        "%inside = field %real, 0 / %f = frame resume @first(%long, %real) from @inner / \
         %b, %x, %yes, %i = finish @inner(%f) / %m = unbox i64 %b / %k = load i64 [%inside] / \
         %n = add %m, %k / %wide = zext i64 %i / %n = add %n, %wide / return %n, %yes, %x, %i",
    );
}

/// Notes each exit, and gives the sum of its state. Exit 0 fails, and exit 1 panics.
#[derive(Default)]
struct Handler(Vec<(FuncId, Exit, Vec<Datum>)>);

impl Runtime for Handler {
    fn deoptimize(
        &mut self,
        _: &Program,
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        self.0.push((function, exit, state.to_vec()));
        match exit {
            Exit::Deoptimize(0) => Err(TrapCode::User(9).into()),
            Exit::Deoptimize(1) => panic!("the handler gives up"),
            _ => Ok(vec![Datum::I64(state.iter().map(|it| it.bits() as i64).sum())]),
        }
    }
}

fn nested(inner: u32, outer: u32) -> String {
    format!(
        "kind Long\nfunc @inner() -> i64\nfunc @main(%n: i64, %o: Long|null) -> i64 {{\nentry:
         %q = div 100, %n from @inner at 4\n%f = frame deoptimize {outer}(%n, %o)
         deoptimize {inner}(%q, 1, %f) from @inner at 5\n}}"
    )
}

#[test]
fn the_runtime_hears_of_each_function_in_turn_and_errors_name_it() {
    let run = |inner, outer, n| {
        let (mut module, mut handler) = (parse(&nested(inner, outer)), Handler::default());
        let program = compile(&mut module, &Options::new()).unwrap();
        let results =
            program.call(&mut handler, id(&module, "main"), &[Datum::I64(n), Datum::NULL]);
        (results.map_err(|error| (error.location, error.position)), handler.0)
    };
    let (inner, main) = (FuncId::new(0), FuncId::new(1));
    let heard = vec![
        (inner, Exit::Deoptimize(2), vec![Datum::I64(20), Datum::I64(1)]),
        (main, Exit::Deoptimize(7), vec![Datum::I64(5), Datum::NULL, Datum::I64(21)]),
    ];
    assert_eq!(run(2, 7, 5), (Ok(vec![Datum::I64(26)]), heard));
    assert_eq!(run(2, 7, 0).0, Err(("@inner".into(), Some(4))));
    assert_eq!(run(0, 7, 5).0, Err(("@inner".into(), Some(5))));
    assert_eq!(run(2, 0, 5).0, Err(("@main".into(), None)));
}

#[test]
fn an_exit_that_panics_leaves_no_roots_behind() {
    let mut module = parse(&nested(1, 7));
    let program = compile(&mut module, &Options::new()).unwrap();
    let arguments = [Datum::I64(5), Datum::Object(0x1000)];
    let call = || program.call(&mut Handler::default(), id(&module, "main"), &arguments);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).is_err());
    program.visit_roots(|root| panic!("{root:#x} is still held"));
}

#[test]
fn a_virtual_box_has_no_code_but_needs_trust_if_it_must_be_allocated() {
    let code = |state: &str| {
        let mut module = parse(&format!(
            "kind Small immortal boxes i32\nkind Long boxes i64\nfunc @f(%n: i64, %i: i32, %c: bool) {{\nentry:
             %long = virtual_box %n\n%small = virtual_box %i\nguard %c else deoptimize 3({state})\nreturn\n}}"
        ));
        let options = Heap::new(false).options(&module, Setting::default());
        let code = compile_module(&mut module, &options).unwrap().remove(0);
        // Which registers are free depends on the state, so only the lengths are alike.
        (code.bytes().len(), code.needs_trust(), code.disassemble(&module))
    };
    let (plain, small, long) = (code("%n"), code("%small"), code("%long, %long"));
    assert_eq!([(small.0, small.1), (long.0, long.1)], [(plain.0, false), (plain.0, true)]);
    assert!(long.2.contains("#1 = new Long(i64 0x0, i64 0x8), [#1+0] = i64 "), "{}", long.2);
    assert!(long.2.contains("deoptimize 3(#1, #1) in @f"), "{}", long.2);
}

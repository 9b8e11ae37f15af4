//! Growth, limits, large objects, stress, and stacks where compiled and interpreted frames alternate.

use phinch_hir::{Datum, Kind, Module, TrapCode};
use phinch_jit::{CallError, ObjectModel, Options, Program, compile_module};
use phinch_runtime::{Heap, HeapOptions, Instance};

struct Fixture {
    module: Module,
    instance: Instance<'static>,
}

impl Fixture {
    fn new(text: &str, options: &HeapOptions) -> Self {
        let mut module: Module = text.parse().unwrap();
        let heap = Heap::new(module.types(), options);
        // The optimiser would remove the garbage that these programs are there to make.
        let options = Options::new().optimize(false).object_model(heap.layout().clone());
        let code = compile_module(&mut module, &options).unwrap();
        // SAFETY: the code is for this heap, and every program here stays in bounds.
        let instance = unsafe { Instance::new(&module, heap, code) }.unwrap();
        Self { module, instance }
    }

    fn call(&mut self, name: &str, argument: i64) -> Result<i64, CallError> {
        let function = self.module.function_named(name).unwrap();
        Ok(self.instance.run(function, &[Datum::I64(argument)])?[0].bits() as i64)
    }
}

/// `@main` keeps a list of that many cells of 24 bytes, and sums it. `@churn` keeps none.
const LIST: &str = "
    kind Cell
    func @main(%n: i64) -> i64 {
    grow:
      %cell = new Cell, 1, 8
      store [%cell], %list
      store [%cell + 8], %n
      %list = copy %cell
      %n = sub %n, 1
      %more = gt %n, 0
      branch %more, grow, sum
    sum:
      %cell = refine %list, Cell
      %item = load i64 [%cell + 8]
      %n = add %n, %item
      %list = load Cell|null [%cell]
      %end = eq %list, null
      branch %end, done, sum
    done:
      return %n
    }
    func @churn(%n: i64) -> i64 {
    again:
      %one = call @main(1)
      %n = sub %n, %one
      %more = gt %n, 0
      branch %more, again, done
    done:
      return %n
    }";

#[test]
fn the_heap_grows_with_what_is_alive_and_shrinks_again() {
    let mut it = Fixture::new(LIST, &HeapOptions::new().initial_size(1 << 10));
    assert_eq!(it.call("main", 100_000), Ok(5_000_050_000));
    let grown = it.instance.heap().stats();
    assert!(grown.collections < 10 && grown.copied_bytes < 2 * 24 * 100_000, "{grown:?}");
    assert_eq!(it.call("churn", 500_000), Ok(0));
    assert!(it.instance.heap().stats().collections > 1_000);
}

#[test]
fn past_the_limit_is_a_trap_after_which_the_heap_still_works() {
    for stress in [false, true] {
        let mut it = Fixture::new(LIST, &HeapOptions::new().limit(24 * 1_000).stress(stress));
        assert_eq!(it.call("main", 1_000), Ok(500_500));
        assert_eq!(it.call("main", 1_300).unwrap_err().trap(), Some(TrapCode::OutOfMemory));
        assert_eq!(it.call("churn", 5_000), Ok(0));
    }
    let error = Fixture::new(LIST, &HeapOptions::new().limit(0)).call("main", 1).unwrap_err();
    assert_eq!(error.trap(), Some(TrapCode::OutOfMemory));
}

/// The last reference and the last bytes of an array outlive a collection, and the rest are null.
const ARRAY: &str = "
    kind Long boxes i64
    kind Array
    func @main(%n: i64) -> i64 {
    entry:
      %empty = new Array, 0, 0
      %array = new Array, %n, 16
      %size = shl %n, 3
      %end = field %array, %size
      %item = box %n
      store [%end - 8], %item
      store [%end + 8], %n
      poll
      %first = load Long|null [%array]
      guard_type %first, null else trap 1
      %same = eq %empty, %array
      guard_not %same else trap 2
      %item = load Long [%end - 8]
      %sum = unbox i64 %item
      %zero = load i64 [%end]
      %last = load i64 [%end + 8]
      %sum = add %sum, %zero
      %sum = add %sum, %last
      return %sum
    }";

#[test]
fn objects_of_every_size_are_zeroed_and_move_whole() {
    for stress in [false, true] {
        let mut it = Fixture::new(ARRAY, &HeapOptions::new().initial_size(4 << 10).stress(stress));
        for length in (2..300).chain([65_536, 1_000_000, 7]) {
            assert_eq!(it.call("main", length), Ok(2 * length));
        }
        for length in [-1, 1 << 27, 1 << 31, 1 << 61, i64::MAX] {
            assert_eq!(it.call("main", length).unwrap_err().trap(), Some(TrapCode::OutOfMemory));
        }
    }
}

#[test]
fn stress_poisons_what_is_left_behind() {
    let module: Module = "kind Long boxes i64".parse().unwrap();
    let mut heap = Heap::new(module.types(), &HeapOptions::new().stress(true));
    let program = Program::new().unwrap();
    // SAFETY: `roots` is the only root. A stale address is only read, and its space is still there.
    unsafe {
        let stale = heap.mortal_box(&program, (), Kind::new(0), Datum::I64(7)).unwrap();
        let mut roots = [stale];
        for _ in 0..10 {
            heap.collect(&program, roots.as_mut_slice()).unwrap();
            assert_eq!(*(roots[0] as *const u64), 7);
            assert_eq!(*(stale as *const u64) >> 16, 0xdead_dead_dead);
        }
    }
}

#[test]
fn immortal_boxes_are_exact_and_count_against_the_limit() {
    let text = "
        kind Wide immortal boxes i64
        func @main(%n: i64) -> i64 {
        entry:
          %first = box %n
          poll
          %second = box %n
          %same = eq %first, %second
          guard %same else trap 1
          %back = unbox i64 %second
          return %back
        }";
    let mut it = Fixture::new(text, &HeapOptions::new().limit(1 << 10).stress(true));
    assert_eq!(it.call("main", i64::MIN), Ok(i64::MIN));
    let error = (0..1 << 10).find_map(|number| it.call("main", number).err()).unwrap();
    assert_eq!(error.trap(), Some(TrapCode::OutOfMemory));
}

/// Every compiled call fails its guard, and the interpreter calls the next. Each keeps a box.
const ALTERNATING: &str = "
    kind Long boxes i64
    func @main(%n: i64) -> i64 {
    entry:
      %box = box %n
      %rest = call @guess(%n)
      %own = unbox i64 %box
      %sum = add %own, %rest
      return %sum
    }
    func @guess(%n: i64) -> i64 {
    entry:
      %box = box %n
      %is_last = eq %n, 0
      guard %is_last else resume @general(%box)
      return 0
    }
    func @general(%box: Long) -> i64 {
    entry:
      %n = unbox i64 %box
      %less = sub %n, 1
      %divisor = add %n, 10
      %checked = div 1, %divisor
      %rest = call @main(%less)
      %own = unbox i64 %box
      %sum = add %own, %rest
      return %sum
    }";

#[test]
fn roots_are_found_through_alternating_frames() {
    let mut it = Fixture::new(ALTERNATING, &HeapOptions::new().stress(true));
    assert_eq!(it.call("main", 50), Ok(50 * 51));
    assert_eq!(it.instance.deoptimizations(), 50);
}

#[test]
fn an_error_names_the_innermost_function() {
    let mut it = Fixture::new(ALTERNATING, &HeapOptions::new());
    let error = it.call("main", -1).unwrap_err();
    assert_eq!(error.to_string(), "in @general, block `entry`: trap: division by zero");
    assert_eq!(it.call("main", -11).unwrap_err().trap(), Some(TrapCode::StackOverflow));
    assert_eq!(it.call("main", 3), Ok(12));
}

#[test]
fn closures_serve_runtime_functions_and_exits() {
    let text = "
        kind Long boxes i64
        extern @same(Long) -> Long
        func @main(%n: i64) -> i64 {
        entry:
          %box = box %n
          %again = call @same(%box)
          %back = unbox i64 %again
          %twice = checked_add %back, %back else deoptimize 3(%back)
          return %twice
        }";
    let mut it = Fixture::new(text, &HeapOptions::new().stress(true));
    assert!(it.call("main", 1).unwrap_err().to_string().ends_with("does not provide @same"));
    it.instance.provide(it.module.function_named("same").unwrap(), |all| Ok(all.to_vec()));
    assert_eq!(it.call("main", 21), Ok(42));
    assert!(it.call("main", i64::MAX).unwrap_err().to_string().contains("`deoptimize`"));
    it.instance
        .on_deoptimize(|_, id, state| Ok(vec![Datum::I64(state[0].bits() as i64 - id as i64)]));
    assert_eq!(it.call("main", i64::MAX), Ok(i64::MAX - 3));
}

#[test]
fn collections_under_deep_recursion_are_few() {
    let source = "
        kind Garbage
        func @main(%n: i64) -> i64 {
        entry:
          %more = gt %n, 0
          branch %more, deeper, done
        deeper:
          %garbage = new Garbage, 0, 1000
          %n = sub %n, 1
          %n = call @main(%n)
          %n = add %n, 1
          jump done
        done:
          return %n
        }
        func @interpreted(%n: i64) -> i64 {
        entry:
          resume @main(%n)
        }";
    let run = move |name, depth| {
        let mut it = Fixture::new(source, &HeapOptions::new().initial_size(4 << 10));
        assert_eq!(it.call(name, depth), Ok(depth));
        it.instance.heap().stats().collections
    };
    // Each collection walks the whole stack, so their number must grow as the depth's logarithm.
    let compare = move || {
        for name in ["main", "interpreted"] {
            let (shallow, deep) = (run(name, 3_000), run(name, 30_000));
            assert!(shallow > 2 && deep < 2 * shallow, "{name}: {shallow}, then {deep}");
        }
    };
    std::thread::Builder::new().stack_size(16 << 20).spawn(compare).unwrap().join().unwrap();
}

#[test]
fn known_objects_keep_their_identity_and_have_no_bytes() {
    for count in [1, 3, 256, 257, 1000] {
        let objects: String = (0..count).map(|it| format!("object o{it}: Thing\n")).collect();
        let mut it = Fixture::new(
            &format!(
                "kind Thing\n{objects}func @main(%n: i64) -> i64 {{\nentry:\n%o = object o{}
                 store [%o], %n faulting\nreturn %n\n}}
                 func @interpreted(%n: i64) -> i64 {{\nentry:\nresume @main(%n)\n}}",
                count - 1
            ),
            &HeapOptions::new(),
        );
        for name in ["main", "interpreted"] {
            assert_eq!(it.call(name, 0).unwrap_err().trap(), Some(TrapCode::OutOfBounds));
        }
        let (types, layout) = (it.module.types(), it.instance.heap().layout());
        for object in types.objects() {
            // SAFETY: a known object is always current.
            let ty = unsafe { layout.type_of(types, layout.object(object).unwrap()) };
            assert_eq!(ty, types.object_type(object));
        }
    }
}

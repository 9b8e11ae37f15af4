//! What Wasmtime's runtime asks of compiled code: traps, backtraces, fuel, epochs, stack maps and
//! handlers. The tests run again with a log, to show that the code was Phinch's.

use bench_conformance::{config, random, spec};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};
use wasmtime::{
    Caller, Collector, Config, Engine, Func, Instance, Module, OptLevel, Result, SharedMemory,
    Store, Trap, WasmBacktrace, WasmParams, WasmResults,
};

struct Running {
    store: Store<u32>,
    instance: Instance,
}

/// Any import collects garbage, and counts.
fn start(config: &Config, text: &str) -> Running {
    let engine = Engine::new(config).unwrap();
    let (module, mut store) = (Module::new(&engine, text).unwrap(), Store::new(&engine, 0));
    let collect = Func::wrap(&mut store, |mut caller: Caller<u32>| {
        *caller.data_mut() += 1;
        caller.gc(None)
    });
    let imports = vec![collect.into(); module.imports().len()];
    store.set_fuel(10_000).ok();
    let instance = Instance::new(&mut store, &module, &imports).unwrap();
    Running { store, instance }
}

impl Running {
    fn call<P: WasmParams, R: WasmResults>(&mut self, name: &str, parameters: P) -> Result<R> {
        let function = self.instance.get_typed_func(&mut self.store, name).unwrap();
        function.call(&mut self.store, parameters)
    }

    fn trap<P: WasmParams>(&mut self, name: &str, parameters: P) -> Trap {
        *self.call::<P, i32>(name, parameters).unwrap_err().downcast_ref().unwrap()
    }
}

#[test]
fn wasm_traps_name_their_cause_and_each_frame() {
    const TEXT: &str = r#"(module (memory 1) (table 2 funcref) (type $none (func))
        (func $inner (param $how i32) (result i32)
            (block (block (block (block (block (block (br_table 0 1 2 3 4 5 (local.get $how)))
                (return (i32.div_s (i32.const 1) (local.get $how))))
                (return (i32.load offset=65535 (local.get $how))))
                (return (i32.trunc_f32_s (f32.sqrt (f32.neg (f32.convert_i32_s (local.get $how)))))))
                (call_indirect (type $none) (local.get $how)))
                (call_indirect (type $none) (i32.const 1)))
            unreachable)
        (func $outer (export "outer") (param i32) (result i32)
            (i32.add (call $inner (local.get 0)) (i32.const 1))))"#;
    use Trap::*;
    // Each with the opcode at which it stops.
    let causes = [
        (IntegerDivisionByZero, 0x6d),
        (MemoryOutOfBounds, 0x28),
        (BadConversionToInteger, 0xa8),
        (TableOutOfBounds, 0x11),
        (IndirectCallToNull, 0x11),
        (UnreachableCodeReached, 0x00),
    ];
    let buffer = wast::parser::ParseBuffer::new(TEXT).unwrap();
    let bytes = wast::parser::parse::<wast::Wat>(&buffer).unwrap().encode().unwrap();
    for level in [OptLevel::Speed, OptLevel::None] {
        let mut running = start(config("native").cranelift_opt_level(level), TEXT);
        for (how, (trap, opcode)) in (0..).zip(causes) {
            let error = running.call::<i32, i32>("outer", how).unwrap_err();
            assert_eq!(error.downcast_ref(), Some(&trap));
            let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames().iter();
            let frames =
                frames.map(|it| (it.func_name().unwrap(), bytes[it.module_offset().unwrap()]));
            assert_eq!(Vec::from_iter(frames), [("inner", opcode), ("outer", 0x10)], "{trap}");
        }
    }
}

#[test]
fn wasm_overflows_its_stack_safely_with_frames_of_any_size() {
    for locals in [0, 3000] {
        let loads = (0..locals).map(|it| format!("(i64.load offset={} (local.get 0))", 8 * it));
        let text = format!(
            r#"(module (memory 1) (func $deep (export "deep") (param i32) (result i32)
                {} (i64.extend_i32_u (call $deep (local.get 0))) {} i32.wrap_i64))"#,
            String::from_iter(loads),
            "i64.add ".repeat(locals)
        );
        assert_eq!(start(&config("native"), &text).trap("deep", 0), Trap::StackOverflow);
    }
}

const SPIN: &str = r#"(module (func (export "spin") (param $n i32) (result i32)
    (loop $again (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 2)))))
    (local.get $n)))"#;

#[test]
fn wasm_burns_fuel() {
    let mut running = start(config("native").consume_fuel(true), SPIN);
    let mut cost = |n: i32| {
        running.store.set_fuel(10_000).unwrap();
        running.call::<i32, i32>("spin", n).unwrap();
        10_000 - running.store.get_fuel().unwrap()
    };
    assert_eq!(cost(202) - cost(2), 100 * 5);
    assert_eq!(running.trap("spin", 1), Trap::OutOfFuel);
}

#[test]
fn wasm_is_interrupted_by_an_epoch() {
    let mut running = start(config("native").epoch_interruption(true), SPIN);
    running.store.set_epoch_deadline(20);
    let (engine, is_done) = (running.store.engine().clone(), AtomicBool::new(false));
    let trap = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                thread::sleep(std::time::Duration::from_millis(2));
                engine.increment_epoch();
            }
        });
        let trap = running.call::<i32, i32>("spin", 1);
        is_done.store(true, Ordering::Relaxed);
        trap
    });
    assert_eq!(trap.unwrap_err().downcast_ref(), Some(&Trap::Interrupt));
}

#[test]
fn wasm_keeps_its_references_through_collections_throws_and_tail_calls() {
    const TEXT: &str = r#"(module
        (type $node (struct (field i32) (field (ref null $node))))
        (import "" "" (func $collect))
        (tag $other) (tag $found (param (ref null $node)))
        (func $grow (param $n i32) (param $list (ref null $node)) (param i64 i64 i64 i64 i64 i64 i64)
            (drop (struct.new $node (i32.const -1) (ref.null $node)))
            (call $collect)
            (if (i32.eqz (local.get $n)) (then (throw $found (local.get $list))))
            (return_call $grow (i32.sub (local.get $n) (i32.const 1))
                (struct.new $node (local.get $n) (local.get $list))
                (local.get 3) (local.get 4) (local.get 5) (local.get 6) (local.get 7) (local.get 8) (local.get 2)))
        (func (export "sum") (param $n i32) (result i32)
            (local $kept (ref null $node)) (local $list (ref null $node)) (local $sum i32)
            (drop (struct.new $node (i32.const -1) (ref.null $node)))
            (local.set $kept (struct.new $node (i32.const 1000) (ref.null $node)))
            (local.set $list (block $caught (result (ref null $node))
                (block $wrong (try_table (catch $other $wrong) (catch $found $caught)
                    (call $grow (local.get $n) (ref.null $node) (i64.const 1) (i64.const 2)
                        (i64.const 3) (i64.const 4) (i64.const 5) (i64.const 6) (i64.const 7))))
                unreachable))
            (loop $again
                (call $collect)
                (local.set $sum (i32.add (local.get $sum) (struct.get $node 0 (local.get $list))))
                (br_if $again (i32.eqz (ref.is_null (local.tee $list (struct.get $node 1 (local.get $list)))))))
            (i32.add (local.get $sum) (struct.get $node 0 (local.get $kept)))))"#;
    for level in [OptLevel::Speed, OptLevel::None] {
        let mut running =
            start(config("native").collector(Collector::Copying).cranelift_opt_level(level), TEXT);
        assert_eq!(running.call::<i32, i32>("sum", 20).unwrap(), 1210);
        assert_eq!(*running.store.data(), 41);
    }
}

/// Runs the export `work` on several threads at once, each with its number, and gives the memory.
fn in_parallel(text: &str, level: OptLevel, threads: i32) -> Vec<u8> {
    let engine = Engine::new(config("native").cranelift_opt_level(level)).unwrap();
    let module = Module::new(&engine, text).unwrap();
    let ty = module.imports().next().unwrap().ty().unwrap_memory().clone();
    let (memory, ready) = (SharedMemory::new(&engine, ty).unwrap(), Barrier::new(threads as usize));
    let work = |number: i32| {
        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, &module, &[memory.clone().into()]).unwrap();
        let work = instance.get_typed_func::<i32, ()>(&mut store, "work").unwrap();
        ready.wait();
        work.call(&mut store, number).unwrap();
    };
    thread::scope(|scope| (0..threads).for_each(|number| _ = scope.spawn(move || work(number))));
    // SAFETY: every other thread has ended.
    memory.data().iter().map(|byte| unsafe { *byte.get() }).collect()
}

#[test]
fn wasm_threads_lose_no_update_of_a_shared_memory() {
    const TEXT: &str = r#"(module (import "" "" (memory 1 1 shared))
        (func (export "work") (param $me i32) (local $left i32) (local $old i64)
            (local.set $left (i32.const 100001))
            (loop $again
                ;; Neighbours in one word.
                (drop (i32.atomic.rmw8.add_u (i32.const 0) (i32.const 1)))
                (drop (i32.atomic.rmw8.sub_u (i32.const 1) (i32.const 1)))
                (drop (i32.atomic.rmw16.add_u (i32.const 2) (i32.const 1)))
                (drop (i32.atomic.rmw.xor (i32.const 4) (i32.shl (i32.const 1) (local.get $me))))
                (loop $retry
                    (local.set $old (i64.atomic.load (i32.const 8)))
                    (br_if $retry (i64.ne (local.get $old) (i64.atomic.rmw.cmpxchg (i32.const 8)
                        (local.get $old) (i64.add (local.get $old) (i64.const 0x100000001))))))
                ;; Plain accesses, under a lock.
                (loop $lock (if (i32.atomic.rmw.xchg (i32.const 16) (i32.const 1)) (then
                    (drop (memory.atomic.wait32 (i32.const 16) (i32.const 1) (i64.const 100000)))
                    (br $lock))))
                (i32.store (i32.const 20) (i32.add (i32.load (i32.const 20)) (i32.const 1)))
                (i32.atomic.store (i32.const 16) (i32.const 0))
                (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
            ;; This would never end if the load left the loop.
            (drop (i32.atomic.rmw.add (i32.const 24) (i32.const 1)))
            (loop $all (br_if $all (i32.ne (i32.atomic.load (i32.const 24)) (i32.const 4))))))"#;
    let rounds: u32 = 4 * 100_001;
    let narrow = [rounds as u8, (rounds as u8).wrapping_neg(), rounds as u8, (rounds >> 8) as u8];
    let words = [u32::from_le_bytes(narrow), 0b1111, rounds, rounds, 0, rounds, 4];
    for level in [OptLevel::Speed, OptLevel::None] {
        assert_eq!(in_parallel(TEXT, level, 4)[..28], words.map(u32::to_le_bytes).concat());
    }
}

/// Each of two threads stores its round, and then notes the other's. A processor lets a load pass
/// an earlier store unless it is told not to, and then each can miss the other's store.
#[test]
fn wasm_threads_see_atomics_in_one_order() {
    const ROUNDS: usize = 1_000_000;
    const TEXT: &str = r#"(module (import "" "" (memory 128 128 shared))
        (func (export "work") (param $me i32) (local $round i32) (local $own i32)
            (local.set $own (i32.mul (local.get $me) (i32.const 0x400000)))
            (loop $again
                (i32.atomic.store (local.get $own)
                    (local.tee $round (i32.add (local.get $round) (i32.const 1))))
                (i32.store offset=128 (i32.add (local.get $own) (i32.shl (local.get $round) (i32.const 2)))
                    (i32.atomic.load (i32.xor (local.get $own) (i32.const 0x400000))))
                (br_if $again (i32.ne (local.get $round) (i32.const 1000000))))))"#;
    let memory = in_parallel(TEXT, OptLevel::Speed, 2);
    let seen = |thread: usize, round: usize| {
        let bytes = memory[thread * 0x40_0000 + 128 + 4 * round..].first_chunk();
        u32::from_le_bytes(*bytes.unwrap()) as usize
    };
    assert_eq!(seen(0, ROUNDS).max(seen(1, ROUNDS)), ROUNDS);
    for round in 1..=ROUNDS {
        let missed = seen(0, round) + 1;
        assert!(missed > ROUNDS || seen(1, missed) >= round, "rounds {round} and {missed}");
    }
}

/// The host's unwinder gets through compiled frames, by their unwind records.
#[test]
fn wasm_frames_do_not_stop_a_native_backtrace() {
    const TEXT: &str = r#"(module (import "" "" (func $host))
        (func $inner (param i32) (result i32) (call $host) (local.get 0))
        (func (export "outer") (param i32) (result i32) (i32.add (call $inner (local.get 0)) (local.get 0))))"#;
    let engine = Engine::new(&config("native")).unwrap();
    let (module, mut store) =
        (Module::new(&engine, TEXT).unwrap(), Store::new(&engine, String::new()));
    let host = Func::wrap(&mut store, |mut caller: Caller<String>| {
        *caller.data_mut() = std::backtrace::Backtrace::force_capture().to_string();
    });
    let instance = Instance::new(&mut store, &module, &[host.into()]).unwrap();
    instance.get_typed_func::<i32, i32>(&mut store, "outer").unwrap().call(&mut store, 1).unwrap();
    assert!(store.data().contains("run_test"), "{}", store.data());
}

#[test]
#[ignore = "the next test runs it, with a log"]
fn sample_of_modules() {
    let engine = Engine::new(&config("native")).unwrap();
    let is_chosen = |name: &str| {
        ["atomic.", "try_table", "array.", "return_call", "func."]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let files = spec::files().filter(|file| is_chosen(file.name()));
    for module in files.flat_map(|file| spec::modules(&file)).chain((0..12).map(random::module)) {
        engine.precompile_module(&module).unwrap();
    }
}

#[test]
fn only_vectors_go_to_cranelift() {
    let path = format!("{}/functions.log", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&path, "").unwrap();
    let runner = env::vars()
        .find(|(name, _)| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER"));
    let runner = runner.map_or("env".to_owned(), |(_, command)| command);
    let mut words = runner.split(' ');
    let mut child = Command::new(words.next().unwrap());
    child.args(words).arg(env::current_exe().unwrap()).env("PHINCH_LOG", &path);
    let output = child.args(["--include-ignored", "wasm_", "sample_of_modules"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));

    let log = fs::read_to_string(path).unwrap();
    let (ours, theirs): (Vec<_>, Vec<_>) =
        log.lines().partition(|line| line.starts_with("phinch "));
    assert!(ours.len() > 1000 && !theirs.is_empty(), "{} and {}", ours.len(), theirs.len());
    assert!(
        theirs.iter().all(|line| line.starts_with("cranelift ") && line.ends_with(" vectors")),
        "{theirs:#?}"
    );
}

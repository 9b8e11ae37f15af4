//! Wasmtime on Phinch does what stock Wasmtime does. Phinch compiles the scalar functions for this
//! machine and for AArch64, and allocates the registers of all the rest. It verifies every one.

use bench_conformance::{config, random, spec, transcript};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};
use wasmtime::{Config, Engine, Instance, Module, OptLevel, Store, Strategy};

/// The transcript printer on stock Wasmtime, built beside these tests with the same versions.
static STOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let is_release = env::current_exe().unwrap().starts_with(target.join("release"));
    let profile = if is_release { ("release", "release") } else { ("dev", "debug") };
    fs::copy(here.join("Cargo.lock"), here.join("stock/Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(here.join("stock"));
    cargo.args(["build", "--profile", profile.0, "--target-dir"]).arg(target);
    assert!(cargo.status().unwrap().success(), "stock Wasmtime does not build");
    let lock = fs::read_to_string(here.join("stock/Cargo.lock")).unwrap();
    assert!(!lock.contains("phinch"), "the stock build has Phinch in it");
    target.join(profile.1).join("bench-stock")
});

/// Returns the transcript, which stock Wasmtime agrees with.
fn same_as_stock(arguments: &[&str]) -> Vec<String> {
    let (ours, stock) = thread::scope(|scope| {
        let stock = scope.spawn(|| Command::new(&*STOCK).args(arguments).output().unwrap());
        (transcript(arguments), stock.join().unwrap())
    });
    assert!(stock.status.success(), "{}", String::from_utf8_lossy(&stock.stderr));
    let stock = String::from_utf8(stock.stdout).unwrap();
    assert_eq!(ours.len(), stock.lines().count());
    for (ours, stock) in ours.iter().zip(stock.lines()) {
        assert_eq!(ours, stock, "Phinch is on the left");
    }
    ours
}

fn failures(transcript: &[String]) -> Vec<&String> {
    transcript.iter().filter(|line| !line.ends_with(": ok")).collect()
}

fn the_specification_runs_as_on_stock(target: &str) {
    let files = same_as_stock(&["spec", target]);
    let failures = failures(&files);
    println!("{target}: {} files; these fail on stock too: {failures:#?}", files.len());
    // Agreeing on failures would prove little.
    assert!(files.len() > 200 && failures.len() * 25 < files.len());
}

#[test]
fn the_specification_runs_natively_as_on_stock() {
    the_specification_runs_as_on_stock("native");
}

#[test]
fn the_specification_runs_on_the_allocator_alone_as_on_stock() {
    the_specification_runs_as_on_stock("allocator");
}

#[test]
fn the_specification_runs_on_pulley_as_on_stock() {
    the_specification_runs_as_on_stock("pulley64");
}

#[test]
fn random_modules_run_as_on_stock() {
    let seeds = env::var("PHINCH_SEEDS").unwrap_or("60".to_owned());
    let modules = same_as_stock(&["random", "0", &seeds]);
    let returns: usize = modules.iter().map(|line| line.matches("returned").count()).sum();
    let started = modules.iter().filter(|line| !line.contains("cannot start")).count();
    println!("{started} of {seeds} modules started, and {returns} calls returned");
    assert!(started * 2 > modules.len() && returns > modules.len());
}

fn everything_compiles_for(triple: &str) {
    let mut config = config(triple);
    if triple.starts_with("riscv64") {
        // SAFETY: the code is never run.
        unsafe { config.cranelift_flag_enable("has_v") };
    }
    let engine = Engine::new(&config).unwrap();
    let modules = spec::files().flat_map(|file| spec::modules(&file));
    let mut compiled = 0;
    for module in modules.chain((0..10).map(random::module)) {
        engine.precompile_module(&module).unwrap();
        compiled += 1;
    }
    println!("{triple}: {compiled} modules");
    assert!(compiled > 2000);
}

#[test]
fn the_specification_compiles_for_aarch64() {
    everything_compiles_for("aarch64-unknown-linux-gnu");
}

#[test]
fn the_specification_compiles_for_riscv64() {
    everything_compiles_for("riscv64gc-unknown-linux-gnu");
}

#[test]
fn the_specification_compiles_for_s390x() {
    everything_compiles_for("s390x-unknown-linux-gnu");
}

/// Runs the core tests of control flow and arithmetic, which need no proposal.
fn the_basics_pass(config: &Config) {
    const NAMES: [&str; 10] =
        ["block", "br_if", "call", "conversions", "f64", "fac", "i64", "if", "loop", "switch"];
    let files = spec::files().filter(|file| {
        file.parent() == "wasm-v3" && NAMES.contains(&file.name().trim_end_matches(".wast"))
    });
    let files = spec::transcript(config, files);
    assert_eq!(files.len(), NAMES.len());
    assert!(failures(&files).is_empty(), "{files:#?}");
}

#[test]
fn winch_works() {
    the_basics_pass(Config::new().strategy(Strategy::Winch));
}

#[test]
fn the_checker_flag_works() {
    let mut config = config("native");
    // SAFETY: the flag only adds a check.
    unsafe { config.cranelift_flag_enable("regalloc_checker") };
    the_basics_pass(&config);
}

#[test]
fn unoptimised_code_with_debug_info_works() {
    the_basics_pass(config("native").debug_info(true).cranelift_opt_level(OptLevel::None));
}

#[test]
fn debug_info_says_where_locals_are() {
    const SUM_OF_SQUARES: &str = r#"(module
        (func $square (param $n i32) (result i32) (i32.mul (local.get $n) (local.get $n)))
        (func (export "sum") (param $n i32) (result i32) (local $sum i32)
            (loop $again
                (local.set $sum (i32.add (local.get $sum) (call $square (local.get $n))))
                (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
            (local.get $sum)))"#;
    let engine = Engine::new(config("native").debug_info(true)).unwrap();
    let module = Module::new(&engine, SUM_OF_SQUARES).unwrap();

    let image = module.serialize().unwrap();
    let image = object::File::parse(&*image).unwrap();
    let locations = image.section_by_name(".debug_loc").expect("there are location lists");
    assert!(locations.size() > 0);

    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let sum = instance.get_typed_func::<i32, i32>(&mut store, "sum").unwrap();
    assert_eq!(sum.call(&mut store, 10).unwrap(), 385);
}

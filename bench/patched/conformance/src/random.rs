//! Random modules from `wasm-smith`: call every function, then look at every global and memory.

use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::thread;
use wasm_smith::InstructionKind::{Memory, Numeric, Parametric, Variable, Vector};
use wasm_smith::InstructionKinds;
use wasmtime::{
    Engine, Extern, Func, Instance, Module, Result, StoreLimits, StoreLimitsBuilder, Trap, Val,
    ValType, WasmBacktrace,
};

type Store = wasmtime::Store<StoreLimits>;

/// Each call runs out of fuel long before it could run out of stack, whose use depends on the
/// compiler.
const FUEL: u64 = 5000;
const STACK_BYTES: usize = 256 << 20;

/// How a module is run. Seeds take these in turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// At Wasmtime's defaults. The module counts its own fuel, and settles its own NaNs.
    Plain,
    /// With NaNs made canonical by the compiler, and with explicit bounds checks.
    Checked,
    /// With Wasmtime's fuel, under which Phinch does not optimise.
    Metered,
    /// The same on Pulley, which tests only the allocator.
    Interpreted,
}

impl Way {
    const ALL: [Self; 4] = [Self::Plain, Self::Checked, Self::Metered, Self::Interpreted];

    fn of(seed: u64) -> Self {
        Self::ALL[seed as usize % Self::ALL.len()]
    }

    fn has_fuel(self) -> bool {
        matches!(self, Self::Metered | Self::Interpreted)
    }

    fn engine(self) -> Engine {
        let mut config =
            crate::config(if self == Self::Interpreted { "pulley64" } else { "native" });
        config
            .consume_fuel(self.has_fuel())
            .max_wasm_stack(STACK_BYTES)
            .async_stack_size(STACK_BYTES);
        // Another processor must tell the same story.
        config.relaxed_simd_deterministic(true);
        if self == Self::Checked {
            config
                .cranelift_nan_canonicalization(true)
                .memory_reservation(0)
                .memory_guard_size(1 << 16);
        }
        Engine::new(&config).expect("the configuration is valid")
    }
}

/// The module that a seed stands for.
pub fn module(seed: u64) -> Vec<u8> {
    let mut entropy = vec![0; 4000 << (seed % 3)];
    fastrand::Rng::with_seed(seed).fill(&mut entropy);
    // A function with vectors goes to Cranelift, and so tests only the allocator.
    let has_vectors = Way::of(seed) == Way::Interpreted || seed.is_multiple_of(7);
    let config = wasm_smith::Config {
        simd_enabled: has_vectors,
        relaxed_simd_enabled: has_vectors,
        canonicalize_nans: Way::of(seed) != Way::Checked,
        // Branches soon leave most of a random function dead. Without them it all runs, under the
        // pressure of a deep operand stack.
        allowed_instructions: if seed.is_multiple_of(3) {
            InstructionKinds::new(&[Numeric, Vector, Parametric, Variable, Memory])
        } else {
            InstructionKinds::all()
        },
        allow_start_export: false,
        export_everything: true,
        // Otherwise most functions would trap within a few instructions.
        disallow_traps: !seed.is_multiple_of(5),
        gc_enabled: seed.is_multiple_of(5),
        threads_enabled: false,
        wide_arithmetic_enabled: true,
        max_imports: 0,
        min_types: 3,
        max_types: 12,
        min_funcs: 3,
        max_funcs: 8,
        max_instructions: 1000,
        min_globals: 4,
        max_globals: 30,
        min_memories: 1,
        max_memory32_bytes: 1 << 17,
        max_memory64_bytes: 1 << 17,
        max_table_elements: 100,
        max_tags: 4,
        max_data_segments: 2,
        max_element_segments: 2,
        max_elements: 8,
        ..wasm_smith::Config::default()
    };
    let module = wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(&entropy));
    let mut module = module.expect("the configuration can be met");
    if !Way::of(seed).has_fuel() {
        module.ensure_termination(FUEL as u32 / 20).expect("every body was generated");
    }
    module.to_bytes()
}

/// One line for each seed.
pub fn transcript(seeds: Range<u64>) -> Vec<String> {
    let engines = Way::ALL.map(Way::engine);
    let line = move |seed: u64| {
        let engine = &engines[Way::of(seed) as usize];
        let story =
            run(engine, seed).unwrap_or_else(|error| format!(" cannot start: {}", cause(&error)));
        format!("seed {seed}:{story}")
    };
    let worker = thread::Builder::new().stack_size(2 * STACK_BYTES);
    let worker = worker.spawn(|| seeds.map(line).collect()).expect("a thread starts");
    worker.join().expect("no module makes Wasmtime panic")
}

fn run(engine: &Engine, seed: u64) -> Result<String> {
    let module = Module::new(engine, module(seed))?;
    let limits = StoreLimitsBuilder::new().memory_size(1 << 22).table_elements(1000);
    let mut store = Store::new(engine, limits.build());
    store.limiter(|limits| limits);
    let refuel =
        |store: &mut Store| if Way::of(seed).has_fuel() { store.set_fuel(FUEL) } else { Ok(()) };
    refuel(&mut store)?;
    let instance = Instance::new(&mut store, &module, &[])?;
    let exports: Vec<Extern> =
        instance.exports(&mut store).map(|export| export.into_extern()).collect();

    let (mut story, mut random) = (String::new(), fastrand::Rng::with_seed(seed));
    for function in exports.iter().cloned().filter_map(Extern::into_func) {
        for _ in 0..3 {
            refuel(&mut store)?;
            write!(story, " {},", call(&mut store, function, &mut random))?;
        }
        write!(story, " state {:x};", state(&mut store, &exports))?;
    }
    Ok(story)
}

fn call(store: &mut Store, function: Func, random: &mut fastrand::Rng) -> String {
    let signature = function.ty(&*store);
    let arguments: Option<Vec<Val>> = signature.params().map(|ty| argument(&ty, random)).collect();
    let Some(arguments) = arguments else {
        return "not called".to_owned();
    };
    let mut results = vec![Val::I32(0); signature.results().len()];
    match function.call(&mut *store, &arguments, &mut results) {
        Ok(()) => {
            let results: Vec<u128> = results.iter().map(bits).collect();
            format!("returned {results:x?} with fuel {:?}", store.get_fuel().ok())
        }
        Err(error) => {
            store.take_pending_exception();
            format!("{} in {:?}", cause(&error), callers(&error))
        }
    }
}

/// The functions of the backtrace, and where each waits. Where the innermost has stopped depends on
/// which loads the compiler folds into their uses.
fn callers(error: &wasmtime::Error) -> Vec<(u32, Option<usize>)> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let frames = frames.iter().enumerate();
    frames.map(|(depth, it)| (it.func_index(), it.module_offset().filter(|_| depth > 0))).collect()
}

/// `None` for a reference that cannot be null.
fn argument(ty: &ValType, random: &mut fastrand::Rng) -> Option<Val> {
    let number = random.i64(..) >> random.u32(..64);
    Some(match ty {
        ValType::I32 => Val::I32(number as i32),
        ValType::I64 => Val::I64(number),
        ValType::F32 => (number as f32 / 8.0).into(),
        ValType::F64 => (number as f64 / 8.0).into(),
        ValType::V128 => Val::V128(random.u128(..).into()),
        ValType::Ref(_) => ty.default_value()?,
    })
}

/// A hash of the globals and the memories.
fn state(store: &mut Store, exports: &[Extern]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    exports.iter().fold(0, |hash, export| match export {
        Extern::Global(global) => hasher.hash_one((hash, bits(&global.get(&mut *store)))),
        Extern::Memory(memory) => hasher.hash_one((hash, memory.data(&*store))),
        _ => hash,
    })
}

/// Of a reference, only whether it is null is the same from process to process.
fn bits(value: &Val) -> u128 {
    match *value {
        Val::I32(word) => (word as u32).into(),
        Val::I64(word) => (word as u64).into(),
        Val::F32(bits) => bits.into(),
        Val::F64(bits) => bits.into(),
        Val::V128(vector) => vector.as_u128(),
        _ => value.ref_().is_some_and(|reference| reference.is_non_null()).into(),
    }
}

fn cause(error: &wasmtime::Error) -> String {
    error
        .downcast_ref::<Trap>()
        .map_or_else(|| error.root_cause().to_string().replace('\n', " "), Trap::to_string)
}

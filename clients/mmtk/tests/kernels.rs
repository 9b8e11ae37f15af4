//! Four threads run each of the benchmarks' kernels on one copy of its code, under frequent moving
//! collections, while a fifth replaces and invalidates its functions. The interpreter says what they
//! must return. `MMTK_PLAN=GenImmix` chooses the other plan.

use phinch::hir::{Class, Datum, Exit, FuncId, Interpreter, Kind, Module, Op, Sandbox, Stop};
use phinch::jit::{Code, Options, Program, Runtime, SharedCode, compile_module};
use phinch_mmtk::{Model, Mutator};
use std::time::Duration;
use std::{env, fs, thread};

const KERNELS: [(&str, i64); 9] = [
    ("examples/trees", 8),
    ("bench/kernels/lists", 8),
    ("bench/kernels/mandelbrot", 24),
    ("bench/kernels/persistent", 1000),
    ("bench/kernels/particles", 20),
    ("bench/kernels/evaluator", 20),
    ("bench/kernels/queens", 7),
    ("bench/kernels/matrices", 2),
    ("bench/kernels/takeuchi", 4),
];
const ROUNDS: usize = 60;

/// Calls a kernel, while it holds a large array that leads to the argument. If it is invalidated
/// meanwhile, the runtime does the rest.
const DRIVER: &str = "
    kind Held
    func @driver(%argument: i64) -> i64 {
    entry:
      %array = new Held, 200, 0
      %cell = new Held, 0, 8
      store [%cell], %argument
      store [%array], %cell
      %frame = frame deoptimize 1000(%array)
      %result = call @main(%argument, %frame)
      %kept = load Held [%array]
      %argument = load i64 [%kept]
      %sum = add %argument, %result
      return %sum
    }";

/// Lets a collection begin on entry to a function, and in each of its loops.
fn add_polls(module: &mut Module) {
    let (env, functions) = module.functions_mut();
    for func in functions.filter(|func| env.signature_of(func.id()).can_collect()) {
        let blocks = func.blocks().to_vec();
        for (position, &block) in blocks.iter().enumerate() {
            let leads_here = |source: &_| func.successors(*source).contains(&block);
            if position == 0 || blocks[position..].iter().any(leads_here) {
                func.insert(block, 0, Op::Poll, &[], &[]);
            }
        }
    }
}

struct Host<'a> {
    mutator: &'a Mutator,
    module: &'a Module,
    code: &'a [Code],
    /// How many frames have left invalidated code.
    left: u64,
}

impl AsRef<Mutator> for Host<'_> {
    fn as_ref(&self) -> &Mutator {
        self.mutator
    }
}

impl Runtime for Host<'_> {
    /// The function has just been invalidated.
    fn call(
        &mut self,
        program: &Program,
        callee: FuncId,
        given: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        let code = self.code.iter().find(|code| code.function() == callee).cloned();
        // SAFETY: the kernels run in the sandbox too.
        unsafe { program.install_trusted(self.module, code) }.unwrap();
        Ok(program.call(self, callee, given)?)
    }

    fn allocate(
        &mut self,
        _: &Program,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        self.mutator.allocate(kind, class, references, bytes)
    }

    fn deoptimize(
        &mut self,
        _: &Program,
        _: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        let (Exit::Deoptimize(1000), &[Datum::Object(array), Datum::I64(result)]) = (exit, state)
        else {
            panic!("a kernel's guard has failed: {exit:?}");
        };
        self.left += 1;
        // SAFETY: the array's first element is the cell, and this thread is not parked.
        Ok(vec![Datum::I64(unsafe { **(array as *const *const i64) } + result)])
    }
}

/// Returns how many old objects were remembered, how many frames left, and how many changes there were.
fn run(path: &str, argument: i64) -> [u64; 3] {
    let text =
        fs::read_to_string(format!("{}/../../{path}.hir", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut module: Module = (text + DRIVER).parse().unwrap();
    let (driver, arguments) = (module.function_named("driver").unwrap(), [Datum::I64(argument)]);
    let expected =
        Interpreter::new(&module).run(&mut Sandbox::new(&module), driver, &arguments).unwrap();

    add_polls(&mut module);
    let model = Model::new(&mut module).unwrap();
    let options = Options::new().shared(true).object_model(model.clone());
    let versions = [options.clone(), options.optimize(false).register_limit(0)]
        .map(|options| compile_module(&mut module.clone(), &options).unwrap());
    let (shared, module) = (SharedCode::new().unwrap(), &module);
    // SAFETY: the kernels run in the sandbox too, and each call has a `Host`.
    unsafe {
        shared.install_trusted(module, versions[0].clone()).unwrap();
        Mutator::install_barrier::<Host<'_>>(&shared, module, &model).unwrap();
    }
    phinch_mmtk::serve(&shared);

    let mutate = || {
        let mutator = &Mutator::attach();
        let mut host = Host { mutator, module, code: &versions[0], left: 0 };
        for round in 0..ROUNDS {
            let results = mutator.program().call(&mut host, driver, &arguments);
            assert_eq!(results.as_ref(), Ok(&expected), "{path}");
            // Some kernels allocate little.
            if round % 8 == 0 {
                mutator.collect();
            }
        }
        [mutator.remembered(), host.left]
    };
    let counts = thread::scope(|scope| {
        let (mutators, mut changes) = ([(); 4].map(|()| scope.spawn(mutate)), 0);
        while !mutators.iter().all(|mutator| mutator.is_finished()) {
            let version = &versions[changes / 7 % 2];
            let code = &version[changes % version.len()];
            // SAFETY: as above.
            unsafe { shared.install_trusted(module, [code.clone()]) }.unwrap();
            shared.invalidate(if changes % 3 == 0 { code.function() } else { driver }).unwrap();
            changes += 1;
            thread::sleep(Duration::from_micros(100));
        }
        let counts = mutators.map(|mutator| mutator.join().unwrap());
        let total = |index: usize| counts.iter().map(|it| it[index]).sum();
        [total(0), total(1), changes as u64]
    });
    module.function_ids().for_each(|function| _ = shared.remove(function));
    assert_eq!(shared.code_bytes(), 0, "some code was never freed");
    counts
}

#[test]
fn the_kernels_give_the_right_results() {
    let plan = env::var("MMTK_PLAN").unwrap_or("GenCopy".into());
    let sizes = [("gc_trigger", "FixedHeapSize:32m"), ("nursery", "Fixed:524288")];
    phinch_mmtk::start(&[("plan", &plan), ("threads", "2"), sizes[0], sizes[1]]).unwrap();
    let mut totals = [0; 2];
    for (path, argument) in KERNELS {
        let before = phinch_mmtk::collections();
        let [remembered, left, changes] = run(path, argument);
        let collections = phinch_mmtk::collections() - before;
        println!(
            "{path}: {collections} collections, {remembered} objects remembered, \
             {changes} replacements and invalidations, {left} frames left"
        );
        assert!(collections >= 8 && changes > 0);
        totals = [totals[0] + remembered, totals[1] + left];
    }
    assert!(totals.iter().all(|&total| total > 0), "{totals:?}");
}

//! Real code passes the check, and code that has been damaged does not.

mod census;
mod foreign;
mod landings;
mod mutation;
mod planted;

use crate::foreign::Extras;
use crate::{Code, CodeFault, Compiler, ObjectModel, Options, Tag, Target};
use phinch_hir::{Access, Class, Function, Kind, Module, ObjectId, Width};
use phinch_testkit::hir::RandomProgram;

/// One of each convention.
const TARGETS: [Target; 4] =
    [Target::X64Linux, Target::X64Windows, Target::Aarch64Linux, Target::Aarch64Apple];
/// One of each processor.
const PROCESSORS: [Target; 2] = [Target::X64Linux, Target::Aarch64Linux];

struct Model {
    small: Option<(Kind, Tag)>,
}

impl ObjectModel for Model {
    fn kind_offset(&self) -> Option<i32> {
        Some(-8)
    }

    fn class_field(&self) -> Option<Access> {
        Some(Access::at(-6).narrow(Width::U16))
    }

    fn immortal_flag(&self) -> Option<(i32, u8)> {
        Some((-7, 1))
    }

    fn tag(&self, kind: Kind) -> Option<Tag> {
        self.small.filter(|small| small.0 == kind).map(|small| small.1)
    }

    fn object(&self, object: ObjectId) -> Option<u64> {
        Some(0x1000 << (object.index() % 2 * 32) | (object.index() as u64) << 4)
    }

    fn header(&self, kind: Kind, _: Option<Class>, references: u64, bytes: u64) -> Option<u64> {
        Some(kind.index() as u64 | references << 32 | bytes << 16)
    }
}

/// A compiler that checks its code. `variety` picks the other options.
fn compiler(module: &Module, target: Target, variety: u64) -> Compiler {
    let types = module.types();
    let small = types.kinds().find(|&kind| types.kind_name(kind) == Some("Small"));
    let tag = [Some(Tag::LOW_BIT), Tag::checked(5, 3).ok(), None][(variety % 3) as usize];
    let options = Options::new()
        .target(target)
        .check_code(true)
        .object_model(Model { small: small.zip(tag) })
        .register_limit([usize::MAX, 0, 5, usize::MAX][(variety % 4) as usize])
        .portable(variety % 5 == 4)
        .resist_speculation(variety % 11 > 7)
        .frame_pointers(variety % 7 == 6);
    Compiler::new(&options)
}

fn prepared(mut module: Module, optimize: bool) -> Module {
    let mut compiler = Compiler::new(&Options::new().optimize(optimize));
    let (env, functions) = module.functions_mut();
    functions.for_each(|func| compiler.prepare(env, func).unwrap());
    module
}

/// The first fault in what has been made of the code last compiled.
fn check(compiler: &mut Compiler, func: &Function, code: &Code) -> Result<(), CodeFault> {
    compiler.check_code(func, &Extras::new(), code, &compiler.trace().code)
}

fn assert_passes(module: &Module, variety: u64, what: &str) {
    for &target in Target::ALL {
        let mut checking = compiler(module, target, variety);
        for func in module.functions() {
            if let Err(error) = checking.compile(module, func) {
                panic!("{what}, {target}: {error}");
            }
        }
    }
}

#[test]
fn random_programs_pass_on_every_target() {
    for seed in phinch_testkit::seeds(100) {
        assert_passes(
            &prepared(RandomProgram::new(seed).module(), seed / 4 % 2 == 0),
            seed,
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn a_state_may_read_wide_the_term_of_a_sum_that_is_undone() {
    let source = "func @f(%a: i32) -> i32 {
        entry:
          %n = xor %a, 1
          %wide = zext i64 %n
          %sum = checked_add %n, 1 else deoptimize 0(%wide)
          return %sum
        }";
    assert_passes(&prepared(source.parse().unwrap(), true), 0, "undone");
}

#[test]
fn the_first_of_two_tests_may_take_the_flags_of_arithmetic() {
    let source = "func @f(%a: i32, %b: i32, %c: i64) -> i32 {
        entry:
          %bits = or %a, %b
          %has_any = ne %bits, 0
          %is_small = le %c, 42
          %either = or %has_any, %is_small
          branch %either, yes, no
        yes:
          return %bits
        no:
          return 7
        }";
    assert_passes(&prepared(source.parse().unwrap(), false), 0, "two tests");
}

#[test]
fn random_programs_with_fma_pass_on_each_processor() {
    for seed in phinch_testkit::seeds(10) {
        let module = prepared(RandomProgram::with_fma(seed).module(), seed % 2 == 0);
        for target in PROCESSORS {
            let options = Options::new().target(target).modern(true).check_code(true);
            let mut compiler = Compiler::new(&options.object_model(Model { small: None }));
            module.functions().for_each(|func| _ = compiler.compile(&module, func).unwrap());
        }
    }
}

#[test]
fn large_frames_objects_and_jumps_pass_on_every_target() {
    let filler = "store [%p + 40000], %n\n".repeat(12_000);
    let source = format!(
        "kind Pair
        extern @use(ptr, object) -> i64
        func @large(%n: i64, %p: ptr) -> i64 {{
        entry:
          %bit = and %n, 4
          %early = eq %bit, 0
          branch %early, out, rest
        rest:
          %bytes = stack_slot 100000
          %more = stack_slot 24
          %object = new Pair, 3, 700
          store [%more + 8], %n
          %small = new Pair, 5, 200
          store [%object], %small
          {filler}
          %r = call @use(%bytes, %object)
          %s = add %r, %n
          return %s
        out:
          return 0
        }}"
    );
    let module = prepared(source.parse().unwrap(), false);
    [0, 1, 6].into_iter().for_each(|variety| assert_passes(&module, variety, "large"));
}

//! NaN boxing, high tags, a tag of zero and compressed references; references as bits, and on the stack.

use crate::heap::{self, Heap, Setting};
use crate::random::collect_and_call;
use crate::{agree, id, parse};
use phinch_hir::{Datum, FuncId, Kind, Module, Stop};
use phinch_jit::{
    Compression, ObjectModel, Options, Program, Runtime, Tag, Target, compile, compile_module,
    compile_trusted,
};
use phinch_testkit::hir::RandomProgram;

const OTHER_PROCESSOR: Target =
    if cfg!(target_arch = "x86_64") { Target::Aarch64Linux } else { Target::X64Linux };

fn high(tag: u32, width: u8) -> Option<Tag> {
    Some(Tag::high(tag, width).unwrap())
}

fn nan_boxed(setting: Setting) -> Setting {
    Setting { tag: high(0xfffe, 16), double: Some(Tag::double(1 << 49).unwrap()), ..setting }
}

fn zero_tagged(shift: u8, null: u64, setting: Setting) -> Setting {
    Setting { tag: Some(Tag::zero(shift).unwrap()), object_tag: 1, null, ..setting }
}

/// Runs each random program with write barriers, as `choose` has it in each of four settings.
fn random_programs_agree(
    form: impl Fn(&RandomProgram) -> Module,
    choose: impl Fn(u64, Setting) -> Setting,
) {
    let (seeds, mut results) = (crate::seeds(60), 0);
    for seed in seeds.clone() {
        let random = RandomProgram::new(seed);
        let module = form(&random);
        let expected = random.interpret(&module).results.map_err(|error| (error.0, error.1));
        results += usize::from(expected.is_ok());
        for (variety, setting) in (seed..).zip(Setting::four(seed)) {
            let setting = choose(variety, Setting { barriers: true, ..setting });
            if variety == seed + seed % 4 {
                let options = Heap::new(false).options(&module, setting).target(OTHER_PROCESSOR);
                compile_module(&mut module.clone(), &options).expect("its bytes pass their check");
            }
            let actual = heap::run(&module, setting, collect_and_call, &random.arguments);
            let actual = actual.map_err(|error| (error.stop, error.function));
            assert_eq!(actual, expected, "seed {seed}, {setting:?}\n{}", random.source);
        }
    }
    assert!(results >= seeds.count() / 3, "most programs trapped");
}

#[test]
fn random_programs_agree_under_nan_boxing() {
    let smalls = [high(0xfffe, 16), high(0xffff_0001, 32), None];
    random_programs_agree(
        |random| random.with_immortal_reals().module(),
        |variety, setting| Setting { tag: smalls[variety as usize % 3], ..nan_boxed(setting) },
    );
}

#[test]
fn random_programs_agree_under_a_tag_of_zero() {
    let forms = [(1, 0x11), (32, 0x7f00_0000_0001), (3, u64::MAX)];
    random_programs_agree(RandomProgram::module, |variety, setting| {
        let (shift, null) = forms[variety as usize % 3];
        zero_tagged(shift, null, setting)
    });
}

#[test]
fn random_programs_agree_with_compressed_references() {
    random_programs_agree(RandomProgram::compressed_module, |variety, setting| match variety % 3 {
        0 => Setting { compression: Some(3), tag: None, ..setting },
        1 => Setting { compression: Some(0), ..setting },
        _ => zero_tagged(1, 0x11, Setting { compression: Some(0), ..setting }),
    });
}

/// A model of tags alone, by the index of their kinds.
#[derive(Default)]
struct Tags {
    tags: Vec<Option<Tag>>,
    object_tag: u8,
    null: u64,
    compression: Option<Compression>,
}

impl ObjectModel for Tags {
    fn tag(&self, kind: Kind) -> Option<Tag> {
        *self.tags.get(kind.index())?
    }

    fn object_tag(&self) -> u8 {
        self.object_tag
    }

    fn null(&self) -> u64 {
        self.null
    }

    fn compression(&self) -> Option<Compression> {
        self.compression
    }
}

fn options(model: Tags) -> Options {
    Setting::default().options().object_model(model)
}

#[test]
fn compiled_code_packs_each_primitive_as_its_tag_does() {
    let (double, zero) = (Tag::double(7 << 48).ok(), Tag::zero(32).ok());
    let nans = [0x7ff8 << 48, 0xfff8 << 48, (0xfff8 << 48) + 1, u64::MAX, u64::MAX >> 1];
    let doubles = [0.0, -0.0, 1.5, f64::NEG_INFINITY].into_iter().chain(nans.map(f64::from_bits));
    let mut cases: Vec<_> = doubles.map(|it| (double, Datum::F64(it))).collect();
    for tag in [high(1, 1), high(0xfff9, 16), high(0x1_0000, 32), zero] {
        let integers =
            [0, 1, -1, i32::MIN].into_iter().flat_map(|it| [Datum::I32(it), Datum::I64(it.into())]);
        let others =
            [Datum::Bool(false), Datum::Bool(true), Datum::F32(-1.5), Datum::I64(i64::MIN + 5)];
        cases.extend(integers.chain(others).map(|value| (tag, value)));
    }
    for (tag, value) in cases {
        let repr = value.repr();
        let mut module = parse(&format!(
            "kind Box immortal boxes {repr}
            func @pack(%x: {repr}) -> Box {{\nentry:\n%b = box %x\nreturn %b\n}}
            func @unpack(%b: Box|null) -> {repr} {{\nentry:\n%b = cast %b, Box\n%x = unbox {repr} %b\nreturn %x\n}}"
        ));
        let (object_tag, null) = if tag == zero { (1, 9) } else { (0, 0) };
        let model = Tags { tags: vec![tag], object_tag, null, ..Tags::default() };
        let (program, tag) = (compile(&mut module, &options(model)).unwrap(), tag.unwrap());
        let call = |name, given| program.call(&mut (), id(&module, name), &[given]).map(|it| it[0]);
        let packed = tag.pack(value.bits());
        assert!(tag.matches(packed) && !tag.matches(null), "{tag:?} {value:?}");
        assert_eq!(call("pack", value), Ok(Datum::Object(packed)), "{tag:?} {value:?}");
        let unpacked = call("unpack", Datum::Object(packed)).unwrap();
        assert_eq!(unpacked, Datum::from_bits(repr, tag.unpack(packed)), "{tag:?} {value:?}");
        match (value, unpacked) {
            (Datum::F64(was), Datum::F64(is)) if was.is_nan() => assert!(is.is_nan()),
            (Datum::I64(was), _) if i32::try_from(was).is_err() => {}
            _ => assert_eq!(unpacked, value, "{tag:?}"),
        }
        assert!(call("unpack", Datum::Object(null)).is_err(), "null is no box");
    }
}

#[test]
fn a_reference_can_be_a_literal() {
    let mut module = parse(
        "kind Undefined immortal
        kind Small immortal boxes i32
        func @main(%x: object|null) -> Undefined, i64, bool {
        entry:
          %undefined = from_bits Undefined, 0xfffa000000000000
          %bits = to_bits i64 %x
          %is = is %x, Undefined
          return %undefined, %bits, %is
        }",
    );
    let model = Tags { tags: vec![high(0xfffa, 16), high(0xfffe, 16)], ..Tags::default() };
    // SAFETY: the code touches no memory.
    let program = unsafe { compile_trusted(&mut module, &options(model)) }.unwrap();
    for word in [0xfffa << 48, 0xfffe << 48, 0, 0x1000] {
        let results = program.call(&mut (), id(&module, "main"), &[Datum::Object(word)]).unwrap();
        let is_undefined = Datum::Bool(word == 0xfffa << 48);
        assert_eq!(results, [Datum::Object(0xfffa << 48), Datum::I64(word as i64), is_undefined]);
    }
}

#[test]
fn a_model_that_contradicts_itself_is_refused() {
    let source = "kind Small immortal boxes i32\nkind Real immortal boxes f64
        func @f(%p: ptr) -> object {\nentry:\n%x = load.u32 object [%p]\nreturn %x\n}";
    let (zero, double) = (Tag::zero(1).ok(), Tag::double(1 << 49).ok());
    let tags = |tags: &[Option<Tag>]| Tags { tags: tags.into(), ..Tags::default() };
    let compressed =
        |shift, model| Tags { compression: Some(Compression::around(0, shift)), ..model };
    for (model, reason) in [
        (tags(&[]), "`ObjectModel::compression`"),
        (tags(&[zero]), "`Small` matches null"),
        (Tags { null: 1, ..tags(&[zero]) }, "`Small` matches objects"),
        (Tags { object_tag: 8, ..tags(&[]) }, "more than 7"),
        (tags(&[Some(Tag::LOW_BIT), double]), "the same word"),
        (tags(&[high(0xfff0, 16), double]), "the same word"),
        (tags(&[double]), "just if the kind boxes `f64`"),
        (tags(&[None, high(1, 1)]), "just if the kind boxes `f64`"),
        (compressed(0, tags(&[high(1, 1)])), "no room"),
        (compressed(3, tags(&[Some(Tag::LOW_BIT)])), "beside tags"),
        (compressed(200, tags(&[])), "above 4"),
    ] {
        let error = compile_module(&mut parse(source), &options(model)).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let high = [(0, 16), (1, 0), (1, 33), (0x100, 8), (1, 17)].map(|it| Tag::high(it.0, it.1));
    let others =
        [Tag::zero(0), Tag::zero(33), Tag::double(0), Tag::double(8 << 48), Tag::double(3 << 47)];
    assert!(high.iter().chain(&others).all(Result::is_err));
}

/// `@fill` collects while only its caller's stack memory holds the objects. The first `poll` comes
/// before that memory's instruction, in a frame that `@dirty` has filled with poison.
const ON_THE_STACK: &str = "
    kind Long boxes i64
    func @dirty() {
    entry:
      %p = stack_slot 1024
      %at = const i64 0
      jump more
    more:
      %word = add %p, %at
      store [%word], 0xdeaddeaddeaddea8
      %at = add %at, 8
      %is_more = lt %at, 1024
      branch %is_more, more, done
    done:
      return
    }
    func @fill(%array: ptr, %n: i64) {
    entry:
      %n = sub %n, 1
      %box = box %n
      %offset = shl %n, 3
      %at = add %array, %offset
      store [%at], %box
      %is_last = eq %n, 0
      branch %is_last, done, more
    more:
      call @fill(%array, %n)
      jump done
    done:
      return
    }
    func @sum(%n: i64) -> i64, bool {
    entry:
      poll
      %array = stack_memory 40, 0
      call @fill(%array, %n)
      poll
      %second = load Long [%array + 8]
      %last = load object|null [%array + 312]
      %is_null = eq %last, null
      %number = unbox i64 %second
      return %number, %is_null
    }
    func @main(%n: i64) -> i64, bool {
    entry:
      call @dirty()
      %number, %is_null = call @sum(%n)
      return %number, %is_null
    }";

#[test]
fn references_in_stack_memory_are_roots_from_the_entry_on() {
    let settings = Setting::four(0).chain(Setting::four(1).map(|it| zero_tagged(1, 0x11, it)));
    agree(ON_THE_STACK, settings, &[vec![Datum::I64(2)], vec![Datum::I64(40)]]);
}

#[test]
fn a_try_call_gives_null_for_what_there_is_not_even_once_invalidated() {
    let mut module = parse(
        "extern @other(bool) -> object|null
        func @nulls(%result: object|null, %threw: bool, %exception: object|null) -> bool, bool {
        entry:
          %first = eq %result, null
          %second = eq %exception, null
          return %first, %second
        }
        func @main(%throws: bool) -> bool, bool {
        entry:
          %frame = frame resume @nulls()
          %result, %threw, %exception = try_call @other(%throws, %frame)
          %first, %second = call @nulls(%result, %threw, %exception)
          return %first, %second
        }",
    );
    // What `@other` gives or throws is the word 0, which here is an integer.
    struct Other(Option<FuncId>);
    impl Runtime for Other {
        fn call(
            &mut self,
            program: &Program,
            _: FuncId,
            given: &[Datum],
        ) -> Result<Vec<Datum>, Stop> {
            self.0.into_iter().for_each(|main| _ = program.invalidate(main).unwrap());
            if given[0].bits() == 1 { Err(Stop::Throw(0)) } else { Ok(vec![Datum::Object(0)]) }
        }
    }
    let main = id(&module, "main");
    for (throws, invalidated) in
        [(false, None), (true, None), (false, Some(main)), (true, Some(main))]
    {
        let program =
            Heap::new(false).compile(&mut module, zero_tagged(1, 0x11, Setting::default()));
        let results = program.call(&mut Other(invalidated), main, &[Datum::Bool(throws)]);
        assert_eq!(results, Ok([throws, !throws].map(Datum::Bool).into()), "{invalidated:?}");
    }
}

//! A copying collector that poisons what it leaves, so that any missed root shows.
//!
//! An object's header holds, from its low byte up: the kind, the flags for immortal and old, and then
//! 16 bits each of class, references and words.

use crate::remembered::{OLD, Remembered};
use phinch_hir::{
    Access, Class, Datum, Environment, Exit, FuncId, Kind, Module, ObjectId, Stop, TrapCode, Width,
};
use phinch_jit::{
    CallError, Code, Compression, ObjectModel, Options, Program, Runtime, SharedCode, Tag,
    WriteBarrier, compile_module,
};
use phinch_testkit::hir::World;

const SPACE_WORDS: usize = 1 << 13;
/// Room after the two spaces for the immortal objects that compressed references must reach.
const IMMORTAL_WORDS: usize = 1 << 15;
const POISON: u64 = 0xdead_dead_dead_dea8;
/// The kind of a header that holds its object's new address above this byte.
const MOVED: u64 = 0xff;
const IMMORTAL: u64 = 1 << 8;

/// The ways in which a run can differ without changing its result.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Setting {
    pub(crate) stress: bool,
    pub(crate) fewest_registers: bool,
    pub(crate) portable: bool,
    pub(crate) frame_pointers: bool,
    pub(crate) resist_speculation: bool,
    /// Shared code, which also has unwind tables and has been saved as bytes.
    pub(crate) shared: bool,
    /// How the kind `Small` is tagged, if it is.
    pub(crate) tag: Option<Tag>,
    /// The same for `Real`, if that is immortal.
    pub(crate) double: Option<Tag>,
    pub(crate) object_tag: u8,
    pub(crate) null: u64,
    /// The shift, if the references in objects are compressed.
    pub(crate) compression: Option<u8>,
    /// Whether [`Heap::compile`] adds write barriers, and the heap checks them.
    pub(crate) barriers: bool,
}

impl Setting {
    /// With and without stress, with all registers and the fewest. `variety` picks the rest.
    pub(crate) fn four(variety: u64) -> impl Iterator<Item = Self> {
        let tags = [Some(Tag::LOW_BIT), Some(Tag::checked(5, 3).unwrap()), None];
        (0..4).map(move |index| Self {
            stress: index & 1 != 0,
            fewest_registers: index & 2 != 0,
            portable: (variety + index).is_multiple_of(5),
            frame_pointers: (variety + index).is_multiple_of(7),
            resist_speculation: (variety / 4 + index).is_multiple_of(3),
            shared: (variety / 3 + index).is_multiple_of(3),
            tag: tags[((variety + index) % 3) as usize],
            ..Self::default()
        })
    }

    pub(crate) fn options(self) -> Options {
        let limit = if self.fewest_registers { 0 } else { usize::MAX };
        let options = Options::new().register_limit(limit).portable(self.portable);
        options
            .frame_pointers(self.frame_pointers)
            .resist_speculation(self.resist_speculation)
            .shared(self.shared)
            .unwind_tables(self.shared)
            .check_code(true)
    }
}

struct Model {
    setting: Setting,
    tags: Vec<Option<Tag>>,
    compression: Option<Compression>,
    objects: Vec<u64>,
    barriers: Vec<WriteBarrier>,
}

fn header(kind: Kind, class: Option<Class>, references: u64, bytes: u64) -> u64 {
    let class = class.map_or(0, |class| class.index() as u64 + 1);
    kind.index() as u64 | class << 16 | references << 32 | (references + bytes.div_ceil(8)) << 48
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
        *self.tags.get(kind.index())?
    }

    fn object(&self, object: ObjectId) -> Option<u64> {
        self.objects.get(object.index()).copied()
    }

    fn header(&self, kind: Kind, class: Option<Class>, references: u64, bytes: u64) -> Option<u64> {
        Some(header(kind, class, references, bytes))
    }

    fn write_barriers(&self) -> &[WriteBarrier] {
        &self.barriers
    }

    fn object_tag(&self) -> u8 {
        self.setting.object_tag
    }

    fn null(&self) -> u64 {
        self.setting.null
    }

    fn compression(&self) -> Option<Compression> {
        self.compression
    }
}

pub(crate) type Extern = fn(&mut Heap, &Program, &[Datum]) -> Result<Vec<Datum>, Stop>;

pub(crate) struct Heap {
    stress: bool,
    /// Two halves, of which objects are in the one that starts at `start`.
    memory: Vec<u64>,
    start: usize,
    /// Each is a header and one word.
    immortals: Vec<Vec<u64>>,
    /// References that Rust holds.
    pub(crate) roots: Vec<u64>,
    pub(crate) collections: usize,
    /// What every function that has no code does.
    pub(crate) external: Extern,
    /// Whether the next poll invalidates the function that makes it.
    pub(crate) poll_invalidates: bool,
    pub(crate) has_invalidated: bool,
    /// Those of the module last compiled.
    env: Environment,
    code: Vec<Code>,
    setting: Setting,
    compression: Option<Compression>,
    remembered: Remembered,
}

fn memory_in_one_window() -> Vec<u64> {
    let mut memory = Vec::with_capacity(2 * SPACE_WORDS + IMMORTAL_WORDS);
    let ends = memory.spare_capacity_mut().as_ptr_range();
    if (ends.start.addr() - 1) >> 32 != ends.end.addr() >> 32 {
        return memory_in_one_window();
    }
    memory.resize(2 * SPACE_WORDS, POISON);
    memory
}

impl Heap {
    pub(crate) fn new(stress: bool) -> Self {
        Self {
            stress,
            memory: memory_in_one_window(),
            start: 0,
            immortals: Vec::new(),
            roots: Vec::new(),
            collections: 0,
            external: |_, _, _| Ok(Vec::new()),
            poll_invalidates: false,
            has_invalidated: false,
            env: Environment::default(),
            code: Vec::new(),
            setting: Setting::default(),
            compression: None,
            remembered: Remembered::default(),
        }
    }

    /// Compiles a module for this heap.
    pub(crate) fn compile(&mut self, module: &mut Module, setting: Setting) -> Program {
        let barriers = setting.barriers.then(|| self.remembered.barriers(module));
        let model = Model { barriers: barriers.unwrap_or_default(), ..self.model(module, setting) };
        let options = setting.options().object_model(model);
        self.code = compile_module(module, &options).unwrap();
        if setting.shared {
            self.code.iter_mut().for_each(|it| *it = Code::from_bytes(&it.to_bytes()).unwrap());
        }
        let shared = setting.shared.then(|| SharedCode::new().unwrap().attach());
        let program = shared.unwrap_or_else(|| Program::new().unwrap());
        self.install(&program, self.code.clone());
        self.hand_out(&program, self.start);
        program
    }

    fn install(&self, program: &Program, code: Vec<Code>) {
        // SAFETY: the tests' programs keep within their objects, and this heap follows the model.
        unsafe { program.install_trusted(&self.env, code) }.unwrap();
    }

    /// Invalidates the chosen functions, and gives them the same code again.
    pub(crate) fn invalidate(&self, program: &Program, is_chosen: impl Fn(FuncId) -> bool) {
        let code: Vec<_> =
            self.code.iter().filter(|it| is_chosen(it.function())).cloned().collect();
        code.iter().for_each(|it| assert!(program.invalidate(it.function()).unwrap()));
        self.install(program, code);
    }

    pub(crate) fn options(&mut self, module: &Module, setting: Setting) -> Options {
        setting.options().object_model(self.model(module, setting))
    }

    fn model(&mut self, module: &Module, setting: Setting) -> Model {
        (self.env, self.setting) = (Environment::clone(module), setting);
        let compression = setting.compression.map(|it| Compression::around(self.address(0), it));
        (self.compression, self.remembered.is_compressed) = (compression, compression.is_some());
        let types = module.types();
        let objects = types.objects().map(|object| {
            let kind = types.kinds().find(|&kind| types.object_type(object).has_kind(kind));
            self.immortal(header(kind.unwrap(), types.object_class(object), 0, 8), 0)
        });
        let tags = types.kinds().map(|kind| match types.kind_name(kind) {
            Some("Small") => setting.tag,
            Some("Real") => setting.double,
            _ => None,
        });
        let (objects, tags) = (objects.collect(), tags.collect());
        Model { setting, tags, compression, objects, barriers: Vec::new() }
    }

    fn immortal(&mut self, header: u64, word: u64) -> u64 {
        if self.compression.is_some() {
            assert!(self.memory.len() + 2 < self.memory.capacity(), "the test heap is full");
            self.memory.extend([header | IMMORTAL, word]);
            return self.reference(self.memory.len() - 1);
        }
        let object = self.immortals.push_mut(vec![header | IMMORTAL, word]);
        object.as_mut_ptr().expose_provenance() as u64 + 8 + u64::from(self.setting.object_tag)
    }

    fn reference(&mut self, index: usize) -> u64 {
        self.address(index) + u64::from(self.setting.object_tag)
    }

    /// Where the header is, if the reference is to a mortal object.
    fn header_index(&self, reference: u64) -> Option<usize> {
        let first = self.memory.as_ptr().addr() as u64 + 8 + u64::from(self.setting.object_tag);
        let offset = reference.wrapping_sub(first) as usize;
        (offset.is_multiple_of(8) && offset / 8 < 2 * SPACE_WORDS).then_some(offset / 8)
    }

    /// A reference that is in an object, as a whole one if it is to a mortal object.
    fn whole(&self, held: u64) -> u64 {
        match self.compression {
            Some(it) if held as u32 != it.compress(self.setting.null) => it.decompress(held as u32),
            _ => held,
        }
    }

    /// Exchanges this heap's null with 0, which is null to the tests.
    fn exchange_null(&self, values: &[Datum]) -> Vec<Datum> {
        let exchange = |&value: &Datum| match value {
            Datum::Object(0) => Datum::Object(self.setting.null),
            Datum::Object(word) if word == self.setting.null => Datum::NULL,
            _ => value,
        };
        values.iter().map(exchange).collect()
    }

    fn address(&mut self, index: usize) -> u64 {
        self.memory.as_mut_ptr().expose_provenance() as u64 + 8 * index as u64
    }

    fn top(&mut self, program: &Program) -> usize {
        (program.allocation_buffer().start - self.address(0)) as usize / 8
    }

    fn hand_out(&mut self, program: &Program, top: usize) {
        let end = if self.stress { top } else { self.start + SPACE_WORDS };
        program.set_allocation_buffer(self.address(top)..self.address(end));
        if self.stress {
            program.interrupter().interrupt();
        }
    }

    fn check_barriers(&mut self) {
        let mut remembered = std::mem::take(&mut self.remembered);
        remembered.check(|held| self.header_index(self.whole(held)).is_some());
        self.remembered = remembered;
    }

    pub(crate) fn collect(&mut self, program: &Program) {
        self.check_barriers();
        let old = self.start..self.top(program);
        self.start = SPACE_WORDS - self.start;
        let (mut scanned, mut top) = (self.start, self.start);
        program.visit_roots(|root| *root = self.forward(*root, &mut top));
        for index in 0..self.roots.len() {
            self.roots[index] = self.forward(self.roots[index], &mut top);
        }
        while scanned < top {
            let header = self.memory[scanned];
            for field in (scanned + 1..).take(usize::from((header >> 32) as u16)) {
                self.memory[field] = self.forward_word(self.memory[field], &mut top);
                let (object, slot) = (self.address(scanned + 1), self.address(field));
                self.remembered.survives(object, slot);
                if self.compression.is_some() {
                    self.remembered.survives(object, slot + 4);
                }
            }
            self.memory[scanned] |= OLD;
            scanned += 1 + (header >> 48) as usize;
        }
        self.memory[old].fill(POISON);
        self.collections += 1;
        self.hand_out(program, top);
    }

    fn forward_word(&mut self, word: u64, top: &mut usize) -> u64 {
        let Some(compression) = self.compression else { return self.forward(word, top) };
        let [low, high] =
            [word & u64::from(u32::MAX), word >> 32].map(|held| match self.whole(held) {
                whole if self.header_index(whole).is_none() => held,
                whole => compression.compress(self.forward(whole, top)).into(),
            });
        high << 32 | low
    }

    fn forward(&mut self, reference: u64, top: &mut usize) -> u64 {
        let Some(index) = self.header_index(reference) else {
            assert_ne!(reference, POISON, "a reference was read from a dead object");
            return reference;
        };
        assert_ne!(index / SPACE_WORDS, self.start / SPACE_WORDS, "a root is stale or repeated");
        let header = self.memory[index];
        assert_ne!(header, POISON, "a root is stale");
        if header & MOVED != MOVED {
            let words = 1 + (header >> 48) as usize;
            self.memory.copy_within(index..index + words, *top);
            self.memory[index] = self.reference(*top + 1) << 8 | MOVED;
            *top += words;
        }
        self.memory[index] >> 8
    }
}

impl Runtime for Heap {
    fn call(
        &mut self,
        program: &Program,
        callee: FuncId,
        given: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        if self.remembered.serve(callee, given) {
            return Ok(Vec::new());
        }
        (self.external)(self, program, given)
    }

    fn allocate(
        &mut self,
        program: &Program,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        let header = header(kind, class, references, bytes);
        let words = 1 + (header >> 48) as usize;
        if self.stress || self.top(program) + words > self.start + SPACE_WORDS {
            self.collect(program);
        }
        let top = self.top(program);
        assert!(top + words <= self.start + SPACE_WORDS, "the test heap is full");
        self.memory[top..top + words].fill(0);
        self.memory[top] = header;
        let null = self.compression.map_or(self.setting.null, |it| {
            u64::from(it.compress(self.setting.null)) * (1 << 32 | 1)
        });
        self.memory[top + 1..][..references as usize].fill(null);
        self.hand_out(program, top + words);
        Ok(self.reference(top + 1))
    }

    fn box_value(&mut self, _: &Program, kind: Kind, value: Datum) -> Result<u64, Stop> {
        Ok(self.immortal(header(kind, None, 0, 8), value.bits()))
    }

    fn poll(&mut self, program: &Program) -> Result<(), Stop> {
        if std::mem::take(&mut self.poll_invalidates) {
            let innermost = program.backtrace().into_iter().find(|it| !it.is_inlined).unwrap();
            self.invalidate(program, |function| function == innermost.function);
        }
        self.collect(program);
        Ok(())
    }

    fn exception_for(&mut self, program: &Program, trap: TrapCode) -> Option<u64> {
        self.collect(program);
        World::exception_for(trap).map(|_| self.setting.null)
    }

    fn deoptimize(
        &mut self,
        program: &Program,
        function: FuncId,
        exit: Exit,
        state: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        match exit {
            Exit::Resume(callee) => Ok(program.call(self, callee, state)?),
            Exit::Deoptimize(id) => {
                self.collect(program);
                let state = self.exchange_null(state);
                Ok(self.exchange_null(&World::deoptimize(&self.env, function, id, &state)))
            }
            _ => panic!("{exit:?} has no frame state"),
        }
    }
}

/// Compiles a module and runs its `@main`.
pub(crate) fn run(
    module: &Module,
    setting: Setting,
    external: Extern,
    arguments: &[Datum],
) -> Result<Vec<Datum>, CallError> {
    let mut heap = Heap { external, ..Heap::new(setting.stress) };
    let program = heap.compile(&mut module.clone(), setting);
    let results = program.call(&mut heap, module.function_named("main").unwrap(), arguments);
    heap.check_barriers();
    results
}

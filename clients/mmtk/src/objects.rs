//! An object is a header, its references, and its bytes. From its low end the header has 8 bits of
//! kind, 8 of class, 24 that count the references, and 24 that count all words after it.
//!
//! Phinch names an object by the address just past its header. MMTk wants an address inside it, even
//! if it has no fields, and so gets the header's. A reference whose low bit is set is a small integer.

use mmtk::util::metadata::side_metadata::GLOBAL_SIDE_METADATA_VM_BASE_ADDRESS;
use mmtk::util::{Address, ObjectReference};
use mmtk::vm::slot;
use phinch::hir::{
    Access, Class, Comparison, Context, Conversion, FuncId, Kind, Module, Repr, Signature, Type,
    Width,
};
use phinch::jit::{ObjectModel, Tag, WriteBarrier};
use std::error::Error;

pub(crate) const WORD: usize = 8;
const MOST_WORDS: u64 = (1 << 24) - 1;
/// A larger object is not made in the allocation buffer.
pub(crate) const SMALL_BYTES: usize = 1 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Header(pub(crate) u64);

impl Header {
    /// Gives nothing if a number does not fit.
    pub(crate) fn new(
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Option<Self> {
        let class = u8::try_from(class.map_or(0, |class| class.index() + 1)).ok()?;
        let words = references.checked_add(bytes.div_ceil(8)).filter(|&it| it <= MOST_WORDS)?;
        Some(Self(kind.index() as u64 | u64::from(class) << 8 | references << 16 | words << 40))
    }

    pub(crate) fn of(object: ObjectReference) -> Self {
        // SAFETY: MMTk asks only of objects that it has not overwritten.
        Self(unsafe { object.to_raw_address().load() })
    }

    pub(crate) fn references(self) -> usize {
        (self.0 >> 16 & MOST_WORDS) as usize
    }

    /// The size of the whole object.
    pub(crate) fn bytes(self) -> usize {
        WORD * (1 + (self.0 >> 40) as usize)
    }
}

/// MMTk's name for what a reference points to, unless it is null or tagged.
pub(crate) fn object_of(reference: u64) -> Option<ObjectReference> {
    let is_address = reference != 0 && !Tag::LOW_BIT.matches(reference);
    // SAFETY: any other reference is just past a header.
    let header = is_address.then(|| unsafe { Address::from_usize(reference as usize - WORD) });
    ObjectReference::from_raw_address(header?)
}

/// The address of a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(pub(crate) Address);

impl slot::Slot for Slot {
    fn load(&self) -> Option<ObjectReference> {
        // SAFETY: a slot is in a live object, or among a stopped thread's roots.
        object_of(unsafe { self.0.load() })
    }

    fn store(&self, object: ObjectReference) {
        // SAFETY: as above.
        unsafe { self.0.store(object.to_raw_address() + WORD) }
    }
}

/// The object model for one module, whose kind `Small` is tagged.
#[derive(Clone)]
pub struct Model {
    small: Option<Kind>,
    barriers: [WriteBarrier; 1],
    /// The barrier's slow path.
    pub(crate) remember: FuncId,
}

impl Model {
    /// Declares the functions of the write barrier in the module.
    ///
    /// MMTk keeps a bit for each word of the heap, which is set for an old object until it is
    /// remembered. The barrier tests that bit.
    pub fn new(module: &mut Module) -> Result<Self, Box<dyn Error>> {
        let told = Signature::new([Type::PTR, Type::PTR], []).no_collect();
        let remember = module.declare_runtime_function("mmtk.remember", told)?;
        let signature = Signature::new([Type::OBJECT, Type::PTR, Repr::Object.ty()], []);
        let barrier = module.declare_function("mmtk.barrier", signature.no_collect())?;

        let mut context = Context::new();
        let mut b = context.build(module, barrier);
        let ([object, slot], slow, done) =
            ([0, 1].map(|it| b.param(it)), b.cold_block(), b.block());
        let address = b.convert(Conversion::Address, Repr::Ptr, object);
        let bits = b.convert(Conversion::Bitcast, Repr::I64, address);
        let header = b.sub(bits, WORD as i64);
        let (byte, word) = (b.ushr(header, 6i64), b.ushr(header, 3i64));
        let byte = b.add(byte, GLOBAL_SIDE_METADATA_VM_BASE_ADDRESS.as_usize() as i64);
        let byte = b.convert(Conversion::Bitcast, Repr::Ptr, byte);
        let (flags, bit) =
            (b.load(Type::I64, byte, Access::at(0).narrow(Width::U8)), b.and(word, 7i64));
        let flags = b.ushr(flags, bit);
        let flag = b.and(flags, 1i64);
        let is_unlogged = b.compare(Comparison::Ne, flag, 0i64);
        b.branch(is_unlogged, slow, done);
        b.switch_to(slow);
        b.call(remember, &[address, slot]);
        b.jump(done);
        b.switch_to(done);
        b.ret_void();

        let barriers = [WriteBarrier::after(module, &b.finish()?)?];
        let types = module.types();
        Ok(Self {
            small: types.kinds().find(|&it| types.kind_name(it) == Some("Small")),
            barriers,
            remember,
        })
    }
}

impl ObjectModel for Model {
    fn kind_offset(&self) -> Option<i32> {
        Some(-8)
    }

    fn class_field(&self) -> Option<Access> {
        Some(Access::at(-7).narrow(Width::U8))
    }

    fn tag(&self, kind: Kind) -> Option<Tag> {
        (Some(kind) == self.small).then_some(Tag::LOW_BIT)
    }

    fn header(&self, kind: Kind, class: Option<Class>, references: u64, bytes: u64) -> Option<u64> {
        let header = Header::new(kind, class, references, bytes)?;
        (header.bytes() <= SMALL_BYTES).then_some(header.0)
    }

    fn write_barriers(&self) -> &[WriteBarrier] {
        &self.barriers
    }
}

//! How the embedder's objects are laid out.

use crate::barrier::WriteBarrier;
use crate::tag::{Form, Tag};
use phinch_hir::{Access, Class, Kind, ObjectId, Repr, Types};

/// What compiled code must know to test, box and allocate objects without calling the runtime.
///
/// A reference is [null](Self::null), a [tagged](Tag) primitive, or the address of an object. Every method
/// has a default that says "there is none", and a function that needs a missing answer is refused.
/// `()` is the model with no answers.
#[allow(unused_variables)]
pub trait ObjectModel: Send + Sync {
    /// The offset from an object's address of the byte that holds its [`Kind::index`].
    fn kind_offset(&self) -> Option<i32> {
        None
    }

    /// Where an object holds one more than its [`Class::index`], or 0 if it has no class.
    /// The number has 32 bits unless the access is narrow.
    fn class_field(&self) -> Option<Access> {
        None
    }

    /// The offset of a byte, and a mask of bits in it that are 0 just in mortal objects.
    /// Only a test for a lifetime, such as `is %x, Pair<mortal>`, needs it.
    fn immortal_flag(&self) -> Option<(i32, u8)> {
        None
    }

    /// How a kind that is immortal and boxes a primitive keeps it in the reference itself.
    /// If any kind has a low tag, objects are aligned to 8 bytes.
    fn tag(&self, kind: Kind) -> Option<Tag> {
        None
    }

    /// The offset of the primitive in a box that is not tagged. A mortal box is allocated as an
    /// object with no references and just enough bytes.
    fn box_offset(&self) -> u16 {
        0
    }

    /// The reference to a known object.
    fn object(&self, object: ObjectId) -> Option<u64> {
        None
    }

    /// The header of a new object, if compiled code may make it in the
    /// allocation buffer. It takes a word for the header,
    /// then its references, then its bytes rounded up to words; its address is just past the
    /// header. Any other object comes from `Runtime::allocate`.
    fn header(&self, kind: Kind, class: Option<Class>, references: u64, bytes: u64) -> Option<u64> {
        None
    }

    /// What runs beside each store of a reference into an object, in order.
    fn write_barriers(&self) -> &[WriteBarrier] {
        &[]
    }

    /// The low bits, up to 7, that a reference adds to its object's address, so that a primitive can
    /// have [a tag of zero](Tag::zero). Offsets still count from the address. The runtime gives and
    /// gets references, with this tag.
    fn object_tag(&self) -> u8 {
        0
    }

    /// The word for null, which matches no tag and is below any high one. If it is not 0, then it stands for null in each
    /// `Datum` that passes to or from compiled code, and the runtime fills new objects with it.
    fn null(&self) -> u64 {
        0
    }

    /// How `load.u32` and `store.u32` keep a reference in 32 bits. Each word of references that `new`
    /// counts then holds two of those.
    fn compression(&self) -> Option<Compression> {
        None
    }
}

impl ObjectModel for () {}

/// References of 32 bits, into one aligned window of memory that has every object, immortal ones too.
///
/// Null and tagged primitives are compressed in the same way. A primitive that is stored must fit,
/// as a signed number, in the bits that its tag leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    pub(crate) base: u64,
    pub(crate) shift: u8,
}

impl Compression {
    /// The window of `4 << shift` GiB that `address` is in. A shift is at most 4, and objects are
    /// aligned to `1 << shift`. A model that has any tag needs a shift of 0.
    pub const fn around(address: u64, shift: u8) -> Self {
        Self { base: address & u64::MAX.unbounded_shl(32 + shift as u32), shift }
    }

    /// The 32 bits for any reference.
    pub const fn compress(self, reference: u64) -> u32 {
        reference.unbounded_shr(self.shift as u32) as u32
    }

    /// The reference for 32 bits that are neither null's nor a primitive's.
    pub const fn decompress(self, narrow: u32) -> u64 {
        self.base | (narrow as u64).unbounded_shl(self.shift as u32)
    }
}

/// The kind's tag. Only an immortal kind has one.
pub(crate) fn tag_of(types: &Types, model: &dyn ObjectModel, kind: Kind) -> Option<Tag> {
    if types.kind_type(kind).may_be_mortal() { None } else { model.tag(kind) }
}

pub(crate) fn tags(types: &Types, model: &dyn ObjectModel) -> impl Iterator<Item = (Kind, Tag)> {
    types.kinds().filter_map(move |kind| Some((kind, tag_of(types, model, kind)?)))
}

/// The tagged kinds whose boxes the optimiser may see through. A low tag cuts bits off an `f64`.
pub(crate) fn faithful_tags(types: &Types, model: &dyn ObjectModel) -> impl Iterator<Item = Kind> {
    let is_faithful = move |&(kind, tag): &(Kind, Tag)| {
        matches!(tag.0, Form::Double(_)) || types.boxed_repr(kind) != Some(Repr::F64)
    };
    tags(types, model).filter(is_faithful).map(|it| it.0)
}

/// An offset from an object's address, as one from the reference to it.
pub(crate) fn past_tag(model: &dyn ObjectModel, offset: i32) -> i32 {
    offset.wrapping_sub(model.object_tag().into())
}

/// Why a function that needs this method's answer is refused.
pub(crate) fn lacks(method: &str) -> String {
    format!("it needs `ObjectModel::{method}`; see `Options::object_model` for how to supply it")
}

/// Says why, if the model's answers cannot all hold.
pub(crate) fn check(types: &Types, model: &dyn ObjectModel) -> Result<(), String> {
    let (object_tag, null, compression) = (model.object_tag(), model.null(), model.compression());
    let is_plain = |(_, tag): (Kind, Tag)| matches!(tag.0, Form::Low { tag: 1.., .. });
    if (object_tag, null, compression) == (0, 0, None) && tags(types, model).all(is_plain) {
        return Ok(());
    }
    let shift = compression.map_or(0, |it| it.shift);
    if object_tag > Tag::MASK {
        return Err("the object model's tag for objects is more than 7".into());
    }
    if shift > 4 || shift > 0 && (object_tag != 0 || tags(types, model).next().is_some()) {
        return Err("the object model's compression has a shift above 4, or one beside tags".into());
    }
    for (kind, tag) in tags(types, model) {
        let mut others = tags(types, model).filter(|it| it.0 != kind).map(|it| it.1);
        let is_double = matches!(tag.0, Form::Double(_));
        let reason = match tag.0 {
            _ if tag.matches(null) => "matches null; see `ObjectModel::null`",
            _ if tag.range().is_some_and(|range| null > *range.end()) => "is below null",
            Form::Low { .. } if tag.matches(object_tag.into()) => {
                "matches objects; see `ObjectModel::object_tag`"
            }
            _ if others
                .any(|it| it.overlaps(tag) || it.range().is_some() != tag.range().is_some()) =>
            {
                "can match the same word as another kind's"
            }
            _ if is_double != (types.boxed_repr(kind) == Some(Repr::F64)) => {
                "must be a `Tag::double` just if the kind boxes `f64`"
            }
            _ if compression.is_some() && !matches!(tag.0, Form::Low { shift: ..32, .. }) => {
                "leaves no room in a compressed reference"
            }
            _ => continue,
        };
        return Err(format!("the tag of `{}` {reason}", types.display(types.kind_type(kind))));
    }
    Ok(())
}

//! What a reference looks like: the object model.

use crate::header::{self, Counts, Header, WORD, word_at};
use crate::known::KnownObjects;
use phinch_hir::{Access, Class, Datum, Kind, ObjectId, Repr, Type, Types};
use phinch_jit::{ObjectModel, Tag};
use std::sync::Arc;

/// How one [`Heap`](crate::Heap) lays out its objects. Compile with a clone of it as the
/// [object model](phinch_jit::Options::object_model).
///
/// An object has a header of one word, then its references, then its bytes. An immortal kind that
/// boxes an `i32`, a `bool` or an `f32` is tagged. Known objects have no fields, and an access to
/// one faults.
#[derive(Clone, Debug)]
pub struct Layout {
    tags: Vec<(Kind, Tag)>,
    known: Arc<KnownObjects>,
}

impl Layout {
    pub(crate) fn new(types: &Types) -> Self {
        let candidates = [
            (Repr::I32, Tag::LOW_BIT),
            (Repr::Bool, const { tag(2) }),
            (Repr::F32, const { tag(4) }),
        ];
        let tags = candidates.into_iter().filter_map(|(repr, tag)| {
            types
                .box_kind(repr)
                .filter(|&kind| !types.kind_type(kind).may_be_mortal())
                .zip(Some(tag))
        });
        let known = types.objects().map(|object| {
            let kind = types.object_type(object).kind_mask().trailing_zeros();
            Header::immortal(Kind::new(kind as usize), types.object_class(object), 0)
        });
        Self { tags: tags.collect(), known: Arc::new(KnownObjects::new(known)) }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn known(&self) -> &KnownObjects {
        &self.known
    }

    fn tag_of(&self, reference: u64) -> Option<(Kind, Tag)> {
        self.tags.iter().copied().find(|(_, tag)| tag.matches(reference))
    }

    /// The narrowest type of what `reference` refers to.
    ///
    /// # Safety
    /// It is a [current](crate::Heap#references) reference of this layout's heap.
    pub unsafe fn type_of(&self, types: &Types, reference: u64) -> Type {
        if reference == 0 {
            Type::NULL
        } else if let Some((kind, _)) = self.tag_of(reference) {
            types.instance_type(kind, None, false)
        } else if let Some(object) = self.known.object_at(reference) {
            types.object_type(object)
        } else {
            // SAFETY: any other current reference is the address of an object, past its header.
            let header = Header(unsafe { *word_at(reference - WORD) });
            types.instance_type(header.kind(), header.class(), !header.is_immortal())
        }
    }

    /// The primitive in a box.
    ///
    /// # Safety
    /// `reference` is a [current](crate::Heap#references) reference to a box of this layout's heap.
    pub unsafe fn unbox(&self, repr: Repr, reference: u64) -> Datum {
        let bits = match self.tag_of(reference) {
            Some((_, tag)) => tag.unpack(reference),
            // SAFETY: a box that is not tagged has one word.
            None => unsafe { *word_at(reference) },
        };
        Datum::from_bits(repr, bits)
    }
}

impl ObjectModel for Layout {
    fn kind_offset(&self) -> Option<i32> {
        Some(header::KIND_OFFSET)
    }

    fn class_field(&self) -> Option<Access> {
        Some(Access::at(header::CLASS_OFFSET))
    }

    fn immortal_flag(&self) -> Option<(i32, u8)> {
        Some((header::FLAGS_OFFSET, header::IS_IMMORTAL as u8))
    }

    fn tag(&self, kind: Kind) -> Option<Tag> {
        self.tags.iter().find(|entry| entry.0 == kind).map(|entry| entry.1)
    }

    fn object(&self, object: ObjectId) -> Option<u64> {
        self.known.address(object)
    }

    fn header(&self, kind: Kind, class: Option<Class>, references: u64, bytes: u64) -> Option<u64> {
        let counts = Counts::new(references, bytes).filter(|counts| !counts.is_large())?;
        Some(Header::new(kind, class, counts).0)
    }
}

/// A tag below a shift of three. As a constant, a wrong one does not compile.
const fn tag(bits: u8) -> Tag {
    let Ok(tag) = Tag::checked(bits, 3) else { panic!("a tag is from 1 to 7") };
    tag
}

//! The embedder's own kinds, unions, classes and known objects.

use std::collections::HashMap;
use std::fmt;

use super::hierarchy::Hierarchy;
use super::{Refinement, Repr, Type};
use crate::entity::{Class, Kind, ObjectId, Table};

/// Why a declaration was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeclareError {
    /// The name is taken.
    Duplicate(String),
    /// The kind would be one more than [`Types::MAX_KINDS`].
    TooManyKinds(String),
    /// The declaration contradicts itself or an earlier one.
    Invalid {
        /// What was being declared.
        name: String,
        /// The rule that it breaks.
        reason: &'static str,
    },
}

impl fmt::Display for DeclareError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Duplicate(name) => write!(f, "`{name}` is already declared"),
            Self::TooManyKinds(name) => write!(
                f,
                "no room for the kind `{name}`: the limit is {}, but classes have none",
                Types::MAX_KINDS
            ),
            Self::Invalid { name, reason } => write!(f, "cannot declare `{name}`: {reason}"),
        }
    }
}

impl std::error::Error for DeclareError {}

fn require(holds: bool, name: &str, reason: &'static str) -> Result<(), DeclareError> {
    if holds { Ok(()) } else { Err(DeclareError::Invalid { name: name.into(), reason }) }
}

/// The properties of a leaf kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindOptions {
    pub(crate) immortal: bool,
    pub(crate) boxes: Option<Repr>,
}

impl KindOptions {
    /// No object of the kind is ever moved or freed, or needs allocating: a tagged integer, say.
    pub fn immortal(self) -> Self {
        Self { immortal: true, ..self }
    }

    /// `box` turns a `repr` into an object of this kind, and `unbox` turns it back.
    pub fn boxes(self, repr: Repr) -> Self {
        Self { boxes: Some(repr), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) ty: Type,
    /// A class's parent, or an object's class.
    pub(crate) class: Option<Class>,
}

/// The embedder's vocabulary of types, and the lattice operations over it.
///
/// ```
/// # use phinch_hir::{Type, Types};
/// let mut types = Types::default();
/// let pair = types.declare_kind("Pair")?;
/// let text = types.declare_kind("Text")?;
/// let either = types.declare_union("Either", &[pair, text, Type::NULL])?;
/// assert!(types.is_subtype(pair, either));
/// assert_eq!(types.difference(either, text), pair.or_null());
/// assert_eq!(types.meet(pair, text), Type::BOTTOM);
/// # Ok::<(), phinch_hir::DeclareError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Types {
    pub(crate) kinds: Table<Kind, Declared>,
    pub(crate) classes: Table<Class, Declared>,
    pub(crate) objects: Table<ObjectId, Declared>,
    pub(crate) unions: Vec<Declared>,
    pub(super) hierarchy: Hierarchy,
    boxes: [Option<Kind>; Repr::ALL.len()],
    by_name: HashMap<String, Type>,
}

impl Types {
    /// How many leaf kinds can be declared.
    pub const MAX_KINDS: usize = 50;

    /// Declares a leaf kind of heap object. Every object has exactly one kind.
    pub fn declare_kind(&mut self, name: &str) -> Result<Type, DeclareError> {
        self.declare_kind_with(name, KindOptions::default())
    }

    /// Declares a leaf kind that is immortal or boxes a primitive.
    pub fn declare_kind_with(
        &mut self,
        name: &str,
        options: KindOptions,
    ) -> Result<Type, DeclareError> {
        let kind = Kind::new(self.kinds.len());
        if kind.index() == Self::MAX_KINDS {
            return Err(DeclareError::TooManyKinds(name.into()));
        }
        if let Some(repr) = options.boxes {
            let primitive = !matches!(repr, Repr::Object | Repr::Field);
            require(primitive, name, "only a primitive can be boxed")?;
            require(self.box_kind(repr).is_none(), name, "another kind boxes that primitive")?;
        }
        let ty = Type::from_kind_mask(1 << kind.0).with_lifetimes(!options.immortal, true);
        let declared = self.claim(name, ty, None)?;
        self.kinds.push(declared);
        if let Some(repr) = options.boxes {
            self.boxes[repr as usize] = Some(kind);
        }
        Ok(ty)
    }

    /// Names the join of `members`.
    pub fn declare_union(&mut self, name: &str, members: &[Type]) -> Result<Type, DeclareError> {
        let ty = members.iter().fold(Type::BOTTOM, |all, &member| self.join(all, member));
        let declared = self.claim(name, ty, None)?;
        self.unions.push(declared);
        Ok(ty)
    }

    /// Declares a class whose instances are in `base`: some kinds, or a class to inherit from.
    /// Returns the type of its instances and its subclasses'.
    pub fn declare_class(&mut self, name: &str, base: Type) -> Result<Type, DeclareError> {
        let objects = base.repr() == Some(Repr::Object) && !base.may_be_null();
        let (open, parent) = match base.refinement() {
            Some(Refinement::Class(parent)) => (true, Some(parent)),
            other => (other.is_none(), None),
        };
        require(objects && open, name, "a class's base is some kinds or another class")?;
        let ty = base.refined(Some(Refinement::Class(Class::new(self.classes.len()))));
        let declared = self.claim(name, ty, parent)?;
        self.classes.push(declared);
        self.hierarchy.push(parent);
        Ok(ty)
    }

    /// Declares one immortal object, whose address the host supplies. `ty` is its kind or class.
    pub fn declare_object(&mut self, name: &str, ty: Type) -> Result<ObjectId, DeclareError> {
        let object = ObjectId::new(self.objects.len());
        let class = self.instance_of(ty).map(|(_, class)| class);
        let ty = ty.with_lifetimes(false, true).refined(Some(Refinement::Object(object)));
        require(class.is_some(), name, "an object has exactly one kind")?;
        let declared = self.claim(name, ty, class.flatten())?;
        self.objects.push(declared);
        Ok(object)
    }

    fn claim(
        &mut self,
        name: &str,
        ty: Type,
        class: Option<Class>,
    ) -> Result<Declared, DeclareError> {
        if self.named(name).is_some() {
            return Err(DeclareError::Duplicate(name.into()));
        }
        self.by_name.insert(name.into(), ty);
        Ok(Declared { name: name.into(), ty, class })
    }

    /// The built-in type, kind, union, class or object with this name.
    pub fn named(&self, name: &str) -> Option<Type> {
        match name {
            "never" => Some(Type::BOTTOM),
            "null" => Some(Type::NULL),
            "object" => Some(Type::OBJECT),
            _ => Repr::from_name(name).map(Repr::ty).or_else(|| self.by_name.get(name).copied()),
        }
    }

    /// `ty` without the instances of its class's subclasses.
    pub fn exact(&self, ty: Type) -> Type {
        match ty.refinement() {
            Some(Refinement::Class(class)) => ty.refined(Some(Refinement::ExactClass(class))),
            _ => ty,
        }
    }

    /// The kind and class of a fresh object of type `ty`, if `ty` names exactly one kind.
    pub fn instance_of(&self, ty: Type) -> Option<(Kind, Option<Class>)> {
        let class = match ty.refinement() {
            None => None,
            Some(Refinement::Class(class) | Refinement::ExactClass(class)) => Some(class),
            Some(_) => return None,
        };
        let single = ty.kind_mask().is_power_of_two() && ty.primitives().is_bottom();
        (single && !ty.may_be_null()).then(|| (Kind(ty.kind_mask().trailing_zeros()), class))
    }

    /// The narrowest type of an object of `kind` and exactly `class`, of the given lifetime.
    /// [`Host::type_of`](crate::Host::type_of) answers with this.
    pub fn instance_type(&self, kind: Kind, class: Option<Class>, mortal: bool) -> Type {
        let ty = self.kind_type(kind).with_lifetimes(mortal, !mortal);
        ty.refined(class.map(Refinement::ExactClass))
    }

    /// Every declared kind.
    pub fn kinds(&self) -> impl ExactSizeIterator<Item = Kind> + use<> {
        (0..self.kinds.len()).map(Kind::new)
    }

    /// Every declared class. A parent comes before its subclasses.
    pub fn classes(&self) -> impl ExactSizeIterator<Item = Class> + use<> {
        (0..self.classes.len()).map(Class::new)
    }

    /// Every declared object.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = ObjectId> + use<> {
        (0..self.objects.len()).map(ObjectId::new)
    }

    /// The objects of `kind`.
    pub fn kind_type(&self, kind: Kind) -> Type {
        self.kinds.get(kind).map_or(Type::BOTTOM, |kind| kind.ty)
    }

    /// The name that `kind` was declared with.
    pub fn kind_name(&self, kind: Kind) -> Option<&str> {
        self.kinds.get(kind).map(|kind| kind.name.as_str())
    }

    /// The kind that boxes `repr`.
    pub fn box_kind(&self, repr: Repr) -> Option<Kind> {
        self.boxes[repr as usize]
    }

    /// The primitive that `kind` boxes.
    pub fn boxed_repr(&self, kind: Kind) -> Option<Repr> {
        Repr::ALL.iter().copied().find(|&repr| self.box_kind(repr) == Some(kind))
    }

    /// The name that `class` was declared with.
    pub fn class_name(&self, class: Class) -> Option<&str> {
        self.classes.get(class).map(|class| class.name.as_str())
    }

    /// The class that `class` inherits from.
    pub fn parent(&self, class: Class) -> Option<Class> {
        self.classes.get(class)?.class
    }

    /// Whether `class` is `ancestor` or inherits from it.
    pub fn is_subclass(&self, class: Class, ancestor: Class) -> bool {
        self.hierarchy.is_subclass(class, ancestor)
    }

    /// The type whose only member is `object`.
    pub fn object_type(&self, object: ObjectId) -> Type {
        self.objects.get(object).map_or(Type::BOTTOM, |object| object.ty)
    }

    /// The name that `object` was declared with.
    pub fn object_name(&self, object: ObjectId) -> Option<&str> {
        self.objects.get(object).map(|object| object.name.as_str())
    }

    /// The exact class of `object`, if it has one.
    pub fn object_class(&self, object: ObjectId) -> Option<Class> {
        self.objects.get(object)?.class
    }
}

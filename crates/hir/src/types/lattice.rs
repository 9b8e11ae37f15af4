//! Subtyping, join, meet and difference.

use super::{KINDS, LIFETIMES, NULL, PRIMITIVES, Refinement, TAG, Type, Types};
use crate::entity::Class;

impl Types {
    /// Whether every member of `a` is a member of `b`.
    #[inline]
    pub fn is_subtype(&self, a: Type, b: Type) -> bool {
        a.bits & !b.bits & !TAG == 0
            && (b.bits & TAG == 0
                || a.without_null().is_bottom()
                || self.implies(a.refinement(), b.refinement()))
    }

    /// The least type that has the members of both.
    #[inline]
    pub fn join(&self, a: Type, b: Type) -> Type {
        if (a.bits | b.bits) & TAG == 0 {
            return Type::from_bits(a.bits | b.bits);
        }
        self.join_refined(a, b)
    }

    fn join_refined(&self, a: Type, b: Type) -> Type {
        if a == b || b.without_null().is_bottom() {
            return Type { bits: a.bits | b.bits, ..a };
        }
        if a.without_null().is_bottom() {
            return Type { bits: a.bits | b.bits, ..b };
        }
        let common =
            a.refinement().zip(b.refinement()).and_then(|(a, b)| self.common_ancestor(a, b));
        Type::from_bits((a.bits | b.bits) & !TAG).refined(common)
    }

    fn common_ancestor(&self, a: Refinement, b: Refinement) -> Option<Refinement> {
        if a == b {
            return Some(a);
        }
        let ((first, is_exact), second) = (self.class_of(a)?, self.class_of(b)?);
        if is_exact && second == (first, true) {
            return Some(Refinement::ExactClass(first));
        }
        self.hierarchy.common_ancestor(first, second.0).map(Refinement::Class)
    }

    /// The greatest type whose members are in both.
    pub fn meet(&self, a: Type, b: Type) -> Type {
        let shared = Type::from_bits(a.bits & b.bits & !TAG);
        if self.implies(a.refinement(), b.refinement()) {
            shared.refined(a.refinement())
        } else if self.implies(b.refinement(), a.refinement()) {
            shared.refined(b.refinement())
        } else {
            Type::from_bits(shared.bits & NULL)
        }
    }

    /// A subtype of `a` with every member of `a` that is not in `b`. Where no type has exactly
    /// those members, some of `b`'s stay.
    pub fn difference(&self, a: Type, b: Type) -> Type {
        let mut removed = NULL;
        if self.implies(a.refinement(), b.refinement()) {
            removed |= PRIMITIVES;
            if a.bits & !b.bits & LIFETIMES == 0 {
                removed |= KINDS;
            }
            if a.bits & !b.bits & KINDS == 0 {
                removed |= LIFETIMES;
            }
        }
        a.with_bits(a.bits & !(b.bits & removed))
    }

    /// Whether `wide` is `narrow` or an ancestor of it. Refinements form a tree: an object is under
    /// its exact class, that is under the class, and a class is under its parent.
    fn implies(&self, narrow: Option<Refinement>, wide: Option<Refinement>) -> bool {
        if wide.is_none() || wide == narrow {
            return true;
        }
        match (narrow.and_then(|narrow| self.class_of(narrow)), wide) {
            (Some((class, _)), Some(Refinement::Class(wide))) => self.is_subclass(class, wide),
            (Some(found), Some(Refinement::ExactClass(wide))) => found == (wide, true),
            _ => false,
        }
    }

    /// The class of a refinement's members, and whether they have exactly that one.
    fn class_of(&self, refinement: Refinement) -> Option<(Class, bool)> {
        match refinement {
            Refinement::Object(object) => Some((self.object_class(object)?, true)),
            Refinement::ExactClass(class) => Some((class, true)),
            Refinement::Class(class) => Some((class, false)),
            Refinement::Int(_) | Refinement::Float(_) => None,
        }
    }
}

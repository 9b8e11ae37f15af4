//! Subtyping, join, meet and difference.

use super::{KINDS, LIFETIMES, NULL, PRIMITIVES, Refinement, TAG, Type, Types};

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
        let common = self.common_ancestor(a.refinement(), b.refinement());
        Type::from_bits((a.bits | b.bits) & !TAG).refined(common)
    }

    fn common_ancestor(
        &self,
        mut a: Option<Refinement>,
        mut b: Option<Refinement>,
    ) -> Option<Refinement> {
        // Less for an ancestor than for its descendants, as a class is declared after its parent.
        let rank = |refinement| match refinement {
            Refinement::Class(class) => (0, class.index()),
            Refinement::ExactClass(_) => (1, 0),
            _ => (2, 0),
        };
        while a != b {
            let deeper = if rank(a?) > rank(b?) { &mut a } else { &mut b };
            *deeper = self.widen((*deeper)?);
        }
        a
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

    /// Refinements form a tree; this asks whether `wide` is `narrow` or an ancestor of it.
    fn implies(&self, narrow: Option<Refinement>, wide: Option<Refinement>) -> bool {
        wide.is_none_or(|wide| {
            std::iter::successors(narrow, |&step| self.widen(step)).any(|step| step == wide)
        })
    }

    /// The parent in the tree of refinements.
    fn widen(&self, refinement: Refinement) -> Option<Refinement> {
        match refinement {
            Refinement::Object(object) => self.object_class(object).map(Refinement::ExactClass),
            Refinement::ExactClass(class) => Some(Refinement::Class(class)),
            Refinement::Class(class) => self.parent(class).map(Refinement::Class),
            Refinement::Int(_) | Refinement::Float(_) => None,
        }
    }
}

//! Where a load or a store reaches, and whether two may overlap.
//!
//! An access through an object stays inside that object, and one through a stack slot inside that
//! slot. So `[%a + 8]` and `[%b + 16]` are apart whether or not `%a` and `%b` are the same object.

use phinch_hir::{
    Access, BinaryOp, Definition, Environment, Function, Inst, Op, Repr, Type, UnaryOp, Value,
    Width,
};

use crate::range::Range;
use crate::side::source;

/// How many constant terms of an address are looked through.
const CONSTANT_TERMS: usize = 2;
/// An index within this range cannot make an address wrap round.
const NEAR: Range = Range::new(-1 << 48, 1 << 48);

/// A load's or a store's bytes, at a constant distance from an address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) address: Value,
    pub(crate) offset: i32,
    pub(crate) bytes: u8,
    pub(crate) access: Access,
}

/// What the caller knows of values.
pub(crate) trait Knowledge {
    /// The same for any two values that are known to be equal.
    fn identity(&self, value: Value) -> Value {
        value
    }

    fn range(&self, _: Value) -> Range {
        Range::ALL
    }
}

impl Knowledge for () {}

impl Place {
    /// `None` unless the instruction is a load or a store.
    #[inline]
    pub(crate) fn of(func: &Function, inst: Inst) -> Option<Self> {
        let (access, mut address, moved) = match (func.op(inst), func.operands(inst)) {
            (Op::Load(access, _), &[address]) => (access, address, func.results(inst)[0]),
            (Op::Store(access), &[address, value]) => (access, address, value),
            _ => return None,
        };
        let mut offset = access.offset();
        for _ in 0..CONSTANT_TERMS {
            let Some((base, term)) = terms(func, address) else { break };
            let term = func.constant(term).and_then(|bits| i32::try_from(bits as i64).ok());
            let Some(total) = term.and_then(|term| term.checked_add(offset)) else { break };
            (address, offset) = (base, total);
        }
        Some(Self { address, offset, bytes: access.bytes(func.repr(moved)), access })
    }

    /// The offsets of the bytes from the address.
    fn span(self) -> Range {
        Range::new(self.offset.into(), i64::from(self.offset) + i64::from(self.bytes) - 1)
    }

    /// What the address is an index into, and the offsets from it that the bytes may have.
    fn extent(self, func: &Function, known: &impl Knowledge) -> (Value, Range) {
        let Some((base, index)) = terms(func, self.address) else {
            return (self.address, self.span());
        };
        let index = Some(known.range(index)).filter(|index| index.within(NEAR));
        let span = index.and_then(|it| Range::exact(BinaryOp::Add, it, self.span(), Repr::I64));
        (base, span.unwrap_or(Range::ALL))
    }

    /// Whether the bytes may be in an object of this type. A raw pointer is taken to be in none.
    pub(crate) fn may_be_in(self, ty: Type, (env, func): (&Environment, &Function)) -> bool {
        let base = terms(func, self.address).map_or(self.address, |(base, _)| base);
        func.repr(base) == Repr::Field || !env.types().meet(func.ty(base), ty).is_bottom()
    }

    pub(crate) fn may_overlap(
        self,
        other: Self,
        (env, func): (&Environment, &Function),
        known: &impl Knowledge,
    ) -> bool {
        if let (Some(one), Some(another)) = (self.access.region(), other.access.region())
            && one != another
        {
            return false;
        }
        let meet = |a: Range, b: Range| a.low <= b.high && b.low <= a.high;
        if known.identity(self.address) == known.identity(other.address) {
            return meet(self.span(), other.span());
        }
        let ((a, a_span), (b, b_span)) = (self.extent(func, known), other.extent(func, known));
        let (a_type, b_type) = (func.ty(a).without_null(), func.ty(b).without_null());
        let (a, b) = (known.identity(a), known.identity(b));
        if a == b {
            return meet(a_span, b_span);
        }
        if func.repr(a) == Repr::Object && func.repr(b) == Repr::Object {
            let may_be_one = !env.types().meet(a_type, b_type).is_bottom();
            return may_be_one && meet(a_span, b_span) && !are_made_apart(func, a, b);
        }
        // A raw pointer plus an index may be anywhere: the index may be the distance to a slot.
        // So may an index from stack memory, of which Cranelift's IR promises nothing.
        let strays = |base, place: Self| {
            func.repr(base) == Repr::Ptr
                && !matches!(source(func, base), Some((Op::StackSlot(_), _)))
                && terms(func, place.address).is_some()
        };
        func.repr(a) != func.repr(b)
            || strays(a, self)
            || strays(b, other)
            || !are_made_apart(func, a, b)
    }
}

/// Makes a narrow load give the low bytes of `stored`, extended as it would have them.
pub(crate) fn extend_instead(func: &mut Function, load: Inst, stored: Value, width: Width) {
    let extension = match width.bytes() {
        1 => UnaryOp::Extend8,
        2 => UnaryOp::Extend16,
        _ => UnaryOp::Extend32,
    };
    if width.is_signed() {
        func.replace(load, Op::Unary(extension), &[stored]);
    } else {
        let repr = func.repr(func.results(load)[0]);
        let mask = func.add_literal(repr, Range::of_width(width).high as u64);
        func.replace(load, Op::Binary(BinaryOp::And), &[stored, mask]);
    }
}

/// The base and the offset of an address that is their sum.
#[inline]
pub(crate) fn terms(func: &Function, address: Value) -> Option<(Value, Value)> {
    match source(func, address)? {
        (Op::Field | Op::Binary(BinaryOp::Add), &[base, offset]) => Some((base, offset)),
        _ => None,
    }
}

fn is_fresh(func: &Function, value: Value) -> bool {
    matches!(source(func, value), Some((Op::New(_) | Op::StackSlot(_) | Op::StackMemory { .. }, _)))
}

/// Whether one of two different values is fresh memory that the other cannot point to.
fn are_made_apart(func: &Function, a: Value, b: Value) -> bool {
    let is_fresh = |value| is_fresh(func, value);
    let is_parameter = |value| matches!(func.definition(value), Definition::Param(_));
    is_fresh(a) && (is_fresh(b) || is_parameter(b)) || is_fresh(b) && is_parameter(a)
}

//! How one of Cranelift's values is held in HIR, and the conversions between those forms.
//!
//! A value stays in the form that made it, and each use asks for the form that it needs. So a
//! comparison reaches its branch as a `bool`, and an offset reaches its load as a displacement.

use super::{Kind, Translator};
use phinch_hir::{Conversion, Repr, UnaryOp, Value};

#[derive(Clone, Copy)]
pub(super) struct Held {
    pub(super) kind: Kind,
    pub(super) form: Form,
    pub(super) low: Value,
    /// The upper half of an `i128`. Of an `i64`, its other form if that is at hand: a `ptr` for an
    /// integer, and an integer for a pointer. Otherwise `low`.
    pub(super) high: Value,
    /// What is still to be added to a pointer.
    pub(super) displacement: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// As the kind's `repr`. A narrow integer has zeros above it.
    Exact,
    /// A narrow integer with any bits above it.
    Loose,
    /// An integer of at most 64 bits that is 0 or 1, as a `bool`.
    Flag,
    /// An `i64`, as a `ptr`.
    Pointer,
}

impl Held {
    #[inline]
    fn new(kind: Kind, form: Form, low: Value) -> Self {
        Self { kind, form, low, high: low, displacement: 0 }
    }

    #[inline]
    pub(super) fn exact(kind: Kind, value: Value) -> Self {
        Self::new(kind, Form::Exact, value)
    }

    /// A value of the kind's `repr`, of which only the kind's own bits count.
    #[inline]
    pub(super) fn loose(kind: Kind, value: Value) -> Self {
        Self::new(kind, if kind.is_narrow() { Form::Loose } else { Form::Exact }, value)
    }

    #[inline]
    pub(super) fn flag(kind: Kind, value: Value) -> Self {
        Self::new(kind, Form::Flag, value)
    }

    #[inline]
    pub(super) fn pointer(value: Value) -> Self {
        Self::new(Kind::I64, Form::Pointer, value)
    }

    pub(super) fn pair(low: Value, high: Value) -> Self {
        Self { high, ..Self::exact(Kind::I128, low) }
    }
}

impl Translator<'_> {
    /// An integer of this value, or a float of these bits.
    #[inline]
    pub(super) fn constant(&mut self, kind: Kind, bits: i64) -> Held {
        let low = self.b.literal(kind.repr(), bits as u64 & kind.mask());
        if kind == Kind::I128 {
            return Held::pair(low, self.b.i64(bits >> 63));
        }
        Held::exact(kind, low)
    }

    /// Its bits, with zeros above them, if it is a literal of at most 64.
    #[inline]
    pub(super) fn known(&self, held: Held) -> Option<u64> {
        let bits = self.b.function().constant(held.low)?;
        let is_plain = matches!(held.form, Form::Exact | Form::Loose) && held.kind != Kind::I128;
        is_plain.then(|| bits & held.kind.mask())
    }

    /// As its kind's `repr`, with any bits above a narrow integer. Of an `i128`, the low half.
    #[inline]
    pub(super) fn bits(&mut self, held: Held) -> Value {
        match held.form {
            Form::Exact | Form::Loose => held.low,
            Form::Flag | Form::Pointer => self.converted(held),
        }
    }

    fn converted(&mut self, held: Held) -> Value {
        if held.form == Form::Flag {
            return self.b.convert(Conversion::ZeroExtend, held.kind.repr(), held.low);
        }
        if held.high != held.low && held.displacement == 0 {
            return held.high;
        }
        let pointer = self.pointer(held);
        self.b.convert(Conversion::Bitcast, Repr::I64, pointer)
    }

    /// As [`bits`](Self::bits), with zeros above a narrow integer.
    #[inline]
    pub(super) fn unsigned(&mut self, held: Held) -> Value {
        match held.form {
            Form::Loose => self.b.and(held.low, held.kind.mask() as i64),
            _ => self.bits(held),
        }
    }

    /// As [`bits`](Self::bits), with copies of the sign above a narrow integer.
    #[inline]
    pub(super) fn signed(&mut self, held: Held) -> Value {
        if !held.kind.is_narrow() || held.form == Form::Flag {
            return self.bits(held);
        }
        match (self.known(held), held.kind) {
            (Some(bits), Kind::I8) => self.b.i32((bits as i8).into()),
            (Some(bits), _) => self.b.i32((bits as i16).into()),
            (None, Kind::I8) => self.b.unary(UnaryOp::Extend8, held.low),
            (None, _) => self.b.unary(UnaryOp::Extend16, held.low),
        }
    }

    #[inline]
    pub(super) fn extended(&mut self, held: Held, signed: bool) -> Value {
        if signed { self.signed(held) } else { self.unsigned(held) }
    }

    /// As a `ptr`.
    #[inline]
    pub(super) fn pointer(&mut self, held: Held) -> Value {
        match (held.form, held.displacement) {
            (Form::Pointer, 0) => held.low,
            (Form::Pointer, displacement) => self.b.add(held.low, i64::from(displacement)),
            _ if held.high != held.low && held.kind == Kind::I64 => held.high,
            _ => match self.known(held) {
                Some(address) => self.b.ptr(address),
                None => {
                    let bits = self.bits(held);
                    self.cast_to_pointer(bits)
                }
            },
        }
    }

    /// A pointer plus a constant, which takes no instruction while it fits a displacement.
    #[inline]
    pub(super) fn displaced(&mut self, pointer: Held, by: i64) -> Held {
        let total = by.wrapping_add(pointer.displacement.into());
        match i32::try_from(total) {
            Ok(displacement) => Held { displacement, ..pointer },
            Err(_) => Held::pointer(self.b.add(pointer.low, total)),
        }
    }

    /// Whether an integer is other than zero, as a `bool`.
    #[inline]
    pub(super) fn truth(&mut self, held: Held) -> Value {
        if held.form == Form::Flag {
            return held.low;
        }
        let bits = match held.kind {
            Kind::I128 => self.b.or(held.low, held.high),
            _ => self.unsigned(held),
        };
        self.b.ne(bits, 0)
    }

    /// An integer with more bits, or as many.
    #[inline]
    pub(super) fn widen(&mut self, held: Held, to: Kind, signed: bool) -> Held {
        if to == held.kind {
            return held;
        }
        if to == Kind::I128 {
            return self.widen_to_pair(held, signed);
        }
        if held.form == Form::Flag {
            return Held { kind: to, ..held };
        }
        if let Some(bits) = self.known(held) {
            let unused = if signed { 64 - held.kind.bits() } else { 0 };
            return self.constant(to, (bits as i64) << unused >> unused);
        }
        let value = self.extended(held, signed);
        match (to, signed) {
            (Kind::I64, true) => {
                Held::exact(to, self.b.convert(Conversion::SignExtend, Repr::I64, value))
            }
            (Kind::I64, false) => Held::exact(to, self.zero_extended(value)),
            (_, true) => Held::loose(to, value),
            (_, false) => Held::exact(to, value),
        }
    }

    fn widen_to_pair(&mut self, held: Held, signed: bool) -> Held {
        let low = self.widen(held, Kind::I64, signed);
        let low = self.bits(low);
        Held::pair(low, if signed { self.b.shr(low, 63) } else { self.b.i64(0) })
    }

    /// The low bits of an integer.
    #[inline]
    pub(super) fn narrow(&mut self, held: Held, to: Kind) -> Held {
        if to == held.kind || held.form == Form::Flag {
            return Held { kind: to, ..held };
        }
        if let Some(bits) = self.known(held) {
            return self.constant(to, bits as i64);
        }
        let value = self.bits(held);
        if held.kind.repr() == to.repr() {
            return Held::loose(to, value);
        }
        Held::loose(to, self.b.convert(Conversion::Wrap, Repr::I32, value))
    }

    /// The same bits, between an integer and a float.
    pub(super) fn bitcast(&mut self, held: Held, to: Kind) -> Held {
        if to == held.kind {
            return held;
        }
        let bits = self.bits(held);
        Held::exact(to, self.b.convert(Conversion::Bitcast, to.repr(), bits))
    }
}

//! Ranges of integers, and the ways in which two values can be ordered.

use std::ops::{BitAnd, Not};

use phinch_hir::{BinaryOp, CheckedOp, Comparison, Conversion, Repr, Type, UnaryOp, Width};

/// The signed values that an integer, a `bool` or a `ptr` may have, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) low: i64,
    pub(crate) high: i64,
}

impl Default for Range {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Range {
    pub(crate) const ALL: Self = Self::new(i64::MIN, i64::MAX);
    /// Where a join starts. To [`meet`](Self::meet) it changes nothing.
    pub(crate) const EMPTY: Self = Self::new(i64::MAX, i64::MIN);

    #[inline]
    pub(crate) const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    #[inline]
    pub(crate) fn of_repr(repr: Repr) -> Self {
        match repr {
            Repr::Bool => Self::new(0, 1),
            Repr::I32 => Self::of_width(Width::I32),
            _ => Self::ALL,
        }
    }

    /// A float's range and an object's say nothing.
    #[inline]
    pub(crate) fn of_type(ty: Type) -> Self {
        match (ty.repr(), ty.as_constant()) {
            (Some(Repr::Bool | Repr::I32 | Repr::I64 | Repr::Ptr), Some(bits)) => {
                Self::new(bits as i64, bits as i64)
            }
            (repr, _) => repr.map_or(Self::ALL, Self::of_repr),
        }
    }

    #[inline]
    pub(crate) const fn of_width(width: Width) -> Self {
        let values = 1 << (8 * width.bytes());
        let low = if width.is_signed() { -values / 2 } else { 0 };
        Self::new(low, low + values - 1)
    }

    #[inline]
    pub(crate) fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    #[inline]
    pub(crate) fn is_natural(self) -> bool {
        self.low >= 0
    }

    #[inline]
    pub(crate) fn within(self, outer: Self) -> bool {
        outer.low <= self.low && self.high <= outer.high
    }

    #[inline]
    pub(crate) fn join(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// Ranges with nothing in common meet only in code that never runs, where either will do.
    #[inline]
    pub(crate) fn meet(self, other: Self) -> Self {
        let both = Self::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    /// The range of a sum, a difference or a product, if it cannot wrap.
    #[inline]
    pub(crate) fn exact(operator: BinaryOp, a: Self, b: Self, repr: Repr) -> Option<Self> {
        let range = match operator {
            BinaryOp::Add => Self::new(a.low.checked_add(b.low)?, a.high.checked_add(b.high)?),
            BinaryOp::Sub => Self::new(a.low.checked_sub(b.high)?, a.high.checked_sub(b.low)?),
            BinaryOp::Mul => {
                let times = |factor: i64| {
                    let ends = (a.low.checked_mul(factor)?, a.high.checked_mul(factor)?);
                    Some(Self::new(ends.0.min(ends.1), ends.0.max(ends.1)))
                };
                times(b.low)?.join(times(b.high)?)
            }
            _ => return None,
        };
        range.within(Self::of_repr(repr)).then_some(range)
    }

    /// The range of the result of checked arithmetic that did not overflow.
    pub(crate) fn checked(operator: CheckedOp, a: Self, b: Self, repr: Repr) -> Self {
        let range = match operator {
            CheckedOp::Add => Self::new(a.low.saturating_add(b.low), a.high.saturating_add(b.high)),
            CheckedOp::Sub => Self::new(a.low.saturating_sub(b.high), a.high.saturating_sub(b.low)),
            CheckedOp::Mul if a.is_natural() && b.is_natural() => {
                Self::new(a.low.saturating_mul(b.low), a.high.saturating_mul(b.high))
            }
            _ => Self::ALL,
        };
        Self::of_repr(repr).meet(range)
    }

    /// The range of an operator on integers, other than those of [`exact`](Self::exact).
    #[inline]
    pub(crate) fn binary(operator: BinaryOp, a: Self, b: Self, repr: Repr) -> Option<Self> {
        let width = 8 * u32::from(repr.bytes());
        let count = || Some(b.single()? as u32 % width);
        let are_natural = a.is_natural() && b.is_natural();
        Some(match operator {
            BinaryOp::And if are_natural => Self::new(0, a.high.min(b.high)),
            BinaryOp::And if a.is_natural() || b.is_natural() => {
                Self::new(0, if a.is_natural() { a.high } else { b.high })
            }
            BinaryOp::Or | BinaryOp::Xor if are_natural => {
                Self::new(0, u64::MAX.unbounded_shr((a.high | b.high).leading_zeros()) as i64)
            }
            BinaryOp::Shl => {
                let factor = Some(1 << count()?).filter(|&factor| factor > 0)?;
                return Self::exact(BinaryOp::Mul, a, Self::new(factor, factor), repr);
            }
            BinaryOp::UShr if !a.is_natural() => {
                Self::new(0, Self::of_repr(repr).high >> count()?.checked_sub(1)?)
            }
            BinaryOp::Shr | BinaryOp::UShr => match count() {
                Some(count) => Self::new(a.low >> count, a.high >> count),
                None => a.join(Self::new(0, 0)),
            },
            BinaryOp::Div if b.low > 0 => Self::new(a.low.min(0) / b.low, a.high.max(0) / b.low),
            BinaryOp::Div | BinaryOp::UDiv if are_natural => Self::new(0, a.high / b.low.max(1)),
            BinaryOp::Rem | BinaryOp::URem if b.is_natural() => {
                let most = (b.high - 1).max(0);
                Self::new(
                    if a.is_natural() || operator == BinaryOp::URem { 0 } else { -most },
                    most,
                )
            }
            BinaryOp::Rem | BinaryOp::URem if a.is_natural() => Self::new(0, a.high),
            _ => return None,
        })
    }

    /// The range of a unary operator on integers, whatever its operand.
    #[inline]
    pub(crate) fn unary(operator: UnaryOp, repr: Repr) -> Option<Self> {
        Some(match operator {
            UnaryOp::Clz | UnaryOp::Ctz | UnaryOp::Popcnt => {
                Self::new(0, 8 * i64::from(repr.bytes()))
            }
            UnaryOp::Extend8 => Self::of_width(Width::I8),
            UnaryOp::Extend16 => Self::of_width(Width::I16),
            UnaryOp::Extend32 => Self::of_width(Width::I32),
            _ => return None,
        })
    }

    #[inline]
    pub(crate) fn converted(self, how: Conversion) -> Option<Self> {
        match how {
            Conversion::ZeroExtend if !self.is_natural() => Some(Self::of_width(Width::U32)),
            Conversion::ZeroExtend | Conversion::SignExtend => Some(self),
            Conversion::Wrap => self.within(Self::of_repr(Repr::I32)).then_some(self),
            _ => None,
        }
    }
}

/// A set of the ways in which a left and a right value may be ordered. A comparison is the set for
/// which it holds, so one test decides another if its set lies inside or outside the other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Orders(pub(crate) u32);

const EQUAL: u32 = 1;
/// Less with a sign and without one.
const LESS: u32 = 1 << 1;
const GREATER: u32 = 1 << 2;
/// Only the left is negative: it is less with a sign, and greater without.
const LEFT_NEGATIVE: u32 = 1 << 3;
const RIGHT_NEGATIVE: u32 = 1 << 4;
/// One is NaN.
const UNORDERED: u32 = 1 << 5;

impl Orders {
    pub(crate) const ANY: Self = Self((1 << 6) - 1);
    pub(crate) const EQUAL: Self = Self(EQUAL);
    pub(crate) const SAME_FLOAT: Self = Self(EQUAL | UNORDERED);
    pub(crate) const SAME_SIGN: Self = Self(EQUAL | LESS | GREATER);

    #[inline]
    pub(crate) fn of(how: Comparison) -> Self {
        Self(match how {
            Comparison::Eq => EQUAL,
            Comparison::Ne => Self::ANY.0 & !EQUAL,
            Comparison::Lt => LESS | LEFT_NEGATIVE,
            Comparison::Le => LESS | LEFT_NEGATIVE | EQUAL,
            Comparison::Gt => GREATER | RIGHT_NEGATIVE,
            Comparison::Ge => GREATER | RIGHT_NEGATIVE | EQUAL,
            Comparison::ULt => LESS | RIGHT_NEGATIVE,
            Comparison::ULe => LESS | RIGHT_NEGATIVE | EQUAL,
            Comparison::UGt => GREATER | LEFT_NEGATIVE,
            Comparison::UGe => GREATER | LEFT_NEGATIVE | EQUAL,
            _ => unreachable!("`{how}` has no set of orders"),
        })
    }

    /// The comparison of integers that holds for just these orders.
    pub(crate) fn comparison(self) -> Option<Comparison> {
        Comparison::ALL.iter().copied().find(|&how| (Self::of(how).0 ^ self.0) & !UNORDERED == 0)
    }

    /// What two integers in these ranges allow.
    #[inline]
    pub(crate) fn between(a: Range, b: Range) -> Self {
        let less = |a: Range, b: Range| {
            (a.high >= 0) & (a.low.max(0) < b.high) | (b.low < 0) & (a.low < b.high.min(-1))
        };
        let when = |holds: bool, order: u32| u32::from(holds) * order;
        Self(
            when((a.low <= b.high) & (b.low <= a.high), EQUAL)
                | when(less(a, b), LESS)
                | when(less(b, a), GREATER)
                | when((a.low < 0) & (b.high >= 0), LEFT_NEGATIVE)
                | when((b.low < 0) & (a.high >= 0), RIGHT_NEGATIVE),
        )
    }

    /// The same, with left and right exchanged.
    #[inline]
    pub(crate) fn mirrored(self) -> Self {
        const LOWER: u32 = LESS | LEFT_NEGATIVE;
        Self(self.0 & (EQUAL | UNORDERED) | (self.0 & LOWER) << 1 | self.0 >> 1 & LOWER)
    }

    #[inline]
    pub(crate) fn within(self, outer: Self) -> bool {
        self.0 & !outer.0 == 0
    }

    /// What a comparison gives, if these orders decide it.
    #[inline]
    pub(crate) fn decide(self, how: Comparison) -> Option<bool> {
        let holding = Self::of(how);
        if self.within(holding) { Some(true) } else { self.within(!holding).then_some(false) }
    }
}

impl BitAnd for Orders {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Orders {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(Self::ANY.0 & !self.0)
    }
}

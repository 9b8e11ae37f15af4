//! Literals, and the rule for when one needs its type written.

use super::lexer::{Cursor, Parsed};
use crate::entity::{Inst, Value};
use crate::ir::{Condition, Environment, Exit, Function, Op};
use crate::types::{Repr, Type};

/// A literal as it is written, before its representation is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Literal<'s> {
    negative: bool,
    word: &'s str,
    start: usize,
    end: usize,
}

impl<'s> Literal<'s> {
    pub(super) fn parse(cursor: &mut Cursor<'s>) -> Parsed<Self> {
        let start = cursor.start;
        let negative = cursor.eat_symbol('-');
        let word = cursor.word("a value or a literal", |word| is_literal(word).then_some(word))?;
        Ok(Self { negative, word, start, end: cursor.previous_end })
    }

    /// Reads a whole text, such as a command-line argument, as one literal.
    pub(super) fn whole(text: &'s str) -> Self {
        let word = text.strip_prefix('-').unwrap_or(text);
        Self { negative: word.len() < text.len(), word, start: 0, end: text.len() }
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self.repr(None), Repr::I64 | Repr::F64)
    }

    /// How the literal is held in a place that wants `wanted`.
    pub(super) fn repr(self, wanted: Option<Repr>) -> Repr {
        let is_integer =
            self.word.starts_with("0x") || self.word.bytes().all(|b| b.is_ascii_digit());
        match (self.word, wanted) {
            ("true" | "false", _) => Repr::Bool,
            ("null", _) => Repr::Object,
            (_, Some(repr @ (Repr::F32 | Repr::F64))) => repr,
            (_, Some(repr @ (Repr::I32 | Repr::Ptr))) if is_integer => repr,
            ("0" | "1", Some(Repr::Bool)) => Repr::Bool,
            _ if is_integer => Repr::I64,
            _ => Repr::F64,
        }
    }

    pub(super) fn bits(self, repr: Repr) -> Option<u64> {
        match (repr, self.word, self.negative) {
            (Repr::Bool, "true" | "1", false) => Some(1),
            (Repr::Bool, "false" | "0", false) | (Repr::Object, "null", false) => Some(0),
            (Repr::I32, ..) => self.integer(32),
            (Repr::I64 | Repr::Ptr, ..) => self.integer(64),
            (Repr::F32 | Repr::F64, ..) => self.float(repr),
            _ => None,
        }
    }

    pub(super) fn constant(self, source: &str, repr: Repr) -> Parsed<Type> {
        self.bits(repr).map(|bits| Type::constant(repr, bits)).ok_or_else(|| {
            let message = format!("`{}` does not fit `{repr}`", &source[self.start..self.end]);
            super::ParseError::new(source, self.start..self.end, message)
        })
    }

    /// Any number that fits `width` bits, as signed or as unsigned.
    fn integer(self, width: u32) -> Option<u64> {
        let magnitude = match self.word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok()?,
            None => self.word.parse().ok()?,
        };
        if self.negative {
            (magnitude <= 1 << (width - 1)).then_some(magnitude.wrapping_neg())
        } else {
            (magnitude <= u64::MAX >> (64 - width)).then_some(magnitude)
        }
    }

    fn float(self, repr: Repr) -> Option<u64> {
        let width = u32::from(repr.bytes()) * 8;
        let magnitude = match (self.word.strip_prefix("nan.0x"), repr) {
            (Some(digits), _) => u64::from_str_radix(digits, 16).ok()?,
            (None, Repr::F32) => self.word.parse::<f32>().ok()?.to_bits().into(),
            (None, _) => self.word.parse::<f64>().ok()?.to_bits(),
        };
        (magnitude <= u64::MAX >> (64 - width))
            .then_some(magnitude ^ u64::from(self.negative) << (width - 1))
    }
}

/// Whether a word is a literal without its sign.
pub(super) fn is_literal(word: &str) -> bool {
    let named = matches!(word, "true" | "false" | "null" | "inf") || word.starts_with("nan");
    named || word.starts_with(|c: char| c.is_ascii_digit())
}

/// The bits of the literal `text`, held as `repr`.
pub(crate) fn parse_bits(repr: Repr, text: &str) -> Option<u64> {
    Literal::whole(text).bits(repr)
}

/// A constant without its type. A NaN shows all of its bits.
pub(super) fn number(repr: Repr, bits: u64) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match repr {
        Repr::Bool => (bits != 0).to_string(),
        Repr::F32 if !single.is_nan() => format!("{single:?}"),
        Repr::F64 if !double.is_nan() => format!("{double:?}"),
        Repr::F32 | Repr::F64 => format!("nan.{bits:#x}"),
        Repr::Ptr => format!("{bits:#x}"),
        Repr::Object | Repr::Field => "null".into(),
        Repr::I32 | Repr::I64 => (bits as i64).to_string(),
    }
}

/// A literal of type `ty`, with its type unless each of `places` implies it.
pub(super) fn display(ty: Type, places: &[Option<Repr>]) -> String {
    let repr = ty.repr().unwrap_or(Repr::Object);
    let text = number(repr, ty.as_constant().unwrap_or(0));
    let is_implied = places.iter().all(|&wanted| Literal::whole(&text).repr(wanted) == repr);
    if is_implied { text } else { format!("{repr} {text}") }
}

/// The operand that the one at `index` is held like, where [`wanted`] cannot say because a result's
/// type may depend on both.
pub(super) fn partner(func: &Function, inst: Inst, index: usize) -> Option<Value> {
    let other = match (func.op(inst), index) {
        (Op::Binary(_) | Op::Compare(_) | Op::Overflowing(_), 0) | (Op::Select, 2) => 1,
        (Op::Guard(it), 0) if matches!(func.guard(it).condition, Condition::NoOverflow(_)) => 1,
        (Op::Select, 1) => 2,
        (Op::MultiplyAdd, 0) | (Op::CompareExchange(_), 2) => 1,
        (Op::CompareExchange(_), 1) => 2,
        _ => return None,
    };
    func.operands(inst).get(other).copied().filter(|value| value.index() < func.value_count())
}

/// How the instruction wants its operand at `index` held. It is `None` wherever a result's type
/// depends on the operand, so that bare literals can be settled after inference.
pub(super) fn wanted(env: &Environment, func: &Function, inst: Inst, index: usize) -> Option<Repr> {
    let like_first = || func.ty(*func.operands(inst).first()?).repr().filter(|_| index == 1);
    let among = |types: &[Type], skipped: usize| types.get(index.checked_sub(skipped)?)?.repr();
    let in_state = |exit: Exit, skipped: usize| match exit {
        Exit::Resume(callee) => among(env.signature_of(callee).params(), skipped),
        _ => None,
    };
    match func.op(inst) {
        Op::Binary(_) => like_first().map(Repr::right_operand),
        Op::Compare(_) | Op::Overflowing(_) => like_first(),
        Op::MultiplyAdd => func.ty(*func.operands(inst).first()?).repr().filter(|_| index > 0),
        Op::Guard(guard) => match func.guard(guard) {
            guard if index == 1 && matches!(guard.condition, Condition::NoOverflow(_)) => {
                like_first()
            }
            guard => in_state(guard.exit, guard.condition.tested_count()),
        },
        Op::Exit(exit) | Op::Frame(exit) => in_state(exit, 0),
        op if let Some(callee) = op.callee() => {
            among(callee.signature(env).params(), callee.first_argument())
        }
        Op::Return => among(env.signature_of(func.id()).results(), 0),
        _ => None,
    }
}

//! What the check knows of the value in a register or on the stack.

use super::step::Derivation;
use crate::code::Symbol;
use crate::state::StateField;

/// A place that holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cell {
    Register(u8),
    /// By its offset from the caller's stack pointer, so that pushes do not move it.
    Stack(i32),
}

/// A number that the check cannot know, but can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Atom {
    /// What a cell held when the piece began.
    Input(Cell),
    Derived(Cell, Derivation),
    /// The caller's stack pointer, as it gets that back: above the arguments that are popped.
    Stack,
    /// What the caller has in a register that it expects back, or the return address.
    Caller(u8),
    /// The address of the function's first byte.
    Code,
    /// The address of the state's first field, and that of any other symbol.
    State,
    Symbol(Symbol),
    /// What the instruction's own access to memory gave.
    Accessed,
    /// What a field of the state holds.
    Field(StateField),
    /// What a foreign function has after so many of the loads that lead to its stack's limit.
    Limit(usize),
    /// What is in the register that a foreign runtime has pinned.
    Pinned,
    /// The word that a foreign unwinder has put in this register.
    Payload(u8),
    /// The entry that a `switch` picked, from the table at this offset.
    Entry {
        table: u32,
        bytes: u8,
        is_signed: bool,
    },
}

/// A constant plus multiples of at most two atoms. That covers copies, addresses, comparisons, and
/// the undoing of a sum that overflowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Form {
    terms: [Option<(Atom, i64)>; 2],
    pub(super) constant: i64,
}

impl Form {
    pub(super) fn number(constant: i64) -> Self {
        Self { terms: [None; 2], constant }
    }

    pub(super) fn of(atom: Atom) -> Self {
        Self::at(atom, 0)
    }

    pub(super) fn at(atom: Atom, constant: i64) -> Self {
        Self { terms: [Some((atom, 1)), None], constant }
    }

    /// `self + other * factor`, unless that has too many atoms.
    pub(super) fn plus(mut self, other: Self, factor: i64) -> Option<Self> {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for (atom, own) in other.terms.into_iter().flatten() {
            let sum = self.factor(atom).wrapping_add(own.wrapping_mul(factor));
            let same = self.terms.iter().position(|it| it.is_some_and(|it| it.0 == atom));
            let free = same.or_else(|| self.terms.iter().position(Option::is_none))?;
            self.terms[free] = (sum != 0).then_some((atom, sum));
        }
        Some(self)
    }

    pub(super) fn factor(self, atom: Atom) -> i64 {
        self.terms().find(|it| it.0 == atom).map_or(0, |it| it.1)
    }

    pub(super) fn terms(self) -> impl Iterator<Item = (Atom, i64)> {
        self.terms.into_iter().flatten()
    }

    pub(super) fn as_number(self) -> Option<i64> {
        (self.terms == [None; 2]).then_some(self.constant)
    }

    /// The atom from which it is a known distance, and that distance.
    pub(super) fn as_offset(self) -> Option<(Atom, i64)> {
        match self.terms {
            [Some((atom, 1)), None] | [None, Some((atom, 1))] => Some((atom, self.constant)),
            _ => None,
        }
    }

    /// What is made of it, if it is an input.
    pub(super) fn derive(self, how: Derivation) -> Option<Self> {
        let Some((Atom::Input(cell), 0)) = self.as_offset() else { return None };
        Some(Self::of(Atom::Derived(cell, how)))
    }

    /// Whether the two are equal in their low `bytes`.
    fn agrees(self, other: Self, bytes: u8) -> bool {
        let difference = self.plus(other, -1).and_then(Self::as_number);
        difference.is_some_and(|it| extend(it, bytes, false) == 0)
    }
}

/// The low `bytes` of a number, as a word.
pub(super) fn extend(number: i64, bytes: u8, is_signed: bool) -> i64 {
    let above = 64 - 8 * u32::from(bytes.clamp(1, 8));
    match is_signed {
        true => number << above >> above,
        false => (number.cast_unsigned() << above >> above).cast_signed(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Content {
    pub(super) form: Option<Form>,
    /// How many of its low bytes the form is true of.
    pub(super) exact: u8,
    /// The width with which it was written.
    pub(super) bytes: u8,
}

impl Content {
    pub(super) fn opaque(bytes: u8) -> Self {
        Self { form: None, exact: 0, bytes }
    }

    pub(super) fn new(form: Form, bytes: u8) -> Self {
        Self { form: Some(form), exact: bytes, bytes }
    }

    pub(super) fn word(form: Form) -> Self {
        Self::new(form, 8)
    }

    /// Whether its low `bytes` are known to be those of `form`.
    pub(super) fn is(self, form: Form, bytes: u8) -> bool {
        self.exact >= bytes && self.form.is_some_and(|own| own.agrees(form, bytes))
    }

    /// Its form, if that is true of the whole word.
    pub(super) fn whole(self) -> Option<Form> {
        self.form.filter(|_| self.exact >= 8)
    }

    pub(super) fn as_number(self) -> Option<i64> {
        self.form?.as_number()
    }

    /// The atom of which it is a copy, in however many bytes.
    pub(super) fn as_copy(self) -> Option<Atom> {
        self.form?.as_offset().filter(|it| it.1 == 0).map(|it| it.0)
    }
}

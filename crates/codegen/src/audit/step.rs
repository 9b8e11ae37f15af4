//! What a decoded instruction does, in words that are the same for every processor.
//!
//! A decoder says exactly what copies, sums, loads and stores do, since the check follows values
//! through those. Of all else it says only what is read and what is written. `add rax, [rsp+8]` is:
//!
//! ```text
//! Sum  ADDRESS = rsp + 8
//! Load LOADED  = [ADDRESS]
//! Sum  rax     = rax + LOADED
//! ```

use std::ops::Range;

// Past the real registers are a few that hold a value within one instruction.
/// What `Load` and `Store` go through.
pub(super) const ADDRESS: u8 = 64;
/// A value on its way from memory or to it, or one that has been shifted or extended.
pub(super) const LOADED: u8 = 65;
/// The difference that a comparison works out and throws away.
pub(super) const COMPARED: u8 = 66;
/// Where an indirect call, jump or return goes.
pub(super) const DESTINATION: u8 = 67;

/// The width of a use that says nothing of the operation's: a count of bits, or a bitwise mask.
pub(super) const ANY_WIDTH: u8 = 0;

/// The bit of the zero flag. A decoder numbers the other flags as it likes.
pub(super) const ZERO_FLAG: u8 = 1;

/// The low bytes of a register, by the register's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) register: u8,
    pub(super) bytes: u8,
}

impl Part {
    pub(super) const fn new(register: u8, bytes: u8) -> Self {
        Self { register, bytes }
    }

    pub(super) const fn word(register: u8) -> Self {
        Self::new(register, 8)
    }
}

/// A register times a factor, or nothing.
pub(super) type Term = Option<(Part, i64)>;

/// What is made of one value, where that is no sum and yet worth following.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Derivation {
    /// Its low four bytes, as a word.
    Extension { is_signed: bool },
    /// Zero unless this bit is set.
    Bit(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Sum {
        to: Part,
        terms: [Term; 2],
        constant: i64,
    },
    /// Replaces 16 bits of a register.
    Insert {
        to: Part,
        shift: u8,
        bits: u16,
    },
    Derive {
        to: Part,
        from: Part,
        how: Derivation,
    },
    /// Gives the address of this offset in the code, unless a relocation fills in `field`.
    Locate {
        to: u8,
        offset: i64,
        field: Option<u32>,
    },
    Load {
        to: Part,
        bytes: u8,
        is_signed: bool,
    },
    Store(Part),
    /// An input of something that the check does not follow, and its result.
    Use(Part),
    Make(Part),
    /// The instruction is a fence, or an access that keeps its place among all others.
    Order,
}

impl Action {
    pub(super) fn copy(to: Part, from: Part) -> Self {
        Self::offset(to, from, 0)
    }

    pub(super) fn offset(to: Part, from: Part, constant: i64) -> Self {
        Self::Sum { to, terms: [Some((from, 1)), None], constant }
    }

    pub(super) fn constant(to: Part, constant: i64) -> Self {
        Self::Sum { to, terms: [None; 2], constant }
    }

    pub(super) fn load(to: Part) -> Self {
        Self::Load { to, bytes: to.bytes, is_signed: false }
    }
}

/// Where control goes after an instruction's actions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Flow {
    /// The instruction is none that compiled code may hold.
    #[default]
    Unknown,
    Next,
    Jump(i64),
    /// Jumps if the instruction's `condition` holds.
    Branch(i64),
    // These three go to `DESTINATION`.
    Call,
    JumpIndirect,
    Return,
    /// The instruction that a foreign runtime takes for a trap.
    Illegal,
}

/// A condition, numbered as the hardware does, so that opposites differ in their lowest bit.
pub(crate) type Condition = u8;

/// One instruction.
#[derive(Clone, Debug, Default)]
pub(super) struct Step {
    pub(super) offset: u32,
    pub(super) end: u32,
    /// Its part of the list of actions.
    pub(super) actions: Range<usize>,
    pub(super) flow: Flow,
    pub(super) condition: Option<Condition>,
    /// The flags that it reads, that it sets by its result, and that it leaves meaningless.
    pub(super) reads: u8,
    pub(super) sets: u8,
    pub(super) spoils: u8,
    /// The result whose being zero the zero flag then tells.
    pub(super) zero_of: Option<Part>,
}

/// The instructions of a function.
#[derive(Debug, Default)]
pub(crate) struct Decoded {
    pub(super) steps: Vec<Step>,
    pub(super) actions: Vec<Action>,
}

impl Decoded {
    /// Adds the instruction in `bytes`. `describe` gives its flow, or nothing if it is unknown.
    pub(super) fn add(
        &mut self,
        bytes: Range<u32>,
        describe: impl FnOnce(&mut Step, &mut Vec<Action>) -> Option<Flow>,
    ) {
        let mut step = Step { offset: bytes.start, end: bytes.end, ..Step::default() };
        let first = self.actions.len();
        step.flow = describe(&mut step, &mut self.actions).unwrap_or_default();
        step.actions = first..self.actions.len();
        self.steps.push(step);
    }
}

//! What can be wrong with a function, and where.

use crate::{Block, Function, Instruction, Register, Value};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use core::fmt;

/// A place in a function, for an error. It displays as ``@f, b2, instruction 7 (`add`)``.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    function: String,
    block: Option<Block>,
    instruction: Option<Instruction>,
    text: String,
}

impl Site {
    /// The whole of `function`, one of its blocks, or one of its instructions.
    pub fn new(
        function: &Function,
        block: Option<Block>,
        instruction: Option<Instruction>,
    ) -> Self {
        let mut text = function.show_name().to_string();
        if let Some(block) = block {
            text += &format!(", {}", function.show_block(block));
        }
        if let Some(instruction) = instruction {
            let name = function.instruction_name(instruction);
            text += &format!(", instruction {} (`{name}`)", instruction.index());
        }
        Self { function: function.name().into(), block, instruction, text }
    }

    /// An instruction of `function`, and its block.
    pub fn at(function: &Function, instruction: Instruction) -> Self {
        Self::new(function, Some(function.block_of(instruction)), Some(instruction))
    }

    /// The function's name.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The block, unless the whole function is meant.
    pub fn block(&self) -> Option<Block> {
        self.block
    }

    /// The instruction, unless a whole block is meant.
    pub fn instruction(&self) -> Option<Instruction> {
        self.instruction
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A function that breaks the rules of the IR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(Box<(Site, Defect, String)>);

impl Malformed {
    pub(crate) fn new(
        function: &Function,
        block: Option<Block>,
        instruction: Option<Instruction>,
        defect: Defect,
    ) -> Self {
        let message = defect.message(function);
        Self(Box::new((Site::new(function, block, instruction), defect, message)))
    }

    /// Where.
    pub fn site(&self) -> &Site {
        &self.0.0
    }

    /// What.
    pub fn defect(&self) -> &Defect {
        &self.0.1
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.0, self.0.2)
    }
}

impl core::error::Error for Malformed {}

/// The rule that a [`Malformed`] function breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defect {
    /// It is past one of the [`limits`](crate::limits).
    TooLarge {
        /// What it has too many of.
        what: &'static str,
        /// How many it may have.
        limit: usize,
    },
    /// It has no block.
    NoBlocks,
    /// This block has no instruction.
    EmptyBlock(Block),
    /// This block does not exist.
    UnknownBlock(Block),
    /// This block was started twice.
    BlockFilledTwice(Block),
    /// This block's frequency is negative or not a finite number.
    BadFrequency(Block),
    /// The entry block has parameters.
    EntryParameters,
    /// An instruction or parameter was added while no block was being filled.
    OutsideBlock,
    /// An instruction follows one that has targets.
    AfterTargets,
    /// Something was added after `finish`.
    AlreadyFinished,
    /// This instruction name is not one word, or is `move`.
    BadInstructionName(String),
    /// This value is used but never defined.
    UndefinedValue(Value),
    /// This value has two definitions.
    DefinedTwice(Value),
    /// This value was never declared, or with a class that the machine lacks.
    NoKind(Value),
    /// This value was declared as two different kinds.
    TwoKinds(Value),
    /// A derived pointer is a constant, or its base is a constant or no reference.
    BadBase {
        /// The derived pointer.
        value: Value,
        /// Its base.
        base: Value,
    },
    /// The machine lacks this register.
    UnknownRegister(Register),
    /// The machine lacks the subset that this value is wanted in.
    UnknownSubset(Value),
    /// This register is allocatable, yet an operand names it as reserved.
    NotReserved(Register),
    /// A value is fixed to a register of another class.
    WrongClass {
        /// The value.
        value: Value,
        /// The register.
        register: Register,
    },
    /// A def of this value has a constraint that only a use can have.
    ConstraintForUses(Value),
    /// A use of this value has a constraint that only a def can have.
    ConstraintForDefs(Value),
    /// A def is tied to something that is not a use of its class with a location.
    BadTie {
        /// The value defined.
        value: Value,
        /// The position of the operand that it is tied to.
        position: u16,
    },
    /// An edge has more or fewer arguments than its target has parameters.
    ArgumentCount {
        /// The edge's target.
        target: Block,
        /// The number of parameters.
        expected: usize,
        /// The number of arguments.
        found: usize,
    },
    /// An argument is not of its parameter's kind, or has another base.
    ArgumentKind {
        /// The parameter.
        parameter: Value,
        /// The argument.
        argument: Value,
    },
    /// This reference is an early def of a safepoint.
    EarlyReference(Value),
    /// The operand of this value is a [`Next`](crate::Constraint::Next), but cannot be in one
    /// [`Group`](crate::Group) with the operand before it.
    BadGroup(Value),
}

impl Defect {
    fn message(&self, function: &Function) -> String {
        let value = |value: &Value| function.show_value(*value);
        let block = |block: &Block| function.show_block(*block);
        let register = |register: &Register| function.machine().register_name(*register);
        match self {
            Self::TooLarge { what, limit } => format!("a function has at most {limit} {what}"),
            Self::NoBlocks => "the function has no block".into(),
            Self::EmptyBlock(it) => format!("{} has no instruction", block(it)),
            Self::UnknownBlock(it) => format!("there is no block {}", block(it)),
            Self::BlockFilledTwice(it) => format!("{} is defined twice", block(it)),
            Self::BadFrequency(it) => {
                format!("the frequency of {} must be a finite number, 0 or more", block(it))
            }
            Self::EntryParameters => {
                "the entry block cannot have parameters; define arguments with an instruction"
                    .into()
            }
            Self::OutsideBlock => "no block has been started".into(),
            Self::AfterTargets => {
                "only a block's last instruction can have targets, and this follows one".into()
            }
            Self::AlreadyFinished => {
                "the function is finished; reset the builder to start another".into()
            }
            Self::BadInstructionName(name) => {
                format!("{name:?} cannot name an instruction: a name is any one word but `move`")
            }
            Self::UndefinedValue(it) => format!("{} is never defined", value(it)),
            Self::DefinedTwice(it) => format!("{} is defined twice", value(it)),
            Self::NoKind(it) => {
                format!("{} is not declared with a class of this machine", value(it))
            }
            Self::TwoKinds(it) => format!("{} is given two different classes or kinds", value(it)),
            Self::BadBase { value: it, base } => format!(
                "{} cannot be derived from {}: a base is a reference, and neither may be a constant",
                value(it),
                value(base)
            ),
            Self::UnknownRegister(it) => format!("the machine has no {it:?}"),
            Self::UnknownSubset(it) => {
                format!("{} is wanted in a subset that the machine lacks", value(it))
            }
            Self::NotReserved(it) => {
                format!("{} is allocatable, so it cannot be named as reserved", register(it))
            }
            Self::WrongClass { value: it, register: fixed } => format!(
                "{} is of class {}, so it cannot be in {}",
                value(it),
                function.machine().class_name(function.class(*it)),
                register(fixed)
            ),
            Self::ConstraintForUses(it) => {
                format!("the def of {} has a constraint that only a use can have", value(it))
            }
            Self::ConstraintForDefs(it) => {
                format!("the use of {} has a constraint that only a def can have", value(it))
            }
            Self::BadTie { value: it, position } => format!(
                "{} is tied to operand {position}, which must be a use of the same class that cannot be a constant",
                value(it)
            ),
            Self::BadGroup(it) => format!(
                "{} is `next`, so the operand before it must be `reg`, `in(…)` or `next`, with the \
                 same role, time and class, and neither may accept a constant",
                value(it)
            ),
            Self::ArgumentCount { target, expected, found } => {
                format!(
                    "{} has {expected} parameter(s), but this edge gives it {found} argument(s)",
                    block(target)
                )
            }
            Self::ArgumentKind { parameter, argument } => format!(
                "{}:{} cannot be the argument for {}:{}",
                value(argument),
                function.show_kind(*argument),
                value(parameter),
                function.show_kind(*parameter)
            ),
            Self::EarlyReference(it) => {
                format!(
                    "the reference {} cannot be an early def of a safepoint: no map could list it",
                    value(it)
                )
            }
        }
    }
}

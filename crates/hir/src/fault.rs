//! What is wrong with a function, as data.

use std::fmt;
use std::ops::Range;

use crate::entity::{Block, Inst, Value};
use crate::ir::{Environment, Function, SourcePosition};
use crate::text::{block_label, function_label, quote};

/// The rule that a function breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A jump leads to a block that is not in the function.
    ForeignBlock,
    /// No path leads to the block.
    UnreachableBlock,
    /// An unreachable block jumps to a reachable one.
    UnreachablePredecessor,
    /// Both sides of a branch lead to one block.
    DoubledEdge,
    /// A jump leads to the entry block.
    EntryHasPredecessor,
    /// The block has no instruction.
    EmptyBlock,
    /// A phi follows another instruction, or stands in the entry block.
    MisplacedPhi,
    /// A phi names a block that is not a predecessor, or names one twice.
    PhiLabel,
    /// A phi has no input for a predecessor.
    PhiOmitsPredecessor,
    /// A terminator is not last in its block, or a variable is set after it.
    EarlyTerminator,
    /// The block does not end with a terminator.
    MissingTerminator,
    /// Nothing defines a value that is used.
    Undefined,
    /// A phi's input is not defined at the end of its predecessor.
    PhiInputNotDominated,
    /// An operand is not defined on every path to its use.
    UseNotDominated,
    /// A frame state's value is not defined on every path to its guard.
    FrameStateNotDominated,
    /// A result does not link back to the instruction that defines it.
    BrokenDefinitionLink,
    /// A value is defined twice.
    Redefined,
    /// An instruction has the wrong number of operands or results.
    Arity,
    /// An operand has a type that its instruction does not take.
    OperandType,
    /// A result's type is not one that a value can have, or is narrower than can be proved.
    ResultType,
    /// What is returned does not fit the function's signature.
    ReturnType,
    /// A signature has a type that cannot be passed.
    Signature,
    /// A function that promises not to collect has a safepoint.
    UndeclaredSafepoint,
    /// A pointer into the heap crosses a safepoint as a raw word.
    RawPointerAcrossSafepoint,
    /// A primitive variable is read before it is assigned.
    Unassigned {
        /// Blocks from the entry to the read, with no assignment on the way.
        path: Vec<Block>,
    },
    /// The blocks that a pass was to start from are entered from elsewhere too.
    NotARegion,
    /// A virtual value is used outside a frame state, or where it cannot be made.
    MisplacedVirtual,
    /// A frame is missing, is of the wrong function, or cannot take the results that come to it.
    WrongFrame,
}

/// One thing wrong with a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The rule that is broken.
    pub kind: FaultKind,
    /// The function and block, in words: ``@main, block `join` ``. Where there is no text to point
    /// at, the instruction and its source position follow.
    pub location: String,
    /// The cause, in words.
    pub message: String,
    /// The block at fault.
    pub block: Option<Block>,
    /// The instruction at fault.
    pub inst: Option<Inst>,
    /// The source position of that instruction, or the builder's when it met the fault.
    pub position: Option<SourcePosition>,
    /// The value at fault.
    pub value: Option<Value>,
    /// The bytes of the text at fault, if the function was parsed.
    pub span: Option<Range<usize>>,
    /// Another piece of that text that explains the fault, and what it is.
    pub related: Option<(Range<usize>, &'static str)>,
}

impl Fault {
    /// A fault of the function as a whole.
    #[cold]
    pub(crate) fn new(
        env: &Environment,
        func: &Function,
        kind: FaultKind,
        message: String,
    ) -> Self {
        Self {
            kind,
            location: function_label(env, func.id()),
            message,
            block: None,
            inst: None,
            position: None,
            value: None,
            span: func.annotations.header_span.clone(),
            related: None,
        }
    }

    /// Narrows the fault to a block, or to one of its instructions.
    pub(crate) fn at(mut self, func: &Function, block: Block, inst: Option<Inst>) -> Self {
        self.location = format!("{}, block `{}`", self.location, block_label(func, block));
        let span = inst.and_then(|inst| func.inst_span(inst)).or_else(|| func.block_span(block));
        Self { block: Some(block), inst, span: span.or(self.span), ..self }
    }

    /// Adds what is known of the instruction at fault, which may be all that its author can go by.
    pub(crate) fn quoting(mut self, env: &Environment, func: &Function) -> Self {
        let Some(inst) = self.inst else { return self };
        if func.inst_span(inst).is_some() {
            return Self { position: func.position(inst), ..self };
        }
        self.location = format!("{}, `{}`", self.location, quote(env, func, inst));
        self.at_position(func.position(inst))
    }

    pub(crate) fn at_position(mut self, position: Option<SourcePosition>) -> Self {
        if let Some(position) = position {
            self.location = format!("{}, position {position}", self.location);
        }
        Self { position, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in {}: {}", self.location, self.message)
    }
}

impl std::error::Error for Fault {}

/// Every fault that one run found; at least one. It dereferences to a slice.
#[derive(Clone, PartialEq, Eq)]
pub struct Faults {
    found: Vec<Fault>,
    is_complete: bool,
}

impl Faults {
    pub(crate) fn into_result(faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self::new(faults, true)) }
    }

    /// Faults in a text are put in its order.
    pub(crate) fn new(mut found: Vec<Fault>, is_complete: bool) -> Self {
        found.sort_by_key(|fault| fault.span.as_ref().map(|span| span.start));
        Self { found, is_complete }
    }

    /// What could not be checked because of these faults, in words, if anything.
    pub fn unchecked(&self) -> Option<&'static str> {
        (!self.is_complete).then_some(
            "checking stopped early, since the control flow is broken: \
             mending that may show more faults",
        )
    }
}

impl std::ops::Deref for Faults {
    type Target = [Fault];

    fn deref(&self) -> &[Fault] {
        &self.found
    }
}

impl IntoIterator for Faults {
    type Item = Fault;
    type IntoIter = std::vec::IntoIter<Fault>;

    fn into_iter(self) -> Self::IntoIter {
        self.found.into_iter()
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.iter().map(Fault::to_string).collect();
        lines.extend(self.unchecked().map(String::from));
        f.write_str(&lines.join("\n"))
    }
}

// `unwrap` and `main` print errors this way, and the messages are what their reader needs.
impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Faults {}

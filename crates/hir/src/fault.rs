//! What is wrong with a function, as data.

use std::fmt;
use std::ops::Range;

use crate::entity::{Block, Inst, Value};
use crate::ir::{Environment, Function};
use crate::text::{block_label, function_label};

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
    /// A terminator is not last in its block.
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
}

/// One thing wrong with a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The rule that is broken.
    pub kind: FaultKind,
    /// The function and block, in words: ``@main, block `join` ``.
    pub location: String,
    /// The cause, in words.
    pub message: String,
    /// The block at fault.
    pub block: Option<Block>,
    /// The instruction at fault.
    pub inst: Option<Inst>,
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
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in {}: {}", self.location, self.message)
    }
}

impl std::error::Error for Fault {}

/// Every fault that one run found; at least one. It dereferences to a slice.
#[derive(Clone, PartialEq, Eq)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub(crate) fn into_result(faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }
}

impl std::ops::Deref for Faults {
    type Target = [Fault];

    fn deref(&self) -> &[Fault] {
        &self.0
    }
}

impl IntoIterator for Faults {
    type Item = Fault;
    type IntoIter = std::vec::IntoIter<Fault>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.iter().map(Fault::to_string).collect();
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

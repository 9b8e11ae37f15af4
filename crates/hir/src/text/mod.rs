//! The text form. Printing and then parsing gives the same function back.

mod body;
mod instruction;
mod lexer;
mod literal;
mod parser;
mod printer;
mod type_syntax;

use std::fmt;
use std::ops::Range;

pub(crate) use literal::parse_bits;
pub use printer::Printer;
pub(crate) use printer::quote;

use crate::entity::{Block, FuncId, Value};
use crate::ir::{Callee, Condition, Environment, Exit, Function, Op};
use crate::types::Type;

/// Why a text is not HIR.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseError {
    /// The cause, in words.
    pub message: String,
    /// The bytes of the text at fault.
    pub span: Range<usize>,
    /// The line where they start, counted from 1.
    pub line: usize,
}

impl ParseError {
    /// It counts the lines before `span`, so no parser may make one only to try something else.
    #[cold]
    fn new(source: &str, span: Range<usize>, message: impl ToString) -> Self {
        let before = &source[..span.start];
        let line = 1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        Self { message: message.to_string(), span, line }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

/// A name as it is written: bare if it is one word, else in quotes.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() && self.0.chars().all(lexer::is_word_char) {
            return f.write_str(self.0);
        }
        f.write_str("\"")?;
        for c in self.0.chars() {
            if c.is_control() || c == '"' || c == '\\' {
                write!(f, "{}", c.escape_unicode())?;
            } else {
                write!(f, "{c}")?;
            }
        }
        f.write_str("\"")
    }
}

pub(crate) fn function_label(env: &Environment, id: FuncId) -> String {
    format!("@{}", Quoted(env.function_name(id)))
}

pub(crate) fn block_label(func: &Function, block: Block) -> String {
    func.block_name(block).map_or_else(|| format!("{block:?}"), |name| Quoted(name).to_string())
}

pub(crate) fn value_label(func: &Function, value: Value) -> String {
    match func.value_name(value) {
        Some(name) => format!("%{}", Quoted(name)),
        None if func.is_literal(value) => literal::display(func.ty(value), &[None]),
        None => format!("%{value:?}"),
    }
}

/// The word that an instruction starts with, before any sugar.
pub(crate) fn mnemonic(func: &Function, op: Op) -> String {
    let word = match op {
        Op::Copy => "copy",
        Op::Phi(_) => "phi",
        Op::Unary(operator) => operator.name(),
        Op::Binary(operator) => operator.name(),
        Op::Overflowing(operator) => return format!("overflowing_{operator}"),
        Op::Compare(how) => how.name(),
        Op::Convert(how, _) => how.name(),
        Op::Select => "select",
        Op::Load(..) => "load",
        Op::Store(_) => "store",
        Op::Field => "field",
        Op::StackSlot(_) => "stack_slot",
        Op::StackMemory { .. } => "stack_memory",
        Op::FromBits(_) => "from_bits",
        Op::New(_) => "new",
        Op::Object(_) => "object",
        Op::Box => "box",
        Op::Unbox(_) => "unbox",
        Op::Is(_) => "is",
        Op::Refine(_) => "refine",
        Op::Guard(guard) => match func.guard(guard).condition {
            Condition::Equals(true) => "guard",
            Condition::Equals(false) => "guard_not",
            Condition::Type(Type::OBJECT) => "guard_not_null",
            Condition::Type(_) => "guard_type",
            Condition::NoOverflow(operator) => return format!("checked_{operator}"),
        },
        Op::Call(_) => "call",
        Op::InlineCall(_) => "call inline",
        Op::VirtualBox => "virtual_box",
        Op::VirtualNew(_) => "virtual_new",
        Op::Frame(_) => "frame",
        Op::Finish(_) => "finish",
        Op::CallIndirect(_) => "call_indirect",
        Op::TryCall(Callee::Direct(_)) => "try_call",
        Op::TryCall(Callee::Indirect(_)) => "try_call_indirect",
        Op::TailCall(Callee::Direct(_)) => "tail_call",
        Op::TailCall(Callee::Indirect(_)) => "tail_call_indirect",
        Op::LandingCall(Callee::Direct(_), _) => "landing_call",
        Op::LandingCall(Callee::Indirect(_), _) => "landing_call_indirect",
        Op::Inspect(_) => "inspect",
        Op::SetPinnedRegister => "set_pinned_register",
        Op::MultiplyAdd => "fma",
        Op::AtomicLoad(..) => "atomic_load",
        Op::AtomicStore(_) => "atomic_store",
        Op::AtomicUpdate(operator, _) => return format!("atomic_{operator}"),
        Op::CompareExchange(_) => "compare_exchange",
        Op::Fence => "fence",
        Op::Throw => "throw",
        Op::FunctionAddress(_) => "function_address",
        Op::Poll => "poll",
        Op::Jump(_) => "jump",
        Op::Branch(_) => "branch",
        Op::Switch(_) => "switch",
        Op::Return => "return",
        Op::Exit(Exit::Trap(_)) => "trap",
        Op::Exit(Exit::Resume(_)) => "resume",
        Op::Exit(Exit::Deoptimize(_)) => "deoptimize",
    };
    word.into()
}

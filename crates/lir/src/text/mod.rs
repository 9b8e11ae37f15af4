//! The `.lir` text form of machines, functions and allocations.
//!
//! [`parse`] reads a file. [`Machine`] and [`Function`] write themselves with `Display`, and
//! [`Function::show_allocated`] writes a function together with an allocation.
//!
//! ```
//! let text = "machine {\n  class int 8: r0 r1\n}\n\nfunc @f {\nb0:\n  ret\n}\n";
//! let parsed = phinch_lir::text::parse(text)?;
//! let function = parsed[0].function();
//! assert_eq!(format!("{}\n{function}", function.machine()), text);
//! # Ok::<(), phinch_lir::text::ParseError>(())
//! ```

mod line;
mod map_names;
mod parse_function;
mod parse_machine;
mod print;

pub(crate) use line::{is_word, numbered};

use crate::{Allocation, Function, Machine, Malformed, Site};
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;
use line::Lines;

/// Reads every function of a file. Each is for the `machine` that last came before it.
pub fn parse(text: &str) -> Result<Vec<Parsed>, ParseError> {
    let mut lines = Lines::new(text);
    let mut machine = None;
    let mut functions = Vec::new();
    while let Some(mut line) = lines.next() {
        if line.eat("machine") {
            machine = Some(parse_machine::machine(line, &mut lines)?);
        } else if line.peek() != "func" {
            return Err(line.expected("`machine` or `func`"));
        } else if let Some(machine) = &machine {
            functions.push(parse_function::function(machine, line, &mut lines)?);
        } else {
            return Err(line.expected("a `machine` before the first function"));
        }
    }
    if machine.is_none() {
        return Err(lines.ended_early("`machine`"));
    }
    Ok(functions)
}

impl core::str::FromStr for Machine {
    type Err = ParseError;

    /// Reads a text that holds one `machine { … }`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut lines = Lines::new(text);
        let mut line = lines.next().ok_or_else(|| lines.ended_early("`machine`"))?;
        line.expect("machine")?;
        let machine = parse_machine::machine(line, &mut lines)?;
        match lines.next() {
            Some(line) => Err(line.expected("nothing after the machine")),
            None => Ok(machine),
        }
    }
}

/// One function of a file.
#[derive(Clone, Debug)]
pub struct Parsed {
    function: Function,
    allocation: Option<Allocation>,
    spans: Spans,
}

/// Where things stand in the file, in bytes.
#[derive(Clone, Debug, Default)]
struct Spans {
    header: Range<usize>,
    blocks: Vec<Range<usize>>,
    instructions: Vec<Range<usize>>,
    moves: Vec<Range<usize>>,
}

impl Spans {
    fn of(&self, site: &Site) -> Range<usize> {
        let instruction = site.instruction().and_then(|it| self.instructions.get(it.index()));
        let block = site.block().and_then(|it| self.blocks.get(it.index()));
        instruction.or(block).unwrap_or(&self.header).clone()
    }
}

impl Parsed {
    /// The function.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Its allocation, if the text gives any location, move or map, or has no operand to give one
    /// for. An operand that lacks a location has [`Location::NONE`](crate::Location::NONE).
    pub fn allocation(&self) -> Option<&Allocation> {
        self.allocation.as_ref()
    }

    /// The bytes of the file's line that `site` stands for.
    pub fn span(&self, site: &Site) -> Range<usize> {
        self.spans.of(site)
    }

    /// The bytes of the file's line for the move at `index` in [`Allocation::moves`].
    pub fn move_span(&self, index: usize) -> Option<Range<usize>> {
        self.spans.moves.get(index).cloned()
    }

    /// The function and its allocation, by value.
    pub fn into_parts(self) -> (Function, Option<Allocation>) {
        (self.function, self.allocation)
    }
}

/// Why a text was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    span: Range<usize>,
    line: usize,
    message: String,
    is_syntax: bool,
    malformed: Option<Malformed>,
}

impl ParseError {
    fn new(text: &str, span: Range<usize>, message: String, is_syntax: bool) -> Self {
        let ends_line =
            |&(at, ending): &(usize, &str)| ending == "\n" || !text[at..].starts_with("\r\n");
        let line = 1 + text[..span.start].match_indices(['\n', '\r']).filter(ends_line).count();
        Self { span, line, message, is_syntax, malformed: None }
    }

    /// The bytes at fault.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// Their line, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// What is wrong, without the line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the text could not be read at all, rather than saying something that cannot be.
    pub fn is_syntax(&self) -> bool {
        self.is_syntax
    }

    /// The broken rule, where the text describes a malformed function.
    pub fn malformed(&self) -> Option<&Malformed> {
        self.malformed.as_ref()
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl core::error::Error for ParseError {}

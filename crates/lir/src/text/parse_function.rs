//! Reads `func @name { … }`, allocated or not.
//!
//! The file's value and block numbers may be sparse, so each gets a dense index when first seen
//! and keeps its number as a name.

use super::line::{Line, Lines, numbered};
use super::map_names::MapNames;
use super::{ParseError, Parsed, Spans};
use crate::{
    Allocation, Block, Builder, Class, Constraint, Extent, Instruction, Kind, Location, Machine,
    MapEntry, Move, Operand, Register, RegisterSet, Slot, Value, limits,
};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

type Result<T> = core::result::Result<T, ParseError>;

/// `line` stands at the word `func`.
pub(super) fn function<'a>(
    machine: &Machine,
    mut line: Line<'a>,
    lines: &mut Lines<'a>,
) -> Result<Parsed> {
    line.expect("func")?;
    line.expect("@")?;
    let name = function_name(&mut line)?;
    line.expect("{")?;
    line.finish()?;
    let mut parser = Parser {
        machine,
        registers: machine.registers().iter().map(|it| (machine.register_name(it), it)).collect(),
        builder: Builder::new(machine, &name),
        allocation: Allocation::default(),
        is_allocated: false,
        spans: Spans { header: line.span(), ..Spans::default() },
        values: BTreeMap::new(),
        blocks: BTreeMap::new(),
        first_mentions: Vec::new(),
        map_names: MapNames::default(),
        in_block: false,
        operands: Vec::new(),
        targets: Vec::new(),
        arguments: Vec::new(),
    };
    loop {
        line = lines.next().ok_or_else(|| lines.ended_early("`}`"))?;
        if line.eat("}") {
            line.finish()?;
            return parser.finish(lines.text());
        }
        parser.line(&mut line, lines.text())?;
        line.finish()?;
    }
}

/// A word, or any text in quotes with `%XX` for the bytes that cannot stand there.
fn function_name(line: &mut Line<'_>) -> Result<String> {
    let Some(quoted) = line.peek().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return Ok(line.word("the name of the function")?.into());
    };
    let mut pieces = quoted.split('%');
    let mut name = String::from(pieces.next().unwrap_or(""));
    for piece in pieces {
        let escaped = piece
            .split_at_checked(2)
            .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (code, rest) =
            escaped.ok_or_else(|| line.expected("two hexadecimal digits after each `%`"))?;
        name.push(char::from(code));
        name.push_str(rest);
    }
    line.advance();
    Ok(name)
}

struct Parser<'m> {
    machine: &'m Machine,
    registers: BTreeMap<&'m str, Register>,
    builder: Builder,
    allocation: Allocation,
    is_allocated: bool,
    spans: Spans,
    values: BTreeMap<u32, Value>,
    blocks: BTreeMap<u32, Block>,
    /// By block: where it was first named, for as long as it has not been defined.
    first_mentions: Vec<Option<Range<usize>>>,
    map_names: MapNames,
    in_block: bool,
    /// The instruction being read.
    operands: Vec<Operand>,
    targets: Vec<(Block, Range<usize>)>,
    arguments: Vec<Value>,
}

impl Parser<'_> {
    fn line(&mut self, line: &mut Line<'_>, text: &str) -> Result<()> {
        let mut ahead = line.clone();
        let first = ahead.advance();
        if numbered(first, 'b').is_some()
            && matches!(ahead.peek(), ":" | "(" | "cold" | "frequency")
        {
            self.no_trailing_move(text)?;
            self.block_header(line)
        } else if !self.in_block {
            self.declaration(line)
        } else if line.eat("move") {
            self.parallel_move(line)
        } else {
            self.instruction(line)
        }
    }

    /// `r0 <- r1, s0 <- s1:int`.
    fn parallel_move(&mut self, line: &mut Line<'_>) -> Result<()> {
        let first = self.allocation.moves.len();
        while self.allocation.moves.len() == first || line.eat(",") {
            let to = self.location(line)?;
            line.expect("<-")?;
            let mut copy = Move::new(self.next_instruction(), to, self.location(line)?);
            copy.with_previous = self.allocation.moves.len() > first;
            if to.as_slot().is_some() && copy.from.as_slot().is_some() && line.eat(":") {
                copy.class = Some(self.class(line)?);
            }
            self.allocation.moves.push(copy);
        }
        self.spans.moves.resize(self.allocation.moves.len(), line.span());
        Ok(())
    }

    fn finish(mut self, text: &str) -> Result<Parsed> {
        self.no_trailing_move(text)?;
        self.map_names.resolve(text, &mut self.allocation)?;
        if let Some(index) = self.first_mentions.iter().position(Option::is_some) {
            let message = format!("there is no block b{}", self.builder.names().blocks[index]);
            return Err(ParseError::new(
                text,
                self.first_mentions[index].take().unwrap_or(0..0),
                message,
                false,
            ));
        }
        let function = self.builder.into_function().map_err(|malformed| {
            let error = ParseError::new(
                text,
                self.spans.of(malformed.site()),
                malformed.to_string(),
                false,
            );
            ParseError { malformed: Some(malformed), ..error }
        })?;
        self.allocation.extents.sort_by_key(|extent| extent.slot);
        let is_allocated = self.is_allocated || self.allocation.locations.is_empty();
        Ok(Parsed {
            function,
            allocation: is_allocated.then_some(self.allocation),
            spans: self.spans,
        })
    }

    fn next_instruction(&self) -> Instruction {
        Instruction::new(self.spans.instructions.len())
    }

    fn no_trailing_move(&self, text: &str) -> Result<()> {
        match (self.allocation.moves.last(), self.spans.moves.last()) {
            (Some(last), Some(span)) if last.before == self.next_instruction() => {
                let message = "a move cannot follow the last instruction of a block".into();
                Err(ParseError::new(text, span.clone(), message, false))
            }
            _ => Ok(()),
        }
    }

    /// A line before the first block.
    fn declaration(&mut self, line: &mut Line<'_>) -> Result<()> {
        if line.eat("const") {
            let value = self.definition(line)?;
            line.expect("=")?;
            let word = line.peek();
            let bits = match word.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok(),
                None => word.parse().ok().or_else(|| word.parse().ok().map(i64::cast_unsigned)),
            };
            self.builder
                .define_constant(value, bits.ok_or_else(|| line.expected("a 64-bit integer"))?);
            line.advance();
        } else if line.eat("label") {
            let label = line.number("the label's number")?;
            let value = self.value(line)?;
            line.expect("from")?;
            let start = Instruction::new(line.number("an instruction's number")?);
            line.expect("to")?;
            self.builder.debug_label(
                label,
                value,
                start,
                Instruction::new(line.number("an instruction's number")?),
            );
        } else if line.eat("slot") {
            let slot = slot(line)?;
            line.expect(":")?;
            let size = line.number("the slot's size in bytes")?;
            line.expect("at")?;
            self.allocation.extents.push(Extent::new(
                slot,
                line.number("the slot's offset")?,
                size,
            ));
        } else {
            return Err(line.expected("a block such as `b0:`"));
        }
        Ok(())
    }

    fn block_header(&mut self, line: &mut Line<'_>) -> Result<()> {
        let block = self.block(line)?;
        self.builder.start(block);
        self.in_block = true;
        if line.peek() == "(" {
            line.list(|line| self.definition(line).map(|value| self.builder.parameter(value)))?;
        }
        while !line.eat(":") {
            if line.eat("cold") {
                self.builder.set_cold(block);
            } else if line.eat("frequency") {
                self.builder
                    .set_frequency(block, line.bracketed(|line| line.number("a frequency"))?);
            } else {
                return Err(line.expected("`:`"));
            }
        }
        self.first_mentions[block.index()] = None;
        self.spans.blocks[block.index()] = line.span();
        Ok(())
    }

    fn instruction(&mut self, line: &mut Line<'_>) -> Result<()> {
        let name = line.word("an instruction, a block or `}`")?;
        self.operands.clear();
        self.targets.clear();
        self.arguments.clear();
        if !matches!(line.peek(), "" | "calls" | "returns" | "clobbers" | "safepoint" | "->") {
            self.operand(line)?;
            while line.eat(",") {
                self.operand(line)?;
            }
        }
        let (mut clobbers, mut is_safepoint) = (RegisterSet::EMPTY, false);
        let (mut is_call, mut is_return) = (false, false);
        while !line.is_over() {
            if line.eat("calls") {
                is_call = true;
            } else if line.eat("returns") {
                is_return = true;
            } else if line.eat("clobbers") {
                line.expect("(")?;
                while !line.eat(")") {
                    clobbers.insert(self.register(line)?);
                    line.eat(",");
                }
            } else if line.eat("safepoint") {
                is_safepoint = true;
                self.map(line)?;
            } else if line.eat("->") {
                self.target(line)?;
                while line.eat(",") {
                    self.target(line)?;
                }
            } else {
                return Err(line.expected(
                    "`,`, `calls`, `returns`, `clobbers`, `safepoint`, `->` or the end of the line",
                ));
            }
        }
        let mut instruction = self.builder.push(name, self.operands.iter().copied());
        instruction.clobbers(clobbers);
        if is_call {
            instruction.calls();
        }
        if is_return {
            instruction.returns();
        }
        if is_safepoint {
            instruction.safepoint();
        }
        for (block, arguments) in &self.targets {
            instruction.target(*block, self.arguments[arguments.clone()].iter().copied());
        }
        self.spans.instructions.push(line.span());
        Ok(())
    }

    fn operand(&mut self, line: &mut Line<'_>) -> Result<()> {
        let is_early = line.eat("early");
        let is_late = !is_early && line.eat("late");
        let mut operand = if line.eat("def") {
            Operand::write(self.definition(line)?, self.constraint(line)?)
        } else if !line.eat("use") {
            return Err(line.expected("`use` or `def`"));
        } else if line.eat("reserved") {
            Operand::reserved(line.bracketed(|line| self.register(line))?)
        } else {
            Operand::read(self.value(line)?, self.constraint(line)?)
        };
        if is_early {
            operand = operand.early();
        } else if is_late {
            operand = operand.late();
        }
        if line.eat("or") {
            line.expect("const")?;
            operand = operand.or_constant();
        }
        let location = if line.eat("=") { self.location(line)? } else { Location::NONE };
        self.operands.push(operand);
        self.allocation.locations.push(location);
        Ok(())
    }

    fn constraint(&mut self, line: &mut Line<'_>) -> Result<Constraint> {
        let before = line.clone();
        match line.advance() {
            "reg" => Ok(Constraint::Register),
            "any" => Ok(Constraint::Any),
            "stack" => Ok(Constraint::Stack),
            "state" => Ok(Constraint::State),
            "next" => Ok(Constraint::Next),
            "reuse" => line
                .bracketed(|line| line.number("an operand's position, below 65536"))
                .map(Constraint::Tied),
            "in" => line.bracketed(|line| {
                let find = |name: &str| {
                    self.machine.subsets().find(|&it| self.machine.subset_name(it) == name)
                };
                line.known("subset", find).map(Constraint::Subset)
            }),
            "fixed" => line.bracketed(|line| {
                if numbered(line.peek(), 's').is_some() {
                    return line.numbered('s', "a slot").map(Constraint::FixedSlot);
                }
                let register = self.register(line)?;
                match line.eat(",") {
                    true => Ok(Constraint::FixedAndSlot(
                        register,
                        line.numbered('s', "a slot such as `s0`")?,
                    )),
                    false => Ok(Constraint::Fixed(register)),
                }
            }),
            _ => Err(before.expected(
                "a constraint: `reg`, `any`, `stack`, `state`, `next`, `fixed(…)`, `reuse(…)` or `in(…)`",
            )),
        }
    }

    /// `(entries)`, `m0(entries)`, `m0` or nothing.
    fn map(&mut self, line: &mut Line<'_>) -> Result<()> {
        if numbered(line.peek(), 'm').is_some() {
            self.map_names.read(line, self.next_instruction())?;
        }
        if line.peek() == "(" {
            self.is_allocated = true;
            line.list(|line| self.map_entry(line))?;
        }
        Ok(())
    }

    fn map_entry(&mut self, line: &mut Line<'_>) -> Result<()> {
        let value = self.value(line)?;
        line.expect("=")?;
        let location = self.location(line)?;
        let base = if line.eat("base") { self.location(line)? } else { Location::NONE };
        self.allocation.map_entries.push(MapEntry::derived(
            self.next_instruction(),
            value,
            location,
            base,
        ));
        Ok(())
    }

    fn target(&mut self, line: &mut Line<'_>) -> Result<()> {
        let block = self.block(line)?;
        let start = self.arguments.len();
        if line.peek() == "(" {
            line.list(|line| self.value(line).map(|value| self.arguments.push(value)))?;
        }
        self.targets.push((block, start..self.arguments.len()));
        Ok(())
    }

    /// `v3:int`, `v3:ref` or `v3:derived(v0)`.
    fn definition(&mut self, line: &mut Line<'_>) -> Result<Value> {
        let value = self.value(line)?;
        if !line.eat(":") {
            return Err(line.expected("`:` and the class of the value being defined"));
        }
        let kind = if line.eat("ref") {
            Kind::Reference
        } else if line.eat("derived") {
            Kind::Derived(line.bracketed(|line| self.value(line))?)
        } else {
            Kind::Plain(self.class(line)?)
        };
        self.builder.declare(value, kind);
        Ok(value)
    }

    fn value(&mut self, line: &mut Line<'_>) -> Result<Value> {
        let number = line.numbered('v', "a value such as `v0`")?;
        let fresh = Value::new(self.values.len());
        Ok(*self.values.entry(number).or_insert_with(|| {
            self.builder.add_values(1);
            self.builder.names().values.push(number);
            fresh
        }))
    }

    fn block(&mut self, line: &mut Line<'_>) -> Result<Block> {
        let number = line.numbered('b', "a block such as `b0`")?;
        let fresh = Block::new(self.blocks.len());
        Ok(*self.blocks.entry(number).or_insert_with(|| {
            self.builder.add_blocks(1);
            self.builder.names().blocks.push(number);
            self.first_mentions.push(Some(line.span()));
            self.spans.blocks.push(line.span());
            fresh
        }))
    }

    fn class(&self, line: &mut Line<'_>) -> Result<Class> {
        let machine = self.machine;
        line.known("class", |name| machine.classes().find(|&it| machine.class_name(it) == name))
    }

    fn register(&self, line: &mut Line<'_>) -> Result<Register> {
        line.known("register", |name| self.registers.get(name).copied())
    }

    fn location(&mut self, line: &mut Line<'_>) -> Result<Location> {
        self.is_allocated = true;
        if line.eat("const") {
            line.bracketed(|line| self.value(line)).map(Location::constant)
        } else if numbered(line.peek(), 's').is_some() {
            slot(line).map(Location::slot)
        } else {
            self.register(line).map(Location::register)
        }
    }
}

fn slot(line: &mut Line<'_>) -> Result<Slot> {
    let before = line.clone();
    match line.numbered('s', "a slot such as `s0`")? {
        index @ ..limits::SLOTS => Ok(Slot::new(index)),
        _ => Err(before.refuse(format!("slots are numbered below {}", limits::SLOTS))),
    }
}

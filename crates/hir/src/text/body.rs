//! Parses a function's blocks, resolves their names, and infers the types that are not written.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::mem::replace;

use super::lexer::{Cursor, Parsed, Token};
use super::literal::{self, Literal};
use super::parser::Header;
use super::{ParseError, Quoted, type_syntax};
use crate::entity::{Block, Inst, Value};
use crate::infer::Inference;
use crate::ir::{Definition, Environment, Function};
use crate::types::{Repr, Type};

pub(super) struct Body<'s, 'e> {
    pub(super) env: &'e mut Environment,
    pub(super) func: Function,
    /// The operands of the instruction being parsed.
    pub(super) operands: Vec<Value>,
    values: HashMap<Cow<'s, str>, Value>,
    blocks: HashMap<Cow<'s, str>, Block>,
    /// Literals written without a type, each with its instruction and its position there.
    bare: Vec<(Inst, usize, Literal<'s>)>,
    inference: Inference,
}

pub(super) fn parse(env: &mut Environment, header: Header<'_>) -> Parsed<Function> {
    let mut body = Body {
        func: Function::new(env, header.id),
        env,
        operands: Vec::new(),
        values: HashMap::new(),
        blocks: HashMap::new(),
        bare: Vec::new(),
        inference: Inference::default(),
    };
    let mut cursor = header.cursor;
    for (index, name) in header.param_names.into_iter().enumerate() {
        let param = body.func.params()[index];
        body.func.set_value_name(param, &name);
        if body.values.insert(name, param).is_some() {
            return Err(ParseError::new(cursor.source, header.span, "two parameters share a name"));
        }
    }
    body.func.annotations.header_span = Some(header.span);
    body.parse_blocks(&mut cursor)?;
    body.settle_types(cursor.source)?;
    Ok(body.func)
}

impl<'s> Body<'s, '_> {
    fn parse_blocks(&mut self, cursor: &mut Cursor<'s>) -> Parsed<()> {
        let mut current = None;
        loop {
            cursor.skip_newlines();
            let is_name = matches!(cursor.token, Token::Word(_) | Token::Quoted(_));
            if is_name && cursor.next().token == Token::Symbol(':') {
                current = Some(self.label(cursor)?);
            } else if cursor.token == Token::Symbol('}') {
                return Ok(());
            } else if matches!(cursor.token, Token::End | Token::Word("func")) {
                return cursor.expected("`}`");
            } else if let Some(block) = current {
                self.line(cursor, block)?;
            } else {
                return cursor.expected("a block's label, such as `entry:`");
            }
        }
    }

    fn label(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Block> {
        let start = cursor.start;
        let block = self.block(cursor)?;
        if self.func.block_span(block).is_some() {
            let name = super::block_label(&self.func, block);
            return cursor.error_from(start, format!("two blocks are labelled `{name}`"));
        }
        *self.func.annotations.block_spans.grow_to(block, None) = Some(cursor.span_from(start));
        self.func.place(block);
        cursor.symbol(':')?;
        self.func.set_cold(block, cursor.eat_word("cold"));
        Ok(block)
    }

    fn line(&mut self, cursor: &mut Cursor<'s>, block: Block) -> Parsed<()> {
        let start = cursor.start;
        let mut results = Vec::new();
        if cursor.token == Token::Symbol('%') {
            results = cursor.list_until('=', |cursor| self.result(cursor))?;
        }
        self.operands.clear();
        let op = self.operation(cursor)?;
        if results.is_empty() {
            // An instruction that is run for its effect need not name its results.
            let count = self.func.result_count(self.env, op);
            results.extend((0..count).map(|_| self.func.add_value(Type::BOTTOM)));
        }
        let inst = self.func.append(block, op, &self.operands, &results);
        *self.func.annotations.inst_spans.grow_to(inst, None) = Some(cursor.span_from(start));
        if cursor.eat_word("from") {
            self.func.set_origin(inst, self.function(cursor)?.into());
        }
        if cursor.eat_word("at") {
            self.func.set_position(inst, cursor.word("a source position", |it| it.parse().ok())?);
        }
        cursor.end_line()
    }

    fn result(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Value> {
        let start = cursor.start;
        let value = self.value(cursor)?;
        if cursor.eat_symbol(':') {
            let ty = type_syntax::parse(self.env.types(), cursor)?;
            let pinned = replace(self.inference.pinned.grow_to(value, false), true);
            let is_param = matches!(self.func.definition(value), Definition::Param(_));
            let data = &mut self.func.values[value];
            if is_param && !self.env.types().is_subtype(ty, data.ty) {
                return cursor.error_from(start, "a parameter keeps the type in its signature");
            }
            data.ty = if pinned || is_param { self.env.types().join(data.ty, ty) } else { ty };
        }
        Ok(value)
    }

    fn value(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Value> {
        cursor.symbol('%')?;
        let entry = self.values.entry(cursor.name("a value's name")?);
        Ok(*entry.or_insert_with_key(|name| {
            let value = self.func.add_value(Type::BOTTOM);
            self.func.set_value_name(value, name);
            value
        }))
    }

    pub(super) fn block(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Block> {
        let is_first = self.blocks.is_empty();
        let entry = self.blocks.entry(cursor.name("a block's label")?);
        Ok(*entry.or_insert_with_key(|name| {
            let block = if is_first { self.func.entry() } else { self.func.reserve_block() };
            self.func.set_block_name(block, name);
            block
        }))
    }

    /// Parses one more operand: `%a`, `5` or `i32 5`.
    pub(super) fn operand(&mut self, cursor: &mut Cursor<'s>) -> Parsed<()> {
        let value = match cursor.token {
            Token::Symbol('%') => self.value(cursor)?,
            Token::Word(word) if Repr::from_name(word).is_some() => self.typed_literal(cursor)?,
            _ => {
                let literal = Literal::parse(cursor)?;
                self.bare.push((Inst::new(self.func.inst_count()), self.operands.len(), literal));
                let repr = literal.repr(None);
                self.func.add_literal(repr, literal.bits(repr).unwrap_or(0))
            }
        };
        self.operands.push(value);
        Ok(())
    }

    /// A literal that nothing else says how to hold: `i32 5`, or else `5`, `1.5`, `true` or `null`.
    pub(super) fn typed_literal(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Value> {
        let named = match cursor.token {
            Token::Word(word) if !literal::is_literal(word) => {
                Some(cursor.word("a literal, such as `i32 5` or `true`", Repr::from_name)?)
            }
            _ => None,
        };
        let literal = Literal::parse(cursor)?;
        let ty = literal.constant(cursor.source, named.unwrap_or_else(|| literal.repr(None)))?;
        Ok(self.func.define_value(ty, Definition::Literal))
    }

    pub(super) fn function(&self, cursor: &mut Cursor<'s>) -> Parsed<crate::entity::FuncId> {
        let start = cursor.start;
        cursor.symbol('@')?;
        let name = cursor.name("a function's name")?;
        match self.env.function_named(&name) {
            Some(id) => Ok(id),
            None => cursor.error_from(start, format!("no function is named `@{}`", Quoted(&name))),
        }
    }

    /// Settles the numbers that are held like a partner, and takes them out of `bare`. Each partner
    /// stands in for its number while types are inferred.
    fn settle_partnered(&mut self, source: &str, blocks: &[Block]) -> Parsed<()> {
        let func = &mut self.func;
        let bare: HashSet<_> = self.bare.iter().map(|&(it, at, _)| func.operands(it)[at]).collect();
        let mut replaced = Vec::new();
        self.bare.retain(|&(inst, index, literal)| {
            let partner = literal::partner(func, inst, index);
            let partner = partner.filter(|it| literal.is_number() && !bare.contains(it));
            let slot = func.insts[inst].operands().start + index;
            replaced
                .extend(partner.map(|it| (slot, replace(&mut func.operands[slot], it), literal)));
            partner.is_none()
        });
        if !replaced.is_empty() {
            self.inference.run(self.env, func, blocks);
        }
        for (slot, value, literal) in replaced {
            let partner = replace(&mut func.operands[slot], value);
            func.values[value].ty =
                literal.constant(source, literal.repr(func.ty(partner).repr()))?;
        }
        Ok(())
    }

    fn settle_types(&mut self, source: &str) -> Parsed<()> {
        let blocks = self.func.blocks().to_vec();
        self.settle_partnered(source, &blocks)?;
        self.inference.run(self.env, &mut self.func, &blocks);
        for &(inst, index, literal) in &self.bare {
            let repr = literal.repr(literal::wanted(self.env, &self.func, inst, index));
            let value = self.func.operands(inst)[index];
            self.func.values[value].ty = literal.constant(source, repr)?;
        }
        Ok(())
    }
}

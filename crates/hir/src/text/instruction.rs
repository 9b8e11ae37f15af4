//! Parses what follows an instruction's results.

use super::body::Body;
use super::lexer::{Cursor, Parsed, Token};
use super::literal::Literal;
use super::{Quoted, parser, type_syntax};
use crate::entity::{FuncId, ObjectId, SignatureId, TypeRef};
use crate::ir::{
    Access, AtomicOp, BinaryOp, Callee, CheckedOp, Comparison, Condition, Conversion, Exit,
    Inspected, Op, TrapCode, UnaryOp, Width,
};
use crate::types::{Refinement, Repr, Type};

impl<'s> Body<'s, '_> {
    /// Parses an operation, and leaves its operands in `self.operands`.
    pub(super) fn operation(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Op> {
        if let Token::Word("trap" | "resume" | "deoptimize") = cursor.token {
            return self.exit(cursor).map(Op::Exit);
        }
        let start = cursor.start;
        let word = cursor.word("an instruction", Some)?;
        if let Some((op, count)) = plain_operation(word) {
            return self.operands(cursor, count).map(|()| op);
        }
        if let Some(how) = Conversion::from_name(word) {
            let to = cursor.word("the type to convert to", Repr::from_name)?;
            return self.operand(cursor).map(|()| Op::Convert(how, to));
        }
        let parsers = [
            Self::guard,
            Self::memory,
            Self::object_operation,
            Self::virtual_operation,
            Self::control,
        ];
        for parse in parsers {
            if let Some(op) = parse(self, cursor, word)? {
                return Ok(op);
            }
        }
        cursor.error_from(start, format!("no instruction is named `{word}`"))
    }

    fn guard(&mut self, cursor: &mut Cursor<'s>, word: &str) -> Parsed<Option<Op>> {
        let condition = match word {
            "guard" | "guard_not" => {
                self.operand(cursor)?;
                Condition::Equals(word == "guard")
            }
            "guard_not_null" => self.operand(cursor).map(|()| Condition::Type(Type::OBJECT))?,
            "guard_type" | "cast" => Condition::Type(self.operand_and_type(cursor)?),
            "guard_is" => {
                self.operand(cursor)?;
                cursor.symbol(',')?;
                let object = self.known_object(cursor)?;
                Condition::Type(self.env.types().object_type(object))
            }
            _ => match word.strip_prefix("checked_").and_then(CheckedOp::from_name) {
                Some(operator) => {
                    self.operands(cursor, 2).map(|()| Condition::NoOverflow(operator))?
                }
                None => return Ok(None),
            },
        };
        let exit = match word {
            "cast" => Exit::Trap(TrapCode::BadCast),
            _ if cursor.eat_word("else") => self.exit(cursor)?,
            _ => return cursor.expected("`else` and an exit"),
        };
        Ok(Some(Op::Guard(self.func.add_guard(condition, exit))))
    }

    fn exit(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Exit> {
        let exit = if cursor.eat_word("trap") {
            let code = cursor.word("a trap code, such as `unreachable`", |word| {
                let named = TrapCode::NAMES.iter().find(|entry| entry.1 == word);
                named.map(|entry| entry.0).or_else(|| word.parse().ok().map(TrapCode::User))
            })?;
            return Ok(Exit::Trap(code));
        } else if cursor.eat_word("resume") {
            Exit::Resume(self.function(cursor)?)
        } else if cursor.eat_word("deoptimize") {
            Exit::Deoptimize(cursor.word("a number", |word| word.parse().ok())?)
        } else {
            return cursor.expected("`trap`, `resume` or `deoptimize`");
        };
        self.arguments(cursor).map(|()| exit)
    }

    fn memory(&mut self, cursor: &mut Cursor<'s>, word: &str) -> Parsed<Option<Op>> {
        let (stem, width) = match word.split_once('.') {
            Some((stem, suffix)) if Width::from_name(suffix).is_some() => {
                (stem, Width::from_name(suffix))
            }
            _ => (word, None),
        };
        Ok(Some(match stem {
            "load" => {
                let ty = self.type_ref(cursor)?;
                Op::Load(self.access(cursor, width, 0)?, ty)
            }
            "store" => Op::Store(self.access(cursor, width, 1)?),
            "atomic_load" => {
                let repr = cursor.word("the type to load", Repr::from_name)?;
                Op::AtomicLoad(self.access(cursor, width, 0)?, repr)
            }
            "atomic_store" => Op::AtomicStore(self.access(cursor, width, 1)?),
            "compare_exchange" => Op::CompareExchange(self.access(cursor, width, 2)?),
            _ => match stem.strip_prefix("atomic_").and_then(AtomicOp::from_name) {
                Some(operator) => Op::AtomicUpdate(operator, self.access(cursor, width, 1)?),
                None => return Ok(None),
            },
        }))
    }

    /// An address, so many values, and promises.
    fn access(
        &mut self,
        cursor: &mut Cursor<'s>,
        width: Option<Width>,
        values: usize,
    ) -> Parsed<Access> {
        let access = Access::at(self.address(cursor)?);
        for _ in 0..values {
            cursor.symbol(',')?;
            self.operand(cursor)?;
        }
        self.promises(cursor, width.map_or(access, |width| access.narrow(width)))
    }

    /// `access` with the words that follow it, in any order.
    fn promises(&self, cursor: &mut Cursor<'s>, mut access: Access) -> Parsed<Access> {
        loop {
            access = if cursor.eat_word("faulting") {
                access.faulting()
            } else if cursor.eat_word("immutable") {
                access.immutable()
            } else if cursor.eat_word("in") {
                let (start, name) = (cursor.start, cursor.name("a region")?);
                let Some(region) = self.env.region_named(&name) else {
                    return cursor
                        .error_from(start, format!("no region is named `{}`", Quoted(&name)));
                };
                access.in_region(region)
            } else {
                return Ok(access);
            };
        }
    }

    /// `[%a]`, `[%a + 8]` or `[%a - 8]`. Returns the offset.
    fn address(&mut self, cursor: &mut Cursor<'s>) -> Parsed<i32> {
        cursor.symbol('[')?;
        self.operand(cursor)?;
        let has_offset = cursor.eat_symbol('+') || cursor.token == Token::Symbol('-');
        let offset = if has_offset { offset(cursor)? } else { 0 };
        cursor.symbol(']').map(|()| offset)
    }

    fn virtual_operation(&mut self, cursor: &mut Cursor<'s>, word: &str) -> Parsed<Option<Op>> {
        Ok(Some(match word {
            "frame" => Op::Frame(self.exit(cursor)?),
            "finish" => Op::Finish(self.direct_callee(cursor)?),
            "virtual_new" => {
                let ty = type_syntax::parse(self.env.types(), cursor)?;
                cursor.symbol(',')?;
                self.operands(cursor, 2)?;
                cursor.symbol(',')?;
                cursor.symbol('[')?;
                let fields = cursor.list_until(']', |cursor| {
                    let width = Width::ALL.iter().find(|width| cursor.eat_word(width.name()));
                    let access = Access::at(offset(cursor)?);
                    cursor.symbol(':')?;
                    self.operand(cursor).map(|()| width.map_or(access, |&it| access.narrow(it)))
                })?;
                Op::VirtualNew(self.func.add_virtual_object(ty, &fields))
            }
            _ => return Ok(None),
        }))
    }

    fn object_operation(&mut self, cursor: &mut Cursor<'s>, word: &str) -> Parsed<Option<Op>> {
        Ok(Some(match word {
            "const" => {
                let literal = self.typed_literal(cursor)?;
                self.operands.push(literal);
                Op::Copy
            }
            "stack_slot" => Op::StackSlot(cursor.word("a size", |word| word.parse().ok())?),
            "stack_memory" => {
                let references = cursor.word("a number of references", |word| word.parse().ok())?;
                cursor.symbol(',')?;
                let bytes = cursor.word("a size", |word| word.parse().ok())?;
                let alignment = match cursor.eat_word("align") {
                    true => cursor.word("an alignment", |word| word.parse().ok())?,
                    false => 16,
                };
                Op::StackMemory { references, bytes, alignment }
            }
            "from_bits" => {
                let ty = self.type_ref(cursor)?;
                cursor.symbol(',')?;
                self.operand(cursor).map(|()| Op::FromBits(ty))?
            }
            "new" => {
                let ty = self.type_ref(cursor)?;
                cursor.symbol(',')?;
                self.operands(cursor, 2).map(|()| Op::New(ty))?
            }
            "object" => Op::Object(self.known_object(cursor)?),
            "unbox" => {
                let repr = cursor.word("the type to unbox", Repr::from_name)?;
                self.operand(cursor).map(|()| Op::Unbox(repr))?
            }
            "is" | "refine" => {
                let ty = self.operand_and_type(cursor)?;
                let ty = self.func.add_named_type(ty);
                if word == "is" { Op::Is(ty) } else { Op::Refine(ty) }
            }
            _ => return Ok(None),
        }))
    }

    fn control(&mut self, cursor: &mut Cursor<'s>, word: &str) -> Parsed<Option<Op>> {
        Ok(Some(match word {
            "phi" => {
                let labels = rest_of_line(cursor, |cursor| {
                    let label = self.block(cursor)?;
                    cursor.symbol(':')?;
                    self.operand(cursor).map(|()| label)
                })?;
                Op::Phi(self.func.add_block_list(labels))
            }
            "call" => {
                let call = if cursor.eat_word("inline") { Op::InlineCall } else { Op::Call };
                call(self.direct_callee(cursor)?)
            }
            "call_indirect" => Op::CallIndirect(self.indirect_callee(cursor)?),
            "try_call" => Op::TryCall(Callee::Direct(self.direct_callee(cursor)?)),
            "try_call_indirect" => Op::TryCall(Callee::Indirect(self.indirect_callee(cursor)?)),
            "tail_call" => Op::TailCall(Callee::Direct(self.direct_callee(cursor)?)),
            "tail_call_indirect" => Op::TailCall(Callee::Indirect(self.indirect_callee(cursor)?)),
            "landing_call" | "landing_call_indirect" => {
                let landings = cursor.word("a number of landings", |word| word.parse().ok())?;
                cursor.symbol(',')?;
                let callee = match word {
                    "landing_call" => Callee::Direct(self.direct_callee(cursor)?),
                    _ => Callee::Indirect(self.indirect_callee(cursor)?),
                };
                Op::LandingCall(callee, landings)
            }
            "inspect" if cursor.eat_word("landing") => {
                Op::Inspect(Inspected::Landing(cursor.word("a number", |word| word.parse().ok())?))
            }
            "inspect" => {
                Op::Inspect(cursor.word("what to inspect, such as `frame_pointer`", |word| {
                    Inspected::NAMES.iter().find(|entry| entry.1 == word).map(|entry| entry.0)
                })?)
            }
            "poll" => rest_of_line(cursor, |cursor| self.operand(cursor)).map(|_| Op::Poll)?,
            "function_address" => Op::FunctionAddress(self.function(cursor)?),
            "jump" => Op::Jump(self.block(cursor)?),
            "branch" | "switch" => {
                self.operand(cursor)?;
                cursor.symbol(',')?;
                if word == "branch" {
                    let if_true = self.block(cursor)?;
                    cursor.symbol(',')?;
                    return Ok(Some(Op::Branch([if_true, self.block(cursor)?])));
                }
                cursor.symbol('[')?;
                let mut targets = cursor.list_until(']', |cursor| self.block(cursor))?;
                cursor.symbol(',')?;
                targets.push(self.block(cursor)?);
                Op::Switch(self.func.add_block_list(targets))
            }
            "return" => rest_of_line(cursor, |cursor| self.operand(cursor)).map(|_| Op::Return)?,
            _ => return Ok(None),
        }))
    }

    /// `@f(%a, %b)`.
    fn direct_callee(&mut self, cursor: &mut Cursor<'s>) -> Parsed<FuncId> {
        let callee = self.function(cursor)?;
        self.arguments(cursor).map(|()| callee)
    }

    /// `%f(%a, %b): SIGNATURE`.
    fn indirect_callee(&mut self, cursor: &mut Cursor<'s>) -> Parsed<SignatureId> {
        self.operand(cursor)?;
        self.arguments(cursor)?;
        cursor.symbol(':')?;
        let signature = parser::signature(self.env.types(), cursor, &mut Vec::new())?;
        Ok(self.env.declare_signature(signature))
    }

    fn operands(&mut self, cursor: &mut Cursor<'s>, count: usize) -> Parsed<()> {
        (0..count).try_for_each(|index| {
            if index > 0 {
                cursor.symbol(',')?;
            }
            self.operand(cursor)
        })
    }

    fn arguments(&mut self, cursor: &mut Cursor<'s>) -> Parsed<()> {
        cursor.symbol('(')?;
        cursor.list_until(')', |cursor| self.operand(cursor)).map(drop)
    }

    fn operand_and_type(&mut self, cursor: &mut Cursor<'s>) -> Parsed<Type> {
        self.operand(cursor)?;
        cursor.symbol(',')?;
        type_syntax::parse(self.env.types(), cursor)
    }

    fn type_ref(&mut self, cursor: &mut Cursor<'s>) -> Parsed<TypeRef> {
        type_syntax::parse(self.env.types(), cursor).map(|ty| self.func.add_named_type(ty))
    }

    fn known_object(&self, cursor: &mut Cursor<'s>) -> Parsed<ObjectId> {
        let start = cursor.start;
        match type_syntax::parse(self.env.types(), cursor)?.refinement() {
            Some(Refinement::Object(object)) => Ok(object),
            _ => cursor.error_from(start, "this is not a declared object"),
        }
    }
}

fn offset(cursor: &mut Cursor<'_>) -> Parsed<i32> {
    let start = cursor.start;
    let bits = Literal::parse(cursor)?.bits(Repr::I64);
    match bits.and_then(|bits| i32::try_from(bits as i64).ok()) {
        Some(fits) => Ok(fits),
        None => cursor.error_from(start, "an offset is a signed 32-bit number"),
    }
}

/// The operations that are a word and a fixed number of operands.
fn plain_operation(word: &str) -> Option<(Op, usize)> {
    let overflowing = || word.strip_prefix("overflowing_").and_then(CheckedOp::from_name);
    let op = match word {
        "copy" => Op::Copy,
        "select" => Op::Select,
        "field" => Op::Field,
        "box" => Op::Box,
        "virtual_box" => Op::VirtualBox,
        "throw" => Op::Throw,
        "fma" => Op::MultiplyAdd,
        "fence" => Op::Fence,
        "set_pinned_register" => Op::SetPinnedRegister,
        _ => (BinaryOp::from_name(word).map(Op::Binary))
            .or_else(|| Comparison::from_name(word).map(Op::Compare))
            .or_else(|| UnaryOp::from_name(word).map(Op::Unary))
            .or_else(|| overflowing().map(Op::Overflowing))?,
    };
    Some((op, op.fixed_operand_count()?))
}

/// Items with commas between, up to the line's end, its origin or its source position.
fn rest_of_line<'s, T>(
    cursor: &mut Cursor<'s>,
    mut item: impl FnMut(&mut Cursor<'s>) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let at_position = matches!(cursor.token, Token::Word("at" | "from"))
        && cursor.next().token != Token::Symbol(':');
    let mut items = Vec::new();
    if !cursor.at_line_end() && !at_position {
        while items.is_empty() || cursor.eat_symbol(',') {
            items.push(item(cursor)?);
        }
    }
    Ok(items)
}

//! One function, from WebAssembly to HIR, validated in the same pass.
//!
//! Locals are variables, and so are the values that a branch carries; the builder places the phis.
//! The operand stack holds plain values, since whatever was pushed before a construct dominates it.

mod control;
mod numeric;
mod state;

use crate::declarations::Declarations;
use crate::layout::repr;
use control::Frame;
use phinch::hir::{Block, Builder, Conversion, Repr, Type, Value, Variable};
use wasmparser::{
    BlockType, FrameKind, FrameStack, FuncValidator, FunctionBody, Operator, Result,
    ValidatorResources, VisitOperator,
};

/// The memory that one translation leaves to the next.
#[derive(Default)]
pub(crate) struct Buffers {
    stack: Vec<Value>,
    locals: Vec<Variable>,
    frames: Vec<Frame>,
    /// The variables of every open frame.
    carriers: Vec<Variable>,
    arguments: Vec<Value>,
    cases: Vec<Block>,
}

struct Translator<'a, 'b> {
    b: &'a mut Builder<'b>,
    module: &'a Declarations<'a>,
    validator: &'a mut FuncValidator<ValidatorResources>,
    /// Of the operator being read.
    offset: usize,
    /// The address of the linear memory.
    base: Value,
    /// Zero while the code is reachable; else one more than the constructs opened since it was.
    dead_depth: u32,
    /// Some indices, each with a block and the address that it made of the index. Programs reach
    /// several fields through one pointer, and the backend need not see the same sum each time.
    addresses: [Option<(Value, Block, Value)>; 8],
    buffers: Buffers,
}

pub(crate) fn translate(
    b: &mut Builder<'_>,
    module: &Declarations<'_>,
    validator: &mut FuncValidator<ValidatorResources>,
    body: &FunctionBody<'_>,
    buffers: &mut Buffers,
) -> Result<()> {
    let mut reader = body.get_binary_reader();
    validator.read_locals(&mut reader)?;
    let (base, taken) = (b.param(0), std::mem::take(buffers));
    let mut translator = Translator {
        b,
        module,
        validator,
        offset: 0,
        base,
        dead_depth: 0,
        addresses: [None; _],
        buffers: taken,
    };
    translator.start();
    while !reader.eof() {
        translator.offset = reader.original_position();
        reader.visit_operator(&mut translator)??;
    }
    reader.finish_expression(&translator)?;
    *buffers = translator.buffers;
    Ok(())
}

impl Translator<'_, '_> {
    fn start(&mut self) {
        self.buffers.stack.clear();
        self.buffers.locals.clear();
        let ty = self.module.functions[self.validator.index() as usize];
        let param_count = self.module.types[ty as usize].ty.params().len();
        for index in 0..self.validator.len_locals() as usize {
            let repr = repr(self.validator.get_local_type(index as u32).expect("it is a local"));
            let initial =
                if index < param_count { self.b.param(index + 1) } else { self.b.literal(repr, 0) };
            let local = self.b.declare(repr);
            self.b.set(local, initial);
            self.buffers.locals.push(local);
        }
        self.open_function(BlockType::FuncType(ty));
    }

    /// Inlined into each operator's visitor, where the `match` folds away.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn operator(&mut self, operator: &Operator<'_>) -> Result<()> {
        use Operator as Op;
        match *operator {
            Op::End if self.dead_depth <= 1 => self.end(),
            Op::Else if self.dead_depth <= 1 => self.otherwise(),
            Op::End => self.dead_depth -= 1,
            Op::Block { .. } | Op::Loop { .. } | Op::If { .. } if self.dead_depth > 0 => {
                self.dead_depth += 1;
            }
            _ if self.dead_depth > 0 => {}

            Op::LocalGet { local_index } => {
                let value = self.b.get(self.buffers.locals[local_index as usize]);
                self.push(value);
            }
            Op::LocalSet { local_index } => drop(self.set_local(local_index)),
            Op::LocalTee { local_index } => {
                let value = self.set_local(local_index);
                self.push(value);
            }
            Op::I32Const { value } => self.constant(Repr::I32, value as u64),
            Op::I64Const { value } => self.constant(Repr::I64, value as u64),
            Op::F32Const { value } => self.constant(Repr::F32, value.bits().into()),
            Op::F64Const { value } => self.constant(Repr::F64, value.bits()),
            Op::RefNull { .. } => self.constant(Repr::I32, 0),
            Op::RefFunc { function_index } => self.constant(Repr::I32, (function_index + 1).into()),
            Op::Nop => {}
            Op::Drop => drop(self.buffers.stack.pop()),
            Op::Select | Op::TypedSelect { .. } => {
                let (condition, if_false, if_true) = (self.pop_condition(), self.pop(), self.pop());
                let value = self.b.select(condition, if_true, if_false);
                self.push(value);
            }

            Op::Block { blockty } => self.open_block(blockty),
            Op::Loop { blockty } => self.open_loop(blockty),
            Op::If { blockty } => self.open_if(blockty),
            Op::Br { relative_depth } => self.branch(relative_depth),
            Op::BrIf { relative_depth } => self.branch_if(relative_depth),
            Op::BrTable { ref targets } => self.branch_table(targets)?,
            Op::Return => self.leave(),
            Op::Unreachable => self.unreachable(),
            _ => self.numeric(operator),
        }
        Ok(())
    }

    fn set_local(&mut self, index: u32) -> Value {
        let value = self.pop();
        self.b.set(self.buffers.locals[index as usize], value);
        value
    }

    #[inline]
    fn constant(&mut self, repr: Repr, bits: u64) {
        let value = self.b.literal(repr, bits);
        self.push(value);
    }

    /// A comparison's result stays a `bool` on the stack, until something needs it as a number.
    #[inline]
    fn push(&mut self, value: Value) {
        self.buffers.stack.push(value);
    }

    #[inline]
    fn pop_as_it_is(&mut self) -> Value {
        self.buffers.stack.pop().expect("the validator has seen the operand")
    }

    #[inline]
    fn pop(&mut self) -> Value {
        let value = self.pop_as_it_is();
        self.number(value)
    }

    fn pop_condition(&mut self) -> Value {
        let value = self.pop_as_it_is();
        if self.is_bool(value) { value } else { self.b.ne(value, 0) }
    }

    /// Moves the top `count` values to the end of `arguments`.
    fn pop_arguments(&mut self, count: usize) {
        let first = self.buffers.stack.len() - count;
        for index in first..first + count {
            let value = self.number(self.buffers.stack[index]);
            self.buffers.arguments.push(value);
        }
        self.buffers.stack.truncate(first);
    }

    #[inline]
    fn number(&mut self, value: Value) -> Value {
        if self.is_bool(value) { self.widen(value) } else { value }
    }

    #[cold]
    fn widen(&mut self, condition: Value) -> Value {
        self.b.convert(Conversion::ZeroExtend, Repr::I32, condition)
    }

    #[inline]
    fn is_bool(&self, value: Value) -> bool {
        self.b.function().ty(value) == Type::BOOL
    }
}

/// Whether a proposal is part of WebAssembly 2.0. The visitors of the others need no code.
const fn is_taken(proposal: &str) -> bool {
    matches!(
        proposal.as_bytes(),
        b"mvp"
            | b"sign_extension"
            | b"saturating_float_to_int"
            | b"bulk_memory"
            | b"reference_types"
    )
}

macro_rules! validate_and_translate {
    ($(@$proposal:ident $op:ident $({ $($field:ident: $ty:ty),* })? => $visit:ident $arity:tt)*) => {$(
        fn $visit(&mut self $($(, $field: $ty)*)?) -> Result<()> {
            self.validator.visitor(self.offset).$visit($($($field.clone()),*)?)?;
            if !const { is_taken(stringify!($proposal)) } {
                unreachable!("the validator refuses {}", stringify!($op));
            }
            // No operator that passes the validator owns anything.
            self.operator(&std::mem::ManuallyDrop::new(Operator::$op $({ $($field),* })?))
        }
    )*};
}

impl<'a> VisitOperator<'a> for Translator<'_, '_> {
    type Output = Result<()>;

    wasmparser::for_each_visit_operator!(validate_and_translate);
}

impl FrameStack for Translator<'_, '_> {
    fn current_frame(&self) -> Option<FrameKind> {
        Some(self.validator.get_control_frame(0)?.kind)
    }
}

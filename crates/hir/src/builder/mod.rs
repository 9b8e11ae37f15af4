//! Builds a function in SSA form from code with ordinary variables.

mod arithmetic;
mod atomics;
mod calls;
mod control;
mod mistakes;
mod objects;
mod operand;
mod states;

pub use calls::{CallTarget, Tried};
use operand::Sealed;
pub use operand::{Operand, Operands};

use crate::context::Context;
use crate::entity::{Block, FuncId, Inst, Value, Variable};
use crate::fault::{Fault, Faults};
use crate::ir::{Definition, Environment, Function, Known, Op, SourcePosition};
use crate::types::{Repr, Type};

/// Writes one function, an instruction at a time. [`Context::build`] makes one.
///
/// It starts in the entry block. Blocks can be written in any order, left and returned to, and
/// need no sealing. Where a value must merge, [`set`](Self::set) a variable on each path.
///
/// An operand is a [`Value`], a [`Variable`] or a Rust literal: see [`Operand`]. Mistakes do not
/// panic; [`finish`](Self::finish) and [`Context::check`] report them. Only a block or variable of
/// another builder does, as a wrong index does in a slice.
#[derive(Debug)]
pub struct Builder<'a> {
    env: &'a Environment,
    context: &'a mut Context,
    func: Function,
    block: Block,
    position: SourcePosition,
    /// The function that instructions come from, and the index of the first that did.
    origin: (FuncId, usize),
    /// Whether the block being written has its terminator.
    is_terminated: bool,
    faults: Vec<Fault>,
    /// The blocks that were added to after their terminators, each with the fault if that was by a
    /// `set`. It is none if nothing reaches the block.
    overruns: Vec<(Block, Option<Fault>)>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(env: &'a Environment, context: &'a mut Context, func: Function) -> Self {
        let (block, origin) = (func.entry(), (func.id(), 0));
        let (position, faults, overruns) = (SourcePosition::MAX, Vec::new(), Vec::new());
        Self { env, context, func, block, position, origin, is_terminated: false, faults, overruns }
    }

    /// Places the phis and returns the function, without the blocks that nothing reaches.
    ///
    /// It fails if a primitive variable can be read before it is assigned, if a variable was set to
    /// a value that is held another way, or if a block that can be reached lacks its terminator or
    /// goes on after it. It then reports what [`Context::check`] would too.
    pub fn finish(mut self) -> Result<Function, Faults> {
        self.set_origin(self.func.id());
        let Self { env, context, mut func, mut faults, overruns, .. } = self;
        context.flow.compute(&func, func.entry());
        let mut ends_well = true;
        // A block that is jumped to but never written is reported as empty.
        for &block in context.flow.order() {
            func.place(block);
            ends_well &= has_terminator(&func, block);
        }
        for (_, fault) in overruns.into_iter().filter(|it| context.flow.is_reachable(it.0)) {
            ends_well &= fault.is_some();
            faults.extend(fault);
        }
        let seal = |context: &mut Context, func: &mut Function, faults: &mut Vec<Fault>| {
            context.ssa.seal(env, func, &context.flow, faults);
        };
        if !ends_well && context.would_lose_blocks(&func) {
            return Err(context.diagnose_broken_flow(env, func, faults, seal));
        }
        context.tidy_blocks(&mut func);
        seal(context, &mut func, &mut faults);
        let is_sound = ends_well && faults.is_empty();
        if context.ssa.looked_up_objects() || !is_sound {
            context.inference.run(env, &mut func, context.flow.order());
        }
        func.known = Known::Ssa;
        if is_sound { Ok(func) } else { Err(context.add_checkers_faults(env, &func, faults)) }
    }

    /// The environment that the function is built in.
    pub fn environment(&self) -> &'a Environment {
        self.env
    }

    /// The function so far. A variable's value from another block has no definition yet, and the
    /// widest type of its representation.
    pub fn function(&self) -> &Function {
        &self.func
    }

    /// The parameter at `index`.
    ///
    /// # Panics
    /// If the signature has no such parameter.
    #[inline]
    pub fn param(&self, index: usize) -> Value {
        self.func.params()[index]
    }

    /// A new block.
    #[inline]
    pub fn block(&mut self) -> Block {
        self.func.reserve_block()
    }

    /// Several new blocks: `let [head, body, done] = b.blocks();`.
    pub fn blocks<const N: usize>(&mut self) -> [Block; N] {
        std::array::from_fn(|_| self.block())
    }

    /// A new block that is seldom run.
    pub fn cold_block(&mut self) -> Block {
        let block = self.block();
        self.func.set_cold(block, true);
        block
    }

    /// Writes at the end of `block` from now on.
    #[inline]
    pub fn switch_to(&mut self, block: Block) {
        self.func.place(block);
        self.block = block;
        self.is_terminated = has_terminator(&self.func, block);
    }

    /// The block being written.
    #[inline]
    pub fn current_block(&self) -> Block {
        self.block
    }

    /// Whether the block being written has its terminator.
    pub fn is_terminated(&self) -> bool {
        self.is_terminated
    }

    /// Gives the instructions that follow this source position.
    #[inline]
    pub fn set_position(&mut self, position: SourcePosition) {
        self.position = position;
    }

    /// Names a value, for printing and for diagnostics.
    pub fn name_value(&mut self, value: Value, name: &str) {
        self.func.set_value_name(value, name);
    }

    /// Names a block, for printing and for diagnostics.
    pub fn name_block(&mut self, block: Block, name: &str) {
        self.func.set_block_name(block, name);
    }

    /// Names a variable, for diagnostics and for its phis.
    pub fn name_variable(&mut self, variable: Variable, name: &str) {
        let name = self.func.annotations.intern(name);
        self.context.ssa.set_name(variable, name);
    }

    /// A new variable with no value yet. An object variable is null until it is set.
    #[inline]
    pub fn declare(&mut self, repr: Repr) -> Variable {
        self.context.ssa.declare(repr)
    }

    /// A new variable, named and set here. It is held as `initial` is.
    pub fn variable(&mut self, name: &str, initial: impl Operand) -> Variable {
        let value = self.value(initial);
        let variable = self.declare(self.func.ty(value).repr().unwrap_or(Repr::Object));
        self.name_variable(variable, name);
        self.set(variable, value);
        variable
    }

    /// The variable's value here.
    #[inline]
    pub fn get(&mut self, variable: Variable) -> Value {
        self.context.ssa.read(&mut self.func, self.block, variable)
    }

    /// Assigns the variable, which must be done before the block's terminator.
    #[inline]
    pub fn set(&mut self, variable: Variable, value: impl Operand) {
        let repr = self.context.ssa.repr(variable);
        let mut value = value.into_value(self, |_| Some(repr));
        if self.func.ty(value).repr_set() & !(1 << repr as u8) != 0 {
            value = self.wrong_assignment(variable, value);
        }
        if self.is_terminated {
            self.late_assignment(variable);
        }
        self.context.ssa.write(self.block, variable, value);
    }

    /// Any operand as a value: `b.value(true)`, `b.value(1.5)`.
    #[inline]
    pub fn value(&mut self, operand: impl Operand) -> Value {
        operand.into_value(self, |_| None)
    }

    /// Any operands as values, such as the variables of a frame state: `b.values(&locals)`,
    /// `b.values((sum, b.param(0), 1))`.
    pub fn values(&mut self, operands: impl Operands) -> Vec<Value> {
        let mut values = Vec::new();
        operands.push_to(self, &[], &mut values);
        values
    }

    /// The literal with these bits. A literal costs no instruction, and any block can use it.
    ///
    /// The only literal object is null, and there is no literal `field`: any other is a fault.
    /// [`object`](Self::object) gives a known object.
    #[inline]
    pub fn literal(&mut self, repr: Repr, bits: u64) -> Value {
        if repr == Repr::Field || repr == Repr::Object && bits != 0 {
            return self.wrong_literal(repr, bits);
        }
        self.func.add_literal(repr, bits)
    }

    /// An `i32` literal.
    #[inline]
    pub fn i32(&mut self, value: i32) -> Value {
        self.literal(Repr::I32, value as u64)
    }

    /// An `i64` literal.
    #[inline]
    pub fn i64(&mut self, value: i64) -> Value {
        self.literal(Repr::I64, value as u64)
    }

    /// An `f32` literal.
    #[inline]
    pub fn f32(&mut self, value: f32) -> Value {
        self.literal(Repr::F32, value.to_bits().into())
    }

    /// An `f64` literal.
    #[inline]
    pub fn f64(&mut self, value: f64) -> Value {
        self.literal(Repr::F64, value.to_bits())
    }

    /// A `ptr` literal.
    #[inline]
    pub fn ptr(&mut self, address: u64) -> Value {
        self.literal(Repr::Ptr, address)
    }

    /// The null literal.
    #[inline]
    pub fn null(&mut self) -> Value {
        self.literal(Repr::Object, 0)
    }

    /// Adds an instruction to the current block. The caller adds its results next.
    #[inline(always)]
    fn emit(&mut self, op: Op, operands: &[Value], result_count: usize) -> Inst {
        if std::mem::replace(&mut self.is_terminated, op.is_terminator()) {
            self.late_instruction();
        }
        let func = &mut self.func;
        let inst = func.start_inst(op, operands, result_count, self.position);
        func.blocks[self.block].body.push(&mut func.inst_lists, inst);
        inst
    }

    #[inline]
    fn add_result(&mut self, inst: Inst, ty: Type) -> Value {
        let result = self.func.define_value(ty, Definition::Result(inst));
        self.func.operands.push(result);
        result
    }

    /// Adds an instruction whose one result has a type that the caller knows.
    #[inline(always)]
    fn emit_typed(&mut self, op: Op, operands: &[Value], ty: Type) -> Value {
        let inst = self.emit(op, operands, 1);
        self.add_result(inst, ty)
    }

    /// Adds an instruction whose one result has the type that its rule gives.
    fn emit_inferred(&mut self, op: Op, operands: &[Value]) -> Value {
        let inst = self.emit(op, operands, 1);
        self.add_inferred_result(inst)
    }

    fn add_inferred_result(&mut self, inst: Inst) -> Value {
        let ty = self.func.output_type(self.env, inst, 0).unwrap_or(Type::BOTTOM);
        self.add_result(inst, ty)
    }

    /// As [`emit`](Self::emit), with `rest` after `first`; literals in `rest` follow `types`.
    #[inline]
    fn emit_list(
        &mut self,
        op: Op,
        first: &[Value],
        rest: impl IntoIterator<Item: Operand>,
        types: &[Type],
        result_count: usize,
    ) -> Inst {
        let mut operands = std::mem::take(&mut self.context.operands);
        operands.clear();
        operands.extend_from_slice(first);
        for (index, operand) in rest.into_iter().enumerate() {
            operands.push(operand.into_value(self, |_| types.get(index)?.repr()));
        }
        let inst = self.emit(op, &operands, result_count);
        self.context.operands = operands;
        inst
    }
}

#[inline]
fn has_terminator(func: &Function, block: Block) -> bool {
    func.body(block).last().is_some_and(|&last| func.op(last).is_terminator())
}

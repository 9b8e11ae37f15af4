//! Gives a kernel's function to `cranelift-frontend`: control flow, arithmetic, calls and guards.
//!
//! A guard is a branch to a cold block, which writes the frame state to the stack and calls the
//! handler. Only values that may be mortal objects are declared to need stack maps.

use super::SlowPath;
use super::runtime::State;
use crate::kernels::kernel::phi_arguments;
use anyhow::{Result, bail};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    AliasRegionData, Block, FuncRef, InstBuilder, JumpTableData, MemFlagsData, StackSlot,
    StackSlotData, StackSlotKind, TrapCode, Type, Value,
};
use cranelift_frontend::{FunctionBuilder, Variable};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};
use phinch::hir::{
    self as hir, BinaryOp, CheckedOp, Comparison, Condition, Conversion, Exit, Op, Repr,
};

/// The alias regions below this one are the objects and the allocation buffer.
pub(super) const FIRST_SLOT_REGION: u32 = 2;

/// What a function can call.
pub(super) struct Imports {
    pub(super) slow_path: SlowPath,
    pub(super) allocate: FuncId,
    pub(super) deoptimize: FuncId,
    /// By the kernel's own ids.
    pub(super) functions: Vec<FuncId>,
}

/// What the source's entities have become, by their indices.
#[derive(Default)]
pub(super) struct Tables {
    blocks: Vec<Option<Block>>,
    /// How many predecessors each block still waits for before it can be sealed.
    waiting: Vec<usize>,
    values: Vec<Option<Value>>,
    variables: Vec<Option<Variable>>,
    callees: Vec<(FuncId, FuncRef)>,
    /// The cold blocks of the guards so far, which are written last.
    exits: Vec<(Block, hir::Inst)>,
}

pub(super) struct Translator<'a> {
    pub(super) b: FunctionBuilder<'a>,
    jit: &'a mut JITModule,
    pub(super) state: &'a mut State,
    pub(super) imports: &'a Imports,
    tables: &'a mut Tables,
    pub(super) env: &'a hir::Environment,
    pub(super) func: &'a hir::Function,
    /// For accesses to objects, and to the allocation buffer's bounds.
    pub(super) in_object: MemFlagsData,
    pub(super) in_state: MemFlagsData,
    /// What the one branch into this block has found not to be null.
    pub(super) not_null: Option<hir::Value>,
}

pub(super) fn machine_type(repr: Repr) -> Type {
    match repr {
        Repr::Bool => I8,
        Repr::I32 => I32,
        Repr::F32 => F32,
        Repr::F64 => F64,
        _ => I64,
    }
}

fn found_not_null(
    func: &hir::Function,
    flow: &hir::ControlFlow,
    block: hir::Block,
) -> Option<hir::Value> {
    let &[source] = flow.predecessors(block) else { return None };
    let &[.., test, branch] = func.body(source) else { return None };
    let (Op::Compare(Comparison::Eq), Op::Branch([_, no])) = (func.op(test), func.op(branch))
    else {
        return None;
    };
    let is_tested = func.operands(branch) == func.results(test) && no == block;
    (is_tested && func.ty(func.operands(test)[1]) == hir::Type::NULL)
        .then(|| func.operands(test)[0])
}

fn refill<T: Clone>(table: &mut Vec<T>, length: usize, value: T) {
    table.clear();
    table.resize(length, value);
}

impl<'a> Translator<'a> {
    pub(super) fn new(
        b: FunctionBuilder<'a>,
        jit: &'a mut JITModule,
        state: &'a mut State,
        imports: &'a Imports,
        tables: &'a mut Tables,
        env: &'a hir::Environment,
        func: &'a hir::Function,
    ) -> Self {
        refill(&mut tables.blocks, func.block_count(), None);
        refill(&mut tables.waiting, func.block_count(), 0);
        refill(&mut tables.values, func.value_count(), None);
        refill(&mut tables.variables, func.value_count(), None);
        tables.callees.clear();
        tables.exits.clear();
        let [in_object, in_state] = [(0, "objects"), (1, "state")].map(|(user_id, name)| {
            let data = AliasRegionData { user_id, description: name.into() };
            MemFlagsData::trusted().with_alias_region(Some(b.func.dfg.alias_regions.insert(data)))
        });
        Self { b, jit, state, imports, tables, env, func, in_object, in_state, not_null: None }
    }

    pub(super) fn run(mut self, flow: &hir::ControlFlow) -> Result<()> {
        let (func, entry) = (self.func, self.block(self.func.entry()));
        self.b.append_block_params_for_function_params(entry);
        self.b.seal_block(entry);
        for (index, &param) in func.params().iter().enumerate() {
            self.define(param, self.b.block_params(entry)[index]);
        }
        for target in flow.order().iter().flat_map(|&block| func.successors(block)) {
            self.tables.waiting[target.index()] += 1;
        }
        for &block in flow.order() {
            self.not_null = found_not_null(func, flow, block);
            self.write_block(block)?;
        }
        self.write_exits()?;
        self.b.finalize(self.jit.target_config());
        Ok(())
    }

    fn write_block(&mut self, block: hir::Block) -> Result<()> {
        let (func, own) = (self.func, self.block(block));
        self.b.switch_to_block(own);
        for &phi in func.phis(block) {
            let result = func.results(phi)[0];
            let variable = self.variable(result);
            self.tables.values[result.index()] = Some(self.b.use_var(variable));
        }
        let body = func.body(block);
        for (index, &inst) in body.iter().enumerate() {
            if index + 1 == body.len() {
                for (phi, argument) in phi_arguments(func, block) {
                    let (variable, argument) = (self.variable(phi), self.value(argument));
                    self.b.def_var(variable, argument);
                }
            }
            self.instruction(inst, &body[index + 1..])?;
        }
        for &target in func.successors(block) {
            self.tables.waiting[target.index()] -= 1;
            if self.tables.waiting[target.index()] == 0 {
                let target = self.block(target);
                self.b.seal_block(target);
            }
        }
        Ok(())
    }

    fn block(&mut self, block: hir::Block) -> Block {
        *self.tables.blocks[block.index()].get_or_insert_with(|| self.b.create_block())
    }

    fn variable(&mut self, phi: hir::Value) -> Variable {
        *self.tables.variables[phi.index()].get_or_insert_with(|| {
            let variable = self.b.declare_var(machine_type(self.func.repr(phi)));
            if self.func.ty(phi).is_traced() {
                self.b.declare_var_needs_stack_map(variable);
            }
            variable
        })
    }

    fn define(&mut self, result: hir::Value, value: Value) {
        // No kernel keeps a field address across a safepoint, which Cranelift has no map for.
        if self.func.repr(result) == Repr::Object && self.func.ty(result).is_traced() {
            self.b.declare_value_needs_stack_map(value);
        }
        self.tables.values[result.index()] = Some(value);
    }

    pub(super) fn value(&mut self, value: hir::Value) -> Value {
        self.tables.values[value.index()].unwrap_or_else(|| {
            let bits = self.func.constant(value).expect("a literal");
            match self.func.repr(value) {
                Repr::F64 => self.b.ins().f64const(f64::from_bits(bits)),
                repr => self.b.ins().iconst(machine_type(repr), bits as i64),
            }
        })
    }

    pub(super) fn call(&mut self, callee: FuncId, arguments: &[Value]) -> Option<Value> {
        let known = self.tables.callees.iter().find(|it| it.0 == callee).copied();
        let (_, callee) = known.unwrap_or_else(|| {
            *self
                .tables
                .callees
                .push_mut((callee, self.jit.declare_func_in_func(callee, self.b.func)))
        });
        let call = self.b.ins().call(callee, arguments);
        self.b.inst_results(call).first().copied()
    }

    /// Goes to `target` if `condition` is `when`, and otherwise on in a new block.
    pub(super) fn leave_if(&mut self, condition: Value, when: bool, target: Block) {
        let next = self.b.create_block();
        let (yes, no) = if when { (target, next) } else { (next, target) };
        self.b.ins().brif(condition, yes, &[], no, &[]);
        self.b.seal_block(next);
        self.b.switch_to_block(next);
    }

    fn instruction(&mut self, inst: hir::Inst, rest: &[hir::Inst]) -> Result<()> {
        let (func, flags) = (self.func, self.in_object);
        let operands = func.operands(inst);
        let result = match func.op(inst) {
            Op::Binary(op) => self.binary(op, operands)?,
            Op::Compare(how) => self.compare(how, operands)?,
            Op::Convert(how, to) => {
                let (value, to) = (self.value(operands[0]), machine_type(to));
                match how {
                    Conversion::SignExtend => self.b.ins().sextend(to, value),
                    Conversion::ZeroExtend => self.b.ins().uextend(to, value),
                    Conversion::Wrap => self.b.ins().ireduce(to, value),
                    Conversion::IntToFloat => self.b.ins().fcvt_from_sint(to, value),
                    _ => bail!("no kernel needs `{how}`"),
                }
            }
            Op::Load(access, _) => {
                let (ty, at) = (func.repr(func.results(inst)[0]), self.value(operands[0]));
                self.b.ins().load(machine_type(ty), flags, at, access.offset())
            }
            Op::Store(access) => {
                let (at, value) = (self.value(operands[0]), self.value(operands[1]));
                self.b.ins().store(flags, value, at, access.offset());
                return Ok(());
            }
            Op::Field => self.binary(BinaryOp::Add, operands)?,
            Op::New(ty) => self.new_object(func.named_type(ty), inst, rest)?,
            Op::Box => self.box_value(operands[0])?,
            Op::Unbox(repr) => self.unbox(repr, operands[0]),
            Op::Refine(_) => self.value(operands[0]),
            // The branch that uses it asks the question.
            Op::Is(_) => return Ok(()),
            Op::Guard(guard) => return self.guard(func.guard(guard).condition, inst),
            Op::Call(callee) => {
                let arguments: Vec<_> = operands.iter().map(|&it| self.value(it)).collect();
                let result = self.call(self.imports.functions[callee.index()], &arguments);
                let Some(result) = result else { return Ok(()) };
                result
            }
            op => return self.terminator(op, operands),
        };
        self.define(func.results(inst)[0], result);
        Ok(())
    }

    fn terminator(&mut self, op: Op, operands: &[hir::Value]) -> Result<()> {
        match op {
            Op::Jump(target) => {
                let target = self.block(target);
                self.b.ins().jump(target, &[]);
            }
            Op::Branch(targets) => {
                let [yes, no] = targets.map(|target| self.block(target));
                if let hir::Definition::Result(test) = self.func.definition(operands[0])
                    && let Op::Is(ty) = self.func.op(test)
                {
                    self.leave_unless(self.func.operands(test)[0], self.func.named_type(ty), no)?;
                    self.b.ins().jump(yes, &[]);
                } else {
                    let condition = self.value(operands[0]);
                    self.b.ins().brif(condition, yes, &[], no, &[]);
                }
            }
            Op::Switch(list) => {
                let mut cases = Vec::new();
                for &target in self.func.block_list(list) {
                    let target = self.block(target);
                    cases.push(self.b.func.dfg.block_call(target, &[]));
                }
                let default = cases.pop().expect("a switch has a default");
                let table = self.b.create_jump_table(JumpTableData::new(default, &cases));
                let index = self.value(operands[0]);
                self.b.ins().br_table(index, table);
            }
            Op::Return => {
                let result = operands.first().map(|&it| self.value(it));
                self.b.ins().return_(result.as_slice());
            }
            _ => bail!("no kernel needs {op:?}"),
        }
        Ok(())
    }

    fn binary(&mut self, op: BinaryOp, operands: &[hir::Value]) -> Result<Value> {
        let (left, right) = (self.value(operands[0]), self.value(operands[1]));
        let ins = self.b.ins();
        Ok(match (op, self.func.repr(operands[0]).is_float()) {
            (BinaryOp::Add, true) => ins.fadd(left, right),
            (BinaryOp::Sub, true) => ins.fsub(left, right),
            (BinaryOp::Mul, true) => ins.fmul(left, right),
            (BinaryOp::Div, true) => ins.fdiv(left, right),
            (BinaryOp::Add, _) => ins.iadd(left, right),
            (BinaryOp::Sub, _) => ins.isub(left, right),
            (BinaryOp::Mul, _) => ins.imul(left, right),
            (BinaryOp::And, _) => ins.band(left, right),
            (BinaryOp::Xor, _) => ins.bxor(left, right),
            (BinaryOp::Shl, _) => ins.ishl(left, right),
            (BinaryOp::UShr, _) => ins.ushr(left, right),
            _ => bail!("no kernel needs `{op}`"),
        })
    }

    fn compare(&mut self, how: Comparison, operands: &[hir::Value]) -> Result<Value> {
        let (left, right) = (self.value(operands[0]), self.value(operands[1]));
        let code = match (how, self.func.repr(operands[0]).is_float()) {
            (Comparison::Gt, true) => {
                return Ok(self.b.ins().fcmp(FloatCC::GreaterThan, left, right));
            }
            (Comparison::Eq, false) => IntCC::Equal,
            (Comparison::Lt, false) => IntCC::SignedLessThan,
            (Comparison::Le, false) => IntCC::SignedLessThanOrEqual,
            (Comparison::Gt, false) => IntCC::SignedGreaterThan,
            (Comparison::ULt, false) => IntCC::UnsignedLessThan,
            _ => bail!("no kernel needs this `{how}`"),
        };
        Ok(self.b.ins().icmp(code, left, right))
    }

    fn guard(&mut self, condition: Condition, inst: hir::Inst) -> Result<()> {
        let (operands, exit) = (self.func.operands(inst), self.b.create_block());
        self.b.set_cold_block(exit);
        self.tables.exits.push((exit, inst));
        let mut result = self.value(operands[0]);
        match condition {
            Condition::Equals(wanted) => self.leave_if(result, !wanted, exit),
            Condition::Type(ty) => self.leave_unless(operands[0], ty, exit)?,
            Condition::NoOverflow(op) => {
                let (right, overflowed) = (self.value(operands[1]), self.b.ins());
                let pair = match op {
                    CheckedOp::Add => overflowed.sadd_overflow(result, right),
                    CheckedOp::Sub => overflowed.ssub_overflow(result, right),
                    CheckedOp::Mul => overflowed.smul_overflow(result, right),
                    _ => bail!("no kernel needs `checked_{op}`"),
                };
                result = pair.0;
                self.leave_if(pair.1, true, exit);
            }
            _ => bail!("no kernel needs {condition:?}"),
        }
        self.b.seal_block(exit);
        if let Some(&narrowed) = self.func.results(inst).first() {
            self.define(narrowed, result);
        }
        Ok(())
    }

    fn write_exits(&mut self) -> Result<()> {
        let func = self.func;
        let state = |inst| func.frame_state(inst).expect("a guard has a frame state");
        let longest = self.tables.exits.iter().map(|it| state(it.1).values.len() as u32).max();
        let Some(longest) = longest else { return Ok(()) };
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * longest, 3);
        let slot = self.b.create_sized_stack_slot(slot);
        for index in 0..self.tables.exits.len() {
            let (block, inst) = self.tables.exits[index];
            self.b.switch_to_block(block);
            match state(inst).exit {
                Exit::Trap(_) => _ = self.b.ins().trap(TrapCode::unwrap_user(1)),
                Exit::Deoptimize(id) => self.deoptimize(id, state(inst).values, slot),
                exit => bail!("no kernel needs {exit:?}"),
            }
        }
        Ok(())
    }

    fn deoptimize(&mut self, id: u32, values: &[hir::Value], slot: StackSlot) {
        for (index, &value) in values.iter().enumerate() {
            let value = self.value(value);
            self.b.ins().stack_store(I64, value, slot, 8 * index as i32);
        }
        let arguments =
            [self.b.ins().iconst(I64, i64::from(id)), self.b.ins().stack_addr(I64, slot, 0)];
        // Every kernel function returns one word, or nothing.
        let result = self.call(self.imports.deoptimize, &arguments);
        let count = self.b.func.signature.returns.len();
        self.b.ins().return_(&result.as_slice()[..count]);
    }
}

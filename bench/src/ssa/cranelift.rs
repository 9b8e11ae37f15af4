//! Gives a script to `cranelift-frontend`, as a careful user would: contexts are reused, each block
//! is sealed as soon as it can be, and each callee is imported once.

use crate::timing::seconds;
use anyhow::Result;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder, JumpTableData,
    MemFlagsData, Signature, TrapCode, UserExternalName, Value,
};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Flags};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use phinch_testkit::hir::{Script, Step};

/// A script, and when to seal its blocks, which is worked out before the clock starts.
pub(crate) struct Plan<'a> {
    pub(crate) script: &'a Script,
    /// For each block, the step that is the last to jump to it.
    last_jump: Vec<usize>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(script: &'a Script) -> Self {
        let mut last_jump = vec![usize::MAX; script.blocks as usize];
        for (index, step) in script.steps.iter().enumerate() {
            step.targets().iter().for_each(|&target| last_jump[target as usize] = index);
        }
        Self { script, last_jump }
    }
}

pub(crate) struct Peer {
    isa: OwnedTargetIsa,
    func: Function,
    context: FunctionBuilderContext,
}

fn signature(params: u32) -> Signature {
    let (params, returns) = (vec![AbiParam::new(I64); params as usize], vec![AbiParam::new(I64)]);
    Signature { params, returns, call_conv: CallConv::SystemV }
}

impl Peer {
    pub(crate) fn new() -> Self {
        let target = isa::lookup_by_name("x86_64-unknown-linux-gnu").expect("x86 is compiled in");
        let isa = target.finish(Flags::new(settings::builder())).expect("the defaults are valid");
        Self { isa, func: Function::new(), context: FunctionBuilderContext::new() }
    }

    /// The time to build, or else to verify what was just built.
    pub(crate) fn time(&mut self, plan: &Plan<'_>, verifies: bool) -> Result<f64> {
        let time = seconds(|| {
            self.build(plan);
            Ok(())
        })?;
        if !verifies {
            return Ok(time);
        }
        let verify = || cranelift_codegen::verify_function(&self.func, &*self.isa);
        seconds(|| verify().map_err(|errors| anyhow::anyhow!("{errors}")))
    }

    fn build(&mut self, plan: &Plan<'_>) {
        self.func.clear();
        self.func.signature.params.push(AbiParam::new(I64));
        self.func.signature.returns.push(AbiParam::new(I64));
        let mut b = FunctionBuilder::new(&mut self.func, &mut self.context);
        (0..plan.script.blocks).for_each(|_| _ = b.create_block());
        (0..plan.script.variables).for_each(|_| _ = b.declare_var(I64));
        let entry = Block::from_u32(0);
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        b.seal_block(entry);
        let mut stack = Vec::with_capacity(64);
        stack.push(b.block_params(entry)[0]);
        let mut callees = [None; Script::MAX_ARGUMENTS as usize + 1];
        let mut sealed = vec![false; plan.script.blocks as usize];
        for (index, step) in plan.script.steps.iter().enumerate() {
            take_step(&mut b, &mut stack, &mut callees, step);
            for &target in step.targets() {
                let is_last = plan.last_jump[target as usize] == index;
                if is_last && !std::mem::replace(&mut sealed[target as usize], true) {
                    b.seal_block(Block::from_u32(target));
                }
            }
        }
        b.finalize(self.isa.frontend_config());
    }
}

#[inline]
fn take_step(
    b: &mut FunctionBuilder<'_>,
    stack: &mut Vec<Value>,
    callees: &mut [Option<FuncRef>],
    step: &Step,
) {
    let pop = |stack: &mut Vec<Value>| stack.pop().expect("a script pops only what it pushed");
    match *step {
        Step::Enter(block) => b.switch_to_block(Block::from_u32(block)),
        Step::Get(variable) => stack.push(b.use_var(Variable::from_u32(variable))),
        Step::Set(variable) => b.def_var(Variable::from_u32(variable), pop(stack)),
        Step::Tee(variable) => b.def_var(Variable::from_u32(variable), stack[stack.len() - 1]),
        Step::Constant(value) => stack.push(b.ins().iconst(I64, value)),
        Step::Truncate(height) => stack.truncate(height as usize),
        Step::Add => {
            let sum = b.ins().iadd(pop(stack), pop(stack));
            stack.push(sum);
        }
        Step::Call(count) => {
            let callee = *callees[count as usize].get_or_insert_with(|| import(b, count));
            let rest = stack.len() - count as usize;
            let call = b.ins().call(callee, &stack[rest..]);
            stack.truncate(rest);
            stack.push(b.inst_results(call)[0]);
        }
        Step::Load => {
            let loaded = b.ins().load(I64, MemFlagsData::new(), pop(stack), 0);
            stack.push(loaded);
        }
        Step::Store => _ = b.ins().store(MemFlagsData::new(), pop(stack), pop(stack), 0),
        Step::Jump(target) => _ = b.ins().jump(Block::from_u32(target), &[]),
        Step::Branch(targets) => {
            let [yes, no] = targets.map(Block::from_u32);
            b.ins().brif(pop(stack), yes, &[], no, &[]);
        }
        Step::Switch(ref targets) => {
            let call = |&target| b.func.dfg.block_call(Block::from_u32(target), &[]);
            let mut cases: Vec<_> = targets.iter().map(call).collect();
            let default = cases.pop().expect("a switch has a default");
            let table = b.create_jump_table(JumpTableData::new(default, &cases));
            let index = b.ins().ireduce(I32, pop(stack));
            b.ins().br_table(index, table);
        }
        Step::Return => _ = b.ins().return_(&[pop(stack)]),
        Step::Trap => _ = b.ins().trap(TrapCode::unwrap_user(1)),
    }
}

fn import(b: &mut FunctionBuilder<'_>, arguments: u32) -> FuncRef {
    let name = b.func.declare_imported_user_function(UserExternalName::new(0, arguments));
    let signature = b.import_signature(signature(arguments));
    let name = ExternalName::user(name);
    b.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
}

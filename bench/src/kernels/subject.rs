//! Phinch's side: a kernel goes through the builder, and the steps of `phinch::compile` at its
//! default options.

use super::only_heap::OnlyHeap;
use crate::kernels::kernel::{Source, phi_arguments};
use crate::kernels::{Contender, Loaded};
use crate::timing::seconds;
use anyhow::{Result, bail};
use phinch::hir::{
    Block, Builder, Condition, ControlFlow, Datum, FuncId, Function, Inst, Op, Region, Value,
    Variable,
};
use phinch::jit::{Compiler, Options, Program};
use phinch::runtime::{Heap, HeapStats};

#[derive(Default)]
pub(crate) struct Subject {
    /// For the kernel seen last, since a compiler has one object model.
    compiler: Option<(*const Source, Compiler)>,
    tables: Tables,
}

/// What the source's entities have become, by their indices.
#[derive(Default)]
struct Tables {
    blocks: Vec<Block>,
    values: Vec<Option<Value>>,
    variables: Vec<Option<Variable>>,
    operands: Vec<Value>,
}

impl Contender for Subject {
    fn compile(&mut self, source: &Source, heap: Heap) -> Result<(Box<dyn Loaded>, f64)> {
        // Kernels have no known objects, so every heap of one kernel has the same layout.
        self.compiler.take_if(|(last, _)| !std::ptr::eq(*last, source));
        let (_, compiler) = self.compiler.get_or_insert_with(|| {
            (source, Compiler::new(&Options::new().object_model(heap.layout().clone())))
        });
        let (env, program, mut code_bytes) = (&*source.module, Program::new()?, 0);
        let time = seconds(|| {
            let mut all = Vec::new();
            for (func, flow) in source.functions() {
                let mut b = compiler.context().build(env, func.id());
                self.tables.write(&mut b, func, flow, source.objects)?;
                let mut built = b.finish()?;
                compiler.prepare(env, &mut built)?;
                let code = all.push_mut(compiler.compile(env, &built)?);
                // The tables hold the frame states, which Cranelift's code stores for itself.
                code_bytes += code.bytes().len() + code.table_bytes();
                compiler.context().recycle(built);
            }
            // SAFETY: every kernel runs in the sandbox too, and this one is compiled for `heap`.
            unsafe { program.install_trusted(env, all) }.map_err(Into::into)
        })?;
        Ok((
            Box::new(Running { program, main: source.main, heap: OnlyHeap(heap), code_bytes }),
            time,
        ))
    }
}

impl Tables {
    fn write(
        &mut self,
        b: &mut Builder<'_>,
        func: &Function,
        flow: &ControlFlow,
        objects: Region,
    ) -> Result<()> {
        self.blocks.clear();
        self.blocks.resize(func.block_count(), b.current_block());
        flow.order()[1..].iter().for_each(|block| self.blocks[block.index()] = b.block());
        self.values.clear();
        self.values.resize(func.value_count(), None);
        self.variables.clear();
        self.variables.resize(func.value_count(), None);
        for (index, param) in func.params().iter().enumerate() {
            self.values[param.index()] = Some(b.param(index));
        }
        for &block in flow.order() {
            b.switch_to(self.blocks[block.index()]);
            for &phi in func.phis(block) {
                let result = func.results(phi)[0];
                let variable = self.variable(b, func, result);
                self.values[result.index()] = Some(b.get(variable));
            }
            for &inst in func.body(block) {
                if func.op(inst).is_terminator() {
                    for (phi, argument) in phi_arguments(func, block) {
                        let variable = self.variable(b, func, phi);
                        let argument = self.value(b, func, argument);
                        b.set(variable, argument);
                    }
                }
                self.instruction(b, func, inst, objects)?;
            }
        }
        Ok(())
    }

    fn variable(&mut self, b: &mut Builder<'_>, func: &Function, phi: Value) -> Variable {
        *self.variables[phi.index()].get_or_insert_with(|| b.declare(func.repr(phi)))
    }

    fn value(&self, b: &mut Builder<'_>, func: &Function, value: Value) -> Value {
        let literal = || b.literal(func.repr(value), func.constant(value).expect("a literal"));
        self.values[value.index()].unwrap_or_else(literal)
    }

    fn instruction(
        &mut self,
        b: &mut Builder<'_>,
        func: &Function,
        inst: Inst,
        objects: Region,
    ) -> Result<()> {
        self.operands.clear();
        for &operand in func.operands(inst) {
            self.operands.push(self.value(b, func, operand));
        }
        let (all, block) = (self.operands.as_slice(), |block: Block| self.blocks[block.index()]);
        let mut result = None;
        match (func.op(inst), all) {
            (Op::Binary(op), &[left, right]) => result = Some(b.binary(op, left, right)),
            (Op::Compare(how), &[left, right]) => result = Some(b.compare(how, left, right)),
            (Op::Convert(how, to), &[value]) => result = Some(b.convert(how, to, value)),
            (Op::Load(access, ty), &[at]) => {
                result = Some(b.load(func.named_type(ty), at, access.in_region(objects)))
            }
            (Op::Store(access), &[at, value]) => b.store(at, access.in_region(objects), value),
            (Op::Field, &[base, offset]) => result = Some(b.field(base, offset)),
            (Op::New(ty), &[references, bytes]) => {
                result = Some(b.new_object(func.named_type(ty), references, bytes));
            }
            (Op::Box, &[value]) => result = Some(b.box_value(value)),
            (Op::Unbox(repr), &[object]) => result = Some(b.unbox(repr, object)),
            (Op::Is(ty), &[object]) => result = Some(b.is(object, func.named_type(ty))),
            (Op::Refine(ty), &[object]) => result = Some(b.refine(object, func.named_type(ty))),
            (Op::Guard(guard), _) => {
                let (condition, exit) = (func.guard(guard).condition, func.guard(guard).exit);
                let state = &all[condition.tested_count()..];
                match condition {
                    Condition::Equals(true) => b.guard(all[0], exit, state),
                    Condition::Type(ty) => result = Some(b.guard_type(all[0], ty, exit, state)),
                    Condition::NoOverflow(op) => {
                        result = Some(b.checked(op, all[0], all[1], exit, state));
                    }
                    _ => bail!("no kernel needs {condition:?}"),
                }
            }
            (Op::Call(callee), _) => result = b.call(callee, all).first().copied(),
            (Op::Jump(target), _) => b.jump(block(target)),
            (Op::Branch([yes, no]), &[condition]) => b.branch(condition, block(yes), block(no)),
            (Op::Switch(list), &[index]) => {
                let targets: Vec<_> = func.block_list(list).iter().copied().map(block).collect();
                let (default, cases) = targets.split_last().expect("a switch has a default");
                b.switch(index, cases, *default);
            }
            (Op::Return, _) => b.ret(all),
            (op, _) => bail!("no kernel needs {op:?}"),
        }
        if let Some(value) = func.results(inst).first() {
            self.values[value.index()] = result;
        }
        Ok(())
    }
}

struct Running {
    program: Program,
    main: FuncId,
    heap: OnlyHeap,
    code_bytes: usize,
}

impl Loaded for Running {
    fn run(&mut self, argument: i64) -> Result<i64> {
        Ok(self.program.call(&mut self.heap, self.main, &[Datum::I64(argument)])?[0].bits() as i64)
    }

    fn heap_stats(&self) -> HeapStats {
        self.heap.0.stats()
    }

    fn code_bytes(&self) -> usize {
        self.code_bytes
    }
}

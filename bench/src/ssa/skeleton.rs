//! Turns WebAssembly functions into scripts.
//!
//! Control flow, locals and the flow of values are kept exactly, since they are what SSA
//! construction and checking work on. Every type becomes `i64`, and all arithmetic a sum.

use anyhow::{Context, Result, ensure};
use phinch_testkit::hir::{Script, Step};
use wasmparser::{
    BlockType, FuncValidator, FunctionBody, Operator, Parser, ValidPayload, Validator,
    ValidatorResources, WasmModuleResources,
};

/// A script for each function of the module.
pub(crate) fn scripts(wasm: &[u8]) -> Result<Vec<Script>> {
    let (mut validator, mut scripts) = (Validator::new(), Vec::new());
    for payload in Parser::new(0).parse_all(wasm) {
        if let ValidPayload::Func(func, body) = validator.payload(&payload?)? {
            let ty = func.resources.sub_type_at(func.ty).context("no signature")?;
            let has_result = !ty.unwrap_func().results().is_empty();
            scripts.push(translate(func.into_validator(Default::default()), &body, has_result)?);
        }
    }
    Ok(scripts)
}

/// An open `block`, `loop` or `if`, or the function itself.
#[derive(Clone, Copy)]
struct Frame {
    /// Where a branch to it goes.
    target: u32,
    is_loop: bool,
    is_targeted: bool,
    /// The `else` that is still to be written.
    otherwise: Option<u32>,
    result: Option<u32>,
    height: u32,
}

struct Translation {
    script: Script,
    frames: Vec<Frame>,
    reachable: bool,
}

fn translate(
    mut validator: FuncValidator<ValidatorResources>,
    body: &FunctionBody<'_>,
    has_result: bool,
) -> Result<Script> {
    let params = validator.len_locals();
    validator.read_locals(&mut body.get_binary_reader())?;
    let mut script = Script { variables: validator.len_locals(), ..Script::default() };
    script.steps.extend((0..params).map(Step::Tee).chain([Step::Constant(0)]));
    script.steps.extend((params..script.variables).map(Step::Tee).chain([Step::Truncate(0)]));
    let mut translation = Translation { script, frames: Vec::new(), reachable: true };
    translation.open(false, has_result, 0);
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        let arity = operator.operator_arity(&validator).unwrap_or_default();
        validator.op(offset, &operator)?;
        translation.control(&operator, arity, validator.operand_stack_height())?;
    }
    translation.emit([Step::Constant(0)].into_iter().filter(|_| !has_result));
    translation.end_block(Step::Return);
    Ok(translation.script)
}

impl Translation {
    fn emit(&mut self, steps: impl IntoIterator<Item = Step>) {
        if self.reachable {
            self.script.steps.extend(steps);
        }
    }

    fn end_block(&mut self, terminator: Step) {
        self.emit([terminator]);
        self.reachable = false;
    }

    fn enter(&mut self, block: u32, height: u32) {
        self.reachable = true;
        self.emit([Step::Enter(block), Step::Truncate(height)]);
    }

    fn open(&mut self, is_loop: bool, has_result: bool, height: u32) -> u32 {
        let target = self.script.block();
        let result = (has_result && !is_loop).then(|| self.script.variable());
        self.frames.push(Frame {
            target,
            is_loop,
            is_targeted: false,
            otherwise: None,
            result,
            height,
        });
        target
    }

    /// The block that a branch out of `depth` frames goes to, once it has passed its result on.
    fn target(&mut self, depth: u32) -> u32 {
        let index = self.frames.len() - 1 - depth as usize;
        self.frames[index].is_targeted |= self.reachable;
        self.emit(self.frames[index].result.map(Step::Tee));
        self.frames[index].target
    }

    /// Like [`target`](Self::target) for several frames, with the selector on top of the result.
    fn targets(&mut self, depths: &[u32]) -> Vec<u32> {
        let has_result = self.frames[self.frames.len() - 1 - depths[0] as usize].result.is_some();
        let selector = has_result.then(|| self.script.variable());
        self.emit(selector.map(Step::Set));
        let targets = depths.iter().map(|&depth| self.target(depth)).collect();
        self.emit(selector.map(Step::Get));
        targets
    }

    fn leave(&mut self, depth: u32) {
        let target = self.target(depth);
        self.end_block(Step::Jump(target));
    }

    fn begin_else(&mut self) {
        self.leave(0);
        let last = self.frames.len() - 1;
        if let Some(otherwise) = self.frames[last].otherwise.take() {
            self.enter(otherwise, self.frames[last].height);
        }
    }

    fn close(&mut self) {
        let last = self.frames.len() - 1;
        if !self.frames[last].is_loop {
            self.begin_else();
            self.leave(0);
            let frame = self.frames[last];
            if frame.is_targeted {
                self.enter(frame.target, frame.height);
                self.emit(frame.result.map(Step::Get));
            }
        }
        self.frames.pop();
    }

    /// `height` is that of the stack after the operator.
    fn control(&mut self, operator: &Operator<'_>, arity: (u32, u32), height: u32) -> Result<()> {
        match *operator {
            Operator::Block { blockty } | Operator::Loop { blockty } | Operator::If { blockty } => {
                ensure!(!matches!(blockty, BlockType::FuncType(_)), "a block has several values");
                let is_loop = matches!(operator, Operator::Loop { .. });
                let target = self.open(is_loop, blockty != BlockType::Empty, height);
                if self.reachable && is_loop {
                    self.emit([Step::Jump(target), Step::Enter(target)]);
                } else if self.reachable && matches!(operator, Operator::If { .. }) {
                    let (then, otherwise) = (self.script.block(), self.script.block());
                    self.frames.last_mut().context("no frame")?.otherwise = Some(otherwise);
                    self.emit([Step::Branch([then, otherwise]), Step::Enter(then)]);
                }
            }
            Operator::Else => self.begin_else(),
            Operator::End => self.close(),
            Operator::Br { relative_depth } => self.leave(relative_depth),
            Operator::Return => self.leave(self.frames.len() as u32 - 1),
            Operator::BrIf { relative_depth } => {
                let (taken, next) = (self.targets(&[relative_depth])[0], self.script.block());
                self.emit([Step::Branch([taken, next]), Step::Enter(next)]);
            }
            Operator::BrTable { ref targets } => {
                let depths: Result<Vec<_>, _> =
                    targets.targets().chain([Ok(targets.default())]).collect();
                let blocks = self.targets(&depths?);
                self.end_block(Step::Switch(blocks.into()));
            }
            Operator::Unreachable => self.end_block(Step::Trap),
            _ => self.data(operator, arity, height)?,
        }
        Ok(())
    }

    fn data(&mut self, operator: &Operator<'_>, arity: (u32, u32), height: u32) -> Result<()> {
        let is_call = matches!(operator, Operator::Call { .. } | Operator::CallIndirect { .. });
        let is_load = format!("{operator:?}").contains("Load");
        match (operator, arity) {
            (&Operator::LocalGet { local_index }, _) => self.emit([Step::Get(local_index)]),
            (&Operator::LocalSet { local_index }, _) => self.emit([Step::Set(local_index)]),
            (&Operator::LocalTee { local_index }, _) => self.emit([Step::Tee(local_index)]),
            (Operator::Drop | Operator::Nop, _) => self.emit([Step::Truncate(height)]),
            (_, (0, 1)) if !is_call => self.emit([Step::Constant(1)]),
            (_, (1, 1)) if is_load => self.emit([Step::Load]),
            (_, (1, 1)) if !is_call => self.emit([Step::Constant(1), Step::Add]),
            (_, (2, 0)) if !is_call => self.emit([Step::Store]),
            (_, (pops, 1)) if !is_call => self.emit((1..pops).map(|_| Step::Add)),
            (_, (pops, pushes)) => {
                ensure!(pops <= Script::MAX_ARGUMENTS && pushes <= 1, "a call has too many values");
                self.emit([Step::Call(pops)]);
                self.emit((pushes == 0).then_some(Step::Truncate(height)));
            }
        }
        Ok(())
    }
}

//! Structured control flow, as blocks. A label gets a block only once something branches to it.

use super::Translator;
use crate::layout::repr;
use phinch::hir::{Block, TrapCode, Value};
use std::ops::Range;
use wasmparser::{BlockType, BrTable, Result, ValType};

/// An open function, `block`, `loop` or `if`.
pub(super) struct Frame {
    label: Option<Block>,
    is_loop: bool,
    /// The variables that take the values of a branch to the label, among the `carriers`.
    carriers: Range<usize>,
    /// The height of the operand stack, below the parameters.
    height: usize,
    /// The side of an `if` that is not written yet, and the parameters that it starts with.
    otherwise: Option<(Block, Vec<Value>)>,
}

impl Translator<'_, '_> {
    pub(super) fn open_function(&mut self, ty: BlockType) {
        self.open(ty, false, 0);
    }

    pub(super) fn open_block(&mut self, ty: BlockType) {
        self.open(ty, false, self.param_count(ty));
    }

    pub(super) fn open_loop(&mut self, ty: BlockType) {
        self.open(ty, true, self.param_count(ty));
        let head = self.carry_to(0);
        self.b.jump(head);
        self.arrive(head);
    }

    pub(super) fn open_if(&mut self, ty: BlockType) {
        let (condition, [yes, no]) = (self.pop_condition(), self.b.blocks());
        self.b.branch(condition, yes, no);
        self.b.switch_to(yes);
        self.open_block(ty);
        let height = self.frame(0).height;
        self.frame(0).otherwise = Some((no, self.buffers.stack[height..].to_vec()));
    }

    fn param_count(&self, ty: BlockType) -> usize {
        match ty {
            BlockType::FuncType(index) => self.module.types[index as usize].ty.params().len(),
            _ => 0,
        }
    }

    fn open(&mut self, ty: BlockType, is_loop: bool, param_count: usize) {
        let carried: &[ValType] = match (&ty, is_loop) {
            (&BlockType::FuncType(index), true) => self.module.types[index as usize].ty.params(),
            (&BlockType::FuncType(index), false) => self.module.types[index as usize].ty.results(),
            (BlockType::Type(result), false) => std::slice::from_ref(result),
            _ => &[],
        };
        let buffers = &mut self.buffers;
        let first = buffers.carriers.len();
        buffers.carriers.extend(carried.iter().map(|&ty| self.b.declare(repr(ty))));
        let (carriers, height) = (first..first + carried.len(), buffers.stack.len() - param_count);
        buffers.frames.push(Frame { label: None, is_loop, carriers, height, otherwise: None });
    }

    pub(super) fn otherwise(&mut self) {
        let Some((block, params)) = self.frame(0).otherwise.take() else { return };
        self.fall_to_label();
        let height = self.frame(0).height;
        self.buffers.stack.truncate(height);
        self.buffers.stack.extend(params);
        self.b.switch_to(block);
        self.dead_depth = 0;
    }

    pub(super) fn end(&mut self) {
        let frame = self.frame(0);
        if frame.label.is_none() && frame.carriers.is_empty() {
            // The missing `else` of an `if` is the place where both sides meet.
            frame.label = frame.otherwise.take().map(|(block, _)| block);
        }
        self.otherwise();
        if let Frame { label: Some(label), is_loop: false, .. } = *self.frame(0) {
            self.fall_to_label();
            self.arrive(label);
        }
        if self.buffers.frames.len() == 1 && self.dead_depth == 0 {
            self.leave();
        }
        let frame = self.buffers.frames.pop().expect("the validator has seen the frame");
        self.buffers.carriers.truncate(frame.carriers.start);
    }

    fn fall_to_label(&mut self) {
        if self.dead_depth == 0 {
            self.branch(0);
        }
    }

    /// Goes on at the innermost label, with the values that were carried to it.
    fn arrive(&mut self, label: Block) {
        self.b.switch_to(label);
        self.dead_depth = 0;
        let (height, carriers) = (self.frame(0).height, self.frame(0).carriers.clone());
        self.buffers.stack.truncate(height);
        let carried = self.buffers.carriers[carriers].iter().map(|&carrier| self.b.get(carrier));
        self.buffers.stack.extend(carried);
    }

    /// Sets a label's variables from the top of the stack, and returns its block. Only the label
    /// reads them, so it does no harm if the branch is not taken.
    fn carry_to(&mut self, depth: u32) -> Block {
        let carriers = self.frame(depth).carriers.clone();
        for (carrier, slot) in carriers.rev().zip((0..self.buffers.stack.len()).rev()) {
            let value = self.number(self.buffers.stack[slot]);
            self.b.set(self.buffers.carriers[carrier], value);
        }
        let label = self.frame(depth).label.unwrap_or_else(|| self.b.block());
        *self.frame(depth).label.insert(label)
    }

    pub(super) fn branch(&mut self, depth: u32) {
        let label = self.carry_to(depth);
        self.b.jump(label);
        self.dead_depth = 1;
    }

    pub(super) fn branch_if(&mut self, depth: u32) {
        let (condition, label, next) = (self.pop_condition(), self.carry_to(depth), self.b.block());
        self.b.branch(condition, label, next);
        self.b.switch_to(next);
    }

    pub(super) fn branch_table(&mut self, table: &BrTable<'_>) -> Result<()> {
        let index = self.pop();
        self.buffers.cases.clear();
        for depth in table.targets() {
            let label = self.carry_to(depth?);
            self.buffers.cases.push(label);
        }
        let default = self.carry_to(table.default());
        self.b.switch(index, &self.buffers.cases, default);
        self.dead_depth = 1;
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.buffers.arguments.clear();
        self.pop_arguments(self.buffers.frames[0].carriers.len());
        self.b.ret(&self.buffers.arguments);
        self.dead_depth = 1;
    }

    pub(super) fn unreachable(&mut self) {
        self.b.trap(TrapCode::Unreachable);
        self.dead_depth = 1;
    }

    #[inline]
    fn frame(&mut self, depth: u32) -> &mut Frame {
        let index = self.buffers.frames.len() - 1 - depth as usize;
        &mut self.buffers.frames[index]
    }
}

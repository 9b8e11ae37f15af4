//! Frame states, and the virtual values in them.
//!
//! A virtual value cannot go through a phi, and stands for one object wherever a state names it.
//! Passes that copy blocks or change states therefore first make virtual values *private*: each
//! belongs to one guard or exit, and stands right before it.

use phinch_hir::{Environment, Function, Inst, Op, Value};

use crate::side::Side;

/// Where the frame state starts among the operands, if the instruction has one or is part of one.
#[inline]
pub(crate) fn first_of_state(func: &Function, inst: Inst) -> Option<usize> {
    if func.op(inst).is_virtual() {
        return Some(0);
    }
    Some(func.operands(inst).len() - func.frame_state(inst)?.values.len())
}

/// Whether the instruction's frame state is used only to leave, and may make objects as it does.
pub(crate) fn can_make_objects(env: &Environment, func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        // Inlining may yet make its frame that of a `finish`.
        Op::InlineCall(_) => false,
        op if op.may_carry_frame() => {
            let mut states = func.frames(inst).filter_map(|frame| func.frame_state(frame));
            states.all(|state| state.exit.can_collect(env))
        }
        _ => func.frame_state(inst).is_some_and(|state| state.exit.can_collect(env)),
    }
}

#[derive(Debug, Default)]
pub(crate) struct Privatizer {
    /// Each virtual value's latest copy, and the instruction that it was made for.
    copies: Side<Value, Option<(Inst, Value)>>,
    unfinished: Vec<(Inst, usize)>,
    body: Vec<Inst>,
    operands: Vec<Value>,
}

impl Privatizer {
    pub(crate) fn run(&mut self, func: &mut Function) {
        let mut insts = func.blocks().iter().flat_map(|&block| func.body(block));
        if !insts.any(|&inst| func.op(inst).is_virtual()) {
            return;
        }
        self.copies.reset(func.value_count(), None);
        for position in 0..func.blocks().len() {
            let block = func.blocks()[position];
            self.body.clear();
            for index in 0..func.body(block).len() {
                let inst = func.body(block)[index];
                if !func.op(inst).is_virtual() {
                    self.copy_for(func, inst);
                }
            }
            func.set_body(block, &self.body);
        }
    }

    /// Adds a copy of each virtual value that `user` reaches, operands first, and then `user`.
    fn copy_for(&mut self, func: &mut Function, user: Inst) {
        self.unfinished.push((user, 0));
        while let Some((inst, index)) = self.unfinished.pop() {
            let Some(&operand) = func.operands(inst).get(index) else {
                self.body.push(inst);
                continue;
            };
            self.unfinished.push((inst, index + 1));
            let Some(original) = func.virtual_definition(operand) else {
                continue;
            };
            func.operands_mut(inst)[index] = match self.copies[operand] {
                Some((owner, copy)) if owner == user => copy,
                _ => {
                    let copy = func.add_value_like(operand, func.ty(operand));
                    self.operands.clear();
                    self.operands.extend_from_slice(func.operands(original));
                    let op = func.op(original);
                    self.unfinished
                        .push((func.add_inst_like(original, op, &self.operands, &[copy]), 0));
                    self.copies[operand] = Some((user, copy));
                    copy
                }
            };
        }
    }
}

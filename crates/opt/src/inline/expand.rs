//! Copies callees into a function, the shallowest calls first.
//!
//! A block is cut at each call that is inlined. The call's results become variables, which each way
//! out of the callee assigns, so SSA form must be constructed afterwards.

use std::collections::{HashMap, VecDeque};

use phinch_hir::{Block, Environment, FuncId, Function, Inst, Op, Value};

use super::{Budget, Inliner, carried_frame, insts};

/// One copy of a function: the caller itself, or a callee.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    function: FuncId,
    /// The index of the scope that it is inlined into.
    outer: Option<usize>,
    /// The frame that gets the results of its exits, if the call gave one.
    pub(super) caller_frame: Option<Value>,
    /// Where the code goes on after its exits, if the call gave no frame.
    pub(super) join: Option<Join>,
}

/// A call that gave no frame, and the block that follows it.
#[derive(Clone, Copy)]
pub(super) struct Join {
    pub(super) call: Inst,
    pub(super) callee: FuncId,
    pub(super) block: Block,
}

pub(super) struct Expansion<'a> {
    inliner: &'a Inliner,
    env: &'a Environment,
    pub(super) func: &'a mut Function,
    marked: Budget,
    small: Budget,
    scopes: Vec<Scope>,
    /// The blocks that are still to be searched, each with the index of its scope.
    pending: VecDeque<(Block, usize)>,
    /// The part of a block that is being written, and its instructions so far.
    pub(super) part: Block,
    pub(super) written: Vec<Inst>,
}

/// Returns whether any call was inlined.
pub(super) fn run(inliner: &Inliner, env: &Environment, func: &mut Function) -> bool {
    let size = insts(func).count();
    let mut expansion = Expansion {
        inliner,
        env,
        marked: Budget::for_marked(size),
        small: Budget::for_small(size),
        scopes: vec![Scope { function: func.id(), outer: None, caller_frame: None, join: None }],
        pending: func.blocks().iter().map(|&block| (block, 0)).collect(),
        part: func.entry(),
        written: Vec::new(),
        func,
    };
    let mut last_parts = HashMap::new();
    while let Some((block, scope)) = expansion.pending.pop_front() {
        expansion.search(block, scope);
        if expansion.part != block {
            last_parts.insert(block, expansion.part);
        }
    }
    relabel_phis(expansion.func, &last_parts);
    expansion.scopes.len() > 1
}

impl<'a> Expansion<'a> {
    fn search(&mut self, block: Block, scope: usize) {
        self.part = block;
        for inst in self.func.body(block).to_vec() {
            match self.func.op(inst) {
                Op::Call(_) | Op::InlineCall(_) => self.call(inst, scope),
                Op::Guard(_) | Op::Exit(_) => self.way_out(inst, self.scopes[scope]),
                op if op.may_carry_frame() => self.keep(inst, op, scope),
                _ => self.written.push(inst),
            }
        }
        self.start_part(self.part);
    }

    /// Ends the present part with what has been written, and goes on in `next`.
    pub(super) fn start_part(&mut self, next: Block) {
        self.func.set_body(std::mem::replace(&mut self.part, next), &self.written);
        self.written.clear();
    }

    /// Writes an instruction that stands for `model`.
    pub(super) fn write(&mut self, model: Inst, op: Op, operands: &[Value], results: &[Value]) {
        self.written.push(self.func.add_inst_like(model, op, operands, results));
    }

    fn call(&mut self, call: Inst, outer: usize) {
        let operands = self.func.operands(call).to_vec();
        let (arguments, frame) = operands.split_at(self.func.without_parent(&operands).len());
        let Some(callee) = self.choose(call, outer) else {
            let (Op::Call(callee) | Op::InlineCall(callee)) = self.func.op(call) else {
                unreachable!("only direct calls are inlined")
            };
            return self.keep(call, Op::Call(callee), outer);
        };
        let after = Join { call, callee: callee.id(), block: self.func.add_block_like(self.part) };
        let (caller_frame, join) = match frame {
            [] => (None, Some(after)),
            _ => (self.nest(frame, self.scopes[outer]).pop(), None),
        };
        self.scopes.push(Scope { function: callee.id(), outer: Some(outer), caller_frame, join });
        let entry = self.copy(callee, arguments, after);
        self.write(call, Op::Jump(entry), &[], &[]);
        self.start_part(after.block);
    }

    /// Writes a call that stays one, or a poll. Its frame stays if an invalidation can leave by it.
    fn keep(&mut self, inst: Inst, op: Op, scope: usize) {
        let (scope, operands) = (self.scopes[scope], self.func.operands(inst).to_vec());
        let (arguments, frame) = operands.split_at(self.func.without_parent(&operands).len());
        let effects = self.func.effects(self.env, inst);
        let frame = match frame {
            [_] if effects.is_safepoint() && effects.writes() => self.nest(frame, scope),
            _ => Vec::new(),
        };
        self.func.replace(inst, op, &[arguments, &frame].concat());
        self.written.push(inst);
    }

    fn choose(&mut self, call: Inst, scope: usize) -> Option<&'a Function> {
        let body = self.inliner.candidate(self.func.op(call))?;
        // An invalidated function must be able to leave from wherever it could before.
        let has_frame = carried_frame(self.func, call).is_some();
        let is_marked = matches!(self.func.op(call), Op::InlineCall(_));
        if has_frame && !is_marked || !has_frame && body.carries_frames {
            return None;
        }
        let scopes = std::iter::successors(Some(scope), |&scope| self.scopes[scope].outer);
        let budget = match self.func.op(call) {
            Op::InlineCall(_) => &mut self.marked,
            _ if self.func.is_cold(self.part) => return None,
            _ => &mut self.small,
        };
        budget.spend(body, scopes.map(|scope| self.scopes[scope].function)).then_some(&body.func)
    }

    /// Adds the callee's blocks, in the latest scope, and returns its entry.
    fn copy(&mut self, callee: &Function, arguments: &[Value], after: Join) -> Block {
        let (func, name) = (&mut *self.func, self.env.function_name(callee.id()));
        let mut blocks = vec![after.block; callee.block_count()];
        for &original in callee.blocks() {
            let block = func.add_block();
            func.set_cold(block, callee.is_cold(original) || func.is_cold(self.part));
            if let Some(label) = callee.block_name(original) {
                func.set_block_name(block, &format!("{name}.{label}"));
            }
            blocks[original.index()] = block;
            self.pending.push_back((block, self.scopes.len() - 1));
        }
        let mut values = vec![None; callee.value_count()];
        for (param, &argument) in callee.params().iter().zip(arguments) {
            values[param.index()] = Some(argument);
        }
        let mut import = |func: &mut Function, originals: &[Value]| -> Vec<Value> {
            let copy = |&it: &Value| {
                *values[it.index()].get_or_insert_with(|| import_value(func, callee, it))
            };
            originals.iter().map(copy).collect()
        };
        let results = func.results(after.call).to_vec();
        let import_origin = func.note_inlined(after.call, callee);
        for &original in callee.blocks() {
            let block = blocks[original.index()];
            for inst in callee.insts(original) {
                let operands = import(func, callee.operands(inst));
                let copied = if callee.op(inst) == Op::Return {
                    for (&result, &returned) in results.iter().zip(&operands) {
                        func.append(block, Op::Copy, &[returned], &[result]);
                    }
                    func.append(block, Op::Jump(after.block), &[], &[])
                } else {
                    let op = func.import_op(callee, callee.op(inst), |it| blocks[it.index()]);
                    let results = import(func, callee.results(inst));
                    func.append(block, op, &operands, &results)
                };
                func.set_origin(copied, import_origin(callee.origin(inst)));
                if let Some(position) = callee.position(inst) {
                    func.set_position(copied, position);
                }
            }
        }
        blocks[callee.entry().index()]
    }
}

fn import_value(func: &mut Function, callee: &Function, value: Value) -> Value {
    if let Some(bits) = callee.constant(value).filter(|_| callee.is_literal(value)) {
        return func.add_literal(callee.repr(value), bits);
    }
    let copy = func.add_value(callee.ty(value));
    if let Some(name) = callee.value_name(value) {
        func.set_value_name(copy, name);
    }
    copy
}

/// An edge that left a block now leaves its last part.
fn relabel_phis(func: &mut Function, last_parts: &HashMap<Block, Block>) {
    for phi in func.blocks().iter().flat_map(|&block| func.phis(block)).copied().collect::<Vec<_>>()
    {
        let sources = func.phi_inputs(phi).map(|(it, _)| *last_parts.get(&it).unwrap_or(&it));
        let labels = func.add_block_list(sources.collect::<Vec<_>>());
        func.set_op(phi, Op::Phi(labels));
    }
}

//! Tagged boxes, such as small integers. Equal contents make the same box, so one can be made
//! wherever it is wanted, and need not be made at all for a frame state.
//!
//! ```text
//! %i = phi entry: %zero, body: %next          %n = phi entry: 0, body: %m
//! %n = unbox i32 %i                     =>    %i = virtual_box %n
//! %m = checked_add %n, 1 else ...(%i)         %m = checked_add %n, 1 else ...(%i)
//! %next = box %m
//! ```

use phinch_hir::{
    Block, CheckedOp, Condition, ControlFlow, Environment, Function, Inst, Op, Repr, Type, Value,
};

use crate::side::{Side, source};
use crate::states::first_of_state;
use crate::webs::Webs;

/// The kinds whose boxes are only tagged words, as a mask. The runtime makes any other box, which
/// has an identity, and is read from memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tagged(pub(crate) u64);

impl Default for Tagged {
    /// Every immortal kind.
    fn default() -> Self {
        Self(u64::MAX)
    }
}

impl Tagged {
    #[inline]
    fn covers(self, ty: Type) -> bool {
        !ty.may_be_mortal() && ty.kind_mask() & !self.0 == 0
    }

    #[inline]
    pub(crate) fn has(self, func: &Function, object: Value) -> bool {
        self.covers(func.ty(object))
    }

    /// Whether the instruction makes or reads a box that has no tag, and so must stay where it is.
    pub(crate) fn pins(self, func: &Function, inst: Inst) -> bool {
        match func.op(inst) {
            Op::Box => !self.has(func, func.results(inst)[0]),
            Op::Unbox(_) => !self.has(func, func.operands(inst)[0]),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct BoxedPhi {
    phi: Inst,
    boxed: Value,
    block: Block,
    repr: Repr,
    /// For the root of a web: the boxing and unboxing that it would save, less what it would add.
    gain: i64,
    unboxed: Option<Value>,
}

#[derive(Clone, Copy, Debug)]
struct Made {
    inst: Inst,
    home: Block,
    /// Whether something needs the box itself where it is.
    is_needed: bool,
    /// The latest copy, and its block.
    copy: Option<(Block, Value)>,
}

#[derive(Debug, Default)]
pub(crate) struct Tags {
    pub(crate) tagged: Tagged,
    webs: Webs,
    phis: Vec<BoxedPhi>,
    boxes: Side<Value, Option<Made>>,
    /// The types of the immortal boxes that the function makes.
    made_types: Vec<Type>,
    /// Whether the function has a `finish`.
    rejoins: bool,
    operands: Vec<Value>,
    body: Vec<Inst>,
}

/// How often a block runs, roughly.
fn weight(func: &Function, flow: &ControlFlow, block: Block) -> i64 {
    if func.is_cold(block) { 0 } else { 1 << (3 * flow.loop_depth(block).min(8)) }
}

impl Tags {
    /// Gives each phi of boxes a phi of their contents, where that pays. The old phi becomes a `box`
    /// of the new one, which folding takes apart again. Returns whether there were any.
    pub(crate) fn unbox_phis(
        &mut self,
        env: &Environment,
        func: &mut Function,
        flow: &ControlFlow,
    ) -> bool {
        self.find_phis(env, func, flow);
        if self.phis.is_empty() {
            return false;
        }
        self.weigh(func, flow);
        for member in 0..self.phis.len() {
            let BoxedPhi { boxed, repr, .. } = self.phis[member];
            if self.phis[self.webs.root(member)].gain > 0 {
                self.phis[member].unboxed = Some(func.add_value_like(boxed, repr.ty()));
            }
        }
        let mut phis = std::mem::take(&mut self.phis);
        for group in phis.chunk_by(|a, b| a.block == b.block) {
            self.convert(func, group, &phis);
        }
        let has_changed = phis.drain(..).any(|phi| phi.unboxed.is_some());
        self.phis = phis;
        has_changed
    }

    fn find_phis(&mut self, env: &Environment, func: &Function, flow: &ControlFlow) {
        self.webs.reset(func.value_count());
        // A tag may cut a wider primitive short, so its box must still be made.
        let types = env.types();
        let kinds = [Repr::I32, Repr::F32, Repr::Bool].map(|repr| {
            let ty = types.kind_type(types.box_kind(repr)?);
            self.tagged.covers(ty).then_some((ty, repr))
        });
        for &block in flow.order() {
            for &phi in func.phis(block) {
                let result = func.results(phi)[0];
                if let Some(&(_, repr)) = kinds.iter().flatten().find(|it| it.0 == func.ty(result))
                {
                    self.webs.add(result);
                    self.phis.push(BoxedPhi {
                        phi,
                        boxed: result,
                        block,
                        repr,
                        gain: 0,
                        unboxed: None,
                    });
                }
            }
        }
        for (member, boxed) in self.phis.iter().enumerate() {
            for &input in func.operands(boxed.phi) {
                if let Some(other) = self.webs.member(input) {
                    self.webs.join(member, other);
                }
            }
        }
    }

    fn weigh(&mut self, func: &Function, flow: &ControlFlow) {
        for member in 0..self.phis.len() {
            let root = self.webs.root(member);
            for (from, input) in func.phi_inputs(self.phis[member].phi) {
                self.phis[root].gain += match source(func, input) {
                    _ if self.webs.member(input).is_some() => 0,
                    Some((Op::Box, &[primitive])) if func.is_literal(primitive) => 0,
                    Some((Op::Box, _)) => weight(func, flow, from),
                    _ => -weight(func, flow, from),
                };
            }
        }
        for &block in flow.order() {
            let weight = weight(func, flow, block);
            for inst in func.insts(block) {
                let is_member =
                    func.results(inst).first().is_some_and(|&it| self.webs.member(it).is_some());
                let real = if is_member { Some(0) } else { first_of_state(func, inst) };
                let gain = if matches!(func.op(inst), Op::Unbox(_)) { weight } else { -weight };
                for &operand in func.operands(inst).iter().take(real.unwrap_or(usize::MAX)) {
                    if let Some(member) = self.webs.member(operand) {
                        self.phis[self.webs.root(member)].gain += gain;
                    }
                }
            }
        }
    }

    /// Converts the chosen phis of one block.
    fn convert(&mut self, func: &mut Function, group: &[BoxedPhi], all: &[BoxedPhi]) {
        let block = group[0].block;
        self.body.clear();
        for (old, unboxed) in group.iter().filter_map(|it| Some((it, it.unboxed?))) {
            let Op::Phi(labels) = func.op(old.phi) else { unreachable!("it is among the phis") };
            self.operands.clear();
            for index in 0..func.operands(old.phi).len() {
                let (from, input) = (func.block_list(labels)[index], func.operands(old.phi)[index]);
                let of_phi = self.webs.member(input).and_then(|member| all[member].unboxed);
                self.operands.push(match (of_phi, source(func, input)) {
                    (Some(primitive), _) | (_, Some((Op::Box, &[primitive]))) => primitive,
                    _ => {
                        let (end, primitive) =
                            (func.body(from).len() - 1, func.add_value(old.repr.ty()));
                        func.insert(from, end, Op::Unbox(old.repr), &[input], &[primitive]);
                        primitive
                    }
                });
            }
            func.operands_mut(old.phi).copy_from_slice(&self.operands);
            func.set_result(old.phi, unboxed);
            self.body.push(func.add_inst_like(old.phi, Op::Box, &[unboxed], &[old.boxed]));
        }
        self.body.extend_from_slice(func.body(block));
        func.set_body(block, &self.body);
    }

    /// Makes each box only where it is wanted: in the blocks that use it, unless they run more
    /// often, and in the exits whose states name it.
    pub(crate) fn sink(&mut self, func: &mut Function, flow: &ControlFlow) -> bool {
        self.find_boxes(func, flow);
        let mut has_changed = false;
        for &block in flow.order() {
            self.body.clear();
            for index in 0..func.body(block).len() {
                let inst = func.body(block)[index];
                let state = self.first_virtual(func, inst);
                for position in 0..func.operands(inst).len() {
                    let operand = func.operands(inst)[position];
                    let stand_in = self
                        .stand_in(func, flow, (block, position >= state), operand)
                        .or_else(|| self.rebuild_from_term(func, inst, operand));
                    if let Some(stand_in) = stand_in {
                        func.operands_mut(inst)[position] = stand_in;
                        has_changed = true;
                    }
                }
                self.body.push(inst);
            }
            func.set_body(block, &self.body);
        }
        has_changed
    }

    /// From where on the operands may be virtual. The frame of a `finish` holds only real objects.
    fn first_virtual(&self, func: &Function, inst: Inst) -> usize {
        let is_frame = self.rejoins && func.op(inst).is_virtual();
        first_of_state(func, inst).filter(|_| !is_frame).unwrap_or(usize::MAX)
    }

    fn find_boxes(&mut self, func: &Function, flow: &ControlFlow) {
        self.boxes.reset(func.value_count(), None);
        self.made_types.clear();
        let mut insts = flow.order().iter().flat_map(|&block| func.body(block));
        self.rejoins = insts.any(|&inst| matches!(func.op(inst), Op::Finish(_)));
        for &block in flow.order() {
            for &inst in func.body(block) {
                for &operand in func.operands(inst).iter().take(self.first_virtual(func, inst)) {
                    if let Some(made) = &mut self.boxes[operand] {
                        made.is_needed |= made.stays_for(flow, block);
                    }
                }
                if func.op(inst) != Op::Box || self.tagged.pins(func, inst) {
                    continue;
                }
                let result = func.results(inst)[0];
                if !self.made_types.contains(&func.ty(result)) {
                    self.made_types.push(func.ty(result));
                }
                // The box of a constant is a constant.
                if !func.is_literal(func.operands(inst)[0]) {
                    let made = Made { inst, home: block, is_needed: false, copy: None };
                    self.boxes[result] = Some(made);
                }
            }
        }
        for &phi in flow.order().iter().flat_map(|&block| func.phis(block)) {
            for &input in func.operands(phi) {
                if let Some(made) = &mut self.boxes[input] {
                    made.is_needed = true;
                }
            }
        }
    }

    /// What a use of `value` in `block` should name instead. Its instruction goes into the body.
    fn stand_in(
        &mut self,
        func: &mut Function,
        flow: &ControlFlow,
        (block, is_state): (Block, bool),
        value: Value,
    ) -> Option<Value> {
        let made = self.boxes.items.get_mut(value.index())?.as_mut().filter(|it| !it.is_needed)?;
        if let Some((_, copy)) = made.copy.filter(|copy| copy.0 == block) {
            return Some(copy);
        }
        debug_assert!(is_state || !made.stays_for(flow, block));
        let (copy, primitive) =
            (func.add_value_like(value, func.ty(value)), func.operands(made.inst)[0]);
        let op = if is_state { Op::VirtualBox } else { Op::Box };
        self.body.push(func.add_inst_like(made.inst, op, &[primitive], &[copy]));
        if !is_state {
            made.copy = Some((block, copy));
        }
        Some(copy)
    }

    /// A virtual box for one in the state of a checked sum, if it holds a term of that sum. The exit
    /// gets the term back by undoing the sum, so the box need not be kept beside it.
    fn rebuild_from_term(&mut self, func: &mut Function, sum: Inst, boxed: Value) -> Option<Value> {
        let Op::Guard(guard) = func.op(sum) else { return None };
        let Condition::NoOverflow(CheckedOp::Add | CheckedOp::Sub) = func.guard(guard).condition
        else {
            return None;
        };
        let is_content = |&term: &Value| {
            !func.is_literal(term)
                && (matches!(source(func, term), Some((Op::Unbox(_), &[it])) if it == boxed)
                    || matches!(source(func, boxed), Some((Op::Box, &[it])) if it == term))
        };
        let term = func.operands(sum)[..2].iter().copied().find(is_content)?;
        self.made_types.contains(&func.ty(boxed)).then(|| {
            let copy = func.add_value_like(boxed, func.ty(boxed));
            self.body.push(func.add_inst_like(sum, Op::VirtualBox, &[term], &[copy]));
            copy
        })
    }
}

impl Made {
    /// Whether a use in `block` is best served by the box where it is.
    fn stays_for(&self, flow: &ControlFlow, block: Block) -> bool {
        block == self.home || flow.loop_depth(block) > flow.loop_depth(self.home)
    }
}

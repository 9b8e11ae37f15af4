//! Sorts the uses of each member into accesses, frame states and escapes.

use phinch_hir::{Access, Block, ControlFlow, Environment, Function, Inst, Op, Repr, Value};

use super::{Escapes, Field, plain_access, small_size};
use crate::place::Place;
use crate::states::{can_make_objects, first_of_state};

/// What one operand does with a member.
#[derive(Clone, Copy)]
pub(super) enum Use {
    /// It reads or writes the field at this offset, or unboxes.
    Access(i32),
    /// It computes an address, which is judged by its own uses.
    Offset,
    State,
    Escape,
}

impl Escapes {
    /// The member that a value is, or is an address in.
    #[inline]
    pub(super) fn member_behind(&self, value: Value) -> Option<usize> {
        self.webs.member(value).or(self.inside.get(value))
    }

    /// `None` for a use that cannot be served at all.
    pub(super) fn use_of(
        &self,
        func: &Function,
        inst: Inst,
        index: usize,
        member: usize,
    ) -> Option<Use> {
        let (member, operand) = (&self.members[member], func.operands(inst)[index]);
        let model = self.summaries[member.web].model?;
        let size = match func.op(model) {
            Op::StackSlot(bytes) => Some(bytes.into()),
            Op::New(_) => small_size(func, model),
            _ => None,
        };
        if let Some(place) = Place::of(func, inst).filter(|_| index == 0) {
            let end = u64::try_from(place.offset).ok()? + u64::from(place.bytes);
            return (place.address == member.value && end <= size?)
                .then_some(Use::Access(place.offset));
        }
        if func.results(inst).first().is_some_and(|&it| self.inside.get(it).is_some()) && index == 0
        {
            return Some(Use::Offset);
        }
        match func.op(inst) {
            _ if operand != member.value || matches!(func.op(model), Op::StackSlot(_)) => None,
            Op::Unbox(_) => (func.op(model) == Op::Box).then_some(Use::Access(0)),
            _ if first_of_state(func, inst).is_some_and(|first| index >= first) => Some(Use::State),
            _ => Some(Use::Escape),
        }
    }

    pub(super) fn classify_uses(&mut self, env: &Environment, func: &Function, flow: &ControlFlow) {
        self.fields.clear();
        for member in &self.members {
            if func.op(member.inst) == Op::Box {
                let repr = func.repr(func.operands(member.inst)[0]);
                self.fields.push(Field { web: member.web, offset: 0, repr, access: Access::at(0) });
            }
        }
        for &block in flow.order() {
            for &phi in func.phis(block) {
                self.classify_inputs(func, flow, phi);
            }
            // Backwards, a guard comes before the virtual values of its state.
            let mut may_imagine = false;
            for &inst in func.body(block).iter().rev() {
                if !func.op(inst).is_virtual() {
                    self.separate_state(func);
                    may_imagine = can_make_objects(env, func, inst);
                }
                for (index, &operand) in func.operands(inst).iter().enumerate() {
                    if let Some(member) = self.member_behind(operand) {
                        let how = self.use_of(func, inst, index, member);
                        let how = how.filter(|how| may_imagine || !matches!(how, Use::State));
                        self.note_use(func, flow, (block, inst), member, how);
                    }
                }
            }
            self.separate_state(func);
            self.separate_escapes(func);
        }
    }

    fn classify_inputs(&mut self, func: &Function, flow: &ControlFlow, phi: Inst) {
        for (source, input) in func.phi_inputs(phi) {
            if let Some(member) = self.member_behind(input) {
                let web = &mut self.summaries[self.members[member].web];
                web.last_use = web.last_use.max(2 * flow.position(source).unwrap_or(0) + 1);
                web.stays |=
                    self.members[member].value != input || func.repr(input) != Repr::Object;
            }
        }
    }

    fn note_use(
        &mut self,
        func: &Function,
        flow: &ControlFlow,
        (block, inst): (Block, Inst),
        number: usize,
        how: Option<Use>,
    ) {
        let (member, position) = (self.members[number], flow.position(block).unwrap_or(0));
        let web = &mut self.summaries[member.web];
        web.last_use = web.last_use.max(2 * position);
        self.in_block.push((member.web, number));
        match (how, func.op(inst)) {
            (None, _) => web.stays = true,
            (Some(Use::Access(offset)), op @ (Op::Load(access, _) | Op::Store(access))) => {
                let is_store = matches!(op, Op::Store(_));
                let is_initial =
                    block == member.block && matches!(func.op(member.inst), Op::New(_));
                web.stays |= is_store && web.has_phis && !is_initial;
                let moved = if is_store { func.operands(inst)[1] } else { func.results(inst)[0] };
                let access = plain_access(access, offset);
                self.fields.push(Field { web: member.web, offset, repr: func.repr(moved), access });
            }
            (Some(Use::Access(_) | Use::Offset), _) => {}
            (Some(Use::State), _) => self.in_state.push((member.web, number)),
            (Some(Use::Escape), _) => {
                // Making the object later pays only if that is less often.
                let is_rarer = flow.loop_depth(block) < flow.loop_depth(member.block)
                    || func.is_cold(block) && !func.is_cold(member.block);
                web.stays |=
                    !is_rarer && (!web.has_phis || !matches!(func.op(member.inst), Op::Phi(_)));
                if !func.successors(block).is_empty() {
                    web.first_escape.get_or_insert(position);
                }
                self.escaping.push(member.web);
            }
        }
    }
}

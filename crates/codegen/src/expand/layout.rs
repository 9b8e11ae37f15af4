//! Spells out what differs from plain words: a tag on objects, a null that is not 0, and compressed
//! references. It also sets the references of stack memory to null.
//!
//! ```text
//! %next = load.u32 Node [%node + 4]     =>     %narrow = load.u32 i64 [%node + 3]
//!                                              %word = add %narrow, BASE
//!                                              %next = from_bits Node, %word
//! ```

use super::rewrite::{Expanded, Rewriter};
use crate::model::{self, Compression, ObjectModel};
use crate::tag::{Form, low_mask};
use phinch_hir::{
    Access, BinaryOp, Comparison, Conversion, Environment, Function, Inst, Op, Repr, Type, UnaryOp,
    Value,
};

/// More words than this are filled by a loop.
const MOST_STORES: u64 = 16;

pub(super) struct Layout<'a> {
    env: &'a Environment,
    model: &'a dyn ObjectModel,
    object_tag: u8,
    null: u64,
    compression: Option<Compression>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(env: &'a Environment, model: &'a dyn ObjectModel) -> Self {
        let (object_tag, null) = (model.object_tag(), model.null());
        Self { env, model, object_tag, null, compression: model.compression() }
    }

    /// Whether any function that has objects may need the pass.
    pub(super) fn is_unusual(&self) -> bool {
        self.object_tag != 0 || self.null != 0
    }

    /// Fails with an instruction that needs a compression, if the model has none.
    pub(super) fn spell_out(&self, expanded: &mut Expanded) -> Result<(), Inst> {
        let (func, mut lacking) = (&expanded.func, None);
        let late = self.late_stack_memory(func);
        let mut first = func.body(func.entry()).first().copied();
        expanded.rewrite(|at, inst| {
            if first.take().is_some() {
                for &memory in &late {
                    at.keep(memory);
                    self.clear_stack_memory(at, memory);
                }
            }
            if self.compression.is_none() && compresses(at.func, inst) {
                lacking = lacking.or(Some(inst));
            }
            match at.func.op(inst) {
                Op::Load(..) | Op::Store(_) => self.access(at, inst),
                Op::Convert(Conversion::Address, _) if self.object_tag != 0 => {
                    let (tagged, result) = (at.func.add_value(Type::PTR), at.func.results(inst)[0]);
                    at.func.set_result(inst, tagged);
                    at.keep(inst);
                    let address = at.adjust(BinaryOp::Sub, tagged, self.object_tag.into());
                    at.add(Op::Copy, &[address], &[result]);
                }
                Op::New(_) if self.null != 0 => self.new_object(at, inst),
                Op::TryCall(_) if self.null != 0 => self.try_call(at, inst),
                Op::StackMemory { .. } => {
                    if late.binary_search(&inst).is_err() {
                        at.keep(inst);
                    }
                    self.clear_stack_memory(at, inst);
                }
                _ => at.keep(inst),
            }
        });
        lacking.map_or(Ok(()), |inst| Err(expanded.written(inst)))
    }

    /// Every site lists the references of stack memory. So those that the runtime could meet before
    /// their instruction has run must be set at the entry too.
    fn late_stack_memory(&self, func: &Function) -> Vec<Inst> {
        let mut insts = func.blocks().iter().flat_map(|&block| func.body(block)).copied();
        insts.find(|&inst| {
            let effects = func.effects(self.env, inst);
            effects.is_safepoint() || effects.may_exit() || effects.is_terminator()
        });
        let is_traced =
            |&inst: &Inst| matches!(func.op(inst), Op::StackMemory { references: 1.., .. });
        let mut late: Vec<_> = insts.filter(is_traced).collect();
        late.sort_unstable();
        late
    }

    fn clear_stack_memory(&self, at: &mut Rewriter<'_>, memory: Inst) {
        if let Op::StackMemory { references, .. } = at.func.op(memory) {
            let count = at.func.add_literal(Repr::I64, references.into());
            fill(at, at.func.results(memory)[0], 0, count, self.null);
        }
    }

    fn new_object(&self, at: &mut Rewriter<'_>, inst: Inst) {
        let word = self.compression.map_or(self.null, |compression| {
            let half = u64::from(compression.compress(self.null));
            half << 32 | half
        });
        at.keep(inst);
        let (object, count) = (at.func.results(inst)[0], at.func.operands(inst)[0]);
        fill(at, object, -i32::from(self.object_tag), count, word);
    }

    /// The machine gives 0 for each object that there is not.
    fn try_call(&self, at: &mut Rewriter<'_>, call: Inst) {
        let (op, operands) = (at.func.op(call), at.func.operands(call).to_vec());
        let (results, null) =
            (at.func.results(call).to_vec(), at.func.add_literal(Repr::Object, 0));
        let raw = results.iter().map(|&result| match at.func.repr(result) {
            Repr::Object => at.func.add_value_like(result, Repr::Object.ty()),
            _ => result,
        });
        let (raw, threw) = (raw.collect::<Vec<_>>(), results[results.len() - 2]);
        at.add(op, &operands, &raw);
        for (index, (&raw, &result)) in raw.iter().zip(&results).enumerate() {
            if raw != result {
                let is_exception = index + 1 == results.len();
                let operands = if is_exception { [threw, raw, null] } else { [threw, null, raw] };
                at.add(Op::Select, &operands, &[result]);
            }
        }
    }

    fn access(&self, at: &mut Rewriter<'_>, inst: Inst) {
        let compression = self.compression.filter(|_| compresses(at.func, inst));
        let (op, address) = (at.func.op(inst), at.func.operands(inst)[0]);
        let (Op::Load(access, _) | Op::Store(access)) = op else { unreachable!("it is an access") };
        let (address, access) = self.untagged(at, address, access);
        match (op, compression) {
            (Op::Load(_, ty), Some(compression)) => {
                let (narrow, result) = (at.func.add_value(Type::I64), at.func.results(inst)[0]);
                let load = Op::Load(access, at.func.add_named_type(Type::I64));
                at.func.replace(inst, load, &[address]);
                at.func.set_result(inst, narrow);
                at.keep(inst);
                let word = self.decompress(at, compression, narrow, at.func.named_type(ty));
                return at.add(Op::FromBits(ty), &[word], &[result]);
            }
            (Op::Load(_, ty), None) => at.func.replace(inst, Op::Load(access, ty), &[address]),
            _ => {
                let mut value = at.func.operands(inst)[1];
                if let Some(compression) = compression {
                    value = self.compress(at, compression, value);
                }
                at.func.replace(inst, Op::Store(access), &[address, value]);
            }
        }
        at.keep(inst);
    }

    /// The same place, where the address may carry the tag of its object.
    fn untagged(&self, at: &mut Rewriter<'_>, address: Value, access: Access) -> (Value, Access) {
        if self.object_tag == 0 || at.func.repr(address) == Repr::Ptr {
            return (address, access);
        }
        let Some(offset) = access.offset().checked_sub(self.object_tag.into()) else {
            let back = at.func.add_literal(Repr::I64, u64::from(self.object_tag).wrapping_neg());
            return (at.compute(Op::Field, &[address, back], Type::FIELD), access);
        };
        let moved = access.width().map_or(Access::at(offset), |it| Access::at(offset).narrow(it));
        (address, if access.may_fault() { moved.faulting() } else { moved })
    }

    /// A value whose low half is the compressed reference.
    fn compress(&self, at: &mut Rewriter<'_>, compression: Compression, value: Value) -> Value {
        if at.func.ty(value) == Type::NULL {
            return at.func.add_literal(Repr::I64, compression.compress(self.null).into());
        }
        if compression.shift == 0 {
            return value;
        }
        let word = at.compute(Op::Convert(Conversion::ToBits, Repr::I64), &[value], Type::I64);
        at.adjust(BinaryOp::UShr, word, compression.shift.into())
    }

    /// The bits of the member of `ty` that `narrow` stands for.
    fn decompress(
        &self,
        at: &mut Rewriter<'_>,
        compression: Compression,
        narrow: Value,
        ty: Type,
    ) -> Value {
        let types = self.env.types();
        let tags = || model::tags(types, self.model).filter(|it| ty.has_kind(it.0));
        let has_addresses = tags().count() < types.kinds().filter(|&it| ty.has_kind(it)).count();
        let mut word = has_addresses.then(|| {
            let offset = at.adjust(BinaryOp::Shl, narrow, compression.shift.into());
            at.adjust(BinaryOp::Add, offset, compression.base)
        });
        for (kind, tag) in tags() {
            let Form::Low { tag, shift } = tag.0 else { unreachable!("the model was checked") };
            let mut tagged = at.compute(Op::Unary(UnaryOp::Extend32), &[narrow], Type::I64);
            if types.boxed_repr(kind).is_none_or(|repr| repr.bytes() < 8) {
                tagged = at.adjust(BinaryOp::And, tagged, u64::MAX >> (32 - shift));
            }
            let low_bits = at.adjust(BinaryOp::And, narrow, low_mask(shift).into());
            word = Some(choose(at, (low_bits, tag.into()), tagged, word));
        }
        let narrow_null = compression.compress(self.null);
        let is_like_an_address = has_addresses && compression.decompress(narrow_null) == self.null;
        match word {
            Some(word) if is_like_an_address || !ty.may_be_null() => word,
            _ => {
                let null = at.func.add_literal(Repr::I64, self.null);
                choose(at, (narrow, narrow_null.into()), null, word)
            }
        }
    }
}

/// `yes` if a word equals a constant, or there is nothing else.
fn choose(at: &mut Rewriter<'_>, test: (Value, u64), yes: Value, no: Option<Value>) -> Value {
    let Some(no) = no else { return yes };
    let constant = at.func.add_literal(Repr::I64, test.1);
    let holds = at.compute(Op::Compare(Comparison::Eq), &[test.0, constant], Type::BOOL);
    at.compute(Op::Select, &[holds, yes, no], Type::I64)
}

/// Stores `word` so many times, from an offset past a `ptr` or an object.
fn fill(at: &mut Rewriter<'_>, start: Value, offset: i32, count: Value, word: u64) {
    let word = at.func.add_literal(Repr::I64, word);
    if let Some(count @ ..=MOST_STORES) = at.func.constant(count) {
        for index in 0..count as i32 {
            at.add(Op::Store(Access::at(offset + 8 * index)), &[start, word], &[]);
        }
        return;
    }
    let (before, [head, body, done]) = (at.block(), [(); 3].map(|()| at.add_block(false)));
    let (all, zero) = (at.adjust(BinaryOp::Shl, count, 3), at.func.add_literal(Repr::I64, 0));
    at.add(Op::Jump(head), &[], &[]);

    at.switch_to(head);
    let fewer = at.func.add_value(Type::I64);
    let phi = Op::Phi(at.func.add_block_list([before, body]));
    let left = at.compute(phi, &[all, fewer], Type::I64);
    let has_more = at.compute(Op::Compare(Comparison::Ne), &[left, zero], Type::BOOL);
    at.add(Op::Branch([body, done]), &[has_more], &[]);

    at.switch_to(body);
    let eight = at.func.add_literal(Repr::I64, 8);
    at.add(Op::Binary(BinaryOp::Sub), &[left, eight], &[fewer]);
    let address = match at.func.repr(start) {
        Repr::Ptr => at.compute(Op::Binary(BinaryOp::Add), &[start, fewer], Type::PTR),
        _ => at.compute(Op::Field, &[start, fewer], Type::FIELD),
    };
    at.add(Op::Store(Access::at(offset)), &[address, word], &[]);
    at.add(Op::Jump(head), &[], &[]);
    at.switch_to(done);
}

/// Whether it moves a compressed reference to or from memory.
fn compresses(func: &Function, inst: Inst) -> bool {
    match (func.op(inst), func.operands(inst), func.results(inst)) {
        (Op::Load(access, _), _, &[moved]) | (Op::Store(access), &[_, moved], _) => {
            access.width().is_some() && func.repr(moved) == Repr::Object
        }
        _ => false,
    }
}

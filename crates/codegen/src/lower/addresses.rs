//! Takes an address apart into the terms that an addressing mode may have.

use super::{Lowering, Select, Step};
use crate::instruction::{Area, Base, Op, Size};
use crate::survey::Form;
use phinch_hir::{self as hir, Access, BinaryOp, Inst, Value};
use phinch_lir as lir;

/// What the offset of a load or store counts from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum At {
    /// An address of the program's own, whose terms may be folded.
    Address(Value),
    Lowered(lir::Value),
    Frame(Area),
}

/// `base + (index << shift) + displacement`, in root values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mode {
    pub(crate) base: Value,
    pub(crate) index: Option<(Value, u8)>,
    pub(crate) displacement: i32,
}

/// How many constant terms an address looks through, so that a long chain costs linear time.
const CONSTANT_TERMS: usize = 3;

impl<P: Select> Lowering<'_, P> {
    /// The addressing mode for `address + offset`.
    #[inline]
    pub(crate) fn mode(&self, address: Value, offset: i32) -> Mode {
        let (base, displacement) = self.without_constants(address, 0, offset);
        match self.nearby_pair(base, Form::Sum).or_else(|| self.nearby_pair(base, Form::Offset)) {
            Some([left, right]) => self.sum(left, right, displacement),
            _ => Mode { base, index: None, displacement },
        }
    }

    /// The addressing mode for `left + right + displacement`, at the width of the two values.
    #[inline(always)]
    pub(crate) fn sum(&self, left: Value, right: Value, displacement: i32) -> Mode {
        if let Some(displacement) =
            self.immediate(right).and_then(|it| it.checked_add(displacement))
        {
            return Mode { base: self.survey.root(left), index: None, displacement };
        }
        let (right, displacement) = self.without_constants(right, 0, displacement);
        let (base, (index, shift)) = match (self.scaled(left), self.scaled(right)) {
            (Some(scaled), None) => (right, scaled),
            (_, scaled) => (left, scaled.unwrap_or((right, 0))),
        };
        let (index, displacement) = self.without_constants(index, shift, displacement);
        Mode { base: self.survey.root(base), index: Some((index, shift)), displacement }
    }

    /// Moves the constant terms of `value << shift` into the displacement.
    #[inline(always)]
    pub(crate) fn without_constants(
        &self,
        mut value: Value,
        shift: u8,
        mut displacement: i32,
    ) -> (Value, i32) {
        for _ in 0..CONSTANT_TERMS {
            let Some([left, right]) = self.nearby_pair(value, Form::Offset) else { break };
            let term = self.immediate(right).and_then(|term| term.checked_mul(1 << shift));
            let Some(total) = term.and_then(|term| term.checked_add(displacement)) else { break };
            (value, displacement) = (left, total);
        }
        (self.survey.root(value), displacement)
    }

    /// The value as another one shifted left by 1, 2 or 3.
    #[inline(always)]
    pub(crate) fn scaled(&self, value: Value) -> Option<(Value, u8)> {
        if self.survey.form(value) == Form::Scaled { self.small_shift(value) } else { None }
    }

    fn small_shift(&self, value: Value) -> Option<(Value, u8)> {
        let (hir::Op::Binary(operator @ (BinaryOp::Shl | BinaryOp::Mul)), &[index, amount]) =
            self.nearby(value)?
        else {
            return None;
        };
        match (operator, self.constant(amount)?) {
            (BinaryOp::Shl, shift @ 1..=3) => Some((index, shift as u8)),
            (BinaryOp::Mul, factor @ (2 | 4 | 8)) => Some((index, factor.ilog2() as u8)),
            _ => None,
        }
    }

    /// Adds the operand for a mode's base, and gives the displacement from that. A foreign runtime
    /// keeps its references in stack memory, so there an access counts from the stack pointer.
    #[inline(always)]
    pub(crate) fn use_base(&mut self, mode: Mode) -> (Base, i32) {
        if self.survey.form(mode.base) == Form::Local
            && self.input.is_foreign()
            && let Some(displacement) = self.among_locals(mode)
        {
            return (Base::Frame(Area::Locals), displacement);
        }
        (Base::Register(self.in_register(mode.base)), mode.displacement)
    }

    /// The mode's displacement from the start of all stack memory, if it stays within its own.
    #[inline(never)]
    fn among_locals(&mut self, mode: Mode) -> Option<i32> {
        let (inst, within) = (self.definition(mode.base)?, u64::try_from(mode.displacement).ok()?);
        self.func.op(inst).stack_bytes().filter(|&bytes| within < bytes)?;
        i32::try_from(self.place_local(inst, 0) + within).ok()
    }

    /// The offset of an instruction's stack memory among the function's.
    fn place_local(&mut self, inst: Inst, padding: u64) -> u64 {
        let start = self.selection.local_bytes;
        if self.input.is_foreign() && padding == 0 {
            let offsets = &mut self.buffers.local_offsets;
            offsets.resize(self.func.inst_count(), None);
            if let Some(known) = offsets[inst.index()] {
                return known;
            }
            offsets[inst.index()] = Some(start);
            self.selection.foreign.locals.push((inst, start as u32));
        }
        let bytes = self.func.op(inst).stack_bytes().unwrap_or(0).max(1).next_multiple_of(16);
        self.selection.local_bytes += bytes + padding;
        start
    }

    /// Notes an access through an address of the program's. Returns the instruction if it may fault.
    #[inline]
    pub(crate) fn note_access(&mut self, access: Access) -> Option<Inst> {
        self.selection.needs.trust = true;
        self.selection.needs.fault_handler |= access.may_fault();
        self.inst.filter(|_| access.may_fault())
    }

    /// The address and access of a load that the instruction being lowered may do for itself: no
    /// effect lies between them, and nothing else wants the value.
    #[inline(always)]
    pub(crate) fn sole_load(&self, value: Value) -> Option<(Value, Access)> {
        if self.survey.form(value) == Form::Load { self.load_if_sole(value) } else { None }
    }

    fn load_if_sole(&self, value: Value) -> Option<(Value, Access)> {
        let inst = self.survey.definition_since(value, self.epoch)?;
        let hir::Op::Load(access, _) = self.func.op(inst) else { return None };
        let is_ours = self.survey.has_one_use(value) && self.looks_last(value);
        (is_ours && self.func.repr(value) != hir::Repr::Bool)
            .then(|| (self.func.operands(inst)[0], access))
    }

    /// The references have been set to null by instructions of their own.
    pub(super) fn stack_memory(&mut self, inst: Inst, result: Value) {
        let (references, alignment) = match self.func.op(inst) {
            hir::Op::StackMemory { references, alignment, .. } => (references, alignment.max(16)),
            _ => (0, 16),
        };
        // An offset that wraps here belongs to a frame that is refused for its size.
        let padding = u64::from(alignment - 16);
        let start = self.place_local(inst, padding);
        if references > 0 {
            self.selection.stack_references.push((start as u32, references));
            // A function with no reference among its values would get no maps.
            self.builder.value(lir::Kind::Reference);
        }
        let result = self.result(result);
        let address = if padding == 0 { result } else { self.temporary(hir::Repr::Ptr) };
        let to = self.write(address);
        self.push(Op::FrameAddress { to, area: Area::Locals, offset: (start + padding) as i32 });
        if padding > 0 {
            let round_down = Step::And(u64::from(alignment).wrapping_neg());
            P::step(self, round_down, Size::S64, address, result);
        }
    }
}

//! Addressing modes, loads and stores.

use super::Lowering;
use super::integers::alu;
use super::values::Binding;
use crate::survey::Form;
use crate::x64::instruction::{Address, Alu, Base, Flag, Op, Question, Size, Source, Test};
use phinch_hir::{self as hir, Access, BinaryOp, Conversion, Repr, Value};

/// `base + (index << shift) + displacement`, in root values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mode {
    base: Value,
    index: Option<(Value, u8)>,
    displacement: i32,
}

/// How many constant terms an address looks through, so that a long chain costs linear time.
const CONSTANT_TERMS: usize = 3;

impl Lowering<'_> {
    /// The addressing mode for `address + offset`.
    fn mode(&self, address: Value, offset: i32) -> Mode {
        let (base, displacement) = self.without_constants(address, 0, offset);
        match self.nearby_pair(base, Form::Sum).or_else(|| self.nearby_pair(base, Form::Offset)) {
            Some([left, right]) => self.sum(left, right, displacement),
            _ => Mode { base, index: None, displacement },
        }
    }

    /// The addressing mode for `left + right + displacement`, at the width of the two values.
    #[inline(always)]
    pub(super) fn sum(&self, left: Value, right: Value, displacement: i32) -> Mode {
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
    fn without_constants(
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
    #[inline]
    pub(super) fn scaled(&self, value: Value) -> Option<(Value, u8)> {
        if self.survey.form(value) != Form::Scaled {
            return None;
        }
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

    #[inline]
    pub(super) fn use_mode(&mut self, mode: Mode) -> Address {
        self.in_register(mode.base);
        let shift = mode.index.map(|(index, shift)| {
            self.in_register(index);
            shift
        });
        Address { base: Base::Operand, shift, displacement: mode.displacement, fault: None }
    }

    pub(super) fn address(&mut self, address: Value, access: Access) -> Address {
        self.selection.needs.trust = true;
        self.selection.needs.fault_handler |= access.may_fault();
        let fault = self.inst.filter(|_| access.may_fault());
        Address { fault, ..self.use_mode(self.mode(address, access.offset())) }
    }

    /// The address and access of a load that the instruction being lowered can do for itself.
    #[inline]
    pub(super) fn foldable_load(&self, value: Value) -> Option<(Value, Access)> {
        if self.survey.form(value) != Form::Load {
            return None;
        }
        let inst = self.survey.definition_since(value, self.epoch)?;
        let hir::Op::Load(access, _) = self.func.op(inst) else { return None };
        let is_ours = self.survey.has_one_use(value) && self.looks_last(value);
        (is_ours && self.func.repr(value) != Repr::Bool)
            .then(|| (self.func.operands(inst)[0], access))
    }

    #[inline]
    pub(super) fn is_whole_load(&self, value: Value) -> bool {
        self.foldable_load(value).is_some_and(|(_, access)| access.width().is_none())
    }

    /// Takes over a foldable load.
    pub(super) fn fold_load(&mut self, value: Value) -> Source {
        let Some((address, access)) = self.foldable_load(value) else {
            return self.anywhere(value);
        };
        Source::Memory(self.take_over(value, address, access))
    }

    fn take_over(&mut self, load: Value, address: Value, access: Access) -> Address {
        self.buffers.bindings[self.survey.root(load).index()] = Binding::Folded;
        let (address, inst) = (self.address(address, access), self.definition(load));
        if let Some(inst) = inst {
            self.buffers.is_needed[inst.index()] = false;
        }
        Address { fault: address.fault.and(inst), ..address }
    }

    /// Reads a value from wherever it is, memory included.
    #[inline]
    pub(super) fn register_or_memory(&mut self, value: Value) -> Source {
        if self.is_whole_load(value) { self.fold_load(value) } else { self.anywhere(value) }
    }

    pub(super) fn immediate_or_register(&mut self, value: Value) -> Source {
        self.immediate(value).map(Source::Immediate).unwrap_or_else(|| {
            self.in_register(value);
            Source::Operand
        })
    }

    pub(super) fn load(&mut self, address: Value, access: Access, result: Value) {
        let address = self.address(address, access);
        self.define(load(self.func.repr(result), address, access), result);
    }

    pub(super) fn store(&mut self, address: Value, access: Access, value: Value) {
        if let Some((operator, load, operand)) = self.modification(address, access, value) {
            let address = self.take_over(load, address, access);
            let source = self.immediate_or_register(operand);
            self.push(Op::Modify(operator, Size::of(self.func.repr(value)), address, source));
        } else {
            let address = self.address(address, access);
            self.store_at(address, Size::from_bytes(access.bytes(self.func.repr(value))), value);
        }
    }

    /// Ends a store whose address has been given its operands.
    pub(super) fn store_at(&mut self, address: Address, size: Size, value: Value) {
        let op = match self.constant(value) {
            Some(bits) if size != Size::S64 || i32::try_from(bits as i64).is_ok() => {
                Op::Store(size, address, Source::Immediate(bits as i32))
            }
            _ => {
                self.in_register(value);
                match self.func.repr(value).is_float() {
                    true => Op::StoreFloat(size, address),
                    false => Op::Store(size, address, Source::Operand),
                }
            }
        };
        self.push(op);
    }

    /// The operator, load and other operand of a store that changes a word in place.
    fn modification(&self, at: Value, access: Access, value: Value) -> Option<(Alu, Value, Value)> {
        let (hir::Op::Binary(operator), &[left, right]) = self.nearby(value)? else { return None };
        let is_word = access.width().is_none() && !self.func.repr(value).is_float();
        if !is_word || !self.survey.has_one_use(value) || !self.looks_last(value) {
            return None;
        }
        let (operator, stored) = (alu(operator)?, self.comparable_mode(at, access));
        let is_same_word = |load| {
            self.foldable_load(load).is_some_and(|(address, loaded)| {
                (loaded.width(), loaded.may_fault()) == (None, access.may_fault())
                    && self.comparable_mode(address, loaded) == stored
            })
        };
        if is_same_word(left) {
            return Some((operator, left, right));
        }
        (operator != Alu::Sub && is_same_word(right)).then_some((operator, right, left))
    }

    /// A mode that is equal for two accesses that each extended the same index for themselves.
    fn comparable_mode(&self, address: Value, access: Access) -> Mode {
        let mode = self.mode(address, access.offset());
        let index = mode.index.map(|(index, shift)| match self.nearby(index) {
            Some((hir::Op::Convert(Conversion::ZeroExtend, _), &[narrow])) => {
                (self.survey.root(narrow), shift)
            }
            _ => (index, shift),
        });
        Mode { index, ..mode }
    }

    pub(super) fn field(&mut self, base: Value, offset: Value, result: Value) {
        let address = self.use_mode(self.sum(base, offset, 0));
        self.define(Op::Address(Size::S64, address), result);
    }

    pub(super) fn stack_slot(&mut self, bytes: u32, result: Value) {
        // An offset that wraps here belongs to a frame that is refused for its size.
        let address = Address::new(Base::Locals, self.selection.local_bytes as i32);
        self.selection.local_bytes += u64::from(bytes.max(1)).next_multiple_of(16);
        self.define(Op::Address(Size::S64, address), result);
    }
}

/// The instruction that loads a value held as `repr`.
pub(super) fn load(repr: Repr, address: Address, access: Access) -> Op {
    let (from, source) = (Size::from_bytes(access.bytes(repr)), Source::Memory(address));
    match repr {
        Repr::F32 | Repr::F64 => Op::LoadFloat(from, address),
        Repr::Bool => {
            let (flag, right) = (Flag::NotEqual, Source::Immediate(0));
            let question = Question::Compare { size: from, flag, left: source, right };
            Op::Set(Test { question, wanted: true })
        }
        _ => {
            let signed = access.width().is_some_and(hir::Width::is_signed);
            Op::Extend { from, to: Size::of(repr), signed, source }
        }
    }
}

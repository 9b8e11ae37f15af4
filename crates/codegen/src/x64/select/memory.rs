//! Addressing modes, loads and stores.

use super::Lowering;
use crate::instruction::{Base, Size, Test};
use crate::lower::{At, Mode};
use crate::x64::instruction::{Address, Alu, Flag, Op, Question, Source};
use phinch_hir::{self as hir, Access, BinaryOp, Conversion, Repr, Value, Width};

impl Lowering<'_> {
    #[inline]
    pub(super) fn use_mode(&mut self, mode: Mode) -> Address {
        let (base, displacement) = self.use_base(mode);
        let index = mode.index.map(|(index, shift)| (self.in_register(index), shift));
        Address { base, index, displacement, fault: None }
    }

    #[inline]
    fn address(&mut self, at: At, access: Access) -> Address {
        match at {
            At::Address(address) => {
                let fault = self.note_access(access);
                Address { fault, ..self.use_mode(self.mode(address, access.offset())) }
            }
            At::Lowered(base) => Address::new(Base::Register(self.read(base)), access.offset()),
            At::Frame(area) => Address::new(Base::Frame(area), access.offset()),
        }
    }

    #[inline]
    pub(super) fn is_whole_load(&self, value: Value) -> bool {
        self.sole_load(value).is_some_and(|(_, access)| access.width().is_none())
    }

    /// Takes over a [`sole_load`](Self::sole_load).
    pub(super) fn fold_load(&mut self, value: Value) -> Source {
        let Some((address, access)) = self.sole_load(value) else {
            return self.anywhere(value).into();
        };
        Source::Memory(self.take_over(value, address, access))
    }

    fn take_over(&mut self, load: Value, address: Value, access: Access) -> Address {
        self.absorb(load);
        let address = self.address(At::Address(address), access);
        Address { fault: address.fault.and(self.definition(load)), ..address }
    }

    /// Reads a value from wherever it is, memory included.
    #[inline]
    pub(super) fn register_or_memory(&mut self, value: Value) -> Source {
        if self.is_whole_load(value) { self.fold_load(value) } else { self.anywhere(value).into() }
    }

    pub(super) fn immediate_or_register(&mut self, value: Value) -> Source {
        self.immediate(value).map_or_else(|| self.in_register(value).into(), Source::Immediate)
    }

    pub(super) fn immediate_or_anywhere(&mut self, value: Value) -> Source {
        self.immediate(value).map_or_else(|| self.anywhere(value).into(), Source::Immediate)
    }

    pub(super) fn constant_source(&mut self, size: Size, bits: u64) -> Source {
        if size == Size::S32 || i32::try_from(bits as i64).is_ok() {
            return Source::Immediate(bits as i32);
        }
        let constant = self.literal(Repr::I64, bits);
        self.read(constant).into()
    }

    #[inline]
    pub(super) fn load_value(&mut self, at: At, access: Access, result: Value) {
        let (repr, address) = (self.func.repr(result), self.address(at, access));
        let (from, source) = (Size::from_bytes(access.bytes(repr)), Source::Memory(address));
        let to = self.define(result);
        self.add(match repr {
            Repr::F32 | Repr::F64 => Op::LoadFloat { size: from, to, address },
            Repr::Bool => {
                let (flag, right) = (Flag::NotEqual, Source::Immediate(0));
                let question = Question::Compare { size: from, flag, left: source, right };
                Op::Set { test: Test::own(question, true), to }
            }
            _ => {
                let signed = access.width().is_some_and(Width::is_signed);
                Op::Extend { from, size: Size::of(repr), signed, to, source }
            }
        });
    }

    #[inline]
    pub(super) fn store_value(&mut self, at: At, access: Access, value: Value) {
        let repr = self.func.repr(value);
        if let At::Address(address) = at
            && let Some((alu, load, right)) = self.modification(address, access, value)
        {
            let address = self.take_over(load, address, access);
            let right = self.immediate_or_register(right);
            self.add(Op::Modify { alu, size: Size::of(repr), address, right });
            return;
        }
        let (size, address) = (Size::from_bytes(access.bytes(repr)), self.address(at, access));
        let op = match self.constant(value) {
            Some(bits) if size != Size::S64 || i32::try_from(bits as i64).is_ok() => {
                Op::Store { size, address, source: Source::Immediate(bits as i32) }
            }
            _ if repr.is_float() => {
                Op::StoreFloat { size, address, value: self.in_register(value) }
            }
            _ => Op::Store { size, address, source: self.in_register(value).into() },
        };
        self.add(op);
    }

    /// The operator, load and other operand of a store that changes a word in place.
    fn modification(&self, at: Value, access: Access, value: Value) -> Option<(Alu, Value, Value)> {
        let (hir::Op::Binary(operator), &[left, right]) = self.nearby(value)? else { return None };
        let is_word = access.width().is_none() && !self.func.repr(value).is_float();
        if !is_word
            || self.holds_flags
            || !self.survey.has_one_use(value)
            || !self.looks_last(value)
        {
            return None;
        }
        let (operator, stored) = (alu(operator)?, self.comparable_mode(at, access));
        let is_same_word = |load| {
            self.sole_load(load).is_some_and(|(address, loaded)| {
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
}

fn alu(operator: BinaryOp) -> Option<Alu> {
    Some(match operator {
        BinaryOp::Add => Alu::Add,
        BinaryOp::Sub => Alu::Sub,
        BinaryOp::And => Alu::And,
        BinaryOp::Or => Alu::Or,
        BinaryOp::Xor => Alu::Xor,
        _ => return None,
    })
}

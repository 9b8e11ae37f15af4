//! Loads, stores, atomics and the addresses of symbols.
//!
//! An access that may trap is `faulting`, and its code is found again from its position. An alias
//! region is a region. A load is `immutable` only where Cranelift would move it too.

use super::super::invariants::{Base, is_pure};
use super::super::release::is_volatile;
use super::held::{Form, Held};
use super::{Kind, Refusal, Result, Translator};
use cranelift_codegen::ir::{
    self, AtomicRmwOp, Endianness, GlobalValueData, InstructionData, MemFlagsData, Opcode,
};
use phinch_hir::{Access, AtomicOp, Repr, Value, Width};

impl Translator<'_> {
    pub(super) fn hoist_invariants(&mut self) {
        self.buffers.invariants.clear();
        for invariant in &self.invariants.list {
            let base = match invariant.base {
                _ if !invariant.is_hoisted => None,
                Base::Parameter(parameter) => Some(self.get(parameter)),
                Base::Invariant(index) => self.buffers.invariants[index],
            };
            let value = base.map(|base| {
                let address = self.pointer(base);
                self.load_pure(invariant.kind, address, Access::at(invariant.offset))
            });
            self.buffers.invariants.push(value);
        }
    }

    /// Such a word is nearly always an address.
    fn load_pure(&mut self, kind: Kind, address: Value, access: Access) -> Held {
        match kind {
            Kind::I64 => Held::pointer(self.b.load(Repr::Ptr, address, access.immutable())),
            _ => Held::exact(kind, self.b.load(kind.repr(), address, access.immutable())),
        }
    }

    /// The address, and an access of a whole value, `offset` bytes past it.
    #[inline]
    fn access(
        &mut self,
        address: Held,
        offset: i64,
        flags: MemFlagsData,
    ) -> Result<(Value, Access)> {
        if flags.explicit_endianness() == Some(Endianness::Big) {
            return Err(Refusal::Feature("a big-endian access"));
        }
        if is_volatile(flags) {
            return Err(Refusal::Feature("a volatile access"));
        }
        let base = match address.form {
            Form::Pointer => address,
            _ => Held::pointer(self.pointer(address)),
        };
        let address = self.displaced(base, offset);
        let access = Access::at(address.displacement);
        Ok((address.low, if flags.notrap() { access } else { access.faulting() }))
    }

    /// As [`access`](Self::access), in its region.
    #[inline]
    fn plain_access(
        &mut self,
        address: Held,
        offset: i64,
        flags: MemFlagsData,
    ) -> Result<(Value, Access)> {
        let (address, access) = self.access(address, offset, flags)?;
        let region = flags.alias_region().and_then(|region| self.declarations.region(region));
        Ok((address, region.map_or(access, |region| access.in_region(region))))
    }

    #[inline]
    pub(super) fn load(
        &mut self,
        inst: ir::Inst,
        opcode: Opcode,
        address: ir::Value,
        flags: MemFlagsData,
        offset: i64,
    ) -> Result<Held> {
        if let Some(hoisted) =
            self.invariants.place(inst).and_then(|it| self.buffers.invariants[it])
        {
            return Ok(hoisted);
        }
        let (kind, base) = (self.result_kind(inst)?, self.get(address));
        let width = match opcode {
            Opcode::Load => narrow_width(kind),
            _ if kind == Kind::I128 => return Err(Refusal::Instruction(opcode)),
            Opcode::Uload8 => Some(Width::U8),
            Opcode::Sload8 => Some(Width::I8),
            Opcode::Uload16 => Some(Width::U16),
            Opcode::Sload16 => Some(Width::I16),
            Opcode::Uload32 => Some(Width::U32),
            Opcode::Sload32 => Some(Width::I32),
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let (address, access) = self.plain_access(base, offset, flags)?;
        let access = width.map_or(access, |width| access.narrow(width));
        if opcode == Opcode::Load && kind != Kind::I128 && is_pure(flags) {
            return Ok(self.load_pure(kind, address, access));
        }
        let low = self.b.load(kind.repr(), address, access);
        if kind == Kind::I128 {
            let (address, access) = self.plain_access(base, offset + 8, flags)?;
            return Ok(Held::pair(low, self.b.load(Repr::I64, address, access)));
        }
        Ok(if width.is_some_and(Width::is_signed) {
            Held::loose(kind, low)
        } else {
            Held::exact(kind, low)
        })
    }

    #[inline]
    pub(super) fn store(
        &mut self,
        opcode: Opcode,
        [value, address]: [ir::Value; 2],
        flags: MemFlagsData,
        offset: i64,
    ) -> Result {
        let (value, base) = (self.get(value), self.get(address));
        let width = match opcode {
            Opcode::Store => narrow_width(value.kind),
            Opcode::Istore8 => Some(Width::U8),
            Opcode::Istore16 => Some(Width::U16),
            Opcode::Istore32 => Some(Width::U32),
            _ => return Err(Refusal::Instruction(opcode)),
        };
        let (low, (address, access)) = (self.bits(value), self.plain_access(base, offset, flags)?);
        self.b.store(address, width.map_or(access, |width| access.narrow(width)), low);
        if value.kind == Kind::I128 && width.is_none() {
            let (address, access) = self.plain_access(base, offset + 8, flags)?;
            self.b.store(address, access, value.high);
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self, inst: ir::Inst, flags: MemFlagsData) -> Result {
        let (data, operands) = (self.dfg.insts[inst], self.dfg.inst_args(inst));
        let (address, kind) = match (data.opcode(), operands) {
            (Opcode::AtomicStore, &[value, address]) => (address, self.get(value).kind),
            (_, &[address, ..]) => (address, self.result_kind(inst)?),
            _ => return Err(Refusal::Invalid),
        };
        if kind == Kind::I128 || kind.is_float() {
            return Err(Refusal::Feature("an atomic i128 or float"));
        }
        let address = self.get(address);
        let (address, access) = self.access(address, 0, flags)?;
        let access = narrow_width(kind).map_or(access, |width| access.narrow(width));
        let mut operand = |index: usize| {
            let held = self.get(operands[index]);
            self.bits(held)
        };
        let old = match (data, data.opcode()) {
            (_, Opcode::AtomicLoad) => self.b.atomic_load(kind.repr(), address, access),
            (_, Opcode::AtomicStore) => {
                let value = operand(0);
                self.b.atomic_store(address, access, value);
                return Ok(());
            }
            (_, Opcode::AtomicCas) => {
                let (expected, new) = (operand(1), operand(2));
                self.b.compare_exchange(address, access, expected, new)
            }
            (InstructionData::AtomicRmw { op, .. }, _) => {
                let value = operand(1);
                self.b.atomic_update(atomic_operator(op), address, access, value)
            }
            (_, opcode) => return Err(Refusal::Instruction(opcode)),
        };
        self.define(self.dfg.first_result(inst), Held::exact(kind, old));
        Ok(())
    }

    pub(super) fn symbol(&mut self, value: ir::GlobalValue) -> Result<Held> {
        let (Some(id), &GlobalValueData::Symbol { offset, .. }) =
            (self.declarations.data(value), &self.func.global_values[value])
        else {
            return Err(Refusal::Instruction(Opcode::SymbolValue));
        };
        let address = Held::pointer(self.b.function_address(id));
        Ok(self.displaced(address, offset.bits()))
    }
}

#[inline]
fn narrow_width(kind: Kind) -> Option<Width> {
    match kind {
        Kind::I8 => Some(Width::U8),
        Kind::I16 => Some(Width::U16),
        _ => None,
    }
}

fn atomic_operator(operator: AtomicRmwOp) -> AtomicOp {
    match operator {
        AtomicRmwOp::Add => AtomicOp::Add,
        AtomicRmwOp::Sub => AtomicOp::Sub,
        AtomicRmwOp::And => AtomicOp::And,
        AtomicRmwOp::Nand => AtomicOp::Nand,
        AtomicRmwOp::Or => AtomicOp::Or,
        AtomicRmwOp::Xor => AtomicOp::Xor,
        AtomicRmwOp::Xchg => AtomicOp::Exchange,
        AtomicRmwOp::Umin => AtomicOp::UMin,
        AtomicRmwOp::Umax => AtomicOp::UMax,
        AtomicRmwOp::Smin => AtomicOp::Min,
        AtomicRmwOp::Smax => AtomicOp::Max,
    }
}

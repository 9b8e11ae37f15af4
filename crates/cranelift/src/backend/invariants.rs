//! Finds the loads whose values hold for a whole call: those that are `readonly` and `can_move`,
//! from a parameter or from another such load.
//!
//! Wasmtime loads its memory's address in this way before every access. Translating the load once
//! leaves fewer instructions, and spares most functions the optimiser.

use super::kind::Kind;
use super::settings::Settings;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, InstructionData, MemFlagsData, Opcode, ValueDef};

/// Any more in one function are left as plain loads.
const LIMIT: usize = 64;
const NONE: u8 = u8::MAX;

#[derive(Default)]
pub(super) struct Invariants {
    /// Each comes after its base.
    pub(super) list: Vec<Invariant>,
    /// For each instruction, its place in the list.
    places: Vec<u8>,
}

pub(super) struct Invariant {
    pub(super) base: Base,
    pub(super) offset: i32,
    pub(super) kind: Kind,
    /// How many loads of it are outside cold blocks.
    uses: u32,
    /// Whether to load it as the function starts.
    pub(super) is_hoisted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    Parameter(ir::Value),
    Invariant(usize),
}

/// Whether Cranelift itself would treat such a load as arithmetic.
#[inline]
pub(super) fn is_pure(flags: MemFlagsData) -> bool {
    flags.readonly() && flags.can_move() && flags.notrap()
}

impl Invariants {
    pub(super) fn find(&mut self, func: &ir::Function, settings: &Settings) {
        self.list.clear();
        self.places.clear();
        if !settings.optimizes {
            return;
        }
        self.places.resize(func.dfg.num_insts(), NONE);
        for inst in (0..func.dfg.num_insts()).map(ir::Inst::new) {
            if let InstructionData::Load { opcode: Opcode::Load, arg, flags, offset } =
                func.dfg.insts[inst]
                && is_pure(func.dfg.mem_flags[flags])
                && func.dfg.mem_flags[flags].explicit_endianness() != Some(ir::Endianness::Big)
            {
                self.places[inst.index()] =
                    self.note(func, inst, arg, offset.into()).unwrap_or(NONE);
            }
        }
        for index in (0..self.list.len()).rev() {
            let invariant = &mut self.list[index];
            invariant.is_hoisted |= invariant.uses > 1;
            if let (true, Base::Invariant(base)) = (invariant.is_hoisted, invariant.base) {
                self.list[base].is_hoisted = true;
            }
        }
    }

    fn note(
        &mut self,
        func: &ir::Function,
        load: ir::Inst,
        address: ir::Value,
        offset: i32,
    ) -> Option<u8> {
        let (dfg, block) = (&func.dfg, func.layout.inst_block(load)?);
        let base = match dfg.value_def(address) {
            ValueDef::Param(block, _) if Some(block) == func.layout.entry_block() => {
                Base::Parameter(dfg.resolve_aliases(address))
            }
            ValueDef::Result(inst, _) => Base::Invariant(self.place(inst)?),
            _ => return None,
        };
        let kind = Kind::of(dfg.value_type(*dfg.inst_results(load).first()?)).ok();
        let kind = kind.filter(|kind| matches!(kind, Kind::I32 | Kind::I64))?;
        let is_same = |it: &Invariant| (it.base, it.offset, it.kind) == (base, offset, kind);
        let place = self.list.iter().position(is_same).unwrap_or(self.list.len());
        if place == self.list.len() && place < LIMIT {
            self.list.push(Invariant { base, offset, kind, uses: 0, is_hoisted: false });
        }
        self.list.get_mut(place)?.uses += u32::from(!func.layout.is_cold(block));
        Some(place as u8)
    }

    /// Which of the list an instruction loads.
    #[inline]
    pub(super) fn place(&self, inst: ir::Inst) -> Option<usize> {
        self.places.get(inst.index()).filter(|&&place| place != NONE).map(|&place| place.into())
    }
}

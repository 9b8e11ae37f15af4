//! What a function refers to, declared in an environment of HIR: signatures, symbols and regions.
//!
//! A declaration costs more than translating a small function. So the environment lasts, and each
//! function borrows its ids from those that earlier ones declared with the same signature.

use super::kind::Kind;
use super::release::{MachReloc, NEAR_ADDRESS, RelocTarget};
use super::settings::{Means, Settings};
use super::signature::Shape;
use super::{Refusal, Result};
use cranelift_codegen::FxHashMap;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, AbiParam, ExternalName, GlobalValueData, LibCall, Opcode};
use cranelift_codegen::isa::CallConv;
use phinch_codegen::Code;
use phinch_codegen::foreign::Addressing;
use phinch_codegen::loader::Symbol;
use phinch_hir::{DeclareError, Environment, FuncId, Region, SignatureId};

/// With more functions and signatures than this, the environment starts afresh.
const CROWDED: usize = 50_000;

#[derive(Default)]
pub(super) struct Declarations {
    env: Environment,
    known: FxHashMap<ir::Signature, Result<usize>>,
    families: Vec<Family>,
    regions: Vec<Region>,
    /// What each id of the environment stands for in this function.
    names: Vec<Option<ExternalName>>,
    addressing: Vec<Addressing>,
    /// Counts functions.
    turn: u64,
    own: usize,
    /// These three are by Cranelift's numbers. A refusal counts only if the function makes use of it.
    signatures: Vec<Result<usize>>,
    callees: Vec<Result<Callee>>,
    symbols: Vec<Option<FuncId>>,
    library: Vec<(Opcode, Kind, Callee)>,
}

/// A signature, and the ids that have it.
struct Family {
    shape: Shape,
    id: SignatureId,
    members: Vec<FuncId>,
    /// The turn that last took members, and how many it took.
    taken: (u64, usize),
}

#[derive(Clone, Copy)]
pub(super) struct Callee {
    pub(super) id: FuncId,
    pub(super) is_near: bool,
    family: usize,
}

impl Declarations {
    /// Declares all that the function names, and gives its own id.
    pub(super) fn declare(&mut self, func: &ir::Function, settings: &Settings) -> Result<FuncId> {
        if self.names.len() + self.known.len() > CROWDED {
            *self = Self::default();
        }
        self.turn += 1;
        self.own = self.family(&func.signature, settings)?;

        self.signatures.clear();
        for signature in func.dfg.signatures.values() {
            let family = self.family(signature, settings);
            self.signatures.push(family);
        }
        self.callees.clear();
        for callee in func.dfg.ext_funcs.values() {
            let family = match self.signatures.get(callee.signature.index()) {
                _ if callee.patchable => Err(Refusal::Feature("a patchable call")),
                family => family.cloned().unwrap_or(Err(Refusal::Invalid)),
            };
            let callee =
                family.and_then(|it| self.symbol(it, &callee.name, callee.colocated, settings));
            self.callees.push(callee);
        }
        self.symbols.clear();
        for value in func.global_values.values() {
            // Only its address is taken, so any signature will do.
            let symbol = match value {
                GlobalValueData::Symbol { name, colocated, tls: false, .. } => {
                    Some(self.symbol(self.own, name, *colocated, settings)?.id)
                }
                _ => None,
            };
            self.symbols.push(symbol);
        }
        self.library.clear();
        if settings.fma == Means::Library || settings.rounding == Means::Library {
            self.declare_library(func, settings)?;
        }
        while self.regions.len() < func.dfg.alias_regions.len().min(Environment::MAX_REGIONS) {
            self.regions
                .push(self.env.declare_region(&self.regions.len().to_string()).map_err(bug)?);
        }
        self.member(self.own)
    }

    fn family(&mut self, signature: &ir::Signature, settings: &Settings) -> Result<usize> {
        if let Some(family) = self.known.get(signature) {
            return family.clone();
        }
        let family = Shape::of(signature, settings).map(|shape| {
            let id = self.env.declare_signature(shape.signature.clone());
            self.families.push(Family { shape, id, members: Vec::new(), taken: (0, 0) });
            self.families.len() - 1
        });
        self.known.insert(signature.clone(), family.clone());
        family
    }

    /// An id of the family that this function has not used yet.
    fn member(&mut self, family: usize) -> Result<FuncId> {
        let Family { shape, members, taken, .. } = &mut self.families[family];
        let index = if taken.0 == self.turn { taken.1 } else { 0 };
        *taken = (self.turn, index + 1);
        if index == members.len() {
            let name = self.names.len().to_string();
            members.push(self.env.declare_function(&name, shape.signature.clone()).map_err(bug)?);
            self.names.push(None);
            self.addressing.push(Addressing::Near);
        }
        Ok(members[index])
    }

    fn symbol(
        &mut self,
        family: usize,
        name: &ExternalName,
        is_near: bool,
        settings: &Settings,
    ) -> Result<Callee> {
        let id = self.member(family)?;
        self.names[id.index()] = Some(name.clone());
        self.addressing[id.index()] = match (settings.is_position_independent, is_near) {
            (true, _) => Addressing::Table,
            (false, true) => Addressing::Near,
            (false, false) => Addressing::Far,
        };
        Ok(Callee { id, is_near, family })
    }

    fn declare_library(&mut self, func: &ir::Function, settings: &Settings) -> Result {
        use LibCall::{CeilF32, CeilF64, FloorF32, FloorF64, FmaF32, FmaF64};
        use LibCall::{NearestF32, NearestF64, TruncF32, TruncF64};
        for inst in (0..func.dfg.num_insts()).map(ir::Inst::new) {
            let opcode = func.dfg.insts[inst].opcode();
            let (means, single, double) = match opcode {
                Opcode::Fma => (settings.fma, FmaF32, FmaF64),
                Opcode::Ceil => (settings.rounding, CeilF32, CeilF64),
                Opcode::Floor => (settings.rounding, FloorF32, FloorF64),
                Opcode::Trunc => (settings.rounding, TruncF32, TruncF64),
                Opcode::Nearest => (settings.rounding, NearestF32, NearestF64),
                _ => continue,
            };
            let operands = func.dfg.inst_args(inst);
            let ty = func.dfg.value_type(operands[0]);
            let kind = Kind::of(ty)?;
            if means == Means::Library && self.library(opcode, kind).is_err() {
                let (params, returns) =
                    (vec![AbiParam::new(ty); operands.len()], vec![AbiParam::new(ty)]);
                let signature = ir::Signature { params, returns, call_conv: CallConv::SystemV };
                let family = self.family(&signature, settings)?;
                let name = ExternalName::LibCall(if kind == Kind::F32 { single } else { double });
                let callee = self.symbol(family, &name, settings.has_near_libcalls, settings)?;
                self.library.push((opcode, kind, callee));
            }
        }
        Ok(())
    }

    pub(super) fn environment(&self) -> &Environment {
        &self.env
    }

    pub(super) fn addressing(&self) -> &[Addressing] {
        &self.addressing
    }

    pub(super) fn own_shape(&self) -> &Shape {
        &self.families[self.own].shape
    }

    pub(super) fn signature(&self, signature: ir::SigRef) -> Result<(SignatureId, &Shape)> {
        let family = &self.families[self.signatures[signature.index()].clone()?];
        Ok((family.id, &family.shape))
    }

    pub(super) fn callee(&self, callee: ir::FuncRef) -> Result<Callee> {
        self.callees[callee.index()].clone()
    }

    pub(super) fn signature_of(&self, callee: Callee) -> (SignatureId, &Shape) {
        let family = &self.families[callee.family];
        (family.id, &family.shape)
    }

    /// The function of the C library that stands in for an instruction.
    pub(super) fn library(&self, opcode: Opcode, kind: Kind) -> Result<Callee> {
        let found = self.library.iter().find(|it| (it.0, it.1) == (opcode, kind));
        found.map(|it| it.2).ok_or(Refusal::Instruction(opcode))
    }

    pub(super) fn data(&self, value: ir::GlobalValue) -> Option<FuncId> {
        self.symbols[value.index()]
    }

    #[inline]
    pub(super) fn region(&self, region: ir::AliasRegion) -> Option<Region> {
        self.regions.get(region.index()).copied()
    }

    /// The relocations of the function last declared, of the kinds that Cranelift would use.
    pub(super) fn relocations(&self, code: &Code, settings: &Settings) -> Result<Vec<MachReloc>> {
        use Reloc::{Aarch64AddAbsLo12Nc, Aarch64AdrGotPage21};
        use Reloc::{Aarch64AdrPrelPgHi21, Aarch64Ld64GotLo12Nc};
        let mut all = Vec::with_capacity(code.relocations().len());
        for relocation in code.relocations() {
            let unknown = || Refusal::Internal(format!("{relocation:?} names nothing"));
            let (id, kinds, addend): (_, &[Reloc], _) = match (relocation.symbol(), settings.is_x64)
            {
                (Symbol::Word(id), _) => (id, &[Reloc::Abs8], 0),
                (Symbol::Callee(id), true) => (id, &[Reloc::X86CallPCRel4], -4),
                (Symbol::Address(id), true) => (id, &[NEAR_ADDRESS], -4),
                (Symbol::TableEntry(id), true) => (id, &[Reloc::X86GOTPCRel4], -4),
                (Symbol::Callee(id), false) => (id, &[Reloc::Arm64Call], 0),
                (Symbol::Address(id), false) => {
                    (id, &[Aarch64AdrPrelPgHi21, Aarch64AddAbsLo12Nc], 0)
                }
                (Symbol::TableEntry(id), false) => {
                    (id, &[Aarch64AdrGotPage21, Aarch64Ld64GotLo12Nc], 0)
                }
                _ => return Err(unknown()),
            };
            let name = self.names[id.index()].as_ref().ok_or_else(unknown)?;
            for (offset, &kind) in (relocation.offset()..).step_by(4).zip(kinds) {
                let target = RelocTarget::ExternalName(name.clone());
                all.push(MachReloc { offset, kind, target, addend });
            }
        }
        Ok(all)
    }
}

fn bug(error: DeclareError) -> Refusal {
    Refusal::Internal(error.to_string())
}

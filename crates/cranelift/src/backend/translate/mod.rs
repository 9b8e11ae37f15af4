//! Cranelift's instructions to HIR's, in one pass.
//!
//! A block is translated after some block that leads to it, so every value is met before its uses,
//! and what cannot be reached is never seen. Block parameters become the builder's variables. Each
//! instruction of HIR has, as its position, the number of the one that it came from.

mod calls;
mod control;
mod floats;
mod held;
mod integers;
mod memory;
mod recent;
mod wide;

use super::area::Area;
use super::declarations::Declarations;
use super::edges::Edges;
use super::invariants::Invariants;
use super::kind::Kind;
use super::settings::Settings;
use super::{Refusal, Result};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, InstructionData as Data, Opcode};
use held::Held;
use phinch_hir::{Block, Builder, Function, Inspected, TrapCode, Value, Variable};
use recent::Recent;

/// A function, and what has been worked out about it.
pub(super) struct Source<'a> {
    pub(super) func: &'a ir::Function,
    pub(super) settings: &'a Settings,
    pub(super) declarations: &'a Declarations,
    pub(super) area: &'a Area,
    pub(super) edges: &'a Edges,
    pub(super) invariants: &'a Invariants,
}

/// The translator's memory, kept for the next function.
#[derive(Default)]
pub(super) struct Buffers {
    values: Vec<Option<Held>>,
    /// For each block that has been reached, its twin and where its `variables` start.
    blocks: Vec<Option<(Block, u32)>>,
    variables: Vec<Variable>,
    pending: Vec<ir::Block>,
    /// The value of each hoisted invariant.
    invariants: Vec<Option<Held>>,
    operands: Vec<Value>,
    targets: Vec<Block>,
    recent: Recent,
}

struct Translator<'a> {
    func: &'a ir::Function,
    dfg: &'a ir::DataFlowGraph,
    settings: &'a Settings,
    declarations: &'a Declarations,
    area: &'a Area,
    edges: &'a Edges,
    invariants: &'a Invariants,
    b: Builder<'a>,
    buffers: &'a mut Buffers,
    area_address: Option<Value>,
    /// The block that is to go on in the current twin.
    sequel: Option<ir::Block>,
    /// Whether a value was used that has no definition.
    is_invalid: bool,
}

pub(super) fn run<'a>(
    source: Source<'a>,
    b: Builder<'a>,
    buffers: &'a mut Buffers,
) -> Result<Function> {
    let Source { func, settings, declarations, area, edges, invariants } = source;
    let dfg = &func.dfg;
    buffers.values.clear();
    buffers.values.resize(dfg.num_values(), None);
    buffers.blocks.clear();
    buffers.blocks.resize(dfg.num_blocks(), None);
    buffers.variables.clear();
    buffers.pending.clear();
    buffers.recent.clear();
    let mut translator = Translator {
        func,
        dfg,
        settings,
        declarations,
        area,
        edges,
        invariants,
        b,
        sequel: None,
        buffers,
        area_address: None,
        is_invalid: false,
    };
    translator.function()?;
    if translator.is_invalid {
        return Err(Refusal::Invalid);
    }
    translator.b.finish().map_err(|faults| Refusal::Internal(faults.to_string()))
}

impl Translator<'_> {
    fn function(&mut self) -> Result {
        let entry = self.func.layout.entry_block().ok_or(Refusal::Invalid)?;
        self.receive_parameters(entry)?;
        if self.area.is_needed() {
            self.area_address = Some(self.b.stack_memory(0, self.area.bytes, self.area.alignment));
        }
        self.hoist_invariants();
        let mut next = Some(entry);
        while let Some(block) = next {
            for inst in self.func.layout.block_insts(block) {
                self.b.set_position(inst.as_u32());
                self.instruction(inst)?;
            }
            next = self.sequel.take();
            if next.is_none() {
                next = self.buffers.pending.pop();
                next.map_or(Ok(()), |block| self.enter(block))?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn instruction(&mut self, inst: ir::Inst) -> Result {
        let result = match self.dfg.insts[inst] {
            Data::UnaryImm { opcode: Opcode::Iconst, imm } => {
                let result = self.dfg.first_result(inst);
                let constant = self.constant(Kind::of(self.dfg.value_type(result))?, imm.bits());
                self.define(result, constant);
                return Ok(());
            }
            Data::UnaryIeee32 { imm, .. } => self.constant(Kind::F32, imm.bits().into()),
            Data::UnaryIeee64 { imm, .. } => self.constant(Kind::F64, imm.bits() as i64),
            Data::Unary { opcode: Opcode::SetPinnedReg, arg }
                if self.settings.has_pinned_register =>
            {
                let value = self.get(arg);
                let value = self.pointer(value);
                self.b.set_pinned_register(value);
                return Ok(());
            }
            Data::Unary { opcode: Opcode::Isplit, arg } => {
                let whole = self.get(arg);
                let halves = self.split(whole)?;
                return self.define_both(inst, halves);
            }
            Data::Unary { opcode, arg } => {
                let (operand, to) = (self.get(arg), self.result_kind(inst)?);
                self.unary(opcode, operand, to)?
            }
            Data::Binary { opcode, args } => {
                let (left, right) = (self.get(args[0]), self.get(args[1]));
                match *self.dfg.inst_results(inst) {
                    [result] => {
                        let value = self.binary(opcode, left, right)?;
                        self.define(result, value);
                        return Ok(());
                    }
                    _ => {
                        let both = self.overflowing(opcode, left, right)?;
                        return self.define_both(inst, both);
                    }
                }
            }
            Data::Ternary { opcode, args } => {
                let operands = args.map(|it| self.get(it));
                if self.dfg.inst_results(inst).len() == 2 {
                    let both = self.carrying(opcode, operands)?;
                    return self.define_both(inst, both);
                }
                self.ternary(opcode, operands)?
            }
            Data::IntCompare { cond, args, .. } => {
                let (left, right) = (self.get(args[0]), self.get(args[1]));
                Held::flag(Kind::I8, self.compare(cond, left, right))
            }
            Data::FloatCompare { cond, args, .. } => {
                let (left, right) = (self.get(args[0]), self.get(args[1]));
                Held::flag(Kind::I8, self.compare_floats(cond, left.low, right.low))
            }
            Data::IntAddTrap { opcode: Opcode::UaddOverflowTrap, args, code } => {
                let (left, right) = (self.get(args[0]), self.get(args[1]));
                let [sum, carry] = self.overflowing(Opcode::UaddOverflow, left, right)?;
                self.b.trap_if(carry.low, trap_code(code));
                sum
            }
            Data::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => {
                let (operand, to) = (self.get(arg), self.result_kind(inst)?);
                self.bitcast(operand, to)
            }

            Data::Load { opcode, arg, flags, offset } => {
                self.load(inst, opcode, arg, self.dfg.mem_flags[flags], offset.into())?
            }
            Data::Store { opcode, args, flags, offset } => {
                return self.store(opcode, args, self.dfg.mem_flags[flags], offset.into());
            }
            Data::LoadNoOffset { flags, .. }
            | Data::StoreNoOffset { flags, .. }
            | Data::AtomicRmw { flags, .. }
            | Data::AtomicCas { flags, .. } => return self.atomic(inst, self.dfg.mem_flags[flags]),
            Data::StackAddr { stack_slot, offset, .. } => {
                let start = self.area.slots[stack_slot];
                let base = Held::pointer(self.area_address.ok_or(Refusal::Invalid)?);
                self.displaced(base, i64::from(start) + i64::from(offset))
            }
            Data::UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value } => {
                self.symbol(global_value)?
            }
            Data::FuncAddr { func_ref, .. } => {
                Held::pointer(self.b.function_address(self.declarations.callee(func_ref)?.id))
            }
            Data::NullAry { opcode } => {
                let inspected = match opcode {
                    Opcode::Nop => return Ok(()),
                    Opcode::Fence => {
                        self.b.fence();
                        return Ok(());
                    }
                    Opcode::GetFramePointer => Inspected::FramePointer,
                    Opcode::GetStackPointer => Inspected::StackPointer,
                    Opcode::GetReturnAddress => Inspected::ReturnAddress,
                    Opcode::GetPinnedReg if self.settings.has_pinned_register => {
                        Inspected::PinnedRegister
                    }
                    _ => return Err(Refusal::Instruction(opcode)),
                };
                Held::pointer(self.b.inspect(inspected))
            }
            Data::ExceptionHandlerAddress { block, imm, .. } => {
                self.handler_address(block, imm.bits())?
            }

            // One in mid-block was not counted, and could have us go round for ever.
            Data::Jump { .. } if self.func.layout.next_inst(inst).is_some() => {
                return Err(Refusal::Invalid);
            }
            Data::Jump { destination, .. } => return self.go_on(destination),
            Data::Brif { arg, blocks, .. } => return self.branch(arg, blocks),
            Data::BranchTable { arg, table, .. } => return self.switch(arg, table),
            Data::Trap { code, .. } => {
                self.b.trap(trap_code(code));
                return Ok(());
            }
            Data::CondTrap { opcode, arg, code } => {
                self.trap_if(arg, opcode == Opcode::Trapnz, code);
                return Ok(());
            }
            Data::MultiAry { opcode: Opcode::Return, .. } => return self.return_(inst),
            Data::Call { .. }
            | Data::CallIndirect { .. }
            | Data::TryCall { .. }
            | Data::TryCallIndirect { .. } => return self.call(inst),
            ref other => {
                self.result_kind(inst)?;
                return Err(Refusal::Instruction(other.opcode()));
            }
        };
        self.define(self.dfg.first_result(inst), result);
        Ok(())
    }

    #[inline]
    fn result_kind(&self, inst: ir::Inst) -> Result<Kind> {
        match self.dfg.inst_results(inst).first() {
            Some(&result) => Kind::of(self.dfg.value_type(result)),
            None => Err(Refusal::Instruction(self.dfg.insts[inst].opcode())),
        }
    }

    #[inline]
    fn define(&mut self, value: ir::Value, held: Held) {
        self.buffers.values[value.index()] = Some(held);
    }

    fn define_both(&mut self, inst: ir::Inst, both: [Held; 2]) -> Result {
        let &[first, second] = self.dfg.inst_results(inst) else { return Err(Refusal::Invalid) };
        self.define(first, both[0]);
        self.define(second, both[1]);
        Ok(())
    }

    #[inline(always)]
    fn get(&mut self, value: ir::Value) -> Held {
        self.buffers.values[value.index()].unwrap_or_else(|| self.get_aliased(value))
    }

    fn get_aliased(&mut self, value: ir::Value) -> Held {
        let held = self.buffers.values[self.dfg.resolve_aliases(value).index()];
        self.buffers.values[value.index()] = held;
        self.is_invalid |= held.is_none();
        held.unwrap_or_else(|| self.constant(Kind::I64, 0))
    }
}

fn trap_code(code: ir::TrapCode) -> TrapCode {
    TrapCode::User(code.as_raw().get().into())
}

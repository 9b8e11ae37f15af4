//! Instructions whose operands do not translate one for one.
//!
//! - Defs of one virtual register become one def, where the client allows several.
//! - An `Any` input that a result reuses becomes a register input: regalloc2 reuses only registers.
//! - A clobbered fixed stack slot becomes a def, there, of a value that nothing uses.

use super::Error;
use super::target::{Target, register, value_of};
use alloc::vec::Vec;
use phinch_lir::{Builder, InstructionBuilder, Kind, RegisterSet, Value};
use regalloc2::OperandConstraint::{Any, FixedReg, Limit, Reg, Reuse, Stack};
use regalloc2::{Function, Inst, Operand, OperandConstraint, OperandKind, OperandPos, PReg};

/// In [`Rewriter::positions`], for an operand of an instruction that no block has.
pub(super) const NOWHERE: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Rewriter {
    /// For each of regalloc2's operands, end to end, its index among the function's.
    pub(super) positions: Vec<u32>,
    /// By instruction, where its operands start in `positions`.
    pub(super) offsets: Vec<u32>,
    /// The number of operands given to the builder.
    given: u32,
    /// The operands of the instruction at hand.
    operands: Vec<Operand>,
    /// By virtual register, its latest def's index among the function's operands.
    defs: Vec<u32>,
    /// The clobbered slots of the instruction at hand, each with the value that stands for that.
    clobbered: Vec<(PReg, Value)>,
}

impl Rewriter {
    pub(super) fn clear(&mut self) {
        self.positions.clear();
        self.offsets.clear();
        self.defs.clear();
        self.given = 0;
    }

    pub(super) fn skip(&mut self, operand_count: usize) {
        self.offsets.push(self.positions.len() as u32);
        self.positions.resize(self.positions.len() + operand_count, NOWHERE);
    }

    /// Adds `inst`, but for its targets.
    pub(super) fn instruction<'b, F: Function>(
        &mut self,
        func: &F,
        inst: Inst,
        clobbers: RegisterSet,
        target: &mut Target,
        builder: &'b mut Builder,
    ) -> Result<InstructionBuilder<'b>, Error> {
        let offset = self.positions.len();
        self.offsets.push(offset as u32);
        self.merge_defs(func, inst, target)?;
        self.follow_reuses(offset);

        let mut slots = clobbers & target.fixed_slot_set;
        for operand in self.operands.iter().filter(|it| it.kind() == OperandKind::Def) {
            if let FixedReg(preg) = operand.constraint() {
                slots.remove(register(preg));
            }
        }
        self.clobbered.clear();
        self.clobbered.extend(slots.iter().map(|slot| {
            (PReg::from_index(slot.index()), builder.value(Kind::Plain(slot.class())))
        }));

        let mut instruction = builder.instruction();
        for &operand in &self.operands {
            let form = target.translate(operand);
            let operand = form.operand(value_of(operand));
            instruction.operand(operand);
            if let Some(value) = operand.value() {
                instruction.declare(value, Kind::Plain(form.class()));
            }
        }
        for &(preg, value) in &self.clobbered {
            instruction.operand(phinch_lir::Operand::write(value, target.fixed(preg)));
        }
        instruction.clobbers(target.clobber(clobbers));
        self.given += (self.operands.len() + self.clobbered.len()) as u32;
        Ok(instruction)
    }

    /// Fills `operands`, and extends `positions`.
    fn merge_defs<F: Function>(
        &mut self,
        func: &F,
        inst: Inst,
        target: &Target,
    ) -> Result<(), Error> {
        self.operands.clear();
        if func.allow_multiple_vreg_defs() {
            self.defs.resize(func.num_vregs(), NOWHERE);
        }
        for &operand in func.inst_operands(inst) {
            let next = self.given + self.operands.len() as u32;
            let def = self.defs.get_mut(operand.vreg().vreg());
            if let Some(def) = def.filter(|_| operand.kind() == OperandKind::Def) {
                if (self.given..next).contains(def) {
                    let first = &mut self.operands[(*def - self.given) as usize];
                    *first = merged(*first, operand, target)
                        .ok_or(Error::ConflictingDefs { vreg: operand.vreg(), inst })?;
                    self.positions.push(*def);
                    continue;
                }
                *def = next;
            }
            self.positions.push(next);
            self.operands.push(operand);
        }
        Ok(())
    }

    /// Points each reuse at its input's new position, and has that input in a register.
    fn follow_reuses(&mut self, offset: usize) {
        for index in 0..self.operands.len() {
            if let Reuse(old) = self.operands[index].constraint()
                && let Some(position) = self.positions.get(offset + old)
            {
                let new = (position - self.given) as usize;
                self.operands[index] = constrained(self.operands[index], Reuse(new));
                if self.operands[new].constraint() == Any {
                    self.operands[new] = constrained(self.operands[new], Reg);
                }
            }
        }
    }
}

/// One def that asks for all that two do, if a constraint can say that.
fn merged(first: Operand, second: Operand, target: &Target) -> Option<Operand> {
    let is_slot = |preg| target.fixed_slot_set.contains(register(preg));
    let implies = |strict, loose| match (strict, loose) {
        (_, Any) | (Limit(_) | Reuse(_), Reg) => true,
        (Limit(strict), Limit(loose)) => strict <= loose,
        (FixedReg(preg), Reg) => !is_slot(preg),
        (FixedReg(preg), Stack) => is_slot(preg),
        (FixedReg(preg), Limit(limit)) => !is_slot(preg) && preg.hw_enc() < limit,
        _ => strict == loose,
    };
    let (left, right) = (first.constraint(), second.constraint());
    let (constraint, _) = [(left, right), (right, left)]
        .into_iter()
        .find(|&(strict, loose)| implies(strict, loose))?;
    let position = if first.pos() == OperandPos::Early { first.pos() } else { second.pos() };
    (first.class() == second.class())
        .then(|| Operand::new(first.vreg(), constraint, OperandKind::Def, position))
}

fn constrained(operand: Operand, constraint: OperandConstraint) -> Operand {
    Operand::new(operand.vreg(), constraint, operand.kind(), operand.pos())
}

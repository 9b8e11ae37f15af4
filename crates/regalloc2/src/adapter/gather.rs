//! Lays the operands of all instructions end to end, with no branch on how many each has.

use alloc::vec::Vec;
use regalloc2::{Function, Inst, Operand, PRegSet, RegClass, VReg};

/// So many operands are copied from every instruction, whether or not it has them.
const USUAL: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Gathered {
    /// Longer than need be, so that the last instruction can write past its end.
    operands: Vec<Operand>,
    starts: Vec<u32>,
    pub(super) clobbers: Vec<(Inst, PRegSet)>,
}

impl Gathered {
    #[inline(never)]
    pub(super) fn gather_operands<F: Function>(&mut self, func: &F) {
        let padding = [Operand::reg_use(VReg::new(0, RegClass::Int))];
        self.starts.resize(func.num_insts() + 1, 0);
        let (mut room, mut count) = (&mut self.operands[..], 0);
        for (end, inst) in self.starts[1..].iter_mut().zip((0..).map(Inst)) {
            let given = func.inst_operands(inst);
            let start = count;
            count += given.len();
            *end = count as u32;
            if room.len() < count + USUAL {
                core::hint::cold_path();
                self.operands.resize(count + USUAL + count / 2, padding[0]);
                room = &mut self.operands;
            }
            let source = core::hint::select_unpredictable(given.is_empty(), &padding[..], given);
            let last = source.len() - 1;
            for (index, place) in room[start..][..USUAL].iter_mut().enumerate() {
                *place = source[index.min(last)];
            }
            if given.len() > USUAL {
                room[start..count].copy_from_slice(given);
            }
        }
    }

    #[inline(never)]
    pub(super) fn gather_clobbers<F: Function>(&mut self, func: &F) {
        self.clobbers.clear();
        for inst in (0..func.num_insts() as u32).map(Inst) {
            let clobbers = func.inst_clobbers(inst);
            if clobbers != PRegSet::empty() {
                self.clobbers.push((inst, clobbers));
            }
        }
    }

    /// Where each instruction's operands start, and then where the last one's end.
    pub(super) fn starts(&self) -> &[u32] {
        &self.starts
    }

    pub(super) fn operands(&self) -> &[Operand] {
        &self.operands[..self.starts.last().map_or(0, |&count| count as usize)]
    }
}

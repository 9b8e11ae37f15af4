//! What can go wrong, in full and in regalloc2's words.

use core::fmt;
use phinch_alloc::Cause;
use phinch_lir::{Defect, MachineError, Malformed, Site, Value};
use regalloc2::{
    Block, Function, Inst, InstPosition, ProgPoint, RegAllocError, RegClass, RegallocOptions,
    SpillSlot, VReg,
};

/// Why a function was not allocated, or an answer not accepted.
///
/// Messages use regalloc2's numbers: `b2` is block 2, `v7` is virtual register 7, and `r3`, `f3` and
/// `q3` are register 3 of the integer, float and vector class. The slots `s0`, `s1`, … are the fixed
/// stack slots, if there are any, and then the spill slots.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The `MachineEnv` gives a register two roles, or a spill slot size is above 512.
    Machine(MachineError),
    /// The function is past a limit.
    #[non_exhaustive]
    TooLarge {
        /// What it has too many of.
        what: &'static str,
        /// How many it may have.
        limit: usize,
    },
    /// A block does not exist, or its instructions are not a block's.
    #[non_exhaustive]
    BadBlock {
        /// The block.
        block: Block,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// An edge leads from a block with several successors to one with several predecessors.
    #[non_exhaustive]
    CriticalEdge {
        /// The edge's source.
        from: Block,
        /// The edge's target.
        to: Block,
    },
    /// This jump to a block with several predecessors has operands or clobbers.
    BranchIntoJoin(Inst),
    /// An instruction defines a virtual register twice, with constraints that disagree.
    #[non_exhaustive]
    ConflictingDefs {
        /// The virtual register.
        vreg: VReg,
        /// The instruction.
        inst: Inst,
    },
    /// The function breaks a rule of SSA form or of operands.
    Malformed(Malformed),
    /// The allocator found no answer.
    Unsolvable(phinch_alloc::Error),
    /// The `Output` given to [`Ctx::verify`](super::Ctx::verify) breaks a rule of its own form.
    BadOutput(OutputFault),
    /// The verifier rejected the answer.
    Rejected(phinch_verify::Error),
}

/// How an `Output` breaks the rules of its own form.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFault {
    /// `allocs` and `inst_alloc_offsets` do not give each operand one allocation.
    OperandCounts,
    /// The edit at this point follows a later one.
    EditsOutOfOrder(ProgPoint),
    /// The edit at this point is after a block's last instruction, or past the function's.
    EditOutsideBlock(ProgPoint),
    /// This instruction's defs of one virtual register have different allocations.
    DefsDiffer(Inst),
    /// A value reaches outside the spill area.
    #[non_exhaustive]
    SlotOutsideFrame {
        /// The slot that names it.
        slot: SpillSlot,
        /// The number of slots that it takes.
        size: usize,
        /// The output's `num_spillslots`.
        count: usize,
    },
    /// A value of several slots is not aligned to its size.
    SlotMisaligned {
        /// The slot that names it.
        slot: SpillSlot,
        /// The number of slots that it takes.
        size: usize,
    },
}

impl Error {
    /// What regalloc2 would say, or the nearest to it.
    #[cold]
    pub(super) fn nearest<F: Function>(
        &self,
        func: &F,
        options: &RegallocOptions,
    ) -> RegAllocError {
        let undefined = |value, site| match options.validate_ssa {
            true => bad_ssa(func, value, site),
            false => RegAllocError::EntryLivein,
        };
        match *self {
            Self::TooLarge { .. } => RegAllocError::TooManyOperands,
            Self::BadBlock { block, .. } => RegAllocError::BB(block),
            Self::CriticalEdge { from, to } => RegAllocError::CritEdge(from, to),
            Self::BranchIntoJoin(inst) => RegAllocError::DisallowedBranchArg(inst),
            Self::ConflictingDefs { vreg, inst } => RegAllocError::SSA(vreg, inst),
            Self::Malformed(ref malformed) => match *malformed.defect() {
                Defect::UndefinedValue(value) if value.index() < func.num_vregs() => {
                    undefined(value, malformed.site())
                }
                Defect::UndefinedValue(value)
                | Defect::DefinedTwice(value)
                | Defect::TwoKinds(value)
                | Defect::ConstraintForDefs(value)
                | Defect::BadTie { value, .. } => bad_ssa(func, value, malformed.site()),
                Defect::ArgumentCount { .. } | Defect::ArgumentKind { .. } => {
                    RegAllocError::Branch(inst(malformed.site()))
                }
                Defect::TooLarge { .. } => RegAllocError::TooManyOperands,
                Defect::NotReserved(_) => RegAllocError::TooManyLiveRegs,
                _ => RegAllocError::BB(block(func, malformed.site())),
            },
            Self::Unsolvable(ref error) => match *error.cause() {
                Cause::NotDominated { value, .. } => undefined(value, error.site()),
                _ => RegAllocError::TooManyLiveRegs,
            },
            Self::Machine(_) | Self::BadOutput(_) | Self::Rejected(_) => {
                RegAllocError::TooManyLiveRegs
            }
        }
    }
}

fn inst(site: &Site) -> Inst {
    site.instruction().map_or(Inst::invalid(), |it| Inst::new(it.index()))
}

fn block<F: Function>(func: &F, site: &Site) -> Block {
    site.block().map_or(func.entry_block(), |it| Block::new(it.index()))
}

/// A `VReg` carries its class, so look for the one meant at the site.
fn bad_ssa<F: Function>(func: &F, value: Value, site: &Site) -> RegAllocError {
    let block = block(func, site);
    let insts = func.block_insns(block);
    let operands = insts.iter().flat_map(|it| func.inst_operands(it)).map(|it| it.vreg());
    let edges = if func.is_branch(insts.last()) { func.block_succs(block).len() } else { 0 };
    let arguments = (0..edges).flat_map(|it| func.branch_blockparams(block, insts.last(), it));
    let vreg = operands
        .chain(func.block_params(block).iter().chain(arguments).copied())
        .find(|it| it.vreg() == value.index())
        .unwrap_or(VReg::new(value.index().min(VReg::MAX), RegClass::Int));
    RegAllocError::SSA(vreg, inst(site))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(error) => write!(f, "the machine environment is at fault: {error}"),
            Self::TooLarge { what, limit } => write!(f, "a function has at most {limit} {what}"),
            Self::BadBlock { block, reason } => write!(f, "b{} {reason}", block.0),
            Self::CriticalEdge { from, to } => write!(
                f,
                "the edge from b{} to b{} is critical, so it has no place for moves; split it",
                from.0, to.0
            ),
            Self::BranchIntoJoin(inst) => write!(
                f,
                "instruction {} has operands or clobbers and jumps to a block with several \
                 predecessors, so its edge has no place for moves; split it",
                inst.0
            ),
            Self::ConflictingDefs { vreg, inst } => {
                write!(f, "instruction {} defines {vreg} twice, in ways that disagree", inst.0)
            }
            Self::Malformed(error) => error.fmt(f),
            Self::Unsolvable(error) => error.fmt(f),
            Self::BadOutput(fault) => fault.fmt(f),
            Self::Rejected(error) => error.fmt(f),
        }
    }
}

impl fmt::Display for OutputFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = |point: &ProgPoint| {
            let side = if point.pos() == InstPosition::Before { "before" } else { "after" };
            let index = point.to_index() / 2;
            fmt::from_fn(move |f| write!(f, "the edit {side} instruction {index}"))
        };
        match self {
            Self::OperandCounts => f.write_str(
                "`allocs` and `inst_alloc_offsets` do not match the function's operands",
            ),
            Self::EditsOutOfOrder(point) => write!(f, "{} follows a later one", at(point)),
            Self::EditOutsideBlock(point) => write!(f, "{} is outside every block", at(point)),
            Self::DefsDiffer(inst) => {
                write!(f, "instruction {} defines one virtual register in two places", inst.0)
            }
            Self::SlotOutsideFrame { slot, size, count } => write!(
                f,
                "the value of {size} slot(s) at {slot} is not within the output's {count} spill slot(s)"
            ),
            Self::SlotMisaligned { slot, size } => {
                write!(f, "the value of {size} slots at {slot} is not aligned to its size")
            }
        }
    }
}

impl core::error::Error for Error {}

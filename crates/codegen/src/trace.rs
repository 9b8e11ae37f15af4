//! How one stage's parts became the next's. Only `phinch-view` reads this.

use phinch_hir as hir;
use phinch_lir as lir;

/// The ties between the stages of one function. This is no part of the stable interface.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// By HIR value: the LIR value with its bits, unless it is folded away.
    pub values: Vec<Option<lir::Value>>,
    /// By LIR block.
    pub blocks: Vec<hir::Block>,
    /// By LIR instruction.
    pub instructions: Vec<Option<hir::Inst>>,
    /// What starts at each offset in the code, in order, if instructions are
    /// [named](crate::Options::name_instructions).
    pub code: Vec<(u32, Piece)>,
}

/// What a stretch of code is for. It may be empty. This is no part of the stable interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// The start of a block.
    Block(lir::Block),
    /// An instruction.
    Instruction(lir::Instruction),
    /// The move at this index in the allocation's `moves`.
    Move(usize),
    /// One of an edge's moves, by its position among them, or else the jump after them.
    Edge(lir::Edge, usize),
    /// What an instruction seldom does.
    Stub(Option<hir::Inst>),
    /// Padding, the epilogue for deoptimisation, or data.
    Other,
}

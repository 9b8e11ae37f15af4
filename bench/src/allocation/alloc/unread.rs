//! Finds the reloads whose register no path reads before it is written again.

use bench_corpus::recording::Recording;
use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, OperandKind, Output, PRegSet};

/// The number of such reloads in an answer.
pub(super) fn count(function: &Recording, answer: &Output) -> usize {
    let mut read_from_start = vec![PRegSet::empty(); function.num_blocks()];
    loop {
        let (mut unread, mut has_changed) = (0, false);
        for block in (0..function.num_blocks()).rev().map(Block::new) {
            let successors = function.block_succs(block).iter();
            let mut read =
                successors.fold(PRegSet::empty(), |all, it| all | read_from_start[it.index()]);
            unread += step_back_over(function, answer, block, &mut read);
            has_changed |= std::mem::replace(&mut read_from_start[block.index()], read) != read;
        }
        if !has_changed {
            return unread;
        }
    }
}

/// Turns the registers that are read after `block` into those that are read from its start.
fn step_back_over(
    function: &Recording,
    answer: &Output,
    block: Block,
    read: &mut PRegSet,
) -> usize {
    let one = |place: &Allocation| place.as_reg().into_iter().collect::<PRegSet>();
    let mut unread = 0;
    let code: Vec<_> = answer.block_insts_and_edits(function, block).collect();
    for item in code.into_iter().rev() {
        let (written, sources) = match item {
            InstOrEdit::Edit(Edit::Move { from, to }) => {
                unread += usize::from(from.is_stack() && one(to) & *read == PRegSet::empty());
                (one(to), one(from))
            }
            InstOrEdit::Inst(inst) => {
                let places = |kind| {
                    let operands =
                        function.inst_operands(inst).iter().zip(answer.inst_allocs(inst));
                    let of_kind = operands.filter(|(operand, _)| operand.kind() == kind);
                    of_kind.fold(PRegSet::empty(), |all, (_, place)| all | one(place))
                };
                (places(OperandKind::Def) | function.inst_clobbers(inst), places(OperandKind::Use))
            }
        };
        *read = *read & written.invert() | sources;
    }
    unread
}

//! What an answer costs, judged without running it: its moves, loads and stores.

use bench_corpus::recording::Recording;
use regalloc2::{Block, Edit, Function, Inst, OperandKind, Output};

pub(super) const KINDS: [&str; 3] = ["moves", "loads", "stores"];
const MOVE: usize = 0;
const LOAD: usize = 1;
const STORE: usize = 2;

/// Counts by [`KINDS`]. An operand that stays in a slot counts as a load or a store.
#[derive(Clone, Copy, Default)]
pub(super) struct Edits {
    pub(super) plain: [f64; 3],
    pub(super) weighted: [f64; 3],
    /// The loads into a register that nothing then reads.
    unread: usize,
}

impl Edits {
    pub(super) fn percent_of_loads_unread(&self) -> f64 {
        100.0 * self.unread as f64 / self.plain[LOAD].max(1.0)
    }

    /// `weights` are the function's [`loop_weights`].
    pub(super) fn add(&mut self, function: &Recording, weights: &[u16], answer: &Output) {
        self.unread += super::unread::count(function, answer);
        let mut count = |kind: usize, inst: Inst| {
            self.plain[kind] += 1.0;
            self.weighted[kind] += f64::from(weights[inst.index()]);
        };
        for (point, Edit::Move { from, to }) in &answer.edits {
            match (from.is_stack(), to.is_stack()) {
                (false, false) => count(MOVE, point.inst()),
                (true, _) => count(LOAD, point.inst()),
                (false, true) => count(STORE, point.inst()),
            }
        }
        for inst in (0..function.num_insts()).map(Inst::new) {
            let operands = function.inst_operands(inst).iter().zip(answer.inst_allocs(inst));
            for (operand, _) in operands.filter(|(_, location)| location.is_stack()) {
                count(if operand.kind() == OperandKind::Use { LOAD } else { STORE }, inst);
            }
        }
    }
}

/// For each instruction, 8 to the power of its loop depth, up to a depth of 3.
pub(super) fn loop_weights(function: &Recording) -> Vec<u16> {
    let mut weights = vec![1; function.num_insts()];
    for (block, depth) in loop_depths(function).into_iter().enumerate() {
        for inst in function.block_insns(Block::new(block)).iter() {
            weights[inst.index()] = 8u16.pow(depth.min(3));
        }
    }
    weights
}

/// Code from WebAssembly is reducible, so a loop is whatever reaches a back edge without passing
/// its header.
fn loop_depths(function: &Recording) -> Vec<u32> {
    let mut depths = vec![0; function.num_blocks()];
    let mut last_header = vec![usize::MAX; function.num_blocks()];
    for (header, mut pending) in latches(function).into_iter().enumerate() {
        if pending.is_empty() {
            continue;
        }
        depths[header] += 1;
        last_header[header] = header;
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut last_header[block.index()], header) != header {
                depths[block.index()] += 1;
                pending.extend(function.block_preds(block));
            }
        }
    }
    depths
}

/// For each block, the sources of the back edges into it.
fn latches(function: &Recording) -> Vec<Vec<Block>> {
    #[derive(Clone, Copy)]
    enum Visit {
        New,
        Open,
        Closed,
    }
    let mut latches = vec![Vec::new(); function.num_blocks()];
    let mut visits = vec![Visit::New; function.num_blocks()];
    let open = |block| (block, function.block_succs(block).iter());
    let mut path = vec![open(function.entry_block())];
    while let Some((block, successors)) = path.last_mut() {
        visits[block.index()] = Visit::Open;
        let Some(&next) = successors.next() else {
            visits[block.index()] = Visit::Closed;
            path.pop();
            continue;
        };
        match visits[next.index()] {
            Visit::New => path.push(open(next)),
            Visit::Open => latches[next.index()].push(*block),
            Visit::Closed => {}
        }
    }
    latches
}

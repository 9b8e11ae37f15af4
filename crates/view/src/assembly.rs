//! The disassembly, with a label for each block and each line tied to the allocated text.

use crate::listing::Listing;
use crate::model::{Block, Line, Stage, Syntax};
use phinch_jit::{Piece, Trace};
use phinch_lir::{Allocation, Instruction};
use rustc_hash::FxHashMap;

pub(crate) fn stage(
    disassembly: &str,
    trace: &Trace,
    allocated: &Listing<'_>,
    allocation: &Allocation,
) -> Stage {
    let function = allocated.function;
    let last_of: FxHashMap<_, _> = trace.instructions.iter().zip(0..).collect();
    let mut branches = Vec::new();
    for &block in function.blocks() {
        branches.extend(function.edges(block).map(|_| function.terminator(block)));
    }
    let origin = |piece| -> Option<Line> {
        Some(match piece {
            Piece::Block(block) => allocated.label_line(block),
            Piece::Instruction(instruction) => allocated.line_of(instruction),
            Piece::Move(index) => allocated.move_line(allocation, index),
            Piece::Edge(edge, step) => match allocated.node_on(edge) {
                Some(node) => allocated.nodes[node].lines.start + 1 + step,
                None => allocated.line_of(branches[edge.index()]),
            },
            Piece::Stub(inst) => allocated.line_of(Instruction::new(*last_of.get(&inst)?)),
            Piece::Other => return None,
        })
    };

    let mut stage = Stage::new("Assembly", Syntax::Assembly, Vec::new());
    let (mut pieces, mut current) = (trace.code.iter().peekable(), Some(0));
    for line in disassembly.lines() {
        let offset = line.split_once(':').and_then(|it| u32::from_str_radix(it.0.trim(), 16).ok());
        while let Some(&(_, piece)) = pieces.next_if(|it| Some(it.0) <= offset) {
            current = origin(piece);
            if let Piece::Block(block) = piece {
                let name = function.show_block(block).to_string();
                let (line, cold) = (stage.lines.len(), function.is_cold(block));
                stage.lines.push(format!("{name}:"));
                stage.origins.push(current);
                stage.blocks.push(Block { name, line, cold, ..Block::default() });
            }
        }
        // The listing lines its comments up far to the right, which a narrow column cannot afford.
        stage.lines.push(match line.split_once("  ; ") {
            Some((code, comment)) => format!("{}  ; {comment}", code.trim_end()),
            None => line.into(),
        });
        stage.origins.push(current);
    }
    stage
}

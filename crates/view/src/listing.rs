//! A LIR function as text, from its printer or its file, with what each line stands for.

use crate::loops;
use crate::model::{self, Line, Stage, Syntax};
use crate::source::Source;
use phinch_lir::text::Parsed;
use phinch_lir::{Allocation, Block, Edge, Function, Instruction, Location, Move, Site};
use std::ops::Range;
use std::{iter, mem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Row {
    /// A declaration, a comment, a brace, or the label or jump of an edge's own block.
    Other,
    Label(Block),
    Instruction(Instruction),
    /// One move, or the copies of a parallel one: these of the listing's `copies`.
    Moves {
        first: usize,
        end: usize,
    },
}

/// A block of the text: one of the function's, or one made for the moves of an edge.
#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) block: Option<Block>,
    pub(crate) lines: Range<Line>,
    /// The nodes that it goes to, each with the edge whose arguments it passes.
    pub(crate) successors: Vec<(usize, Option<Edge>)>,
}

pub(crate) struct Listing<'a> {
    pub(crate) function: &'a Function,
    /// Its text, until that is taken.
    stage: Stage,
    pub(crate) header: Line,
    pub(crate) rows: Vec<Row>,
    /// Destinations and sources.
    copies: Vec<(Location, Location)>,
    pub(crate) nodes: Vec<Node>,
    block_nodes: Vec<usize>,
    edge_nodes: Vec<Option<usize>>,
    instruction_lines: Vec<Line>,
    /// By index in the allocation's `moves`, where a file may have other lines among them.
    written_moves: Vec<Line>,
}

impl<'a> Listing<'a> {
    pub(crate) fn new(function: &'a Function, allocation: Option<&Allocation>) -> Self {
        let text = match allocation {
            Some(allocation) => function.show_allocated(allocation).to_string(),
            None => function.to_string(),
        };
        let lines: Vec<String> = text.lines().map(String::from).collect();
        let is_label = |line: &String| !line.starts_with(' ');
        let declarations = lines[1..].iter().position(is_label).unwrap_or(0);
        let mut listing = Self {
            function,
            stage: Stage::new("", Syntax::Lir, lines),
            header: 0,
            written_moves: Vec::new(),
            rows: vec![Row::Other; 1 + declarations],
            copies: Vec::new(),
            nodes: Vec::new(),
            block_nodes: vec![0; function.block_count()],
            edge_nodes: vec![None; function.edge_count()],
            instruction_lines: vec![0; function.instruction_count()],
        };
        let none = Allocation::default();
        listing.add_blocks(allocation.unwrap_or(&none));
        listing.add_edges(allocation.unwrap_or(&none));
        listing.rows.push(Row::Other);
        debug_assert_eq!(listing.rows.len(), listing.stage.lines.len());
        listing
    }

    /// The function as its author wrote it, if it comes from `source`.
    pub(crate) fn written(parsed: &'a Parsed, source: &Source<'_>) -> Option<Self> {
        let function = parsed.function();
        let start = |block| parsed.span(&Site::new(function, block, None)).start;
        let excerpt = source.function_at(start(None))?;
        let stage = excerpt.stage(Syntax::Lir);
        let mut rows = vec![Row::Other; stage.lines.len()];
        let mut place = |byte, row| {
            let line = excerpt.line_at(byte)?;
            let free = rows.get_mut(line).filter(|it| **it == Row::Other)?;
            *free = row;
            Some(line)
        };
        let (mut nodes, mut written_moves) = (Vec::<Node>::new(), Vec::new());
        let mut block_nodes = vec![0; function.block_count()];
        let mut instruction_lines = vec![0; function.instruction_count()];
        for &block in function.blocks() {
            let label = place(start(Some(block)), Row::Label(block))?;
            if let Some(above) = nodes.last_mut() {
                above.lines.end = label;
            }
            block_nodes[block.index()] = nodes.len();
            let lines = label..stage.lines.len() - 1;
            nodes.push(Node { block: Some(block), lines, successors: Vec::new() });
            for it in function.instructions(block) {
                let byte = parsed.span(&Site::at(function, it)).start;
                instruction_lines[it.index()] = place(byte, Row::Instruction(it))?;
            }
        }
        let moves = parsed.allocation().map_or(&[][..], |it| &it.moves);
        for parallel in moves.chunk_by(|_, next| next.with_previous) {
            let (first, end) = (written_moves.len(), written_moves.len() + parallel.len());
            let line = place(parsed.move_span(first)?.start, Row::Moves { first, end })?;
            written_moves.resize(end, line);
        }
        let (header, edge_nodes) = (stage.header, vec![None; function.edge_count()]);
        let mut listing = Self {
            function,
            stage,
            header,
            rows,
            copies: moves.iter().map(|it| (it.to, it.from)).collect(),
            nodes,
            block_nodes,
            edge_nodes,
            instruction_lines,
            written_moves,
        };
        listing.add_edges(&Allocation::default());
        Some(listing)
    }

    fn add_blocks(&mut self, allocation: &Allocation) {
        let (function, entry) = (self.function, self.function.entry());
        let others = function.blocks().iter().copied().filter(|&block| block != entry);
        for block in iter::once(entry).chain(others) {
            let start = self.rows.len();
            self.rows.push(Row::Label(block));
            for instruction in function.instructions(block) {
                self.add_moves(allocation.moves_before(instruction));
                self.instruction_lines[instruction.index()] = self.rows.len();
                self.rows.push(Row::Instruction(instruction));
            }
            self.block_nodes[block.index()] = self.nodes.len();
            let lines = start..self.rows.len();
            self.nodes.push(Node { block: Some(block), lines, successors: Vec::new() });
        }
    }

    fn add_edges(&mut self, allocation: &Allocation) {
        let function = self.function;
        let split = allocation.edge_moves.chunk_by(|one, other| one.edge == other.edge);
        for edge in split.map(|run| run[0].edge).filter(|it| it.index() < function.edge_count()) {
            let start = self.rows.len();
            let moves =
                allocation.moves_on(edge).iter().map(|it| it.before(Instruction::default()));
            self.rows.push(Row::Other);
            self.add_moves(&moves.collect::<Vec<_>>());
            self.rows.push(Row::Other);
            self.edge_nodes[edge.index()] = Some(self.nodes.len());
            let successors = vec![(self.node_of(function.target(edge)), Some(edge))];
            self.nodes.push(Node { block: None, lines: start..self.rows.len(), successors });
        }
        for &block in function.blocks() {
            let successors = function.edges(block).map(|edge| match self.node_on(edge) {
                Some(node) => (node, None),
                None => (self.node_of(function.target(edge)), Some(edge)),
            });
            self.nodes[self.block_nodes[block.index()]].successors = successors.collect();
        }
    }

    fn add_moves(&mut self, moves: &[Move]) {
        for parallel in moves.chunk_by(|_, next| next.with_previous) {
            let first = self.copies.len();
            self.copies.extend(parallel.iter().map(|it| (it.to, it.from)));
            self.rows.push(Row::Moves { first, end: self.copies.len() });
        }
    }

    /// The destination and source of each copy on a line.
    pub(crate) fn copies(&self, line: Line) -> &[(Location, Location)] {
        match self.rows[line] {
            Row::Moves { first, end } => &self.copies[first..end],
            _ => &[],
        }
    }

    pub(crate) fn node_of(&self, block: Block) -> usize {
        self.block_nodes[block.index()]
    }

    /// The block made for an edge's moves.
    pub(crate) fn node_on(&self, edge: Edge) -> Option<usize> {
        self.edge_nodes[edge.index()]
    }

    pub(crate) fn label_line(&self, block: Block) -> Line {
        self.nodes[self.node_of(block)].lines.start
    }

    pub(crate) fn line_of(&self, instruction: Instruction) -> Line {
        self.instruction_lines[instruction.index()]
    }

    /// The line of the move at `index` in the allocation's `moves`.
    pub(crate) fn move_line(&self, allocation: &Allocation, index: usize) -> Line {
        if let Some(&line) = self.written_moves.get(index) {
            return line;
        }
        let rest = &allocation.moves[index..];
        let following = rest[1..].iter().take_while(|it| it.before == rest[0].before);
        let lines = 1 + following.filter(|it| !it.with_previous).count();
        self.line_of(rest[0].before).saturating_sub(lines)
    }

    /// The line of the move at `index` in the allocation's `edge_moves`.
    pub(crate) fn edge_move_line(&self, allocation: &Allocation, index: usize) -> Line {
        let rest = &allocation.edge_moves[index..];
        let following = rest[1..].iter().take_while(|it| it.edge == rest[0].edge);
        let jump = self.node_on(rest[0].edge).map_or(0, |node| self.nodes[node].lines.end - 1);
        jump.saturating_sub(1 + following.filter(|it| !it.with_previous).count())
    }

    /// The node that a line of the body is in.
    pub(crate) fn node_at(&self, line: Line) -> usize {
        self.nodes.partition_point(|node| node.lines.start <= line).saturating_sub(1)
    }

    /// Gives up its text. `origin` says where a row comes from in the stage before.
    pub(crate) fn take_stage(
        &mut self,
        title: &str,
        origin: impl Fn(Row) -> Option<Line>,
    ) -> Stage {
        let mut stage = mem::replace(&mut self.stage, Stage::new("", Syntax::Lir, Vec::new()));
        stage.title = title.into();
        stage.origins = self.rows.iter().map(|&row| origin(row)).collect();
        for node in &self.nodes {
            let line = node.lines.start;
            let label = || stage.lines[line].trim_end_matches(':').into();
            stage.blocks.push(model::Block {
                name: node.block.map_or_else(label, |it| self.function.show_block(it).to_string()),
                line,
                successors: node.successors.iter().map(|&(node, _)| node).collect(),
                cold: node.block.is_some_and(|block| self.function.is_cold(block)),
                ..model::Block::default()
            });
        }
        loops::mark(&mut stage.blocks);
        stage
    }
}

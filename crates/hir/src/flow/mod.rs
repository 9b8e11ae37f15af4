//! The control-flow graph: predecessors, dominators, loops and a block order.

mod dominators;

pub(crate) use dominators::Dominators;

use crate::entity::{Block, NONE, Table};
use crate::ir::Function;

/// The blocks that one block dominates, as a span of the dominator tree's preorder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subtree {
    start: u32,
    size: u32,
}

impl Subtree {
    pub(crate) const ALL: Self = Self { start: 0, size: NONE };
    /// It contains nothing, and nothing contains it.
    pub(crate) const EMPTY: Self = Self { start: NONE, size: 0 };

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.size == 0
    }

    #[inline]
    pub(crate) fn contains(self, other: Self) -> bool {
        other.start.wrapping_sub(self.start) < self.size
    }
}

/// What is known of a reachable block. Blocks are named by their depth-first number here.
#[derive(Clone, Copy, Debug)]
struct Node {
    subtree: Subtree,
    /// The header of the innermost loop around the block, not counting the block's own.
    enclosing: u32,
    /// Leads towards the outermost header found so far; a union-find link.
    outermost: u32,
    /// How many blocks the loop that this block heads has, or 0.
    loop_size: u32,
    loop_depth: u32,
    position: u32,
    /// The next free place in the block's subtree, then in its loop.
    cursor: u32,
}

/// The shape of a function's reachable code. It can be recomputed in place, to reuse its memory.
///
/// Loops are natural loops; a cycle with several entries is irreducible, and is not one.
#[derive(Clone, Debug, Default)]
pub struct ControlFlow {
    graph: Dominators<Block>,
    nodes: Table<u32, Node>,
    order: Vec<Block>,
    pending: Vec<u32>,
    irreducible: bool,
    /// All that the analysis read: each block, and where its successors end in `successors`.
    visited: Vec<(Block, u32)>,
    successors: Vec<Block>,
}

impl ControlFlow {
    /// Analyses what can be reached from the function's entry.
    pub fn new(func: &Function) -> Self {
        let mut flow = Self::default();
        flow.compute(func, func.entry());
        flow
    }

    /// Analyses what can be reached from `start`, in O(edges × log blocks).
    pub fn compute(&mut self, func: &Function, start: Block) {
        self.visited.clear();
        self.successors.clear();
        self.graph.compute(func.block_count(), start, |block| {
            let successors = func.successors(block);
            // There are too few to be worth a call to copy them.
            successors.iter().for_each(|&target| self.successors.push(target));
            self.visited.push((block, self.successors.len() as u32));
            successors
        });
        self.number_dominator_tree();
        self.find_loops();
        self.order_blocks();
    }

    /// Analyses what can be reached from the entry, unless that is the graph last analysed.
    pub(crate) fn refresh(&mut self, func: &Function) {
        let mut start = 0;
        let is_current = self.graph.count() == func.block_count()
            && self.order.first() == Some(&func.entry())
            && self.visited.iter().all(|&(block, end)| {
                let span = std::mem::replace(&mut start, end as usize)..end as usize;
                *func.successors(block) == self.successors[span]
            });
        if !is_current {
            self.compute(func, func.entry());
        }
    }

    fn number_dominator_tree(&mut self) {
        let count = self.graph.reached() as u32;
        self.nodes.clear();
        self.nodes.items.extend((0..count).map(|number| Node {
            subtree: Subtree { start: 0, size: 1 },
            enclosing: NONE,
            outermost: number,
            loop_size: 0,
            loop_depth: 0,
            position: 0,
            cursor: 1,
        }));
        for number in (1..count).rev() {
            self.nodes[self.graph.dominator(number)].subtree.size +=
                self.nodes[number].subtree.size;
        }
        for number in 1..count {
            let size = self.nodes[number].subtree.size;
            let parent = &mut self.nodes[self.graph.dominator(number)];
            let start = parent.cursor;
            parent.cursor += size;
            self.nodes[number].subtree.start = start;
            self.nodes[number].cursor = start + 1;
        }
    }

    /// Inner loops first, walks back from each latch, stepping over the loops already found.
    fn find_loops(&mut self) {
        self.irreducible = false;
        for header in (0..self.nodes.len() as u32).rev() {
            for &source in self.graph.predecessors(self.graph.node(header)) {
                let source = self.graph.number(source);
                if source < header {
                    continue;
                }
                if self.number_dominates(header, source) {
                    self.pending.push(source);
                } else {
                    self.irreducible |= self.graph.finishes_later(header, source);
                }
            }
            if self.pending.is_empty() {
                continue;
            }
            let mut size = 1;
            while let Some(member) = self.pending.pop() {
                let member = self.outermost(member);
                if member != header {
                    let node = &mut self.nodes[member];
                    (node.enclosing, node.outermost) = (header, header);
                    size += node.loop_size.max(1);
                    let sources = self.graph.predecessors(self.graph.node(member));
                    self.pending.extend(sources.iter().map(|&source| self.graph.number(source)));
                }
            }
            self.nodes[header].loop_size = size;
        }
    }

    fn outermost(&mut self, mut number: u32) -> u32 {
        while self.nodes[number].outermost != number {
            let next = self.nodes[self.nodes[number].outermost].outermost;
            self.nodes[number].outermost = next;
            number = next;
        }
        number
    }

    /// In reverse postorder, each header sets room aside for its whole loop.
    fn order_blocks(&mut self) {
        self.order.clear();
        self.order.resize(self.nodes.len(), Block(0));
        let mut outside_loops = 0;
        for &number in self.graph.postorder().iter().rev() {
            let Node { enclosing, loop_size, .. } = self.nodes[number];
            let (cursor, depth) = match self.nodes.items.get_mut(enclosing as usize) {
                Some(header) => (&mut header.cursor, header.loop_depth),
                None => (&mut outside_loops, 0),
            };
            let position = *cursor;
            *cursor += loop_size.max(1);
            let node = &mut self.nodes[number];
            (node.position, node.cursor) = (position, position + 1);
            node.loop_depth = depth + u32::from(loop_size > 0);
            self.order[position as usize] = self.graph.node(number);
        }
    }

    #[inline]
    fn node(&self, block: Block) -> Option<&Node> {
        self.nodes.get(self.graph.number(block))
    }

    #[inline]
    fn number_dominates(&self, a: u32, b: u32) -> bool {
        self.nodes[a].subtree.contains(self.nodes[b].subtree)
    }

    #[inline]
    pub(crate) fn subtree(&self, block: Block) -> Subtree {
        self.node(block).map_or(Subtree::EMPTY, |node| node.subtree)
    }

    /// The reachable blocks in a reverse postorder that keeps each loop in one piece.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The block's index in [`order`](Self::order), unless it is unreachable.
    #[inline]
    pub fn position(&self, block: Block) -> Option<usize> {
        self.node(block).map(|node| node.position as usize)
    }

    /// The position of a block that is known to be reachable.
    #[inline]
    pub(crate) fn place(&self, block: Block) -> u32 {
        self.nodes[self.graph.number(block)].position
    }

    /// Whether some path leads to the block.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.graph.number(block) != NONE
    }

    /// The reachable blocks that jump to `block`, each once.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        self.graph.predecessors(block)
    }

    /// The last block that every path to `block` goes through.
    #[inline]
    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        let number = self.graph.number(block);
        (number != NONE && number != 0).then(|| self.graph.node(self.graph.dominator(number)))
    }

    /// Whether both are reachable and every path to `b` goes through `a`, which may be `b`.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (a, b) = (self.graph.number(a), self.graph.number(b));
        a != NONE && b != NONE && self.number_dominates(a, b)
    }

    /// How many loops the block is in.
    #[inline]
    pub fn loop_depth(&self, block: Block) -> u32 {
        self.node(block).map_or(0, |node| node.loop_depth)
    }

    /// The blocks of the loop that `header` heads, itself first; none, if it heads no loop.
    #[inline]
    pub fn loop_blocks(&self, header: Block) -> &[Block] {
        self.node(header)
            .map_or(&[], |node| &self.order[node.position as usize..][..node.loop_size as usize])
    }

    /// Whether some cycle can be entered at more than one block.
    #[inline]
    pub fn is_irreducible(&self) -> bool {
        self.irreducible
    }
}

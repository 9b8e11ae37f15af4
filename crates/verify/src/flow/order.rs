//! A good order of blocks for any function, irreducible or not.
//!
//! Needs: nothing.
//! Gives: a reverse postorder with each loop drawn together, then the unreachable blocks; and each
//! block's semidominator (Lengauer and Tarjan), from which the dominator tree follows in one pass.
//!
//! A *visit* is a block's number in the preorder of a depth-first search.

use crate::buckets::Buckets;
use crate::input::push;
use alloc::vec::Vec;
use phinch_lir::{Block, Edge, Function, IndexRange};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Visit {
    block: Block,
    /// The visit after its last descendant.
    end: u32,
    semidominator: u32,
    /// An ancestor in the search, and the least semidominator on the way up to it.
    ancestor: u32,
    least: u32,
    /// The header of the innermost loop around it, and of the outermost one found so far.
    header: u32,
    outermost: u32,
    /// The blocks in the loop that it heads, or 1; and the next free place in that loop.
    size: u32,
    next_place: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Order {
    blocks: Vec<Block>,
    /// By block.
    numbers: Vec<u32>,
    visits: Vec<Visit>,
    postorder: Vec<u32>,
    predecessors: Buckets<u32>,
    path: Vec<(u32, IndexRange<Edge>)>,
    pending: Vec<u32>,
}

impl Order {
    pub(super) fn find(&mut self, function: &Function) {
        self.search(function);
        let numbers = &self.numbers;
        let edges = self.visits.iter().zip(0..).flat_map(|(visit, from)| {
            let targets = function.edges(visit.block).map(|edge| function.target(edge));
            targets.map(move |target| (numbers[target.index()] as usize, from))
        });
        self.predecessors.fill(self.visits.len(), edges);
        for visit in (0..self.visits.len() as u32).rev() {
            self.find_semidominator(visit);
            self.find_loop(visit);
        }
        self.place();
        let unreachable = function.blocks().iter().filter(|it| self.numbers[it.index()] == NONE);
        self.blocks.extend(unreachable);
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub(super) fn reachable(&self) -> usize {
        self.visits.len()
    }

    /// Of a reachable block. The entry has none.
    pub(super) fn semidominator(&self, block: Block) -> Option<Block> {
        let visit = self.numbers[block.index()] as usize;
        (visit > 0).then(|| self.visits[self.visits[visit].semidominator as usize].block)
    }

    fn search(&mut self, function: &Function) {
        self.numbers.clear();
        self.numbers.resize(function.block_count(), NONE);
        self.visits.clear();
        self.visits.reserve(function.block_count());
        self.postorder.clear();
        self.postorder.reserve_exact(function.block_count());
        self.discover(function, function.entry(), 0);
        while let Some((visit, edges)) = self.path.last_mut() {
            let visit = *visit;
            let mut targets = edges.map(|edge| function.target(edge));
            if let Some(block) = targets.find(|block| self.numbers[block.index()] == NONE) {
                self.discover(function, block, visit);
            } else {
                self.visits[visit as usize].end = self.visits.len() as u32;
                self.postorder.push(visit);
                self.path.pop();
            }
        }
    }

    fn discover(&mut self, function: &Function, block: Block, parent: u32) {
        let visit = self.visits.len() as u32;
        self.numbers[block.index()] = visit;
        push(&mut self.path, (visit, function.edges(block)));
        self.visits.push(Visit {
            block,
            end: visit,
            semidominator: parent,
            ancestor: parent,
            least: parent,
            header: NONE,
            outermost: visit,
            size: 1,
            next_place: 0,
        });
    }

    /// Needs those of all later visits.
    fn find_semidominator(&mut self, visit: u32) {
        let visits = &mut self.visits[..];
        let mut least = visits[visit as usize].semidominator;
        for &from in self.predecessors.get(visit as usize) {
            if from <= visit {
                least = least.min(from);
                continue;
            }
            let mut top = from as usize;
            while visits[top].ancestor > visit {
                self.pending.push(top as u32);
                top = visits[top].ancestor as usize;
            }
            while let Some(below) = self.pending.pop() {
                let above = visits[top];
                top = below as usize;
                visits[top].ancestor = above.ancestor;
                visits[top].least = visits[top].least.min(above.least);
            }
            least = least.min(visits[from as usize].least);
        }
        (visits[visit as usize].semidominator, visits[visit as usize].least) = (least, least);
    }

    /// Gathers the descendants of `header` that lead back to it. Needs the loops of later visits.
    fn find_loop(&mut self, header: u32) {
        let visits = &mut self.visits[..];
        let descendants = header + 1..visits[header as usize].end;
        self.pending.push(header);
        while let Some(member) = self.pending.pop() {
            for &from in self.predecessors.get(member as usize) {
                if !descendants.contains(&from) {
                    continue;
                }
                let mut inner = from as usize;
                while visits[inner].outermost as usize != inner {
                    visits[inner].outermost = visits[visits[inner].outermost as usize].outermost;
                    inner = visits[inner].outermost as usize;
                }
                if inner != header as usize {
                    (visits[inner].header, visits[inner].outermost) = (header, header);
                    visits[header as usize].size += visits[inner].size;
                    self.pending.push(inner as u32);
                }
            }
        }
    }

    /// In reverse postorder, each block takes the next place in its loop, and room for its own.
    fn place(&mut self) {
        self.blocks.clear();
        self.blocks.resize(self.visits.len(), Block::default());
        let mut outside_loops = 0;
        for &visit in self.postorder.iter().rev() {
            let Visit { block, header, size, .. } = self.visits[visit as usize];
            let around = self.visits.get_mut(header as usize);
            let next = around.map_or(&mut outside_loops, |header| &mut header.next_place);
            let place = *next;
            *next += size;
            self.blocks[place as usize] = block;
            self.visits[visit as usize].next_place = place + 1;
        }
    }
}

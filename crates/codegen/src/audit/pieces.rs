//! Where each piece starts, which is all that the check takes from the emitter.

use super::fault::{Checked, fail, require};
use super::step::{Decoded, Flow};
use crate::trace::Piece;
use phinch_hir::Inst;
use phinch_lir::{Block, Edge, Function};

const NONE: u32 = u32::MAX;
/// The code before the first piece is given one of its own.
pub(super) const PROLOGUE: usize = 0;

#[derive(Debug, Default)]
pub(super) struct Pieces {
    pub(super) list: Vec<(u32, Piece)>,
    /// By offset: the step that starts there. By step: the piece that it is in.
    steps: Vec<u32>,
    owners: Vec<u32>,
    /// The first piece of each block and edge that has any.
    blocks: Vec<u32>,
    edges: Vec<u32>,
    /// By block: itself, or the block that it is left out in favour of.
    landings: Vec<Block>,
    /// By edge: the offset at which its code starts, or else its target's.
    entrances: Vec<u32>,
}

impl Pieces {
    /// `is_empty` says whether a block only jumps, with no moves.
    pub(super) fn index(
        &mut self,
        starts: impl Iterator<Item = (u32, Piece)>,
        decoded: &Decoded,
        lowered: &Function,
        is_empty: impl Fn(Block) -> bool,
    ) -> Checked {
        let fill = |list: &mut Vec<u32>, length: usize| {
            list.clear();
            list.resize(length, NONE);
        };
        self.list.clear();
        self.list.extend([(0, Piece::Other)].into_iter().chain(starts));
        fill(&mut self.steps, decoded.steps.last().map_or(0, |last| last.end as usize));
        self.owners.clear();
        let mut owner = 0;
        for (index, step) in (0..).zip(&decoded.steps) {
            while self.list.get(owner + 1).is_some_and(|next| next.0 <= step.offset) {
                owner += 1;
            }
            self.steps[step.offset as usize] = index;
            self.owners.push(owner as u32);
        }
        fill(&mut self.blocks, lowered.block_count());
        fill(&mut self.edges, lowered.edge_count());
        for (index, &(_, piece)) in (0..).zip(&self.list) {
            match piece {
                Piece::Block(block) => self.blocks[block.index()] = index,
                Piece::Edge(edge, 0) => self.edges[edge.index()] = index,
                _ => {}
            }
        }
        self.find_landings(lowered, is_empty)?;
        self.entrances.clear();
        for edge in (0..lowered.edge_count()).map(Edge::new) {
            let landing = self.landing(lowered.target(edge));
            self.entrances.push(self.list[self.of_edge(edge).unwrap_or(self.of_block(landing))].0);
        }
        Ok(())
    }

    /// A block that is left out jumps forwards, or to one that is not.
    fn find_landings(&mut self, lowered: &Function, is_empty: impl Fn(Block) -> bool) -> Checked {
        self.landings.clear();
        self.landings.extend((0..lowered.block_count()).map(Block::new));
        for &block in lowered.blocks().iter().rev().filter(|it| self.blocks[it.index()] == NONE) {
            let (Some(edge), true) = (lowered.edges(block).next(), is_empty(block)) else {
                fail!(Jump, "{block:?} is left out, though it does more than jump")
            };
            let landing = self.landings[lowered.target(edge).index()];
            require!(self.blocks[landing.index()] != NONE, Jump, "{block:?} leads to no code");
            self.landings[block.index()] = landing;
        }
        Ok(())
    }

    pub(super) fn landing(&self, block: Block) -> Block {
        self.landings[block.index()]
    }

    pub(super) fn entrance(&self, edge: Edge) -> u32 {
        self.entrances[edge.index()]
    }

    /// The first piece of a block that is its own landing.
    pub(super) fn of_block(&self, block: Block) -> usize {
        self.blocks[block.index()] as usize
    }

    pub(super) fn of_edge(&self, edge: Edge) -> Option<usize> {
        Some(self.edges[edge.index()]).filter(|&it| it != NONE).map(|it| it as usize)
    }

    fn step_at(&self, offset: u32) -> Option<usize> {
        self.steps.get(offset as usize).filter(|&&it| it != NONE).map(|&it| it as usize)
    }

    /// The piece that has the instruction which starts at this offset.
    pub(super) fn owner(&self, offset: u32) -> Option<usize> {
        self.step_at(offset).map(|step| self.owners[step] as usize)
    }

    /// The step at an offset, if it is in this piece, in a stub for its source, or padding.
    pub(super) fn step_within(
        &self,
        offset: u32,
        piece: usize,
        source: Option<Inst>,
        decoded: &Decoded,
    ) -> Option<usize> {
        let index = self.step_at(offset)?;
        let (owner, step) = (self.owners[index] as usize, &decoded.steps[index]);
        let is_within = match self.list[owner].1 {
            _ if owner == piece => true,
            Piece::Stub(own) => own == source,
            Piece::Other => step.flow == Flow::Next && step.actions.is_empty(),
            _ => false,
        };
        is_within.then_some(index)
    }
}

//! Jumps, branches and jump tables, with the moves on their edges.

use super::layout::{Framing, edge};
use super::requests::Stub;
use super::{Emitter, Encode, Label};
use crate::instruction::{InRegister, Test};
use crate::trace::Piece;
use phinch_lir::{Block, Edge};
use std::ops::Range;

impl<P: Encode> Emitter<'_, P> {
    pub(super) fn jump(&mut self, block: Block, next: Option<Block>) {
        self.follow(edge(self.lowered, block, 0), next);
    }

    /// Writes an edge's moves, and a jump unless it leads to `next`.
    #[inline]
    pub(super) fn follow(&mut self, edge: Edge, next: Option<Block>) {
        self.begin(Piece::Edge(edge, 0));
        if self.layout.has_code(edge) {
            for (position, copy) in self.allocation.moves_on(edge).iter().enumerate() {
                self.copy(copy.to, copy.from);
                self.begin(Piece::Edge(edge, position + 1));
            }
            if !self.is_lean() && self.layout.framing(self.lowered.target(edge)) == Framing::Lean {
                self.return_to_lean_frame();
            }
        }
        if Some(self.destination(edge)) != next {
            self.code.jump(self.layout.label(self.lowered.target(edge)));
        }
    }

    #[inline]
    fn destination(&self, edge: Edge) -> Block {
        self.layout.destination(self.lowered.target(edge))
    }

    /// A label that follows an edge from anywhere.
    #[inline]
    pub(super) fn edge_label(&mut self, edge: Edge) -> Label {
        match self.layout.has_code(edge) {
            true => self.stub(Stub::Edge(edge)),
            false => self.layout.label(self.lowered.target(edge)),
        }
    }

    pub(super) fn branch(&mut self, test: &Test<P>, block: Block, next: Option<Block>) {
        let edges = [0, 1].map(|position| edge(self.lowered, block, position));
        // The conditional jump takes a cold edge, or else one that needs nothing but a jump.
        let fitness = |edge: Edge| {
            let destination = self.destination(edge);
            let is_cold = self.lowered.is_cold(destination) && !self.lowered.is_cold(block);
            (is_cold, !self.layout.has_code(edge), Some(destination) != next, destination <= block)
        };
        let fitness = edges.map(fitness);
        let side = usize::from(fitness[1] > fitness[0]);
        let (taken, other, is_cold) = (edges[side], edges[1 - side], fitness[side].0);
        if self.layout.has_code(taken) && !is_cold {
            let skip = self.code.label();
            self.jump_on(test, side != 0, skip);
            self.follow(taken, None);
            self.code.bind(skip);
            self.expect_frame(|it| it.frame, false);
        } else {
            let label = self.edge_label(taken);
            self.jump_on(test, side == 0, label);
        }
        self.follow(other, next);
    }

    pub(super) fn switch(
        &mut self,
        block: Block,
        index: InRegister,
        cases: Range<u32>,
        is_clamped: bool,
    ) {
        let start = self.lists.table_entries.len();
        // Each edge gets one label, however many cases take it. They wait below the entries.
        for edge in self.lowered.edges(block) {
            let label = self.edge_label(edge);
            self.lists.table_entries.push(label);
        }
        let entries = &mut self.lists.table_entries;
        let end = entries.len();
        for &case in &self.selection.cases[cases.start as usize..cases.end as usize] {
            entries.push(entries[start + case as usize]);
        }
        entries.drain(start..end);
        let (default, table) = (entries.pop_if(|_| !is_clamped), self.code.label());
        self.lists.jump_tables.push((table, entries.len()));
        if let Some(default) = default {
            P::jump_unless_below(self, self.register(index), cases.len() as u32 - 1, default);
        }
        P::jump_by_table(self, self.register(index), table);
    }
}

//! Finds the loop forest in one depth-first search, in almost linear time for any graph.
//!
//! The target of a back edge is a header. When the search leaves a header, its loop is what
//! reaches the back edges from within its subtree, and is collapsed into the header with
//! union-find (Tarjan; Havlak for irreducible graphs). Every other edge is filed under whatever its
//! target has been collapsed into by the time the search crosses it. An edge into the middle of a
//! finished loop therefore counts as an edge to its header, and is looked at only once.

use super::{BlockFlow, Flow, Loop, LoopId, Route, moves_can_precede};
use crate::table::{Span, Table, push_sparingly};
use alloc::vec::Vec;
use phinch_lir::{Block, Edge, Function, IndexRange};

/// A function is a tangle if it has a side entry for every so many blocks.
const TANGLE: usize = 16;
const NO_LINK: u32 = u32::MAX;
const NOT_COLLAPSED: Block = Block::new(u32::MAX as usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Visit {
    Unseen,
    Open,
    Finished,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    visit: Visit,
    entrances: u32,
    /// The source of the edge that the search came in by, which is not in its list.
    parent: Block,
    collapsed_into: Block,
    /// The head of its list in `links`: sources of back edges while it is open, then of the rest.
    sources: u32,
}

#[derive(Debug, Default)]
pub(super) struct Search {
    pub(super) postorder: Vec<Block>,
    nodes: Table<Block, Node>,
    links: Vec<(Block, u32)>,
    path: Vec<(Block, IndexRange<Edge>)>,
    pending: Vec<Block>,
}

impl Search {
    #[inline]
    fn file(&mut self, source: Block, under: Block) {
        let next = core::mem::replace(&mut self.nodes[under].sources, self.links.len() as u32);
        push_sparingly(&mut self.links, (source, next));
    }

    /// Moves the sources filed under `block` to `pending`.
    fn take_sources(&mut self, block: Block) {
        let mut link = core::mem::replace(&mut self.nodes[block].sources, NO_LINK);
        while let Some(&(source, next)) = self.links.get(link as usize) {
            self.pending.push(source);
            link = next;
        }
    }

    /// The header of the outermost finished loop around `block`, or `block` itself.
    #[inline]
    fn outermost(&mut self, mut block: Block) -> Block {
        while self.nodes[block].collapsed_into != NOT_COLLAPSED {
            let parent = self.nodes[block].collapsed_into;
            let grandparent = self.nodes[parent].collapsed_into;
            let shortcut = if grandparent == NOT_COLLAPSED { parent } else { grandparent };
            self.nodes[block].collapsed_into = shortcut;
            block = shortcut;
        }
        block
    }
}

impl Flow {
    /// Leaves the number of blocks in each loop's `blocks.end`, and the number of edges into each
    /// block in its `incoming.end`.
    pub(super) fn find_loops(&mut self, function: &Function) {
        // Last edge first, so that the first successor comes first in reverse postorder.
        self.search(function, IndexRange::next_back);
        // In a tangle the order is little more than the search's own path. Along the first edges
        // that tends to be the client's layout, which every table by block or value follows.
        if self.side_entries.len() > function.block_count() / TANGLE {
            self.search(function, IndexRange::next);
        }
    }

    #[inline(always)]
    fn search(
        &mut self,
        function: &Function,
        next: impl Fn(&mut IndexRange<Edge>) -> Option<Edge>,
    ) {
        let entry = function.entry();
        self.blocks.reset(function.block_count(), BlockFlow::default());
        self.loops.reset(1, Loop { header: entry, ..Loop::default() });
        self.side_entries.clear();
        self.passed = 0;
        if self.routes.len() < function.edge_count() {
            self.routes.resize(function.edge_count(), Route::default());
        }
        let search = &mut self.forest;
        let unseen = Node {
            visit: Visit::Unseen,
            entrances: 0,
            parent: entry,
            collapsed_into: NOT_COLLAPSED,
            sources: NO_LINK,
        };
        search.nodes.reset(function.block_count(), unseen);
        search.postorder.clear();
        search.postorder.reserve_exact(function.block_count());
        search.links.clear();
        let mut nodes = search.nodes.view();
        nodes[entry].entrances = 1;
        (0..function.edge_count())
            .for_each(|edge| nodes[function.target(Edge::new(edge))].entrances += 1);
        let (mut block, mut edges) = (entry, self.open(function, entry));
        loop {
            if let Some(first_edge) = next(&mut edges) {
                let Route { target, edge, .. } = self.route(function, block, first_edge);
                self.blocks[target].incoming.end += 1;
                self.blocks[block].has_arguments |= !function.arguments(edge).is_empty();
                match self.forest.nodes[target].visit {
                    Visit::Unseen => {
                        push_sparingly(&mut self.forest.path, (block, edges));
                        self.forest.nodes[target].parent = block;
                        (block, edges) = (target, self.open(function, target));
                    }
                    Visit::Open => self.forest.file(block, target),
                    Visit::Finished => self.cross_to_finished(block, edge, target),
                }
                continue;
            }
            if self.forest.nodes[block].sources != NO_LINK {
                self.collapse(block);
            }
            self.forest.nodes[block].visit = Visit::Finished;
            self.forest.postorder.push(block);
            let Some(caller) = self.forest.path.pop() else { break };
            (block, edges) = caller;
        }
        if !self.side_entries.is_empty() {
            self.side_entries.sort_unstable_by_key(|&(edge, _)| edge);
            for id in (1..self.loops.len() as u32).map(LoopId) {
                let Loop { parent, is_irreducible, .. } = self.loops[id];
                self.loops[parent].is_irreducible |= is_irreducible;
            }
        }
    }

    #[inline]
    fn open(&mut self, function: &Function, block: Block) -> IndexRange<Edge> {
        let edges = function.edges(block);
        self.forest.nodes[block].visit = Visit::Open;
        self.blocks[block].leaving = Span::new(edges.indices().start, edges.indices().end);
        edges
    }

    #[inline(always)]
    fn route(&mut self, function: &Function, source: Block, edge: Edge) -> Route {
        let next = function.target(edge);
        let mut route = Route { target: next, edge, via: source, frequency: 0.0 };
        if (function.instructions(next).len() == 1) & (self.forest.nodes[next].entrances == 1)
            && moves_can_precede(function, next)
            && function.parameters(next).is_empty()
            && !function.has_effects(function.terminator(next))
            && !function.is_cold(next)
            && function.frequency(next).is_none()
            && let Some(edge) = function.edges(next).next()
        {
            route = Route { target: function.target(edge), edge, via: next, ..route };
            self.passed += 1;
        }
        self.routes[edge.index()] = route;
        route
    }

    #[inline(always)]
    fn cross_to_finished(&mut self, source: Block, edge: Edge, target: Block) {
        let header = self.forest.outermost(target);
        self.forest.file(source, header);
        if header != target {
            self.side_entries.push((edge, self.blocks[header].innermost));
            self.loops[self.blocks[target].innermost].is_irreducible = true;
        }
    }

    fn collapse(&mut self, header: Block) {
        let id = LoopId(self.loops.len() as u32);
        let (mut size, mut height) = (1, 0);
        self.forest.take_sources(header);
        while let Some(source) = self.forest.pending.pop() {
            let member = self.forest.outermost(source);
            if member == header {
                continue;
            }
            self.forest.nodes[member].collapsed_into = header;
            self.forest.take_sources(member);
            self.forest.pending.push(self.forest.nodes[member].parent);
            let flow = &mut self.blocks[member];
            if flow.is_header {
                let inner = &mut self.loops[flow.innermost];
                inner.parent = id;
                size += inner.blocks.end;
                height = height.max(inner.height + 1);
            } else {
                flow.innermost = id;
                size += 1;
            }
        }
        (self.blocks[header].innermost, self.blocks[header].is_header) = (id, true);
        self.loops.push(Loop {
            header,
            blocks: Span { start: 0, end: size },
            height,
            ..Loop::default()
        });
    }
}

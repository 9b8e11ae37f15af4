//! The shape that both formats share: items, which have blocks, which have lines.
//!
//! Any text has an outline, and the outline prints as that text.

use super::Format;
use super::tokens::{self, Line, Token};
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

#[derive(Clone, Debug)]
pub(super) struct Outline<'a> {
    pub(super) format: Format,
    pub(super) items: Vec<Item<'a>>,
}

/// A function, a machine, or a declaration of one line.
#[derive(Clone, Debug)]
pub(super) struct Item<'a> {
    pub(super) head: Line<'a>,
    /// The lines before the first block.
    pub(super) declarations: Vec<Line<'a>>,
    pub(super) blocks: Vec<Block<'a>>,
    close: Option<Line<'a>>,
}

#[derive(Clone, Debug)]
pub(super) struct Block<'a> {
    pub(super) label: Line<'a>,
    pub(super) body: Vec<Line<'a>>,
}

/// A target's name, and in LIR its arguments in brackets.
pub(super) type Edge<'a> = Vec<Token<'a>>;

impl<'a> Outline<'a> {
    pub(super) fn new(format: Format, text: &'a str) -> Self {
        let mut items: Vec<Item<'a>> = Vec::new();
        for line in tokens::lines(format, text) {
            let is_open = |item: &&mut Item<'_>| {
                item.close.is_none() && item.head.texts().last() == Some("{")
            };
            let Some(item) = items.last_mut().filter(is_open) else {
                let (declarations, blocks) = (Vec::new(), Vec::new());
                items.push(Item { head: line, declarations, blocks, close: None });
                continue;
            };
            if line.at(0) == "}" {
                item.close = Some(line);
            } else if format.is_label(&line) {
                item.blocks.push(Block { label: line, body: Vec::new() });
            } else {
                item.blocks.last_mut().map_or(&mut item.declarations, |it| &mut it.body).push(line);
            }
        }
        Self { format, items }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &Line<'a>> {
        self.items.iter().flat_map(Item::lines)
    }

    pub(super) fn lines_mut(&mut self) -> impl Iterator<Item = &mut Line<'a>> {
        self.items.iter_mut().flat_map(Item::lines_mut)
    }
}

impl Display for Outline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|line| line.fmt(f))
    }
}

impl<'a> Block<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.label.at(0)
    }

    pub(super) fn edges(&self, format: Format) -> Vec<&[Token<'a>]> {
        let Some(last) = self.body.last() else { return Vec::new() };
        format.edges(last).into_iter().map(|edge| &last.tokens[edge]).collect()
    }
}

impl<'a> Item<'a> {
    /// With its `@`, if it is a function.
    pub(super) fn name(&self) -> &'a str {
        self.head.at(1)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &Line<'a>> {
        let blocks = self.blocks.iter().flat_map(|it| [&it.label].into_iter().chain(&it.body));
        [&self.head].into_iter().chain(&self.declarations).chain(blocks).chain(&self.close)
    }

    pub(super) fn lines_mut(&mut self) -> impl Iterator<Item = &mut Line<'a>> {
        let blocks =
            self.blocks.iter_mut().flat_map(|it| [&mut it.label].into_iter().chain(&mut it.body));
        let first = [&mut self.head].into_iter().chain(&mut self.declarations);
        first.chain(blocks).chain(&mut self.close)
    }

    pub(super) fn block_indices(&self) -> HashMap<&'a str, usize> {
        self.blocks.iter().enumerate().map(|(index, block)| (block.name(), index)).collect()
    }

    /// By block and then by edge: the target, unless no block has its name.
    pub(super) fn successors(&self, format: Format) -> Vec<Vec<Option<usize>>> {
        let indices = self.block_indices();
        let targets = |block: &Block<'a>| {
            block.edges(format).iter().map(|edge| indices.get(edge[0].text).copied()).collect()
        };
        self.blocks.iter().map(targets).collect()
    }

    /// By block: the block and edge that end a shortest path to it from the entry. The entry has
    /// none, and nor has an unreachable block.
    pub(super) fn shortest_paths(&self, format: Format) -> Vec<Option<(usize, usize)>> {
        let successors = self.successors(format);
        let mut arrivals = vec![None; self.blocks.len()];
        let (mut queue, mut next) = (vec![0], 0);
        while let Some(&block) = queue.get(next).filter(|_| !successors.is_empty()) {
            next += 1;
            for (edge, &target) in successors[block].iter().enumerate() {
                if let Some(target) = target.filter(|&it| it != 0 && arrivals[it].is_none()) {
                    arrivals[target] = Some((block, edge));
                    queue.push(target);
                }
            }
        }
        arrivals
    }

    pub(super) fn unreachable_blocks(&self, format: Format) -> HashSet<&'a str> {
        let blocks = self.blocks.iter().zip(self.shortest_paths(format)).skip(1);
        blocks.filter(|(_, arrival)| arrival.is_none()).map(|(block, _)| block.name()).collect()
    }
}

//! Finds the loops of a stage's graph, irreducible ones too, by Havlak's method.
//!
//! Needs: blocks with successors, the entry first.
//! Gives: each block's `order`, `depth` and `role`.

use crate::model::{Block, Role};
use std::mem;
use std::ops::Range;

pub(crate) fn mark(blocks: &mut [Block]) {
    let Search { preorder, subtrees, predecessors } = search(blocks);
    let mut sources = predecessors;
    let mut enclosing: Vec<Option<usize>> = vec![None; blocks.len()];
    // The header of the outermost loop found so far around each block.
    let mut outermost: Vec<usize> = (0..blocks.len()).collect();
    for &header in preorder.iter().rev() {
        let is_below = |block: &usize| subtrees[header].contains(&subtrees[*block].start);
        let (mut pending, mut entries): (Vec<_>, Vec<_>) =
            mem::take(&mut sources[header]).into_iter().partition(is_below);
        let (is_loop, own_entries) = (!pending.is_empty(), entries.len());
        while let Some(block) = pending.pop() {
            let member = find(&mut outermost, block);
            if member != header {
                (outermost[member], enclosing[member]) = (header, Some(header));
                for source in mem::take(&mut sources[member]) {
                    if is_below(&source) { &mut pending } else { &mut entries }.push(source);
                }
            }
        }
        if is_loop && blocks[header].role == Role::Plain {
            let has_side_entry = entries.len() > own_entries;
            blocks[header].role = if has_side_entry { Role::Irreducible } else { Role::Loop };
        }
        sources[header] = entries;
    }
    for block in preorder {
        let is_header = matches!(blocks[block].role, Role::Loop | Role::Irreducible);
        blocks[block].depth =
            enclosing[block].map_or(0, |header| blocks[header].depth) + usize::from(is_header);
    }
}

fn find(parents: &mut [usize], mut block: usize) -> usize {
    while parents[block] != block {
        parents[block] = parents[parents[block]];
        block = parents[block];
    }
    block
}

/// A depth-first search from the entry.
struct Search {
    preorder: Vec<usize>,
    /// The places in `preorder` of each block and its descendants.
    subtrees: Vec<Range<usize>>,
    predecessors: Vec<Vec<usize>>,
}

/// Also orders the blocks. The unreachable ones come first, so that no edge from one looks like a
/// way back into the function.
fn search(blocks: &mut [Block]) -> Search {
    let count = blocks.len();
    let mut subtrees = vec![0..0; count];
    let mut predecessors = vec![Vec::new(); count];
    let (mut preorder, mut stack, mut unordered) = (Vec::new(), Vec::new(), count);
    blocks.iter_mut().for_each(|block| block.role = Role::Unreachable);
    let mut next = (count > 0).then_some(0);
    loop {
        if let Some(block) = next.filter(|&it| blocks[it].role == Role::Unreachable) {
            blocks[block].role = Role::Plain;
            subtrees[block].start = preorder.len();
            preorder.push(block);
            stack.push((block, 0..blocks[block].successors.len()));
        }
        let Some((block, edges)) = stack.last_mut() else { break };
        next = edges.next_back().map(|edge| blocks[*block].successors[edge]);
        if let Some(successor) = next {
            predecessors[successor].push(*block);
        } else {
            unordered -= 1;
            (blocks[*block].order, subtrees[*block].end) = (unordered, preorder.len());
            stack.pop();
        }
    }
    let unreachable = blocks.iter_mut().filter(|block| block.role == Role::Unreachable);
    unreachable.enumerate().for_each(|(order, block)| block.order = order);
    Search { preorder, subtrees, predecessors }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Role::{Irreducible, Loop, Plain, Unreachable};

    fn marked(graph: &[&[usize]]) -> Vec<(usize, Role)> {
        let block = |to: &&[usize]| Block { successors: to.to_vec(), ..Block::default() };
        let mut blocks: Vec<_> = graph.iter().map(block).collect();
        mark(&mut blocks);
        blocks.iter().map(|block| (block.depth, block.role)).collect()
    }

    #[test]
    fn loops_nest_and_dead_blocks_are_in_none() {
        assert_eq!(
            marked(&[&[1], &[2, 4], &[2, 3], &[1], &[], &[2]]),
            [(0, Plain), (1, Loop), (2, Loop), (1, Plain), (0, Plain), (0, Unreachable)]
        );
    }

    #[test]
    fn a_side_entry_belongs_to_the_loop_around() {
        assert_eq!(
            marked(&[&[1, 2], &[3], &[3], &[2, 0]]),
            [(1, Loop), (1, Plain), (2, Irreducible), (2, Plain)]
        );
    }
}

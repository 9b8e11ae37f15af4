//! The cuts that change control flow. They leave values and phis for the format's `repair`.

use super::cuts::{Cut, Site, covers, remove};
use super::hir::{self, Types};
use super::outline::{Block, Edge, Item};
use super::tokens::Token;
use super::{Format, lir};
use std::collections::{HashMap, HashSet};
use std::mem;

pub(super) fn sites(format: Format, function: &Item<'_>, cut: Cut) -> Vec<Site> {
    let successors = function.successors(format);
    let counts = successors.iter().map(Vec::len).enumerate();
    match cut {
        Cut::Blocks => counts.skip(1).map(|(block, _)| Site::in_block(block, 0..0)).collect(),
        Cut::Exits => {
            counts.filter(|it| it.1 > 0).map(|it| Site::in_block(it.0, 0..it.1)).collect()
        }
        Cut::Edges { is_first } => counts
            .filter(|&(_, count)| count > 1)
            .map(|(block, count)| Site::in_block(block, if is_first { 0..1 } else { 1..count }))
            .collect(),
        Cut::SpareEdges => {
            let needed: HashSet<_> =
                function.shortest_paths(format).into_iter().flatten().collect();
            let edges = counts.flat_map(|(block, count)| (0..count).map(move |edge| (block, edge)));
            let spare = edges.filter(|edge| !needed.contains(edge));
            spare.map(|(block, edge)| Site::in_block(block, edge..edge + 1)).collect()
        }
        Cut::Merges => {
            let mut entries = vec![0; successors.len()];
            successors.iter().flatten().flatten().for_each(|&target| entries[target] += 1);
            let is_only_way = |&block: &usize| match successors[block][..] {
                [Some(target)] => target != 0 && target != block && entries[target] == 1,
                _ => false,
            };
            (0..successors.len()).filter(is_only_way).map(|it| Site::in_block(it, 0..1)).collect()
        }
        _ => Vec::new(),
    }
}

/// Lets `change` replace or drop each edge of the block, given its position.
fn retarget<'a>(
    format: Format,
    (types, function): (&Types, &str),
    block: &mut Block<'a>,
    change: impl Fn(usize, &[Token<'a>]) -> Option<Edge<'a>>,
) {
    let old = block.edges(format);
    let new: Vec<_> = old.iter().enumerate().map(|(at, edge)| change(at, edge)).collect();
    let is_same = |(old, new): (&&[Token<'_>], &Option<Edge<'_>>)| {
        new.as_ref().is_some_and(|new| new[0].text == old[0].text)
    };
    if !old.iter().zip(&new).all(is_same)
        && let Some(last) = block.body.last_mut()
    {
        match format {
            Format::Hir => hir::set_edges(last, &new, types, function),
            Format::Lir => lir::set_edges(last, new),
        }
    }
}

/// Removes the blocks that a cut has left unreachable. Those that were so before may be the fault.
fn sweep<'a>(format: Format, function: &mut Item<'a>, were_unreachable: &HashSet<&'a str>) {
    let mut gone = &function.unreachable_blocks(format) - were_unreachable;
    let stay = function.blocks.iter().filter(|block| were_unreachable.contains(block.name()));
    if stay.flat_map(|block| block.edges(format)).any(|edge| gone.contains(edge[0].text)) {
        gone.extend(were_unreachable);
    }
    function.blocks.retain(|block| !gone.contains(block.name()));
}

pub(super) fn remove_edges(format: Format, function: &mut Item<'_>, sites: &[Site], types: &Types) {
    let (were_unreachable, name) = (function.unreachable_blocks(format), function.name());
    for sites in sites.chunk_by(|a, b| a.block == b.block) {
        retarget(format, (types, name), &mut function.blocks[sites[0].block], |at, edge| {
            (!covers(sites, at)).then(|| edge.to_vec())
        });
    }
    sweep(format, function, &were_unreachable);
}

/// `sites` are consecutive blocks. An edge into them goes where one of theirs goes, for choice to
/// the block that follows them.
pub(super) fn remove_blocks(
    format: Format,
    function: &mut Item<'_>,
    sites: &[Site],
    types: &Types,
) {
    let (were_unreachable, name) = (function.unreachable_blocks(format), function.name());
    let start = sites[0].block;
    let removed: Vec<_> = function.blocks.drain(start..start + sites.len()).collect();
    let gone: HashSet<_> = removed.iter().map(Block::name).collect();
    let next = function.blocks.get(start).map(Block::name);
    let ways_out = removed.iter().flat_map(|block| block.edges(format));
    let onward = ways_out
        .filter(|edge| !gone.contains(edge[0].text))
        .max_by_key(|edge| Some(edge[0].text) == next)
        .map(<[_]>::to_vec);
    for block in &mut function.blocks {
        retarget(format, (types, name), block, |_, edge| match gone.contains(edge[0].text) {
            true => onward.clone(),
            false => Some(edge.to_vec()),
        });
    }
    sweep(format, function, &were_unreachable);
}

/// The block at each site absorbs its successor.
pub(super) fn merge_blocks(format: Format, function: &mut Item<'_>, sites: &[Site]) {
    let successors = function.successors(format);
    let mut next: HashMap<_, _> =
        sites.iter().filter_map(|site| Some((site.block, successors[site.block][0]?))).collect();
    let followers: HashSet<_> = next.values().copied().collect();
    let (mut absorbed, mut names) = (Vec::new(), HashMap::new());
    for first in sites.iter().map(|site| site.block).filter(|it| !followers.contains(it)) {
        let (mut body, mut current) = (mem::take(&mut function.blocks[first].body), first);
        let name = function.blocks[first].name();
        while let Some(index) = next.remove(&current) {
            let block = &mut function.blocks[index];
            match (format, body.last_mut()) {
                (Format::Lir, Some(last)) => {
                    for (parameter, argument) in lir::absorb(last, block) {
                        names.insert(parameter, names.get(argument).copied().unwrap_or(argument));
                    }
                }
                _ => {
                    body.pop();
                    hir::absorb(block);
                    names.insert(block.name(), name);
                }
            }
            body.append(&mut block.body);
            absorbed.push(index);
            current = index;
        }
        function.blocks[first].body = body;
    }
    remove(&mut function.blocks, absorbed.into_iter());
    for line in function.lines_mut() {
        match format {
            Format::Hir => hir::relabel(line, &names),
            Format::Lir => {
                for token in &mut line.tokens {
                    token.text = names.get(token.text).copied().unwrap_or(token.text);
                }
            }
        }
    }
}

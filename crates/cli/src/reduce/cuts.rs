//! The ways to make an input smaller. A cut lists the sites where it applies, and can be made at
//! any run of them at once. Each leaves fewer blocks, edges, phis, lines, uses or bytes, in that
//! order of weight, so cutting comes to an end.

use super::hir::{self, Fill, Types};
use super::outline::{Item, Outline};
use super::tokens::Line;
use super::{Format, flow, lir};
use std::collections::HashSet;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cut {
    /// Comments and blank lines.
    Remarks,
    /// The types written on HIR's results.
    ResultTypes,
    /// Whole functions and declarations, and the calls to them.
    Items,
    /// A machine's lines, and those before a function's first block.
    Declarations,
    /// Blocks. Their predecessors go on to the next block that stays.
    Blocks,
    /// Edges that no shortest path from the entry takes, so that every block stays reachable.
    SpareEdges,
    /// The first edge of a branch, or else all of its others.
    Edges { is_first: bool },
    /// All the edges of a block, which then leaves the function.
    Exits,
    /// A block's only edge, if it is its target's only one: the two become one.
    Merges,
    /// Instructions, but for terminators.
    Instructions(Fill),
    /// LIR's block parameters, which an instruction may then define.
    Parameters { stays_defined: bool },
    /// LIR's operands go, and HIR's become literals.
    Operands(Fill),
    /// What HIR's instructions do: each result stays, as a copy of a literal.
    Operations,
    /// Lines as a text editor sees them.
    Lines,
    /// Items of lists, brackets, and a few tokens.
    Phrases,
}

/// The cuts in tiers. A later tier is tried only once the earlier ones achieve nothing.
pub(super) const TIERS: [&[Cut]; 4] = [
    &[Cut::Items, Cut::Remarks, Cut::ResultTypes],
    &[
        Cut::Declarations,
        Cut::Blocks,
        Cut::Instructions(Fill::Zero),
        Cut::SpareEdges,
        Cut::Merges,
        Cut::Exits,
        Cut::Instructions(Fill::Operand),
        Cut::Instructions(Fill::One),
        Cut::Edges { is_first: true },
        Cut::Edges { is_first: false },
        Cut::Parameters { stays_defined: false },
        Cut::Parameters { stays_defined: true },
        Cut::Operands(Fill::Zero),
    ],
    &[Cut::Operands(Fill::One), Cut::Operations, Cut::Lines],
    &[Cut::Phrases],
];

/// Where a cut applies. What it does not need is 0, and a cut that does not look into items
/// counts its lines through the whole text.
#[derive(Clone, Debug, Default)]
pub(super) struct Site {
    item: usize,
    pub(super) block: usize,
    line: usize,
    /// Some of the line's tokens, operands, parameters or edges.
    pub(super) part: Range<usize>,
}

impl Site {
    pub(super) fn in_block(block: usize, part: Range<usize>) -> Self {
        Self { block, part, ..Self::default() }
    }

    fn at_line(line: usize) -> Self {
        Self { line, ..Self::default() }
    }
}

/// A text, ready to be cut.
pub(super) struct Subject<'a> {
    text: &'a str,
    outline: Outline<'a>,
    types: &'a Types,
}

impl<'a> Subject<'a> {
    pub(super) fn new(format: Format, text: &'a str, types: &'a Types) -> Self {
        Self { text, outline: Outline::new(format, text), types }
    }

    /// In the order of the text.
    pub(super) fn sites(&self, cut: Cut) -> Vec<Site> {
        let (format, lines) = (self.outline.format, self.outline.lines().enumerate());
        match cut {
            Cut::Lines => (0..self.text.split_inclusive('\n').count()).map(Site::at_line).collect(),
            Cut::Remarks => {
                lines.filter(|it| it.1.has_remarks()).map(|it| Site::at_line(it.0)).collect()
            }
            Cut::ResultTypes => lines
                .filter(|it| format == Format::Hir && hir::shows_types(it.1))
                .map(|it| Site::at_line(it.0))
                .collect(),
            Cut::Phrases => lines
                .flat_map(|(at, line)| {
                    phrases(line).map(move |part| Site { part, ..Site::at_line(at) })
                })
                .collect(),
            _ => (self.outline.items.iter().enumerate())
                .flat_map(|(item, it)| {
                    sites_in(format, it, cut).into_iter().map(move |site| Site { item, ..site })
                })
                .collect(),
        }
    }

    /// The text with the cut made at `sites`.
    pub(super) fn cut(&self, cut: Cut, sites: &[Site]) -> String {
        let mut outline = self.outline.clone();
        match cut {
            Cut::Lines => {
                let mut lines: Vec<_> = self.text.split_inclusive('\n').collect();
                sites.iter().for_each(|site| lines[site.line] = "");
                return lines.concat();
            }
            Cut::Remarks | Cut::ResultTypes | Cut::Phrases => {
                let mut lines: Vec<_> = outline.lines_mut().collect();
                for sites in sites.chunk_by(|a, b| a.line == b.line) {
                    let line = &mut lines[sites[0].line];
                    match cut {
                        Cut::Remarks => line.strip_remarks(),
                        Cut::ResultTypes => hir::hide_types(line),
                        _ => remove_phrases(line, sites),
                    }
                }
            }
            Cut::Items => self.remove_items(&mut outline, sites),
            _ => {
                for sites in sites.chunk_by(|a, b| a.item == b.item) {
                    let function = &mut outline.items[sites[0].item];
                    self.cut_function(function, cut, sites);
                    let fill = if let Cut::Instructions(fill) = cut { fill } else { Fill::Zero };
                    self.repair(&self.outline.items[sites[0].item], function, fill);
                }
            }
        }
        outline.to_string()
    }

    fn repair(&self, original: &Item<'a>, function: &mut Item<'a>, fill: Fill) {
        match self.outline.format {
            Format::Hir => hir::repair(original, function, fill, self.types),
            Format::Lir => lir::repair(original, function),
        }
    }

    fn remove_items(&self, outline: &mut Outline<'a>, sites: &[Site]) {
        let names = sites.iter().map(|site| outline.items[site.item].name());
        let gone: HashSet<_> = names.filter(|name| name.starts_with('@')).collect();
        let is_call = |line: &Line<'_>| line.texts().any(|text| gone.contains(text));
        remove(&mut outline.items, sites.iter().map(|site| site.item));
        for function in &mut outline.items {
            if function.blocks.iter().flat_map(|block| &block.body).any(is_call) {
                let original = function.clone();
                function.blocks.iter_mut().for_each(|it| it.body.retain(|line| !is_call(line)));
                self.repair(&original, function, Fill::Zero);
            }
        }
    }

    fn cut_function(&self, function: &mut Item<'a>, cut: Cut, sites: &[Site]) {
        let (format, name) = (self.outline.format, function.name());
        let by_block = sites.chunk_by(|a, b| a.block == b.block);
        match (cut, format) {
            (Cut::Declarations, _) => {
                remove(&mut function.declarations, sites.iter().map(|it| it.line))
            }
            (Cut::Blocks, _) => flow::remove_blocks(format, function, sites, self.types),
            (Cut::Merges, _) => flow::merge_blocks(format, function, sites),
            (Cut::Instructions(_), _) => by_block.for_each(|sites| {
                remove(&mut function.blocks[sites[0].block].body, sites.iter().map(|it| it.line));
            }),
            (Cut::Parameters { stays_defined }, _) => {
                let mut gone = HashSet::new();
                for site in sites {
                    let block = &mut function.blocks[site.block];
                    gone.insert(block.label.at(site.part.start));
                    if stays_defined {
                        block
                            .body
                            .insert(0, lir::definition_of(&block.label.tokens[site.part.clone()]));
                    }
                }
                lir::retain_parameters(function, |parameter| !gone.contains(parameter));
            }
            (Cut::Operands(fill), Format::Hir) => sites.iter().rev().for_each(|site| {
                let line = &mut function.blocks[site.block].body[site.line];
                hir::fill_use(line, site.part.start, fill, self.types, name);
            }),
            (Cut::Operations, _) => sites.iter().for_each(|site| {
                hir::fill_result(
                    &mut function.blocks[site.block].body[site.line],
                    self.types,
                    name,
                );
            }),
            (Cut::Operands(_), Format::Lir) => {
                for sites in sites.chunk_by(|a, b| (a.block, a.line) == (b.block, b.line)) {
                    let line = &mut function.blocks[sites[0].block].body[sites[0].line];
                    lir::retain_operands(line, |at, _| !covers(sites, at));
                }
            }
            _ => flow::remove_edges(format, function, sites, self.types),
        }
    }
}

fn sites_in(format: Format, item: &Item<'_>, cut: Cut) -> Vec<Site> {
    let blocks = item.blocks.iter().enumerate();
    let lines = blocks.clone().flat_map(|(block, it)| {
        let lines = it.body.iter().enumerate();
        lines.map(move |(line, it)| (Site { block, line, ..Site::default() }, it))
    });
    match (cut, format) {
        (Cut::Items, _) => vec![Site::default()],
        (Cut::Declarations, _) => (0..item.declarations.len()).map(Site::at_line).collect(),
        (Cut::Instructions(Fill::Zero), _) | (Cut::Instructions(_), Format::Hir) => lines
            .map(|(site, _)| site)
            .filter(|site| site.line + 1 < item.blocks[site.block].body.len())
            .collect(),
        (Cut::Parameters { .. }, Format::Lir) => blocks
            .flat_map(|(block, it)| {
                lir::bracketed(&it.label, 0)
                    .into_iter()
                    .map(move |part| Site::in_block(block, part))
            })
            .collect(),
        (Cut::Operations, Format::Hir) => {
            lines.filter(|(_, line)| hir::computes_one_result(line)).map(|it| it.0).collect()
        }
        (Cut::Operands(_), _) => lines
            .flat_map(|(site, line)| {
                let operands: Vec<_> = match format {
                    Format::Hir => hir::uses(line).collect(),
                    Format::Lir => (0..line.items(lir::operand_list(line)).len()).collect(),
                };
                operands.into_iter().map(move |at| Site { part: at..at + 1, ..site })
            })
            .collect(),
        _ => flow::sites(format, item, cut),
    }
}

fn remove_phrases(line: &mut Line<'_>, sites: &[Site]) {
    let mut kept: Vec<_> = (0..line.tokens.len()).collect();
    remove(&mut kept, sites.iter().flat_map(|site| site.part.clone()));
    let is_word = |at| line.at(at).starts_with(char::is_alphanumeric);
    let gaps = kept.array_windows().filter(|&&[before, after]| before + 1 < after);
    // That would make a new name, such as `r813` of `r8=8 r13=13`.
    if gaps.clone().any(|&[_, after]| is_word(after) && line.tokens[after].lead.is_empty()) {
        return;
    }
    for &[before, after] in gaps {
        if line.at(before) == "(" {
            line.tokens[after].lead = "";
        }
    }
    line.tokens = kept.iter().map(|&at| line.tokens[at]).collect();
}

/// Runs of tokens that may well be optional. The line's first stays, since it is often a name.
fn phrases(line: &Line<'_>) -> impl Iterator<Item = Range<usize>> {
    let length = line.tokens.len();
    let mut phrases: Vec<_> =
        (1..length).flat_map(|at| [at..at + 1, at..at + 2, at..at + 3]).collect();
    for (open, list) in (2..length).filter_map(|open| Some((open, line.group(open)?))) {
        phrases.push(open - 1..list.end + 1);
        for item in line.items(list.clone()) {
            phrases.push(match item.start == list.start {
                true => item.start..list.end.min(item.end + 1),
                false => item.start - 1..item.end,
            });
        }
    }
    phrases.into_iter().filter(move |phrase| phrase.end <= length)
}

pub(super) fn covers(sites: &[Site], position: usize) -> bool {
    let next = sites.partition_point(|site| site.part.end <= position);
    sites.get(next).is_some_and(|site| site.part.contains(&position))
}

pub(super) fn remove<T>(items: &mut Vec<T>, positions: impl Iterator<Item = usize>) {
    let mut is_kept = vec![true; items.len()];
    positions.for_each(|position| is_kept[position] = false);
    let mut is_kept = is_kept.into_iter();
    items.retain(|_| is_kept.next() == Some(true));
}

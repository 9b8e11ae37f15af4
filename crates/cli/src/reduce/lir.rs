//! What the cuts must know of LIR. A value that is gone takes with it the operands, parameters and
//! arguments that name it, which only ever lightens the demands on an allocator.

use super::outline::{Block, Edge, Item};
use super::tokens::{Line, Token};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

type Values<'a> = HashSet<&'a str>;

/// The words that end an instruction's operands or its targets.
const CLAUSES: [&str; 5] = ["calls", "returns", "clobbers", "safepoint", "->"];

fn is_numbered(word: &str, prefix: char) -> bool {
    word.strip_prefix(prefix).is_some_and(|digits| digits.parse::<u32>().is_ok())
}

pub(super) fn is_label(line: &Line<'_>) -> bool {
    is_numbered(line.at(0), 'b') && matches!(line.at(1), ":" | "(" | "cold" | "frequency")
}

/// From `start` up to the next of `ends`, or to the end of the line.
fn until(line: &Line<'_>, start: usize, ends: &[&str]) -> Range<usize> {
    let start = start.min(line.tokens.len());
    start..start + line.texts().skip(start).take_while(|text| !ends.contains(text)).count()
}

fn target_list(line: &Line<'_>) -> Range<usize> {
    until(line, line.find("->").map_or(usize::MAX, |at| at + 1), &CLAUSES)
}

/// An instruction's operands, or the copies of a parallel move.
pub(super) fn operand_list(line: &Line<'_>) -> Range<usize> {
    match line.at(0) {
        "move" => until(line, if line.find(",").is_some() { 1 } else { usize::MAX }, &[]),
        _ => until(line, 1, &CLAUSES),
    }
}

/// The name, such as `m0`, by which a safepoint shares its map, and where that stands.
fn map_name<'a>(line: &Line<'a>) -> Option<(&'a str, usize)> {
    let at = line.find("safepoint")? + 1;
    is_numbered(line.at(at), 'm').then(|| (line.at(at), at))
}

fn map_entries(line: &Line<'_>) -> Option<Range<usize>> {
    let before = map_name(line).map(|(_, at)| at).or(line.find("safepoint"))?;
    line.group(before + 1)
}

pub(super) fn edges(line: &Line<'_>) -> Vec<Range<usize>> {
    line.items(target_list(line))
}

pub(super) fn set_edges<'a>(line: &mut Line<'a>, mut edges: Vec<Option<Edge<'a>>>) {
    line.retain_items(target_list(line), |index, edge| {
        edges[index].take().map(|new| *edge = new).is_some()
    });
    if let Some(arrow) = line.find("->").filter(|_| target_list(line).is_empty()) {
        line.tokens.remove(arrow);
    }
}

/// A label's parameters, or an edge's arguments: the items of the bracket after the token `name`.
pub(super) fn bracketed(line: &Line<'_>, name: usize) -> Vec<Range<usize>> {
    line.group(name + 1).map_or(Vec::new(), |list| line.items(list))
}

/// Keeps some of [`bracketed`], and drops the bracket with the last of them.
fn retain_bracketed(line: &mut Line<'_>, name: usize, keep: impl Fn(usize) -> bool) {
    let Some(list) = line.group(name + 1) else { return };
    line.retain_items(list, |position, _| keep(position));
    if line.at(name + 2) == ")" {
        line.tokens.drain(name + 1..name + 3);
    }
}

/// Each value that the line defines, with its base if it is derived.
fn definitions<'a>(line: &Line<'a>) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    (0..line.tokens.len())
        .filter(|&at| line.at(at + 1) == ":" && is_numbered(line.at(at), 'v'))
        .map(|at| (line.at(at), (line.at(at + 2) == "derived").then(|| line.at(at + 4))))
}

fn defined<'a>(function: &Item<'a>) -> Values<'a> {
    function.lines().flat_map(definitions).map(|(value, _)| value).collect()
}

pub(super) fn retain_operands<'a>(line: &mut Line<'a>, keep: impl Fn(usize, &[Token<'a>]) -> bool) {
    // Tokens borrow their text.
    static NUMERALS: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..=u16::MAX).map(|it| it.to_string()).collect());
    let operands = line.items(operand_list(line)).into_iter().enumerate();
    let kept: Vec<_> =
        operands.filter(|it| keep(it.0, &line.tokens[it.1.clone()])).map(|it| it.0).collect();
    line.retain_items(operand_list(line), |position, operand| {
        if let Some(at) = operand.iter().position(|token| token.text == "reuse")
            && let Some(input) = operand.get(at + 2..at + 4)
            && let Ok(input) = input[0].text.parse::<u16>()
        {
            match kept.binary_search(&input.into()) {
                Ok(moved_to) => operand[at + 2].text = &NUMERALS[moved_to],
                Err(_) => drop(operand.splice(at..at + 4, [Token::spaced("any")])),
            }
        }
        // What is left of a group becomes a group of its own.
        let is_next = |[before, it]: &[Token<'_>; 2]| {
            it.text == "next" && !["=", ":", "(", "<-"].contains(&before.text)
        };
        if let Some(at) = operand.array_windows().position(is_next)
            && kept.binary_search(&position.wrapping_sub(1)).is_err()
        {
            operand[at + 1].text = "reg";
        }
        kept.binary_search(&position).is_ok()
    });
}

/// Removes the parameters for which `keep` is false, and their arguments.
pub(super) fn retain_parameters<'a>(function: &mut Item<'a>, keep: impl Fn(&'a str) -> bool) {
    let mut kept_by_block = HashMap::new();
    for Block { label, .. } in &mut function.blocks {
        let kept: Vec<_> = bracketed(label, 0).iter().map(|it| keep(label.at(it.start))).collect();
        if kept.contains(&false) {
            retain_bracketed(label, 0, |position| kept[position]);
            kept_by_block.insert(label.at(0), kept);
        }
    }
    for line in function.blocks.iter_mut().filter_map(|block| block.body.last_mut()) {
        for edge in edges(line).into_iter().rev() {
            if let Some(kept) = kept_by_block.get(line.at(edge.start)) {
                retain_bracketed(line, edge.start, |position| kept.get(position) == Some(&true));
            }
        }
    }
}

/// An instruction that defines a parameter in its place.
pub(super) fn definition_of<'a>(parameter: &[Token<'a>]) -> Line<'a> {
    let mut tokens =
        [&["op", "def"].map(Token::spaced), parameter, &[Token::spaced("any")]].concat();
    tokens[2].lead = " ";
    Line::instruction(tokens)
}

/// Makes room after `last` for the body of `block`, its only target. Gives each parameter of that
/// block with the value to stand for it.
pub(super) fn absorb<'a>(last: &mut Line<'a>, block: &Block<'a>) -> Vec<(&'a str, &'a str)> {
    let arguments = edges(last).first().map_or(Vec::new(), |edge| bracketed(last, edge.start));
    let pairs = bracketed(&block.label, 0).into_iter().zip(arguments);
    let renames = pairs.map(|(to, from)| (block.label.at(to.start), last.at(from.start))).collect();
    set_edges(last, vec![None]);
    renames
}

/// Removes from `function` all that needs a value which only `original` defines.
pub(super) fn repair<'a>(original: &Item<'a>, function: &mut Item<'a>) {
    keep_shared_maps(original, function);
    let mut lost = &defined(original) - &defined(function);
    while spread(function, &mut lost) {}
    retain_parameters(function, |parameter| !lost.contains(parameter));
    let is_intact = |tokens: &[Token<'_>]| !tokens.iter().any(|it| lost.contains(it.text));
    function.declarations.retain(|line| is_intact(&line.tokens));
    for block in &mut function.blocks {
        for line in block.body.iter_mut().filter(|line| !is_intact(&line.tokens)) {
            retain_operands(line, |_, operand| is_intact(operand));
            if let Some(map) = map_entries(line) {
                line.retain_items(map, |_, entry| is_intact(entry));
            }
        }
        block.body.retain(|line| {
            line.at(0) != "move" || (line.tokens.len() > 1 && is_intact(&line.tokens))
        });
    }
}

/// Gives the entries of a map whose safepoint is gone to the first that shared it.
fn keep_shared_maps<'a>(original: &Item<'a>, function: &mut Item<'a>) {
    let named = |line: &Line<'a>| {
        let ((name, at), entries) = map_name(line).zip(map_entries(line))?;
        Some((name, line.tokens[at + 1..=entries.end].to_vec()))
    };
    let mut lost: HashMap<_, _> = original.lines().filter_map(named).collect();
    function.lines().filter_map(named).for_each(|(name, _)| drop(lost.remove(name)));
    for line in function.blocks.iter_mut().flat_map(|block| &mut block.body) {
        if let Some((name, at)) = map_name(line)
            && let Some(entries) = lost.remove(name)
        {
            line.tokens.splice(at + 1..at + 1, entries);
        }
    }
}

/// Adds to `lost` the pointers whose base is, and the parameters that lack an argument. Says
/// whether there were any.
fn spread<'a>(function: &Item<'a>, lost: &mut Values<'a>) -> bool {
    let (count, indices) = (lost.len(), function.block_indices());
    for (value, base) in function.lines().flat_map(definitions) {
        if base.is_some_and(|base| lost.contains(base)) {
            lost.insert(value);
        }
    }
    for last in function.blocks.iter().filter_map(|block| block.body.last()) {
        for edge in edges(last) {
            let Some(&target) = indices.get(last.at(edge.start)) else { continue };
            let (label, arguments) = (&function.blocks[target].label, bracketed(last, edge.start));
            for (position, parameter) in bracketed(label, 0).into_iter().enumerate() {
                if arguments.get(position).is_none_or(|it| lost.contains(last.at(it.start))) {
                    lost.insert(label.at(parameter.start));
                }
            }
        }
    }
    lost.len() > count
}

//! What the cuts must know of HIR. Where a value is gone, a literal of its type stands in.

use super::Format;
use super::outline::{Block, Edge, Item};
use super::tokens::{Line, Token};
use phinch::hir::{Module, Repr};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// What takes the place of a value that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fill {
    /// Zero or false. An instruction that reads an object or an address goes too.
    Zero,
    /// One, true or null.
    One,
    /// An operand of the instruction that defined it, so that data still flows.
    Operand,
}

/// By name, how the functions of the original input hold things. Cuts keep names and types.
#[derive(Debug, Default)]
pub(crate) struct Types(HashMap<String, FunctionTypes>);

#[derive(Debug, Default)]
struct FunctionTypes {
    values: HashMap<String, Repr>,
    results: Vec<Option<Repr>>,
}

impl Types {
    pub(crate) fn of(module: &Module) -> Self {
        let functions = module.functions().map(|func| {
            let insts = func.blocks().iter().flat_map(|&block| func.insts(block));
            let values = insts.flat_map(|inst| func.results(inst)).chain(func.params());
            let named = |&value| Some((func.value_name(value)?.to_string(), func.repr(value)));
            let results = module.signature_of(func.id()).results().iter().map(|ty| ty.repr());
            let types = FunctionTypes {
                values: values.filter_map(named).collect(),
                results: results.collect(),
            };
            (module.function_name(func.id()).to_string(), types)
        });
        Self(functions.collect())
    }

    fn repr(&self, function: &str, value: &str) -> Repr {
        let known = self.0.get(bare(function)).and_then(|it| it.values.get(bare(value)));
        known.copied().unwrap_or(Repr::I64)
    }

    /// A terminator that leaves the function.
    fn exit(&self, function: &str) -> Vec<Token<'static>> {
        let results = self.0.get(bare(function)).map_or(&[][..], |it| &it.results);
        let literals: Option<Vec<_>> = results.iter().map(|&it| literal(it?, Fill::Zero)).collect();
        match literals {
            Some(all) => [vec![Token::spaced("return")], all.join(&Token::tight(","))].concat(),
            None => ["trap", "unreachable"].map(Token::spaced).into(),
        }
    }
}

fn bare(name: &str) -> &str {
    name.trim_start_matches(['%', '@']).trim_matches('"')
}

fn literal(repr: Repr, fill: Fill) -> Option<Vec<Token<'static>>> {
    let is_one = fill == Fill::One;
    let number = if is_one { "1" } else { "0" };
    let words: &[&str] = match repr {
        Repr::Bool => &[if is_one { "true" } else { "false" }],
        Repr::I64 => &[number],
        Repr::I32 => &["i32", number],
        Repr::F32 => &["f32", number],
        Repr::F64 => &["f64", number],
        Repr::Ptr if is_one => &["ptr", "0"],
        Repr::Object if is_one => &["null"],
        _ => return None,
    };
    Some(words.iter().map(|&word| Token::spaced(word)).collect())
}

pub(super) fn is_label(line: &Line<'_>) -> bool {
    line.at(1) == ":" && !line.at(0).starts_with('%')
}

/// The position of the word that names the operation, which is after the results.
fn operation(line: &Line<'_>) -> usize {
    line.find("=").map_or(0, |at| at + 1)
}

/// Where the operands end, and any origin or source position starts.
fn end(line: &Line<'_>) -> usize {
    ["at", "from"].iter().fold(line.tokens.len(), |end, &word| {
        end.checked_sub(2).filter(|&at| at > 1 && line.at(at) == word).unwrap_or(end)
    })
}

fn results<'a>(line: &Line<'a>) -> impl Iterator<Item = &'a str> {
    line.texts().take(operation(line)).filter(|text| text.starts_with('%'))
}

/// The positions of the values that it reads.
pub(super) fn uses(line: &Line<'_>) -> impl DoubleEndedIterator<Item = usize> {
    (operation(line)..line.tokens.len()).filter(|&at| line.at(at).starts_with('%'))
}

pub(super) fn shows_types(line: &Line<'_>) -> bool {
    line.at(0).starts_with('%') && line.texts().take(operation(line)).any(|text| text == ":")
}

/// A written type may be too narrow once an operand has changed.
pub(super) fn hide_types(line: &mut Line<'_>) {
    line.retain_items(0..operation(line) - 1, |_, result| {
        result.truncate(1);
        true
    });
}

pub(super) fn edges(line: &Line<'_>) -> Vec<Range<usize>> {
    let start = match line.at(0) {
        "jump" => 1,
        "branch" | "switch" => line.find(",").unwrap_or(usize::MAX),
        _ => usize::MAX,
    };
    let names = (start..end(line)).filter(|&at| !matches!(line.at(at), "," | "[" | "]"));
    names.map(|at| at..at + 1).collect()
}

/// A case that loses its edge goes where the last one that has an edge goes.
pub(super) fn set_edges<'a>(
    line: &mut Line<'a>,
    new: &[Option<Edge<'a>>],
    types: &Types,
    function: &str,
) {
    let targets: Vec<_> = new.iter().flatten().map(|edge| edge[0].text).collect();
    match targets.last() {
        None => line.tokens = types.exit(function),
        Some(&last) if targets.iter().all(|&it| it == last) => {
            line.tokens = ["jump", last].map(Token::spaced).into();
        }
        Some(&last) => {
            for (old, new) in edges(line).into_iter().zip(new) {
                line.tokens[old.start].text = new.as_ref().map_or(last, |edge| edge[0].text);
            }
        }
    }
}

/// The inputs, if the line is a phi.
fn phi_list(line: &Line<'_>) -> Option<Range<usize>> {
    let at = operation(line);
    (at > 0 && line.at(at) == "phi").then(|| at + 1..end(line))
}

/// Readies the body of `block` to follow that of its only predecessor.
pub(super) fn absorb(block: &mut Block<'_>) {
    for line in &mut block.body {
        if let Some(inputs) = phi_list(line).filter(|inputs| inputs.len() > 2) {
            line.tokens.splice(inputs.start - 1..inputs.start + 2, [Token::spaced("copy")]);
        }
    }
}

/// Calls each predecessor in a phi by the name of the block that absorbed it.
pub(super) fn relabel<'a>(line: &mut Line<'a>, names: &HashMap<&'a str, &'a str>) {
    for input in phi_list(line).map_or(Vec::new(), |inputs| line.items(inputs)) {
        let label = &mut line.tokens[input.start].text;
        *label = names.get(label).copied().unwrap_or(label);
    }
}

fn predecessors<'a>(function: &Item<'a>) -> HashMap<&'a str, Vec<&'a str>> {
    let mut predecessors: HashMap<_, Vec<_>> = HashMap::new();
    for block in &function.blocks {
        for edge in block.edges(Format::Hir) {
            let known = predecessors.entry(edge[0].text).or_default();
            if known.last() != Some(&block.name()) {
                known.push(block.name());
            }
        }
    }
    predecessors
}

/// Drops the inputs from edges that are gone. A new edge takes over one of them, or else the first.
/// A phi that was at fault in some other way stays so.
fn repair_phis<'a>(original: &Item<'a>, function: &mut Item<'a>) {
    let (before, after) = (predecessors(original), predecessors(function));
    for block in &mut function.blocks {
        let [before, after] =
            [&before, &after].map(|all| all.get(block.name()).map_or(&[][..], Vec::as_slice));
        if before == after {
            continue;
        }
        let old: HashSet<_> = before.iter().copied().collect();
        let gone = &old - &after.iter().copied().collect();
        for line in &mut block.body {
            let Some(list) = phi_list(line) else { continue };
            let inputs = line.items(list.clone());
            let model =
                inputs.iter().find(|it| gone.contains(line.at(it.start))).or(inputs.first());
            let Some(model) = model else { continue };
            let mut added = Vec::new();
            for &label in after.iter().filter(|&label| !old.contains(label)) {
                if !inputs.iter().any(|input| line.at(input.start) == label) {
                    added.extend([Token::tight(","), Token::spaced(label)]);
                    added.extend(&line.tokens[model.start + 1..model.end]);
                }
            }
            let list_end = list.end + added.len();
            line.tokens.splice(list.end..list.end, added);
            line.retain_items(list.start..list_end, |_, input| !gone.contains(input[0].text));
        }
    }
}

fn put<'a>(line: &mut Line<'a>, at: usize, mut tokens: Vec<Token<'a>>) {
    tokens[0].lead = line.tokens[at].lead;
    line.tokens.splice(at..=at, tokens);
}

/// Makes a literal of the value that is read at `at`.
pub(super) fn fill_use(line: &mut Line<'_>, at: usize, fill: Fill, types: &Types, function: &str) {
    if let Some(literal) = literal(types.repr(function, line.at(at)), fill) {
        put(line, at, literal);
    }
}

pub(super) fn computes_one_result(line: &Line<'_>) -> bool {
    results(line).count() == 1 && !matches!(line.at(operation(line)), "copy" | "const")
}

/// Makes the line's one result a copy of a literal.
pub(super) fn fill_result(line: &mut Line<'_>, types: &Types, function: &str) {
    if let Some(literal) = literal(types.repr(function, line.at(0)), Fill::One) {
        line.tokens.splice(operation(line).., [Token::spaced("copy")].into_iter().chain(literal));
    }
}

/// Mends the phis of `function`, and its uses of values that only `original` defines.
pub(super) fn repair<'a>(original: &Item<'a>, function: &mut Item<'a>, fill: Fill, types: &Types) {
    repair_phis(original, function);
    let name = function.name();
    loop {
        let stand_ins = stand_ins(original, function, fill, types);
        let mut has_removed = false;
        for block in &mut function.blocks {
            let mut left = block.body.len();
            block.body.retain_mut(|line| {
                left -= 1;
                for at in uses(line).rev().collect::<Vec<_>>() {
                    match stand_ins.get(line.at(at)) {
                        None => {}
                        Some(Some(tokens)) => put(line, at, tokens.clone()),
                        Some(None) if left == 0 => {
                            line.tokens = types.exit(name);
                            break;
                        }
                        Some(None) => {
                            has_removed = true;
                            return false;
                        }
                    }
                }
                true
            });
        }
        if !has_removed {
            return;
        }
    }
}

/// For each value that is gone, what to read in its place, if anything will do.
fn stand_ins<'a>(
    original: &Item<'a>,
    function: &Item<'a>,
    fill: Fill,
    types: &Types,
) -> HashMap<&'a str, Option<Vec<Token<'a>>>> {
    let defined: HashSet<_> =
        function.lines().flat_map(results).chain(function.head.texts()).collect();
    let repr = |value| types.repr(function.name(), value);
    let mut stand_ins: HashMap<_, Option<Vec<_>>> = HashMap::new();
    for line in original.lines() {
        for lost in results(line).filter(|value| !defined.contains(value)) {
            let operand = uses(line)
                .map(|at| line.at(at))
                .filter(|&operand| fill == Fill::Operand && repr(operand) == repr(lost))
                .find_map(|operand| match defined.contains(operand) {
                    true => Some(vec![Token::spaced(operand)]),
                    false => stand_ins.get(operand)?.clone(),
                });
            stand_ins.insert(lost, operand.or_else(|| literal(repr(lost), fill)));
        }
    }
    stand_ins
}

//! Cuts a failing function down to one that a person can read.
//!
//! Every cut only takes demands away, so a solvable function stays solvable. A cut that leaves the
//! function malformed, or a use without its def, is not kept.

use super::dominance::undominated_uses;
use super::draft::{Draft, rewritten};
use phinch_lir::{Block, Constraint, Function, Kind, Operand, RegisterSet};

/// The smallest function that it finds, by greedy cuts, for which `fails` still holds.
pub fn shrink(function: &Function, mut fails: impl FnMut(&Function) -> bool) -> Function {
    let mut smallest = function.clone();
    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        let mut draft = Draft::of(&smallest);
        // Later cuts come first: uses go before their defs, and earlier positions stay valid.
        for cut in cuts(&draft).into_iter().rev() {
            let mut candidate = draft.clone();
            if apply(&mut candidate, cut).is_some()
                && let Ok(function) = tidy(&mut candidate).build()
                && undominated_uses(&function).is_empty()
                && fails(&function)
            {
                (smallest, draft, has_shrunk) = (function, candidate, true);
            }
        }
    }
    smallest
}

/// What to take away. The numbers are a block and positions within it.
#[derive(Clone, Copy)]
enum Cut {
    Label(usize),
    Constant(usize),
    Block(usize),
    Hints(usize),
    Edge(usize, usize),
    Parameter(usize, usize),
    Instruction(usize, usize),
    Clobbers(usize, usize),
    Safepoint(usize, usize),
    Flags(usize, usize),
    Operand(usize, usize, usize),
}

fn cuts(draft: &Draft) -> Vec<Cut> {
    let mut cuts: Vec<_> = (0..draft.values.len()).map(Cut::Constant).collect();
    for (id, block) in draft.blocks.iter().enumerate() {
        cuts.extend((0..block.parameters.len()).map(|it| Cut::Parameter(id, it)));
        for (at, instruction) in block.instructions.iter().enumerate() {
            cuts.extend((0..instruction.operands.len()).map(|it| Cut::Operand(id, at, it)));
            cuts.push(Cut::Flags(id, at));
            cuts.extend([Cut::Clobbers(id, at), Cut::Safepoint(id, at), Cut::Instruction(id, at)]);
        }
        cuts.push(Cut::Hints(id));
    }
    cuts.extend((0..draft.blocks.len()).map(Cut::Block));
    for (id, block) in draft.blocks.iter().enumerate() {
        cuts.extend((0..block.targets.len()).map(|it| Cut::Edge(id, it)));
    }
    cuts.extend((0..draft.labels.len()).map(Cut::Label));
    cuts
}

/// `None` if there is nothing there to cut.
fn apply(draft: &mut Draft, cut: Cut) -> Option<()> {
    let blocks = &mut draft.blocks;
    match cut {
        Cut::Label(index) => remove(&mut draft.labels, index),
        Cut::Constant(index) => draft.values[index].1.take().map(drop),
        Cut::Block(id) => remove_block(draft, Block::new(id)),
        Cut::Hints(id) => {
            let block = blocks.get_mut(id)?;
            (block.frequency.take().is_some() | std::mem::take(&mut block.is_cold)).then_some(())
        }
        Cut::Edge(id, index) => remove(&mut blocks.get_mut(id)?.targets, index),
        Cut::Parameter(id, index) => {
            remove(&mut blocks.get_mut(id)?.parameters, index)?;
            let edges = blocks.iter_mut().flat_map(|it| &mut it.targets);
            edges.filter(|it| it.0.index() == id).try_for_each(|it| remove(&mut it.1, index))
        }
        Cut::Instruction(id, at) => remove(&mut blocks.get_mut(id)?.instructions, at),
        Cut::Clobbers(id, at) => {
            let clobbers = &mut blocks.get_mut(id)?.instructions.get_mut(at)?.clobbers;
            (std::mem::take(clobbers) != RegisterSet::EMPTY).then_some(())
        }
        Cut::Safepoint(id, at) => {
            let instruction = blocks.get_mut(id)?.instructions.get_mut(at)?;
            std::mem::take(&mut instruction.is_safepoint).then_some(())
        }
        Cut::Flags(id, at) => {
            let instruction = blocks.get_mut(id)?.instructions.get_mut(at)?;
            let was_call = std::mem::take(&mut instruction.is_call);
            (was_call | std::mem::take(&mut instruction.is_return)).then_some(())
        }
        Cut::Operand(id, at, index) => {
            remove_operand(&mut blocks.get_mut(id)?.instructions.get_mut(at)?.operands, index)
        }
    }
}

fn remove<T>(items: &mut Vec<T>, index: usize) -> Option<()> {
    (index < items.len()).then(|| drop(items.remove(index)))
}

/// `None` if a def is tied to it.
pub(super) fn remove_operand(operands: &mut Vec<Operand>, index: usize) -> Option<()> {
    remove(operands, index)?;
    // The rest of its group becomes a group of its own.
    if let Some(next) = operands.get_mut(index).filter(|it| it.constraint() == Constraint::Next) {
        *next = rewritten(*next, next.value()?, Constraint::Register);
    }
    for operand in operands {
        match operand.constraint() {
            Constraint::Tied(input) if usize::from(input) == index => return None,
            Constraint::Tied(input) if usize::from(input) > index => {
                *operand = rewritten(*operand, operand.value()?, Constraint::Tied(input - 1));
            }
            _ => {}
        }
    }
    Some(())
}

/// Edges into the block go where its first edge went, or nowhere.
fn remove_block(draft: &mut Draft, gone: Block) -> Option<()> {
    let onward = draft.blocks.get(gone.index())?.targets.iter().find(|it| it.0 != gone).cloned();
    if draft.entry == gone {
        draft.entry = onward.as_ref()?.0;
    }
    draft.blocks.remove(gone.index());
    draft.layout.retain(|&it| it != gone);
    let renumber = |it: &mut Block| *it = Block::new(it.index() - usize::from(*it > gone));
    for block in &mut draft.blocks {
        let targets = std::mem::take(&mut block.targets).into_iter();
        block.targets =
            targets.filter_map(|it| if it.0 == gone { onward.clone() } else { Some(it) }).collect();
        block.targets.iter_mut().for_each(|it| renumber(&mut it.0));
    }
    draft.layout.iter_mut().chain([&mut draft.entry]).for_each(renumber);
    Some(())
}

/// Drops what is said of values that are gone, and of instructions past the end.
fn tidy(draft: &mut Draft) -> &Draft {
    let mut is_defined: Vec<_> = draft.values.iter().map(|it| it.1.is_some()).collect();
    let mut count = 0;
    for block in &draft.blocks {
        let results = block.instructions.iter().flat_map(|it| it.results());
        results
            .chain(block.parameters.iter().copied())
            .for_each(|it| is_defined[it.index()] = true);
        count += block.instructions.len();
    }
    for (value, _) in draft.values.iter_mut().zip(&is_defined).filter(|(_, defined)| !**defined) {
        value.0 = Kind::Plain(phinch_lir::Class::FIRST);
    }
    for (.., end) in &mut draft.labels {
        *end = (*end).min(phinch_lir::Instruction::new(count));
    }
    draft.labels.retain(|&(_, value, start, end)| is_defined[value.index()] && start < end);
    draft
}

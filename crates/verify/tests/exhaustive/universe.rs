//! Every function, and every answer for it, that a few kinds of *piece* can make.
//!
//! A piece is an operand, a clobber, a safepoint or a move. Blocks, edges, phis, maps and the
//! instruction that ends each block are free.

use crate::choices::Choices;
use phinch_lir::{
    Allocation, Block, Builder, Edge, EdgeMove, Extent, Function, Instruction, Kind, Location,
    Machine, MapEntry, Operand, RegisterSet, SharedMap, Value,
};

/// Upper bounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) blocks: usize,
    pub(crate) phis: usize,
    pub(crate) pieces: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Piece {
    /// Of any value.
    Use(Operand),
    /// Of a new value of any kind.
    Def(Operand),
    Clobber(RegisterSet),
    Safepoint,
}

pub(crate) struct Universe {
    pub(crate) machine: Machine,
    /// A derived pointer may have any base.
    pub(crate) kinds: Vec<Kind>,
    /// The kinds of the constants that every function has.
    pub(crate) constants: Vec<Kind>,
    pub(crate) pieces: Vec<Piece>,
    /// Whether pieces may share an instruction.
    pub(crate) combines: bool,
    pub(crate) locations: Vec<Location>,
    pub(crate) extents: Vec<Extent>,
}

impl Universe {
    /// Fills `builder` with a function, which may be malformed, and gives the pieces left for moves.
    pub(crate) fn function(
        &self,
        size: Size,
        choices: &mut Choices,
        builder: &mut Builder,
    ) -> Option<usize> {
        let blocks = 1 + choices.below(size.blocks);
        let count = choices.below(size.pieces + 1);
        let pieces: Vec<_> =
            (0..count).map(|_| choices.pick(&self.pieces)).collect::<Option<_>>()?;
        let homes = ascending(choices, count, 0, blocks);
        let phi_count = if blocks > 1 { choices.below(size.phis + 1) } else { 0 };
        let phi_homes = ascending(choices, phi_count, 1, blocks);

        builder.reset(&self.machine, "f");
        builder.add_blocks(blocks);
        self.constants.iter().for_each(|&kind| _ = builder.constant(kind, 0));
        let defs = pieces.iter().filter(|it| matches!(it, Piece::Def(_))).count();
        let values: Vec<_> = (0..self.constants.len() + phi_count + defs).map(Value::new).collect();
        let (phis, results) = values[self.constants.len()..].split_at(phi_count);
        for _ in 0..phi_count + defs {
            builder.value(match choices.pick(&self.kinds)? {
                Kind::Derived(_) => Kind::Derived(choices.pick(&values)?),
                kind => kind,
            });
        }
        let phis_of =
            |block| phis.iter().zip(&phi_homes).filter(move |it| *it.1 == block).map(|it| *it.0);
        let (mut results, mut pieces) = (results.iter(), pieces.iter().zip(homes).peekable());
        for block in 0..blocks {
            builder.start(Block::new(block));
            phis_of(block).for_each(|phi| builder.parameter(phi));
            let (mut instruction, mut is_empty) = (builder.instruction(), true);
            while let Some((&piece, _)) = pieces.next_if(|it| it.1 == block) {
                if !(std::mem::take(&mut is_empty) || self.combines && choices.flip()) {
                    instruction = builder.instruction();
                }
                match piece {
                    Piece::Use(form) => instruction.operand(like(form, choices.pick(&values)?)),
                    Piece::Def(form) => instruction.operand(like(form, *results.next()?)),
                    Piece::Clobber(registers) => instruction.clobbers(registers),
                    Piece::Safepoint => instruction.safepoint(),
                };
            }
            // Where pieces combine, control flow is not the subject, and the function just ends.
            if self.combines {
                continue;
            }
            if !is_empty {
                instruction = builder.instruction();
            }
            for target in successors(choices, blocks) {
                let arguments: Option<Vec<_>> =
                    phis_of(target).map(|_| choices.pick(&values)).collect();
                instruction.target(Block::new(target), arguments?);
            }
        }
        Some(size.pieces - count)
    }

    /// Fills `answer`, with at most this many `moves`.
    pub(crate) fn answer(
        &self,
        function: &Function,
        moves: usize,
        choices: &mut Choices,
        answer: &mut Allocation,
    ) -> Option<()> {
        answer.clear();
        answer.extents.clone_from(&self.extents);
        let constants = (0..self.constants.len()).map(|it| Location::constant(Value::new(it)));
        let sources: Vec<_> = self.locations.iter().copied().chain(constants).collect();
        for _ in function.all_operands() {
            answer.locations.push(choices.pick(&sources)?);
        }
        let (instructions, count) = (function.instruction_count(), choices.below(moves + 1));
        let mut last = None;
        for place in ascending(choices, count, 0, instructions + function.edge_count()) {
            let (to, from) = (choices.pick(&self.locations)?, choices.pick(&sources)?);
            let with_previous = last.replace(place) == Some(place) && choices.flip();
            let class = match to.as_slot().and(from.as_slot()) {
                _ if to == from => return None,
                Some(_) => {
                    self.machine.classes().nth(choices.below(self.machine.classes().len() + 1))
                }
                None => None,
            };
            let mut copy = EdgeMove::new(Edge::new(place.wrapping_sub(instructions)), to, from);
            (copy.with_previous, copy.class) = (with_previous, class);
            match place < instructions {
                true => answer.moves.push(copy.before(Instruction::new(place))),
                false => answer.edge_moves.push(copy),
            }
        }
        self.maps(function, choices, answer)
    }

    /// Each location is listed under any name or not at all, or else the map is another's.
    fn maps(
        &self,
        function: &Function,
        choices: &mut Choices,
        answer: &mut Allocation,
    ) -> Option<()> {
        let safepoints: Vec<_> =
            function.all_instructions().filter(|&it| function.is_safepoint(it)).collect();
        for &at in &safepoints {
            let owner = choices.pick(&safepoints)?;
            if owner != at {
                answer.shared_maps.push(SharedMap::new(at, owner));
                continue;
            }
            for &location in &self.locations {
                let Some(value) = choices.below(function.value_count() + 1).checked_sub(1) else {
                    continue;
                };
                let base = match function.has_derived_pointers() {
                    true => self.locations.get(choices.below(self.locations.len() + 1)).copied(),
                    false => None,
                };
                answer.map_entries.push(MapEntry::derived(
                    at,
                    Value::new(value),
                    location,
                    base.unwrap_or_default(),
                ));
            }
        }
        let has_entries =
            |it: &SharedMap| answer.map_entries.iter().any(|entry| entry.at == it.owner);
        answer.shared_maps.iter().all(has_entries).then_some(())
    }
}

/// `count` numbers from `least` up to `end`, each no less than the one before.
fn ascending(choices: &mut Choices, count: usize, mut least: usize, end: usize) -> Vec<usize> {
    let next = |_| {
        least += choices.below(end - least);
        least
    };
    (0..count).map(next).collect()
}

/// Any set of at most two blocks.
fn successors(choices: &mut Choices, blocks: usize) -> impl Iterator<Item = usize> + use<> {
    let first = choices.below(blocks + 1);
    let second = if first < blocks { first + 1 + choices.below(blocks - first) } else { blocks };
    [first, second].into_iter().filter(move |&it| it < blocks)
}

fn like(form: Operand, value: Value) -> Operand {
    let mut operand = match form.is_def() {
        true => Operand::write(value, form.constraint()),
        false => Operand::read(value, form.constraint()),
    };
    if form.accepts_constant() {
        operand = operand.or_constant();
    }
    if form.is_late() { operand.late() } else { operand.early() }
}

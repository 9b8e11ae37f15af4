//! Finds a path on which a read goes wrong, and what it finds there.
//!
//! Needs: an allocation that the scan passed, and a read that the proof refuted.
//! Gives: the error. It follows the read backwards through every move, breadth first, so the path
//! is a shortest one. Only a wrong answer pays for this.

use crate::cause::{Cause, Found, MoveIndex, Read};
use crate::doubts::Reader;
use crate::error::Error;
use crate::flow::{Graph, Node, Part};
use crate::input::Input;
use crate::scan::{slot_written, step};
use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::ControlFlow::{self, Break, Continue};
use phinch_lir::{Block, Definition, Instruction, Location, Move, Register, Value};

/// The steps of an instruction that come before a read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Done {
    EarlyDefs,
    Clobbers,
    All,
}

/// What is being followed: for the read to be right, `location` must hold `value`.
#[derive(Clone, Copy)]
struct Trail<'a> {
    input: Input<'a>,
    location: Location,
    value: Value,
    /// The last safepoint before the read that omits the copy.
    omitted: Option<(Location, Instruction)>,
}

/// A move that a trail has come back through.
#[derive(Clone, Copy)]
struct Passed {
    index: MoveIndex,
    value: Value,
    /// Whether it runs before the safepoint that omits the copy.
    is_before_omission: bool,
}

/// How a read goes wrong.
struct Story {
    found: Found,
    path: Vec<Block>,
    moves: Vec<(MoveIndex, Value)>,
}

/// A trail ends with what is wrong, or with nothing if the value is found.
type Ending = ControlFlow<Option<Found>>;

#[cold]
pub(crate) fn misread(
    input: Input<'_>,
    graph: &Graph,
    reader: Reader,
    node: Node,
    sharer: Option<Instruction>,
) -> Error {
    let (read, instruction, location, done) = locate(input, reader, block(graph, node), sharer);
    let value = reader.value(input);
    let trail = Trail { input, location, value, omitted: None };
    let outcome = search(graph, trail, node, (instruction, done));
    debug_assert!(outcome.is_some(), "the proof refuted a read that no path gets wrong");
    let unknown = Story { found: Found::Unwritten(location), path: Vec::new(), moves: Vec::new() };
    let Story { found, path, moves } = outcome.unwrap_or(unknown);
    Error::at(input, instruction, Cause::WrongValue { read, value, location, found, path, moves })
}

fn locate(
    input: Input<'_>,
    reader: Reader,
    block: Option<Block>,
    sharer: Option<Instruction>,
) -> (Read, Instruction, Location, Done) {
    let Input { function, allocation } = input;
    let entries = &allocation.map_entries;
    match reader.read(input) {
        read @ Read::MapEntry(index) => {
            (read, sharer.unwrap_or(entries[index].at), entries[index].location, Done::Clobbers)
        }
        read @ Read::Base(index) => {
            (read, sharer.unwrap_or(entries[index].at), entries[index].base, Done::Clobbers)
        }
        Read::Operand(index) => {
            let mut instructions = block.into_iter().flat_map(|it| function.instructions(it));
            let at = instructions.find(|&it| function.operand_range(it).contains(&index));
            let at = at.unwrap_or_default();
            let done =
                if function.all_operands()[index].is_late() { Done::All } else { Done::EarlyDefs };
            let position = index - function.operand_range(at).start;
            (Read::Operand(position), at, allocation.locations[index], done)
        }
    }
}

fn block(graph: &Graph, node: Node) -> Option<Block> {
    match graph.part(node) {
        Part::Block(block) => Some(block),
        _ => None,
    }
}

fn search(graph: &Graph, trail: Trail<'_>, node: Node, read: (Instruction, Done)) -> Option<Story> {
    let function = trail.input.function;
    // Each with the index of the one that it leads to.
    let mut queue = vec![(node, trail, None)];
    let mut seen = BTreeSet::new();
    let mut positions = vec![0; function.value_count()];
    for &block in function.blocks() {
        (0..).zip(function.parameters(block)).for_each(|(at, it)| positions[it.index()] = at);
    }
    // The moves of the queue's item `i` are `passed[bounds[i]..bounds[i + 1]]`, the latest first.
    let (mut passed, mut bounds) = (Vec::new(), vec![0]);
    let mut next = 0;
    while let Some(&(node, mut trail, _)) = queue.get(next) {
        let ending = trail.part(graph.part(node), (next == 0).then_some(read), &mut passed);
        bounds.push(passed.len());
        match ending {
            Break(Some(found)) => {
                let way = || core::iter::successors(Some(next), |&index| queue[index].2);
                let path = way().filter_map(|it| block(graph, queue[it].0)).collect();
                let moves = way().flat_map(|it| passed[bounds[it]..bounds[it + 1]].iter().rev());
                let is_stale = matches!(found, Found::Stale { .. });
                let moves = moves.filter(|it| !(is_stale && it.is_before_omission));
                let moves = moves.map(|it| (it.index, it.value)).collect();
                return Some(Story { found, path, moves });
            }
            Break(None) => {}
            Continue(()) => {
                let parameters = block(graph, node).map_or(&[][..], |it| function.parameters(it));
                let position = Some(positions[trail.value.index()])
                    .filter(|&it| parameters.get(it) == Some(&trail.value));
                for arrival in graph.arrivals(node) {
                    let value =
                        position.map_or(trail.value, |it| function.arguments(arrival.edge)[it]);
                    if seen.insert((arrival.from, trail.location, value, trail.omitted.is_some())) {
                        queue.push((arrival.from, Trail { value, ..trail }, Some(next)));
                    }
                }
            }
        }
        next += 1;
    }
    None
}

impl Trail<'_> {
    /// Goes back through a node, from its end or from the read.
    fn part(
        &mut self,
        part: Part,
        read: Option<(Instruction, Done)>,
        passed: &mut Vec<Passed>,
    ) -> Ending {
        let Input { function, allocation } = self.input;
        if let Some(constant) = self.location.as_constant() {
            // It is the same everywhere, but the value wanted may have other names further back.
            let is_settled = constant == self.value || matches!(part, Part::Start);
            return if is_settled { self.arrive(constant) } else { Continue(()) };
        }
        match part {
            Part::Start => Break(Some(Found::Unwritten(self.location))),
            Part::Edge(edge) => {
                let first = allocation.edge_moves.partition_point(|it| it.edge < edge);
                let moves =
                    allocation.moves_on(edge).iter().map(|it| it.before(Instruction::default()));
                self.moves(&moves.collect::<Vec<_>>(), |it| MoveIndex::OnEdge(first + it), passed)
            }
            Part::Block(block) => {
                let (last, done) = read.unwrap_or((function.terminator(block), Done::All));
                for instruction in function.instructions(block).rev().filter(|&it| it <= last) {
                    self.instruction(
                        instruction,
                        if instruction == last { done } else { Done::All },
                    )?;
                    let first = allocation.moves.partition_point(|it| it.before < instruction);
                    let moves = allocation.moves_before(instruction);
                    self.moves(moves, |it| MoveIndex::Inline(first + it), passed)?;
                }
                Continue(())
            }
        }
    }

    fn instruction(&mut self, instruction: Instruction, done: Done) -> Ending {
        let Input { function, allocation } = self.input;
        let location = self.location;
        if done == Done::All {
            self.defs(instruction, true)?;
            let is_listed = || allocation.map(instruction).iter().any(|it| it.location == location);
            if function.is_safepoint(instruction) && !is_listed() {
                self.omitted.get_or_insert((location, instruction));
            }
        }
        let lost = *function.clobbers(instruction) | *function.machine().scratch();
        if done >= Done::Clobbers && location.as_register().is_some_and(|it| lost.contains(it)) {
            return Break(Some(Found::Clobbered { location, by: instruction }));
        }
        self.defs(instruction, false)
    }

    fn defs(&self, instruction: Instruction, is_late: bool) -> Ending {
        for (_, operand, value, location) in step(self.input, instruction, true, is_late) {
            let slot = slot_written(operand, location);
            if location == self.location || slot.map(Location::slot) == Some(self.location) {
                return self.arrive(value);
            }
            self.survive(location)?;
            self.survive(slot.map_or(Location::NONE, Location::slot))?;
        }
        Continue(())
    }

    /// Goes back through the moves at one place, and notes those that write over what is followed.
    fn moves(
        &mut self,
        moves: &[Move],
        index: impl Fn(usize) -> MoveIndex,
        passed: &mut Vec<Passed>,
    ) -> Ending {
        let mut first = moves.len();
        for copies in moves.chunk_by(|_, next| next.with_previous).rev() {
            first -= copies.len();
            // No two copies of a parallel move write over the same thing.
            let writes = |it: &Move| it.to == self.location || self.survive(it.to).is_break();
            if let Some(position) = copies.iter().position(writes) {
                let (index, is_before_omission) = (index(first + position), self.omitted.is_some());
                passed.push(Passed { index, value: self.value, is_before_omission });
                self.copy(copies[position])?;
            }
        }
        Continue(())
    }

    fn copy(&mut self, Move { to, from, class, .. }: Move) -> Ending {
        if to != self.location {
            return self.survive(to);
        }
        let class = to.as_register().map(Register::class).or(from.as_slot().and(class));
        if class.is_some_and(|it| it != self.input.function.class(self.value)) {
            return Break(Some(Found::WrongClass(to)));
        }
        self.location = from;
        // A parameter may be another name for a constant; anything else is settled here.
        let is_parameter =
            matches!(self.input.function.definition(self.value), Definition::Parameter(_));
        match from.as_constant() {
            Some(constant) if !is_parameter => self.arrive(constant),
            _ => Continue(()),
        }
    }

    /// Goes back past a write to another location.
    fn survive(&self, written: Location) -> Ending {
        if let Some((register, by)) = self.location.as_register().zip(written.as_register())
            && self.input.function.machine().overlaps(by).contains(register)
        {
            return Break(Some(Found::Overwritten { register, by }));
        }
        let Some((slot, by)) = self.location.as_slot().zip(written.as_slot()) else {
            return Continue(());
        };
        match self.input.allocation.extent(slot).zip(self.input.allocation.extent(by)) {
            Some((one, other))
                if u64::from(one.offset.max(other.offset)) < one.end().min(other.end()) =>
            {
                Break(Some(Found::Overlapped { slot, by }))
            }
            _ => Continue(()),
        }
    }

    /// Ends at the place where `held` was put into the location.
    fn arrive(&self, held: Value) -> Ending {
        if held != self.value {
            return Break(Some(Found::Value(held)));
        }
        let omitted = self.omitted.filter(|_| self.input.function.is_collected(held));
        Break(omitted.map(|(location, safepoint)| Found::Stale { location, safepoint }))
    }
}

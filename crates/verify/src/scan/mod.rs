//! One pass over the allocated code, which checks every rule that needs no knowledge of paths.
//!
//! Needs: lists that can be read, and nodes in a sound order.
//! Gives: that constraints hold and that moves and maps are well made; what each register holds at
//! the end of each node; the timeline of the slots; and as *doubts*, the reads that did not plainly
//! find their value.

mod maps;
mod moves;
mod operands;
mod plain;

pub(crate) use operands::{slot_written, step};

use crate::content::Content;
use crate::flow::{Graph, Node, Part};
use crate::registers::Registers;
use crate::slots::Slots;
use crate::timeline::Timeline;
use crate::{Cause, Error, Input, JOIN_LIMIT};
use alloc::vec::Vec;
use core::ops::Range;
use phinch_lir::{Block, Class, Instruction, Location, Register, RegisterSet, Value};

/// A read in `node` that finds `content`, which has yet to be shown to be `value`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Doubt {
    pub(crate) content: Content,
    pub(crate) value: Value,
    pub(crate) node: Node,
    /// An index into the operands, followed by two places for each map entry: itself, and its base.
    pub(crate) reader: u32,
}

/// A reference that its safepoint's map must list outside `location`, and does not by that name.
#[derive(Clone, Debug)]
pub(crate) struct TiedReference {
    pub(crate) at: Instruction,
    pub(crate) node: Node,
    pub(crate) operand: usize,
    pub(crate) value: Value,
    pub(crate) location: Location,
    roots: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scan {
    pub(crate) registers: Registers,
    pub(crate) slots: Slots,
    pub(crate) timeline: Timeline,
    doubts: Vec<Doubt>,
    tied_references: Vec<TiedReference>,
    /// What the maps of `tied_references` list.
    roots: Vec<(Location, Content)>,
    /// The slots that one instruction defines, each with its operand.
    defined_slots: Vec<(u32, usize)>,
    /// The locations in which one map lists references, sorted.
    bases: Vec<Location>,
}

impl Scan {
    pub(crate) fn run(&mut self, input: Input<'_>, graph: &Graph) -> Result<(), Error> {
        let machine = input.function.machine();
        self.registers.reset(input);
        self.slots.reset(input);
        self.timeline.reset();
        self.doubts.clear();
        self.tied_references.clear();
        self.roots.clear();
        let mut classes = [u8::MAX; Register::COUNT];
        for class in machine.classes() {
            machine
                .preference(class)
                .iter()
                .for_each(|it| classes[it.index()] = class.index() as u8);
        }
        let mut scanner = Scanner {
            classes,
            input,
            scan: self,
            known: *machine.registers(),
            allocatable: *machine.allocatable(),
            has_scratch: !machine.scratch().is_empty(),
            node: Node::START,
            block: input.function.entry(),
            next_move: 0,
            next_entry: 0,
            fixed_uses: None,
        };
        let (reachable, unreachable) = graph.parts().split_at(graph.reachable());
        reachable.iter().try_for_each(|&part| scanner.node(graph, part))?;
        let (doubts, tied) = (scanner.scan.doubts.len(), scanner.scan.tied_references.len());
        unreachable.iter().try_for_each(|&part| scanner.node(graph, part))?;
        self.doubts.truncate(doubts);
        self.tied_references.truncate(tied);
        self.timeline.finish(&self.slots);
        if self.registers.join_count() > JOIN_LIMIT {
            let what = "blocks with several predecessors";
            return Err(Error::anywhere(input, Cause::TooLarge { what, limit: JOIN_LIMIT }));
        }
        Ok(())
    }

    pub(crate) fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    pub(crate) fn tied_references(&self) -> &[TiedReference] {
        &self.tied_references
    }

    /// The references in the map that must hold `tied`.
    pub(crate) fn roots(&self, tied: &TiedReference) -> &[(Location, Content)] {
        &self.roots[tied.roots.clone()]
    }
}

struct Scanner<'a> {
    input: Input<'a>,
    scan: &'a mut Scan,
    known: RegisterSet,
    allocatable: RegisterSet,
    /// By register: the index of its class if it is allocatable, and otherwise that of no class.
    classes: [u8; Register::COUNT],
    has_scratch: bool,
    node: Node,
    /// The block met last.
    block: Block,
    next_move: usize,
    next_entry: usize,
    /// The registers of which this instruction has a fixed use.
    fixed_uses: Option<(Instruction, RegisterSet)>,
}

impl Scanner<'_> {
    #[inline]
    fn node(&mut self, graph: &Graph, part: Part) -> Result<(), Error> {
        self.scan.registers.enter(self.node, graph.arrivals(self.node));
        match part {
            Part::Start => {}
            Part::Block(block) => self.block(block)?,
            Part::Edge(edge) => self.edge_moves(edge)?,
        }
        self.scan.registers.leave();
        self.scan.timeline.leave();
        self.node = Node::new(self.node.index() + 1);
        Ok(())
    }

    #[inline]
    fn block(&mut self, block: Block) -> Result<(), Error> {
        let Input { function, allocation } = self.input;
        let first = function.first_instruction(block);
        if first.index() != function.instructions(self.block).indices().end {
            self.next_move = allocation.moves.partition_point(|it| it.before < first);
            self.next_entry = allocation.map_entries.partition_point(|it| it.at < first);
        }
        self.block = block;
        for instruction in function.instructions(block) {
            self.moves_before(instruction)?;
            let outcome = match self.plain(instruction) {
                Ok(true) => continue,
                Ok(false) => self.instruction(instruction),
                Err(cause) => Err(cause),
            };
            outcome.map_err(|cause| Error::at(self.input, instruction, cause))?;
        }
        Ok(())
    }

    /// What a valid location holds now, for a reader that takes it as `class`.
    #[inline(always)]
    fn content(&mut self, location: Location, class: Class) -> Content {
        if let Some(register) = location.as_register() {
            self.scan.registers.get(register)
        } else if let Some(slot) = location.as_slot() {
            let slot = self.scan.slots.index(self.input, slot);
            self.scan.timeline.read(slot, class)
        } else {
            location.as_constant().map_or(Content::NOTHING, Content::value)
        }
    }

    /// Reads `value` from a valid location. See [`Doubt::reader`].
    #[inline]
    fn read(&mut self, location: Location, value: Value, reader: usize) {
        let content = self.content(location, self.input.function.class(value));
        if content != Content::value(value) {
            self.scan.doubts.push(Doubt { content, value, node: self.node, reader: reader as u32 });
        }
    }

    /// The constant that `location` stands for, if the function has it.
    fn constant(&self, location: Location) -> Option<Value> {
        let function = self.input.function;
        let exists = |it: &Value| it.index() < function.value_count();
        location.as_constant().filter(exists).filter(|&it| function.constant(it).is_some())
    }

    fn fits(&self, slot: u32, class: Class) -> bool {
        self.scan.slots.get(slot).size >= self.input.function.machine().slot_size(class)
    }
}

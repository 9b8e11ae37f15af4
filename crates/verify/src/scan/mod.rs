//! One pass over the allocated code, which checks every rule that needs no knowledge of paths.
//!
//! Needs: lists that can be read, and nodes in a sound order.
//! Gives: that constraints hold and that moves and maps are well made; what each register holds at
//! the end of each node; the timeline of the slots; and as *doubts*, the reads that did not plainly
//! find their value.

mod classes;
mod maps;
mod moves;
mod operands;
mod plain;

pub(crate) use operands::{slot_written, step};

use crate::cause::Cause;
use crate::content::Content;
use crate::doubts::{Doubt, Doubts, Reader};
use crate::error::Error;
use crate::flow::{Flow, Node, Part};
use crate::input::{Input, JOIN_LIMIT};
use crate::registers::Registers;
use crate::repeats::Repeats;
use crate::slots::Slots;
use crate::timeline::Timeline;
use alloc::vec::Vec;
use classes::Classes;
use core::ops::Range;
use phinch_lir::{Block, Class, Instruction, Location, Register, RegisterSet, Slot, Value};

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
    pub(crate) doubts: Doubts,
    pub(crate) repeats: Repeats,
    classes: Classes,
    tied_references: Vec<TiedReference>,
    /// What the maps of `tied_references` list.
    roots: Vec<(Location, Content)>,
    /// The slots that one instruction or parallel move writes, each with its operand or copy.
    written_slots: Vec<(u32, usize)>,
    /// What one parallel move has read.
    in_flight: Vec<(Location, Class, Content)>,
    /// The locations in which one map lists references, sorted.
    bases: Vec<Location>,
}

impl Scan {
    pub(crate) fn run(&mut self, input: Input<'_>, flow: &Flow) -> Result<(), Error> {
        let (machine, graph) = (input.function.machine(), &flow.graph);
        let nodes = graph.parts().len();
        self.registers.reset(input, nodes);
        self.slots.reset(input);
        self.timeline.reset(nodes);
        self.doubts.reset(nodes);
        self.tied_references.clear();
        self.roots.clear();
        self.repeats.reset();
        self.classes.reset(machine);
        let mut scanner = Scanner {
            input,
            flow,
            scan: self,
            known: *machine.registers(),
            allocatable: *machine.allocatable(),
            has_scratch: !machine.scratch().is_empty(),
            node: Node::START,
            block: input.function.entry(),
            end: usize::MAX,
            moved: 0,
            next_move: 0,
            next_entry: 0,
            shared_entries: 0,
            fixed_uses: None,
        };
        scanner.nodes()?;
        self.tied_references.retain(|tied| tied.node.index() < graph.reachable());
        self.timeline.finish(&self.slots);
        if self.registers.join_count() > JOIN_LIMIT {
            let what = "blocks with several predecessors";
            return Err(Error::anywhere(input, Cause::TooLarge { what, limit: JOIN_LIMIT }));
        }
        Ok(())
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
    flow: &'a Flow,
    scan: &'a mut Scan,
    known: RegisterSet,
    allocatable: RegisterSet,
    has_scratch: bool,
    node: Node,
    /// The block met last, and the instruction after it.
    block: Block,
    end: usize,
    /// The next move, and the instruction that it comes before.
    next_move: usize,
    moved: usize,
    next_entry: usize,
    /// How many entries have been read for a safepoint that is not theirs.
    shared_entries: usize,
    /// The registers of which this instruction has a fixed use.
    fixed_uses: Option<(Instruction, RegisterSet)>,
}

impl Scanner<'_> {
    #[inline(never)]
    fn nodes(&mut self) -> Result<(), Error> {
        self.flow.graph.parts().iter().try_for_each(|&part| self.node(part))
    }

    #[inline(always)]
    fn node(&mut self, part: Part) -> Result<(), Error> {
        self.scan.registers.enter(self.node, self.flow.graph.arrivals(self.node));
        match part {
            Part::Start => {}
            Part::Block(block) => self.block(block)?,
            Part::Edge(edge) => self.edge_moves(edge)?,
        }
        self.scan.registers.leave(self.node);
        self.scan.timeline.leave();
        self.scan.doubts.leave();
        self.node = Node::new(self.node.index() + 1);
        Ok(())
    }

    #[inline(always)]
    fn block(&mut self, block: Block) -> Result<(), Error> {
        let function = self.input.function;
        let Range { start: mut next, end } = function.instructions(block).indices();
        if next != self.end {
            self.seek(Instruction::new(next));
        }
        (self.block, self.end) = (block, end);
        while next < end {
            if next == self.moved {
                self.inline_moves(Instruction::new(next))?;
            }
            let stop = end.min(self.moved);
            next = self.plain_run(next..stop);
            if next < stop {
                let at = Instruction::new(next);
                self.instruction(at).map_err(|cause| Error::at(self.input, at, cause))?;
                next += 1;
            }
        }
        Ok(())
    }

    /// Finds the places in the sorted lists for a block that does not follow the last one.
    #[inline(never)]
    fn seek(&mut self, first: Instruction) {
        let allocation = self.input.allocation;
        self.next_move = allocation.moves.partition_point(|it| it.before < first);
        self.moved =
            allocation.moves.get(self.next_move).map_or(usize::MAX, |it| it.before.index());
        self.next_entry = allocation.map_entries.partition_point(|it| it.at < first);
    }

    #[inline(never)]
    fn lose_scratch(&mut self) {
        self.scan.registers.clobber(self.input.function.machine().scratch());
    }

    /// What a valid location holds now, for a reader that takes it as `class`.
    #[inline(always)]
    fn content(&mut self, location: Location, class: Class) -> Content {
        if let Some(register) = location.as_register() {
            self.scan.registers.get(register)
        } else if let Some(slot) = location.as_slot() {
            self.load(slot, class)
        } else {
            location.as_constant().map_or(Content::NOTHING, Content::value)
        }
    }

    #[inline(always)]
    fn load(&mut self, slot: Slot, class: Class) -> Content {
        let Scan { slots, timeline, .. } = self.scan;
        let slot = slots.index(self.input, slot);
        timeline.read((self.input.function, slots, &self.flow.tree), slot, class)
    }

    /// Reads `value` from a valid location.
    #[inline]
    fn read(&mut self, location: Location, value: Value, reader: Reader) {
        let content = self.content(location, self.input.function.class(value));
        self.scan.doubts.add_if(content != Content::value(value), Doubt { content, reader });
    }

    /// The constant that `location` stands for, if the function has it.
    fn constant(&self, location: Location) -> Option<Value> {
        let function = self.input.function;
        let exists = |it: &Value| it.index() < function.value_count();
        location.as_constant().filter(exists).filter(|&it| function.constant(it).is_some())
    }

    #[inline(always)]
    fn may_store(&self, slot: u32, class: Class) -> bool {
        self.scan.slots.get(slot).room >= self.input.function.machine().slot_size(class)
    }

    /// Adds a register to those that are written at once. False if it overlaps one of them.
    fn write_once(&self, written: &mut RegisterSet, register: Register) -> bool {
        let is_apart = !written.contains(register);
        *written = *written | *self.input.function.machine().overlaps(register);
        written.insert(register);
        is_apart
    }
}

//! Puts a [`Cause`] into words, with the names that the function's text form uses.

use crate::cause::{Cause, EntryFault, Found, List, MoveFault, MoveIndex, Read};
use crate::input::Input;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use phinch_lir::{Block, Constraint, Instruction, Location, Value};

/// A longer path is shown by its two ends.
const BLOCKS_SHOWN: usize = 16;

pub(crate) fn describe(input: Input<'_>, at: Option<Instruction>, cause: &Cause) -> String {
    let words = Words { input, at: at.unwrap_or_default() };
    match *cause {
        Cause::WrongValue { read, value, location, found, ref path, .. } => format!(
            "{}, but {} holds {}, on the path {}",
            words.read(read, value, location),
            words.location(location),
            words.found(found),
            words.path(path)
        ),
        Cause::Constraint { operand, location: Location::NONE } => {
            format!("{} has no location", words.operand(operand))
        }
        Cause::Constraint { operand, location } if words.is_next(operand) => format!(
            "{} cannot be in {}: it needs the allocatable register after {}",
            words.operand(operand),
            words.location(location),
            words.location_of(operand - 1)
        ),
        Cause::Constraint { operand, location } => {
            format!("{} cannot be in {}", words.operand(operand), words.location(location))
        }
        Cause::SharedLocation { operands: [first, second] } => format!(
            "{} in {} and {} in {} overwrite each other",
            words.operand(first),
            words.location_of(first),
            words.operand(second),
            words.location_of(second)
        ),
        Cause::ClobberedDef { operand } => format!(
            "{} is in {}, which the instruction clobbers; only a fixed late def may be",
            words.operand(operand),
            words.location_of(operand)
        ),
        Cause::SlotTooSmall { operand, slot } => {
            format!("{} is in {slot:?}, which is too small for its class", words.operand(operand))
        }
        Cause::UnnamedSlot { operand, slot } => format!(
            "{} is in {slot:?}, and so writes a slot of the client's that no operand names",
            words.operand(operand)
        ),
        Cause::SharedMap { .. } => "only a safepoint without entries can share a map, and only \
                                    that of a safepoint with entries"
            .into(),
        Cause::Move { index, fault } => format!("{} {}", words.copy(index), move_fault(fault)),
        Cause::MapEntry { index, fault } => words.entry(index, fault),
        Cause::TiedReferenceUnrooted { operand } => format!(
            "{} is tied to a result that is no reference, so the map must list it somewhere other \
             than {}",
            words.operand(operand),
            words.location_of(operand)
        ),
        Cause::LocationCount { expected, found } => {
            format!("the allocation has {found} location(s) for {expected} operand(s)")
        }
        Cause::Unsorted { list, index } => {
            format!("item {index} of the allocation's {} is out of order", name(list))
        }
        Cause::OutOfRange { list, index } => {
            format!("item {index} of the allocation's {} lies outside the function", name(list))
        }
        Cause::TooLarge { what, limit } => format!("the verifier takes at most {limit} {what}"),
    }
}

struct Words<'a> {
    input: Input<'a>,
    at: Instruction,
}

impl Words<'_> {
    fn location(&self, location: Location) -> String {
        let function = self.input.function;
        match location.as_register() {
            Some(register) if !function.machine().registers().contains(register) => {
                format!("{register:?}")
            }
            _ => function.show_location(location).to_string(),
        }
    }

    fn operand(&self, position: usize) -> String {
        let operand = self.input.function.operands(self.at)[position];
        format!("operand {position} (`{}`)", self.input.function.show_operand(operand))
    }

    fn is_next(&self, position: usize) -> bool {
        self.input.function.operands(self.at)[position].constraint() == Constraint::Next
    }

    fn location_of(&self, position: usize) -> String {
        let Input { function, allocation } = self.input;
        self.location(allocation.operand_locations(function, self.at)[position])
    }

    fn instruction(&self, instruction: Instruction) -> String {
        let name = self.input.function.instruction_name(instruction);
        format!("instruction {} (`{name}`)", instruction.index())
    }

    fn read(&self, read: Read, value: Value, location: Location) -> String {
        let function = self.input.function;
        let (value, location) = (function.show_value(value), self.location(location));
        match read {
            Read::Operand(position) => format!("operand {position} reads {value} from {location}"),
            Read::MapEntry(_) => format!("the map lists {value} in {location}"),
            Read::Base(index) => {
                let derived = function.show_value(self.input.allocation.map_entries[index].value);
                format!("the map has {value}, the base of {derived}, in {location}")
            }
        }
    }

    fn found(&self, found: Found) -> String {
        match found {
            Found::Value(value) => self.input.function.show_value(value).to_string(),
            Found::Unwritten(location) => {
                format!("nothing ({} is never written)", self.location(location))
            }
            Found::Clobbered { location, by } => {
                format!("nothing ({} clobbers {})", self.instruction(by), self.location(location))
            }
            Found::Overlapped { slot, by } => {
                format!("nothing (a write to {by:?} overlaps {slot:?})")
            }
            Found::Overwritten { register, by } => {
                let [register, by] = [register, by].map(|it| self.location(it.into()));
                format!("nothing (a write to {by} overlaps {register})")
            }
            Found::WrongClass(slot) if slot.as_slot().is_some() => {
                format!("nothing (it is moved to {slot:?} as another class)")
            }
            Found::WrongClass(register) => {
                format!("nothing (it passes through {}, of another class)", self.location(register))
            }
            Found::Stale { location, safepoint } => format!(
                "a stale copy (the map of {} omits {})",
                self.instruction(safepoint),
                self.location(location)
            ),
        }
    }

    fn path(&self, path: &[Block]) -> String {
        let join = |blocks: &[Block]| {
            let names = blocks.iter().map(|&it| self.input.function.show_block(it).to_string());
            names.collect::<Vec<_>>().join(" -> ")
        };
        if path.len() <= BLOCKS_SHOWN {
            return join(path);
        }
        let (start, end) = (&path[..BLOCKS_SHOWN / 2], &path[path.len() - BLOCKS_SHOWN / 2..]);
        format!("{} -> ({} more) -> {}", join(start), path.len() - BLOCKS_SHOWN, join(end))
    }

    fn copy(&self, index: MoveIndex) -> String {
        let Input { function, allocation } = self.input;
        let show = |to, from| format!("`move {} <- {}`", self.location(to), self.location(from));
        match index {
            MoveIndex::Inline(index) => {
                show(allocation.moves[index].to, allocation.moves[index].from)
            }
            MoveIndex::OnEdge(index) => {
                let copy = allocation.edge_moves[index];
                let target = function.show_block(function.target(copy.edge));
                format!("{} on the edge to {target}", show(copy.to, copy.from))
            }
        }
    }

    fn entry(&self, index: usize, fault: EntryFault) -> String {
        let entry = self.input.allocation.map_entries[index];
        let reason = match fault {
            EntryFault::NoSafepoint => "the instruction is not a safepoint".into(),
            EntryFault::NotReference => "that is neither a reference nor a derived pointer".into(),
            EntryFault::BadLocation => "no reference can be there".into(),
            EntryFault::Duplicate => "it lists that location already".into(),
            EntryFault::UnwantedBase => "it gives a base, and a reference has none".into(),
            EntryFault::BaseNotListed if entry.base == Location::NONE => "it gives no base".into(),
            EntryFault::BaseNotListed => {
                format!("it lists no reference in {}, the base", self.location(entry.base))
            }
        };
        format!("{}, but {reason}", self.read(Read::MapEntry(index), entry.value, entry.location))
    }
}

fn move_fault(fault: MoveFault) -> &'static str {
    match fault {
        MoveFault::BadSource => "reads no register of this machine, slot or constant",
        MoveFault::BadDestination => "writes no register of this machine or slot",
        MoveFault::SlotToSlot => {
            "goes from a slot to a slot, and gives no class, as `s0:CLASS` would"
        }
        MoveFault::CrossesClasses => "goes from one class to another",
        MoveFault::WritesReserved => {
            "writes a reserved register of which the next instruction has no fixed use"
        }
        MoveFault::SlotTooSmall => "writes a slot that is too small for the class",
        MoveFault::WritesUnnamedSlot => "writes a slot of the client's that no operand names",
        MoveFault::SharedDestination => "writes over another copy of the same parallel move",
    }
}

fn name(list: List) -> &'static str {
    match list {
        List::Moves => "moves",
        List::EdgeMoves => "edge moves",
        List::MapEntries => "map entries",
        List::Extents => "extents",
        List::SharedMaps => "shared maps",
    }
}

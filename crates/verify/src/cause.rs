//! The rules that an allocation can break, as data.

use alloc::vec::Vec;
use phinch_lir::{Block, Instruction, Location, Register, Slot, Value};

/// The rule that an allocation breaks. An `operand` is a position among the operands of the
/// instruction at the [site](crate::Error::site).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// On some path a read does not find its value.
    #[non_exhaustive]
    WrongValue {
        /// What reads.
        read: Read,
        /// The value wanted.
        value: Value,
        /// Where it is looked for.
        location: Location,
        /// What is there instead.
        found: Found,
        /// The blocks that run, in order, from the one where the location's content comes from to
        /// the one that reads it.
        path: Vec<Block>,
        /// The moves on that path that spoil the content or bring it to the read, in the order that
        /// they run. Each has the name that the value wanted goes by there, as phis rename it.
        moves: Vec<(MoveIndex, Value)>,
    },
    /// An operand's location does not meet its constraint.
    #[non_exhaustive]
    Constraint {
        /// The operand.
        operand: usize,
        /// Its location.
        location: Location,
    },
    /// Two defs of one instruction share a location, or have locations that overlap.
    #[non_exhaustive]
    SharedLocation {
        /// The two defs.
        operands: [usize; 2],
    },
    /// A def that is not both late and fixed is in a register that its instruction clobbers.
    #[non_exhaustive]
    ClobberedDef {
        /// The def.
        operand: usize,
    },
    /// A def is in a slot whose extent is smaller than its class's slot size.
    #[non_exhaustive]
    SlotTooSmall {
        /// The def.
        operand: usize,
        /// The slot.
        slot: Slot,
    },
    /// A def writes a slot of the client's that no operand of the function names, or one that
    /// overlaps such a slot.
    #[non_exhaustive]
    UnnamedSlot {
        /// The def.
        operand: usize,
        /// The slot.
        slot: Slot,
    },
    /// No machine could make this move, or it may not.
    #[non_exhaustive]
    Move {
        /// The move.
        index: MoveIndex,
        /// What is wrong with it.
        fault: MoveFault,
    },
    /// An entry of a reference map is wrong whatever its location holds.
    #[non_exhaustive]
    MapEntry {
        /// Its index in [`Allocation::map_entries`](phinch_lir::Allocation::map_entries).
        index: usize,
        /// What is wrong with it.
        fault: EntryFault,
    },
    /// An instruction shares a map, but is no safepoint or has entries of its own, or the owner has
    /// none.
    #[non_exhaustive]
    SharedMap {
        /// Its index in [`Allocation::shared_maps`](phinch_lir::Allocation::shared_maps).
        index: usize,
    },
    /// At a safepoint a reference is tied to a result that is none, and the map does not list it in
    /// another location.
    #[non_exhaustive]
    TiedReferenceUnrooted {
        /// The use of the reference.
        operand: usize,
    },
    /// The allocation does not have one location for each operand.
    #[non_exhaustive]
    LocationCount {
        /// The number of operands.
        expected: usize,
        /// The number of locations.
        found: usize,
    },
    /// A list is not sorted, or gives one slot two extents or one safepoint two maps.
    #[non_exhaustive]
    Unsorted {
        /// The list.
        list: List,
        /// The first item that is out of order.
        index: usize,
    },
    /// An item is for an instruction or edge that the function lacks.
    #[non_exhaustive]
    OutOfRange {
        /// The list.
        list: List,
        /// The item.
        index: usize,
    },
    /// The input is past [`JOIN_LIMIT`](crate::JOIN_LIMIT) or [`SIZE_LIMIT`](crate::SIZE_LIMIT).
    #[non_exhaustive]
    TooLarge {
        /// What it has too many of.
        what: &'static str,
        /// How many it may have.
        limit: usize,
    },
}

/// Something that reads a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Read {
    /// The use at this position among its instruction's operands.
    Operand(usize),
    /// The collector, for the entry at this index in
    /// [`Allocation::map_entries`](phinch_lir::Allocation::map_entries).
    MapEntry(usize),
    /// The collector, for the base of the derived pointer that the entry at this index lists.
    Base(usize),
}

/// What a location holds in place of the value wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Found {
    /// Another value.
    Value(Value),
    /// Nothing: it is, or is a copy of, this location, which was never written.
    Unwritten(Location),
    /// Nothing: an instruction destroyed it.
    #[non_exhaustive]
    Clobbered {
        /// Where the content was at the time: a clobbered register or a scratch register.
        location: Location,
        /// The instruction.
        by: Instruction,
    },
    /// Nothing: it was in a slot when another that overlaps it was written.
    #[non_exhaustive]
    Overlapped {
        /// The slot that it was in.
        slot: Slot,
        /// The slot written.
        by: Slot,
    },
    /// Nothing: it was in a register when another that overlaps it was written.
    #[non_exhaustive]
    Overwritten {
        /// The register that it was in.
        register: Register,
        /// The register written.
        by: Register,
    },
    /// What is left of a value that was moved to this location as another class.
    WrongClass(Location),
    /// The address that the object had before a collection.
    #[non_exhaustive]
    Stale {
        /// Where the copy was at the time.
        location: Location,
        /// The safepoint whose map omits that location.
        safepoint: Instruction,
    },
}

/// One of an allocation's moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MoveIndex {
    /// The one at this index in [`Allocation::moves`](phinch_lir::Allocation::moves).
    Inline(usize),
    /// The one at this index in [`Allocation::edge_moves`](phinch_lir::Allocation::edge_moves).
    OnEdge(usize),
}

/// What is wrong with a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MoveFault {
    /// It reads something that is no register of the machine, no slot and no constant.
    BadSource,
    /// It writes something that is no register of the machine and no slot.
    BadDestination,
    /// It goes from a slot to a slot, and gives no class of this machine.
    SlotToSlot,
    /// It goes from one class to another.
    CrossesClasses,
    /// It writes a reserved register of which the next instruction has no fixed use.
    WritesReserved,
    /// It writes a slot whose extent is smaller than the class's slot size.
    SlotTooSmall,
    /// It writes a slot of the client's that no operand names, or one that overlaps such a slot.
    WritesUnnamedSlot,
    /// Another copy of its parallel move writes the same location, or one that overlaps it.
    SharedDestination,
}

/// What is wrong with an entry of a reference map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryFault {
    /// Its instruction is not a safepoint.
    NoSafepoint,
    /// Its value is neither a reference nor a derived pointer.
    NotReference,
    /// Its location is neither a register of the first class nor a slot.
    BadLocation,
    /// The map lists its location already.
    Duplicate,
    /// It is for a reference, yet gives a base.
    UnwantedBase,
    /// It is for a derived pointer, and the map lists no reference where it says the base is.
    BaseNotListed,
}

/// One of the lists of an [`Allocation`](phinch_lir::Allocation).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum List {
    /// `moves`.
    Moves,
    /// `edge_moves`.
    EdgeMoves,
    /// `map_entries`.
    MapEntries,
    /// `extents`.
    Extents,
    /// `shared_maps`.
    SharedMaps,
}

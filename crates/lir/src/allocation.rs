//! The answer to an allocation problem.

use crate::{
    Edge, EdgeMove, Function, Instruction, Location, Move, Register, RegisterSet, Slot, Value,
};
use alloc::vec::Vec;

/// One location that the collector reads and rewrites at a safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapEntry {
    /// The safepoint. Others may [share](SharedMap) its map.
    pub at: Instruction,
    /// The reference or derived pointer there.
    pub value: Value,
    /// The location.
    pub location: Location,
    /// For a derived pointer, a location in the same map that holds its base; the collector keeps
    /// the distance between the two. [`Location::NONE`] for a reference.
    pub base: Location,
}

impl MapEntry {
    /// An entry for a reference.
    #[inline]
    pub const fn reference(at: Instruction, value: Value, location: Location) -> Self {
        Self::derived(at, value, location, Location::NONE)
    }

    /// An entry for a derived pointer.
    #[inline]
    pub const fn derived(
        at: Instruction,
        value: Value,
        location: Location,
        base: Location,
    ) -> Self {
        Self { at, value, location, base }
    }
}

/// Says that a safepoint has the same map as another, so that the entries are stored once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedMap {
    /// The safepoint, which has no entries of its own.
    pub at: Instruction,
    /// A safepoint, earlier or later, that has entries.
    pub owner: Instruction,
}

impl SharedMap {
    /// `at` has the map of `owner`.
    #[inline]
    pub const fn new(at: Instruction, owner: Instruction) -> Self {
        Self { at, owner }
    }
}

/// Where a slot lies in the spill area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The slot.
    pub slot: Slot,
    /// Its first byte.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

impl Extent {
    /// `size` bytes at `offset`, for `slot`.
    #[inline]
    pub const fn new(slot: Slot, offset: u32, size: u32) -> Self {
        Self { slot, offset, size }
    }

    /// The byte after its last.
    #[inline]
    pub const fn end(&self) -> u64 {
        self.offset as u64 + self.size as u64
    }
}

/// Where a [labelled](crate::DebugLabel) value is as each of a run of instructions starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DebugLocation {
    /// The client's label.
    pub label: u32,
    /// The first instruction of the run.
    pub start: Instruction,
    /// The instruction after its last.
    pub end: Instruction,
    /// Where the value is.
    pub location: Location,
}

impl DebugLocation {
    /// `label` is in `location` from `start` up to `end`.
    #[inline]
    pub const fn new(label: u32, start: Instruction, end: Instruction, location: Location) -> Self {
        Self { label, start, end, location }
    }
}

/// How much code an allocation adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Copies from register to register.
    pub moves: usize,
    /// Copies from a slot.
    pub loads: usize,
    /// Copies to a slot.
    pub stores: usize,
    /// Constants put into a register.
    pub constants: usize,
    /// Edges that need a new block.
    pub split_edges: usize,
}

/// Any allocator's answer for a [`Function`]. It is plain data, right or wrong: the verifier judges
/// it. The methods that look things up expect the stated orders.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// The location of each of [`Function::all_operands`].
    pub locations: Vec<Location>,
    /// Sorted by instruction; those before one instruction run one after another, unless they say
    /// that they are parallel.
    pub moves: Vec<Move>,
    /// Sorted by edge; those of one edge run in the same way.
    pub edge_moves: Vec<EdgeMove>,
    /// The reference maps, sorted by safepoint.
    pub map_entries: Vec<MapEntry>,
    /// The safepoints whose maps are stored under another's name, sorted. [`map`](Self::map) sees
    /// through them. Phinch's allocator shares maps only when asked to.
    pub shared_maps: Vec<SharedMap>,
    /// Sorted by slot. A slot without an extent, such as a fixed one, is storage of its own that is
    /// wide enough for whatever it is given. Phinch gives every spill slot an extent, aligned to
    /// its size rounded up to a power of two.
    pub extents: Vec<Extent>,
    /// Sorted by label and instruction; the runs of one label do not overlap.
    pub debug_locations: Vec<DebugLocation>,
}

impl Allocation {
    /// Empties it, keeping the memory.
    pub fn clear(&mut self) {
        self.locations.clear();
        self.moves.clear();
        self.edge_moves.clear();
        self.map_entries.clear();
        self.shared_maps.clear();
        self.extents.clear();
        self.debug_locations.clear();
    }

    /// The locations of an instruction's operands; none if the answer is too short to have them.
    #[inline]
    pub fn operand_locations(&self, function: &Function, instruction: Instruction) -> &[Location] {
        self.locations.get(function.operand_range(instruction)).unwrap_or(&[])
    }

    /// The moves that run before an instruction.
    pub fn moves_before(&self, instruction: Instruction) -> &[Move] {
        run(&self.moves, instruction, |it| it.before)
    }

    /// The moves for which an edge needs a new block.
    pub fn moves_on(&self, edge: Edge) -> &[EdgeMove] {
        run(&self.edge_moves, edge, |it| it.edge)
    }

    /// The reference map of a safepoint.
    pub fn map(&self, safepoint: Instruction) -> &[MapEntry] {
        let owner = self.map_owner(safepoint);
        let rest = &self.map_entries[self.map_entries.partition_point(|it| it.at < owner)..];
        // Maps are mostly short, but a shared one may be long and asked for at every safepoint.
        let mut bound = 8;
        while rest.get(bound).is_some_and(|it| it.at == owner) {
            bound *= 2;
        }
        &rest[..rest[..bound.min(rest.len())].partition_point(|it| it.at == owner)]
    }

    /// The safepoint under whose name the map of this one is stored: itself, unless it shares one.
    #[inline]
    pub fn map_owner(&self, safepoint: Instruction) -> Instruction {
        run(&self.shared_maps, safepoint, |it| it.at).first().map_or(safepoint, |it| it.owner)
    }

    /// Where a slot lies in the spill area.
    pub fn extent(&self, slot: Slot) -> Option<Extent> {
        run(&self.extents, slot, |it| it.slot).first().copied()
    }

    /// The size of the spill area in bytes.
    pub fn spill_size(&self) -> u64 {
        self.extents.iter().map(Extent::end).max().unwrap_or(0)
    }

    /// The registers that defs and moves write, and those that overlap them. A prologue saves the
    /// callee-saved ones among them.
    pub fn written_registers(&self, function: &Function) -> RegisterSet {
        // The last entry takes all that is no register, since nothing could predict a branch.
        let mut written = [false; Register::COUNT + 1];
        let mut note =
            |to: Location, is_def: bool| written[to.index().min(Register::COUNT)] |= is_def;
        let operands = function.all_operands().iter().zip(&self.locations);
        operands.for_each(|(operand, &location)| note(location, operand.is_def()));
        self.copies().for_each(|it| note(it.to, true));
        let machine = function.machine();
        machine.with_overlaps(machine.registers().iter().filter(|it| written[it.index()]).collect())
    }

    /// How much code it adds.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for Move { to, from, .. } in self.copies() {
            counts.loads += usize::from(to.as_slot().is_some() && from.as_slot().is_some());
            *match (to.as_slot(), from.as_slot(), from.as_constant()) {
                (Some(_), ..) => &mut counts.stores,
                (_, Some(_), _) => &mut counts.loads,
                (.., Some(_)) => &mut counts.constants,
                _ => &mut counts.moves,
            } += 1;
        }
        counts.split_edges =
            self.edge_moves.chunk_by(|left, right| left.edge == right.edge).count();
        counts
    }

    /// All moves, wherever they run.
    pub(crate) fn copies(&self) -> impl Iterator<Item = Move> {
        let on_edges = self.edge_moves.iter().map(|it| it.before(Instruction::default()));
        self.moves.iter().copied().chain(on_edges)
    }
}

/// The items of a sorted list that have this key.
fn run<T, K: Ord>(items: &[T], wanted: K, key: impl Fn(&T) -> K) -> &[T] {
    let rest = &items[items.partition_point(|item| key(item) < wanted)..];
    &rest[..rest.iter().take_while(|item| key(item) == wanted).count()]
}

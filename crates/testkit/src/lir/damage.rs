//! Makes one small mistake in an answer. Some mistakes do no harm: the simulator says which.

use super::{one_in, pick};
use fastrand::Rng;
use phinch_lir::{
    Allocation, Class, Function, Instruction, Location, MapEntry, SharedMap, Slot, Value,
};

/// A kind of mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Damage {
    /// A move is left out.
    DropMove,
    /// A move goes the other way.
    ReverseMove,
    /// A move changes places with the next.
    ReorderMoves,
    /// A move has another source or target.
    MisdirectMove,
    /// An operand has another location.
    WrongLocation,
    /// A slot lies over another.
    OverlapSlots,
    /// A map entry is left out.
    DropEntry,
    /// A map has one entry more.
    AddEntry,
    /// A map entry has another location.
    MoveEntry,
    /// A derived pointer has another base, or none.
    WrongBase,
    /// A parallel move is cut in two, or two are made one.
    RegroupMoves,
    /// A move from slot to slot has another class, or none.
    WrongClass,
    /// A safepoint shares the map of the one before it.
    ShareMap,
}

impl Damage {
    /// Every kind.
    pub const ALL: [Self; 13] = [
        Self::DropMove,
        Self::ReverseMove,
        Self::ReorderMoves,
        Self::MisdirectMove,
        Self::WrongLocation,
        Self::OverlapSlots,
        Self::DropEntry,
        Self::AddEntry,
        Self::MoveEntry,
        Self::WrongBase,
        Self::RegroupMoves,
        Self::WrongClass,
        Self::ShareMap,
    ];

    /// Whether only a [restyled](super::restyle) answer has a place for it.
    pub(super) fn needs_restyling(self) -> bool {
        self == Self::WrongClass
    }
}

/// `allocation` with one mistake of this kind, if it has a place for one. Debug locations are left
/// out, since they are no part of whether the code is right.
pub fn damage(
    function: &Function,
    allocation: &Allocation,
    kind: Damage,
    random: &mut Rng,
) -> Option<Allocation> {
    let mut answer = allocation.clone();
    answer.debug_locations.clear();
    let locations = Locations::of(function, allocation);
    match kind {
        Damage::DropMove => {
            let index = index(random, answer.moves.len() + answer.edge_moves.len())?;
            match index.checked_sub(answer.moves.len()) {
                Some(index) => drop(answer.edge_moves.remove(index)),
                None => drop(answer.moves.remove(index)),
            }
        }
        Damage::ReverseMove | Damage::ReorderMoves | Damage::MisdirectMove => {
            change_move(&mut answer, kind, &locations, random)?;
        }
        Damage::WrongLocation => {
            let location = random.choice(&mut answer.locations)?;
            *location = locations.other_than(*location, random)?;
        }
        Damage::OverlapSlots => {
            let other = pick(random, &answer.extents)?;
            let extent = random.choice(&mut answer.extents).filter(|it| it.slot != other.slot)?;
            extent.offset = other.offset + random.u32(..other.size.max(1));
        }
        Damage::DropEntry => {
            answer.map_entries.remove(index(random, answer.map_entries.len())?);
        }
        Damage::AddEntry => add_entry(function, &mut answer, &locations, random)?,
        Damage::MoveEntry => {
            let entry = random.choice(&mut answer.map_entries)?;
            entry.location = locations.other_than(entry.location, random)?;
        }
        Damage::WrongBase => {
            let derived = answer.map_entries.iter_mut().filter(|it| it.base != Location::NONE);
            let entry = random.choice(derived.collect::<Vec<_>>())?;
            entry.base = match random.u32(..4) {
                0 => Location::NONE,
                1 => locations.other_than(entry.base, random)?,
                _ => pick(random, allocation.map(entry.at))?.location,
            };
        }
        Damage::RegroupMoves => {
            let on_edges = answer.edge_moves.iter_mut().map(|it| &mut it.with_previous);
            let flags = answer.moves.iter_mut().map(|it| &mut it.with_previous).chain(on_edges);
            *random.choice(flags.collect::<Vec<_>>())? ^= true;
        }
        Damage::WrongClass => {
            let on_edges = answer.edge_moves.iter_mut().map(|it| (it.to, it.from, &mut it.class));
            let moves = answer.moves.iter_mut().map(|it| (it.to, it.from, &mut it.class));
            let moves =
                moves.chain(on_edges).filter(|it| it.0.as_slot().and(it.1.as_slot()).is_some());
            *random.choice(moves.collect::<Vec<_>>())?.2 = Class::new(random.usize(..5));
        }
        Damage::ShareMap => {
            let safepoints = safepoints(function);
            let [earlier, at] = *random.choice(safepoints.array_windows())?;
            let owner = allocation.map_owner(earlier);
            answer.map_entries.retain(|it| it.at != at);
            answer.shared_maps.retain(|it| it.at != at && it.owner != at);
            answer.shared_maps.push(SharedMap::new(at, owner));
            answer.shared_maps.sort_by_key(|it| it.at);
            answer.map(at).first()?;
        }
    }
    Some(answer)
}

fn index(random: &mut Rng, length: usize) -> Option<usize> {
    random.choice(0..length)
}

fn safepoints(function: &Function) -> Vec<Instruction> {
    let instructions = (0..function.instruction_count()).map(Instruction::new);
    instructions.filter(|&it| function.is_safepoint(it)).collect()
}

fn change_move(
    answer: &mut Allocation,
    kind: Damage,
    locations: &Locations,
    random: &mut Rng,
) -> Option<()> {
    let on_edges = answer.edge_moves.iter_mut().map(|it| (&mut it.to, &mut it.from));
    let moves = answer.moves.iter_mut().map(|it| (&mut it.to, &mut it.from));
    let mut moves: Vec<_> = moves.chain(on_edges).collect();
    let index = index(random, moves.len())?;
    match (kind, &mut moves[index..]) {
        (Damage::ReverseMove, [(to, from), ..]) => std::mem::swap(*to, *from),
        (Damage::ReorderMoves, [first, second, ..]) => {
            std::mem::swap(first.0, second.0);
            std::mem::swap(first.1, second.1);
        }
        (Damage::MisdirectMove, [(to, from), ..]) => {
            let end = if random.bool() { to } else { from };
            **end = locations.other_than(**end, random)?;
        }
        _ => return None,
    }
    Some(())
}

/// The hardest entries to judge are those that are right somewhere else, so most are copies.
fn add_entry(
    function: &Function,
    answer: &mut Allocation,
    locations: &Locations,
    random: &mut Rng,
) -> Option<()> {
    let at = answer.map_owner(pick(random, &safepoints(function))?);
    let mut entry = match pick(random, &answer.map_entries) {
        Some(elsewhere) if random.bool() => elsewhere,
        _ => {
            let operand = index(random, answer.locations.len())?;
            let value: Value = function.all_operands()[operand].value()?;
            MapEntry::reference(at, value, answer.locations[operand])
        }
    };
    entry.at = at;
    if entry.location.as_constant().is_some() || one_in(random, 4) {
        entry.location = locations.other_than(entry.location, random)?;
    }
    let position = answer.map_entries.partition_point(|it| it.at <= at);
    answer.map_entries.insert(position, entry);
    Some(())
}

/// Every register, and every slot that an answer uses.
struct Locations(Vec<Location>);

impl Locations {
    fn of(function: &Function, allocation: &Allocation) -> Self {
        let spill_slots = allocation.extents.last().map_or(0, |it| it.slot.index() + 1);
        let slots = (0..=spill_slots.max(function.fixed_slot_count())).map(Slot::new);
        let registers = function.machine().registers().iter().map(Location::register);
        Self(registers.chain(slots.map(Location::slot)).collect())
    }

    /// Usually one of the same sort, which no constraint gives away.
    fn other_than(&self, location: Location, random: &mut Rng) -> Option<Location> {
        let sort = |it: Location| it.as_register().map(|register| register.class());
        let is_any_sort = one_in(random, 5);
        let fits = |&it: &Location| it != location && (is_any_sort || sort(it) == sort(location));
        pick(random, &self.0.iter().copied().filter(fits).collect::<Vec<_>>())
    }
}

//! The simulated registers and stack.

use phinch_lir::{Allocation, Class, Function, Location, Move, Register, Slot, Value};
use std::iter::successors;

/// Whether two locations are the same or share storage.
pub(in crate::lir) fn overlap(
    function: &Function,
    allocation: &Allocation,
    one: Location,
    other: Location,
) -> bool {
    let extent = |it: Location| allocation.extent(it.as_slot()?);
    match (one.as_register().zip(other.as_register()), extent(one).zip(extent(other))) {
        (Some((one, other)), _) => {
            is_inside(function, one, other) || is_inside(function, other, one)
        }
        (_, Some((one, other))) => {
            u64::from(one.offset.max(other.offset)) < one.end().min(other.end())
        }
        _ => one == other,
    }
}

fn is_inside(function: &Function, part: Register, whole: Register) -> bool {
    successors(Some(part), |&it| function.machine().whole(it)).any(|it| it == whole)
}

/// What a value is on one run. Every def that executes makes a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Datum {
    /// The value whose def made it.
    pub(super) origin: Value,
    /// Unique to that execution of the def; 0 for a constant.
    pub(super) serial: u64,
    /// The serial of the movable object that it points at or into.
    pub(super) object: Option<u64>,
}

impl Datum {
    pub(super) fn constant(origin: Value) -> Self {
        Self { origin, serial: 0, object: None }
    }
}

/// What a location holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Content {
    pub(super) datum: Datum,
    /// Every object moves in every collection, so a pointer is right only for the heap as it was
    /// after this many of them. Any other address is poison.
    pub(super) collections: u64,
}

pub(super) struct Storage<'a> {
    function: &'a Function,
    /// By location.
    contents: Vec<Option<Content>>,
    /// By slot: its size, and the other slots that share a byte with it.
    slots: Vec<(u32, Vec<Slot>)>,
    /// By register: its parts, and those that it is in.
    relatives: Vec<Vec<Register>>,
}

impl<'a> Storage<'a> {
    pub(super) fn new(function: &'a Function, allocation: &Allocation) -> Self {
        let count = allocation.extents.last().map_or(0, |it| it.slot.index() + 1);
        let mut slots = vec![(u32::MAX, Vec::new()); count];
        let mut extents = allocation.extents.clone();
        extents.sort_by_key(|it| it.offset);
        for (index, extent) in extents.iter().enumerate() {
            slots[extent.slot.index()].0 = extent.size;
            let later = extents[index + 1..].iter();
            for other in later.take_while(|it| u64::from(it.offset) < extent.end()) {
                slots[extent.slot.index()].1.push(other.slot);
                slots[other.slot.index()].1.push(extent.slot);
            }
        }
        let machine = function.machine();
        let mut relatives = vec![Vec::new(); Register::COUNT];
        for part in machine.registers().iter() {
            for whole in successors(machine.whole(part), |&it| machine.whole(it)) {
                relatives[part.index()].push(whole);
                relatives[whole.index()].push(part);
            }
        }
        Self { function, contents: vec![None; Register::COUNT + count], slots, relatives }
    }

    pub(super) fn clear(&mut self) {
        self.contents.fill(None);
    }

    pub(super) fn read(&self, location: Location) -> Option<Content> {
        match location.as_constant() {
            Some(value) => Some(Content { datum: Datum::constant(value), collections: 0 }),
            None => self.contents.get(location.index()).copied().flatten(),
        }
    }

    /// Empties one register and no other: an instruction's clobbers name all that it destroys.
    pub(super) fn clobber(&mut self, register: Register) {
        self.contents[register.index()] = None;
    }

    /// Runs the moves at one place.
    pub(super) fn run(&mut self, moves: &[Move]) {
        for parallel in moves.chunk_by(|_, next| next.with_previous) {
            let carried = |copy: &Move| {
                let class = copy.to.as_slot().and(copy.from.as_slot()).and(copy.class);
                let fits = |it: &Content| {
                    class.is_none_or(|class| class == self.function.class(it.datum.origin))
                };
                self.read(copy.from).filter(fits)
            };
            let contents: Vec<_> = parallel.iter().map(carried).collect();
            parallel.iter().zip(contents).for_each(|(copy, content)| self.write(copy.to, content));
        }
    }

    /// What does not fit, in a register of another class or too small a slot, is lost.
    pub(super) fn write(&mut self, location: Location, mut content: Option<Content>) {
        let class = content.map_or(Class::FIRST, |it| self.function.class(it.datum.origin));
        if location.as_register().is_some_and(|it| it.class() != class) {
            content = None;
        }
        if let Some(register) = location.as_register() {
            self.relatives[register.index()].iter().for_each(|it| self.contents[it.index()] = None);
        }
        if let Some((size, overlapping)) =
            location.as_slot().and_then(|it| self.slots.get(it.index()))
        {
            overlapping.iter().for_each(|&it| self.contents[Location::slot(it).index()] = None);
            content = content.filter(|_| self.function.machine().slot_size(class) <= *size);
        }
        if self.contents.len() <= location.index() {
            self.contents.resize(location.index() + 1, None);
        }
        self.contents[location.index()] = content;
    }
}

//! The simulated registers and stack.

use phinch_lir::{Allocation, Class, Function, Location, Register, Slot, Value};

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
        Self { function, contents: vec![None; Register::COUNT + count], slots }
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

    /// What does not fit, in a register of another class or too small a slot, is lost.
    pub(super) fn write(&mut self, location: Location, mut content: Option<Content>) {
        let class = content.map_or(Class::FIRST, |it| self.function.class(it.datum.origin));
        if location.as_register().is_some_and(|it| it.class() != class) {
            content = None;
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

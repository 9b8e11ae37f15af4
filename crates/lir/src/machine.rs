//! The description of a target's registers.

use crate::text::{is_word, numbered};
use crate::{Class, Register, RegisterSet, Subset, limits};
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::iter::successors;

/// A target's register classes. Cloning is cheap. Make one with a [`MachineBuilder`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine(Arc<Description>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Description {
    classes: Vec<ClassData>,
    names: BTreeMap<Register, String>,
    subsets: Vec<(String, RegisterSet)>,
    registers: RegisterSet,
    allocatable: RegisterSet,
    callee_saved: RegisterSet,
    scratch: RegisterSet,
    /// The register that each part is directly in.
    wholes: BTreeMap<Register, Register>,
    /// By register. Empty if none overlaps.
    overlaps: Vec<RegisterSet>,
}

impl Description {
    /// The registers that `part` is in, from the narrowest to the widest.
    fn around(&self, part: Register) -> impl Iterator<Item = Register> {
        successors(self.wholes.get(&part), |it| self.wholes.get(it)).copied()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct ClassData {
    name: String,
    slot_size: u32,
    preference: Vec<Register>,
}

impl Machine {
    /// Its classes, in order.
    #[inline]
    pub fn classes(&self) -> impl ExactSizeIterator<Item = Class> + Clone + use<> {
        (0..self.0.classes.len() as u8).map(Class::from_low_bits)
    }

    /// The name of a class; `?` for one that the machine lacks.
    pub fn class_name(&self, class: Class) -> &str {
        self.0.classes.get(class.index()).map_or("?", |data| &data.name)
    }

    /// The bytes that a value of `class` takes on the stack.
    #[inline]
    pub fn slot_size(&self, class: Class) -> u32 {
        self.0.classes.get(class.index()).map_or(0, |data| data.slot_size)
    }

    /// The allocatable registers of `class`, most preferred first.
    #[inline]
    pub fn preference(&self, class: Class) -> &[Register] {
        self.0.classes.get(class.index()).map_or(&[], |data| &data.preference)
    }

    /// Every register, allocatable or not.
    #[inline]
    pub fn registers(&self) -> &RegisterSet {
        &self.0.registers
    }

    /// The registers that the allocator hands out.
    #[inline]
    pub fn allocatable(&self) -> &RegisterSet {
        &self.0.allocatable
    }

    /// The registers that cost a save and a restore when a function first writes them.
    #[inline]
    pub fn callee_saved(&self) -> &RegisterSet {
        &self.0.callee_saved
    }

    /// The registers outside allocation that moves may use between instructions.
    #[inline]
    pub fn scratch(&self) -> &RegisterSet {
        &self.0.scratch
    }

    /// Whether any register is a [part](MachineBuilder::part) of another.
    #[inline]
    pub fn has_overlaps(&self) -> bool {
        !self.0.overlaps.is_empty()
    }

    /// The other registers that a write to this one destroys: its parts, theirs, and those that it
    /// is in. None is of its own class.
    #[inline]
    pub fn overlaps(&self, register: Register) -> &RegisterSet {
        self.0.overlaps.get(register.index()).unwrap_or(&RegisterSet::EMPTY)
    }

    /// These registers, and those that [overlap](Self::overlaps) any of them.
    #[inline]
    pub fn with_overlaps(&self, registers: RegisterSet) -> RegisterSet {
        if !self.has_overlaps() {
            return registers;
        }
        registers.iter().fold(registers, |all, it| all | *self.overlaps(it))
    }

    /// The register of which this one is directly a part.
    pub fn whole(&self, part: Register) -> Option<Register> {
        self.0.wholes.get(&part).copied()
    }

    /// The registers that `part` is in, from the narrowest to the widest.
    pub(crate) fn around(&self, part: Register) -> impl Iterator<Item = Register> {
        self.0.around(part)
    }

    /// The name of a register; `?` for one that the machine lacks.
    pub fn register_name(&self, register: Register) -> &str {
        self.0.names.get(&register).map_or("?", |name| name)
    }

    /// The register of this name.
    pub fn register_named(&self, name: &str) -> Option<Register> {
        self.0.names.iter().find(|(_, known)| *known == name).map(|(&register, _)| register)
    }

    /// Its subsets, in order.
    pub fn subsets(&self) -> impl Iterator<Item = Subset> + use<> {
        (0..self.0.subsets.len()).map(|index| Subset(index as u8))
    }

    /// The members of a subset; none for one that the machine lacks.
    #[inline]
    pub fn subset(&self, subset: Subset) -> &RegisterSet {
        self.0.subsets.get(usize::from(subset.0)).map_or(&RegisterSet::EMPTY, |(_, set)| set)
    }

    /// The name of a subset; `?` for one that the machine lacks.
    pub fn subset_name(&self, subset: Subset) -> &str {
        self.0.subsets.get(usize::from(subset.0)).map_or("?", |(name, _)| name)
    }

    #[inline]
    pub(crate) fn has_subset(&self, subset: Subset) -> bool {
        usize::from(subset.0) < self.0.subsets.len()
    }
}

/// Describes a [`Machine`]. The first mistake is kept and returned by [`finish`](Self::finish).
#[derive(Clone, Debug, Default)]
pub struct MachineBuilder {
    machine: Description,
    error: Option<MachineError>,
}

impl MachineBuilder {
    /// A machine with no classes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a class whose values take `slot_size` bytes on the stack. References live in the first.
    pub fn class(&mut self, name: &str, slot_size: u32) -> Class {
        let Some(class) = Class::new(self.machine.classes.len()) else {
            self.fail(MachineError::TooManyClasses);
            return Class::FIRST;
        };
        if !is_word(name) || name == "ref" || name == "derived" {
            self.fail(MachineError::BadName(name.to_string()));
        }
        if self.class_named(name).is_some() {
            self.fail(MachineError::DuplicateName(name.to_string()));
        }
        if !(1..=limits::SLOT_SIZE).contains(&slot_size) {
            self.fail(MachineError::BadSlotSize(name.to_string()));
        }
        let data = ClassData { name: name.to_string(), slot_size, preference: Vec::new() };
        self.machine.classes.push(data);
        class
    }

    /// Adds an allocatable register, less preferred than those added before it. Its `number`,
    /// below 64, is yours to choose: usually the hardware encoding.
    pub fn register(&mut self, class: Class, number: usize, name: &str) -> Register {
        let register = self.reserved(class, number, name);
        self.machine.allocatable.insert(register);
        if let Some(data) = self.machine.classes.get_mut(class.index()) {
            data.preference.push(register);
        }
        register
    }

    /// Adds a register outside allocation, such as the stack pointer.
    pub fn reserved(&mut self, class: Class, number: usize, name: &str) -> Register {
        let register = Register::new(class, number as u8);
        if number >= limits::REGISTERS_PER_CLASS || class.index() >= self.machine.classes.len() {
            self.fail(MachineError::BadNumber(name.to_string()));
        } else if !is_word(name) || name == "const" || numbered(name, 's').is_some() {
            self.fail(MachineError::BadName(name.to_string()));
        } else if self.machine.registers.contains(register) || self.register_named(name).is_some() {
            self.fail(MachineError::Overlap(name.to_string()));
        }
        self.machine.registers.insert(register);
        self.machine.names.insert(register, name.to_string());
        register
    }

    /// Adds a register outside allocation that moves may overwrite between instructions. None is
    /// needed, but one makes move cycles cheaper when every other register is taken.
    pub fn scratch(&mut self, class: Class, number: usize, name: &str) -> Register {
        let register = self.reserved(class, number, name);
        self.machine.scratch.insert(register);
        register
    }

    /// Marks a register as callee-saved, so that the allocator turns to it last.
    pub fn callee_saved(&mut self, register: Register) {
        if !self.machine.registers.contains(register) {
            self.fail(MachineError::UnknownRegister(register));
        }
        self.machine.callee_saved.insert(register);
    }

    /// Says that `part` lies inside `whole`, as each of two single-precision registers does in a
    /// double on 32-bit Arm. Writing either destroys what the other holds; two parts of one whole
    /// leave each other alone. A part may have parts in turn, but is directly in one whole only.
    /// Registers that overlap are of different classes, and all allocatable, all scratch or all
    /// reserved.
    pub fn part(&mut self, whole: Register, part: Register) {
        let machine = &mut self.machine;
        if let Some(&unknown) = [whole, part].iter().find(|&&it| !machine.registers.contains(it)) {
            return self.fail(MachineError::UnknownRegister(unknown));
        }
        machine.overlaps.resize(Register::COUNT, RegisterSet::EMPTY);
        let outer: RegisterSet = machine.around(whole).chain([whole]).collect();
        // Unless it has a whole already, all that overlaps the part is inside it.
        let mut inner = machine.overlaps[part.index()];
        inner.insert(part);
        let role = |it| (machine.allocatable.contains(it), machine.scratch.contains(it));
        if machine.wholes.contains_key(&part)
            || role(whole) != role(part)
            || outer.iter().any(|it| inner.mask(it.class()) != 0)
        {
            let [whole, part] = [whole, part].map(|it| machine.names[&it].clone());
            return self.fail(MachineError::BadPart { whole, part });
        }
        machine.wholes.insert(part, whole);
        for (registers, others) in [(outer, inner), (inner, outer)] {
            for register in registers.iter() {
                machine.overlaps[register.index()] = machine.overlaps[register.index()] | others;
            }
        }
    }

    /// Names a set of registers for [`Constraint::Subset`](crate::Constraint::Subset).
    pub fn subset(&mut self, name: &str, members: RegisterSet) -> Subset {
        let Ok(index) = u8::try_from(self.machine.subsets.len()) else {
            self.fail(MachineError::TooManySubsets);
            return Subset(0);
        };
        if let Some(unknown) = (members - self.machine.registers).iter().next() {
            self.fail(MachineError::UnknownRegister(unknown));
        } else if !is_word(name) {
            self.fail(MachineError::BadName(name.to_string()));
        } else if self.machine.subsets.iter().any(|(known, _)| known == name) {
            self.fail(MachineError::DuplicateName(name.to_string()));
        }
        self.machine.subsets.push((name.to_string(), members));
        Subset(index)
    }

    /// The machine, or the first mistake made in describing it.
    pub fn finish(self) -> Result<Machine, MachineError> {
        match self.error {
            Some(error) => Err(error),
            None if self.machine.classes.is_empty() => Err(MachineError::NoClass),
            None => Ok(Machine(Arc::new(self.machine))),
        }
    }

    pub(crate) fn class_named(&self, name: &str) -> Option<Class> {
        Class::new(self.machine.classes.iter().position(|class| class.name == name)?)
    }

    pub(crate) fn register_named(&self, name: &str) -> Option<Register> {
        self.machine.names.iter().find(|(_, known)| *known == name).map(|(&register, _)| register)
    }

    /// The lowest number that no register of `class` has yet.
    pub(crate) fn next_number(&self, class: Class) -> usize {
        self.machine.registers.mask(class).trailing_ones() as usize
    }

    pub(crate) fn error(&self) -> Option<&MachineError> {
        self.error.as_ref()
    }

    fn fail(&mut self, error: MachineError) {
        self.error.get_or_insert(error);
    }
}

/// Why a machine was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MachineError {
    /// It has no class.
    NoClass,
    /// It has more than [`limits::CLASSES`] classes.
    TooManyClasses,
    /// It has more than [`limits::SUBSETS`] subsets.
    TooManySubsets,
    /// The name is not one word, or the text form needs it for something else.
    BadName(String),
    /// Two classes, or two subsets, have this name.
    DuplicateName(String),
    /// The class of this name has a slot size of 0 or above [`limits::SLOT_SIZE`].
    BadSlotSize(String),
    /// The register of this name has a number above 63, or a class that the machine lacks.
    BadNumber(String),
    /// The register of this name shares its name or number with another.
    Overlap(String),
    /// A subset, a part or the callee-saved set has a register that was never added.
    UnknownRegister(Register),
    /// One register cannot be a [part](MachineBuilder::part) of another.
    BadPart {
        /// The name of the whole.
        whole: String,
        /// The name of the part.
        part: String,
    },
}

impl fmt::Display for MachineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoClass => write!(f, "the machine has no register class"),
            Self::TooManyClasses => write!(f, "a machine has at most {} classes", limits::CLASSES),
            Self::TooManySubsets => write!(f, "a machine has at most {} subsets", limits::SUBSETS),
            Self::BadName(name) => write!(
                f,
                "{name:?} cannot be a name here: a name is one word, a class is not `ref` or \
                 `derived`, and a register is not `const` or a slot's name such as `s0`"
            ),
            Self::DuplicateName(name) => write!(f, "`{name}` is declared twice"),
            Self::BadSlotSize(name) => {
                write!(f, "class `{name}` needs a slot size from 1 to {}", limits::SLOT_SIZE)
            }
            Self::BadNumber(name) => write!(
                f,
                "register `{name}` does not fit: it needs a declared class, and a class has at \
                 most {} registers, numbered from 0",
                limits::REGISTERS_PER_CLASS
            ),
            Self::Overlap(name) => write!(
                f,
                "register `{name}` overlaps another of the same name or number; to describe \
                 overlapping registers, give each a name and class of its own and declare its parts"
            ),
            Self::BadPart { whole, part } => write!(
                f,
                "`{part}` cannot be a part of `{whole}`: a part is directly in one whole only, and \
                 registers that overlap are of different classes, and all allocatable, all scratch \
                 or all reserved"
            ),
            Self::UnknownRegister(register) => write!(f, "the machine has no {register:?}"),
        }
    }
}

impl core::error::Error for MachineError {}

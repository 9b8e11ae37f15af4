//! A `MachineEnv` as a [`Machine`], and regalloc2's operands as that machine's.
//!
//! A `PReg` and a [`Register`] have the same index. Fixed stack slots become the client's slots, in
//! the order that the environment lists them.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use phinch_lir::{
    Class, Constraint, Form, Location, Machine, MachineBuilder, MachineError, Operand, Register,
    RegisterSet, Slot, Subset, Value,
};
use regalloc2::{
    MachineEnv, OperandConstraint, OperandKind, OperandPos, PReg, PRegSet, RegClass, VReg,
};

/// regalloc2 counts the stack in slots of no stated size, and Phinch in bytes.
pub(super) const BYTES_PER_SLOT: u32 = 8;
pub(super) const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];
const CLASS_NAMES: [&str; 3] = ["int", "float", "vector"];
const REGISTER_PREFIXES: [char; 4] = ['r', 'f', 'q', 'x'];
/// A `Limit` is a power of two, up to 64.
const LIMITS: usize = 7;
/// The class, position, kind and constraint of an operand take 11 bits.
const SHAPES: usize = 1 << 11;

/// What a machine needs that a `MachineEnv` does not say: only functions show it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extras {
    /// Registers outside allocation that operands name or instructions clobber.
    pub(super) reserved: RegisterSet,
    pub(super) has_limits: bool,
    /// In spill slots, by class; 0 until asked.
    pub(super) slot_sizes: [usize; 3],
}

/// What the operands translated so far have asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wanted {
    pub(super) reserved: RegisterSet,
    pub(super) has_limits: bool,
    /// By class. It is sure to be set only for a class with no registers.
    pub(super) has_values: [bool; 3],
}

/// Forms by [`shape`]. One look-up replaces branches that nothing could predict.
#[derive(Debug)]
pub(super) struct Forms {
    /// One that is not known yet is unusual, as is the last, which stands for all past the table.
    table: [Form; SHAPES + 1],
    is_known: [bool; SHAPES],
}

impl Forms {
    /// The operand's form, or an unusual one.
    #[inline(always)]
    pub(super) fn if_usual(&self, operand: regalloc2::Operand) -> &Form {
        &self.table[shape(operand).min(SHAPES)]
    }
}

#[derive(Debug)]
pub(super) struct Target {
    env: MachineEnv,
    pub(super) extras: Extras,
    pub(super) machine: Machine,
    /// The fixed stack slots, by slot and as a set.
    pub(super) fixed_slots: Vec<PReg>,
    pub(super) fixed_slot_set: RegisterSet,
    /// What each `PReg` stands for.
    pub(super) locations: [Location; Register::COUNT],
    limits: Vec<Subset>,
    pub(super) forms: Box<Forms>,
    pub(super) wanted: Wanted,
}

impl Target {
    pub(super) fn new(env: &MachineEnv, extras: Extras) -> Result<Self, MachineError> {
        let mut locations =
            core::array::from_fn(|index| Location::register(Register::from_index(index as u8)));
        let (mut fixed_slots, mut fixed_slot_set) = (Vec::new(), RegisterSet::EMPTY);
        for &preg in &env.fixed_stack_slots {
            if !fixed_slot_set.contains(register(preg)) {
                fixed_slot_set.insert(register(preg));
                locations[preg.index()] = Location::slot(Slot::new(fixed_slots.len()));
                fixed_slots.push(preg);
            }
        }
        let (machine, limits) = describe(env, &extras)?;
        let in_use = *machine.allocatable() | *machine.scratch();
        if let Some(both) = (fixed_slot_set & in_use).iter().next() {
            return Err(MachineError::Overlap(machine.register_name(both).into()));
        }
        let unusual = Form::new(&machine, Operand::reserved(Register::from_index(0)), Class::FIRST);
        Ok(Self {
            env: env.clone(),
            extras,
            machine,
            fixed_slots,
            fixed_slot_set,
            locations,
            limits,
            forms: Box::new(Forms { table: [unusual; SHAPES + 1], is_known: [false; SHAPES] }),
            wanted: Wanted::default(),
        })
    }

    #[inline]
    pub(super) fn is_for(&self, env: &MachineEnv) -> bool {
        self.env.preferred_regs_by_class == env.preferred_regs_by_class
            && self.env.non_preferred_regs_by_class == env.non_preferred_regs_by_class
            && self.env.scratch_by_class == env.scratch_by_class
            && self.env.fixed_stack_slots == env.fixed_stack_slots
    }

    /// The spill slots that a value of `class` takes.
    #[inline]
    pub(super) fn slot_size(&self, class: Class) -> u32 {
        (self.machine.slot_size(class) / BYTES_PER_SLOT).max(1)
    }

    /// Translates an operand, and notes in [`wanted`](Self::wanted) what it needs of the machine.
    #[inline(always)]
    pub(super) fn translate(&mut self, operand: regalloc2::Operand) -> Form {
        match self.forms.is_known.get(shape(operand)) {
            Some(true) => *self.forms.if_usual(operand),
            _ => self.translate_anew(operand),
        }
    }

    #[cold]
    fn translate_anew(&mut self, source: regalloc2::Operand) -> Form {
        let class = class(source.class());
        if let Some(preg) = source.as_fixed_nonallocatable() {
            self.wanted.reserved.insert(register(preg));
            return Form::new(&self.machine, Operand::reserved(register(preg)), class);
        }
        self.wanted.has_values[source.class() as usize] = true;
        let constraint = match source.constraint() {
            OperandConstraint::Any => Constraint::Any,
            OperandConstraint::Reg => Constraint::Register,
            OperandConstraint::Stack => Constraint::Stack,
            OperandConstraint::FixedReg(preg) => self.fixed(preg),
            OperandConstraint::Reuse(input) => Constraint::Tied(input as u16),
            OperandConstraint::Limit(limit) => self.limit(limit),
        };
        let operand = match source.kind() {
            OperandKind::Def => Operand::write(value(source.vreg()), constraint),
            OperandKind::Use => Operand::read(value(source.vreg()), constraint),
        };
        let operand = match source.pos() {
            OperandPos::Early => operand.early(),
            OperandPos::Late => operand.late(),
        };
        let form = Form::new(&self.machine, operand, class);
        // An operand fixed outside allocation may carry a value or not, which its shape does not say.
        let allocatable = self.machine.allocatable();
        let is_settled = match source.constraint() {
            OperandConstraint::FixedReg(preg) => allocatable.contains(register(preg)),
            OperandConstraint::Limit(_) if !self.extras.has_limits => false,
            _ => allocatable.mask(class) != 0,
        };
        if is_settled && shape(source) < SHAPES {
            (self.forms.table[shape(source)], self.forms.is_known[shape(source)]) = (form, true);
        }
        form
    }

    pub(super) fn fixed(&mut self, preg: PReg) -> Constraint {
        if let Some(slot) = self.locations[preg.index()].as_slot() {
            return Constraint::FixedSlot(slot.index() as u16);
        }
        self.wanted.reserved.insert(register(preg));
        Constraint::Fixed(register(preg))
    }

    /// The registers among `clobbers` that the machine has so far. It is to have them all, or an
    /// answer would depend on which ones earlier functions happened to name.
    #[inline]
    pub(super) fn clobber(&mut self, clobbers: RegisterSet) -> RegisterSet {
        self.wanted.reserved = self.wanted.reserved | (clobbers - self.fixed_slot_set);
        clobbers & *self.machine.registers()
    }

    fn limit(&mut self, limit: usize) -> Constraint {
        self.wanted.has_limits = true;
        let subset = self.limits.get(limit.ilog2() as usize);
        subset.map_or(Constraint::Register, |&subset| Constraint::Subset(subset))
    }
}

fn describe(env: &MachineEnv, extras: &Extras) -> Result<(Machine, Vec<Subset>), MachineError> {
    type Add = fn(&mut MachineBuilder, Class, usize, &str) -> Register;
    let mut builder = MachineBuilder::new();
    for (name, slots) in CLASS_NAMES.into_iter().zip(extras.slot_sizes) {
        // RISC-V without its vector extension has vector registers of size 0.
        let slots = u32::try_from(slots.max(1)).unwrap_or(u32::MAX);
        builder.class(name, slots.saturating_mul(BYTES_PER_SLOT));
    }
    let all = |sets: &[PRegSet; 3]| sets.iter().flatten().map(register).collect::<RegisterSet>();
    let preferred = all(&env.preferred_regs_by_class);
    let others = all(&env.non_preferred_regs_by_class) - preferred;
    let scratch: RegisterSet = env.scratch_by_class.into_iter().flatten().map(register).collect();
    let groups: [(RegisterSet, Add); 4] = [
        (preferred, MachineBuilder::register),
        (others, MachineBuilder::register),
        (scratch, MachineBuilder::scratch),
        (extras.reserved - preferred - others - scratch, MachineBuilder::reserved),
    ];
    for (group, add) in groups {
        for register in group.iter() {
            let (class, number) = (register.class(), usize::from(register.number()));
            add(
                &mut builder,
                class,
                number,
                &format!("{}{number}", REGISTER_PREFIXES[class.index()]),
            );
        }
    }
    // regalloc2 gives no reason for not preferring a register, but this is nearly always it.
    others.iter().for_each(|register| builder.callee_saved(register));
    let limits = (0..if extras.has_limits { LIMITS } else { 0 }).map(|power| {
        let members = (preferred | others).iter().filter(|it| it.number() >> power == 0);
        builder.subset(&format!("below{}", 1 << power), members.collect())
    });
    let limits = limits.collect();
    Ok((builder.finish()?, limits))
}

/// Everything about an operand but its virtual register's number, which is in the bits below.
#[inline(always)]
fn shape(operand: regalloc2::Operand) -> usize {
    (operand.bits() >> shape_shift()) as usize
}

/// An operand's value. `Operand::vreg` would decode and check its class too.
#[inline(always)]
pub(super) fn value_of(operand: regalloc2::Operand) -> Value {
    Value::new((operand.bits() & ((1 << shape_shift()) - 1)) as usize)
}

/// Where the lowest field of the shape, the class, starts. It folds to a constant.
#[inline(always)]
fn shape_shift() -> u32 {
    let of = |class| regalloc2::Operand::reg_use(VReg::new(0, class)).bits();
    (of(RegClass::Int) ^ of(RegClass::Float)).trailing_zeros()
}

#[inline]
pub(super) fn class(class: RegClass) -> Class {
    Class::new(class as usize).unwrap_or(Class::FIRST)
}

#[inline]
pub(super) fn register(preg: PReg) -> Register {
    Register::from_index(preg.index() as u8)
}

#[inline]
pub(super) fn value(vreg: VReg) -> Value {
    Value::new(vreg.vreg())
}

//! The instructions that are particular about locations, which the rest of the code should steer round.

use crate::flow::{BlockFlow, Flow, LoopId, Position};
use crate::table::Table;
use crate::values::{NEVER, ValuesView, Wish};
use alloc::vec::Vec;
use phinch_lir::{
    Block, Class, Constraint, Function, Instruction, Operand, Register, RegisterSet, Value,
};

/// An instruction that takes particular registers from the values that live across it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barrier {
    pub(crate) position: Position,
    pub(crate) block: Block,
    pub(crate) frequency: f32,
    /// Whether the client says that it is a call, or it clobbers a good part of the first class.
    pub(crate) is_call: bool,
    /// The registers that it wants its inputs in.
    pub(crate) inputs: RegisterSet,
    /// Its clobbers and fixed registers.
    pub(crate) taken: RegisterSet,
}

/// What the barriers within a loop add up to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopBarriers {
    pub(crate) call_frequency: f32,
    pub(crate) taken_by_calls: RegisterSet,
    pub(crate) taken_by_others: RegisterSet,
}

impl LoopBarriers {
    const NONE: Self = Self {
        call_frequency: 0.0,
        taken_by_calls: RegisterSet::EMPTY,
        taken_by_others: RegisterSet::EMPTY,
    };
}

/// Who uses one of the client's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tenant {
    Nobody,
    Reader(Value),
    /// The value is defined there and nothing else ever is, so the slot can be its home.
    Owner(Value),
    Several,
}

#[derive(Debug, Default)]
pub(crate) struct Barriers {
    /// Once finished: in order, and ended by one at `NEVER`.
    pub(crate) list: Vec<Barrier>,
    /// Empty until a loop has one.
    loops: Table<LoopId, LoopBarriers>,
    /// Whether any instruction has clobbers and no operands, as a jump with moves before it might.
    pub(crate) has_bare_clobbers: bool,
    /// The registers that any call takes.
    pub(crate) taken_by_calls: RegisterSet,
    loop_count: usize,
    tenants: Vec<Tenant>,
    /// How many clobbers make a call.
    call_size: u32,
}

impl Barriers {
    pub(super) fn reset(&mut self, function: &Function, flow: &Flow) {
        self.loop_count = flow.loops.len();
        self.loops.reset(0, LoopBarriers::NONE);
        self.has_bare_clobbers = false;
        self.taken_by_calls = RegisterSet::EMPTY;
        self.tenants.clear();
        self.tenants.resize(function.fixed_slot_count(), Tenant::Nobody);
        self.list.clear();
        self.list.push(Barrier {
            position: NEVER,
            block: function.entry(),
            frequency: 0.0,
            is_call: false,
            inputs: RegisterSet::EMPTY,
            taken: RegisterSet::EMPTY,
        });
        let registers = function.machine().preference(Class::FIRST).len() as u32;
        self.call_size = (registers / 4 + 2).min(registers);
    }

    /// Notes an instruction, which comes before all so far, and hints its fixed inputs.
    #[inline]
    pub(super) fn add(
        &mut self,
        function: &Function,
        (block, flow): (Block, &BlockFlow),
        instruction: Instruction,
        position: Position,
        values: &mut ValuesView<'_>,
    ) {
        let operands = function.operands(instruction);
        let mut taken = *function.clobbers(instruction) & *function.machine().allocatable();
        let is_call = function.is_call(instruction)
            || taken.mask(Class::FIRST).count_ones() >= self.call_size;
        let mut inputs = RegisterSet::EMPTY;
        for &operand in operands.iter().rev() {
            let Some(value) = operand.value() else { continue };
            match operand.constraint() {
                Constraint::Fixed(register) if operand.is_use() => {
                    inputs.insert(register);
                    values[value].preferred = Wish::of(register);
                }
                Constraint::Fixed(register) => taken.insert(register),
                Constraint::Register => {}
                _ => self.add_rare(operands, operand, value, &mut taken),
            }
        }
        if function.has_groups() {
            hint_groups(function, instruction, inputs, values);
        }
        self.has_bare_clobbers |= operands.is_empty();
        let taken = function.machine().with_overlaps(taken | inputs);
        if taken.is_empty() {
            return;
        }
        if is_call {
            self.taken_by_calls = self.taken_by_calls | taken;
        }
        let frequency = flow.frequency;
        self.list.push(Barrier { position, block, frequency, is_call, inputs, taken });
        if flow.innermost != LoopId::ROOT {
            self.loops.cover(self.loop_count, LoopBarriers::NONE);
            let total = &mut self.loops[flow.innermost];
            if is_call {
                total.call_frequency += flow.frequency;
                total.taken_by_calls = total.taken_by_calls | taken;
            } else {
                total.taken_by_others = total.taken_by_others | taken;
            }
        }
    }

    #[inline(never)]
    fn add_rare(
        &mut self,
        operands: &[Operand],
        operand: Operand,
        value: Value,
        taken: &mut RegisterSet,
    ) {
        match operand.constraint() {
            Constraint::FixedAndSlot(register, slot) => {
                taken.insert(register);
                self.rent(slot, value, true);
            }
            Constraint::FixedSlot(slot) => self.rent(slot, value, operand.is_def()),
            Constraint::Tied(input) => {
                if let Constraint::FixedSlot(slot) = operands[usize::from(input)].constraint() {
                    self.tenants[usize::from(slot)] = Tenant::Several;
                }
            }
            _ => {}
        }
    }

    pub(super) fn finish(&mut self, flow: &Flow) {
        self.list.reverse();
        if self.loops.len() == 0 {
            return;
        }
        for id in flow.loops_outside_in().rev() {
            let inner = self.loops[id];
            let outer = &mut self.loops[flow.loops[id].parent];
            outer.call_frequency += inner.call_frequency;
            outer.taken_by_calls = outer.taken_by_calls | inner.taken_by_calls;
            outer.taken_by_others = outer.taken_by_others | inner.taken_by_others;
        }
    }

    pub(crate) fn within(&self, id: LoopId) -> &LoopBarriers {
        if self.loops.len() == 0 { &LoopBarriers::NONE } else { &self.loops[id] }
    }

    /// Whether the client's slot serves as the home of `value`.
    pub(crate) fn is_home(&self, slot: u16, value: Value) -> bool {
        self.tenants[usize::from(slot)] == Tenant::Owner(value)
    }

    fn rent(&mut self, slot: u16, value: Value, is_def: bool) {
        let tenant = &mut self.tenants[usize::from(slot)];
        *tenant = match *tenant {
            Tenant::Reader(other) | Tenant::Owner(other) if other != value => Tenant::Several,
            Tenant::Nobody | Tenant::Reader(_) if is_def => Tenant::Owner(value),
            Tenant::Nobody => Tenant::Reader(value),
            same => same,
        };
    }
}

/// Draws the values that a group reads to consecutive registers: the last that it may have, which
/// other values turn to least.
#[cold]
fn hint_groups(
    function: &Function,
    instruction: Instruction,
    mut taken: RegisterSet,
    values: &mut ValuesView<'_>,
) {
    for group in function.groups(instruction) {
        let (members, busy) =
            (&function.operands(instruction)[group.positions], taken.mask(group.class));
        let clear = |starts, offset| starts & !busy.unbounded_shr(offset);
        let starts = (0..members.len() as u32).fold(group.starts, clear);
        let Some(first) = starts.checked_ilog2().filter(|_| members[0].is_use()) else { continue };
        for (number, value) in (first as u8..).zip(members.iter().filter_map(|it| it.value())) {
            let register = Register::new(group.class, number);
            values[value].preferred = Wish::of(register);
            taken.insert(register);
        }
    }
}

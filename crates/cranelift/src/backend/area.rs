//! The one piece of the frame that holds a function's stack slots, and after them the contexts of
//! its exception handlers. The optimiser leaves it in memory, where a stack walk can find it.

use super::{Refusal, Result};
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{ExceptionTableItem, Function, StackSlot};

/// The stack pointer's alignment. An area that needs more lies at no fixed distance from it.
const STACK_ALIGNMENT: u16 = 16;
/// The most that HIR allows.
const GREATEST_ALIGNMENT: u16 = 4096;

pub(crate) struct Area {
    /// The offset of each slot.
    pub(crate) slots: PrimaryMap<StackSlot, u32>,
    /// The offset of the first context. Each call stores its own there, a word for each.
    pub(crate) contexts: u32,
    pub(super) bytes: u32,
    pub(super) alignment: u16,
}

impl Area {
    pub(super) fn of(func: &Function) -> Result<Self> {
        let offset = |bytes: u64| match i32::try_from(bytes) {
            Ok(bytes) => Ok(bytes as u32),
            Err(_) => Err(Refusal::Feature("a frame of 2 GiB")),
        };
        let (mut slots, mut end, mut alignment) = (PrimaryMap::new(), 0_u64, STACK_ALIGNMENT);
        for slot in func.sized_stack_slots.values() {
            if u32::from(slot.align_shift) > GREATEST_ALIGNMENT.ilog2() {
                return Err(Refusal::Feature("a stack slot aligned to more than 4,096 bytes"));
            }
            alignment = alignment.max(1 << slot.align_shift);
            // Cranelift aligns every slot to a word, and its users rely on that.
            end = end.next_multiple_of(8.max(1 << slot.align_shift));
            slots.push(offset(end)?);
            end += u64::from(slot.size);
        }
        let counts = func.dfg.exception_tables.values().map(|table| {
            table.items().filter(|item| matches!(item, ExceptionTableItem::Context(_))).count()
        });
        let contexts = end.next_multiple_of(8);
        let bytes = offset(contexts + 8 * counts.max().unwrap_or(0) as u64)?;
        Ok(Self { slots, contexts: contexts as u32, bytes, alignment })
    }

    #[allow(dead_code, reason = "only the hook has a use for it")]
    pub(crate) fn has_fixed_place(&self) -> bool {
        self.alignment == STACK_ALIGNMENT
    }

    pub(super) fn is_needed(&self) -> bool {
        self.bytes > 0 || !self.slots.is_empty()
    }
}

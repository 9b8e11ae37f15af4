//! The memory of a frame.

use super::machine::Machine;
use super::{Datum, Host, Stop};
use crate::entity::Inst;
use crate::ir::{Op, TrapCode};

/// The bytes that may be lost in aligning what a host sets aside.
pub(super) fn padding(op: Op) -> u64 {
    match op {
        Op::StackMemory { alignment, .. } => alignment.saturating_sub(16).into(),
        _ => 0,
    }
}

impl<H: Host + ?Sized> Machine<'_, '_, H> {
    /// Runs a `stack_slot` or a `stack_memory`.
    pub(super) fn stack_address(&mut self, inst: Inst, op: Op) -> Result<u64, Stop> {
        let references = if let Op::StackMemory { references, .. } = op { references } else { 0 };
        let top = self.frames.len() - 1;
        let slots = &mut self.frames[top].stack_slots;
        let known = slots.iter().find(|slot| slot.0 == inst).map(|slot| slot.1);
        let start = match known {
            Some(start) => start,
            None => {
                let bytes = u32::try_from(op.stack_bytes().unwrap_or(0) + padding(op));
                let start = self.host.push_stack(bytes.or(Err(TrapCode::StackOverflow))?)?;
                slots.push_mut((inst, start)).1
            }
        };
        for index in 0..u64::from(references) {
            self.host.store(None, start + 8 * index, 8, Datum::NULL)?;
        }
        if references > 0 {
            self.promises.forget_addresses();
            if known.is_none() {
                self.host.trace_stack(start, references)?;
            }
        }
        Ok(if padding(op) == 0 { start } else { start.next_multiple_of(padding(op) + 16) })
    }
}

//! What is known of the frame from one piece to the next.

use super::step::DESTINATION;
use crate::convention::Convention;

/// What is on the stack between two pieces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shape {
    /// The bytes from the stack pointer up to the caller's.
    pub(super) depth: u32,
    /// The offset of each word that is kept for the caller, and its register, from the lowest up.
    pub(super) saves: Vec<(i32, u8)>,
    /// The same registers, as a mask.
    pub(super) saved: u64,
    /// Whether the frame pointer points to its old value, with the return address above it.
    pub(super) is_chained: bool,
}

/// The register that stands for the return address in an [`Atom::Caller`].
pub(super) fn return_address(convention: &Convention) -> u8 {
    convention.registers.link.unwrap_or(DESTINATION)
}

impl Shape {
    /// At the start of a function that pops so many bytes.
    pub(super) fn on_entry(convention: &Convention, popped: u32) -> Self {
        let depth = popped + convention.registers.pushed_by_call();
        let saves = if depth > popped { vec![(-(depth as i32), DESTINATION)] } else { Vec::new() };
        Self { depth, saves, ..Self::default() }
    }

    pub(super) fn offset_of(&self, register: u8) -> Option<i32> {
        self.saves.iter().find(|save| save.1 == register).map(|save| save.0)
    }
}

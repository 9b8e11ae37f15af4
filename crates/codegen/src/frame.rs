//! The shape of a frame, as a walk of the stack needs it.

use crate::convention::Convention;

/// A function's frame while it waits at a call. Offsets count from its stack pointer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The offset of its caller's stack pointer.
    pub size: u32,
    /// The offset of the word that it will return to.
    pub return_address: u32,
    /// Where in the code a failed guard's request must return to, in order to leave the function
    /// with the results that have been put in their places.
    pub epilogue: u32,
    /// The registers that it saves on entry, and those that it saves later, below them.
    pub(crate) saved: [u64; 2],
    pub(crate) convention: &'static Convention,
}

impl Frame {
    /// Shows `visit` each register that the frame keeps for its caller, and the offset of its word.
    #[inline]
    pub fn saved_registers(&self, mut visit: impl FnMut(u8, u32)) {
        let convention = self.convention;
        let mut offset = self.size - convention.registers.pushed_by_call();
        for set in self.saved.into_iter().filter(|&set| set != 0) {
            for (run, width, bytes) in convention.runs(set).into_iter().filter(|run| run.0 != 0) {
                // Where a run is padded, the gap is above its last register.
                let (end, mut left) = (offset - bytes, run.count_ones());
                for register in convention.in_saving_order(run) {
                    left -= 1;
                    offset = if left == 0 { end } else { offset - width };
                    visit(register, offset);
                }
            }
        }
    }
}

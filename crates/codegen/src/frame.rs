//! The shape of a frame, as a walk of the stack needs it.

use crate::convention::Convention;

/// A function's frame while it waits at a call. Offsets count from its stack pointer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The offset of its caller's stack pointer, from which the places of its signature count.
    pub size: u32,
    /// The bytes above that which it [takes](crate::loader::CallLayout::popped_bytes) off the stack.
    pub popped: u32,
    /// The bytes below that which it keeps for the arguments of its tail calls.
    pub(crate) growth: u32,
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
    /// Whether a request first pushes the link register, which the function has not saved.
    pub fn pushes_link(&self) -> bool {
        let link = self.convention.registers.link;
        link.is_some_and(|link| (self.saved[0] | self.saved[1]) >> link & 1 == 0)
    }

    /// The frame at a request that comes before the prologue: just the return address.
    pub(crate) fn unbuilt(self) -> Self {
        let size = self.convention.registers.stack_step;
        Self { size, growth: 0, return_address: 0, saved: [0; 2], ..self }
    }

    /// Shows `visit` each register that the frame keeps for its caller, and the offset of its word.
    #[inline]
    pub fn saved_registers(&self, mut visit: impl FnMut(u8, u32)) {
        let convention = self.convention;
        let mut offset = self.size - self.growth - convention.registers.pushed_by_call();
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

//! The words that compiled code shares with its loader.
//!
//! Code reaches them by relative address. So no register is pinned, and a compiled function is an
//! ordinary C function. Only [shared](crate::Options::shared) code has their address in a register,
//! since each thread has its own.

/// The offsets of the words at [`Symbol::State`](crate::loader::Symbol::State).
///
/// With all of them zero, code has no allocation buffer, no stack limit and no interruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateField {
    /// The next free byte of the allocation buffer, plus [`HEADER_BYTES`]: the next object's address.
    HeapTop = 0,
    /// The end of the buffer, plus [`HEADER_BYTES`].
    HeapEnd = 8,
    /// The address of each class's parent, as `u32`s. Both are numbered as objects hold them.
    ClassParents = 16,
    /// A byte that is not zero while a `poll` must ask for the service.
    Interrupted = 24,
    /// A frame that reaches below this address overflows the stack.
    StackLimit = 32,
}

impl StateField {
    /// The bytes that the fields take.
    pub const BYTES: usize = 40;
    /// The state's address is a multiple of this.
    pub const ALIGNMENT: usize = 4096;

    #[cfg(feature = "disassemble")]
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::HeapTop => "heap_top",
            Self::HeapEnd => "heap_end",
            Self::ClassParents => "class_parents",
            Self::Interrupted => "interrupted",
            Self::StackLimit => "stack_limit",
        }
    }
}

/// A frame of up to this many bytes may reach below the stack limit, so a loader keeps a reserve
/// there. That lets most prologues compare the stack pointer as it is, and most leaves not at all.
pub const SMALL_FRAME: u32 = 1024;

/// The bytes between the start of an object in the allocation buffer and its address.
pub const HEADER_BYTES: u64 = 8;

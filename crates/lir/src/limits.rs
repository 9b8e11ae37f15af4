//! The largest input that Phinch takes. Anything larger is refused with an error that names the
//! limit.

/// Register classes in a machine.
pub const CLASSES: usize = 4;
/// Registers in a class, reserved ones included.
pub const REGISTERS_PER_CLASS: usize = 64;
/// Register subsets in a machine.
pub const SUBSETS: usize = 256;
/// Bytes in a stack slot.
pub const SLOT_SIZE: u32 = 4096;
/// Instructions in a function.
pub const INSTRUCTIONS: usize = 1 << 24;
/// Blocks in a function.
pub const BLOCKS: usize = 1 << 24;
/// Values in a function.
pub const VALUES: usize = 1 << 25;
/// Operands in a function; also edges, and also edge arguments.
pub const OPERANDS: usize = 1 << 27;
/// Stack slots that a text can name.
pub const SLOTS: usize = 1 << 26;

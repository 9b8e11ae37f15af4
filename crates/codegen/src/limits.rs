//! The largest programs that Phinch takes. Anything larger is refused with an error.

/// Functions declared in one program.
pub const FUNCTIONS: usize = (1 << 20) - 1;
/// Bytes of code in one program at one time.
pub const CODE_BYTES: usize = 1 << 30;
/// Bytes of code in one function for AArch64: half of what a jump can reach.
pub const AARCH64_FUNCTION_BYTES: usize = 1 << 26;
/// Bytes in one function's frame.
pub const FRAME_BYTES: usize = 1 << 30;

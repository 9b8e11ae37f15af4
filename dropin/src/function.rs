//! regalloc2 0.15's `Function`, which has one method more than 0.14's.

use base::{Block, Inst, InstRange, Operand, PRegSet, RegClass, VReg};

/// Declares the trait, and forwards the methods that both versions have in both directions.
macro_rules! shared_methods {
    ($(#[$doc:meta] fn $name:ident($($parameter:ident: $ty:ty),*) -> $result:ty
        $(= $default:expr)?;)*) => {
        /// A function whose registers are to be allocated.
        pub trait Function {
            $(shared_methods!(@declare #[$doc] $name($($parameter: $ty),*) -> $result $(= $default)?);)*

            /// Whether the block seldom runs, so that moves are better there than elsewhere.
            fn is_block_cold(&self, _block: Block) -> bool {
                false
            }
        }

        impl<F: base::Function> Function for F {
            $(#[inline] fn $name(&self, $($parameter: $ty),*) -> $result {
                base::Function::$name(self, $($parameter),*)
            })*
        }

        #[cfg(feature = "enable-serde")]
        impl Function for crate::serialize::SerializableFunction {
            $(fn $name(&self, $($parameter: $ty),*) -> $result {
                base::Function::$name(&self.older, $($parameter),*)
            })*

            fn is_block_cold(&self, block: Block) -> bool {
                self.cold_blocks[block.index()]
            }
        }

        impl<F: Function> base::Function for Older<'_, F> {
            $(#[inline] fn $name(&self, $($parameter: $ty),*) -> $result {
                Function::$name(self.0, $($parameter),*)
            })*
        }
    };
    (@declare #[$doc:meta] $name:ident($($parameter:ident: $ty:ty),*) -> $result:ty) => {
        #[$doc]
        fn $name(&self, $($parameter: $ty),*) -> $result;
    };
    (@declare #[$doc:meta] $name:ident() -> $result:ty = $default:expr) => {
        #[$doc]
        fn $name(&self) -> $result {
            $default
        }
    };
}

/// A function as the parts of regalloc2 0.14 take it.
pub(crate) struct Older<'a, F>(pub(crate) &'a F);

shared_methods! {
    /// The number of instructions.
    fn num_insts() -> usize;
    /// The number of blocks.
    fn num_blocks() -> usize;
    /// The block that runs first.
    fn entry_block() -> Block;
    /// A block's instructions.
    fn block_insns(block: Block) -> InstRange;
    /// Where a block can go.
    fn block_succs(block: Block) -> &[Block];
    /// Where a block can be entered from.
    fn block_preds(block: Block) -> &[Block];
    /// The values that a block is given.
    fn block_params(block: Block) -> &[VReg];
    /// Whether an instruction leaves the function.
    fn is_ret(inst: Inst) -> bool;
    /// Whether an instruction ends its block and goes to others.
    fn is_branch(inst: Inst) -> bool;
    /// The values that a branch gives to one of its successors.
    fn branch_blockparams(block: Block, inst: Inst, successor: usize) -> &[VReg];
    /// What an instruction reads and writes.
    fn inst_operands(inst: Inst) -> &[Operand];
    /// The registers that an instruction destroys.
    fn inst_clobbers(inst: Inst) -> PRegSet;
    /// The number of virtual registers.
    fn num_vregs() -> usize;
    /// The values whose places a debugger wants: each with a range and a label, in order.
    fn debug_value_labels() -> &[(VReg, Inst, Inst, u32)] = &[];
    /// How many slots a value of this class takes.
    fn spillslot_size(class: RegClass) -> usize;
    /// Whether a value that takes several slots is named by the last of them.
    fn multi_spillslot_named_by_last_slot() -> bool = false;
    /// Whether a virtual register may be defined more than once.
    fn allow_multiple_vreg_defs() -> bool = false;
}

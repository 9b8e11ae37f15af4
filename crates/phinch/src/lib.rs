//! A JIT back end whose register allocations are always verified.
//!
//! Describe your machine and your instructions with [`lir`], and give them to an [`Allocator`]:
//!
//! ```
//! let text = "
//!     machine {
//!       class int 8: r0 r1
//!     }
//!     func @keep {
//!     b0:
//!       args def v0:int fixed(r0)
//!       call clobbers(r0 r1)
//!       ret use v0 fixed(r0)
//!     }";
//! let parsed = phinch::lir::text::parse(text)?;
//! let mut allocator = phinch::Allocator::new();
//! let counts = allocator.allocate(parsed[0].function())?.counts();
//! assert_eq!((counts.stores, counts.loads), (1, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod allocator;

pub use allocator::{AllocationError, Allocator};
pub use phinch_alloc::{Cause as UnsolvableCause, Error as Unsolvable};
#[cfg(feature = "codegen")]
pub use phinch_codegen as codegen;
pub use phinch_hir as hir;
#[cfg(feature = "jit")]
pub use phinch_jit as jit;
#[cfg(all(feature = "jit", target_os = "linux"))]
pub use phinch_jit::{compile, compile_trusted};
pub use phinch_lir as lir;
pub use phinch_opt as opt;
#[cfg(feature = "runtime")]
pub use phinch_runtime as runtime;
pub use phinch_verify as verify;
#[cfg(feature = "view")]
pub use phinch_view as view;

/// Compiles and runs the examples in the manual. Its files are linked into this package's folder,
/// so that `cargo package` takes them along.
#[cfg(doctest)]
mod manual {
    #[cfg(feature = "jit")]
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/references.md")]
    struct References;
    #[doc = include_str!("../docs/instructions.md")]
    struct Instructions;
    #[doc = include_str!("../docs/limits.md")]
    struct Limits;
    #[cfg(feature = "jit")]
    #[doc = include_str!("../docs/native.md")]
    struct Native;
    #[cfg(feature = "jit")]
    #[doc = include_str!("../docs/recipes.md")]
    struct Recipes;
    #[cfg(feature = "codegen")]
    #[doc = include_str!("../docs/targets.md")]
    struct Targets;
    #[cfg(feature = "runtime")]
    #[doc = include_str!("../docs/runtime.md")]
    struct Runtime;
}

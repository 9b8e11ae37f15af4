//! Phinch's optimiser. It makes HIR that was translated one bytecode at a time as good as HIR tuned
//! by hand, and costs little where it finds little. The compiler runs it by default.
//!
//! ```
//! use phinch_hir::{Context, Module};
//! use phinch_opt::Optimizer;
//!
//! let mut module: Module = "
//!     kind Long boxes i64
//!     func @f(%a: i64) -> i64 {
//!     entry:
//!       %boxed = box %a
//!       %same = unbox i64 %boxed
//!       %five = add 2, 3
//!       %sum = add %five, %same
//!       return %sum
//!     }"
//! .parse()?;
//! let (mut context, mut optimizer) = (Context::new(), Optimizer::new());
//! let (env, functions) = module.functions_mut();
//! for func in functions {
//!     optimizer.run(&mut context, env, func)?;
//! }
//! assert!(module.to_string().contains("entry:\n  %sum: i64 = add %a, 5\n  return %sum"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod duplicate;
mod escape;
mod fold;
mod inline;
mod loops;
mod optimizer;
mod place;
mod range;
mod side;
mod states;
mod sweep;
mod tags;
mod thread;
mod triage;
mod webs;

pub use inline::Inliner;
pub use loops::Registers;
pub use optimizer::{Optimizer, Pass};

//! Tests for register allocation. Nothing here shares code with the allocator or the verifier, and
//! where there is a choice it is slow and obvious.
//!
//! [`trial::run`] puts the pieces together: allocate a [`random_function`], verify it, [`simulate`]
//! it, check that its maps are [exact](check_exact), do the same once it is [`restyle`]d, then
//! [`damage`] the answer and see that the verifier rejects whatever the simulator does.

mod damage;
pub mod dominance;
pub mod draft;
mod exact;
mod generate;
mod restyle;
pub mod shapes;
mod shrink;
mod simulate;
pub mod trial;

pub use damage::{Damage, damage};
pub use exact::check_exact;
pub use generate::{Extras, random_function, random_function_with};
pub use restyle::restyle;
pub use shrink::shrink;
pub use simulate::simulate;

use phinch_lir::{Allocation, Function};

/// A whole `.lir` file for one function, allocated or not.
pub fn to_text(function: &Function, allocation: Option<&Allocation>) -> String {
    match allocation {
        Some(it) => format!("{}\n{}", function.machine(), function.show_allocated(it)),
        None => format!("{}\n{function}", function.machine()),
    }
}

/// One of `items`, if there are any.
fn pick<T: Copy>(random: &mut fastrand::Rng, items: &[T]) -> Option<T> {
    random.choice(items).copied()
}

/// True once in `times`.
fn one_in(random: &mut fastrand::Rng, times: u32) -> bool {
    random.u32(..times) == 0
}

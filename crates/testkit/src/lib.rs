//! Random programs, hard shapes and independent oracles for Phinch's own tests and benchmarks.

#![deny(unsafe_code)]

pub mod hir;
pub mod lir;
pub mod target;

/// The seeds that a property test runs: `quick` of them, or as many as `PHINCH_SEEDS` says, from 0
/// or from `PHINCH_FIRST_SEED`.
///
/// # Panics
/// If a variable is set to something other than a number.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().expect("a number"));
    let first = number("PHINCH_FIRST_SEED").unwrap_or(0);
    first..first + number("PHINCH_SEEDS").unwrap_or(quick)
}

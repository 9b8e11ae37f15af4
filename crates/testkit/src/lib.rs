//! Random programs, hard shapes and independent oracles for Phinch's own tests and benchmarks.

#![deny(unsafe_code)]

pub mod hir;
pub mod lir;
pub mod target;

/// The seeds that a property test runs: `quick` of them, or as many as `PHINCH_SEEDS` says.
///
/// # Panics
/// If the variable is set to something other than a number.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    let asked = std::env::var("PHINCH_SEEDS").ok();
    0..asked.map_or(quick, |count| count.parse().expect("PHINCH_SEEDS must be a number"))
}

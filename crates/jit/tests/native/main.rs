//! Compiled code at work. The interpreter says what it should do.

mod heap;
mod random;

use phinch_hir::Module;

fn seeds(default: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().expect("a number"));
    let first = number("PHINCH_FIRST_SEED").unwrap_or(0);
    first..first + number("PHINCH_SEEDS").unwrap_or(default)
}

fn parse(source: &str) -> Module {
    Module::parse(source).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

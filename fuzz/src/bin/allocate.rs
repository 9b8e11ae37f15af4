//! Whatever parses is refused as unsolvable, or gets an allocation that the verifier and the
//! simulator accept, in memory and in print. The text's own allocation gets a verdict.

#![no_main]

use phinch::lir::text;
use phinch::verify::Verifier;
use phinch::{AllocationError, Allocator};
use phinch_testkit::lir::{simulate, to_text};

fn check(source: &str) {
    let (mut allocator, mut verifier) = (Allocator::new(), Verifier::new());
    for parsed in text::parse(source).unwrap_or_default() {
        let function = parsed.function();
        let verdict = parsed.allocation().map(|it| verifier.verify(function, it));
        if let Some(Err(error)) = &verdict {
            assert!(!error.to_string().is_empty());
        }
        let allocation = match allocator.allocate(function) {
            Ok(allocation) => allocation,
            Err(AllocationError::Unsolvable(_)) => continue,
            Err(error) => panic!("{error}"),
        };
        simulate(function, allocation, 0).unwrap();
        let printed = to_text(function, Some(allocation));
        let again = text::parse(&printed).unwrap_or_else(|it| panic!("{it}\n{printed}")).remove(0);
        if let Err(error) = verifier.verify(again.function(), again.allocation().unwrap()) {
            panic!("{error}\n{printed}");
        }
    }
}

phinch_fuzz::fuzz_text!(check);

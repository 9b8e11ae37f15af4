//! Runs the verifier on allocated text.

#![allow(dead_code, reason = "each test file uses a part of it")]

use phinch_lir::{Allocation, Function, text};
use phinch_verify::{Error, Verifier};

const MACHINE: &str = "machine {
  class int 8: r0 r1 r2 r3
  reserved int: sp thread
  scratch int: tmp
  class float 16: f0 f1
  class half 8: h0 h1 h2
  subset low: r0 r1
  subset even: r0 r2
  parts f1: h0 h1
}";

/// The function with this body, on a machine that has every sort of register.
pub(crate) fn parse(body: &str) -> (Function, Allocation) {
    let source = format!("{MACHINE}\nfunc @f {{\n{body}\n}}");
    let parsed = text::parse(&source).unwrap_or_else(|error| panic!("{error}\n{source}"));
    let (function, allocation) = parsed.into_iter().next().unwrap().into_parts();
    (function, allocation.expect("the text is allocated"))
}

pub(crate) fn verify(function: &Function, allocation: &Allocation) -> Result<(), Error> {
    Verifier::new().verify(function, allocation)
}

#[track_caller]
pub(crate) fn accept(body: &str) {
    let (function, allocation) = parse(body);
    if let Err(error) = verify(&function, &allocation) {
        panic!("{error}");
    }
}

/// Expects an error whose text has `words` in it.
#[track_caller]
pub(crate) fn reject(body: &str, words: &str) -> Error {
    let (function, allocation) = parse(body);
    let error = verify(&function, &allocation).expect_err("the answer is wrong");
    assert!(error.to_string().contains(words), "{error}");
    error
}

//! Tests of the IR's rules and of its text form.

mod allocation;
mod builder;
mod groups;
mod machine;
mod overlaps;
mod text;

use phinch_lir::text::{ParseError, Parsed, parse};

const MACHINE: &str = "\
machine {
  class int 8: r0 r1 r2
  reserved int: sp
  class float 16: f0 f1
  subset low: r0 r1
}
";

/// The line of the file on which a function's body starts.
const BODY_LINE: usize = 8;

/// Parses `body` as the inside of `@f`.
fn parse_body(body: &str) -> Result<Parsed, ParseError> {
    parse(&format!("{MACHINE}func @f {{\n{body}\n}}\n")).map(|mut it| it.remove(0))
}

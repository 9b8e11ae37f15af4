//! A text is refused at a place in it, or else prints as a text that reads back the same.

#![no_main]

use phinch::lir::text::{self, Parsed};
use phinch_testkit::lir::to_text;

fn print(parsed: &Parsed) -> String {
    to_text(parsed.function(), parsed.allocation())
}

fn check(source: &str) {
    match text::parse(source) {
        Err(error) => assert!(source.get(error.span()).is_some(), "{error}"),
        Ok(functions) => {
            for printed in functions.iter().map(print) {
                let again = text::parse(&printed).unwrap_or_else(|it| panic!("{it}\n{printed}"));
                assert_eq!(print(&again[0]), printed);
            }
        }
    }
}

phinch_fuzz::fuzz_text!(check);

//! A text is refused at a place in it, or else prints as a text that reads back the same.

#![no_main]

use phinch::hir::Module;

fn check(source: &str) {
    match Module::parse(source) {
        Err(error) => assert!(source.get(error.span.clone()).is_some(), "{error}"),
        Ok(module) => {
            let printed = module.to_string();
            let again = Module::parse(&printed).unwrap_or_else(|it| panic!("{it}\n{printed}"));
            assert_eq!(again.to_string(), printed);
        }
    }
}

phinch_fuzz::fuzz_text!(check);

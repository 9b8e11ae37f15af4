//! Every file in `cases/` gets the verdict in its name.

use phinch_lir::text;
use phinch_verify::Verifier;
use std::fs;

#[test]
fn every_case_gets_the_verdict_in_its_name() {
    let mut verifier = Verifier::new();
    let mut count = 0;
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let parsed = &text::parse(&fs::read_to_string(&path).unwrap()).unwrap()[0];
        let verdict = verifier.verify(parsed.function(), parsed.allocation().unwrap());
        println!("{name}: {:?}", verdict.as_ref().map_err(ToString::to_string));
        let word = if verdict.is_ok() { "accept" } else { "reject" };
        assert!(name.starts_with(word), "{name}: {verdict:?}");
        count += 1;
    }
    assert!(count >= 12);
}

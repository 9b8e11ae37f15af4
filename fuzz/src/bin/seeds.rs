//! Writes small random programs into the directory that it is given, for the fuzzers to start from.

// The libraries are built once, with coverage hooks, which this defines.
use libfuzzer_sys as _;
use phinch::Allocator;
use phinch_testkit::hir::RandomProgram;
use phinch_testkit::lir::{random_function, to_text};
use std::path::PathBuf;
use std::{env, fs, io};

/// The `-max_len` that `run` gives libFuzzer.
const LONGEST: usize = 6000;

fn main() -> io::Result<()> {
    let directory = PathBuf::from(env::args_os().nth(1).expect("usage: seeds DIRECTORY"));
    let mut allocator = Allocator::new();
    for seed in 0..400 {
        let function = random_function(seed);
        let allocation = allocator.allocate(&function).ok().filter(|_| seed % 2 == 0);
        let texts =
            [("lir", to_text(&function, allocation)), ("hir", RandomProgram::new(seed).source)];
        for (format, text) in texts.into_iter().filter(|(_, text)| text.len() <= LONGEST) {
            fs::create_dir_all(directory.join(format))?;
            fs::write(directory.join(format).join(format!("{seed}.{format}")), text)?;
        }
    }
    Ok(())
}

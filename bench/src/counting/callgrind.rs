//! Runs Callgrind, and reads what it writes.

use anyhow::{Context, Result, ensure};
use bench_corpus::data;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

/// Counts that are kept depend on this file.
pub(crate) const FINGERPRINT: &str = include_str!("callgrind.rs");

/// An offset into the module's code, and how often the instruction there ran.
pub(crate) type Count = (usize, u64);

/// A command that runs `binary` under Callgrind, which writes `dump` when it ends.
pub(crate) fn command(flags: &[&str], binary: &Path, dump: &Path) -> Command {
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--tool=callgrind", "--quiet", "--dump-instr=yes", "--dump-line=no"])
        .args(["--compress-pos=no", "--compress-strings=no"])
        .args(flags)
        .arg(format!("--callgrind-out-file={}", dump.display()).replace('%', "%%"))
        .arg(binary);
    valgrind
}

/// One file of Callgrind's.
pub(crate) struct Dump(String);

impl Dump {
    /// Reads the file, and removes it.
    pub(crate) fn take(path: &Path) -> Result<Self> {
        let dump = Self(String::from_utf8_lossy(&data::read(path)?).into_owned());
        fs::remove_file(path)?;
        Ok(dump)
    }

    /// Every instruction, generated or not.
    pub(crate) fn total(&self) -> Result<u64> {
        let total = self.0.lines().find_map(|line| line.strip_prefix("totals:"));
        Ok(total.context("Callgrind gave no total")?.trim().parse()?)
    }

    /// The counts of the generated code at the addresses `text`.
    pub(crate) fn generated(&self, text: Range<usize>) -> Result<Vec<Count>> {
        let counts = parse(&self.0, text).context("cannot read Callgrind's output")?;
        ensure!(!counts.is_empty(), "Callgrind saw no generated code");
        Ok(counts)
    }
}

/// Sums the lines `ADDRESS COUNT` for addresses in `text`. Callgrind knows no object for generated
/// code; in the objects that it knows, addresses are relative and could fall in `text` by chance.
fn parse(dump: &str, text: Range<usize>) -> Option<Vec<Count>> {
    let mut counts = BTreeMap::new();
    let mut generated = false;
    let mut lines = dump.lines();
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            generated = object == "???";
        } else if line.starts_with("calls=") {
            lines.next(); // What the callee executed.
        } else if let (true, Some(line)) = (generated, line.strip_prefix("0x")) {
            let (address, count) = line.split_once(' ')?;
            let address = usize::from_str_radix(address, 16).ok()?;
            if text.contains(&address) {
                *counts.entry(address - text.start).or_default() +=
                    count.trim().parse::<u64>().ok()?;
            }
        }
    }
    Some(counts.into_iter().collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_generated_code_is_counted_and_calls_are_not_counted_twice() {
        let dump = "ob=/lib/libc.so\n0x1004 9\nob=???\n0x1004 2\ncalls=1 0x1008\n0x1004 70\n\
                    0x1008 5\n0x1004 1\n0x2000 4\n";
        assert_eq!(super::parse(dump, 0x1000..0x2000), Some(vec![(4, 3), (8, 5)]));
    }
}

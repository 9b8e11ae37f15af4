//! The file in which `perf` and other profilers look up the names of generated code.

use super::registry::{Body, Registry};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

#[derive(Debug)]
pub(super) struct PerfMap(File);

impl PerfMap {
    pub(super) fn open() -> io::Result<Self> {
        // Profilers fix the path. Others can write to that directory, so a link is not followed.
        let path = format!("/tmp/perf-{}.map", std::process::id());
        File::options()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NOFOLLOW)
            .open(path)
            .map(Self)
    }

    /// Adds a line with one write, so that the programs of a process can share the file.
    pub(super) fn add(&self, registry: &Registry, body: &Body) -> io::Result<()> {
        let (address, name) =
            (registry.mapping.address(body.start), registry.label(body.metadata.function));
        (&self.0).write_all(format!("{address:x} {:x} {name}\n", body.bytes).as_bytes())
    }
}

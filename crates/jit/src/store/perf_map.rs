//! The file in which `perf` and other profilers look up the names of generated code.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process;
use std::sync::{Mutex, PoisonError};

#[derive(Debug)]
pub(super) struct PerfMap {
    file: File,
    process: u32,
}

impl PerfMap {
    /// The first map that a process opens drops what an earlier one with its id has left.
    pub(super) fn open() -> io::Result<Self> {
        static EMPTIED_BY: Mutex<u32> = Mutex::new(0);
        let process = process::id();
        // Profilers fix the path. Others can write to that directory, so a link is not followed.
        let path = format!("/tmp/perf-{process}.map");
        let file =
            File::options().append(true).create(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
        let mut emptied_by = EMPTIED_BY.lock().unwrap_or_else(PoisonError::into_inner);
        if *emptied_by != process {
            file.set_len(0)?;
            *emptied_by = process;
        }
        Ok(Self { file, process })
    }

    /// False in the child of a `fork`, which needs a file of its own.
    pub(super) fn is_ours(&self) -> bool {
        self.process == process::id()
    }

    /// Adds a line with one write, so that the programs of a process can share the file.
    pub(super) fn add(&self, address: usize, bytes: usize, name: &str) -> io::Result<()> {
        (&self.file).write_all(format!("{address:x} {bytes:x} {name}\n").as_bytes())
    }
}

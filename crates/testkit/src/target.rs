//! Child processes for the processor that the tests were built for, which may be an emulated one.
//!
//! Cargo's own variables say how to run and to link for it, and `.ci/aarch64` sets them.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

fn setting(name: &str) -> Option<String> {
    let processor = env::consts::ARCH.to_uppercase();
    env::var(format!("CARGO_TARGET_{processor}_UNKNOWN_LINUX_GNU_{name}")).ok()
}

/// The words that go before a program of the target in a command line. Natively there are none.
pub fn runner() -> Vec<String> {
    setting("RUNNER").iter().flat_map(|words| words.split_whitespace()).map(String::from).collect()
}

/// Whether the tests run under an emulator.
pub fn is_emulated() -> bool {
    !runner().is_empty()
}

/// Runs a program that was built for the target.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let runner = runner();
    let Some((emulator, options)) = runner.split_first() else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.args(options).arg(program);
    command
}

/// The target's C compiler.
pub fn c_compiler() -> Command {
    Command::new(setting("LINKER").as_deref().unwrap_or("cc"))
}

/// The address of a page that cannot be touched, after one that can. Neither is ever unmapped.
///
/// # Panics
/// If the system will not map them.
#[cfg(unix)]
#[allow(unsafe_code, reason = "only the system can make a guard page")]
pub fn guard_page() -> u64 {
    /// A multiple of every target's page size.
    const SIZE: usize = 1 << 16;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the pages are new, so nothing else relies on them.
    unsafe {
        let pages = libc::mmap(std::ptr::null_mut(), 2 * SIZE, libc::PROT_NONE, flags, -1, 0);
        assert_eq!(libc::mprotect(pages, SIZE, libc::PROT_READ | libc::PROT_WRITE), 0);
        (pages.expose_provenance() + SIZE) as u64
    }
}

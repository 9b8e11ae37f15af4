//! Runs compiled code in a child process, where it may trap.

use std::{ptr, slice};

pub(crate) type Entry = extern "C" fn(*mut u8);

pub(crate) struct Outcome {
    pub(crate) trapped: bool,
    pub(crate) memory: Vec<u8>,
}

/// The signals are caught, since a core dump takes long, and QEMU would report each.
extern "C" fn leave(signal: i32) {
    // SAFETY: it may be called in a handler.
    unsafe { libc::_exit(signal) }
}

/// `None` if it crashes or hangs.
pub(crate) fn apart(entry: Entry, memory: &[u8]) -> Option<Outcome> {
    let (access, sharing) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    let mut status = 0;
    // SAFETY: the mapping is new and large enough, and the child takes no lock before it ends.
    let memory = unsafe {
        let shared = libc::mmap(ptr::null_mut(), memory.len(), access, sharing, -1, 0);
        assert_ne!(shared, libc::MAP_FAILED);
        ptr::copy_nonoverlapping(memory.as_ptr(), shared.cast(), memory.len());
        let child = libc::fork();
        if child == 0 {
            for signal in [libc::SIGILL, libc::SIGFPE] {
                libc::signal(signal, leave as *const () as usize);
            }
            libc::alarm(60);
            entry(shared.cast());
            libc::_exit(0);
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        let after = slice::from_raw_parts(shared.cast::<u8>(), memory.len()).to_vec();
        libc::munmap(shared, memory.len());
        after
    };

    libc::WIFEXITED(status).then_some(Outcome { trapped: status != 0, memory })
}

//! Says what happened when native code follows a bad address.

#![expect(unsafe_code)]

const MESSAGE: &str = "\
error: the program used a bad address
note: run it with --interpret to find where; if that finds nothing, this is a bug in Phinch
";

/// From now on, a memory fault ends the process as a fault of the input.
pub(super) fn report_bad_accesses() {
    extern "C" fn report(_: libc::c_int) {
        // SAFETY: the message is static, and a signal handler may call both functions.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }

    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the handler has the type that `signal` calls, and touches no state.
        unsafe { libc::signal(signal, report as *const () as libc::sighandler_t) };
    }
}

//! The clock for work on one thread.

/// The processor time that this thread has used. Unlike the time of day, it stands still while
/// another program has the processor.
pub fn thread_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    assert_eq!(status, 0, "the system has no clock for threads");
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

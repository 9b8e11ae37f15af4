//! Timing that holds up on a noisy machine.

use anyhow::{Result, anyhow};
use bench_corpus::clock::thread_seconds;
use std::thread;

/// The processor seconds that `work` takes on this thread.
pub(crate) fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = thread_seconds();
    work()?;
    Ok(thread_seconds() - start)
}

/// Runs `work` on a stack of 1 MB, which recursion over a large function would overflow.
pub(crate) fn on_a_small_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(1 << 20).spawn_scoped(scope, work)?;
        worker.join().map_err(|_| anyhow!("the benchmark panicked"))?
    })
}

/// The least time of each contender on each job, as `[job][contender]`.
///
/// `measure(job, contender)` returns seconds. Contenders take turns on every job, starting with
/// another each round, and a job's rounds are as far apart as they can be: a slow spell of the
/// machine then hits all contenders alike, and seldom the same job twice.
pub(crate) fn best_of(
    rounds: u32,
    jobs: usize,
    contenders: usize,
    mut measure: impl FnMut(usize, usize) -> Result<f64>,
) -> Result<Vec<Vec<f64>>> {
    let mut best = vec![vec![f64::INFINITY; contenders]; jobs];
    for round in 0..rounds as usize {
        for (job, best) in best.iter_mut().enumerate() {
            for turn in 0..contenders {
                let contender = (round + turn) % contenders;
                best[contender] = best[contender].min(measure(job, contender)?);
            }
        }
    }
    Ok(best)
}

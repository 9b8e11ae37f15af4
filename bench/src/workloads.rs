//! Choosing workloads, and checking what they print.

use anyhow::{Result, ensure};
use bench_corpus::{WORKLOADS, Workload};

/// The workloads whose names start with one of `wanted`, or all if it is empty, but not `except`.
pub(crate) fn choose(wanted: &[String], except: &[String]) -> Result<Vec<&'static Workload>> {
    let names = Vec::from_iter(WORKLOADS.iter().map(|workload| workload.name));
    for start in wanted.iter().chain(except) {
        let known = names.iter().any(|name| name.starts_with(start));
        ensure!(known, "no workload is called `{start}`; there are {}", names.join(", "));
    }
    let among = |workload: &Workload, starts: &[String]| {
        starts.iter().any(|start| workload.name.starts_with(start))
    };
    let chosen = |workload: &&Workload| {
        (wanted.is_empty() || among(workload, wanted)) && !among(workload, except)
    };
    Ok(WORKLOADS.iter().filter(chosen).collect())
}

/// Fails unless a workload printed what it printed on the peer.
pub(crate) fn same_output(name: &str, expected: &str, found: &str) -> Result<()> {
    ensure!(!expected.is_empty(), "{name} printed nothing");
    ensure!(
        found == expected,
        "{name} printed\n{found:.500}\nbut on the peer it printed\n{expected:.500}"
    );
    Ok(())
}

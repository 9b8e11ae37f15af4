//! `phinch reduce`. Its tests start thousands of processes, so `.ci/aarch64` skips them by their module.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
mod reducer;

//! What stands in for `host` on a target with no operating system.

use alloc::string::String;
use regalloc2::{Function, MachineEnv};

pub(crate) fn record<F: Function>(_: &F, _: &MachineEnv) -> Option<String> {
    None
}

pub(crate) fn report(message: core::fmt::Arguments<'_>) {
    log::error!("phinch: {message}");
}

//! A copy of a function that serde can save.

use crate::function::Older;
use crate::{Block, Function, MachineEnv};
use alloc::vec::Vec;
use core::fmt;

/// A function and its machine. The saved form is not stable between versions.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct SerializableFunction {
    pub(crate) older: base::serialize::SerializableFunction,
    pub(crate) cold_blocks: Vec<bool>,
}

impl SerializableFunction {
    /// Copies `func`.
    pub fn new(func: &impl Function, machine_env: MachineEnv) -> Self {
        let blocks = (0..func.num_blocks()).map(Block::new);
        Self {
            older: base::serialize::SerializableFunction::new(&Older(func), machine_env),
            cold_blocks: blocks.map(|block| func.is_block_cold(block)).collect(),
        }
    }

    /// The machine.
    pub fn machine_env(&self) -> &MachineEnv {
        self.older.machine_env()
    }
}

impl fmt::Debug for SerializableFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.older.fmt(f)
    }
}

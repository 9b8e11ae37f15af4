//! How often each generated instruction runs. Callgrind counts; decoding tells what was counted.

pub(crate) mod callgrind;
mod executed;
pub(crate) mod hot;

pub(crate) use executed::Counted;

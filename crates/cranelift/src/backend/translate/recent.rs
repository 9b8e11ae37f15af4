//! Reuses the two instructions that make an address of an index, within a block. Wasmtime repeats
//! them for every access.

use super::Translator;
use phinch_hir::{Block, Conversion, Repr, Value};

const SLOTS: usize = 32;

/// Results, each with its block and operands. One evicts another that has the same slot.
#[derive(Default)]
pub(super) struct Recent([Option<(Key, Value)>; SLOTS]);

/// An extension has no base.
type Key = (Block, Option<Value>, Value);

impl Recent {
    pub(super) fn clear(&mut self) {
        self.0.fill(None);
    }
}

impl Translator<'_> {
    /// An `i32` as an `i64`.
    #[inline]
    pub(super) fn zero_extended(&mut self, index: Value) -> Value {
        self.reused(None, index)
    }

    /// A `ptr` plus an `i64`.
    #[inline]
    pub(super) fn indexed(&mut self, base: Value, index: Value) -> Value {
        self.reused(Some(base), index)
    }

    #[inline(always)]
    fn reused(&mut self, base: Option<Value>, index: Value) -> Value {
        let key = (self.b.current_block(), base, index);
        let slot = &mut self.buffers.recent.0[index.index() % SLOTS];
        if let Some((known, result)) = *slot
            && known == key
        {
            return result;
        }
        let result = match base {
            Some(base) => self.b.add(base, index),
            None => self.b.convert(Conversion::ZeroExtend, Repr::I64, index),
        };
        *slot = Some((key, result));
        result
    }
}

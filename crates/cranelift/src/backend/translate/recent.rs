//! Reuses the instructions that make an address, within a block. Wasmtime repeats an extension and a
//! sum for every access, and any `i64` that is used as an address needs a cast.

use super::Translator;
use phinch_hir::{Block, Builder, Conversion, Repr, Value};

const SLOTS: usize = 32;

/// Results, each with its block and operands. One evicts another that has the same slot.
#[derive(Default)]
pub(super) struct Recent([Option<(Key, Value)>; SLOTS]);

/// A conversion has no base, and which it is follows from its operand.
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
        self.reused(None, index, |b| b.convert(Conversion::ZeroExtend, Repr::I64, index))
    }

    /// An `i64` as a `ptr`.
    #[inline]
    pub(super) fn cast_to_pointer(&mut self, bits: Value) -> Value {
        self.reused(None, bits, |b| b.convert(Conversion::Bitcast, Repr::Ptr, bits))
    }

    /// A `ptr` plus an `i64`.
    #[inline]
    pub(super) fn indexed(&mut self, base: Value, index: Value) -> Value {
        self.reused(Some(base), index, |b| b.add(base, index))
    }

    #[inline(always)]
    fn reused(
        &mut self,
        base: Option<Value>,
        index: Value,
        make: impl FnOnce(&mut Builder) -> Value,
    ) -> Value {
        let key = (self.b.current_block(), base, index);
        let slot = &mut self.buffers.recent.0[index.index() % SLOTS];
        if let Some((known, result)) = *slot
            && known == key
        {
            return result;
        }
        let result = make(&mut self.b);
        *slot = Some((key, result));
        result
    }
}

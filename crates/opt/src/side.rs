//! Side tables, and the small questions about a function that several passes ask.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use phinch_hir::{BinaryOp, Block, Definition, Function, Inst, Op, Value};

/// Marks the absence of a number in tables too hot for `Option`.
pub(crate) const NONE: u32 = u32::MAX;

/// Something for each value, instruction or block.
#[derive(Debug)]
pub(crate) struct Side<K, T> {
    pub(crate) items: Vec<T>,
    key: PhantomData<K>,
}

impl<K, T> Default for Side<K, T> {
    fn default() -> Self {
        Self { items: Vec::new(), key: PhantomData }
    }
}

impl<K, T: Clone> Side<K, T> {
    pub(crate) fn reset(&mut self, len: usize, item: T) {
        self.items.clear();
        self.items.resize(len, item);
    }
}

macro_rules! keys {
    ($($key:ty),*) => {$(
        impl<T> Index<$key> for Side<$key, T> {
            type Output = T;

            #[inline]
            fn index(&self, key: $key) -> &T {
                &self.items[key.index()]
            }
        }

        impl<T> IndexMut<$key> for Side<$key, T> {
            #[inline]
            fn index_mut(&mut self, key: $key) -> &mut T {
                &mut self.items[key.index()]
            }
        }
    )*};
}
keys!(Value, Inst, Block);

impl<T: Copy + Default> Side<Value, T> {
    /// The default, for a value that was made after the table.
    #[inline]
    pub(crate) fn get(&self, value: Value) -> T {
        self.items.get(value.index()).copied().unwrap_or_default()
    }
}

/// The instruction whose result the value is.
#[inline]
pub(crate) fn defining(func: &Function, value: Value) -> Option<Inst> {
    match func.definition(value) {
        Definition::Result(inst) => Some(inst),
        _ => None,
    }
}

/// The operation and the operands that give the value.
#[inline]
pub(crate) fn source(func: &Function, value: Value) -> Option<(Op, &[Value])> {
    defining(func, value).map(|inst| (func.op(inst), func.operands(inst)))
}

#[inline]
pub(crate) fn terminator(func: &Function, block: Block) -> Inst {
    *func.body(block).last().expect("a checked block has a terminator")
}

/// The phi's input on the edge from `from`.
pub(crate) fn input_from(func: &Function, phi: Inst, from: Block) -> Option<Value> {
    func.phi_inputs(phi).find(|input| input.0 == from).map(|input| input.1)
}

/// Whether the instruction divides by a constant for which it cannot trap.
pub(crate) fn is_safe_division(func: &Function, inst: Inst) -> bool {
    match (func.op(inst), func.operands(inst)) {
        (Op::Binary(operator), &[_, divisor]) => func
            .constant(divisor)
            .is_some_and(|bits| bits != 0 && (bits != u64::MAX || operator != BinaryOp::Div)),
        _ => false,
    }
}

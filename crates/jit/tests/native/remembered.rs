//! The old generation of the test heap: its write barriers, and the check that none was missed.
//!
//! An object is old once it has survived a collection. The check is stricter than a minor collection
//! would be: it compares each reference in an old object with what the last collection left there.

use phinch_hir::{
    Access, Comparison, Context, Datum, FuncId, Module, Repr, Signature, Type, Width,
};
use phinch_jit::WriteBarrier;
use std::collections::HashMap;

/// The bit of a header that marks an old object.
pub(crate) const OLD: u64 = 1 << 9;

/// The runtime functions that the barriers call, and what they have been told. All is by address.
#[derive(Default)]
pub(crate) struct Remembered {
    slow_paths: Vec<FuncId>,
    /// The object that each word of references is in, and that word as the last collection left it.
    survivors: Vec<(u64, u64, u64)>,
    /// The object, and the word before its first change.
    before: HashMap<u64, (u64, u64)>,
    /// The object, and the word after each store that was reported.
    after: HashMap<u64, (u64, u64)>,
    /// Whether a reference in an object has 32 bits.
    pub(crate) is_compressed: bool,
}

impl Remembered {
    fn word_at(&self, address: u64) -> u64 {
        let at = std::ptr::with_exposed_provenance::<u64>(address as usize);
        // SAFETY: it is the address of a reference in an object that has not moved.
        unsafe { if self.is_compressed { at.cast::<u32>().read().into() } else { at.read() } }
    }

    /// Adds the two barriers' functions to the module.
    pub(crate) fn barriers(&mut self, module: &mut Module) -> Vec<WriteBarrier> {
        let params = [Type::OBJECT, Type::PTR, Repr::Object.ty()];
        let signature = Signature::new(params, []).no_collect();
        let told = Signature::new([Type::PTR, Type::PTR], []).no_collect();
        self.slow_paths.clear();
        let barrier = |name: &str| {
            let id = module.declare_function(&format!("barrier.{name}"), signature.clone());
            let slow = module.declare_runtime_function(&format!("remember.{name}"), told.clone());
            let (id, slow, mut context) = (id.unwrap(), slow.unwrap(), Context::new());
            self.slow_paths.push(slow);
            let mut b = context.build(module, id);
            let ([object, slot, value], [test, done]) =
                ([0, 1, 2].map(|it| b.param(it)), b.blocks());
            if name == "after" {
                let is_null = b.is(value, Type::NULL);
                b.branch(is_null, done, test);
            } else {
                b.jump(test);
            }
            b.switch_to(test);
            let flags = b.load(Type::I64, object, Access::at(-8).narrow(Width::U16));
            let age = b.and(flags, OLD as i64);
            let (is_old, old) = (b.compare(Comparison::Ne, age, 0), b.cold_block());
            b.branch(is_old, old, done);
            b.switch_to(old);
            let raw = b.convert(phinch_hir::Conversion::Address, Repr::Ptr, object);
            b.call(slow, &[raw, slot]);
            b.jump(done);
            b.switch_to(done);
            b.ret_void();
            let make = if name == "after" { WriteBarrier::after } else { WriteBarrier::before };
            make(module, &b.finish().unwrap()).unwrap()
        };
        ["before", "after"].map(barrier).into()
    }

    /// Serves a call, if it is from a barrier.
    pub(crate) fn serve(&mut self, callee: FuncId, given: &[Datum]) -> bool {
        let Some(index) = self.slow_paths.iter().position(|&it| it == callee) else { return false };
        let (object, slot) = (given[0].bits(), given[1].bits());
        let word = self.word_at(slot);
        match index {
            0 => _ = self.before.entry(slot).or_insert((object, word)),
            _ => _ = self.after.insert(slot, (object, word)),
        }
        true
    }

    /// Notes a reference that a collection has just left in an object.
    pub(crate) fn survives(&mut self, object: u64, slot: u64) {
        if !self.slow_paths.is_empty() {
            self.survivors.push((object, slot, self.word_at(slot)));
        }
    }

    /// Panics if a barrier was missed, or told of the wrong place. Then it forgets all.
    pub(crate) fn check(&mut self, is_mortal: impl Fn(u64) -> bool) {
        for (object, slot, was) in std::mem::take(&mut self.survivors) {
            let (before, after) = (self.before.remove(&slot), self.after.remove(&slot));
            let now = self.word_at(slot);
            if now != was {
                assert_eq!(before, Some((object, was)), "no barrier saw what a store overwrote");
                let is_told = after == Some((object, now)) || !is_mortal(now);
                assert!(is_told, "no barrier saw what was stored in an old object");
            }
        }
        assert!(self.before.is_empty() && self.after.is_empty(), "a barrier named no reference");
    }
}

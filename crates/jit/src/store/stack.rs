//! What is kept of one stack: a thread's own, or a coroutine's.

use crate::state::Activation;
use phinch_hir::Datum;
use std::cell::{Cell, RefCell, RefMut};
use std::iter::successors;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize};

pub(crate) struct Stack {
    /// Its bits belong to the census.
    pub(super) status: AtomicU8,
    /// Its place in the census's list.
    pub(super) index: AtomicUsize,
    base: Activation,
    /// While the stack runs, its thread's state has the true one.
    pub(crate) innermost: Cell<*const Activation>,
    /// The stack that waits for this one to suspend, or null.
    pub(crate) resumer: Cell<*const Stack>,
    pub(crate) held: Held,
    /// How many of the store's invalidations its frames have been searched for.
    pub(super) invalidations: Cell<u64>,
}

// SAFETY: the cells are written only by the thread that runs or resumes the stack. Others read them
// while it is parked or suspended, which a lock or the status orders, and one at a time visits `held`.
unsafe impl Send for Stack {}
// SAFETY: as above.
unsafe impl Sync for Stack {}

impl Stack {
    /// A stack that has no frames, and is not running.
    pub(super) fn new() -> Arc<Self> {
        let (status, index, innermost, resumer, held, invalidations) = Default::default();
        let base = Activation::base();
        let stack = Arc::new(Self { status, index, base, innermost, resumer, held, invalidations });
        stack.innermost.set(&raw const stack.base);
        stack
    }

    /// This stack, and then each that waits for the one before.
    pub(crate) fn and_resumers(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: a resumer is borrowed by the call that resumes, and named only during that.
        successors(Some(self), |stack| unsafe { stack.resumer.get().as_ref() })
    }
}

/// The lists of the exits that are being taken, innermost first. They are roots, since making an
/// object or finishing a callee may collect.
#[derive(Default)]
pub(crate) struct Held(RefCell<Option<Rc<Node>>>);

struct Node {
    values: RefCell<Vec<Datum>>,
    outer: Option<Rc<Node>>,
}

impl Held {
    pub(super) fn visit(&self, mut visit: impl FnMut(&mut u64)) {
        let innermost = self.0.borrow().clone();
        for node in successors(innermost.as_deref(), |node| node.outer.as_deref()) {
            node.values.borrow_mut().iter_mut().filter_map(Datum::root_mut).for_each(&mut visit);
        }
    }

    pub(crate) fn hold(&self, values: Vec<Datum>) -> List<'_> {
        let node = Rc::new(Node { values: values.into(), outer: self.0.take() });
        self.0.replace(Some(node.clone()));
        List { held: self, node }
    }
}

/// One of the [`Held`] lists, which it gives back however the exit ends.
pub(crate) struct List<'a> {
    held: &'a Held,
    node: Rc<Node>,
}

impl List<'_> {
    /// The runtime must not be called while the result lives.
    pub(crate) fn values(&self) -> RefMut<'_, Vec<Datum>> {
        self.node.values.borrow_mut()
    }
}

impl Drop for List<'_> {
    fn drop(&mut self) {
        self.held.0.replace(self.node.outer.clone());
    }
}

//! The heap, and the threads that use it.
//!
//! MMTk takes the addresses of roots, and updates them later on any of its threads. Phinch shows each
//! root only for a moment, so that it can move field addresses along. So a thread's roots are copied
//! out when it is scanned, and copied back, in the same order, before it goes on.

use crate::Phinch;
use crate::objects::Slot;
use mmtk::util::options::PlanSelector;
use mmtk::util::{Address, VMMutatorThread, VMThread};
use mmtk::{MMTK, MMTKBuilder, memory_manager};
use phinch::jit::{Program, SharedCode, Stopped};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};

/// What MMTk's handle for a mutator thread points to.
pub(crate) struct Member {
    pub(crate) program: Program,
    pub(crate) thread_id: u64,
    pub(crate) context: *mut mmtk::Mutator<Phinch>,
}

impl Member {
    /// # Safety
    /// The handle is of a mutator that is alive.
    pub(crate) unsafe fn of<'a>(handle: VMMutatorThread) -> &'a Self {
        // SAFETY: the caller says so.
        unsafe { handle.0.0.to_address().as_ref() }
    }
}

pub(crate) struct World {
    code: Option<SharedCode>,
    pub(crate) members: Vec<VMMutatorThread>,
    stopped: Option<Stopped>,
    /// The copied roots of each stopped thread, by its id.
    roots: Vec<(u64, Vec<u64>)>,
    collections: u64,
}

static HEAP: OnceLock<Box<MMTK<Phinch>>> = OnceLock::new();
static WORLD: Mutex<World> = Mutex::new(World {
    code: None,
    members: Vec::new(),
    stopped: None,
    roots: Vec::new(),
    collections: 0,
});
static COLLECTED: Condvar = Condvar::new();

pub(crate) fn heap() -> &'static MMTK<Phinch> {
    HEAP.get().expect("`start` comes first")
}

pub(crate) fn lock() -> MutexGuard<'static, World> {
    WORLD.lock().expect("no thread panics in a collection")
}

/// Makes the heap and MMTk's threads, with these of its options. The plan is `GenCopy` or `GenImmix`.
pub fn start(options: &[(&str, &str)]) -> Result<(), String> {
    let mut builder = MMTKBuilder::new();
    if let Some((name, value)) = options.iter().find(|it| !builder.set_option(it.0, it.1)) {
        return Err(format!("MMTk refuses {name}={value}"));
    }
    // The barrier reads their table of old objects, and only their nursery can be cut up unseen.
    if !matches!(*builder.options.plan, PlanSelector::GenCopy | PlanSelector::GenImmix) {
        return Err("the plan must be GenCopy or GenImmix".into());
    }
    let mut is_new = false;
    HEAP.get_or_init(|| {
        is_new = true;
        memory_manager::mmtk_init(&builder)
    });
    if !is_new {
        return Err("the process has a heap already".into());
    }
    memory_manager::initialize_collection(heap(), VMThread::UNINITIALIZED);
    Ok(())
}

/// Says which code the mutators run from now on.
///
/// # Panics
/// If a mutator is alive.
pub fn serve(code: &SharedCode) {
    let mut world = lock();
    assert!(world.members.is_empty(), "the mutators of other code are still running");
    world.code = Some(code.clone());
}

pub(crate) fn code() -> SharedCode {
    lock().code.clone().expect("`serve` comes first")
}

/// How many collections have ended.
pub fn collections() -> u64 {
    lock().collections
}

pub(crate) fn stop() {
    let stopped = code().stop();
    lock().stopped = Some(stopped);
}

/// A stopped thread's roots, which stay where they are until it goes on.
pub(crate) fn roots(id: u64) -> Vec<Slot> {
    let (world, mut copies) = (&mut *lock(), Vec::new());
    let mut threads = world.stopped.iter_mut().flat_map(Stopped::threads);
    let thread = threads.find(|thread| thread.id() == id).expect("every mutator is stopped");
    thread.visit_roots(|root| copies.push(*root));
    let slots = copies.iter_mut().map(|copy| Slot(Address::from_mut_ptr(copy))).collect();
    world.roots.push((id, copies));
    slots
}

pub(crate) fn go_on() {
    let mut world = lock();
    let mut stopped = world.stopped.take().expect("the threads are stopped");
    for (id, copies) in world.roots.drain(..) {
        let thread = stopped.threads().iter_mut().find(|it| it.id() == id).expect("it was scanned");
        let mut moved = copies.into_iter();
        thread.visit_roots(|root| *root = moved.next().expect("the roots are the same"));
        // The nursery is empty now.
        thread.set_allocation_buffer(0..0);
    }
    world.collections += 1;
    COLLECTED.notify_all();
}

/// Parks until the collection that has been asked for is over. It cannot end before this parks.
pub(crate) fn wait(program: &Program) {
    let before = collections();
    program.park(|| drop(COLLECTED.wait_while(lock(), |world| world.collections == before)));
}

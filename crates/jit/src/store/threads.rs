//! The threads that run a store's code, and how one thread stops the rest.
//!
//! A thread counts as running from when it is attached, even between calls, since it may hold
//! references then too. It stops counting only while it is *parked*. To stop the threads is to
//! interrupt them all, wait until each has parked, and let none go on until the stop is lifted.

use super::mapping::Mapping;
use super::stack::Stack;
use super::{Store, World};
use crate::state::{State, reason};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, MutexGuard, PoisonError};

/// Keeps a thread's [`State`] alive.
#[derive(Debug)]
pub(crate) enum Thread {
    /// The only thread of code that is not shared.
    InMapping(Arc<Mapping>),
    Own(Box<State>),
}

// SAFETY: other threads touch only a state's atomic fields, unless its thread is parked and stopped.
unsafe impl Send for Thread {}
// SAFETY: as above.
unsafe impl Sync for Thread {}

impl Thread {
    pub(crate) fn state(&self) -> &State {
        match self {
            Self::InMapping(mapping) => mapping.state(),
            Self::Own(state) => state,
        }
    }

    /// The thread sees what was written before this, once it has seen the reason.
    pub(crate) fn interrupt(&self, reason: u8) {
        self.state().interrupted.fetch_or(reason, Release);
    }
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) thread: Arc<Thread>,
    /// The stack on which it has parked.
    pub(crate) parked: Option<Arc<Stack>>,
}

#[derive(Default)]
pub(super) struct Threads {
    members: Vec<Member>,
    ever_attached: u64,
    is_stopping: bool,
}

impl Threads {
    pub(super) fn interrupt(&self, reason: u8) {
        self.members.iter().for_each(|member| member.thread.interrupt(reason));
    }

    pub(super) fn set_class_parents(&self, table: NonNull<u32>) {
        for member in &self.members {
            member.thread.state().class_parents.store(table.as_ptr(), Release);
        }
    }

    fn position(&self, state: &State) -> usize {
        let found = self.members.iter().position(|it| ptr::eq(it.thread.state(), state));
        found.expect("a state is in use only while its thread is attached")
    }
}

impl Store {
    fn wait_until(&self, is_ready: impl Fn(&Threads) -> bool) -> MutexGuard<'_, World> {
        let waited = self.changed.wait_while(self.world(), |world| !is_ready(&world.threads));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a running thread, once no stop is in force. Its state lasts until it is detached.
    pub(crate) fn attach(&self) -> NonNull<State> {
        let thread = Arc::new(match self.mapping.is_shared {
            true => Thread::Own(Box::default()),
            false => Thread::InMapping(self.mapping.clone()),
        });
        let threads = &mut self.wait_until(|threads| !threads.is_stopping).threads;
        let state = threads.members.push_mut(Member { thread, parked: None }).thread.state();
        state.id.set(threads.ever_attached);
        threads.ever_attached += 1;
        state.class_parents.store(self.registry().class_parents().as_ptr(), Relaxed);
        state.set_allocation_buffer(0..0);
        state.into()
    }

    pub(crate) fn detach(&self, state: NonNull<State>) {
        let threads = &mut self.world().threads;
        // SAFETY: the thread is attached until the next line.
        let position = threads.position(unsafe { state.as_ref() });
        threads.members.remove(position);
        self.changed.notify_all();
    }

    pub(crate) fn thread_of(&self, state: &State) -> Arc<Thread> {
        let threads = &self.world().threads;
        threads.members[threads.position(state)].thread.clone()
    }

    pub(crate) fn park(&self, state: &State, stack: &Arc<Stack>) {
        let threads = &mut self.world().threads;
        let position = threads.position(state);
        threads.members[position].parked = Some(stack.clone());
        if threads.is_stopping {
            self.changed.notify_all();
        }
    }

    pub(crate) fn unpark(&self, state: &State) {
        let threads = &mut self.wait_until(|threads| !threads.is_stopping).threads;
        let position = threads.position(state);
        threads.members[position].parked = None;
        state.interrupted.fetch_and(!reason::STOP, Relaxed);
    }

    /// Returns once every thread has parked. They stay so until [`go_on`](Self::go_on).
    pub(crate) fn stop(&self) -> Vec<Member> {
        {
            let threads = &mut self.wait_until(|threads| !threads.is_stopping).threads;
            threads.is_stopping = true;
            threads.interrupt(reason::STOP);
        }
        let are_parked = |threads: &Threads| threads.members.iter().all(|it| it.parked.is_some());
        self.wait_until(are_parked).threads.members.clone()
    }

    pub(crate) fn go_on(&self) {
        self.world().threads.is_stopping = false;
        self.changed.notify_all();
    }
}

//! Frees retired code once no stack has a frame in it, and makes no thread wait for another.
//!
//! Nothing can enter a retired body. So a *round* takes those that there are as its candidates, and
//! each stack *owes* it one walk, which strikes out those that have frames there. The round's
//! starter walks the stacks that are not running. One that is pays for itself: at its next `poll`,
//! or when it parks, suspends, installs code or ends its outermost call. The last to pay frees what
//! is left.

use super::stack::Stack;
use super::{Store, World};
use crate::state::reason;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

// The bits of a stack's status.
const RUNNING: u8 = 1;
const OWES: u8 = 2;
/// At its last walk it had a frame in a candidate.
const KEEPS: u8 = 4;

/// A round waits until it has been asked for once for every so many stacks. That bounds the work of
/// an installation, however many coroutines there are.
const STACKS_PER_REQUEST: usize = 64;

#[derive(Default)]
pub(super) struct Census {
    stacks: Vec<Arc<Stack>>,
    /// Since the last round began.
    requests: usize,
    /// By start.
    candidates: BTreeSet<usize>,
    owing: usize,
}

impl Stack {
    /// Whether the end of its outermost call may let code be freed.
    #[inline]
    pub(crate) fn delays_freeing(&self) -> bool {
        self.status.load(Relaxed) & (OWES | KEEPS) != 0
    }
}

impl Store {
    /// A stack that has no frames, and is not running.
    pub(crate) fn add_stack(&self) -> Arc<Stack> {
        let (stack, stacks) = (Stack::new(), &mut self.world().census.stacks);
        stack.index.store(stacks.len(), Relaxed);
        stacks.push(stack.clone());
        stack
    }

    /// Forgets a stack, with any frames that it has.
    pub(crate) fn remove_stack(&self, stack: &Stack) {
        let mut world = self.world();
        let (census, index) = (&mut world.census, stack.index.load(Relaxed));
        census.stacks.swap_remove(index);
        census.stacks.get(index).inspect(|moved| moved.index.store(index, Relaxed));
        let status = stack.status.swap(0, AcqRel);
        census.owing -= usize::from(status & OWES != 0);
        census.requests += usize::from(status & KEEPS != 0);
        self.advance(&mut world, None);
    }

    /// Says that the caller is about to run a stack, or has left it. In between, no other thread
    /// walks it for a round.
    ///
    /// # Safety
    /// The stack's `innermost` is true, and no other thread can run it.
    #[inline]
    pub(crate) unsafe fn set_running(&self, stack: &Stack, is_running: bool) {
        let status = match is_running {
            true => stack.status.fetch_or(RUNNING, AcqRel),
            false => stack.status.fetch_and(!RUNNING, AcqRel),
        };
        // This also waits for a starter that is walking the stack just now.
        if status & OWES != 0 {
            // SAFETY: the caller makes the same promise.
            unsafe { self.sweep(Some(stack), false) };
        }
    }

    /// Pays what the caller's `own` stack owes, and frees what can be. If `may_be_free`, code has been
    /// retired or has lost frames, so another round is wanted.
    ///
    /// # Safety
    /// As for `set_running`.
    #[cold]
    pub(crate) unsafe fn sweep(&self, own: Option<&Stack>, may_be_free: bool) {
        let mut world = self.world();
        world.census.requests += usize::from(may_be_free);
        if let Some(own) = own.filter(|own| own.status.load(Relaxed) & OWES != 0) {
            self.pay(&mut world.census.candidates, own);
            world.census.owing -= 1;
        }
        self.advance(&mut world, own);
    }

    /// Ends a round that is owed nothing, and starts the next if one is due.
    fn advance(&self, World { census, threads }: &mut World, own: Option<&Stack>) {
        while census.owing == 0 {
            if !census.candidates.is_empty() {
                self.registry_mut().free(&std::mem::take(&mut census.candidates));
            }
            if census.requests * STACKS_PER_REQUEST < census.stacks.len().max(1) {
                return;
            }
            census.requests = 0;
            census.candidates.extend(&self.registry().retired);
            if census.candidates.is_empty() {
                return own.into_iter().for_each(|own| _ = own.status.fetch_and(!KEEPS, AcqRel));
            }
            for stack in &census.stacks {
                let is_running = stack.status.fetch_or(OWES, AcqRel) & RUNNING != 0;
                if is_running && !own.is_some_and(|own| std::ptr::eq(own, &**stack)) {
                    census.owing += 1;
                } else {
                    self.pay(&mut census.candidates, stack);
                }
            }
            if census.owing > 0 {
                threads.interrupt(reason::CENSUS);
            }
        }
    }

    /// The stack is the caller's own, or whoever runs it next will first wait for the world's lock.
    fn pay(&self, candidates: &mut BTreeSet<usize>, stack: &Stack) {
        let mut keeps = false;
        // SAFETY: so its frames stay as they are.
        unsafe {
            if stack.hides_frames() {
                keeps = true;
                candidates.clear();
            }
            self.walk(stack, |frame| keeps |= candidates.remove(&frame.body.start));
        }
        if keeps {
            stack.status.fetch_or(KEEPS, AcqRel);
        }
        stack.status.fetch_and(if keeps { !OWES } else { !(OWES | KEEPS) }, AcqRel);
    }
}

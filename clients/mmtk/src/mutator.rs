//! One thread that runs compiled code on the heap.

use crate::objects::{Header, Model, SMALL_BYTES, Slot, WORD, object_of};
use crate::world::{self, Member};
use mmtk::AllocationSemantics::{Default, Los};
use mmtk::memory_manager;
use mmtk::util::{Address, OpaquePointer, VMMutatorThread, VMThread};
use phinch::hir::{Class, Environment, Kind, Stop, TrapCode};
use phinch::jit::{Error, HelperContext, Program, SharedCode};
use std::cell::Cell;

/// Compiled code makes its small objects in a piece of the nursery of this size.
const BUFFER_BYTES: usize = 4 * SMALL_BYTES;

/// A thread's program, and its part of MMTk. A `Runtime` holds it, and passes on its allocations.
pub struct Mutator {
    member: Box<Member>,
    remembered: Cell<u64>,
}

impl Mutator {
    /// Attaches this thread to the code that is [served](crate::serve).
    pub fn attach() -> Self {
        let program = world::code().attach();
        let (thread_id, context) = (program.thread_id(), std::ptr::null_mut());
        let member = Box::new(Member { program, thread_id, context });
        let mut this = Self { member, remembered: Cell::new(0) };
        this.member.context =
            Box::into_raw(memory_manager::bind_mutator(world::heap(), this.handle()));
        world::lock().members.push(this.handle());
        this
    }

    fn handle(&self) -> VMMutatorThread {
        VMMutatorThread(VMThread(OpaquePointer::from_address(Address::from_ref(&*self.member))))
    }

    /// The program to call. Park it round whatever blocks.
    pub fn program(&self) -> &Program {
        &self.member.program
    }

    /// What `Runtime::allocate` is to do. It may wait for a collection.
    pub fn allocate(
        &self,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
    ) -> Result<u64, Stop> {
        let header = Header::new(kind, class, references, bytes).ok_or(TrapCode::OutOfMemory)?;
        let (size, mut buffer) = (header.bytes(), self.program().allocation_buffer());
        let take = |size, semantics| {
            // SAFETY: MMTk's threads use the context only while this one is parked.
            let start = memory_manager::alloc(
                unsafe { &mut *self.member.context },
                size,
                WORD,
                0,
                semantics,
            );
            (!start.is_zero()).then_some(start.as_usize() as u64).ok_or(TrapCode::OutOfMemory)
        };
        let start = if size > SMALL_BYTES {
            take(size, Los)?
        } else {
            if buffer.end - buffer.start < size as u64 {
                buffer.start = take(BUFFER_BYTES, Default)?;
                buffer.end = buffer.start + BUFFER_BYTES as u64;
            }
            self.program().set_allocation_buffer(buffer.start + size as u64..buffer.end);
            buffer.start
        };
        let reference = start + WORD as u64;
        let object = object_of(reference).expect("it is an address");
        // SAFETY: the memory is the object's, and MMTk has cleared it. The context is as above.
        unsafe {
            object.to_raw_address().store(header.0);
            // The nursery keeps nothing about its objects, so compiled code need tell it of none.
            if size > SMALL_BYTES {
                memory_manager::post_alloc(&mut *self.member.context, object, size, Los);
            }
        }
        Ok(reference)
    }

    /// Asks for a collection, and waits for it.
    pub fn collect(&self) {
        memory_manager::handle_user_collection_request(world::heap(), self.handle());
    }

    /// How often this thread's write barrier has found an old object.
    pub fn remembered(&self) -> u64 {
        self.remembered.get()
    }

    /// Installs the slow path of the model's write barrier.
    ///
    /// # Safety
    /// Every call of the code has an `R` for its runtime, which gives its thread's own mutator.
    pub unsafe fn install_barrier<R: AsRef<Self>>(
        code: &SharedCode,
        env: &Environment,
        model: &Model,
    ) -> Result<(), Error> {
        extern "C" fn remember<R: AsRef<Mutator>>(
            mut call: HelperContext<'_, R>,
            object: u64,
            slot: Address,
        ) {
            let (this, object) =
                ((*call.runtime()).as_ref(), object_of(object).expect("it has a field"));
            this.remembered.update(|count| count + 1);
            // SAFETY: this thread is not parked.
            let context = unsafe { &mut *this.member.context };
            memory_manager::object_reference_write_post(context, object, Slot(slot), None);
        }
        // SAFETY: the helper has the signature, and never collects.
        unsafe { code.install_helper(env, model.remember, remember::<R> as *const ()) }
    }
}

impl Drop for Mutator {
    fn drop(&mut self) {
        world::lock().members.retain(|&it| it != self.handle());
        // SAFETY: it came from a box, and no collection runs until the program is dropped.
        let mut context = unsafe { Box::from_raw(self.member.context) };
        memory_manager::destroy_mutator(&mut context);
    }
}

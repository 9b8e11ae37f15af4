//! MMTk's traits.

use crate::Phinch;
use crate::objects::{Header, Slot, WORD};
use crate::world::{self, Member};
use mmtk::util::alloc::AllocationError;
use mmtk::util::copy::{CopySemantics, GCWorkerCopyContext};
use mmtk::util::{
    Address, ObjectReference, OpaquePointer, VMMutatorThread, VMThread, VMWorkerThread,
};
use mmtk::vm::slot::UnimplementedMemorySlice;
use mmtk::vm::*;
use mmtk::{Mutator, MutatorContext, memory_manager};
use std::{ptr, thread};

impl VMBinding for Phinch {
    type VMObjectModel = Self;
    type VMScanning = Self;
    type VMCollection = Self;
    type VMActivePlan = Self;
    type VMReferenceGlue = Self;
    type VMSlot = Slot;
    type VMMemorySlice = UnimplementedMemorySlice<Slot>;

    const MIN_ALIGNMENT: usize = WORD;
    const MAX_ALIGNMENT: usize = WORD;
}

impl ObjectModel<Self> for Phinch {
    const GLOBAL_LOG_BIT_SPEC: VMGlobalLogBitSpec = VMGlobalLogBitSpec::side_first();
    const LOCAL_FORWARDING_POINTER_SPEC: VMLocalForwardingPointerSpec =
        VMLocalForwardingPointerSpec::in_header(0);
    const LOCAL_FORWARDING_BITS_SPEC: VMLocalForwardingBitsSpec =
        VMLocalForwardingBitsSpec::side_first();
    const LOCAL_MARK_BIT_SPEC: VMLocalMarkBitSpec =
        VMLocalMarkBitSpec::side_after(Self::LOCAL_FORWARDING_BITS_SPEC.as_spec());
    const LOCAL_LOS_MARK_NURSERY_SPEC: VMLocalLOSMarkNurserySpec =
        VMLocalLOSMarkNurserySpec::side_after(Self::LOCAL_MARK_BIT_SPEC.as_spec());
    const UNIFIED_OBJECT_REFERENCE_ADDRESS: bool = true;
    const OBJECT_REF_OFFSET_LOWER_BOUND: isize = 0;

    fn copy(
        from: ObjectReference,
        semantics: CopySemantics,
        context: &mut GCWorkerCopyContext<Self>,
    ) -> ObjectReference {
        let bytes = Header::of(from).bytes();
        let start = context.alloc_copy(from, bytes, WORD, 0, semantics);
        let to = Self::get_reference_when_copied_to(from, start);
        Self::copy_to(from, to, start);
        context.post_copy(to, bytes, semantics);
        to
    }

    fn copy_to(from: ObjectReference, to: ObjectReference, _: Address) -> Address {
        let (bytes, start) = (Header::of(from).bytes(), to.to_raw_address());
        // SAFETY: MMTk has made room there.
        unsafe { ptr::copy::<u8>(from.to_raw_address().to_ptr(), start.to_mut_ptr(), bytes) };
        start + bytes
    }

    fn get_reference_when_copied_to(_: ObjectReference, to: Address) -> ObjectReference {
        ObjectReference::from_raw_address(to).expect("there is room for every survivor")
    }

    fn get_current_size(object: ObjectReference) -> usize {
        Header::of(object).bytes()
    }

    fn get_size_when_copied(object: ObjectReference) -> usize {
        Header::of(object).bytes()
    }

    fn get_align_when_copied(_: ObjectReference) -> usize {
        WORD
    }

    fn get_align_offset_when_copied(_: ObjectReference) -> usize {
        0
    }

    fn get_type_descriptor(_: ObjectReference) -> &'static [i8] {
        &[]
    }

    fn ref_to_object_start(object: ObjectReference) -> Address {
        object.to_raw_address()
    }

    fn ref_to_header(object: ObjectReference) -> Address {
        object.to_raw_address()
    }

    fn dump_object(object: ObjectReference) {
        eprintln!("{object}: {:#x}", Header::of(object).0);
    }
}

impl Scanning<Self> for Phinch {
    fn scan_object<V: SlotVisitor<Slot>>(
        _: VMWorkerThread,
        object: ObjectReference,
        visitor: &mut V,
    ) {
        for index in 1..=Header::of(object).references() {
            visitor.visit_slot(Slot(object.to_raw_address() + WORD * index));
        }
    }

    fn scan_roots_in_mutator_thread(
        _: VMWorkerThread,
        mutator: &'static mut Mutator<Self>,
        mut factory: impl RootsWorkFactory<Slot>,
    ) {
        // SAFETY: the mutator is stopped.
        let member = unsafe { Member::of(mutator.get_tls()) };
        factory.create_process_roots_work(world::roots(member.thread_id));
    }

    fn scan_vm_specific_roots(_: VMWorkerThread, _: impl RootsWorkFactory<Slot>) {}

    fn notify_initial_thread_scan_complete(_: bool, _: VMWorkerThread) {}

    fn supports_return_barrier() -> bool {
        false
    }

    fn prepare_for_roots_re_scanning() {}
}

impl Collection<Self> for Phinch {
    fn stop_all_mutators<F: FnMut(&'static mut Mutator<Self>)>(_: VMWorkerThread, visit: F) {
        world::stop();
        Self::mutators().for_each(visit);
    }

    fn resume_mutators(_: VMWorkerThread) {
        world::go_on();
    }

    fn block_for_gc(handle: VMMutatorThread) {
        // SAFETY: this is the mutator's own thread.
        world::wait(&unsafe { Member::of(handle) }.program);
    }

    fn spawn_gc_thread(_: VMThread, GCThreadContext::Worker(worker): GCThreadContext<Self>) {
        thread::spawn(|| {
            let handle = VMThread(OpaquePointer::from_address(Address::from_ref(&*worker)));
            memory_manager::start_worker(world::heap(), VMWorkerThread(handle), worker);
        });
    }

    /// The allocation then gives null, which becomes a trap.
    fn out_of_memory(_: VMThread, _: AllocationError) {}
}

impl ActivePlan<Self> for Phinch {
    fn is_mutator(handle: VMThread) -> bool {
        world::lock().members.contains(&VMMutatorThread(handle))
    }

    fn mutator(handle: VMMutatorThread) -> &'static mut Mutator<Self> {
        // SAFETY: MMTk asks on the mutator's own thread, or while that is stopped.
        unsafe { &mut *Member::of(handle).context }
    }

    fn mutators<'a>() -> Box<dyn Iterator<Item = &'a mut Mutator<Self>> + 'a> {
        let members = world::lock().members.clone();
        Box::new(members.into_iter().map(|handle| &mut *Self::mutator(handle)))
    }

    fn number_of_mutators() -> usize {
        world::lock().members.len()
    }
}

/// There are no weak references, so MMTk has none to ask about.
impl ReferenceGlue<Self> for Phinch {
    type FinalizableType = ObjectReference;

    fn clear_referent(_: ObjectReference) {}

    fn get_referent(_: ObjectReference) -> Option<ObjectReference> {
        None
    }

    fn set_referent(_: ObjectReference, _: ObjectReference) {}

    fn enqueue_references(_: &[ObjectReference], _: VMWorkerThread) {}
}

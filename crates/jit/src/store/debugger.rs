//! Tells the process's unwinder, and any debugger, of code that has unwind tables.
//!
//! gdb's JIT interface is a list of ELF images, and a function on which it sets a breakpoint. Other
//! JITs in the process define the same two symbols, so ours are weak.

use phinch_codegen::loader::DebugImage;
use std::arch::global_asm;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

#[repr(C)]
struct Node {
    next: *mut Node,
    previous: *mut Node,
    image: *const u8,
    image_bytes: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    changed: *mut Node,
    first: *mut Node,
}

const ADDED: u32 = 1;
const REMOVED: u32 = 2;

global_asm!(
    ".pushsection .data.__jit_debug_descriptor, \"aw\"; .balign 8",
    ".weak __jit_debug_descriptor; .type __jit_debug_descriptor, %object",
    "__jit_debug_descriptor: .long 1, 0; .quad 0, 0",
    ".size __jit_debug_descriptor, 24; .popsection",
    ".pushsection .text.__jit_debug_register_code, \"ax\"; .balign 4",
    ".weak __jit_debug_register_code; .type __jit_debug_register_code, %function",
    "__jit_debug_register_code: ret",
    ".size __jit_debug_register_code, . - __jit_debug_register_code; .popsection",
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
    fn __register_frame(entry: *const u8);
    fn __deregister_frame(entry: *const u8);
}

static LIST: Mutex<()> = Mutex::new(());

/// One function's image, which is known for as long as this lives.
#[derive(Debug)]
pub(super) struct Registration {
    image: DebugImage,
    node: NonNull<Node>,
}

// SAFETY: the node is touched only under the list's lock.
unsafe impl Send for Registration {}
// SAFETY: as above.
unsafe impl Sync for Registration {}

impl Registration {
    pub(super) fn new(image: DebugImage) -> Self {
        let _list = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        let list = &raw mut __jit_debug_descriptor;
        // SAFETY: the image is well-formed, and stays where it is until it is taken back. Each node
        // of the list is alive.
        unsafe {
            __register_frame(&raw const image.bytes[image.unwind_entry]);
            let (next, image_bytes) = ((*list).first, image.bytes.len() as u64);
            let node =
                Node { next, previous: ptr::null_mut(), image: image.bytes.as_ptr(), image_bytes };
            let node = NonNull::from(Box::leak(Box::new(node)));
            if !next.is_null() {
                (*next).previous = node.as_ptr();
            }
            ((*list).first, (*list).changed, (*list).action) =
                (node.as_ptr(), node.as_ptr(), ADDED);
            __jit_debug_register_code();
            Self { image, node }
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _list = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        let (list, node) = (&raw mut __jit_debug_descriptor, self.node.as_ptr());
        // SAFETY: it undoes `new`, and the code has no frame.
        unsafe {
            __deregister_frame(&raw const self.image.bytes[self.image.unwind_entry]);
            let Node { next, previous, .. } = *node;
            if !next.is_null() {
                (*next).previous = previous;
            }
            *(if previous.is_null() {
                &raw mut (*list).first
            } else {
                &raw mut (*previous).next
            }) = next;
            ((*list).changed, (*list).action) = (node, REMOVED);
            __jit_debug_register_code();
            drop(Box::from_raw(node));
        }
    }
}

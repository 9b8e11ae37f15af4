//! Lua's own structures, as far as the JIT reads them, and those of `c/hooks.h`.

use crate::jit::{Gate, Jit, Unit};
use std::ffi::c_void;

/// The offset of a field, as an access wants it.
macro_rules! at {
    ($type:ident . $($field:ident).+) => {
        std::mem::offset_of!($crate::layout::$type, $($field).+) as i32
    };
}
pub(crate) use at;

/// A value's type and variant.
pub(crate) type Tag = u8;

pub(crate) const NIL: Tag = 0;
pub(crate) const FALSE: Tag = 1;
pub(crate) const TRUE: Tag = 17;
pub(crate) const INTEGER: Tag = 3;
pub(crate) const FLOAT: Tag = 19;
pub(crate) const C_FUNCTION: Tag = 22;
pub(crate) const SHORT_STRING: Tag = 68;
pub(crate) const LONG_STRING: Tag = 84;
pub(crate) const TABLE: Tag = 69;
pub(crate) const LUA_FUNCTION: Tag = 70;
pub(crate) const USERDATA: Tag = 71;
/// The bits of a tag that give the type. They are 0 in every sort of nil that a table can hold.
pub(crate) const TYPE: Tag = 15;
pub(crate) const COLLECTABLE: Tag = 64;

/// In an object's marks.
pub(crate) const BLACK: u8 = 32;
/// In a metatable's flags: it has no `__eq`.
pub(crate) const LACKS_EQUALITY: u8 = 32;
/// In a frame's status.
pub(crate) const TAIL_CALLED: u16 = 32;

/// `phinch_Status`.
pub(crate) const RETURNED: i64 = 0;
pub(crate) const LEFT: i64 = 1;

/// A register, a constant or an element. Lua keeps other things in the padding.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Slot {
    pub(crate) bits: u64,
    pub(crate) tag: Tag,
}

#[repr(C)]
pub(crate) struct Node {
    pub(crate) bits: u64,
    pub(crate) tag: Tag,
    pub(crate) key_tag: Tag,
    /// How many nodes further the chain goes on, or 0.
    pub(crate) next: i32,
    pub(crate) key: u64,
}

/// The start of every object.
#[repr(C, packed)]
pub(crate) struct Header {
    next: *mut Header,
    tag: Tag,
    pub(crate) marks: u8,
}

#[repr(C)]
pub(crate) struct Table {
    header: Header,
    pub(crate) flags: u8,
    pub(crate) log_nodes: u8,
    /// At most the number of elements.
    pub(crate) limit: u32,
    pub(crate) elements: *mut Slot,
    pub(crate) nodes: *mut Node,
    last_free: *mut Node,
    pub(crate) metatable: *mut Table,
    gray: *mut Header,
}

#[repr(C)]
pub(crate) struct Text {
    header: Header,
    extra: u8,
    pub(crate) short_length: u8,
    pub(crate) hash: u32,
    pub(crate) long_length: usize,
    pub(crate) bytes: [u8; 0],
}

#[repr(C)]
pub(crate) struct Upvalue {
    header: Header,
    pub(crate) slot: *mut Slot,
}

#[repr(C)]
pub(crate) struct Closure {
    header: Header,
    gray: *mut Header,
    pub(crate) proto: *mut Proto,
    pub(crate) upvalues: [*mut Upvalue; 0],
}

#[repr(C)]
pub(crate) struct Capture {
    name: *mut Text,
    pub(crate) is_register: bool,
    pub(crate) index: u8,
}

#[repr(C)]
pub(crate) struct Local {
    name: *mut Text,
    pub(crate) start: u32,
    pub(crate) end: u32,
}

/// What all closures of one function share.
#[repr(C)]
pub(crate) struct Proto {
    header: Header,
    pub(crate) parameters: u8,
    is_vararg: bool,
    pub(crate) registers: u8,
    pub(crate) capture_count: u32,
    constant_count: u32,
    pub(crate) code_count: u32,
    pub(crate) line_count: u32,
    pub(crate) child_count: u32,
    pub(crate) local_count: u32,
    lines: [u32; 3],
    pub(crate) constants: *const Slot,
    pub(crate) code: *const u32,
    pub(crate) children: *const *const Proto,
    pub(crate) captures: *const Capture,
    line_tables: [*const c_void; 2],
    pub(crate) locals: *const Local,
    source: *mut Text,
    gray: *mut Header,
    /// The compiled code for its start, or `phinch_uncompiled`.
    pub(crate) entry: u64,
    pub(crate) unit: *mut Unit,
    /// How many more calls and trips it takes to be hot.
    pub(crate) ticks: i32,
    pub(crate) is_recording: bool,
}

/// `CallInfo`, for a function in Lua.
#[repr(C)]
pub(crate) struct Frame {
    /// The registers follow it.
    pub(crate) function: *mut Slot,
    pub(crate) top: *mut Slot,
    pub(crate) previous: *mut Frame,
    pub(crate) next: *mut Frame,
    pub(crate) position: *const u32,
    /// Set when the stack moves, a hook is set, or a debugger writes a local.
    pub(crate) trap: i32,
    rest: [u32; 4],
    /// How many results the caller wants, or -1 for all.
    pub(crate) results: i16,
    pub(crate) status: u16,
}

/// `lua_State`.
#[repr(C)]
pub(crate) struct Thread {
    header: Header,
    pub(crate) top: *mut Slot,
    global: *mut c_void,
    pub(crate) frame: *mut Frame,
    pub(crate) stack_end: *mut Slot,
    stack: *mut Slot,
    /// The open upvalue of the highest register.
    pub(crate) open_upvalue: *mut Upvalue,
    /// The highest variable that is to be closed.
    pub(crate) last_to_close: *mut Slot,
    rest: [u64; 15],
    pub(crate) hooks: i32,
}

/// `phinch_Link`.
#[repr(C)]
pub(crate) struct Link {
    pub(crate) jit: *mut Jit,
    pub(crate) gate: *const Gate,
    pub(crate) stack_limit: usize,
    /// How often the interpreter has entered compiled code.
    pub(crate) entries: u64,
    /// The collector has work to do once this is positive.
    pub(crate) debt: *const isize,
    pub(crate) string_metatable: *const *mut Table,
    pub(crate) index_name: *const Text,
    pub(crate) type_names: [*const Text; 9],
    pub(crate) threshold: i32,
    next_node: u32,
}

/// An array of Lua's, whose address is null if it is empty.
///
/// # Safety
/// It has so many items, and outlives the result.
pub(crate) unsafe fn items<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller says so.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}

#[test]
fn the_sizes_are_those_of_c() {
    unsafe extern "C" {
        safe static phinch_sizes: [usize; 10];
    }
    macro_rules! sizes {
        ($($type:ty),*) => { [$(size_of::<$type>()),*] };
    }
    assert_eq!(
        phinch_sizes,
        sizes!(Thread, Frame, Proto, Table, Node, Slot, Slot, Local, Capture, Link)
    );
}

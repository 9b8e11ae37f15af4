//! The part of Lua's C API that the library and the command use.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{ptr, slice};

/// `lua_State`.
pub(crate) enum State {}

pub(crate) type Function = unsafe extern "C" fn(*mut State) -> c_int;
pub(crate) type Hook = unsafe extern "C" fn(*mut State, *mut c_void);

pub(crate) const OK: c_int = 0;
pub(crate) const SYNTAX_ERROR: c_int = 3;
pub(crate) const ALL_RESULTS: c_int = -1;
pub(crate) const REGISTRY: c_int = -1_001_000;
pub(crate) const NIL: c_int = 0;
pub(crate) const STRING: c_int = 4;
pub(crate) const TABLE: c_int = 5;

unsafe extern "C" {
    pub(crate) fn luaL_newstate() -> *mut State;
    pub(crate) fn luaL_openlibs(state: *mut State);
    pub(crate) fn lua_close(state: *mut State);
    pub(crate) fn lua_gc(state: *mut State, what: c_int, ...) -> c_int;
    pub(crate) fn lua_warning(state: *mut State, message: *const c_char, goes_on: c_int);
    pub(crate) fn lua_sethook(state: *mut State, hook: Option<Hook>, mask: c_int, count: c_int);

    pub(crate) fn lua_gettop(state: *mut State) -> c_int;
    pub(crate) fn lua_settop(state: *mut State, index: c_int);
    pub(crate) fn lua_rotate(state: *mut State, index: c_int, count: c_int);
    pub(crate) fn luaL_checkstack(state: *mut State, count: c_int, message: *const c_char);
    pub(crate) fn lua_type(state: *mut State, index: c_int) -> c_int;
    pub(crate) fn lua_typename(state: *mut State, kind: c_int) -> *const c_char;
    pub(crate) fn lua_touserdata(state: *mut State, index: c_int) -> *mut c_void;
    pub(crate) fn luaL_tolstring(
        state: *mut State,
        index: c_int,
        length: *mut usize,
    ) -> *const c_char;
    fn lua_tolstring(state: *mut State, index: c_int, length: *mut usize) -> *const c_char;

    pub(crate) fn lua_pushboolean(state: *mut State, value: c_int);
    pub(crate) fn lua_pushlightuserdata(state: *mut State, pointer: *mut c_void);
    pub(crate) fn lua_pushcclosure(state: *mut State, function: Function, upvalues: c_int);
    pub(crate) fn lua_pushfstring(state: *mut State, format: *const c_char, ...) -> *const c_char;
    fn lua_pushlstring(state: *mut State, bytes: *const c_char, length: usize) -> *const c_char;

    pub(crate) fn lua_createtable(state: *mut State, elements: c_int, fields: c_int);
    pub(crate) fn lua_getglobal(state: *mut State, name: *const c_char) -> c_int;
    pub(crate) fn lua_setglobal(state: *mut State, name: *const c_char);
    pub(crate) fn lua_setfield(state: *mut State, index: c_int, name: *const c_char);
    pub(crate) fn lua_rawgeti(state: *mut State, index: c_int, key: i64) -> c_int;
    pub(crate) fn lua_rawseti(state: *mut State, index: c_int, key: i64);
    pub(crate) fn luaL_len(state: *mut State, index: c_int) -> i64;

    pub(crate) fn luaL_loadfilex(
        state: *mut State,
        path: *const c_char,
        mode: *const c_char,
    ) -> c_int;
    fn luaL_loadbufferx(
        state: *mut State,
        text: *const u8,
        length: usize,
        name: *const c_char,
        mode: *const c_char,
    ) -> c_int;
    fn lua_pcallk(
        state: *mut State,
        arguments: c_int,
        results: c_int,
        handler: c_int,
        context: isize,
        next: *const c_void,
    ) -> c_int;
    pub(crate) fn luaL_callmeta(state: *mut State, index: c_int, name: *const c_char) -> c_int;
    pub(crate) fn luaL_traceback(
        state: *mut State,
        of: *mut State,
        message: *const c_char,
        level: c_int,
    );
    pub(crate) fn luaL_error(state: *mut State, format: *const c_char, ...) -> c_int;
}

// Each of these has the contract of the function that it calls.

pub(crate) unsafe fn push(state: *mut State, bytes: &[u8]) {
    // SAFETY: Lua copies them.
    unsafe { lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len()) };
}

/// A string or a number, for as long as it is on the stack.
pub(crate) unsafe fn text<'a>(state: *mut State, index: c_int) -> Option<&'a [u8]> {
    let mut length = 0;
    // SAFETY: Lua gives null or so many bytes.
    unsafe {
        let start = lua_tolstring(state, index, &raw mut length);
        (!start.is_null()).then(|| slice::from_raw_parts(start.cast(), length))
    }
}

pub(crate) unsafe fn load(state: *mut State, source: &[u8], name: &CStr) -> c_int {
    // SAFETY: Lua keeps neither.
    unsafe { luaL_loadbufferx(state, source.as_ptr(), source.len(), name.as_ptr(), ptr::null()) }
}

pub(crate) unsafe fn protected_call(
    state: *mut State,
    arguments: c_int,
    results: c_int,
    handler: c_int,
) -> c_int {
    // SAFETY: there is no continuation.
    unsafe { lua_pcallk(state, arguments, results, handler, 0, ptr::null()) }
}

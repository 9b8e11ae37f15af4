//! Lua 5.4 with a JIT: Lua's own interpreter and libraries, whose hot functions Phinch compiles.
//!
//! ```
//! let mut lua = phinch_lua::Lua::new(Some(phinch_lua::THRESHOLD))?;
//! let sum = lua.run("local sum = 0 for i = 1, 1000000 do sum = sum + i end return sum")?;
//! assert_eq!(sum, "500000500000");
//! # Ok::<(), String>(())
//! ```

mod api;
mod command;

#[cfg(feature = "jit")]
mod bytecode;
#[cfg(feature = "jit")]
mod feedback;
#[cfg(feature = "jit")]
mod jit;
#[cfg(feature = "jit")]
mod layout;
#[cfg(feature = "jit")]
mod natives;
#[cfg(feature = "jit")]
mod outline;
#[cfg(feature = "jit")]
mod registers;
#[cfg(feature = "jit")]
mod translate;

pub use command::command;
use std::ffi::c_int;

/// The usual number of calls and trips after which a function is hot. By then, compiling it would have
/// saved about what it costs.
pub const THRESHOLD: u32 = 8000;

/// One Lua, with its standard libraries.
pub struct Lua {
    state: *mut api::State,
    /// Why there is no JIT, though one was wanted.
    refusal: Option<String>,
    #[cfg(feature = "jit")]
    jit: Option<std::ptr::NonNull<jit::Jit>>,
}

/// What the JIT has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Functions and loops, each as often as it was compiled.
    pub compiled: u64,
    /// How often the interpreter has entered compiled code.
    pub entries: u64,
    /// Those that made a function's code be discarded.
    pub failed_guards: u64,
    /// Why something could not be compiled. The interpreter runs it all the same.
    pub last_error: Option<String>,
}

impl Lua {
    /// With a threshold of 0 every function is compiled at its first call, and with none, never.
    pub fn new(threshold: Option<u32>) -> Result<Self, String> {
        let this = Self::bare(threshold)?;
        extern "C" fn open(state: *mut api::State) -> c_int {
            // SAFETY: Lua calls this.
            unsafe { api::luaL_openlibs(state) };
            0
        }
        // SAFETY: a new stack has room.
        let status = unsafe {
            api::lua_pushcclosure(this.state, open, 0);
            api::protected_call(this.state, 0, 0, 0)
        };
        if status == api::OK { Ok(this) } else { Err("not enough memory".into()) }
    }

    /// The same without the libraries.
    #[cfg_attr(not(feature = "jit"), expect(unused_variables, unused_mut))]
    fn bare(threshold: Option<u32>) -> Result<Self, String> {
        // SAFETY: it has no precondition.
        let state = unsafe { api::luaL_newstate() };
        if state.is_null() {
            return Err("cannot create state: not enough memory".into());
        }
        let mut this = Self {
            state,
            refusal: None,
            #[cfg(feature = "jit")]
            jit: None,
        };
        #[cfg(feature = "jit")]
        if let Some(threshold) = threshold {
            // SAFETY: the state is new, and `drop` closes it first.
            match unsafe { jit::Jit::attach(state, threshold) } {
                Ok(jit) => this.jit = Some(jit),
                Err(error) => this.refusal = Some(error.to_string()),
            }
        }
        Ok(this)
    }

    /// Runs a chunk, and gives its first result or its error, as text.
    ///
    /// The chunk is trusted as a program is: through the libraries it can do all that the process can.
    pub fn run(&mut self, source: &str) -> Result<String, String> {
        extern "C" fn describe(state: *mut api::State) -> c_int {
            // SAFETY: Lua calls this, with one argument.
            unsafe { api::luaL_tolstring(state, 1, std::ptr::null_mut()) };
            1
        }
        // SAFETY: the stack is empty, and all that can fail is protected.
        unsafe {
            api::lua_pushcclosure(self.state, describe, 0);
            let succeeds = api::load(self.state, source.as_bytes(), c"=chunk") == api::OK
                && api::protected_call(self.state, 0, 1, 0) == api::OK;
            let succeeds = api::protected_call(self.state, 1, 1, 0) == api::OK && succeeds;
            let text =
                String::from_utf8_lossy(api::text(self.state, -1).unwrap_or_default()).into_owned();
            api::lua_settop(self.state, 0);
            if succeeds { Ok(text) } else { Err(text) }
        }
    }

    /// What the JIT has done so far.
    pub fn statistics(&self) -> Statistics {
        #[cfg(feature = "jit")]
        if let Some(jit) = self.jit {
            // SAFETY: it lives as long as this does.
            return unsafe { jit.as_ref() }.statistics();
        }
        Statistics { last_error: self.refusal.clone(), ..Statistics::default() }
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: closing runs finalisers, and so still needs the JIT, which came from a box.
        unsafe {
            api::lua_close(self.state);
            #[cfg(feature = "jit")]
            drop(self.jit.map(|jit| Box::from_raw(jit.as_ptr())));
        }
    }
}

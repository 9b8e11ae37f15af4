//! The standalone interpreter, as section 7 of Lua's manual describes it.

use crate::api::{self, ALL_RESULTS, OK, State};
use crate::{Lua, THRESHOLD};
use std::env;
use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::io::{self, BufRead, IsTerminal, Write};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const VERSION: &str = concat!("Lua 5.4.9, on Phinch ", env!("CARGO_PKG_VERSION"), "\n");
const USAGE: &str = "[options] [script [args]]
  -e CODE    run CODE
  -i         go on interactively after the script
  -l NAME    require NAME into the global NAME; or GLOBAL=NAME
  -v         print the version
  -E         ignore Lua's environment variables
  -W         turn warnings on
  --         end the options
  -          end the options, and run the standard input
PHINCH_LUA_THRESHOLD is how many calls and trips make a function hot, or `never`.
PHINCH_LUA_STATISTICS=1 prints what the JIT did.";

/// The state that Ctrl-C interrupts.
static RUNNING: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

/// Does what `lua` does with these arguments, of which the first is the program's name.
pub fn command(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments: Vec<_> =
        arguments.into_iter().filter_map(|it| CString::new(it.into_vec()).ok()).collect();
    let name =
        arguments.first().map_or("phinch-lua".into(), |it| it.to_string_lossy().into_owned());
    // SAFETY: it has no precondition. Rust ignores this signal, and Lua's programs expect to end by it.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let options =
        Options::parse(&arguments).map_err(|error| format!("{error}\nusage: {name} {USAGE}"));
    match options.and_then(|options| run(&name, options)) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("{name}: {error}"),
    }
    ExitCode::FAILURE
}

fn run(name: &str, options: Options<'_>) -> Result<bool, String> {
    let threshold = match env::var("PHINCH_LUA_THRESHOLD").unwrap_or_default().trim() {
        "" => Some(THRESHOLD),
        "never" => None,
        text => Some(text.parse().map_err(|_| {
            format!("PHINCH_LUA_THRESHOLD is `{text}`, not a number below 2^32 or `never`")
        })?),
    };
    let lua = Lua::bare(threshold)?;
    let mut session =
        Session { state: lua.state, prefix: format!("{name}: "), options, succeeds: false };
    extern "C" fn main(state: *mut State) -> c_int {
        // SAFETY: the argument is the session. If memory runs out, Lua jumps out, and leaks a little.
        let session = unsafe { &mut *api::lua_touserdata(state, 1).cast::<Session<'_>>() };
        session.succeeds = session.main().is_ok();
        0
    }
    // SAFETY: a new stack has room.
    let status = unsafe {
        api::lua_pushcclosure(lua.state, main, 0);
        api::lua_pushlightuserdata(lua.state, (&raw mut session).cast());
        api::protected_call(lua.state, 1, 0, 0)
    };
    let succeeds = session.report(status).is_ok() && session.succeeds;
    if env::var_os("PHINCH_LUA_STATISTICS").is_some_and(|it| it == "1") {
        let crate::Statistics { compiled, entries, failed_guards, last_error } = lua.statistics();
        eprintln!("{compiled} compiled, {entries} entries, {failed_guards} failed guards");
        last_error.inspect(|error| eprintln!("not compiled: {error}"));
    }
    Ok(succeeds)
}

#[derive(Default)]
struct Options<'a> {
    arguments: &'a [CString],
    /// The index of the script's name.
    script: Option<usize>,
    /// The letter and the argument of each `-e`, `-l` and `-W`.
    steps: Vec<(u8, &'a CStr)>,
    is_interactive: bool,
    shows_version: bool,
    ignores_environment: bool,
}

impl<'a> Options<'a> {
    fn parse(arguments: &'a [CString]) -> Result<Self, String> {
        let mut this = Self { arguments, ..Self::default() };
        let mut rest = arguments.iter().map(CString::as_c_str).enumerate().skip(1);
        while let Some((index, argument)) = rest.next() {
            let shown = argument.to_string_lossy();
            match *argument.to_bytes() {
                [b'-', b'i'] => (this.is_interactive, this.shows_version) = (true, true),
                [b'-', b'v'] => this.shows_version = true,
                [b'-', b'E'] => this.ignores_environment = true,
                [b'-', b'W'] => this.steps.push((b'W', c"")),
                [b'-', letter @ (b'e' | b'l')] => {
                    let value = rest.next().filter(|it| !it.1.to_bytes().starts_with(b"-"));
                    this.steps.push((letter, value.ok_or(format!("'{shown}' needs argument"))?.1));
                }
                [b'-', letter @ (b'e' | b'l'), ..] => this.steps.push((letter, &argument[2..])),
                [b'-', b'-'] => return Ok(Self { script: rest.next().map(|it| it.0), ..this }),
                [b'-', _, ..] => return Err(format!("unrecognized option '{shown}'")),
                _ => return Ok(Self { script: Some(index), ..this }),
            }
        }
        Ok(this)
    }
}

/// An error that has been printed.
struct Reported;

/// Its methods run inside one call from Lua, whose stack has room for twenty values.
struct Session<'a> {
    state: *mut State,
    /// What goes before an error's message.
    prefix: String,
    options: Options<'a>,
    succeeds: bool,
}

impl Session<'_> {
    fn main(&mut self) -> Result<(), Reported> {
        let Options { script, is_interactive, shows_version, ignores_environment, .. } =
            self.options;
        if shows_version {
            print(VERSION.as_bytes());
        }
        self.open();
        if !ignores_environment {
            self.initialize()?;
        }
        for &(letter, argument) in &self.options.steps {
            match letter {
                b'e' => self.run_text(argument.to_bytes(), c"=(command line)")?,
                b'l' => self.require(argument.to_bytes())?,
                // SAFETY: the state is open.
                _ => unsafe { api::lua_warning(self.state, c"@on".as_ptr(), 0) },
            }
        }
        if let Some(script) = script {
            self.run_script(script)?;
        }
        let is_idle =
            script.is_none() && !shows_version && !self.options.steps.iter().any(|it| it.0 == b'e');
        if is_idle && !io::stdin().is_terminal() {
            // An error there does not make `lua` fail.
            _ = self.run_file(None);
        } else if is_idle || is_interactive {
            print(if is_idle { VERSION.as_bytes() } else { b"" });
            self.converse();
        }
        Ok(())
    }

    fn open(&self) {
        const GENERATIONAL: c_int = 10;
        let (state, Options { arguments, script, ignores_environment, .. }) =
            (self.state, &self.options);
        // SAFETY: each value that is pushed is popped.
        unsafe {
            if *ignores_environment {
                api::lua_pushboolean(state, 1);
                api::lua_setfield(state, api::REGISTRY, c"LUA_NOENV".as_ptr());
            }
            api::luaL_openlibs(state);
            api::lua_createtable(state, 0, 0);
            for (index, argument) in (-(script.unwrap_or(0) as i64)..).zip(*arguments) {
                api::push(state, argument.to_bytes());
                api::lua_rawseti(state, -2, index);
            }
            api::lua_setglobal(state, c"arg".as_ptr());
            api::lua_gc(state, GENERATIONAL, 0, 0);
        }
    }

    fn initialize(&self) -> Result<(), Reported> {
        let value =
            |name: &CStr| CString::new(env::var_os(&name.to_str().ok()?[1..])?.into_vec()).ok();
        match [c"=LUA_INIT_5_4", c"=LUA_INIT"]
            .into_iter()
            .find_map(|name| Some((name, value(name)?)))
        {
            Some((_, path)) if path.to_bytes().starts_with(b"@") => {
                self.run_file(Some(&path.as_c_str()[1..]))
            }
            Some((name, text)) => self.run_text(text.to_bytes(), name),
            None => Ok(()),
        }
    }

    fn run_text(&self, text: &[u8], name: &CStr) -> Result<(), Reported> {
        // SAFETY: the stack has room.
        self.report(unsafe { api::load(self.state, text, name) })?;
        self.call(0, 0)
    }

    fn load_file(&self, path: Option<&CStr>) -> Result<(), Reported> {
        // SAFETY: null stands for the standard input, and for any mode.
        self.report(unsafe {
            api::luaL_loadfilex(self.state, path.map_or(ptr::null(), CStr::as_ptr), ptr::null())
        })
    }

    fn run_file(&self, path: Option<&CStr>) -> Result<(), Reported> {
        self.load_file(path).and_then(|()| self.call(0, 0))
    }

    fn run_script(&self, index: usize) -> Result<(), Reported> {
        let (state, [before, path]) =
            (self.state, [index - 1, index].map(|it| &*self.options.arguments[it]));
        self.load_file(Some(path).filter(|_| path != c"-" || before == c"--"))?;
        // SAFETY: room is made for the arguments, which come from a table.
        let count = unsafe {
            if api::lua_getglobal(state, c"arg".as_ptr()) != api::TABLE {
                api::luaL_error(state, c"'arg' is not a table".as_ptr());
            }
            let (table, count) = (api::lua_gettop(state), api::luaL_len(state, -1) as c_int);
            api::luaL_checkstack(
                state,
                count.saturating_add(3),
                c"too many arguments to script".as_ptr(),
            );
            (1..=count).for_each(|key| _ = api::lua_rawgeti(state, table, key.into()));
            self.remove(table);
            count.max(0)
        };
        self.call(count, 0)
    }

    /// The argument is `global=module`, or a module, whose global's name ends before any `-`.
    fn require(&self, argument: &[u8]) -> Result<(), Reported> {
        let end = |mark| argument.iter().position(|&byte| byte == mark);
        let global = CString::new(&argument[..end(b'=').or(end(b'-')).unwrap_or(argument.len())])
            .unwrap_or_default();
        // SAFETY: the call leaves one result.
        unsafe {
            api::lua_getglobal(self.state, c"require".as_ptr());
            api::push(self.state, &argument[end(b'=').map_or(0, |it| it + 1)..]);
            self.call(1, 1).map(|()| api::lua_setglobal(self.state, global.as_ptr()))
        }
    }

    fn converse(&mut self) {
        self.prefix.clear();
        // SAFETY: the stack holds the chunk, and then its results.
        unsafe {
            api::lua_settop(self.state, 0);
            while let Some(status) = self.read_chunk() {
                let outcome = self.report(status).and_then(|()| self.call(0, ALL_RESULTS));
                if let (Ok(()), count @ 1..) = (outcome, api::lua_gettop(self.state)) {
                    api::luaL_checkstack(self.state, 20, c"too many results to print".as_ptr());
                    api::lua_getglobal(self.state, c"print".as_ptr());
                    api::lua_rotate(self.state, 1, 1);
                    _ = self.report(api::protected_call(self.state, count, 0, 0));
                }
                api::lua_settop(self.state, 0);
            }
        }
        print(b"\n");
    }

    /// Loads an expression, or else as many lines as make a statement.
    fn read_chunk(&self) -> Option<c_int> {
        let mut source = self.read_line(c"_PROMPT", b"> ")?;
        if source.starts_with(b"=") {
            source.splice(..1, *b"return ");
        }
        // SAFETY: each load pushes a function or a message, on an empty stack.
        unsafe {
            let mut status =
                api::load(self.state, &[b"return ", &source[..], b";"].concat(), c"=stdin");
            while status != OK {
                api::lua_settop(self.state, 0);
                status = api::load(self.state, &source, c"=stdin");
                let is_cut =
                    status == api::SYNTAX_ERROR && api::text(self.state, -1)?.ends_with(b"<eof>");
                let Some(line) = is_cut.then(|| self.read_line(c"_PROMPT2", b">> ")).flatten()
                else {
                    break;
                };
                source = [source, line].join(&b'\n');
            }
            Some(status)
        }
    }

    fn read_line(&self, variable: &CStr, prompt: &[u8]) -> Option<Vec<u8>> {
        // SAFETY: what is pushed is popped, once it is printed.
        unsafe {
            let (top, kind) =
                (api::lua_gettop(self.state), api::lua_getglobal(self.state, variable.as_ptr()));
            api::luaL_tolstring(self.state, -1, ptr::null_mut());
            print(api::text(self.state, -1).filter(|_| kind != api::NIL).unwrap_or(prompt));
            api::lua_settop(self.state, top);
        }
        io::stdin().lock().split(b'\n').next()?.ok()
    }

    /// Calls the function below the arguments, so that an error has a traceback and Ctrl-C makes one.
    fn call(&self, arguments: c_int, results: c_int) -> Result<(), Reported> {
        RUNNING.store(self.state, Relaxed);
        // SAFETY: the callers have pushed those, and the handler is taken out again.
        self.report(unsafe {
            let handler = api::lua_gettop(self.state) - arguments;
            api::lua_pushcclosure(self.state, add_traceback, 0);
            api::lua_rotate(self.state, handler, 1);
            libc::signal(libc::SIGINT, interrupt as *const () as usize);
            let status = api::protected_call(self.state, arguments, results, handler);
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            self.remove(handler);
            status
        })
    }

    unsafe fn remove(&self, index: c_int) {
        // SAFETY: the caller has a value there.
        unsafe {
            api::lua_rotate(self.state, index, -1);
            api::lua_settop(self.state, -2);
        }
    }

    fn report(&self, status: c_int) -> Result<(), Reported> {
        if status == OK {
            return Ok(());
        }
        // SAFETY: an error has left its message.
        unsafe {
            let message = api::text(self.state, -1).unwrap_or(b"(error message not a string)");
            _ = io::stderr().write_all(&[self.prefix.as_bytes(), message, b"\n"].concat());
            api::lua_settop(self.state, -2);
        }
        Err(Reported)
    }
}

/// Writes after all that Lua has, which goes through C's buffers.
fn print(bytes: &[u8]) {
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    _ = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
}

extern "C" fn add_traceback(state: *mut State) -> c_int {
    // SAFETY: Lua calls this with the error, and its strings end in a zero.
    unsafe {
        let message = match api::text(state, 1) {
            Some(text) => text.as_ptr().cast(),
            None if api::luaL_callmeta(state, 1, c"__tostring".as_ptr()) != 0
                && api::lua_type(state, -1) == api::STRING =>
            {
                return 1;
            }
            None => {
                let kind = api::lua_typename(state, api::lua_type(state, 1));
                api::lua_pushfstring(state, c"(error object is a %s value)".as_ptr(), kind)
            }
        };
        api::luaL_traceback(state, state, message, 1);
    }
    1
}

/// A signal may only set a hook, which then raises the error. A second one ends the process.
extern "C" fn interrupt(signal: c_int) {
    const EVERY_EVENT: c_int = 15;
    extern "C" fn stop(state: *mut State, _: *mut c_void) {
        // SAFETY: Lua calls this.
        unsafe {
            api::lua_sethook(state, None, 0, 0);
            api::luaL_error(state, c"interrupted!".as_ptr());
        }
    }
    // SAFETY: the handler is installed only while that state runs.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        api::lua_sethook(RUNNING.load(Relaxed), Some(stop), EVERY_EVENT, 1);
    }
}

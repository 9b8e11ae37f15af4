//! Builds Lua from a copy of the `lua-src` crate's source, with the macros of `c/hooks.h` put in.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A file, a text in it, and what replaces that. `&` stands for the text itself.
const HOOKS: [(&str, &str, &str); 14] = [
    ("lobject.h", "} Proto;", "PHINCH_PROTO_FIELDS &"),
    ("lstate.h", "} global_State;", "struct phinch_Link link; &"),
    ("lstate.c", "g->frealloc = f;", "& g->link = (struct phinch_Link){0};"),
    ("lfunc.c", "f->source = NULL;", "& phinch_new_proto(L, f);"),
    ("lfunc.c", "luaM_freearray(L, f->code, f->sizecode);", "phinch_free_proto(L, f); &"),
    ("ldo.c", "lj.status = LUA_OK;", "& PHINCH_MARK"),
    ("ldo.c", "(*f)(L, ud);", "phinch_protected(L, f, ud);"),
    ("ldo.c", "L->errorJmp = lj.previous;", "& PHINCH_REWIND"),
    ("ldebug.c", "int counthook;", "& PHINCH_RECORD"),
    // The frame's compiled code has its own copy of the local, so it must leave.
    ("ldebug.c", "setobjs2s(L, pos, L->top.p - 1);", "& phinch_interrupt(ar->i_ci);"),
    ("lvm.c", " returning:", "PHINCH_START &"),
    ("lvm.c", "trap = luaG_tracecall(L);", "& PHINCH_RESUME"),
    ("lvm.c", "GETARG_sJ(i) + e; updatetrap(ci);", "& if (GETARG_sJ(i) < 0) PHINCH_LOOP"),
    // The braces keep the hook with its jump, wherever that stands alone under an `if`.
    ("lvm.c", "pc -= GETARG_Bx(i);", "{ & PHINCH_LOOP }"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (source, has_jit) = (find_source(&out.join("stock"))?, cfg!(feature = "jit"));
    for file in fs::read_dir(source)? {
        let (path, mut text) =
            file.and_then(|it| Ok((it.file_name(), fs::read_to_string(it.path())?)))?;
        if path == "lvm.c" {
            fs::write(out.join("instructions.inc"), dispatch_of(&text)?)?;
        }
        for (file, place, hook) in HOOKS.iter().filter(|hook| has_jit && path == hook.0) {
            if !text.contains(place) {
                return Err(format!("{file} has no `{place}`").into());
            }
            text = text.replace(place, &hook.replace('&', place));
        }
        fs::write(out.join(path), text)?;
    }
    let mut build = cc::Build::new();
    build.file(if has_jit { "c/hooks.c" } else { "c/lua.c" }).include(&out).opt_level(2);
    build.define("LUA_USE_LINUX", None).define("LUA_COMPAT_5_3", None).try_compile("lua")?;
    // Modules in C find Lua's functions in the executable.
    println!("cargo::rustc-link-arg-bins=-rdynamic\ncargo::rerun-if-changed=c");
    Ok(())
}

/// `lua-src` builds its source but does not say where that is, so the C compiler is asked to.
fn find_source(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let flags = env::var("CFLAGS").unwrap_or_default();
    // SAFETY: there is no other thread.
    unsafe { env::set_var("CFLAGS", format!("{flags} -MMD")) };
    let built = lua_src::Build::new().out_dir(out).opt_level("0").try_build(lua_src::Lua54)?;
    let files = fs::read_dir(built.lib_dir())?.flatten().map(|file| file.path());
    let rule = files.into_iter().find(|path| path.to_string_lossy().ends_with("lzio.d"));
    let rule = fs::read_to_string(rule.ok_or("the C compiler lists no dependencies")?)?;
    let folder = rule.split_once(".o:").and_then(|it| it.1.split_once("lzio.c"));
    let folder = folder.ok_or("the C compiler names no source")?.0;
    Ok(folder.trim_start_matches([' ', '\\', '\n']).replace("\\ ", " ").into())
}

/// The interpreter's `switch`, which `phinch_step` includes so as to run one instruction.
fn dispatch_of(interpreter: &str) -> Result<&str, &'static str> {
    let start = interpreter.find("vmdispatch (GET_OPCODE(i))");
    let range = start.zip(interpreter.rfind("\n  }\n}")).ok_or("lvm.c has no main loop")?;
    Ok(&interpreter[range.0..range.1])
}

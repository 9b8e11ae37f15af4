//! Running a compiled module against the corpus's WASI.

use anyhow::{Context, Result, ensure};
use bench_corpus::Invocation;
use bench_corpus::contender::measured;
use bench_corpus::report::Ran;
use bench_corpus::wasi::{self, Wasi};
use wasmtime::{Caller, Extern, Func, ImportType, Instance, Module, Store, Val, format_err};

const EXITED_WELL: &str = "exit status 0";

pub(crate) fn run(module: &Module, invocation: Invocation) -> Result<Ran> {
    let mut store = Store::new(module.engine(), Wasi::new(invocation));
    let imports = module.imports().map(|import| provide(&mut store, &import).into());
    let imports: Vec<Extern> = imports.collect();
    let instance = Instance::new(&mut store, module, &imports)?;

    let (result, seconds) =
        measured(|| match instance.get_typed_func::<(), ()>(&mut store, "_start") {
            Ok(main) => main.call(&mut store, ()).map_err(Into::into),
            Err(_) => run_ruby(&mut store, instance),
        });

    let wasi = store.into_data();
    if let Err(error) = result
        && error.root_cause().to_string() != EXITED_WELL
    {
        let message = String::from_utf8_lossy(&wasi.stderr);
        return Err(error.context(format!("the program failed: {message}")));
    }
    Ok(Ran {
        output: String::from_utf8(wasi.stdout)?,
        seconds,
        text_address: module.text().as_ptr() as usize,
    })
}

fn provide(store: &mut Store<Wasi>, import: &ImportType) -> Func {
    let (name, signature) = (import.name().to_owned(), import.ty().unwrap_func().clone());
    match (import.module(), import.name()) {
        ("wasi_snapshot_preview1", "proc_exit") => {
            Func::new(store, signature, |_, arguments, _| {
                Err(format_err!("exit status {}", arguments[0].unwrap_i32()))
            })
        }
        ("wasi_snapshot_preview1", _) => {
            let call = wasi::lookup(&name);
            Func::new(store, signature, move |caller, arguments, results| {
                results[0] = Val::I32(call_wasi(call, caller, arguments));
                Ok(())
            })
        }
        // Ruby asks its host for a handle to each value that it returns. The value will do.
        ("canonical_abi", "resource_new_rb-abi-value") => Func::wrap(store, |value: i32| value),
        _ => {
            Func::new(store, signature, move |_, _, _| Err(format_err!("`{name}` is not provided")))
        }
    }
}

fn call_wasi(call: wasi::Call, mut caller: Caller<Wasi>, arguments: &[Val]) -> i32 {
    let widen = |value: &Val| {
        value.i32().map_or_else(|| value.unwrap_i64() as u64, |word| (word as u32).into())
    };
    let arguments: Vec<u64> = arguments.iter().map(widen).collect();
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    let (memory, wasi) =
        memory.expect("WASI modules export their memory").data_and_store_mut(&mut caller);
    call(wasi, memory, &arguments).err().unwrap_or(0).into()
}

/// Ruby's module is a library with no `main`: start the interpreter, and have it evaluate the input.
fn run_ruby(store: &mut Store<Wasi>, ruby: Instance) -> Result<()> {
    const INIT: &str = "ruby-init: func(args: list<string>) -> ()";
    const EVAL: &str =
        "rb-eval-string-protect: func(str: string) -> tuple<handle<rb-abi-value>, s32>";
    let memory = ruby.get_memory(&mut *store, "memory").context("no memory is exported")?;
    let allocate = ruby.get_typed_func::<(u32, u32, u32, u32), u32>(&mut *store, "cabi_realloc")?;
    let pass = |store: &mut Store<Wasi>, bytes: &[u8]| -> Result<(u32, u32)> {
        let address = allocate.call(&mut *store, (0, 0, 4, bytes.len() as u32))?;
        memory.write(store, address as usize, bytes)?;
        Ok((address, bytes.len() as u32))
    };

    ruby.get_typed_func::<(), ()>(&mut *store, "_initialize")?.call(&mut *store, ())?;
    let options = ["ruby\0", "--disable=all\0", "-e_=0\0"];
    let mut list = Vec::new();
    for option in options {
        let (address, length) = pass(store, option.as_bytes())?;
        list.extend([address, length].map(u32::to_le_bytes).as_flattened());
    }
    let list = (pass(store, &list)?.0, options.len() as u32);
    ruby.get_typed_func::<(u32, u32), ()>(&mut *store, INIT)?.call(&mut *store, list)?;

    let Wasi { arguments, stdin, .. } = store.data();
    let size = arguments.last().context("no size is given")?;
    let script = [format!("SIZE = {size}\n").as_bytes(), stdin, b"\0"].concat();
    let script = pass(store, &script)?;
    let pair = ruby.get_typed_func::<_, u32>(&mut *store, EVAL)?.call(&mut *store, script)?;
    let mut state = [0; 4];
    memory.read(store, pair as usize + 4, &mut state)?;
    ensure!(state == [0; 4], "the script raised an exception");
    Ok(())
}

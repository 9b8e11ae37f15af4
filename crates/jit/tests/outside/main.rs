//! Compiled code among the rest of the world: fast calls, C and C++, unwinders, debuggers and caches.

mod fast;
mod foreign;
mod saved;
mod unwinding;

use phinch_testkit::target;
use std::ffi::{CStr, CString};
use std::fs;
use std::path::{Path, PathBuf};

/// Gives the target's compiler a source file, in a folder of that file's own, which it returns.
fn build(name: &str, source: &str, object: Option<&[u8]>, arguments: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), source).unwrap();
    let mut command = target::c_compiler();
    command.current_dir(&folder).args(["-O1", "-Wl,--fatal-warnings", "-o", "built", name]);
    if let Some(object) = object {
        fs::write(folder.join("code.o"), object).unwrap();
        command.arg("code.o");
    }
    let output = command.args(arguments).output().expect("a C compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder.join("built")
}

/// The address of a symbol in a library, which is never closed.
fn symbol(library: &Path, name: &CStr) -> *const () {
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the tests' libraries have no constructors of their own.
    let address =
        unsafe { libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), name.as_ptr()) };
    assert!(!address.is_null(), "{name:?}");
    address.cast()
}

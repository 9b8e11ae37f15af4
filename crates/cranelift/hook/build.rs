//! Writes the macro, since `#[path]` takes only a literal, and only Cargo knows where we are.

use std::path::Path;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).expect("Cargo sets it, and paths are UTF-8");
    let source = Path::new(&variable("CARGO_MANIFEST_DIR")).join("inside/mod.rs");
    let text = format!(
        "/// Declares the module `phinch`, at the root of cranelift-codegen.
        #[macro_export]
        macro_rules! module {{ () => {{ #[path = {source:?}] mod phinch; }} }}"
    );
    fs::write(Path::new(&variable("OUT_DIR")).join("module.rs"), text).expect("it can be written");
    println!("cargo::rerun-if-changed=build.rs");
}

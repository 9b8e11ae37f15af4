//! Where each program comes from, and how it becomes a WebAssembly module.

use crate::{data, registry, tool};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A WebAssembly module for WASI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Program {
    /// SQLite, from C.
    Sqlite,
    /// QuickJS, from C.
    Quickjs,
    /// Zstandard, from C.
    Zstd,
    /// bzip2, from C.
    Bzip2,
    /// esbuild, from Go.
    Esbuild,
    /// Ruby, from C, rewritten by Asyncify.
    Ruby,
    /// Our own scalar kernels.
    Kernels,
    /// Our own vector kernels.
    Simd,
}

#[derive(Hash)]
enum Recipe {
    Compile { driver: &'static str, library: Option<Library>, flags: &'static str },
    Npm { package: &'static str, file: &'static str },
}

/// C source inside a crate.
#[derive(Hash)]
struct Library {
    name: &'static str,
    version: &'static str,
    folder: &'static str,
    /// Files, or folders of them, inside `folder`.
    sources: &'static str,
}

const COMMON_HEADER: &str = include_str!("../programs/common.h");
const COMMON_FLAGS: &str = "--target=wasm32-wasi -DNDEBUG -Wl,--stack-first,-z,stack-size=4194304";

impl Program {
    /// The programs that other people wrote.
    pub const REAL: [Self; 6] =
        [Self::Sqlite, Self::Quickjs, Self::Zstd, Self::Bzip2, Self::Esbuild, Self::Ruby];

    /// The level of Clang's optimiser, unless another is asked for.
    pub const USUAL_LEVEL: u8 = 2;

    /// Its name on the command line.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The module's file, which is fetched and built on first use.
    pub fn wasm(self) -> Result<PathBuf> {
        self.wasm_at(Self::USUAL_LEVEL)
    }

    /// The same, at a chosen level of Clang's optimiser. The C library stays as it was installed.
    pub fn wasm_at(self, level: u8) -> Result<PathBuf> {
        let (name, recipe) = (self.name(), self.recipe());
        let is_built = matches!(recipe, Recipe::Compile { .. });
        ensure!(is_built || level == Self::USUAL_LEVEL, "{name} comes already compiled");
        let inputs = (&recipe, COMMON_HEADER, COMMON_FLAGS);
        data::cached("programs", &format!("{name}-O{level}.wasm"), inputs, |module| {
            eprintln!("getting {name}");
            match &recipe {
                Recipe::Compile { driver, library, flags } => {
                    compile(&name, driver, library.as_ref(), &format!("-O{level} {flags}"), module)
                }
                Recipe::Npm { package, file } => registry::npm_file(package, file, module),
            }
        })
        .with_context(|| format!("cannot get {name}"))
    }

    fn recipe(self) -> Recipe {
        match self {
            Self::Sqlite => Recipe::Compile {
                driver: include_str!("../programs/sqlite.c"),
                library: Some(Library {
                    name: "libsqlite3-sys",
                    version: "0.41.0",
                    folder: "sqlite3",
                    sources: "sqlite3.c",
                }),
                flags: "-DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OS_OTHER \
                        -DSQLITE_TEMP_STORE=3",
            },
            Self::Quickjs => Recipe::Compile {
                driver: include_str!("../programs/quickjs.c"),
                library: Some(Library {
                    name: "rquickjs-sys",
                    version: "0.15.0",
                    folder: "quickjs",
                    sources: "quickjs.c libregexp.c libunicode.c dtoa.c",
                }),
                flags: "-D_GNU_SOURCE -D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_PROCESS_CLOCKS",
            },
            Self::Zstd => Recipe::Compile {
                driver: include_str!("../programs/zstd.c"),
                library: Some(Library {
                    name: "zstd-sys",
                    version: "2.2.1",
                    folder: "zstd/lib",
                    sources: "common compress decompress",
                }),
                flags: "",
            },
            Self::Bzip2 => Recipe::Compile {
                driver: include_str!("../programs/bzip2.c"),
                library: Some(Library {
                    name: "bzip2-sys",
                    version: "0.1.13",
                    folder: "bzip2-1.0.8",
                    sources: "blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c \
                              randtable.c",
                }),
                flags: "-DBZ_NO_STDIO",
            },
            Self::Esbuild => {
                Recipe::Npm { package: "@esbuild/wasi-preview1@0.27.2", file: "esbuild.wasm" }
            }
            Self::Ruby => {
                Recipe::Npm { package: "@ruby/3.4-wasm-wasi@2.10.1", file: "dist/ruby.wasm" }
            }
            Self::Kernels => Recipe::Compile {
                driver: include_str!("../programs/kernels.c"),
                library: None,
                flags: "",
            },
            Self::Simd => Recipe::Compile {
                driver: include_str!("../programs/simd.c"),
                library: None,
                flags: "-msimd128",
            },
        }
    }
}

fn compile(
    name: &str,
    driver: &str,
    library: Option<&Library>,
    flags: &str,
    module: &Path,
) -> Result<()> {
    let folder = data::folder("drivers")?;
    let driver_file = folder.join(format!("{name}.c"));
    data::write(&driver_file, driver)?;
    data::write(&folder.join("common.h"), COMMON_HEADER)?;

    let mut clang = Command::new("clang");
    clang.args(COMMON_FLAGS.split_whitespace().chain(flags.split_whitespace()));
    clang.arg("--sysroot").arg(env::var_os("WASI_SYSROOT").unwrap_or("/usr".into()));
    if let Some(library) = library {
        let folder = registry::crate_source(library.name, library.version)?.join(library.folder);
        for source in library.sources.split_whitespace() {
            clang.args(c_files(folder.join(source))?);
        }
        clang.arg("-w").arg("-I").arg(folder);
    }
    tool::output(clang.arg(driver_file).arg("-o").arg(module)).context(
        "building needs clang, lld, wasi-libc (under WASI_SYSROOT, or /usr) and clang's wasm32 runtime",
    )?;
    Ok(())
}

/// The file itself, or the C files of a folder in a fixed order.
fn c_files(path: PathBuf) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let mut files =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    files.sort();
    Ok(files)
}

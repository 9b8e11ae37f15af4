//! A small runtime for Phinch: a copying collector, and an interpreter to go on in when a guard
//! fails. It uses only the public API, so it is also the model for writing your own.
//!
//! ```
//! use phinch_hir::{Datum, Module};
//! use phinch_jit::{Options, compile_module};
//! use phinch_runtime::{Heap, HeapOptions, Instance};
//!
//! let mut module: Module = "
//!     kind Long boxes i64
//!     func @main(%n: i64) -> i64 {
//!     entry:
//!       %box = box %n
//!       poll                           ; under stress, the box moves here
//!       %same = unbox i64 %box
//!       return %same
//!     }"
//! .parse()?;
//! let heap = Heap::new(module.types(), &HeapOptions::new().stress(true));
//! let options = Options::new().optimize(false); // The optimiser would remove the box.
//! let code = compile_module(&mut module, &options.object_model(heap.layout().clone()))?;
//! // SAFETY: the code was compiled for this heap, and reads only its own box.
//! let mut instance = unsafe { Instance::new(&module, heap, code)? };
//!
//! let main = module.function_named("main").unwrap();
//! assert_eq!(instance.run(main, &[Datum::I64(7)])?, [Datum::I64(7)]);
//! assert_eq!(instance.heap().stats().collections, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | run a whole module | [`Instance`] |
//! | put the collector under your own [`Runtime`](phinch_jit::Runtime) | [`Heap`], [`Layout`], [`RootSet`] |

mod header;
mod heap;
#[cfg(target_os = "linux")]
mod instance;
mod known;
mod layout;
#[cfg(target_os = "linux")]
mod level;
mod mutator;
mod space;

pub use heap::{Heap, HeapOptions, HeapStats};
#[cfg(target_os = "linux")]
pub use instance::Instance;
pub use layout::Layout;
pub use mutator::{Mutator, RootSet};

//! Compiles Cranelift's IR with Phinch. Wrap any [`Module`](cranelift_module::Module) in a
//! [`PhinchModule`], and go on as before:
//!
//! ```
//! use cranelift_codegen::cursor::{Cursor, FuncCursor};
//! use cranelift_codegen::ir::{AbiParam, InstBuilder, types::I64};
//! use cranelift_jit::{JITBuilder, JITModule};
//! use cranelift_module::{Module, default_libcall_names};
//! use phinch_cranelift::PhinchModule;
//!
//! let mut module = PhinchModule::new(JITModule::new(JITBuilder::new(default_libcall_names())?));
//!
//! let mut context = module.make_context();
//! context.func.signature.params.push(AbiParam::new(I64));
//! context.func.signature.returns.push(AbiParam::new(I64));
//! let block = context.func.dfg.make_block();
//! let n = context.func.dfg.append_block_param(block, I64);
//! let mut cursor = FuncCursor::new(&mut context.func);
//! cursor.insert_block(block);
//! let square = cursor.ins().imul(n, n);
//! cursor.ins().return_(&[square]);
//!
//! let id = module.declare_anonymous_function(&context.func.signature)?;
//! module.define_function(id, &mut context)?;
//! module.finalize_definitions()?;
//! // SAFETY: this is its signature.
//! let square: extern "C" fn(i64) -> i64 =
//!     unsafe { std::mem::transmute(module.get_finalized_function(id)) };
//! assert_eq!(square(12), 144);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A function that Phinch cannot take goes to Cranelift, and the two kinds call each other freely.
//! With `PHINCH_LOG=FILE` in the environment, each function appends a line to that file:
//! `phinch NAME`, or `cranelift NAME REASON`.

#![forbid(unsafe_code)]

mod backend;
mod module;

pub use module::PhinchModule;

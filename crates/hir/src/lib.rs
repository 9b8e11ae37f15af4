//! Phinch's typed IR: a builder, SSA construction, a checker, type inference, a text form and an
//! interpreter.
//!
//! ```
//! use phinch_hir::{Context, Datum, Interpreter, Module, Sandbox, Signature, Type};
//!
//! let mut module = Module::new();
//! let id = module.declare_function("triangle", Signature::new([Type::I64], [Type::I64]))?;
//!
//! let mut context = Context::new();
//! let mut b = context.build(&module, id);
//! let [head, body, done] = b.blocks();
//! let n = b.variable("n", b.param(0));
//! let sum = b.variable("sum", 0);
//! b.jump(head);
//!
//! b.switch_to(head);
//! let more = b.gt(n, 0);
//! b.branch(more, body, done);
//!
//! b.switch_to(body);
//! let total = b.add(sum, n);
//! b.set(sum, total);
//! let less = b.sub(n, 1);
//! b.set(n, less);
//! b.jump(head);
//!
//! b.switch_to(done);
//! b.ret([sum]);
//!
//! let func = b.finish()?;
//! context.check(&module, &func)?;
//! module.define(func);
//!
//! let results = Interpreter::new(&module).run(&mut Sandbox::new(&module), id, &[Datum::I64(4)])?;
//! assert_eq!(results, [Datum::I64(10)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | declare types and functions | [`Module`], [`Environment`], [`Types`] |
//! | write a function | [`Builder`], or the text form through [`Module::parse`] |
//! | read one | [`Function`], [`Op`], [`ControlFlow`], [`VariableFacts`] |
//! | run passes | [`Context`] |
//! | run a program | [`Interpreter`], with a [`Host`] such as [`Sandbox`] |

#![forbid(unsafe_code)]

mod builder;
mod check;
mod context;
mod diagnose;
mod entity;
mod facts;
mod fault;
mod flow;
mod infer;
mod interpret;
mod ir;
mod simplify;
mod ssa;
mod text;
mod types;

pub use builder::{Builder, CallTarget, Operand, Operands, Tried};
pub use context::Context;
pub use entity::{
    Block, Class, FuncId, GuardRef, Inst, Kind, ObjectId, Region, SignatureId, TypeRef, Value,
    Variable, VirtualRef,
};
pub use facts::{Assignments, Tracking, VariableFacts};
pub use fault::{Fault, FaultKind, Faults};
pub use flow::ControlFlow;
pub use interpret::{Datum, Host, Interpreter, Roots, RunError, Sandbox, Stop};
pub use ir::{
    Access, AtomicOp, BinaryOp, BlockList, Callee, CheckedOp, Comparison, Condition, Conversion,
    Definition, Effects, Environment, Exit, FrameState, Function, Guard, Inspected, Module, Op,
    Origin, Seal, Signature, SourcePosition, TrapCode, UnaryOp, Width,
};
pub use text::{ParseError, Printer};
pub use types::{DeclareError, KindOptions, Refinement, Repr, Type, Types};

//! What the copy of cranelift-codegen that `phinch patch` writes depends on.
//!
//! The translator needs Cranelift's types, and the copy needs the translator, so neither can be a
//! dependency of the other. Instead, the copy compiles the folder `inside` as a module of its own.

#![no_std]

include!(concat!(env!("OUT_DIR"), "/module.rs"));

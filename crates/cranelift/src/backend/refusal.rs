//! Why a function goes to Cranelift.

use cranelift_codegen::ir::{Opcode, Type};
use cranelift_codegen::isa::CallConv;
use std::fmt;

#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    Target(String),
    /// A setting with its value.
    Setting(String),
    Convention(CallConv),
    Type(Type),
    Instruction(Opcode),
    Feature(&'static str),
    /// The function breaks the rules of Cranelift's IR.
    Invalid,
    /// One of the code generator's limits.
    Limit(String),
    /// A bug in Phinch, unless the function is invalid and was not verified.
    Internal(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Target(triple) => write!(out, "the target {triple}"),
            Self::Setting(setting) => write!(out, "the setting {setting}"),
            Self::Convention(convention) => write!(out, "the convention {convention}"),
            Self::Type(ty) if ty.is_vector() || ty.is_dynamic_vector() => out.write_str("vectors"),
            Self::Type(ty) => write!(out, "the type {ty}"),
            Self::Instruction(opcode) => write!(out, "the instruction {opcode}"),
            Self::Feature(feature) => out.write_str(feature),
            Self::Invalid => out.write_str("an invalid function"),
            Self::Limit(cause) => write!(out, "a limit: {cause}"),
            Self::Internal(cause) => write!(out, "an internal error: {cause}"),
        }
    }
}

impl From<phinch_codegen::Error> for Refusal {
    fn from(error: phinch_codegen::Error) -> Self {
        match error {
            phinch_codegen::Error::Refused { .. } => Self::Limit(error.to_string()),
            _ => Self::Internal(error.to_string()),
        }
    }
}

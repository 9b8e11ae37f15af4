//! What the language tells Phinch about itself: its kinds of value, and its functions.

use crate::bytecode::{Function, OPERATORS, Operator};
use phinch::hir::{DeclareError, Environment, FuncId, KindOptions, Repr, Signature, Type};

/// Any value. Null is `nil`.
const ANY: Type = Type::OBJECT.or_null();

pub(crate) struct World {
    pub(crate) env: Environment,
    pub(crate) integer: Type,
    pub(crate) real: Type,
    pub(crate) pair: Type,
    /// A function's index here is also the index of its `FuncId`.
    pub(crate) functions: Vec<Function>,
    /// The runtime functions that do arithmetic on any values.
    pub(crate) generic: Vec<(Operator, FuncId)>,
}

impl World {
    pub(crate) fn new(functions: Vec<Function>) -> Result<Self, DeclareError> {
        let mut env = Environment::default();
        let (types, plain) = (env.types_mut(), KindOptions::default());
        let integer = types.declare_kind_with("Integer", plain.immortal().boxes(Repr::I32))?;
        let real = types.declare_kind_with("Real", plain.boxes(Repr::F64))?;
        let pair = types.declare_kind("Pair")?;

        let signature = |arity| Signature::new(vec![ANY; arity], [ANY]);
        for function in &functions {
            env.declare_function(&function.name, signature(function.arity))?;
        }
        let mut generic = Vec::new();
        for (name, operator) in OPERATORS {
            generic.push((operator, env.declare_runtime_function(name, signature(2))?));
        }
        Ok(Self { env, integer, real, pair, functions, generic })
    }
}

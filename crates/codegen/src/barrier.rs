//! Code of the embedder's that runs at each store of a reference into an object.

use crate::error::Error;
use phinch_hir::{
    Callee, Context, Environment, Exit, FuncId, Function, Inst, Op, Repr, Signature, Type,
};

/// A function that is copied beside each store of a reference through an object or a `field`.
/// An [`ObjectModel`](crate::ObjectModel::write_barriers) supplies it.
///
/// Its signature is `(object, ptr, object|null) nocollect`: the object that is stored into, the
/// address that is stored at, and the value. It may branch, loop, call and trap, but has no frame
/// state. Its own stores get no barrier.
///
/// It is left out for an object that has met no safepoint since it was made, and so for the fields
/// of a virtual object. A runtime that makes an object in an old space must remember it at once.
#[derive(Clone, Debug)]
pub struct WriteBarrier {
    pub(crate) body: Function,
    pub(crate) runs_first: bool,
    /// Whether a copy can gain from knowing the types of its arguments.
    pub(crate) tests_types: bool,
    /// The functions that it names, as they were declared.
    named: Vec<(FuncId, Signature)>,
}

impl WriteBarrier {
    /// Runs after the store, as a generational collector wants. It is also left out for a value that
    /// cannot be mortal: null, a tagged primitive or an immortal object.
    pub fn after(env: &Environment, body: &Function) -> Result<Self, Error> {
        Self::new(env, body, false)
    }

    /// Runs before the store, so that it can read the value that is lost, as a collector that marks
    /// from a snapshot wants.
    pub fn before(env: &Environment, body: &Function) -> Result<Self, Error> {
        Self::new(env, body, true)
    }

    fn new(env: &Environment, body: &Function, runs_first: bool) -> Result<Self, Error> {
        let (mut body, mut context) = (body.clone(), Context::new());
        context.prepare(env, &mut body)?;
        context.simplify(env, &mut body);
        let refuse = |inst, reason: &str| {
            let reason = format!("a write barrier {reason}");
            Err(Error::refused(env.function_name(body.id()), inst, reason))
        };
        let signature = env.signature_of(body.id());
        if signature.params() != [Type::OBJECT, Type::PTR, Repr::Object.ty()]
            || !signature.results().is_empty()
            || signature.can_collect()
        {
            return refuse(None, "has the signature `(object, ptr, object|null) nocollect`");
        }
        let insts = || body.blocks().iter().flat_map(|&block| body.body(block)).copied();
        if let Some(inst) = insts().find(|&inst| leaves_its_function(&body, inst)) {
            return refuse(Some(inst), "can leave only by `return` or by a trap");
        }
        if !insts().any(|inst| body.op(inst) == Op::Return) {
            return refuse(None, "must be able to return");
        }
        let named = insts().filter_map(|inst| match (body.op(inst), body.op(inst).callee()) {
            (Op::FunctionAddress(id), _) | (_, Some(Callee::Direct(id))) => {
                Some((id, env.signature_of(id).clone()))
            }
            _ => None,
        });
        let named = named.collect();
        let tests_types = insts().any(|inst| matches!(body.op(inst), Op::Is(_) | Op::Guard(_)));
        Ok(Self { body, runs_first, tests_types, named })
    }

    /// Whether `env` declares the functions that it names, as they were when it was made.
    pub(crate) fn suits(&self, env: &Environment) -> bool {
        self.named.iter().all(|(id, signature)| {
            id.index() < env.function_ids().len() && env.signature_of(*id) == signature
        })
    }
}

/// Whether a copy of the instruction would leave the function that it was copied into.
fn leaves_its_function(body: &Function, inst: Inst) -> bool {
    matches!(body.op(inst), Op::Throw | Op::TailCall(_) | Op::Finish(_))
        || body.frame_state(inst).is_some_and(|state| !matches!(state.exit, Exit::Trap(_)))
}

//! Spells out in HIR what the object model adds to a function, after the optimiser has done.
//!
//! Needs: a checked function, its control flow and its survey.
//! Gives: a copy for lowering, unless there is nothing to add. The function itself stays as it is,
//! so it can still be interpreted, inlined, and compiled for another model.
//!
//! An added instruction has the origin and the position of the one that it serves.

mod barriers;
mod layout;
mod rewrite;

use crate::error::Error;
use crate::model::{self, ObjectModel};
use crate::survey::Survey;
use layout::Layout;
use phinch_hir::{Context, Environment, Function};
use rewrite::Expanded;

/// Leaves the context with the control flow of the copy, if there is one.
pub(crate) fn run(
    context: &mut Context,
    env: &Environment,
    func: &Function,
    survey: &Survey,
    model: &dyn ObjectModel,
) -> Result<Option<Expanded>, Error> {
    let refuse = |inst, reason| Error::refused(env.function_name(func.id()), inst, reason);
    model::check(env.types(), model).map_err(|reason| refuse(None, reason))?;
    let layout = Layout::new(env, model);
    let mut expanded = match barriers::add(context, env, func, survey, model.write_barriers())? {
        Some(expanded) => expanded,
        None if survey.needs_layout || layout.is_unusual() => Expanded::new(func),
        None => return Ok(None),
    };
    let lacks = |inst| refuse(Some(inst), model::lacks("compression"));
    layout.spell_out(&mut expanded).map_err(lacks)?;
    context.flow(&expanded.func);
    Ok(Some(expanded))
}

//! Spells out in HIR what the object model adds to a function, after the optimiser has done.
//!
//! Needs: a checked function, its control flow and its survey.
//! Gives: a copy for lowering, unless there is nothing to add. The function itself stays as it is,
//! so it can still be interpreted, inlined, and compiled for another model.
//!
//! An added instruction has the origin and the position of the one that it serves.

mod barriers;
mod rewrite;

use crate::error::Error;
use crate::model::ObjectModel;
use crate::survey::Survey;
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
    let expanded = barriers::add(context, env, func, survey, model.write_barriers())?;
    if let Some(Expanded { func, .. }) = &expanded {
        context.flow(func);
    }
    Ok(expanded)
}

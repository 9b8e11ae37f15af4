//! How well formed a text is. A reduced text must be as good as its original.

use super::Format;
use phinch::hir::{Context, Module};
use phinch::lir::Location;
use phinch::lir::text::{self, Parsed};
use phinch::verify::Verifier;
use phinch::{AllocationError, Allocator, UnsolvableCause};

/// From worst to best. The number is the exit status of `phinch grade`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grade {
    Unparsable = 10,
    Malformed,
    /// HIR that is right but not in SSA form, or LIR whose constraints conflict.
    WellFormed,
    /// HIR that passes the checker as it is, or LIR that can be allocated.
    Strict,
    /// LIR in which every operand has a location.
    Allocated,
    /// LIR whose own allocation is right.
    Verified,
}

impl Grade {
    pub(crate) fn of(format: Format, text: &str) -> Self {
        match format {
            Format::Hir => Module::parse(text).map_or(Self::Unparsable, hir),
            Format::Lir => match text::parse(text) {
                Ok(functions) => functions.iter().map(lir).min().unwrap_or(Self::Malformed),
                Err(error) if error.is_syntax() => Self::Unparsable,
                Err(_) => Self::Malformed,
            },
        }
    }

    pub(crate) fn from_status(status: i32) -> Option<Self> {
        use Grade::*;
        let all = [Unparsable, Malformed, WellFormed, Strict, Allocated, Verified];
        all.into_iter().find(|&grade| grade as i32 == status)
    }
}

fn hir(mut module: Module) -> Grade {
    let mut context = Context::new();
    let (env, functions) = module.functions_mut();
    let grades = functions.map(|func| {
        if context.check(env, func).is_ok() {
            Grade::Strict
        } else if context.construct_ssa(env, func).and_then(|()| context.check(env, func)).is_ok() {
            Grade::WellFormed
        } else {
            Grade::Malformed
        }
    });
    grades.min().unwrap_or(Grade::Strict)
}

fn lir(parsed: &Parsed) -> Grade {
    let function = parsed.function();
    let mut allocator = Allocator::new();
    allocator.set_verify(false);
    if let Err(AllocationError::Unsolvable(error)) = allocator.allocate(function) {
        let is_malformed = matches!(error.cause(), UnsolvableCause::NotDominated { .. });
        return if is_malformed { Grade::Malformed } else { Grade::WellFormed };
    }
    match parsed.allocation().filter(|it| !it.locations.contains(&Location::NONE)) {
        None => Grade::Strict,
        Some(allocation) if Verifier::new().verify(function, allocation).is_ok() => Grade::Verified,
        Some(_) => Grade::Allocated,
    }
}

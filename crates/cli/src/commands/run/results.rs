//! A program's results in words, the same whether it was compiled or interpreted.

use phinch::hir::{Datum, Host, Refinement, Types};

/// A declared object is `origin`, a box `Long(5)`, and any other object `<Circle>`.
pub(super) fn describe(types: &Types, host: &mut impl Host, results: &[Datum]) -> Vec<String> {
    let each = |&result: &Datum| {
        let words = match result {
            Datum::Object(reference @ 1..) => object(types, host, reference),
            _ => None,
        };
        words.unwrap_or_else(|| result.to_string())
    };
    results.iter().map(each).collect()
}

fn object(types: &Types, host: &mut impl Host, reference: u64) -> Option<String> {
    let ty = host.type_of(reference).ok()?;
    if let Some(Refinement::Object(known)) = ty.refinement() {
        return types.object_name(known).map(String::from);
    }
    let (kind, class) = types.instance_of(ty)?;
    let name = class.map_or(types.kind_name(kind), |class| types.class_name(class))?;
    Some(match types.boxed_repr(kind) {
        Some(repr) => format!("{name}({})", host.unbox(repr, reference).ok()?),
        None => format!("<{name}>"),
    })
}

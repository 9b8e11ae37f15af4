//! Checks that values from Rust fit the types that compiled code takes on trust.

use phinch_hir::{Datum, Repr, Stop, Type};

pub(super) fn check(values: &[Datum], types: &[Type], null: u64, what: &str) -> Result<(), Stop> {
    let given = || values.iter().map(|value| value.repr());
    // A bottom-typed value never exists, and counts as an `i64`.
    let wanted = || types.iter().map(|ty| ty.repr().unwrap_or(Repr::I64));
    if given().eq(wanted()) {
        let misfit = values.iter().zip(types).find(|&(&value, &ty)| !is_member(value, ty, null));
        return misfit.map_or(Ok(()), |(&value, &ty)| Err(misfit_error(what, value, ty, null)));
    }
    let [given, wanted] = [given().collect(), wanted().collect()]
        .map(|list: Vec<Repr>| list.into_iter().map(Repr::name).collect::<Vec<_>>().join(", "));
    Err(Stop::Invalid(format!("the {what} are ({given}), but the signature has ({wanted})")))
}

/// As far as can be told without reading an object. The value is held as the type says.
fn is_member(value: Datum, ty: Type, null: u64) -> bool {
    match value {
        Datum::Object(word) if word == null => ty.may_be_null(),
        Datum::Object(_) => ty.kind_mask() != 0,
        _ if ty.as_constant().is_some() => ty == Type::constant(value.repr(), value.bits()),
        _ => !ty.is_bottom(),
    }
}

#[cold]
fn misfit_error(what: &str, value: Datum, ty: Type, null: u64) -> Stop {
    let value = match value {
        Datum::Object(word) => Datum::Object(word ^ null),
        _ => value,
    };
    let allowed = match ty.as_constant() {
        Some(bits) => format!("only {}", Datum::from_bits(value.repr(), bits)),
        None if ty.is_bottom() => "no value".into(),
        None => "only an object".into(),
    };
    Stop::Invalid(format!("the {what} have {value} where the signature allows {allowed}"))
}

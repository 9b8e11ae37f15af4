//! A program's results in words, the same whether it was compiled or interpreted.

#![expect(unsafe_code)]

use phinch::hir::{Datum, Host, Refinement, Repr, Stop, Type, Types};
use phinch::runtime::{Heap, Layout};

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

/// As [`describe`], for the results of compiled code.
///
/// # Safety
/// Each reference among them is current in `heap`.
pub(super) unsafe fn describe_native(types: &Types, heap: &Heap, results: &[Datum]) -> Vec<String> {
    struct Reader<'a>(&'a Types, &'a Layout);

    impl Host for Reader<'_> {
        fn type_of(&mut self, object: u64) -> Result<Type, Stop> {
            // SAFETY: it is one of the results.
            Ok(unsafe { self.1.type_of(self.0, object) })
        }

        fn unbox(&mut self, repr: Repr, object: u64) -> Result<Datum, Stop> {
            // SAFETY: it is one of the results, and its type is that of a box.
            Ok(unsafe { self.1.unbox(repr, object) })
        }
    }

    describe(types, &mut Reader(types, heap.layout()), results)
}

//! Damage to finished code, and what a decoder makes of it.

use crate::audit::Audited;
use crate::audit::step::{ADDRESS, Action, Decoded, Derivation, Flow, Part, Step};
use crate::tables::{Landing, Observed, Origin, Place, TableWriter};
use crate::{Code, Target};

pub(super) fn decode(target: Target, bytes: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    match target {
        Target::Aarch64Linux | Target::Aarch64Apple => {
            crate::aarch64::Aarch64::decode(bytes, &mut decoded)
        }
        _ => crate::x64::X64::decode(bytes, &mut decoded),
    }
    decoded
}

pub(super) fn steps(code: &Code) -> Vec<Step> {
    decode(code.target, &code.bytes[..code.instruction_bytes as usize]).steps
}

/// What a flipped bit changes in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Register,
    Offset,
    Width,
    Target,
    Condition,
    /// That of a sum or a comparison, or a constant.
    Immediate,
    /// The operation, an immediate that is not followed, a bit that means nothing, or several.
    Other,
}

/// The fields of the first instruction in `bytes`.
fn fields(target: Target, bytes: &[u8]) -> Vec<(Field, i64)> {
    let decoded = decode(target, bytes);
    let step = &decoded.steps[0];
    let mut fields = vec![(Field::Other, step.end.into())];
    let part = |it: Part| [(Field::Register, it.register.into()), (Field::Width, it.bytes.into())];
    for &action in &decoded.actions[step.actions.clone()] {
        match action {
            Action::Sum { to, terms, constant } => {
                fields.extend(part(to));
                for (from, factor) in terms.into_iter().flatten() {
                    fields.extend(part(from).into_iter().chain([(Field::Other, factor)]));
                }
                let field = if to.register == ADDRESS { Field::Offset } else { Field::Immediate };
                fields.push((field, constant));
            }
            Action::Insert { to, bits, .. } => {
                fields.extend(part(to).into_iter().chain([(Field::Immediate, bits.into())]));
            }
            Action::Derive { to, from, how } => {
                let how = if let Derivation::Bit(bit) = how { bit.into() } else { -1 };
                fields.extend(
                    part(to).into_iter().chain(part(from)).chain([(Field::Immediate, how)]),
                );
            }
            Action::Locate { to, offset, .. } => {
                fields.extend([(Field::Register, to.into()), (Field::Offset, offset)]);
            }
            Action::Load { to, bytes, .. } => {
                fields.extend(part(to).into_iter().chain([(Field::Width, bytes.into())]));
            }
            Action::Store(it) | Action::Use(it) | Action::Make(it) => fields.extend(part(it)),
            Action::Order => fields.push((Field::Other, 0)),
        }
    }
    fields.extend(step.condition.map(|it| (Field::Condition, it.into())));
    fields.push(match step.flow {
        Flow::Jump(target) | Flow::Branch(target) => (Field::Target, target),
        flow => (Field::Other, (flow == Flow::Unknown).into()),
    });
    fields
}

/// The code with one bit of an instruction flipped, and what that changes.
pub(super) fn flip(code: &Code, step: &Step, bit: u32) -> (Code, Field) {
    let mut damaged = code.clone();
    damaged.bytes[(step.offset + bit / 8) as usize] ^= 1 << (bit % 8);
    let [old, new] = [code, &damaged]
        .map(|it| fields(code.target, &it.bytes[step.offset as usize..step.end as usize]));
    let is_alike = old.iter().map(|it| it.0).eq(new.iter().map(|it| it.0));
    let mut changed: Vec<_> =
        old.iter().zip(&new).filter(|it| it.0 != it.1).map(|it| it.0.0).collect();
    changed.dedup();
    (damaged, if let (true, &[only]) = (is_alike, &changed[..]) { only } else { Field::Other })
}

/// The code with its records written again, after `change` has seen the lists of each.
pub(super) fn with_records(code: &Code, change: impl FnMut(&mut TableWriter)) -> Code {
    with_tables(code, change, |_| {}, |_| {})
}

/// The same, with each origin and each landing changed too.
pub(super) fn with_tables(
    code: &Code,
    mut change: impl FnMut(&mut TableWriter),
    mut change_origin: impl FnMut(&mut Origin),
    mut change_landing: impl FnMut(&mut Landing),
) -> Code {
    let (tables, mut writer) = (&code.metadata.tables, TableWriter::default());
    for offset in tables.site_offsets() {
        let site = tables.site(offset).unwrap();
        let request = site.has_request.then(|| {
            let (request, values) = site.request();
            writer.values.extend(values);
            for step in site.exit_steps() {
                step.action.write(step.operands.iter().map(|&it| it as u32), &mut writer.steps);
            }
            request
        });
        writer.derived.extend(site.derived());
        writer.references.extend(site.references());
        change(&mut writer);
        let record = writer.record(site.is_lean, request);
        writer.site(offset, record);
    }
    for (offset, mut origin) in tables.origins() {
        change_origin(&mut origin);
        writer.origin(offset, origin);
    }
    for &(offset, mut landing) in tables.landings() {
        change_landing(&mut landing);
        writer.landing(offset, landing);
    }
    let mut damaged = code.clone();
    damaged.metadata.tables = writer.finish();
    damaged
}

/// The code with the place of this number, among all in its records, changed to its neighbour.
pub(super) fn move_place(code: &Code, number: usize) -> Option<Code> {
    let mut count = 0;
    let mut visit = |place: Place| {
        count += 1;
        match place {
            _ if count != number + 1 => place,
            Place::Register(index) => Place::Register(index ^ 1),
            Place::Stack(offset) => Place::Stack(offset ^ 8),
            Place::Constant(bits) => Place::Constant(bits ^ 1),
        }
    };
    let damaged = with_records(code, |lists| {
        lists.references.iter_mut().for_each(|it| *it = visit(*it));
        lists.derived.iter_mut().for_each(|it| *it = (visit(it.0), visit(it.1)));
        lists.values.iter_mut().for_each(|it: &mut Observed| *it = it.map(&mut visit));
    });
    (number < count).then_some(damaged)
}

//! Pairs each value of one HIR stage with what it is called in the next.

use crate::hir_listing::HirListing;
use phinch_hir::{Condition, Environment, Function, Inst, Op, Value};
use rustc_hash::FxHashMap;

/// A function after some pass, with its text.
pub(crate) struct Snapshot {
    pub(crate) func: Function,
    pub(crate) listing: HirListing,
}

/// Pairs each SSA value with its variable. A variable's first assignment keeps its value, and the
/// others and its phis get new ones of the same name.
pub(crate) fn versions(
    original: &Function,
    input: &HirListing,
    ssa: &Snapshot,
) -> Vec<(String, String)> {
    let variables: FxHashMap<&str, &str> = input
        .named_values()
        .filter_map(|(it, name)| Some((original.value_name(it)?, name)))
        .collect();
    let pair = |(value, name): (Value, &str)| {
        let by_name = || variables.get(ssa.func.value_name(value)?).copied();
        Some((input.name(value).or_else(by_name)?.into(), name.into()))
    };
    ssa.listing.named_values().filter_map(pair).collect()
}

/// Gives the values of `func` the names that they were printed with. Otherwise `%x.2` would be
/// printed as `%x.1` once that has gone.
pub(crate) fn keep_names(earlier: &Snapshot, func: &mut Function) {
    for (value, printed) in earlier.listing.named_values() {
        let Some(printed) =
            printed.strip_prefix('%').filter(|_| value.index() < func.value_count())
        else {
            continue;
        };
        let quoted = printed.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        func.set_value_name(value, &unescaped(quoted.unwrap_or(printed)));
    }
}

fn unescaped(text: &str) -> String {
    let mut pieces = text.split("\\u{");
    let mut name = pieces.next().unwrap_or("").to_owned();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
        name.extend(u32::from_str_radix(digits, 16).ok().and_then(char::from_u32));
        name.push_str(rest);
    }
    name
}

/// Pairs each value with itself, or with the one that stands for it now that it has gone.
///
/// No pass says what it did. Two values are the same if one is a copy of the other, if a user of one
/// now reads the other, or if one is a phi with no input left but the other.
pub(crate) fn replacements(
    env: &Environment,
    before: &Snapshot,
    after: &mut Snapshot,
) -> Vec<(String, String)> {
    let (old, new) = (&before.func, &after.func);
    let stays = |value: Value| {
        after.listing.name(value).is_some()
            || (value.index() < new.value_count() && new.is_literal(value))
    };
    let count = old.value_count().max(new.value_count());
    let mut sets = Sets { parents: (0..count).map(Value::new).collect(), stays };
    let insts =
        || old.blocks().iter().flat_map(|&block| old.insts(block).map(move |it| (block, it)));
    let is_kept = |inst| after.listing.insts.contains_key(&inst);
    for (_, inst) in insts() {
        if !is_kept(inst) {
            old.results(inst)
                .iter()
                .zip(copied(old, new, inst))
                .for_each(|(&it, from)| sets.join(it, from));
        } else if old.op(inst) == new.op(inst)
            && old.operands(inst).len() == new.operands(inst).len()
        {
            for (&older, &newer) in old.operands(inst).iter().zip(new.operands(inst)) {
                sets.join(older, newer);
            }
        }
    }
    for (block, phi) in insts().filter(|&(_, it)| matches!(old.op(it), Op::Phi(_)) && !is_kept(it))
    {
        let result = sets.root(old.results(phi)[0]);
        let is_taken = |from| new.has_block(from) && new.successors(from).contains(&block);
        let inputs = old.phi_inputs(phi).filter(|&(from, _)| is_taken(from));
        let mut inputs: Vec<_> =
            inputs.map(|it| sets.root(it.1)).filter(|&it| it != result).collect();
        inputs.dedup();
        if let [only] = inputs[..] {
            sets.join(result, only);
        }
    }

    let pairs: Vec<_> =
        before.listing.named_values().map(|(it, name)| (name, sets.root(it))).collect();
    let printer = new.display(env);
    let named = |(older, newer): (&str, Value)| {
        if newer.index() < new.value_count() && new.is_literal(newer) {
            after.listing.name_literal(newer, &printer.value(newer));
        }
        Some((older.into(), after.listing.name(newer)?.into()))
    };
    pairs.into_iter().filter_map(named).collect()
}

/// The operand that an instruction gives back unchanged. The later function knows more constants.
fn copied(old: &Function, new: &Function, inst: Inst) -> Option<Value> {
    let operands = old.operands(inst);
    let first = *operands.first()?;
    match old.op(inst) {
        Op::Copy | Op::Refine(_) => Some(first),
        Op::Guard(guard) => {
            matches!(old.guard(guard).condition, Condition::Type(_)).then_some(first)
        }
        Op::Select if first.index() < new.value_count() => {
            operands.get(if new.constant(first)? != 0 { 1 } else { 2 }).copied()
        }
        _ => None,
    }
}

/// Sets of equal values. One that stays is the root of its set, so two of those are never joined.
struct Sets<F> {
    parents: Vec<Value>,
    stays: F,
}

impl<F: Fn(Value) -> bool> Sets<F> {
    fn root(&mut self, mut value: Value) -> Value {
        while self.parents[value.index()] != value {
            let above = self.parents[self.parents[value.index()].index()];
            self.parents[value.index()] = above;
            value = above;
        }
        value
    }

    fn join(&mut self, one: Value, other: Value) {
        let (one, other) = (self.root(one), self.root(other));
        if !(self.stays)(one) {
            self.parents[one.index()] = other;
        } else if !(self.stays)(other) {
            self.parents[other.index()] = one;
        }
    }
}

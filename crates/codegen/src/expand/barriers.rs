//! Copies the model's write barriers beside the stores that need them.
//!
//! ```text
//! %new = new Pair, 2, 0
//! store [%new], %x            ; none: no collection can have made it old
//! store [%old], null          ; only those that run first
//! store [%old + 8], %new      ; each, with %old, the address of %old + 8, and %new
//! ```

use super::rewrite::{Expanded, Rewriter};
use crate::barrier::WriteBarrier;
use crate::error::Error;
use crate::survey::Survey;
use phinch_hir::{
    BinaryOp, Block, Context, ControlFlow, Conversion, Environment, Function, Inst, Op, Repr, Type,
    Value,
};
use std::collections::HashMap;

pub(super) fn add(
    context: &mut Context,
    env: &Environment,
    func: &Function,
    survey: &Survey,
    barriers: &[WriteBarrier],
) -> Result<Option<Expanded>, Error> {
    if barriers.is_empty() {
        return Ok(None);
    }
    let search = Search { env, func, survey, barriers };
    let stores = search.stores(context.control_flow());
    let Some(&first) = stores.first() else { return Ok(None) };
    if !barriers.iter().all(|barrier| barrier.suits(env)) {
        let reason = "a write barrier names a function that is not declared as it was";
        return Err(Error::refused(env.function_name(func.id()), Some(first), reason));
    }
    let mut expanded = Expanded::new(func);
    let twins = search.twins(&stores, &mut expanded.func);
    let holder = |address| {
        let base = search.base(address);
        twins.get(&base).copied().unwrap_or(base)
    };
    let mut has_barrier = vec![false; func.inst_count()];
    stores.iter().for_each(|store| has_barrier[store.index()] = true);
    expanded.rewrite(|at, inst| match (func.op(inst), func.operands(inst), func.results(inst)) {
        (Op::Store(access), &[address, value], _) if has_barrier[inst.index()] => {
            let object = if func.repr(address) == Repr::Field { holder(address) } else { address };
            let add_those = |at: &mut Rewriter<'_>, runs_first| {
                let wanted = |it: &&WriteBarrier| it.runs_first == runs_first;
                for barrier in search.barriers_for(value).filter(wanted) {
                    let object = without_null(at, object);
                    let to_raw = Op::Convert(Conversion::Address, Repr::Ptr);
                    let raw = at.compute(to_raw, &[address], Type::PTR);
                    let slot = at.adjust(BinaryOp::Add, raw, access.offset() as u64);
                    copy(at, &barrier.body, [object, slot, value]);
                }
            };
            add_those(at, true);
            at.keep(inst);
            add_those(at, false);
        }
        (op @ (Op::Phi(_) | Op::Select), inputs, [merged]) if twins.contains_key(merged) => {
            let of = |&input| if func.repr(input) == Repr::Field { holder(input) } else { input };
            at.keep(inst);
            at.add(op, &inputs.iter().map(of).collect::<Vec<_>>(), &[twins[merged]]);
        }
        _ => at.keep(inst),
    });
    if barriers.iter().any(|barrier| barrier.tests_types) {
        context.infer_types(env, &mut expanded.func);
        context.simplify(env, &mut expanded.func);
    }
    Ok(Some(expanded))
}

struct Search<'a> {
    env: &'a Environment,
    func: &'a Function,
    survey: &'a Survey,
    barriers: &'a [WriteBarrier],
}

/// The object that has met no safepoint since it was made. There is one at most, since making an
/// object is a safepoint.
type Fresh = Option<Value>;

impl Search<'_> {
    /// The object that an address is in, or else the phi or select at which that differs by path.
    fn base(&self, address: Value) -> Value {
        match self.func.repr(address) {
            Repr::Field => self.survey.base(address),
            _ => self.survey.root(address),
        }
    }

    fn barriers_for(&self, value: Value) -> impl Iterator<Item = &WriteBarrier> {
        let may_be_mortal = self.func.ty(value).may_be_mortal();
        self.barriers.iter().filter(move |barrier| barrier.runs_first || may_be_mortal)
    }

    fn fresh_after(&self, inst: Inst, before: Fresh) -> Fresh {
        match self.func.op(inst) {
            Op::New(_) => Some(self.func.results(inst)[0]),
            _ => before.filter(|_| !self.func.is_safepoint(self.env, inst)),
        }
    }

    /// What is fresh at the top of each block. An entry changes twice at most.
    fn fresh_at_tops(&self) -> Vec<Option<Fresh>> {
        let (func, mut tops) = (self.func, vec![None; self.func.block_count()]);
        let mut waiting = vec![(func.entry(), None)];
        while let Some((block, arriving)) = waiting.pop() {
            let top = &mut tops[block.index()];
            let fresh = arriving.filter(|_| top.is_none_or(|known| known == arriving));
            if top.replace(fresh) != Some(fresh) {
                let end = func.body(block).iter().fold(fresh, |it, &at| self.fresh_after(at, it));
                waiting.extend(func.successors(block).iter().map(|&next| (next, end)));
            }
        }
        tops
    }

    /// Those that need some barrier.
    fn stores(&self, flow: &ControlFlow) -> Vec<Inst> {
        let (func, tops, mut stores) = (self.func, self.fresh_at_tops(), Vec::new());
        for &block in flow.order() {
            let mut fresh = tops[block.index()].flatten();
            for &inst in func.body(block) {
                if let (Op::Store(_), &[address, value]) = (func.op(inst), func.operands(inst))
                    && func.repr(value) == Repr::Object
                    && func.repr(address) != Repr::Ptr
                    && fresh != Some(self.base(address))
                    && self.barriers_for(value).next().is_some()
                {
                    stores.push(inst);
                }
                fresh = self.fresh_after(inst, fresh);
            }
        }
        stores
    }

    /// A new value for each phi or select of addresses in different objects that these stores go
    /// through. It is to merge the objects.
    fn twins(&self, stores: &[Inst], copy: &mut Function) -> HashMap<Value, Value> {
        let (func, mut twins) = (self.func, HashMap::new());
        let mut addresses: Vec<_> = stores.iter().map(|&store| func.operands(store)[0]).collect();
        while let Some(address) = addresses.pop() {
            let base = self.base(address);
            if func.repr(base) == Repr::Field && !twins.contains_key(&base) {
                twins.insert(base, copy.add_value(Repr::Object.ty()));
                let merge = self.survey.definition_since(base, 1).expect("no parameter is a field");
                addresses.extend(func.operands(merge));
            }
        }
        twins
    }
}

fn without_null(at: &mut Rewriter<'_>, object: Value) -> Value {
    let ty = at.func.ty(object);
    if !ty.may_be_null() {
        return object;
    }
    let op = Op::Refine(at.func.add_named_type(Type::OBJECT));
    at.compute(op, &[object], ty.without_null())
}

/// Adds a copy of `body`, whose entry goes on in the present block.
fn copy(at: &mut Rewriter<'_>, body: &Function, arguments: [Value; 3]) {
    let mut values: HashMap<_, _> = body.params().iter().copied().zip(arguments).collect();
    let mut copies = |func: &mut Function, of: &[Value]| -> Vec<Value> {
        let copy = |&value: &Value| {
            *values.entry(value).or_insert_with(|| match body.constant(value) {
                Some(bits) if body.is_literal(value) => func.add_literal(body.repr(value), bits),
                _ => func.add_value(body.ty(value)),
            })
        };
        of.iter().map(copy).collect()
    };
    let (others, mut blocks) = (&body.blocks()[1..], vec![at.block(); body.block_count()]);
    others.iter().for_each(|&block| blocks[block.index()] = at.add_block(body.is_cold(block)));
    let rest = (!others.is_empty()).then(|| at.add_block(false));
    let copy_of = |block: Block| blocks[block.index()];
    for &block in body.blocks() {
        if block != body.entry() {
            at.switch_to(copy_of(block));
        }
        for inst in body.insts(block) {
            let op = match (body.op(inst), rest) {
                (Op::Return, None) => return,
                (Op::Return, Some(rest)) => Op::Jump(rest),
                (op, _) => at.func.import_op(body, op, copy_of),
            };
            let operands = copies(at.func, body.operands(inst));
            let results = copies(at.func, body.results(inst));
            at.add(op, &operands, &results);
        }
    }
    at.switch_to(rest.expect("a lone block returns"));
}

//! Jump threading: a small block that only tests a phi is copied for each edge that decides the
//! test, or that brings a comparison which the branch could fuse. Folding does the rest.
//!
//! ```text
//! entry:  %x = lt %a, %b                      entry:  %x = lt %a, %b
//!         branch %x, second, test                     branch %x, second, bad
//! second: %y = lt %b, %c                =>    second: %y = lt %b, %c
//!         jump test                                   branch %y, ok, bad
//! test:   %z = phi entry: %x, second: %y
//!         branch %z, ok, bad
//! ```
//!
//! A loop's header is never copied here, since that would give the loop a second entrance.

use phinch_hir::{Block, Context, Conversion, Environment, Function, Inst, Op, Type, Value};

use crate::duplicate::Duplicator;
use crate::side::{defining, source, terminator};

const MOST_INSTRUCTIONS: usize = 6;
const MOST_PHIS: usize = 12;
const MOST_EDGES: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Threader {
    /// Each block to copy, and the source of the edge that it is copied for.
    edges: Vec<(Block, Block)>,
}

impl Threader {
    pub(crate) fn run(
        &mut self,
        duplicator: &mut Duplicator,
        context: &mut Context,
        env: &Environment,
        func: &mut Function,
    ) -> bool {
        let flow = context.flow(func);
        for &block in flow.order() {
            let is_small = (1..=MOST_PHIS).contains(&func.phis(block).len())
                && func.body(block).len() <= MOST_INSTRUCTIONS
                && flow.predecessors(block).len() <= MOST_EDGES;
            let is_forward = |&source: &Block| flow.position(source) < flow.position(block);
            if is_small
                && let Some((phi, tested)) = tested_phi(env, func, block)
                && flow.predecessors(block).iter().all(is_forward)
            {
                let helps = |&(from, input): &(Block, Value)| helps(env, func, from, input, tested);
                let edges = func.phi_inputs(phi).filter(helps).map(|input| (block, input.0));
                // The original is left for the last edge.
                self.edges.extend(edges.take(func.operands(phi).len() - 1));
            }
        }
        for (block, source) in self.edges.drain(..) {
            duplicator.copy(context, func, &[block], &[source]);
        }
        duplicator.finish(context, env, func)
    }
}

/// The phi on which alone a block's branch or switch depends, and the type that it is tested for.
fn tested_phi(env: &Environment, func: &Function, block: Block) -> Option<(Inst, Option<Type>)> {
    let (&last, inner) = func.body(block).split_last()?;
    if !matches!(func.op(last), Op::Branch(_) | Op::Switch(_)) {
        return None;
    }
    let (mut value, mut tested) = (func.operands(last)[0], None);
    for &inst in inner.iter().rev() {
        if !func.effects(env, inst).may_move() {
            return None;
        }
        if func.results(inst) == [value] {
            let mut unknown = func.operands(inst).iter().filter(|&&it| !is_constant(func, it));
            let (Some(&only), None) = (unknown.next(), unknown.next()) else { return None };
            value = only;
            tested = match (func.op(inst), func.operands(inst)) {
                (Op::Is(ty), _) => Some(func.named_type(ty)),
                (Op::Compare(_), &[_, other]) if other != value => Some(func.ty(other)),
                _ => None,
            };
        }
    }
    Some((defining(func, value).filter(|phi| func.phis(block).contains(phi))?, tested))
}

fn is_constant(func: &Function, value: Value) -> bool {
    func.constant(value).is_some()
        || match source(func, value) {
            Some((Op::Object(_), _)) => true,
            Some((Op::Box, &[primitive])) => func.constant(primitive).is_some(),
            _ => false,
        }
}

/// Whether the test gets simpler on the edge from `from`, where the phi is `input`.
fn helps(
    env: &Environment,
    func: &Function,
    from: Block,
    input: Value,
    tested: Option<Type>,
) -> bool {
    let (types, ty) = (env.types(), func.ty(input));
    let is_decided = |tested| types.is_subtype(ty, tested) || types.meet(ty, tested).is_bottom();
    if is_constant(func, input) || tested.is_some_and(is_decided) {
        return true;
    }
    let condition = match source(func, input) {
        Some((Op::Convert(Conversion::ZeroExtend, _) | Op::Box | Op::Copy, &[inner])) => inner,
        Some((Op::Select, &[it, yes, no])) if is_constant(func, yes) && is_constant(func, no) => it,
        _ => input,
    };
    let ending = terminator(func, from);
    match func.op(ending) {
        Op::Branch(_) => func.operands(ending) == [condition],
        Op::Jump(_) => {
            let mut latest = func.body(from).iter().rev().take(MOST_INSTRUCTIONS);
            func.ty(condition) == Type::BOOL && latest.any(|&it| func.results(it) == [condition])
        }
        _ => false,
    }
}

//! Accepts a faultless function in one pass. It finds no faults: it only gives up.
//!
//! In the control flow's order a definition comes before every use that it dominates, so a value's
//! scope can be opened when the definition is met. Only the inputs of phis must wait for the end.
//! On the way it notes whether there is anything to simplify.

use super::Run;
use crate::entity::{Block, Inst, NONE, Table, Value};
use crate::flow::Subtree;
use crate::ir::{Access, Definition, Op};
use crate::simplify::is_simple;
use crate::types::{Repr, Type};

/// Where a value can be used, and how it is held.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope {
    blocks: Subtree,
    held: Option<Repr>,
}

/// A stretch of code is entered only at its top, and has no safepoint. Each has a number.
#[derive(Debug, Default)]
pub(super) struct Stretches {
    at_end: Table<Block, u32>,
    /// Where each raw word is made; `NONE` for any other value.
    of_word: Table<Value, u32>,
}

/// `Some` if the condition holds.
#[inline(always)]
fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

impl Run<'_> {
    /// `Some` only if the full checker would report nothing.
    pub(super) fn accept_quickly(&mut self) -> Option<()> {
        let (func, flow) = (self.func, self.flow);
        self.memory.found_simple = true;
        self.check_signature();
        require(flow.order().len() == func.blocks().len())?;
        require(flow.predecessors(func.entry()).is_empty() && func.phis(func.entry()).is_empty())?;
        self.memory.scopes.clear();
        self.memory.scopes.items.extend(func.values.items.iter().map(|data| {
            let is_given = matches!(data.definition, Definition::Param(_) | Definition::Literal);
            let blocks = if is_given { Subtree::ALL } else { Subtree::EMPTY };
            Scope { blocks, held: data.ty.repr() }
        }));
        for &block in flow.order() {
            self.accept_block(block)?;
        }
        for &block in flow.order() {
            self.enter(block);
            func.phis(block).iter().try_for_each(|&phi| self.accept_phi(phi))?;
        }
        require(self.faults.is_empty())?;
        if self.has_virtuals {
            self.check_virtual_uses();
        }
        if !self.raw_addresses.is_empty() && self.accept_raw_words().is_none() {
            self.find_definitions();
            self.check_raw_pointers();
        }
        require(self.faults.is_empty())
    }

    /// Most raw words are used only in the stretch that makes them, which needs no search.
    fn accept_raw_words(&mut self) -> Option<()> {
        let (env, func, flow) = (self.env, self.func, self.flow);
        let Stretches { at_end, of_word } = &mut self.memory.stretches;
        at_end.reset(func.block_count(), NONE);
        of_word.reset(func.value_count(), NONE);
        let mut fresh = 0..;
        for &block in flow.order() {
            let mut stretch = match *flow.predecessors(block) {
                [only] => at_end[only],
                _ => fresh.next()?,
            };
            for &inst in func.body(block) {
                if func.is_safepoint(env, inst) {
                    stretch = fresh.next()?;
                }
                let (op, operands) = (func.op(inst), func.operands(inst));
                let mut is_raw = matches!(op, Op::Convert(how, _) if how.is_raw())
                    && func.ty(operands[0]).is_traced();
                for (index, &operand) in operands.iter().enumerate() {
                    if of_word[operand] != NONE {
                        let state = func.frame_state(inst).map_or(0, |state| state.values.len());
                        require(of_word[operand] == stretch && index + state < operands.len())?;
                        is_raw |= !matches!(op, Op::Load(..) | Op::Compare(_) | Op::FromBits(_));
                    }
                }
                if is_raw {
                    func.results(inst).iter().for_each(|&result| of_word[result] = stretch);
                }
            }
            at_end[block] = stretch;
        }
        let phis = flow.order().iter().flat_map(|&block| func.phis(block));
        require(phis.flat_map(|&phi| func.operands(phi)).all(|&input| of_word[input] == NONE))
    }

    #[inline]
    fn accept_block(&mut self, block: Block) -> Option<()> {
        let (func, here) = (self.func, self.flow.subtree(block));
        require(func.has_block(block))?;
        self.enter(block);
        for &phi in func.phis(block) {
            let &[result] = func.results(phi) else { return None };
            self.open_scope(result, phi, here)?;
        }
        let (&last, inner) = func.body(block).split_last()?;
        for &inst in inner {
            self.accept_inner(inst, here)?;
        }
        match (func.op(last), func.operands(last), func.results(last)) {
            (Op::Jump(target), [], []) => require(func.has_block(target)),
            (Op::Branch([yes, no]), &[condition], []) => {
                require(yes != no && func.has_block(yes) && func.has_block(no))?;
                self.memory.found_simple &= func.constant(condition).is_none();
                require(self.held(condition, here)? == Repr::Bool)
            }
            (op, ..) => {
                require(op.is_terminator() && !matches!(op, Op::Branch(_)))?;
                require(func.successors(block).iter().all(|&target| func.has_block(target)))?;
                self.accept_by_the_rules(last, here)
            }
        }
    }

    /// Takes the commonest instructions on primitives with one dispatch, rather than one a rule.
    #[inline(always)]
    fn accept_inner(&mut self, inst: Inst, here: Subtree) -> Option<()> {
        let func = self.func;
        let held = |value| self.held(value, here);
        let fits = |access: Access, repr: Repr| match access.width() {
            Some(width) => repr.is_integer() && width.bytes() < repr.bytes(),
            None => repr != Repr::Field,
        };
        let (result, ty) = match (func.op(inst), func.operands(inst), func.results(inst)) {
            (Op::Binary(operator), &[left, right], &[result])
                if let Some(repr) = held(left)
                    && held(right) == Some(repr.right_operand())
                    && operator.accepts(repr) =>
            {
                (result, repr.ty())
            }
            (Op::Compare(how), &[left, right], &[result])
                if held(left).is_some_and(|it| held(right) == Some(it) && how.accepts(it)) =>
            {
                (result, Type::BOOL)
            }
            (Op::Convert(how, to), &[operand], &[result])
                if !how.is_raw() && held(operand).is_some_and(|from| how.accepts(from, to)) =>
            {
                (result, to.ty())
            }
            (Op::Load(access, ty), &[address], &[result])
                if held(address) == Some(Repr::Ptr)
                    && func.named_type(ty).repr().is_some_and(|repr| fits(access, repr)) =>
            {
                (result, func.named_type(ty))
            }
            (Op::Store(access), &[address, value], [])
                if held(address) == Some(Repr::Ptr)
                    && !access.is_immutable()
                    && held(value).is_some_and(|repr| fits(access, repr)) =>
            {
                return Some(());
            }
            (op, ..) if op.is_terminator() || matches!(op, Op::Phi(_)) => return None,
            _ => return self.accept_by_the_rules(inst, here),
        };
        if func.ty(result) != ty {
            return self.accept_by_the_rules(inst, here);
        }
        self.open_scope(result, inst, here)
    }

    #[inline(never)]
    fn accept_by_the_rules(&mut self, inst: Inst, here: Subtree) -> Option<()> {
        let func = self.func;
        func.operands(inst).iter().try_for_each(|&operand| self.scope(operand, here).map(drop))?;
        func.results(inst).iter().try_for_each(|&result| self.open_scope(result, inst, here))?;
        self.inst = Some(inst);
        self.check_types(inst);
        require(self.faults.is_empty())?;
        self.memory.found_simple &= is_simple(self.env, func, inst);
        Some(())
    }

    #[inline]
    fn accept_phi(&mut self, phi: Inst) -> Option<()> {
        let func = self.func;
        let (Op::Phi(labels), result) = (func.op(phi), func.results(phi)[0]) else { return None };
        self.inst = Some(phi);
        self.check_phi_labels(phi);
        require(self.faults.is_empty() && func.operands(phi).len() == labels.len as usize)?;
        let held = func.ty(result).repr();
        let mut is_plain = held.is_some_and(|repr| func.ty(result) == repr.ty());
        for (source, input) in func.phi_inputs(phi) {
            is_plain &= self.scope(input, self.flow.subtree(source))?.held == held;
        }
        if !is_plain {
            self.memory.found_simple &= held.is_some();
            self.check_types(phi);
        }
        Some(())
    }

    /// The scope of a value that can be used in the block at the top of `here`.
    #[inline(always)]
    fn scope(&self, value: Value, here: Subtree) -> Option<&Scope> {
        self.memory.scopes.get(value).filter(|scope| scope.blocks.contains(here))
    }

    #[inline(always)]
    fn held(&self, value: Value, here: Subtree) -> Option<Repr> {
        self.scope(value, here)?.held
    }

    #[inline(always)]
    fn open_scope(&mut self, result: Value, inst: Inst, here: Subtree) -> Option<()> {
        let scope = self.memory.scopes.items.get_mut(result.index())?;
        let is_new = std::mem::replace(&mut scope.blocks, here).is_empty();
        require(is_new && self.func.definition(result) == Definition::Result(inst))
    }
}

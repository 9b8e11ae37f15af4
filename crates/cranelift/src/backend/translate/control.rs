//! Blocks, their parameters, branches and traps.

use super::held::Held;
use super::{Kind, Refusal, Result, Translator, trap_code};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, BlockArg, BlockCall};
use phinch_hir::{Block, Exit};

impl Translator<'_> {
    /// A block's twin, and where its variables start. The first call puts it in line.
    #[inline]
    fn reach(&mut self, block: ir::Block) -> Result<(Block, u32)> {
        if let Some(known) = self.buffers.blocks[block.index()] {
            return Ok(known);
        }
        if Some(block) == self.func.layout.entry_block() {
            return Err(Refusal::Invalid);
        }
        let twin =
            if self.func.layout.is_cold(block) { self.b.cold_block() } else { self.b.block() };
        let known = (twin, self.buffers.variables.len() as u32);
        for &parameter in self.dfg.block_params(block) {
            let kind = Kind::of(self.dfg.value_type(parameter))?;
            for _ in 0..1 + usize::from(kind == Kind::I128) {
                self.buffers.variables.push(self.b.declare(kind.repr()));
            }
        }
        self.buffers.blocks[block.index()] = Some(known);
        self.buffers.pending.push(block);
        Ok(known)
    }

    /// Starts on a block. Its parameters are read at once, since a branch may set them again.
    pub(super) fn enter(&mut self, block: ir::Block) -> Result {
        let (twin, mut next) = self.reach(block)?;
        self.b.switch_to(twin);
        for &parameter in self.dfg.block_params(block) {
            let kind = Kind::of(self.dfg.value_type(parameter))?;
            let mut read = || {
                next += 1;
                self.b.get(self.buffers.variables[next as usize - 1])
            };
            let held = if kind == Kind::I128 {
                Held::pair(read(), read())
            } else {
                Held::loose(kind, read())
            };
            self.define(parameter, held);
        }
        Ok(())
    }

    /// Sets the target's parameters, which may come from a call's results or from an exception.
    #[inline]
    fn pass(&mut self, edge: BlockCall, results: &[Held], payloads: &[Held]) -> Result<Block> {
        let pool = &self.dfg.value_lists;
        let (twin, mut next) = self.reach(edge.block(pool))?;
        if edge.len(pool) != self.dfg.num_block_params(edge.block(pool)) {
            return Err(Refusal::Invalid);
        }
        for argument in edge.args(pool) {
            let held = match argument {
                BlockArg::Value(value) => Some(self.get(value)),
                BlockArg::TryCallRet(index) => results.get(index as usize).copied(),
                BlockArg::TryCallExn(index) => payloads.get(index as usize).copied(),
            };
            let Some(held) = held else { return Err(Refusal::Invalid) };
            let low = self.bits(held);
            for &half in &[low, held.high][..1 + usize::from(held.kind == Kind::I128)] {
                self.b.set(self.buffers.variables[next as usize], half);
                next += 1;
            }
        }
        Ok(twin)
    }

    #[inline]
    pub(super) fn jump(&mut self, edge: BlockCall, results: &[Held], payloads: &[Held]) -> Result {
        let target = self.pass(self.edges.follow(self.func, edge), results, payloads)?;
        self.b.jump(target);
        Ok(())
    }

    /// A jump, which takes no instruction if it is the only way into its target.
    pub(super) fn go_on(&mut self, edge: BlockCall) -> Result {
        let (edge, pool) = (self.edges.follow(self.func, edge), &self.dfg.value_lists);
        let (block, layout) = (edge.block(pool), &self.func.layout);
        if !self.edges.has_one_way_in(block)
            || layout.is_cold(block)
            || Some(block) == layout.entry_block()
        {
            return self.jump(edge, &[], &[]);
        }
        for (argument, &parameter) in edge.args(pool).zip(self.dfg.block_params(block)) {
            let held = self.get(argument.as_value().ok_or(Refusal::Invalid)?);
            self.define(parameter, held);
        }
        self.sequel = Some(block);
        Ok(())
    }

    /// Where to go for an edge whose target another edge of the same branch may share.
    fn split_edge(&mut self, edge: BlockCall) -> Result<Block> {
        // A block that only passes arguments on serves as it is, for all the edges into it.
        for edge in [self.edges.follow(self.func, edge), edge] {
            if edge.len(&self.dfg.value_lists) == 0 {
                return self.pass(edge, &[], &[]);
            }
        }
        let (source, middle) = (self.b.current_block(), self.b.block());
        self.b.switch_to(middle);
        self.jump(edge, &[], &[])?;
        self.b.switch_to(source);
        Ok(middle)
    }

    pub(super) fn branch(
        &mut self,
        condition: ir::Value,
        [taken, other]: [BlockCall; 2],
    ) -> Result {
        let [taken, other] = [taken, other].map(|edge| self.edges.follow(self.func, edge));
        let pool = &self.dfg.value_lists;
        let other_twin = if taken.block(pool) == other.block(pool) {
            self.split_edge(other)?
        } else {
            self.pass(other, &[], &[])?
        };
        let taken_twin = self.pass(taken, &[], &[])?;
        let condition = self.get(condition);
        let condition = self.truth(condition);
        self.b.branch(condition, taken_twin, other_twin);
        Ok(())
    }

    pub(super) fn switch(&mut self, index: ir::Value, table: ir::JumpTable) -> Result {
        self.refuse_barrier()?;
        let table = &self.dfg.jump_tables[table];
        let default = self.split_edge(table.default_block())?;
        self.buffers.targets.clear();
        for &edge in table.as_slice() {
            let target = self.split_edge(edge)?;
            self.buffers.targets.push(target);
        }
        let index = self.get(index);
        let index = self.unsigned(index);
        self.b.switch(index, &self.buffers.targets, default);
        Ok(())
    }

    /// Traps if the operand's truth is `when`.
    pub(super) fn trap_if(&mut self, operand: ir::Value, when: bool, code: ir::TrapCode) {
        let operand = self.get(operand);
        if self.known(operand).is_some_and(|bits| (bits != 0) != when) {
            return;
        }
        let (truth, exit) = (self.truth(operand), Exit::Trap(trap_code(code)));
        if when { self.b.guard_not(truth, exit, &[]) } else { self.b.guard(truth, exit, &[]) }
    }
}

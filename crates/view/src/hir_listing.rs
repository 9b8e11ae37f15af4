//! A HIR function as text, from its printer or its file, with where its parts stand.

use crate::loops;
use crate::model::{self, Line, Stage, Syntax};
use crate::source::Excerpt;
use phinch_hir::{Block, Environment, Function, Inst, Value};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct HirListing {
    header: Line,
    pub(crate) insts: FxHashMap<Inst, Line>,
    pub(crate) labels: FxHashMap<Block, Line>,
    /// By value, for those that the text names.
    names: Vec<Option<String>>,
}

impl HirListing {
    /// The function as its printer writes it.
    pub(crate) fn printed(title: &str, env: &Environment, func: &Function) -> (Self, Stage) {
        let (mut listing, mut lines) = (Self::default(), 1..);
        for &block in func.blocks() {
            listing.labels.extend([block].into_iter().zip(&mut lines));
            listing.insts.extend(func.insts(block).zip(&mut lines));
        }
        let text = func.display(env).to_string();
        let stage = Stage::new(title, Syntax::Hir, text.lines().map(String::from).collect());
        listing.finish(env, func, stage)
    }

    /// The function as its author wrote it, if it comes from `excerpt`.
    pub(crate) fn written(
        env: &Environment,
        func: &Function,
        excerpt: &Excerpt<'_>,
    ) -> Option<(Self, Stage)> {
        let stage = excerpt.stage(Syntax::Hir);
        let line_at = |byte| excerpt.line_at(byte).filter(|&line| line < stage.lines.len());
        let (mut listing, mut last) = (Self { header: stage.header, ..Self::default() }, 0);
        for &block in func.blocks() {
            last = last.max(line_at(func.block_span(block)?.start)?);
            listing.labels.insert(block, last);
            for inst in func.insts(block) {
                listing.insts.insert(inst, line_at(func.inst_span(inst)?.start)?);
            }
        }
        Some(listing.finish(env, func, stage))
    }

    fn finish(mut self, env: &Environment, func: &Function, mut stage: Stage) -> (Self, Stage) {
        let printer = func.display(env);
        let positions: FxHashMap<Block, usize> = func.blocks().iter().copied().zip(0..).collect();
        let mut values = func.params().to_vec();
        for &block in func.blocks() {
            let successors = func.successors(block).iter();
            stage.blocks.push(model::Block {
                name: printer.block(block),
                line: self.labels[&block],
                successors: successors.filter_map(|it| positions.get(it).copied()).collect(),
                cold: func.is_cold(block),
                ..model::Block::default()
            });
            values.extend(func.insts(block).flat_map(|it| func.results(it)));
        }
        loops::mark(&mut stage.blocks);
        self.names = vec![None; func.value_count()];
        values.into_iter().for_each(|it| self.names[it.index()] = Some(printer.value(it)));
        (self, stage)
    }

    /// With its `%`.
    pub(crate) fn name(&self, value: Value) -> Option<&str> {
        self.names.get(value.index())?.as_deref()
    }

    /// Gives a literal a name, so that a value that became it can be followed. Equal literals are
    /// different values, and the page hides the number that tells them apart.
    pub(crate) fn name_literal(&mut self, value: Value, text: &str) {
        self.names[value.index()] = Some(format!("{text} #{}", value.index()));
    }

    pub(crate) fn named_values(&self) -> impl Iterator<Item = (Value, &str)> {
        let names = self.names.iter().enumerate();
        names.filter_map(|(index, name)| Some((Value::new(index), name.as_deref()?)))
    }

    /// Passes keep the identity of the blocks and instructions that they keep.
    pub(crate) fn note_origins(&self, stage: &mut Stage, earlier: &Self) {
        for (block, &line) in &self.labels {
            stage.origins[line] = earlier.labels.get(block).copied();
        }
        for (inst, &line) in &self.insts {
            stage.origins[line] = earlier.insts.get(inst).copied();
        }
    }

    pub(crate) fn line_of(&self, block: Option<Block>, inst: Option<Inst>) -> Line {
        let label = block.and_then(|it| self.labels.get(&it));
        inst.and_then(|it| self.insts.get(&it)).or(label).copied().unwrap_or(self.header)
    }
}

//! Seeded random functions.
//!
//! Gives: a well-formed function whose defs dominate their reachable uses and whose every
//! instruction can be solved. Control flow comes first, then each block's code after that of its
//! dominators, and edge arguments last.

mod features;
mod graph;
mod group;
mod instruction;
mod machine;
mod witness;

pub use features::Extras;

use super::dominance::{reach, strict_dominators};
use super::draft::{Draft, DraftBlock, DraftInstruction};
use super::{one_in, pick};
use fastrand::Rng;
use features::Features;
use phinch_lir::{Block, Class, Constraint, Function, Instruction, Kind, Operand, Value};

/// The function of this seed, on a machine of its own: from one instruction to a few hundred.
pub fn random_function(seed: u64) -> Function {
    random_function_with(seed, Extras::NONE)
}

/// As [`random_function`], but some seeds have some of `extras`.
pub fn random_function_with(seed: u64, extras: Extras) -> Function {
    let mut random = Rng::with_seed(seed);
    // Neighbouring seeds start from neighbouring states, so step away from them first.
    let mut random = random.fork();
    let features = Features::new(&mut random);
    let extras = extras.draw(&mut random);
    let machine = machine::random_machine(&mut random, extras);
    let most_blocks = [1, 3, 5, 5, 8, 8, 14, 32][random.usize(..8)];
    let size = random.usize(1..=most_blocks);
    let successors = graph::random_graph(&mut random, &features, size);
    let mut blocks: Vec<_> = (0..successors.len()).map(Block::new).collect();
    let mut layout = blocks.clone();
    if features.any_order {
        random.shuffle(&mut blocks);
        random.shuffle(&mut layout);
    }
    let draft = Draft {
        name: format!("seed{seed}"),
        machine,
        values: Vec::new(),
        blocks: vec![DraftBlock::default(); blocks.len()],
        layout,
        entry: blocks[0],
        labels: Vec::new(),
    };
    let mut generator = Generator {
        most_instructions: [1, 3, 6, 14][random.usize(..4)],
        most_parameters: [0, 2, 4, 12][random.usize(..4)],
        window: [3, 8, 24, usize::MAX][random.usize(..4)],
        constants: Vec::new(),
        random,
        features,
        extras,
        draft,
    };
    if extras.wide {
        // It takes more values than usual to fill so many registers.
        generator.most_instructions *= 3;
        generator.most_parameters *= 3;
        generator.window = generator.window.saturating_mul(4);
    }
    generator.function(&successors, &blocks);
    generator.draft.build().unwrap_or_else(|error| panic!("the generator is wrong: {error}"))
}

struct Generator {
    random: Rng,
    features: Features,
    extras: Extras,
    draft: Draft,
    constants: Vec<Value>,
    most_instructions: usize,
    most_parameters: usize,
    /// Most inputs are among this many latest values. The wider, the more register pressure.
    window: usize,
}

impl Generator {
    /// `blocks` gives the block for each node of the graph.
    fn function(&mut self, successors: &[Vec<usize>], blocks: &[Block]) {
        if self.features.constants {
            self.add_constants();
        }
        let dominators = strict_dominators(successors, 0);
        let is_reachable = reach(successors, 0, None);
        let mut order: Vec<usize> = (0..blocks.len()).collect();
        order.sort_by_key(|&node| (!is_reachable[node], dominators[node].len()));

        // By node, what is defined on every path to its end. An unreachable node goes on from
        // whichever was filled before it, since any value will do there.
        let mut available: Vec<Vec<Value>> = vec![Vec::new(); blocks.len()];
        for (filled, &node) in order.iter().enumerate() {
            let parent = order[..filled].iter().rfind(|it| dominators[node].contains(it));
            let mut values = parent.map_or(Vec::new(), |&it| available[it].clone());
            let entrances = successors.iter().flatten().filter(|&&it| it == node).count();
            let has_parameters = node != 0 && (entrances > 1 || one_in(&mut self.random, 4));
            self.draft.blocks[blocks[node].index()] =
                self.block(&mut values, has_parameters, successors[node].len());
            available[node] = values;
        }
        for (node, targets) in successors.iter().enumerate() {
            for &target in targets {
                self.edge(blocks[node], blocks[target], &available[node]);
            }
        }
        if self.features.labels {
            self.add_labels();
        }
    }

    fn add_constants(&mut self) {
        let most = if one_in(&mut self.random, 4) { 20 } else { 4 };
        for _ in 0..self.random.usize(1..=most) {
            let kind = self.kind(&[]);
            let value = self.draft.value(kind);
            self.draft.values[value.index()].1 = Some(self.random.i64(-9..100).cast_unsigned());
            self.constants.push(value);
        }
    }

    /// Adds what the block defines to `available`.
    fn block(
        &mut self,
        available: &mut Vec<Value>,
        has_parameters: bool,
        exits: usize,
    ) -> DraftBlock {
        let mut block = DraftBlock::default();
        let parameters = if has_parameters { self.most_parameters } else { 0 };
        for _ in 0..self.random.usize(..=parameters) {
            let kind = self.kind(available);
            let parameter = self.draft.value(kind);
            block.parameters.push(parameter);
            available.push(parameter);
        }
        self.random.shuffle(&mut block.parameters);
        let least = usize::from(available.is_empty());
        for _ in 0..self.random.usize(least..=self.most_instructions) {
            let instruction = self.instruction("op", available, true);
            // Half of the early defs are temporaries: nothing reads them.
            let kept = instruction.operands.iter().filter(|it| it.is_def());
            let kept = kept.filter(|it| it.is_late() || self.random.bool());
            available.extend(kept.filter_map(|it| it.value()));
            block.instructions.push(instruction);
        }
        let may_define = self.features.terminator_defs && self.random.bool();
        let terminator = match exits {
            0 => self.instruction("ret", available, may_define),
            1 if !self.features.jump_operands => DraftInstruction::new("jump", []),
            1 => self.instruction("jump", available, may_define),
            _ => self.instruction("branch", available, may_define),
        };
        available.extend(terminator.results());
        block.instructions.push(terminator);
        block.is_cold = self.features.cold && one_in(&mut self.random, 4);
        if self.features.frequencies && !one_in(&mut self.random, 5) {
            block.frequency = pick(&mut self.random, &[0.0, 1e-30, 0.01, 0.5, 1.0, 8.0, 1e3, 3e38]);
        }
        block
    }

    fn edge(&mut self, from: Block, to: Block, available: &[Value]) {
        let parameters = self.draft.blocks[to.index()].parameters.clone();
        let mut arguments = parameters.clone();
        for (argument, &parameter) in arguments.iter_mut().zip(&parameters) {
            let kind = self.kind_of(parameter);
            if !matches!(kind, Kind::Derived(_)) {
                *argument = self.argument(from, kind, &parameters, available);
            }
        }
        for (position, &parameter) in parameters.iter().enumerate() {
            if let Kind::Derived(base) = self.kind_of(parameter) {
                let base =
                    parameters.iter().position(|&it| it == base).map_or(base, |it| arguments[it]);
                arguments[position] = self.derived_argument(from, base, available);
            }
        }
        self.draft.blocks[from.index()].targets.push((to, arguments));
    }

    fn argument(
        &mut self,
        from: Block,
        kind: Kind,
        parameters: &[Value],
        available: &[Value],
    ) -> Value {
        let mut fitting = self.of_kind(available, kind);
        match self.random.u32(..6) {
            0 if self.features.constants => {
                let fits = |it: &Value| class_of(self.kind_of(*it)) == class_of(kind);
                fitting = self.constants.iter().copied().filter(fits).collect();
            }
            // A loop that passes its own parameters round is what makes cycles of moves.
            1 | 2 if parameters.iter().any(|it| fitting.contains(it)) => {
                fitting.retain(|it| parameters.contains(it));
            }
            _ => {}
        }
        self.recent(&fitting).unwrap_or_else(|| self.define_before_exit(from, kind, None))
    }

    fn derived_argument(&mut self, from: Block, base: Value, available: &[Value]) -> Value {
        let known = self.recent(&self.of_kind(available, Kind::Derived(base)));
        let terminator = self.draft.blocks[from.index()].instructions.last();
        let can_derive = available.contains(&base)
            && terminator.is_some_and(|it| it.results().all(|result| result != base));
        match known {
            _ if one_in(&mut self.random, 4) => base,
            Some(derived) => derived,
            None if can_derive => self.define_before_exit(from, Kind::Derived(base), Some(base)),
            None => base,
        }
    }

    fn define_before_exit(&mut self, block: Block, kind: Kind, input: Option<Value>) -> Value {
        let value = self.draft.value(kind);
        let input = input.map(|it| Operand::read(it, Constraint::Register));
        let operands = input.into_iter().chain([Operand::write(value, Constraint::Register)]);
        let instructions = &mut self.draft.blocks[block.index()].instructions;
        instructions.insert(instructions.len() - 1, DraftInstruction::new("make", operands));
        value
    }

    /// Each label names one value after another, over runs that do not overlap.
    fn add_labels(&mut self) {
        let count: usize = self.draft.blocks.iter().map(|it| it.instructions.len()).sum();
        let values = self.draft.values.len();
        for label in 0..self.random.u32(1..6).min(values as u32) {
            let mut start = if self.random.bool() { 0 } else { self.random.usize(..count) };
            while start < count {
                let end = self.random.usize(start + 1..=count);
                let value = Value::new(self.random.usize(..values));
                let run = (Instruction::new(start), Instruction::new(end));
                self.draft.labels.push((label * 7, value, run.0, run.1));
                start = end + self.random.usize(..2);
            }
        }
        self.random.shuffle(&mut self.draft.labels);
    }

    /// The kind of a new value, which may be derived from one of `available`.
    fn kind(&mut self, available: &[Value]) -> Kind {
        if self.features.references && self.random.bool() {
            let bases = self.of_kind(available, Kind::Reference);
            let is_derived = self.features.derived && self.random.bool();
            return self
                .recent(&bases)
                .filter(|_| is_derived)
                .map_or(Kind::Reference, Kind::Derived);
        }
        let class = self.random.choice(self.draft.machine.classes());
        Kind::Plain(class.filter(|_| self.random.bool()).unwrap_or(Class::FIRST))
    }

    fn input(&mut self, available: &[Value]) -> Option<Value> {
        let constant = pick(&mut self.random, &self.constants);
        constant.filter(|_| one_in(&mut self.random, 5)).or_else(|| self.recent(available))
    }

    fn recent(&mut self, values: &[Value]) -> Option<Value> {
        let window = if one_in(&mut self.random, 6) { usize::MAX } else { self.window };
        pick(&mut self.random, &values[values.len().saturating_sub(window)..])
    }

    fn of_kind(&self, values: &[Value], kind: Kind) -> Vec<Value> {
        values.iter().copied().filter(|&it| self.kind_of(it) == kind).collect()
    }

    fn kind_of(&self, value: Value) -> Kind {
        self.draft.values[value.index()].0
    }
}

fn class_of(kind: Kind) -> Class {
    match kind {
        Kind::Plain(class) => class,
        _ => Class::FIRST,
    }
}

//! Random allocated code without reads, to which any reads can be added.

use phinch_lir::{
    Allocation, Block, Builder, Class, Constraint, Edge, EdgeMove, Extent, Function, Instruction,
    Kind, Location, Machine, MapEntry, Move, Operand, Register, Slot, Value,
};

pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let mixed = (self.0 ^ self.0 >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> 33) as usize % end
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }
}

/// An integer and a null reference.
pub(crate) const CONSTANTS: [Value; 2] = [Value::new(0), Value::new(1)];

/// Their `before` means nothing.
pub(crate) type Moves = Vec<Move>;

#[derive(Default)]
pub(crate) struct Step {
    pub(crate) moves: Moves,
    pub(crate) clobber: Option<Register>,
    pub(crate) map: Option<Vec<(Location, Value)>>,
    pub(crate) def: Option<(Location, Value)>,
}

pub(crate) struct Exit {
    pub(crate) target: usize,
    pub(crate) arguments: Vec<Value>,
    pub(crate) moves: Moves,
}

#[derive(Default)]
pub(crate) struct Code {
    pub(crate) parameters: Vec<Value>,
    pub(crate) steps: Vec<Step>,
    pub(crate) exits: Vec<Exit>,
}

/// An early read by one step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Probe {
    pub(crate) block: usize,
    pub(crate) step: usize,
    pub(crate) location: Location,
    pub(crate) value: Value,
}

pub(crate) struct Program {
    machine: Machine,
    pub(crate) locations: Vec<Location>,
    pub(crate) extents: Vec<Extent>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) blocks: Vec<Code>,
    layout: Vec<usize>,
}

impl Program {
    pub(crate) fn new(random: &mut Random) -> Self {
        let machine: Machine = "machine {\nclass int 8: r0 r1 r2=37\n}".parse().unwrap();
        let slots = (0..4).map(Slot::new);
        let registers = machine.registers().iter().map(Location::register);
        let locations = registers.chain(slots.clone().map(Location::slot)).collect();
        let is_tangled = random.one_in(3);
        let extent = |slot: Slot| match is_tangled {
            true => Extent::new(slot, 4 * random.below(12) as u32, 8 << random.below(3)),
            false => Extent::new(slot, 8 * slot.index() as u32, 8),
        };
        let extents = slots.map(extent).collect();
        let count = 1 + random.below(6) * random.below(6);
        let mut layout: Vec<usize> = (0..count).collect();
        for _ in 0..random.below(2) * random.below(count) {
            layout.swap(random.below(count), random.below(count));
        }
        let kinds = vec![Kind::Plain(Class::FIRST), Kind::Reference];
        let mut program = Self { machine, locations, extents, kinds, blocks: Vec::new(), layout };
        let calm = 1 + random.below(8);
        for block in 0..count {
            let parameters =
                (0..block.min(random.below(3))).map(|_| program.value(random)).collect();
            let length = if block == 0 { 8 } else { 1 + random.below(3) };
            let calm = if block == 0 { 1 } else { calm };
            let steps = (0..length).map(|_| program.step(random, calm)).collect();
            program.blocks.push(Code { parameters, steps, exits: Vec::new() });
        }
        for block in 0..count {
            let exits = [0, 1, 1, 1, 2, 2, 2, 2, 3][usize::from(block == 0) + random.below(8)];
            program.blocks[block].exits =
                (0..exits).map(|exit| program.exit(random, block, exit, calm)).collect();
        }
        program
    }

    fn value(&mut self, random: &mut Random) -> Value {
        self.kinds.push(self.kinds[random.below(2)]);
        Value::new(self.kinds.len() - 1)
    }

    fn moves(&self, random: &mut Random, calm: usize) -> Moves {
        let mut moves = Moves::new();
        while random.one_in(calm + 1) {
            let to = self.locations[random.below(7)];
            let from = match random.one_in(10) {
                true => Location::constant(CONSTANTS[random.below(2)]),
                false => self.locations[random.below(7)],
            };
            let last = moves.chunk_by(|_, next| next.with_previous).next_back().unwrap_or(&[]);
            let is_parallel = random.one_in(2) && !last.iter().any(|it| self.overlap(it.to, to));
            let copy = Move::new(Instruction::default(), to, from).of_class(Class::FIRST);
            moves.push(if is_parallel { copy.parallel() } else { copy });
        }
        moves
    }

    pub(crate) fn overlap(&self, one: Location, other: Location) -> bool {
        let extent = |at: Location| at.as_slot().map(|slot| self.extents[slot.index()]);
        match extent(one).zip(extent(other)) {
            Some((one, other)) => {
                u64::from(one.offset.max(other.offset)) < one.end().min(other.end())
            }
            None => one == other,
        }
    }

    fn step(&mut self, random: &mut Random, calm: usize) -> Step {
        let clobber = self.locations[random.below(3)].as_register().filter(|_| random.one_in(12));
        let map = random.one_in(6).then(|| {
            let listed = self.locations.iter().filter(|_| !random.one_in(8));
            listed.map(|&location| (location, CONSTANTS[1])).collect()
        });
        let def = (clobber.is_none() && random.one_in(calm))
            .then(|| (self.locations[random.below(7)], self.value(random)));
        Step { moves: self.moves(random, calm), clobber, map, def }
    }

    fn exit(&self, random: &mut Random, block: usize, exit: usize, calm: usize) -> Exit {
        let target = match random.below(5) {
            _ if exit == 0 && !random.one_in(4) => block + 1,
            0 => random.below(self.blocks.len()),
            1 | 2 => block.saturating_sub(random.below(4)).max(1),
            _ => block + 1 + random.below(4),
        };
        let target = target.min(self.blocks.len() - 1);
        // Most arguments are of a few values, so that parameters often are other names for them.
        let mut argument = |&parameter: &Value| {
            let is_alike = |it: &Value| self.kinds[it.index()] == self.kinds[parameter.index()];
            let alike: Vec<Value> =
                (0..self.kinds.len()).map(Value::new).filter(is_alike).collect();
            match random.below(8) {
                0 | 1 if target <= block => parameter,
                0..3 => alike[random.below(alike.len())],
                3 => CONSTANTS[usize::from(is_alike(&CONSTANTS[1]))],
                _ => alike[(alike.len() - 1).min(2)],
            }
        };
        let arguments = self.blocks[target].parameters.iter().map(&mut argument).collect();
        Exit { target, arguments, moves: self.moves(random, calm + 2) }
    }

    /// Every read that could be added.
    pub(crate) fn probes(&self) -> impl Iterator<Item = Probe> {
        let places = self.locations.iter().copied().chain(CONSTANTS.map(Location::constant));
        let names = places.flat_map(|at| (0..self.kinds.len()).map(move |it| (at, Value::new(it))));
        let blocks = self.blocks.iter().enumerate();
        let steps =
            blocks.flat_map(|(block, code)| (0..code.steps.len()).map(move |it| (block, it)));
        steps.flat_map(move |(block, step)| {
            names.clone().map(move |(location, value)| Probe { block, step, location, value })
        })
    }

    pub(crate) fn build(&self, probes: &[Probe]) -> (Function, Allocation) {
        let mut builder = Builder::new(&self.machine, "random");
        let mut allocation = Allocation::default();
        allocation.extents.clone_from(&self.extents);
        self.kinds.iter().for_each(|&kind| _ = builder.value(kind));
        CONSTANTS.iter().for_each(|&constant| builder.define_constant(constant, 0));
        builder.add_blocks(self.blocks.len());
        let mut edges = (0..).map(Edge::new);
        for &block in &self.layout {
            let code = &self.blocks[block];
            builder.start(Block::new(block));
            code.parameters.iter().for_each(|&parameter| builder.parameter(parameter));
            for (index, step) in code.steps.iter().enumerate() {
                let mut instruction = builder.instruction();
                let at = instruction.id();
                for mut copy in step.moves.iter().copied() {
                    copy.before = at;
                    allocation.moves.push(copy);
                }
                if let Some((location, value)) = step.def {
                    instruction.operand(Operand::write(value, Constraint::Any));
                    allocation.locations.push(location);
                }
                for probe in probes.iter().filter(|it| (it.block, it.step) == (block, index)) {
                    let plain = probe.location.as_register().map(|_| Constraint::Register);
                    instruction
                        .operand(Operand::read(probe.value, plain.unwrap_or(Constraint::State)));
                    allocation.locations.push(probe.location);
                }
                instruction.clobbers(step.clobber.into_iter().collect());
                if let Some(map) = &step.map {
                    instruction.safepoint();
                    let entries = map.iter().map(|&(to, value)| MapEntry::reference(at, value, to));
                    allocation.map_entries.extend(entries);
                }
                let exits = code.exits.iter().filter(|_| index + 1 == code.steps.len());
                for (exit, edge) in exits.zip(&mut edges) {
                    instruction.target(Block::new(exit.target), exit.arguments.iter().copied());
                    allocation.edge_moves.extend(exit.moves.iter().map(|it| {
                        let copy = EdgeMove::new(edge, it.to, it.from).of_class(Class::FIRST);
                        if it.with_previous { copy.parallel() } else { copy }
                    }));
                }
            }
        }
        builder.set_entry(Block::new(0));
        (builder.into_function().unwrap(), allocation)
    }
}

//! Writes machines, functions and their parts. Diagnostics use the same pieces.

use super::is_word;
use crate::{
    Allocation, Block, Constraint, Edge, Function, Instruction, Kind, Location, Machine, Move,
    Operand, Register, RegisterSet, Value,
};
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter, Write, from_fn};

impl Display for Machine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "machine {{")?;
        for class in self.classes() {
            // A register's number is written only where it is not the lowest one still free.
            let mut taken = 0u64;
            let mut declare =
                |f: &mut Formatter<'_>, registers: &mut dyn Iterator<Item = Register>| {
                    for register in registers {
                        write!(f, " {}", self.register_name(register))?;
                        if u32::from(register.number()) != taken.trailing_ones() {
                            write!(f, "={}", register.number())?;
                        }
                        taken |= register.bit();
                    }
                    writeln!(f)
                };
            write!(f, "  class {} {}:", self.class_name(class), self.slot_size(class))?;
            declare(f, &mut self.preference(class).iter().copied())?;
            let reserved = *self.registers() - *self.allocatable() - *self.scratch();
            for (keyword, set) in [("reserved", &reserved), ("scratch", self.scratch())] {
                if set.mask(class) != 0 {
                    write!(f, "  {keyword} {}:", self.class_name(class))?;
                    declare(f, &mut set.iter().filter(|register| register.class() == class))?;
                }
            }
        }
        let names = |set: &RegisterSet| joined(set.iter().map(|it| self.register_name(it)), " ");
        if !self.callee_saved().is_empty() {
            writeln!(f, "  saved: {}", names(self.callee_saved()))?;
        }
        for subset in self.subsets() {
            writeln!(f, "  subset {}: {}", self.subset_name(subset), names(self.subset(subset)))?;
        }
        for whole in self.registers().iter() {
            let parts = self.overlaps(whole).iter().filter(|&it| self.whole(it) == Some(whole));
            let parts: RegisterSet = parts.collect();
            if !parts.is_empty() {
                writeln!(f, "  parts {}: {}", self.register_name(whole), names(&parts))?;
            }
        }
        writeln!(f, "}}")
    }
}

impl Display for Function {
    /// Writes the function without its machine.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(self, None).function(f)
    }
}

impl Function {
    /// The function with `allocation`'s locations, moves and maps, and a new block for each edge
    /// that needs one.
    pub fn show_allocated<'a>(&'a self, allocation: &'a Allocation) -> impl Display + 'a {
        from_fn(move |f| Printer::new(self, Some(allocation)).function(f))
    }

    /// One instruction's line, with its locations and map if there is an `allocation`.
    pub fn show_instruction<'a>(
        &'a self,
        instruction: Instruction,
        allocation: Option<&'a Allocation>,
    ) -> impl Display + 'a {
        let (split, owners) = (Vec::new(), Vec::new());
        let printer = Printer { function: self, allocation, split, first_new_block: 0, owners };
        from_fn(move |f| printer.instruction(f, self.block_of(instruction), instruction))
    }

    /// The line of one parallel move, or of a single one: `move r0 <- r1, s0 <- s1:int`.
    pub fn show_moves<'a>(&'a self, moves: &'a [Move]) -> impl Display + 'a {
        let show = move |copy: &'a Move| {
            from_fn(move |f| {
                write!(f, "{} <- {}", self.show_location(copy.to), self.show_location(copy.from))?;
                match (copy.to.as_slot(), copy.from.as_slot(), copy.class) {
                    (Some(_), Some(_), Some(class)) => {
                        write!(f, ":{}", self.machine.class_name(class))
                    }
                    _ => Ok(()),
                }
            })
        };
        from_fn(move |f| write!(f, "move {}", joined(moves.iter().map(show), ", ")))
    }

    /// `@name`.
    pub fn show_name(&self) -> impl Display + '_ {
        from_fn(|f| {
            if is_word(self.name()) {
                return write!(f, "@{}", self.name());
            }
            f.write_str("@\"")?;
            for character in self.name().chars() {
                if character.is_control() || matches!(character, '"' | '%') {
                    write!(f, "%{:02x}", u32::from(character))?;
                } else {
                    f.write_char(character)?;
                }
            }
            f.write_char('"')
        })
    }

    /// `v7`, by the number that the value had in its file if it came from one.
    pub fn show_value(&self, value: Value) -> impl Display + use<> {
        let number = self.names.values.get(value.index()).copied().unwrap_or(value.0);
        from_fn(move |f| write!(f, "v{number}"))
    }

    /// `b2`, by the number that the block had in its file if it came from one.
    pub fn show_block(&self, block: Block) -> impl Display + use<> {
        let number = self.block_number(block);
        from_fn(move |f| write!(f, "b{number}"))
    }

    /// `r0`, `s3` or `const(v7)`.
    pub fn show_location(&self, location: Location) -> impl Display + '_ {
        from_fn(move |f| match (location.as_register(), location.as_constant()) {
            (Some(register), _) => f.write_str(self.machine.register_name(register)),
            (_, Some(value)) => write!(f, "const({})", self.show_value(value)),
            _ => write!(f, "{location:?}"),
        })
    }

    /// `late use v1 fixed(r0)`.
    pub fn show_operand(&self, operand: Operand) -> impl Display + '_ {
        from_fn(move |f| {
            f.write_str(match (operand.is_def(), operand.is_late()) {
                (false, false) => "use ",
                (false, true) => "late use ",
                (true, false) => "early def ",
                (true, true) => "def ",
            })?;
            match operand.value() {
                Some(value) if operand.is_def() => write!(f, "{} ", self.show_definition(value))?,
                Some(value) => write!(f, "{} ", self.show_value(value))?,
                None => {}
            }
            let name = |register| self.machine.register_name(register);
            match operand.constraint() {
                Constraint::Register => f.write_str("reg")?,
                Constraint::Any => f.write_str("any")?,
                Constraint::Stack => f.write_str("stack")?,
                Constraint::Next => f.write_str("next")?,
                Constraint::State => return f.write_str("state"),
                Constraint::Fixed(register) => write!(f, "fixed({})", name(register))?,
                Constraint::FixedSlot(slot) => write!(f, "fixed(s{slot})")?,
                Constraint::FixedAndSlot(register, slot) => {
                    write!(f, "fixed({}, s{slot})", name(register))?
                }
                Constraint::Tied(position) => write!(f, "reuse({position})")?,
                Constraint::Subset(subset) => {
                    write!(f, "in({})", self.machine.subset_name(subset))?
                }
                Constraint::Reserved(register) => write!(f, "reserved({})", name(register))?,
            }
            f.write_str(if operand.accepts_constant() { " or const" } else { "" })
        })
    }

    pub(crate) fn show_kind(&self, value: Value) -> impl Display + '_ {
        from_fn(move |f| match self.kind(value) {
            Kind::Plain(class) => f.write_str(self.machine.class_name(class)),
            Kind::Reference => f.write_str("ref"),
            Kind::Derived(base) => write!(f, "derived({})", self.show_value(base)),
        })
    }

    fn show_definition(&self, value: Value) -> impl Display + '_ {
        from_fn(move |f| write!(f, "{}:{}", self.show_value(value), self.show_kind(value)))
    }

    fn block_number(&self, block: Block) -> u32 {
        self.names.blocks.get(block.index()).copied().unwrap_or(block.0)
    }
}

fn joined<I: Iterator<Item: Display> + Clone>(items: I, separator: &str) -> impl Display {
    from_fn(move |f| {
        for (position, item) in items.clone().enumerate() {
            write!(f, "{}{item}", if position == 0 { "" } else { separator })?;
        }
        Ok(())
    })
}

/// Leaves out the registers that are clobbered only because a part is. To name one of those would
/// clobber its other parts too.
fn wholly_lost(machine: &Machine, clobbers: &RegisterSet) -> RegisterSet {
    if !machine.has_overlaps() {
        return *clobbers;
    }
    let spared = *machine.registers() - *clobbers;
    *clobbers - spared.iter().flat_map(|it| machine.around(it)).collect()
}

/// Whether a def or a move writes a slot that is smaller than the slot size of its class.
fn has_small_slot(function: &Function, allocation: &Allocation) -> bool {
    let class_in = |from: Location| match from.as_constant() {
        Some(value) => (value.index() < function.value_count()).then(|| function.class(value)),
        None => from.as_register().map(Register::class),
    };
    let operands = function.all_operands().iter().zip(&allocation.locations);
    let operands = operands.map(|(it, &at)| (at, it.value().map(|value| function.class(value))));
    let copies = allocation.copies().map(|it| (it.to, class_in(it.from).or(it.class)));
    operands.chain(copies).any(|(location, class)| {
        let extent = location.as_slot().and_then(|slot| allocation.extent(slot));
        extent.zip(class).is_some_and(|(it, class)| it.size < function.machine.slot_size(class))
    })
}

struct Printer<'a> {
    function: &'a Function,
    allocation: Option<&'a Allocation>,
    /// The edges that get new blocks, which are numbered in this order from `first_new_block`.
    split: Vec<Edge>,
    first_new_block: u64,
    /// The safepoints whose maps are shared, which are named `m0`, `m1`, … in this order.
    owners: Vec<Instruction>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function, allocation: Option<&'a Allocation>) -> Self {
        let edge_moves = allocation.map_or(&[][..], |allocation| &allocation.edge_moves);
        let mut split: Vec<_> = edge_moves.iter().map(|it| it.edge).collect();
        split.dedup();
        let highest = function.blocks().iter().map(|&block| function.block_number(block)).max();
        let first_new_block = u64::from(highest.unwrap_or(0)) + 1;
        let shared = allocation.map_or(&[][..], |allocation| &allocation.shared_maps);
        let mut owners: Vec<_> = shared.iter().map(|it| it.owner).collect();
        owners.sort_unstable();
        owners.dedup();
        Self { function, allocation, split, first_new_block, owners }
    }

    fn function(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        writeln!(f, "func {} {{", function.show_name())?;
        let mut constants: Vec<_> = (0..function.constants.len()).map(Value::new).collect();
        constants.sort_by_key(|value| function.names.values.get(value.index()));
        for value in constants {
            if let Some(bits) = function.constant(value) {
                writeln!(
                    f,
                    "  const {} = {}",
                    function.show_definition(value),
                    bits.cast_signed()
                )?;
            }
        }
        self.labels(f)?;
        self.extents(f)?;
        self.block(f, function.entry())?;
        for &block in function.blocks().iter().filter(|&&block| block != function.entry()) {
            self.block(f, block)?;
        }
        for (index, &edge) in
            self.split.iter().enumerate().filter(|(_, edge)| edge.index() < function.edge_count())
        {
            writeln!(f, "b{}:", self.first_new_block + index as u64)?;
            let moves = self.allocation.map_or(&[][..], |allocation| allocation.moves_on(edge));
            let moves: Vec<_> = moves.iter().map(|it| it.before(Instruction::default())).collect();
            self.moves(f, &moves)?;
            writeln!(f, "  jump -> {}", self.target(edge))?;
        }
        writeln!(f, "}}")
    }

    /// Labels count instructions as the text has them, where the entry block always comes first.
    fn labels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        let entry = function.instructions(function.entry()).indices();
        let pieces =
            [(0..entry.start, entry.len()), (entry.clone(), 0), (entry.end..usize::MAX, entry.end)];
        for label in function.debug_labels() {
            let mut write = |start: usize, end: usize| {
                writeln!(
                    f,
                    "  label {} {} from {start} to {end}",
                    label.label,
                    function.show_value(label.value)
                )
            };
            if entry.start == 0 {
                write(label.start.index(), label.end.index())?;
                continue;
            }
            for (piece, printed_at) in &pieces {
                let (start, end) =
                    (label.start.index().max(piece.start), label.end.index().min(piece.end));
                if start < end {
                    write(start - piece.start + printed_at, end - piece.start + printed_at)?;
                }
            }
        }
        Ok(())
    }

    /// Slots are storage of their own unless declared, so extents matter only if some overlap or
    /// are too small for what they are given.
    fn extents(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let extents = self.allocation.map_or(&[][..], |allocation| &allocation.extents);
        let mut by_offset = extents.to_vec();
        by_offset.sort_by_key(|extent| extent.offset);
        if by_offset.windows(2).any(|pair| pair[0].end() > u64::from(pair[1].offset))
            || self.allocation.is_some_and(|it| has_small_slot(self.function, it))
        {
            for extent in extents {
                writeln!(f, "  slot {:?}: {} at {}", extent.slot, extent.size, extent.offset)?;
            }
        }
        Ok(())
    }

    fn block(&self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        let function = self.function;
        write!(f, "{}", function.show_block(block))?;
        if let parameters @ [_, ..] = function.parameters(block) {
            write!(
                f,
                "({})",
                joined(parameters.iter().map(|&it| function.show_definition(it)), ", ")
            )?;
        }
        if function.is_cold(block) {
            f.write_str(" cold")?;
        }
        if let Some(frequency) = function.frequency(block) {
            write!(f, " frequency({frequency})")?;
        }
        writeln!(f, ":")?;
        for instruction in function.instructions(block) {
            self.moves(f, self.allocation.map_or(&[], |it| it.moves_before(instruction)))?;
            f.write_str("  ")?;
            self.instruction(f, block, instruction)?;
            writeln!(f)?;
        }
        Ok(())
    }

    fn moves(&self, f: &mut Formatter<'_>, moves: &[Move]) -> fmt::Result {
        let mut lines = moves.chunk_by(|_, next| next.with_previous);
        lines.try_for_each(|line| writeln!(f, "  {}", self.function.show_moves(line)))
    }

    fn map(&self, f: &mut Formatter<'_>, allocation: &Allocation, at: Instruction) -> fmt::Result {
        let (function, owner) = (self.function, allocation.map_owner(at));
        if let Ok(name) = self.owners.binary_search(&owner) {
            write!(f, " m{name}")?;
            if owner != at {
                return Ok(());
            }
        }
        let entries = allocation.map(at).iter().map(|entry| {
            from_fn(move |f| {
                let location = function.show_location(entry.location);
                write!(f, "{} = {location}", function.show_value(entry.value))?;
                match entry.base {
                    Location::NONE => Ok(()),
                    base => write!(f, " base {}", function.show_location(base)),
                }
            })
        });
        write!(f, "({})", joined(entries, ", "))
    }

    fn instruction(
        &self,
        f: &mut Formatter<'_>,
        block: Block,
        instruction: Instruction,
    ) -> fmt::Result {
        let function = self.function;
        f.write_str(function.instruction_name(instruction))?;
        let locations =
            self.allocation.map_or(&[][..], |it| it.operand_locations(function, instruction));
        for (position, &operand) in function.operands(instruction).iter().enumerate() {
            write!(
                f,
                "{}{}",
                if position == 0 { " " } else { ", " },
                function.show_operand(operand)
            )?;
            if let Some(&location) = locations.get(position).filter(|&&it| it != Location::NONE) {
                write!(f, " = {}", function.show_location(location))?;
            }
        }
        f.write_str(if function.is_call(instruction) { " calls" } else { "" })?;
        f.write_str(if function.is_return(instruction) { " returns" } else { "" })?;
        let clobbers = wholly_lost(&function.machine, function.clobbers(instruction));
        if !clobbers.is_empty() {
            write!(
                f,
                " clobbers({})",
                joined(clobbers.iter().map(|it| function.machine.register_name(it)), " ")
            )?;
        }
        if function.is_safepoint(instruction) {
            f.write_str(" safepoint")?;
            if let Some(allocation) = self.allocation {
                self.map(f, allocation, instruction)?;
            }
        }
        if instruction == function.terminator(block) {
            for (position, edge) in function.edges(block).enumerate() {
                f.write_str(if position == 0 { " -> " } else { ", " })?;
                match self.split.binary_search(&edge) {
                    Ok(index) => write!(f, "b{}", self.first_new_block + index as u64)?,
                    Err(_) => self.target(edge).fmt(f)?,
                }
            }
        }
        Ok(())
    }

    fn target(&self, edge: Edge) -> impl Display {
        let function = self.function;
        from_fn(move |f| {
            function.show_block(function.target(edge)).fmt(f)?;
            match function.arguments(edge) {
                [] => Ok(()),
                arguments => write!(
                    f,
                    "({})",
                    joined(arguments.iter().map(|&it| function.show_value(it)), ", ")
                ),
            }
        })
    }
}

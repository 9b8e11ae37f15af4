//! Tests of the allocator, judged by the verifier and by an independent simulator.

mod broken;
mod constraints;
mod control_flow;
mod groups_and_overlaps;
mod pressure;
mod random;
mod references;
mod solvability;

use phinch_alloc::Allocator;
use phinch_lir::{Allocation, Block, Counts, Function, Instruction, Location};
use phinch_testkit::lir::to_text;
use phinch_testkit::lir::trial::{self, Subject};
use phinch_verify::Verifier;
use std::fmt;

#[derive(Default)]
struct Phinch {
    allocator: Allocator,
    verifier: Verifier,
}

impl Subject for Phinch {
    fn allocate(&mut self, function: &Function) -> Result<Allocation, String> {
        self.allocator.allocate(function).cloned().map_err(|error| error.to_string())
    }

    fn verify(&mut self, function: &Function, allocation: &Allocation) -> Result<(), String> {
        self.verifier.verify(function, allocation).map_err(|error| error.to_string())
    }
}

impl Phinch {
    /// An answer that has passed the simulator, the verifier and the check of its maps.
    #[track_caller]
    fn checked(&mut self, function: &Function, seed: u64) -> Allocation {
        trial::allocate(self, function, seed).unwrap_or_else(|failure| panic!("{failure}"))
    }
}

/// `item(0), item(1), …`
fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

/// A machine with this many integer registers, `r0` and up, and no others.
fn registers(count: usize) -> String {
    format!("class int 8: {}", list(count, |number| format!("r{number}")))
}

#[track_caller]
fn function(machine: &str, body: &str) -> Function {
    let text = format!("machine {{\n{machine}\n}}\nfunc @f {{\n{body}\n}}");
    let parsed = phinch_lir::text::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    parsed[0].function().clone()
}

/// Allocates and checks the function with this body.
#[track_caller]
fn solve(machine: &str, body: &str) -> Answer {
    let function = function(machine, body);
    Answer { allocation: Phinch::default().checked(&function, 0), function }
}

/// A checked answer, and ways to ask how good it is.
struct Answer {
    function: Function,
    allocation: Allocation,
}

impl Answer {
    /// The first instruction of this name.
    fn instruction(&self, name: &str) -> Instruction {
        let mut all = (0..self.function.instruction_count()).map(Instruction::new);
        all.find(|&it| self.function.instruction_name(it) == name).unwrap()
    }

    /// The locations of an instruction's operands.
    fn locations(&self, name: &str) -> &[Location] {
        self.allocation.operand_locations(&self.function, self.instruction(name))
    }

    /// Each entry of a safepoint's map: its value's name and its location.
    fn map(&self, name: &str) -> Vec<(String, Location)> {
        let entries = self.allocation.map(self.instruction(name)).iter();
        entries.map(|it| (self.function.show_value(it.value).to_string(), it.location)).collect()
    }

    /// The values that a safepoint's map lists, sorted, each once.
    fn roots(&self, name: &str) -> Vec<String> {
        let mut values: Vec<_> = self.map(name).into_iter().map(|(value, _)| value).collect();
        values.sort();
        values.dedup();
        values
    }

    /// The blocks of a path such as `b0 b2 b3`.
    fn blocks(&self, path: &str) -> Vec<Block> {
        let function = &self.function;
        let named = |name| {
            function.blocks().iter().find(|&&it| function.show_block(it).to_string() == name)
        };
        path.split(' ').map(|name| *named(name).unwrap()).collect()
    }

    /// The loads, the stores and the operands in slots along a path.
    fn accesses_along(&self, path: &str) -> usize {
        let Self { function, allocation } = self;
        let (blocks, counts) = (self.blocks(path), self.counts_along(path));
        let visited = function.blocks().iter().filter(|it| blocks.contains(it));
        let instructions = visited.flat_map(|&it| function.instructions(it));
        let locations = instructions.flat_map(|it| allocation.operand_locations(function, it));
        counts.loads + counts.stores + locations.filter(|it| it.as_slot().is_some()).count()
    }

    /// The code added to the blocks of a path, and to the edges between them.
    fn counts_along(&self, path: &str) -> Counts {
        let (Self { function, allocation }, blocks) = (self, self.blocks(path));
        let is_taken = |edge| {
            let joins = |pair: &[Block]| {
                function.edges(pair[0]).any(|it| it == edge) && function.target(edge) == pair[1]
            };
            blocks.windows(2).any(joins)
        };
        let mut part = allocation.clone();
        part.moves.retain(|it| blocks.contains(&function.block_of(it.before)));
        part.edge_moves.retain(|it| is_taken(it.edge));
        part.counts()
    }

    #[track_caller]
    fn assert_no_memory_traffic_along(&self, path: &str) {
        let counts = self.counts_along(path);
        assert_eq!((counts.loads, counts.stores), (0, 0), "loads and stores along {path}\n{self}");
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&to_text(&self.function, Some(&self.allocation)))
    }
}

#[test]
fn the_examples_of_the_format_reference_are_right() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/lir.md"));
    let page = page.unwrap();
    let examples: String =
        page.split("```lir").skip(1).filter_map(|it| it.split("```").next()).collect();
    let (mut phinch, mut allocated) = (Phinch::default(), 0);
    for parsed in phinch_lir::text::parse(&examples).unwrap() {
        phinch.checked(parsed.function(), 0);
        if let Some(allocation) = parsed.allocation() {
            phinch.verify(parsed.function(), allocation).unwrap();
            allocated += 1;
        }
    }
    assert!(allocated > 0);
}

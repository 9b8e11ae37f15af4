//! One compiled function, not yet at any address.

use crate::tables::{Site, Tables};
use phinch_hir::{FuncId, Repr, Signature};

/// The machine code of one function, with its reference maps and frame states.
///
/// It is plain data: send it between threads, and [install](crate::Program::install) clones of it
/// in any number of programs.
#[derive(Clone, Debug)]
pub struct Code {
    pub(crate) name: Box<str>,
    pub(crate) bytes: Box<[u8]>,
    /// How many of the bytes are instructions. Constants and jump tables follow them.
    #[cfg_attr(not(feature = "disassemble"), allow(dead_code))]
    pub(crate) instruction_bytes: u32,
    pub(crate) needs: Needs,
    /// The function itself and each that it names, with the signatures that the code assumes.
    pub(crate) assumed: Assumptions,
    pub(crate) metadata: Metadata,
}

impl Code {
    /// The function that this is the code of.
    pub fn function(&self) -> FuncId {
        self.metadata.function
    }

    /// Its instructions, constants and jump tables. Addresses outside it are not filled in.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether it reaches memory or code through addresses, which only
    /// [`Program::install_trusted`](crate::Program::install_trusted) allows.
    pub fn needs_trust(&self) -> bool {
        self.needs.trust
    }

    /// The size of its reference maps, frame states and trap table.
    pub fn table_bytes(&self) -> usize {
        self.metadata.tables.size()
    }
}

/// What is kept of a function once its bytes are in executable memory.
#[derive(Clone, Debug)]
pub(crate) struct Metadata {
    pub(crate) function: FuncId,
    pub(crate) whole_frame: Frame,
    /// What it has of its frame on the way to an early return.
    pub(crate) lean_frame: Frame,
    /// Whether a frame can hold a root. If not, the function has no maps for its calls.
    pub(crate) has_references: bool,
    pub(crate) tables: Tables,
    pub(crate) relocations: Box<[Relocation]>,
}

impl Metadata {
    /// The frame at a call, given its site if it has one. Only a request is made from a lean frame.
    pub(crate) fn frame(&self, site: Option<Site<'_>>) -> Frame {
        if site.is_some_and(|site| site.is_lean) { self.lean_frame } else { self.whole_frame }
    }
}

/// The shape of a function's frame.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    /// The bytes from the stack pointer to the return address.
    pub(crate) size: u32,
    /// The registers that it keeps for its caller, as the target's `saved_registers` takes them.
    pub(crate) saved: u32,
    /// Where the code that leaves the frame starts, if the function can deoptimise.
    pub(crate) epilogue: u32,
}

/// What a function asks of the place where it runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// It reads, writes or calls through addresses, which nothing checks.
    pub(crate) trust: bool,
    /// It has accesses that may fault.
    pub(crate) fault_handler: bool,
    /// It allocates, deoptimises, or names what only a `Program` has.
    pub(crate) runtime: bool,
}

/// A 32-bit field that gets the distance from its own end to a symbol, added to what it holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    pub(crate) offset: u32,
    pub(crate) symbol: Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    State,
    /// The trampoline that saves every register and asks the runtime to serve the calling site.
    Service,
    /// Any address that runs the function's present code.
    Callee(FuncId),
    /// The one address that stands for the function for as long as the program lives.
    Address(FuncId),
}

/// Functions, each with how its parameters and results are held.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assumptions {
    functions: Vec<FuncId>,
    shapes: Vec<Part>,
}

impl Assumptions {
    pub(crate) fn add(&mut self, function: FuncId, signature: &Signature) {
        self.functions.push(function);
        self.shapes.extend(shape(signature));
    }

    pub(crate) fn into_functions(self) -> Vec<FuncId> {
        self.functions
    }

    pub(crate) fn clear(&mut self) {
        self.functions.clear();
        self.shapes.clear();
    }

    /// The first function that `declared` lacks, or gives another shape.
    pub(crate) fn first_broken<'a>(
        &self,
        declared: impl Fn(FuncId) -> Option<&'a Signature>,
    ) -> Option<FuncId> {
        let mut shapes = self.shapes.iter();
        self.functions.iter().copied().find(|&function| {
            !declared(function).is_some_and(|it| shape(it).all(|part| shapes.next() == Some(&part)))
        })
    }
}

/// All that compiled code takes from a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Parameter(Repr),
    Result(Repr),
    End { can_collect: bool },
}

fn shape(signature: &Signature) -> impl Iterator<Item = Part> {
    let end = Part::End { can_collect: signature.can_collect() };
    let results = reprs(signature.results()).map(Part::Result);
    reprs(signature.params()).map(Part::Parameter).chain(results).chain([end])
}

/// How values of these types are held. A bottom-typed one never exists, and counts as an `i64`.
pub(crate) fn reprs(types: &[phinch_hir::Type]) -> impl Iterator<Item = Repr> + Clone {
    types.iter().map(|ty| ty.repr().unwrap_or(Repr::I64))
}

/// Adds to the 32-bit field at `offset`, and returns what it then holds.
pub(crate) fn add_to_field(code: &mut [u8], offset: u32, added: i32) -> i32 {
    let field = code[offset as usize..].first_chunk_mut().expect("a field lies inside its code");
    let sum = i32::from_le_bytes(*field).wrapping_add(added);
    *field = sum.to_le_bytes();
    sum
}

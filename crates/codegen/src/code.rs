//! One compiled function, not yet at any address.

use crate::convention::reprs;
use crate::foreign;
use crate::frame::Frame;
use crate::state::StateField;
use crate::tables::{Built, Landing, Origin, Site, Tables};
use crate::target::Target;
use phinch_hir::{FuncId, Inst, Repr, Signature, SourcePosition};

/// The machine code of one function, with its reference maps and frame states.
///
/// It is plain data: send it between threads, and install clones of it in any number of
/// programs.
#[derive(Clone, Debug)]
pub struct Code {
    pub(crate) name: Box<str>,
    pub(crate) target: Target,
    /// Whether it may have more than the portable instructions.
    pub(crate) is_modern: bool,
    pub(crate) is_shared: bool,
    pub(crate) bytes: Box<[u8]>,
    /// How many of the bytes are instructions. Constants and jump tables follow them.
    pub(crate) instruction_bytes: u32,
    pub(crate) needs: Needs,
    /// The function itself and each that it names, with the signatures that the code assumes.
    pub(crate) assumed: Assumptions,
    pub(crate) relocations: Box<[Relocation]>,
    pub(crate) metadata: Metadata,
    /// DWARF's call frame instructions, if they were asked for.
    pub(crate) unwind_program: Option<Box<[u8]>>,
    pub(crate) foreign: Option<Box<foreign::Tables>>,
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
    /// `Program::install_trusted` allows.
    pub fn needs_trust(&self) -> bool {
        self.needs.trust
    }

    /// What its runtime must know, if it was compiled for a [foreign](crate::Options::foreign) one.
    pub fn foreign(&self) -> Option<&foreign::Tables> {
        self.foreign.as_deref()
    }

    /// Every origin, after its offset, from whichever tables it has.
    #[cfg(feature = "disassemble")]
    pub(crate) fn origins(&self) -> Vec<(u32, Origin)> {
        let Some(tables) = self.foreign() else { return self.metadata.tables.origins().collect() };
        let origin = |position, trap| Origin {
            inlined: None,
            inst: None,
            position,
            trap,
            built: Built::Whole,
        };
        let traps = tables.traps.iter().map(|it| (it.offset, origin(it.position, Some(it.code))));
        let calls = tables
            .calls
            .iter()
            .map(|it| (it.return_offset.wrapping_sub(1), origin(it.position, None)));
        let mut origins: Vec<_> = traps.chain(calls).collect();
        origins.sort_by_key(|it| it.0);
        origins
    }

    /// The size of its reference maps, frame states and trap table.
    pub fn table_bytes(&self) -> usize {
        self.metadata.tables.size() + size_of_val(&*self.metadata.inlined_calls)
    }
}

/// What a [loader](crate::loader) needs.
impl Code {
    /// The function's name, without `@`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The machine that it is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether it was compiled to be [shared](crate::Options::shared).
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// The places in its [bytes](Self::bytes) that name an address outside it, in order.
    pub fn relocations(&self) -> &[Relocation] {
        &self.relocations
    }

    /// Its model's [word for null](crate::ObjectModel::null).
    pub fn null(&self) -> u64 {
        self.needs.null
    }

    /// Whether it has `faulting` accesses, whose signals someone must turn into traps.
    pub fn may_fault(&self) -> bool {
        self.needs.fault_handler
    }

    /// The signatures that it was compiled against.
    pub fn assumptions(&self) -> &Assumptions {
        &self.assumed
    }

    /// Its frames and tables.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// All that is worth keeping once its bytes are in executable memory.
    pub fn into_metadata(self) -> Metadata {
        self.metadata
    }
}

/// A function's frames and tables. An offset counts from the start of its code, and that of a call
/// is one less than its return address.
#[derive(Clone, Debug)]
pub struct Metadata {
    pub(crate) function: FuncId,
    pub(crate) whole_frame: Frame,
    /// What it has of its frame on a path that makes no call.
    pub(crate) lean_frame: Frame,
    pub(crate) has_references: bool,
    pub(crate) tables: Tables,
    /// By offset, and then from the innermost out.
    pub(crate) inlined_calls: Box<[InlinedCall]>,
}

/// A call that was inlined, and so has no frame of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlinedCall {
    /// That of a real call in the inlined code.
    pub(crate) offset: u32,
    /// The caller.
    pub function: FuncId,
    /// The call, as that function's author wrote it.
    pub inst: Option<Inst>,
    /// Its source position.
    pub position: Option<SourcePosition>,
}

impl Metadata {
    /// The function that this describes.
    #[inline]
    pub fn function(&self) -> FuncId {
        self.function
    }

    /// Whether a frame can hold a root. If not, the function has no sites for its calls.
    #[inline]
    pub fn has_references(&self) -> bool {
        self.has_references
    }

    /// The record of a call that can collect, or of a request to the service other than a trap.
    #[inline]
    pub fn site(&self, offset: u32) -> Option<Site<'_>> {
        self.tables.site(offset)
    }

    /// Where a call, a trap or a faulting access comes from. It takes a search of the whole list.
    pub fn origin(&self, offset: u32) -> Option<Origin> {
        self.tables.origin(offset)
    }

    /// The inlined calls that lead to a call or a request, innermost first.
    pub fn inlined_calls(&self, offset: u32) -> impl Iterator<Item = InlinedCall> {
        let first = self.inlined_calls.partition_point(|call| call.offset < offset);
        self.inlined_calls[first..].iter().copied().take_while(move |call| call.offset == offset)
    }

    /// What else may follow a call, if anything.
    #[inline]
    pub fn landing(&self, offset: u32) -> Option<Landing> {
        self.tables.landing(offset)
    }

    /// The frame at a trap, as the service finds it. It may not be built yet.
    pub fn frame_at_trap(&self, origin: Origin) -> Frame {
        match origin.built {
            Built::Whole => self.whole_frame,
            Built::Lean => self.lean_frame,
            Built::Nothing => self.whole_frame.unbuilt(),
        }
    }

    /// The frame at a call or a request, given its site if it has one.
    #[inline]
    pub fn frame(&self, site: Option<Site<'_>>) -> &Frame {
        if site.is_some_and(|site| site.is_lean) { &self.lean_frame } else { &self.whole_frame }
    }
}

/// What a function asks of the place where it runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// It reads, writes or calls through addresses, which nothing checks.
    pub(crate) trust: bool,
    /// The word that it takes for null.
    pub(crate) null: u64,
    /// It has accesses that may fault.
    pub(crate) fault_handler: bool,
    /// What it does that only a runtime makes possible, and the instruction that does it.
    pub(crate) runtime: Option<(&'static str, Option<Inst>)>,
}

/// A place in the code that names an address outside it. See [`link`](crate::loader::link).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// On x86-64, that of a 32-bit field. On AArch64, that of a `b`, a `bl` or an `adrp`. On both, that
    /// of a [`Symbol::Word`] itself.
    pub(crate) offset: u32,
    pub(crate) symbol: Symbol,
    /// On x86-64: how many bytes of the instruction follow the field.
    pub(crate) trailing_bytes: u8,
}

impl Relocation {
    /// Where the bytes that linking changes start.
    pub fn offset(self) -> u32 {
        self.offset
    }

    /// What it names.
    pub fn symbol(self) -> Symbol {
        self.symbol
    }
}

/// Something that code names and a loader supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symbol {
    /// The words that code shares with its loader. Whichever field is named, the address to give is
    /// that of the first.
    State(StateField),
    /// The routine that saves every register and serves the request of the calling site.
    Service,
    /// Any address that runs the function's present code.
    Callee(FuncId),
    /// The one address that stands for the function for as long as the program lives.
    Address(FuncId),
    /// The same address, as eight bytes among the constants. Only foreign code has this, or the next.
    Word(FuncId),
    /// A word outside the code that holds that address, such as an entry of a global offset table.
    TableEntry(FuncId),
}

/// Functions, each with how its parameters and results are held.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    pub(crate) functions: Vec<FuncId>,
    pub(crate) shapes: Vec<Part>,
}

impl Assumptions {
    /// Assumes that `function` has this signature.
    pub fn add(&mut self, function: FuncId, signature: &Signature) {
        self.functions.push(function);
        self.shapes.extend(shape(signature));
    }

    /// The functions, in the order that they were added.
    pub fn functions(&self) -> &[FuncId] {
        &self.functions
    }

    pub(crate) fn clear(&mut self) {
        self.functions.clear();
        self.shapes.clear();
    }

    /// The first function that `declared` lacks, or gives another shape.
    pub fn first_broken<'a>(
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
pub(crate) enum Part {
    Parameter(Repr),
    Result(Repr),
    End { can_collect: bool, is_tail: bool, is_variadic: bool },
}

fn shape(signature: &Signature) -> impl Iterator<Item = Part> {
    let end = Part::End {
        can_collect: signature.can_collect(),
        is_tail: signature.is_tail(),
        is_variadic: signature.fixed_params().is_some(),
    };
    let results = reprs(signature.results()).map(Part::Result);
    reprs(signature.params()).map(Part::Parameter).chain(results).chain([end])
}

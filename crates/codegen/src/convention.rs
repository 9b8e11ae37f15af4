//! A processor's registers and a calling convention, as tables, and what follows from them.
//!
//! A register goes by its *index*: the general ones by their hardware numbers, and then the
//! floating-point ones from [`Registers::first_float`]. A set of registers is a mask of indices.

use crate::tables::{CallArea, Place};
use phinch_hir::{Repr, Signature, Type};
use phinch_lir::{Class, Machine, MachineBuilder, Register};

pub(crate) const INTEGER: Class = Class::FIRST;
pub(crate) const FLOAT: Class = Class::new(1).unwrap();

/// A store through a base and an index needs three.
const FEWEST_REGISTERS: usize = 3;

/// What is true of a processor's registers under any convention.
#[derive(Debug)]
pub(crate) struct Registers {
    pub(crate) names: &'static [&'static str],
    pub(crate) first_float: u8,
    pub(crate) stack_pointer: u8,
    pub(crate) frame_pointer: u8,
    /// Where a call leaves its return address, if not on the stack.
    pub(crate) link: Option<u8>,
    /// Those that hold values, most preferred first.
    pub(crate) allocatable: &'static [u8],
    /// The order in which a cut-down machine gets them: early on, some of each sort.
    pub(crate) essential: &'static [u8],
    /// Those that the allocator may use to break a cycle of moves.
    pub(crate) scratch: &'static [u8],
    /// Where a `try_call` finds whether something was thrown, and what. No call keeps these, and no
    /// result travels in them.
    pub(crate) caught: [u8; 2],
    /// Holds the address for an indirect tail call. No argument travels in it, and no call keeps it.
    pub(crate) tail_callee: u8,
    /// DWARF's number for the register with an index. Any other stands for the return address.
    pub(crate) dwarf_number: fn(u8) -> u8,
    /// The stack pointer is always a multiple of this.
    pub(crate) stack_step: u32,
}

impl Registers {
    /// The allocator's name for a register.
    #[inline]
    pub(crate) const fn register(&self, index: u8) -> Register {
        match index.checked_sub(self.first_float) {
            Some(number) => Register::new(FLOAT, number),
            None => Register::new(INTEGER, index),
        }
    }

    #[inline]
    pub(crate) const fn index(&self, register: Register) -> u8 {
        register.class().index() as u8 * self.first_float + register.number()
    }

    /// The bytes that a call puts on the stack.
    #[inline]
    pub(crate) const fn pushed_by_call(&self) -> u32 {
        if self.link.is_some() { 0 } else { 8 }
    }
}

/// How C returns a struct of two words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pair {
    /// Each word in the next result register of its class.
    ByClass,
    /// Two doubles in floating-point registers, and any other pair in general ones.
    GeneralUnlessDoubles,
    /// In memory, whose address is a hidden first argument, and is also returned.
    InMemory,
    /// Cranelift's way, with any number of results: by class while there are registers, and the rest
    /// in memory whose address the caller passes in this register.
    Overflowing(u8),
}

/// What is different about a call of a variadic function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variadic {
    Nothing,
    /// This register says how many floating-point registers hold arguments.
    CountsFloats(u8),
    /// A float is in the general register of its position too.
    CopiesFloats,
    /// Each argument after the `...` takes a word of the stack.
    OnStack,
}

/// Where arguments and results travel, and which registers a call keeps.
#[derive(Debug)]
pub struct Convention {
    pub(crate) registers: &'static Registers,
    /// Both for integers, and then for floats.
    pub(crate) arguments: [&'static [u8]; 2],
    pub(crate) results: [&'static [u8]; 2],
    pub(crate) pair: Pair,
    pub(crate) variadic: Variadic,
    /// Whether an argument also uses up a register of the other class.
    pub(crate) counts_positions: bool,
    /// The bytes below the stack arguments that are the callee's to use.
    pub(crate) home_bytes: u32,
    /// Whether a stack argument takes only its own size, rather than a word.
    pub(crate) packs_stack: bool,
    /// In the order that a prologue saves them, downwards: the link register, the frame pointer,
    /// other general registers, and then floating-point ones.
    pub(crate) callee_saved: &'static [u8],
    /// How much of a floating-point register is kept.
    pub(crate) saved_float_bytes: u32,
    /// Whether every function that calls must chain its frame.
    pub(crate) chains_frames: bool,
}

/// Cranelift's conventions for a processor.
#[derive(Debug)]
pub(crate) struct ForeignConventions {
    /// `system_v`, without and with a third register for results.
    pub(crate) plain: [Convention; 2],
    pub(crate) tail: Convention,
    pub(crate) preserve_all: Convention,
    pub(crate) pinned: u8,
    /// Where an unwinder puts its two words.
    pub(crate) payloads: [u8; 2],
    /// Where a `landing_call` gives which landing was taken, and those words. No value travels in these.
    pub(crate) landed: [u8; 3],
}

impl Convention {
    /// Where a signature's values travel.
    #[inline]
    pub fn layout<'a>(&'a self, signature: &'a Signature) -> CallLayout<'a> {
        CallLayout { convention: self, signature }
    }

    /// The registers in which a [handler](crate::loader::Landing::handler) expects 1, and the exception.
    pub fn caught_registers(&self) -> [u8; 2] {
        self.registers.caught
    }

    /// The registers in which results can travel.
    pub fn result_registers(&self) -> impl Iterator<Item = u8> + use<> {
        self.results.into_iter().flatten().copied()
    }

    /// The name of the register with this index, as in a [`Place::Register`]. The general registers
    /// have their hardware numbers, and the floating-point ones follow them.
    pub fn register_name(&self, index: u8) -> Option<&'static str> {
        self.registers.names.get(usize::from(index)).copied()
    }

    /// The register in which [shared](crate::Options::shared) code expects the address of its thread's
    /// state, and which it never writes. It is the last general register that a call keeps.
    pub fn state_register(&self) -> u8 {
        let general = self.callee_saved.iter().rfind(|&&it| it < self.registers.first_float);
        *general.expect("every convention keeps some")
    }

    pub(crate) fn pinned(&self, is_shared: bool) -> Option<u8> {
        is_shared.then(|| self.state_register())
    }

    /// The allocator's view, with at most `limit` registers of each class, and none of `reserved`.
    pub(crate) fn machine(&self, limit: usize, reserved: &[Option<u8>]) -> Machine {
        let registers = self.registers;
        let is_kept = |index: u8| {
            let class = registers.register(index).class();
            let alike =
                registers.essential.iter().filter(|&&it| registers.register(it).class() == class);
            alike.take(limit.max(FEWEST_REGISTERS)).any(|&kept| kept == index)
                && !reserved.contains(&Some(index))
        };
        let mut machine = MachineBuilder::new();
        machine.class("int", 8);
        machine.class("float", 8);
        let mut add = |index: u8, how: fn(&mut MachineBuilder, Class, usize, &str) -> Register| {
            let (register, name) = (registers.register(index), registers.names[usize::from(index)]);
            how(&mut machine, register.class(), register.number().into(), name);
        };
        // A register that must be saved is the last choice.
        for is_saved in [false, true] {
            let is_due = |index: &&u8| self.callee_saved.contains(index) == is_saved;
            for &index in registers.allocatable.iter().filter(is_due) {
                add(
                    index,
                    if is_kept(index) {
                        MachineBuilder::register
                    } else {
                        MachineBuilder::reserved
                    },
                );
            }
        }
        add(registers.stack_pointer, MachineBuilder::reserved);
        registers.scratch.iter().for_each(|&index| add(index, MachineBuilder::scratch));
        for &index in self.callee_saved.iter().filter(|it| registers.allocatable.contains(it)) {
            machine.callee_saved(registers.register(index));
        }
        machine.finish().expect("a processor's table is well-formed")
    }

    /// The registers that a call keeps.
    pub(crate) fn kept(&self) -> u64 {
        self.callee_saved.iter().fold(0, |set, index| set | 1 << index)
    }

    /// The members of a set, in the order that they are saved.
    #[inline]
    pub(crate) fn in_saving_order(&self, set: u64) -> impl DoubleEndedIterator<Item = u8> + use<> {
        self.callee_saved.iter().copied().filter(move |&index| set >> index & 1 != 0)
    }

    /// The general and the floating-point members of a set, each with the bytes that one takes and
    /// that all take on the stack.
    #[inline]
    pub(crate) fn runs(&self, set: u64) -> [(u64, u32, u32); 2] {
        let floats = u64::MAX << self.registers.first_float;
        [(set & !floats, 8), (set & floats, self.saved_float_bytes)].map(|(run, width)| {
            (run, width, (run.count_ones() * width).next_multiple_of(self.registers.stack_step))
        })
    }

    pub(crate) fn saved_bytes(&self, set: u64) -> u32 {
        self.runs(set).iter().map(|run| run.2).sum()
    }
}

/// Where a signature's values travel. A place on the stack counts from the caller's stack pointer.
///
/// Two results travel as a C struct that has each in a word of its own. Any that C has no register
/// for follow the arguments on the stack.
#[derive(Clone, Copy, Debug)]
pub struct CallLayout<'a> {
    convention: &'a Convention,
    signature: &'a Signature,
}

impl<'a> CallLayout<'a> {
    /// How each argument is held, and its place.
    #[inline]
    pub fn arguments(self) -> impl Iterator<Item = (Repr, Place)> + 'a {
        let mut free = self.for_arguments();
        reprs(self.signature.params()).map(move |repr| (repr, free.take(repr)))
    }

    /// How each result is held, and its place. A float's place may be a general register.
    #[inline]
    pub fn results(self) -> impl Iterator<Item = (Repr, Place)> + 'a {
        let mut free = self.for_results();
        reprs(self.signature.results()).map(move |repr| (repr, free.take(repr)))
    }

    /// The register that passes the address of the first result, where results travel in memory.
    /// The callee writes them there, and under a target's own convention returns the address.
    #[inline]
    pub fn result_pointer(self) -> Option<u8> {
        let (convention, results) = (self.convention, self.signature.results());
        match convention.pair {
            _ if results.len() < 2 => None,
            Pair::InMemory => Some(convention.arguments[0][0]),
            Pair::Overflowing(register) => {
                let floats = reprs(results).filter(|repr| repr.is_float()).count();
                let [general, float] = convention.results.map(<[u8]>::len);
                (results.len() - floats > general || floats > float).then_some(register)
            }
            Pair::ByClass | Pair::GeneralUnlessDoubles => None,
        }
    }

    /// The bytes that the caller sets aside at its stack pointer: a multiple of 8.
    #[inline]
    pub fn stack_bytes(self) -> u32 {
        self.for_results().after(self.signature.results())
    }

    /// Whether a C function can have the signature: it returns at most two words.
    pub fn fits_c(self) -> bool {
        self.signature.results().len() <= 2
    }

    /// The bytes that the callee takes off the stack as it returns: a multiple of 16, and none unless
    /// the signature is [`tail`](Signature::tail). So whatever a chain of tail calls passes, the last
    /// returns with the same stack pointer, and puts its results in the same places.
    #[inline]
    pub fn popped_bytes(self) -> u32 {
        match self.signature.is_tail() {
            true => self.argument_bytes() - self.convention.home_bytes,
            false => 0,
        }
    }

    pub(crate) fn area(self) -> CallArea {
        let (popped, results_start) = (self.popped_bytes(), self.argument_bytes());
        CallArea { popped, results_start, results_end: self.stack_bytes() }
    }

    /// Where the results that are on the stack start.
    #[inline(always)]
    pub(crate) fn argument_bytes(self) -> u32 {
        // Most signatures are too short to run out of registers, even with a hidden argument.
        let &Convention { arguments: [general, floats], home_bytes, .. } = self.convention;
        let is_short = self.signature.params().len() < general.len().min(floats.len());
        if is_short && self.signature.fixed_params().is_none() {
            home_bytes
        } else {
            self.count_argument_bytes()
        }
    }

    fn count_argument_bytes(self) -> u32 {
        let end = self.for_arguments().after(self.signature.params());
        if self.signature.is_tail() { end.next_multiple_of(16) } else { end }
    }

    #[inline]
    fn for_arguments(self) -> Free {
        let &Convention { arguments, home_bytes, counts_positions, packs_stack, variadic, .. } =
            self.convention;
        let mut free = Free {
            registers: arguments,
            offset: home_bytes,
            counts_positions,
            packs_stack,
            is_all_general: false,
            before_stack: self.signature.fixed_params().filter(|_| variadic == Variadic::OnStack),
        };
        if self.result_pointer() == Some(arguments[0][0]) {
            free.take(Repr::Ptr);
        }
        free
    }

    #[inline]
    fn for_results(self) -> Free {
        let results = self.signature.results();
        let is_in_memory = self.convention.pair == Pair::InMemory && results.len() > 1;
        let is_all_general = self.convention.pair == Pair::GeneralUnlessDoubles
            && results.len() == 2
            && reprs(results).any(|repr| repr != Repr::F64);
        Free {
            registers: if is_in_memory { [&[][..]; 2] } else { self.convention.results },
            offset: self.argument_bytes(),
            counts_positions: false,
            packs_stack: false,
            is_all_general,
            before_stack: None,
        }
    }
}

/// The places that are not taken yet.
#[derive(Clone, Copy)]
struct Free {
    registers: [&'static [u8]; 2],
    offset: u32,
    counts_positions: bool,
    packs_stack: bool,
    is_all_general: bool,
    /// How many more come before those that each take a word of the stack.
    before_stack: Option<usize>,
}

impl Free {
    #[inline]
    fn take(&mut self, repr: Repr) -> Place {
        match &mut self.before_stack {
            Some(0) => (self.registers, self.packs_stack) = ([&[][..]; 2], false),
            Some(left) => *left -= 1,
            None => {}
        }
        let class = usize::from(repr.is_float() && !self.is_all_general);
        if self.counts_positions {
            self.registers[1 - class].split_off_first();
        }
        if let Some(&register) = self.registers[class].split_off_first() {
            return Place::Register(register);
        }
        let size = if self.packs_stack { repr.bytes().into() } else { 8 };
        self.offset = self.offset.next_multiple_of(size) + size;
        Place::Stack(self.offset - size)
    }

    /// The first free word of the stack, once these have their places.
    #[inline]
    fn after(mut self, types: &[Type]) -> u32 {
        let in_registers = self.registers[0].len().min(self.registers[1].len());
        if types.len() > in_registers || self.before_stack.is_some() {
            reprs(types).for_each(|repr| _ = self.take(repr));
        }
        self.offset.next_multiple_of(8)
    }
}

/// How values of these types are held. A bottom-typed one never exists, and counts as an `i64`.
pub(crate) fn reprs(types: &[Type]) -> impl Iterator<Item = Repr> + Clone {
    types.iter().map(|ty| ty.repr().unwrap_or(Repr::I64))
}

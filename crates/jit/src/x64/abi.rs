//! The registers, and where arguments and results travel.

use crate::Options;
use crate::code::reprs;
use crate::tables::Place;
use phinch_hir::{Repr, Signature, Type};
use phinch_lir::{Class, Machine, MachineBuilder, Register, RegisterSet};

// General registers go by their hardware numbers. So do vector registers, except in a `Place`.
pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;
pub(super) const RDX: u8 = 2;
const RBX: u8 = 3;
pub(super) const RSP: u8 = 4;
pub(super) const RBP: u8 = 5;
const RSI: u8 = 6;
const RDI: u8 = 7;
/// Free for any one instruction's expansion, which keeps temporaries out of the allocator.
pub(super) const SCRATCH: u8 = 11;
pub(super) const FLOAT_SCRATCH: u8 = 15;
/// Where the vector registers start in a `Place` and in `Registers`.
pub(super) const XMM0: u8 = 16;

/// The general registers, then the low halves of the vector registers.
pub(crate) type Registers = [u64; 32];

pub(super) const NAMES: [&str; 32] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
    "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
];

/// In the order that a prologue pushes them, so that `rbp` lies next to the return address.
const CALLEE_SAVED: [u8; 6] = [RBP, RBX, 12, 13, 14, 15];
const PREFERENCE: [u8; 14] = [RAX, RCX, RDX, RSI, RDI, 8, 9, 10, RBX, RBP, 12, 13, 14, 15];
/// The order in which a cut-down machine gets its registers: some of each sort.
const ESSENTIAL: [u8; 14] = [RAX, RBX, RCX, 12, RDX, RSI, RDI, 13, 8, 9, 10, 14, 15, RBP];
/// A store through a base and an index needs three.
const FEWEST_REGISTERS: usize = 3;

pub(super) const INTEGER: Class = Class::FIRST;
pub(super) const FLOAT: Class = Class::new(1).unwrap();

/// The allocator's name for the register with this index in `Registers`.
#[inline]
pub(super) const fn register(index: u8) -> Register {
    Register::new(if index < XMM0 { INTEGER } else { FLOAT }, index % XMM0)
}

#[inline]
pub(super) fn index_of(register: Register) -> u8 {
    register.class().index() as u8 * XMM0 + register.number()
}

/// How far the bit of a saved register is shifted if the lean frame does not have it.
pub(super) const SAVED_LATER: u32 = 16;

/// The registers that a frame keeps for its caller, from the return address down.
#[inline]
pub(crate) fn saved_registers(saved: u32) -> impl DoubleEndedIterator<Item = u8> {
    let group = |bits: u32| CALLEE_SAVED.into_iter().filter(move |&it| bits >> it & 1 != 0);
    group(saved).chain(group(saved >> SAVED_LATER))
}

pub(super) struct Processor {
    pub(super) machine: Machine,
    pub(super) caller_saved: RegisterSet,
    /// Whether it has AVX, BMI1, BMI2 and LZCNT, as x86-64-v3 does.
    pub(super) is_modern: bool,
}

impl Processor {
    pub(super) fn new(options: &Options) -> Self {
        let machine = machine(options);
        Self {
            caller_saved: *machine.allocatable() - *machine.callee_saved(),
            machine,
            is_modern: !options.portable
                && is_x86_feature_detected!("avx")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("lzcnt"),
        }
    }
}

fn machine(options: &Options) -> Machine {
    let limit = options.register_limit.max(FEWEST_REGISTERS);
    let mut machine = MachineBuilder::new();
    machine.class("int", 8);
    machine.class("float", 8);
    let mut add = |index: u8, how: fn(&mut MachineBuilder, Class, usize, &str) -> Register| {
        let register = register(index);
        how(&mut machine, register.class(), register.number().into(), NAMES[usize::from(index)]);
    };
    let is_kept = |index: u8| match index {
        RBP if options.frame_pointers => false,
        XMM0.. => usize::from(index - XMM0) < limit,
        _ => ESSENTIAL.iter().take(limit).any(|&kept| kept == index),
    };
    for index in PREFERENCE.into_iter().chain(XMM0..XMM0 + FLOAT_SCRATCH) {
        add(
            index,
            if is_kept(index) { MachineBuilder::register } else { MachineBuilder::reserved },
        );
    }
    add(RSP, MachineBuilder::reserved);
    add(SCRATCH, MachineBuilder::scratch);
    add(XMM0 + FLOAT_SCRATCH, MachineBuilder::scratch);
    CALLEE_SAVED.into_iter().for_each(|index| machine.callee_saved(register(index)));
    machine.finish().expect("the x86-64 machine is well-formed")
}

const ARGUMENTS: [&[u8]; 2] = [&[RDI, RSI, RDX, RCX, 8, 9], &[16, 17, 18, 19, 20, 21, 22, 23]];
const RESULTS: [&[u8]; 2] = [&[RAX, RDX], &[16, 17]];

/// Where a signature's values travel. A stack place counts words from the caller's stack pointer.
/// Results that C would not return in registers follow the arguments on the stack.
#[derive(Clone, Copy)]
pub(crate) struct CallLayout<'a>(pub(crate) &'a Signature);

impl<'a> CallLayout<'a> {
    #[inline]
    pub(crate) fn arguments(self) -> impl Iterator<Item = (Repr, Place)> + 'a {
        assign(self.0.params(), ARGUMENTS, 0)
    }

    #[inline]
    pub(crate) fn results(self) -> impl Iterator<Item = (Repr, Place)> + 'a {
        assign(self.0.results(), RESULTS, overflow(self.0.params(), ARGUMENTS))
    }

    #[inline]
    pub(crate) fn stack_words(self) -> u32 {
        overflow(self.0.params(), ARGUMENTS) + overflow(self.0.results(), RESULTS)
    }
}

/// Whether a C function can have this signature: it returns at most two words.
pub(crate) fn fits_c(signature: &Signature) -> bool {
    signature.results().len() <= 2
}

#[inline]
fn assign(
    types: &[Type],
    mut free: [&'static [u8]; 2],
    mut next_word: u32,
) -> impl Iterator<Item = (Repr, Place)> {
    reprs(types).map(move |repr| match free[usize::from(repr.is_float())].split_off_first() {
        Some(&register) => (repr, Place::Register(register)),
        None => {
            next_word += 1;
            (repr, Place::Stack(next_word - 1))
        }
    })
}

#[inline]
fn overflow(types: &[Type], registers: [&'static [u8]; 2]) -> u32 {
    if types.len() <= registers[0].len() {
        return 0;
    }
    assign(types, registers, 0).filter(|(_, place)| matches!(place, Place::Stack(_))).count() as u32
}

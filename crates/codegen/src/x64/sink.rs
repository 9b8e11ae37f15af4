//! Joins the encoder crate to the shared buffer, and writes jumps and padding.

use super::instruction::Flag;
use crate::code::Symbol;
use crate::emit::{self, Label, Reference};
use cranelift_assembler_x64::{self as encoder, CodeSink, DeferredTarget, inst};

pub(super) type Buffer = emit::Buffer<Jump>;

/// `jmp`, or a jump on this flag.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jump(Option<Flag>);

impl emit::Jump for Jump {
    const ALWAYS: Self = Self(None);
    const SHORT_BYTES: u32 = 2;
    /// `int3`.
    const FILLER: u8 = 0xcc;
    const ALIGNS_LOOPS: bool = true;

    #[inline]
    fn long_bytes(self) -> u32 {
        5 + u32::from(self.0.is_some())
    }

    #[inline]
    fn is_near(self, distance: i32) -> bool {
        i8::try_from(distance).is_ok()
    }

    #[inline]
    fn write(self, size: u32, distance: i32, code: &mut Vec<u8>) {
        match (self.0, size) {
            (None, Self::SHORT_BYTES) => code.extend([0xeb, distance as u8]),
            (Some(flag), Self::SHORT_BYTES) => code.extend([0x70 | flag as u8, distance as u8]),
            (None, _) => code.push(0xe9),
            (Some(flag), _) => code.extend([0x0f, 0x80 | flag as u8]),
        }
        if size != Self::SHORT_BYTES {
            code.extend(distance.to_le_bytes());
        }
    }

    fn pad(bytes: usize, code: &mut Vec<u8>) {
        let end = code.len() + bytes;
        while code.len() < end {
            no_op(end - code.len(), code);
        }
    }
}

impl Buffer {
    #[inline]
    pub(super) fn jump_if(&mut self, flag: Flag, label: Label) {
        self.jump_by(Jump(Some(flag)), label);
    }

    /// A memory operand, relative to the instruction pointer.
    pub(super) fn relative(&mut self, reference: Reference) -> encoder::Amode<u8> {
        self.numbered.push(reference);
        let index = encoder::Constant(self.numbered.len() as u32 - 1);
        encoder::Amode::RipRelative { target: DeferredTarget::Constant(index) }
    }

    /// A call or a jump.
    #[inline]
    pub(super) fn reach(&mut self, opcode: u8, symbol: Symbol) {
        self.put1(opcode);
        self.refer(Reference::Symbol(symbol));
        self.put4(0);
    }
}

/// Writes one instruction that does nothing, as long as it can be within `bytes`.
fn no_op(bytes: usize, code: &mut Vec<u8>) {
    match bytes {
        1 => inst::nop_1b::new().encode(code),
        2 => inst::nop_2b::new().encode(code),
        3 => inst::nop_3b::new().encode(code),
        4 => inst::nop_4b::new().encode(code),
        5 => inst::nop_5b::new().encode(code),
        6 => inst::nop_6b::new().encode(code),
        7 => inst::nop_7b::new().encode(code),
        8 => inst::nop_8b::new().encode(code),
        _ => inst::nop_9b::new().encode(code),
    }
}

impl CodeSink for Buffer {
    #[inline]
    fn put1(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    fn put2(&mut self, bits: u16) {
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    fn put4(&mut self, bits: u32) {
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    fn put8(&mut self, bits: u64) {
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    fn add_trap(&mut self, _: encoder::TrapCode) {}

    fn use_target(&mut self, target: DeferredTarget) {
        if let DeferredTarget::Constant(index) = target {
            self.refer(self.numbered[index.0 as usize]);
        }
    }

    fn known_offset(&self, _: encoder::KnownOffset) -> i32 {
        0
    }
}

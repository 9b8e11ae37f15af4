//! The formats of the instructions that we use, from Arm's manual, and the short sequences that
//! stand in where a constant does not fit.

use super::abi::{SCRATCH, SECOND_SCRATCH, ZERO};
use super::immediates::{Amount, Mask, small_float};
use super::jumps::{Condition, Flag, Jump};
use crate::emit::{self, Label};
use crate::instruction::{Shift, Size};

pub(super) type Buffer = emit::Buffer<Jump>;

/// An operation on two integers, as the bits that tell it from the others of its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Alu {
    Add = 0x0100_0000,
    AddWithFlags = 0x2100_0000,
    Sub = 0x4100_0000,
    SubWithFlags = 0x6100_0000,
    And = 0,
    Or = 0x2000_0000,
    Xor = 0x4000_0000,
    AndWithFlags = 0x6000_0000,
    AndNot = 0x0020_0000,
    OrNot = 0x2020_0000,
    XorNot = 0x4020_0000,
}

/// How an index or a right operand is widened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension {
    UnsignedWord = 2,
    None = 3,
    SignedWord = 6,
}

/// The right operand of an [`Alu`] operation. With an `Amount` or an extension, the number 31 on
/// the left is the stack pointer; otherwise it is zero.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Right<R = u8> {
    Amount(Amount),
    Mask(Mask),
    /// Never rotated.
    Shifted(R, Shift, u8),
    /// Then shifted left by at most 4.
    Extended(R, Extension, u8),
}

impl<R> Right<R> {
    #[inline]
    pub(super) fn plain(register: R) -> Self {
        Self::Shifted(register, Shift::Left, 0)
    }
}

/// A kind of load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub(crate) size: Size,
    pub(crate) way: Way,
}

/// The bits that stand for each, from bit 22 up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Store = 0,
    Load = 1,
    LoadSignedTo64 = 2,
    LoadSignedTo32 = 3,
    StoreFloat = 0x10,
    LoadFloat = 0x11,
    /// All 16 bytes. These two go with the size of one.
    StoreVector = 0x12,
    LoadVector = 0x13,
}

impl Way {
    #[inline]
    pub(super) const fn of(self, size: Size) -> Transfer {
        Transfer { size, way: self }
    }
}

impl Transfer {
    #[inline]
    fn bits(self) -> u32 {
        (self.size as u32) << 30 | 0x3800_0000 | (self.way as u32) << 22
    }

    /// The bits for an offset, if one instruction can have it.
    #[inline]
    fn offset(self, offset: i32) -> Option<u32> {
        let scaled = offset as u32 >> self.size as u32;
        if scaled < 0x1000 && scaled << self.size as u32 == offset as u32 {
            return Some(0x0100_0000 | scaled << 10);
        }
        (-256..256).contains(&offset).then_some((offset as u32 & 0x1ff) << 12)
    }
}

/// An address that one instruction can have: its base, and the bits for the rest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Memory(u8, u32);

impl Memory {
    /// The index is scaled by the size of the access, or not at all.
    #[inline]
    pub(super) fn indexed(base: u8, index: u8, extension: Extension, is_scaled: bool) -> Self {
        Self(
            base,
            0x0020_0800
                | u32::from(index) << 16
                | (extension as u32) << 13
                | u32::from(is_scaled) << 12,
        )
    }

    /// Moves the base before the access.
    pub(super) fn before(base: u8, by: i8) -> Self {
        Self(base, (by as u32 & 0x1ff) << 12 | 0xc00)
    }

    /// Moves the base after the access.
    pub(super) fn after(base: u8, by: i8) -> Self {
        Self(base, (by as u32 & 0x1ff) << 12 | 0x400)
    }
}

/// A load or store of two words, as its bits for general registers.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub(super) enum Pair {
    Store = 0xa900_0000,
    Load = 0xa940_0000,
    /// Moves the base first.
    Push = 0xa980_0000,
    /// Moves the base afterwards.
    Pop = 0xa8c0_0000,
}

/// An access that keeps its order, as its bits.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub(super) enum Ordered {
    Load = 0x08df_fc00,
    Store = 0x089f_fc00,
    LoadExclusive = 0x085f_fc00,
    /// It makes a further register 0 if it has stored, and else 1.
    StoreExclusive = 0x0800_fc00,
}

#[inline]
fn wide(size: Size) -> u32 {
    u32::from(size == Size::S64) << 31
}

#[inline]
fn double(size: Size) -> u32 {
    u32::from(size == Size::S64) << 22
}

impl Buffer {
    #[inline]
    pub(super) fn put(&mut self, word: u32) {
        self.bytes.extend_from_slice(&word.to_le_bytes());
    }

    /// Nearly every format has its registers in the same three fields.
    #[inline]
    pub(super) fn with(&mut self, bits: u32, to: u8, left: u8, right: u8) {
        self.put(bits | u32::from(right) << 16 | u32::from(left) << 5 | u32::from(to));
    }

    #[inline]
    pub(super) fn jump_if(&mut self, flag: Flag, label: Label) {
        self.jump_by(Jump::If(Condition::Flag(flag), true), label);
    }

    #[inline]
    pub(super) fn alu(&mut self, alu: Alu, size: Size, to: u8, left: u8, right: Right) {
        let (bits, right) = match right {
            Right::Amount(amount) => (0x1000_0000 | amount.field(), 0),
            Right::Mask(mask) => (0x1200_0000 | mask.field(), 0),
            Right::Shifted(right, shift, count) => {
                (0x0a00_0000 | (shift as u32) << 22 | u32::from(count) << 10, right)
            }
            Right::Extended(right, extension, count) => {
                (0x0a20_0000 | (extension as u32) << 13 | u32::from(count) << 10, right)
            }
        };
        self.with(wide(size) | alu as u32 | bits, to, left, right);
    }

    #[inline]
    pub(super) fn compare(&mut self, size: Size, left: u8, right: Right) {
        self.alu(Alu::SubWithFlags, size, ZERO, left, right);
    }

    /// May overwrite the second scratch register, as may the next two.
    pub(super) fn compare_constant(&mut self, size: Size, left: u8, bits: u64) {
        let right = Amount::new(bits).map_or_else(|| self.in_scratch(bits), Right::Amount);
        self.compare(size, left, right);
    }

    pub(super) fn test_constant(&mut self, size: Size, left: u8, bits: u64) {
        let right = Mask::new(size, bits).map_or_else(|| self.in_scratch(bits), Right::Mask);
        self.alu(Alu::AndWithFlags, size, ZERO, left, right);
    }

    /// Either register may be the stack pointer. It keeps the flags.
    pub(super) fn add_constant(&mut self, to: u8, mut from: u8, amount: i32) {
        let (alu, amount) =
            (if amount < 0 { Alu::Sub } else { Alu::Add }, u64::from(amount.unsigned_abs()));
        let Some((high, low)) = Amount::new(amount & !0xfff).zip(Amount::new(amount & 0xfff))
        else {
            self.constant(SECOND_SCRATCH, amount);
            return self.alu(
                alu,
                Size::S64,
                to,
                from,
                Right::Extended(SECOND_SCRATCH, Extension::None, 0),
            );
        };
        if high != Amount::ZERO {
            self.alu(alu, Size::S64, to, std::mem::replace(&mut from, to), Right::Amount(high));
        }
        if low != Amount::ZERO || from != to {
            self.alu(alu, Size::S64, to, from, Right::Amount(low));
        }
    }

    fn in_scratch(&mut self, bits: u64) -> Right {
        self.constant(SECOND_SCRATCH, bits);
        Right::plain(SECOND_SCRATCH)
    }

    #[inline]
    pub(super) fn copy(&mut self, size: Size, to: u8, from: u8) {
        self.alu(Alu::Or, size, to, ZERO, Right::plain(from));
    }

    /// Starts from all zeros or all ones, and sets each quarter that differs.
    pub(super) fn constant(&mut self, to: u8, bits: u64) {
        let size = if bits >> 32 == 0 { Size::S32 } else { Size::S64 };
        let quarters =
            (0..u32::from(size.bits()) / 16).map(|index| (index, (bits >> (16 * index)) as u16));
        let unlike = |filler: u16| quarters.clone().filter(move |quarter| quarter.1 != filler);
        let (zeros, ones) = (unlike(0).count(), unlike(!0).count());
        if zeros.min(ones) > 1
            && let Some(mask) = Mask::new(size, bits)
        {
            return self.alu(Alu::Or, size, to, ZERO, Right::Mask(mask));
        }
        let (filler, start) = if ones < zeros { (!0, 0x1280_0000) } else { (0, 0x5280_0000) };
        let mut put = |bits: u32, index: u32, quarter: u16| {
            self.put(wide(size) | bits | index << 21 | u32::from(quarter) << 5 | u32::from(to));
        };
        let mut rest = unlike(filler);
        let (index, first) = rest.next().unwrap_or((0, filler));
        put(start, index, first ^ filler);
        rest.for_each(|(index, quarter)| put(0x7280_0000, index, quarter));
    }

    /// `sbfm` or `ubfm`: keeps the bits up to `top`, rotates them right, and extends them.
    #[inline]
    pub(super) fn bitfield(
        &mut self,
        signed: bool,
        size: Size,
        to: u8,
        from: u8,
        rotation: u8,
        top: u8,
    ) {
        let bits = if signed { 0x1300_0000 } else { 0x5300_0000 };
        self.with(wide(size) | double(size) | bits | u32::from(top) << 10, to, from, rotation);
    }

    #[inline]
    pub(super) fn shift_by(&mut self, shift: Shift, size: Size, to: u8, from: u8, count: u8) {
        let (top, opposite) = (size.bits() - 1, (size.bits() - count) % size.bits());
        match shift {
            Shift::Left => self.bitfield(false, size, to, from, opposite, top - count),
            Shift::Right | Shift::SignedRight => {
                self.bitfield(shift == Shift::SignedRight, size, to, from, count, top)
            }
            Shift::RotateLeft | Shift::RotateRight => {
                let count = if shift == Shift::RotateLeft { opposite } else { count };
                self.with(
                    wide(size) | double(size) | 0x1380_0000 | u32::from(count) << 10,
                    to,
                    from,
                    from,
                );
            }
        }
    }

    pub(super) fn shift(&mut self, shift: Shift, size: Size, to: u8, from: u8, mut count: u8) {
        if shift == Shift::RotateLeft {
            self.alu(
                Alu::Sub,
                size,
                SCRATCH,
                ZERO,
                Right::plain(std::mem::replace(&mut count, SCRATCH)),
            );
        }
        self.with(wide(size) | 0x1ac0_2000 | (shift as u32).min(3) << 10, to, from, count);
    }

    pub(super) fn divide(&mut self, signed: bool, size: Size, to: u8, left: u8, right: u8) {
        self.with(wide(size) | 0x1ac0_0800 | u32::from(signed) << 10, to, left, right);
    }

    /// `addend + left * right`, or less that.
    pub(super) fn multiply_add(
        &mut self,
        subtracts: bool,
        size: Size,
        to: u8,
        [left, right, addend]: [u8; 3],
    ) {
        self.with(
            wide(size) | 0x1b00_0000 | u32::from(subtracts) << 15 | u32::from(addend) << 10,
            to,
            left,
            right,
        );
    }

    /// The whole product of two words, or the high half of that of two double words.
    pub(super) fn multiply_long(&mut self, signed: bool, size: Size, to: u8, left: u8, right: u8) {
        let bits = if size == Size::S64 { 0x9b40_7c00 } else { 0x9b20_7c00 };
        self.with(bits | u32::from(!signed) << 23, to, left, right);
    }

    pub(super) fn reverse_bits(&mut self, size: Size, to: u8, from: u8) {
        self.with(wide(size) | 0x5ac0_0000, to, from, 0);
    }

    pub(super) fn reverse_bytes(&mut self, size: Size, to: u8, from: u8) {
        self.with(if size == Size::S64 { 0xdac0_0c00 } else { 0x5ac0_0800 }, to, from, 0);
    }

    pub(super) fn count_leading_zeros(&mut self, size: Size, to: u8, from: u8) {
        self.with(wide(size) | 0x5ac0_1000, to, from, 0);
    }

    /// `cnt` and `addv`, in the low eight bytes of a vector register.
    pub(super) fn count_ones(&mut self, register: u8) {
        self.with(0x0e20_5800, register, register, 0);
        self.with(0x0e31_b800, register, register, 0);
    }

    /// Compares with a small number if `flag` holds, and otherwise clears the flags.
    pub(super) fn compare_if(&mut self, flag: Flag, size: Size, left: u8, number: u8) {
        self.with(wide(size) | 0x7a40_0800 | u32::from(flag.0) << 12, 0, left, number);
    }

    pub(super) fn select(&mut self, flag: Flag, size: Size, to: u8, yes: u8, no: u8) {
        self.with(wide(size) | 0x1a80_0000 | u32::from(flag.0) << 12, to, yes, no);
    }

    /// Makes the whole register 0 or 1.
    pub(super) fn set(&mut self, flag: Flag, to: u8) {
        self.with(0x1a80_0400 | u32::from(flag.is(false).0) << 12, to, ZERO, ZERO);
    }

    /// The address `base + offset`. For a distant one it first sets the first scratch register.
    #[inline]
    pub(super) fn reach(&mut self, transfer: Transfer, base: u8, offset: i32) -> Memory {
        transfer
            .offset(offset)
            .map_or_else(|| self.reach_far(transfer, base, offset), |bits| Memory(base, bits))
    }

    fn reach_far(&mut self, transfer: Transfer, base: u8, offset: i32) -> Memory {
        let low = if offset < 0 && offset > -0x1000 { 0 } else { offset & 0xfff };
        let rest = u64::from((offset - low).unsigned_abs());
        if let Some(bits) = transfer.offset(low).filter(|_| Amount::new(rest).is_some()) {
            self.add_constant(SCRATCH, base, offset - low);
            return Memory(SCRATCH, bits);
        }
        self.constant(SCRATCH, i64::from(offset) as u64);
        Memory::indexed(base, SCRATCH, Extension::None, false)
    }

    #[inline]
    pub(super) fn transfer(
        &mut self,
        transfer: Transfer,
        register: u8,
        Memory(base, bits): Memory,
    ) {
        self.with(transfer.bits() | bits, register, base, 0);
    }

    #[inline]
    pub(super) fn transfer_at(&mut self, transfer: Transfer, register: u8, base: u8, offset: i32) {
        let memory = self.reach(transfer, base, offset);
        self.transfer(transfer, register, memory);
    }

    /// `status` is 0 unless the access has one.
    pub(super) fn ordered(
        &mut self,
        how: Ordered,
        size: Size,
        register: u8,
        address: u8,
        status: u8,
    ) {
        self.with((size as u32) << 30 | how as u32, register, address, status);
    }

    /// `words` is the offset, from -64 to 63.
    pub(super) fn pair(
        &mut self,
        pair: Pair,
        is_float: bool,
        [low, high]: [u8; 2],
        base: u8,
        words: i8,
    ) {
        let bits = pair as u32 ^ if is_float { 0xc400_0000 } else { 0 };
        self.with(bits | (words as u32 & 0x7f) << 15 | u32::from(high) << 10, low, base, 0);
    }

    /// An operation on two floats, by its number in the manual's table; likewise the next two.
    pub(super) fn float_binary(&mut self, opcode: u32, size: Size, to: u8, left: u8, right: u8) {
        self.with(0x1e20_0800 | double(size) | opcode << 12, to, left, right);
    }

    pub(super) fn float_unary(&mut self, opcode: u32, size: Size, to: u8, from: u8) {
        self.with(0x1e20_4000 | double(size) | opcode << 15, to, from, 0);
    }

    pub(super) fn convert(&mut self, opcode: u8, integer: Size, float: Size, to: u8, from: u8) {
        self.with(wide(integer) | 0x1e20_0000 | double(float), to, from, opcode);
    }

    pub(super) fn float_multiply_add(
        &mut self,
        size: Size,
        to: u8,
        [left, right, addend]: [u8; 3],
    ) {
        self.with(0x1f00_0000 | double(size) | u32::from(addend) << 10, to, left, right);
    }

    pub(super) fn bits_to_float(&mut self, size: Size, to: u8, from: u8) {
        self.convert(7, size, size, to, from);
    }

    pub(super) fn bits_from_float(&mut self, size: Size, to: u8, from: u8) {
        self.convert(6, size, size, to, from);
    }

    /// Sets the low eight bytes. It may overwrite the first scratch register.
    pub(super) fn float_constant(&mut self, to: u8, bits: u64) {
        let size = if bits >> 32 == 0 { Size::S32 } else { Size::S64 };
        match small_float(size, bits) {
            _ if bits == 0 => self.put(0x2f00_e400 | u32::from(to)),
            Some(field) => self.put(0x1e20_1000 | double(size) | field << 13 | u32::from(to)),
            None => {
                self.constant(SCRATCH, bits);
                self.bits_to_float(Size::S64, to, SCRATCH);
            }
        }
    }

    /// With no `right`, compares with zero.
    pub(super) fn compare_floats(&mut self, size: Size, left: u8, right: Option<u8>) {
        self.with(
            0x1e20_2000 | double(size),
            if right.is_some() { 0 } else { 8 },
            left,
            right.unwrap_or(0),
        );
    }

    pub(super) fn select_float(&mut self, flag: Flag, size: Size, to: u8, yes: u8, no: u8) {
        self.with(0x1e20_0c00 | double(size) | u32::from(flag.0) << 12, to, yes, no);
    }

    /// `ushr` takes the sign down into `spare`, and `sli` puts it above the rest of `to`.
    pub(super) fn copy_sign(&mut self, size: Size, to: u8, from: u8, spare: u8) {
        let [down, up] =
            if size == Size::S64 { [0x7f41_0400, 0x7f7f_5400] } else { [0x2f21_0400, 0x2f3f_5400] };
        self.with(down, spare, from, 0);
        self.with(up, to, spare, 0);
    }
}

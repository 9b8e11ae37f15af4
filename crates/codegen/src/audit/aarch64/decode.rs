//! AArch64 bytes to [`Step`]s, by way of `yaxpeax-arm`.

use crate::audit::step::{
    ADDRESS, ANY_WIDTH, Action, COMPARED, Condition, DESTINATION, Decoded, Derivation, Flow,
    LOADED, Part, Step, Term, ZERO_FLAG,
};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

/// The index of the stack pointer, and the number that elsewhere stands for zero.
const SP: u16 = 31;
const D0: u8 = 32;
const ALL_FLAGS: u8 = 15;
const EQUAL: Condition = 0;
const NOT_EQUAL: Condition = 1;
const ALWAYS: Condition = 14;
const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();
/// `udf #0xc11f`.
const ILLEGAL: [u8; 4] = 0xc11f_u32.to_le_bytes();
/// The operand of a `dmb` that orders all accesses among the processors of one system.
const INNER_SHAREABLE: u8 = 11;

pub(super) fn decode(bytes: &[u8], decoded: &mut Decoded) {
    let decoder = InstDecoder::default();
    for (offset, word) in (0..).step_by(4).zip(bytes.as_chunks::<4>().0) {
        decoded.add(offset..offset + 4, |step, actions| {
            match *word {
                NOP => return Some(Flow::Next),
                ILLEGAL => return Some(Flow::Illegal),
                _ => {}
            }
            let instruction = decoder.decode(&mut U8Reader::new(word)).ok()?;
            Reader { step, actions }.describe(instruction.opcode, instruction.operands)
        });
    }
}

struct Reader<'a> {
    step: &'a mut Step,
    actions: &'a mut Vec<Action>,
}

impl Reader<'_> {
    fn describe(&mut self, opcode: Opcode, operands: [Operand; 4]) -> Option<Flow> {
        use Opcode::*;
        let [first, second, third, _] = operands;
        if matches!(opcode, ADDS | SUBS | ANDS | CCMP | FCMP) {
            self.step.sets = ALL_FLAGS;
        }
        match (opcode, operands) {
            (ADD | ADDS | SUB | SUBS, _) => {
                let (right, constant) =
                    self.term(third, if matches!(opcode, ADD | ADDS) { 1 } else { -1 })?;
                let terms = [self.term(second, 1)?.0, right];
                let to = match register(first)? {
                    to if is_zero(first) && self.step.sets != 0 => Part::new(COMPARED, to.bytes),
                    _ => result(first)?,
                };
                self.actions.push(Action::Sum { to, terms, constant });
            }
            (ORR, _) if is_zero(second) => self.copy(first, third)?,
            (FMOV | MOVI, _) => self.copy(first, second)?,
            (MOVZ | MOVN, [_, Operand::ImmShift(bits, shift), ..]) => {
                let bits = i64::from(bits) << shift;
                self.actions.push(Action::constant(
                    result(first)?,
                    if opcode == MOVN { !bits } else { bits },
                ));
            }
            (MOVK, [_, Operand::ImmShift(bits, shift), ..]) => {
                self.actions.push(Action::Insert { to: result(first)?, shift, bits });
            }
            (ADR, _) => self.locate(result(first)?.register, second, false)?,
            (ADRP, _) => self.locate(result(first)?.register, second, true)?,

            (LDR | LDUR | LDRB | LDURB | LDRH | LDURH | LDP, _) => {
                self.transfer(opcode, operands, Some(false))?
            }
            (LDRSB | LDURSB | LDRSH | LDURSH | LDRSW | LDURSW, _) => {
                self.transfer(opcode, operands, Some(true))?
            }
            (STR | STUR | STRB | STURB | STRH | STURH | STP, _) => {
                self.transfer(opcode, operands, None)?
            }
            (LDAR | LDARB | LDARH | LDAXR | LDAXRB | LDAXRH, _) => {
                self.actions.push(Action::Order);
                self.transfer(opcode, operands, Some(false))?
            }
            (STLR | STLRB | STLRH, _) => {
                self.actions.push(Action::Order);
                self.transfer(opcode, operands, None)?
            }
            (STLXR | STLXRB | STLXRH, _) => {
                self.transfer(opcode, [second, third, Operand::Nothing, Operand::Nothing], None)?;
                self.actions.push(Action::Make(result(first)?));
            }
            (DMB(INNER_SHAREABLE), _) => self.actions.push(Action::Order),

            (ANDS, _) if is_zero(first) => match number(third).filter(|it| it.count_ones() == 1) {
                Some(mask) => self.test_bit(second, mask.trailing_zeros() as u8)?,
                None => self.opaque(None, &[second, third])?,
            },
            (CCMP | FCMP, _) => self.opaque(None, &operands)?,
            // `cset`, which gives 1 unless its condition holds.
            (CSINC, [.., Operand::ConditionCode(code)]) if is_zero(second) && is_zero(third) => {
                self.opaque(Some(first), &[Operand::ConditionCode(code ^ 1)])?;
            }
            (SLI, _) => self.opaque(Some(first), &operands)?,
            // These two work on bytes, whatever the size of the number.
            (CNT | ADDV, _) => {
                let [to, from] = [register(first)?, register(second)?]
                    .map(|it| Part::new(it.register, ANY_WIDTH));
                self.actions.extend([Action::Use(from), Action::Make(to)]);
            }
            // All that make their first operand from the others.
            (
                AND | ORR | EOR | BIC | ORN | EON | UBFM | SBFM | EXTR | LSLV | LSRV | ASRV | RORV
                | MADD | MSUB | SMADDL | UMADDL | SMULH | UMULH | SDIV | UDIV | RBIT | CLZ | CSEL
                | FADD | FSUB | FMUL | FDIV | FMIN | FMAX | FABS | FNEG | FSQRT | FCSEL | USHR
                | FRINTN | FRINTP | FRINTM | FRINTZ | FCVT | SCVTF | UCVTF | FCVTZS | FCVTZU | REV
                | FMADD,
                _,
            ) => self.opaque(Some(first), &operands[1..])?,
            _ => return self.control(opcode, operands),
        }
        Some(Flow::Next)
    }

    fn control(&mut self, opcode: Opcode, [first, second, third, _]: [Operand; 4]) -> Option<Flow> {
        use Opcode::*;
        if matches!(opcode, CBZ | CBNZ | TBZ | TBNZ) {
            self.step.condition = Some(if matches!(opcode, CBZ | TBZ) { EQUAL } else { NOT_EQUAL });
        }
        Some(match opcode {
            B => Flow::Jump(self.target(first)?),
            Bcc(condition) => {
                self.depend_on(condition)?;
                Flow::Branch(self.target(first)?)
            }
            CBZ | CBNZ => {
                let value = result(first)?;
                self.actions.push(Action::copy(Part::new(COMPARED, value.bytes), value));
                Flow::Branch(self.target(second)?)
            }
            TBZ | TBNZ => {
                // A bit in the upper half comes with the wide register.
                let upper = if register(first)?.bytes == 8 { 32 } else { 0 };
                self.test_bit(first, number(second)? as u8 | upper)?;
                Flow::Branch(self.target(third)?)
            }
            BL => {
                self.locate(DESTINATION, first, true)?;
                Flow::Call
            }
            BLR | BR | RET => {
                self.actions.push(Action::copy(Part::word(DESTINATION), result(first)?));
                match opcode {
                    BLR => Flow::Call,
                    BR => Flow::JumpIndirect,
                    _ => Flow::Return,
                }
            }
            _ => return None,
        })
    }

    fn target(&self, operand: Operand) -> Option<i64> {
        let Operand::PCOffset(distance) = operand else { return None };
        Some(i64::from(self.step.offset) + distance)
    }

    fn locate(&mut self, to: u8, operand: Operand, is_linked: bool) -> Option<()> {
        let field = is_linked.then_some(self.step.offset);
        self.actions.push(Action::Locate { to, offset: self.target(operand)?, field });
        Some(())
    }

    fn depend_on(&mut self, condition: Condition) -> Option<()> {
        self.step.condition = Some(condition);
        self.step.reads = if condition <= NOT_EQUAL { ZERO_FLAG } else { ALL_FLAGS };
        (condition < ALWAYS).then_some(())
    }

    fn test_bit(&mut self, value: Operand, bit: u8) -> Option<()> {
        let from = result(value)?;
        let to = Part::new(COMPARED, from.bytes);
        self.actions.push(Action::Derive { to, from, how: Derivation::Bit(bit) });
        Some(())
    }

    fn copy(&mut self, to: Operand, from: Operand) -> Option<()> {
        let to = result(to)?;
        let (term, constant) = match from {
            Operand::ImmediateDouble(it) if to.bytes == 4 => (None, (it as f32).to_bits().into()),
            Operand::ImmediateDouble(it) => (None, it.to_bits().cast_signed()),
            _ => self.term(from, 1)?,
        };
        self.actions.push(Action::Sum { to, terms: [term, None], constant });
        Some(())
    }

    fn opaque(&mut self, to: Option<Operand>, inputs: &[Operand]) -> Option<()> {
        for &input in inputs {
            if let Operand::ConditionCode(condition) = input {
                self.depend_on(condition)?;
            }
            self.actions.extend(register(input).filter(|_| !is_zero(input)).map(Action::Use));
        }
        if let Some(to) = to {
            self.actions.push(Action::Make(result(to)?));
        }
        Some(())
    }

    /// An operand or an immediate, times `factor`.
    fn term(&mut self, operand: Operand, factor: i64) -> Option<(Term, i64)> {
        use ShiftStyle::*;
        if let Some(number) = number(operand).or(is_zero(operand).then_some(0)) {
            return Some((None, number.wrapping_mul(factor)));
        }
        let (from, to) = (register(operand)?, Part::word(LOADED));
        let Operand::RegShift(style, shift, ..) = operand else {
            return Some((Some((from, factor)), 0));
        };
        match style {
            LSL | UXTX => return Some((Some((from, factor << shift)), 0)),
            UXTW | SXTW => {
                let how = Derivation::Extension { is_signed: style == SXTW };
                self.actions.push(Action::Derive { to, from, how });
            }
            LSR | ASR => self.actions.extend([Action::Use(from), Action::Make(to)]),
            _ => return None,
        }
        Some((Some((to, factor << shift)), 0))
    }

    /// A load that is signed or not, or else a store.
    fn transfer(
        &mut self,
        opcode: Opcode,
        operands: [Operand; 4],
        load: Option<bool>,
    ) -> Option<()> {
        use Opcode::*;
        let (values, rest) = operands.split_at(if matches!(opcode, LDP | STP) { 2 } else { 1 });
        let bytes = match opcode {
            LDRB | LDURB | LDRSB | LDURSB | STRB | STURB => 1,
            LDARB | LDAXRB | STLRB | STLXRB => 1,
            LDRH | LDURH | LDRSH | LDURSH | STRH | STURH => 2,
            LDARH | LDAXRH | STLRH | STLXRH => 2,
            LDRSW | LDURSW => 4,
            _ => register(values[0])?.bytes,
        };
        let (afterwards, address) = (self.address(rest[0])?, Part::word(ADDRESS));
        for (position, &value) in values.iter().enumerate() {
            self.actions.extend((position > 0).then_some(Action::offset(
                address,
                address,
                bytes.into(),
            )));
            let part = result(value).unwrap_or(Part::new(LOADED, bytes));
            if let Some(is_signed) = load {
                self.actions.push(Action::Load { to: part, bytes, is_signed });
            } else {
                self.actions.extend(is_zero(value).then_some(Action::constant(part, 0)));
                self.actions.push(Action::Store(Part::new(part.register, bytes)));
            }
        }
        self.actions.extend(afterwards);
        Some(())
    }

    /// Sets `ADDRESS`, and returns what happens to the base after the access.
    fn address(&mut self, operand: Operand) -> Option<Option<Action>> {
        let (to, word) = (Part::word(ADDRESS), |base: u16| Part::word(base as u8));
        let moved = |base, by: i32| Action::offset(word(base), word(base), by.into());
        match operand {
            Operand::RegPreIndex(base, offset, false) => {
                self.actions.push(Action::offset(to, word(base), offset.into()));
            }
            Operand::RegPreIndex(base, by, true) => {
                self.actions.extend([moved(base, by), Action::copy(to, word(base))]);
            }
            Operand::RegPostIndex(base, by) => {
                self.actions.push(Action::copy(to, word(base)));
                return Some(Some(moved(base, by)));
            }
            Operand::RegRegOffset(base, index, size, style, shift) => {
                let (index, constant) =
                    self.term(Operand::RegShift(style, shift, size, index), 1)?;
                self.actions.push(Action::Sum {
                    to,
                    terms: [Some((word(base), 1)), index],
                    constant,
                });
            }
            _ => return None,
        }
        Some(None)
    }
}

fn is_zero(operand: Operand) -> bool {
    matches!(operand, Operand::Register(_, SP) | Operand::RegShift(.., SP))
}

fn number(operand: Operand) -> Option<i64> {
    Some(match operand {
        Operand::Immediate(it) => it.into(),
        Operand::Imm16(it) => it.into(),
        Operand::Imm64(it) => it.cast_signed(),
        Operand::ImmShift(it, shift) => i64::from(it) << shift,
        _ => return None,
    })
}

/// A register that is not the one that is always zero.
fn result(operand: Operand) -> Option<Part> {
    register(operand).filter(|_| !is_zero(operand))
}

/// A vector counts as its first element.
fn register(operand: Operand) -> Option<Part> {
    Some(match operand {
        Operand::Register(size, number)
        | Operand::RegisterOrSP(size, number)
        | Operand::RegShift(.., size, number) => {
            Part::new(number as u8, if size == SizeCode::X { 8 } else { 4 })
        }
        Operand::SIMDRegister(size, number)
        | Operand::SIMDRegisterElements(SIMDSizeCode::D, number, size) => {
            let bytes = match size {
                SIMDSizeCode::B => 1,
                SIMDSizeCode::H => 2,
                SIMDSizeCode::S => 4,
                SIMDSizeCode::D => 8,
                SIMDSizeCode::Q => 16,
            };
            Part::new(D0 + number as u8, bytes)
        }
        _ => return None,
    })
}

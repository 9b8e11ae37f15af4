//! x86-64 bytes to [`Step`]s, by way of `iced-x86`.

use crate::audit::step::{
    ADDRESS, ANY_WIDTH, Action, COMPARED, DESTINATION, Decoded, Flow, LOADED, Part, Step, Term,
    ZERO_FLAG,
};
use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    MemorySize, Mnemonic, OpAccess, OpKind, Register, RflagsBits,
};

const RAX: u8 = 0;
const RDX: u8 = 2;
const RSP: Part = Part::word(4);
const XMM0: u8 = 16;

pub(super) fn decode(bytes: &[u8], decoded: &mut Decoded) {
    let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
    let (mut instruction, mut factory) = (Instruction::default(), InstructionInfoFactory::new());
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let offset = instruction.ip() as u32;
        let field = match instruction.is_ip_rel_memory_operand() {
            true => decoder.get_constant_offsets(&instruction).displacement_offset() as u32,
            false => 1,
        };
        decoded.add(offset..decoder.position() as u32, |step, actions| {
            let field = offset + field;
            Reader { instruction: &instruction, field, step, actions }.describe(&mut factory)
        });
    }
}

struct Reader<'a> {
    instruction: &'a Instruction,
    /// Where its relative address is, if it has one.
    field: u32,
    step: &'a mut Step,
    actions: &'a mut Vec<Action>,
}

impl Reader<'_> {
    fn describe(&mut self, factory: &mut InstructionInfoFactory) -> Option<Flow> {
        use Mnemonic::*;
        let instruction = self.instruction;
        if instruction.is_invalid() || instruction.has_segment_prefix() {
            return None;
        }
        if instruction.mnemonic() == Ud2 {
            return Some(Flow::Illegal);
        }
        self.flags();
        if instruction.flow_control() != FlowControl::Next {
            return self.control();
        }
        let is_with_itself = instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        match instruction.mnemonic() {
            Nop => {}
            Mov | Movaps | Movups | Movd | Movq => self.copy()?,
            Movss | Movsd if self.has_memory() => self.copy()?,
            Movzx | Movsx | Movsxd if self.has_memory() => {
                self.address()?;
                let (to, bytes) = (self.register(0)?, self.memory_bytes());
                let is_signed = instruction.mnemonic() != Movzx;
                self.actions.push(Action::Load { to, bytes, is_signed });
            }
            Lea => self.sum_of_address(self.register(0)?)?,
            Xor | Xorps if is_with_itself => {
                self.actions.push(Action::constant(self.register(0)?, 0));
            }
            Test if is_with_itself => {
                let value = self.register(0)?;
                self.actions.push(Action::copy(Part::new(COMPARED, value.bytes), value));
            }
            Add | Sub | Cmp => self.arithmetic()?,
            Push => {
                let value = self.register(0).filter(|it| it.bytes == 8)?;
                let address = Action::copy(Part::word(ADDRESS), RSP);
                self.actions.extend([Action::offset(RSP, RSP, -8), address, Action::Store(value)]);
            }
            Pop => self.pop(self.register(0).filter(|it| it.bytes == 8)?),
            Cdq | Cqo => {
                let bytes = if instruction.mnemonic() == Cdq { 4 } else { 8 };
                let [low, high] = [RAX, RDX].map(|register| Part::new(register, bytes));
                self.actions.extend([Action::Use(low), Action::Make(high)]);
            }
            Mul | Imul | Div | Idiv if instruction.op_count() == 1 => {
                let value = self.input(0).filter(|it| it.bytes >= 4)?;
                let [low, high] = [RAX, RDX].map(|register| Part::new(register, value.bytes));
                let divides = matches!(instruction.mnemonic(), Div | Idiv);
                self.actions.extend(divides.then_some(Action::Use(high)));
                self.actions.extend([value, low].map(Action::Use));
                self.actions.extend([low, high].map(Action::Make));
            }
            Mfence => self.actions.push(Action::Order),
            Xchg | Xadd | Cmpxchg => self.exchange()?,
            _ => self.opaque(factory)?,
        }
        Some(Flow::Next)
    }

    fn flags(&mut self) {
        use RflagsBits as Bits;
        let (instruction, step) = (self.instruction, &mut *self.step);
        let ours = |bits: u32| {
            let all = [Bits::ZF, Bits::CF, Bits::OF, Bits::SF, Bits::PF].into_iter().enumerate();
            all.map(|(at, flag)| if bits & flag != 0 { ZERO_FLAG << at } else { 0 }).sum::<u8>()
        };
        step.reads = ours(instruction.rflags_read());
        step.spoils = ours(instruction.rflags_undefined());
        step.sets = ours(instruction.rflags_modified()) & !step.spoils;
        step.condition = match instruction.condition_code() {
            ConditionCode::None => None,
            code => Some(code as u8 - ConditionCode::o as u8),
        };
        use Mnemonic::{Add, And, Andn, Neg, Or, Sub, Xor};
        if matches!(instruction.mnemonic(), Add | Sub | And | Andn | Or | Xor | Neg) {
            self.step.zero_of = self.register(0);
        }
    }

    fn control(&mut self) -> Option<Flow> {
        let (instruction, destination) = (self.instruction, Part::word(DESTINATION));
        let target = instruction.near_branch_target().cast_signed();
        Some(match instruction.flow_control() {
            _ if instruction.is_jmp_short_or_near() => Flow::Jump(target),
            _ if instruction.is_jcc_short_or_near() => Flow::Branch(target),
            _ if instruction.is_call_near() => {
                let field = Some(self.step.end - 4);
                self.actions.push(Action::Locate { to: DESTINATION, offset: target, field });
                Flow::Call
            }
            _ if instruction.is_call_near_indirect() || instruction.is_jmp_near_indirect() => {
                let value = self.input(0)?;
                self.actions.push(Action::copy(destination, value));
                if instruction.is_call_near_indirect() { Flow::Call } else { Flow::JumpIndirect }
            }
            _ if instruction.code() == iced_x86::Code::Retnq => {
                self.pop(destination);
                Flow::Return
            }
            _ => return None,
        })
    }

    fn pop(&mut self, to: Part) {
        let address = Action::copy(Part::word(ADDRESS), RSP);
        self.actions.extend([address, Action::load(to), Action::offset(RSP, RSP, 8)]);
    }

    fn copy(&mut self) -> Option<()> {
        let to_memory = self.instruction.op0_kind() == OpKind::Memory;
        let mut to = if to_memory { self.in_transit() } else { self.register(0)? };
        let (mut from, constant) = self.term(1, 1)?;
        if let Some((from, _)) = &mut from {
            to.bytes = to.bytes.min(from.bytes);
            from.bytes = to.bytes;
        }
        self.actions.push(Action::Sum { to, terms: [from, None], constant });
        if to_memory {
            self.address()?;
            self.actions.push(Action::Store(to));
        }
        Some(())
    }

    fn arithmetic(&mut self) -> Option<()> {
        let mnemonic = self.instruction.mnemonic();
        let left = self.input(0)?;
        let (right, constant) = self.term(1, if mnemonic == Mnemonic::Add { 1 } else { -1 })?;
        let to = if mnemonic == Mnemonic::Cmp { Part::new(COMPARED, left.bytes) } else { left };
        self.actions.push(Action::Sum { to, terms: [Some((left, 1)), right], constant });
        self.actions.extend((to.register == LOADED).then_some(Action::Store(to)));
        Some(())
    }

    /// Of these only `xchg` is atomic without a prefix.
    fn exchange(&mut self) -> Option<()> {
        let (instruction, value) = (self.instruction, self.register(1)?);
        if !self.has_memory()
            || !instruction.has_lock_prefix() && instruction.mnemonic() != Mnemonic::Xchg
        {
            return None;
        }
        self.input(0)?;
        let old = match instruction.mnemonic() {
            Mnemonic::Cmpxchg => Part::new(RAX, value.bytes),
            _ => value,
        };
        self.actions.extend([
            Action::Order,
            Action::Use(old),
            Action::Store(value),
            Action::Make(old),
        ]);
        Some(())
    }

    /// Any instruction whose only inputs and outputs are its operands and the flags.
    fn opaque(&mut self, factory: &mut InstructionInfoFactory) -> Option<()> {
        use Mnemonic::*;
        let instruction = self.instruction;
        let info = factory.info(instruction);
        let named = [0, 1, 2, 3].map(|position| instruction.op_register(position));
        let named =
            named.into_iter().chain([instruction.memory_base(), instruction.memory_index()]);
        let is_named = |it: Register| named.clone().any(|named| named.full_register() == it);
        if !info.used_registers().iter().all(|it| is_named(it.register().full_register()))
            || info.used_memory().len() > usize::from(self.has_memory())
            || instruction.is_privileged()
            || instruction.op_count() == 0
        {
            return Option::None;
        }
        let scalar = match instruction.memory_size() {
            MemorySize::Float32 => 4,
            MemorySize::Float64 => 8,
            _ => ANY_WIDTH,
        };
        // These keep the rest of their result's register, which is no input for all that.
        let fresh = match instruction.mnemonic() {
            Cvtsi2ss | Cvtsd2ss | Sqrtss | Roundss => Some(4),
            Cvtsi2sd | Cvtss2sd | Sqrtsd | Roundsd => Some(8),
            _ => Option::None,
        };
        let mut result = Option::None;
        for position in 0..instruction.op_count() {
            let (reads, writes) = match info.op_access(position) {
                _ if instruction.try_immediate(position).is_ok() => continue,
                OpAccess::Read | OpAccess::CondRead => (true, false),
                OpAccess::Write => (false, true),
                _ if fresh.is_some() || matches!(instruction.mnemonic(), Bsf | Bsr) => {
                    (false, true)
                }
                _ => (true, true),
            };
            let mut part = if reads { self.input(position)? } else { self.register(position)? };
            if (XMM0..ADDRESS).contains(&part.register) {
                part.bytes = fresh.filter(|_| writes).unwrap_or(scalar);
            } else if position > 0 && matches!(instruction.mnemonic(), Shl | Shr | Sar | Rol | Ror)
            {
                part.bytes = ANY_WIDTH;
            }
            self.actions.extend(reads.then_some(Action::Use(part)));
            if writes && result.replace(part).is_some() {
                return Option::None;
            }
        }
        self.actions.extend(result.map(Action::Make));
        self.actions.extend(result.filter(|it| it.register == LOADED).map(Action::Store));
        Some(())
    }

    /// An operand or an immediate, times `factor`.
    fn term(&mut self, position: u32, factor: i64) -> Option<(Term, i64)> {
        Some(match self.instruction.try_immediate(position) {
            Ok(immediate) => (None, immediate.cast_signed().wrapping_mul(factor)),
            Err(_) => (Some((self.input(position)?, factor)), 0),
        })
    }

    /// Where an operand is, once it has been loaded if it is in memory.
    fn input(&mut self, position: u32) -> Option<Part> {
        if self.instruction.op_kind(position) != OpKind::Memory {
            return self.register(position);
        }
        self.address()?;
        self.actions.push(Action::load(self.in_transit()));
        Some(self.in_transit())
    }

    fn register(&self, position: u32) -> Option<Part> {
        part(self.instruction.op_register(position))
    }

    fn has_memory(&self) -> bool {
        self.instruction.op_kinds().any(|kind| kind == OpKind::Memory)
    }

    fn memory_bytes(&self) -> u8 {
        self.instruction.memory_size().size() as u8
    }

    fn in_transit(&self) -> Part {
        Part::new(LOADED, self.memory_bytes())
    }

    fn address(&mut self) -> Option<()> {
        self.sum_of_address(Part::word(ADDRESS))
    }

    fn sum_of_address(&mut self, to: Part) -> Option<()> {
        let instruction = self.instruction;
        let constant = instruction.memory_displacement64().cast_signed();
        if instruction.memory_base() == Register::RIP {
            self.actions.push(Action::Locate {
                to: to.register,
                offset: constant,
                field: Some(self.field),
            });
            return (to.bytes == 8).then_some(());
        }
        let term = |register: Register, factor: u32| match register {
            Register::None => Some(None),
            _ if register.is_gpr64() => {
                Some(Some((Part::new(register.number() as u8, to.bytes), factor.into())))
            }
            _ => None,
        };
        let base = term(instruction.memory_base(), 1)?;
        let index = term(instruction.memory_index(), instruction.memory_index_scale())?;
        self.actions.push(Action::Sum { to, terms: [base, index], constant });
        Some(())
    }
}

/// `ah` and its like are what a missing prefix makes of `spl` and its like, and never meant.
fn part(register: Register) -> Option<Part> {
    let first = match register {
        Register::AH | Register::CH | Register::DH | Register::BH => return None,
        _ if register.is_gpr() => 0,
        _ if register.is_xmm() => XMM0,
        _ => return None,
    };
    Some(Part::new(first + register.full_register().number() as u8, register.size() as u8))
}

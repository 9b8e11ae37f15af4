//! What the counted instructions were.

use super::callgrind::Count;
use crate::table::{Row, number, ratio};
use bench_corpus::report::Symbol;
use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

/// A module's code, and how often each instruction of it ran.
pub(crate) struct Counted<'a> {
    /// What made the code.
    pub(crate) compiler: &'a str,
    /// The code.
    pub(crate) text: &'a [u8],
    /// The functions in it.
    pub(crate) functions: &'a [Symbol],
    /// In order of offset.
    pub(crate) counts: &'a [Count],
}

impl Counted<'_> {
    pub(super) fn counts_of(&self, function: &Symbol) -> &[Count] {
        let index = |limit| self.counts.partition_point(|&(offset, _)| offset < limit);
        &self.counts[index(function.offset)..index(function.offset + function.bytes)]
    }

    pub(super) fn instruction(&self, offset: usize) -> Instruction {
        Decoder::with_ip(64, &self.text[offset..], offset as u64, DecoderOptions::NONE).decode()
    }

    /// What the second of two compilers executed, over what the first did.
    pub(crate) fn compare(sides: &[Self; 2]) -> Row {
        let [first, second] = sides.each_ref().map(|side| Executed::sum(side, side.counts));
        let mut row = vec![
            number(format!("{}, millions", sides[0].compiler), first.instructions / 1e6, 1),
            ratio("instructions", second.instructions / first.instructions),
            ratio("memory accesses", second.accesses / first.accesses),
        ];
        row.extend(Executed::side_by_side([&first, &second], 1e3 / first.instructions));
        row
    }
}

/// Totals of what was executed.
#[derive(Default)]
pub(super) struct Executed {
    pub(super) instructions: f64,
    /// An instruction that reads and writes one address counts once, as in Valgrind.
    pub(super) accesses: f64,
    moves: f64,
    /// Accesses to the frame: spills, saved registers and stack arguments.
    frame_loads: f64,
    frame_stores: f64,
    jumps: f64,
}

impl Executed {
    pub(super) fn sum(code: &Counted<'_>, counts: &[Count]) -> Self {
        let (mut total, mut factory) = (Self::default(), InstructionInfoFactory::new());
        for &(offset, count) in counts {
            let (instruction, count) = (code.instruction(offset), count as f64);
            total.instructions += count;
            let accesses = factory.info(&instruction).used_memory();
            total.accesses += count * accesses.len() as f64;
            if instruction.memory_base() == Register::RSP {
                match accesses.first().map(|memory| memory.access()) {
                    Some(OpAccess::Read) => total.frame_loads += count,
                    Some(_) => total.frame_stores += count,
                    None => {}
                }
            } else if is_move(&instruction) {
                total.moves += count;
            } else if instruction.is_jmp_short_or_near() {
                total.jumps += count;
            }
        }
        total
    }

    /// What the allocator has a hand in, for Ion and then for Phinch, multiplied by `scale`.
    pub(super) fn side_by_side(sides: [&Self; 2], scale: f64) -> Row {
        let [ion, phinch] = sides.map(|it| [it.moves, it.frame_loads, it.frame_stores, it.jumps]);
        let pairs = ["moves", "loads", "stores", "jumps"].into_iter().zip(ion).zip(phinch);
        pairs
            .flat_map(|((kind, ion), phinch)| {
                [number(kind, ion * scale, 0), number("→", phinch * scale, 0)]
            })
            .collect()
    }
}

/// A copy of a whole register. A narrower one is an extension that the program asked for.
fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::{Mov, Movapd, Movaps, Movdqa, Vmovapd, Vmovaps, Vmovdqa};
    matches!(instruction.mnemonic(), Mov | Movaps | Movapd | Movdqa | Vmovaps | Vmovapd | Vmovdqa)
        && instruction.op_kinds().all(|kind| kind == OpKind::Register)
        && instruction.op0_register().size() >= 8
        && instruction.op1_register() != Register::RSP
        && instruction.op0_register() != Register::RSP
}

//! How often each generated instruction runs. Callgrind counts; decoding tells what was counted.

use super::image::Image;
use crate::engine::{self, Engine};
use crate::table::{Row, number, ratio};
use anyhow::{Context, Result, ensure};
use bench_corpus::report::Symbol;
use bench_corpus::{Invocation, Scale, Workload, data};
use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

/// An offset into the module's code, and how often the instruction there ran.
pub type Count = (usize, u64);

#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    pub(super) output: String,
    /// In order of offset. The host's own code is left out.
    pub(super) counts: Vec<Count>,
}

impl Profile {
    pub(super) fn take(engine: &Engine, image: &Image, workload: &Workload) -> Result<Self> {
        ensure!(cfg!(target_arch = "x86_64"), "counting needs an x86-64 machine");
        let invocation = workload.invocation(Scale::Counted);
        let inputs =
            (&image.bytes, &invocation, engine::host_fingerprint()?, include_str!("profile.rs"));
        let name = format!("{}-{}.json", workload.name, image.side.name());
        let path = data::cached("profiles", &name, inputs, |path| {
            eprintln!("counting {} on {:?}", workload.name, image.side);
            let profile =
                Self::count(engine, image, &invocation, &path.with_added_extension("callgrind"))?;
            data::write(path, serde_json::to_vec(&profile)?)
        })?;
        Ok(serde_json::from_slice(&data::read(&path)?)?)
    }

    fn count(engine: &Engine, image: &Image, invocation: &Invocation, dump: &Path) -> Result<Self> {
        let ran = engine::run_with(callgrind(&engine.binary, dump), &image.path, invocation)?;
        let counts =
            take_counts(dump, ran.text_address..ran.text_address + image.layout.text_bytes)?;
        Ok(Self { output: ran.output, counts })
    }
}

/// A module's code, and how often each instruction of it ran.
pub struct Counted<'a> {
    /// What made the code.
    pub compiler: &'a str,
    /// The code.
    pub text: &'a [u8],
    /// The functions in it.
    pub functions: &'a [Symbol],
    /// In order of offset.
    pub counts: &'a [Count],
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
    pub fn compare(sides: &[Self; 2]) -> Row {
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

/// A command that runs `binary` under Callgrind, which writes `dump` when it ends.
pub fn callgrind(binary: &Path, dump: &Path) -> Command {
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--tool=callgrind", "--quiet", "--dump-instr=yes", "--dump-line=no"])
        .args(["--compress-pos=no", "--compress-strings=no"])
        .arg(format!("--callgrind-out-file={}", dump.display()).replace('%', "%%"))
        .arg(binary);
    valgrind
}

/// Reads the counts of the generated code at the addresses `text`, and removes the dump.
pub fn take_counts(dump: &Path, text: Range<usize>) -> Result<Vec<Count>> {
    let counts = parse(&String::from_utf8_lossy(&data::read(dump)?), text)
        .context("cannot read Callgrind's output")?;
    fs::remove_file(dump)?;
    ensure!(!counts.is_empty(), "Callgrind saw no generated code");
    Ok(counts)
}

/// Sums the lines `ADDRESS COUNT` for addresses in `text`. Callgrind knows no object for generated
/// code; in the objects that it knows, addresses are relative and could fall in `text` by chance.
fn parse(dump: &str, text: Range<usize>) -> Option<Vec<Count>> {
    let mut counts = BTreeMap::new();
    let mut generated = false;
    let mut lines = dump.lines();
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            generated = object == "???";
        } else if line.starts_with("calls=") {
            lines.next(); // What the callee executed.
        } else if let (true, Some(line)) = (generated, line.strip_prefix("0x")) {
            let (address, count) = line.split_once(' ')?;
            let address = usize::from_str_radix(address, 16).ok()?;
            if text.contains(&address) {
                *counts.entry(address - text.start).or_default() +=
                    count.trim().parse::<u64>().ok()?;
            }
        }
    }
    Some(counts.into_iter().collect())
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

#[cfg(test)]
mod tests {
    #[test]
    fn only_generated_code_is_counted_and_calls_are_not_counted_twice() {
        let dump = "ob=/lib/libc.so\n0x1004 9\nob=???\n0x1004 2\ncalls=1 0x1008\n0x1004 70\n\
                    0x1008 5\n0x1004 1\n0x2000 4\n";
        assert_eq!(super::parse(dump, 0x1000..0x2000), Some(vec![(4, 3), (8, 5)]));
    }
}

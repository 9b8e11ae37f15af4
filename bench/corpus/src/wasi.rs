//! As much of WASI preview 1 as the workloads need: arguments and the standard streams.
//!
//! There are no files, and the clock and the random numbers are fixed sequences, so that every run
//! executes the same instructions. Nothing here depends on an engine.

use crate::Invocation;
use std::ops::Range;

type Errno = u16;
type Outcome = Result<(), Errno>;

const BAD_DESCRIPTOR: Errno = 8;
const BAD_ADDRESS: Errno = 21;
const NOT_IMPLEMENTED: Errno = 52;

/// A call's body. It takes the linear memory and the arguments, zero-extended.
pub type Call = fn(&mut Wasi, &mut [u8], &[u64]) -> Outcome;

/// The world as one run of a program sees it.
#[derive(Default)]
pub struct Wasi {
    /// The command line, with the program's name first.
    pub arguments: Vec<String>,
    /// What is left of standard input.
    pub stdin: Vec<u8>,
    /// What has been written to standard output.
    pub stdout: Vec<u8>,
    /// What has been written to standard error.
    pub stderr: Vec<u8>,
    nanoseconds: u64,
}

/// The call of this name. `proc_exit` does not return, so it is the engine's to provide.
pub fn lookup(name: &str) -> Call {
    match name {
        "args_get" => Wasi::args_get,
        "args_sizes_get" => Wasi::args_sizes_get,
        "clock_time_get" => Wasi::clock_time_get,
        "environ_get" | "fd_close" | "fd_fdstat_set_flags" | "sched_yield" => |_, _, _| Ok(()),
        "environ_sizes_get" => |_, memory, arguments| {
            store(memory, arguments[0], &[0; 4])?;
            store(memory, arguments[1], &[0; 4])
        },
        "fd_fdstat_get" => |_, memory, arguments| describe_stream::<24>(memory, arguments),
        "fd_filestat_get" => |_, memory, arguments| describe_stream::<64>(memory, arguments),
        "fd_prestat_get" => |_, _, _| Err(BAD_DESCRIPTOR),
        "fd_read" => Wasi::fd_read,
        "fd_write" => Wasi::fd_write,
        "random_get" => |_, memory, arguments| {
            let bytes: Vec<u8> = (0..arguments[1]).map(|at| (at * 167 + 13) as u8).collect();
            store(memory, arguments[0], &bytes)
        },
        _ => |_, _, _| Err(NOT_IMPLEMENTED),
    }
}

impl Wasi {
    /// The world at the start of a run.
    pub fn new(invocation: Invocation) -> Self {
        Self {
            arguments: invocation.arguments,
            stdin: invocation.stdin.into_bytes(),
            ..Self::default()
        }
    }

    fn args_sizes_get(&mut self, memory: &mut [u8], arguments: &[u64]) -> Outcome {
        let bytes: usize = self.arguments.iter().map(|text| text.len() + 1).sum();
        store_word(memory, arguments[0], self.arguments.len() as u64)?;
        store_word(memory, arguments[1], bytes as u64)
    }

    fn args_get(&mut self, memory: &mut [u8], arguments: &[u64]) -> Outcome {
        let mut at = arguments[1];
        for (index, text) in (0..).zip(&self.arguments) {
            store_word(memory, arguments[0] + 4 * index, at)?;
            store(memory, at, format!("{text}\0").as_bytes())?;
            at += text.len() as u64 + 1;
        }
        Ok(())
    }

    fn clock_time_get(&mut self, memory: &mut [u8], arguments: &[u64]) -> Outcome {
        self.nanoseconds += 1000;
        store(memory, arguments[2], &self.nanoseconds.to_le_bytes())
    }

    fn fd_read(&mut self, memory: &mut [u8], arguments: &[u64]) -> Outcome {
        if arguments[0] != 0 {
            return Err(BAD_DESCRIPTOR);
        }
        let mut total = 0;
        for index in 0..arguments[2] {
            let buffer = buffer(memory, arguments[1] + 8 * index)?;
            let length = buffer.len().min(self.stdin.len() - total);
            memory[buffer][..length].copy_from_slice(&self.stdin[total..][..length]);
            total += length;
        }
        self.stdin.drain(..total);
        store_word(memory, arguments[3], total as u64)
    }

    fn fd_write(&mut self, memory: &mut [u8], arguments: &[u64]) -> Outcome {
        let stream = match arguments[0] {
            1 => &mut self.stdout,
            2 => &mut self.stderr,
            _ => return Err(BAD_DESCRIPTOR),
        };
        let before = stream.len();
        for index in 0..arguments[2] {
            stream.extend_from_slice(&memory[buffer(memory, arguments[1] + 8 * index)?]);
        }
        store_word(memory, arguments[3], (stream.len() - before) as u64)
    }
}

/// Answers with a record of zeros: a stream of no known type, with no flags.
fn describe_stream<const BYTES: usize>(memory: &mut [u8], arguments: &[u64]) -> Outcome {
    match arguments[0] {
        0..=2 => store(memory, arguments[1], &[0; BYTES]),
        _ => Err(BAD_DESCRIPTOR),
    }
}

fn span(memory: &[u8], start: u64, length: usize) -> Result<Range<usize>, Errno> {
    let range = start as usize..start as usize + length;
    (range.end <= memory.len()).then_some(range).ok_or(BAD_ADDRESS)
}

/// The bytes that the address and length stored at `at` stand for.
fn buffer(memory: &[u8], at: u64) -> Result<Range<usize>, Errno> {
    let (words, _) = memory[span(memory, at, 8)?].as_chunks();
    let [start, length] = [words[0], words[1]].map(u32::from_le_bytes);
    span(memory, start.into(), length as usize)
}

fn store(memory: &mut [u8], at: u64, bytes: &[u8]) -> Outcome {
    let range = span(memory, at, bytes.len())?;
    memory[range].copy_from_slice(bytes);
    Ok(())
}

fn store_word(memory: &mut [u8], at: u64, word: u64) -> Outcome {
    store(memory, at, &(word as u32).to_le_bytes())
}

//! [`Code`] as bytes, for a cache.
//!
//! The bytes are a signature, the version, every field in order, and a CRC-32 of all that. Only the
//! release that wrote them reads them, so the fields can change freely between releases.

use crate::backend::support;
use crate::code::{Assumptions, Code, InlinedCall, Metadata, Needs, Part, Relocation, Symbol};
use crate::convention::Convention;
use crate::foreign::{Call, FrameStep, Tables as ForeignTables, Trap};
use crate::frame::Frame;
use crate::state::StateField;
use crate::tables::{self, CallArea, Landing, Tables};
use crate::target::Target;
use phinch_hir::{FuncId, Inst, Repr, TrapCode};
use std::fmt;

const SIGNATURE: &[u8] = b"Phinch code\0";
/// Raise the last number if the fields, the tables or the contract with the loader change within a
/// release.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+2");

/// Why bytes are not [`Code`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnreadableCode {
    /// They were never code.
    NotCode,
    /// They are cut short, or have changed.
    Damaged,
    /// This other version wrote them.
    OtherVersion(String),
}

impl fmt::Display for UnreadableCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotCode => f.write_str("the bytes are not Phinch's code"),
            Self::Damaged => f.write_str("the saved code is damaged"),
            Self::OtherVersion(other) => {
                write!(
                    f,
                    "the code was saved by Phinch {}, and this is {VERSION}",
                    other.escape_debug()
                )
            }
        }
    }
}

impl std::error::Error for UnreadableCode {}

impl Code {
    /// Bytes from which [`from_bytes`](Self::from_bytes) makes this again. Equal code gives equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = SIGNATURE.to_vec();
        Box::<str>::from(VERSION).save(&mut bytes);
        self.target.save(&mut bytes);
        self.save(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave in this version of Phinch. Installing it refuses
    /// code for another target or for a newer processor.
    ///
    /// The checksum finds accidents and not forgery, so the result [needs trust](Self::needs_trust).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, UnreadableCode> {
        if !bytes.starts_with(SIGNATURE) {
            return Err(UnreadableCode::NotCode);
        }
        let is_whole =
            |(content, sum): &(&[u8], &[u8; 4])| crc32fast::hash(content).to_le_bytes() == **sum;
        let content =
            bytes.split_last_chunk().filter(is_whole).and_then(|it| it.0.get(SIGNATURE.len()..));
        let mut source =
            Source { bytes: content.ok_or(UnreadableCode::Damaged)?, convention: None };
        let version = Box::<str>::read(&mut source).ok_or(UnreadableCode::Damaged)?;
        if *version != *VERSION {
            return Err(UnreadableCode::OtherVersion(version.into()));
        }
        source.convention = Target::read(&mut source).map(|target| support(target).convention);
        let code = Self::read(&mut source).filter(|_| source.bytes.is_empty());
        code.ok_or(UnreadableCode::Damaged)
    }
}

struct Source<'a> {
    bytes: &'a [u8],
    /// That of the target, which comes before the fields.
    convention: Option<&'static Convention>,
}

trait Saved: Sized {
    fn save(&self, to: &mut Vec<u8>);
    fn read(from: &mut Source<'_>) -> Option<Self>;
}

/// Saves each field. One that is left out is an error here.
macro_rules! fields {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Saved for $name {
            fn save(&self, to: &mut Vec<u8>) {
                $(self.$field.save(to);)*
            }

            fn read(from: &mut Source<'_>) -> Option<Self> {
                Some(Self { $($field: Saved::read(from)?),* })
            }
        }
    )*};
}

fields! {
    Code {
        name, target, is_modern, is_shared, bytes, instruction_bytes, needs, assumed, relocations,
        metadata, unwind_program, foreign
    }
    ForeignTables { traps, calls, landings, positions, stack_memory, frame_bytes, prologue }
    Trap { offset, code, position }
    Call { return_offset, position, first_landing, landing_count }
    Metadata { function, whole_frame, lean_frame, has_references, tables, inlined_calls }
    InlinedCall { offset, function, inst, position }
    Frame { size, popped, growth, return_address, epilogue, saved, convention }
    Tables { sites, records, origins, landings }
    Landing { area, handler, invalidated }
    CallArea { popped, results_start, results_end }
    Relocation { offset, symbol, trailing_bytes }
    Assumptions { functions, shapes }
}

/// Saves a value as another, which the second expression turns back, or refuses.
macro_rules! by_way_of {
    ($($name:ty as $other:ty: |$own:ident| $there:expr, |$read:pat_param| $back:expr;)*) => {$(
        impl Saved for $name {
            fn save(&self, to: &mut Vec<u8>) {
                let $own = self;
                <$other>::save(&$there, to);
            }

            fn read(from: &mut Source<'_>) -> Option<Self> {
                let $read = <$other>::read(from)?;
                $back
            }
        }
    )*};
}

const FIELDS: [StateField; 5] = [
    StateField::HeapTop,
    StateField::HeapEnd,
    StateField::ClassParents,
    StateField::Interrupted,
    StateField::StackLimit,
];

by_way_of! {
    u32 as u64: |it| (*it).into(), |number| number.try_into().ok();
    bool as u8: |it| (*it).into(), |byte| (byte < 2).then_some(byte == 1);
    [u64; 2] as (u64, u64): |it| (*it).into(), |pair| Some(pair.into());
    Box<str> as Vec<u8>: |it| it.as_bytes().into(), |bytes| String::from_utf8(bytes).ok().map(Into::into);
    Target as Box<str>: |it| it.triple().into(), |name| name.parse().ok();
    // No index is the largest number.
    FuncId as u32: |it| it.index() as u32, |index| (index < u32::MAX).then(|| Self::new(index as usize));
    Inst as u32: |it| it.index() as u32, |index| (index < u32::MAX).then(|| Self::new(index as usize));
    Needs as ((bool, u64), Option<Option<Inst>>):
        |it| ((it.fault_handler, it.null), it.runtime.map(|need| need.1)),
        |((fault_handler, null), runtime)| {
            let runtime = runtime.map(|inst| ("did when it was saved", inst));
            Some(Self { trust: true, null, fault_handler, runtime })
        };
    Symbol as (u8, u32):
        |it| match *it {
            Self::State(field) => (0, field as u32),
            Self::Service => (1, 0),
            Self::Callee(function) => (2, function.index() as u32),
            Self::Address(function) => (3, function.index() as u32),
            Self::Word(function) => (4, function.index() as u32),
            Self::TableEntry(function) => (5, function.index() as u32),
        },
        |(sort, number)| match sort {
            0 => FIELDS.into_iter().find(|&field| field as u32 == number).map(Self::State),
            1 => Some(Self::Service),
            2 if number < u32::MAX => Some(Self::Callee(FuncId::new(number as usize))),
            3 if number < u32::MAX => Some(Self::Address(FuncId::new(number as usize))),
            4 if number < u32::MAX => Some(Self::Word(FuncId::new(number as usize))),
            5 if number < u32::MAX => Some(Self::TableEntry(FuncId::new(number as usize))),
            _ => None,
        };
    TrapCode as u32: |it| tables::number_of_trap(*it) as u32, |number| tables::trap_numbered(number as usize);
    Box<ForeignTables> as ForeignTables: |it| **it, |tables| Some(Box::new(tables));
    FrameStep as (u8, (u8, u32)):
        |it| match *it {
            Self::Pushed => (0, (0, 0)),
            Self::Chained => (1, (0, 0)),
            Self::Saved { register, is_float, below } => (2 + u8::from(is_float), (register, below)),
        },
        |(sort, (register, below))| match sort {
            0 => Some(Self::Pushed),
            1 => Some(Self::Chained),
            2 | 3 => Some(Self::Saved { register, is_float: sort == 3, below }),
            _ => None,
        };
    Part as (u8, u8):
        |it| match *it {
            Self::Parameter(repr) => (0, repr as u8),
            Self::Result(repr) => (1, repr as u8),
            Self::End { can_collect, is_tail, is_variadic } => {
                (2, u8::from(can_collect) | u8::from(is_tail) << 1 | u8::from(is_variadic) << 2)
            }
        },
        |(sort, bits)| match (sort, Repr::ALL.get(usize::from(bits)).copied()) {
            (0, repr) => repr.map(Self::Parameter),
            (1, repr) => repr.map(Self::Result),
            (2, _) => {
                let [can_collect, is_tail, is_variadic] = [1, 2, 4].map(|bit| bits & bit != 0);
                Some(Self::End { can_collect, is_tail, is_variadic })
            }
            _ => None,
        };
}

impl Saved for &'static Convention {
    fn save(&self, _: &mut Vec<u8>) {}

    fn read(from: &mut Source<'_>) -> Option<Self> {
        from.convention
    }
}

impl Saved for u8 {
    fn save(&self, to: &mut Vec<u8>) {
        to.push(*self);
    }

    fn read(from: &mut Source<'_>) -> Option<Self> {
        from.bytes.split_off_first().copied()
    }
}

impl Saved for u64 {
    fn save(&self, to: &mut Vec<u8>) {
        tables::write(to, *self);
    }

    fn read(from: &mut Source<'_>) -> Option<Self> {
        let mut number = 0;
        for shift in (0..Self::BITS).step_by(7) {
            let byte = u8::read(from)?;
            number |= Self::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

impl<A: Saved, B: Saved> Saved for (A, B) {
    fn save(&self, to: &mut Vec<u8>) {
        self.0.save(to);
        self.1.save(to);
    }

    fn read(from: &mut Source<'_>) -> Option<Self> {
        Some((A::read(from)?, B::read(from)?))
    }
}

impl<T: Saved> Saved for Option<T> {
    fn save(&self, to: &mut Vec<u8>) {
        self.is_some().save(to);
        self.iter().for_each(|it| it.save(to));
    }

    fn read(from: &mut Source<'_>) -> Option<Self> {
        Some(if bool::read(from)? { Some(T::read(from)?) } else { None })
    }
}

fn save_list(items: &[impl Saved], to: &mut Vec<u8>) {
    (items.len() as u64).save(to);
    items.iter().for_each(|item| item.save(to));
}

impl<T: Saved> Saved for Vec<T> {
    fn save(&self, to: &mut Vec<u8>) {
        save_list(self, to);
    }

    /// Each item takes a byte at least, so a false count asks for no more memory than there are bytes.
    fn read(from: &mut Source<'_>) -> Option<Self> {
        (0..u64::read(from)?).map(|_| T::read(from)).collect()
    }
}

impl<T: Saved> Saved for Box<[T]> {
    fn save(&self, to: &mut Vec<u8>) {
        save_list(self, to);
    }

    fn read(from: &mut Source<'_>) -> Option<Self> {
        Vec::read(from).map(Into::into)
    }
}

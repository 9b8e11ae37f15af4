//! All that the interpreter needs from the world outside it.

use std::fmt;

use super::Datum;
use crate::entity::{Class, FuncId, Kind, ObjectId, Value};
use crate::ir::{Function, TrapCode};
use crate::types::{Repr, Type};

/// Why a run ended without a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The program trapped.
    Trap(TrapCode),
    /// The run took more steps than [`Interpreter::set_fuel`](crate::Interpreter::set_fuel) allows.
    OutOfFuel,
    /// The program did something that has no meaning, such as refine a value to a type that it
    /// does not have. Compiled code might do anything.
    Invalid(String),
    /// The host does not offer what the program needs.
    Unsupported(String),
    /// This object, or null, was thrown. A host or a runtime gives this to throw, and gets it if
    /// nothing catches it. Here it is no root, so pass it on before anything collects.
    Throw(u64),
}

impl From<TrapCode> for Stop {
    fn from(code: TrapCode) -> Self {
        Self::Trap(code)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trap(code) => write!(f, "trap: {code}"),
            Self::OutOfFuel => write!(f, "out of fuel"),
            Self::Invalid(what) => write!(f, "{what}"),
            Self::Unsupported(what) => write!(f, "the host does not provide {what}"),
            Self::Throw(_) => write!(f, "an exception was not caught"),
        }
    }
}

impl std::error::Error for Stop {}

/// The interpreter's references. A host that collects must keep each alive, and update it.
#[derive(Debug)]
pub struct Roots<'a> {
    pub(super) slots: &'a mut [Option<Datum>],
}

impl Roots<'_> {
    /// Every reference but null, immortal objects and the bases of field addresses included.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        self.slots.iter_mut().flatten().filter_map(Datum::root_mut)
    }
}

fn unsupported<T>(what: &str) -> Result<T, Stop> {
    Err(Stop::Unsupported(what.into()))
}

/// Where the default [`Host::function_address`] puts function 0.
const FUNCTIONS: u64 = 0x7f00_0000_0000;

/// Memory, objects and runtime functions, for an [`Interpreter`](crate::Interpreter).
///
/// Every method has a default, so a host has only what its programs use, and `()` is the host that
/// has nothing. A method that is given [`Roots`] may collect. Its other arguments are copies, which
/// are not updated: like a compiled callee, it roots those that it needs.
#[allow(unused_variables)]
pub trait Host {
    /// Reads 1, 2, 4 or 8 little-endian bytes. `base` is the object that the address is in, if the
    /// program reached it through an object or a field address.
    fn load(&mut self, base: Option<u64>, address: u64, bytes: u8) -> Result<u64, Stop> {
        unsupported("memory")
    }

    /// Writes the low 1, 2, 4 or 8 bytes of `value`. `base` is as for [`load`](Self::load).
    fn store(
        &mut self,
        base: Option<u64>,
        address: u64,
        bytes: u8,
        value: Datum,
    ) -> Result<(), Stop> {
        unsupported("memory")
    }

    /// Reads the 4 bytes of a compressed reference, and returns the whole one.
    fn load_compressed(&mut self, base: Option<u64>, address: u64) -> Result<u64, Stop> {
        unsupported("compressed references")
    }

    /// Writes a reference, compressed to 4 bytes.
    fn store_compressed(
        &mut self,
        base: Option<u64>,
        address: u64,
        reference: u64,
    ) -> Result<(), Stop> {
        unsupported("compressed references")
    }

    /// Sets aside `bytes` of stack memory, aligned to 16.
    fn push_stack(&mut self, bytes: u32) -> Result<u64, Stop> {
        unsupported("stack slots")
    }

    /// Makes roots of the first words of the stack memory that was just set aside at `address`,
    /// until it is given back.
    fn trace_stack(&mut self, address: u64, references: u32) -> Result<(), Stop> {
        unsupported("references in stack memory")
    }

    /// Gives back the stack memory at `address`, which is the latest that is still set aside.
    fn pop_stack(&mut self, address: u64) {}

    /// Makes an object, as [`Op::New`](crate::Op::New) describes.
    fn allocate(
        &mut self,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
        roots: Roots<'_>,
    ) -> Result<u64, Stop> {
        unsupported("a heap")
    }

    /// Boxes `value` as an object of `kind`. It must not collect if the kind is immortal.
    fn box_value(&mut self, kind: Kind, value: Datum, roots: Roots<'_>) -> Result<u64, Stop> {
        unsupported("boxes")
    }

    /// The primitive in a box.
    fn unbox(&mut self, repr: Repr, object: u64) -> Result<Datum, Stop> {
        unsupported("boxes")
    }

    /// The narrowest type of an object that is not null: [`Types::object_type`] for a known
    /// object, and otherwise [`Types::instance_type`].
    ///
    /// [`Types::object_type`]: crate::Types::object_type
    /// [`Types::instance_type`]: crate::Types::instance_type
    fn type_of(&mut self, object: u64) -> Result<Type, Stop> {
        unsupported("objects")
    }

    /// The reference to a known object.
    fn object(&mut self, object: ObjectId) -> Result<u64, Stop> {
        unsupported("known objects")
    }

    /// Runs a function that has no body in the module. It must not collect unless the function's
    /// signature says that it can.
    fn call(
        &mut self,
        callee: FuncId,
        arguments: &[Datum],
        roots: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        unsupported("runtime functions")
    }

    /// The `ptr` that stands for a function.
    fn function_address(&mut self, function: FuncId) -> Result<u64, Stop> {
        Ok(FUNCTIONS + function.index() as u64)
    }

    /// The function that a `ptr` stands for.
    fn function_at(&mut self, address: u64) -> Option<FuncId> {
        u32::try_from(address.checked_sub(FUNCTIONS)?).ok().map(FuncId)
    }

    /// Runs a `poll`.
    fn poll(&mut self, roots: Roots<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// Finishes `function` after an [`Exit::Deoptimize`](crate::Exit::Deoptimize), and returns
    /// its results.
    fn deoptimize(
        &mut self,
        function: FuncId,
        id: u32,
        state: &[Datum],
        roots: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        unsupported("a handler for `deoptimize`")
    }

    /// What to throw in place of a trap that has happened under a `try_call`, if anything.
    fn exception_for(&mut self, trap: TrapCode, roots: Roots<'_>) -> Option<u64> {
        None
    }

    /// How often the function has been invalidated. If that changes during a call or a poll that
    /// carries a frame, it leaves by that frame.
    fn invalidations(&mut self, function: FuncId) -> u64 {
        0
    }

    /// Hears of each value that is assigned, for tracing and profiling.
    #[inline]
    fn observe(&mut self, func: &Function, value: Value, datum: Datum) {}
}

impl Host for () {}

//! A host made of ordinary Rust values, in which no program can do harm.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use super::machine::invalid;
use super::{Datum, Host, Roots, Stop, packed};
use crate::entity::{Class, FuncId, Kind, ObjectId};
use crate::ir::{Environment, TrapCode};
use crate::types::{Repr, Type};

// An object's address is a flag, then its number from bit 32, then an offset. Mortal objects get
// new numbers in each collection, so that a stale reference is caught rather than followed.
const MORTAL: u64 = 1 << 63;
const IMMORTAL: u64 = 1 << 62;
const NUMBERS: u64 = (1 << 30) - 1;
/// Where stack slots start. Lower addresses fault.
const STACK: u64 = 1 << 16;
const STACK_LIMIT: usize = 64 << 20;
const HEAP_LIMIT: usize = 1 << 30;
/// What an immortal box that cannot be packed costs, with its entry in the table of them.
const INTERNED_BYTES: usize = 192;
const FIRST_COLLECTION: usize = 1 << 20;

#[derive(Debug)]
struct Object {
    ty: Type,
    references: usize,
    /// Whether each word of references holds two compressed ones.
    is_compressed: bool,
    bytes: Box<[u8]>,
}

impl Object {
    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

type RuntimeFunction<'a> = Box<dyn FnMut(&[Datum]) -> Result<Vec<Datum>, Stop> + 'a>;

/// A [`Host`] with a moving heap and checked memory, all in safe code.
///
/// An access outside an object or the stack slots traps, and a stale reference stops the run.
/// The heap holds up to 1 GiB. An immortal box takes none of it, unless its primitive needs more
/// than 56 bits; such a box is never freed.
pub struct Sandbox<'a> {
    env: &'a Environment,
    stack: Vec<u8>,
    /// The bytes of `stack` that hold references.
    traced: Vec<Range<usize>>,
    mortal: Vec<Object>,
    /// The number of `mortal[0]`.
    first_number: u64,
    heap_bytes: usize,
    next_collection: usize,
    /// The known objects, and then the boxes of immortal kinds that cannot be packed.
    immortal: Vec<Object>,
    interned: HashMap<(Kind, u64), u64>,
    /// A compressed mortal reference is the high half of the whole one. Any other is an index here.
    compressed: Vec<u64>,
    compressed_index: HashMap<u64, u32>,
    functions: HashMap<FuncId, RuntimeFunction<'a>>,
    stress: bool,
    collections: u64,
}

impl<'a> Sandbox<'a> {
    /// A sandbox with an empty heap. Each known object is there, with no fields.
    pub fn new(env: &'a Environment) -> Self {
        let known = env.types().objects().map(|object| env.types().object_type(object));
        Self {
            env,
            stack: Vec::new(),
            traced: Vec::new(),
            mortal: Vec::new(),
            first_number: 0,
            heap_bytes: 0,
            next_collection: FIRST_COLLECTION,
            immortal: known
                .map(|ty| Object { ty, references: 0, is_compressed: false, bytes: Box::default() })
                .collect(),
            interned: HashMap::new(),
            compressed: vec![0],
            compressed_index: HashMap::from([(0, 0)]),
            functions: HashMap::new(),
            stress: false,
            collections: 0,
        }
    }

    /// Whether to collect, and so move every object, at each allocation, poll and runtime call.
    pub fn set_gc_stress(&mut self, stress: bool) {
        self.stress = stress;
    }

    /// Supplies a runtime function.
    pub fn provide(
        &mut self,
        id: FuncId,
        function: impl FnMut(&[Datum]) -> Result<Vec<Datum>, Stop> + 'a,
    ) {
        self.functions.insert(id, Box::new(function));
    }

    /// How many times the collector has run.
    pub fn collections(&self) -> u64 {
        self.collections
    }

    fn mortal_index(&self, address: u64) -> usize {
        ((address >> 32).wrapping_sub(self.first_number) & NUMBERS) as usize
    }

    fn mortal_address(&self, index: usize) -> u64 {
        MORTAL | ((self.first_number + index as u64) & NUMBERS) << 32
    }

    fn object_at(&mut self, address: u64) -> Result<&mut Object, Stop> {
        let index = self.mortal_index(address);
        let object = match address & (MORTAL | IMMORTAL) {
            MORTAL => self.mortal.get_mut(index),
            IMMORTAL => self.immortal.get_mut((address >> 32 & NUMBERS) as usize),
            _ => None,
        };
        object.map_or_else(|| invalid(format!("no object is at {address:#x}, or it has moved")), Ok)
    }

    fn memory(&mut self, base: Option<u64>, address: u64, bytes: u8) -> Result<&mut [u8], Stop> {
        let in_heap = (address & (MORTAL | IMMORTAL) != 0).then_some(address >> 32 << 32);
        let (start, region) = match base.or(in_heap) {
            Some(object) => (object, &mut *self.object_at(object)?.bytes),
            None => (STACK, self.stack.as_mut_slice()),
        };
        let offset = usize::try_from(address.wrapping_sub(start)).ok();
        let found = offset.and_then(|offset| region.get_mut(offset..)?.get_mut(..bytes.into()));
        found.ok_or(TrapCode::OutOfBounds.into())
    }

    /// Cheney's algorithm.
    fn collect<'r>(&mut self, roots: impl Iterator<Item = &'r mut u64>) {
        let old_first = self.first_number;
        // Each old object, until it is replaced by its new address.
        let mut old: Vec<Result<Object, u64>> = self.mortal.drain(..).map(Ok).collect();
        self.first_number += old.len() as u64;
        self.heap_bytes = (self.interned.len() + self.compressed.len() - 1) * INTERNED_BYTES;
        let mut evacuate = |heap: &mut Self, address: u64| {
            let index = ((address >> 32).wrapping_sub(old_first) & NUMBERS) as usize;
            let Some(entry) =
                old.get_mut(index).filter(|_| address & (MORTAL | IMMORTAL) == MORTAL)
            else {
                return address;
            };
            let moved =
                entry.as_ref().err().copied().unwrap_or(heap.mortal_address(heap.mortal.len()));
            if let Ok(object) = std::mem::replace(entry, Err(moved)) {
                heap.heap_bytes += object.size();
                heap.mortal.push(object);
            }
            moved
        };
        roots.for_each(|root| *root = evacuate(self, *root));
        let mut stack = std::mem::take(&mut self.stack);
        for index in 0..self.traced.len() {
            for word in stack[self.traced[index].clone()].as_chunks_mut().0 {
                *word = evacuate(self, u64::from_le_bytes(*word)).to_le_bytes();
            }
        }
        self.stack = stack;
        let mut scanned = 0;
        while let Some(object) = self.mortal.get_mut(scanned) {
            let (count, mut bytes) = (object.references, std::mem::take(&mut object.bytes));
            let size = if object.is_compressed { 4 } else { 8 };
            for held in bytes[..8 * count].chunks_exact_mut(size) {
                let mut word = [0; 8];
                word[8 - size..].copy_from_slice(held);
                word = evacuate(self, u64::from_le_bytes(word)).to_le_bytes();
                held.copy_from_slice(&word[8 - size..]);
            }
            self.mortal[scanned].bytes = bytes;
            scanned += 1;
        }
        self.next_collection = (self.heap_bytes * 2).clamp(FIRST_COLLECTION, HEAP_LIMIT);
        self.collections += 1;
    }
}

impl Host for Sandbox<'_> {
    fn load(&mut self, base: Option<u64>, address: u64, bytes: u8) -> Result<u64, Stop> {
        let object = base.unwrap_or(address & !packed::OFFSET_MASK);
        if let Some(value) = packed::unpack(object) {
            let offset = address.wrapping_sub(object);
            let fits = offset <= 8 - u64::from(bytes);
            let bits = fits.then(|| value.bits() >> (8 * offset) & u64::MAX >> (64 - 8 * bytes));
            return bits.ok_or(TrapCode::OutOfBounds.into());
        }
        let mut word = [0; 8];
        word[..bytes.into()].copy_from_slice(self.memory(base, address, bytes)?);
        Ok(u64::from_le_bytes(word))
    }

    fn store(
        &mut self,
        base: Option<u64>,
        address: u64,
        bytes: u8,
        value: Datum,
    ) -> Result<(), Stop> {
        if packed::unpack(base.unwrap_or(address)).is_some() {
            return invalid("an immortal box cannot be changed");
        }
        self.memory(base, address, bytes)?
            .copy_from_slice(&value.bits().to_le_bytes()[..bytes.into()]);
        Ok(())
    }

    fn load_compressed(&mut self, base: Option<u64>, address: u64) -> Result<u64, Stop> {
        let half = self.load(base, address, 4)?;
        match self.compressed.get(half as usize) {
            Some(&reference) => Ok(reference),
            None if half << 32 & (MORTAL | IMMORTAL) == MORTAL => Ok(half << 32),
            None => invalid(format!("{half:#x} is no compressed reference")),
        }
    }

    fn store_compressed(
        &mut self,
        base: Option<u64>,
        address: u64,
        reference: u64,
    ) -> Result<(), Stop> {
        let half = match self.compressed_index.get(&reference) {
            Some(&index) => index,
            None if reference & (MORTAL | IMMORTAL) == MORTAL => (reference >> 32) as u32,
            None if self.heap_bytes + INTERNED_BYTES >= HEAP_LIMIT => {
                return Err(TrapCode::OutOfMemory.into());
            }
            None => {
                self.heap_bytes += INTERNED_BYTES;
                self.compressed.push(reference);
                *self.compressed_index.entry(reference).or_insert(self.compressed.len() as u32 - 1)
            }
        };
        self.store(base, address, 4, Datum::I32(half as i32))?;
        if let Ok(object) = self.object_at(address >> 32 << 32) {
            object.is_compressed |= (address as u32 as usize) < 8 * object.references;
        }
        Ok(())
    }

    fn push_stack(&mut self, bytes: u32) -> Result<u64, Stop> {
        let start = self.stack.len().next_multiple_of(16);
        if start + bytes as usize > STACK_LIMIT {
            return Err(TrapCode::StackOverflow.into());
        }
        // Not zeros, so that a read of what was never written stands out.
        self.stack.resize(start + bytes as usize, 0xAA);
        Ok(STACK + start as u64)
    }

    fn trace_stack(&mut self, address: u64, references: u32) -> Result<(), Stop> {
        let start = address.wrapping_sub(STACK) as usize;
        let end = start.saturating_add(8 * references as usize);
        self.stack.get(start..end).ok_or(TrapCode::OutOfBounds)?;
        self.traced.push(start..end);
        Ok(())
    }

    fn pop_stack(&mut self, address: u64) {
        self.stack.truncate(address.wrapping_sub(STACK) as usize);
        while self.traced.pop_if(|bytes| bytes.end > self.stack.len()).is_some() {}
    }

    fn allocate(
        &mut self,
        kind: Kind,
        class: Option<Class>,
        references: u64,
        bytes: u64,
        mut roots: Roots<'_>,
    ) -> Result<u64, Stop> {
        let size =
            references.saturating_mul(8).saturating_add(bytes).min(HEAP_LIMIT as u64) as usize;
        if self.stress || self.heap_bytes + size >= self.next_collection {
            self.collect(roots.iter_mut());
        }
        if self.heap_bytes + size >= HEAP_LIMIT {
            return Err(TrapCode::OutOfMemory.into());
        }
        let ty = self.env.types().instance_type(kind, class, true);
        let object = Object {
            ty,
            references: references as usize,
            is_compressed: false,
            bytes: vec![0; size].into(),
        };
        self.heap_bytes += object.size();
        self.mortal.push(object);
        Ok(self.mortal_address(self.mortal.len() - 1))
    }

    fn box_value(&mut self, kind: Kind, value: Datum, roots: Roots<'_>) -> Result<u64, Stop> {
        let ty = self.env.types().kind_type(kind);
        if ty.may_be_mortal() {
            let object = self.allocate(kind, None, 0, 8, roots)?;
            return self.store(Some(object), object, 8, value).map(|()| object);
        }
        // Equal values are one object, as they are when tagged.
        let known = || self.interned.get(&(kind, value.bits())).copied();
        if let Some(object) = packed::pack(value).or_else(known) {
            return Ok(object);
        }
        if self.heap_bytes + INTERNED_BYTES >= HEAP_LIMIT {
            return Err(TrapCode::OutOfMemory.into());
        }
        self.heap_bytes += INTERNED_BYTES;
        let object = IMMORTAL | (self.immortal.len() as u64) << 32;
        self.immortal.push(Object {
            ty,
            references: 0,
            is_compressed: false,
            bytes: value.bits().to_le_bytes().into(),
        });
        self.interned.insert((kind, value.bits()), object);
        Ok(object)
    }

    fn unbox(&mut self, repr: Repr, object: u64) -> Result<Datum, Stop> {
        let ty = self.type_of(object)?;
        if !self.env.types().box_kind(repr).is_some_and(|kind| ty.has_kind(kind)) {
            return invalid(format!("`{}` is not a boxed `{repr}`", self.env.types().display(ty)));
        }
        self.load(Some(object), object, 8).map(|bits| Datum::from_bits(repr, bits))
    }

    fn type_of(&mut self, object: u64) -> Result<Type, Stop> {
        let types = self.env.types();
        match packed::unpack(object).and_then(|value| types.box_kind(value.repr())) {
            Some(kind) => Ok(types.kind_type(kind)),
            None => self.object_at(object).map(|object| object.ty),
        }
    }

    fn object(&mut self, object: ObjectId) -> Result<u64, Stop> {
        Ok(IMMORTAL | (object.index() as u64) << 32)
    }

    fn call(
        &mut self,
        callee: FuncId,
        arguments: &[Datum],
        mut roots: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        let mut arguments = arguments.to_vec();
        if self.stress && self.env.signature_of(callee).can_collect() {
            self.collect(roots.iter_mut().chain(arguments.iter_mut().filter_map(Datum::root_mut)));
        }
        match self.functions.get_mut(&callee) {
            Some(function) => function(&arguments),
            None => Err(Stop::Unsupported(crate::text::function_label(self.env, callee))),
        }
    }

    fn poll(&mut self, mut roots: Roots<'_>) -> Result<(), Stop> {
        if self.stress {
            self.collect(roots.iter_mut());
        }
        Ok(())
    }
}

impl fmt::Debug for Sandbox<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("heap_bytes", &self.heap_bytes).finish_non_exhaustive()
    }
}

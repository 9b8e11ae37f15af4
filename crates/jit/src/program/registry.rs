//! A program's functions and their code: declaring, placing, linking and freeing.
//!
//! A call goes straight to its callee's code, or to the callee's stub while there is none or it is
//! out of reach. Whenever the code changes, the calls to that function are patched, and no others.

use super::body::Body;
use super::mapping::{self, Mapping, link_offset, stub_offset};
use super::perf_map::PerfMap;
use super::space::Space;
use crate::host::{self, FILLER, STUB_BYTES};
use crate::state::Link;
use phinch_codegen::loader::{self, FUNCTION_ALIGNMENT, Relocation, Symbol, label};
use phinch_codegen::{Code, Error, limits};
use phinch_hir::{Environment, FuncId, Signature};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The link and stub of the service. Those of the functions follow.
const SERVICE: usize = 0;
/// Calls that are closer together than this are patched with one change of protection.
const NEARBY_BYTES: usize = 1 << 16;
/// A batch is placed in runs of about this size, so that it can go on in another zone.
const RUN_BYTES: usize = 4 << 20;

fn entry(function: FuncId) -> usize {
    SERVICE + 1 + function.index()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Definition {
    /// Calls go to the runtime.
    Missing,
    /// The address of a C function.
    Native(usize),
    /// The start of a body.
    Compiled(usize),
}

#[derive(Debug)]
pub(super) struct Declared {
    pub(super) name: Box<str>,
    pub(super) signature: Arc<Signature>,
    pub(super) definition: Definition,
}

/// A relocation, after the start of its body.
type Call = (usize, Relocation);

#[derive(Debug)]
pub(super) struct Registry {
    pub(super) mapping: Arc<Mapping>,
    pub(super) functions: Vec<Declared>,
    /// By start.
    pub(super) bodies: BTreeMap<usize, Body>,
    /// Each function, and the start of each body that calls it.
    callers: BTreeSet<(FuncId, u32)>,
    /// The bodies that nothing calls any more, but that may still have frames.
    pub(super) retired: Vec<usize>,
    pub(super) space: Space,
    /// How many zones have stubs, and have given their code area to `space`.
    zones: usize,
    class_parents: Vec<u32>,
    perf_map: Option<PerfMap>,
}

impl Registry {
    pub(super) fn new(mapping: Arc<Mapping>) -> io::Result<Self> {
        let mut registry = Self {
            mapping,
            functions: Vec::new(),
            bodies: BTreeMap::new(),
            callers: BTreeSet::new(),
            retired: Vec::new(),
            space: Space::default(),
            zones: 0,
            class_parents: vec![0],
            perf_map: None,
        };
        registry.mapping.set_link(SERVICE, registry.link_to_runtime());
        registry.open_zone()?;
        Ok(registry)
    }

    /// Takes in whatever the environment has gained.
    pub(super) fn declare(&mut self, env: &Environment) -> Result<(), Error> {
        let (known, count) = (self.functions.len(), env.function_ids().len());
        if count > limits::FUNCTIONS {
            return Err(Error::TooLarge("functions"));
        }
        if count > known {
            let entries = entry(FuncId::new(known))..entry(FuncId::new(count));
            (0..self.zones).try_for_each(|zone| self.add_stubs(zone, entries.clone()))?;
            entries.for_each(|entry| self.mapping.set_link(entry, self.link_to_runtime()));
        }
        let mut signatures = HashMap::new();
        self.functions.extend((known..count).map(FuncId::new).map(|function| {
            let copy = || Arc::new(env.signature_of(function).clone());
            Declared {
                name: env.function_name(function).into(),
                signature: signatures
                    .entry(env.signature_id(function))
                    .or_insert_with(copy)
                    .clone(),
                definition: Definition::Missing,
            }
        }));
        for index in self.class_parents.len() - 1..env.types().classes().len() {
            let parent = env.types().parent(phinch_hir::Class::new(index));
            self.class_parents.push(parent.map_or(0, |it| it.index() as u32 + 1));
        }
        self.mapping.state().class_parents.set(self.class_parents.as_ptr());
        Ok(())
    }

    fn open_zone(&mut self) -> io::Result<()> {
        self.add_stubs(self.zones, SERVICE..entry(FuncId::new(self.functions.len())))?;
        self.space.give(mapping::code_area(self.zones));
        self.zones += 1;
        Ok(())
    }

    fn add_stubs(&self, zone: usize, entries: Range<usize>) -> io::Result<()> {
        let address = |offset| self.mapping.address(offset);
        let range = stub_offset(zone, entries.start)..stub_offset(zone, entries.end);
        self.mapping.write(range, |bytes| {
            for (entry, stub) in entries.zip(bytes.as_chunks_mut::<STUB_BYTES>().0) {
                *stub = host::stub(address(stub_offset(zone, entry)), address(link_offset(entry)));
            }
        })
    }

    fn link_to_runtime(&self) -> Link {
        self.link_to(host::serve as *const () as usize)
    }

    fn link_to(&self, destination: usize) -> Link {
        Link { destination, state: self.mapping.state(), native: 0, stack_words: 0 }
    }

    pub(super) fn signature(&self, function: FuncId) -> Option<&Arc<Signature>> {
        Some(&self.functions.get(function.index())?.signature)
    }

    pub(super) fn label(&self, function: FuncId) -> String {
        let declared = self.functions.get(function.index());
        declared.map_or_else(|| format!("function {}", function.index()), |it| label(&it.name))
    }

    pub(super) fn stub_address(&self, function: FuncId) -> usize {
        self.mapping.address(stub_offset(0, entry(function)))
    }

    pub(super) fn function_of_stub(&self, address: usize) -> Option<FuncId> {
        self.function_of_entry(address, |entry| stub_offset(0, entry))
    }

    /// Gives nothing for the service's link.
    #[inline]
    pub(super) fn function_of_link(&self, link: *const Link) -> Option<FuncId> {
        self.function_of_entry(link.addr(), link_offset)
    }

    #[inline]
    fn function_of_entry(&self, address: usize, offset: fn(usize) -> usize) -> Option<FuncId> {
        let distance = self.mapping.offset_of(address)?.checked_sub(offset(SERVICE + 1))?;
        let stride = offset(1) - offset(0);
        let index = distance / stride;
        (distance % stride == 0 && index < self.functions.len()).then(|| FuncId::new(index))
    }

    /// The body that holds an address, and the offset in it.
    pub(super) fn body_at(&self, address: usize) -> Option<(&Body, u32)> {
        let offset = self.mapping.offset_of(address)?;
        let (_, body) = self.bodies.range(..=offset).next_back()?;
        (offset < body.start + body.bytes).then_some((body, (offset - body.start) as u32))
    }

    /// Places a batch of code side by side. Each has been checked against the declarations.
    pub(super) fn install(&mut self, batch: Vec<Code>) -> Result<(), Error> {
        let (mut rooms, mut replaced) = (Vec::with_capacity(batch.len()), Vec::new());
        let placed = self.take_rooms(&batch, &mut rooms).and_then(|()| {
            replaced.extend(batch.iter().zip(&rooms).map(|(code, room)| {
                (code.function(), self.swap(code.function(), Definition::Compiled(room.start)))
            }));
            Ok(self.copy(&batch, &rooms)?)
        });
        if let Err(error) = placed {
            replaced.into_iter().rev().for_each(|(function, old)| _ = self.swap(function, old));
            rooms.into_iter().for_each(|room| _ = self.space.give(room));
            return Err(error);
        }
        let stale_calls = self.calls_to(&replaced);
        let mut callers = Vec::new();
        for (code, room) in batch.into_iter().zip(&rooms) {
            let body = Body::new(room.start, code);
            callers.extend(body.callees().map(|callee| (callee, room.start as u32)));
            self.bodies.insert(room.start, body);
        }
        match self.callers.is_empty() {
            true => self.callers = callers.into_iter().collect(),
            false => self.callers.extend(callers),
        }
        if let Some(perf_map) = &self.perf_map {
            // A profiler's file is no reason to fail.
            _ = match perf_map.is_ours() {
                true => rooms.into_iter().try_for_each(|room| self.name_bodies(perf_map, room)),
                false => self.open_perf_map(),
            };
        }
        self.relink(&replaced, &stale_calls)
    }

    /// Adds a room for each code to `rooms`, which after an error has those taken so far.
    fn take_rooms(&mut self, batch: &[Code], rooms: &mut Vec<Range<usize>>) -> Result<(), Error> {
        let mut sizes = batch.iter().map(|code| room(code.bytes().len())).peekable();
        while let Some(mut total) = sizes.next() {
            let mut run = vec![total];
            while let Some(size) = sizes.next_if(|size| total + size <= RUN_BYTES) {
                total += *run.push_mut(size);
            }
            let mut end = loop {
                match self.space.take(total) {
                    Some(range) => break range.start,
                    None if self.zones < mapping::ZONES => self.open_zone()?,
                    None => return Err(Error::TooLarge("bytes of code")),
                }
            };
            for size in run {
                end = rooms.push_mut(end..end + size).end;
            }
        }
        Ok(())
    }

    /// Names present and future code in the perf map of this process.
    pub(super) fn open_perf_map(&mut self) -> io::Result<()> {
        if !self.perf_map.as_ref().is_some_and(PerfMap::is_ours) {
            let perf_map = PerfMap::open()?;
            self.name_bodies(&perf_map, 0..usize::MAX)?;
            self.perf_map = Some(perf_map);
        }
        Ok(())
    }

    fn name_bodies(&self, perf_map: &PerfMap, starts: Range<usize>) -> io::Result<()> {
        self.bodies.range(starts).try_for_each(|(&start, body)| {
            let name = self.label(body.metadata.function());
            perf_map.add(self.mapping.address(start), body.bytes, &name)
        })
    }

    fn copy(&self, batch: &[Code], rooms: &[Range<usize>]) -> io::Result<()> {
        let mut batch = batch.iter();
        rooms.chunk_by(|left, right| left.end == right.start).try_for_each(|run| {
            self.mapping.write(run[0].start..run[run.len() - 1].end, |all| {
                for (room, code) in run.iter().zip(&mut batch) {
                    let place = &mut all[room.start - run[0].start..][..room.len()];
                    let (bytes, padding) = place.split_at_mut(code.bytes().len());
                    bytes.copy_from_slice(code.bytes());
                    padding.fill(FILLER);
                    for &it in code.relocations() {
                        self.link(&mut bytes[it.offset() as usize..], &(room.start, it));
                    }
                }
            })
        })
    }

    /// Makes a function native, or missing. Returns what it was.
    pub(super) fn define(
        &mut self,
        function: FuncId,
        new: Definition,
    ) -> Result<Definition, Error> {
        let replaced = [(function, self.swap(function, new))];
        let (old, calls) = (replaced[0].1, self.calls_to(&replaced));
        // A call that was patched before a failure leads to the stub, and so to the old code.
        self.relink(&replaced, &calls).inspect_err(|_| _ = self.swap(function, old))?;
        Ok(old)
    }

    /// Changes a function's definition and its link. Returns the old definition.
    fn swap(&mut self, function: FuncId, new: Definition) -> Definition {
        let signature = &self.functions[function.index()].signature;
        let link = match new {
            Definition::Missing => self.link_to_runtime(),
            Definition::Compiled(start) => self.link_to(self.mapping.address(start)),
            Definition::Native(native) if signature.can_collect() => Link {
                native,
                stack_words: host::layout(signature).stack_bytes() as usize / 8,
                ..self.link_to(host::call_native as *const () as usize)
            },
            Definition::Native(native) => self.link_to(native),
        };
        self.mapping.set_link(entry(function), link);
        std::mem::replace(&mut self.functions[function.index()].definition, new)
    }

    /// The calls to these functions, in order of address.
    pub(super) fn calls_to(&mut self, functions: &[(FuncId, Definition)]) -> Vec<Call> {
        let mut calls = Vec::new();
        for &(function, _) in functions {
            for &(_, start) in self.callers.range((function, 0)..=(function, u32::MAX)) {
                let body = self.bodies.get_mut(&(start as usize)).expect("callers are bodies");
                calls.extend(body.calls_to(function).iter().map(|&call| (start as usize, call)));
            }
        }
        calls.sort_unstable_by_key(field);
        calls
    }

    /// Patches the calls to replaced functions. Only if that works may the old code be freed.
    fn relink(&mut self, replaced: &[(FuncId, Definition)], calls: &[Call]) -> Result<(), Error> {
        for calls in calls.chunk_by(|left, right| field(right) - field(left) < NEARBY_BYTES) {
            let first = field(&calls[0]);
            self.mapping.write(first..field(&calls[calls.len() - 1]) + 4, |bytes| {
                calls.iter().for_each(|call| self.link(&mut bytes[field(call) - first..], call));
            })?;
        }
        for &(_, old) in replaced {
            if let Definition::Compiled(start) = old {
                self.retired.push(start);
            }
        }
        Ok(())
    }

    /// Fills in a relocation, whose bytes start `bytes`.
    fn link(&self, bytes: &mut [u8], call @ &(start, relocation): &Call) {
        let address = |offset| self.mapping.address(offset) as u64;
        let mut aim = |target| {
            loader::link(host::TARGET, bytes, address(field(call)), relocation, address(target))
        };
        let near_stub = |entry| stub_offset(mapping::zone_at(start), entry);
        let linked = match relocation.symbol() {
            Symbol::State(_) => aim(mapping::STATE),
            Symbol::Service => aim(near_stub(SERVICE)),
            Symbol::Address(function) => aim(stub_offset(0, entry(function))),
            Symbol::Callee(function) => match self.functions[function.index()].definition {
                Definition::Compiled(code) => {
                    aim(code).or_else(|_| aim(near_stub(entry(function))))
                }
                _ => aim(near_stub(entry(function))),
            },
            symbol => unreachable!("the code generator of this release has no {symbol:?}"),
        };
        linked.expect("a call reaches its zone, and an address the whole mapping");
    }

    /// Frees each retired body but those that start at `running`.
    pub(super) fn free_retired(&mut self, running: &BTreeSet<usize>) {
        let idle: Vec<_> = self.retired.extract_if(.., |start| !running.contains(start)).collect();
        for body in idle.into_iter().filter_map(|start| self.bodies.remove(&start)) {
            for callee in body.callees() {
                self.callers.remove(&(callee, body.start as u32));
            }
            let freed = body.start..body.start + room(body.bytes);
            self.mapping.discard(freed.clone(), self.space.give(freed));
        }
    }
}

fn room(bytes: usize) -> usize {
    bytes.next_multiple_of(FUNCTION_ALIGNMENT)
}

fn field(&(start, relocation): &Call) -> usize {
    start + relocation.offset() as usize
}

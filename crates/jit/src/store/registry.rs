//! A program's functions and their code: declaring, placing, linking and freeing.
//!
//! A call goes straight to its callee's code, or to the callee's stub while there is none or it is
//! out of reach. Whenever the code changes, the calls to that function are patched, and no others.
//! Other threads may be running meanwhile, so new code is complete, and visible to every core, before
//! a link or a call leads to it.

use super::body::{Body, Ties};
use super::mapping::{self, Mapping, SERVICE, entry, link_offset, stub_offset};
use super::perf_map::PerfMap;
use super::space::Space;
use crate::host::{self, FILLER, STUB_BYTES};
use phinch_codegen::loader::{self, Assumptions, FUNCTION_ALIGNMENT, Relocation, Symbol, label};
use phinch_codegen::{Code, Error, limits};
use phinch_hir::{Environment, FuncId, Signature};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Calls that are closer together than this are patched with one change of protection.
const NEARBY_BYTES: usize = 1 << 16;
/// A batch is placed in runs of about this size, so that it can go on in another zone.
const RUN_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Definition {
    /// Calls go to the runtime.
    Missing,
    /// The address of a C function.
    Native(usize),
    /// That of one that takes the call's context first.
    Helper(usize),
    /// The start of a body.
    Compiled(usize),
}

/// Whoever holds a clone keeps the function from being declared anew.
#[derive(Debug)]
pub(crate) struct Declaration {
    pub(crate) name: Box<str>,
    pub(crate) signature: Arc<Signature>,
}

#[derive(Debug)]
struct Function {
    declaration: Arc<Declaration>,
    definition: Definition,
    /// How many bodies assume its signature.
    dependents: usize,
}

/// A relocation, after the start of its body.
type Call = (usize, Relocation);

#[derive(Debug)]
pub(crate) struct Registry {
    mapping: Arc<Mapping>,
    functions: Vec<Function>,
    /// By start.
    bodies: BTreeMap<usize, (Arc<Body>, Ties)>,
    /// Each function, and the start of each body that calls it.
    callers: BTreeSet<(FuncId, u32)>,
    /// The bodies that nothing calls any more, but that may still have frames.
    pub(crate) retired: Vec<usize>,
    pub(crate) space: Space,
    /// How many zones have stubs, and have given their code area to `space`.
    zones: usize,
    /// The last is the present table. Other threads may still be reading one that it outgrew.
    class_parents: Vec<Vec<u32>>,
    perf_map: Option<PerfMap>,
}

impl Registry {
    pub(crate) fn new(mapping: Arc<Mapping>) -> io::Result<Self> {
        let mut registry = Self {
            mapping,
            functions: Vec::new(),
            bodies: BTreeMap::new(),
            callers: BTreeSet::new(),
            retired: Vec::new(),
            space: Space::default(),
            zones: 0,
            class_parents: vec![vec![0]],
            perf_map: None,
        };
        registry.mapping.open_link(SERVICE);
        registry.open_zone()?;
        Ok(registry)
    }

    /// Takes in whatever the environment has gained. Returns whether the table of classes has moved.
    pub(crate) fn declare(&mut self, env: &Environment) -> Result<bool, Error> {
        let (known, count) = (self.functions.len(), env.function_ids().len());
        if count > limits::FUNCTIONS {
            return Err(Error::TooLarge("functions"));
        }
        if count > known {
            let entries = entry(FuncId::new(known))..entry(FuncId::new(count));
            (0..self.zones).try_for_each(|zone| self.add_stubs(zone, entries.clone()))?;
            entries.for_each(|entry| self.mapping.open_link(entry));
        }
        let mut signatures = HashMap::new();
        self.functions.extend((known..count).map(FuncId::new).map(|function| {
            let copy = || Arc::new(env.signature_of(function).clone());
            let signature =
                signatures.entry(env.signature_id(function)).or_insert_with(copy).clone();
            let declaration = Declaration { name: env.function_name(function).into(), signature };
            Function {
                declaration: declaration.into(),
                definition: Definition::Missing,
                dependents: 0,
            }
        }));
        Ok(self.declare_classes(env))
    }

    fn declare_classes(&mut self, env: &Environment) -> bool {
        let (count, last) = (env.types().classes().len(), self.class_parents.len() - 1);
        let moves = self.class_parents[last].capacity() <= count;
        if moves {
            let mut larger = Vec::with_capacity(2 * count);
            larger.extend(&self.class_parents[last]);
            self.class_parents.push(larger);
        }
        let table = &mut self.class_parents[last + usize::from(moves)];
        for index in table.len() - 1..count {
            let parent = env.types().parent(phinch_hir::Class::new(index));
            table.push(parent.map_or(0, |it| it.index() as u32 + 1));
        }
        moves
    }

    pub(crate) fn class_parents(&self) -> NonNull<u32> {
        let table = self.class_parents.last().expect("there is always one");
        NonNull::new(table.as_ptr().cast_mut()).expect("a vector has an address")
    }

    /// Takes a function's name and signature anew, unless it is in use.
    pub(crate) fn redeclare(&mut self, env: &Environment, function: FuncId) -> bool {
        let Function { declaration, definition, dependents } =
            &mut self.functions[function.index()];
        let is_idle = *definition == Definition::Missing && *dependents == 0;
        let Some(declaration) = Arc::get_mut(declaration).filter(|_| is_idle) else { return false };
        declaration.name = env.function_name(function).into();
        declaration.signature = env.signature_of(function).clone().into();
        true
    }

    /// Refuses what assumes other signatures than the functions have.
    pub(crate) fn check(&self, name: &str, assumed: &Assumptions) -> Result<(), Error> {
        assumed.first_broken(|it| Some(&*self.declaration(it)?.signature)).map_or(Ok(()), |it| {
            let reason = format!("this program does not have {} as declared", self.label(it));
            Err(Error::refused(name, None, reason))
        })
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

    pub(crate) fn declaration(&self, function: FuncId) -> Option<&Arc<Declaration>> {
        Some(&self.functions.get(function.index())?.declaration)
    }

    pub(crate) fn definition(&self, function: FuncId) -> Option<Definition> {
        Some(self.functions.get(function.index())?.definition)
    }

    pub(crate) fn code_bytes(&self) -> usize {
        self.bodies.values().map(|(body, _)| body.bytes).sum()
    }

    pub(crate) fn label(&self, function: FuncId) -> String {
        let declared = self.declaration(function);
        declared.map_or_else(|| format!("function {}", function.index()), |it| label(&it.name))
    }

    /// The body that holds an address, and the offset in it.
    pub(crate) fn body_at(&self, address: usize) -> Option<(&Body, u32)> {
        let offset = self.mapping.offset_of(address)?;
        let (_, (body, _)) = self.bodies.range(..=offset).next_back()?;
        (offset < body.start + body.bytes).then_some((&**body, (offset - body.start) as u32))
    }

    /// Places a batch of code side by side. Each has been checked against the declarations.
    pub(crate) fn install(&mut self, batch: Vec<Code>) -> Result<(), Error> {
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
            let ties = Ties::new(&code, self.mapping.address(room.start));
            callers.extend(ties.callees().map(|callee| (callee, room.start as u32)));
            ties.assumed.iter().for_each(|it| self.functions[it.index()].dependents += 1);
            self.bodies.insert(room.start, (Body::new(room.start, code).into(), ties));
        }
        replaced.iter().for_each(|&(function, _)| self.set_link(function));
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
    pub(crate) fn open_perf_map(&mut self) -> io::Result<()> {
        if !self.perf_map.as_ref().is_some_and(PerfMap::is_ours) {
            let perf_map = PerfMap::open()?;
            self.name_bodies(&perf_map, 0..usize::MAX)?;
            self.perf_map = Some(perf_map);
        }
        Ok(())
    }

    fn name_bodies(&self, perf_map: &PerfMap, starts: Range<usize>) -> io::Result<()> {
        self.bodies.range(starts).try_for_each(|(&start, (body, _))| {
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

    /// Makes a function anything but compiled.
    pub(crate) fn define(&mut self, function: FuncId, new: Definition) -> Result<(), Error> {
        let replaced = [(function, self.swap(function, new))];
        let calls = self.calls_to(&replaced);
        self.set_link(function);
        // A call that was patched before a failure leads to the stub, and so to the old code.
        self.relink(&replaced, &calls).inspect_err(|_| {
            self.swap(function, replaced[0].1);
            self.set_link(function);
        })
    }

    /// Returns the old definition.
    fn swap(&mut self, function: FuncId, new: Definition) -> Definition {
        std::mem::replace(&mut self.functions[function.index()].definition, new)
    }

    /// Makes a function's stub lead to its definition.
    fn set_link(&self, function: FuncId) {
        let Function { declaration, definition, .. } = &self.functions[function.index()];
        let (link, signature) = (self.mapping.link_of(function), &declaration.signature);
        let through = |trampoline: unsafe extern "C" fn(), word: &AtomicUsize, address| {
            word.store(address, Relaxed);
            link.stack_words.store(host::layout(signature).stack_bytes() as usize / 8, Relaxed);
            // A trampoline reads them with no barrier of its own.
            self.mapping.synchronize();
            trampoline as usize
        };
        let destination = match *definition {
            Definition::Missing => host::serve as *const () as usize,
            Definition::Compiled(start) => self.mapping.address(start),
            Definition::Native(native) if !signature.can_collect() => native,
            Definition::Native(native) => through(host::call_native, &link.native, native),
            Definition::Helper(helper) => through(host::call_helper, &link.helper, helper),
        };
        link.destination.store(destination, Release);
    }

    /// The calls to these functions, in order of address.
    pub(crate) fn calls_to(&mut self, functions: &[(FuncId, Definition)]) -> Vec<Call> {
        let mut calls = Vec::new();
        for &(function, _) in functions {
            for &(_, start) in self.callers.range((function, 0)..=(function, u32::MAX)) {
                let (_, ties) = self.bodies.get_mut(&(start as usize)).expect("callers are bodies");
                calls.extend(ties.calls_to(function).iter().map(|&call| (start as usize, call)));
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

    /// The bodies that a function no longer has, but that may have frames.
    pub(super) fn retired_bodies(&self, function: FuncId) -> impl Iterator<Item = &Body> {
        let bodies = self.retired.iter().map(|start| &*self.bodies[start].0);
        bodies.filter(move |body| body.metadata.function() == function)
    }

    /// Frees these retired bodies.
    pub(crate) fn free(&mut self, idle: &BTreeSet<usize>) {
        self.retired.retain(|start| !idle.contains(start));
        for (body, ties) in idle.iter().filter_map(|start| self.bodies.remove(start)) {
            for callee in ties.callees() {
                self.callers.remove(&(callee, body.start as u32));
            }
            ties.assumed.iter().for_each(|it| self.functions[it.index()].dependents -= 1);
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

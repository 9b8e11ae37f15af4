//! A program's functions and their code: declaring, placing, linking and freeing.
//!
//! A call goes straight to its callee's code, or to the callee's stub while there is none. Whenever
//! that changes, the calls to that function are patched, and no others.

use super::mapping::{self, Mapping, link_offset, stub_offset};
use super::perf_map::PerfMap;
use super::space::Space;
use crate::host::{self, FILLER, STUB_BYTES};
use crate::state::Link;
use phinch_codegen::loader::{self, FUNCTION_ALIGNMENT, Metadata, Relocation, Symbol, label};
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

/// Code that is in the mapping.
#[derive(Debug)]
pub(super) struct Body {
    pub(super) start: usize,
    pub(super) bytes: usize,
    pub(super) metadata: Metadata,
    calls: Box<[Relocation]>,
    /// Whether its calls are in order of callee. Most bodies are never patched.
    is_sorted: bool,
}

impl Body {
    fn calls_to(&mut self, callee: FuncId) -> &[Relocation] {
        let (calls, key) = (&mut self.calls, callee_of);
        if !std::mem::replace(&mut self.is_sorted, true) {
            calls.sort_unstable_by_key(key);
        }
        let rest = &calls[calls.partition_point(|call| key(call) < Some(callee))..];
        &rest[..rest.partition_point(|call| key(call) == Some(callee))]
    }
}

fn callee_of(call: &Relocation) -> Option<FuncId> {
    if let Symbol::Callee(function) = call.symbol() { Some(function) } else { None }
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
    space: Space,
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
            class_parents: vec![0],
            perf_map: None,
        };
        registry.space.give(mapping::CODE..mapping::CODE + limits::CODE_BYTES);
        registry.add_stubs(SERVICE, 1)?;
        Ok(registry)
    }

    /// Takes in whatever the environment has gained.
    pub(super) fn declare(&mut self, env: &Environment) -> Result<(), Error> {
        let (known, count) = (self.functions.len(), env.function_ids().len());
        if count > limits::FUNCTIONS {
            return Err(Error::TooLarge("functions"));
        }
        if count > known {
            self.add_stubs(entry(FuncId::new(known)), count - known)?;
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

    fn add_stubs(&self, first: usize, count: usize) -> io::Result<()> {
        self.mapping.write(stub_offset(first)..stub_offset(first + count), |bytes| {
            for (entry, stub) in (first..).zip(bytes.as_chunks_mut::<STUB_BYTES>().0) {
                *stub = host::stub(link_offset(entry) as i32 - stub_offset(entry) as i32);
                self.mapping.set_link(entry, self.link_to(host::serve as *const () as usize));
            }
        })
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
        self.mapping.address(stub_offset(entry(function)))
    }

    pub(super) fn function_of_stub(&self, address: usize) -> Option<FuncId> {
        self.function_of_entry(address, stub_offset)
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
        let total = batch.iter().map(|code| room(code.bytes().len())).sum();
        let range = self.space.take(total).ok_or(Error::TooLarge("bytes of code"))?;
        let mut next = range.start;
        let mut replaced = Vec::with_capacity(batch.len());
        for code in &batch {
            replaced
                .push((code.function(), self.swap(code.function(), Definition::Compiled(next))));
            next += room(code.bytes().len());
        }
        let written =
            self.mapping.write(range.clone(), |bytes| self.copy(&batch, range.start, bytes));
        if let Err(error) = written {
            replaced.into_iter().rev().for_each(|(function, old)| _ = self.swap(function, old));
            self.space.give(range);
            return Err(error.into());
        }
        let stale_calls = self.calls_to(&replaced);
        let mut start = range.start;
        let mut callers = Vec::new();
        for code in batch {
            let calls = code.relocations().iter().copied().filter(|it| callee_of(it).is_some());
            let (calls, bytes): (Box<[_]>, _) = (calls.collect(), code.bytes().len());
            callers.extend(calls.iter().filter_map(callee_of).map(|callee| (callee, start as u32)));
            let metadata = code.into_metadata();
            self.bodies.insert(start, Body { start, bytes, metadata, calls, is_sorted: false });
            start += room(bytes);
        }
        match self.callers.is_empty() {
            true => self.callers = callers.into_iter().collect(),
            false => self.callers.extend(callers),
        }
        if let Some(perf_map) = &self.perf_map {
            // A profiler's file is no reason to fail.
            _ = match perf_map.is_ours() {
                true => self.name_bodies(perf_map, range),
                false => self.open_perf_map(),
            };
        }
        self.relink(&replaced, &stale_calls)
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

    fn copy(&self, batch: &[Code], mut start: usize, mut free: &mut [u8]) {
        for code in batch {
            let place = free.split_off_mut(..room(code.bytes().len())).expect("room was taken");
            let (bytes, padding) = place.split_at_mut(code.bytes().len());
            bytes.copy_from_slice(code.bytes());
            padding.fill(FILLER);
            for &relocation in code.relocations() {
                self.link(&mut bytes[relocation.offset() as usize..], &(start, relocation));
            }
            start += place.len();
        }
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
            Definition::Missing => self.link_to(host::serve as *const () as usize),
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
    fn calls_to(&mut self, functions: &[(FuncId, Definition)]) -> Vec<Call> {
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
    fn link(&self, bytes: &mut [u8], call @ &(_, relocation): &Call) {
        let target = match relocation.symbol() {
            Symbol::State(_) => mapping::STATE,
            Symbol::Service => stub_offset(SERVICE),
            Symbol::Address(function) => stub_offset(entry(function)),
            Symbol::Callee(function) => match self.functions[function.index()].definition {
                Definition::Compiled(start) => start,
                _ => stub_offset(entry(function)),
            },
            symbol => unreachable!("the code generator of this release has no {symbol:?}"),
        };
        let [place, address] =
            [field(call), target].map(|offset| self.mapping.address(offset) as u64);
        loader::link(host::TARGET, bytes, place, relocation, address)
            .expect("the mapping is within reach");
    }

    /// Frees each retired body but those that start at `running`.
    pub(super) fn free_retired(&mut self, running: &BTreeSet<usize>) {
        let idle: Vec<_> = self.retired.extract_if(.., |start| !running.contains(start)).collect();
        for body in idle.into_iter().filter_map(|start| self.bodies.remove(&start)) {
            for callee in body.calls.iter().filter_map(callee_of) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use phinch_codegen::{Options, compile_module};
    use phinch_hir::Module;

    #[test]
    fn replacing_a_function_patches_only_the_calls_to_it() {
        let externs: String = (0..500).map(|it| format!("extern @f{it}()\n")).collect();
        let calls: String = (0..1000).map(|it| format!("call @f{}()\n", it % 500)).collect();
        let source = format!("{externs}func @main() {{\nentry:\n{calls}return\n}}");
        let mut module = Module::parse(&source).unwrap();
        let code = compile_module(&mut module, &Options::new()).unwrap();
        let mut registry = Registry::new(Arc::new(Mapping::new().unwrap())).unwrap();
        registry.declare(&module).unwrap();
        registry.install(code).unwrap();
        for callee in (0..500).map(FuncId::new) {
            let calls = registry.calls_to(&[(callee, Definition::Missing)]);
            let symbols: Vec<_> = calls.iter().map(|call| call.1.symbol()).collect();
            assert_eq!(symbols, [Symbol::Callee(callee); 2]);
        }
    }
}

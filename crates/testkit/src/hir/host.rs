//! What a random program needs from outside, and what it is seen to do.

use std::collections::HashMap;
use std::fmt::Write;

use phinch_hir::{
    Class, Datum, Environment, FuncId, Function, Host, Inst, Interpreter, Kind, Module, ObjectId,
    Repr, Roots, Sandbox, Stop, TrapCode, Type, Value,
};

use super::RandomProgram;

/// How many bytes before its guard page `@page` points.
pub(super) const PAGE_BYTES: u64 = 64;
/// Where the interpreter's guard page is. The sandbox has nothing near it.
const GUARD_PAGE: u64 = 1 << 40;

/// What the runtime function `@mix(i64, f64, i32) -> i64` of every random program computes.
pub fn mix(a: i64, b: f64, c: i32) -> i64 {
    a.rotate_left(7).wrapping_mul(31) ^ b as i64 ^ i64::from(c)
}

/// The runtime functions and the handler of a random program, for any way of running it.
#[derive(Clone, Copy, Debug)]
pub struct World {
    /// An address that traps, after 64 bytes that may hold anything.
    pub guard_page: u64,
}

impl World {
    /// Runs whichever runtime function takes such arguments: `@page`, `@mix`, or one of these.
    ///
    /// - `@raise(Any, bool)` throws the object if the flag is set.
    /// - `@invalidate(i32)` does nothing here. The caller must first invalidate every function.
    /// - `@interrupt(bool)` does nothing here. The caller may have the next poll invalidate its function.
    pub fn call(self, arguments: &[Datum]) -> Result<Vec<Datum>, Stop> {
        Ok(vec![match *arguments {
            [] => Datum::Ptr(self.guard_page - PAGE_BYTES),
            [Datum::I64(a), Datum::F64(b), Datum::I32(c)] => Datum::I64(mix(a, b, c)),
            [Datum::Object(exception), Datum::Bool(true)] => return Err(Stop::Throw(exception)),
            [Datum::Object(_), _] | [Datum::I32(_) | Datum::Bool(_)] => return Ok(Vec::new()),
            _ => panic!("no runtime function takes {arguments:?}"),
        }])
    }

    /// What a `try_call` catches in place of a trap. One trap is never caught.
    pub fn exception_for(trap: TrapCode) -> Option<u64> {
        (trap != TrapCode::User(3)).then_some(0)
    }

    /// Results for `function` that depend on all of its exit but the insides of objects.
    pub fn deoptimize(env: &Environment, function: FuncId, id: u32, state: &[Datum]) -> Vec<Datum> {
        let hash =
            state.iter().fold(mix(function.index() as i64, 0.0, id as i32), |hash, datum| {
                match *datum {
                    Datum::F32(value) => mix(hash, value.into(), 1),
                    Datum::F64(value) => mix(hash, value, 2),
                    Datum::Object(object) => mix(hash, 0.0, (object == 0).into()),
                    Datum::Field { offset, .. } => mix(hash, 0.0, offset as i32),
                    _ => mix(hash ^ datum.bits() as i64, 0.0, 3),
                }
            });
        let results = env.signature_of(function).results().iter().map(|ty| match ty.repr() {
            Some(Repr::Bool) => Datum::Bool(hash < 0),
            Some(Repr::F32) => Datum::F32(hash as f32),
            Some(Repr::F64) => Datum::F64(hash as f64),
            Some(repr @ (Repr::I32 | Repr::I64)) => Datum::from_bits(repr, hash as u64),
            _ => Datum::NULL,
        });
        results.collect()
    }
}

/// All that a run in the interpreter shows, and that no optimisation may change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The results, or why and where the run stopped.
    pub results: Result<Vec<Datum>, (Stop, FuncId, Option<Inst>)>,
    /// Each call of the runtime, each trap under a handler, and each `deoptimize` with every object that its frame state reaches.
    pub events: Vec<String>,
    /// The bytes before the guard page at the end.
    pub page: Vec<u8>,
}

impl RandomProgram {
    /// Interprets a form of this program, moving every object at every safepoint. It panics if a
    /// value is outside the type that its function gives it.
    pub fn interpret(&self, module: &Module) -> Outcome {
        let (main, mut host) =
            (module.function_named("main").expect("declared"), RandomHost::new(module));
        host.set_gc_stress(true);
        let results = Interpreter::new(module).run(&mut host, main, &self.arguments);
        let results = results.map_err(|error| (error.stop, error.function, error.inst));
        Outcome { results, events: host.events, page: host.page }
    }
}

/// A [`Sandbox`] with a [`World`], which holds every value to its type.
#[derive(Debug)]
pub struct RandomHost<'m> {
    env: &'m Environment,
    sandbox: Sandbox<'m>,
    page: Vec<u8>,
    events: Vec<String>,
    invalidations: u64,
    /// Whether the program has stored a compressed reference, and so stores no other.
    compresses: bool,
}

impl<'m> RandomHost<'m> {
    pub(super) fn new(env: &'m Environment) -> Self {
        let mut sandbox = Sandbox::new(env);
        for function in env.function_ids().filter(|&id| env.is_runtime_function(id)) {
            sandbox.provide(function, |given| World { guard_page: GUARD_PAGE }.call(given));
        }
        Self {
            env,
            sandbox,
            page: vec![0; PAGE_BYTES as usize],
            events: Vec::new(),
            invalidations: 0,
            compresses: false,
        }
    }

    /// See [`Sandbox::set_gc_stress`].
    pub fn set_gc_stress(&mut self, stress: bool) {
        self.sandbox.set_gc_stress(stress);
    }

    fn in_page(&mut self, address: u64, bytes: u8) -> Option<&mut [u8]> {
        let offset = usize::try_from(address.checked_sub(GUARD_PAGE - PAGE_BYTES)?).ok()?;
        self.page.get_mut(offset..)?.get_mut(..bytes.into())
    }

    /// The values, and then the objects that they reach, numbered in the order met.
    fn describe(&mut self, state: &[Datum]) -> Result<String, Stop> {
        let (mut objects, mut numbers) = (Vec::new(), HashMap::new());
        let mut name = |objects: &mut Vec<u64>, datum: Datum| {
            let (Datum::Object(base @ 1..) | Datum::Field { base, .. }) = datum else {
                return format!("{datum:?} ");
            };
            let number = *numbers.entry(base).or_insert_with(|| {
                objects.push(base);
                objects.len() - 1
            });
            format!("#{number}+{} ", datum.bits() - base)
        };
        let mut text: String = state.iter().map(|&datum| name(&mut objects, datum)).collect();
        let (types, mut described) = (self.env.types(), 0);
        while let Some(&object) = objects.get(described) {
            let ty = self.sandbox.type_of(object)?;
            let kind = types.kinds().find(|&kind| ty.has_kind(kind)).expect("an object has a kind");
            _ = write!(text, "\n#{described} {}: ", types.display(ty));
            described += 1;
            if let Some(repr) = types.boxed_repr(kind) {
                text += &name(&mut objects, self.sandbox.unbox(repr, object)?);
                continue;
            }
            let references = if types.kind_name(kind) == Some("Node") { 2 } else { 1 };
            for index in 0.. {
                let repr = if index < references { Repr::Object } else { Repr::I64 };
                let word = match self.compresses && index < references {
                    true => self.sandbox.load_compressed(Some(object), object + 4 * index),
                    false => self.sandbox.load(Some(object), object + 8 * index, 8),
                };
                match word {
                    Ok(word) => text += &name(&mut objects, Datum::from_bits(repr, word)),
                    Err(Stop::Trap(TrapCode::OutOfBounds)) => break,
                    Err(stop) => return Err(stop),
                }
            }
        }
        Ok(text)
    }
}

/// Passes each listed method on to the sandbox.
macro_rules! delegate {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $name(&mut self, $($argument: $ty),*) -> $result {
            self.sandbox.$name($($argument),*)
        }
    )*};
}

impl Host for RandomHost<'_> {
    delegate! {
        push_stack(bytes: u32) -> Result<u64, Stop>;
        trace_stack(address: u64, references: u32) -> Result<(), Stop>;
        load_compressed(base: Option<u64>, address: u64) -> Result<u64, Stop>;
        pop_stack(address: u64) -> ();
        allocate(kind: Kind, class: Option<Class>, references: u64, bytes: u64, roots: Roots<'_>) -> Result<u64, Stop>;
        box_value(kind: Kind, value: Datum, roots: Roots<'_>) -> Result<u64, Stop>;
        unbox(repr: Repr, object: u64) -> Result<Datum, Stop>;
        type_of(object: u64) -> Result<Type, Stop>;
        object(object: ObjectId) -> Result<u64, Stop>;
        poll(roots: Roots<'_>) -> Result<(), Stop>;
    }

    fn load(&mut self, base: Option<u64>, address: u64, bytes: u8) -> Result<u64, Stop> {
        match self.in_page(address, bytes) {
            Some(found) => {
                Ok(found.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
            }
            None => self.sandbox.load(base, address, bytes),
        }
    }

    fn store(
        &mut self,
        base: Option<u64>,
        address: u64,
        bytes: u8,
        value: Datum,
    ) -> Result<(), Stop> {
        let Some(found) = self.in_page(address, bytes) else {
            return self.sandbox.store(base, address, bytes, value);
        };
        found.copy_from_slice(&value.bits().to_le_bytes()[..bytes.into()]);
        Ok(())
    }

    fn store_compressed(&mut self, base: Option<u64>, at: u64, reference: u64) -> Result<(), Stop> {
        self.compresses = true;
        self.sandbox.store_compressed(base, at, reference)
    }

    fn call(
        &mut self,
        callee: FuncId,
        arguments: &[Datum],
        roots: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        if !self.env.signature_of(callee).is_read_only() {
            let described = self.describe(arguments)?;
            self.events.push(format!("@{} {described}", self.env.function_name(callee)));
        }
        self.invalidations += u64::from(self.env.function_name(callee) == "invalidate");
        self.sandbox.call(callee, arguments, roots)
    }

    fn invalidations(&mut self, _: FuncId) -> u64 {
        self.invalidations
    }

    fn exception_for(&mut self, trap: TrapCode, roots: Roots<'_>) -> Option<u64> {
        self.events.push(format!("trap {trap:?}"));
        self.sandbox.poll(roots).ok().and(World::exception_for(trap))
    }

    fn deoptimize(
        &mut self,
        function: FuncId,
        id: u32,
        state: &[Datum],
        roots: Roots<'_>,
    ) -> Result<Vec<Datum>, Stop> {
        let described = self.describe(state)?;
        self.events
            .push(format!("@{} deoptimize {id}: {described}", self.env.function_name(function)));
        // A handler may collect.
        self.sandbox.poll(roots)?;
        Ok(World::deoptimize(self.env, function, id, state))
    }

    fn observe(&mut self, func: &Function, value: Value, datum: Datum) {
        let (seen, given) = (datum.narrowest_type(&mut self.sandbox), func.ty(value));
        let fits = seen.as_ref().is_ok_and(|&seen| self.env.types().is_subtype(seen, given));
        assert!(
            fits,
            "{value:?} is {seen:?}, which is not in {given:?}\n{}",
            func.display(self.env)
        );
    }
}

//! What the threads of a program have in common: its code, and the list of its threads and stacks.
//!
//! There are two locks, and `world` is taken before `registry`. Neither is held while compiled code
//! or the embedder's runs, and the fast ways in and out of compiled code take neither.

mod body;
mod census;
mod debugger;
mod invalidation;
pub(crate) mod mapping;
mod perf_map;
pub(crate) mod registry;
mod signals;
mod space;
pub(crate) mod stack;
pub(crate) mod threads;
mod unwind;
pub(crate) mod walk;

use crate::host;
use body::Body;
use mapping::Mapping;
use phinch_codegen::loader::{self, Assumptions};
use phinch_codegen::{Code, Error};
use phinch_hir::{Environment, FuncId};
use registry::{Definition, Registry};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{io, ptr};

/// The most parameters that a helper can have in general registers: x86-64 has six, less one for
/// the context.
const HELPER_WORDS: usize = 5;

pub(crate) struct Store {
    /// It is dropped first, so that no signal finds a store whose mapping has gone.
    watch: signals::Watch,
    pub(crate) mapping: Arc<Mapping>,
    registry: RwLock<Registry>,
    world: Mutex<World>,
    /// Tells of each change to the world's threads.
    changed: Condvar,
    /// How often code has been invalidated.
    invalidations: AtomicU64,
    /// The word for null, as the code that it holds has it.
    null: AtomicU64,
}

#[derive(Default)]
struct World {
    threads: threads::Threads,
    census: census::Census,
}

impl Store {
    /// If it `is_shared`, it takes only code that reaches its thread's state by the pinned register.
    pub(crate) fn new(is_shared: bool) -> Result<Arc<Self>, Error> {
        if !host::is_supported() {
            return Err(io::Error::other("this processor is too old for Phinch's code").into());
        }
        let mapping = Arc::new(Mapping::new(is_shared)?);
        let registry = RwLock::new(Registry::new(mapping.clone())?);
        let (watch, world, changed, invalidations, null) = Default::default();
        Ok(Arc::new(Self { watch, mapping, registry, world, changed, invalidations, null }))
    }

    pub(crate) fn null(&self) -> u64 {
        self.null.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn registry(&self) -> RwLockReadGuard<'_, Registry> {
        self.registry.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn registry_mut(&self) -> RwLockWriteGuard<'_, Registry> {
        self.registry.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The body that holds an address, and the offset in it.
    ///
    /// # Safety
    /// If a body holds it, that has a frame for as long as the result is used, and so is not freed.
    #[inline]
    pub(crate) unsafe fn running_body(&self, address: usize) -> Option<(&Body, u32)> {
        self.mapping.offset_of(address)?;
        let (body, offset) =
            self.registry().body_at(address).map(|it| (ptr::from_ref(it.0), it.1))?;
        // SAFETY: a body is on the heap, and neither moves nor changes until it is freed.
        Some((unsafe { &*body }, offset))
    }

    /// Takes in whatever the environment has gained.
    fn declare(&self, env: &Environment) -> Result<(), Error> {
        if self.registry_mut().declare(env)? {
            let world = self.world();
            world.threads.set_class_parents(self.registry().class_parents());
        }
        Ok(())
    }

    /// # Safety
    /// As for `Program::install_trusted`, if `is_trusted`.
    pub(crate) unsafe fn install(
        &self,
        env: &Environment,
        batch: Vec<Code>,
        is_trusted: bool,
    ) -> Result<(), Error> {
        batch.iter().try_for_each(|code| self.admit(code, is_trusted))?;
        self.declare(env)?;
        if batch.iter().any(|code| code.may_fault()) {
            self.watch.start(self);
        }
        let mut registry = self.registry_mut();
        batch.iter().try_for_each(|code| registry.check(code.name(), code.assumptions()))?;
        if let Some(code) = batch.iter().find(|code| code.null() != 0) {
            self.null.store(code.null(), Ordering::Relaxed);
        }
        if batch.is_empty() { Ok(()) } else { registry.install(batch) }
    }

    fn admit(&self, code: &Code, is_trusted: bool) -> Result<(), Error> {
        let refuse = |reason: &str| Err(Error::refused(code.name(), None, reason));
        if code.needs_trust() && !is_trusted {
            return refuse(
                "it reaches memory or code through addresses, which nothing checks; \
                 use `install_trusted` or `compile_trusted`",
            );
        }
        if code.target() != host::TARGET {
            return refuse(&format!("it is for {}, and this is {}", code.target(), host::TARGET));
        }
        if code.foreign().is_some() {
            return refuse("it was compiled with `Options::foreign`, for another runtime");
        }
        if !loader::suits_this_processor(code) {
            return refuse(
                "it has instructions that this processor lacks; see `Options::portable`",
            );
        }
        match (code.is_shared(), self.mapping.is_shared) {
            (true, false) => refuse("it was compiled with `Options::shared`, for `SharedCode`"),
            (false, true) => {
                refuse("threads can share only what is compiled with `Options::shared`")
            }
            _ => Ok(()),
        }
    }

    /// Makes a function native, or a helper.
    ///
    /// # Safety
    /// As for `Program::install_native` or `Program::install_helper`.
    pub(crate) unsafe fn bind(
        &self,
        env: &Environment,
        function: FuncId,
        definition: Definition,
    ) -> Result<(), Error> {
        require_declared(env, function)?;
        let (name, signature) = (env.function_name(function), env.signature_of(function));
        let layout = host::layout(signature);
        if !layout.fits_c() {
            return Err(Error::refused(name, None, "a C function cannot have so many results"));
        }
        if layout.popped_bytes() > 0 {
            let reason = "it is `tail` and has arguments on the stack, which no C function removes";
            return Err(Error::refused(name, None, reason));
        }
        let words = layout.arguments().filter(|it| !it.0.is_float()).count();
        if matches!(definition, Definition::Helper(_)) && words > HELPER_WORDS {
            let reason = format!("a helper has at most {HELPER_WORDS} parameters besides floats");
            return Err(Error::refused(name, None, reason));
        }
        let mut assumed = Assumptions::default();
        assumed.add(function, signature);
        self.declare(env)?;
        let mut registry = self.registry_mut();
        registry.check(name, &assumed)?;
        registry.define(function, definition)
    }

    /// Returns whether the function had any code.
    pub(crate) fn remove(&self, function: FuncId) -> Result<bool, Error> {
        let mut registry = self.registry_mut();
        match registry.definition(function) {
            None | Some(Definition::Missing) => Ok(false),
            Some(_) => registry.define(function, Definition::Missing).map(|()| true),
        }
    }

    pub(crate) fn redeclare(&self, env: &Environment, function: FuncId) -> Result<bool, Error> {
        require_declared(env, function)?;
        self.declare(env)?;
        Ok(self.registry_mut().redeclare(env, function))
    }
}

fn require_declared(env: &Environment, function: FuncId) -> Result<(), Error> {
    match function.index() < env.function_ids().len() {
        true => Ok(()),
        false => Err(Error::refused(&function.index().to_string(), None, "it is not declared")),
    }
}

//! The fast ways into compiled code: from Rust, and from C.

use super::Program;
use super::call::{Buffers, Mark};
use super::runtime::Runtime;
use crate::call_error::CallError;
use crate::host;
use crate::state::{Link, Registers, Returned, State};
use crate::store::Store;
use crate::store::registry::Declaration;
use phinch_codegen::Error;
use phinch_codegen::loader::Place;
use phinch_hir::{FuncId, Repr};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{fmt, ptr};

const REGISTER_WORDS: usize = size_of::<Registers>() / 8;
/// The most words of arguments and results that an entry passes on the stack.
const STACK_WORDS: usize = 32;
const FEW_WORDS: usize = 4;

/// A function that is ready to be called with plain words: nothing is checked, allocated or locked.
///
/// It leads to the function's present code, on any thread of the code that it was made for. A word
/// holds a value's [bits](phinch_hir::Datum::bits). It is fastest with at most four parameters and one
/// result, none of them floats.
#[derive(Clone)]
pub struct Entry {
    function: FuncId,
    link: *const Link,
    stack_words: usize,
    /// Whether [`host::enter_with_words`] can call it.
    has_few_words: bool,
    /// Where each value goes, in a buffer that has the registers and then the stack.
    arguments: Box<[u8]>,
    /// Each with a mask of its bits, since the convention leaves the rest of a word undefined.
    results: Box<[(u8, u64)]>,
    /// They keep the link and the signature as they are.
    _kept: (Arc<Store>, Arc<Declaration>),
}

// SAFETY: the link is atomic, and in the store that the entry keeps.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

impl Program {
    /// Prepares for fast calls to a declared function. One that passes more than 32 words on the
    /// stack is refused.
    pub fn entry(&self, function: FuncId) -> Result<Entry, Error> {
        let declared = self.store.registry().declaration(function).cloned();
        let undeclared =
            || Error::refused(&function.index().to_string(), None, "it is not declared");
        let declared = declared.ok_or_else(undeclared)?;
        let signature = declared.signature.clone();
        let layout = host::layout(&signature);
        let stack_words = layout.stack_bytes() as usize / 8;
        if stack_words > STACK_WORDS {
            let reason = format!("an entry passes at most {STACK_WORDS} words on the stack");
            return Err(Error::refused(&declared.name, None, reason));
        }
        let index = |place| match place {
            Place::Register(index) => index,
            Place::Stack(offset) => (REGISTER_WORDS + offset as usize / 8) as u8,
            Place::Constant(_) => unreachable!("no value travels as a constant"),
        };
        let mask = |repr: Repr| u64::MAX >> (64 - 8 * u32::from(repr.bytes()));
        let has_few_words = signature.params().len() <= FEW_WORDS
            && signature.results().len() <= 1
            && !layout.arguments().chain(layout.results()).any(|it| it.0.is_float());
        Ok(Entry {
            function,
            link: self.store.mapping.link_of(function),
            stack_words,
            has_few_words,
            arguments: layout.arguments().map(|(_, place)| index(place)).collect(),
            results: layout.results().map(|(repr, place)| (index(place), mask(repr))).collect(),
            _kept: (self.store.clone(), declared),
        })
    }
}

impl Entry {
    /// As [`Program::call`].
    ///
    /// # Safety
    /// The program runs the code that this entry was made for. There is a word for each parameter,
    /// which is a value of its type, and a word for each result.
    #[inline(always)]
    pub unsafe fn call<R: Runtime + ?Sized>(
        &self,
        program: &Program,
        runtime: &mut R,
        arguments: &[u64],
        results: &mut [u64],
    ) -> Result<(), CallError> {
        debug_assert!(Arc::ptr_eq(&program.store, &self._kept.0), "the entry is for other code");
        debug_assert_eq!(
            (arguments.len(), results.len()),
            (self.arguments.len(), self.results.len())
        );
        // The caller's lengths are often constants, which unrolls the copying.
        // SAFETY: the caller makes the same promises.
        unsafe { self.run::<R, true>(program, runtime, arguments, results) }
    }

    /// # Safety
    /// As for `call`.
    #[inline(always)]
    unsafe fn run<R: Runtime + ?Sized, const UNWINDS: bool>(
        &self,
        program: &Program,
        runtime: *mut R,
        arguments: *const [u64],
        results: *mut [u64],
    ) -> Result<(), CallError> {
        // SAFETY: the caller makes the same promises, and there is a mask for each result.
        unsafe {
            if !self.has_few_words {
                return self.run_with_buffer::<R, UNWINDS>(program, runtime, arguments, results);
            }
            let word = |index| {
                if index < arguments.len() { *arguments.cast::<u64>().add(index) } else { 0 }
            };
            let ([first, second, third, fourth], mut result) =
                ([word(0), word(1), word(2), word(3)], 0);
            let (link, returned) = (self.link, &mut result);
            program.run::<R, UNWINDS>(
                runtime,
                self.function,
                (
                    0,
                    #[inline(always)]
                    move |state: &State| {
                        let Returned(outcome, word) =
                            host::enter_with_words(first, second, third, fourth, state, link);
                        *returned = word;
                        outcome
                    },
                ),
                None,
            )?;
            if !results.is_empty() {
                results.cast::<u64>().write(result & self.results.get_unchecked(0).1);
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `call`.
    #[inline(never)]
    unsafe fn run_with_buffer<R: Runtime + ?Sized, const UNWINDS: bool>(
        &self,
        program: &Program,
        runtime: *mut R,
        arguments: *const [u64],
        results: *mut [u64],
    ) -> Result<(), CallError> {
        let mut buffer = MaybeUninit::<[u64; REGISTER_WORDS + STACK_WORDS]>::uninit();
        let words = buffer.as_mut_ptr().cast::<u64>();
        // SAFETY: there is a place for each word, within the buffer, and the call fills in those of
        // the results. Only assembly reads the rest.
        unsafe {
            for index in 0..arguments.len() {
                let argument = arguments.cast::<u64>().add(index).read();
                words.add((*self.arguments.get_unchecked(index)).into()).write(argument);
            }
            let (stack, stack_words) = (words.add(REGISTER_WORDS), self.stack_words);
            let buffers = Buffers { registers: words.cast(), stack, stack_words };
            program.run::<R, UNWINDS>(runtime, self.function, buffers.to(self.link), None)?;
            for index in 0..results.len() {
                let (place, mask) = *self.results.get_unchecked(index);
                results.cast::<u64>().add(index).write(words.add(place.into()).read() & mask);
            }
        }
        Ok(())
    }

    /// Binds this entry to a program and a runtime, for C to call.
    ///
    /// # Safety
    /// Each call through the result is one that [`call`](Self::call) allows, and the runtime is then
    /// valid and free to be borrowed. In a call from a native function or a helper it is.
    pub unsafe fn bare<R: Runtime + ?Sized>(
        self,
        program: &Program,
        runtime: *mut R,
    ) -> BareEntry<'_, R> {
        let (call, mark, rewind) = (BareEntry::call, BareEntry::mark, BareEntry::rewind);
        BareEntry { call, mark, rewind, entry: self, program, runtime, error: Cell::new(None) }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("function", &self.function).finish_non_exhaustive()
    }
}

/// An [`Entry`] that C can call, and `longjmp` out of. Give C its address, as that of:
///
/// ```c
/// struct phinch_mark { void *words[3]; };
/// struct phinch_entry {
///     bool (*call)(const struct phinch_entry *, const uint64_t *arguments, uint64_t *results);
///     void (*mark)(const struct phinch_entry *, struct phinch_mark *);
///     void (*rewind)(const struct phinch_entry *, const struct phinch_mark *);
/// };
/// ```
///
/// `call` returns false if there is an [error](Self::take_error). It leaves nothing on the stack that
/// must be dropped. The other two are [`Program::mark`] and [`Program::rewind`].
#[repr(C)]
pub struct BareEntry<'a, R: ?Sized> {
    /// Runs the function, with a word for each parameter and for each result.
    pub call: unsafe extern "C-unwind" fn(&Self, *const u64, *mut u64) -> bool,
    mark: extern "C" fn(&Self, &mut MaybeUninit<Mark>),
    rewind: unsafe extern "C" fn(&Self, &Mark),
    entry: Entry,
    program: &'a Program,
    runtime: *mut R,
    error: Cell<Option<CallError>>,
}

impl<R: Runtime + ?Sized> BareEntry<'_, R> {
    /// Why the last call that failed did so.
    pub fn take_error(&self) -> Option<CallError> {
        self.error.take()
    }

    unsafe extern "C-unwind" fn call(&self, arguments: *const u64, results: *mut u64) -> bool {
        let Self { entry, program, runtime, .. } = self;
        let arguments = ptr::slice_from_raw_parts(arguments, entry.arguments.len());
        let results = ptr::slice_from_raw_parts_mut(results, entry.results.len());
        // SAFETY: `Entry::bare` was promised all this.
        let outcome = unsafe { entry.run::<R, false>(program, *runtime, arguments, results) };
        outcome.map_err(|error| self.error.set(Some(error))).is_ok()
    }

    extern "C" fn mark(&self, mark: &mut MaybeUninit<Mark>) {
        mark.write(self.program.mark());
    }

    unsafe extern "C" fn rewind(&self, mark: &Mark) {
        // SAFETY: the caller makes the promises.
        unsafe { self.program.rewind(*mark) }
    }
}

impl<R: ?Sized> fmt::Debug for BareEntry<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BareEntry").field(&self.entry).finish()
    }
}

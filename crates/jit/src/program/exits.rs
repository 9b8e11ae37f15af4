//! Takes the exits that have virtual objects or several frames, so that a [`Runtime`] sees only real
//! objects, and one function at a time.

use super::Program;
use super::fit::check;
use super::runtime::Runtime;
use phinch_codegen::loader::{ExitAction, ExitStep};
use phinch_hir::{Datum, FuncId, Stop};
use std::cell::{RefCell, RefMut};
use std::ptr;

/// The lists of the exits that are being taken, outermost first. They are roots, since making an
/// object or finishing a callee may collect.
#[derive(Debug, Default)]
pub(super) struct Held(RefCell<Vec<Vec<Datum>>>);

impl Held {
    pub(super) fn visit(&self, visit: impl FnMut(&mut u64)) {
        self.0.borrow_mut().iter_mut().flatten().filter_map(Datum::root_mut).for_each(visit);
    }
}

/// One of the [`Held`] lists, which it gives back however the exit ends.
struct List<'a> {
    held: &'a Held,
    index: usize,
}

impl<'a> List<'a> {
    fn new(held: &'a Held, values: Vec<Datum>) -> Self {
        let index = held.0.borrow().len();
        held.0.borrow_mut().push(values);
        Self { held, index }
    }

    /// The runtime must not be called while the result lives.
    fn values(&self) -> RefMut<'_, Vec<Datum>> {
        RefMut::map(self.held.0.borrow_mut(), |lists| &mut lists[self.index])
    }
}

impl Drop for List<'_> {
    fn drop(&mut self) {
        self.held.0.borrow_mut().truncate(self.index);
    }
}

/// Follows a site's steps, and returns the results of its last exit. `running` is set to each
/// function whose exit follows another's.
///
/// # Safety
/// The steps and values are those of the site at which the innermost compiled frame waits.
pub(super) unsafe fn follow<R: Runtime + ?Sized>(
    program: &Program,
    runtime: &mut R,
    steps: &[ExitStep],
    values: Vec<Datum>,
    running: &mut Option<FuncId>,
) -> Result<Vec<Datum>, Stop> {
    let list = List::new(&program.held, values);
    // The results of one exit wait here while the objects of the next are made.
    let waiting = List::new(&program.held, Vec::new());
    let mut has_exited = false;
    for (index, step) in steps.iter().enumerate() {
        let mut operands: Vec<_> = step.operands.iter().map(|&at| list.values()[at]).collect();
        let object = match (step.action, operands.as_slice()) {
            (ExitAction::Pack(tag), [primitive]) => tag.pack(primitive.bits()),
            (ExitAction::Box(kind), &[primitive]) => runtime.box_value(program, kind, primitive)?,
            (ExitAction::Allocate(kind, class), [references, bytes]) => {
                runtime.allocate(program, kind, class, references.bits(), bytes.bits())?
            }
            (ExitAction::Store { offset, bytes }, [object, value]) => {
                let address = object.bits().wrapping_add_signed(offset.into()) as usize;
                let (to, word) =
                    (ptr::with_exposed_provenance_mut::<u8>(address), value.bits().to_le_bytes());
                // SAFETY: code with such a step is installed on trust, as for any store, and
                // nothing has collected since the operands were read.
                unsafe { to.copy_from_nonoverlapping(word.as_ptr(), bytes.into()) };
                continue;
            }
            (ExitAction::Exit(function, exit), _) => {
                operands.append(&mut waiting.values());
                *running = std::mem::replace(&mut has_exited, true).then_some(function);
                if index + 1 == steps.len() {
                    list.values().clear();
                }
                let results = runtime.deoptimize(program, function, exit, &operands)?;
                let signature = program.registry.borrow().signature(function).cloned();
                let signature = signature.expect("installing the code declared it");
                check(&results, signature.results(), "runtime's results")?;
                *waiting.values() = results;
                continue;
            }
            (action, _) => unreachable!("no step is {action:?} on {operands:?}"),
        };
        list.values().push(Datum::Object(object));
    }
    Ok(std::mem::take(&mut waiting.values()))
}

/// As [`follow`], and leaves the results in the words at the address that is the first value.
///
/// # Safety
/// As for `follow`, and the site's request is `Finish`.
pub(super) unsafe fn finish<R: Runtime + ?Sized>(
    program: &Program,
    runtime: &mut R,
    steps: &[ExitStep],
    values: Vec<Datum>,
    running: &mut Option<FuncId>,
) -> Result<(), Stop> {
    let words = ptr::with_exposed_provenance_mut::<u64>(values[0].bits() as usize);
    // SAFETY: the caller makes the same promise.
    let results = unsafe { follow(program, runtime, steps, values, running) }?;
    for (index, result) in results.iter().enumerate() {
        // SAFETY: the frame has a word for each result of the signature, which these fit.
        unsafe { words.add(index).write(result.bits()) };
    }
    Ok(())
}

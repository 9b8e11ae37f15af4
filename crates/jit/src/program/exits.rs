//! Takes the exits that have virtual objects or several frames, so that a [`Runtime`] sees only real
//! objects, and one function at a time.

use super::Program;
use super::fit::check;
use super::runtime::Runtime;
use phinch_codegen::loader::{ExitAction, ExitStep};
use phinch_hir::{Datum, Exit, FuncId, Stop};
use std::ptr;

/// The exit by which a function has left, and that is still to be taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Left {
    /// The function whose results are still to be worked out.
    pub function: FuncId,
    /// How it is to go on.
    pub exit: Exit,
    /// The values of its frame state. They are no roots.
    pub state: Vec<Datum>,
}

impl Left {
    /// Has the runtime finish the function, and returns its results.
    pub(super) fn take<R: Runtime + ?Sized>(
        self,
        program: &Program,
        runtime: &mut R,
    ) -> Result<Vec<Datum>, Stop> {
        runtime.deoptimize(program, self.function, self.exit, &self.state)
    }

    fn take_checked<R: Runtime + ?Sized>(
        self,
        program: &Program,
        runtime: &mut R,
    ) -> Result<Vec<Datum>, Stop> {
        let function = self.function;
        let results = self.take(program, runtime)?;
        check(
            &results,
            program.signature(function).results(),
            program.store.null(),
            "runtime's results",
        )?;
        Ok(results)
    }
}

/// Follows a site's steps up to the last exit, which it returns. `running` is set to each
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
) -> Result<Left, Stop> {
    let list = program.stack.held.hold(values);
    // The results of one exit wait here while the objects of the next are made.
    let waiting = program.stack.held.hold(Vec::new());
    let store = |object: &Datum, offset: i32, word: u64, bytes: u8| {
        let address = object.bits().wrapping_add_signed(offset.into()) as usize;
        let to = ptr::with_exposed_provenance_mut::<u8>(address);
        // SAFETY: code with such a step is installed on trust, as for any store, and nothing has
        // collected since the operands were read. The object is fresh, so it needs no barrier.
        unsafe { to.copy_from_nonoverlapping(word.to_le_bytes().as_ptr(), bytes.into()) };
    };
    let mut has_exited = false;
    for (index, step) in steps.iter().enumerate() {
        let mut operands: Vec<_> = step.operands.iter().map(|&at| list.values()[at]).collect();
        let object = match (step.action, operands.as_slice()) {
            (ExitAction::Pack(tag), [primitive]) => tag.pack(primitive.bits()),
            (ExitAction::Box(kind), &[primitive]) => runtime.box_value(program, kind, primitive)?,
            (ExitAction::Allocate(kind, class), [references, bytes]) => {
                runtime.allocate(program, kind, class, references.bits(), bytes.bits())?
            }
            (ExitAction::Choose, [holds, yes, no]) => {
                if holds.bits() != 0 {
                    yes.bits()
                } else {
                    no.bits()
                }
            }
            (ExitAction::Store { offset, bytes }, [object, value]) => {
                store(object, offset, value.bits(), bytes);
                continue;
            }
            (ExitAction::StoreCompressed { offset, shift }, [object, value]) => {
                store(object, offset, value.bits() >> shift, 4);
                continue;
            }
            (ExitAction::Exit(function, exit), _) => {
                operands.append(&mut waiting.values());
                *running = std::mem::replace(&mut has_exited, true).then_some(function);
                let left = Left { function, exit, state: operands };
                if index + 1 == steps.len() {
                    return Ok(left);
                }
                let results = left.take_checked(program, runtime)?;
                *waiting.values() = results;
                continue;
            }
            (action, _) => unreachable!("no step is {action:?} on {operands:?}"),
        };
        list.values().push(Datum::Object(object));
    }
    unreachable!("the last step is an exit")
}

/// As [`follow`], and takes the last exit too. It leaves the results in the words at the address that is the first value.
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
    let results = unsafe { follow(program, runtime, steps, values, running) }?
        .take_checked(program, runtime)?;
    for (index, result) in results.iter().enumerate() {
        // SAFETY: the frame has a word for each result of the signature, which these fit.
        unsafe { words.add(index).write(result.bits()) };
    }
    Ok(())
}

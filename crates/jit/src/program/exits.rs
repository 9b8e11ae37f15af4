//! Takes the exits that have virtual objects or several frames, so that a [`Runtime`] sees only real
//! objects, and one function at a time.

use super::Program;
use super::fit::check;
use super::runtime::Runtime;
use phinch_codegen::loader::{ExitAction, ExitStep};
use phinch_hir::{Datum, FuncId, Stop};
use std::ptr;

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
    let list = program.stack.held.hold(values);
    // The results of one exit wait here while the objects of the next are made.
    let waiting = program.stack.held.hold(Vec::new());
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
                let signature = program.signature(function);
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

//! Everything that is checked of one function, for any allocator and verifier.

use super::{Damage, check_exact, damage, restyle, simulate, to_text};
use fastrand::Rng;
use phinch_lir::{Allocation, Function};
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The allocator and verifier on trial.
pub trait Subject {
    /// Allocates, without verifying.
    fn allocate(&mut self, function: &Function) -> Result<Allocation, String>;
    /// Judges an answer.
    fn verify(&mut self, function: &Function, allocation: &Allocation) -> Result<(), String>;
}

/// The check that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The allocator gave no answer.
    Allocate,
    /// The simulator caught its answer.
    Simulate,
    /// The verifier rejected an answer that the simulator passed.
    Verify,
    /// A map lists something dead.
    Exactness,
    /// The simulator or the verifier rejected the same answer in another style.
    Restyle,
    /// The verifier accepted a damaged answer that the simulator caught.
    Damage,
}

/// A failed trial. It displays as a `.lir` file, with the message in a comment.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The check that failed.
    pub stage: Stage,
    /// What it said.
    pub message: String,
    /// The function, with the answer at fault if there is one.
    pub text: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "; {:?}: {}\n{}", self.stage, self.message.replace('\n', "\n; "), self.text)
    }
}

/// How many damaged answers of each kind the simulator caught, and so the verifier too.
pub type Caught = BTreeMap<Damage, u64>;

/// Checks that `function` gets an answer that the simulator and the verifier accept, with exact
/// maps. A panic counts as a failure.
pub fn allocate(
    subject: &mut impl Subject,
    function: &Function,
    seed: u64,
) -> Result<Allocation, Failure> {
    let allocation = guarded(|| subject.allocate(function)).flatten().map_err(failure(
        Stage::Allocate,
        function,
        None,
    ))?;
    let at = |stage| failure(stage, function, Some(&allocation));
    simulate(function, &allocation, seed).map_err(at(Stage::Simulate))?;
    guarded(|| subject.verify(function, &allocation)).flatten().map_err(at(Stage::Verify))?;
    check_exact(function, &allocation).map_err(at(Stage::Exactness))?;
    Ok(allocation)
}

/// As [`allocate`], and then restyles the answer, and damages it once in each way.
pub fn run(
    subject: &mut impl Subject,
    function: &Function,
    seed: u64,
    caught: &mut Caught,
) -> Result<(), Failure> {
    let allocation = allocate(subject, function, seed)?;
    let mut random = Rng::with_seed(seed);
    let restyled = restyle(function, &allocation, &mut random);
    simulate(function, &restyled, seed)
        .and_then(|()| guarded(|| subject.verify(function, &restyled)).flatten())
        .map_err(failure(Stage::Restyle, function, Some(&restyled)))?;
    for kind in Damage::ALL {
        let is_restyled = kind.needs_restyling() || random.bool();
        let right = if is_restyled { &restyled } else { &allocation };
        let Some(damaged) = damage(function, right, kind, &mut random) else { continue };
        let fail = failure(Stage::Damage, function, Some(&damaged));
        let verdict = guarded(|| subject.verify(function, &damaged)).map_err(&fail)?;
        match (simulate(function, &damaged, seed), verdict) {
            (Err(fault), Ok(())) => return Err(fail(format!("{kind:?} is accepted, yet {fault}"))),
            (Err(_), Err(_)) => *caught.entry(kind).or_default() += 1,
            (Ok(()), _) => {}
        }
    }
    Ok(())
}

fn failure<'a>(
    stage: Stage,
    function: &'a Function,
    allocation: Option<&'a Allocation>,
) -> impl Fn(String) -> Failure {
    move |message| Failure { stage, message, text: to_text(function, allocation) }
}

fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        format!("panic: {}", formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("?"))
    })
}

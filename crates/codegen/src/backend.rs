//! The list of processors, and the one door to each.

use crate::aarch64::{self, Aarch64};
#[cfg(feature = "check-code")]
use crate::audit::{Audited, Auditor, CodeFault, Finished};
use crate::code::Code;
use crate::convention::{Convention, ForeignConventions};
use crate::emit::{self, Encode};
use crate::error::Error;
use crate::input::{Input, Setting};
use crate::instruction::Selection;
use crate::isa::Isa;
use crate::lower::{self, Select};
use crate::options::Options;
use crate::survey::Survey;
use crate::target::Target;
use crate::trace::{Piece, Trace};
use crate::x64::{self, X64};
use phinch_hir::ControlFlow;
use phinch_lir as lir;

/// What there is for a target.
pub(crate) struct Support {
    pub(crate) convention: &'static Convention,
    pub(crate) isa: &'static Isa,
    pub(crate) foreign: Option<&'static ForeignConventions>,
    backend: fn() -> Box<dyn Backend>,
}

#[inline]
pub(crate) fn support(target: Target) -> Support {
    let x64 = |convention, foreign| Support {
        convention,
        isa: &x64::ISA,
        foreign,
        backend: Passes::<X64>::boxed,
    };
    let aarch64 = |convention, foreign| Support {
        convention,
        isa: &aarch64::ISA,
        foreign,
        backend: Passes::<Aarch64>::boxed,
    };
    match target {
        Target::X64Linux => x64(&x64::SYSTEM_V, Some(&x64::FOREIGN)),
        Target::X64Apple => x64(&x64::SYSTEM_V, None),
        Target::X64Windows => x64(&x64::WIN64, None),
        Target::Aarch64Linux => aarch64(&aarch64::AAPCS64, Some(&aarch64::FOREIGN)),
        Target::Aarch64Apple => aarch64(&aarch64::APPLE, None),
    }
}

pub(crate) fn new(options: &Options) -> (Setting, Box<dyn Backend>) {
    let Support { convention, isa, foreign, backend } = support(options.target);
    let is_modern = isa.can_be_modern && options.modern.unwrap_or_else(isa.host_is_modern);
    (Setting::new(options, convention, foreign, is_modern), backend())
}

/// Lowering and emission for some processor.
pub(crate) trait Backend: Send + Sync {
    fn lower(&mut self, input: Input<'_>, builder: &mut lir::Builder) -> Result<(), Error>;

    fn emit(
        &mut self,
        input: Input<'_>,
        lowered: &lir::Function,
        allocation: &lir::Allocation,
    ) -> Result<Code, Error>;

    /// Where each piece of the code that it emitted last starts.
    fn pieces(&self) -> Vec<(u32, Piece)>;

    #[cfg(feature = "check-code")]
    fn check(&mut self, finished: Finished<'_>) -> Result<(), CodeFault>;

    fn trace(&self, survey: &Survey, flow: &ControlFlow) -> Trace;
}

// Without the check, a processor needs no rules for it.
#[cfg(not(feature = "check-code"))]
use crate::instruction::Processor as Audited;

#[derive(Default)]
struct Passes<P: Encode> {
    selection: Selection<P>,
    lowering: lower::Buffers,
    emission: emit::Buffers<P>,
    #[cfg(feature = "check-code")]
    auditor: Auditor,
}

impl<P: Encode> Passes<P>
where
    Self: Backend,
{
    fn boxed() -> Box<dyn Backend> {
        Box::new(Self::default())
    }
}

impl<P: Select + Encode + Audited> Backend for Passes<P>
where
    Self: Send + Sync,
{
    fn lower(&mut self, input: Input<'_>, builder: &mut lir::Builder) -> Result<(), Error> {
        lower::run(input, &mut self.lowering, builder, &mut self.selection)
    }

    fn emit(
        &mut self,
        input: Input<'_>,
        lowered: &lir::Function,
        allocation: &lir::Allocation,
    ) -> Result<Code, Error> {
        emit::run(input, &self.selection, lowered, allocation, &mut self.emission)
    }

    fn pieces(&self) -> Vec<(u32, Piece)> {
        self.emission.pieces()
    }

    #[cfg(feature = "check-code")]
    fn check(&mut self, finished: Finished<'_>) -> Result<(), CodeFault> {
        self.auditor.check(&self.selection, finished)
    }

    fn trace(&self, survey: &Survey, flow: &ControlFlow) -> Trace {
        Trace {
            values: self.lowering.lowered_values(survey),
            blocks: flow.order().to_vec(),
            instructions: self.selection.instructions.iter().map(|it| it.1).collect(),
            code: self.pieces(),
        }
    }
}

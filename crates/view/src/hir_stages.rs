//! Takes a HIR function through the compiler, and keeps each stage until one fails.

use crate::hir_listing::HirListing;
use crate::listing::{Listing, Row};
use crate::model::{Drawing, Fault, Line, Summary};
use crate::renames::{self, Snapshot};
use crate::source::{Excerpt, Source};
use crate::{View, assembly, lir_stages};
use phinch_hir::{Block, Context, Environment, FaultKind, Faults, Function, Inst, Op, Value};
use phinch_jit::{Code, Compiler, Error, Options, Trace};
use phinch_lir as lir;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Makes [`View`]s of the HIR functions of one module: the input, its SSA form with types, what
/// each later pass leaves, the machine instructions, their allocation, and the assembly.
///
/// ```
/// use phinch_view::{HirViewer, page};
///
/// let text = "func @twice(%n: i64) -> i64 {\nentry:\n  %n = add %n, %n\n  return %n\n}";
/// let module: phinch_hir::Module = text.parse()?;
/// let viewer = HirViewer::new(&module, &phinch_jit::Options::new()).source(text);
/// let views: Vec<_> = module.functions().map(|func| viewer.view(func)).collect();
/// assert_eq!(views[0].fault(), None);
/// assert!(page("Doubling", &views).to_string().contains("%n.1: i64 = add %n, %n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HirViewer<'a> {
    env: &'a Environment,
    options: Options,
    source: Option<Source<'a>>,
}

impl<'a> HirViewer<'a> {
    /// A viewer for the functions of `env`, which compiles them with `options`.
    pub fn new(env: &'a Environment, options: &Options) -> Self {
        Self { env, options: options.clone().name_instructions(true), source: None }
    }

    /// Gives the text that the functions were parsed from, so that the input is shown as it was
    /// written, with its comments and line numbers.
    pub fn source(self, text: &'a str) -> Self {
        Self { source: Some(Source::new(text)), ..self }
    }

    /// Compiles a copy of `func`, which need not be in SSA form.
    pub fn view(&self, func: &Function) -> View {
        let mut summary = Summary {
            instructions: func.blocks().iter().map(|&it| func.insts(it).count()).sum(),
            blocks: func.blocks().len(),
            ..Summary::default()
        };
        let entry = func.blocks().first().and_then(|&it| func.block_span(it));
        let excerpt =
            self.source.as_ref().zip(entry).and_then(|(all, it)| all.function_at(it.start));
        let written = excerpt.as_ref().and_then(|it| HirListing::written(self.env, func, it));
        let excerpt = excerpt.filter(|_| written.is_some());
        let (listing, stage) =
            written.unwrap_or_else(|| HirListing::printed("Input", self.env, func));
        let input = Input { func, listing, excerpt };

        let mut drawing = Drawing { stages: vec![stage], ..Drawing::default() };
        let (mut compiler, mut prepared) = (Compiler::new(&self.options), func.clone());
        let mut last = None;
        let add_pass = &mut |pass: &'static str, func: &Function| {
            self.add_pass(&mut drawing, &input, &mut last, pass, func);
        };
        match compiler.prepare_observed(self.env, &mut prepared, add_pass) {
            Ok(()) => {
                let code = compiler.compile_observed(self.env, &prepared, add_pass);
                let hir = last.as_ref().map_or(&input.listing, |it| &it.listing);
                let compiled = (&prepared, code);
                self.add_code(&mut compiler, compiled, &input, hir, &mut drawing, &mut summary);
            }
            Err(faults) => drawing.fault = Some(input.checker_fault(self.env, &faults)),
        }
        let name = format!("@{}", self.env.function_name(func.id()));
        View::new(Summary { name, ..summary }, drawing)
    }

    /// Adds a stage for what a pass leaves, which becomes the `last`. An optional pass has one only
    /// if it changes something.
    fn add_pass(
        &self,
        drawing: &mut Drawing,
        input: &Input<'_>,
        last: &mut Option<Snapshot>,
        pass: &str,
        func: &Function,
    ) {
        let (title, is_optional) = match pass {
            "check" => return,
            "ssa" => ("SSA".into(), false),
            "simplify" => ("Simplified".into(), false),
            _ => (pass.replace('_', " "), true),
        };
        let mut func = func.clone();
        if let Some(earlier) = last {
            renames::keep_names(earlier, &mut func);
        }
        let (listing, mut stage) = HirListing::printed(&title, self.env, &func);
        let mut current = Snapshot { func, listing };
        if is_optional
            && drawing.stages.last().is_some_and(|it| it.lines == stage.lines)
            && last.as_ref().is_some_and(|it| it.listing.insts == current.listing.insts)
        {
            return;
        }
        let repeats = drawing.stages.iter().filter(|it| it.title.starts_with(&title)).count();
        if repeats > 0 {
            stage.title = format!("{title} {}", repeats + 1);
        }
        current
            .listing
            .note_origins(&mut stage, last.as_ref().map_or(&input.listing, |it| &it.listing));
        stage.renames = Some(match last {
            Some(earlier) => renames::replacements(self.env, earlier, &mut current),
            None => renames::versions(input.func, &input.listing, &current),
        });
        drawing.stages.push(stage);
        *last = Some(current);
    }

    fn add_code(
        &self,
        compiler: &mut Compiler,
        (func, code): (&Function, Result<Code, Error>),
        input: &Input<'_>,
        hir: &HirListing,
        drawing: &mut Drawing,
        summary: &mut Summary,
    ) {
        let is_rejected =
            matches!(&code, Err(Error::Internal(error)) if error.is::<phinch_verify::Error>());
        if let Err(error) = &code
            && !is_rejected
        {
            let inst = if let Error::Refused { inst, .. } = *error { inst } else { None };
            let line = input.line_of(inst.and_then(|it| func.inst_span(it)), None, inst);
            drawing.fault = Some(Fault {
                title: "This function cannot be compiled",
                message: error.to_string(),
                marks: vec![(line, "refused here".into())],
                ..Fault::default()
            });
            return;
        }
        let trace = compiler.trace();
        let Some((lowered, allocation)) = compiler.lowered() else { return };
        let problem = add_lowered(drawing, hir, lowered, &trace);
        let allocated = lir_stages::add_allocated(drawing, &problem, allocation);
        *summary = lir_stages::summary(lowered, Some(allocation));
        if let Ok(code) = code {
            let text = code.disassemble(self.env);
            drawing.stages.push(assembly::stage(&text, &trace, &allocated, allocation));
        }
    }
}

fn add_lowered<'a>(
    drawing: &mut Drawing,
    hir: &HirListing,
    lowered: &'a lir::Function,
    trace: &Trace,
) -> Listing<'a> {
    let mut listing = Listing::new(lowered, None);
    let mut stage = listing.take_stage("LIR", |row| match row {
        Row::Label(block) => hir.labels.get(&trace.blocks[block.index()]).copied(),
        Row::Instruction(it) => Some(hir.line_of(None, trace.instructions[it.index()])),
        Row::Moves { .. } | Row::Other => None,
    });
    let rename = |(value, name): (Value, &str)| {
        Some((name.into(), lowered.show_value((*trace.values.get(value.index())?)?).to_string()))
    };
    stage.renames = Some(hir.named_values().filter_map(rename).collect());
    drawing.stages.push(stage);
    listing
}

/// The first stage. Faults are marked there, whichever pass finds them: it is what the reader edits.
struct Input<'a> {
    func: &'a Function,
    listing: HirListing,
    excerpt: Option<Excerpt<'a>>,
}

impl Input<'_> {
    fn line_at(&self, span: Option<Range<usize>>) -> Option<Line> {
        self.excerpt.as_ref()?.line_at(span?.start)
    }

    fn line_of(
        &self,
        span: Option<Range<usize>>,
        block: Option<Block>,
        inst: Option<Inst>,
    ) -> Line {
        self.line_at(span).unwrap_or_else(|| self.listing.line_of(block, inst))
    }

    fn checker_fault(&self, env: &Environment, faults: &Faults) -> Fault {
        let mark = |it: &phinch_hir::Fault| {
            (self.line_of(it.span.clone(), it.block, it.inst), it.message.clone())
        };
        let mut messages: Vec<_> = faults.iter().map(ToString::to_string).collect();
        messages.extend(faults.unchecked().map(String::from));
        let related = faults.iter().filter_map(|it| it.related.clone());
        let related =
            related.filter_map(|(span, words)| Some((self.line_at(Some(span))?, words.into())));
        let mut remarks: Vec<_> = related.collect();

        // Its author may have meant a function with phis to be in SSA form, which is not asked here.
        let func = self.func;
        let mut insts = func.blocks().iter().flat_map(|&block| func.insts(block));
        if insts.any(|it| matches!(func.op(it), Op::Phi(_))) {
            let known: FxHashSet<_> = faults.iter().map(|it| (it.inst, it.value)).collect();
            let strict = Context::new().check(env, func).err().into_iter().flatten();
            let strict = strict.filter(|it| {
                matches!(it.kind, FaultKind::Redefined | FaultKind::UseNotDominated)
                    && !known.contains(&(it.inst, it.value))
            });
            remarks.extend(
                strict
                    .map(|it| mark(&it))
                    .map(|(line, words)| (line, format!("not strict SSA: {words}"))),
            );
        }
        Fault {
            title: "The checker rejects this function",
            message: messages.join("\n"),
            marks: faults.iter().map(mark).collect(),
            remarks,
            ..Fault::default()
        }
    }
}

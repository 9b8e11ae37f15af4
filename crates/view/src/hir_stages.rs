//! Takes a HIR function through the compiler, and keeps each stage until one fails.

use crate::hir_listing::{HirListing, Source};
use crate::listing::{Listing, Row};
use crate::model::{Drawing, Fault, Summary};
use crate::{View, assembly, lir_stages};
use phinch_hir::{Context, Environment, Faults, Function, Value};
use phinch_jit::{Compiler, Error, Options, Trace};
use phinch_lir as lir;
use rustc_hash::FxHashMap;

/// Makes [`View`]s of the HIR functions of one module: the input, its SSA form with types, what
/// simplifying leaves, the machine instructions, their allocation, and the assembly.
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
        let mut drawing = Drawing::default();
        match self.simplify(func, &mut drawing) {
            Ok((func, listing)) => self.compile(&func, &listing, &mut drawing, &mut summary),
            Err(fault) => drawing.fault = Some(*fault),
        }
        let name = format!("@{}", self.env.function_name(func.id()));
        View::new(Summary { name, ..summary }, &drawing)
    }

    fn simplify(
        &self,
        original: &Function,
        drawing: &mut Drawing,
    ) -> Result<(Function, HirListing), Box<Fault>> {
        let (env, mut context, mut func) = (self.env, Context::new(), original.clone());
        let written =
            self.source.as_ref().and_then(|it| HirListing::written("Input", env, &func, it));
        let (input, stage) = written.unwrap_or_else(|| HirListing::printed("Input", env, &func));
        drawing.stages.push(stage);

        context.construct_ssa(env, &mut func).map_err(|it| checker_fault(&it, &input, 0))?;
        let (ssa, mut stage) = HirListing::printed("SSA", env, &func);
        ssa.note_origins(&mut stage, &input);
        stage.renames = Some(versions(original, &input, &func, &ssa));
        drawing.stages.push(stage);
        context.check(env, &func).map_err(|it| checker_fault(&it, &ssa, 1))?;

        // Otherwise `%x.2` would be printed as `%x.1` once that has gone.
        for (value, name) in ssa.named_values().filter(|(_, name)| !name.contains('"')) {
            func.set_value_name(value, &name[1..]);
        }
        let before = func.clone();
        context.simplify(env, &mut func);
        let (simplified, mut stage) = HirListing::printed("Simplified", env, &func);
        simplified.note_origins(&mut stage, &ssa);
        stage.renames = Some(replacements(&before, &ssa, &func, &simplified));
        drawing.stages.push(stage);
        Ok((func, simplified))
    }

    fn compile(
        &self,
        func: &Function,
        hir: &HirListing,
        drawing: &mut Drawing,
        summary: &mut Summary,
    ) {
        let mut compiler = Compiler::new(&self.options);
        let code = compiler.compile(self.env, func);
        let is_rejected =
            matches!(&code, Err(Error::Internal(error)) if error.is::<phinch_verify::Error>());
        if let Err(error) = &code
            && !is_rejected
        {
            let inst = if let Error::Refused { inst, .. } = *error { inst } else { None };
            drawing.fault = Some(Fault {
                title: "This function cannot be compiled",
                message: error.to_string(),
                stage: drawing.stages.len() - 1,
                marks: vec![(hir.line_of(None, inst), "refused here".into())],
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
        Row::Move { .. } | Row::Other => None,
    });
    let rename = |(value, name): (Value, &str)| {
        Some((name.into(), lowered.show_value(trace.values[value.index()]?).to_string()))
    };
    stage.renames = Some(hir.named_values().filter_map(rename).collect());
    drawing.stages.push(stage);
    listing
}

/// Pairs each SSA value with its variable. A variable's first assignment keeps its value, and the
/// others and its phis get new ones of the same name.
fn versions(
    original: &Function,
    input: &HirListing,
    func: &Function,
    ssa: &HirListing,
) -> Vec<(String, String)> {
    let variables: FxHashMap<&str, &str> = input
        .named_values()
        .filter_map(|(it, name)| Some((original.value_name(it)?, name)))
        .collect();
    let pair = |(value, name): (Value, &str)| {
        let by_name = || variables.get(func.value_name(value)?).copied();
        Some((input.name(value).or_else(by_name)?.into(), name.into()))
    };
    ssa.named_values().filter_map(pair).collect()
}

/// Pairs each value with itself, or with what its users read now that it has gone.
fn replacements(
    before: &Function,
    ssa: &HirListing,
    func: &Function,
    simplified: &HirListing,
) -> Vec<(String, String)> {
    let mut pairs: Vec<_> = simplified.named_values().map(|(it, _)| (it, it)).collect();
    for &inst in simplified.insts.keys().filter(|it| ssa.insts.contains_key(it)) {
        let (older, newer) = (before.operands(inst), func.operands(inst));
        if older.len() == newer.len() && before.op(inst) == func.op(inst) {
            let operands = older.iter().copied().zip(newer.iter().copied());
            pairs.extend(operands.filter(|&(older, _)| simplified.name(older).is_none()));
        }
    }
    pairs.sort_unstable();
    pairs.dedup();
    let named = |(older, newer)| Some((ssa.name(older)?.into(), simplified.name(newer)?.into()));
    pairs.into_iter().filter_map(named).collect()
}

fn checker_fault(faults: &Faults, listing: &HirListing, stage: usize) -> Box<Fault> {
    let messages: Vec<_> = faults.iter().map(ToString::to_string).collect();
    let marks = faults.iter().map(|it| (listing.line_of(it.block, it.inst), it.message.clone()));
    Box::new(Fault {
        title: "The checker rejects this function",
        message: messages.join("\n"),
        stage,
        marks: marks.collect(),
        ..Fault::default()
    })
}

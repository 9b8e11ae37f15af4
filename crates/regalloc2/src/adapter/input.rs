//! Copies a regalloc2 function into a reused [`Builder`].
//!
//! Needs: nothing; it asks the client only about blocks and instructions that are in range.
//! Gives: a well-formed function with the same blocks and instructions, or the reason why there is none.
//!
//! A *plain* function, as all of Cranelift's are, has its blocks in the order of their instructions
//! and operands that translate one for one. It is copied in bulk. Any other, and any that has a
//! fault, is copied again through `rewrite`. So is one that turns out to need something that the machine lacks so far.

use super::Error;
use super::gather::Gathered;
use super::numbers::Numbers;
use super::rewrite::Rewriter;
use super::target::{CLASSES, Extras, Forms, Target, Wanted, class, register, value, value_of};
use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use core::ops::Range;
use phinch_lir::{Block, Builder, Bulk, Instruction, Kind, RegisterSet, limits as lir_limits};
use regalloc2::{Function, Inst, MachineEnv, Operand, OperandConstraint, PRegSet, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose<'a> {
    /// An `Output` cannot split an edge, so each must have a place for its moves. The values of a
    /// plain function get new numbers.
    Allocate,
    /// As `Allocate`, with the client's numbers, for an error to name.
    Explain,
    Judge,
    /// The function gets this name, and its instructions get names too.
    Show(&'a str),
}

/// A converted function, and what it takes to convert its answer.
pub(super) struct Converted<'a> {
    pub(super) function: &'a phinch_lir::Function,
    pub(super) target: &'a Target,
    /// How the operands correspond, unless they do one for one.
    pub(super) rewritten: Option<&'a Rewriter>,
    pub(super) names_last_slot: bool,
}

#[derive(Debug, Default)]
pub(super) struct Converter {
    cached: Option<(Target, Builder)>,
    clobbers: Clobbers,
    gathered: Gathered,
    numbers: Numbers,
    rewriter: Rewriter,
    layout: Vec<(Range<u32>, regalloc2::Block)>,
}

impl Converter {
    pub(super) fn convert<F: Function>(
        &mut self,
        func: &F,
        env: &MachineEnv,
        purpose: Purpose<'_>,
    ) -> Result<Converted<'_>, Error> {
        check_size(func)?;
        let mut extras = match &self.cached {
            Some((target, _)) if target.is_for(env) => target.extras,
            _ => {
                self.cached = None;
                Extras::default()
            }
        };
        // A client may panic when asked about a class that it does not use, as Cranelift does.
        let sets = env.preferred_regs_by_class.iter().zip(&env.non_preferred_regs_by_class);
        for (class, (preferred, others)) in CLASSES.into_iter().zip(sets) {
            if !(preferred.is_empty(class) && others.is_empty(class)) {
                extras.slot_sizes[class as usize] = func.spillslot_size(class);
            }
        }
        let (mut is_plain, needed) = self.copy(func, env, extras, purpose)?;
        if needed != extras {
            (is_plain, _) = self.copy(func, env, needed, purpose)?;
        }
        let Some((target, builder)) = &mut self.cached else { unreachable!("`copy` fills it") };
        Ok(Converted {
            function: builder.finish().map_err(Error::Malformed)?,
            target,
            rewritten: (!is_plain).then_some(&self.rewriter),
            names_last_slot: func.multi_spillslot_named_by_last_slot(),
        })
    }

    /// Says whether the function is plain, and which extras it needs.
    fn copy<F: Function>(
        &mut self,
        func: &F,
        env: &MachineEnv,
        mut extras: Extras,
        purpose: Purpose<'_>,
    ) -> Result<(bool, Extras), Error> {
        let (target, builder) = match &mut self.cached {
            Some(cached) => cached,
            vacant => {
                let target = Target::new(env, extras).map_err(Error::Machine)?;
                let builder = Builder::new(&target.machine, "");
                vacant.insert((target, builder))
            }
        };
        if target.extras != extras {
            *target = Target::new(env, extras).map_err(Error::Machine)?;
        }
        target.wanted = Wanted::default();
        let (clobbers, numbers) = (&mut self.clobbers, &mut self.numbers);
        let mut copier = Copier { func, purpose, target, builder, clobbers, numbers };
        let is_plain = !matches!(purpose, Purpose::Show(_)) && copier.plain(&mut self.gathered);
        if !is_plain {
            copier.rewritten(&mut self.layout, &mut self.rewriter)?;
        }
        copier.finish();

        extras.reserved = extras.reserved | (target.wanted.reserved - *target.machine.registers());
        extras.has_limits |= target.wanted.has_limits;
        for class in CLASSES.into_iter().filter(|&it| target.wanted.has_values[it as usize]) {
            extras.slot_sizes[class as usize] = func.spillslot_size(class);
        }
        Ok((is_plain, extras))
    }
}

struct Copier<'a, F> {
    func: &'a F,
    purpose: Purpose<'a>,
    target: &'a mut Target,
    builder: &'a mut Builder,
    clobbers: &'a mut Clobbers,
    numbers: &'a mut Numbers,
}

impl<F: Function> Copier<'_, F> {
    /// Copies the function if it is plain, and says whether it is.
    fn plain(&mut self, gathered: &mut Gathered) -> bool {
        self.begin();
        let is_renumbered = self.purpose == Purpose::Allocate;
        self.numbers.reset(if is_renumbered { self.func.num_vregs() } else { 0 });
        let is_plain = self.in_bulk(gathered).is_some();
        if is_renumbered {
            Bulk::keep_values(self.builder, self.numbers.count());
        }
        is_plain
    }

    #[inline(never)]
    fn in_bulk(&mut self, gathered: &mut Gathered) -> Option<()> {
        let (func, target, numbers) = (self.func, &mut *self.target, &mut *self.numbers);
        gathered.gather_operands(func);
        gathered.gather_clobbers(func);
        let mut bulk = Bulk::new(self.builder, gathered.starts());
        for &(inst, clobbers) in &gathered.clobbers {
            let clobbers = self.clobbers.translate(clobbers);
            (clobbers & target.fixed_slot_set).is_empty().then_some(())?;
            bulk.clobbers(Instruction::new(inst.index()), target.clobber(clobbers));
        }
        let mut next = 0;
        for block in (0..func.num_blocks()).map(regalloc2::Block::new) {
            next = instructions(func, block).ok().filter(|range| range.start == next)?.end;
            let parameters = func.block_params(block).iter().map(|&parameter| {
                target.wanted.has_values[parameter.class() as usize] = true;
                (numbers.mention(value(parameter)), class(parameter.class()))
            });
            bulk.block(next, func.is_block_cold(block), parameters)?;
            let add = |successor, arguments: &[VReg]| {
                bulk.edge(successor, arguments.iter().map(|&it| numbers.mention(value(it))));
            };
            for_each_edge(func, block, Inst(next - 1), self.purpose, add).ok()?;
        }
        usual_operands(&mut bulk, gathered.operands(), &target.forms, numbers)?;
        bulk.unusual_operands(gathered.operands(), |instruction, &operand| {
            // `rewrite` knows what to do with an input that may be anywhere and is reused.
            if let OperandConstraint::Reuse(input) = operand.constraint() {
                let input = func.inst_operands(Inst::new(instruction.index())).get(input)?;
                (input.constraint() != OperandConstraint::Any).then_some(())?;
            }
            Some((target.translate(operand), numbers.mention(value_of(operand))))
        })
    }

    fn rewritten(
        &mut self,
        layout: &mut Vec<(Range<u32>, regalloc2::Block)>,
        rewriter: &mut Rewriter,
    ) -> Result<(), Error> {
        self.begin();
        self.builder.add_blocks(self.func.num_blocks());
        self.numbers.reset(0);
        rewriter.clear();
        let func = self.func;
        layout.clear();
        for block in (0..func.num_blocks()).map(regalloc2::Block::new) {
            layout.push((instructions(func, block)?, block));
        }
        layout.sort_unstable_by_key(|(range, block)| (range.start, *block));
        let mut next = 0;
        for (range, block) in layout.iter().cloned() {
            if range.start < next {
                return Err(Error::BadBlock { block, reason: "shares instructions with another" });
            }
            self.skip(next..range.start, rewriter);
            next = range.end;
            self.start(block);
            for inst in range.map(Inst) {
                let clobbers = self.clobbers.translate(func.inst_clobbers(inst));
                let mut instruction =
                    rewriter.instruction(func, inst, clobbers, self.target, self.builder)?;
                if matches!(self.purpose, Purpose::Show(_)) && inst.0 + 1 == next {
                    let names = ["ret", "jump", "branch"];
                    instruction.name(names[func.block_succs(block).len().min(2)]);
                }
                if inst.0 + 1 == next {
                    for_each_edge(func, block, inst, self.purpose, |successor, arguments| {
                        instruction.target(successor, arguments.iter().copied().map(value));
                    })?;
                }
            }
        }
        self.skip(next..func.num_insts() as u32, rewriter);
        Ok(())
    }

    /// Instructions that no block has keep their numbers, in a block that nothing reaches.
    fn skip(&mut self, range: Range<u32>, rewriter: &mut Rewriter) {
        if !range.is_empty() {
            let block = self.builder.block();
            self.builder.start(block);
        }
        for inst in range.map(Inst) {
            rewriter.skip(self.func.inst_operands(inst).len());
            self.builder.instruction();
        }
    }

    fn begin(&mut self) {
        let name = if let Purpose::Show(name) = self.purpose { name } else { "function" };
        self.builder.reset(&self.target.machine, name);
        self.builder.add_values(self.func.num_vregs());
    }

    fn start(&mut self, block: regalloc2::Block) {
        self.builder.start(Block::new(block.index()));
        if self.func.is_block_cold(block) {
            self.builder.set_cold(Block::new(block.index()));
        }
        for &parameter in self.func.block_params(block) {
            self.target.wanted.has_values[parameter.class() as usize] = true;
            self.builder.declare(value(parameter), Kind::Plain(class(parameter.class())));
            self.builder.parameter(value(parameter));
        }
    }

    fn finish(self) {
        self.builder.set_entry(Block::new(self.func.entry_block().index()));
        // Labels are wishes, and regalloc2 lets them stray out of the function.
        for &(vreg, start, end, label) in self.func.debug_value_labels() {
            let (start, end) = (start.0 as usize, self.func.num_insts().min(end.0 as usize));
            if start < end
                && vreg.vreg() < self.func.num_vregs()
                && let Some(value) = self.numbers.get(value(vreg))
            {
                let (start, end) = (Instruction::new(start), Instruction::new(end));
                self.builder.debug_label(label, value, start, end);
            }
        }
    }
}

/// In a function of its own, its loop has the processor's registers to itself.
#[inline(never)]
fn usual_operands(
    bulk: &mut Bulk<'_>,
    operands: &[Operand],
    forms: &Forms,
    numbers: &mut Numbers,
) -> Option<()> {
    numbers.with_mentions(|mention| {
        bulk.usual_operands(operands, |&operand| {
            (forms.if_usual(operand), mention.of(value_of(operand)))
        })
    })
}

#[inline(always)]
fn for_each_edge<F: Function>(
    func: &F,
    block: regalloc2::Block,
    last: Inst,
    purpose: Purpose<'_>,
    mut visit: impl FnMut(Block, &[VReg]),
) -> Result<(), Error> {
    let successors = func.block_succs(block);
    if successors.is_empty() {
        return Ok(());
    }
    let is_branch = func.is_branch(last);
    // Nothing could predict the parts of this test, so all are made every time.
    let needs_own_target = matches!(purpose, Purpose::Allocate | Purpose::Explain)
        & ((successors.len() > 1) | !func.inst_operands(last).is_empty());
    let most_entrances = select(needs_own_target, 1, usize::MAX);
    for (position, &successor) in successors.iter().enumerate() {
        check_exists(func, successor)?;
        let is_entry = successor == func.entry_block();
        let has_no_place =
            func.block_preds(successor).len() + usize::from(is_entry) > most_entrances;
        if has_no_place {
            return Err(match successors.len() {
                1 => Error::BranchIntoJoin(last),
                _ => Error::CriticalEdge { from: block, to: successor },
            });
        }
        let arguments =
            if is_branch { func.branch_blockparams(block, last, position) } else { &[] };
        visit(Block::new(successor.index()), arguments);
    }
    Ok(())
}

/// Translates clobber sets by their difference from the last one, which is a register or two.
#[derive(Debug, Default)]
struct Clobbers {
    last: PRegSet,
    translated: RegisterSet,
}

impl Clobbers {
    fn translate(&mut self, set: PRegSet) -> RegisterSet {
        if set == PRegSet::empty() {
            return RegisterSet::EMPTY;
        }
        if set == self.last {
            return self.translated;
        }
        (set & self.last.invert()).into_iter().for_each(|it| self.translated.insert(register(it)));
        (self.last & set.invert()).into_iter().for_each(|it| self.translated.remove(register(it)));
        self.last = set;
        self.translated
    }
}

#[inline]
fn instructions<F: Function>(func: &F, block: regalloc2::Block) -> Result<Range<u32>, Error> {
    let range = func.block_insns(block);
    if range.len() == 0 {
        return Err(Error::BadBlock { block, reason: "has no instruction" });
    }
    let (first, last) = (range.first().0, range.last().0);
    if first > last || last as usize >= func.num_insts() {
        return Err(Error::BadBlock { block, reason: "has instructions that the function lacks" });
    }
    Ok(first..last + 1)
}

#[inline]
fn check_exists<F: Function>(func: &F, block: regalloc2::Block) -> Result<(), Error> {
    match (block.0 as usize) < func.num_blocks() {
        true => Ok(()),
        false => Err(Error::BadBlock { block, reason: "does not exist" }),
    }
}

fn check_size<F: Function>(func: &F) -> Result<(), Error> {
    // Past `VReg::MAX`, regalloc2's operands have silently lost the top of their numbers.
    let sizes = [
        ("virtual registers", func.num_vregs(), lir_limits::VALUES.min(VReg::MAX)),
        ("instructions", func.num_insts(), lir_limits::INSTRUCTIONS),
        ("blocks", func.num_blocks(), lir_limits::BLOCKS),
    ];
    match sizes.into_iter().find(|&(_, size, limit)| size > limit) {
        Some((what, _, limit)) => Err(Error::TooLarge { what, limit }),
        None => check_exists(func, func.entry_block()),
    }
}

/// The part of regalloc2's `validate_ssa` that allocation does not depend on.
pub(super) fn check_terminators<F: Function>(func: &F) -> Result<(), Error> {
    for block in (0..func.num_blocks()).map(regalloc2::Block::new) {
        let range = func.block_insns(block);
        if range.iter().find(|&it| func.is_branch(it) || func.is_ret(it)) != Some(range.last()) {
            let reason = "must have a branch or a return at its end, and nowhere else";
            return Err(Error::BadBlock { block, reason });
        }
    }
    Ok(())
}

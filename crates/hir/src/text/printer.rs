//! Prints modules and functions.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};

use super::{Quoted, function_label, literal, mnemonic};
use crate::entity::{Block, Inst, Value};
use crate::ir::{
    Access, Callee, Condition, Environment, Exit, Function, Inspected, Module, Op, Signature,
    TrapCode,
};
use crate::types::{Refinement, Type, Types};

/// Shows a function in the text form, whole or a piece at a time, with every name made unique.
#[derive(Debug)]
pub struct Printer<'a> {
    env: &'a Environment,
    func: &'a Function,
    values: HashMap<Value, String>,
    blocks: HashMap<Block, String>,
}

/// Gives each item its own name, or else `name.1`, `name.2` and so on. Earlier items choose first.
fn unique_names<'n, T: Copy + Eq + std::hash::Hash + fmt::Debug>(
    items: &[T],
    name_of: impl Fn(T) -> Option<&'n str>,
) -> HashMap<T, String> {
    let wanted: HashSet<&str> = items.iter().filter_map(|&item| name_of(item)).collect();
    let mut suffixes: HashMap<String, u32> = HashMap::new();
    let mut names = HashMap::new();
    for &item in items {
        names.entry(item).or_insert_with(|| {
            let stem = name_of(item).map_or_else(|| format!("{item:?}"), str::to_string);
            let suffix = suffixes.entry(stem.clone()).or_default();
            loop {
                let name = if *suffix == 0 { stem.clone() } else { format!("{stem}.{suffix}") };
                let is_own = *suffix == 0 && name_of(item).is_some();
                *suffix += 1;
                if is_own || !wanted.contains(name.as_str()) {
                    break Quoted(&name).to_string();
                }
            }
        });
    }
    names
}

impl Function {
    /// The function in the text form.
    pub fn display<'a>(&'a self, env: &'a Environment) -> Printer<'a> {
        let insts = || self.blocks().iter().flat_map(|&block| self.insts(block));
        let mut values = self.params().to_vec();
        values.extend(insts().flat_map(|inst| self.results(inst)));
        values
            .extend(insts().flat_map(|inst| self.operands(inst)).filter(|&&v| !self.is_literal(v)));
        let mut blocks = self.blocks().to_vec();
        blocks.extend((0..self.block_count()).map(Block::new));
        let values = unique_names(&values, |value| self.value_name(value));
        let blocks = unique_names(&blocks, |block| self.block_name(block));
        Printer { env, func: self, values, blocks }
    }
}

/// The instruction for a message. Its cost does not depend on the size of the function.
pub(crate) fn quote(env: &Environment, func: &Function, inst: Inst) -> String {
    const MAX_LISTED: usize = 12;
    let cases = if let Op::Switch(targets) = func.op(inst) { targets.range().len() } else { 0 };
    if func.operands(inst).len() + func.results(inst).len() + cases > MAX_LISTED {
        return format!("{} …", mnemonic(func, func.op(inst)));
    }
    let printer = Printer { env, func, values: HashMap::new(), blocks: HashMap::new() };
    let results = join(func.results(inst).iter().map(|&result| printer.value(result)));
    let equals = if results.is_empty() { "" } else { " = " };
    format!("{results}{equals}{}", printer.operation(inst).trim_end())
}

fn join<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn signature_text(types: &Types, mut params: Vec<String>, signature: &Signature) -> String {
    if let Some(fixed) = signature.fixed_params() {
        params.insert(fixed, "...".into());
    }
    let results = join(signature.results().iter().map(|&ty| types.display(ty)));
    let arrow = if results.is_empty() { "" } else { " -> " };
    let purity = match (signature.is_pure(), signature.is_read_only()) {
        (true, _) => " pure",
        (_, true) => " readonly",
        _ => "",
    };
    let promise = if signature.can_collect() { "" } else { " nocollect" };
    let tail = if signature.is_tail() { " tail" } else { "" };
    format!("({}){arrow}{results}{purity}{promise}{tail}", params.join(", "))
}

fn bare_signature(types: &Types, signature: &Signature) -> String {
    let params = signature.params().iter().map(|&ty| types.display(ty).to_string());
    signature_text(types, params.collect(), signature)
}

impl Printer<'_> {
    /// The value's name with its `%`, or a literal.
    pub fn value(&self, value: Value) -> String {
        match self.values.get(&value) {
            Some(name) => format!("%{name}"),
            None => super::value_label(self.func, value),
        }
    }

    /// The block's label.
    pub fn block(&self, block: Block) -> String {
        self.blocks.get(&block).cloned().unwrap_or_else(|| super::block_label(self.func, block))
    }

    /// The instruction's line, without indentation.
    pub fn inst(&self, inst: Inst) -> String {
        // A frame is no value that a program could hold, so its type would only mislead.
        let show =
            if matches!(self.func.op(inst), Op::Frame(_)) { Self::value } else { Self::typed };
        let mut line = join(self.func.results(inst).iter().map(|&result| show(self, result)));
        if !line.is_empty() {
            line += " = ";
        }
        line += self.operation(inst).trim_end();
        let origin = self.func.origin(inst).function;
        if origin != self.func.id() {
            line += &format!(" from {}", function_label(self.env, origin));
        }
        if let Some(position) = self.func.position(inst) {
            line += &format!(" at {position}");
        }
        line
    }

    fn typed(&self, value: Value) -> String {
        format!("{}: {}", self.value(value), self.env.types().display(self.func.ty(value)))
    }

    fn operand(&self, inst: Inst, index: usize) -> String {
        match self.func.operands(inst).get(index) {
            Some(&value) if self.func.is_literal(value) => {
                let wanted = literal::wanted(self.env, self.func, inst, index);
                let partner = literal::partner(self.func, inst, index);
                let alike = partner.map_or(wanted, |it| self.func.ty(it).repr());
                literal::display(self.func.ty(value), &[wanted, alike])
            }
            Some(&value) => self.value(value),
            None => "?".into(),
        }
    }

    fn operands_from(&self, inst: Inst, first: usize) -> String {
        join((first..self.func.operands(inst).len()).map(|index| self.operand(inst, index)))
    }

    fn operation(&self, inst: Inst) -> String {
        let (func, types, op) = (self.func, self.env.types(), self.func.op(inst));
        let word = match op {
            Op::LandingCall(_, landings) => format!("{} {landings},", mnemonic(func, op)),
            _ => mnemonic(func, op),
        };
        let (first, all) = (self.operand(inst, 0), self.operands_from(inst, 0));
        let named = |ty| types.display(func.named_type(ty));
        match op {
            Op::Copy if func.operands(inst).iter().all(|&value| func.is_literal(value)) => {
                let ty = func.operands(inst).first().map_or(Type::NULL, |&value| func.ty(value));
                let repr = ty.repr().unwrap_or(crate::types::Repr::Object);
                format!("const {repr} {}", literal::number(repr, ty.as_constant().unwrap_or(0)))
            }
            Op::Phi(labels) => {
                let inputs = func.block_list(labels).iter().enumerate().map(|(index, &label)| {
                    format!("{}: {}", self.block(label), self.operand(inst, index))
                });
                format!("phi {}", join(inputs))
            }
            Op::Convert(_, repr) | Op::Unbox(repr) => format!("{word} {repr} {all}"),
            Op::Load(access, ty) => {
                self.memory(&word, access, &format!("{} ", named(ty)), &first, "")
            }
            Op::Store(access) => {
                self.memory(&word, access, "", &first, &format!(", {}", self.operand(inst, 1)))
            }
            Op::AtomicLoad(access, repr) => {
                self.memory(&word, access, &format!("{repr} "), &first, "")
            }
            _ if let Some(access) = op.atomic_access() => self.memory(
                &word,
                access,
                "",
                &first,
                &format!(", {}", self.operands_from(inst, 1)),
            ),
            Op::Inspect(Inspected::Landing(number)) => format!("{word} landing {number}"),
            Op::Inspect(what) => {
                let named = Inspected::NAMES.iter().find(|entry| entry.0 == what);
                format!("{word} {}", named.map_or("?", |entry| entry.1))
            }
            Op::StackSlot(bytes) => format!("{word} {bytes}"),
            Op::StackMemory { references, bytes, alignment: 16 } => {
                format!("{word} {references}, {bytes}")
            }
            Op::StackMemory { references, bytes, alignment } => {
                format!("{word} {references}, {bytes} align {alignment}")
            }
            Op::New(ty) | Op::FromBits(ty) => format!("{word} {}, {all}", named(ty)),
            Op::Object(object) => format!("{word} {}", types.display(types.object_type(object))),
            Op::Is(ty) | Op::Refine(ty) => format!("{word} {all}, {}", named(ty)),
            Op::Guard(guard) => {
                self.guard(inst, &word, func.guard(guard).condition, func.guard(guard).exit)
            }
            Op::VirtualNew(shape) => {
                let (ty, fields) = func.virtual_object(shape);
                let fields = fields.iter().zip(2..).map(|(access, index)| {
                    let width = access.width().map(|width| format!("{width} ")).unwrap_or_default();
                    format!("{width}{}: {}", access.offset(), self.operand(inst, index))
                });
                let (ty, bytes) = (types.display(ty), self.operand(inst, 1));
                format!("{word} {ty}, {first}, {bytes}, [{}]", join(fields))
            }
            Op::Frame(exit) => format!("{word} {}", self.exit(exit, &all)),
            Op::Finish(inlined) => format!("{word} {}({all})", function_label(self.env, inlined)),
            _ if let Some(Callee::Direct(callee)) = op.callee() => {
                format!("{word} {}({all})", function_label(self.env, callee))
            }
            _ if let Some(Callee::Indirect(signature)) = op.callee() => {
                let signature = bare_signature(types, self.env.signature(signature));
                format!("{word} {first}({}): {signature}", self.operands_from(inst, 1))
            }
            Op::FunctionAddress(callee) => format!("{word} {}", function_label(self.env, callee)),
            Op::Jump(target) => format!("{word} {}", self.block(target)),
            Op::Branch(targets) => {
                format!("{word} {all}, {}", join(targets.map(|to| self.block(to))))
            }
            Op::Switch(targets) => {
                let mut cases: Vec<_> =
                    func.block_list(targets).iter().map(|&to| self.block(to)).collect();
                let default = cases.pop().unwrap_or_default();
                format!("{word} {all}, [{}], {default}", join(cases))
            }
            Op::Exit(exit) => self.exit(exit, &all),
            _ => format!("{word} {all}"),
        }
    }

    fn guard(&self, inst: Inst, word: &str, condition: Condition, exit: Exit) -> String {
        let first = self.operand(inst, 0);
        let test = match condition {
            Condition::Equals(_) | Condition::Type(Type::OBJECT) => format!("{word} {first}"),
            Condition::NoOverflow(_) => format!("{word} {first}, {}", self.operand(inst, 1)),
            Condition::Type(ty) => {
                let name = self.env.types().display(ty);
                match ty.refinement() {
                    _ if exit == Exit::Trap(TrapCode::BadCast) => {
                        return format!("cast {first}, {name}");
                    }
                    Some(Refinement::Object(object))
                        if self.env.types().object_type(object) == ty =>
                    {
                        format!("guard_is {first}, {name}")
                    }
                    _ => format!("{word} {first}, {name}"),
                }
            }
        };
        format!(
            "{test} else {}",
            self.exit(exit, &self.operands_from(inst, condition.tested_count()))
        )
    }

    fn exit(&self, exit: Exit, state: &str) -> String {
        match exit {
            Exit::Trap(TrapCode::User(code)) => format!("trap {code}"),
            Exit::Trap(code) => format!("trap {}", code.name().unwrap_or_default()),
            Exit::Resume(callee) => format!("resume {}({state})", function_label(self.env, callee)),
            Exit::Deoptimize(id) => format!("deoptimize {id}({state})"),
        }
    }

    fn memory(&self, word: &str, access: Access, ty: &str, address: &str, stored: &str) -> String {
        let width = access.width().map(|width| format!(".{width}")).unwrap_or_default();
        let offset = match access.offset() {
            0 => String::new(),
            offset if offset < 0 => format!(" - {}", offset.unsigned_abs()),
            offset => format!(" + {offset}"),
        };
        let mut text = format!("{word}{width} {ty}[{address}{offset}]{stored}");
        if let Some(region) = access.region() {
            text += &format!(" in {}", Quoted(self.env.region_name(region)));
        }
        let flags = [(access.is_immutable(), " immutable"), (access.may_fault(), " faulting")];
        text.extend(flags.iter().filter(|flag| flag.0).map(|flag| flag.1));
        text
    }
}

impl fmt::Display for Printer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (func, env) = (self.func, self.env);
        let params = func.params().iter().map(|&param| self.typed(param)).collect();
        let signature = signature_text(env.types(), params, env.signature_of(func.id()));
        writeln!(f, "func {}{signature} {{", function_label(env, func.id()))?;
        for &block in func.blocks() {
            writeln!(
                f,
                "{}:{}",
                self.block(block),
                if func.is_cold(block) { " cold" } else { "" }
            )?;
            for inst in func.insts(block) {
                writeln!(f, "  {}", self.inst(inst))?;
            }
        }
        writeln!(f, "}}")
    }
}

/// The declarations of `types`. Each is written with only the names that come before it.
fn write_types(out: &mut String, types: &Types) -> fmt::Result {
    for (kind, declared) in types.kinds().zip(&types.kinds.items) {
        let immortal = if declared.ty.may_be_mortal() { "" } else { " immortal" };
        let boxes = types.boxed_repr(kind).map(|repr| format!(" boxes {repr}")).unwrap_or_default();
        writeln!(out, "kind {}{immortal}{boxes}", Quoted(&declared.name))?;
    }
    let mut earlier = types.clone();
    earlier.unions.clear();
    for class in &types.classes.items {
        let base = class.ty.refined(class.class.map(Refinement::Class));
        writeln!(out, "class {}: {}", Quoted(&class.name), earlier.display(base))?;
    }
    for object in &types.objects.items {
        let base =
            object.ty.with_lifetimes(true, true).refined(object.class.map(Refinement::Class));
        writeln!(out, "object {}: {}", Quoted(&object.name), earlier.display(base))?;
    }
    for union in &types.unions {
        writeln!(out, "union {} = {}", Quoted(&union.name), earlier.display(union.ty))?;
    }
    Ok(())
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = String::new();
        write_types(&mut out, self.types())?;
        for region in self.regions() {
            writeln!(out, "region {}", Quoted(self.region_name(region)))?;
        }
        let mut after_paragraph = !out.is_empty();
        for id in self.function_ids() {
            let body = self.function(id);
            if after_paragraph || (body.is_some() && !out.is_empty()) {
                out.push('\n');
            }
            after_paragraph = body.is_some();
            if let Some(func) = body {
                write!(out, "{}", func.display(self))?;
            } else {
                let keyword = if self.is_runtime_function(id) { "extern" } else { "func" };
                let signature = bare_signature(self.types(), self.signature_of(id));
                writeln!(out, "{keyword} {}{signature}", function_label(self, id))?;
            }
        }
        f.write_str(&out)
    }
}

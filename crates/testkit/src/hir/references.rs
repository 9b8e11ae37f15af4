//! References outside their usual form: in stack memory, as bits, NaN-boxed and compressed.

use phinch_hir::{Access, Context, Function, Module, Op, Repr, UnaryOp, Width};

use super::RandomProgram;
use super::generate::{Writer, emit};

impl Writer<'_> {
    pub(super) fn unusual_reference(&mut self) {
        let (name, object) = (format!("%{}", self.label()), self.variable(Repr::Object));
        match self.rng.u8(..4) {
            0 => {
                let mask = self.literal(Repr::I64);
                emit!(self, "{name} = to_bits i64 {object}");
                emit!(self, "{name} = xor {name}, {mask}");
                emit!(self, "{name} = xor {name}, {mask}");
                emit!(self, "{} = from_bits Any, {name}", self.variable(Repr::Object));
            }
            1 => {
                let (alignment, bytes) = (1 << self.rng.u8(..10), self.rng.u8(8..));
                emit!(self, "{name} = stack_memory 0, {bytes} align {alignment}");
                emit!(self, "store [{name} + {}], {}", bytes - 8, self.variable(Repr::I64));
                emit!(self, "%word = bitcast i64 {name}");
                emit!(self, "%word = and %word, {}", alignment - 1);
                self.digest("%word", Repr::I64);
                emit!(self, "{} = load i64 [{name} + {}]", self.variable(Repr::I64), bytes - 8);
            }
            _ => self.references_on_the_stack(&name, &object),
        }
    }

    /// One reference is read before it is written, and so is null on every trip of a loop.
    fn references_on_the_stack(&mut self, memory: &str, object: &str) {
        let count = self.pick(&[1, 2, 3, 20]);
        let [first, second, last] = [(); 3].map(|()| 8 * self.rng.u32(..count));
        emit!(self, "{memory} = stack_memory {count}, 8");
        emit!(self, "store [{memory} + {}], {}", 8 * count, self.variable(Repr::I64));
        emit!(self, "%cleared = load Any [{memory} + {first}]");
        self.digest("%cleared", Repr::Object);
        emit!(self, "%young = box {}", self.operand(Repr::I64));
        emit!(self, "store [{memory} + {first}], %young");
        emit!(self, "store [{memory} + {second}], {object}");
        match self.rng.u8(..3) {
            0 => emit!(self, "poll"),
            1 => self.call(),
            _ => emit!(self, "{} = box {}", self.named("long"), self.operand(Repr::I64)),
        }
        emit!(self, "%kept = load Any [{memory} + {first}]");
        emit!(self, "{object} = load Any [{memory} + {last}]");
        emit!(self, "%seen = call @inspect(%kept, null)");
        self.digest("%seen", Repr::I64);
        emit!(self, "{} = load i64 [{memory} + {}]", self.variable(Repr::I64), 8 * count);
    }
}

impl RandomProgram {
    /// The same program with its `f64`s in immortal boxes, as NaN boxing has them.
    #[must_use]
    pub fn with_immortal_reals(&self) -> Self {
        // Two such boxes are one if their bits are equal, and those of a NaN are not defined.
        let unequal = "\nheap:\n%is = is %other, Real\n%other = select %is, null, %other\n";
        let source = self.source.replacen("kind Real boxes", "kind Real immortal boxes", 1);
        Self { source: source.replacen("\nheap:\n", unequal, 1), ..self.clone() }
    }

    /// The program in SSA form, with each reference in an object compressed, side by side. Its
    /// `i32`s are cut down before they are boxed, so that they fit there beside a tag.
    pub fn compressed_module(&self) -> Module {
        let mut module = self.ssa_module(&mut Context::new());
        module.functions_mut().1.for_each(compress);
        module
    }
}

fn compress(func: &mut Function) {
    let narrow = |access: Access, repr| {
        let half = Access::at(access.offset() / 2).narrow(Width::U32);
        let half = access.region().map_or(half, |region| half.in_region(region));
        if repr == Repr::Object { half } else { access }
    };
    for block in func.blocks().to_vec() {
        for (index, inst) in func.body(block).to_vec().into_iter().enumerate().rev() {
            let operands = func.operands(inst).to_vec();
            let op = match func.op(inst) {
                Op::Load(..) | Op::Store(_) if func.repr(operands[0]) == Repr::Ptr => continue,
                Op::Load(access, ty) => {
                    Op::Load(narrow(access, func.repr(func.results(inst)[0])), ty)
                }
                Op::Store(access) => Op::Store(narrow(access, func.repr(operands[1]))),
                Op::VirtualNew(shape) => {
                    let (ty, fields) = func.virtual_object(shape);
                    let fields = fields.iter().zip(&operands[2..]);
                    let fields: Vec<_> = fields.map(|it| narrow(*it.0, func.repr(*it.1))).collect();
                    Op::VirtualNew(func.add_virtual_object(ty, &fields))
                }
                Op::Box | Op::VirtualBox if func.repr(operands[0]) == Repr::I32 => {
                    let short = func.add_value(Repr::I32.ty());
                    func.insert(block, index, Op::Unary(UnaryOp::Extend16), &operands, &[short]);
                    func.operands_mut(inst)[0] = short;
                    continue;
                }
                _ => continue,
            };
            func.replace(inst, op, &operands);
        }
    }
}

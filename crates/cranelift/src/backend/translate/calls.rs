//! Parameters, returns and every sort of call.

use super::super::declarations::Callee;
use super::super::signature::{Passing, Place, Shape};
use super::held::Held;
use super::{Kind, Refusal, Result, Translator};
use cranelift_codegen::ir::{self, ExceptionTableItem, InstructionData, Opcode};
use cranelift_codegen::isa::CallConv;
use phinch_hir::{CallTarget, Inspected, SignatureId, Value};

/// What is called: a near function by name, or else an address.
#[derive(Clone, Copy)]
enum Destination {
    Near(phinch_hir::FuncId),
    Address(SignatureId, Value),
}

impl From<Destination> for CallTarget {
    fn from(destination: Destination) -> Self {
        match destination {
            Destination::Near(id) => id.into(),
            Destination::Address(signature, address) => (signature, address).into(),
        }
    }
}

impl<'a> Translator<'a> {
    pub(super) fn receive_parameters(&mut self, entry: ir::Block) -> Result {
        let (parameters, shape) = (self.dfg.block_params(entry), self.declarations.own_shape());
        if parameters.len() != shape.parameters.len() {
            return Err(Refusal::Invalid);
        }
        self.buffers.operands.clear();
        self.buffers.operands.extend(self.b.function().params());
        for (&parameter, &place) in parameters.iter().zip(&shape.parameters) {
            let mut held = self.receive(place);
            // A context is passed on as a plain integer too, at every call, and a plain integer may
            // be the address of every access. One cast, which takes no code, serves them all.
            match place.passing {
                Passing::Pointer => held.high = self.bits(held),
                _ if place.kind == Kind::I64 => held.high = self.pointer(held),
                _ => {}
            }
            self.define(parameter, held);
        }
        Ok(())
    }

    /// The value at a place in the buffer of operands.
    #[inline]
    fn receive(&mut self, Place { index, kind, passing }: Place) -> Held {
        let value = self.buffers.operands[index];
        match passing {
            Passing::Plain if kind == Kind::I128 => {
                Held::pair(value, self.buffers.operands[index + 1])
            }
            Passing::Plain => Held::loose(kind, value),
            Passing::Pointer => Held::pointer(value),
            // Cranelift does not trust the other side to have extended it, and nor do we.
            Passing::Extended { .. } => self.narrow(Held::exact(Kind::I64, value), kind),
        }
    }

    /// Fills the buffer of operands with `count` values, of which these are at their places.
    #[inline]
    fn send(&mut self, values: &[ir::Value], places: &[Place], count: usize) -> Result {
        if values.len() != places.len() {
            return Err(Refusal::Invalid);
        }
        self.buffers.operands.clear();
        if count > 0 {
            self.buffers.operands.resize(count, self.b.i64(0));
        }
        for (&value, &Place { index, kind, passing }) in values.iter().zip(places) {
            let held = self.get(value);
            self.buffers.operands[index] = match passing {
                Passing::Plain => self.bits(held),
                Passing::Pointer => self.pointer(held),
                Passing::Extended { signed } => {
                    let extended = self.widen(held, Kind::I64, signed);
                    self.bits(extended)
                }
            };
            if kind == Kind::I128 {
                self.buffers.operands[index + 1] = held.high;
            }
        }
        Ok(())
    }

    pub(super) fn return_(&mut self, inst: ir::Inst) -> Result {
        let shape = self.declarations.own_shape();
        self.send(self.dfg.inst_args(inst), &shape.results, shape.signature.results().len())?;
        if let Some(parameter) = shape.returned_parameter {
            self.buffers.operands[0] = self.b.param(shape.parameters[parameter].index);
        }
        self.b.ret(&self.buffers.operands);
        Ok(())
    }

    fn destination(&mut self, callee: Callee) -> (Destination, &'a Shape) {
        let (signature, shape) = self.declarations.signature_of(callee);
        if callee.is_near {
            return (Destination::Near(callee.id), shape);
        }
        (Destination::Address(signature, self.b.function_address(callee.id)), shape)
    }

    pub(super) fn call(&mut self, inst: ir::Inst) -> Result {
        let (data, mut arguments) = (&self.dfg.insts[inst], self.dfg.inst_args(inst));
        let table = data.exception_table().map(|table| &self.dfg.exception_tables[table]);
        let (destination, shape) = match *data {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                self.destination(self.declarations.callee(func_ref)?)
            }
            _ => {
                let signature = self.dfg.call_signature(inst).ok_or(Refusal::Invalid)?;
                let (signature, shape) = self.declarations.signature(signature)?;
                let address = self.get(*arguments.split_off_first().ok_or(Refusal::Invalid)?);
                (Destination::Address(signature, self.pointer(address)), shape)
            }
        };
        self.send(arguments, &shape.parameters, shape.signature.params().len())?;
        if let Some(table) = table {
            return self.try_call(destination, shape, table);
        }
        if matches!(data.opcode(), Opcode::ReturnCall | Opcode::ReturnCallIndirect) {
            if self.func.signature.call_conv != CallConv::Tail {
                return Err(Refusal::Feature("a tail call in a convention other than tail"));
            }
            self.b.tail_call(destination, &self.buffers.operands);
            return Ok(());
        }
        self.call_with_operands(destination);
        for (&result, &place) in self.dfg.inst_results(inst).iter().zip(&shape.results) {
            let held = self.receive(place);
            self.define(result, held);
        }
        Ok(())
    }

    /// Takes its arguments from the buffer of operands, and leaves its results there.
    #[inline]
    fn call_with_operands(&mut self, destination: Destination) {
        let operands = &mut self.buffers.operands;
        let results = match destination {
            Destination::Near(id) => self.b.call(id, operands),
            Destination::Address(signature, address) => {
                self.b.call_indirect(signature, address, operands)
            }
        };
        operands.clear();
        operands.extend_from_slice(results);
    }

    /// Calls a function of the C library that has one result.
    pub(super) fn call_library(&mut self, callee: Callee, arguments: &[Value]) -> Value {
        let (destination, _) = self.destination(callee);
        self.buffers.operands.clear();
        self.buffers.operands.extend_from_slice(arguments);
        self.call_with_operands(destination);
        self.buffers.operands[0]
    }

    /// Gives each handler a landing, and each context a word of the area, in the table's order.
    fn try_call(
        &mut self,
        destination: Destination,
        shape: &Shape,
        table: &ir::ExceptionTableData,
    ) -> Result {
        let (mut handlers, mut offset) = (Vec::new(), self.area.contexts as i32);
        for item in table.items() {
            match item {
                ExceptionTableItem::Tag(_, edge) | ExceptionTableItem::Default(edge) => {
                    handlers.push(edge)
                }
                ExceptionTableItem::Context(context) => {
                    let context = self.get(context);
                    let context = self.bits(context);
                    self.b.store(self.area_address.ok_or(Refusal::Invalid)?, offset, context);
                    offset += 8;
                }
            }
        }
        if handlers.is_empty() {
            self.call_with_operands(destination);
        } else {
            let count =
                u16::try_from(handlers.len()).map_err(|_| Refusal::Feature("65,536 handlers"))?;
            let operands = &mut self.buffers.operands;
            let results = self.b.landing_call(destination, &*operands, count);
            operands.clear();
            operands.extend_from_slice(results);
            let Some(&[landed, first, second]) = operands.last_chunk() else {
                return Err(Refusal::Invalid);
            };
            let returned = self.b.block();
            let mut cases = vec![returned];
            cases.extend(handlers.iter().map(|_| self.b.cold_block()));
            match cases[..] {
                [_, handler] => {
                    let threw = self.b.ne(landed, 0);
                    self.b.branch(threw, handler, returned);
                }
                _ => {
                    let (threw, choice) = (self.b.ne(landed, 0), self.b.cold_block());
                    self.b.branch(threw, choice, returned);
                    self.b.switch_to(choice);
                    let index = self.b.sub(landed, 1);
                    self.b.switch(index, &cases[1..handlers.len()], cases[handlers.len()]);
                }
            }
            let payloads = [first, second].map(|payload| Held::exact(Kind::I64, payload));
            for (&edge, &block) in handlers.iter().zip(&cases[1..]) {
                self.b.switch_to(block);
                self.jump(edge, &[], &payloads)?;
            }
            self.b.switch_to(returned);
        }
        let results: Vec<_> = shape.results.iter().map(|&place| self.receive(place)).collect();
        self.jump(*table.normal_return(), &results, &[])
    }

    /// The address at which the `try_call` that ends `block` lands for one of its handlers.
    pub(super) fn handler_address(&mut self, block: ir::Block, index: i64) -> Result<Held> {
        let call = self.func.layout.last_inst(block);
        let table = call.and_then(|call| self.dfg.insts[call].exception_table());
        let edges = table.map_or(0, |table| self.dfg.exception_tables[table].all_branches().len());
        // The code generator can name the landings only of a function's one such call.
        match u16::try_from(index.saturating_add(1)) {
            Ok(landing @ 1..)
                if usize::from(landing) < edges && self.dfg.exception_tables.len() == 1 =>
            {
                Ok(Held::pointer(self.b.inspect(Inspected::Landing(landing))))
            }
            _ => Err(Refusal::Instruction(Opcode::GetExceptionHandlerAddress)),
        }
    }
}

//! A signature of Cranelift's, as one of HIR that puts every bit in the same place.
//!
//! The code generator gives each value the next register of its class, or else the next word of the
//! stack. Cranelift does too, except for an `i128`, whose halves may skip a register or a word.
//! Unused parameters fill those gaps.

use super::kind::Kind;
use super::release::{PAIRS_CLOSE_REGISTERS, TAIL_PASSES_AREA_LAST};
use super::settings::Settings;
use super::{Refusal, Result};
use cranelift_codegen::ir::{self, AbiParam, ArgumentExtension, ArgumentPurpose};
use cranelift_codegen::isa::CallConv;
use phinch_hir::{Signature, Type};

/// Where one of Cranelift's parameters or results is among HIR's.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The high half of an `i128` comes next.
    pub(super) index: usize,
    pub(super) kind: Kind,
    pub(super) passing: Passing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passing {
    /// The bits above it mean nothing.
    Plain,
    /// As a `ptr`.
    Pointer,
    /// Extended to an `i64`, with or without its sign.
    Extended { signed: bool },
}

pub(super) struct Shape {
    pub(super) parameters: Vec<Place>,
    pub(super) results: Vec<Place>,
    /// The parameter that points to a structure, which the function also returns.
    pub(super) returned_parameter: Option<usize>,
    pub(super) signature: Signature,
}

/// How many registers there are for integers, and for floats.
type Registers = [usize; 2];

impl Shape {
    pub(super) fn of(signature: &ir::Signature, settings: &Settings) -> Result<Self> {
        let convention = signature.call_conv;
        let is_tail = match convention {
            CallConv::Tail => true,
            CallConv::Fast | CallConv::SystemV | CallConv::PreserveAll => false,
            _ => return Err(Refusal::Convention(convention)),
        };
        let (for_parameters, for_results) = match (settings.is_x64, is_tail) {
            (true, true) => ([6, 8], [8, 8]),
            (true, false) => ([6, 8], [2 + usize::from(settings.has_llvm_extensions), 2]),
            (false, true) => ([6, 8], [6, 8]),
            (false, false) => ([8, 8], [8, 8]),
        };
        let mut all = signature.params.iter().chain(&signature.returns);
        if settings.is_x64
            && !is_tail
            && !settings.has_llvm_extensions
            && all.any(|it| it.value_type == ir::types::I128)
        {
            return Err(Refusal::Setting("enable_llvm_abi_extensions=false".into()));
        }

        let pairs = if settings.is_x64 { Pairs::Anywhere } else { Pairs::EvenWithSpare };
        let mut results = List::new(for_results, pairs);
        let result_places = results.place_all(&signature.returns)?;
        let has_return_area = results.words > 0;
        if has_return_area && !settings.allows_return_area {
            return Err(Refusal::Setting("enable_multi_ret_implicit_sret=false".into()));
        }
        if has_return_area && TAIL_PASSES_AREA_LAST && settings.is_x64 && is_tail {
            return Err(Refusal::Feature("more results than tail has registers for"));
        }
        let pairs = match convention {
            CallConv::SystemV if settings.is_x64 => Pairs::Whole,
            CallConv::SystemV if PAIRS_CLOSE_REGISTERS => Pairs::Even,
            _ => pairs,
        };
        let mut parameters = List::new(for_parameters, pairs);
        // On x86-64, the area's address takes the first register.
        parameters.free[0] -= usize::from(has_return_area && settings.is_x64);
        let parameter_places = parameters.place_all(&signature.params)?;

        let returned_parameter = signature.special_param_index(ArgumentPurpose::StructReturn);
        let returns_structure = signature.uses_special_return(ArgumentPurpose::StructReturn);
        if returned_parameter.is_some() || returns_structure {
            if !settings.is_x64 || is_tail || !signature.returns.is_empty() {
                return Err(Refusal::Feature("a returned structure"));
            }
            results.types.push(Type::I64);
        }
        let plain = Signature::new(parameters.types, results.types);
        Ok(Self {
            parameters: parameter_places,
            results: result_places,
            returned_parameter,
            signature: if is_tail { plain.tail() } else { plain },
        })
    }
}

/// Where the halves of an `i128` go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pairs {
    /// As two integers would.
    Anywhere,
    /// Both in registers, or both in an aligned place on the stack. No register is used after that.
    Whole,
    /// The same, but from an even register.
    Even,
    /// From an even register too; and one that was too few serves a later integer.
    EvenWithSpare,
}

struct List {
    types: Vec<Type>,
    free: Registers,
    /// How many words are on the stack.
    words: usize,
    pairs: Pairs,
    /// The filler that holds the last register, for the next integer to replace.
    spare: Option<usize>,
}

impl List {
    fn new(free: Registers, pairs: Pairs) -> Self {
        Self { types: Vec::new(), free, words: 0, pairs, spare: None }
    }

    fn place_all(&mut self, list: &[AbiParam]) -> Result<Vec<Place>> {
        list.iter().map(|it| self.place(it)).collect()
    }

    fn place(&mut self, value: &AbiParam) -> Result<Place> {
        let kind = Kind::of(value.value_type)?;
        let (passing, ty) = match (value.purpose, value.extension) {
            (ArgumentPurpose::StructArgument(_), _) => {
                return Err(Refusal::Feature("a structure passed by value"));
            }
            (ArgumentPurpose::VMContext, _) if kind == Kind::I64 => (Passing::Pointer, Type::PTR),
            (_, extension @ (ArgumentExtension::Uext | ArgumentExtension::Sext))
                if kind.repr() == phinch_hir::Repr::I32 =>
            {
                (Passing::Extended { signed: extension == ArgumentExtension::Sext }, Type::I64)
            }
            _ => (Passing::Plain, kind.repr().ty()),
        };
        let index = if kind == Kind::I128 {
            self.push_pair()
        } else if let Some(spare) = self.spare.take_if(|_| !kind.is_float()) {
            self.types[spare] = ty;
            spare
        } else {
            self.push(ty, kind.is_float())
        };
        Ok(Place { index, kind, passing })
    }

    fn push_pair(&mut self) -> usize {
        if self.pairs != Pairs::Anywhere {
            // Where pairs are even, so is the number of registers.
            if self.free[0] == 1 || self.pairs != Pairs::Whole && self.free[0] % 2 == 1 {
                let filler = self.push(Type::I64, false);
                let is_spare = self.pairs == Pairs::EvenWithSpare && self.free[0] == 0;
                self.spare = is_spare.then_some(filler);
            }
            if self.free[0] == 0 && self.words % 2 == 1 {
                self.push(Type::I64, false);
            }
        }
        self.push(Type::I64, false);
        self.push(Type::I64, false) - 1
    }

    fn push(&mut self, ty: Type, is_float: bool) -> usize {
        match &mut self.free[usize::from(is_float)] {
            0 => self.words += 1,
            free => *free -= 1,
        }
        self.types.push(ty);
        self.types.len() - 1
    }
}

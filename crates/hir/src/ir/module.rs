//! Declarations, and the module that adds bodies to them.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use super::{Function, Stamp};
use crate::entity::{FuncId, Region, SignatureId, Table};
use crate::types::{DeclareError, Type, Types};

/// What a function takes and gives, and what a call to it promises not to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    params: Vec<Type>,
    results: Vec<Type>,
    can_collect: bool,
    purity: Purity,
    is_tail: bool,
    fixed_params: Option<usize>,
}

/// Each promises all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Purity {
    None,
    ReadOnly,
    Pure,
}

impl Signature {
    /// The signature of a function that can collect.
    pub fn new(params: impl Into<Vec<Type>>, results: impl Into<Vec<Type>>) -> Self {
        Self {
            params: params.into(),
            results: results.into(),
            can_collect: true,
            purity: Purity::None,
            is_tail: false,
            fixed_params: None,
        }
    }

    /// Promises that the collector never runs during a call, so that calls are not safepoints.
    pub fn no_collect(self) -> Self {
        Self { can_collect: false, ..self }
    }

    /// Promises that a call returns, has no effect that its caller can see, and gives the same
    /// results for the same arguments and memory. So it may be dropped if its results are unused, or
    /// take those of an equal call with no store between.
    pub fn read_only(self) -> Self {
        Self { purity: self.purity.max(Purity::ReadOnly), ..self }
    }

    /// As [`read_only`](Self::read_only), and the results depend on no memory that can change.
    pub fn pure(self) -> Self {
        Self { purity: Purity::Pure, ..self }
    }

    /// Lets the function make, and be the callee of, [tail calls](crate::Op::TailCall). It then
    /// removes its own arguments from the stack, so it is a C function only if it has none there.
    pub fn tail(self) -> Self {
        Self { is_tail: true, ..self }
    }

    /// Makes this a call of a variadic C function, whose own parameters are the first `fixed`.
    /// It must be [`no_collect`](Self::no_collect), and the others are as C promotes them.
    pub fn variadic(self, fixed: usize) -> Self {
        Self { fixed_params: Some(fixed.min(self.params.len())), ..self }
    }

    /// Whether it is [`tail`](Self::tail).
    #[inline]
    pub fn is_tail(&self) -> bool {
        self.is_tail
    }

    /// How many parameters come before the `...`, if it is [`variadic`](Self::variadic).
    #[inline]
    pub fn fixed_params(&self) -> Option<usize> {
        self.fixed_params
    }

    /// The parameters that every call has.
    pub(crate) fn named_params(&self) -> &[Type] {
        &self.params[..self.fixed_params.unwrap_or(self.params.len())]
    }

    /// The parameters' types.
    #[inline]
    pub fn params(&self) -> &[Type] {
        &self.params
    }

    /// The results' types.
    #[inline]
    pub fn results(&self) -> &[Type] {
        &self.results
    }

    /// Whether a call is a safepoint.
    #[inline]
    pub fn can_collect(&self) -> bool {
        self.can_collect
    }

    /// Whether the function is [`read_only`](Self::read_only), as a pure one is too.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.purity >= Purity::ReadOnly
    }

    /// Whether the function is [`pure`](Self::pure).
    #[inline]
    pub fn is_pure(&self) -> bool {
        self.purity == Purity::Pure
    }

    /// Whether a function of this signature can be called as one of `expected`.
    pub(crate) fn serves_as(&self, expected: &Self) -> bool {
        let convention = |it: &Self| (it.can_collect, it.is_tail, it.fixed_params);
        (self.named_params(), &self.results) == (expected.named_params(), &expected.results)
            && convention(self) == convention(expected)
            && self.purity >= expected.purity
    }
}

#[derive(Clone, Debug)]
struct Declaration {
    name: String,
    signature: SignatureId,
    is_runtime: bool,
}

/// All that a function's body can name: types, regions, signatures and other functions.
///
/// Its ids stay valid, and threads can share it while each builds and compiles its own functions.
/// A method that is given an id from another environment may panic.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    types: Types,
    functions: Table<FuncId, Declaration>,
    signatures: Table<SignatureId, Signature>,
    function_ids: HashMap<String, FuncId>,
    signature_ids: HashMap<Signature, SignatureId>,
    regions: Table<Region, String>,
    region_ids: HashMap<String, Region>,
    /// Renewed by every change.
    pub(crate) stamp: Stamp,
}

impl Environment {
    /// How many regions can be declared.
    pub const MAX_REGIONS: usize = u16::MAX as usize;

    /// The declared types.
    #[inline]
    pub fn types(&self) -> &Types {
        &self.types
    }

    /// The declared types, to declare more.
    pub fn types_mut(&mut self) -> &mut Types {
        self.stamp = Stamp::fresh();
        &mut self.types
    }

    /// Declares a function that will have a body.
    pub fn declare_function(
        &mut self,
        name: &str,
        signature: Signature,
    ) -> Result<FuncId, DeclareError> {
        self.declare(name, signature, false)
    }

    /// Declares a function that the runtime supplies.
    pub fn declare_runtime_function(
        &mut self,
        name: &str,
        signature: Signature,
    ) -> Result<FuncId, DeclareError> {
        self.declare(name, signature, true)
    }

    fn declare(
        &mut self,
        name: &str,
        signature: Signature,
        is_runtime: bool,
    ) -> Result<FuncId, DeclareError> {
        if self.function_ids.contains_key(name) {
            return Err(DeclareError::Duplicate(format!("@{name}")));
        }
        let signature = self.declare_signature(signature);
        let declaration = Declaration { name: name.into(), signature, is_runtime };
        let id = FuncId(self.functions.push(declaration));
        self.function_ids.insert(name.into(), id);
        Ok(id)
    }

    /// Makes an id stand for another function, which will have a body, so that a long run need not
    /// use up ids. Bodies that name the old function are checked again, against the new one.
    pub fn redeclare_function(
        &mut self,
        id: FuncId,
        name: &str,
        signature: Signature,
    ) -> Result<(), DeclareError> {
        if self.function_named(name).is_some_and(|other| other != id) {
            return Err(DeclareError::Duplicate(format!("@{name}")));
        }
        let signature = self.declare_signature(signature);
        let new = Declaration { name: name.into(), signature, is_runtime: false };
        let old = std::mem::replace(&mut self.functions[id], new);
        self.function_ids.remove(&old.name);
        self.function_ids.insert(name.into(), id);
        Ok(())
    }

    /// Declares a signature for indirect calls. Equal signatures get the same id.
    pub fn declare_signature(&mut self, signature: Signature) -> SignatureId {
        self.stamp = Stamp::fresh();
        let entry = self.signature_ids.entry(signature);
        *entry.or_insert_with_key(|signature| SignatureId(self.signatures.push(signature.clone())))
    }

    /// Declares a part of memory for accesses to be [in](crate::Access::in_region), such as one
    /// field of every object of a class.
    pub fn declare_region(&mut self, name: &str) -> Result<Region, DeclareError> {
        if self.region_ids.contains_key(name) {
            return Err(DeclareError::Duplicate(name.into()));
        }
        if self.regions.len() == Self::MAX_REGIONS {
            let reason = "the limit is 65,535 regions";
            return Err(DeclareError::Invalid { name: name.into(), reason });
        }
        self.stamp = Stamp::fresh();
        let region = Region(self.regions.push(name.into()));
        self.region_ids.insert(name.into(), region);
        Ok(region)
    }

    /// Every declared region.
    pub fn regions(&self) -> impl ExactSizeIterator<Item = Region> + use<> {
        (0..self.regions.len()).map(Region::new)
    }

    /// The region with this name.
    pub fn region_named(&self, name: &str) -> Option<Region> {
        self.region_ids.get(name).copied()
    }

    /// The name that `region` was declared with.
    pub fn region_name(&self, region: Region) -> &str {
        &self.regions[region]
    }

    /// Every declared function.
    pub fn function_ids(&self) -> impl ExactSizeIterator<Item = FuncId> + use<> {
        (0..self.functions.len()).map(FuncId::new)
    }

    /// The function with this name, which has no `@`.
    pub fn function_named(&self, name: &str) -> Option<FuncId> {
        self.function_ids.get(name).copied()
    }

    /// The function's name, without `@`.
    pub fn function_name(&self, id: FuncId) -> &str {
        &self.functions[id].name
    }

    /// Whether the runtime supplies the function.
    #[inline]
    pub fn is_runtime_function(&self, id: FuncId) -> bool {
        self.functions[id].is_runtime
    }

    /// The id of the function's signature.
    #[inline]
    pub fn signature_id(&self, id: FuncId) -> SignatureId {
        self.functions[id].signature
    }

    /// The function's signature.
    #[inline]
    pub fn signature_of(&self, id: FuncId) -> &Signature {
        self.signature(self.signature_id(id))
    }

    /// The signature with this id.
    #[inline]
    pub fn signature(&self, id: SignatureId) -> &Signature {
        &self.signatures[id]
    }
}

/// An [`Environment`], to which it dereferences, and the bodies of its functions.
///
/// It parses from the text form with [`str::parse`], and prints as it.
#[derive(Clone, Debug, Default)]
pub struct Module {
    environment: Environment,
    bodies: Table<FuncId, Option<Function>>,
}

impl Module {
    /// An empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `func` the body of the function that it was built for, and returns the previous one.
    pub fn define(&mut self, func: Function) -> Option<Function> {
        self.bodies.grow_to(func.id(), None).replace(func)
    }

    /// The function's body, if it has one.
    pub fn function(&self, id: FuncId) -> Option<&Function> {
        self.bodies.get(id)?.as_ref()
    }

    /// Every body.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.bodies.items.iter().flatten()
    }

    /// Every body, to run passes on, beside the environment that the passes need.
    pub fn functions_mut(&mut self) -> (&Environment, impl Iterator<Item = &mut Function>) {
        (&self.environment, self.bodies.items.iter_mut().flatten())
    }
}

impl From<Environment> for Module {
    fn from(environment: Environment) -> Self {
        Self { environment, bodies: Table::default() }
    }
}

impl Deref for Module {
    type Target = Environment;

    fn deref(&self) -> &Environment {
        &self.environment
    }
}

impl DerefMut for Module {
    fn deref_mut(&mut self) -> &mut Environment {
        &mut self.environment
    }
}

//! Holds a program to what it promises of memory, as far as that is cheap.
//!
//! The bytes that accesses with a promise touch are remembered until the host next runs, when objects
//! may move and memory be reused. So a broken promise can go unseen, but a kept one is never blamed.

use std::collections::HashMap;

use super::machine::{Machine, invalid};
use super::stack::padding;
use super::{Host, Stop};
use crate::entity::Region;
use crate::ir::{Access, Signature, TrapCode};
use crate::text::{Quoted, function_label};

const MAX_REMEMBERED_BYTES: usize = 1 << 12;

#[derive(Clone, Copy, Default)]
struct Claim {
    region: Option<Region>,
    is_immutable: bool,
}

#[derive(Default)]
pub(super) struct Promises {
    claims: HashMap<u64, Claim>,
    /// How many times the host has been asked for what may be fresh memory.
    host_calls: u64,
}

impl Promises {
    pub(super) fn forget_addresses(&mut self) {
        if !self.claims.is_empty() {
            self.claims = HashMap::new();
        }
    }

    /// The host is about to run, and may allocate or collect.
    pub(super) fn note_host(&mut self) {
        self.host_calls += 1;
        self.forget_addresses();
    }
}

/// A call that is still running: the index of its frame, and `host_calls` when it began.
type Call = (usize, u64);

/// The innermost calls, around and including one frame, that made each promise.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    read_only: Option<Call>,
    pure: Option<Call>,
}

impl<H: Host + ?Sized> Machine<'_, '_, H> {
    fn scope(&self) -> Scope {
        self.frames.last().map(|frame| frame.scope).unwrap_or_default()
    }

    /// The scope of a frame that is about to be pushed.
    pub(super) fn scope_of(&self, signature: &Signature) -> Scope {
        let (outer, own) = (self.scope(), (self.frames.len(), self.promises.host_calls));
        Scope {
            read_only: signature.is_read_only().then_some(own).or(outer.read_only),
            pure: signature.is_pure().then_some(own).or(outer.pure),
        }
    }

    /// `stop`, unless it is a trap or a throw that a call promised not to have.
    /// `handler` is the index of the frame that would catch it.
    pub(super) fn judge(&self, stop: Stop, handler: Option<usize>) -> Stop {
        let is_left = |&(frame, _): &Call| handler.is_none_or(|handler| handler < frame);
        match (&stop, self.scope().read_only.filter(is_left)) {
            (Stop::Trap(TrapCode::StackOverflow | TrapCode::OutOfMemory), _) => stop,
            (Stop::Trap(code), Some(call)) => self.broken(call, &format!("traps with {code}")),
            (Stop::Throw(_), Some(call)) => self.broken(call, "throws"),
            _ => stop,
        }
    }

    fn broken(&self, (frame, _): Call, deed: &str) -> Stop {
        let function = self.frames[frame].func.id();
        let word = if self.module.signature_of(function).is_pure() { "pure" } else { "readonly" };
        Stop::Invalid(format!("{} is `{word}`, but {deed}", function_label(self.module, function)))
    }

    /// Whether `address` may be in memory that only this call knows of.
    fn may_own(&self, (first, host_calls): Call, address: u64) -> bool {
        host_calls != self.promises.host_calls
            || self.frames[first..].iter().rev().any(|frame| {
                frame.stack_slots.iter().any(|&(inst, start)| {
                    let op = frame.func.op(inst);
                    address.wrapping_sub(start) < op.stack_bytes().unwrap_or(0) + padding(op)
                })
            })
    }

    pub(super) fn note_load(
        &mut self,
        address: u64,
        bytes: u8,
        access: Access,
    ) -> Result<(), Stop> {
        match self.scope().pure {
            Some(call) if !access.is_immutable() && !self.may_own(call, address) => {
                Err(self.broken(call, "has a load that is not `immutable`"))
            }
            _ => self.claim(address, bytes, access),
        }
    }

    pub(super) fn note_store(
        &mut self,
        address: u64,
        bytes: u8,
        access: Access,
    ) -> Result<(), Stop> {
        if let Some(call) = self.scope().read_only.filter(|&call| !self.may_own(call, address)) {
            return Err(self.broken(call, "stores to memory that its caller can see"));
        }
        let claims = &self.promises.claims;
        let is_immutable = |byte| claims.get(&byte).is_some_and(|claim| claim.is_immutable);
        if !claims.is_empty() && each_byte(address, bytes).any(is_immutable) {
            return invalid("this stores to memory that was loaded as `immutable`");
        }
        self.claim(address, bytes, access)
    }

    fn claim(&mut self, address: u64, bytes: u8, access: Access) -> Result<(), Stop> {
        if access.region().is_none() && !access.is_immutable() {
            return Ok(());
        }
        if self.promises.claims.len() >= MAX_REMEMBERED_BYTES {
            self.promises.claims.clear();
        }
        for byte in each_byte(address, bytes) {
            let claim = self.promises.claims.entry(byte).or_default();
            if let Some(pair) = claim.region.zip(access.region()).filter(|pair| pair.0 != pair.1) {
                let [first, second] =
                    [pair.0, pair.1].map(|it| Quoted(self.module.region_name(it)));
                return invalid(format!("the regions `{first}` and `{second}` overlap"));
            }
            claim.region = claim.region.or(access.region());
            claim.is_immutable |= access.is_immutable();
        }
        Ok(())
    }
}

fn each_byte(address: u64, bytes: u8) -> impl Iterator<Item = u64> {
    (0..bytes).map(move |offset| address.wrapping_add(offset.into()))
}

//! The names, such as `m0`, by which safepoints share a map. A name may be used before it is defined.

use super::ParseError;
use super::line::Line;
use crate::{Allocation, Instruction, SharedMap};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Default)]
pub(super) struct MapNames {
    owners: BTreeMap<u32, Instruction>,
    /// Each safepoint that only names its map, with the name and where it stands.
    sharers: Vec<(Instruction, u32, Range<usize>)>,
}

impl MapNames {
    /// Reads a name at a safepoint. If entries follow, they define it.
    pub(super) fn read(&mut self, line: &mut Line<'_>, at: Instruction) -> Result<(), ParseError> {
        let before = line.clone();
        let name = line.numbered('m', "a map such as `m0`")?;
        if line.peek() != "(" {
            self.sharers.push((at, name, line.span()));
        } else if self.owners.insert(name, at).is_some() {
            return Err(before.refuse(format!("the map m{name} is defined twice")));
        }
        Ok(())
    }

    pub(super) fn resolve(
        &self,
        text: &str,
        allocation: &mut Allocation,
    ) -> Result<(), ParseError> {
        let mut shared = Vec::new();
        for (at, name, span) in &self.sharers {
            let unknown =
                || ParseError::new(text, span.clone(), format!("there is no map m{name}"), false);
            let owner = *self.owners.get(name).ok_or_else(unknown)?;
            if !allocation.map(owner).is_empty() {
                shared.push(SharedMap::new(*at, owner));
            }
        }
        allocation.shared_maps = shared;
        Ok(())
    }
}

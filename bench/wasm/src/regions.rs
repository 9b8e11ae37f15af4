//! What the front end promises of each access, where Wasmtime's translation promises the like.

use phinch::hir::{Access, Environment};

/// A part of an instance that no other part overlaps.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    Memory,
    Globals,
    /// The elements of every table.
    Elements,
    /// The sizes and addresses that growing a memory or a table changes.
    Extents,
    /// What never changes once the instance is made.
    Fixed,
}

#[cfg(not(feature = "released"))]
impl Part {
    /// Declares the regions, which must be the environment's first.
    pub(crate) fn declare_all(env: &mut Environment) -> anyhow::Result<()> {
        for part in [Self::Memory, Self::Globals, Self::Elements, Self::Extents] {
            env.declare_region(&format!("{part:?}"))?;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn at(self, offset: i32) -> Access {
        match self {
            Self::Fixed => Access::at(offset).immutable(),
            _ => Access::at(offset).in_region(phinch::hir::Region::new(self as usize)),
        }
    }
}

/// The first release takes no promises.
#[cfg(feature = "released")]
impl Part {
    pub(crate) fn declare_all(_: &mut Environment) -> anyhow::Result<()> {
        Ok(())
    }

    #[inline]
    pub(crate) fn at(self, offset: i32) -> Access {
        Access::at(offset)
    }
}

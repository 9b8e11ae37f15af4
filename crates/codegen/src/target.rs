//! The machines that code can be made for.

use std::fmt;
use std::str::FromStr;
use target_lexicon::{Architecture, Endianness, OperatingSystem, PointerWidth, Triple};

/// A processor and a calling convention. It parses from a target triple, and prints as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// x86-64 with the System V convention.
    X64Linux,
    /// x86-64 with the System V convention, on macOS.
    X64Apple,
    /// x86-64 with the Win64 convention.
    X64Windows,
    /// AArch64 with Arm's own convention, AAPCS64.
    Aarch64Linux,
    /// AArch64 with Apple's variant of AAPCS64.
    Aarch64Apple,
}

impl Target {
    /// Every target.
    pub const ALL: &[Self] =
        &[Self::X64Linux, Self::X64Apple, Self::X64Windows, Self::Aarch64Linux, Self::Aarch64Apple];

    /// This machine, if code can be made for it.
    pub const HOST: Option<Self> = {
        let (x64, aarch64) = (cfg!(target_arch = "x86_64"), cfg!(target_arch = "aarch64"));
        if cfg!(any(target_endian = "big", not(target_pointer_width = "64"))) {
            None
        } else if cfg!(target_os = "linux") {
            Self::pick(x64, Self::X64Linux, aarch64, Self::Aarch64Linux)
        } else if cfg!(target_vendor = "apple") {
            Self::pick(x64, Self::X64Apple, aarch64, Self::Aarch64Apple)
        } else if cfg!(windows) && x64 {
            Some(Self::X64Windows)
        } else {
            None
        }
    };

    const fn pick(is_first: bool, first: Self, is_second: bool, second: Self) -> Option<Self> {
        match (is_first, is_second) {
            (true, _) => Some(first),
            (_, true) => Some(second),
            _ => None,
        }
    }

    /// The usual triple for it.
    pub const fn triple(self) -> &'static str {
        match self {
            Self::X64Linux => "x86_64-unknown-linux-gnu",
            Self::X64Apple => "x86_64-apple-darwin",
            Self::X64Windows => "x86_64-pc-windows-msvc",
            Self::Aarch64Linux => "aarch64-unknown-linux-gnu",
            Self::Aarch64Apple => "aarch64-apple-darwin",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.triple())
    }
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(text: &str) -> Result<Self, UnknownTarget> {
        let unknown = || UnknownTarget(text.into());
        let triple: Triple = text.parse().map_err(|_| unknown())?;
        if (triple.pointer_width(), triple.endianness())
            != (Ok(PointerWidth::U64), Ok(Endianness::Little))
        {
            return Err(unknown());
        }
        let is_apple = triple.operating_system.is_like_darwin();
        Ok(match (triple.architecture, triple.operating_system) {
            (Architecture::X86_64, OperatingSystem::Linux) => Self::X64Linux,
            (Architecture::X86_64, OperatingSystem::Windows) => Self::X64Windows,
            (Architecture::X86_64, _) if is_apple => Self::X64Apple,
            (Architecture::Aarch64(_), OperatingSystem::Linux) => Self::Aarch64Linux,
            (Architecture::Aarch64(_), _) if is_apple => Self::Aarch64Apple,
            _ => return Err(unknown()),
        })
    }
}

/// A text that names no [`Target`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownTarget(String);

impl fmt::Display for UnknownTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known: Vec<_> = Target::ALL.iter().map(|target| target.triple()).collect();
        write!(f, "there is no code for {:?}; the targets are {}", self.0, known.join(", "))
    }
}

impl std::error::Error for UnknownTarget {}

//! The register allocation problem and its answer.

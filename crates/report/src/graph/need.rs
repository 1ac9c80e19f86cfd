//! A kernel's need of stack, as a function of the facts that are missing.

use std::collections::BTreeMap;

use custack_model::ClaimKind;

/// A fact that lacks its number: its kind and its NAME.
pub type Remedy = (ClaimKind, String);

/// A kernel's need for any values of the unknowns. It is the largest of the lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WhatIf {
    /// One for each way down that can be the deepest.
    pub lines: Vec<Line>,
    /// An alloca takes a step for each so many bytes beyond `Alloca::GRAIN`. A depth takes one for each level but the first.
    pub alloca_step: u64,
    /// Whether that need is a bound once the unknowns of the kernel's causes are stated.
    pub is_bound: bool,
}

/// Bytes, and what the steps of the unknowns add to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// With no step taken.
    pub bytes: u64,
    /// The bytes for each product of steps. An unknown goes by its first fact.
    pub terms: BTreeMap<Vec<Remedy>, u64>,
}

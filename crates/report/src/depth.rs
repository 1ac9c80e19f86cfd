//! What the code itself says of a recursion's depth.

use std::sync::Arc;

use custack_model::{DepthDriver, FactSource, FunctionId, Proof};

use crate::name::Name;

/// What the code says of the depth of a cause.
#[derive(Debug)]
pub enum Depth {
    /// It has a bound.
    Proved(ProvedDepth),
    /// A parameter of this kernel, counted from 0, decides it.
    SetByParameter(Arc<Name>, usize),
    /// Data in memory decides it.
    SetByMemory,
    /// Nothing, or the cause is no cycle.
    Unknown,
}

/// A depth that custack proved.
#[derive(Debug)]
#[non_exhaustive]
pub struct ProvedDepth {
    /// The most levels that there can be.
    pub levels: u64,
    /// Why.
    pub proof: Arc<Proof>,
    /// Whether the cause would lack a fact without it.
    pub is_needed: bool,
}

impl Depth {
    pub(crate) fn of(cause: &custack_analysis::Cause, name: impl Fn(FunctionId) -> Arc<Name>) -> Self {
        let proved = cause.depth.proof.as_ref().and_then(|fact| Some((fact.claim.number()?, &fact.source)));
        match (proved, cause.depth.driver) {
            (Some((levels, FactSource::Proof(proof))), _) => {
                Self::Proved(ProvedDepth { levels, proof: proof.clone(), is_needed: cause.rests_on_proof })
            }
            (_, Some(DepthDriver::Parameter { kernel, position })) => Self::SetByParameter(name(kernel), position),
            (_, Some(DepthDriver::Memory)) => Self::SetByMemory,
            _ => Self::Unknown,
        }
    }

    /// The proof, if there is one.
    pub fn proved(&self) -> Option<&ProvedDepth> {
        if let Self::Proved(proved) = self { Some(proved) } else { None }
    }
}

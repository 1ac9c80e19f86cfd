//! An owned copy of a part of a call graph.

use std::sync::Arc;

use custack_analysis::{CauseKind, Cost, CycleId, Evidence, StackUsage};
use custack_model::{Call, Frame, PointerSource, SourceLine};

use super::need::WhatIf;
use crate::name::{Name, NamePool};

/// Rounding the stack pointer to this is too common to remark on.
const USUAL_ALIGNMENT: u64 = 16;

/// Some functions of one module, and all that they can call.
#[derive(Debug)]
pub struct Graph {
    /// Functions, and the sets of targets that indirect calls share.
    pub nodes: Vec<Node>,
}

/// Where a tree starts: a kernel, or in code that has none a device function.
#[derive(Clone, Debug)]
pub struct Root {
    /// The graph, which the roots of one module share.
    pub graph: Arc<Graph>,
    /// Its index in [`Graph::nodes`].
    pub node: usize,
    /// For a kernel with a cause, what it would need if the missing facts were stated, on request.
    pub what_if: Option<Box<WhatIf>>,
}

/// Why an indirect call can go to some functions.
#[derive(Clone, Debug)]
pub struct TargetEvidence {
    /// The kind of evidence.
    pub evidence: Evidence,
    /// The variable that it is about.
    pub table: Option<Arc<Name>>,
    /// Whether the call's machine prototype is known, and was matched.
    pub has_prototype: bool,
    /// Whether the pointer can come from only one place.
    pub has_one_source: bool,
}

impl TargetEvidence {
    pub(crate) fn new(call: &Call, evidence: Evidence, names: &NamePool) -> Self {
        let indirect = call.callee.pointer();
        let sources = indirect.map_or(&[][..], |call| &call.sources);
        let table = match evidence {
            Evidence::Initialiser(source) | Evidence::Rewritten(source) => match sources.get(source) {
                Some(PointerSource::Variable(symbol, _)) => Some(names.get(symbol)),
                _ => None,
            },
            _ => None,
        };
        let has_prototype = indirect.is_some_and(|call| !call.prototypes.is_empty());
        Self { evidence, table, has_prototype, has_one_source: sources.len() == 1 }
    }
}

/// A function, or a set of targets.
#[derive(Debug)]
pub struct Node {
    /// `None` for a set.
    pub name: Option<Arc<Name>>,
    /// What it needs with its callees, as far as that is known.
    pub usage: StackUsage,
    /// Whether that is a bound.
    pub is_bounded: bool,
    /// The cycle that it lies on.
    pub cycle: Option<CycleId>,
    /// One for each callee: the deepest, then those with no bound, then the others from the deepest down.
    pub edges: Vec<Edge>,
    pub(super) frame: Frame,
    pub(super) cost: Cost,
    /// The causes that lie in this function alone, and whether the user's facts bound each.
    pub(super) causes: Vec<(CauseKind, bool)>,
}

/// The calls from one node to another.
#[derive(Debug)]
pub struct Edge {
    /// The index of the callee in [`Graph::nodes`].
    pub to: usize,
    /// The first such call, in the caller's own source.
    pub place: Option<SourceLine>,
    /// For a call through a pointer, why it can go there.
    pub evidence: Option<TargetEvidence>,
}

impl Node {
    /// What one call adds to a stack that is `depth` bytes deep. `None` for a set, and where it is not known.
    pub fn frame_bytes(&self, depth: u64) -> Option<u64> {
        let is_known = matches!(self.frame, Frame::Known(_) | Frame::Driver) || self.causes.iter().any(|it| it.1);
        is_known.then(|| self.cost.growth(depth))
    }

    /// What is unusual about its frame or its calls.
    pub fn remarks(&self) -> impl Iterator<Item = &'static str> {
        let causes = self.causes.iter().filter_map(|cause| match cause {
            (CauseKind::Alloca, false) => Some("plus alloca"),
            (CauseKind::Alloca, true) => Some("with the stated alloca"),
            (CauseKind::MissingFunction | CauseKind::NotUnderstood, true) => Some("as stated"),
            (CauseKind::MissingFunction, false) => Some("not in the input"),
            (CauseKind::NotUnderstood, false) => Some("frame not understood"),
            (CauseKind::NoTarget, _) => Some("makes a call that may leave the input"),
            (CauseKind::Recursion | CauseKind::IndirectRecursion, _) => None,
        });
        let is_aligned = self.frame.layout().alignment > USUAL_ALIGNMENT;
        let others = [(self.is_the_drivers(), "the driver's, outside the limit"), (is_aligned, "realigns")];
        causes.chain(others.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)))
    }

    /// Whether the driver supplies it.
    pub fn is_the_drivers(&self) -> bool {
        self.frame == Frame::Driver
    }

    /// Whether it has no frame and makes no call.
    pub(super) fn is_plain(&self) -> bool {
        self.usage.typical_bytes() == 0 && self.edges.is_empty() && self.causes.is_empty()
    }

    /// Whether its own code leaves the stack without a bound.
    pub fn is_at_fault(&self) -> bool {
        self.causes.iter().any(|(_, is_stated)| !is_stated)
    }

    /// The bytes that a level of its cycle adds, if the depth is not stated.
    pub fn bytes_per_level(&self) -> Option<u64> {
        self.usage.bytes_per_level_of(self.cycle?)
    }
}

//! Who calls whom, with which frames. A [`Graph`] owns its data, so its image can be dropped.

mod build;
mod choice;
mod tree;

use std::sync::Arc;

pub use choice::{Choice, Forest};
use custack_analysis::{CauseKind, Cost, CycleId, StackUsage};
use custack_model::{Arch, Frame, ImageLocation, SourceLine};
pub use tree::{Budget, Ending, Step, Walker};

use crate::resources::Name;

/// Rounding the stack pointer to this is too common to remark on.
const USUAL_ALIGNMENT: u64 = 16;

/// Some kernels of one unit, and all that they can call.
pub struct Graph {
    /// What the code is for.
    pub arch: Option<Arch>,
    /// The kernels.
    pub roots: Vec<Root>,
    /// Functions, and the sets of targets that calls through pointers share.
    pub nodes: Vec<Node>,
}

/// Where a tree starts: a kernel, or in code that has none a device function.
pub struct Root {
    /// Its index in [`Graph::nodes`].
    pub node: usize,
    /// Its symbol and name.
    pub name: Arc<Name>,
    /// Where it was found.
    pub origin: ImageLocation,
    /// Whether the host can launch it.
    pub is_kernel: bool,
    /// What it needs and what it gets, as a sentence.
    pub summary: String,
    /// The stack that it is sure to get under the user's limit.
    pub available_bytes: u64,
    /// Whether its need is a bound once the depths are known.
    pub is_whole: bool,
    /// The flags that state those depths, with `N` for the number. Empty where none is open.
    pub depth_flags: String,
}

/// A function, or a set of targets.
pub struct Node {
    /// `None` for a set.
    pub name: Option<Arc<Name>>,
    /// What it needs with its callees, as far as that is known.
    pub need: StackUsage,
    /// Whether that is a bound.
    pub is_bounded: bool,
    /// The cycle that it lies on.
    pub cycle: Option<CycleId>,
    /// One for each callee: the deepest, then those with no bound, then the others from the deepest down.
    pub edges: Vec<Edge>,
    frame: Frame,
    cost: Cost,
    /// The causes that lie in this function alone, and whether the user's facts bound each.
    causes: Vec<(CauseKind, bool)>,
    /// What orders nodes from the deepest down.
    weight: u64,
}

/// The calls from one node to another.
pub struct Edge {
    /// The index of the callee in [`Graph::nodes`].
    pub to: usize,
    /// The first such call, in the caller's own source.
    pub place: Option<SourceLine>,
    /// For a call through a pointer, why it can go there.
    pub evidence: Option<String>,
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
            (CauseKind::NoTarget, _) => Some("makes a call with no target in the input"),
            (CauseKind::Recursion | CauseKind::IndirectRecursion, _) => None,
        });
        let is_aligned = self.frame.layout().alignment > USUAL_ALIGNMENT;
        let others = [(self.frame == Frame::Driver, "the driver's, outside the limit"), (is_aligned, "realigns")];
        causes.chain(others.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)))
    }

    /// Whether it has no frame and makes no call.
    fn is_plain(&self) -> bool {
        self.weight == 0 && self.edges.is_empty() && self.causes.is_empty()
    }

    /// Whether its own code leaves the stack without a bound.
    pub fn is_at_fault(&self) -> bool {
        self.causes.iter().any(|(_, is_stated)| !is_stated)
    }

    /// The bytes that a level of its cycle adds, if the depth is not stated.
    pub fn bytes_per_level(&self) -> Option<u64> {
        let cycle = self.cycle?;
        self.need.formulas.iter().filter_map(|formula| formula.per_level.get(&cycle)).max().copied()
    }
}

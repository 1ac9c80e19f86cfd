//! Why a recursion ends, or what decides how deep it goes.

use crate::FunctionId;

/// What a proof of depth shows besides the depth.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proof {
    /// What happens from one level to the next.
    pub progress: Progress,
    /// Where one argument shrinks: the largest start with which there is at most one level, at most two, and so on.
    pub largest_starts: Vec<i128>,
}

/// What brings a recursion to its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// An argument is divided by `divisor` until it is at most `until`.
    #[allow(missing_docs)]
    Divides { divisor: u64, until: i128 },
    /// An argument falls until it is at most this.
    Falls(i128),
    /// An argument rises until it is at least this.
    Rises(i128),
    /// The range between two arguments shrinks.
    Narrows,
    /// The arguments run out of values with which it calls again, in some other way.
    #[default]
    Other,
}

/// What decides the depth of a recursion that has no proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DepthDriver {
    /// A parameter of a kernel, counted from 0.
    #[allow(missing_docs)]
    Parameter { kernel: FunctionId, position: usize },
    /// Data in memory.
    Memory,
}

impl Proof {
    /// The start of the shrinking argument above which there can be more than this many levels.
    pub fn start_that_exceeds(&self, levels: u64) -> Option<i128> {
        self.largest_starts.get(usize::try_from(levels.checked_sub(1)?).ok()?).copied()
    }
}

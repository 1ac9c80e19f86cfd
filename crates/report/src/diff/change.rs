//! The kernels that differ between two builds.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;

use custack_model::Arch;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::pair::counterparts;
use super::reason::{self, Reason, Side};
use super::snapshot::{Gap, Id, Kernel, Snapshot};

/// The difference between two builds.
#[derive(Debug, Serialize)]
pub struct Diff<'a> {
    /// The worst first.
    pub changes: Vec<Change<'a>>,
    /// How many kernels have the same figures in both, with each architecture counted apart.
    pub unchanged: usize,
    /// The code in either build that could not be compared.
    pub not_analysed: BTreeSet<&'a Gap>,
}

/// One kernel on one architecture.
#[derive(Debug, Serialize)]
pub struct Change<'a> {
    /// What happened to it.
    pub status: Status,
    /// Its short name.
    pub name: &'a str,
    /// Its stable key, in the new build if it is there.
    pub key: &'a str,
    /// Its architecture.
    pub arch: Option<Arch>,
    /// What it was.
    pub old: Option<&'a Kernel>,
    /// What it is.
    pub new: Option<&'a Kernel>,
    /// What changed its stack.
    pub reasons: Vec<Reason>,
}

/// What happened to a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// A figure rose or became unknown, or there is a new cause. Others may have fallen.
    Grew,
    /// It is only in the new build.
    Added,
    /// A figure fell or became known, or a cause went, and nothing rose.
    Shrank,
    /// It is only in the old build.
    Removed,
}

impl Status {
    /// Every status, the worst first.
    pub const ALL: [Self; 4] = [Self::Grew, Self::Added, Self::Shrank, Self::Removed];

    /// The word for it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Grew => "grew",
            Self::Added => "added",
            Self::Shrank => "shrank",
            Self::Removed => "removed",
        }
    }
}

/// A figure of a kernel that is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The bound on the stack.
    Stack,
    /// What a level of recursion adds to it.
    PerLevel,
    /// Registers for each thread.
    Registers,
    /// Bytes of spill stores.
    SpillStores,
    /// Bytes of spill loads.
    SpillLoads,
    /// Static shared memory.
    Shared,
}

impl Figure {
    /// In the order in which they are shown.
    pub const ALL: [Self; 6] =
        [Self::Stack, Self::PerLevel, Self::Registers, Self::SpillStores, Self::SpillLoads, Self::Shared];

    /// Its value, and where that is unknown, the least that it can be.
    pub fn of(self, kernel: &Kernel) -> Result<u64, Option<u64>> {
        match self {
            Self::Stack => kernel.stack_bytes.ok_or(kernel.least_stack_bytes),
            Self::PerLevel => Ok(kernel.bytes_per_level),
            Self::Registers => kernel.registers.ok_or(None),
            Self::SpillStores => kernel.spill_store_bytes.ok_or(None),
            Self::SpillLoads => kernel.spill_load_bytes.ok_or(None),
            Self::Shared => kernel.shared_bytes.ok_or(None),
        }
    }

    /// How `new` compares with `old`. Unknown is above any number.
    pub fn compare(self, old: &Kernel, new: &Kernel) -> Ordering {
        self.of(new).cmp(&self.of(old))
    }
}

impl<'a> Diff<'a> {
    /// Compares two builds.
    pub fn between(old: &'a Snapshot, new: &'a Snapshot) -> Self {
        let pairs = counterparts(old, new);
        let kept: FxHashSet<_> = pairs.values().collect();
        let mut changes: Vec<_> =
            pairs.iter().filter_map(|(is, was)| Change::between(Side::new(old, was), Side::new(new, is))).collect();
        let unchanged = pairs.len() - changes.len();
        let came = new.kernels.iter().filter(|(id, _)| !pairs.contains_key(id));
        changes.extend(came.map(|(id, kernel)| Change {
            new: Some(kernel),
            reasons: kernel.causes.iter().cloned().map(Reason::NewCause).collect(),
            ..Change::bare(Status::Added, id, kernel)
        }));
        let went = old.kernels.iter().filter(|(id, _)| !kept.contains(&id));
        changes
            .extend(went.map(|(id, kernel)| Change { old: Some(kernel), ..Change::bare(Status::Removed, id, kernel) }));
        changes.sort_by_key(|change| (change.status, Reverse(change.weight()), change.name, change.key, change.arch));
        Self { changes, unchanged, not_analysed: old.not_analysed.union(&new.not_analysed).collect() }
    }
}

impl<'a> Change<'a> {
    fn bare(status: Status, id: &'a Id, kernel: &'a Kernel) -> Self {
        Self { status, name: &kernel.name, key: &id.0, arch: id.1, old: None, new: None, reasons: Vec::new() }
    }

    fn between(old: Side<'a>, new: Side<'a>) -> Option<Self> {
        let moves = Figure::ALL.map(|figure| figure.compare(old.kernel, new.kernel));
        let has_worse_cause = |one: &Kernel, other: &Kernel| {
            !one.causes.is_subset(&other.causes)
                || !one.grown_levels(other).is_empty()
                || !one.grown_cycle_frames(other).is_empty()
        };
        let status = if moves.contains(&Ordering::Greater) || has_worse_cause(new.kernel, old.kernel) {
            Status::Grew
        } else if moves.contains(&Ordering::Less) || has_worse_cause(old.kernel, new.kernel) {
            Status::Shrank
        } else {
            return None;
        };
        let reasons = reason::find(old, new);
        Some(Self { old: Some(old.kernel), new: Some(new.kernel), reasons, ..Self::bare(status, new.id, new.kernel) })
    }

    /// How much the stack changed: a bound lost or gained outweighs any number of bytes.
    fn weight(&self) -> (bool, u64) {
        let is_unknown = |kernel: Option<&Kernel>| kernel.is_some_and(|kernel| kernel.stack_bytes.is_none());
        let bytes = |kernel: Option<&Kernel>| kernel.and_then(Kernel::known_stack_bytes).unwrap_or(0);
        (is_unknown(self.old) != is_unknown(self.new), bytes(self.old).abs_diff(bytes(self.new)))
    }
}

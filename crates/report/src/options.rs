//! What a report is asked to hold.

use custack_analysis::Settings;
use custack_analysis::occupancy::Launch;

use crate::graph::RootSelector;
use crate::policy::Policy;

/// What to analyse, how much to keep, and which rules to hold it to.
#[derive(Debug, Default)]
pub struct Options {
    /// The filters and the facts.
    pub settings: Settings,
    /// What to keep besides the diagnostics and their kernels.
    pub detail: Detail,
    /// With a policy, each diagnostic gets a ruling.
    pub policy: Option<Policy>,
}

/// The parts of a report that cost time or memory. By default it has none of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// A record for every kernel and for the device functions that use stack, with occupancy for this launch. Kernels
    /// that were asked for by name get a breakdown.
    pub resources: Option<Launch>,
    /// A call graph for the kernels of each image that this selects.
    pub graphs: Option<RootSelector>,
    /// With `resources`, a breakdown also for each kernel that spills or calls a function that does.
    pub spill_sites: bool,
    /// With `graphs`, what each kernel would need if the missing facts were stated.
    pub what_if: bool,
    /// The figures that a later build is compared with.
    pub snapshot: bool,
}

impl Options {
    /// Whether the user named the input, rather than it being whatever one step of a build wrote.
    pub(crate) fn is_for_whole_program(&self) -> bool {
        self.policy.as_ref().is_none_or(|policy| policy.is_whole_program)
    }

    pub(crate) fn needs_snapshot(&self) -> bool {
        self.detail.snapshot || self.policy.as_ref().is_some_and(|policy| policy.baseline.is_some())
    }

    /// Whether the readers must supply the figures that no stack depends on.
    pub fn needs_resources(&self) -> bool {
        let has_budgets = self.policy.as_ref().is_some_and(|policy| !policy.budgets().is_empty());
        self.detail.resources.is_some() || self.needs_snapshot() || has_budgets
    }
}

//! What some of the input adds to a report.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use custack_analysis::{CauseKind, FactUse};
use custack_model::Arch;

use super::logs::Logged;
use crate::account::Account;
use crate::diagnostic::{Diagnostic, FalseAlarmReason};
use crate::diff::Snapshot;
use crate::markers::MarkerUse;
use crate::policy::{BudgetViolation, PolicyUse};
use crate::record::FunctionRecord;
use crate::resources::ModuleRecord;

/// How many of the deepest kernels are named for a clean input.
pub const DEEPEST_KERNELS: usize = 3;

/// What one item of the input adds to a report. It owns all its data, so the image can be dropped.
#[derive(Default)]
pub struct Part {
    pub(super) account: Account,
    pub(super) records: Vec<FunctionRecord>,
    pub(super) deepest: Vec<FunctionRecord>,
    pub(super) modules: Vec<ModuleRecord>,
    pub(super) logs: Vec<Logged>,
    pub(super) pending: BTreeMap<DedupKey, Pending>,
    pub(super) violations: Vec<BudgetViolation>,
    pub(super) snapshot: Snapshot,
    /// The indices of the `--kernel` patterns that match something.
    pub(super) matched_kernels: BTreeSet<usize>,
    pub(super) fact_use: FactUse,
    pub(super) marker_use: MarkerUse,
    pub(super) policy_use: PolicyUse,
}

/// What makes two diagnostics one. Functions go by their qualified names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DedupKey {
    Cause(CauseKind, Vec<String>),
    FalseAlarm(FalseAlarmReason, String),
    OnlyPtx,
    /// With what explains the need, if the compiler's figure is not simply too low.
    Overflow(Option<Box<DedupKey>>),
}

/// A diagnostic with the details of the worst kernel so far.
pub struct Pending {
    pub diagnostic: Diagnostic,
    /// The bytes that this kernel needs, and its architecture.
    pub weight: (u64, Option<Arch>),
}

impl Part {
    /// Appends the part of the next item.
    pub(super) fn merge(&mut self, mut next: Self) {
        let (first_record, first_module) = (self.records.len(), self.modules.len() as u32);
        for (key, mut pending) in next.pending {
            for instance in &mut pending.diagnostic.instances {
                instance.first_record += first_record;
            }
            match self.pending.entry(key) {
                Entry::Vacant(entry) => drop(entry.insert(pending)),
                Entry::Occupied(entry) => entry.into_mut().merge(pending),
            }
        }
        for violation in &mut next.violations {
            violation.kernel.0 += first_record;
        }
        for module in next.records.iter_mut().filter_map(|record| record.module.as_mut()) {
            *module += first_module;
        }
        self.account.merge(next.account);
        self.records.append(&mut next.records);
        self.modules.append(&mut next.modules);
        self.logs.append(&mut next.logs);
        self.violations.append(&mut next.violations);
        self.snapshot.extend(next.snapshot);
        self.matched_kernels.extend(next.matched_kernels);
        self.fact_use.merge(next.fact_use);
        self.marker_use.merge(next.marker_use);
        self.policy_use.merge(next.policy_use);
        self.deepest.append(&mut next.deepest);
    }
}

impl Pending {
    /// Keeps the details of the worse kernel, and whichever source lines there are.
    fn merge(&mut self, other: Self) {
        let (ours, mut theirs) = (&mut self.diagnostic, other.diagnostic);
        ours.instances.append(&mut theirs.instances);
        ours.functions.append(&mut theirs.functions);
        let is_worse = (theirs.severity(), other.weight) > (ours.severity(), self.weight);
        if !theirs.labels.is_empty() && (is_worse || ours.labels.is_empty()) {
            ours.labels = theirs.labels;
        }
        if is_worse {
            (ours.kind, self.weight) = (theirs.kind, other.weight);
        }
    }
}

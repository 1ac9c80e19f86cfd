//! All that custack has to say of an input.

use std::collections::BTreeSet;
use std::ops::Index;

use custack_analysis::Settings;
use custack_model::ClaimKind;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::account::{Account, LogSummary};
use crate::diagnostic::{Diagnostic, Kind, Ruling};
use crate::limit::Limit;
use crate::policy::Baseline;
use crate::record::{FunctionRecord, RecordId};
use crate::resources::ModuleRecord;

/// The result of an analysis. It owns all its data.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The filters and facts that it holds for.
    pub settings: Settings,
    /// What became of each input, image and kernel.
    pub account: Account,
    /// In the order of the input: the kernels that have a diagnostic or rely on the stack limit, and whatever
    /// [`Settings::all`] and the [`Detail`](crate::Detail) ask for.
    pub records: Vec<FunctionRecord>,
    /// The kernels that make the driver reserve the most memory, from the most down: the first few of one file, or the
    /// first of each of several.
    pub deepest: Vec<FunctionRecord>,
    /// The memory of each image, with [`Detail::resources`](crate::Detail::resources).
    pub modules: Vec<ModuleRecord>,
    /// The build logs.
    pub logs: Vec<LogSummary>,
    /// One for each cause, then what follows from them.
    pub diagnostics: Vec<Diagnostic>,
    /// The facts, exceptions, budgets and markers that match nothing.
    pub unused: Vec<Diagnostic>,
    /// The limit that the program must set.
    pub limit: Limit,
    /// This build as a baseline, if the policy has one or the detail asks for a snapshot.
    pub baseline: Baseline,
    /// How many entries of the policy's baseline no longer occur.
    pub fixed_since_baseline: usize,
}

/// Whether the kernels can overflow their stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// All that was asked for was analysed, and every kernel has a bound within what it gets.
    Safe,
    /// Some kernel needs more than it gets.
    Unsafe,
    /// Some kernel has no bound, or some of the input was not analysed.
    Unknown,
    /// All was analysed, and there is no kernel in it.
    NoKernels,
    /// The input is logs with no warning or error. They prove no bound.
    NoWarnings,
}

/// Why a build can't be a baseline.
#[derive(Debug, thiserror::Error)]
pub enum NoBaseline {
    /// It would lose the entries of that input.
    #[error("some input could not be read")]
    UnreadInput,
    /// There is nothing to store.
    #[error("the input has no kernel's code")]
    NoCode,
}

impl Report {
    /// The verdict on the whole input. Exceptions and baselines don't change it.
    pub fn verdict(&self) -> Verdict {
        if self.records.iter().any(FunctionRecord::overflows) {
            Verdict::Unsafe
        } else if self.has_only_quiet_logs() {
            Verdict::NoWarnings
        } else if !self.limit.is_complete {
            Verdict::Unknown
        } else if self.account.kernel_count() == 0 {
            Verdict::NoKernels
        } else {
            Verdict::Safe
        }
    }

    fn has_only_quiet_logs(&self) -> bool {
        let is_quiet = self.diagnostics.iter().all(|it| matches!(it.kind, Kind::NoKernelCode | Kind::Unused(_)));
        !self.logs.is_empty() && self.account.items == self.logs.len() && !self.account.has_errors() && is_quiet
    }

    /// The diagnostics that the policy does not accept.
    pub fn failures(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.fails())
    }

    /// Whether the policy lets the build go on.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none() && !self.account.has_errors()
    }

    /// Takes this build for the baseline, so that what it failed on now passes. Returns how many diagnostics that is.
    pub fn accept_as_baseline(&mut self) -> Result<usize, NoBaseline> {
        if self.account.has_errors() {
            return Err(NoBaseline::UnreadInput);
        }
        if self.baseline.snapshot.is_empty() {
            return Err(NoBaseline::NoCode);
        }
        let storable = |it: &&mut Diagnostic| {
            it.fails() && !matches!(it.kind, Kind::Unused(_) | Kind::NoKernelCode | Kind::ResourceLimit(..))
        };
        let mut accepted = 0;
        for diagnostic in self.diagnostics.iter_mut().filter(storable) {
            diagnostic.ruling = Some(Ruling::InBaseline);
            accepted += 1;
        }
        Ok(accepted)
    }

    /// The facts that together give every kernel a bound, each with the NAME to state it for.
    pub fn missing_facts(&self) -> BTreeSet<(ClaimKind, &str)> {
        let mut seen = FxHashSet::default();
        let mut lists = FxHashSet::default();
        let kernels = self.records.iter().filter(|it| it.is_kernel && lists.insert(std::sync::Arc::as_ptr(&it.causes)));
        let causes = kernels.flat_map(FunctionRecord::open_causes);
        let distinct = causes.filter(|&cause| seen.insert(std::ptr::from_ref(cause)));
        distinct.flat_map(|cause| &cause.remedies).map(|(kind, name)| (*kind, name.as_str())).collect()
    }

    /// Every record with its id.
    pub fn iter(&self) -> impl Iterator<Item = (RecordId, &FunctionRecord)> {
        self.records.iter().enumerate().map(|(index, record)| (RecordId(index), record))
    }

    /// The module that holds a function, where the input tells.
    pub fn module_of(&self, record: &FunctionRecord) -> Option<&ModuleRecord> {
        self.modules.get(record.module? as usize)
    }

    /// Demangles on all threads, for a format that shows every name.
    pub fn prepare_names(&self) {
        // Starting the threads takes longer than a few names do.
        if self.records.len() > 64 {
            self.records.par_iter().with_min_len(64).for_each(|record| _ = record.name.shown());
        }
    }
}

impl Index<RecordId> for Report {
    type Output = FunctionRecord;

    fn index(&self, id: RecordId) -> &FunctionRecord {
        &self.records[id.0]
    }
}

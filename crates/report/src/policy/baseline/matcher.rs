//! Sets a build's failures against a baseline.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::entry::{Baseline, BaselineEntry, Identity};
use crate::diagnostic::BaselineStatus;
use crate::diff::{self, Snapshot};
use crate::record::Cause;

/// Compares each failure with the baseline, and collects them for the next one.
pub struct BaselineMatcher<'m> {
    baseline: Option<&'m Baseline>,
    build: &'m Snapshot,
    /// Each kernel's identity in the baseline.
    counterparts: FxHashMap<&'m diff::Id, &'m diff::Id>,
    recurring: BTreeSet<&'m Identity>,
    entries: Vec<BaselineEntry>,
}

impl<'m> BaselineMatcher<'m> {
    pub fn new(baseline: Option<&'m Baseline>, build: &'m Snapshot) -> Self {
        let counterparts = baseline.map(|old| diff::counterparts(&old.snapshot, build)).unwrap_or_default();
        Self { baseline, build, counterparts, recurring: BTreeSet::new(), entries: Vec::new() }
    }

    /// `causes` are those that the entry stands for. It is made only if there is a baseline, since its names are costly.
    pub fn enter(&mut self, causes: &[&Cause], entry: impl FnOnce() -> BaselineEntry) -> BaselineStatus {
        let Some(baseline) = self.baseline else { return BaselineStatus::NoBaseline };
        let entry = entry();
        let (code, subject, kernel) = entry.identity();
        let old_kernel = self.counterparts.get(&kernel).copied();
        let known = baseline.entries.get_key_value(&(code, subject, old_kernel.unwrap_or(&kernel).clone()));
        self.recurring.extend(known.map(|(identity, _)| identity));
        let status = known.map_or(BaselineStatus::New, |(_, known)| entry.compared_with(known));
        self.entries.push(entry);

        // An entry has the figures of the kernel's deepest cycle only, and stands for all overloads of its function.
        let Some(old_kernel) = old_kernel.filter(|_| status == BaselineStatus::Known) else { return status };
        let (new, old) = (&self.build.kernels[&kernel], &baseline.snapshot.kernels[old_kernel]);
        let is_cause = |key: &str| causes.iter().any(|cause| *cause.stable_key() == *key);
        if let Some((_, was, is)) = new.grown_levels(old).into_iter().find(|(key, ..)| is_cause(key)) {
            return was.map_or(BaselineStatus::New, |was| BaselineStatus::LevelGrew(was, is));
        }
        let is_member = |key: &str| causes.iter().flat_map(|it| &it.functions).any(|it| *it.stable_key() == *key);
        match new.grown_cycle_frames(old).into_iter().find(|(key, ..)| is_member(key)) {
            Some((_, was, is)) => was.map_or(BaselineStatus::New, |was| BaselineStatus::FrameGrew(was, is)),
            None => status,
        }
    }

    /// Whether the baseline has this entry, and it is no worse. Only then is it entered.
    pub fn enter_if_known(&mut self, entry: impl FnOnce() -> BaselineEntry) -> bool {
        let count = self.entries.len();
        let is_known = self.enter(&[], entry) == BaselineStatus::Known;
        self.entries.truncate(count + usize::from(is_known));
        is_known
    }

    /// How many of the baseline's entries did not recur, and all that were entered.
    pub fn finish(self) -> (usize, Vec<BaselineEntry>) {
        (self.baseline.map_or(0, |old| old.entries.len()) - self.recurring.len(), self.entries)
    }
}
